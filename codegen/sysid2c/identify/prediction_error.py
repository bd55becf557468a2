"""Gauss-Newton minimization of the prediction error of a regression with moving-average noise."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.identify.dynamics import apply_all_pole_filter, stabilize_poles
from sysid2c.reference.jit import compile_entry

# The iteration stops when the cost falls by less than this fraction of one row's squared error.
# That corresponds to a step of a tenth of a standard error.
_COST_TOLERANCE = 0.01
_MAX_STEP_HALVINGS = 10


def minimize_prediction_error(
    regressors: FloatArray,
    target: FloatArray,
    usable: BoolArray,
    noise_lags: NDArray[np.int64],
    theta: FloatArray,
    max_iterations: int,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Regress `target` on `regressors` and on its past prediction errors, by Gauss-Newton steps.

    Parameters
    ----------
    regressors
        A row for each regressor, with a value for each usable sample.
    target
        The value to predict at each usable sample.
    usable
        The mask of those samples in the dataset.
    noise_lags
        The lags of the past errors that the noise model uses.
    theta
        The initial coefficients: those of the regressors, then those of the noise model.
    max_iterations
        The limit on the number of steps.

    Returns
    -------
    tuple of ndarray
        The coefficients; the prediction error at every sample, 0 where it is not usable; and the
        Gauss-Newton approximation of the Hessian.
    """
    errors, rows = np.zeros(len(usable)), np.flatnonzero(usable)
    noise_start = len(regressors)
    psi = np.empty((noise_start + len(noise_lags), len(rows)))
    plant_regressors, lagged_errors = np.split(psi, [noise_start])
    plant_regressors[:] = regressors

    def compute_cost(theta: FloatArray) -> float:
        """Return the sum of squared errors for `theta`, and update `errors` and `psi` to match."""
        residuals = target - theta[:noise_start] @ plant_regressors
        _compute_errors(residuals, rows, noise_lags, theta[noise_start:], errors, lagged_errors)
        return float(errors @ errors)

    cost, hessian = compute_cost(theta), np.eye(len(psi))
    for _ in range(max_iterations):
        jacobian = apply_all_pole_filter(-_expand_by_lag(theta[noise_start:], noise_lags), psi.T)
        hessian = jacobian.T @ jacobian
        step, is_singular = lapack.dposv(hessian, errors[rows] @ jacobian)[1:]
        for _ in range(0 if is_singular else _MAX_STEP_HALVINGS):
            trial = theta + step
            trial[noise_start:] = stabilize_noise_model(trial[noise_start:], noise_lags)
            if (trial_cost := compute_cost(trial)) < cost:
                break
            step /= 2
        else:
            compute_cost(theta)  # no step lowered the cost, so restore the errors of `theta`
            break
        theta, cost, reduction = trial, trial_cost, cost - trial_cost
        if reduction <= _COST_TOLERANCE * cost / len(rows):
            break
    return theta, errors, hessian


@compile_entry
def _compute_errors(
    residuals: FloatArray,
    rows: NDArray[np.intp],
    lags: NDArray[np.int64],
    weights: FloatArray,
    errors: FloatArray,
    lagged_errors: FloatArray,
) -> None:
    """Set `errors` at `rows` to `residuals` minus the noise terms, and fill `lagged_errors`."""
    for k in range(len(rows)):
        error = residuals[k]
        for i in range(len(lags) - 1, -1, -1):
            lagged_errors[i, k] = errors[rows[k] - lags[i]] if rows[k] >= lags[i] else 0.0
            error -= weights[i] * lagged_errors[i, k]
        errors[rows[k]] = error


def stabilize_noise_model(weights: FloatArray, lags: NDArray[np.int64]) -> FloatArray:
    """Return the `weights` of the errors at `lags`, scaled to make the noise model invertible."""
    return np.asarray(-stabilize_poles(-_expand_by_lag(weights, lags))[lags - 1])


def _expand_by_lag(weights: FloatArray, lags: NDArray[np.int64]) -> FloatArray:
    """Return a weight for each of the lags 1, 2, ..., with 0 for those that are not in `lags`."""
    return np.asarray(np.bincount(lags, weights)[1:], np.float64)
