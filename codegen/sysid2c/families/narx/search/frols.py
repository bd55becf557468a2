"""Term selection by forward regression with orthogonal least squares (FROLS).

Each step selects the term whose component w, orthogonal to the terms selected so far, explains
most of y'y. That fraction is its error reduction ratio, ERR = (w'y)^2 / (w'w y'y). The algorithm
uses inner products only.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.search.moments import TermMoments
from sysid2c.families.narx.search.term_dictionary import PolynomialStructure, TermDictionary
from sysid2c.identify.criteria import CRITERIA, Penalty
from sysid2c.identify.dataset import Dataset
from sysid2c.logs.errors import LogError
from sysid2c.model.limits import MAX_CANDIDATES, MAX_TERMS
from sysid2c.model.terms import Term
from sysid2c.reference.jit import compile_entry

MAX_SELECTED_TERMS = 64  # if the user gave no count; a FIR model may have twice as many
# Fractions of a squared norm, below which only rounding error remains.
_RANK_TOLERANCE = 1e-12
_RESIDUAL_FLOOR = 1e-13
_TIE_RATIO = 1 - 1e-10  # error reductions that are closer than this ratio are a tie


@dataclass(frozen=True)
class SelectionPath:
    """Terms in the order of their selection, with the QR factorization of their regressors."""

    term_indices: list[int]
    r_factor: FloatArray
    projected_output: FloatArray  # Q'y
    output_energy: float  # y'y
    row_count: int
    dictionary_size: int
    forced_count: int  # the number of leading terms that are never dropped

    def find_best_size(self, penalty: Penalty) -> int:
        """Return the number of leading terms that minimizes the information criterion."""
        rss_values = (self.output_energy - np.cumsum(self.projected_output**2)).tolist()
        costs = [self.compute_cost(size, rss, penalty) for size, rss in enumerate(rss_values, 1)]
        return int(np.argmin(costs)) + 1

    def select_first(self, size: int, penalty: Penalty | None) -> tuple[list[int], FloatArray]:
        """Return the indices and the coefficients of the first `size` terms.

        With a `penalty`, backward elimination drops the terms that later ones made redundant.
        """
        r_inverse = lapack.dtrtri(self.r_factor[:size, :size])[0]
        projected = self.projected_output[:size]
        theta, rss = r_inverse @ projected, self.output_energy - float(projected @ projected)
        selected = self.term_indices[:size]
        while penalty and len(selected) > max(self.forced_count, 1):
            variances = np.einsum("ij,ij->i", r_inverse, r_inverse)
            rss_increases = theta**2 / variances
            weakest = self.forced_count + int(np.argmin(rss_increases[self.forced_count :]))
            reduced_rss = rss + rss_increases[weakest]
            cost = self.compute_cost(len(selected), rss, penalty)
            if self.compute_cost(len(selected) - 1, reduced_rss, penalty) > cost:
                break
            gains = r_inverse @ r_inverse[weakest] / variances[weakest]
            theta = np.delete(theta - gains * theta[weakest], weakest)
            r_inverse = np.delete(r_inverse - np.outer(gains, r_inverse[weakest]), weakest, axis=0)
            rss = reduced_rss
            del selected[weakest]
        return selected, theta

    def compute_cost(self, size: int, rss: float, penalty: Penalty) -> float:
        """Return the information criterion of `size` terms with residual sum of squares `rss`."""
        rss = max(rss, _RESIDUAL_FLOOR * self.output_energy, 1e-300)
        return self.row_count * math.log(rss) + penalty(size, self.row_count, self.dictionary_size)


class FrolsSelector:
    """Runs FROLS on one structure, on any subset of the blocks of rows between `block_edges`."""

    def __init__(
        self,
        dataset: Dataset,
        structure: PolynomialStructure,
        options: NarxOptions,
        block_edges: Sequence[int],
    ) -> None:
        limit = MAX_TERMS if options.terms == "all" else MAX_CANDIDATES
        if structure.term_count > limit:
            raise ModelError(
                f"These lags and degree {structure.degree} give {structure.term_count} candidate "
                f"terms, and the limit is {limit}. Lower the lags or the degree."
            )
        self.requested_count = structure.term_count if options.terms == "all" else options.terms
        if isinstance(self.requested_count, int) and self.requested_count > structure.term_count:
            raise ModelError(
                f"terms is {self.requested_count}, but these lags and degree {structure.degree} "
                f"give only {structure.term_count} candidates."
            )
        is_usable = dataset.find_usable_rows(structure.get_lags(dataset))
        if not is_usable.any():
            raise LogError(
                "No row of the log has its output and its history, back to lag "
                f"{structure.max_lag}. Use shorter lags, or a log that is longer or has fewer gaps."
            )
        self.dictionary = TermDictionary(dataset, structure)
        self.moments = TermMoments(dataset, self.dictionary, is_usable, block_edges)
        self.penalty = CRITERIA[options.criterion]
        self.all_blocks = np.ones(len(block_edges) - 1)
        self._max_terms = MAX_SELECTED_TERMS * (2 if options.is_fir else 1)
        self._needs_constant = dataset.signals[-1].offset != 0

    def compute_path(self, block_weights: FloatArray) -> SelectionPath:
        """Run FROLS on the blocks whose weight is 1."""
        row_count, requested_count = self.moments.count_rows(block_weights), self.requested_count
        default_count = min(self._max_terms, max(row_count // 3, 2))
        max_terms = requested_count if isinstance(requested_count, int) else default_count
        return _run_frols(
            self.moments,
            block_weights,
            min(max_terms, len(self.dictionary), row_count),
            forces_constant=self._needs_constant,
            stops_at_exact_fit=requested_count is None,
        )

    def extract_model(
        self, path: SelectionPath, max_terms: int | None = None
    ) -> tuple[list[Term], FloatArray]:
        """Return terms of `path` and their coefficients.

        Their number is the requested count, or else the criterion's choice, up to `max_terms`.
        """
        if self.requested_count:
            indices, theta = path.select_first(len(path.term_indices), None)
        else:
            size = path.find_best_size(self.penalty)
            indices, theta = path.select_first(min(size, max_terms or size), self.penalty)
        return [self.dictionary.build_term(index) for index in indices], theta


def select_terms(
    dataset: Dataset, structure: PolynomialStructure, options: NarxOptions
) -> list[Term]:
    """Return the terms of `structure` that FROLS selects on all rows of `dataset`."""
    selector = FrolsSelector(dataset, structure, options, [0, dataset.row_count])
    if options.terms == "all":
        return [selector.dictionary.build_term(index) for index in range(structure.term_count)]
    path = selector.compute_path(selector.all_blocks)
    if selector.requested_count:
        return [selector.dictionary.build_term(index) for index in path.term_indices]
    return selector.extract_model(path, options.max_terms)[0]


def _run_frols(
    moments: TermMoments,
    block_weights: FloatArray,
    max_terms: int,
    *,
    forces_constant: bool,
    stops_at_exact_fit: bool,
) -> SelectionPath:
    """Select up to `max_terms` terms on the blocks whose weight is 1.

    If `forces_constant`, the constant term is selected first.
    """
    energies = block_weights @ moments.term_energies
    output_products = block_weights @ moments.output_products
    output_energy = float(block_weights @ moments.output_energies)
    min_energies = _RANK_TOLERANCE * energies
    projections = np.zeros((max_terms, len(energies)))
    selected: list[int] = []
    projected_output: list[float] = []
    rss = output_energy
    while len(selected) < max_terms:
        step = len(selected)
        pivot, reduction = _find_best_term(energies, output_products, min_energies)
        if step == 0 and (forces_constant or reduction <= 0):
            pivot = moments.dictionary.constant_index
        elif reduction < 0 or (stops_at_exact_fit and rss <= _RESIDUAL_FLOOR * output_energy):
            break
        if step + 1 < max_terms:  # nothing is projected on the last term
            np.dot(block_weights, moments.get_gram_row(pivot), out=projections[step])
        selected.append(pivot)
        projected_output.append(_deflate_terms(projections, step, pivot, energies, output_products))
        rss -= projected_output[-1] ** 2
    return SelectionPath(
        term_indices=selected,
        r_factor=np.triu(projections[: len(selected), selected]),
        projected_output=np.array(projected_output),
        output_energy=output_energy,
        row_count=moments.count_rows(block_weights),
        dictionary_size=len(energies),
        forced_count=int(forces_constant),
    )


@compile_entry
def _find_best_term(
    energies: FloatArray, output_products: FloatArray, min_energies: FloatArray
) -> tuple[int, float]:
    """Return the index of the term that reduces the error most, and that reduction.

    The lowest index wins a tie. The reduction is -1 if no linearly independent term remains.
    """
    best_index, best_reduction = 0, -1.0
    for index in range(len(energies)):
        if energies[index] > min_energies[index]:
            reduction = output_products[index] ** 2 / energies[index]
            if _TIE_RATIO * reduction > best_reduction:
                best_index, best_reduction = index, reduction
    return best_index, best_reduction


@compile_entry
def _deflate_terms(
    projections: FloatArray,
    step: int,
    pivot: int,
    energies: FloatArray,
    output_products: FloatArray,
) -> float:
    """Orthogonalize every term against term `pivot`, and return the output's projection on it.

    On entry, `projections[step]` holds each term's inner product with the pivot. On return, it
    holds each term's projection on the pivot's orthonormalized direction.
    """
    row, norm = projections[step], math.sqrt(energies[pivot])
    for previous_step in range(step):
        pivot_projection = projections[previous_step, pivot]
        for index in range(len(row)):
            row[index] -= pivot_projection * projections[previous_step, index]
    output_projection = output_products[pivot] / norm
    for index in range(len(row)):
        row[index] /= norm
        output_products[index] -= output_projection * row[index]
        energies[index] -= row[index] ** 2
    row[pivot], energies[pivot] = norm, 0.0
    return float(output_projection)
