"""The GMDH network search: layers of quadratic nodes, each of two regressors or earlier nodes.

A candidate node is fitted on the training rows and scored on the validation rows from sums of
powers only, which one matrix product gives for a whole layer. A *variable* is a regressor or the
output of a node. Variables are indexed with the regressors first.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import BoolArray, FloatArray, IndexArray
from sysid2c.identify.criteria import CRITERIA
from sysid2c.reference.jit import compile_entry

CLAMP_MARGIN = 0.1  # a node is clamped to the output's range, extended by this fraction of it
RIDGE_PENALTY = 1e-6  # on standardized terms; two nodes are often nearly collinear
# The exponents of a node's two inputs in each of its six terms.
TERM_EXPONENTS = np.array([(0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)])
_MAX_STALLED_LAYERS = 3  # the search stops after this many layers without improvement
# A node counts as one parameter. Selecting the best of many lowers the validation error by about
# AIC's penalty for one.
_DEFAULT_CRITERION = "aic"
_MSE_FLOOR = 1e-9  # relative to the output's variance


class Network(NamedTuple):
    """The topology that the search selected."""

    pairs: list[tuple[int, int]]  # each node's two variable indices; the last node is the output
    candidate_count: int  # the number of nodes that were evaluated


def search_network(
    x: FloatArray,
    y: FloatArray,
    is_training: BoolArray,
    beam_width: int,
    max_layers: int,
    criterion: str = "auto",
) -> Network:
    """Build up to `max_layers` layers of `beam_width` nodes, and return the best network.

    `x` has a row for each regressor of the output `y`. Networks are compared by the information
    `criterion` on the samples outside `is_training`.
    """
    penalty = CRITERIA[_DEFAULT_CRITERION if criterion == "auto" else criterion]
    regressor_count, pair_count = len(x), max(math.comb(len(x), 2), 1)
    row_order, training_count = np.argsort(~is_training, kind="stable"), int(is_training.sum())
    validation_count = len(y) - training_count
    y = _standardize_rows(y[None, row_order])[0]
    low, high = y.min() - CLAMP_MARGIN * np.ptp(y), y.max() + CLAMP_MARGIN * np.ptp(y)
    variables = _VariableTable(y, training_count, regressor_count + beam_width * max_layers)
    variables.append(_standardize_rows(x[:, row_order]))
    pairs: list[tuple[int, int]] = []
    dependencies: list[set[int]] = [set()] * regressor_count  # the nodes that each variable needs
    layer_start, best_cost, best_node, stalled_layers, candidate_count = 0, np.inf, 0, 0, 0
    for _ in range(max_layers):
        errors, coefficients = variables.evaluate_pairs(layer_start)
        candidate_count += int(np.isfinite(errors).sum())
        beam = np.argsort(errors, axis=None, kind="stable")[:beam_width]
        offsets, partners = np.unravel_index(beam[np.isfinite(errors.flat[beam])], errors.shape)
        if not len(offsets):
            break
        a = coefficients[offsets, partners].T[..., None]
        left, right = variables[layer_start + offsets], variables[partners]
        nodes = a[0] + left * (a[1] + a[3] * left + a[5] * right) + right * (a[2] + a[4] * right)
        np.clip(nodes, low, high, out=nodes)
        pairs += zip((layer_start + offsets).tolist(), partners.tolist(), strict=True)
        layer_start = variables.size
        variables.append(nodes)
        validation_mse = np.mean((nodes[:, training_count:] - y[training_count:]) ** 2, axis=1)
        stalled_layers += 1
        for first, second in pairs[layer_start - regressor_count :]:
            dependencies.append(dependencies[first] | dependencies[second] | {len(dependencies)})
        penalties = [
            penalty(len(required_nodes), validation_count, pair_count)
            for required_nodes in dependencies[layer_start:]
        ]
        costs = validation_count * np.log(validation_mse + _MSE_FLOOR) + penalties
        if costs.min() < best_cost:
            best_cost, best_node, stalled_layers = costs.min(), layer_start + int(costs.argmin()), 0
        if stalled_layers == _MAX_STALLED_LAYERS:
            break
    best_pairs = _extract_subnetwork(pairs, regressor_count, sorted(dependencies[best_node]))
    return Network(best_pairs, candidate_count)


def _standardize_rows(rows: FloatArray) -> FloatArray:
    """Return each of `rows` with zero mean and, unless it is constant, unit variance."""
    std = rows.std(axis=1, keepdims=True)
    return np.asarray((rows - rows.mean(axis=1, keepdims=True)) / np.where(std, std, 1))


def _extract_subnetwork(
    pairs: list[tuple[int, int]], regressor_count: int, nodes: list[int]
) -> list[tuple[int, int]]:
    """Return the pairs of `nodes` only, renumbered, each with its lower index first."""
    new_indices = {index: index for index in range(regressor_count)}
    new_indices |= {node: regressor_count + offset for offset, node in enumerate(nodes)}
    node_pairs = (pairs[node - regressor_count] for node in nodes)
    return [(new_indices[b], new_indices[a]) for a, b in node_pairs]


class _VariableTable:
    """The samples of the variables so far, with their powers. The training rows come first."""

    def __init__(self, y: FloatArray, training_count: int, capacity: int) -> None:
        self.size, self._y, self._training_count = 0, y, training_count
        self._powers = np.empty((capacity, 3, len(y)))  # z, z^2 and z^3
        # For training and for validation: the sums of z^0 to z^4, then of y z^0 to y z^2.
        self._power_sums = np.empty((2, capacity, 8))

    def __getitem__(self, indices: IndexArray) -> FloatArray:
        return np.asarray(self._powers[indices, 0])

    def append(self, samples: FloatArray) -> None:
        """Add a variable for each row of `samples`."""
        added = slice(self.size, self.size + len(samples))
        _compute_powers(
            samples,
            self._y,
            self._training_count,
            self._powers[added],
            self._power_sums[0, added],
            self._power_sums[1, added],
        )
        self.size = added.stop

    def evaluate_pairs(self, start: int) -> tuple[FloatArray, FloatArray]:
        """Fit a node to each variable from `start` on, paired with each earlier variable.

        Return the validation errors and the coefficients, indexed by the first variable's offset
        from `start` and then by the second variable. Other entries have an infinite error.
        """
        powers, count = self._powers[: self.size], self.size - start
        left = np.concatenate([powers[start:], powers[start:, :1] * self._y], axis=1)
        left, right = left.reshape(4 * count, -1), powers.reshape(3 * self.size, -1)
        cross_sums = np.empty((2, len(left), len(right)))
        subsets = slice(self._training_count), slice(self._training_count, None)
        for subset, rows in enumerate(subsets):
            np.matmul(left[:, rows], right[:, rows].T, out=cross_sums[subset])
        errors = np.full((count, self.size), np.inf)
        coefficients, grams = np.empty((count, self.size, 6)), np.zeros((2, 6, 7))
        _fit_pairs(cross_sums, self._power_sums, start, TERM_EXPONENTS, grams, errors, coefficients)
        return errors, coefficients


@compile_entry
def _compute_powers(
    samples: FloatArray,
    y: FloatArray,
    training_count: int,
    powers: FloatArray,
    training_sums: FloatArray,
    validation_sums: FloatArray,
) -> None:
    """Fill the powers of each row of `samples`, and their sums over both subsets of the rows."""
    for i in range(len(samples)):
        for subset in range(2):
            sums, start, stop = (
                (validation_sums[i], training_count, len(y))
                if subset
                else (training_sums[i], 0, training_count)
            )
            s1 = s2 = s3 = s4 = y0 = y1 = y2 = 0.0
            for k in range(start, stop):
                z = samples[i, k]
                square = z * z
                powers[i, 0, k], powers[i, 1, k], powers[i, 2, k] = z, square, square * z
                s1, s2, s3, s4 = s1 + z, s2 + square, s3 + square * z, s4 + square * square
                y0, y1, y2 = y0 + y[k], y1 + y[k] * z, y2 + y[k] * square
            sums[0], sums[1], sums[2], sums[3], sums[4] = stop - start, s1, s2, s3, s4
            sums[5], sums[6], sums[7] = y0, y1, y2


@compile_entry
def _fit_pairs(
    cross_sums: FloatArray,
    power_sums: FloatArray,
    start: int,
    exponents: NDArray[np.int64],
    grams: FloatArray,
    errors: FloatArray,
    coefficients: FloatArray,
) -> None:
    """Fill `coefficients` and `errors` by ridge regression for each pair of variables.

    An error is the residual sum of squares on the validation rows, minus y'y, which is common to
    all pairs. `grams` is workspace for the training and the validation normal equations.
    """
    for offset in range(len(errors)):
        a = start + offset
        for b in range(max(a, errors.shape[1] == 1)):  # a single regressor pairs with itself
            for subset in range(2):
                gram = grams[subset]  # of the six terms; column 6 holds their products with y
                for i in range(6):
                    for j in range(i, 7):
                        p, q = exponents[i, 0], exponents[i, 1]
                        if j < 6:
                            p, q = p + exponents[j, 0], q + exponents[j, 1]
                        if p and q:
                            gram[i, j] = cross_sums[
                                subset, 4 * offset + (p - 1 if j < 6 else 3), 3 * b + q - 1
                            ]
                        else:
                            gram[i, j] = power_sums[subset, b if q else a, p + q + 5 * (j == 6)]
            training, validation, theta = grams[0], grams[1], coefficients[offset, b]
            ridge = RIDGE_PENALTY * training[0, 0]
            for i in range(6):  # Gaussian elimination, on the upper triangle
                training[i, i] = max(training[i, i], 0.0) + ridge
                for j in range(i + 1, 6):
                    multiplier = training[i, j] / training[i, i]
                    for k in range(j, 7):
                        training[j, k] -= multiplier * training[i, k]
            error = 0.0
            for i in range(5, -1, -1):  # back substitution, which also accumulates the error
                right_side, cross_term = training[i, 6], -validation[i, 6]
                for j in range(i + 1, 6):
                    right_side -= training[i, j] * theta[j]
                    cross_term += validation[i, j] * theta[j]
                theta[i] = right_side / training[i, i]
                error += theta[i] * (validation[i, i] * theta[i] + 2 * cross_term)
            errors[offset, b] = error
