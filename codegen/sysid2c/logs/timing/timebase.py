"""The timing of a log's rows: the sample time, the gaps, and whether sampling is uniform."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.logs.column import Column
from sysid2c.logs.timing.mixed_rates import find_slow_steps
from sysid2c.logs.timing.period import SECONDS_PER_UNIT, Period
from sysid2c.logs.timing.time_column import find_time_column, get_time_unit, is_steady, unwrap_timer

_GAP_FACTOR = 2.5  # a step this many times the longest regular step is a gap
_MAX_JITTER = 0.5  # relative deviation of one step from the median
_MAX_DRIFT = 0.1  # relative deviation of the mean of _DRIFT_WINDOW steps
_DRIFT_WINDOW = 20
_MAX_IRREGULAR_FRACTION = 0.02  # of the steps
_SECONDS_PER_DAY = SECONDS_PER_UNIT["d"]


@dataclass(frozen=True, eq=False)
class Timebase:
    """The timing of a log's rows."""

    period: Period | None
    gaps: tuple[int, ...] = ()  # indices of the rows that follow a gap
    column_name: str | None = None
    times: FloatArray | None = None  # in the unit of `period`; unwrapped, and none is missing
    is_uniform: bool = True
    jitter: float = 0.0  # standard deviation of the steps, as a fraction of `period`
    notes: tuple[str, ...] = ()
    mean_step: float | None = None  # in the unit of the period, without the gaps
    slow_rows: NDArray[np.intp] | None = None  # the rows that end a step of a slower rate
    wrap_rows: tuple[int, ...] = ()  # the rows at which the timer overflows


def find_timebase(columns: Sequence[Column]) -> Timebase | None:
    """Derive the timebase from the time column; return None if `columns` has no usable one."""
    column = find_time_column(columns)
    if column is None:
        return None
    times, notes = get_continuous_times(column, columns)
    steps, unit = np.diff(times), get_time_unit(column)
    if not (steps > 0).any():
        return None
    if unit == "d":
        times, steps, unit = times * _SECONDS_PER_DAY, steps * _SECONDS_PER_DAY, "s"
    positive_steps = steps[steps > 0]
    median_step = float(np.median(positive_steps))
    is_gap = (steps < 0) | (steps > _GAP_FACTOR * np.quantile(positive_steps, 0.9, method="lower"))
    is_slow = np.zeros(len(steps), bool)
    if (
        np.mean(steps == 0) > 0.1
        and np.mean(np.abs(positive_steps - median_step) < 0.01 * median_step) > 0.8
    ):
        step, is_uniform, jitter = _estimate_coarse_clock_step(steps, is_gap), True, 0.0
        notes.append(f"The time in {column.name!r} repeats, so the rows count as evenly spaced.")
    else:
        if positive_steps.max() > 2 * positive_steps.min():
            # an actual step, never the mean of two rates
            median_step = float(np.quantile(positive_steps, 0.5, method="lower"))
            is_slow, is_gap = _separate_slow_steps(steps, is_gap, median_step)
        is_dropout, is_uniform = _classify_steps(steps, is_gap | is_slow, median_step)
        is_gap |= is_dropout
        regular_steps = steps[~is_gap & ~is_slow]
        mean, std = float(regular_steps.mean()), float(regular_steps.std())
        # With the median as the grid step, samples that were on time need no interpolation.
        step = mean if is_uniform or mean > 2 * median_step else median_step
        step = _round_to_uncertainty(
            step, min(2 * std / math.sqrt(len(regular_steps)), 0.01 * step)
        )
        jitter = std / step
    slow_rows = np.flatnonzero(is_slow) + 1 if is_slow.any() else None
    return Timebase(
        Period(step, unit),
        gaps=tuple((np.flatnonzero(is_gap) + 1).tolist()),
        column_name=column.name,
        times=times,
        is_uniform=is_uniform and slow_rows is None,
        jitter=jitter,
        notes=tuple(notes),
        mean_step=float(steps[~is_gap & ~is_slow].mean()),
        slow_rows=slow_rows,
        wrap_rows=_find_wrap_rows(column, steps) if notes else (),  # a wrap always has a note
    )


def _find_wrap_rows(column: Column, steps: FloatArray) -> tuple[int, ...]:
    """Return the rows at which `column` decreases although the unwrapped `steps` are positive."""
    descents = np.flatnonzero(column.values[1:] < column.values[:-1])
    return () if column.timestamp_kind else tuple((descents[steps[descents] > 0] + 1).tolist())


def _separate_slow_steps(
    steps: FloatArray, is_gap: BoolArray, median_step: float
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the `steps` that belong to a slower rate, and of the remaining gaps."""
    is_long = steps > _GAP_FACTOR * median_step
    is_slow = find_slow_steps(steps, is_long, median_step)
    if 2 * is_slow.sum() > is_long.sum() and is_steady(steps[~is_long]):
        # Many slow steps raise the gap threshold, which would hide pauses at the fast rate.
        return is_slow, (steps < 0) | (is_long & ~is_slow)
    # With irregular sampling, a few long steps in a row are chance.
    is_slow = find_slow_steps(steps, is_gap & is_long, median_step)
    return is_slow, is_gap & ~is_slow


def is_date_only(column: Column) -> bool:
    """Return whether `column` holds dates with no time of day."""
    return column.timestamp_kind == "date" and not np.any(column.values % _SECONDS_PER_DAY > 0)


def add_dates(column: Column, columns: Sequence[Column]) -> FloatArray:
    """Return the values of `column`; if they are times of day, plus any dates in `columns`."""
    dates = next(filter(is_date_only, columns), None) if column.timestamp_kind == "clock" else None
    return column.values + dates.values if dates else column.values


def get_continuous_times(column: Column, columns: Sequence[Column]) -> tuple[FloatArray, list[str]]:
    """Return the times in `column`, unwrapped and with none missing, and notes on the changes.

    `columns` may hold the dates that belong to times of day.
    """
    times, notes = add_dates(column, columns), []
    if column.timestamp_kind == "clock" and not any(map(is_date_only, columns)):
        is_known = ~np.isnan(times)
        midnights = np.zeros(len(times))
        midnights[is_known] = np.diff(times[is_known], prepend=0) < -_SECONDS_PER_DAY / 2
        times = times + _SECONDS_PER_DAY * np.cumsum(midnights)
    times, modulus = unwrap_timer(times)
    if modulus:
        notes.append(f"The timer in {column.name!r} wraps at {modulus:.10g}, and is unwrapped.")
    known_rows = np.flatnonzero(~np.isnan(times))
    if len(known_rows) < 2:
        return np.zeros(len(times)), notes
    if missing_count := len(times) - len(known_rows):
        notes.append(f"Rows with no time, interpolated between their neighbours: {missing_count}.")
        rows = np.arange(len(times))
        extrapolated_steps = rows - np.clip(rows, known_rows[0], known_rows[-1])
        step = np.median(np.diff(times[known_rows]) / np.diff(known_rows))
        times = np.interp(rows, known_rows, times[known_rows]) + extrapolated_steps * step
    return times, notes


def _classify_steps(
    steps: FloatArray, is_excluded: BoolArray, median_step: float
) -> tuple[BoolArray, bool]:
    """Return a mask of the `steps` that span a lost sample, and whether sampling is uniform.

    Steps with `is_excluded` set are ignored. The mask is all False for nonuniform sampling.
    """
    ratios = np.where(is_excluded, 1.0, np.minimum(steps, 1e6 * median_step) / median_step)
    no_dropouts = np.zeros(len(steps), bool)
    is_irregular = np.abs(ratios - 1) > _MAX_JITTER + 1e-6
    if is_irregular.sum() > max(_MAX_IRREGULAR_FRACTION * len(steps), len(steps) >= 8):
        return no_dropouts, False
    # A late timestamp shortens the adjacent step; a lost sample does not.
    adjacent_ratios = np.minimum(np.r_[1.0, ratios[:-1]], np.r_[ratios[1:], 1.0])
    is_dropout = is_irregular & (ratios + adjacent_ratios > 2 + _MAX_JITTER)
    regular_ratios = ratios[~is_excluded & ~is_dropout]
    drift = np.cumsum(regular_ratios / regular_ratios.mean() - 1)
    is_uniform = not (
        np.abs(drift[_DRIFT_WINDOW:] - drift[:-_DRIFT_WINDOW]) > _MAX_DRIFT * _DRIFT_WINDOW
    ).any()
    return is_dropout if is_uniform else no_dropouts, is_uniform


def _estimate_coarse_clock_step(steps: FloatArray, is_gap: BoolArray) -> float:
    """Estimate the sample time from the `steps` of a clock that ticks less than once per row.

    Only complete tick intervals count, because the log covers the first and the last only in part.
    """
    ticks = np.flatnonzero(steps != 0)
    is_complete = ~is_gap[ticks[1:]] & ~is_gap[ticks[:-1]]
    if not is_complete.any():
        return _round_to_uncertainty(float(steps[~is_gap].mean()), 0)
    row_count = np.diff(ticks)[is_complete].sum()
    step = float(steps[ticks[1:]][is_complete].sum() / row_count)
    return _round_to_uncertainty(step, min(1 / row_count, 0.01) * step)


def _round_to_uncertainty(value: float, uncertainty: float) -> float:
    """Round `value` to the fewest significant digits within `uncertainty`, and at most six."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 6))
    return next((s for s in candidates if abs(s - value) <= uncertainty), float(f"{value:.6g}"))
