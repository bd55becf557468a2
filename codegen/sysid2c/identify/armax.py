"""Order selection for a linear plant, by the prediction error of ARMAX models.

Sensor noise biases least squares, and feedback biases the output-error method. With a noise model
beside the plant model, the prediction-error method is biased by neither.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.identify.dataset import dilate_mask
from sysid2c.identify.dynamics import apply_all_pole_filter
from sysid2c.identify.granger import compute_cholesky_factor
from sysid2c.identify.prediction_error import minimize_prediction_error

_MAX_ORDER = 4
_EXTRA_INPUT_LAGS = 3  # beyond the order, to cover a short dead time
_MAX_ITERATIONS = 12
_INITIAL_NOISE_ROOTS = (0.0, 0.6, 0.85, 0.95)
_MAX_INITIALIZED_SEGMENTS = 6  # runs of usable rows whose initial errors are estimated
_MIN_ROWS_PER_PARAMETER = 5

Regressor = tuple[int, int]  # the index of a signal, where -1 is the output, and a lag
_CONSTANT_REGRESSOR = (-1, 0)  # this position holds the target until it is replaced by ones


class ArmaxModel(NamedTuple):
    """The plant part of a fitted ARMAX model. The noise model is discarded."""

    bic: float
    variance: float  # of the prediction errors
    regressors: list[Regressor]  # the first stands for the constant
    theta: FloatArray
    standard_errors: FloatArray


def find_usable_rows(values: FloatArray, max_delay: int) -> BoolArray:
    """Return the mask of rows with a complete history for any dead time up to `max_delay`."""
    is_gap = np.isnan(values).any(axis=0)
    is_gap[0] = True
    return ~dilate_mask(is_gap, max_delay + _MAX_ORDER + _EXTRA_INPUT_LAGS)


def fit_armax_orders(
    values: FloatArray, first_lags: Mapping[int, int], usable: BoolArray, differenced: bool = False
) -> list[ArmaxModel]:
    """Fit a model of each order from 1 upward, while the BIC falls and there are enough rows.

    Parameters
    ----------
    values
        A row for each signal, of about unit size. The last is the output.
    first_lags
        The smallest lag to include, by the index of each input.
    usable
        The mask of the samples to fit.
    differenced
        Whether the noise includes a random walk, as from a changing load (ARIMAX).
    """
    models: list[ArmaxModel] = []
    for order in range(1, _MAX_ORDER + 1):
        regressors = [_CONSTANT_REGRESSOR, *((-1, lag) for lag in range(1, order + 1))]
        regressors += [
            (signal, first_lag + lag)
            for signal, first_lag in first_lags.items()
            for lag in range(order + _EXTRA_INPUT_LAGS)
        ]
        if usable.sum() < _MIN_ROWS_PER_PARAMETER * (len(regressors) + order):
            break
        model = _fit_armax(values, regressors, order + 1, usable, differenced)
        if models and model.bic > models[-1].bic:
            break
        models.append(model)
    return models


def _fit_armax(
    values: FloatArray,
    regressors: list[Regressor],
    noise_order: int,
    usable: BoolArray,
    differenced: bool,
) -> ArmaxModel:
    """Fit one structure, and prune the input and noise terms that do not lower its BIC."""
    rows = np.flatnonzero(usable)
    columns = np.array([values[signal][rows - lag] for signal, lag in regressors])
    means = columns.mean(axis=1)
    if differenced:
        columns -= np.array([values[signal][rows - lag - 1] for signal, lag in regressors])
    target, columns[0] = columns[0].copy(), 1
    # The initial errors of a segment are parameters too: wrong ones make a slow noise model ring.
    starts = np.flatnonzero(np.diff(rows, prepend=-2) > 1)[:_MAX_INITIALIZED_SEGMENTS]
    first_rows = np.unique(np.minimum(starts + np.arange(noise_order)[:, None], len(rows) - 1))
    columns = np.vstack([columns, np.arange(len(rows)) == first_rows[:, None]])
    theta, covariance, variance = _estimate_parameters(columns, target, usable, noise_order)

    # Backward elimination. A parameter's Wald statistic is the rise in deviance from removing it.
    penalty = math.log(len(rows))
    bic = len(rows) * math.log(variance) + (len(regressors) + noise_order) * penalty
    removable = [index for index, (signal, _) in enumerate(regressors) if signal != -1]
    removable += range(len(columns), len(theta))
    removed = []
    while removable:
        wald = theta[removable] ** 2 / np.maximum(covariance.diagonal()[removable], 1e-300)
        if wald.min() >= penalty:
            break
        index = removable.pop(int(wald.argmin()))
        bic += wald.min() - penalty
        gain = covariance[index] / covariance[index, index]
        theta = theta - gain * theta[index]
        covariance = covariance - np.outer(gain, covariance[index])
        removed.append(index)
    retained = [index for index in range(len(regressors)) if index not in removed]
    standard_errors = np.sqrt(np.maximum(covariance.diagonal()[retained], 0))
    if differenced:  # the fitted constant was a drift rate, and the means give the true constant
        theta[0] = means[0] - theta[retained[1:]] @ means[retained[1:]]
    structure = [regressors[index] for index in retained]
    return ArmaxModel(float(bic), variance, structure, theta[retained], standard_errors)


def _estimate_parameters(
    columns: FloatArray, target: FloatArray, usable: BoolArray, noise_order: int
) -> tuple[FloatArray, FloatArray, float]:
    """Return the coefficients (those of the noise last), their covariance, and the error variance.

    The minimization runs on orthonormalized columns, since adjacent lags are nearly collinear.
    """
    whitening = lapack.dtrtri(compute_cholesky_factor(columns @ columns.T), lower=True)[0]
    orthonormal, noise_lags = whitening @ columns, np.arange(1, noise_order + 1)
    initial_theta = _compute_initial_estimate(orthonormal, target, noise_order)
    theta, errors, hessian = minimize_prediction_error(
        orthonormal, target, usable, noise_lags, initial_theta, _MAX_ITERATIONS
    )
    basis = np.eye(len(theta))
    basis[: len(columns), : len(columns)] = whitening.T
    variance = float(errors @ errors / len(target) + 1e-14 * target.var() + 1e-300)
    covariance_root = lapack.dtrtri(compute_cholesky_factor(hessian), lower=True)[0] @ basis.T
    return basis @ theta, variance * covariance_root.T @ covariance_root, variance


def _compute_initial_estimate(
    columns: FloatArray, target: FloatArray, noise_order: int
) -> FloatArray:
    """Return the best generalized least-squares estimate among a few fixed noise models.

    Those range from white equation noise to nearly pure sensor noise.
    """
    table, estimates = np.vstack([columns, target]).T, []
    for root in _INITIAL_NOISE_ROOTS:
        noise_weights = np.poly([root] * (noise_order - 1) + [0])[1:].astype(np.float64)
        filtered = apply_all_pole_filter(-noise_weights, table)
        cholesky = compute_cholesky_factor(filtered.T @ filtered)
        theta = lapack.dtrtrs(cholesky[:-1, :-1], cholesky[-1, :-1], lower=True, trans=1)[0]
        residual_norm = cholesky[-1, -1]
        estimates.append((residual_norm, np.r_[theta, noise_weights]))
    return np.asarray(min(estimates, key=lambda estimate: estimate[0])[1])
