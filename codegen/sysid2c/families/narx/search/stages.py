"""The stages of the structure search. Each starts from the best results of the earlier ones."""

import math
import time
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cached_property
from typing import Any

from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.problem import NarxProblem
from sysid2c.families.narx.search import strategies
from sysid2c.families.narx.search.candidate import Candidate
from sysid2c.families.narx.search.folds import DataSplitter, Fold, subsample_dataset
from sysid2c.families.narx.search.ranking import (
    Evaluation,
    FoldResult,
    Strategy,
    score_evaluation,
    select_simplest,
)
from sysid2c.families.narx.search.space import SearchSpace
from sysid2c.families.narx.search.wiener import MAX_BLOCK_ORDER, fit_best_seed, select_seeds
from sysid2c.identify.parallel import TaskRunner
from sysid2c.identify.scoring import compute_rms
from sysid2c.logs.errors import LogError

_MAX_SEARCH_ROWS = 20_000  # the selected model is then fitted on all rows
_MIN_SEARCH_ROWS = 2000  # a time budget reduces the rows no further
_MAX_SEED_ROWS = 4000
_MAX_REFINED_ORDER = 12
_MAX_SPLIT_ORDER = 6  # of a linear model whose poles are split to seed Wiener candidates
_RELATIVE_RMSE_FLOOR = 1e-5  # relative to the output's RMS value
_START_RMSE_RATIO = 1.14  # forward selection starts from the smallest model within this ratio


class Stage(Enum):
    """A stage of the search. Its value is the name that notes and the manual show."""

    POLYNOMIAL = "polynomials"
    LINEAR = "linear"
    REFINEMENT = "refining"
    ONE_STEP_FORWARD = "curves"
    FREE_RUN_FORWARD = "growing"
    WIENER = "filters"


# The nominal seconds per million rows that a stage is charged against a time budget. They are not
# measured at run time, so that the same budget gives the same model.
_STAGE_COSTS = {
    Stage.POLYNOMIAL: 60,
    Stage.LINEAR: 20,
    Stage.REFINEMENT: 40,
    Stage.ONE_STEP_FORWARD: 80,
    Stage.FREE_RUN_FORWARD: 170,
    Stage.WIENER: 110,
}
_OVERHEAD_ROWS = 1000  # a stage's constant cost, as an equivalent number of rows


class StructureSearch:
    """Generates and cross-validates candidates. Each stage appends to `evaluations`."""

    def __init__(
        self, problem: NarxProblem, options: NarxOptions, time_budget: float | None
    ) -> None:
        self._options, self._start_time = options, time.monotonic()
        self._run_tasks: TaskRunner
        self._time_budget = time_budget or math.inf
        budget_rows = self._time_budget * 1e6 / sum(_STAGE_COSTS.values()) - _OVERHEAD_ROWS
        max_rows = int(min(max(budget_rows, _MIN_SEARCH_ROWS), _MAX_SEARCH_ROWS))
        dataset = subsample_dataset(problem.dataset, max_rows)
        self.space = space = SearchSpace(problem.with_changes(dataset=dataset), options)
        self._structures = list(dict.fromkeys(strategies.generate_structure_grid(space, options)))
        self.warmup_length = max(space.max_pool_lag, *(each.max_lag for each in self._structures))
        self._splitter = DataSplitter(
            dataset, space.inputs, space.hidden_signal, self.warmup_length, space.is_step_test
        )
        if not len(self._splitter.scored_rows):
            raise LogError("No row of the log has its output and its inputs.")
        # In a step test, a fold that holds out the step would have no excitation.
        self._block_edges, self.folds = self._splitter.build_folds(
            cross_validates=not space.is_step_test
        )
        self.evaluations: list[Evaluation] = []
        self.skipped_stages: list[Stage] = []
        # With no input, every free run decays to a constant. In closed loop the input is correlated
        # with the noise, and a free run would reward a model that inverts the controller.
        if not space.inputs or problem.feedback.controlled:
            self.folds = [fold._replace(is_free_run=False) for fold in self.folds]

    @property
    def full_fold(self) -> Fold:
        """The fold that trains and validates on all searched rows."""
        return self.folds[-1]

    @cached_property
    def mse_floor(self) -> float:
        """The MSE below which differences between candidates are only rounding error."""
        dataset = self.space.dataset
        return (
            _RELATIVE_RMSE_FLOOR * compute_rms(dataset.scaled[-1][~dataset.missing[-1]])
        ) ** 2 + 1e-300

    def run_stages(self, run_tasks: TaskRunner, report_progress: Callable[[float], None]) -> None:
        """Run each applicable stage that the time budget allows. The first always runs.

        `report_progress` receives the completed fraction of the work.
        """
        space, self._run_tasks = self.space, run_tasks
        all_stages: list[tuple[Stage, bool, Callable[[], None]]] = [
            (Stage.POLYNOMIAL, True, self._run_frols),
            (Stage.LINEAR, space.is_extended, self._fit_linear_models),
            (Stage.REFINEMENT, space.allows_refinement, self._refine_linear_models),
            (Stage.ONE_STEP_FORWARD, space.is_extended and space.degree > 1, self._extend_one_step),
            (Stage.FREE_RUN_FORWARD, space.allows_refinement, self._extend_free_run),
            (Stage.WIENER, space.allows_filter, self._fit_wiener_models),
        ]
        stages = {stage: run_stage for stage, is_enabled, run_stage in all_stages if is_enabled}
        completed_cost, total_cost = 0, sum(_STAGE_COSTS[stage] for stage in stages)
        remaining_budget = self._time_budget
        for stage, run_stage in stages.items():
            report_progress(completed_cost / total_cost)
            remaining_budget -= (
                _STAGE_COSTS[stage] * (space.dataset.row_count + _OVERHEAD_ROWS) / 1e6
            )
            is_over_budget = (
                remaining_budget < -0.5 * self._time_budget
                or time.monotonic() - self._start_time > self._time_budget
            )
            if self.evaluations and is_over_budget:
                self.skipped_stages.append(stage)
            else:
                run_stage()
            completed_cost += _STAGE_COSTS[stage]
        report_progress(1.0)

    def compute_score(self, evaluation: Evaluation) -> float:
        """Return the score of `evaluation`. Lower is better."""
        return score_evaluation(evaluation, self.full_fold.training.scored_count, self.mse_floor)

    def add_reduced_candidates(self, run_tasks: TaskRunner) -> None:
        """Add smaller versions of the best candidate of each filter order, to meet a term limit."""
        self._run_tasks = run_tasks
        best = min(self.evaluations, key=self.compute_score).candidate
        for order in range(1, best.filter_order):
            self._fit_wiener_models(order)
        if self.full_fold.is_free_run:
            groups = [
                [each for each in self.evaluations if each.candidate.filter_order == order]
                for order in range(MAX_BLOCK_ORDER + 1)
            ]
            for start in [min(group, key=self.compute_score) for group in groups if group]:
                self._run_strategy(Strategy.BACKWARD, strategies.eliminate_backward, start=start)

    def _run_frols(self) -> None:
        """Evaluate every polynomial structure. Raise the first one's error if all of them fail."""
        arguments = self._options.copy_for_workers(), self._block_edges, self.folds
        outcomes = self._run_tasks(
            [(strategies.evaluate_structure, self.space, s, *arguments) for s in self._structures]
        )
        for outcome in outcomes:
            self.evaluations += outcome if isinstance(outcome, list) else []
        if not self.evaluations:
            raise outcomes[0]

    def _fit_linear_models(self) -> None:
        term_sets = strategies.list_linear_term_sets(self.space)
        self._run_strategy(Strategy.LINEAR, strategies.fit_term_sets, term_sets)

    def _refine_linear_models(self) -> None:
        for start in self._get_evaluations(Strategy.LINEAR):
            if self.space.get_output_order(start.candidate.terms) <= _MAX_REFINED_ORDER:
                self._run_strategy(
                    Strategy.REFINED_LINEAR, strategies.refine_candidate, start=start
                )
        term_sets = strategies.list_first_order_term_sets(self.space)
        self._run_strategy(Strategy.FIRST_ORDER, strategies.refine_term_sets, term_sets)

    def _extend_one_step(self) -> None:
        """Add nonlinear terms by the one-step error, then refine each strategy's best model."""
        space, pool = self.space, self.space.term_pool
        start = select_simplest(self._get_evaluations(Strategy.LINEAR), _START_RMSE_RATIO)
        terms = space.build_linear_terms(1, 0, is_delayed=False)
        self._run_strategy(Strategy.FORWARD_FROM_MINIMAL, strategies.extend_terms, terms, pool)
        self._run_strategy(
            Strategy.FORWARD_FROM_LINEAR, strategies.extend_candidate, pool, start=start
        )
        if not space.allows_refinement:
            return
        for source in (Strategy.FROLS, Strategy.FORWARD_FROM_MINIMAL, Strategy.FORWARD_FROM_LINEAR):
            if evaluations := self._get_evaluations(source):
                best = min(evaluations, key=self.compute_score)
                self._run_strategy(
                    Strategy.REFINED_NONLINEAR, strategies.refine_candidate, start=best
                )

    def _extend_free_run(self) -> None:
        """Add terms by the free-run error, to a refined linear model and to a first-order one."""
        pool, strategy = self.space.term_pool, Strategy.FREE_RUN_FORWARD
        start = select_simplest(self._get_evaluations(Strategy.REFINED_LINEAR), _START_RMSE_RATIO)
        self._run_strategy(strategy, strategies.extend_candidate, pool, start=start)
        terms = self.space.build_first_order_terms(extra_delay=1)
        self._run_strategy(strategy, strategies.refine_and_extend_terms, terms, pool)

    def _fit_wiener_models(self, filter_order: int | None = None) -> None:
        """Evaluate Wiener candidates whose filter has `filter_order`, or any order if None."""
        best_by_order: dict[int, Candidate] = {}
        for each in sorted(self._get_evaluations(Strategy.REFINED_LINEAR), key=self.compute_score):
            order = self.space.get_output_order(each.candidate.terms)
            best_by_order.setdefault(order, each.candidate)
        linear_models = [each for order, each in best_by_order.items() if order <= _MAX_SPLIT_ORDER]
        scored_rows, data = self._splitter.scored_rows, self.full_fold.training
        if len(scored_rows) > _MAX_SEED_ROWS:
            data = self._splitter.build_data([(0, int(scored_rows[_MAX_SEED_ROWS]))])
        if seeds := select_seeds(self.space, data, linear_models, filter_order):
            starts = self._run_tasks([(fit_best_seed, f.training, seeds) for f in self.folds[:-1]])
            # A fold may have found a lower minimum than the seeds converge to on all rows.
            starts.append(fit_best_seed(self.full_fold.training, starts + seeds[:1]))
            tasks = [
                (strategies.extend_wiener_candidate, fold, start, self.space)
                for fold, start in zip(self.folds, starts, strict=True)
            ]
            self._add_evaluations(Strategy.WIENER, self._run_tasks(tasks))

    def _run_strategy(
        self,
        strategy: Strategy,
        function: Callable[..., list[FoldResult]],
        *arguments: Any,
        start: Evaluation | None = None,
    ) -> None:
        """Call `function(fold, *arguments)` for each fold, and record the results as `strategy`.

        If `start` is given, the fold's candidate from that evaluation precedes `arguments`.
        """
        tasks = [
            (function, fold, *([start.results[index].candidate] if start else []), *arguments)
            for index, fold in enumerate(self.folds)
        ]
        self._add_evaluations(strategy, self._run_tasks(tasks))

    def _add_evaluations(
        self, strategy: Strategy, results_by_fold: Sequence[Sequence[FoldResult]]
    ) -> None:
        """Append an evaluation for each step of `strategy` that every fold completed."""
        steps = zip(*results_by_fold, strict=False)
        self.evaluations += [Evaluation(strategy, results) for results in steps]

    def _get_evaluations(self, strategy: Strategy) -> list[Evaluation]:
        return [evaluation for evaluation in self.evaluations if evaluation.strategy is strategy]
