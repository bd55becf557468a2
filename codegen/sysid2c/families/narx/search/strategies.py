"""The strategies that generate candidates, and the structures that they start from.

A function that takes a fold, or the folds, is a task that can run on any worker. It returns one
result per step, in the same order in every fold.
"""

from collections.abc import Iterator, Sequence

from sysid2c.common.errors import ModelError
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.search.candidate import Candidate
from sysid2c.families.narx.search.folds import Fold
from sysid2c.families.narx.search.frols import FrolsSelector
from sysid2c.families.narx.search.ranking import (
    Evaluation,
    FoldResult,
    Strategy,
    validate_candidate,
)
from sysid2c.families.narx.search.refinement import fit_free_run, fit_one_step
from sysid2c.families.narx.search.space import MAX_DELAYED_LAGS, MAX_STEP_TEST_ORDER, SearchSpace
from sysid2c.families.narx.search.stepwise import (
    FORWARD_STEP_SIZES,
    generate_backward_steps,
    generate_forward_steps,
)
from sysid2c.families.narx.search.term_dictionary import PolynomialStructure, build_structure
from sysid2c.families.narx.search.wiener import build_wiener_pool
from sysid2c.identify.step_tests import prepend_steady_state
from sysid2c.logs.errors import LogError
from sysid2c.model.terms import Term

_LAGS_BY_DEGREE = {1: (1, 2, 4, 8, 16, 32), 2: (1, 2, 4, 8, 12), 3: (1, 2, 4, 6)}
_FIR_LAGS = (4, 8, 16, 32, 64, 128)
_TERM_COUNTS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 64, 128)  # at which a FROLS path is evaluated
_MAX_DICTIONARY_SIZE = 700
_MIN_NONLINEAR_ROWS = 30
_MIN_ROWS_PER_LAG = 10

_LINEAR_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_MAX_LINEAR_TERMS = 100
_MIN_ROWS_PER_LINEAR_TERM = 5
_EXTRA_DELAYS = (0, 1, 2)  # the actual dead time may exceed its estimate by this much
_WIENER_STEP_SIZES = FORWARD_STEP_SIZES[1:-2]


def generate_structure_grid(
    space: SearchSpace, options: NarxOptions
) -> Iterator[PolynomialStructure]:
    """Yield the polynomial structures to evaluate, simplest first, and always at least one.

    The lags and the degree vary over a grid, except where `options` specifies them.
    """
    is_linear = options.is_fir or space.is_step_test or space.row_count < _MIN_NONLINEAR_ROWS
    degrees = (options.degree,) if options.degree else (1,) if is_linear else tuple(_LAGS_BY_DEGREE)
    requested_count = options.terms if isinstance(options.terms, int) else 0
    is_first, delay = True, min(space.dead_times.values(), default=0)
    for degree in degrees:
        lag_grid = _FIR_LAGS if options.is_fir and degree == 1 else _LAGS_BY_DEGREE[min(degree, 3)]
        for lags in lag_grid:
            first_lag, last_lag = options.input_lag_range or (0, lags)
            default_order = min(lags, MAX_STEP_TEST_ORDER) if space.is_step_test else lags
            order = default_order if options.max_output_lag is None else options.max_output_lag
            input_lags = range(first_lag, last_lag + 1)
            structure = build_structure(space.problem, order, input_lags, degree)
            is_tractable = (
                structure.term_count <= _MAX_DICTIONARY_SIZE
                and lags * _MIN_ROWS_PER_LAG <= space.row_count
                and 4 * lags <= space.segment_length
            )
            has_enough_terms = structure.term_count >= requested_count
            is_last = (degree, lags) == (degrees[-1], lag_grid[-1])
            if (has_enough_terms and (is_tractable or is_first)) or (is_last and is_first):
                is_first = False
                yield structure
                if delay > lags / 2 and (lags <= MAX_DELAYED_LAGS or options.is_fir):
                    delayed_lags = range(delay, delay + lags + 1)
                    yield build_structure(space.problem, order, delayed_lags, degree)


def evaluate_structure(
    space: SearchSpace,
    structure: PolynomialStructure,
    options: NarxOptions,
    block_edges: list[int],
    folds: Sequence[Fold],
) -> list[Evaluation] | LogError | ModelError:
    """Run FROLS on `structure` in every fold, and return an evaluation for each term count.

    The folds are one task because they share their inner products. An error is returned, not
    raised, since it matters only if every structure fails.
    """
    try:
        steps = _select_polynomials(space, structure, options, block_edges, folds)
    except (LogError, ModelError) as error:
        return error
    return [
        Evaluation(Strategy.FROLS, tuple(map(validate_candidate, candidates, folds, strict=True)))
        for candidates in steps
    ]


def _select_polynomials(
    space: SearchSpace,
    structure: PolynomialStructure,
    options: NarxOptions,
    block_edges: list[int],
    folds: Sequence[Fold],
) -> list[list[Candidate]]:
    """Return the candidates that FROLS selects, indexed by term count and then by fold."""
    dataset = space.dataset
    # A step test is steady before its log begins, so padding lets long input lags keep the step.
    if space.is_step_test and (padding := structure.max_lag - structure.output_lags):
        dataset = prepend_steady_state(dataset, padding)
        block_edges = [0, *(edge + padding for edge in block_edges[1:])]
    selector = FrolsSelector(dataset, structure, options, block_edges)
    paths = [
        selector.compute_path(
            weights if selector.moments.count_rows(weights) else selector.all_blocks
        )
        for weights in (fold.block_weights for fold in folds)
    ]
    max_size = max(path.find_best_size(selector.penalty) for path in paths)
    previous_counts = (0, *_TERM_COUNTS[:-1])
    sizes = [
        size
        for size, previous in zip(_TERM_COUNTS, previous_counts, strict=True)
        if previous < max_size
    ]
    return [
        [
            Candidate(tuple(terms), theta)
            for terms, theta in (selector.extract_model(path, size) for path in paths)
        ]
        for size in (sizes[:1] if selector.requested_count else sizes)
    ]


def list_linear_term_sets(space: SearchSpace) -> list[list[Term]]:
    """Return the terms of a full ARX model of each order, with and without the dead times."""
    max_terms = min(space.row_count // _MIN_ROWS_PER_LINEAR_TERM, _MAX_LINEAR_TERMS)
    term_sets = [
        tuple(space.build_linear_terms(order, order + 1, is_delayed=is_delayed))
        for order in _LINEAR_ORDERS
        for is_delayed in ((False, True) if order <= MAX_DELAYED_LAGS else (False,))
        if order <= space.max_order
    ]
    return [
        list(terms)
        for terms in dict.fromkeys(term_sets)
        if len(terms) <= max_terms or terms == term_sets[0]
    ]


def list_first_order_term_sets(space: SearchSpace) -> list[list[Term]]:
    """Return the terms of a first-order model at each dead time that the estimate allows."""
    term_sets = (tuple(space.build_first_order_terms(delay)) for delay in _EXTRA_DELAYS)
    return [list(terms) for terms in dict.fromkeys(term_sets)]


def fit_term_sets(fold: Fold, term_sets: Sequence[list[Term]]) -> list[FoldResult]:
    """Fit each of `term_sets` one step ahead."""
    return [validate_candidate(_fit_terms(fold, terms), fold) for terms in term_sets]


def refine_term_sets(fold: Fold, term_sets: Sequence[list[Term]]) -> list[FoldResult]:
    """Fit each of `term_sets` to the free-run error."""
    return [refine_candidate(fold, _fit_terms(fold, terms))[0] for terms in term_sets]


def refine_candidate(fold: Fold, candidate: Candidate) -> list[FoldResult]:
    """Fit `candidate`, including its knots, to the free-run error. This is a single step."""
    refined, _ = fit_free_run(candidate._replace(knot_shifts={}), [fold.training], 15)
    return [validate_candidate(refined, fold)]


def extend_candidate(fold: Fold, candidate: Candidate, pool: Sequence[Term]) -> list[FoldResult]:
    """Run forward selection from `candidate`, with terms from `pool`."""
    steps = generate_forward_steps(candidate, fold.training, pool)
    return [validate_candidate(step, fold) for step in steps]


def extend_terms(fold: Fold, terms: list[Term], pool: Sequence[Term]) -> list[FoldResult]:
    """Run forward selection from `terms`, by the one-step error."""
    return extend_candidate(fold, _fit_terms(fold, terms), pool)


def refine_and_extend_terms(
    fold: Fold, terms: list[Term], pool: Sequence[Term]
) -> list[FoldResult]:
    """Run forward selection from `terms`, by the free-run error."""
    (result,) = refine_term_sets(fold, [terms])
    return extend_candidate(fold, result.candidate, pool)


def extend_wiener_candidate(
    fold: Fold, candidate: Candidate, space: SearchSpace
) -> list[FoldResult]:
    """Validate a Wiener `candidate`, and then each step of forward selection from it."""
    assert candidate.filter
    pool = build_wiener_pool(space, candidate.filter)
    steps = generate_forward_steps(candidate, fold.training, pool, _WIENER_STEP_SIZES)
    return [validate_candidate(step, fold) for step in (candidate, *steps)]


def eliminate_backward(fold: Fold, candidate: Candidate) -> list[FoldResult]:
    """Run backward elimination from `candidate`.

    The smallest result is first, so that the results of folds with different sizes align.
    """
    steps = generate_backward_steps(candidate, fold.training)
    return [validate_candidate(step, fold) for step in steps][::-1]


def _fit_terms(fold: Fold, terms: list[Term]) -> Candidate:
    """Return the one-step least-squares fit of `terms` on the training data of `fold`."""
    return fit_one_step(Candidate.from_terms(terms), fold.training)
