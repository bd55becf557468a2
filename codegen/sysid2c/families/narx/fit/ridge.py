"""Ridge regression: least squares plus alpha times the sum of the squared coefficients."""

from collections.abc import Sequence

import numpy as np

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import Solution, compute_standardizing_basis, solve_with_penalty
from sysid2c.model.scaling import Scaling
from sysid2c.model.terms import Term

_ALPHA_GRID = np.logspace(-14, 2, 65)  # per row, for terms of unit variance


def solve_ridge(
    dataset: Dataset, terms: Sequence[Term], solution: Solution, alpha: float | None
) -> tuple[Solution, str]:
    """Add the penalty to the problem of `solution`. Return its solution and a description.

    The constant term is not penalized. If `alpha` is None, it is chosen by cross-validation and
    applies to standardized terms.
    """
    is_penalized = np.array([bool(term) for term in terms])
    if alpha is None:
        basis = compute_standardizing_basis(solution, terms)
        alpha = _select_alpha_per_row(solution, basis, is_penalized) * solution.row_count
        weights = np.sqrt(alpha) / basis.diagonal()
        description = f"ridge, alpha {alpha:.3g} on standardised terms"
    else:
        factors = Scaling(terms, dataset.signals).factors
        weights = np.sqrt(alpha) * factors / dataset.signals[-1].scale
        description = f"ridge, alpha {alpha:g}"
    return solve_with_penalty(solution, weights * is_penalized), description


def _select_alpha_per_row(solution: Solution, basis: FloatArray, is_penalized: BoolArray) -> float:
    """Minimize generalized cross-validation: the residual over the squared degrees of freedom."""
    r_factor = solution.augmented_r_factor
    columns, target = r_factor[:, :-1] @ basis, r_factor[:, -1]
    for constant in columns[:, ~is_penalized].T:
        target = target - constant * (constant @ target) / (constant @ constant)
    left_vectors, singular_values, _ = np.linalg.svd(columns[:, is_penalized], full_matrices=False)
    projections = left_vectors.T @ target
    min_residual = np.sum((target - left_vectors @ projections) ** 2)
    shrinkage = singular_values**2 / (
        singular_values**2 + _ALPHA_GRID[:, None] * solution.row_count
    )
    residuals = min_residual + np.sum(((1 - shrinkage) * projections) ** 2, axis=1)
    degrees_of_freedom = np.maximum(
        solution.row_count - np.sum(~is_penalized) - shrinkage.sum(axis=1), 1e-9
    )
    return float(_ALPHA_GRID[np.argmin(residuals / degrees_of_freedom**2)])
