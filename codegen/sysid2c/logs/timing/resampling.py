"""Resampling of a nonuniformly sampled log onto a uniform grid."""

from dataclasses import replace

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.common.names import format_names
from sysid2c.logs.column import Column
from sysid2c.logs.log import Log
from sysid2c.logs.timing.mixed_rates import fill_slow_steps
from sysid2c.logs.timing.period import Period
from sysid2c.logs.timing.sample_time import match_sample_time
from sysid2c.logs.timing.time_column import is_time_or_counter

_GRID_TOLERANCE = 1e-3  # in steps; a sample this close to a grid point is not interpolated
_MIN_REPEAT_FRACTION = 0.3  # of the samples of a piecewise-constant signal
_MAX_LEVELS = 4


def apply_nominal_period(log: Log, period: Period | None) -> Log:
    """Sort `log` chronologically and, if it is nonuniform and near `period`, adopt `period`.

    The rows are not resampled: only the sample time of the timebase changes.
    """
    log = log.sort_chronologically()
    timebase = log.timebase
    if (
        timebase.is_uniform
        or not timebase.period
        or not period
        or not (step := match_sample_time(log, period))
    ):
        return log
    return log.with_timebase(replace(timebase, period=Period(step, timebase.period.unit)))


def resample_uniformly(log: Log, period: Period | None = None) -> Log:
    """Return `log` in chronological order on a uniform grid; `log` itself if it already is.

    The step is `period` if that is close to the log's own. Piecewise-constant signals use a
    zero-order hold, and the others linear interpolation. Nothing is interpolated across a gap.
    """
    log = apply_nominal_period(log, period)
    timebase = log.timebase
    if timebase.is_uniform or timebase.times is None or timebase.period is None:
        return log
    step, unit = timebase.period
    times, slow_rows = timebase.times, timebase.slow_rows
    grids, segment_positions = [], []
    for rows in np.split(np.arange(len(log)), timebase.gaps):
        offsets = (times[rows] - times[rows[0]]) / step
        ticks = np.arange(int(offsets[-1] + _GRID_TOLERANCE) + 1)
        grids.append(times[rows[0]] + step * ticks)
        segment_positions.append(np.interp(ticks, offsets, rows))  # fractional row indices
    positions, grid = np.concatenate(segment_positions), np.concatenate(grids)
    nearest = positions.round()
    is_on_grid = (np.abs(positions - nearest) < _GRID_TOLERANCE) & (
        np.abs(grid - times[nearest.astype(np.intp)]) < step / 2  # also within a very long step
    )
    positions = np.where(is_on_grid, nearest, positions)

    signals = [
        c
        for c in log.columns
        if c.is_numeric and not c.timestamp_kind and c.name != timebase.column_name
    ]
    held_names = [column.name for column in signals if needs_zero_order_hold(column.values)]

    def resample_column(column: Column) -> Column:
        if column.name == timebase.column_name:
            return replace(column, values=grid, declared_unit=unit, is_time=True)
        values = _interpolate_rows(column.values, positions, column.name in held_names)
        # A resampled counter has irregular steps, and would be mistaken for an input.
        if is_time_or_counter(column):
            return replace(column, values=values, is_time=True)
        if slow_rows is not None:
            fill_slow_steps(values, column.values, positions, times, slow_rows)
        return replace(column, values=values)

    notes = [
        f"The steps of {timebase.column_name!r} are uneven, so {len(log):,} rows were resampled to "
        f"{len(grid):,}, one every {timebase.period}, by linear interpolation"
        + (f"; {format_names(held_names)} held from sample to sample" if held_names else "")
        + ". To use the rows as they are, give --sample-time."
    ]
    if slow_rows is not None:
        notes.append(
            f"Steps logged at a slower rate: {len(slow_rows):,}. A signal that moves abruptly "
            "within one counts as missing there."
        )
    resampled = replace(
        log,
        columns=tuple(map(resample_column, log.columns)),
        recorded_notes=(*log.notes, *notes),
        break_rows=(),
        interruption_rows=(),
        is_chronological=True,
    )
    gaps = tuple(np.cumsum([len(segment) for segment in grids[:-1]], dtype=int).tolist())
    # Deriving the timebase again from the grid could miss a gap of two or three steps.
    return resampled.with_timebase(
        replace(
            timebase, gaps=gaps, times=grid, is_uniform=True, jitter=0.0, notes=(), slow_rows=None
        )
    )


def needs_zero_order_hold(values: FloatArray) -> bool:
    """Return whether `values` behave like a command: they repeat often, or have few levels.

    Such a signal never takes the values between its levels, so it must not be interpolated.
    """
    finite_values = values[np.isfinite(values)]
    if len(finite_values) < 2:
        return False
    repeat_fraction = np.mean(finite_values[1:] == finite_values[:-1])
    return bool(
        repeat_fraction > _MIN_REPEAT_FRACTION or len(np.unique(finite_values)) <= _MAX_LEVELS
    )


def _interpolate_rows(values: FloatArray, positions: FloatArray, use_hold: bool) -> FloatArray:
    """Return `values` at the fractional row indices `positions`.

    `use_hold` selects a zero-order hold instead of linear interpolation.
    """
    rows = np.arange(len(values))
    resampled = values[positions.astype(int)] if use_hold else np.interp(positions, rows, values)
    # An isolated value, such as a lab result, is assigned to the nearest output row only.
    is_finite = np.pad(np.isfinite(values), 1)
    is_isolated = is_finite[1:-1] & ~is_finite[:-2] & ~is_finite[2:]
    resampled[is_isolated[positions.astype(int)]] = np.nan
    resampled[
        np.interp(rows[is_isolated], positions, np.arange(len(positions))).round().astype(int)
    ] = values[is_isolated]
    return resampled
