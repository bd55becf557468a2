"""The reader of Excel and OpenDocument workbooks."""

from dataclasses import replace
from datetime import timedelta
from typing import BinaryIO

import polars as pl
from python_calamine import CalamineWorkbook, CellError

from sysid2c.common.names import find_matching_names, format_names
from sysid2c.logs.errors import LogError, translate_reader_errors
from sysid2c.logs.formats.text_file import HEAD_LINES
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.text.layout import find_layout
from sysid2c.logs.text.skipped_lines import SkippedLines
from sysid2c.logs.text.table import PADDING, read_table


def read_workbook(file: BinaryIO, source: str, options: ReadOptions) -> Log:
    """Read `options.sheet` of `file`, or else the sheet with most samples. `source` names it."""
    with translate_reader_errors(source, "a workbook"):
        book = CalamineWorkbook.from_filelike(file)
    sheets = names = book.sheet_names
    if options.sheet is not None:
        sheets = find_matching_names(str(options.sheet), names)
        if len(sheets) != 1:
            raise LogError(
                f"{source} has no sheet {options.sheet!r}. It has {format_names(names)}."
            )
    largest: Log | None = None
    failures = []
    for sheet in sheets:
        with translate_reader_errors(source, "a workbook"):
            cells = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
        if largest and len(cells) <= len(largest):
            continue
        check_limit(source, max(map(len, cells), default=0), Limit.COLUMNS)
        other_sheets = [name for name in names if name != sheet and options.sheet is None]
        note = f"The sheet {sheet!r} is read. --sheet picks another: {format_names(other_sheets)}."
        rows = [list(map(_format_cell, row)) for row in cells]
        try:
            log = _read_sheet(rows, source, options, [note] if other_sheets else [])
        except LogError as error:  # it matters only if no other sheet is larger
            failures.append((len(rows), error))
            continue
        if log and (not largest or len(log) > len(largest)):
            largest = log
    row_count, failure = max(failures, key=lambda pair: pair[0], default=(0, None))
    if failure and (not largest or row_count > len(largest)):
        raise failure
    if not largest:
        raise LogError(f"{source} has no rows of numbers in {format_names(sheets)}.")
    return largest


def _read_sheet(
    rows: list[list[str]], source: str, options: ReadOptions, notes: list[str]
) -> Log | None:
    """Return the log in the `rows` of one sheet, with `notes` first; None if it has no values."""
    head = dict(enumerate(rows[: HEAD_LINES + (options.header_line or 0)], 1))
    layout = find_layout(head, options.header_line, source)
    if layout is None:
        return None
    skipped, first_line = SkippedLines(lambda line: " ".join(rows[line - 1])), layout.first_line
    skipped.add(
        "text outside the table",
        (n for n in range(1, layout.header_line or first_line) if any(head[n])),
    )
    cells = pl.Series(["\x1f".join(row) for row in rows[first_line - 1 :]], dtype=pl.String)
    frame = cells.str.split("\x1f").to_frame("cells").with_row_index("line", first_line)
    log = read_table(frame, layout, source, options, skipped)
    return replace(log, recorded_notes=(*notes, *log.recorded_notes))


def _format_cell(cell: object) -> str:
    """Return `cell` as text at full precision, so that the text table reader can parse it."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip(PADDING)
