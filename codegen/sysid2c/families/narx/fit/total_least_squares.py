"""Total least squares: the coefficients for which the least noise in all signals explains the log.

With x = (theta, -1), it minimizes |[Psi y] x|^2 / |N x|^2, where N'N is the covariance of the noise
in a row of [Psi y]. With R the R factor of [Psi y], x is R^-1 times the first right singular vector
of N R^-1. A term with no noise, such as the constant, needs no special case.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.linalg import lapack

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.common.linear_algebra import compute_r_factor
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import Solution
from sysid2c.identify.regressors import iterate_regressor_blocks
from sysid2c.model.terms import CONSTANT, Term, remove_factor, resolve_column

_EXACT_FIT_TOLERANCE = 1e-13  # of the output's norm: a residual that is only rounding error
_UNIQUENESS_TOLERANCE = 1e-9


def solve_total_least_squares(
    dataset: Dataset, terms: Sequence[Term], solution: Solution, noise: Mapping[str, float]
) -> FloatArray:
    """Return the scaled coefficients of `terms`, given their least-squares `solution`.

    `noise` has the noise level of each signal in its own units; the default is 1.
    """
    names = [signal.name for signal in dataset.signals]
    levels = dict.fromkeys(names, 1.0)
    levels |= {resolve_column(name, names, "A noise level"): level for name, level in noise.items()}
    indices = solution.independent
    r_factor = compute_r_factor([solution.augmented_r_factor[:, [*indices, -1]]], len(indices) + 1)
    if abs(r_factor[-1, -1]) <= _EXACT_FIT_TOLERANCE * np.linalg.norm(r_factor[:, -1]):
        return solution.theta

    noise_blocks = _iterate_noise_blocks(dataset, terms, indices, levels)
    noise_factor = compute_r_factor(noise_blocks, len(r_factor))
    r_inverse = lapack.dtrtri(r_factor)[0]
    _, singular_values, right_vectors = np.linalg.svd(noise_factor @ r_inverse)
    if not singular_values[0]:
        raise ModelError("Total least squares needs noise in some column that the model uses.")
    is_repeated = (singular_values[1:2] >= (1 - _UNIQUENESS_TOLERANCE) * singular_values[0]).any()
    if is_repeated or abs(right_vectors[0, -1]) <= _UNIQUENESS_TOLERANCE:
        cause = (
            "several directions fit alike" if is_repeated else "the best fit leaves out the output"
        )
        raise ModelError(
            f"Total least squares has no unique answer here: {cause}. "
            "Use fewer terms, other noise levels or least squares."
        )
    x, theta = r_inverse @ right_vectors[0], np.zeros(len(terms))
    theta[indices] = -x[:-1] / x[-1]
    return theta


def _iterate_noise_blocks(
    dataset: Dataset, terms: Sequence[Term], indices: list[int], levels: Mapping[str, float]
) -> Iterator[FloatArray]:
    """Yield blocks of rows of N, for the terms at `indices` and then the output.

    The noise of a sample enters each term through the term's derivative by that sample, which is
    its power times a cofactor: the term with the sample removed once.
    """
    derivatives = defaultdict(list)  # by (signal, lag): the column, cofactor and power of each use
    cofactor_indices = {CONSTANT: 0}
    for column, term in enumerate(terms[index] for index in indices):
        for factor in term:
            cofactor = cofactor_indices.setdefault(
                remove_factor(term, factor), len(cofactor_indices)
            )
            derivatives[factor.signal, factor.lag].append((column, cofactor, factor.power))
    derivatives[dataset.signals[-1].name, 0].append((len(indices), 0, 1))
    cofactor_r = np.ones((1, 1))
    if len(cofactor_indices) > 1:
        usable = dataset.find_usable_rows(dataset.collect_lags(terms))
        blocks = iterate_regressor_blocks(dataset, list(cofactor_indices), usable)
        cofactor_r = compute_r_factor(blocks, len(cofactor_indices) + 1)[:-1]
    for (name, _), uses in derivatives.items():
        block = np.zeros((len(cofactor_r), len(indices) + 1))
        for column, cofactor, power in uses:
            block[:, column] += power * cofactor_r[:, cofactor]
        yield block * (levels[name] / dataset.signals[dataset.signal_indices[name]].scale)
