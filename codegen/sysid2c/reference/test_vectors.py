"""The building blocks of the test vectors on which the C is compared with the reference.

A row is the code of a call, each y, then each u. For a call that takes no sample, y holds the
call's argument. A segment is an array of rows in the user's units.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sysid2c.common.arrays import NumberArray
from sysid2c.model.calls import Call
from sysid2c.model.channels import Channel
from sysid2c.model.plan import Plan

# Two consecutive calls with these added to their codes are repeated, from a saved state, as one
# block call. A code modulo BLOCK_FIRST is its Call.
BLOCK_FIRST, BLOCK_SECOND = 16, 32
NOMINAL_NOISE = 2e-4  # the peak-to-peak noise of a nominal output, as a fraction of its range
_MAX_STATE_ELEMENTS = 2_000_000  # compared in a segment that only waits for a slow process

# Maps u and y, each with a column for every signal, to a frozen model's free run from init.
type Simulator = Callable[[NumberArray, NumberArray], NumberArray]


class TestVector(NamedTuple):
    """A named sequence of rows in the C's number type. The first call is init."""

    name: str
    rows: NumberArray


# Otherwise pytest would try to collect it from a test module that imports it.
TestVector.__test__ = False  # type: ignore[attr-defined]


class Scenario(NamedTuple):
    """The named segments of one synthetic test vector."""

    name: str
    segments: Sequence[NumberArray]


def get_sample_calls(plan: Plan) -> list[Call]:
    """Return the model's calls that take one sample. The last is update, or else observe."""
    return sorted(call for call in plan.calls if call <= Call.UPDATE)


def is_sample_call(rows: NumberArray) -> NDArray[np.bool_]:
    """Return for each of `rows` whether its call is predict, simulate, observe or update."""
    return np.asarray(rows[:, 0] % BLOCK_FIRST <= Call.UPDATE)


def build_command_row(plan: Plan, call: Call, argument: float = 0) -> NumberArray:
    """Return a segment of one `call` that takes no sample."""
    return np.array([[call, argument] + [0] * (len(plan.spec.signals) - 1)], np.float64)


class SignalGenerator:
    """Generates segments for a `plan` with one output. The seed is fixed, for repeatability.

    A family that needs more than the default test vectors names a subclass as its
    `SIGNAL_GENERATOR_TYPE`. Where a method takes `call`, None means the last of `calls`.
    """

    def __init__(self, plan: Plan, simulate: Simulator) -> None:
        signals = (plan.spec.output.signal, *plan.spec.inputs)
        self.plan = plan
        self.calls = get_sample_calls(plan)
        self.warmup_rows = plan.spec.history + 4  # enough to fill the history
        self.max_wait_rows = _MAX_STATE_ELEMENTS // plan.state_size
        self.rng = np.random.default_rng(0)
        self._simulate = simulate
        self._low = np.array([signal.low for signal in signals])
        self._range = np.array([s.high - s.low or s.scale / 4 for s in signals])

    @property
    def hold_samples(self) -> int:
        """For how many samples adaptation continues after the excitation has stopped."""
        adaptation = self.plan.spec.output.adaptation
        return adaptation.excitation.hold_samples if adaptation and adaptation.excitation else 0

    def generate_family_scenarios(self, brief: bool) -> Iterator[Scenario]:
        """Yield scenarios for the family's own calls and guards; short ones if `brief`."""
        yield from ()

    def generate_uniform(
        self, count: int, call: ArrayLike | None = None, gain: float = 1.0
    ) -> NumberArray:
        """Return white noise that is uniform over each fitted range, multiplied by `gain`."""
        return self._build_rows(self.rng.random((count, len(self._low))), call, gain)

    def generate_nominal(self, count: int) -> NumberArray:
        """Return inputs within their fitted ranges, with nearly the output that they predict."""
        return self.replace_output_with_response(self.generate_uniform(count))

    def replace_output_with_response(self, rows: NumberArray) -> NumberArray:
        """Set y in `rows` to the free run, with the old y scaled down as noise. Return `rows`."""
        if self.plan.submodels[0].inputs:  # without inputs, the free run would only decay
            low, span = self._low[0], self._range[0]
            response = self._simulate(rows[:, 2:], rows[:, 1:2])[:, 0]
            noise = (rows[:, 1] - low - span / 2) * NOMINAL_NOISE
            rows[:, 1] = np.clip(response + noise, low, low + span)
        return rows

    def generate_out_of_range(self, sign: int) -> NumberArray:
        """Return one row of inputs just beyond one end of their ranges, with y at the other end."""
        return self._build_rows(0.5 + sign * np.r_[-0.5, np.full(len(self._low) - 1, 0.51)][None])

    def generate_mixed_calls(self, count: int) -> NumberArray:
        """Return uniform noise with a random one of `calls` in each row."""
        return self.generate_uniform(count, self.rng.choice(self.calls, count))

    def generate_block_pair(self, call: Call) -> NumberArray:
        """Return two rows of `call` that the harness repeats as one block call."""
        return self.generate_uniform(2, np.array([BLOCK_FIRST, BLOCK_SECOND]) + call)

    def generate_steady_state(self, count: int) -> NumberArray:
        """Return constant signals with a little noise."""
        return self._build_rows(0.7 + 1e-4 * self.rng.random((count, len(self._low))))

    def generate_ramp(self, count: int) -> NumberArray:
        """Return a ramp down from the level of `generate_steady_state`."""
        return self._build_rows(np.linspace(0.7, 0.2, count)[:, None])

    def generate_sine(self, count: int, call: Call) -> NumberArray:
        """Return one period of a sine wave that leaves the fitted range on both sides."""
        phases = np.linspace(0, 2 * np.pi, count)
        return self._build_rows(0.5 + 1.5 * np.sin(phases)[:, None], call)

    def generate_square_wave(self, count: int) -> NumberArray:
        """Return a signal that keeps adaptation running but is not persistently exciting."""
        return self._build_rows(0.1 + 0.8 * (np.arange(count) % 2)[:, None])

    def generate_constant(self, count: int, value: float, call: Call | None = None) -> NumberArray:
        """Return rows in which every signal is `value`."""
        rows = self.generate_uniform(count, call)
        rows[:, 1:] = value
        return rows

    def generate_offsets(self, count: int) -> NumberArray:
        """Return rows in which every signal equals its offset, so that it is zero once scaled."""
        rows, spec = self.generate_uniform(count), self.plan.spec
        rows[:, 1:] = [signal.offset for signal in (spec.output.signal, *spec.inputs)]
        return rows

    def generate_with_values(
        self, channel: Channel, values: Sequence[float] | NumberArray, call: Call
    ) -> NumberArray:
        """Return uniform noise in which the signal of `channel` takes `values`."""
        rows = self.generate_uniform(len(values), call)
        rows[:, 1 + (channel.column + 1) % len(self._low)] = values
        return rows

    def _build_rows(
        self, fractions: NumberArray, call: ArrayLike | None = None, gain: float = 1.0
    ) -> NumberArray:
        """Return rows whose signals are at `fractions` of their fitted ranges, times `gain`."""
        codes = np.broadcast_to(self.calls[-1] if call is None else call, len(fractions))
        return np.column_stack([codes, (self._low + fractions * self._range) * gain])
