"""Poles, stability and settling time of the autoregressive part of a model.

`weights` are always the coefficients of the recursion x[k] = weights[0] x[k-1] + weights[1] x[k-2]
+ ..., and its poles are the eigenvalues of its companion matrix.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace
from scipy.linalg import lapack

from sysid2c.common.arrays import FloatArray
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.regressors import iterate_regressor_blocks
from sysid2c.model.scaling import get_sqrt_gain
from sysid2c.model.spec import Signal
from sysid2c.model.terms import Factor, FittedTerm, Term, is_linear, remove_factor
from sysid2c.reference.jit import compile_entry

_MAX_POLE_RADIUS = 0.999


def compute_pole_radius(terms: Sequence[FittedTerm], output: Signal) -> float:
    """Return the largest pole magnitude of the `terms` that are linear in past outputs, or 0."""
    weights = sum_slopes_by_lag(
        (factor, term.coefficient)
        for term in terms
        for factor in term.factors
        if is_linear(term.factors) and factor.signal == output.name
    )
    return compute_spectral_radius(weights) if len(weights) else 0.0


def sum_slopes_by_lag(slopes: Iterable[tuple[Factor, float]]) -> FloatArray:
    """Convert derivatives with respect to factors of the output into weights of its lags 1, 2, ...

    A factor that is a difference contributes to two successive lags, with opposite signs.
    """
    pairs = list(slopes)
    weights = np.zeros(max((factor.max_lag for factor, _ in pairs), default=0) + 1)
    for factor, slope in pairs:
        weights[factor.lag] += slope
        weights[factor.max_lag] -= slope * factor.difference
    return weights[1:]


def compute_spectral_radius(weights: FloatArray) -> float:
    """Return the largest pole magnitude of the recursion with these `weights`."""
    companion = np.eye(len(weights), k=-1)
    companion[0] = weights
    real, imaginary = lapack.dgeev(companion, compute_vl=False, compute_vr=False)[:2]
    return float(np.hypot(real, imaginary).max())


def compute_mean_feedback(
    dataset: Dataset, terms: Sequence[Term], theta: FloatArray
) -> tuple[float, ...]:
    """Return the derivative of the prediction with respect to each past output, averaged over rows.

    The result is the weights of a stable recursion. It is empty if no term reads the output.
    """
    output = dataset.signals[-1]
    derivatives = [
        (factor, factor.power * coefficient, remove_factor(term, factor))
        for term, coefficient in zip(terms, theta, strict=True)
        for factor in term
        if factor.signal == output.name
    ]
    if not derivatives:
        return ()
    factors, multipliers, cofactors = zip(*derivatives, strict=True)
    # The derivative of |x| is the sign of x. That of a square root is evaluated at the root's mean.
    columns = [
        (*cofactor, replace(factor, power=1, function="sign"))
        if factor.function == "abs"
        else cofactor
        for factor, cofactor in zip(factors, cofactors, strict=True)
    ]
    columns += [(replace(factor, power=1),) for factor in factors]
    usable = dataset.find_usable_rows(dataset.collect_lags(terms))
    blocks = iterate_regressor_blocks(dataset, columns, usable)
    means = sum(block[:, :-1].sum(axis=0) for block in blocks) / usable.sum()
    slopes = []
    for factor, multiplier, cofactor_mean, factor_mean in zip(
        factors, multipliers, *np.split(means, 2), strict=True
    ):
        is_root = factor.function == "sqrt"
        root_slope = get_sqrt_gain(factor, output) / (2 * factor_mean or math.inf) if is_root else 1
        slope = 0.0 if factor.function == "sign" else multiplier * cofactor_mean * root_slope
        slopes.append((factor, slope))
    return tuple(stabilize_poles(sum_slopes_by_lag(slopes)).tolist())


def apply_all_pole_filter(weights: FloatArray, columns: FloatArray) -> FloatArray:
    """Return a copy of `columns`, each filtered by x[k] += weights[0] x[k-1] + ..., from rest."""
    filtered = np.array(columns, np.float64, order="C")
    _filter_in_place(np.array(weights, np.float64), filtered)
    return filtered


@compile_entry
def _filter_in_place(weights: FloatArray, columns: FloatArray) -> None:
    """Apply the all-pole filter. Importing SciPy's lfilter would delay every command by 0.5 s."""
    for k in range(1, len(columns)):
        for lag in range(min(len(weights), k)):
            for column in range(columns.shape[1]):
                columns[k, column] += weights[lag] * columns[k - 1 - lag, column]


def stabilize_poles(weights: FloatArray) -> FloatArray:
    """Return `weights` with all poles scaled by one factor, if needed, into the unit circle."""
    if np.abs(weights).sum() <= _MAX_POLE_RADIUS:  # this bounds the poles, with no eigenvalues
        return weights
    scale = _MAX_POLE_RADIUS / max(compute_spectral_radius(weights), _MAX_POLE_RADIUS)
    return weights * scale ** np.arange(1, len(weights) + 1)


def has_linear_feedback(terms: Sequence[FittedTerm], output: Signal) -> bool:
    """Return whether every term that reads `output` is linear, so that poles decide stability."""
    return all(
        is_linear(term.factors)
        for term in terms
        if any(factor.signal == output.name for factor in term.factors)
    )


def compute_free_run_bounds(
    terms: Sequence[FittedTerm], output: Signal, row_count: int
) -> tuple[float, float] | None:
    """Return output limits well outside the fitted range, or None if no free run can diverge."""
    # A pole so close to 1 that `row_count` rows cannot distinguish it from 1 is an integrator.
    is_stable = compute_pole_radius(terms, output) <= 1 + min(3 / row_count, 0.01)
    if is_stable and has_linear_feedback(terms, output):
        return None
    margin = 2 * (output.high - output.low) or output.scale
    return output.low - margin, output.high + margin


def compute_settling_samples(terms: Sequence[FittedTerm], output: Signal) -> float:
    """Return three time constants of the slowest pole, in samples; infinity if it is not stable."""
    radius = compute_pole_radius(terms, output)
    if radius >= 1:
        return math.inf
    return -3 / math.log(radius) if radius else 0.0
