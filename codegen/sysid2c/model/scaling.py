"""Conversion of coefficients between the user's units and a running model's scaled units."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sysid2c.common.arrays import FloatArray, NumberArray
from sysid2c.model.spec import Signal
from sysid2c.model.terms import Factor, Term


class Scaling:
    """Converts the coefficients of `terms`, which read `signals`. The last signal is the output.

    In fixed point, `fraction_bits` gives the bits below the binary point of each coefficient.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        signals: Sequence[Signal],
        fraction_bits: Sequence[int] | int = 0,
    ) -> None:
        scale_exponents = {signal.name: round(math.log2(signal.scale)) for signal in signals}
        output = signals[-1]
        exponents = [
            sum(_get_factor_exponent(f, scale_exponents[f.signal]) * f.power for f in term)
            - scale_exponents[output.name]
            for term in terms
        ]
        self.exponents = np.add(exponents, fraction_bits, dtype=np.intc)
        # The user's constant term includes the output's offset.
        self.offsets = np.array([0.0 if term else output.offset for term in terms])

    @property
    def factors(self) -> FloatArray:
        """The value, in the user's units, of a scaled coefficient of 1."""
        with np.errstate(over="ignore"):
            return np.asarray(np.ldexp(1.0, -self.exponents))

    @np.errstate(over="ignore")
    def to_scaled(self, coefficients: ArrayLike) -> FloatArray:
        """Convert `coefficients` from the user's units."""
        return np.asarray(np.ldexp(np.subtract(coefficients, self.offsets), self.exponents))

    @np.errstate(over="ignore", invalid="ignore")
    def to_user(self, theta: NumberArray, *, overwrite: bool = False) -> FloatArray:
        """Convert `theta`, one vector or a row for each sample. `overwrite` may save a copy."""
        coefficients = theta.astype(np.float64, copy=not overwrite)
        if self.exponents.any():
            coefficients *= self.factors
        if self.offsets.any():
            coefficients += self.offsets
        return coefficients


def get_sqrt_gain(factor: Factor, signal: Signal) -> int:
    """Return the multiplier of a scaled sample under a root that makes its unit a power of 2."""
    return 1 + round(math.log2(signal.scale)) % 2 if factor.function == "sqrt" else 1


def _get_factor_exponent(factor: Factor, signal_exponent: int) -> int:
    """Return log2 of the unit of `factor`, where that of its signal is `signal_exponent`."""
    if factor.function == "sign":
        return 0
    return signal_exponent // 2 if factor.function == "sqrt" else signal_exponent
