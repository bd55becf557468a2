"""Least squares by a blockwise QR decomposition, with standard errors.

Psi is the regressor matrix, with a column for each term, and y is the output. Only the triangular
factor R of [Psi y] is stored, so memory does not grow with the number of rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.common.linear_algebra import compute_r_factor
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.regressors import iterate_regressor_blocks
from sysid2c.logs.errors import LogError
from sysid2c.model.terms import CONSTANT, Term

# A term is linearly dependent if less than this fraction of its norm is orthogonal to earlier ones.
_RANK_TOLERANCE = 1e-12


class Solution(NamedTuple):
    """The coefficients of a linear regression and their statistics, in scaled units.

    Attributes
    ----------
    theta
        The coefficient of each term; 0 for a dependent term.
    standard_errors
        The standard error of each coefficient; NaN where it is not known.
    err
        The error reduction ratio of each term: the fraction of the output's sum of squares
        that it explains beyond the terms before it.
    dependent
        The indices of the terms that are linear combinations of earlier terms.
    augmented_r_factor
        The factor R of the QR decomposition of [Psi y].
    row_count
        The number of rows that were fitted.
    """

    theta: FloatArray
    standard_errors: FloatArray
    err: FloatArray
    dependent: list[int]
    augmented_r_factor: FloatArray
    row_count: int

    @property
    def r_factor(self) -> FloatArray:
        """The factor R of the terms alone, such that R'R = Psi'Psi."""
        return self.augmented_r_factor[:-1, :-1]

    @property
    def independent(self) -> list[int]:
        """The indices of the terms that are not `dependent`."""
        return sorted(set(range(len(self.theta))) - set(self.dependent))

    def compute_residual_norm(self, theta: FloatArray) -> float:
        """Return the Euclidean norm of y - Psi theta, for any coefficients `theta`."""
        factor = self.augmented_r_factor
        return math.hypot(*(factor[:, :-1] @ theta - factor[:, -1]))

    def with_coefficients(self, theta: FloatArray) -> Solution:
        """Return a copy with another estimator's `theta`, and so with unknown standard errors."""
        dependent = [index for index in self.dependent if not theta[index]]
        unknown = np.full(len(theta), np.nan)
        return self._replace(theta=theta, standard_errors=unknown, dependent=dependent)


def fit_least_squares(
    dataset: Dataset, terms: Sequence[Term], usable: BoolArray | None = None
) -> Solution:
    """Regress the output of `dataset` on `terms` by ordinary least squares.

    `usable` masks the rows to fit. The default is every row in which all the terms can be computed.
    Raises LogError if there are fewer such rows than terms.
    """
    usable = dataset.find_usable_rows(dataset.collect_lags(terms)) if usable is None else usable
    if (row_count := int(np.count_nonzero(usable))) < len(terms):
        raise LogError(
            f"Fitting {len(terms)} terms needs at least as many rows with a complete history, and "
            f"the log has {row_count}. Use fewer terms, shorter lags or a longer log."
        )
    blocks = iterate_regressor_blocks(dataset, terms, usable)
    return solve_least_squares(compute_r_factor(blocks, len(terms) + 1), row_count)


def build_known_solution(
    theta: FloatArray, standard_errors: FloatArray | None, dataset: Dataset, terms: Sequence[Term]
) -> Solution:
    """Return the Solution for `terms` that has the coefficients `theta` of another method.

    Terms beyond the length of `theta` were added for online adaptation, and get the coefficient 0.
    If `standard_errors` is None, those of ordinary least squares are used.
    """
    ordinary, added_count = fit_least_squares(dataset, terms), len(terms) - len(theta)
    solution = ordinary.with_coefficients(np.r_[theta, np.zeros(added_count)])
    if standard_errors is None:
        return solution._replace(standard_errors=ordinary.standard_errors)
    return solution._replace(standard_errors=np.r_[standard_errors, np.full(added_count, np.nan)])


def solve_least_squares(augmented_r_factor: FloatArray, row_count: int) -> Solution:
    """Solve the regression of `row_count` rows from the factor R of its matrix [Psi y]."""
    term_count = len(augmented_r_factor) - 1
    norms = np.linalg.norm(augmented_r_factor, axis=0)
    independent, reduced = _remove_dependent_terms(augmented_r_factor, norms)

    theta, err = np.zeros(term_count), np.zeros(term_count)
    standard_errors = np.full(term_count, np.nan)
    if independent:
        r_factor, projections, residual_norm = reduced[:-1, :-1], reduced[:-1, -1], reduced[-1, -1]
        theta[independent] = lapack.dtrtrs(r_factor, projections)[0]
        err[independent] = (projections / (norms[-1] or 1)) ** 2
        if row_count > len(independent):
            noise_std = abs(residual_norm) / np.sqrt(row_count - len(independent))
            inverse = lapack.dtrtri(r_factor)[0]
            standard_errors[independent] = noise_std * np.linalg.norm(inverse, axis=1)
    dependent = sorted(set(range(term_count)) - set(independent))
    return Solution(theta, standard_errors, err, dependent, augmented_r_factor, row_count)


def solve_with_penalty(solution: Solution, weights: FloatArray) -> Solution:
    """Solve the same regression with the ridge penalty sum((weights * theta)^2) in its cost."""
    penalty = np.diag(np.r_[weights, 0])
    factor = compute_r_factor([solution.augmented_r_factor, penalty], len(penalty))
    return solve_least_squares(factor, solution.row_count)


def compute_standardizing_basis(solution: Solution, terms: Sequence[Term]) -> FloatArray:
    """Return the matrix B such that each column of Psi B has a mean square of 1.

    If `terms` include the constant, the other columns also have a mean of 0.
    """
    r_factor, basis = solution.r_factor, np.eye(len(terms))
    if CONSTANT in terms:
        constant = terms.index(CONSTANT)
        basis[constant] = -r_factor[:, constant] @ r_factor / solution.row_count
        basis[constant, constant] = 1
    norms = np.linalg.norm(r_factor @ basis, axis=0)
    is_varying = norms > _RANK_TOLERANCE * np.linalg.norm(r_factor, axis=0)
    return np.asarray(basis / np.where(is_varying, norms / math.sqrt(solution.row_count), 1))


def _remove_dependent_terms(factor: FloatArray, norms: FloatArray) -> tuple[list[int], FloatArray]:
    """Return the indices of the terms that are independent of earlier ones, and their R with y.

    `factor` is the R of [Psi y], and `norms` are the norms of its columns.
    """
    term_count = len(factor) - 1
    if (np.abs(factor.diagonal()) > _RANK_TOLERANCE * norms)[:term_count].all():
        return list(range(term_count)), factor
    independent: list[int] = []
    basis = np.zeros_like(factor)
    for index in range(term_count):
        remainder, rank = factor[:, index], len(independent)
        for _ in range(2):  # a second pass of Gram-Schmidt restores orthogonality
            remainder = remainder - (basis[:rank] @ remainder) @ basis[:rank]
        if (norm := np.linalg.norm(remainder)) > _RANK_TOLERANCE * norms[index]:
            basis[rank] = remainder / norm
            independent.append(index)
    columns = factor[:, [*independent, term_count]]
    return independent, compute_r_factor([columns], len(independent) + 1)
