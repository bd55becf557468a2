"""One column of a log."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl

from sysid2c.common.arrays import FloatArray
from sysid2c.common.names import get_unit


class SourceText(NamedTuple):
    """The original text of a column's cells. It is not updated when the rows change."""

    cells: pl.Series
    lines: pl.Series  # each cell's line number


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a `Log`.

    Attributes
    ----------
    name : str
        The name in the source, including any unit, as in ``speed (rpm)``.
    values : numpy.ndarray
        One float64 value per row; NaN where a sample is missing.
    read_error : str or None
        A description of the first cell that could not be read. It is raised as a `LogError`
        only when the column is used.
    is_numeric : bool
        False for a column of text.
    declared_unit : str or None
        The unit from a row of units, an attribute, or a suffix of the numbers.
    timestamp_kind : {"date", "clock"} or None
        "date" if `values` are seconds since 1970, "clock" if they are seconds since midnight.
    is_time : bool
        True if the column is known to be a time axis, regardless of its name.
    text : SourceText or None
        The original cells; None if all are plain numbers or timestamps.
    """

    name: str
    values: FloatArray
    read_error: str | None = None
    is_numeric: bool = True
    declared_unit: str | None = None
    timestamp_kind: Literal["date", "clock"] | None = (
        None  # values are seconds since 1970, or midnight
    )
    is_time: bool = False
    text: SourceText | None = None

    @property
    def unit(self) -> str | None:
        """The declared unit, or else the unit in the name; None if there is neither."""
        return self.declared_unit or get_unit(self.name)

    def reverse_rows(self) -> Column:
        """Return a copy of the column with its values in reverse order."""
        return replace(self, values=self.values[::-1])

    def select_rows(self, rows: NDArray[np.intp]) -> Column:
        """Return a copy of the column with only some rows.

        Parameters
        ----------
        rows : numpy.ndarray
            The indices of the rows, in the order of the result.

        Returns
        -------
        Column
            The copy, without the original `text`.
        """
        return replace(self, values=self.values[rows], text=None)


def make_default_name(index: int) -> str:
    """Return the name of the unnamed column at the zero-based `index`: `col1`, `col2`, ..."""
    return f"col{index + 1}"
