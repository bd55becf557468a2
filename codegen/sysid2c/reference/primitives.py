"""Small kernels that do not depend on the number format."""

from typing import Any

from sysid2c.common.arrays import NumberArray
from sysid2c.reference.flags import CLAMPED
from sysid2c.reference.jit import inline_kernel


@inline_kernel
def copy_values(target: NumberArray, source: NumberArray, count: int) -> None:
    """Copy the first `count` elements of `source` to `target`."""
    for i in range(count):
        target[i] = source[i]


@inline_kernel
def push_sample(samples: NumberArray, count: int, value: Any, started: Any) -> None:
    """Shift `value` into a buffer of `count` samples. Unless `started`, fill the buffer with it."""
    newer = value
    for i in range(count):
        older = samples[i] if started else value
        samples[i] = newer
        newer = older


@inline_kernel
def clamp_value(value: Any, low: Any, high: Any) -> tuple[Any, int]:
    """Return `value` limited to [low, high], and CLAMPED if that changed it. NaN becomes `low`."""
    if not value >= low:
        return low, CLAMPED
    if value > high:
        return high, CLAMPED
    return value, 0


@inline_kernel
def compute_dot(left: NumberArray, right: NumberArray, count: int) -> Any:
    """Return the inner product of the first `count` elements, summed from left to right."""
    total = left[0] * right[0]
    for i in range(1, count):
        total += left[i] * right[i]
    return total


@inline_kernel
def apply_sign(value: Any, magnitude: Any) -> Any:
    """Return `magnitude` with the sign of `value`, or +0 if `value` is 0."""
    return magnitude if value > 0 else -magnitude if value < 0 else magnitude - magnitude
