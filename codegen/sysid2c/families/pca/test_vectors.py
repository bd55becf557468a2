"""Test vectors for a model with principal components: correlated sensors, monitoring and labels."""

from collections.abc import Iterator
from typing import override

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.families.pca.spec import ComponentSpec
from sysid2c.model.calls import Call
from sysid2c.model.plan import Plan
from sysid2c.reference.test_vectors import Scenario, SignalGenerator, Simulator


class SensorSignalGenerator(SignalGenerator):
    """Generates nominal inputs that keep the fitted correlations, and the family's scenarios."""

    def __init__(self, plan: Plan, simulate: Simulator) -> None:
        super().__init__(plan, simulate)
        assert isinstance(plan.spec, ComponentSpec)
        self._spec = plan.spec

    @override
    def generate_nominal(self, count: int, score_gain: float = 1.0) -> NumberArray:
        """Return inputs whose scores are within `score_gain` standard deviations, with their y."""
        rows, spec = self.generate_uniform(count), self._spec
        pca = spec.output.pca
        components, variable_count = pca.components, pca.variable_count
        score_std = np.sqrt(pca.eigenvalues[:components])
        scores = score_gain * score_std * self.rng.uniform(-1, 1, (count, components))
        scaled = scores @ pca.loadings[:components] * pca.std + pca.moments.mean[:variable_count]
        residual_std = np.sqrt(sum(pca.eigenvalues[components:]) / variable_count)
        scaled += residual_std * self.rng.uniform(-1, 1, scaled.shape) * pca.std
        for column, values in zip(spec.variable_columns, scaled.T, strict=True):
            if column < len(spec.inputs):
                signal = spec.inputs[column]
                rows[:, 2 + column] = values * signal.scale + signal.offset
        return self.replace_output_with_response(rows)

    @override
    def generate_family_scenarios(self, brief: bool) -> Iterator[Scenario]:
        """Yield scenarios for monitor, update_inputs, learn_late and the fault gate."""
        nominal, warmup = self.generate_nominal, self.warmup_rows
        input_count = len(self._spec.inputs)
        # One row for each result of monitor: T^2, Q, and each input's contribution to both.
        monitor_rows = np.repeat(
            self.generate_uniform(1, Call.MONITOR), 2 + 2 * input_count, axis=0
        )
        monitor_rows[:, 1] = np.arange(len(monitor_rows))
        huge_rows = monitor_rows * np.r_[1, 1, np.full(input_count, 1e6)]
        yield Scenario("monitoring", [monitor_rows, nominal(warmup), monitor_rows, huge_rows])
        if not (adaptation := self._spec.output.adaptation):
            return

        gate = adaptation.rule.gate
        fault_rows = 2 if brief or not gate else min(gate.fault_limit + 20, self.max_wait_rows)
        steady_rows = warmup + (0 if brief or not self.hold_samples else self.hold_samples + 9)
        for name, disturbance in (
            ("samples with no label", _replace_call(nominal(warmup + 9), Call.UPDATE_INPUTS)),
            ("uncorrelated sensors", self.generate_uniform(fault_rows, gain=1.02)),
            ("a change of operating point", nominal(warmup + 9, score_gain=9)),
            ("constant sensors", np.repeat(nominal(1), steady_rows, axis=0)),
        ):
            late_labels = self._generate_late_labels()
            unlabeled = _replace_call(disturbance[-1:], Call.UPDATE_INPUTS)
            segments = [nominal(warmup), disturbance, *late_labels, unlabeled]
            yield Scenario(name, [*segments, nominal(warmup + 9), monitor_rows])

    def _generate_late_labels(self) -> list[NumberArray]:
        """Return calls of learn_late, if the model has it: valid, random, NaN and an outlier."""
        segments = [self.generate_nominal(4), self.generate_uniform(3)]
        segments += [self.generate_constant(1, np.nan), self.generate_nominal(1)]
        output = self._spec.output.signal
        segments[-1][:, 1] += 40 * (output.high - output.low)
        has_call = Call.LEARN_LATE in self.plan.calls
        return [_replace_call(rows, Call.LEARN_LATE) for rows in segments if has_call]


SIGNAL_GENERATOR_TYPE = SensorSignalGenerator


def _replace_call(rows: NumberArray, call: Call) -> NumberArray:
    """Return a copy of `rows` in which every call is `call`."""
    return np.column_stack([np.full(len(rows), call), rows[:, 1:]])
