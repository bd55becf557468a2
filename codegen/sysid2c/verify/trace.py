"""Replaying a board's trace on the reference, and comparing every bit."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.common.errors import CheckError
from sysid2c.emit.tracer import list_traced_calls
from sysid2c.model.calls import Call
from sysid2c.model.plan import Plan
from sysid2c.reference.saved_state import compute_checksum
from sysid2c.verify.capture import TraceLine, read_capture
from sysid2c.verify.comparison import format_bits, format_status
from sysid2c.verify.harness import HarnessLayout, build_reference_device, list_fingerprints
from sysid2c.verify.verdict import Difference, FirmwareMismatch, TraceVerdict

_ADVANCING_CALLS = ("simulate", "observe", "update", "update_inputs")
_SETTINGS_HINT = (
    "Check that the firmware was built from the current model file: the fingerprint does not "
    "cover settings such as the forgetting factor"
)


def verify_trace(plan: Plan, name: str, path: Path) -> TraceVerdict:
    """Compare the trace of the model `name` in the capture file `path` with the reference.

    A difference that precedes a lost line is reported. Otherwise a lost line raises CheckError.
    """
    capture, sample_count, difference = read_capture(path, name), 0, None
    for run in capture.runs:
        difference = _compare_fingerprint(plan, path, run[0]) or _replay_run(plan, path, run)
        sample_count += difference.sample if difference else _count_samples(run)
        if difference:
            break
    if not difference and capture.error:
        raise capture.error
    if not difference and not sample_count:
        raise CheckError(f"{path} has no sample after {name}_trace_init. Capture for longer.")
    return TraceVerdict(
        model=name,
        target="board",
        compiler="",
        flags="",
        samples=sample_count,
        difference=difference,
        trace=str(path),
        skipped_lines=capture.skipped_lines,
    )


def _compare_fingerprint(plan: Plan, path: Path, init_line: TraceLine) -> Difference | None:
    if (fingerprint := int.from_bytes(init_line.values)) in list_fingerprints(plan):
        return None
    values = f"0x{fingerprint:08x}", f"0x{plan.fingerprint:08x}"
    return FirmwareMismatch(
        _format_location(path, init_line), 0, "init", "the fingerprint", *values
    )


@np.errstate(invalid="ignore")  # a board may print a signaling NaN
def _replay_run(plan: Plan, path: Path, run: Sequence[TraceLine]) -> Difference | None:
    """Make the calls of `run` on the reference, and return the first difference."""
    layout, reference = HarnessLayout(plan), build_reference_device(plan)
    for lines in batched(run, layout.chunk_rows, strict=False):
        rows, predictions = _decode_lines(layout, path, lines)
        for line, actual, expected in zip(lines, predictions, reference(rows)[1], strict=True):
            if mismatch := _compare_line(layout, line, actual, expected):
                location = _format_location(path, line)
                sample = _count_samples(run[: line.sequence_number])
                return Difference(location, sample, line.call, *mismatch, hint=_SETTINGS_HINT)
    return None


def _decode_lines(
    layout: HarnessLayout, path: Path, lines: Sequence[TraceLine]
) -> tuple[NumberArray, NumberArray]:
    """Return the calls in `lines` as rows of a test vector, and the board's predictions."""
    output_count, big_endian = layout.status_column, layout.dtype.newbyteorder(">")
    traced_calls = {traced.name: traced for traced in list_traced_calls(layout.plan)}
    rows = np.zeros((len(lines), layout.row_width), layout.dtype)
    predictions = np.zeros((len(lines), output_count), layout.dtype)
    for line, row, prediction in zip(lines, rows, predictions, strict=True):
        traced = traced_calls.get(line.call)
        data = b"" if line.call == "init" else line.values  # init prints the fingerprint instead
        if traced is None or len(data) != traced.word_count * big_endian.itemsize:
            location = _format_location(path, line)
            raise CheckError(f"{location} is not a call of this model. Emit it again.")
        words = np.frombuffer(data, big_endian)
        y_end = traced.input_count + traced.measurement_count
        row[0] = traced.call
        row[1:][: traced.measurement_count] = words[traced.input_count : y_end]
        row[1 + output_count :][: traced.input_count] = words[: traced.input_count]
        prediction[: traced.prediction_count] = words[y_end:]
    return rows, predictions


def _compare_line(
    layout: HarnessLayout, line: TraceLine, predictions: NumberArray, expected: NumberArray
) -> tuple[str, str, str] | None:
    """Return the first field of `line` that differs from the results `expected`, with both values.

    `predictions` are those that `line` holds.
    """
    for column, prediction in enumerate(predictions):
        if prediction.tobytes() != expected[column].tobytes():
            field = layout.name_result(Call.PREDICT, column)
            return field, format_bits(prediction), format_bits(expected[column])
    if line.status != (status := expected[layout.status_column]):
        return "the status", format_status(np.uint16(line.status)), format_status(status)
    if line.state_checksum != (state_checksum := compute_checksum(expected[layout.state_columns])):
        return "the state's checksum", f"0x{line.state_checksum:08x}", f"0x{state_checksum:08x}"
    return None


def _count_samples(lines: Sequence[TraceLine]) -> int:
    return sum(line.call in _ADVANCING_CALLS for line in lines)


def _format_location(path: Path, line: TraceLine) -> str:
    return f"{path} (line {line.line_number})"
