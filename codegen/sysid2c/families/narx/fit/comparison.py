"""Comparing the recursive estimators on a NARX model of one output or several."""

from collections.abc import Callable
from dataclasses import replace

from sysid2c.estimators.options import Recursive
from sysid2c.families.narx.fit.assembly import FittedNarx
from sysid2c.families.narx.fit.bounds import parse_bounds
from sysid2c.families.narx.fit.multi_output import (
    build_budgeted_tasks,
    collect_notes,
    drop_unused_coupling,
    fit_submodels,
    get_datasets,
    join_submodels,
)
from sysid2c.families.narx.fit.single_output import estimate_model, prepare_search
from sysid2c.families.narx.fit.submodels import MultiOutputProblem
from sysid2c.families.narx.options import EstimationOptions, NarxOptions
from sysid2c.families.narx.problem import NarxProblem
from sysid2c.families.shared.comparison import (
    EstimatorTrials,
    compare_single_output,
    find_comparison_split,
    run_estimator_trials,
)


def compare_estimators(
    problem: NarxProblem | MultiOutputProblem, options: NarxOptions
) -> EstimatorTrials:
    """Fit the first half of `problem`, and replay each estimator on the second."""
    if isinstance(problem, MultiOutputProblem):
        return _compare_multiple_outputs(problem, options)
    estimate = require_bounded_terms(estimate_model)
    return compare_single_output(estimate, problem, options, prepare_search)


def require_bounded_terms[O: EstimationOptions](
    estimate: Callable[[NarxProblem, O], FittedNarx],
) -> Callable[[NarxProblem, O], FittedNarx]:
    """Wrap `estimate` so that it raises ModelError if the model lacks a term that has a bound."""

    def estimate_and_check(problem: NarxProblem, options: O) -> FittedNarx:
        model = estimate(problem, options)
        parse_bounds(options.bounds, model.dataset, model.terms, strict=True)
        return model

    return estimate_and_check


def _compare_multiple_outputs(problem: MultiOutputProblem, options: NarxOptions) -> EstimatorTrials:
    """Choose the coupling on the first half, then replay all outputs together on the second."""
    tasks = build_budgeted_tasks(problem, replace(options, adapt=None))
    datasets = get_datasets(tasks)
    split_row = find_comparison_split(datasets[0])
    tasks = [task._replace(problem=task.problem.head(split_row)) for task in tasks]
    submodels = fit_submodels(tasks, {})[0]
    notes = collect_notes(
        join_submodels(tasks, submodels), submodels, problem.notes, is_validated=False
    )
    tasks = drop_unused_coupling(tasks, submodels)

    def estimate_submodels(estimator: Recursive | None) -> list[FittedNarx]:
        models = []
        for task in tasks:
            output_options = replace(task.options, adapt=estimator)
            prepared = prepare_search(task.build_delayed_problem(), output_options)
            models.append(require_bounded_terms(estimate_model)(prepared, output_options))
        return models

    return run_estimator_trials(
        estimate_submodels(None),
        datasets,
        notes=list(notes),
        refit=estimate_submodels,
        join=lambda specs: join_submodels(tasks, specs),
    )
