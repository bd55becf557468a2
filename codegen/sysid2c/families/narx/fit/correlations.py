"""The problem of a Wiener filter, given by correlations instead of a log.

The coefficients come from the correlations alone. The signals' ranges and the estimator's settings
need samples, so they come from a simulated Gaussian log that has these correlations.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError, cholesky, solve_toeplitz, solve_triangular, toeplitz

from sysid2c.common.arrays import FloatArray
from sysid2c.common.checks import check_number
from sysid2c.common.errors import ModelError
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.dynamics import apply_all_pole_filter
from sysid2c.identify.least_squares import Solution, solve_least_squares
from sysid2c.model.limits import MAX_TERMS
from sysid2c.model.terms import Term

_SIMULATED_ROWS = 4000


class Correlations(NamedTuple):
    """The second-order statistics of the regressors and the output."""

    matrix: FloatArray  # the autocorrelation matrix R
    augmented_r_factor: FloatArray  # the R factor of [Psi y], normalized to one row
    noise_variance: float  # what the filter cannot explain of the simulated output

    @property
    def is_filter(self) -> bool:
        """Whether R is Toeplitz, and so describes the lags of one input and not several inputs."""
        return bool(np.allclose(self.matrix, toeplitz(self.matrix[0]), rtol=1e-9, atol=0))

    def solve(self, dataset: Dataset, terms: Sequence[Term]) -> Solution:
        """Return the Wiener solution for `terms`, in the scaled units of `dataset`."""
        if len(terms) != len(self.matrix):
            raise ModelError("Correlations hold no mean, so the model has no offset to adapt.")
        names = [term[0].signal for term in terms] + [dataset.signals[-1].name]
        scales = np.array([dataset.signals[dataset.signal_indices[name]].scale for name in names])
        row_count = int(np.count_nonzero(dataset.find_usable_rows(dataset.collect_lags(terms))))
        solution = solve_least_squares(
            self.augmented_r_factor * np.sqrt(row_count) / scales, row_count
        )
        return solution.with_coefficients(solution.theta)

    def simulate_log(self) -> FloatArray:
        """Return Gaussian samples with these correlations: a column for each input, then y."""
        rng, tap_count = np.random.default_rng(0), len(self.matrix)
        r_factor, row_count = self.augmented_r_factor[:-1, :-1], _SIMULATED_ROWS + 2 * tap_count
        h = solve_triangular(r_factor, self.augmented_r_factor[:-1, -1])
        if self.is_filter:
            u = self._simulate_autoregression(rng.normal(size=2 * row_count))[row_count:]
            y = np.convolve(u, h)[:row_count]
        else:
            u = rng.normal(size=(row_count, tap_count)) @ r_factor
            y = u @ h
        return np.column_stack([u, y + rng.normal(0, np.sqrt(self.noise_variance), row_count)])

    def _simulate_autoregression(self, innovations: FloatArray) -> FloatArray:
        """Filter `innovations` by the Yule-Walker model of the input's autocorrelation."""
        autocorrelation = self.matrix[0]
        weights = (
            solve_toeplitz(autocorrelation[:-1], autocorrelation[1:])
            if len(autocorrelation) > 1
            else autocorrelation[1:]
        )
        u = apply_all_pole_filter(weights, innovations[:, None]).ravel()
        return np.asarray(u * np.sqrt(autocorrelation[0] / np.mean(u[len(u) // 2 :] ** 2)))


def parse_correlations(
    autocorrelation: ArrayLike, cross_correlation: ArrayLike, power: float | None
) -> Correlations:
    """Check the arguments of `sysid2c.wiener`, and factorize them."""
    check_number("The output's power", power)
    try:
        matrix, vector = (
            np.array(v).astype(np.float64, casting="same_kind")
            for v in (autocorrelation, cross_correlation)
        )
        vector = vector.ravel()
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"Correlations must be real numbers, in rows of one length: {error}"
        ) from error
    tap_count = len(vector)
    if (
        matrix.shape not in ((tap_count,), (tap_count, tap_count))
        or not 1 <= tap_count <= MAX_TERMS
    ):
        raise ModelError(
            f"For {tap_count} cross-correlations (from 1 to {MAX_TERMS}), give as many lags of the "
            f"autocorrelation, or a square matrix of that size; got the shape {matrix.shape}."
        )
    matrix = toeplitz(matrix) if matrix.ndim == 1 else matrix
    if not (np.isfinite(matrix).all() and np.isfinite(vector).all()):
        raise ModelError("Correlations must be finite.")
    if not np.allclose(matrix, matrix.T, rtol=0, atol=1e-9 * np.abs(matrix).max()):
        raise ModelError("An autocorrelation matrix must be symmetric.")
    if np.abs([*matrix.diagonal(), *vector]).max() > 1e100 or 0 < matrix.diagonal().min() < 1e-100:
        raise ModelError("Give correlations in units that keep them between 1e-100 and 1e100.")
    try:
        r_factor = cholesky(matrix)
    except LinAlgError:
        raise ModelError(
            "This autocorrelation is not positive definite, so there is no unique Wiener filter. "
            "Check its values, or use fewer taps."
        ) from None
    projection = solve_triangular(r_factor, vector, trans="T")
    explained_power = float(projection @ projection)
    if power is not None and power < explained_power * (1 - 1e-9):
        raise ModelError(
            f"These correlations need an output power of at least {explained_power:.6g}."
        )
    residual_power = 0.0 if power is None else max(power - explained_power, 0.0)
    augmented_r_factor = np.block(
        [[r_factor, projection[:, None]], [np.zeros(tap_count), np.sqrt(residual_power)]]
    )
    # If the noise is unknown, a large one is assumed, so that the guards do not see spikes in it.
    return Correlations(
        matrix, augmented_r_factor, (explained_power or 1.0) if power is None else residual_power
    )
