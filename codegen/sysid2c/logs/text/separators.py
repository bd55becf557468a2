"""Detection of a text file's cell separator, and splitting of its lines into cells."""

import csv
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from sysid2c.logs.errors import LogError
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.options import WHITESPACE, ReadOptions
from sysid2c.logs.text.layout import CellsByLine, TableLayout, find_layout, select_typical_rows
from sysid2c.logs.text.patterns import TIMESTAMP, VALUE_KINDS, CellKind, classify_cell
from sysid2c.logs.text.serial_text import has_number
from sysid2c.logs.text.table import PADDING

SEPARATORS = "\t;|,"  # the comma is last: with any other separator it is a decimal mark
# Between spaces, a quoted text, a date with its time and a name with its unit are one cell each.
_TOKEN = rf'"[^"]*"|{TIMESTAMP}(?:\s|$)|\S+(?: [(\[][^\s()\[\]]*[)\]])?'
_TIMESTAMP_THEN_VALUE = re.compile(rf"\[?{TIMESTAMP}\]?(?: ->)?\s+[-+]?[\d.]+\S*")


class Dialect(NamedTuple):
    """The separator of a text file, and the layout that it gives."""

    separator: str
    layout: TableLayout
    is_certain: bool  # False if the lines may be serial output instead


def detect_dialect(head: Mapping[int, str], source: str, options: ReadOptions) -> Dialect | None:
    """Return the dialect of `head`, the first lines by number; None if no separator gives values.

    `source` names the file in errors. `options` may fix the separator and the header line.
    """
    if options.separator:
        separators = [options.separator]
    else:
        text = "".join(head.values())
        candidates = SEPARATORS if options.decimal != "," or '"' in text else SEPARATORS[:-1]
        present = [candidate for candidate in candidates if candidate in text] or [SEPARATORS[0]]
        for candidate in present:
            separator_count = max(line.count(candidate) for line in head.values() or [""])
            check_limit(source, separator_count, Limit.COLUMNS)
        sample = dict(list(head.items())[:: len(head) // 200 + 1])
        best = max(present, key=lambda candidate: _score_split(_split_head(sample, candidate)))
        separators = [best, WHITESPACE]
    fallback = None
    for separator in separators:
        rows = _split_head(head, separator)
        check_limit(source, max(map(len, rows.values()), default=0), Limit.COLUMNS)
        typical_rows = select_typical_rows(rows)
        if separator == WHITESPACE and typical_rows:
            rows = {
                line: _fit_names_to_row(separator_count, typical_rows[0])
                for line, separator_count in rows.items()
            }
        is_clean = bool(options.separator) or _is_clean_split(typical_rows, separator)
        try:
            layout = find_layout(rows, options.header_line, source)
        except LogError:
            if is_clean:
                raise
            continue
        if layout and (
            is_clean
            or (layout.header_line and not _looks_like_serial_text(typical_rows, separator))
        ):
            return Dialect(separator, layout, True)
        if layout and not fallback:
            fallback = Dialect(separator, layout, False)
    return fallback


def split_lines(lines: pl.DataFrame, separator: str, source: str) -> tuple[pl.DataFrame, list[int]]:
    """Split the `text` of each `line` in `lines` into a list of `cells`.

    Also return the numbers of the lines that continue a multi-line quoted cell.
    """
    text = pl.col("text")
    if separator == WHITESPACE:
        cells = text.str.extract_all(_TOKEN).list.eval(pl.element().str.strip_chars('"'))
    elif lines["text"].str.contains('"', literal=True).any():
        return _split_quoted_lines(lines, separator, source)
    else:
        cells = _strip_terminator(text, separator).str.split(separator)
    return lines.select("line", cells=cells), []


def _strip_terminator(text: pl.Expr, separator: str) -> pl.Expr:
    """Remove a trailing semicolon from `text`, unless that is the `separator`."""
    return text.str.strip_suffix(";") if separator != ";" else text


def _split_quoted_lines(
    lines: pl.DataFrame, separator: str, source: str
) -> tuple[pl.DataFrame, list[int]]:
    """Implement `split_lines` with the `csv` module. Raise LogError for an unclosed quote."""
    line_numbers, texts = lines["line"].to_list(), lines["text"].to_list()
    reader = csv.reader((f"{text}\n" for text in texts), delimiter=separator, skipinitialspace=True)
    starts, rows, continuation_lines, consumed_count = [], [], [], 0
    try:
        for cells in reader:
            if sum(text.count('"') for text in texts[consumed_count : reader.line_num]) % 2 and (
                reader.line_num > consumed_count + 1
            ):
                raise csv.Error
            starts.append(line_numbers[consumed_count])
            rows.append("\x1f".join(cells))  # Polars splits text far faster than it takes lists
            continuation_lines += line_numbers[consumed_count + 1 : reader.line_num]
            consumed_count = reader.line_num
    except csv.Error:
        raise LogError(
            f"{source}, line {line_numbers[consumed_count]} opens a quote that is not closed."
        ) from None
    return pl.DataFrame(
        {"line": starts, "cells": pl.Series(rows).str.split("\x1f")}
    ), continuation_lines


def _split_head(head: Mapping[int, str], separator: str) -> CellsByLine:
    """Return the cells of each line in `head`, by line number."""
    return {line: split_cells(text, separator) for line, text in head.items()}


def split_cells(text: str, separator: str) -> list[str]:
    """Return the stripped cells of the line `text`, split at `separator`."""
    if separator == WHITESPACE:
        if re.search(r"\S  +\S+ \S|\S \S+  +\S", text) and not has_number(text):
            cells = re.split(r"\s{2,}|\t", text.strip("#% "))  # names of several words
        else:
            cells = [c.strip('"') for c in re.findall(_TOKEN, re.sub(r"^[#%] +", "#", text))]
    elif '"' in text and len(text) < csv.field_size_limit():
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        cells = (text if separator == ";" else text.removesuffix(";")).split(separator)
    return [cell.strip(PADDING) for cell in cells] or [""]


def _fit_names_to_row(cells: list[str], typical_row: list[str]) -> list[str]:
    """Match whitespace-separated `cells` to the width of `typical_row`.

    Words are column names only if there is one per cell. Otherwise they are joined into one text
    cell.
    """
    if len(cells) == len(typical_row) or 2 * sum(
        classify_cell(cell) in VALUE_KINDS for cell in cells
    ) >= len(cells):
        return cells
    names = list(cells)
    for index, cell in enumerate(typical_row):
        if " " in cell and classify_cell(cell) == CellKind.TIMESTAMP:  # under `Date Time`
            names[index : index + 2] = [" ".join(names[index : index + 2])]
    return names if len(names) == len(typical_row) else [" ".join(cells)]


def _score_split(rows: CellsByLine) -> float:
    """Score a separator by its `rows`: the value count, less half that of words with numbers."""
    later_rows = list(rows.values())[-max(len(rows) // 2, 3) :]
    cells = [cell for cells in later_rows for cell in cells]
    value_count = sum(classify_cell(cell) in VALUE_KINDS for cell in cells)
    malformed_count = sum(
        classify_cell(cell) == CellKind.WORD and has_number(cell) for cell in cells
    )
    return value_count - malformed_count / 2 if value_count else -math.inf


def _is_clean_split(typical_rows: list[list[str]], separator: str) -> bool:
    """Return whether most `typical_rows` have no cell that a better separator could split."""

    def is_malformed(cell: str) -> bool:
        return classify_cell(cell) == CellKind.WORD and (
            separator == WHITESPACE or has_number(cell)
        )

    return 2 * sum(any(map(is_malformed, cells)) for cells in typical_rows) < len(typical_rows)


def _looks_like_serial_text(typical_rows: list[list[str]], separator: str) -> bool:
    """Return whether `typical_rows` look like serial output even though a header precedes them."""
    if separator == WHITESPACE:
        return any(
            classify_cell(c) == CellKind.WORD and re.search(r"[=,;]|:$|->", c)
            for c in typical_rows[0]
        )
    first = typical_rows[0][0][:400]
    return classify_cell(first) == CellKind.WORD and bool(_TIMESTAMP_THEN_VALUE.fullmatch(first))
