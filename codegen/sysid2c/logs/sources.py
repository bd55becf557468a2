"""Conversion of any data source to a log: a path, a mapping, a data frame or an array."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sysid2c.logs.arrays import to_column
from sysid2c.logs.errors import LogError
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.traces.long_table import pivot_long_table
lazy from sysid2c.logs.formats.dispatch import read_file


class DataFrameLike(Protocol):
    """A table whose columns are listed and indexed by name, such as a pandas or Polars frame."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


# One experiment: a path, a log, a mapping of columns, a data frame, or an array or a list of rows.
type LogLike = (
    str
    | os.PathLike[str]
    | Log
    | Mapping[str, Any]
    | DataFrameLike
    | NDArray[Any]
    | Sequence[float]
    | Sequence[Sequence[float]]
)
# The `data` argument of the API: one experiment, or a list or tuple of experiments.
type LogData = LogLike | Sequence[LogLike]


def read_log(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    sheet: str | int | None = None,
    time_column: str | int | None = None,
    sample_time: str | float | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    tag_column: str | int | None = None,
) -> Log:
    """Read a log from a file.

    The content determines the format: delimited text, serial output, a workbook, JSON, MAT, HDF5,
    NumPy, Parquet or WAV. The keyword arguments resolve what a file leaves ambiguous; by default
    each is detected.

    Parameters
    ----------
    path : str or os.PathLike
        The file, or ``"-"`` for standard input.
    separator : str, optional
        The cell separator of a text file: one character, ``"tab"`` or ``"space"``.
    decimal : {".", ",", "point", "comma"}, optional
        The decimal mark.
    header_line : int, optional
        The line number of the column names, counted from 1; 0 if there is no header.
    sheet : str or int, optional
        The sheet of a workbook, or the variable or group of a data file. The default is the one
        with the most samples.
    time_column : str or int, optional
        The name or position of the time column; ``"none"`` ignores time.
    sample_time : str or float, optional
        The sample time in seconds, or text such as ``"10 ms"`` or ``"100 Hz"``. It overrides a
        time column, and the rows count as uniformly sampled.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of the fields in dates such as 01/02/03.
    encoding : str, optional
        The encoding of a text file, such as ``"cp1252"``. The default is UTF-8; it is never
        detected.
    tag_column : str or int, optional
        The column that names each row's signal in a long table; ``"none"`` disables pivoting.

    Returns
    -------
    Log
        The columns in the file's row order. Its `notes` report what was skipped or assumed.

    Raises
    ------
    LogError
        If an option is invalid, or the file cannot be read, has no samples or exceeds a size limit.

    Examples
    --------
    >>> import sysid2c
    >>> log = sysid2c.read_log("examples/motor.csv")
    >>> log["speed"].dtype
    dtype('float64')
    """
    options = ReadOptions(
        separator,
        decimal,
        header_line,
        sheet,
        time_column,
        sample_time,
        date_order,
        encoding,
        tag_column,
    )
    return read_file(os.fspath(path), options)


def to_logs(data: Any, names: Sequence[str] | None = None) -> list[Log]:
    """Convert `data` to one log per experiment. `names` is as for `to_log`.

    A list or tuple holds several experiments, unless its items are numbers or rows of numbers.
    """
    has_several = isinstance(data, list | tuple) and not any(map(_is_row, data[:1]))
    if has_several and not data:
        raise LogError("There is no log in the list.")
    return [to_log(experiment, names) for experiment in (data if has_several else [data])]


def to_log(data: Any, names: Sequence[str] | None = None) -> Log:
    """Convert one experiment to a log, and pivot it if it is a long table.

    A plain array has the inputs first and the output last. Its columns are called `names`, or else
    u1, u2, ..., y.
    """
    if isinstance(data, Log):
        return data
    if isinstance(data, str | os.PathLike):
        return read_log(data)
    if isinstance(data, Mapping):
        named_values = dict(data).items()
    elif hasattr(data, "columns"):
        named_values = [(name, data[name]) for name in data.columns]  # type: ignore[assignment]
    else:
        named_values = _name_columns(data, names).items()
    log = Log("the log", tuple(to_column(str(name), values) for name, values in named_values))
    return pivot_long_table(log, ReadOptions())


def _is_row(item: Any) -> bool:
    """Return whether `item`, an element of a list, is one sample rather than an experiment."""
    return isinstance(item, int | float | np.number | list | tuple)


def _name_columns(data: Any, names: Sequence[str] | None) -> dict[str, Any]:
    """Return the columns of the array `data` by name. The last of `names` may have no column."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise LogError("The rows of the log differ in length.") from error
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim not in (1, 2):
        raise LogError(
            "A log is a path, a dict of columns, a data frame, or an array with a row for each "
            f"sample; this {type(data).__name__} is none of those."
        )
    columns = array.T if array.ndim == 2 else array[None]
    if names is None:
        inputs = ["u"] if len(columns) == 2 else [f"u{i}" for i in range(1, len(columns))]
        names = [*inputs, "y"]
    if len(columns) not in (len(names), len(names) - 1):
        raise LogError(
            f"The array has the shape {array.shape}, and needs the columns {list(names)}."
        )
    return dict(zip(names, columns, strict=False))
