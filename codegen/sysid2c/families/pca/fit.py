"""Fitting a PCR soft sensor or a PCA monitor: the problem, the scores and the notes."""

from dataclasses import dataclass, fields
from typing import NoReturn, Self, override

import numpy as np
from msgspec.structs import replace

from sysid2c.common.errors import ModelError
from sysid2c.families import build_runner
from sysid2c.families.options import create_options
from sysid2c.families.pca.components import PrincipalComponents
from sysid2c.families.pca.options import ComponentOptions, PcrOptions
from sysid2c.families.pca.spec import ComponentSpec
from sysid2c.families.pca.tuning import compute_tracking_rmse, tune_model
from sysid2c.families.shared.fitting import FitResult, FittedModel
from sysid2c.families.shared.pipeline import run_fit_pipeline
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.options import FitOptions
from sysid2c.identify.problem import (
    DEFAULT_OUTPUT,
    FitData,
    Problem,
    build_lagged_variables,
    build_output_problem,
    check_has_input,
    select_signals,
)
from sysid2c.identify.scoring import compute_rms, compute_score
from sysid2c.model.limits import MAX_RANK_ONE_VARIABLES, MAX_VARIABLES
from sysid2c.model.spec import Score

_ALARM_NAME = "alarm"  # of a monitor's output, which is the alarm index
_MAX_ALARM_INDEX = 2.0**20  # the top of its range, so that no call reports it as out of range
_MIN_LABELS_PER_COEFFICIENT = 10  # with fewer, a note warns


@dataclass(frozen=True, kw_only=True)
class PcaProblem(Problem):
    """The problem of a soft sensor or a monitor."""

    limits_dataset: Dataset | None = None  # normal operation, on which to set the control limits


@dataclass(frozen=True, eq=False)
class FittedPca(FittedModel):
    """A soft sensor or a monitor. Unlike a regression, its update has been tuned already."""

    spec: ComponentSpec

    @override
    def finalize(self, problem: Problem, options: FitOptions) -> tuple[Self, list[str]]:
        pca, row_count, notes = self.spec.output.pca, self.dataset.row_count, []
        skipped_count = row_count - self.spec.history - pca.moments.rows
        if skipped_count > row_count / 100:
            notes.append(f"Rows left out because they touch a missing value: {skipped_count}.")
        label_count, coefficient_count = (pca.label_moments or pca.moments).rows, pca.components + 1
        if options.has_output and label_count < _MIN_LABELS_PER_COEFFICIENT * coefficient_count:
            notes.append(
                f"{label_count} labels are few for {coefficient_count} coefficients, so the "
                "regression is uncertain."
            )
        if pca.components == pca.variable_count:
            notes.append("With every component kept, Q is 0, and only T^2 monitors the sensors.")
        return self, notes

    @override
    def compute_score(self, dataset: Dataset, start: int, mean: float) -> Score | None:
        """Add the RMSE while learning, and that of holding the last label that has arrived."""
        spec = self.spec
        if not (
            score := compute_score(build_runner(spec.without_adaptation()), dataset, start, mean)
        ):
            return None
        y, rows = dataset.values[-1], np.arange(dataset.row_count)
        last_labeled = np.maximum.accumulate(np.where(np.isnan(y), -1, rows))
        delay = np.full(spec.output.pca.label_delay + 1, -1)
        held_rows = np.concatenate([delay, last_labeled])[: len(y)]
        hold_errors = (y - np.where(held_rows < 0, mean, y[held_rows]))[max(start, spec.history) :]
        tracking_rmse = None
        if spec.output.adaptation:
            tracking_rmse = compute_tracking_rmse(spec, dataset, start, dataset.row_count)
        hold_rmse = compute_rms(hold_errors[~np.isnan(hold_errors)])
        return replace(score, tracking_rmse=tracking_rmse, last_label_rmse=hold_rmse)


def build_problem(data: FitData, options: ComponentOptions) -> tuple[PcaProblem, ComponentOptions]:
    """Select the inputs and build the problem of `data`.

    A pcr model of a log with no output becomes a pca model, whose options are then returned.
    """
    notes = []
    if not options.has_output and data.named_outputs:
        raise ModelError("A pca model has no output. Leave it out, or use the model pcr.")
    if options.has_output and not data.named_outputs and DEFAULT_OUTPUT not in data.logs[0]:
        keywords = {field.name: getattr(options, field.name) for field in fields(options)}
        monitor_options = create_options(keywords | {"model": "pca"})
        assert isinstance(monitor_options, ComponentOptions)
        options = monitor_options
        notes.append("No output was named, so this is PCA alone. Name one to estimate it.")
    if not options.has_output:
        alarm_name = data.logs[0].make_unique_name(_ALARM_NAME)
        logs = [log.with_constant_column(alarm_name, 0.0) for log in data.logs]
        data = data._replace(logs=logs, named_outputs=[alarm_name])
    output, selection = select_signals(data, options)
    check_has_input(data.logs[0], selection, str(options.model))
    problem = build_output_problem(data.logs, output, selection, options, uses_all_inputs=True)
    dataset = problem.dataset
    if not options.has_output:
        alarm = replace(dataset.signals[-1], high=_MAX_ALARM_INDEX)
        dataset = Dataset((*dataset.inputs, alarm), dataset.values)
    limits_dataset = None
    if options.limits_from is not None:
        names = list(dataset.signal_indices)
        limits_dataset = dataset.with_logs(data.read_logs(options.limits_from, names), names[:-1])
    problem = problem.with_changes(dataset=dataset, notes=problem.notes + notes)
    return PcaProblem(**vars(problem), limits_dataset=limits_dataset), options


def fit_model(problem: PcaProblem, options: ComponentOptions) -> FitResult:
    """Fit a soft sensor or a monitor to `problem`."""
    return run_fit_pipeline(_estimate_model, problem, options)


def compare_estimators(problem: PcaProblem, options: ComponentOptions) -> NoReturn:
    """Raise ModelError, since the family has one update rule of its own."""
    raise ModelError("A pcr or pca model updates itself, so there is nothing to compare.")


def _estimate_model(problem: PcaProblem, options: ComponentOptions) -> FittedPca:
    """Compute the principal components of `problem`, and tune a model of them."""
    dataset = problem.dataset
    output_lags, label_delay = None, 0
    if isinstance(options, PcrOptions):
        output_lags, label_delay = options.output_lags, int(options.label_delay or 0)
    variables = build_lagged_variables(dataset, options.input_lag_range, output_lags)
    limit = MAX_RANK_ONE_VARIABLES if options.method == "rank-one" else MAX_VARIABLES
    if len(variables) > limit:
        raise ModelError(f"That makes {len(variables)} variables, and this method takes {limit}.")
    if (options.components or 0) > len(variables):
        raise ModelError(f"{len(variables)} variables have no {options.components} components.")
    if label_delay and output_lags:
        raise ModelError("A past label cannot be an input where labels come late.")
    components = PrincipalComponents(dataset, variables, options.has_output)
    return FittedPca(tune_model(components, options, label_delay, problem.limits_dataset), dataset)
