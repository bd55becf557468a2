"""Signals that have separate time axes, and their alignment on a common one."""
