"""The steps that every fit of one output shares: estimate, validate, and tune the estimator."""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from sysid2c.common.errors import ModelError
from sysid2c.estimators.options import Auto, Recursive
from sysid2c.families import build_plan
from sysid2c.families.shared.fitting import FitResult, FittedModel, FittedRegression
from sysid2c.families.shared.tuning import tune_estimator
from sysid2c.identify.options import FitOptions
from sysid2c.identify.problem import Problem
from sysid2c.logs.errors import LogError
from sysid2c.model.spec import Score
lazy from sysid2c.identify.parallel import run_concurrently

HELD_OUT_FRACTION = 0.2
MIN_ROWS_TO_VALIDATE = 50


def run_fit_pipeline[P: Problem, O: FitOptions](
    estimate: Callable[[P, O], FittedModel], problem: P, options: O, *, is_slow: bool = False
) -> FitResult:
    """Fit `problem` with `estimate`, score the model, and tune its online estimator.

    Parameters
    ----------
    estimate
        The family's estimation. It is called on all rows, and again without the last
        fifth for the held-out score. If it returns a FittedRegression, the estimator that
        `options.adapt` requests is tuned by replaying the log.
    problem
        The problem to fit.
    options
        The options of the fit.
    is_slow
        Whether `estimate` takes long enough for its two calls to run concurrently.
    """
    model, held_out = _estimate_with_held_out_score(estimate, problem, options, is_slow)
    unscored, (model, notes) = model, model.finalize(problem, options)
    if options.validate and options.has_output:
        model = _add_scores(model, held_out, problem, options)
        notes += model.describe_quality(problem.dataset, options)
    spec, estimator = model.spec, options.online_estimator
    if isinstance(unscored, FittedRegression) and isinstance(estimator, Recursive | Auto):
        adaptation, tuning_notes = tune_estimator(unscored, estimator)
        spec = spec.with_output(adaptation=adaptation)
        notes += tuning_notes
    spec = msgspec.structs.replace(
        spec,
        notes=(*problem.notes, *spec.notes, *notes),
        sample_time=problem.sample_time,
        selection=problem.selection,
    )
    build_plan(spec)  # raises for a model that its precision cannot represent
    return FitResult(spec, model.descent_path)


def mark_as_separate(score: Score | None) -> Score:
    """Mark `score` as that of the validation logs. Raise LogError if they gave none."""
    if score is None:
        raise LogError("The log to validate on has no row with its output and its history.")
    return msgspec.structs.replace(score, separate=True)


def _estimate_with_held_out_score[P: Problem, O: FitOptions](
    estimate: Callable[[P, O], FittedModel], problem: P, options: O, is_slow: bool
) -> tuple[FittedModel, Score | None]:
    """Return the model of all rows, and the held-out score if `options` ask for one."""
    problem.check_output_varies()
    if not (options.validate and options.has_output) or options.validation_logs:
        return estimate(problem, options), None
    if not is_slow:
        return estimate(problem, options), _compute_held_out_score(estimate, problem, options)
    return run_concurrently(
        lambda progress: estimate(problem, replace(options, progress=progress)),
        lambda progress: _compute_held_out_score(
            estimate, problem, replace(options, progress=progress)
        ),
        options.progress,
        problem.dataset.row_count,
        is_serial=options.has_resource_limits,
    )


def _compute_held_out_score[P: Problem, O: FitOptions](
    estimate: Callable[[P, O], FittedModel], problem: P, options: O
) -> Score | None:
    """Repeat the whole estimation without the last rows, and score that model on them."""
    dataset = problem.dataset
    if dataset.row_count < MIN_ROWS_TO_VALIDATE:
        return None
    split_row = dataset.find_split_row(1 - HELD_OUT_FRACTION)
    try:
        model = estimate(problem.head(split_row), options)
        return model.compute_score(dataset, split_row, dataset.compute_output_mean(split_row))
    except LogError, ModelError:  # the first rows are too few for this structure
        return None


def _add_scores(
    model: FittedModel, held_out: Score | None, problem: Problem, options: FitOptions
) -> FittedModel:
    """Add the score on the fitted rows, and `held_out` or the score on the validation logs."""
    spec, dataset = model.spec, model.dataset
    fitted = spec.output.fitted or model.compute_score(dataset, 0, dataset.compute_output_mean())
    if options.validation_logs:
        required = {*spec.used_signals, spec.output.signal.name}
        validation = problem.dataset.with_logs(options.validation_logs, required)
        mean = problem.dataset.compute_output_mean()
        held_out = mark_as_separate(model.compute_score(validation, 0, mean))
    return replace(model, spec=spec.with_output(fitted=fitted, held_out=held_out))
