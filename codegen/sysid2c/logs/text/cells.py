"""Conversion of columns of text cells to columns of numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sysid2c.logs.column import Column, SourceText
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.text.patterns import (
    BOOLEAN_VALUES,
    EXPONENT,
    GROUP_SEPARATORS,
    MISSING_VALUES,
    NUMBER,
    SPACE,
    UNIT,
    CellKind,
    classify_cell,
)
from sysid2c.logs.text.thousands import find_thousands_marks, may_have_thousands_points
from sysid2c.logs.text.timestamps import parse_timestamps

_QUANTITY = rf"^(?P<number>{NUMBER}){SPACE}?(?P<unit>{UNIT})?$"
_COMMA_NUMBER = rf"^[-+]?[\d.{GROUP_SEPARATORS} ]*,\d+{EXPONENT}$"
_AMBIGUOUS_COMMA_NUMBER = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_GROUPED_NUMBER = r"^[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+(?:[%s]\d*)?$"
# Grouped in a way that the other decimal mark cannot explain.
_UNAMBIGUOUS_GROUPING = {".": r"\d,\d{3}[.,]\d", ",": r"\d\.\d{3}[.,]\d"}
_AMBIGUOUS_MARK_MESSAGE = "has an unclear decimal mark. Give --decimal point or --decimal comma"


class RawColumn(NamedTuple):
    """A column as extracted from a file, before its cells are parsed."""

    name: str
    values: pl.Series  # stripped text, null where empty; or numbers already
    unit: str | None = None
    is_binary: bool = False  # the numbers were never text


class _Quantities(NamedTuple):
    """A column's cells, split into the text of the numbers and that of the units."""

    numbers: pl.Series
    units: pl.Series


def parse_columns(
    table: Sequence[RawColumn], lines: pl.Series, options: ReadOptions
) -> tuple[tuple[Column, ...], list[str]]:
    """Parse each raw column of `table`, and return the columns and notes.

    `lines` has each row's line number in the file. `options` gives the decimal mark and the date
    order, if the user specified them.
    """
    table, notes = _remove_thousands_marks(table, options)
    columns: dict[int, Column] = {}
    quantities = {}
    for index, (name, cells, _, is_binary) in enumerate(table):
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.null_count():
            values, read_error = numbers.to_numpy(), None
            is_parsed = cells.dtype != pl.String and not is_binary and not options.decimal
            # 1.000 and 1 parse to the same float. A read error makes the caller fall back to the
            # general reader, which keeps the text.
            if is_parsed and may_have_thousands_points(values):
                read_error = f"column {name!r} {_AMBIGUOUS_MARK_MESSAGE}."
            columns[index] = Column(name, values, read_error, numbers.count() > 0)
        elif (kind := _find_dominant_kind(cells)) == CellKind.TIMESTAMP:
            seconds, timestamp_kind, note = parse_timestamps(cells, options.date_order)
            is_unparsed = _find_unparsed(cells, pl.Series(seconds, nan_to_null=True))
            read_error = _describe_first_error(
                name, cells, lines, is_unparsed, "is not a date or a time"
            )
            has_timestamps = bool(np.isfinite(seconds).any())
            columns[index] = Column(
                name,
                seconds,
                read_error,
                has_timestamps,
                timestamp_kind=timestamp_kind if has_timestamps else None,
            )
            notes += [note] if note else []
        else:
            quantities[index] = _split_quantities(cells, kind == CellKind.QUANTITY)

    # One cell that must have a decimal comma determines the mark for the whole file.
    texts = [quantity.numbers for quantity in quantities.values()]
    decimal_comma_masks = (
        t.str.contains(_COMMA_NUMBER) & ~t.str.contains(_AMBIGUOUS_COMMA_NUMBER) for t in texts
    )
    decimal_mark = options.decimal or (
        "," if any(mask.any() for mask in decimal_comma_masks) else "."
    )
    is_grouped = bool(options.decimal) or any(
        t.str.contains(_UNAMBIGUOUS_GROUPING[decimal_mark]).any() for t in texts
    )
    for index, (name, cells, *_) in enumerate(table):
        is_plain_text = (
            index not in quantities
            and not columns[index].timestamp_kind
            and cells.dtype == pl.String
        )
        if is_plain_text and decimal_mark == "," and cells.str.contains(".", literal=True).any():
            quantities[index] = _split_quantities(cells, False)
        if index in quantities:
            column = _parse_numbers(name, cells, quantities[index], lines, decimal_mark, is_grouped)
            columns[index] = replace(column, text=SourceText(cells, lines))
    return tuple(
        replace(columns[index], declared_unit=columns[index].declared_unit or cells.unit)
        for index, cells in enumerate(table)
    ), list(dict.fromkeys(notes))


def _remove_thousands_marks(
    table: Sequence[RawColumn], options: ReadOptions
) -> tuple[Sequence[RawColumn], list[str]]:
    """Return `table` without its detected thousands separators, and notes.

    Nothing is detected if `options.decimal` is set.
    """
    if options.decimal:
        return table, []
    texts = {i: (c.name, c.values) for i, c in enumerate(table) if c.values.dtype == pl.String}
    marks, notes = find_thousands_marks(texts)
    return [
        raw_column._replace(
            values=raw_column.values.str.replace_all(marks[index], "", literal=True)
        )
        if index in marks
        else raw_column
        for index, raw_column in enumerate(table)
    ], notes


def _find_dominant_kind(cells: pl.Series) -> CellKind:
    """Return the most frequent nonempty kind among about 25 evenly spaced `cells`."""
    non_null = cells.drop_nulls()
    kinds = [classify_cell(cell) for cell in non_null.gather_every(len(non_null) // 25 + 1)]
    return max((kind for kind in CellKind if kind != CellKind.EMPTY), key=kinds.count)


def _split_quantities(cells: pl.Series, has_units: bool) -> _Quantities:
    """Normalize the signs and exponents of `cells` and, with `has_units`, split off their units."""
    text = cells.str.replace_all("\N{MINUS SIGN}", "-", literal=True)
    text = text.str.replace(r"(\d)D([-+])", "${1}E$2")
    if not has_units:
        return _Quantities(text, text.clear(len(text)))
    parts = text.str.extract_groups(_QUANTITY).struct.unnest()
    return _Quantities(parts["number"].fill_null(text), parts["unit"])


def _parse_numbers(
    name: str,
    cells: pl.Series,
    quantities: _Quantities,
    lines: pl.Series,
    decimal_mark: str,
    is_grouped: bool,
) -> Column:
    """Return the column `name` from its `cells`, which `quantities` has split from their units.

    Decimal, Boolean and hexadecimal values are accepted. With `is_grouped`, the mark that is not
    `decimal_mark` separates thousands. `lines` has the line numbers for the error message.
    """
    other_mark = "," if decimal_mark == "." else "."
    group_separators = GROUP_SEPARATORS + " " + other_mark * is_grouped
    text = quantities.numbers
    if (
        has_groups := text.str.contains(
            _GROUPED_NUMBER % (group_separators, decimal_mark)
        ).fill_null(False)
    ).any():
        text = text.str.replace_all(f"[{group_separators}]", "").zip_with(has_groups, text)
    # A remaining `other_mark` could be a thousands separator, so make the cast fail on it.
    numbers = text.str.replace_many([decimal_mark, other_mark], [".", "?"]).cast(
        pl.Float64, strict=False
    )
    if numbers.null_count() > cells.null_count():
        numbers = numbers.fill_null(
            cells.str.to_lowercase().replace_strict(BOOLEAN_VALUES, default=None)
        )
        digits = text.str.extract("^0[xX]([0-9A-Fa-f]+)$")
        numbers = numbers.fill_null(digits.str.to_integer(base=16, strict=False))
    is_unparsed = _find_unparsed(cells, numbers)

    cause, unit = "is not a number", None
    first_unparsed = text[is_unparsed.arg_true()[0]] if is_unparsed.any() else ""
    if other_mark in first_unparsed and classify_cell(first_unparsed) == CellKind.NUMBER:
        cause = _AMBIGUOUS_MARK_MESSAGE
    if quantities.units.count():
        unit = str(quantities.units.drop_nulls().mode().sort()[0])
        # 900 beside 1.2k, or 5 mV beside 1 V, is not on the same scale.
        has_other_unit = (
            quantities.units.ne_missing(unit) & numbers.is_finite() & (numbers != 0)
        ).fill_null(False)
        if has_other_unit.any() and not is_unparsed.any():
            is_unparsed, cause = has_other_unit, f"is not in {unit!r}, as the others are"
        numbers = numbers.set(has_other_unit, None)
    # A column of malformed numbers is an error to report, not a text column to ignore.
    number_like_count = (
        cells.str.contains(r"^\W?\d[\d.,' ]*(\D{0,6})$").sum() if is_unparsed.any() else 0
    )
    is_numeric = 2 * max(numbers.count(), number_like_count) > numbers.count() + is_unparsed.sum()
    return Column(
        name,
        numbers.to_numpy(),
        _describe_first_error(name, cells, lines, is_unparsed, cause),
        is_numeric,
        unit,
    )


def _find_unparsed(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return a mask of the `cells` that are null in `numbers` but are not missing-value markers."""
    is_unparsed = numbers.is_null() & cells.is_not_null()
    return (
        is_unparsed & ~cells.str.to_lowercase().is_in(MISSING_VALUES)
        if is_unparsed.any()
        else is_unparsed
    )


def _describe_first_error(
    name: str, cells: pl.Series, lines: pl.Series, is_invalid: pl.Series, cause: str
) -> str | None:
    """Return a message with the line, text and `cause` of the first invalid cell, or None."""
    if not is_invalid.any():
        return None
    row = is_invalid.arg_true()[0]
    return f"line {lines[row]}: {cells[row][:40]!r} in column {name!r} {cause}."
