"""Detection of run boundaries: jumps in the signals at an empty row, text line or timer wrap."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import FloatArray
from sysid2c.logs.column import Column
from sysid2c.logs.timing.time_column import is_time_or_counter

_LAG_COUNTS = (2, 6, 14, 32)  # short for short runs, and long for a dead time
_TESTED_ROWS = 2  # after each candidate
_MIN_MEAN_RUN_LENGTH = 5  # rows; more frequent empty rows are the file's line spacing
_MIN_ROWS_PER_REGRESSOR = 4
_MAX_REGRESSORS = 140  # in one regression, so that the cost is linear in the number of signals
_MAX_FITTED_ROWS = 5000
_MARGIN = 1.5  # times the 99.9th percentile of the residuals within the runs: 5 sigma if Gaussian
_MIN_JUMP = 1e-3  # of a signal's standard deviation
_RIDGE = 1e-9


def find_discontinuities(columns: Sequence[Column], candidates: Sequence[int]) -> tuple[int, ...]:
    """Return the rows among `candidates` at which a new run starts.

    Each signal of `columns` is regressed on the others and on the lags of all, within the runs. A
    run starts where a residual is far outside the range of those residuals. If that holds for half
    of the candidates, the file marks its runs in this way, and all candidates are returned.
    """
    row_count = len(columns[0].values)
    if not candidates or row_count < _MIN_MEAN_RUN_LENGTH * len(candidates):
        return ()
    boundaries = np.array(candidates)
    starts = np.r_[0, boundaries]
    offsets = np.arange(row_count) - np.repeat(starts, np.diff(starts, append=row_count))
    is_within_run = offsets[1:] > 0  # for each step
    signals, is_setpoint_switch = [], np.zeros(len(boundaries), bool)
    for column in columns:
        values = np.where(np.abs(column.values) < 1e100, column.values, np.nan)
        if not column.is_numeric or np.isnan(values).mean() > 0.1 or is_time_or_counter(column):
            continue
        if (values[1:] != values[:-1])[is_within_run].any():
            signals.append(values)
        else:
            is_setpoint_switch |= values[boundaries] != values[boundaries - 1]
    is_jump = np.zeros(len(boundaries), bool)
    for lag_count in _LAG_COUNTS:
        training_rows = np.flatnonzero(offsets >= lag_count)
        training_rows = training_rows[:: len(training_rows) // _MAX_FITTED_ROWS + 1]
        regressor_count = min(len(training_rows) // _MIN_ROWS_PER_REGRESSOR, _MAX_REGRESSORS)
        group_size = regressor_count // (lag_count + 1)
        for start in range(0, len(signals), group_size) if group_size else ():
            group = signals[start : start + group_size]
            is_jump |= _detect_jumps(group, lag_count, training_rows, boundaries)
    # The runs do not show the response to a set point that switches only between them, so the
    # regression cannot predict it. There, only a step larger than any within the runs is a jump.
    is_jump &= ~is_setpoint_switch
    for values in signals if is_setpoint_switch.any() else ():
        changes = np.nan_to_num(np.abs(np.diff(values)))
        threshold = _MARGIN * np.quantile(changes[is_within_run], 0.999)
        is_jump |= is_setpoint_switch & (changes[boundaries - 1] > threshold)
    if is_jump.sum() >= max(2, len(is_jump) / 2):
        is_jump[:] = True
    return tuple(boundaries[is_jump].tolist())


def _detect_jumps(
    signals: Sequence[FloatArray],
    lag_count: int,
    training_rows: NDArray[np.intp],
    boundaries: NDArray[np.intp],
) -> NDArray[np.bool_]:
    """Return whether any of `signals` has an outlying residual just after each of `boundaries`.

    The regression has `lag_count` lags, and is fitted on `training_rows`.
    """
    tested_rows = (boundaries[:, None] + np.arange(_TESTED_ROWS)).clip(0, len(signals[0]) - 1)
    rows = np.r_[training_rows, tested_rows.ravel()]
    lagged = np.column_stack(
        [signal[(rows - lag).clip(0)] for lag in range(lag_count + 1) for signal in signals]
    )
    training = lagged[: len(training_rows)]
    training = training[~np.isnan(training).any(axis=1)]
    if len(training) < 2 * lagged.shape[1]:
        return np.zeros(len(boundaries), bool)
    mean, std = training.mean(axis=0), training.std(axis=0)
    std[std < 1e-100] = 1.0
    training, tested = (training - mean) / std, (lagged[len(training_rows) :] - mean) / std
    # Column j of the precision matrix, over its diagonal entry, regresses j on all the others.
    precision = np.linalg.inv(training.T @ training / len(training) + _RIDGE * np.eye(len(std)))
    weights = (precision / np.diag(precision))[:, : len(signals)]
    thresholds = _MARGIN * np.quantile(np.abs(training @ weights), 0.999, axis=0)
    # Residuals out of sample are larger than those that were fitted.
    thresholds *= len(training) / (len(training) - len(std))
    exceeds = np.abs(tested @ weights) > np.maximum(thresholds, _MIN_JUMP)
    is_jump: NDArray[np.bool_] = exceeds.reshape(len(boundaries), -1).any(axis=1)
    return is_jump & (boundaries >= lag_count)
