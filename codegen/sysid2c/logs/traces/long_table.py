"""Pivoting of a long table, with one row per signal and time, to one column per signal."""

import re
from dataclasses import replace

import numpy as np
lazy import polars as pl

from sysid2c.common.names import format_names
from sysid2c.logs.column import Column
from sysid2c.logs.errors import LogError, ignore_overflow
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.timing.time_column import is_time_or_counter
from sysid2c.logs.timing.timebase import add_dates
from sysid2c.logs.traces.tag_columns import (
    METADATA_NAME,
    RowIndices,
    RowsByTag,
    find_tag_column,
    find_tag_time,
    find_value_columns,
    group_rows,
    may_be_tag,
)
lazy from sysid2c.logs.text.cells import RawColumn, parse_columns
lazy from sysid2c.logs.traces.alignment import Trace, align_traces
lazy from sysid2c.logs.traces.time_axes import find_time_axis, is_run_name

_UNIT_COLUMN_NAME = re.compile(r"(?i)(\w+[ _]?)?units?|uom|unit[ _]of[ _]measure(ment)?|einheit")
_BAD_QUALITY = r"(?i)^(bad|invalid|error|fail|comm\w* ?fail)"
_OPC_GOOD, _OPC_UNCERTAIN = 192, 64  # OPC DA's quality codes; lower ones are bad


@ignore_overflow
def pivot_long_table(log: Log, options: ReadOptions) -> Log:
    """Return `log` with one column per tag if it is a long table, and otherwise unchanged.

    `options` may name the tag and time columns, and gives the number and date formats.
    """
    if options.tag_column is not None:
        if str(options.tag_column).lower() == "none":
            return log
        return _pivot_on_tag(log, log.get_column(str(options.tag_column)), options)
    tag, is_certain = find_tag_column(log, options)
    if tag is None:
        return log
    if is_certain:
        return _pivot_on_tag(log, tag, options)
    note = (
        f"The values jump where {tag.name!r} changes, and are read as one signal. If it names "
        f"each row's signal, give --tag-column {tag.name!r}."
    )
    return replace(log, recorded_notes=(*log.recorded_notes, note))


def _find_bad_rows(log: Log) -> np.ndarray:
    """Return a mask of the rows whose value is marked as bad in a quality column."""
    is_bad = np.zeros(len(log), bool)
    for column in log.columns:
        if not METADATA_NAME.fullmatch(column.name):
            continue
        if column.text and not column.is_numeric:
            is_bad |= column.text.cells.str.contains(_BAD_QUALITY).fill_null(False).to_numpy()
        elif np.mean(column.values == _OPC_GOOD) > 0.5:
            is_bad |= column.values < _OPC_UNCERTAIN
    return is_bad


def _pivot_on_tag(log: Log, tag: Column, options: ReadOptions) -> Log:
    """Return `log` with one column per label in `tag` and value column, aligned in time."""
    groups = group_rows(tag, np.arange(len(log)))
    time = find_tag_time(log, tag, groups, options) if groups else None
    value_columns = find_value_columns(log, tag, time, groups)
    if not groups or not value_columns:
        raise LogError(f"{log.source} has no values for tags in {tag.name!r}. Check --tag-column.")
    check_limit(log.source, len(groups) * len(value_columns), Limit.COLUMNS)
    tags = [tag]
    if time and (qualifier := _find_qualifier(log, tag, time, groups)):
        tags.insert(0, qualifier)
        groups = {
            f"{prefix}.{name}": qualified_rows
            for name, rows in groups.items()
            for prefix, qualified_rows in group_rows(qualifier, rows).items()
        }
    row_count = max(map(len, groups.values()))
    check_limit(log.source, len(groups) * len(value_columns), Limit.COLUMNS)
    check_limit(log.source, 8 * row_count * len(groups) * len(value_columns), Limit.BYTES)

    unit_column = next(
        (c for c in log.columns if c.text and _UNIT_COLUMN_NAME.fullmatch(c.name)), None
    )
    axis = time
    if time and (dated_times := add_dates(time, log.columns)) is not time.values:
        axis = replace(time, values=dated_times, timestamp_kind="date")
    is_bad = _find_bad_rows(log)
    traces = []
    notes = [f"Values of bad quality, which count as missing: {is_bad.sum():,}."] * bool(
        is_bad.any()
    )
    for name, rows in groups.items():
        signals = []
        for column in value_columns:
            signal_name = f"{name}.{column.name}" if len(value_columns) > 1 else name
            signal, parse_notes = _extract_signal(column, rows, is_bad[rows], signal_name, options)
            signals.append(_add_unit(signal, unit_column, rows))
            notes += parse_notes
        trace_time = (
            axis.select_rows(rows) if axis else Column("", np.arange(len(rows), dtype=float))
        )
        traces.append(Trace(trace_time, tuple(signals)))
    if not time and min(map(len, groups.values())) < row_count - 1:
        raise LogError(
            f"{log.source} has unequal numbers of rows for the tags in {tag.name!r}, and no time "
            "to align them by. Give --time-column, or --tag-column none."
        )
    columns, alignment_notes, break_rows = align_traces(traces, log.source)
    if not time:
        columns = columns[1:]
    elif is_time_or_counter(columns[0]) and not find_time_axis(
        [replace(columns[0], is_time=False)]
    ):
        is_counter = (np.diff(columns[0].values) == 1).all()
        columns = (replace(columns[0], is_time=not is_counter), *columns[1:])
    unused = [c.name for c in log.columns if c not in (*tags, time, unit_column, *value_columns)]
    note = (
        f"A long table: its {len(log):,} rows give a column for each of the {len(groups)} tags in "
        f"{format_names([column.name for column in tags])}"
        + (f", without {format_names(unused)}" if unused else "")
        + ". --tag-column none reads it as it is."
    )
    recorded_notes = (*log.recorded_notes, note, *dict.fromkeys(notes), *alignment_notes)
    return Log(log.source, columns, recorded_notes, period=log.period, break_rows=break_rows)


def _find_qualifier(log: Log, tag: Column, time: Column, groups: RowsByTag) -> Column | None:
    """Return a second tag column, such as a device name, or None.

    One is needed if timestamps still repeat within the `groups` of `tag`.
    """

    def count_repeats(rows: RowIndices) -> int:
        """Return how many of `rows` repeat the timestamp of another."""
        return len(rows) - len(np.unique(time.values[rows]))

    rows = max(groups.values(), key=count_repeats)
    for column in log.columns:
        if column is not tag and may_be_tag(column) and not is_run_name(column.name):
            subgroups = list(group_rows(column, rows).values())
            if not 2 <= len(subgroups) <= len(rows) / 2:
                continue
            is_repeated = count_repeats(rows) > 0.3 * len(rows)
            if is_repeated and sum(map(count_repeats, subgroups)) < 0.1 * count_repeats(rows):
                return column
    return None


def _extract_signal(
    column: Column, rows: RowIndices, is_bad: np.ndarray, name: str, options: ReadOptions
) -> tuple[Column, list[str]]:
    """Return the `rows` of `column` as the signal `name`, NaN where `is_bad`, and notes.

    Text is parsed again, because each tag has its own unit and may have words as values.
    """
    if not column.text or not (column.read_error or column.declared_unit):
        values = np.where(is_bad, np.nan, column.values[rows])
        return replace(column, name=name, values=values, declared_unit=column.unit, text=None), []
    cells = [RawColumn(name, column.text.cells.gather(rows).set(pl.Series(is_bad), None))]
    (signal,), notes = parse_columns(cells, column.text.lines.gather(rows), options)
    return replace(signal, text=None), notes


def _add_unit(signal: Column, unit_column: Column | None, rows: RowIndices) -> Column:
    """Return `signal` with the unit in the `rows` of `unit_column`; several are a read error."""
    if not unit_column or not unit_column.text:
        return signal
    units = unit_column.text.cells.gather(rows).drop_nulls().unique(maintain_order=True).to_list()
    units = [unit for unit in units if unit not in ("-", "nan")]
    if len(units) > 1:
        return replace(
            signal, read_error=f"{signal.name!r} has several units: {format_names(units)}."
        )
    return replace(signal, declared_unit=units[0]) if units else signal
