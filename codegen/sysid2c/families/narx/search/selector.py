"""Model selection: run the search, select its best candidate, and refit it on all rows."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import TooFewTermsError
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.problem import NarxProblem
from sysid2c.families.narx.search.candidate import Candidate
from sysid2c.families.narx.search.conversion import (
    add_hidden_signal,
    apply_knot_shifts,
    convert_to_cascade,
)
from sysid2c.families.narx.search.finalists import (
    NEGLIGIBLE_MSE_RATIO,
    SIGNIFICANT_MSE_RATIO,
    FinalistRanker,
)
from sysid2c.families.narx.search.folds import BLOCK_COUNT, DataSplitter
from sysid2c.families.narx.search.refinement import compute_standard_errors, fit_free_run
from sysid2c.families.narx.search.space import create_hidden_signal
from sysid2c.families.narx.search.stages import StructureSearch
from sysid2c.families.narx.search.step_models import fit_step_model
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.inputs.closed_loop import PREDICTION_ERROR_METHOD, fit_linear_plants
from sysid2c.identify.least_squares import Solution, build_known_solution, fit_least_squares
from sysid2c.identify.parallel import limit_blas_threads, open_worker_pool
from sysid2c.model.calls import Call
from sysid2c.model.formats import FORMATS
from sysid2c.model.terms import Term

FREE_RUN_METHOD = "least squares on the free-run error"
_MAX_CLOSED_LOOP_MSE = 0.5  # of an acceptable free run, as a fraction of the output's variance
_MAX_ATTEMPTS = 4
_MAX_ITERATIONS = 100
_FRONT_RMSE_RATIO = 0.99  # a larger model joins the Pareto front below this ratio of RMSEs


class ModelSelector:
    """Runs one structure search, and selects models from its results.

    The results serve any limit on the terms, and any dataset with the same signals.
    """

    def __init__(
        self, problem: NarxProblem, options: NarxOptions, time_budget: float | None, task_name: str
    ) -> None:
        self._options = options
        self._start_workers = partial(
            open_worker_pool, options.jobs, options.scheduler, problem.dataset.row_count
        )
        report_progress = partial(options.progress or (lambda *_: None), task_name)
        with self._start_workers() as run_tasks:
            self._search = StructureSearch(problem, options, time_budget)
            self._search.run_stages(run_tasks, report_progress)
        self._evaluations = self._search.evaluations
        self._ranker = FinalistRanker(self._search, options.precision)
        self._initial_count = len(self._evaluations)  # before any reduced candidates are added

    def select(self, problem: NarxProblem, term_limit: int | None) -> NarxProblem:
        """Return `problem` with the best model within `term_limit`: its terms and their solver."""
        space, ranker = self._search.space, self._ranker
        with limit_blas_threads():
            count, max_terms = self._initial_count, term_limit or math.inf
            if ranker.get_pruned(ranker.select_best(count, math.inf)).term_count > max_terms:
                if len(self._evaluations) == self._initial_count:
                    with self._start_workers() as run_tasks:
                        self._search.add_reduced_candidates(run_tasks)
                count = len(self._evaluations)
            selected, mse = self._fit_best(problem, count, max_terms)
            if space.fits_closed_loop:
                selected = self._refit_closed_loop(selected, max_terms)
            if space.fits_step_model:
                selected = self._refit_step_test(selected, mse, max_terms)
        return selected.with_changes(
            pareto_front=self._compute_pareto_front(), notes=[*selected.notes, *self._list_notes()]
        )

    def _fit_best(
        self, problem: NarxProblem, count: int, max_terms: float
    ) -> tuple[NarxProblem, float]:
        """Fit the best of the first `count` evaluations on all rows. Return it with its MSE.

        The search sees only part of a long log, so a candidate can still fail here. The next best
        ones are then tried.
        """
        ranker, attempts = self._ranker, dict[int, tuple[NarxProblem, float]]()
        for _ in range(_MAX_ATTEMPTS):
            try:
                index = ranker.select_best(count, max_terms, excluded=attempts)
            except TooFewTermsError:
                if not attempts:
                    raise
                break
            fitted, candidate = self._fit_all_rows(problem, ranker.get_pruned(index))
            mse = ranker.compute_reference_mse(candidate, fitted.dataset, "float64")
            attempts[index] = fitted, mse
            if not ranker.has_failed(mse, self._evaluations[index].full_mse):
                break
        first, best = next(iter(attempts.values())), min(attempts.values(), key=itemgetter(1))
        return best if SIGNIFICANT_MSE_RATIO * best[1] < first[1] else first

    def _refit_step_test(
        self, problem: NarxProblem, search_mse: float, max_terms: float
    ) -> NarxProblem:
        """Return `problem` with a low-order step model, unless `search_mse` is clearly lower."""
        space, mse_floor = self._search.space, self._search.mse_floor
        model = fit_step_model(problem.dataset, list(space.dead_times), space.hidden_signal)
        if not model:
            return problem
        candidate, dataset, mse = self._select_realization(model.candidate, problem, max_terms)
        is_dominated = (
            len(problem.terms) < candidate.term_count
            and search_mse <= NEGLIGIBLE_MSE_RATIO * mse + mse_floor
        )
        # An integrator keeps the error of its first sample, which is no fault of the structure.
        has_failed = (
            self._ranker.has_failed(mse, search_mse)
            or model.mse > SIGNIFICANT_MSE_RATIO * search_mse + mse_floor
        )
        if is_dominated or has_failed or candidate.term_count > max_terms:
            return problem
        standard_errors = compute_standard_errors(candidate, [model.data])
        return _attach_solution(problem, candidate, dataset, standard_errors, FREE_RUN_METHOD)

    def _refit_closed_loop(self, problem: NarxProblem, max_terms: float) -> NarxProblem:
        """Return `problem` with the best small linear plant that predicts as well as its terms.

        A stable plant must also track the log in free run, if any of the alternatives does.
        """
        plants = fit_linear_plants(problem, self._search.space.dead_times)
        max_mse, attempts = _MAX_CLOSED_LOOP_MSE * np.nanvar(problem.dataset.scaled[-1]), []
        for plant in (plant for plant in plants if len(plant.terms) <= max_terms):
            candidate, dataset, mse = self._select_realization(
                Candidate(plant.terms, plant.theta), problem, max_terms
            )
            standard_errors = (
                np.full(len(candidate.terms), np.nan) if candidate.filter else plant.standard_errors
            )
            attempts.append(
                _attach_solution(
                    problem, candidate, dataset, standard_errors, PREDICTION_ERROR_METHOD
                )
            )
            if mse < max_mse or (len(attempts) == 1 and not plant.is_stable(problem.dataset)):
                return attempts[-1]
        return attempts[0] if attempts else problem

    def _select_realization(
        self, candidate: Candidate, problem: NarxProblem, max_terms: float
    ) -> tuple[Candidate, Dataset, float]:
        """Return the linear `candidate`, or its cascade form if that simulates clearly better.

        The result includes the dataset with any hidden signal, and the free-run MSE.
        """
        space, is_fixed_point = self._search.space, FORMATS[self._options.precision].is_fixed
        precision = "float64" if is_fixed_point else self._options.precision
        simulate = partial(
            self._ranker.compute_reference_mse, precision=precision, call=Call.SIMULATE
        )
        direct_mse = simulate(candidate, problem.dataset)
        direct_form = candidate, problem.dataset, direct_mse
        if is_fixed_point or problem.is_submodel:  # neither supports a hidden filter
            return direct_form
        cascade = convert_to_cascade(candidate, problem.dataset, space.hidden_signal.name)
        if not cascade or cascade.term_count > max_terms:
            return direct_form
        dataset = add_hidden_signal(cascade, problem.dataset, space, self._search.warmup_length)
        mse = simulate(cascade, dataset)
        return (cascade, dataset, mse) if SIGNIFICANT_MSE_RATIO * mse < direct_mse else direct_form

    def _list_notes(self) -> Iterator[str]:
        """Yield a note for each way in which the search was restricted."""
        space = self._search.space
        if names := [stage.value for stage in self._search.skipped_stages]:
            yield f"To meet the time budget, the search skipped these stages: {', '.join(names)}."
        if space.is_extended and len(space.dead_times) < len(space.inputs):
            yield (
                "Nonlinear functions and products were tried only for the "
                f"{len(space.dead_times)} leading inputs."
            )

    def _compute_pareto_front(self) -> tuple[tuple[int, float], ...]:
        """Return each term count that lowers the validation RMSE, with that RMSE in user units."""
        scale, front = self._search.space.dataset.signals[-1].scale, dict[int, float]()
        for term_count, rmse in sorted(
            (evaluation.candidate.term_count, evaluation.validation_rmse * scale)
            for evaluation in self._evaluations[: self._initial_count]
        ):
            if rmse < _FRONT_RMSE_RATIO * min(front.values(), default=math.inf):
                front[term_count] = float(f"{rmse:.4g}")
        return tuple(front.items())

    def _fit_all_rows(
        self, problem: NarxProblem, candidate: Candidate
    ) -> tuple[NarxProblem, Candidate]:
        """Refit `candidate` on all rows. Return `problem` with that model, and the candidate."""
        space, warmup_length = self._search.space, self._search.warmup_length
        standard_errors = None
        if candidate.is_refined:
            splitter = DataSplitter(
                problem.dataset,
                space.inputs,
                space.hidden_signal,
                warmup_length,
                space.is_step_test,
            )
            chunks = splitter.build_chunks(1 if len(self._search.folds) == 1 else BLOCK_COUNT)
            candidate = apply_knot_shifts(fit_free_run(candidate, chunks, 6)[0], chunks[0])
            standard_errors = compute_standard_errors(candidate, chunks)
        else:
            theta = fit_least_squares(problem.dataset, candidate.terms).theta
            candidate = candidate._replace(theta=theta)
        unrounded = candidate
        if self._options.precision == "float32" and space.selects_estimator:
            candidate = self._ranker.round_to_float32(candidate)[0]
        if candidate is unrounded and not candidate.is_refined:
            return problem.with_changes(terms=list(candidate.terms)), candidate
        dataset = add_hidden_signal(candidate, problem.dataset, space, warmup_length)
        estimator_name = FREE_RUN_METHOD if candidate.is_refined else None
        return _attach_solution(
            problem, candidate, dataset, standard_errors, estimator_name
        ), candidate


def _attach_solution(
    problem: NarxProblem,
    candidate: Candidate,
    dataset: Dataset,
    standard_errors: FloatArray | None,
    estimator_name: str | None,
) -> NarxProblem:
    """Return `problem` with the terms of `candidate`, and a solver that returns its coefficients.

    `dataset` contains any hidden signal, and `estimator_name` is shown to the user.
    """
    return problem.with_changes(
        dataset=dataset,
        terms=list(candidate.terms),
        solver=partial(build_known_solution, candidate.theta, standard_errors),
        estimator_name=estimator_name,
    )


def refit_by_free_run(dataset: Dataset, terms: Sequence[Term], initial: Solution) -> Solution:
    """Return the solution for `terms` that minimizes the free-run error, starting at `initial`."""
    lags = dataset.collect_lags(terms)
    inputs = sorted(lags.keys() - {dataset.output_index})
    warmup_length = max(map(max, lags.values()), default=0) + 1
    with limit_blas_threads():
        chunks = DataSplitter(
            dataset, inputs, create_hidden_signal(""), warmup_length, assumes_steady_start=False
        ).build_chunks(1)
        candidate, _ = fit_free_run(Candidate(tuple(terms), initial.theta), chunks, _MAX_ITERATIONS)
        standard_errors = compute_standard_errors(candidate, chunks)
        return initial.with_coefficients(candidate.theta)._replace(standard_errors=standard_errors)
