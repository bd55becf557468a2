"""A test for feedback from the output to a column, which assumes no particular control law.

A column is under feedback if the output predicts it, beyond its own past and the exogenous
columns. Three other cases have that property, and each is ruled out by a separate test: a second
sensor of the plant, whose apparent loop gain is positive; an input with long memory; and direct
feedthrough.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.identify.dataset import dilate_mask
from sysid2c.identify.granger import (
    SIGNIFICANT_EVIDENCE,
    WHITE_INNOVATION_RATIO,
    LagRegressions,
    compute_cholesky_factor,
    compute_residuals,
    find_inliers,
)
from sysid2c.identify.inputs.controllers import (
    find_switching_delay,
    has_integral_action,
    is_computed_from_set_point,
    repeats_sensor_noise,
)

# Fractions of the variance of the column's innovations.
_MIN_EXPLAINED_FRACTION = 0.04  # that the output must explain
_MAX_COMPUTED_RESIDUAL = 0.05  # that it leaves unexplained in a computed signal
_MAX_UNROUNDED_RESIDUAL = 2e-3  # and in a computed signal that is hardly rounded

_LONG_MEMORY_LAGS = 32  # of the column itself, for which the output must not be a mere proxy
_SIGNIFICANT_T = 3.5
_MAX_DELAY = 5  # samples from the output to the column
_RESPONSE_HORIZONS = (1, 2, 4, 8, 16, 32, 64)  # samples from the column to the output
_SATURATION_RECOVERY_ROWS = 4  # after saturation, in which a linear control law need not hold


class Feedback(NamedTuple):
    """The inputs that a fit treats as being under feedback, by their indices in the dataset."""

    controlled: tuple[int, ...] = ()  # the inputs that depend on the output
    instant: tuple[int, ...] = ()  # those of them that depend on the present output


class Reaction(NamedTuple):
    """How a column u that is under feedback depends on the output y."""

    is_instant: bool  # whether u[k] depends on y[k]
    is_exact: bool  # whether the dependence has no noise, which implies that u is computed
    is_steady: bool = False  # whether the set point appears to be constant


class _InnovationVariances(NamedTuple):
    """The variance of a column's innovations, given no output, its past, and also its present."""

    row_count: int
    without_output: float
    with_past: float
    with_present: float

    @property
    def past_evidence(self) -> float:
        """The evidence that past outputs predict the column."""
        return self.row_count * math.log(self.without_output / self.with_past)

    @property
    def present_evidence(self) -> float:
        """The evidence that the present output predicts the column, beyond past outputs."""
        return self.row_count * math.log(self.with_past / self.with_present)

    @property
    def depends_on_output(self) -> bool:
        """Whether the output's effect on the column is both significant and large enough."""
        return (
            self.past_evidence + self.present_evidence > SIGNIFICANT_EVIDENCE
            and self.with_present < (1 - _MIN_EXPLAINED_FRACTION) * self.without_output
        )


def detect_feedback(
    regressions: LagRegressions,
    column: int,
    exogenous: Sequence[int],
    *,
    is_filter_of_output: bool = False,
) -> Reaction | None:
    """Return how a column reacts to the output, or None if it is not under feedback.

    Parameters
    ----------
    regressions
        The signals of the log.
    column
        The index of the signal to test.
    exogenous
        The indices of signals that the output does not affect, such as a set point.
    is_filter_of_output
        Whether the column is known to be a filter of the output alone. Then
        only a property of controllers, such as integral action, counts as evidence.
    """
    output, steps = regressions.output, regressions.get_steps(column)
    if (delay := find_switching_delay(regressions, column)) is not None:
        # An on-off signal that does not drive the output is an alarm.
        influence = regressions.compute_influence(column, output, exogenous)
        is_relay = influence > SIGNIFICANT_EVIDENCE
        return Reaction(is_instant=not delay, is_exact=True) if is_relay else None

    base_regressors = regressions.get_regressors(column, exogenous, exogenous)
    output_regressors = regressions.get_regressors(output, present=[output])
    inliers = unsaturated = _find_unsaturated_rows(regressions, column)
    if unsaturated.sum() < 3 * (len(base_regressors) + len(output_regressors)):
        return None
    is_continuous = np.mean(steps[unsaturated] == np.median(steps[unsaturated])) < 0.5
    if is_continuous:  # otherwise trimming would remove the jumps, which are all the information
        inliers = find_inliers(np.vstack([base_regressors, output_regressors]), steps, unsaturated)
    variances = _compute_variances(base_regressors, output_regressors, steps, inliers)
    if not variances.depends_on_output:
        return None
    reaction_t = _compute_reaction_statistic(regressions, column, exogenous, inliers)
    is_exact = variances.with_present < _MAX_COMPUTED_RESIDUAL * variances.without_output
    is_instant = variances.present_evidence > max(
        SIGNIFICANT_EVIDENCE / 2, variances.past_evidence / 30
    )
    if abs(reaction_t) < _SIGNIFICANT_T + 0.5 - 1.5 * is_exact:
        return None

    # The properties of a control law are conclusive.
    follows_exogenous = bool(exogenous) and _follows_exogenous(regressions, column, exogenous)
    if reaction_t < 0 and regressions.compute_innovation_ratio(column) < WHITE_INNOVATION_RATIO:
        is_computed = is_exact and is_continuous
        if (is_computed or follows_exogenous) and has_integral_action(
            regressions, column, exogenous, inliers
        ):
            return Reaction(is_instant, is_exact=True)
        if is_computed and repeats_sensor_noise(regressions, column, exogenous):
            return Reaction(is_instant, is_exact=True)
    max_residual = _MAX_UNROUNDED_RESIDUAL * variances.without_output
    is_formula = variances.with_present < max_residual and is_continuous
    if (
        is_formula
        and follows_exogenous
        and is_computed_from_set_point(regressions, column, exogenous, is_instant)
    ):
        return Reaction(is_instant, is_exact=True)
    if is_filter_of_output:
        return None
    if is_formula and not is_instant:  # in open loop, no input is a formula of past outputs
        return Reaction(is_instant, is_exact=True)

    # Otherwise rule out a second sensor, then direct feedthrough, then an input with long memory.
    response_t = _compute_response_statistic(regressions, column, exogenous)
    max_loop_gain_t = (_SIGNIFICANT_T if not is_instant else -2) if is_exact else -_SIGNIFICANT_T
    if np.sign(reaction_t) * response_t > max_loop_gain_t:
        return None
    if is_instant and _rules_out_feedthrough(regressions, column, exogenous, inliers):
        return Reaction(is_instant, is_exact)
    if is_exact and follows_exogenous:
        return Reaction(is_instant, is_exact)
    lags = range(1, min(_LONG_MEMORY_LAGS, len(steps) // 10) + 2)
    past_steps = np.diff(regressions.get_lagged(column, regressions.rows, lags), axis=0)
    long_regressors = np.vstack([base_regressors, past_steps])
    variances = _compute_variances(long_regressors, output_regressors, steps, inliers)
    if variances.depends_on_output and variances.past_evidence > SIGNIFICANT_EVIDENCE:
        return Reaction(is_instant, is_exact)
    return None


def _find_unsaturated_rows(regressions: LagRegressions, column: int) -> BoolArray:
    """Return the mask of regressed rows in which `column` has not just been at one of its limits.

    If it is mostly at its limits, as under on-off control, every row is included.
    """
    samples = regressions.values[column]
    is_invalid = (
        (samples == np.nanmin(samples)) | (samples == np.nanmax(samples)) | np.isnan(samples)
    )
    unsaturated = ~dilate_mask(is_invalid, _SATURATION_RECOVERY_ROWS)[regressions.rows]
    return np.asarray(unsaturated | (unsaturated.mean() < 0.25))


def _compute_variances(
    base_regressors: FloatArray,
    output_regressors: FloatArray,
    steps: FloatArray,
    included: BoolArray,
) -> _InnovationVariances:
    """Return the residual variances of `steps` in three nested regressions, from one factorization.

    The last of `output_regressors` is the present output. `included` masks the samples to use.
    """
    table = np.vstack([np.ones(len(steps)), base_regressors, output_regressors, steps])[:, included]
    squares, row_count = compute_cholesky_factor(table @ table.T)[-1] ** 2, table.shape[1]
    floor = 1e-9 * squares.sum() + 1e-300
    regressor_counts = 1 + len(base_regressors), len(table) - 2, len(table) - 1
    return _InnovationVariances(
        row_count,
        *((squares[n:].sum() + floor) / max(row_count - n, 1) for n in regressor_counts),
    )


def _compute_reaction_statistic(
    regressions: LagRegressions, column: int, exogenous: Sequence[int], inliers: BoolArray
) -> float:
    """Return the t statistic of the first reaction of `column` to the output's innovations.

    Unlike the output itself, its innovations cannot be a proxy for the column's history.
    """
    output = regressions.output
    history = regressions.get_regressors(column, [*exogenous, output], exogenous)
    output_innovations = compute_residuals(history, regressions.get_steps(output))
    base_regressors = regressions.get_regressors(column, exogenous, exogenous)
    innovations = compute_residuals(base_regressors, regressions.get_steps(column), inliers)
    delayed = [np.roll(output_innovations, lag) * inliers for lag in range(_MAX_DELAY + 1)]
    return _find_first_effect(np.array(delayed), innovations * inliers, int(inliers.sum()))


def _compute_response_statistic(
    regressions: LagRegressions, column: int, exogenous: Sequence[int]
) -> float:
    """Return the t statistic of the output's first response to the innovations of `column`."""
    output, rows = regressions.output, regressions.rows
    samples = regressions.values[output] / np.nanmax(np.abs(regressions.values[output]))
    history = regressions.get_regressors(column, [*exogenous, output], [output])
    future = samples[np.minimum(rows + np.array(_RESPONSE_HORIZONS)[:, None], len(samples) - 1)]
    targets = np.vstack([np.nan_to_num(future - samples[rows]), regressions.get_steps(column)])
    residuals = compute_residuals(history, targets)
    return _find_first_effect(residuals[:-1], residuals[-1], len(rows))


def _find_first_effect(candidates: FloatArray, signal: FloatArray, row_count: int) -> float:
    """Return the t statistic of the first of `candidates` that clearly correlates with `signal`.

    If none does, return the statistic with the largest magnitude.
    """
    scales = np.linalg.norm(candidates, axis=1) * np.linalg.norm(signal) + 1e-300
    statistics = candidates @ signal / scales * math.sqrt(row_count)
    magnitudes = np.abs(statistics)
    return float(statistics[(magnitudes >= min(magnitudes.max(), 2 * _SIGNIFICANT_T)).argmax()])


def _follows_exogenous(regressions: LagRegressions, column: int, exogenous: Sequence[int]) -> bool:
    """Return whether `column` depends on the `exogenous` signals, unlike an independent input."""
    restricted = regressions.compute_variance(column)
    full = regressions.compute_variance(column, exogenous, exogenous)
    if regressions.compute_evidence(restricted, full) > 2 * SIGNIFICANT_EVIDENCE:
        return True
    return regressions.compute_unexplained_fraction(column, exogenous) < 0.5


def _rules_out_feedthrough(
    regressions: LagRegressions, column: int, exogenous: Sequence[int], inliers: BoolArray
) -> bool:
    """Return whether `column` has changes that do not appear in the output in the same sample.

    Feedthrough passes every change with the same slope. A controller couples the two signals only
    through the output's noise, so the slope falls where a set point changes the column.
    """
    output = regressions.output
    history = regressions.get_regressors(column, [*exogenous, output])
    steps = np.array([regressions.get_steps(signal) for signal in (column, output)])
    with_exogenous = regressions.get_regressors(column, [*exogenous, output], exogenous)
    inlier_changes, inlier_responses = compute_residuals(with_exogenous, steps, inliers) * inliers
    inlier_slope = inlier_changes @ inlier_responses / (inlier_changes @ inlier_changes + 1e-300)
    changes, responses = compute_residuals(history, steps)
    return bool(changes @ responses / (inlier_slope * (changes @ changes) or 1e-300) < 0.5)
