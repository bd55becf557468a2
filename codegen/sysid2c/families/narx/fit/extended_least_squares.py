"""Extended least squares: past one-step residuals become terms, which model colored noise.

Each iteration computes the residuals of the current model, and regresses them on the terms and on
their own past. The regressors are first filtered by the inverse of the noise model, which makes the
iteration a Gauss-Newton step. Without that, it oscillates if the noise is strongly colored.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from sysid2c.common.arrays import FloatArray
from sysid2c.common.linear_algebra import compute_r_factor
from sysid2c.families.narx.dataset import NarxDataset, append_residuals
from sysid2c.families.narx.search.frols import SelectionPath
from sysid2c.identify.criteria import CRITERIA, Penalty
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import Solution, fit_least_squares
from sysid2c.identify.prediction_error import minimize_prediction_error, stabilize_noise_model
from sysid2c.identify.regressors import iterate_regressor_blocks
from sysid2c.model.terms import Factor, Term

DEFAULT_ITERATIONS = 30
MAX_AUTO_NOISE_LAG = 4  # if the user gives no noise lags
_ROUNDING_ERROR = 1e-12  # in scaled units; smaller residuals carry no information about noise


class ExtendedFit(NamedTuple):
    """A least-squares problem that has been extended with noise terms."""

    dataset: NarxDataset  # with the residuals
    terms: list[Term]  # the plant's terms, then the noise terms
    solution: Solution


def build_noise_terms(noise_name: str, max_lag: int) -> list[Term]:
    """Return the terms e[k-1] to e[k-max_lag], where e is `noise_name`."""
    return [(Factor(noise_name, lag),) for lag in range(1, max_lag + 1)]


def fit_extended_least_squares(
    dataset: Dataset,
    terms: Sequence[Term],
    noise_terms: Sequence[Term],
    initial: Solution,
    iterations: int,
) -> ExtendedFit:
    """Fit `terms` and `noise_terms` together. `initial` is least squares on `terms` alone."""
    lags = np.array([term[0].lag for term in noise_terms])
    theta, residuals = _run_gauss_newton(dataset, terms, lags, initial, iterations)
    noise_name = noise_terms[0][0].signal
    extended = append_residuals(dataset, noise_name, residuals * dataset.signals[-1].scale)
    all_terms = [*terms, *noise_terms]
    solution = fit_least_squares(extended, all_terms)._replace(theta=theta)
    return ExtendedFit(extended, all_terms, solution)


def stabilize_noise_terms(fit: ExtendedFit, theta: FloatArray) -> FloatArray:
    """Return `theta` with a stable noise model, without which the device's residuals would grow."""
    noise_name = fit.dataset.noise_name
    lags = np.array([term[0].lag for term in fit.terms if term and term[0].signal == noise_name])
    return np.concatenate([theta[: -len(lags)], stabilize_noise_model(theta[-len(lags) :], lags)])


def select_noise_terms(
    dataset: Dataset, terms: Sequence[Term], noise_name: str, initial: Solution
) -> list[Term]:
    """Return the noise terms up to the lag that minimizes BIC."""

    def compute_bic(max_lag: int) -> float:
        lags, row_count = np.arange(1, max_lag + 1), initial.row_count
        residuals = _run_gauss_newton(dataset, terms, lags, initial, DEFAULT_ITERATIONS)[1]
        penalty = CRITERIA["bic"](max_lag, row_count, 1)
        return float(row_count * np.log(residuals @ residuals + 1e-300) + penalty)

    return build_noise_terms(noise_name, min(range(1, MAX_AUTO_NOISE_LAG + 1), key=compute_bic))


def prune_plant_terms(
    fit: ExtendedFit,
    noise_term_count: int,
    noise_orders: Iterable[int],
    penalty: Penalty,
    term_count: int | None,
) -> list[Term]:
    """Return the plant's terms, without those that least squares chose only to whiten the noise.

    Parameters
    ----------
    fit
        The fit whose last `noise_term_count` terms now model the noise.
    noise_term_count
        The number of noise terms in `fit`.
    noise_orders
        The numbers of noise terms to try, since surplus ones can replace a true term.
    penalty
        The information criterion.
    term_count
        The number of terms to keep, or None to let `penalty` choose.
    """
    dataset, terms, solution = fit
    independent, r_factor = solution.independent, solution.augmented_r_factor
    plant = [index for index in independent if index < len(terms) - noise_term_count]
    constant = [index for index in plant if not terms[index] and dataset.signals[-1].offset]

    def prune_for_order(noise_order: int) -> tuple[float, list[Term]]:
        noise = [index for index in independent if index not in plant][:noise_order]
        order = list(dict.fromkeys(noise + constant + plant))
        reordered = compute_r_factor([r_factor[:, [*order, -1]]], len(order) + 1)
        target = reordered[:, -1]
        path = SelectionPath(
            order,
            reordered,
            target,
            float(target @ target),
            solution.row_count,
            len(terms),
            len(noise + constant),
        )
        size_penalty = _build_size_limit(len(noise) + term_count) if term_count else penalty
        selected, theta = path.select_first(len(order), size_penalty)
        residual = np.sum((r_factor[:, selected] @ theta - r_factor[:, -1]) ** 2)
        cost = path.compute_cost(len(selected), residual, penalty)
        return cost, [terms[index] for index in selected if index in plant]

    return min(map(prune_for_order, noise_orders), key=lambda result: result[0])[1]


def _run_gauss_newton(
    dataset: Dataset,
    terms: Sequence[Term],
    lags: NDArray[np.int64],
    initial: Solution,
    iterations: int,
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients of `terms` and of the noise `lags`, and the scaled residuals."""
    usable, indices = dataset.find_usable_rows(dataset.collect_lags(terms)), initial.independent
    blocks = iterate_regressor_blocks(dataset, [terms[index] for index in indices], usable)
    columns = np.concatenate([block.T for block in blocks], axis=1)
    initial_residuals = columns[-1] - initial.theta[indices] @ columns[:-1]
    theta = np.r_[initial.theta, np.zeros(len(lags))]
    if np.abs(initial_residuals).max() <= _ROUNDING_ERROR or not len(indices):
        return theta, np.zeros(dataset.row_count)
    # In an orthonormal basis of the terms, the normal equations lose no digits.
    basis = lapack.dtrtri(compute_r_factor([initial.r_factor[:, indices]], len(indices)))[0]
    start = np.zeros(len(indices) + len(lags))
    correction, residuals, _ = minimize_prediction_error(
        basis.T @ columns[:-1], initial_residuals, usable, lags, start, iterations
    )
    theta[indices] += basis @ correction[: len(indices)]
    theta[len(terms) :] = correction[len(indices) :]
    return theta, residuals


def _build_size_limit(max_size: int) -> Penalty:
    """Return a penalty that is prohibitive above `max_size` terms, and zero otherwise."""
    return lambda size, *_: 1e30 * max(size - max_size, 0)
