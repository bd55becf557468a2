"""The C headers that generated code includes. They do not depend on any model.

A `.h` file is copied as it is. A `.h.j2` file is rendered once for each precision, because C has no
generic functions. Models in one directory share these headers, so a change that breaks C from an
earlier release requires a new file name and a new include guard.
"""
