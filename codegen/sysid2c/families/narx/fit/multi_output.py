"""Fitting several outputs: deciding which of them read the others, and scoring them jointly."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec
import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.families import build_runner
from sysid2c.families.narx.fit.output_loops import bound_unstable_loops
from sysid2c.families.narx.fit.submodels import MultiOutputProblem, SubmodelTask
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.spec import NarxSpec, restore_output_lags
from sysid2c.families.shared.adaptation_modes import list_adapted_names
from sysid2c.families.shared.fitting import TOO_SHORT_NOTE, describe_baseline_failure
from sysid2c.families.shared.pipeline import (
    HELD_OUT_FRACTION,
    MIN_ROWS_TO_VALIDATE,
    mark_as_separate,
)
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.scoring import JointSegment, build_score, compute_rms
from sysid2c.logs.errors import LogError
from sysid2c.model.calls import Call
from sysid2c.model.spec import Score

_MAX_COMPARED_ROWS = 20_000
_ERROR_TOLERANCE = 1.03  # within this factor on the product of the outputs' RMSEs, fewer terms win
_ROUNDING_ERROR = 1e-5  # as a fraction of an output's scale

UncoupledModels = dict[int, NarxSpec]  # by output index: a submodel that reads no other output


def fit_multiple_outputs(problem: MultiOutputProblem, options: NarxOptions) -> NarxSpec:
    """Fit a model of all outputs of `problem`.

    The first rows alone decide which outputs may read the others, so that the held-out rows
    influence nothing.
    """
    tasks = build_budgeted_tasks(problem, options)
    datasets = get_datasets(tasks)
    split_row = datasets[0].find_split_row(1 - HELD_OUT_FRACTION)
    held_out: Sequence[Score | None] = [None] * len(tasks)
    uncoupled: UncoupledModels = {}
    needs_trial_fit = options.validate or any(task.is_coupling_optional() for task in tasks)
    if datasets[0].row_count >= MIN_ROWS_TO_VALIDATE and needs_trial_fit:
        with suppress(LogError, ModelError):  # the first rows are too few for this structure
            submodels, uncoupled = fit_submodels([_build_trial(t, split_row) for t in tasks], {})
            if options.validate:
                spec = join_submodels(tasks, submodels)
                held_out = _compute_scores(spec, tasks, datasets, split_row)
            tasks = drop_unused_coupling(tasks, submodels)
    submodels = fit_submodels(tasks, uncoupled)[0]
    spec = join_submodels(tasks, submodels)
    if options.validation_logs:
        required = spec.used_signals | {task.output.name for task in tasks}
        validation = [each.with_logs(options.validation_logs, required) for each in datasets]
        held_out = list(map(mark_as_separate, _compute_scores(spec, tasks, validation, 0)))
    if options.validate:
        scores = zip(spec.outputs, _compute_scores(spec, tasks, datasets, 0), held_out, strict=True)
        outputs = tuple(
            msgspec.structs.replace(output, fitted=fitted, held_out=unseen)
            for output, fitted, unseen in scores
        )
        spec = msgspec.structs.replace(spec, outputs=outputs)
    notes = collect_notes(spec, submodels, problem.notes, is_validated=bool(options.validate))
    if list_adapted_names(options.online_estimator):
        notes += tuple(
            f"{task.output.name}: none of its terms was selected to adapt, so all of them do."
            for task in tasks
            if not list_adapted_names(task.options.online_estimator)
        )
    return msgspec.structs.replace(spec, notes=notes)


def build_budgeted_tasks(problem: MultiOutputProblem, options: NarxOptions) -> list[SubmodelTask]:
    """Return a task for each output, with its share of any time budget."""
    if options.time_budget:  # each output is fitted about twice
        options = replace(options, time_budget=options.time_budget / (2 * len(problem.problems)))
    return problem.build_tasks(options)


def get_datasets(tasks: Sequence[SubmodelTask]) -> list[Dataset]:
    """Return the dataset of each of `tasks`."""
    return [task.problem.dataset for task in tasks]


def fit_submodels(
    tasks: Sequence[SubmodelTask], earlier: UncoupledModels
) -> tuple[list[NarxSpec], UncoupledModels]:
    """Return the best submodel for each of `tasks`, and the uncoupled alternatives that were tried.

    A search sees the other outputs measured, which favors coupling; the joint free run that decides
    here does not. An alternative in `earlier`, fitted on fewer rows, is refitted only if it wins.
    """
    submodels, uncoupled = [], {}
    for index, task in enumerate(tasks):
        is_optional = task.is_coupling_optional()
        try:
            submodels.append(task.fit())
        except LogError, ModelError:
            if not is_optional:
                raise
            submodels.append(task.without_coupling().fit())
        if is_optional and _is_coupled(submodels[-1], task):
            with suppress(LogError, ModelError):
                uncoupled[index] = earlier.get(index) or task.without_coupling().fit()
    for index in _select_uncoupled_outputs(tasks, submodels, uncoupled):
        is_outdated = index in earlier
        submodels[index] = (
            tasks[index].without_coupling().fit() if is_outdated else uncoupled[index]
        )
    return submodels, uncoupled


def drop_unused_coupling(
    tasks: Sequence[SubmodelTask], submodels: Sequence[NarxSpec]
) -> list[SubmodelTask]:
    """Remove the other outputs from each of `tasks` whose submodel chose not to read them."""
    return [
        task.without_coupling()
        if task.is_coupling_optional() and not _is_coupled(submodel, task)
        else task
        for task, submodel in zip(tasks, submodels, strict=True)
    ]


def join_submodels(tasks: Sequence[SubmodelTask], submodels: Sequence[NarxSpec]) -> NarxSpec:
    """Return the model whose outputs are those of `submodels`."""
    names = [task.output.name for task in tasks]
    outputs = [restore_output_lags(submodel, names) for submodel in submodels]
    bounded = bound_unstable_loops(outputs, tasks[0].problem.dataset.row_count)
    return msgspec.structs.replace(submodels[0], inputs=tasks[0].inputs, outputs=bounded)


def collect_notes(
    spec: NarxSpec, submodels: Sequence[NarxSpec], shared: list[str], *, is_validated: bool
) -> tuple[str, ...]:
    """Return the notes that all submodels have, and then each one's own under its output's name."""
    notes = shared + [
        note for note in submodels[0].notes if all(note in each.notes for each in submodels)
    ]
    for output, submodel in zip(spec.outputs, submodels, strict=True):
        output_notes = [note for note in submodel.notes if note not in notes]
        if is_validated and not output.held_out:
            output_notes.append(TOO_SHORT_NOTE)
        if spec.inputs:
            output_notes += describe_baseline_failure(output)
        if output.bounds and not submodel.output.bounds:
            output_notes.append(
                "Its loop with other outputs can diverge, so its free run is bounded."
            )
        notes += [f"{output.signal.name}: {note}" for note in output_notes]
    return tuple(dict.fromkeys(notes))


def _is_coupled(submodel: NarxSpec, task: SubmodelTask) -> bool:
    return not submodel.used_signals.isdisjoint(task.other_outputs)


def _build_trial(task: SubmodelTask, row_count: int) -> SubmodelTask:
    """Return `task` on its first rows, frozen unless its estimator adds the noise terms."""
    problem = task.problem.head(row_count).with_changes(requires_bounded_terms=False)
    options = task.options if task.options.has_noise_model else replace(task.options, adapt=None)
    # The terms that `only` names are no longer in the options, so their coupling is fixed here.
    return task._replace(
        problem=problem, options=options, requires_coupling=not task.is_coupling_optional()
    )


def _select_uncoupled_outputs(
    tasks: Sequence[SubmodelTask], submodels: Sequence[NarxSpec], uncoupled: UncoupledModels
) -> set[int]:
    """Return the indices of the outputs for which the model in `uncoupled` is the better one."""
    if not uncoupled:
        return set()
    # A linear loop has an uncoupled equivalent of a higher order, which simulates just as well.
    size_penalties = {
        index: np.log(_ERROR_TOLERANCE)
        * (1 if len(alternative.output.terms) > len(submodels[index].output.terms) else -1)
        for index, alternative in uncoupled.items()
    }

    def compute_cost(indices: set[int]) -> float:
        chosen = [uncoupled[i] if i in indices else each for i, each in enumerate(submodels)]
        spec = join_submodels(tasks, chosen)
        # With no input, every free run decays alike, and only the one-step error tells them apart.
        call = Call.SIMULATE if spec.inputs else Call.OBSERVE
        segment = JointSegment(spec, get_datasets(tasks), 0, _MAX_COMPARED_ROWS)
        rmses = [
            compute_rms(scored) + _ROUNDING_ERROR * task.output.scale
            for errors, task in zip(_compute_frozen_errors(spec, segment, call), tasks, strict=True)
            if len(scored := errors[~np.isnan(errors)])
        ]
        return float(np.log(rmses).sum() + sum(size_penalties[index] for index in indices))

    # Uncoupling all at once is tried too, since a loop may have to be opened in several places.
    min_cost, best = min(
        ((compute_cost(indices), indices) for indices in (set(uncoupled), set())),
        key=lambda pair: pair[0],
    )
    for index in uncoupled if len(uncoupled) > 1 else ():
        if (cost := compute_cost(best ^ {index})) < min_cost:
            min_cost, best = cost, best ^ {index}
    return best


def _compute_frozen_errors(spec: NarxSpec, segment: JointSegment, call: Call) -> list[FloatArray]:
    return segment.compute_errors(build_runner(spec.without_adaptation()), call)


def _compute_scores(
    spec: NarxSpec, tasks: Sequence[SubmodelTask], datasets: Sequence[Dataset], start: int
) -> list[Score | None]:
    """Score each output on `datasets` from row `start` on, with all outputs simulated together."""
    segment = JointSegment(spec, datasets, start, datasets[0].row_count)
    runs = (_compute_frozen_errors(spec, segment, call) for call in (Call.SIMULATE, Call.OBSERVE))
    scores: list[Score | None] = []
    for task, y, free_run_errors, one_step_errors in zip(tasks, segment.y.T, *runs, strict=True):
        baseline_errors = y - task.problem.dataset.compute_output_mean(start or None)
        scored = free_run_errors[~np.isnan(free_run_errors)]
        scores.append(
            build_score(spec, scored, one_step_errors, segment.u, baseline_errors)
            if len(scored)
            else None
        )
    return scores
