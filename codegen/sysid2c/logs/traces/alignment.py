"""Alignment of signals that have separate timestamps on one time axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.common.names import format_names
from sysid2c.logs.column import Column
from sysid2c.logs.errors import LogError
from sysid2c.logs.timing.period import SECONDS_PER_UNIT
from sysid2c.logs.timing.resampling import needs_zero_order_hold
from sysid2c.logs.timing.time_column import get_time_unit

_SIMULTANEITY_TOLERANCE = 0.1  # as a fraction of the reference trace's step
_SPARSE_STEP_RATIO = 2.5  # to the reference step; a slower signal may be logged only on change
_MAX_RESTART_FRACTION = 0.05  # of the steps; more backward steps mean unordered rows


class Trace(NamedTuple):
    """Signals that share one time column."""

    time: Column
    signals: tuple[Column, ...]


class AlignedTraces(NamedTuple):
    """The aligned columns, notes on the methods used, and the rows at which a new run starts."""

    columns: tuple[Column, ...]  # the time first
    notes: list[str]
    break_rows: tuple[int, ...] = ()


def align_traces(traces: Sequence[Trace], source: str) -> AlignedTraces:
    """Resample `traces`, from the file `source`, at the timestamps of the longest one.

    A signal is interpolated linearly, or held if it is piecewise constant or logged only on change.
    It is missing before its first sample and within its own gaps.
    """
    # On a tie, a measurement keeps its samples, since a command can be held without error.
    reference = max(
        traces,
        key=lambda t: (
            len(t.time.values),
            not all(needs_zero_order_hold(c.values) for c in t.signals),
        ),
    )
    time = replace(reference.time, is_time=True)
    trace_times = [convert_times(trace.time, time) for trace in traces]
    if all(np.array_equal(times, time.values, equal_nan=True) for times in trace_times):
        return AlignedTraces((time, *(c for trace in traces for c in trace.signals)), [])

    runs = [_split_runs(times) for times in trace_times]
    if len({len(trace_runs) for trace_runs in runs}) > 1:
        runs = [[np.concatenate(trace_runs)] for trace_runs in runs]
    sorted_runs = [
        [_sort_rows(times, rows) for rows in trace_runs]
        for times, trace_runs in zip(trace_times, runs, strict=True)
    ]
    grids = [times for times, _ in sorted_runs[[t is reference for t in traces].index(True)]]
    if min(map(len, grids)) < 2:
        raise LogError(f"In {source}, {time.name!r} has too few time stamps to align signals on.")
    columns = [replace(time, values=np.concatenate(grids), text=None)]
    names_by_method: dict[str, list[str]] = {}
    for trace, trace_runs in zip(traces, sorted_runs, strict=True):
        for signal in trace.signals:
            results = [
                _resample_signal(times, signal.values[rows], grid)
                for (times, rows), grid in zip(trace_runs, grids, strict=True)
            ]
            values = np.concatenate([values for values, _ in results])
            columns.append(replace(signal, values=values, text=None))
            if signal.is_numeric and trace is not reference:
                method = results[0][1] if np.isfinite(values).any() else "outside its time range"
                names_by_method.setdefault(method, []).append(signal.name)
    details = "".join(
        f"; {format_names(names)} {method}" for method, names in names_by_method.items()
    )
    note = f"The signals are aligned on the time stamps of {reference.signals[0].name!r}{details}."
    break_rows = np.cumsum([len(grid) for grid in grids[:-1]], dtype=int)
    return AlignedTraces(tuple(columns), [note], tuple(break_rows.tolist()))


def convert_times(time: Column, reference: Column) -> FloatArray:
    """Return the values of `time` in the unit of `reference`, if both units are known."""
    unit, reference_unit = get_time_unit(time), get_time_unit(reference)
    if unit in SECONDS_PER_UNIT and reference_unit in SECONDS_PER_UNIT and unit != reference_unit:
        return time.values * (SECONDS_PER_UNIT[unit] / SECONDS_PER_UNIT[reference_unit])
    return time.values


def compute_overlap(time: Column, reference: Column) -> float:
    """Return the fraction of the shorter of two time ranges that lies within the other."""
    ranges = [t[np.isfinite(t)] for t in (convert_times(time, reference), reference.values)]
    if not all(map(len, ranges)):
        return 0.0
    overlap = min(t.max() for t in ranges) - max(t.min() for t in ranges)
    shorter_span = min(np.ptp(t) for t in ranges)
    return float(max(overlap, 0) / shorter_span if shorter_span else overlap >= 0)


def _split_runs(times: FloatArray) -> list[np.ndarray]:
    """Return the row indices of each run. A run starts where the clock restarts."""
    rows = np.flatnonzero(np.abs(times) < 1e100)
    steps = np.diff(times[rows])
    restarts = np.flatnonzero(steps < -0.25 * np.ptp(times[rows])) + 1 if len(rows) else rows
    is_ordered = (steps < 0).sum() <= _MAX_RESTART_FRACTION * len(steps)
    return np.split(rows, restarts) if is_ordered else [rows]


def _sort_rows(times: FloatArray, rows: np.ndarray) -> tuple[FloatArray, np.ndarray]:
    """Return the strictly increasing `times` of the indices `rows`, and the row index of each."""
    if len(rows) and (np.diff(times[rows]) <= 0).all():
        rows = rows[::-1]
    rows = rows[np.argsort(times[rows], kind="stable")]
    ticks, starts, counts = np.unique(times[rows], return_index=True, return_counts=True)
    if len(ticks) < 2 or len(ticks) > 0.9 * len(rows):  # a repeated timestamp keeps its last value
        return ticks, rows[starts + counts - 1]
    # The clock is coarser than the sampling, so the samples of one tick are spread over it.
    fractions = (np.arange(len(rows)) - starts.repeat(counts)) / counts.repeat(counts)
    return times[rows] + fractions * np.diff(ticks).min(), rows


def _resample_signal(
    times: FloatArray, values: FloatArray, grid: FloatArray
) -> tuple[FloatArray, str]:
    """Return `values`, sampled at `times`, on `grid`, and a description of the method used."""
    if np.array_equal(times, grid):
        return values, "matched by time stamp"
    if not len(times):
        return np.full(len(grid), np.nan), "missing"
    grid_step = float(np.median(np.diff(grid)))
    tolerance = _SIMULTANEITY_TOLERANCE * grid_step
    previous = np.searchsorted(times, grid + tolerance, side="right") - 1
    age = np.where(previous < 0, np.inf, grid - times[previous])
    held_values = np.where(previous < 0, np.nan, values[previous])
    steps = np.diff(times) if len(times) > 2 else np.array([np.inf])
    step = float(np.median(steps))
    is_regular = len(steps) > 1 and np.mean(np.abs(steps - step) <= 0.25 * step) > 0.8
    if steps.mean() > _SPARSE_STEP_RATIO * grid_step and not (is_regular and _is_smooth(values)):
        return held_values, "held from sample to sample"

    is_simultaneous = age <= tolerance
    max_step = (1.5 if is_regular else 2.5) * np.quantile(steps, 0.9, method="lower")
    in_gap = np.append(np.diff(times), np.inf)[previous] > max_step
    if needs_zero_order_hold(values):
        is_stale = in_gap & (age > step - tolerance) & is_regular
        return np.where(is_stale, np.nan, held_values), "held from sample to sample"
    result = np.where(in_gap, np.nan, np.interp(grid, times, values))
    # Signals of the same scan keep their values. At other rates, close timestamps are coincidental.
    is_one_scan = is_simultaneous.sum() >= 0.9 * min(len(times), len(grid))
    keep = is_simultaneous & (is_one_scan | np.isnan(result))
    is_interpolated = np.isfinite(result[~keep]).any()
    method = "interpolated linearly" if is_interpolated else "matched by time stamp"
    return np.where(keep, held_values, result), method


def _is_smooth(values: FloatArray) -> bool:
    """Return whether successive `values` are close enough for linear interpolation to be valid."""
    finite_values = values[np.abs(values) < 1e100]
    return len(finite_values) > 2 and bool(
        np.mean(np.diff(finite_values) ** 2) < 0.5 * finite_values.var()
    )
