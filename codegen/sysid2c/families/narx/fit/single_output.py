"""Fitting a NARX model of one output: choosing its terms, then running the shared pipeline."""

from dataclasses import replace

import msgspec
import numpy as np

from sysid2c.families.narx.fit.assembly import FittedNarx
from sysid2c.families.narx.fit.estimation import estimate_coefficients
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.problem import NarxProblem
from sysid2c.families.narx.search.structure import is_structure_specified, select_structure
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.families.shared.fitting import FitResult
from sysid2c.families.shared.pipeline import HELD_OUT_FRACTION, run_fit_pipeline
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.inputs.closed_loop import configure_closed_loop

_LONG_LOG_ROWS = 15_000  # from this length on, the search can do without the held-out rows
_MIN_RANGE_COVERAGE = 0.7


def fit_single_output(problem: NarxProblem, options: NarxOptions) -> FitResult[NarxSpec]:
    """Choose and estimate the terms of `problem`, validate the model, and tune its estimator."""
    problem = prepare_search(problem, options)
    runs_search = not (problem.terms or is_structure_specified(problem, options))
    return run_fit_pipeline(estimate_model, problem, options, is_slow=runs_search)


def estimate_model(problem: NarxProblem, options: NarxOptions) -> FittedNarx:
    """Select the terms unless `problem` has them, and estimate their coefficients.

    The notes of the returned specification are those that the selection adds to the problem's.
    """
    if problem.terms:
        return estimate_coefficients(problem, options)
    selected = select_structure(problem.with_changes(notes=[]), options)
    model = estimate_coefficients(selected, options)
    return replace(model, spec=msgspec.structs.replace(model.spec, notes=tuple(selected.notes)))


def prepare_search(problem: NarxProblem, options: NarxOptions) -> NarxProblem:
    """Set the rows that the structure search reads, and how it allows for feedback."""
    if problem.terms:
        return problem
    dataset = problem.dataset
    if options.validation_logs:
        problem = problem.with_changes(search_row_count=dataset.row_count)
    elif dataset.row_count >= _LONG_LOG_ROWS:
        split_row = dataset.find_split_row(1 - HELD_OUT_FRACTION)
        if _covers_signal_ranges(dataset, split_row):
            problem = problem.with_changes(search_row_count=split_row)
    if options.input_lags is not None or options.is_fir:
        return problem
    return configure_closed_loop(problem)


def _covers_signal_ranges(dataset: Dataset, row_count: int) -> bool:
    """Return whether the first `row_count` rows span most of the range of every signal."""
    values = dataset.values[:, :row_count]
    spans = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
    return all(
        span >= _MIN_RANGE_COVERAGE * (signal.high - signal.low)
        for span, signal in zip(spans, dataset.signals, strict=True)
    )
