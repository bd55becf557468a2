"""The number formats that a model can run in, and rounding to them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sysid2c.common.arrays import NumberArray
from sysid2c.common.errors import ModelError

FIXED_POINT_HEADROOM = 1.5  # full scale over the largest fitted sample, product or coefficient


class Format(NamedTuple):
    """A number format. In floating point, its limits keep the state finite with few tests.

    Samples are limited so that no term exceeds `max_term`, and a step is at most `max_gain` times a
    term. Such a step is rounded away once a coefficient is 4 * `resolution` times as large, and
    that is still a finite number.
    """

    dtype: type[Any]
    bits: int
    is_fixed: bool
    resolution: float  # 2 to the number of significant bits
    max_term: float
    max_gain: float
    largest: float

    @property
    def full_scale(self) -> float:
        """The stored value of a signal that equals its scale."""
        return 2.0 ** (self.bits - 1) if self.is_fixed else 1.0


FORMATS = {
    "float32": Format(np.float32, 32, False, 2.0**24, 2.0**48, 2.0**52, 2.0**126),
    "float64": Format(np.float64, 64, False, 2.0**53, 2.0**400, 2.0**500, 2.0**1022),
    "q15": Format(np.int16, 16, True, 0, 0, 0, 2.0**15 - 1),
    "q31": Format(np.int32, 32, True, 0, 0, 0, 2.0**31 - 1),
}
_WIDER_PRECISIONS = {"float32": "float64", "q15": "q31 or float32", "q31": "float32"}


class QFormats(NamedTuple):
    """The binary points of a fixed-point model.

    Term i is stored as its value times 2 ** (fraction_bits + term_shifts[i]).
    """

    fraction_bits: int
    product_shifts: tuple[int, ...]  # the right shift after each multiplication
    term_shifts: tuple[int, ...]  # small products are stored larger, and the constant 1 as a half
    coefficient_bits: int  # few enough that the sum of all terms fits in 64 bits
    coefficient_fraction_bits: int

    @property
    def largest_coefficient(self) -> int:
        """The largest integer that a stored coefficient can be."""
        return (1 << (self.coefficient_bits - 1)) - 1

    @property
    def error_to_gain(self) -> float:
        """The factor from a stored error to the stored gain of a step of size 1."""
        return 2.0 ** (self.coefficient_fraction_bits - self.fraction_bits + 1)

    def split_factor(self, factor: float) -> tuple[int, int]:
        """Return the `rate` and `shift` for which `factor` is rate / 2 ** shift.

        The rate fits in a sample's integer type.
        """
        shift = min(self.fraction_bits - math.frexp(factor)[1], 2 * self.fraction_bits)
        return min(round(math.ldexp(factor, shift)), (1 << self.fraction_bits) - 1), shift


def round_to_precision(values: ArrayLike, precision: str) -> NumberArray:
    """Return the numbers of `precision` nearest to `values`. Raise ModelError on overflow."""
    number_format, exact = FORMATS[precision], np.array(values, np.float64)
    lowest, highest = -number_format.largest - number_format.is_fixed, number_format.largest
    for value in exact.ravel().tolist():  # most calls have a few values, for which NumPy is slower
        if not lowest <= value <= highest:
            raise build_range_error("The model's coefficients or settings", precision)
    return (exact.round() if number_format.is_fixed else exact).astype(number_format.dtype)


def build_range_error(subject: str, precision: str) -> ModelError:
    """Return the error for `subject`, a plural noun phrase, being out of range in `precision`."""
    wider = _WIDER_PRECISIONS.get(precision)
    advice = f"use {wider}" if wider else "log in other units"
    return ModelError(
        f"{subject} are too large or too small for {precision}. Keep scaling on, or {advice}."
    )


def build_fixed_point_error(feature: str, precision: str) -> ModelError:
    """Return the error for adapting with `feature` in the fixed-point `precision`."""
    return ModelError(
        f"{feature} is not offered in {precision}: it needs a wider range of numbers. "
        f"Adapt with nlms, lms or a sign or leaky rule in {precision}, or use float32."
    )
