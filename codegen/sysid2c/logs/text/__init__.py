"""Parsing of tabular text: separators, headers, numbers, timestamps and serial output."""
