"""The errors of a model on a dataset, computed by running it as the device would."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import FloatArray
from sysid2c.identify.dataset import Dataset, find_warmup_rows
from sysid2c.identify.residuals import compute_residual_correlations
from sysid2c.model.calls import Call
from sysid2c.model.spec import ModelSpec, Score
from sysid2c.reference.runner import Results, Runner


class Segment:
    """Rows `start` to `stop` of a dataset, preceded by the rows that fill the model's history.

    After a gap in the inputs, or between two logs, the history is filled from measurements again.

    Attributes
    ----------
    u
        The inputs, with a row for each sample.
    y
        The measured output.
    is_warm
        The mask of rows in which the history is full.
    is_scored
        The mask of those rows that also have a measured output.
    """

    def __init__(self, spec: ModelSpec, dataset: Dataset, start: int, stop: int) -> None:
        history = spec.history
        rows = slice(max(start - history, 0), stop)
        self.u, self.y = dataset.inputs_by_row[rows], dataset.values[-1, rows]
        self._is_warmup = np.arange(len(self.y)) < history
        missing = dataset.missing[:, rows]
        if missing.any():
            used_inputs = spec.used_signals - {spec.output.signal.name}
            indices = [dataset.signal_indices[name] for name in used_inputs]
            interruptions = np.asarray(missing[indices].any(axis=0) | missing.all(axis=0))
            self._is_warmup = find_warmup_rows(interruptions, history)
        self.is_warm = ~self._is_warmup
        self.is_scored = self.is_warm & ~missing[-1]
        self._calls: dict[Call, NDArray[np.uint8]] = {}

    def split_rows(self, block_count: int) -> list[slice]:
        """Return `block_count` consecutive slices of nearly equal length that cover the rows."""
        edges = (len(self.y) * index // block_count for index in range(block_count + 1))
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def run(self, runner: Runner, call: Call, rows: slice = slice(None), **options: Any) -> Results:
        """Make `call` on each of `rows`, or `observe` in a warm-up, with the runner's `options`."""
        if call not in self._calls:  # tuning runs one segment hundreds of times
            self._calls[call] = np.where(self._is_warmup, Call.OBSERVE, call).astype(np.uint8)
        return runner.run(self._calls[call][rows], self.u[rows], self.y[rows], **options)

    def compute_errors(self, runner: Runner, call: Call, **options: Any) -> FloatArray:
        """Run all rows, and return the measured minus the predicted output of the scored ones."""
        errors = self.y - self.run(runner, call, **options).predictions
        return np.asarray(errors[self.is_scored])


class JointSegment:
    """A Segment for a model of any number of outputs, given the dataset of each output.

    The datasets must start with the model's inputs.

    Attributes
    ----------
    u
        The inputs, with a row for each sample.
    y
        The measured outputs, with a row for each sample.
    """

    def __init__(self, spec: ModelSpec, datasets: Sequence[Dataset], start: int, stop: int) -> None:
        rows = slice(max(start - spec.history, 0), stop)
        self.u = datasets[0].values[: len(spec.inputs), rows].T
        self.y = np.column_stack([dataset.values[-1, rows] for dataset in datasets])
        is_used = [signal.name in spec.used_signals for signal in spec.inputs]
        is_separator = np.isnan(self.u).all(axis=1) & np.isnan(self.y).all(axis=1)
        interruptions = np.asarray(np.isnan(self.u[:, is_used]).any(axis=1) | is_separator)
        self._is_warmup = find_warmup_rows(interruptions, spec.history)

    def compute_errors(self, runner: Runner, call: Call) -> list[FloatArray]:
        """Run all rows, and return the errors of each output: NaN in a row that is not scored."""
        calls = np.where(self._is_warmup, Call.OBSERVE, call).astype(np.uint8)
        errors = self.y - runner.run(calls, self.u, self.y).predictions
        errors[self._is_warmup] = np.nan
        return list(errors.T)


def compute_errors(
    runner: Runner, dataset: Dataset, start: int, stop: int, call: Call
) -> FloatArray:
    """Return the errors of `call` on rows `start` to `stop` of `dataset`."""
    return Segment(runner.plan.spec, dataset, start, stop).compute_errors(runner, call)


def compute_score(runner: Runner, dataset: Dataset, start: int, mean: float) -> Score | None:
    """Score the runner's model from row `start` on. Return None if no row can be scored.

    The baseline predicts `mean`, the mean output of the fitted rows.
    """
    spec = runner.plan.spec
    segment = Segment(spec, dataset, start, dataset.row_count)
    free_run_errors = segment.compute_errors(runner.copy_initialized(), Call.SIMULATE)
    if not len(free_run_errors):
        return None
    one_step_errors = np.full(len(segment.y), np.nan)
    one_step_errors[segment.is_scored] = segment.compute_errors(
        runner.copy_initialized(), Call.OBSERVE
    )
    return build_score(spec, free_run_errors, one_step_errors, segment.u, segment.y - mean)


def build_score(
    spec: ModelSpec,
    free_run_errors: FloatArray,
    one_step_errors: FloatArray,
    u: FloatArray,
    baseline_errors: FloatArray,
) -> Score:
    """Summarize errors as RMSEs and residual correlations.

    `one_step_errors`, `u` and `baseline_errors` have an entry for every row, and `one_step_errors`
    is NaN in those that are not scored. `free_run_errors` has only the scored rows.
    """
    is_scored = ~np.isnan(one_step_errors)
    inputs = {signal.name: samples for signal, samples in zip(spec.inputs, u.T, strict=True)}
    return Score(
        len(free_run_errors),
        compute_rms(free_run_errors),
        compute_rms(one_step_errors[is_scored]),
        compute_rms(baseline_errors[is_scored]),
        correlations=compute_residual_correlations(one_step_errors, inputs),
    )


def compute_rms(values: FloatArray) -> float:
    """Return the root mean square of `values`, or infinity if there are none."""
    return math.sqrt(np.einsum("i,i", values, values) / len(values)) if len(values) else math.inf
