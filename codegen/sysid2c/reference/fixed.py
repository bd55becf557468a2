"""Q15 and Q31 arithmetic. `floating` has the same functions, and documents them.

Every number is an int64 here, which no sum overflows. Shifts round halves up, and results saturate.
"""

import math
from typing import Any

import numpy as np

from sysid2c.model.adaptation import SMOOTHING_SHIFT
from sysid2c.reference.flags import FAR_OUTSIDE, OUTSIDE, REJECTED
from sysid2c.reference.jit import inline_kernel
from sysid2c.reference.layout import KernelArrays

RESTARTS_IF_CLAMPED = False


@inline_kernel
def shift_and_round(value: Any, shift: Any) -> Any:
    """Return value / 2 ** shift, rounded to the nearest integer."""
    return (value + (np.int64(1) << np.int64(shift - 1))) >> np.int64(shift)


@inline_kernel
def saturate_value(value: Any, largest: Any) -> Any:
    """Limit `value` to the two's complement range whose maximum is `largest`."""
    return min(max(value, -largest - 1), largest)


@inline_kernel
def validate_sample(m: KernelArrays, channel: Any, raw: Any, fallback: Any) -> tuple[Any, int]:
    """Quantize and check `raw`. The C takes integers, so only Python can meet a missing value."""
    if not math.isfinite(raw):
        return fallback, REJECTED
    counts = (raw - channel["offset"]) * channel["gain"]
    value = np.int64(np.floor(min(max(counts, -channel["limit"]), channel["limit"] - 1) + 0.5))
    if value >= channel["low"] and value <= channel["high"]:
        return value, 0
    return value, OUTSIDE if abs(value) <= channel["learning_limit"] else OUTSIDE | FAR_OUTSIDE


@inline_kernel
def compute_factor(m: KernelArrays, sample: Any, offset: Any, function: int, gain: int) -> Any:
    """Return sample + offset. Fixed point has no `function` or `gain`."""
    return saturate_value(sample + offset, m.fields[0]["largest"])


@inline_kernel
def multiply_values(m: KernelArrays, left: Any, right: Any, shift: int) -> Any:
    """Return left * right / 2 ** shift."""
    return saturate_value(shift_and_round(left * right, shift), m.fields[0]["largest"])


@inline_kernel
def compute_prediction(m: KernelArrays) -> Any:
    """Return the inner product of theta and the regressor, at the output's scale."""
    fields = m.fields[0]
    theta, regressor = m.memory[fields["theta"] :], m.memory[fields["regressor"] :]
    total = np.int64(0)
    for i in range(fields["coefficient_count"]):
        total += theta[i] * regressor[i]
    return shift_and_round(total, fields["coefficient_fraction_bits"])


@inline_kernel
def smooth_level(m: KernelArrays, level: Any, sample: Any) -> Any:
    """Return `level` after one step of exponential smoothing toward `sample`."""
    return level + shift_and_round(sample - level, SMOOTHING_SHIFT)


@inline_kernel
def adapt_offset(m: KernelArrays, error: Any) -> None:
    """Add a fraction of `error` to the constant term."""
    fields = m.fields[0]
    index, error = (
        fields["theta"] + fields["offset_index"],
        saturate_value(error, fields["largest"]),
    )
    step = shift_and_round(error * fields["offset_step"], fields["offset_shift"])
    m.memory[index] = saturate_value(m.memory[index] + step, fields["largest_coefficient"])


@inline_kernel
def convert_to_user(m: KernelArrays, value: Any) -> Any:
    """Convert `value` from the output's integers to the user's units."""
    output = m.channels[-1]
    return value * output["scale"] + output["offset"]


@inline_kernel
def encode_output(m: KernelArrays, value: Any) -> Any:
    """Quantize a finite output `value`."""
    return validate_sample(m, m.channels[-1], value, 0)[0]


decode_output = convert_to_user
