"""Utilities that every stage uses. They import no other part of the package."""
