"""The specification of the anti-alias filter ahead of a model that runs at a reduced rate.

The filter is a cascade of three moving averages of N samples, evaluated only at every Nth sample.
Its weights are integers that sum to N^3, and each fast sample contributes to three slow ones.
"""

from typing import Annotated, Literal, NamedTuple

import msgspec

from sysid2c.common.errors import ModelError
from sysid2c.model.formats import FORMATS
from sysid2c.model.limits import MAX_DECIMATION
from sysid2c.model.struct import FrozenStruct

_OVERFLOW_MARGIN = 16 * MAX_DECIMATION**3  # from the largest sample to the largest number


class DecimatorConstants(NamedTuple):
    """The constants of the filter in one precision."""

    limit: float  # a larger sample counts as missing, since a sum could overflow
    gain: float  # 1 / the sum of all weights
    second: float  # when a slow sample is due, the sum of the weights so far in the next one
    third: float  # and in the one after that


class Decimation(FrozenStruct, frozen=True):
    """The model takes one filtered sample for every `factor` samples of the log."""

    factor: Annotated[int, msgspec.Meta(ge=2, le=MAX_DECIMATION)]
    filter: Literal["sinc3"] = "sinc3"

    @property
    def delay(self) -> float:
        """The group delay in fast samples, which is the same at every frequency."""
        return 1.5 * (self.factor - 1)

    def compute_constants(self, precision: str) -> DecimatorConstants:
        """Return the filter's constants for `precision`, a key of FORMATS."""
        n, limit = self.factor, FORMATS[precision].largest / _OVERFLOW_MARGIN
        first, third = n * (n + 1) * (n + 2) // 6, n * (n - 1) * (n - 2) // 6
        return DecimatorConstants(limit, 1 / n**3, n**3 - first, third)


def check_decimation_precision(precision: str) -> None:
    """Raise ModelError if `precision` is a fixed-point format."""
    if FORMATS[precision].is_fixed:
        raise ModelError(
            f"Decimation needs floating point, since the full scale in {precision} is that of the "
            "filtered signals, and the unfiltered ones could be clipped. Use float32, or decimate "
            "the log as your firmware does and fit that."
        )
