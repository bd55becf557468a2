"""Converting logs and single samples to a model's arrays, and running it over them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sysid2c.api.decimation import DecimatedLog, decimate_log, get_segment_slices
from sysid2c.api.types import SampleValues
from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.common.names import suggest_name
from sysid2c.logs.log import Log
from sysid2c.logs.sources import LogLike, to_log
from sysid2c.logs.timing.period import Period
from sysid2c.logs.timing.resampling import resample_uniformly
from sysid2c.logs.timing.sample_time import check_sample_time, describe_assumed_unit
from sysid2c.logs.units import check_unit
from sysid2c.model.decimation import Decimation
from sysid2c.model.spec import ModelSpec
from sysid2c.reference.flags import OBSERVE
from sysid2c.reference.runner import Results, Runner


class Samples(NamedTuple):
    """The signals of a log in a model's order, with one row per sample."""

    log: Log
    u: FloatArray
    y: FloatArray  # NaN where not measured; two-dimensional only for several outputs
    is_measured: bool  # whether the log has any output


def extract_samples(spec: ModelSpec, data: LogLike, needs_output: bool) -> Samples:
    """Return the signals of `data` at the model's rate. See `extract_columns`."""
    return extract_columns(spec, convert_to_model_rate(spec, data), needs_output)


def extract_columns(spec: ModelSpec, log: Log, needs_output: bool) -> Samples:
    """Return the signals of `log` without resampling. An unused input may be absent, and is 0.

    An absent output is NaN, or raises LogError if `needs_output` is set and labels are not sparse.
    """
    used_signals = spec.used_signals
    u = np.zeros((len(log), len(spec.inputs)))
    for column, signal in enumerate(spec.inputs):
        if signal.name in used_signals:
            u[:, column] = log[signal.name]
    names = [output.signal.name for output in spec.outputs]
    is_required = needs_output and not spec.has_sparse_labels
    measured_names = [name for name in names if spec.has_output and (is_required or name in log)]
    y = [log[name] if name in measured_names else np.full(len(log), np.nan) for name in names]
    return Samples(log, u, y[0] if len(y) == 1 else np.column_stack(y), bool(measured_names))


def read_compatible_log(spec: ModelSpec, data: LogLike) -> Log:
    """Return `data` as a log. Raise LogError if its sample time or units are not the model's."""
    log = to_log(data, [signal.name for signal in spec.signals])
    owner = "the model"
    if decimation := get_pending_decimation(spec, log):
        owner = f"the model, before it decimates by {decimation.factor},"
    if period := get_expected_period(spec, log):
        check_sample_time(log, *period, owner)
    used_inputs = [signal for signal in spec.inputs if signal.name in spec.used_signals]
    for signal in (*used_inputs, *(output.signal for output in spec.outputs)):
        check_unit(log, signal.name, signal.unit)
    return log


def get_pending_decimation(spec: ModelSpec, log: Log) -> Decimation | None:
    """Return the model's decimation, or None if it has none or `log` is already decimated."""
    return None if isinstance(log, DecimatedLog) else spec.decimation


def get_expected_period(spec: ModelSpec, log: Log) -> Period | None:
    """Return the sample time that `log` must have for the model, if the model has one."""
    sample_time = spec.fast_sample_time if get_pending_decimation(spec, log) else spec.sample_time
    return Period(sample_time.value, sample_time.unit) if sample_time else None


def convert_to_model_rate(spec: ModelSpec, data: LogLike) -> Log:
    """Resample `data` if it is nonuniform, and decimate it if the model does, as the fit did."""
    original_log = read_compatible_log(spec, data)
    log = resample_uniformly(original_log, get_expected_period(spec, original_log))
    if decimation := get_pending_decimation(spec, log):
        names = [signal.name for signal in spec.inputs if signal.name in spec.used_signals]
        names += [output.signal.name for output in spec.outputs if output.signal.name in log]
        column_names = {log.get_column(name).name for name in names}
        log = decimate_log(log, decimation, spec.precision, column_names)
    log = log.with_notes([*_generate_notes(spec, original_log)])
    if gaps := original_log.timebase.gaps:
        note = f"Gaps at which the model starts again: {len(gaps):,}, from row {gaps[0] + 1:,}."
        return log.with_note_once("gaps", note)
    return log


def _generate_notes(spec: ModelSpec, log: Log) -> Iterator[str]:
    """Yield a note for each output that `log` lacks, and one if its time unit is assumed."""
    for output in spec.outputs if spec.has_output else ():
        if (name := output.signal.name) not in log:
            yield (
                f"No column has the measured {name!r}, so a free run has no warm-up from it, "
                f"and there is no RMSE for it. {suggest_name(name, log.names)}"
            )
    if (period := get_expected_period(spec, log)) and (note := describe_assumed_unit(log, period)):
        yield note


def convert_sample(
    spec: ModelSpec, u: SampleValues, y: SampleValues
) -> tuple[FloatArray, FloatArray]:
    """Return one sample's inputs and outputs as arrays in the model's order, with NaN for None."""
    output_names = [output.signal.name for output in spec.outputs]
    try:
        if isinstance(u, Mapping):
            used_signals = spec.used_signals
            u = [u[signal.name] if signal.name in used_signals else 0.0 for signal in spec.inputs]
        if isinstance(y, Mapping):
            y = [y[name] for name in output_names]
        inputs = np.array(() if u is None else u, np.float64)
        outputs = np.array([None] * len(output_names) if y is None else y, np.float64)
        return inputs.reshape(len(spec.inputs)), outputs.reshape(len(output_names))
    except (TypeError, ValueError, KeyError) as error:
        raise ModelError(
            f"u needs one number for each of {[signal.name for signal in spec.inputs]}, "
            f"and y one for each of {output_names}; got {u!r} and {y!r}."
        ) from error


def run_segments(
    runner: Runner, samples: Samples, call: int, warmup: int = 0, **options: Any
) -> Results:
    """Make `call` on each sample, and start again with an empty history after each gap in time.

    The first `warmup` samples of each segment are observed. `options` are those of `Runner.run`.
    """
    segment_results = []
    for rows in get_segment_slices(samples.log):
        if rows.start:
            runner.clear_history()
        calls = np.full(rows.stop - rows.start, call, np.uint8)
        calls[:warmup] = OBSERVE
        segment_results.append(runner.run(calls, samples.u[rows], samples.y[rows], **options))
    return (
        segment_results[0]
        if len(segment_results) == 1
        else Results(*map(np.concatenate, zip(*segment_results, strict=True)))
    )


def predict_segments_ahead(runner: Runner, samples: Samples, steps: int) -> FloatArray:
    """Predict each y[k] from the outputs up to y[k - steps], within each gapless segment."""
    segment_results = []
    for rows in get_segment_slices(samples.log):
        runner.clear_history()
        horizon = min(steps, rows.stop - rows.start)
        segment_results.append(runner.predict_ahead(horizon, samples.u[rows], samples.y[rows]))
    return np.concatenate(segment_results)
