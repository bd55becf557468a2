"""Conversion of rows of cells with a known layout to a log."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum, auto

import numpy as np
import polars as pl

from sysid2c.common.names import format_names, number_duplicate_names
from sysid2c.logs.column import Column, make_default_name
from sysid2c.logs.errors import LogError
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.text.cells import RawColumn, parse_columns
from sysid2c.logs.text.footers import count_partial_rows, count_total_rows
from sysid2c.logs.text.layout import TableLayout
from sysid2c.logs.text.patterns import COMMENT, MISSING_VALUES, VALUE_CELL
from sysid2c.logs.text.skipped_lines import IRREGULAR_LINES, SkippedLines
from sysid2c.logs.timing.period import find_declared_period
from sysid2c.logs.timing.time_column import (
    find_time_column,
    find_time_trend,
    looks_like_time,
    looks_like_timer,
    looks_like_unordered_time,
)

PADDING = " \t\0\u00a0\u3000\r\n"
_SUMMARY_LABEL = (
    r"(?i)^(grand )?(totals?|sum|mean|average|avg|min(imum)?|max(imum)?|std\w*|count):?$"
)
_TEXT_LABEL = r"^\pL[\pL :]{3,}$"  # where a number should be
_MAX_DAMAGED_FRACTION = 0.05  # of the rows; more indicates a wrong separator or header


class _RowKind(IntEnum):
    """The classification of a row of a table. LONG has more cells than the layout."""

    SAMPLE = auto()
    SHORT = auto()  # a sample that lacks its last cells
    LONG = auto()
    DAMAGED = auto()
    COMMENT = auto()
    TEXT = auto()
    EMPTY = auto()


_SAMPLE_KINDS = (_RowKind.SAMPLE, _RowKind.SHORT)


def read_table(
    rows: pl.DataFrame,
    layout: TableLayout,
    source: str,
    options: ReadOptions,
    skipped: SkippedLines,
) -> Log:
    """Return the log of the sample rows among `rows`, and record the others in `skipped`.

    `rows` has each `line` number and its list of `cells`, from `layout.first_line` on. `source`
    names the file in errors, and `options` gives the number and date formats.
    """
    check_limit(source, len(layout.names), Limit.COLUMNS)
    frame = _classify_rows(rows, layout).filter(pl.col("kind") != _RowKind.EMPTY.value)
    kinds, lines = frame["kind"].to_numpy(writable=True), frame["line"].to_numpy()
    if not np.isin(kinds, _SAMPLE_KINDS).any():
        raise LogError(f"{source} has no rows of data.")
    _mark_footer_rows(kinds, frame, layout)
    sample_rows = np.flatnonzero(np.isin(kinds, _SAMPLE_KINDS))
    is_inside = (lines > lines[sample_rows[0]]) & (lines < lines[sample_rows[-1]])
    is_long = kinds == _RowKind.LONG
    if is_long.sum() > _MAX_DAMAGED_FRACTION * len(kinds) + (not layout.header_line):
        raise LogError(
            f"{source}, line {lines[is_long][0]} has more cells than the "
            f"{'header' if layout.header_line else 'other rows'}. "
            "Check --separator, --decimal and --header-line."
        )
    is_short = kinds == _RowKind.SHORT
    # Under a header, writers omit trailing empty cells. Without one, the lost cells are unknown.
    if not layout.header_line and is_short.sum() <= _MAX_DAMAGED_FRACTION * len(kinds) + 1:
        kinds[is_short] = _RowKind.DAMAGED
    is_sample = np.isin(kinds, _SAMPLE_KINDS)
    is_damaged = np.isin(kinds, (_RowKind.DAMAGED, _RowKind.LONG))
    skipped.add("comments", lines[kinds == _RowKind.COMMENT])
    skipped.add("text among the samples", lines[(kinds == _RowKind.TEXT) & is_inside])
    skipped.add("text outside the table", lines[(kinds == _RowKind.TEXT) & ~is_inside])
    skipped.add("truncated or damaged", lines[is_damaged])

    notes = []
    if (is_short := kinds == _RowKind.SHORT).any():
        notes.append(
            f"Lines with too few cells, whose last columns count as missing: {is_short.sum()}, "
            f"the first at line {lines[is_short][0]}."
        )
    # A full-width row of text replaces a sample, or is a header repeated after a restart.
    is_lost = is_damaged | ((kinds == _RowKind.TEXT) & (frame["width"] >= layout.width).to_numpy())

    def build_log(samples: pl.DataFrame) -> Log:
        table = {index: samples[str(index)] for index in layout.names}
        log = build_log_from_table(
            table, samples["line"], layout, source, options, [*skipped.format_notes(), *notes]
        )
        sample_lines = samples["line"].to_numpy()
        interruption_rows = np.flatnonzero(np.diff(sample_lines) > 1) + 1
        return replace(
            log,
            break_rows=find_rows_after(lines[is_lost], sample_lines),
            interruption_rows=tuple(interruption_rows.tolist()),
            note_kinds=frozenset([IRREGULAR_LINES] if notes or layout.notes else []),
        )

    log = build_log(samples := frame.filter(is_sample))
    if total_count := count_total_rows(log):
        skipped.add("sums or means of the columns", samples["line"].tail(total_count))
        return build_log(samples.head(-total_count))
    return log


def build_log_from_table(
    table: dict[int, pl.Series],
    lines: pl.Series,
    layout: TableLayout,
    source: str,
    options: ReadOptions,
    notes: list[str],
) -> Log:
    """Return the log of `table`, a series for each cell index, named as in `layout`.

    Columns with no values are left out. `lines` has each row's line number, and `notes` precede the
    log's other notes.
    """
    raw_columns, empty_names, notes = [], [], [*notes, *layout.notes]
    for index, values in table.items():
        name = layout.names[index]
        if values.count():
            name = name or ("index" if layout.header_line and not index else "")
            raw_columns.append(RawColumn(name, values, layout.units.get(index)))
        elif name:
            empty_names.append(name)
    if layout.setting_columns:
        notes.append(
            f"Columns of settings beside the table, skipped: {len(layout.setting_columns)}."
        )
    if empty_names:
        notes.append(f"Columns with no values, left out: {format_names(empty_names)}.")
    log = build_log_from_columns(raw_columns, lines, source, options, notes, layout.settings)
    return replace(log, empty_names=tuple(name for name in empty_names if name not in log.names))


def build_log_from_columns(
    raw_columns: Sequence[RawColumn],
    lines: pl.Series,
    source: str,
    options: ReadOptions,
    notes: list[str],
    settings: Sequence[str] = (),
) -> Log:
    """Parse `raw_columns` to a log, naming unnamed columns and numbering duplicate names.

    `lines` has each row's line number, and `notes` precede the log's other notes. `settings`, the
    text around the table, is searched for a sample time if there is no time column.
    """
    check_limit(source, len(lines), Limit.ROWS)
    names = number_duplicate_names(
        [raw.name or make_default_name(i) for i, raw in enumerate(raw_columns)]
    )
    named_columns = [raw._replace(name=name) for raw, name in zip(raw_columns, names, strict=True)]
    columns, column_notes = parse_columns(named_columns, lines, options)
    if duplicates := [
        n for n, raw in zip(names, raw_columns, strict=True) if raw.name not in ("", n)
    ]:
        column_notes.append(
            f"Columns that repeat an earlier name are called {format_names(duplicates)}."
        )
    if time := _find_unnamed_time(raw_columns, columns):
        columns = tuple(replace(c, name="time") if c is time else c for c in columns)
    if generated_names := [
        column.name for column, raw in zip(columns, raw_columns, strict=True) if not raw.name
    ]:
        column_notes.append(
            f"Columns with no name in the file are called {format_names(generated_names)}."
        )
    has_time = settings and find_time_trend(columns)[0]
    period, period_notes = find_declared_period(() if has_time else settings)
    return Log(source, columns, (*notes, *column_notes, *period_notes), period)


def _find_unnamed_time(
    raw_columns: Sequence[RawColumn], columns: Sequence[Column]
) -> Column | None:
    """Return the one of `columns` that has no name in `raw_columns` and is the time, or None."""
    if not raw_columns or any(raw.name.casefold() == "time" for raw in raw_columns):
        return None
    if not raw_columns[0].name and looks_like_time(columns[0]):
        return columns[0]
    unnamed = [
        c for c, raw in zip(columns, raw_columns, strict=True) if c.is_numeric and not raw.name
    ]
    if not unnamed or find_time_column(columns):
        return None
    first = next(column for column in columns if column.is_numeric)  # after a tag such as $DATA
    candidates = (c for c in unnamed if (looks_like_time if c is first else looks_like_timer)(c))
    if time := next(candidates, None):
        return time
    return first if first is unnamed[0] and looks_like_unordered_time(first) else None


def find_rows_after(lost_lines: np.ndarray, sample_lines: np.ndarray) -> tuple[int, ...]:
    """Return the indices in `sample_lines` of the rows that follow one of `lost_lines`."""
    rows = np.unique(np.searchsorted(sample_lines, lost_lines))
    return tuple(rows[(rows > 0) & (rows < len(sample_lines))].tolist())


def _classify_rows(rows: pl.DataFrame, layout: TableLayout) -> pl.DataFrame:
    """Return a frame with a text column for each cell index of `layout`, and each row's `kind`."""
    cells, end = pl.col("cells"), max({*layout.names, *layout.setting_columns}) + 1
    texts = [
        cells.list.get(index, null_on_oob=True).str.strip_chars(PADDING).alias(str(index))
        for index in layout.names
    ]
    frame = rows.select(
        "line",
        *texts,
        width=cells.list.len(),
        first=cells.list.first().str.strip_chars(PADDING).fill_null(""),
        extra=cells.list.slice(end).list.join("").str.strip_chars(PADDING) != "",
    ).with_columns(pl.col(list(map(str, layout.names))).replace("", None))

    value_indices = [
        index
        for index in layout.names
        if index not in layout.text_columns or index in layout.dense_kinds
    ]
    # Most columns are plain numbers throughout, and need no pattern.
    number_counts = frame.select(
        pl.col(list(map(str, value_indices))).cast(pl.Float64, strict=False).count()
    )
    value_tests, word_tests = [], [pl.lit(False)]
    for key in map(str, value_indices):
        if number_counts[key][0] == frame[key].count():
            value_tests.append(pl.col(key).is_not_null())
        else:
            is_sample = pl.col(key).str.contains(VALUE_CELL)
            value_tests.append(is_sample.fill_null(False))
            is_word = ~is_sample & ~pl.col(key).str.to_lowercase().is_in(MISSING_VALUES)
            word_tests.append(is_word.fill_null(False))
    has_value, has_word = pl.any_horizontal(value_tests), pl.any_horizontal(word_tests)
    has_content = pl.any_horizontal(pl.col(list(map(str, layout.names))).is_not_null())
    is_short = pl.col("width") <= max(layout.dense_kinds)
    is_comment = pl.col("first").str.contains(COMMENT)
    if 0 in layout.text_columns or 0 in layout.setting_columns:  # such text may start with any sign
        is_comment &= ~has_value
    is_header = pl.all_horizontal(
        pl.col(str(i)).fill_null("") == name for i, name in layout.names.items()
    )
    kind = (
        pl.when(is_comment)
        .then(_RowKind.COMMENT.value)
        .when(~has_content & ~pl.col("extra"))
        .then(_RowKind.EMPTY.value)
        .when(is_header | (~has_value & (has_word | is_short)))
        .then(_RowKind.TEXT.value)
        .when(pl.col("extra"))
        .then(_RowKind.LONG.value)
        .when(is_short)
        .then(pl.when(has_word).then(_RowKind.DAMAGED.value).otherwise(_RowKind.SHORT.value))
        .otherwise(_RowKind.SAMPLE.value)
    )
    texts = [
        pl.col(str(index)).is_not_null() for index in layout.text_columns & layout.names.keys()
    ]
    return frame.with_columns(kind=kind, only_words=~has_value & pl.any_horizontal(False, *texts))


def _mark_footer_rows(kinds: np.ndarray, frame: pl.DataFrame, layout: TableLayout) -> None:
    """Reclassify the last sample rows of `frame` in `kinds`, in place.

    Totals and rows of words become text. A last row that is the only short one is truncated, and
    becomes damaged.
    """
    rows = np.flatnonzero(np.isin(kinds, _SAMPLE_KINDS))
    first = frame["first"]
    is_summary = first.str.contains(
        _TEXT_LABEL if 0 in layout.dense_kinds else _SUMMARY_LABEL
    ).to_numpy()
    if is_summary.any():
        is_value = first.str.contains(VALUE_CELL) | first.str.to_lowercase().is_in(MISSING_VALUES)
        is_summary = is_summary & ~is_value.to_numpy()
    if 0 in layout.text_columns and 2 * is_summary.sum() > len(rows):
        is_summary = np.zeros(len(kinds), bool)
    has_only_words = frame["only_words"].to_numpy()
    while len(rows) > 1 and (is_summary[rows[-1]] or has_only_words[rows[-1]]):
        kinds[rows[-1]], rows = _RowKind.TEXT, rows[:-1]
    if len(rows) > 1 and np.flatnonzero(kinds == _RowKind.SHORT).tolist() == [rows[-1]]:
        kinds[rows[-1]] = _RowKind.DAMAGED
    elif count := count_partial_rows(frame, rows, layout):
        kinds[rows[-count:]] = _RowKind.TEXT
