"""Conversion of an array of any dtype to a column."""

import re
from typing import Any

import numpy as np
lazy import polars as pl

from sysid2c.logs.column import Column, SourceText
from sysid2c.logs.errors import LogError
from sysid2c.logs.text.patterns import CellKind, classify_cell
lazy from sysid2c.logs.text.timestamps import parse_timestamps


def to_column(name: str, values: Any) -> Column:
    """Return `values` as a column called `name`.

    Dates and durations become seconds, and masked values NaN. Other non-numeric values give a
    column with a `read_error`. Raises LogError unless there is one value per row.
    """
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise LogError(f"Column {name!r} is not a flat list of numbers.") from error
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise LogError(f"Column {name!r} has shape {array.shape}; it needs one value for each row.")
    if array.dtype.kind == "M":
        since_epoch = array.astype("datetime64[us]") - np.datetime64(0, "us")
        return Column(name, since_epoch / np.timedelta64(1, "s"), timestamp_kind="date")
    if array.dtype.kind == "m":
        return Column(
            name, array.astype("timedelta64[ns]") / np.timedelta64(1, "s"), timestamp_kind="clock"
        )
    text = None
    if array.dtype.kind == "c":
        read_error = f"column {name!r} holds {array.dtype.name} values, not real numbers."
    else:
        try:
            numbers = array.astype(np.float64)
        except (ValueError, TypeError, OverflowError) as error:
            cells = _to_cells(array)
            if classify_cell(str(cells.drop_nulls().first())) == CellKind.TIMESTAMP:
                seconds, kind, _ = parse_timestamps(cells, None)
                return Column(name, seconds, timestamp_kind=kind)
            read_error = f"column {name!r} is not numeric: {error}."
            text = SourceText(cells, pl.int_range(1, len(cells) + 1, eager=True))
        else:
            if isinstance(values, np.ma.MaskedArray) and values.mask.any():
                numbers[np.ravel(values.mask)] = np.nan
            return Column(name, numbers)
    return Column(name, np.full(len(array), np.nan), read_error, is_numeric=False, text=text)


def has_local_dates(values: np.ndarray) -> bool:
    """Return whether `values` start with a date such as 01/02/03, whose order is ambiguous."""
    first = next((value for value in values if value is not None), None)
    is_timestamp = isinstance(first, str) and classify_cell(first) == CellKind.TIMESTAMP
    return is_timestamp and bool(re.search(r"(?<![\d:./-])\d\d?[-/.]\d\d?[-/.]\d", str(first)))


def convert_dates_to_iso(values: np.ndarray, date_order: str | None) -> str | None:
    """Rewrite `values` as ISO dates, in place. Return a note if `date_order` was guessed."""
    seconds, _, note = parse_timestamps(_to_cells(values), date_order)
    is_date = ~np.isnan(seconds)
    microseconds = (1e6 * seconds[is_date]).round().astype(np.int64)
    values[is_date] = microseconds.astype("datetime64[us]").astype(str)
    return note


def _to_cells(values: np.ndarray) -> pl.Series:
    """Return `values` as a series of stripped strings, null where empty."""
    return pl.Series(list(map(_to_text, values.tolist())), dtype=pl.String)


def _to_text(cell: object) -> str | None:
    """Return `cell` as a stripped string, or None if it is empty."""
    # JSON can encode a lone surrogate, which Polars rejects.
    return None if cell is None else str(cell).encode(errors="replace").decode().strip() or None
