"""Conversion of a tree of named arrays (JSON, HDF5, MAT or NumPy) to a log."""
