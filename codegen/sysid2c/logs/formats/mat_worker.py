"""A subprocess that converts a MAT-file on standard input to an .npz on standard output.

It is a separate process because one damaged byte can crash SciPy's reader. Its arguments are the
limits on rows and on bytes.
"""

import io
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.io import loadmat, whosmat


def flatten_variables(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each array of `variables`. The field `u` of the struct `run` is named `run.u`."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
            value = list(value)
        if isinstance(value, list):  # an array of structs, or of cells
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, Mapping):
            yield from flatten_variables(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            array = np.asarray(value)
            yield prefix + name, np.empty(0) if array.dtype.hasobject else array


def main() -> None:
    max_rows, max_bytes = map(int, sys.argv[1:])
    file = io.BytesIO(sys.stdin.buffer.read())
    shapes = [shape for _, shape, kind in whosmat(file) if kind != "sparse"]
    if any(max(shape, default=0) > max_rows for shape in shapes):
        sys.exit(f"it has more than {max_rows:,} rows, which is the limit")
    if 8 * sum(map(math.prod, shapes)) > max_bytes:
        sys.exit(f"its arrays have more than {max_bytes:,} bytes, which is the limit")
    variables = loadmat(file, simplify_cells=True)
    packed = io.BytesIO()
    # The prefix keeps a variable's name from colliding with a keyword of savez.
    np.savez(packed, **{f"_{name}": array for name, array in flatten_variables(variables)})
    sys.stdout.buffer.write(packed.getbuffer())


if __name__ == "__main__":
    main()
