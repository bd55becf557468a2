"""A synthetic log of a known model, from which its scales, guards and adaptation are set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.families import build_runner
from sysid2c.families.narx.spec import NarxOutput, NarxSpec
from sysid2c.identify.arguments import Range
from sysid2c.identify.dataset import Dataset, build_signal
from sysid2c.identify.dynamics import compute_settling_samples
from sysid2c.logs.column import Column
from sysid2c.model.calls import Call, Status
from sysid2c.model.formats import Format
from sysid2c.model.spec import Signal
from sysid2c.model.terms import Factor, FittedTerm

NOISE_FRACTION = 0.01  # of the output's standard deviation
_BASE_ROWS, _BASE_WARMUP_ROWS = 4000, 1000
_STEP_LENGTHS = (1, 4, 16, 64)  # in samples; with two long steps, they suit a plant of any speed
_DISTURBANCE_FRACTION = 0.02  # of the output's range; it drives a model that has no input
_MAX_SETTLING_SAMPLES = 100_000
_UNKNOWN_RANGE = (-1e6, 1e6)  # a simulation overflows only 2^53 times further out


def generate_synthetic_log(
    terms: Sequence[FittedTerm], inputs: Sequence[str], output: str, ranges: Mapping[str, Range]
) -> tuple[dict[str, FloatArray], Range]:
    """Return a log of random input steps and the noisy response of `terms`, and the output's range.

    `ranges` has the range of each input, and that of the output if it is known.
    """
    rng = np.random.RandomState(0)  # its stream is the same in every version of NumPy
    factors = [factor for term in terms for factor in term.factors]
    max_lag = max((factor.max_lag for factor in factors), default=0)
    row_count = _BASE_ROWS + 2 * (len(terms) + max_lag)
    log = {name: _generate_steps(rng, ranges[name], row_count) for name in inputs}
    plant_inputs, output_range = dict(log), ranges.get(output)
    if not any(factor.signal in log for factor in factors):
        if not output_range:
            raise ModelError(f"The model uses no input, so it needs the range of {output!r}.")
        unused_name = "_" + max([*inputs, output], key=len)
        std = _DISTURBANCE_FRACTION * (output_range[1] - output_range[0])
        plant_inputs[unused_name] = np.r_[0, rng.normal(0, std, row_count - 1)]
        terms = [*terms, FittedTerm((Factor(unused_name, 0),), 1.0)]
    plant = _SimulatedPlant(terms, plant_inputs, output, output_range)
    y = plant.simulate_from_rest(np.column_stack(list(plant_inputs.values())))
    if output_range and plant.settles and (y == y[0]).all() and y[0] in output_range:
        raise ModelError(f"Over these inputs, the model never enters the range of {output!r}.")
    y[1:] += rng.normal(0, NOISE_FRACTION * y.std(), row_count - 1)
    if output_range:
        return log | {output: np.clip(y, *output_range)}, output_range
    reached = np.r_[y, plant.compute_steady_state_extremes()]
    return log | {output: y}, (float(reached.min()), float(reached.max()))


def apply_output_range(
    dataset: Dataset, output_range: Range, scaling: bool, number_format: Format
) -> Dataset:
    """Widen the output's range to `output_range`, whose ends a synthetic log need not reach."""
    output, samples = dataset.signals[-1], np.r_[dataset.values[-1], output_range]
    column = Column(output.name, samples)
    widened = build_signal(
        column, samples, output.offset, scaling, number_format, has_sparse_terms=True
    )
    return replace(dataset, signals=(*dataset.signals[:-1], widened))


def _choose_rest_value(value_range: Range) -> float:
    """Return 0 if it is within `value_range`, or else the middle of the range."""
    low, high = value_range
    return 0.0 if low <= 0 <= high else (low + high) / 2


def _generate_steps(rng: np.random.RandomState, value_range: Range, row_count: int) -> FloatArray:
    """Return equal blocks of random steps of each length, then a step to each end of the range."""
    block_length = row_count // (len(_STEP_LENGTHS) + 1) + 1
    blocks = [
        np.repeat(rng.uniform(*value_range, block_length // length + 1), length)[:block_length]
        for length in _STEP_LENGTHS
    ]
    extremes = np.repeat(rng.permutation(value_range), block_length // 2 + 1)
    return np.concatenate([[_choose_rest_value(value_range)], *blocks, extremes])[:row_count]


class _SimulatedPlant:
    """The equation `terms` in float64, clamped to `output_range` if there is one."""

    def __init__(
        self,
        terms: Sequence[FittedTerm],
        inputs: Mapping[str, FloatArray],
        output_name: str,
        output_range: Range | None,
    ) -> None:
        signals = tuple(
            Signal(name, None, 0.0, 1.0, u.min(), u.max(), u[0]) for name, u in inputs.items()
        )
        low, high = output_range or _UNKNOWN_RANGE
        signal = Signal(output_name, None, 0.0, 1.0, low, high, _choose_rest_value((low, high)))
        output = NarxOutput(signal=signal, terms=tuple(terms), bounds=output_range)
        self._spec = NarxSpec(precision="float64", inputs=signals, outputs=(output,))
        try:
            self._spec.validate()
        except ModelError as error:
            raise ModelError(f"These terms make no model: {str(error).rstrip('.')}.") from None
        self._runner = build_runner(self._spec)
        settling_samples = compute_settling_samples(terms, signal)
        self.settles = settling_samples <= _MAX_SETTLING_SAMPLES
        transient_rows = round(3 * settling_samples) if self.settles else 0
        self._warmup_rows = _BASE_WARMUP_ROWS + self._spec.history + transient_rows

    def simulate_from_rest(self, u: FloatArray) -> FloatArray:
        """Return the response to the rows `u`, from the steady state of the first one."""
        padded = np.pad(u, ((self._warmup_rows, 0), (0, 0)), "edge")
        calls = np.full(len(padded), Call.SIMULATE, np.uint8)
        results = self._runner.copy_initialized().run(calls, padded, padded[:, 0])
        output = self._spec.output
        has_overflowed = (results.statuses & (Status.CLAMPED | Status.REJECTED)).any()
        if not output.bounds and (has_overflowed or not self.settles):
            raise ModelError(
                "Over these ranges of the inputs the model diverges, integrates or hardly "
                f"settles. Give the range of {output.signal.name!r} too, or a log."
            )
        return results.predictions[self._warmup_rows :]

    def compute_steady_state_extremes(self) -> FloatArray:
        """Return the steady states for inputs at their limits, which short steps do not reach."""
        low, high = np.array([(signal.low, signal.high) for signal in self._spec.inputs]).T

        def compute_steady_state(is_high: BoolArray) -> float:
            return float(self.simulate_from_rest(np.atleast_2d(np.where(is_high, high, low)))[0])

        one_high = np.array(list(map(compute_steady_state, np.eye(len(low), dtype=bool))))
        has_positive_gain = one_high > compute_steady_state(np.zeros(len(low), bool))
        corners = has_positive_gain, ~has_positive_gain
        return np.append(one_high, list(map(compute_steady_state, corners)))
