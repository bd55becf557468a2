"""Detection of a table's time axes, and of the signals that belong to each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from sysid2c.common.names import strip_unit
from sysid2c.logs.column import Column
from sysid2c.logs.errors import ignore_overflow
from sysid2c.logs.log import Log
from sysid2c.logs.timing.period import parse_time_unit
from sysid2c.logs.timing.time_column import find_time_column, is_time_name, looks_like_time
from sysid2c.logs.traces.alignment import Trace, align_traces, compute_overlap, convert_times

_TIME_WORDS = frozenset(
    ("t", "ts", "tout", "time", "times", "timestamp", "timestamps", "stamp", "stamps", "datetime")
)
_RUN_WORDS = frozenset(("run", "experiment", "trial", "test", "episode", "take", "repeat", "batch"))
MIN_OVERLAP = 0.5  # of the shorter time range, for signals to be simultaneous


@lru_cache(maxsize=4096)
def split_words(name: str) -> tuple[str, ...]:
    """Return the lower-case words and numbers of `name`, in snake case, camel case or prose."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))


def is_run_name(name: str) -> bool:
    """Return whether `name`, such as `Run 2` or `trials`, denotes experiments."""
    return any(word.removesuffix("s") in _RUN_WORDS for word in split_words(name))


def find_time_axis(columns: Sequence[Column]) -> Column | None:
    """Return the time column among `columns` in any row order, or None."""
    numeric = [column for column in columns if column.is_numeric]
    named = (c for c in numeric if c.timestamp_kind or (is_time_name(c.name) and len(c.name) > 1))
    steady = (c for c in numeric if _has_time_word(c.name) and _is_uniformly_rising(c))
    return find_time_column(numeric) or next(named, None) or next(steady, None)


def split_traces(columns: Sequence[Column]) -> list[Trace]:
    """Return one trace per time axis if `columns` has several axes, and otherwise an empty list.

    Signals are paired with axes by name, as `u` with `t_u`, or else by a repeating order, as in
    `time, u, time, y`.
    """
    names = {column.name for column in columns}
    # `tu` beside `u` reads as `t_u`.
    canonical_names = {n: f"t_{n[1:]}" if n[:1] == "t" and n[1:] in names else n for n in names}
    candidates = [
        c
        for c in columns
        if c.is_numeric and (c.timestamp_kind or _has_time_word(canonical_names[c.name]))
    ]
    if len(candidates) < 2:
        return []
    axes = [column for column in candidates if _is_rising(column)]
    if len(axes) < 2:
        return []
    signals = [column for column in columns if column not in axes]
    groups = [
        [c for c in signals if _get_stem(c.name) == _get_stem(canonical_names[axis.name])]
        for axis in axes
    ]
    if not all(groups) or sorted(map(id, signals)) != sorted(id(c) for g in groups for c in g):
        width = len(columns) // len(axes)
        if width < 2 or len(columns) % len(axes) or list(columns[::width]) != axes:
            return []
        # In `time, u, host_time, y`, both clocks are those of the whole row.
        is_padded = len({int(np.isnan(axis.values).sum()) for axis in axes}) > 1
        if not is_padded and len({_is_qualified(axis.name) for axis in axes}) > 1:
            return []
        groups = [list(columns[i + 1 : i + width]) for i in range(0, len(columns), width)]
    return [_trim_trace(axis, group) for axis, group in zip(axes, groups, strict=True)]


@ignore_overflow
def align_time_axes(log: Log) -> Log:
    """Return `log` on one time axis, if its signals have different, overlapping ones."""
    traces = split_traces(log.columns)
    axes = [convert_times(trace.time, traces[0].time) for trace in traces]
    if all(len(t) == len(axes[0]) and np.allclose(t, axes[0], rtol=1e-14, atol=0) for t in axes):
        return log
    if any(compute_overlap(trace.time, traces[0].time) < MIN_OVERLAP for trace in traces):
        return log
    columns, notes, break_rows = align_traces(traces, log.source)
    return Log(log.source, columns, (*log.recorded_notes, *notes), break_rows=break_rows)


def _has_time_word(name: str) -> bool:
    """Return whether one word of `name` denotes a time, as in `t_u` or `hostTime`."""
    # A capital T is more often a temperature.
    is_temperature = name == "T" or name.startswith(("T_", "T "))
    return not is_temperature and not _TIME_WORDS.isdisjoint(split_words(strip_unit(name)))


def _get_stem(name: str) -> tuple[str, ...]:
    """Return the words of `name` that identify the signal, without those for time or value."""
    ignored = _TIME_WORDS | {"value", "values", "data"}
    return tuple(word for word in split_words(strip_unit(name)) if word not in ignored)


def _is_qualified(name: str) -> bool:
    """Return whether the time column's `name` has an extra word, as `host_time` has."""
    return any(not (word.isdigit() or parse_time_unit(word)) for word in _get_stem(name))


def _is_rising(column: Column) -> bool:
    """Return whether `column` never decreases, and increases in most rows."""
    steps = np.diff(column.values[np.abs(column.values) < 1e100])
    return bool(len(steps) and (steps >= 0).all() and np.mean(steps > 0) > 0.5)


def _is_uniformly_rising(column: Column) -> bool:
    """Return whether `column` rises by equal steps, or steadily like a time."""
    return _is_rising(column) and (looks_like_time(column) or np.ptp(np.diff(column.values)) == 0)


def _trim_trace(time: Column, signals: Sequence[Column]) -> Trace:
    """Return the trace of `time` and `signals`, without the empty cells that pad a short trace."""
    rows = np.flatnonzero(~np.isnan(time.values))
    return Trace(
        replace(time.select_rows(rows), is_time=True), tuple(c.select_rows(rows) for c in signals)
    )
