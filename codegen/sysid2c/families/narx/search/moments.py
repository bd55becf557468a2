"""Inner products between dictionary terms, computed on demand with no regressor matrix.

Selecting k terms needs only k rows of the Gram matrix. Each row takes one pass over the signals,
and is summed separately for each block of rows, so that all cross-validation folds share it.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.families.narx.search.term_dictionary import LaggedVariable, TermDictionary
from sysid2c.identify.dataset import Dataset
from sysid2c.reference.jit import cached_njit

_TILE_ROWS = 512  # rows processed at a time, so that the partial products stay in the L1 cache


class TermMoments:
    """Second moments of the terms and the output, indexed by block and then by term.

    The energy of a signal is its sum of squares.
    """

    def __init__(
        self,
        dataset: Dataset,
        dictionary: TermDictionary,
        is_usable: BoolArray,
        block_edges: Sequence[int],
    ) -> None:
        self.dictionary = dictionary
        self._samples = dataset.scaled
        self._variables = np.array(dictionary.variables, np.int64).reshape(-1, 2)
        self._row_ranges = _find_usable_ranges(is_usable, block_edges)
        self._block_count = len(block_edges) - 1
        self._workspace = _allocate_aligned_rows(dictionary.degree + len(dictionary.variables))
        self._gram_rows: dict[int, FloatArray] = {}
        self.term_energies = self._compute_products([], self._samples**2)
        self.output_products = self._compute_products([(dataset.output_index, 0)], self._samples)
        squares = np.where(is_usable, self._samples[-1], 0.0) ** 2
        self.output_energies = np.add.reduceat(squares[: block_edges[-1]], block_edges[:-1])

    def count_rows(self, block_weights: FloatArray) -> int:
        """Return the number of usable rows in the blocks whose weight is 1."""
        return round(float(block_weights @ self.term_energies[:, self.dictionary.constant_index]))

    def get_gram_row(self, term_index: int) -> FloatArray:
        """Return the inner product of every term with the one at `term_index`. It is cached."""
        if term_index not in self._gram_rows:
            factors = self.dictionary.get_factors(term_index)
            self._gram_rows[term_index] = self._compute_products(factors, self._samples)
        return self._gram_rows[term_index]

    def _compute_products(self, factors: list[LaggedVariable], samples: FloatArray) -> FloatArray:
        """Return the inner product of every term with the product of `factors`, on `samples`."""
        sums = np.zeros((self._block_count, len(self.dictionary)))
        _accumulate_products(
            samples,
            self._variables,
            self.dictionary.traversal,
            np.array(factors, np.int64).reshape(-1, 2),
            self._row_ranges,
            self._workspace,
            sums,
        )
        return sums


def _allocate_aligned_rows(count: int) -> FloatArray:
    """Return `count` tile buffers that start on cache lines, so no vector load straddles two."""
    memory = np.empty(count * (_TILE_ROWS + 8) + 8)
    start = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[start : start + count * (_TILE_ROWS + 8)].reshape(count, -1)


def _find_usable_ranges(is_usable: BoolArray, block_edges: Sequence[int]) -> NDArray[np.int64]:
    """Return (block, start, stop) for each maximal range of usable rows within one block."""
    transitions = np.flatnonzero(is_usable[1:] != is_usable[:-1]) + 1
    row_ranges = [
        (bisect_right(block_edges, start) - 1, start, stop)
        for start, stop in pairwise(sorted({*transitions.tolist(), *block_edges}))
        if stop <= block_edges[-1] and is_usable[start]
    ]
    return np.array(row_ranges, np.int64).reshape(-1, 3)


# The compiler may reorder these sums to vectorize them, because they only rank terms.
@cached_njit(fastmath={"reassoc", "contract"}, _nrt=False)  # type: ignore[untyped-decorator]
def _accumulate_products(
    samples: FloatArray,
    variables: NDArray[np.int64],
    traversal: NDArray[np.int64],
    factors: NDArray[np.int64],
    row_ranges: NDArray[np.int64],
    workspace: FloatArray,
    sums: FloatArray,
) -> None:
    """Add each term times the product of `factors`, summed over `row_ranges`, to `sums`.

    `workspace` holds the current parent product of each degree, then a tile of each variable.
    """
    for range_index in range(len(row_ranges)):
        block, stop = row_ranges[range_index, 0], row_ranges[range_index, 2]
        for start in range(row_ranges[range_index, 1], stop, _TILE_ROWS):
            count = min(_TILE_ROWS, stop - start)
            tiles = workspace[len(workspace) - len(variables) :]
            for v in range(len(variables)):
                source, tile = samples[variables[v, 0], start - variables[v, 1] :], tiles[v]
                for k in range(count):
                    tile[k] = source[k]
            root = workspace[0]
            for k in range(count):
                root[k] = 1.0
            for factor in range(len(factors)):
                source = samples[factors[factor, 0], start - factors[factor, 1] :]
                for k in range(count):
                    root[k] *= source[k]
            total = 0.0
            for k in range(count):
                total += root[k]
            sums[block, len(variables)] += total

            for step in range(len(traversal)):
                degree, v, first_child = traversal[step, 0], traversal[step, 1], traversal[step, 2]
                parent, child_sums = workspace[degree], sums[block, first_child - v :]
                if degree:  # computing the parent loads all that its first child needs
                    grandparent, source, total = workspace[degree - 1], tiles[v], 0.0
                    for k in range(count):
                        product = grandparent[k] * source[k]
                        parent[k] = product
                        total += product * source[k]
                    child_sums[v] += total
                    v += 1
                while v < len(variables):  # three children at a time share the parent's loads
                    a = tiles[v]
                    sum_a = sum_b = sum_c = 0.0
                    if v + 2 < len(variables):
                        b, c = tiles[v + 1], tiles[v + 2]
                        for k in range(count):
                            sum_a += parent[k] * a[k]
                            sum_b += parent[k] * b[k]
                            sum_c += parent[k] * c[k]
                        child_sums[v + 1] += sum_b
                        child_sums[v + 2] += sum_c
                        child_sums[v] += sum_a
                        v += 3
                    else:
                        for k in range(count):
                            sum_a += parent[k] * a[k]
                        child_sums[v] += sum_a
                        v += 1
