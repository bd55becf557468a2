"""Floating-point arithmetic. `fixed` has the same functions for Q15 and Q31."""

from typing import Any

import numpy as np

from sysid2c.model.adaptation import SMOOTHING_SHIFT
from sysid2c.model.terms import ABS, SIGN, SQRT
from sysid2c.reference.flags import FAR_OUTSIDE, OUTSIDE, REJECTED
from sysid2c.reference.jit import inline_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import apply_sign, compute_dot

# A prediction past the limit shows that the coefficients have diverged.
RESTARTS_IF_CLAMPED = True


@inline_kernel
def validate_sample(m: KernelArrays, channel: Any, raw: Any, fallback: Any) -> tuple[Any, int]:
    """Return `raw` in scaled units, or `fallback` if it is unusable; and its status bits."""
    value = (m.memory.dtype.type(raw) - channel["offset"]) * channel["gain"]
    if value >= channel["low"] and value <= channel["high"]:
        return value, 0
    if not abs(value) <= channel["limit"]:
        return fallback, REJECTED
    return value, OUTSIDE if abs(value) <= channel["learning_limit"] else OUTSIDE | FAR_OUTSIDE


@inline_kernel
def apply_function(value: Any, function: int, one: Any) -> Any:
    """Apply the `function` of a factor, an index in FUNCTIONS. `one` has the type of `value`."""
    if function == ABS:
        return abs(value)
    if function == SIGN:
        return apply_sign(value, one)
    if function == SQRT:
        return np.sqrt(value) if value > 0 else one - one
    return value


@inline_kernel
def compute_factor(m: KernelArrays, sample: Any, offset: Any, function: int, gain: int) -> Any:
    """Return function((sample + offset) * gain)."""
    number = m.memory.dtype.type
    return apply_function((sample + offset) * number(gain), function, number(1))


@inline_kernel
def multiply_values(m: KernelArrays, left: Any, right: Any, shift: int) -> Any:
    """Return left * right. Only fixed point has a `shift`."""
    return left * right


@inline_kernel
def compute_prediction(m: KernelArrays) -> Any:
    """Return the inner product of theta and the regressor."""
    fields = m.fields[0]
    theta, regressor = m.memory[fields["theta"] :], m.memory[fields["regressor"] :]
    return compute_dot(theta, regressor, fields["coefficient_count"])


@inline_kernel
def smooth_level(m: KernelArrays, level: Any, sample: Any) -> Any:
    """Return `level` after one step of exponential smoothing toward `sample`."""
    return level + (sample - level) * m.memory.dtype.type(2.0**-SMOOTHING_SHIFT)


@inline_kernel
def adapt_offset(m: KernelArrays, error: Any) -> None:
    """Add a fraction of `error` to the constant term."""
    fields = m.fields[0]
    m.memory[fields["theta"] + fields["offset_index"]] += fields["offset_step"] * error


@inline_kernel
def convert_to_user(m: KernelArrays, value: Any) -> Any:
    """Convert `value` from the output's scaled units to the user's."""
    output = m.channels[-1]
    # Subtracting keeps the sign of a zero, as the C does where it has no offset to add.
    return value * output["scale"] - (m.memory.dtype.type(0) - output["offset"])


@inline_kernel
def encode_output(m: KernelArrays, value: Any) -> Any:
    """Convert an output `value` from the caller's form to the one that the C takes."""
    return m.memory.dtype.type(value)


@inline_kernel
def decode_output(m: KernelArrays, value: Any) -> Any:
    """Invert `encode_output`."""
    return value
