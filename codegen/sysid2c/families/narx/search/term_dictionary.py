"""Polynomial NARX structures, and the dictionary of terms that each one allows."""

from functools import lru_cache
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sysid2c.families.narx.problem import NarxProblem
from sysid2c.identify.dataset import Dataset, Lags
from sysid2c.model.terms import Factor, Term, multiply_factors

LaggedVariable = tuple[int, int]  # a signal's index in the dataset, and a lag


class PolynomialStructure(NamedTuple):
    """The constant and every product of up to `degree` lagged signals."""

    output_lags: int
    input_lags: tuple[tuple[int, range], ...]  # each input's index in the dataset, and its lags
    degree: int

    def get_lags(self, dataset: Dataset) -> Lags:
        """Return the lags of each signal, keyed by its index in `dataset`."""
        return {dataset.output_index: range(1, self.output_lags + 1), **dict(self.input_lags)}

    @property
    def max_lag(self) -> int:
        return max([self.output_lags, *(lags[-1] for _, lags in self.input_lags if lags)])

    @property
    def variable_count(self) -> int:
        return self.output_lags + sum(len(lags) for _, lags in self.input_lags)

    @property
    def term_count(self) -> int:
        return comb(self.variable_count + self.degree, self.degree)


def build_structure(
    problem: NarxProblem, output_lags: int, input_lags: range, degree: int
) -> PolynomialStructure:
    """Return the structure in which each input of `problem` has the lags that it is allowed."""
    lags = [
        (index, get_allowed_lags(problem, index, output_lags, input_lags))
        for index in problem.input_indices
    ]
    return PolynomialStructure(output_lags, tuple(lags), degree)


def get_allowed_lags(
    problem: NarxProblem, index: int, output_lags: int, input_lags: range
) -> range:
    """Return the lags that input `index` may have, which are normally `input_lags`.

    An input that is another output has as many lags as the output. An input that a controller
    computes from y[k] has no lag 0.
    """
    if index in problem.other_output_indices:
        return range(output_lags)
    return range(max(input_lags.start, int(index in problem.feedback.instant)), input_lags.stop)


class TermDictionary:
    """The terms of a structure, by index: the linear terms, the constant, then higher degrees.

    FROLS resolves a tie in favor of the lower index.
    """

    def __init__(self, dataset: Dataset, structure: PolynomialStructure) -> None:
        self._dataset = dataset
        lags = structure.get_lags(dataset)
        self.variables = [(index, lag) for index in lags for lag in lags[index]]
        self.products, self.traversal = _enumerate_products(len(self.variables), structure.degree)
        self.constant_index = len(self.variables)
        self.degree = structure.degree

    def __len__(self) -> int:
        return len(self.products)

    def get_factors(self, term_index: int) -> list[LaggedVariable]:
        """Return the variables whose product is the term at `term_index`."""
        return [self.variables[variable] for variable in self.products[term_index]]

    def build_term(self, term_index: int) -> Term:
        signals = self._dataset.signals
        return multiply_factors(
            Factor(signals[index].name, lag, offset=signals[index].offset)
            for index, lag in self.get_factors(term_index)
        )


@lru_cache(maxsize=32)
def _enumerate_products(
    variable_count: int, degree: int
) -> tuple[list[tuple[int, ...]], NDArray[np.int64]]:
    """Return all products of variable indices, and a depth-first traversal of their parents.

    A parent is a product of less than `degree`. Its children multiply it by its last variable and
    by each later one. A row of the traversal holds a parent's degree, its last variable, and the
    index of its first child.
    """
    products = [
        product
        for size in (1, 0, *range(2, degree + 1))
        for product in combinations_with_replacement(range(variable_count), size)
    ]
    indices = {product: index for index, product in enumerate(products)}
    parents = sorted(product for product in products if len(product) < degree and variable_count)
    traversal = [(len(p), max(p, default=0), indices[(*p, max(p, default=0))]) for p in parents]
    return products, np.array(traversal, np.int64).reshape(-1, 3)
