"""Stepwise selection: forward selection and backward elimination of a candidate's terms."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack

from sysid2c.families.narx.search.candidate import Candidate, Simulation
from sysid2c.families.narx.search.folds import SimulationData
from sysid2c.families.narx.search.frols import MAX_SELECTED_TERMS
from sysid2c.families.narx.search.refinement import (
    QuadraticCost,
    fit_free_run,
    fit_one_step,
    refit_candidate,
)
from sysid2c.model.terms import CONSTANT, Term

FORWARD_STEP_SIZES = (1, 1, 2, 2, 3, 4, 6, 8, 11, 15)  # the number of terms added in each step
_MIN_ROWS_PER_PARAMETER = 8
_RANK_TOLERANCE = 1e-8  # as a fraction of the squared norm of a term's Jacobian column
_MAX_DROP_COST_RATIO = 1.1  # a forward step drops a term if the cost rises by less than this


def generate_forward_steps(
    candidate: Candidate,
    data: SimulationData,
    pool: Sequence[Term],
    step_sizes: Sequence[int] = FORWARD_STEP_SIZES,
) -> Iterator[Candidate]:
    """Yield successively larger candidates, each with the best further terms from `pool`.

    A refined candidate selects them by its free-run error, and any other by its one-step error.
    """
    max_parameters = max(data.scored_count // _MIN_ROWS_PER_PARAMETER, 8)
    for step_size in step_sizes:
        if (
            candidate.parameter_count + step_size > max_parameters
            or len(candidate.terms) + step_size > MAX_SELECTED_TERMS
        ):
            return
        # A refined candidate adds one extra term and drops one, which can undo an earlier mistake.
        new_terms = _select_new_terms(candidate, data, pool, step_size + candidate.is_refined)
        if not new_terms:
            return
        candidate = candidate._replace(
            terms=candidate.terms + new_terms, theta=np.r_[candidate.theta, [0] * len(new_terms)]
        )
        if candidate.is_refined:
            candidate, cost = fit_free_run(candidate, [data], 6)
            reduced, reduced_cost = fit_free_run(drop_weakest_terms(candidate, data, 1), [data], 3)
            candidate = reduced if reduced_cost < _MAX_DROP_COST_RATIO * cost else candidate
        else:
            candidate = fit_one_step(candidate, data)
        yield candidate


def generate_backward_steps(candidate: Candidate, data: SimulationData) -> Iterator[Candidate]:
    """Yield successively smaller candidates, down to one term."""
    while (term_count := len(candidate.terms)) > 1:
        candidate = drop_weakest_terms(candidate, data, 1 + term_count // 12)
        if len(candidate.terms) == term_count:
            return
        candidate = refit_candidate(candidate, data, 6)
        yield candidate


def drop_weakest_terms(
    candidate: Candidate, data: SimulationData, count: int, max_increase: float = math.inf
) -> Candidate:
    """Return `candidate` without the `count` terms whose removal raises the free-run cost least.

    Removal stops at a term that would add `max_increase` or more. The constant is retained if the
    output has an offset.
    """
    quadratic, terms = QuadraticCost(candidate, [data]), candidate.terms
    required = [i for i, term in enumerate(terms) if term == CONSTANT and data.signals[-1].offset]
    dropped: list[int] = []
    for _ in range(min(count, len(terms) - 1)):
        increases = (quadratic.parameters**2 / quadratic.variances)[: len(terms)]
        increases[required + dropped] = np.inf
        weakest = int(np.argmin(increases))
        if not increases[weakest] < max_increase:
            break
        quadratic.constrain_parameter(weakest, 0.0)
        dropped.append(weakest)
    retained = [index for index in range(len(terms)) if index not in dropped]
    reduced = quadratic.build_candidate()
    return reduced._replace(terms=tuple(terms[i] for i in retained), theta=reduced.theta[retained])


def _select_new_terms(
    candidate: Candidate, data: SimulationData, pool: Sequence[Term], count: int
) -> tuple[Term, ...]:
    """Return the best `count` terms of `pool` to add to `candidate`, by FROLS on the Jacobian.

    A term's Jacobian column is its effect on the whole simulation.
    """
    current_terms = set(candidate.terms)
    extra_terms = tuple(term for term in pool if term not in current_terms)
    simulation = Simulation(candidate, data, extra_terms, is_free_run=candidate.is_refined)
    jacobian = simulation.linearize(simulation.initial_parameters)[1]
    extra_start, extra_stop = len(candidate.terms), len(candidate.terms) + len(extra_terms)
    fitted_columns = np.r_[:extra_start, extra_stop : jacobian.shape[1]]
    energies = np.einsum("ij,ij->j", jacobian, jacobian)
    error_products = simulation.errors @ jacobian
    if not np.isfinite(energies).all():
        return ()

    # Orthogonalize every column against those of the fitted parameters.
    products = jacobian[:, fitted_columns].T @ jacobian
    gram = products[:, fitted_columns]
    regularized_gram = gram + np.diag(1e-11 * gram.diagonal() + 1e-30)
    cholesky, error_code = lapack.dpotrf(regularized_gram, lower=True)
    if error_code:
        return ()
    projections = lapack.dtrtrs(cholesky, products, lower=True)[0]
    projected_errors = lapack.dtrtrs(cholesky, error_products[fitted_columns], lower=True)[0]
    error_products -= projected_errors @ projections
    min_energies = _RANK_TOLERANCE * energies + 1e-300
    energies -= np.einsum("ij,ij->j", projections, projections)
    energies[fitted_columns] = 0

    selected = []
    while True:
        reductions = np.where(
            energies > min_energies, error_products**2 / np.maximum(energies, min_energies), 0
        )
        if reductions[pivot := int(reductions.argmax())] <= 0:
            break
        selected.append(extra_terms[pivot - extra_start])
        if len(selected) == count:  # nothing is projected on the last term
            break
        norm = math.sqrt(energies[pivot])
        row = (jacobian[:, pivot] @ jacobian - projections[:, pivot] @ projections) / norm
        error_products -= error_products[pivot] / norm * row
        energies -= row**2
        energies[pivot], projections = 0, np.vstack([projections, row])
    return tuple(selected)
