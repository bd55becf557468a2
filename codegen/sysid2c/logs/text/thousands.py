"""Detection of thousands separators: `1.023` or `1,023` beside `946` may mean 1023."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import polars as pl

from sysid2c.common.arrays import FloatArray
from sysid2c.logs.text.patterns import MISSING_VALUES

_PROBE_COUNT = 64  # cells that rule out most columns, with no pass over the rows
_MIN_LEVELS = 3  # fewer distinct integers among decimals may be a sensor's error codes
_MAX_RATIO = 10  # between the values on either side of 1000
_UNGROUPED = r"[-+]?\d{1,3}"
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+"
_MARK_NAMES = {".": "point", ",": "comma"}


def may_have_thousands_points(values: FloatArray) -> bool:
    """Return whether `values` could be integers around 1000 whose point was read as decimal."""
    probe = np.abs(values[:: len(values) // _PROBE_COUNT + 1]).tolist()
    if not all(v < 1000 and (v == 0 or (v >= 1 and round(v, 3) == v)) for v in probe):
        return False
    if not any(v >= 700 or 1 < v < 1.3 for v in probe):  # it never comes near 1000
        return False
    magnitudes = np.abs(values)
    is_integer = magnitudes == np.floor(magnitudes)
    if is_integer.all():
        return False
    # A decimal that happens to be an integer is close to its neighbors; 972 is far from 1.023.
    is_hundreds = is_integer & (magnitudes >= 100)
    edges = np.flatnonzero(is_hundreds[1:] != is_hundreds[:-1])
    neighbors = np.where(is_hundreds[edges], edges + 1, edges)
    neighbors = neighbors[~is_integer[neighbors] | (magnitudes[neighbors] == 1)]
    is_far = (magnitudes[neighbors] >= 1) & (magnitudes[neighbors] < _MAX_RATIO)
    return bool(2 * is_far.sum() > len(neighbors))


def find_thousands_marks(
    columns: Mapping[int, tuple[str, pl.Series]],
) -> tuple[dict[int, str], list[str]]:
    """Return the thousands mark of each column that has one, by its key, and notes.

    `columns` has each column's name and text. A writer of decimals either pads them all, or drops
    trailing zeros; only a writer of grouped integers gives exactly three digits or none.
    """
    marks, notes = {}, []
    for mark, other_mark in (".,", ",."):
        candidates = {
            key: cells
            for key, (_, cells) in columns.items()
            if _has_only_integers(cells.gather_every(len(cells) // _PROBE_COUNT + 1), mark)
            and cells.str.contains(mark, literal=True).any()
            and _has_only_integers(cells, mark)
        }
        meanings = {key: _classify_mark(cells, mark) for key, cells in candidates.items()}
        grouped_keys = [key for key, meaning in meanings.items() if meaning == "thousands"]
        decimal = rf"^[-+]?\d*[{mark}]\d+$"
        # Columns that stay above 1000 use the same reading, unless the mark is decimal elsewhere in
        # the file.
        if grouped_keys and not any(
            cells.str.contains(decimal).any()
            for key, (_, cells) in columns.items()
            if key not in candidates
        ):
            grouped_keys = list(candidates)
        for key, cells in candidates.items():
            example = cells.filter(cells.str.contains(mark, literal=True))[0]
            subject = f"In column {columns[key][0]!r}, {example!r}"
            if key in grouped_keys:
                marks[key] = mark
                notes.append(
                    f"{subject} is read as {example.replace(mark, '')}. If its mark is decimal, "
                    f"give --decimal {_MARK_NAMES[mark]}."
                )
            elif meanings[key] == "ambiguous" and mark == ".":  # an ambiguous comma is a read error
                notes.append(
                    f"{subject} is read as a decimal, but may be {example.replace(mark, '')}. "
                    f"If so, give --decimal {_MARK_NAMES[other_mark]}."
                )
    return marks, notes


def _has_only_integers(cells: pl.Series, mark: str) -> bool:
    """Return whether all `cells` are missing, or integers with thousands grouped by `mark`."""
    matches = cells.str.contains(f"^(?:{_UNGROUPED}|{_GROUPED % mark})$")
    return bool(cells.filter(~matches).str.to_lowercase().is_in(MISSING_VALUES).all())


def _classify_mark(cells: pl.Series, mark: str) -> Literal["thousands", "ambiguous", "decimal"]:
    """Return whether `mark` separates thousands or decimals in `cells`, or is ambiguous."""
    mark_counts = cells.str.count_matches(mark, literal=True)
    if (mark_counts > 1).any():
        return "thousands"
    values = cells.str.replace(mark, "", literal=True).cast(pl.Float64, strict=False).abs()
    small, large = (values.filter(mark_counts == n).drop_nulls().drop_nans() for n in (0, 1))
    if not len(small) or _MAX_RATIO * small.to_numpy().max() < large.to_numpy().min():
        return "decimal"
    return "thousands" if small.n_unique() >= _MIN_LEVELS else "ambiguous"
