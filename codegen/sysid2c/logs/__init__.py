"""Reading files and arrays into logs: named, validated signals with their timing.

`sources` is the entry point and `log` defines the result. The subpackages are:

- `formats`: format detection, and one reader for each file format.
- `text`: parsing of tabular text and serial output.
- `tree`: selection of a table from a tree of named arrays.
- `traces`: long tables, and alignment of signals with separate time axes.
- `timing`: the time column, sample time, gaps, row order and resampling.
"""
