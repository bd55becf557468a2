"""Detection of a long table's tag column, as distinct from a column of states or run labels."""

import re
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from sysid2c.common.arrays import FloatArray
from sysid2c.logs.column import Column
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.timing.time_column import (
    is_steady,
    is_time_name,
    is_time_or_counter,
    looks_like_time,
)
lazy from sysid2c.logs.traces.alignment import compute_overlap
lazy from sysid2c.logs.traces.time_axes import MIN_OVERLAP, find_time_axis, is_run_name

type RowIndices = np.ndarray  # row indices
type RowsByTag = dict[str, RowIndices]  # by tag

METADATA_NAME = re.compile(r"(?i).*(quality|status|flag|valid|confidence|good).*|q|qos|qc")
_TAG_NAME = re.compile(
    r"(?i)\W*_?(tag|signal|channel|chan|ch|sensor|variable|var|metric|series|topic|parameter|param"
    r"|point|item|field|key|node|entity|pid|name|id)[ _]?(name|id|no|nr|number|index|key)?"
)
_STATE_NAME = re.compile(r"(?i).*(mode|state|step|phase|stage|gear|relay|direction|setting).*")
_VALUE_NAME = re.compile(r"(?i)\W*_?(\w+[ _])?(value|val|reading|wert)s?( ?[(\[].*)?")
_MAX_NUMERIC_COLUMNS = 16
_MAX_CANDIDATES = 8
_HEAD_ROWS = 16
_PROBE_ROWS = 2000  # a wide table is recognized from these, without a pass over all rows


class _TableShape(Enum):
    """WIDE has one column per signal; LONG has one row per signal and time."""

    WIDE = auto()
    AMBIGUOUS = auto()
    LONG = auto()


class _Probe(NamedTuple):
    """A subset of a table's rows, grouped by a candidate tag column."""

    groups: RowsByTag
    rows: RowIndices
    codes: np.ndarray  # for each of `rows`, the index of its group
    time: Column | None
    values: list[Column]
    has_tag_name: bool
    has_value_name: bool
    has_one_signal: bool  # no other number varies within a group
    has_text_tags: bool  # the tags are words, under no name such as `mode`

    @property
    def is_tag_change(self) -> np.ndarray:
        """For each pair of adjacent rows, whether their tags differ."""
        return np.diff(self.codes).astype(bool)

    @property
    def is_explicit(self) -> bool:
        """Whether the columns are named like a tag and a value, and there is one signal."""
        return self.has_tag_name and self.has_value_name and self.has_one_signal


def find_tag_column(log: Log, options: ReadOptions) -> tuple[Column | None, bool]:
    """Return the candidate tag column of `log` or None, and whether it is certain to be one.

    `options` may name the time column.
    """
    if sum(column.is_numeric for column in log.columns) > _MAX_NUMERIC_COLUMNS:
        return None, False
    candidates = sorted(
        filter(may_be_tag, log.columns), key=lambda c: not _TAG_NAME.fullmatch(c.name)
    )
    # The first rows reveal interleaved tags, and rows spread over the table reveal blocks.
    probes = [np.arange(min(len(log), _PROBE_ROWS))]
    if len(log) > _PROBE_ROWS:
        probes.append(np.arange(0, len(log), len(log) // _PROBE_ROWS + 1))
    ambiguous = None
    for column in candidates[:_MAX_CANDIDATES]:
        for rows in probes:
            shape = _classify_table(log, column, rows, options)
            if shape is _TableShape.LONG:
                return column, True
            if shape is _TableShape.AMBIGUOUS and rows is probes[0]:
                ambiguous = ambiguous or column
    return ambiguous, False


def may_be_tag(column: Column) -> bool:
    """Return whether `column` holds words, or integers that are named like tags or that cycle."""
    if (
        column.timestamp_kind
        or METADATA_NAME.fullmatch(column.name)
        or _VALUE_NAME.fullmatch(column.name)
    ):
        return False
    if not column.is_numeric:
        return column.text is not None
    head = column.values[:_HEAD_ROWS]
    is_integer = all(value.is_integer() for value in head.tolist())
    if _TAG_NAME.fullmatch(column.name):
        return is_integer or column.text is not None
    return is_integer and len(head) == _HEAD_ROWS and _is_cyclic(head)


def _is_cyclic(codes: np.ndarray) -> bool:
    """Return whether the distinct `codes` repeat in round-robin order, one row each."""
    count = len(set(codes.tolist()))
    return 2 <= count <= len(codes) / 2 and bool(np.mean(codes[count:] == codes[:-count]) > 0.9)


def _classify_table(log: Log, tag: Column, rows: RowIndices, options: ReadOptions) -> _TableShape:
    """Classify `log` as long, wide or ambiguous from its `rows`, with `tag` as the tag column."""
    groups = group_rows(tag, rows)
    if not 2 <= len(groups) <= len(rows) / 2 or is_run_name(tag.name):
        return _TableShape.WIDE
    time = find_tag_time(log, tag, groups, options)
    if not (values := find_value_columns(log, tag, time, groups)):
        return _TableShape.WIDE
    rows = np.sort(np.concatenate(list(groups.values())))
    codes = np.empty(len(rows), int)
    for code, group in enumerate(groups.values()):
        codes[np.searchsorted(rows, group)] = code
    varying = _find_varying_columns(log, tag, time, groups)
    probe = _Probe(
        groups,
        rows,
        codes,
        time,
        values,
        has_tag_name=bool(_TAG_NAME.fullmatch(tag.name)),
        has_value_name=bool(_VALUE_NAME.fullmatch(values[0].name)),
        has_one_signal=len(values) == 1 and varying in (values, []),
        has_text_tags=not (tag.is_numeric or _STATE_NAME.fullmatch(tag.name)),
    )
    if probe.is_tag_change.sum() >= len(groups):
        return _classify_interleaved(probe)
    others = [c for c in log.columns if c.is_numeric and c not in (tag, time, *values)]
    return _TableShape.LONG if _are_blocks_of_signals(probe, others) else _TableShape.WIDE


def _are_blocks_of_signals(probe: _Probe, other_columns: list[Column]) -> bool:
    """Return whether consecutive blocks of rows are simultaneous signals, not runs or phases.

    A number in `other_columns` that differs between blocks may be the input of each run.
    """
    if (time := probe.time) is None:
        return probe.is_explicit and probe.has_text_tags
    has_levels = any(
        np.ptp(column.values[probe.rows]) > 0
        and not (
            METADATA_NAME.fullmatch(column.name)
            or is_time_or_counter(column.select_rows(probe.rows))
        )
        for column in other_columns
    )
    if probe.has_text_tags:
        is_plausible = probe.has_one_signal and (probe.has_value_name or not has_levels)
    else:
        is_plausible = probe.is_explicit and not has_levels
    if not is_plausible or (np.diff(time.values[probe.rows]) >= 0).all():
        return False
    longest, *rest = map(time.select_rows, sorted(probe.groups.values(), key=len, reverse=True))
    return bool(np.median([compute_overlap(other, longest) for other in rest]) >= MIN_OVERLAP)


def _classify_interleaved(probe: _Probe) -> _TableShape:
    """Classify a table whose candidate tags alternate between rows.

    Interleaved signals jump where the tag changes, but so does a signal that depends on a state, so
    the times must also indicate several sources. Integer tags, which may be a signal themselves,
    need more evidence than text.
    """
    has_jumps = all(_jumps_between_tags(column.values, probe) for column in probe.values)
    change_fraction, is_cyclic = probe.is_tag_change.mean(), _is_cyclic(probe.codes)
    is_one_process = has_separate_clock = False
    if probe.time:
        times = probe.time.values
        if _has_common_timestamps(times[probe.rows], probe.codes):
            is_long = (
                probe.has_tag_name or has_jumps or (probe.has_text_tags and probe.has_one_signal)
            )
            return _TableShape.LONG if is_long else _TableShape.WIDE
        # A single process is sampled uniformly, whether or not its state changes.
        steps = np.abs(np.diff(times[probe.rows]))
        is_uniform = np.isclose(steps, np.median(steps), rtol=0.25, atol=0) & (steps > 0)
        is_one_process = is_uniform[probe.is_tag_change].mean() > 0.8
        tag_steps = np.abs(np.diff(times[max(probe.groups.values(), key=len)]))
        has_separate_clock = not is_one_process and bool(tag_steps.any()) and is_steady(tag_steps)
    if probe.has_text_tags and probe.is_explicit and (not is_one_process or change_fraction > 0.3):
        return _TableShape.LONG
    if not has_jumps or not (
        probe.has_one_signal or (probe.has_tag_name and change_fraction > 0.5)
    ):
        return _TableShape.WIDE
    is_named = probe.has_tag_name or probe.has_value_name
    is_irregular = bool(probe.time) and not is_one_process and change_fraction > 0.1
    if probe.has_text_tags:
        is_long = is_cyclic or has_separate_clock or (is_named and is_irregular)
    else:
        is_long = is_named and has_separate_clock
        is_long |= probe.is_explicit and (is_cyclic or is_irregular)
    if is_long:
        return _TableShape.LONG
    is_ambiguous = (probe.has_text_tags or is_named) and change_fraction > 0.1
    return _TableShape.AMBIGUOUS if is_ambiguous else _TableShape.WIDE


def _has_common_timestamps(times: FloatArray, codes: np.ndarray) -> bool:
    """Return whether `times` repeat across tags but not within one, which rules out a state.

    `codes` identifies the tag of each row.
    """
    across = np.diff(times)[np.diff(codes) != 0]
    within = np.diff(times[np.lexsort((times, codes))])
    return bool(np.mean(across == 0) > 0.3 and np.mean(within == 0) < 0.1)


def _jumps_between_tags(values: FloatArray, probe: _Probe) -> bool:
    """Return whether `values` change over twice as much across tags as within one tag."""
    values = np.where(np.abs(values) < 1e100, values, np.nan)
    across = np.abs(np.diff(values[probe.rows]))[probe.is_tag_change]
    within = np.concatenate([np.abs(np.diff(values[rows])) for rows in probe.groups.values()])
    across, within = across[~np.isnan(across)], within[~np.isnan(within)]
    return bool(len(across) and len(within) and across.mean() > 2 * within.mean())


def group_rows(tag: Column, rows: RowIndices) -> RowsByTag:
    """Return the indices among `rows` of each tag, in the order of first appearance."""
    if tag.text:
        cells = tag.text.cells
        is_heading = cells.null_count() > 0.9 * len(cells)  # the tag appears once per block
        labels = (cells.forward_fill() if is_heading else cells).gather(rows)
    else:
        numbers = pl.Series(tag.values[rows], nan_to_null=True).cast(pl.String)
        labels = f"{tag.name}_" + numbers.str.strip_suffix(".0")
    frame = pl.DataFrame({"tag": labels, "row": rows}).drop_nulls()
    grouped = frame.group_by("tag", maintain_order=True).agg("row")
    return dict(zip(grouped["tag"], map(pl.Series.to_numpy, grouped["row"]), strict=True))


def find_tag_time(log: Log, tag: Column, groups: RowsByTag, options: ReadOptions) -> Column | None:
    """Return the column that is a time, or else a sample counter, within the most frequent tag."""
    if options.time_column is not None and str(options.time_column).lower() != "none":
        return log.get_column(str(options.time_column))
    rows = max(groups.values(), key=len)[:_PROBE_ROWS]
    columns = [c.select_rows(rows) for c in log.columns if c.is_numeric and c is not tag]
    columns = [column for column in columns if not _VALUE_NAME.fullmatch(column.name)]
    time = find_time_axis(columns)
    if time is None and len(log.columns) > 2:
        rising = (c for c in columns if looks_like_time(c) or is_time_name(c.name))
        time = next(rising, None) or next(filter(is_time_or_counter, columns), None)
    return log.get_column(time.name) if time else None


def find_value_columns(
    log: Log, tag: Column, time: Column | None, groups: RowsByTag
) -> list[Column]:
    """Return the columns of `log` that hold the values of the `groups` of `tag`, but not `time`."""
    named = [c for c in log.columns if _VALUE_NAME.fullmatch(c.name) and c not in (tag, time)]
    numeric = [column for column in named if column.is_numeric]
    return numeric or named[:1] or _find_varying_columns(log, tag, time, groups)


def _find_varying_columns(
    log: Log, tag: Column, time: Column | None, groups: RowsByTag
) -> list[Column]:
    """Return the varying numeric columns, except times, counters, quality codes, IDs and limits."""
    probes = [rows[:: len(rows) // _PROBE_ROWS + 1] for rows in groups.values()]
    return [
        column
        for column in log.columns
        if column.is_numeric
        and column not in (tag, time)
        and not (column.timestamp_kind or METADATA_NAME.fullmatch(column.name))
        and any(len(np.unique(column.values[rows])) > 1 for rows in probes)
        and not is_time_or_counter(column.select_rows(np.arange(min(len(log), _PROBE_ROWS))))
    ]
