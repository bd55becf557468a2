"""Run a model over logs, to get the signals that its plots show."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sysid2c.api.samples import extract_samples
from sysid2c.common.arrays import FloatArray
from sysid2c.families import build_plan, build_runner
from sysid2c.identify.dataset import find_warmup_rows
from sysid2c.logs.sources import LogData, to_logs
from sysid2c.logs.timing.sample_time import get_gap_rows
from sysid2c.model.calls import Call
from sysid2c.model.spec import ModelSpec, OutputSpec
from sysid2c.report.replay import Replay
from sysid2c.report.summary import build_description

_MAX_TRACED_PARAMETERS = 12  # for each output
_MAX_CHUNK_VALUES = 1 << 22  # the trace of all parameters along a long log would not fit in memory


class _RunSignals(NamedTuple):
    """The signals of one run, with a row for each sample."""

    predictions: FloatArray
    parameter_paths: FloatArray  # the traced parameters of each output in turn
    statistics: FloatArray


def replay_logs(spec: ModelSpec, data: LogData) -> Replay:
    """Simulate the frozen model over the logs in `data`, then run it adaptively if it learns."""
    statistic_count = len(build_description(spec).statistics)
    is_boundary, u, y = _concatenate_logs(spec, data)
    is_used = [signal.name in spec.used_signals for signal in spec.inputs]
    is_warmup = find_warmup_rows(is_boundary | np.isnan(u[:, is_used]).any(axis=1), spec.history)
    calls = np.where(is_warmup, Call.OBSERVE, Call.SIMULATE).astype(np.uint8)
    run = _run_in_chunks(spec.without_adaptation(), statistic_count, calls, u, y)
    simulated, adaptive_predictions = _mask_rows(run.predictions, is_warmup), None
    if spec.output.adaptation:
        calls = np.full(len(y), Call.UPDATE, np.uint8)
        run = _run_in_chunks(spec, statistic_count, calls, u, y)
        adaptive_predictions = _mask_rows(run.predictions, is_warmup)
    columns = iter(_mask_rows(run.parameter_paths, is_boundary).T)
    paths = [
        {index: next(columns) for index in _select_traced_parameters(spec, output)}
        for output in spec.outputs
    ]
    statistics = _mask_rows(run.statistics, is_warmup)
    return Replay(is_boundary, y, simulated, adaptive_predictions, paths, statistics)


def _concatenate_logs(
    spec: ModelSpec, data: LogData
) -> tuple[NDArray[np.bool_], FloatArray, FloatArray]:
    """Return the mask of boundary rows, the inputs and the outputs of the logs, end to end.

    As in a fit, a row of NaN separates consecutive segments, so that no update spans two.
    """
    segments = []
    for log in to_logs(data, [signal.name for signal in spec.signals]):
        samples = extract_samples(spec, log, needs_output=True)
        segments += np.split(np.column_stack([samples.u, samples.y]), get_gap_rows(samples.log))
    starts = np.cumsum([len(segment) for segment in segments[:-1]], dtype=int)
    rows = np.insert(np.concatenate(segments), starts, np.nan, axis=0)
    rows[np.isinf(rows)] = np.nan
    is_boundary = np.insert(np.zeros(len(rows) - len(starts), bool), starts, True)
    return is_boundary, rows[:, : len(spec.inputs)], rows[:, len(spec.inputs) :]


def _run_in_chunks(
    spec: ModelSpec, statistic_count: int, calls: NDArray[np.uint8], u: FloatArray, y: FloatArray
) -> _RunSignals:
    """Execute `calls` on a new runner, one for each row of `u` and `y`, in bounded memory."""
    plan = build_plan(spec)
    runner = build_runner(plan)
    traced_columns = [
        coefficient_slice.start + index
        for output, coefficient_slice in zip(spec.outputs, plan.coefficient_slices, strict=True)
        for index in _select_traced_parameters(spec, output)
    ]
    chunk_length = _MAX_CHUNK_VALUES // (len(runner.theta) + 2 * len(spec.inputs))
    if plan.label_delay and Call.LEARN_LATE in plan.calls:
        chunk_length = len(y)  # a delayed label must be in the same chunk as the inputs of its row
    chunks = []
    for start in range(0, len(y), chunk_length):
        rows = slice(start, start + chunk_length)
        results = runner.run(
            calls[rows],
            u[rows],
            y[rows],
            trace="theta" if traced_columns else None,
            label_delay=plan.label_delay,
            monitors=statistic_count > 0,
        )
        paths = results.trace
        if traced_columns:
            paths = plan.convert_theta_to_user(paths)[:, traced_columns]
        # A view would keep all of the chunk's diagnostics in memory.
        chunks.append((results.predictions, paths, results.diagnostics[:, :statistic_count].copy()))
    return _RunSignals(
        *(np.concatenate(arrays, dtype=np.float64) for arrays in zip(*chunks, strict=True))
    )


def _select_traced_parameters(spec: ModelSpec, output: OutputSpec) -> list[int]:
    """Return the indices of the adapted parameters; of many, those with the largest ERR."""
    if not output.adaptation or not spec.has_output:
        return []
    parameters, adaptation = output.parameters, output.adaptation
    indices = adaptation.adapted_indices + adaptation.tied_indices or range(len(parameters))
    by_decreasing_err = sorted(indices, key=lambda index: -parameters[index].err)
    return sorted(by_decreasing_err[:_MAX_TRACED_PARAMETERS])


def _mask_rows(values: FloatArray, mask: NDArray[np.bool_]) -> FloatArray:
    """Set the rows of `values` that `mask` selects to NaN, in place, and return `values`."""
    values[mask] = np.nan
    return values
