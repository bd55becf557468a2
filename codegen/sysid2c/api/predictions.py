"""Writing a model's predictions for a log as a CSV file."""

import numpy as np

from sysid2c.api.csv_files import write_csv
from sysid2c.api.decimation import find_retained_rows, get_segment_slices
from sysid2c.api.model import Model
from sysid2c.api.samples import (
    extract_samples,
    get_expected_period,
    get_pending_decimation,
    read_compatible_log,
)
from sysid2c.api.types import FilePath
from sysid2c.common.arrays import BoolArray, FloatArray, NumberArray
from sysid2c.common.errors import ModelError, check_choice
from sysid2c.families import build_plan
from sysid2c.identify.scoring import compute_rms
from sysid2c.logs.log import Log
from sysid2c.logs.sources import LogLike
from sysid2c.logs.timing.resampling import apply_nominal_period, resample_uniformly
from sysid2c.model.calls import Call
from sysid2c.model.monitoring import Diagnosis
from sysid2c.model.spec import ModelSpec
from sysid2c.report.text import replace_unprintable

_MODES = ("simulate", "one-step", "adapt")
_SNAP_TOLERANCE = 1e-3  # in samples; a row this close to a sample takes its value unchanged


class RmseByOutput(dict[str, float]):
    """The RMSE of each output. A format specification applies to every value, as to one float."""

    def __format__(self, format_spec: str) -> str:
        return ", ".join(
            f"{replace_unprintable(name)} {value:{format_spec}}" for name, value in self.items()
        )


def write_predictions(
    model: Model,
    data: LogLike,
    to: FilePath,
    mode: str,
    warmup: int | None = None,
    label_delay: int | None = None,
) -> float | RmseByOutput | None:
    """Run a model over a log, and write the CSV file of `sysid2c predict`.

    The file has one row for each row of the log, even if the log is resampled or decimated.

    Parameters
    ----------
    model : Model
        The model to run.
    data : LogLike
        The log.
    to : str or path-like
        The file to write.
    mode : {"simulate", "one-step", "adapt"}
        Free-run simulation, one-step-ahead prediction, or one-step-ahead prediction with online
        adaptation.
    warmup : int, optional
        For "simulate", the number of rows whose measured output is used. The default is the
        model's maximum lag.
    label_delay : int, optional
        For "adapt" with a soft sensor, the number of rows by which each label is delayed.

    Returns
    -------
    float or dict of str to float or None
        The RMSE, by output if there are several, or None if the log has no measured output. It is
        computed at the model's rate, without the warm-up rows of each segment.

    Raises
    ------
    ModelError
        If `warmup` or `label_delay` does not apply to `mode`.
    LogError
        If the log lacks an input, or its sample time or units are not the model's.
    """
    check_choice("The mode", mode, _MODES)
    if warmup is not None and mode != "simulate":
        raise ModelError(f"Only simulate has a warm-up; {mode} reads every measured output.")
    if label_delay is not None and mode != "adapt":
        raise ModelError(f"Only adapt has a label delay; {mode} learns nothing.")
    has_monitoring, diagnosis = Call.MONITOR in build_plan(model.spec).calls, None
    original_log = read_compatible_log(model.spec, data)
    log, u, y, is_measured = extract_samples(model.spec, original_log, needs_output=False)
    if mode == "simulate":
        predictions = model.simulate(log, warmup)
    elif mode == "one-step":
        predictions = model.one_step(log)
    else:
        run = model.start().run(log, path=has_monitoring, label_delay=label_delay)
        predictions, diagnosis = run.predictions, run.diagnosis

    measured, predicted = (
        dict(zip(model.outputs, values.reshape(len(y), -1).T, strict=True))
        for values in (y, predictions)
    )
    measured_names = [name for name in measured if is_measured and name in log]
    sample_columns: dict[str, NumberArray] = {}
    if model.spec.decimation:
        sample_columns |= {f"filtered_{name}": measured[name] for name in measured_names}
    if has_monitoring:
        is_missing = ~np.isfinite(u).all(axis=1)
        diagnosis = diagnosis or model.monitor(log)
        sample_columns |= _build_monitoring_columns(model.inputs, diagnosis, is_missing)
    sample_columns |= {f"predicted_{name}": values for name, values in predicted.items()}

    positions = _locate_rows(model.spec, original_log)
    columns = {
        "row": np.arange(len(original_log)),
        **{f"measured_{name}": original_log[name] for name in measured_names},
        **{name: _interpolate_at(values, positions) for name, values in sample_columns.items()},
    }
    write_csv(to, columns)

    rmse = _compute_rmse(log, measured, predicted, model.history if warmup is None else warmup)
    return rmse.get(model.outputs[0]) if len(predicted) == 1 else rmse or None


def _compute_rmse(
    log: Log, measured: dict[str, FloatArray], predicted: dict[str, FloatArray], warmup: int
) -> RmseByOutput:
    """Return the RMSE of each output that is measured after a segment's first `warmup` rows."""
    is_scored = np.ones(len(log), bool)
    for rows in get_segment_slices(log):
        is_scored[rows][:warmup] = False
    rmse = RmseByOutput()
    for name in predicted:
        errors = (measured[name] - predicted[name])[is_scored]
        if len(errors := errors[np.isfinite(errors)]):
            rmse[name] = compute_rms(errors)
    return rmse


def _build_monitoring_columns(
    input_names: list[str], diagnosis: Diagnosis, is_missing: BoolArray
) -> dict[str, NumberArray]:
    """Return T^2, Q, a flag for an alarm or a missing input, and each input's contributions."""
    is_flagged = (diagnosis.alarm | is_missing).astype(np.uint8)
    columns = {"t2": diagnosis.t2, "q": diagnosis.q, "flagged": is_flagged}
    for statistic, contributions in (("t2", diagnosis.t2_parts), ("q", diagnosis.q_parts)):
        for name, values in zip(input_names, contributions.T, strict=True):
            columns[f"{statistic}_of_{name}"] = values
    return columns


def _locate_rows(spec: ModelSpec, original_log: Log) -> FloatArray:
    """Return the fractional index, among the model's samples, of each row of `original_log`.

    With decimation, a row maps to the latest decimated sample, as it does on the device.
    """
    log = apply_nominal_period(original_log, get_expected_period(spec, original_log))
    uniform_log, positions = resample_uniformly(log), np.arange(len(log), dtype=np.float64)
    times, grid = log.timebase.times, uniform_log.timebase.times
    if uniform_log is not log and times is not None and grid is not None:
        segments = zip(get_segment_slices(log), get_segment_slices(uniform_log), strict=True)
        for rows, samples in segments:
            indices = np.arange(samples.start, samples.stop)
            positions[rows] = np.interp(times[rows], grid[samples], indices)
        nearest = positions.round()
        positions = np.where(np.abs(positions - nearest) < _SNAP_TOLERANCE, nearest, positions)
    if decimation := get_pending_decimation(spec, log):
        retained_rows = find_retained_rows(uniform_log, decimation.factor)
        positions[:] = np.searchsorted(retained_rows, positions, "right") - 1
    order = original_log.row_order.indices
    return positions if order is None else positions[np.argsort(order)]


def _interpolate_at(values: NumberArray, positions: FloatArray) -> NumberArray:
    """Return `values` at fractional indices: floats by linear interpolation, and flags by a hold.

    At an integer position the result has the bits of the value there.
    """
    result: NumberArray = values[positions.astype(np.intp)]
    if values.dtype.kind == "f" and (is_fractional := positions % 1 > 0).any():
        result[is_fractional] = np.interp(positions[is_fractional], np.arange(len(values)), values)
    return result
