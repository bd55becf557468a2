"""Batch principal component analysis of a dataset, and the regression on its components."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import qr

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.families.pca.spec import ComponentSpec, Moments, Pca, PcaOutput, PcaSpec, PcrSpec
from sysid2c.identify.criteria import CRITERIA
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.regressors import iterate_regressor_blocks
from sysid2c.logs.errors import LogError
from sysid2c.model.scaling import Scaling
from sysid2c.model.spec import Precision
from sysid2c.model.terms import CONSTANT, FittedTerm, Term

_MIN_EIGENVALUE = 1e-10  # a smaller one is only rounding error
_MIN_ROWS = 3


class _SampleMoments(NamedTuple):
    """The mean and covariance of the scaled variables, with the output last."""

    row_count: int
    mean: FloatArray
    covariance: FloatArray

    def pack(self, size: int) -> Moments:
        """Return the moments of the first `size` entries, as a model file stores them."""
        lower = self.covariance[np.tril_indices(size)]
        return Moments(self.row_count, tuple(self.mean[:size].tolist()), tuple(lower.tolist()))


class PrincipalComponents:
    """The eigendecomposition of the correlation matrix of `variables`, on the masked `rows`.

    A label is a measured output. The components use every row that has the variables, and the
    regression only those that have a label too.

    Attributes
    ----------
    std
        The standard deviation of each variable, or 1 for a constant one.
    eigenvalues
        In descending order.
    eigenvectors
        A row for each eigenvalue.
    """

    def __init__(
        self,
        dataset: Dataset,
        variables: Sequence[Term],
        has_output: bool,
        rows: BoolArray | bool = True,
    ) -> None:
        self.dataset, self.variables, self.has_output = dataset, variables, has_output
        lags, size = dataset.collect_lags(variables), len(variables)
        is_labeled = is_usable = dataset.find_usable_rows(lags, has_output) & rows
        if dataset.output_index not in lags:
            is_usable = dataset.find_usable_rows(lags, with_output=False) & rows
        if (label_count := np.count_nonzero(is_labeled)) < _MIN_ROWS:
            needed = "a label and every input" if has_output else "every input"
            raise LogError(
                f"The log has {label_count} rows with {needed}, "
                f"and this needs at least {_MIN_ROWS}."
            )
        self._has_unlabeled_rows = bool((is_usable != is_labeled).any())
        self._moments = self._label_moments = self._compute_moments(is_labeled)
        if self._has_unlabeled_rows:
            self._moments = self._compute_moments(is_usable)
        covariance = self._moments.covariance[:size, :size]
        std = np.sqrt(np.maximum(covariance.diagonal(), 0))
        self.std = np.where(std > 1e-12 * np.abs(self._moments.mean[:size]), std, 1.0)
        values, vectors = np.linalg.eigh(covariance / np.outer(self.std, self.std))
        self.eigenvalues, vectors = np.maximum(values[::-1], 0), vectors.T[::-1]
        # Each vector's largest entry is made positive, so that all machines agree on the sign.
        largest = vectors[np.arange(size), np.abs(vectors).argmax(axis=1)]
        self.eigenvectors = vectors * np.sign(largest)[:, None]

    @property
    def row_count(self) -> int:
        """The number of rows that have every variable."""
        return self._moments.row_count

    @property
    def label_count(self) -> int:
        """The number of those rows that have a label."""
        return self._label_moments.row_count

    @cached_property
    def rank(self) -> int:
        """The number of eigenvalues above rounding error, but at least 1."""
        return max(int(np.count_nonzero(self.eigenvalues > _MIN_EIGENVALUE)), 1)

    @property
    def max_monitoring_count(self) -> int:
        """The most components that leave Q a direction, or two to isolate the faulty sensor."""
        size = len(self.variables)
        return max(min(self.rank, size - (2 if size > 4 else 1)), 1)

    def select_count_by_reconstruction(self) -> int:
        """Return the number of components that minimizes the variance of reconstruction error.

        That is the error of rebuilding each sensor from the others (Qin and Dunia).
        """

        def compute_unreconstructed_variance(count: int) -> float:
            weights = self.eigenvectors[count:] ** 2
            totals = weights.sum(axis=0)
            variances = self.eigenvalues[count:] @ weights / np.maximum(totals, 1e-12) ** 2
            return float(np.where(totals > 1e-6, np.minimum(variances, 1), 1).sum())

        return min(range(1, self.max_monitoring_count + 1), key=compute_unreconstructed_variance)

    def select_count_by_criterion(self, criterion: str, max_count: int) -> int:
        """Return the number of components, up to `max_count`, that minimizes `criterion`.

        The likelihood is that of the regression; with no output, that of probabilistic PCA.
        """
        penalty, variable_count = CRITERIA[criterion], len(self.variables)
        covariance = self._label_moments.covariance
        eigenvalues = np.maximum(self.eigenvalues, _MIN_EIGENVALUE)

        def score_regression(count: int) -> float:
            weights = np.append(self._solve_regression(count)[:-1], -1)
            floor = max(_MIN_EIGENVALUE * covariance[-1, -1], 1e-300)
            deviance = self.label_count * math.log(max(weights @ covariance @ weights, floor))
            return deviance + penalty(count + 1, self.label_count, variable_count)

        def score_subspace(count: int) -> float:
            retained, discarded = np.split(eigenvalues, [count])
            log_determinant = np.log(retained).sum() + len(discarded) * np.log(discarded.mean())
            parameter_count = count * (2 * variable_count - count + 1) // 2
            deviance = float(self.row_count * log_determinant)
            return deviance + penalty(parameter_count, self.row_count, variable_count)

        if not self.has_output:
            max_count = min(max_count, self.max_monitoring_count)
        score = score_regression if self.has_output else score_subspace
        return min(range(1, max_count + 1), key=score) if max_count > 1 else 1

    def select_representative_variables(self, count: int) -> list[int]:
        """Return the indices of `count` variables that best span the first `count` components."""
        pivots = qr(self.eigenvectors[:count], mode="r", pivoting=True)[1]
        return [int(index) for index in pivots[:count]]

    def build_spec(
        self, count: int, method: Literal["subspace", "rank-one"], precision: Precision
    ) -> ComponentSpec:
        """Return the frozen model with `count` components. Its control limits are placeholders."""
        dataset, size = self.dataset, len(self.variables) + self.has_output
        stored_vectors = self.eigenvectors if method == "rank-one" else self.eigenvectors[:count]
        pca = Pca(
            method,
            count,
            tuple(self.std.tolist()),
            tuple(self.eigenvalues.tolist()),
            tuple(map(tuple, stored_vectors.tolist())),
            self._moments.pack(size),
            self._label_moments.pack(size) if self._has_unlabeled_rows else None,
            t2_limit=1.0,
            q_limit=1.0,
        )
        terms = [*self.variables, CONSTANT][:size]
        theta = self._solve_regression(count) if self.has_output else np.zeros(size)
        coefficients = Scaling(terms, dataset.signals).to_user(theta).tolist()
        description = f"{count} of {len(self.variables)} principal components"
        output = PcaOutput(
            signal=dataset.signals[-1],
            terms=tuple(map(FittedTerm, terms, coefficients, strict=True)),
            estimator=f"regression on {description}" if self.has_output else description,
            pca=pca,
        )
        spec_type = PcrSpec if self.has_output else PcaSpec
        return spec_type(precision=precision, inputs=dataset.inputs, outputs=(output,))

    def _compute_moments(self, rows: BoolArray) -> _SampleMoments:
        iterate_blocks = partial(iterate_regressor_blocks, self.dataset, self.variables, rows)
        row_count = int(np.count_nonzero(rows))
        mean = sum(np.nan_to_num(block).sum(axis=0) for block in iterate_blocks()) / row_count
        centered = (np.nan_to_num(block - mean) for block in iterate_blocks())
        covariance = sum(block.T @ block for block in centered) / row_count
        return _SampleMoments(row_count, np.asarray(mean), np.asarray(covariance))

    def _solve_regression(self, count: int) -> FloatArray:
        """Regress the label on `count` components. Return the slopes, then the constant."""
        _, mean, covariance = self._label_moments
        loadings = self.eigenvectors[:count] / self.std
        score_covariance = loadings @ covariance[:-1, :-1] @ loadings.T
        cross_covariance = loadings @ covariance[:-1, -1]
        weights = np.linalg.lstsq(score_covariance, cross_covariance, rcond=_MIN_EIGENVALUE)[0]
        slopes = weights @ loadings
        return np.append(slopes, mean[-1] - slopes @ mean[:-1])
