"""Linear regressions of one signal on the history of others, for tests of Granger causality.

Each signal has a block of features: its present step (first difference), its previous value, its
recent steps, exponential averages over long horizons, its running sum, and a trend. Blocks of the
Gram matrix are computed on first use, so the cost grows only with the pairs that are tested.

"Evidence" is the likelihood-ratio statistic of two nested regressions, row_count * ln(ratio of
their residual variances). A signal's innovations are what its past does not predict.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.identify.dataset import dilate_mask
from sysid2c.reference.jit import compile_entry

SIGNIFICANT_EVIDENCE = 50.0  # one irrelevant block of features gives far less by chance
MIN_ROWS = 40
WHITE_INNOVATION_RATIO = 0.93  # a signal with a higher innovation ratio counts as white noise

_MAX_LAGS, _ROWS_PER_LAG = 6, 40
_TIME_CONSTANTS = 4.0 ** np.arange(1, 8)  # of the exponential averages, in samples
_WINDOW_COUNT, _WINDOW_ROWS = 24, 125  # a longer log is subsampled to these windows
_INLIER_FRACTION = 0.7  # of the rows; an unlogged set point may change in the others
_RELATIVE_RIDGE = 1e-11
_VARIANCE_FLOOR = 1e-9  # relative to the mean squared step of the signal


class LagRegressions:
    """Regressions among the signals in `values`: one in each row, with the output last.

    Methods take signals by index. A missing input sample is replaced by the previous one.

    Attributes
    ----------
    values
        The samples of all the signals.
    output
        The index of the output.
    rows
        The indices of the samples that are regressed. Each has a measured output.
    """

    def __init__(self, values: FloatArray) -> None:
        self.values, self.output = values, len(values) - 1
        measured = ~np.isnan(values[-1])
        self._lag_count = int(np.clip(np.count_nonzero(measured) // _ROWS_PER_LAG, 1, _MAX_LAGS))
        is_segment_start = np.isnan(values).all(axis=0)
        is_segment_start[0] = True
        usable = measured & ~dilate_mask(is_segment_start, self._lag_count)
        complete = usable & ~dilate_mask(~measured, self._lag_count)
        eligible = complete if 2 * complete.sum() > usable.sum() else usable
        self.rows = _subsample_rows(values, eligible)
        average_count = max(int(math.log(values.shape[1] / 2, 4)), 2)
        self._smoothing_factors = 1 / _TIME_CONSTANTS[:average_count]
        self._block_size = 3 + self._lag_count + len(self._smoothing_factors)

    @cached_property
    def _features(self) -> FloatArray:
        """The centered features, indexed by signal, feature and regressed row."""
        features = np.empty((len(self.values), self._block_size, len(self.rows)))
        for samples, block in zip(self.values, features, strict=True):
            first_sample = samples[np.isnan(samples).argmin()]
            scale = np.fmax.reduce(np.abs(samples)) or 1.0
            state = np.full(self._block_size - 1, first_sample / scale)
            _fill_features(samples / scale, self.rows, self._smoothing_factors, state, block)
        features[:, -1] = self.rows / self.rows[-1]
        features -= features.mean(axis=2, keepdims=True)
        return features

    @cached_property
    def _gram_cache(self) -> tuple[FloatArray, set[tuple[int, int]]]:
        """The Gram matrix of all features, and the pairs of signals whose block is computed."""
        return np.empty((len(self.values) * self._block_size,) * 2), set()

    def get_steps(self, signal: int) -> FloatArray:
        """Return x[k] - x[k-1] of `signal` in the regressed rows, centered."""
        return np.asarray(self._features[signal, 0])

    def get_levels(self, signal: int) -> FloatArray:
        """Return x[k] of `signal` in the regressed rows, centered."""
        return np.asarray(self._features[signal, 0] + self._features[signal, 1])

    def get_averages(self, signal: int) -> FloatArray:
        """Return the centered exponential averages of the past of `signal`, the fastest first."""
        block = self._features[signal]
        return np.asarray(block[1] + block[1 + self._lag_count : -2])

    def get_lagged(self, signal: int, rows: NDArray[np.intp], lags: range) -> FloatArray:
        """Return x[rows - lag] for each of `lags`, centered and in the scale of the features."""
        samples = self.values[signal] / np.nanmax(np.abs(self.values[signal]))
        lagged = samples[np.maximum(rows - np.array(lags)[:, None], 0)]
        return np.asarray(np.nan_to_num(lagged - np.nanmean(samples)))

    def get_regressors(
        self, target: int, past: Sequence[int] = (), present: Sequence[int] = ()
    ) -> FloatArray:
        """Return the features of the past of `target` and `past`, then the steps of `present`."""
        features = self._features.reshape(-1, len(self.rows))
        return np.asarray(features[self._get_feature_indices([target, *past], present)])

    def compute_variance(
        self, target: int, past: Sequence[int] = (), present: Sequence[int] = ()
    ) -> float:
        """Return the residual variance of a one-step prediction of the signal `target`.

        The prediction uses the past of `target` and of the signals `past`, and the present sample
        of the signals `present`.
        """
        indices = [*self._get_feature_indices([target, *past], present), target * self._block_size]
        gram = self._compute_gram(indices)
        residual_sum = _compute_residual_sum(gram) + _VARIANCE_FLOOR * gram[-1, -1]
        return float(residual_sum / max(len(self.rows) - len(indices), 1)) + 1e-300

    def compute_evidence(self, restricted_variance: float, full_variance: float) -> float:
        """Return the likelihood-ratio statistic of two nested regressions' residual variances."""
        return len(self.rows) * math.log(restricted_variance / full_variance)

    def compute_influence(self, source: int, target: int, conditions: Sequence[int] = ()) -> float:
        """Return the evidence that `source` Granger-causes `target`, given the `conditions`."""
        present = [signal for signal in conditions if signal != self.output]
        return self.compute_evidence(
            self.compute_variance(target, conditions, present),
            self.compute_variance(target, [*conditions, source], present),
        )

    def compute_unexplained_fraction(
        self, target: int, sources: Sequence[int], *, is_static: bool = False
    ) -> float:
        """Return the fraction of the variance of `target` that no filter of `sources` reproduces.

        The filter is linear and causal. If `is_static`, it reads only the present samples.
        """
        block_size = self._block_size
        feature_count = 2 if is_static else block_size - 1
        indices = [source * block_size + i for source in sources for i in range(feature_count)]
        gram = self._compute_gram([*indices, target * block_size, target * block_size + 1])
        # A signal's level is the sum of the first two features of its block.
        basis = np.eye(len(gram))
        for step_index in range(0, len(gram), 2) if is_static else [len(gram) - 2]:
            basis[step_index, step_index + 1] = 1
        basis = basis[::2] if is_static else basis[:-1]
        gram = basis @ gram @ basis.T
        return min(_compute_residual_sum(gram) / (gram[-1, -1] + 1e-300), 1.0)

    def compute_innovation_ratio(self, signal: int) -> float:
        """Return the fraction of the variance of `signal` that its past does not predict."""
        return self.compute_variance(signal) / (float(self.get_levels(signal).var()) + 1e-300)

    def _get_feature_indices(self, past: Sequence[int], present: Sequence[int]) -> list[int]:
        """Return the indices of the history features of `past`, then of the steps of `present`."""
        block_size = self._block_size
        indices = [signal * block_size + i for signal in past for i in range(1, block_size)]
        return indices + [signal * block_size for signal in present]

    def _compute_gram(self, indices: list[int]) -> FloatArray:
        """Return the Gram matrix of the features at `indices`, caching the blocks that it uses."""
        (gram, computed_pairs), size = self._gram_cache, self._block_size
        for i, j in product({index // size for index in indices}, repeat=2):
            if (i, j) not in computed_pairs:
                first, second = slice(i * size, (i + 1) * size), slice(j * size, (j + 1) * size)
                gram[first, second] = self._features[i] @ self._features[j].T
                gram[second, first] = gram[first, second].T
                computed_pairs |= {(i, j), (j, i)}
        selected = np.array(indices)
        return np.asarray(gram[selected[:, None], selected])


def compute_cholesky_factor(gram: FloatArray) -> FloatArray:
    """Return the lower Cholesky factor of `gram`, with a small ridge in case it is singular."""
    regularized = gram.copy()
    ridge = _RELATIVE_RIDGE * gram.diagonal() + 1e-20 * gram.max() + 1e-300
    regularized.flat[:: len(gram) + 1] += ridge
    return np.asarray(lapack.dpotrf(regularized, lower=True)[0])


def _compute_residual_sum(gram: FloatArray) -> float:
    """Return the residual sum of squares of the last variable in `gram`, given the others."""
    return float(compute_cholesky_factor(gram)[-1, -1] ** 2)


def compute_residuals(
    regressors: FloatArray, targets: FloatArray, included: BoolArray | None = None
) -> FloatArray:
    """Regress `targets` on a constant and `regressors`, and return the residuals of all samples.

    Both arrays have a row for each variable. `included` masks the samples to fit; by default, all.
    """
    design = np.vstack([np.ones(targets.shape[-1]), regressors])
    masked = design if included is None else design * included
    cholesky = compute_cholesky_factor(masked @ masked.T)
    weights = lapack.dpotrs(cholesky, masked @ targets.T, lower=True)[0]
    return np.asarray(targets - weights.T @ design)


def find_inliers(regressors: FloatArray, target: FloatArray, eligible: BoolArray) -> BoolArray:
    """Return the mask of `eligible` samples that are not outliers of least trimmed squares."""
    included = eligible
    for _ in range(4):
        errors = np.abs(compute_residuals(regressors, target, included))
        threshold = np.sort(errors[eligible])[int(_INLIER_FRACTION * eligible.sum())]
        included = eligible & (errors <= threshold)
    return np.asarray(eligible & (errors <= 4 * threshold + 1e-6 * target.std()))


def _subsample_rows(values: FloatArray, usable: BoolArray) -> NDArray[np.intp]:
    """Return the indices of the `usable` rows; for a long log, only one window of each section.

    Each window surrounds the largest step that any signal makes in its section.
    """
    rows = np.flatnonzero(usable)
    if len(rows) <= _WINDOW_COUNT * _WINDOW_ROWS:
        return rows
    step_sizes = np.zeros(len(rows) - 1)
    for samples in values:
        scale = np.fmax.reduce(np.abs(samples)) or 1
        squares = np.nan_to_num(np.diff(samples[rows] / scale)) ** 2
        step_sizes = np.maximum(step_sizes, squares / (squares.sum() or 1))
    windows = []
    for section in np.array_split(np.arange(len(rows)), _WINDOW_COUNT):
        largest_step = step_sizes[section[:-1]].argmax()
        start = np.clip(largest_step - _WINDOW_ROWS // 4, 0, len(section) - _WINDOW_ROWS)
        windows.append(section[start : start + _WINDOW_ROWS])
    return rows[np.concatenate(windows)]


@compile_entry
def _fill_features(
    samples: FloatArray,
    rows: NDArray[np.intp],
    smoothing_factors: FloatArray,
    state: FloatArray,
    features: FloatArray,
) -> None:
    """Write one signal's `features`, except the trend, at each of `rows`.

    `state` holds the latest samples, then the exponential averages. The caller fills it with the
    first sample.
    """
    lag_count, column, running_sum = len(state) - len(smoothing_factors) - 2, 0, 0.0
    for k in range(rows[-1] + 1):
        for i in range(lag_count, 0, -1):
            state[i] = state[i - 1]
        if samples[k] == samples[k]:  # not NaN
            state[0] = samples[k]
        if k == rows[column]:
            features[0, column], features[1, column] = state[0] - state[1], state[1]
            for i in range(1, lag_count):
                features[1 + i, column] = state[i] - state[i + 1]
            for i in range(1 + lag_count, len(state) - 1):
                features[i, column] = state[i] - state[1]
            features[-2, column] = running_sum
            column += 1
        for i in range(len(smoothing_factors)):
            average = 1 + lag_count + i
            state[average] += smoothing_factors[i] * (state[0] - state[average])
        running_sum += state[0]
