"""Replaying every recursive estimator on rows that neither the fit nor its tuning has seen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.estimators import list_adapt_choices
from sysid2c.estimators.options import Auto, Recursive
from sysid2c.estimators.rls import RLS
from sysid2c.families import build_runner
from sysid2c.families.shared.adaptation_modes import GAIN, OFFSET, find_gain_terms
from sysid2c.families.shared.fitting import FittedRegression
from sysid2c.families.shared.tuning import tune_estimator
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.options import FitOptions
from sysid2c.identify.problem import Problem
from sysid2c.identify.scoring import JointSegment, compute_rms
from sysid2c.logs.errors import LogError
from sysid2c.model.calls import Call
from sysid2c.model.formats import FORMATS
from sysid2c.model.plan import Plan
from sysid2c.model.spec import ModelSpec
from sysid2c.model.terms import CONSTANT
from sysid2c.reference.runner import Runner

GAIN_ERROR = 0.2  # the relative error in the gain from which settling is timed
SETTLING_FRACTION = 0.1  # of the prediction error that GAIN_ERROR causes in a frozen model
_MIN_ROWS = 60
_MAX_REPLAYED_ROWS = 200_000
_MIN_SETTLING_WINDOW = 30  # samples
_MIN_SETTLING_ROWS = 20_000  # a shorter log is replayed repeatedly


class TrialErrors(NamedTuple):
    """The errors of one output in the replay of one estimator."""

    tracking_rmse: float  # one step ahead, while learning
    free_run_rmse: float  # with the final coefficients
    settling_samples: int | None  # None if it did not settle


class EstimatorTrial(NamedTuple):
    """The replay of one estimator."""

    adapt: str  # what follows --adapt on a command line
    plan: Plan
    errors: list[TrialErrors]  # for each output


class EstimatorTrials(NamedTuple):
    """The replays of all estimators, that of the frozen model first."""

    trials: list[EstimatorTrial]
    term_count: int
    fitted_rows: int
    replayed_rows: int
    notes: list[str]


def find_comparison_split(dataset: Dataset) -> int:
    """Return the first row to replay: the middle one. Raise LogError if `dataset` is too short."""
    if dataset.row_count < _MIN_ROWS:
        raise LogError(f"Comparing needs {_MIN_ROWS} rows, and the log has {dataset.row_count}.")
    return dataset.row_count // 2


def compare_single_output[P: Problem, O: FitOptions](
    estimate: Callable[[P, O], FittedRegression],
    problem: P,
    options: O,
    prepare: Callable[[P, O], P] | None = None,
) -> EstimatorTrials:
    """Fit the first half of `problem` with `estimate`, and replay each estimator on the second.

    `prepare`, if given, is applied to the problem of the first half.
    """
    training = problem.head(find_comparison_split(problem.dataset))
    training = prepare(training, options) if prepare else training
    model = estimate(training, options)
    return run_estimator_trials(
        [model],
        [problem.dataset],
        notes=[*training.notes, *model.spec.notes],
        refit=lambda estimator: [estimate(training, replace(options, adapt=estimator))],
        join=lambda specs: specs[0],
    )


def run_estimator_trials(
    models: Sequence[FittedRegression],
    datasets: Sequence[Dataset],
    *,
    notes: list[str],
    refit: Callable[[Recursive], Sequence[FittedRegression]],
    join: Callable[[list[Any]], ModelSpec],
) -> EstimatorTrials:
    """Tune each estimator for `models`, and replay it on the second half of `datasets`.

    Parameters
    ----------
    models
        The frozen submodel of each output, fitted on the first half.
    datasets
        All rows, for each output.
    notes
        The notes of the fit. One is added for each estimator that cannot be used.
    refit
        Fits the submodels again, with the noise terms that an estimator adds.
    join
        Combines a specification for each output into that of the whole model.
    """
    split_row = find_comparison_split(datasets[0])
    trials = [_run_trial("none", join([m.spec for m in models]), models, datasets, split_row)]
    for name, estimator in _list_estimators(models):
        try:
            fitted = models
            if isinstance(estimator, Recursive) and estimator.needs_noise_terms:
                fitted = models if models[0].noise_name else refit(estimator)
            specs = [m.spec.with_output(adaptation=tune_estimator(m, estimator)[0]) for m in fitted]
            trials.append(_run_trial(name, join(specs), fitted, datasets, split_row))
        except (ModelError, LogError) as error:
            notes = [*notes, f"{name} is left out. {error}"]
    term_count = sum(len(model.terms) for model in models)
    replayed_rows = min(datasets[0].row_count - split_row, _MAX_REPLAYED_ROWS)
    return EstimatorTrials(trials, term_count, split_row, replayed_rows, notes)


def _list_estimators(models: Sequence[FittedRegression]) -> Iterator[tuple[str, Recursive | Auto]]:
    """Yield each estimator that suits all of `models`, after its arguments to --adapt."""
    is_fixed_point = FORMATS[models[0].spec.precision].is_fixed
    yield "auto", Auto()
    for name, create_estimator in list_adapt_choices().items():
        estimator = create_estimator()
        if is_fixed_point and not estimator.supports_fixed_point:
            continue
        yield name, estimator
        if estimator != RLS():
            continue
        if not models[0].noise_name and any(model.compute_feedback() for model in models):
            yield f"{name} --output-error", RLS(output_error=True)
        if all(map(find_gain_terms, models)):
            has_offset = all(CONSTANT in model.terms for model in models)
            only = f"{GAIN},{OFFSET}" if has_offset else GAIN
            yield f"{name} --adapt-only {only}", RLS(only=only)


def _run_trial(
    name: str,
    spec: ModelSpec,
    models: Sequence[FittedRegression],
    datasets: Sequence[Dataset],
    start: int,
) -> EstimatorTrial:
    """Replay `spec`, whose submodels are `models`, from row `start` on."""
    segment = JointSegment(spec, datasets, start, start + _MAX_REPLAYED_ROWS)
    learner, frozen = build_runner(spec), build_runner(spec.without_adaptation())
    call = Call.UPDATE if spec.output.adaptation else Call.OBSERVE

    def compute_errors(runner: Runner, call: Call, pass_count: int = 1) -> list[FloatArray]:
        passes = np.hstack([segment.compute_errors(runner, call) for _ in range(pass_count)])
        return [errors[~np.isnan(errors)] for errors in passes]

    tracking_errors = compute_errors(learner, call)
    if not all(map(len, tracking_errors)):
        raise LogError("The second half of the log has no row with its output and its history.")
    free_run_errors = compute_errors(frozen.copy_initialized(learner.theta), Call.SIMULATE)

    # The replay is repeated from a wrong gain. The difference is what remains of that error.
    thetas = [submodel.coefficients.astype(np.float64) for submodel in learner.plan.submodels]
    for model, theta in zip(models, thetas, strict=True):
        theta[list(find_gain_terms(model) or range(len(theta)))] *= 1 - GAIN_ERROR
    perturbed = np.concatenate(thetas)
    pass_count = -(-_MIN_SETTLING_ROWS // len(segment.y))
    remaining = map(
        np.subtract,
        compute_errors(learner.copy_initialized(perturbed), call, pass_count),
        compute_errors(learner.copy_initialized(), call, pass_count),
        strict=True,
    )
    uncorrected = map(
        np.subtract,
        compute_errors(frozen.copy_initialized(perturbed), Call.OBSERVE),
        compute_errors(frozen.copy_initialized(), Call.OBSERVE),
        strict=True,
    )
    settling_samples = [
        _find_settling_time(errors, np.tile(reference, pass_count))
        for errors, reference in zip(remaining, uncorrected, strict=True)
    ]
    columns = map(compute_rms, tracking_errors), map(compute_rms, free_run_errors), settling_samples
    return EstimatorTrial(name, learner.plan, list(map(TrialErrors, *columns, strict=True)))


def _find_settling_time(errors: FloatArray, reference: FloatArray) -> int | None:
    """Return the first sample from which `errors` stay small beside `reference`, or None.

    The window that is tested from sample k is k + _MIN_SETTLING_WINDOW samples long.
    """
    starts = np.arange(max((len(errors) - _MIN_SETTLING_WINDOW) // 2, 0))
    stops = 2 * starts + _MIN_SETTLING_WINDOW

    def compute_window_energies(values: FloatArray) -> FloatArray:
        # Summed from the end, so that large early errors do not round away the later ones.
        tail_sums = np.r_[np.cumsum(values[::-1] ** 2)[::-1], 0]
        return np.asarray(tail_sums[starts] - tail_sums[stops])

    limits = SETTLING_FRACTION**2 * compute_window_energies(reference)
    settled = np.flatnonzero(compute_window_energies(errors) < limits)
    return int(settled[0]) if len(settled) else None
