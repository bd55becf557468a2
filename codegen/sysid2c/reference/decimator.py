"""The anti-alias filter and downsampler. It is the Python counterpart of `decimator.c.j2`.

The sums are of each sample's distance from `base`, which moves to the signal at every slow sample.
So a constant comes out exactly, an offset costs no digits, and no rounding error outlives a sum.
"""

from typing import Any, NamedTuple

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.model.decimation import Decimation
from sysid2c.model.formats import FORMATS
from sysid2c.reference.jit import compile_entry, inline_kernel

# The state is these counters, then these fields for each signal.
COUNTERS = ("phase", "started")
FIELDS = ("latest", "base", "sums[0]", "sums[1]", "sums[2]", "invalid_count")
PHASE, STARTED = range(len(COUNTERS))
LATEST, BASE, FIRST_SUM, SECOND_SUM, THIRD_SUM, INVALID_COUNT = range(len(FIELDS))
_COUNTER_COUNT, _FIELD_COUNT = len(COUNTERS), len(FIELDS)


@inline_kernel
def accumulate_sample(f: NumberArray, value: Any, weights: Any, started: bool, limit: Any) -> None:
    """Add a fast sample to the three slow ones that it affects. `f` is one signal's state."""
    if abs(value) <= limit:
        f[LATEST] = value
    else:  # NaN too
        f[INVALID_COUNT] = 3 if weights[2] > 0 else 2
    if not started:
        f[BASE] = f[LATEST]
    change = f[LATEST] - f[BASE]
    f[FIRST_SUM] += weights[0] * change
    f[SECOND_SUM] += weights[1] * change
    f[THIRD_SUM] += weights[2] * change


@inline_kernel
def finish_sample(f: NumberArray, gain: Any, second: Any, third: Any) -> Any:
    """Return the slow sample that is complete, and move the base to the signal."""
    change = f[LATEST] - f[BASE]
    slow = f[BASE] + f[FIRST_SUM] * gain
    f[FIRST_SUM] = f[SECOND_SUM] - second * change
    f[SECOND_SUM] = f[THIRD_SUM] - third * change
    f[THIRD_SUM] = 0
    f[BASE] = f[LATEST]
    if f[INVALID_COUNT]:
        f[INVALID_COUNT] -= 1
        slow = f.dtype.type(np.nan)
    return slow


@inline_kernel
def decimate_sample(
    state: NumberArray, factor: int, constants: NumberArray, fast: NumberArray, slow: NumberArray
) -> bool:
    """Take one `fast` sample of each signal. Return whether it completed a `slow` one."""
    number, phase, signals = state.dtype.type, int(state[PHASE]), state[_COUNTER_COUNT:]
    remaining = factor - phase
    first, third = (remaining * remaining + remaining) // 2, (phase * phase - phase) // 2
    weights = (number(first), number(factor * factor - first - third), number(third))
    started, limit = state[STARTED] != 0, constants[0]
    for i in range(len(fast)):
        accumulate_sample(signals[i * _FIELD_COUNT :], fast[i], weights, started, limit)
    state[STARTED] = 1
    state[PHASE] = 0 if remaining == 1 else phase + 1
    if remaining == 1:
        for i in range(len(fast)):
            f = signals[i * _FIELD_COUNT :]
            slow[i] = finish_sample(f, constants[1], constants[2], constants[3])
    return remaining == 1


@compile_entry
def _decimate_rows(
    state: NumberArray,
    factor: int,
    constants: NumberArray,
    fast: NumberArray,
    slow: NumberArray,
    trace: NumberArray,
) -> None:
    slow_count = 0
    for k in range(len(fast)):
        slow_count += decimate_sample(state, factor, constants, fast[k], slow[slow_count])
        for i in range(trace.shape[1]):
            trace[k, i] = state[i]


class DecimatedRows(NamedTuple):
    """The results of `LowPass.run`."""

    row_indices: range  # the fast rows that completed a slow sample
    slow: NumberArray
    trace: NumberArray  # the state after each fast row, if requested


class LowPass:
    """A running decimator of `signal_count` signals. It keeps the first sample, then every Nth."""

    def __init__(self, decimation: Decimation, precision: str, signal_count: int) -> None:
        self._factor, self._dtype = decimation.factor, FORMATS[precision].dtype
        self._constants = np.array(decimation.compute_constants(precision), self._dtype)
        self.state = np.zeros(_COUNTER_COUNT + _FIELD_COUNT * signal_count, self._dtype)
        self.init()

    def init(self) -> None:
        """Reset the state."""
        self.state[:] = 0
        self.state[PHASE] = self._factor - 1

    @np.errstate(over="ignore")
    def run(self, fast: NumberArray, traced: bool = False) -> DecimatedRows:
        """Filter the rows of `fast`. With `traced`, record the state after each."""
        indices = range(self._factor - 1 - int(self.state[PHASE]), len(fast), self._factor)
        slow = np.empty((len(indices) + 1, fast.shape[1]), self._dtype)  # and an unfinished one
        trace = np.empty((len(fast), len(self.state) * traced), self._dtype)
        rows = np.array(fast, self._dtype, order="C")
        _decimate_rows(self.state, self._factor, self._constants, rows, slow, trace)
        return DecimatedRows(indices, slow[:-1], trace)
