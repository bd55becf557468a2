"""Making the same calls on the C and on the reference, and comparing every bit."""

from collections.abc import Iterable

import numpy as np

from sysid2c.common.tasks import track_task
from sysid2c.model.calls import Call, Status
from sysid2c.model.plan import Plan
from sysid2c.reference.test_vectors import BLOCK_FIRST, BLOCK_SECOND, TestVector, is_sample_call
from sysid2c.verify.harness import (
    RUN_COMPLETED,
    RUN_OTHER_MODEL,
    Device,
    HarnessLayout,
    build_reference_device,
)
from sysid2c.verify.verdict import Difference, SourceMismatch


def compare_with_reference(
    plan: Plan, device: Device, vectors: Iterable[TestVector]
) -> tuple[int, Difference | None]:
    """Run `vectors` on `device` and on the reference, and then the self-test if there is one.

    Return the number of samples that agreed, and the first difference.
    """
    layout, reference = HarnessLayout(plan), build_reference_device(plan)
    bits_dtype, agreed_samples = np.dtype(f"u{layout.dtype.itemsize}"), 0
    with track_task("Comparing the C with the reference") as task:
        for name, rows in vectors:
            is_sample = is_sample_call(rows) | (rows[:, 0] == Call.DECIMATE)
            samples_before = np.cumulative_sum(is_sample, include_initial=True).tolist()
            for start in range(0, len(rows), layout.chunk_rows):
                task.detail = f"{agreed_samples + samples_before[start]:,} samples"
                chunk = rows[start : start + layout.chunk_rows]
                return_code, actual = device(chunk)
                if return_code == RUN_OTHER_MODEL:
                    return 0, SourceMismatch(name, 0, "init", "the model", "another", "this one")
                expected = reference(chunk)[1]
                differs = actual.view(bits_dtype) != expected.view(bits_dtype)
                if differs.any():
                    row, column = divmod(int(differs.argmax()), layout.result_width)
                    sample, code = samples_before[start + row], int(chunk[row, 0])
                    field = layout.name_result(Call(code % BLOCK_FIRST), column)
                    format_value = format_status if column == layout.status_column else format_bits
                    values = format_value(actual[row, column]), format_value(expected[row, column])
                    difference = Difference(name, sample, _describe_call(code), field, *values)
                    return agreed_samples + sample, difference
            agreed_samples += samples_before[-1]
        return agreed_samples, _run_selftest(layout, device)


def format_bits(value: np.number) -> str:
    """Return `value` in decimal, followed by its bits in hexadecimal."""
    return f"{value!s} (0x{value.tobytes()[::-1].hex()})"


def format_status(value: np.number) -> str:
    """Return the status `value` with the names of its flags, or with its bits if it is invalid."""
    if 0 <= float(value) <= sum(Status):
        return f"{int(value)} ({Status(int(value)).name or 'no flag'})"
    return format_bits(value)


def _run_selftest(layout: HarnessLayout, device: Device) -> Difference | None:
    """Run the self-test, if the C has one, and return a difference if it fails."""
    return_code = device(np.zeros((0, layout.row_width), layout.dtype))[0]
    if error_code := return_code - RUN_COMPLETED:
        return Difference("the self-test", 0, "selftest", "the result", str(error_code), "0")
    return None


def _describe_call(code: int) -> str:
    """Return the names of the functions that the harness calls for a row with `code`."""
    call = Call(code % BLOCK_FIRST)
    if code < BLOCK_SECOND:
        return call.name.lower()
    return f"save, load{', look_ahead' * (call == Call.SIMULATE)} and {call.name.lower()}_block"
