"""Causal analysis of a log: which columns are inputs, and whether the loop is closed."""
