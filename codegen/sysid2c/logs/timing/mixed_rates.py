"""Segments recorded at a slower rate than the rest of a log, such as a battery's rest periods."""

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import BoolArray, FloatArray

_MIN_STEP_COUNT = 3  # fewer long steps in a row are dropouts
_MAX_STEP_RATIO = 2.5  # between adjacent steps of one segment
_MAX_EXPANSION = 50  # resampled rows for each row of the log
_MAX_FREE_ROWS = 1_000_000  # resampled rows that any log may gain
_MIN_SMOOTH_FRACTION = 1 / 3  # of a signal's slow steps
_TOLERANCE = 0.1  # of a signal's standard deviation


def find_slow_steps(steps: FloatArray, is_long: BoolArray, grid_step: float) -> BoolArray:
    """Return a mask of the `steps` with `is_long` set that are a slower rate and not a pause.

    Segments that would need too many rows at `grid_step` remain gaps, the slowest first.
    """
    if is_long.sum() < _MIN_STEP_COUNT:
        return np.zeros(len(steps), bool)
    is_similar = np.maximum(steps[1:], steps[:-1]) <= _MAX_STEP_RATIO * np.minimum(
        steps[1:], steps[:-1]
    )
    segment = np.cumsum(np.r_[False, ~(is_long[1:] & is_long[:-1] & is_similar)])
    is_slow: BoolArray = np.bincount(segment)[segment] >= _MIN_STEP_COUNT
    # A segment's first or last step is cut short where the rate changes.
    slow_steps = np.pad(np.where(is_slow, steps, 0.0), 1)
    is_slow |= is_long & (steps <= np.maximum(slow_steps[2:], slow_steps[:-2]))

    ascending = np.sort(steps[is_slow])
    budget = max(_MAX_EXPANSION * len(steps), _MAX_FREE_ROWS) * grid_step
    excess = ascending[np.cumsum(ascending) > budget]
    return is_slow & (steps < excess[0] / _MAX_STEP_RATIO) if len(excess) else is_slow


def fill_slow_steps(
    resampled: FloatArray,
    values: FloatArray,
    positions: FloatArray,
    times: FloatArray,
    slow_rows: NDArray[np.intp],
) -> None:
    """Set the samples of `resampled` that lie within slow steps, in place.

    `values` and `times` are the log's rows, and `slow_rows` those that end a slow step.
    `positions` has the fractional row index of each resampled sample.

    A step is interpolated if it continues the slope of the step before or after it. Otherwise the
    signal moved at an unknown time within the step, and its samples there are missing. A command
    that switches where the rate changes is the exception: it holds its value in the slow segment.
    """
    is_slow = np.zeros(len(values) + 1, bool)
    is_slow[slow_rows] = True
    with np.errstate(all="ignore"):
        # Entry k is the step that ends at row k.
        changes, steps = (np.r_[np.nan, np.diff(x), np.nan] for x in (values, times))
        slopes = changes / steps
        errors = np.fmin(*(np.abs(changes - steps * np.roll(slopes, shift)) for shift in (1, -1)))
        finite_values = values[np.isfinite(values)]
        tolerance = _TOLERANCE * finite_values.std() if len(finite_values) else 0.0
    is_smooth = np.fmin(errors, np.abs(changes)) <= tolerance
    # The rate is too slow for a signal that is abrupt in most steps, and the rest align by chance.
    if is_smooth[slow_rows].mean() < _MIN_SMOOTH_FRACTION:
        is_smooth = np.abs(changes) <= tolerance
    is_switch = (np.roll(changes, 1) == 0) & (np.roll(changes, -1) == 0)
    starts_segment, ends_segment = ~np.roll(is_slow, 1), ~np.roll(is_slow, -1)

    slow_indices = np.flatnonzero(is_slow[np.ceil(positions).astype(np.intp)] & (positions % 1 > 0))
    rows = np.ceil(positions[slow_indices]).astype(np.intp)
    resampled[slow_indices] = np.select(
        [(is_switch & starts_segment)[rows], (is_switch & ends_segment)[rows], is_smooth[rows]],
        [
            values[rows],
            values[rows - 1],
            np.interp(positions[slow_indices], range(len(values)), values),
        ],
        np.nan,
    )
