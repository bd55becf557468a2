"""Tests for properties that a controller has, and the inverse of a plant does not.

They detect a closed loop where nothing else does. If the set point is constant or smooth, only
sensor noise excites the two signals, and a Granger test cannot tell which of them is the cause.

In each function, `column` is the index of the suspected controller output, and `exogenous` are the
indices of signals that the output does not affect.
"""

from collections.abc import Sequence

import numpy as np

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.identify.granger import SIGNIFICANT_EVIDENCE, LagRegressions, compute_residuals

_LAGS = range(6)
_MAX_FORMULA_RESIDUAL = 1e-3  # of the innovation variance of a computed signal
_SMOOTH_INNOVATION_RATIO = 0.1  # a signal with a lower innovation ratio counts as smooth
_NOISE_CORRELATION = -0.6  # of successive second differences; white noise gives -2/3
_MIN_SWITCH_COUNT = 6


def has_integral_action(
    regressions: LagRegressions, column: int, exogenous: Sequence[int], included: BoolArray
) -> bool:
    """Return whether the steps of `column` depend on the level of the output, and not of itself.

    `included` masks the regressed rows to use.
    """
    signals, rows = [column, regressions.output, *exogenous], regressions.rows[included]
    lagged = [regressions.get_lagged(signal, rows, _LAGS) for signal in signals]
    steps, *other_steps = (-np.diff(samples, axis=0) for samples in lagged)
    levels, floor = np.array([samples[1] for samples in lagged]), 1e-8 * steps[0].var()

    def compute_variance(*regressors: FloatArray, target: FloatArray = steps[0]) -> float:
        residuals = compute_residuals(np.vstack([*other_steps, *regressors]), target)
        return float(residuals.var() + floor)

    # The inverse of an accelerometer has such steps too, but it integrates twice.
    if compute_variance(levels[1:]) > 10 * compute_variance(levels[1:], target=steps[0] - steps[1]):
        return False
    # The column's past steps whiten its rounding noise. But in an exact control law they can
    # replace the output's level, so the test runs both without and with them.
    for past_steps in (steps[:0], steps[1:]):
        no_levels, other_levels, all_levels = (
            compute_variance(past_steps, extra) for extra in (levels[:0], levels[1:], levels)
        )
        integral_evidence = len(rows) * np.log(no_levels / other_levels)
        leakage_evidence = len(rows) * np.log(other_levels / all_levels)
        if integral_evidence > 2 * SIGNIFICANT_EVIDENCE + 5 * leakage_evidence:
            return True
    return False


def repeats_sensor_noise(
    regressions: LagRegressions, column: int, exogenous: Sequence[int]
) -> bool:
    """Return whether `column` is smooth, except for an exact copy of the output's white noise."""
    sources = [regressions.output, *exogenous]
    with_output = regressions.compute_variance(column, sources, sources)
    without_output = regressions.compute_variance(column, exogenous, exogenous)
    lagged_output = regressions.get_lagged(-1, regressions.rows, range(4))
    present, previous = np.diff(lagged_output, 2, axis=0)
    return bool(
        with_output < _MAX_FORMULA_RESIDUAL * without_output
        and regressions.compute_innovation_ratio(column) < _SMOOTH_INNOVATION_RATIO
        and present @ previous < _NOISE_CORRELATION * (present @ present)
    )


def is_computed_from_set_point(
    regressions: LagRegressions, column: int, exogenous: Sequence[int], is_instant: bool
) -> bool:
    """Return whether `column` drives the output, and its formula needs the `exogenous` signals.

    Two rough inputs of a low-noise plant with feedthrough obey such a formula too. So if the column
    depends on the present output (`is_instant`), it must also be very smooth.
    """
    output = regressions.output
    exogenous_evidence = regressions.compute_evidence(
        regressions.compute_variance(column, [output], [output]),
        regressions.compute_variance(column, [output, *exogenous], [output, *exogenous]),
    )
    is_smooth = regressions.compute_innovation_ratio(column) < _SMOOTH_INNOVATION_RATIO / 5
    return (
        exogenous_evidence > 2 * SIGNIFICANT_EVIDENCE
        and regressions.compute_influence(column, output) > SIGNIFICANT_EVIDENCE
        and (is_smooth or not is_instant)
    )


def find_switching_delay(regressions: LagRegressions, column: int) -> int | None:
    """Return the delay of on-off control, from the output's passing a limit to the column's switch.

    Returns None if there is no such limit, or if the switching is periodic, as in an experiment.
    """
    x, y = regressions.values[[column, -1]]
    is_high, is_low = x == np.nanmax(x), x == np.nanmin(x)
    falling_edges = np.flatnonzero(is_high[:-1] & is_low[1:]) + 1
    if not (is_high | is_low | np.isnan(x)).all() or len(falling_edges) < _MIN_SWITCH_COUNT:
        return None
    if np.ptp(np.diff(falling_edges)) <= 1:
        return None
    high_rows = np.flatnonzero(is_high[:-1] & is_high[1:]) + 1
    for delay in (0, 1) if len(high_rows) else ():
        for sign in (1, -1):
            limit = np.nanmin(sign * y[falling_edges - delay], initial=np.inf)
            violation_count = np.count_nonzero(sign * y[high_rows - delay] > limit)
            if violation_count < 0.1 * len(falling_edges):
                return delay
    return None
