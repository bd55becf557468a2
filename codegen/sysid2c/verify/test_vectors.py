"""The test vectors of a verification: the user's log, and synthetic signals for every branch.

reference/test_vectors.py defines the layout of their rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.families import build_plan, build_runner, get_family
from sysid2c.model.calls import Call
from sysid2c.model.channels import Channel
from sysid2c.model.plan import Plan
from sysid2c.reference.test_vectors import (
    NOMINAL_NOISE,
    Scenario,
    SignalGenerator,
    Simulator,
    TestVector,
    build_command_row,
    get_sample_calls,
    is_sample_call,
)

_LONG_ROWS, _BRIEF_ROWS = 200, 2  # the length of a long segment, and of its brief form
_MAX_COEFFICIENT_READS = 256


def generate_log_vectors(
    plan: Plan, source: str, u: NumberArray, y: NumberArray
) -> Iterator[TestVector]:
    """Yield the log `u` and `y`, named `source`, once for each mode of `sysid2c predict`."""
    for call in get_sample_calls(plan)[:0:-1]:
        calls = np.full(len(y), call)
        if call == Call.SIMULATE:
            calls[: plan.spec.history] = Call.OBSERVE
        yield _build_vector(plan, source, [np.column_stack([calls, y, u])])


def generate_nominal_vector(plan: Plan, row_count: int = _LONG_ROWS) -> TestVector:
    """Return rows that fill the history, then `row_count` more, all within the fitted ranges."""
    row_count += plan.spec.history + 2
    if len(plan.submodels) == 1:
        rows = _create_signal_generator(plan).generate_nominal(row_count)
    else:
        rows = _generate_joint_nominal_rows(plan, row_count)
    return _build_synthetic_vector(plan, Scenario("nominal", [rows]))


def generate_test_vectors(plan: Plan, *, brief: bool = False) -> Iterator[TestVector]:
    """Yield synthetic test vectors that reach the model's branches. `brief` shortens the long ones.

    With several outputs, each submodel gets the vectors that it would get as a separate model.
    """
    yield generate_nominal_vector(plan, _BRIEF_ROWS if brief else _LONG_ROWS)
    if len(plan.submodels) == 1:
        for scenario in _generate_scenarios(_create_signal_generator(plan), brief):
            yield _build_synthetic_vector(plan, scenario)
        return
    for index, submodel in enumerate(plan.submodels):
        separate_plan = replace(
            plan, spec=submodel.spec, submodels=(submodel,), fields={}, fed_back_outputs=()
        )
        for name, rows in generate_test_vectors(separate_plan, brief=brief):
            name = f"{name} for {submodel.spec.output.signal.name}"
            yield TestVector(name, _route_rows_to_submodel(plan, index, rows))


def _build_synthetic_vector(plan: Plan, scenario: Scenario) -> TestVector:
    return _build_vector(plan, f"the synthetic signal {scenario.name!r}", scenario.segments)


@np.errstate(over="ignore")
def _build_vector(plan: Plan, name: str, segments: Sequence[NumberArray]) -> TestVector:
    """Return a call of init followed by `segments`, converted to the C's number type."""
    user_rows = np.concatenate([build_command_row(plan, Call.INIT), *segments])
    output_count = len(plan.spec.outputs)
    columns = np.roll(range(len(plan.spec.signals)), output_count).tolist()
    signals = map(plan.convert_for_c, user_rows.T[1:], columns, strict=True)
    rows = np.column_stack([user_rows[:, 0], *signals])
    arguments = ~is_sample_call(user_rows), slice(1, 1 + output_count)  # which have no unit
    rows[arguments] = user_rows[arguments]
    return TestVector(name, rows.astype(plan.format.dtype))


def _create_signal_generator(plan: Plan) -> SignalGenerator:
    generator_type = getattr(get_family(plan.spec.kind), "SIGNAL_GENERATOR_TYPE", SignalGenerator)
    return generator_type(plan, _build_simulator(plan))


def _build_simulator(plan: Plan) -> Simulator:
    """Return a function that runs the model free from init, with its fitted coefficients."""
    runner = build_runner(build_plan(plan.spec.without_adaptation()))

    def simulate(u: NumberArray, y: NumberArray) -> NumberArray:
        runner.init()
        calls = np.full(len(y), Call.SIMULATE, np.uint8)
        return runner.run(calls, u, y).predictions.reshape(y.shape)

    return simulate


def _generate_joint_nominal_rows(plan: Plan, row_count: int) -> NumberArray:
    """Return uniform inputs, and outputs that all nearly equal the model's free run."""
    spec, input_count = plan.spec, len(plan.spec.inputs)
    low, high = np.array([(signal.low, signal.high) for signal in spec.signals]).T
    fractions = np.random.default_rng(0).random((row_count, len(low)))
    u, y = np.hsplit(low + fractions * (high - low), [input_count])
    if spec.used_inputs:  # without inputs, the free run would only decay
        noise = (y - y.mean(axis=0)) * NOMINAL_NOISE
        y = np.clip(_build_simulator(plan)(u, y) + noise, low[input_count:], high[input_count:])
    return np.column_stack([np.full(row_count, get_sample_calls(plan)[-1]), y, u])


@np.errstate(over="ignore")
def _route_rows_to_submodel(plan: Plan, index: int, rows: NumberArray) -> NumberArray:
    """Return rows of the whole model from which submodel `index` receives `rows`.

    An output that the submodel reads is supplied one row earlier. Any other output stays at its
    initial value.
    """
    spec, submodel_inputs = plan.spec, plan.submodels[index].spec.inputs
    input_count = len(spec.inputs)
    y = np.empty((len(rows), len(spec.outputs)), rows.dtype)
    for i, signal in enumerate(spec.signals[input_count:]):
        if signal in submodel_inputs:
            y[:, i] = np.roll(rows[:, 2 + submodel_inputs.index(signal)], -1)
        else:
            y[:, i] = plan.convert_for_c(np.array([signal.initial]), input_count + i)
    y[~is_sample_call(rows)] = 0
    y[:, index] = rows[:, 1]
    return np.column_stack([rows[:, 0], y, rows[:, 2 : 2 + input_count]])


def _generate_scenarios(signals: SignalGenerator, brief: bool) -> Iterator[Scenario]:
    """Yield every scenario but the nominal one, for a model with one output."""
    long_rows = _BRIEF_ROWS if brief else _LONG_ROWS
    yield from _generate_call_scenarios(signals, long_rows)
    yield from _generate_guard_scenarios(signals, long_rows, brief)
    yield from _generate_magnitude_scenarios(signals, long_rows, brief)
    yield from _generate_threshold_scenarios(signals, brief)
    for call in signals.calls:
        segments = signals.generate_uniform(1, call), signals.generate_uniform(2)
        yield Scenario(f"{call.name.lower()} as the first call", segments)
    yield Scenario("free run", [signals.generate_sine(5 * long_rows, Call.SIMULATE)])
    yield from signals.generate_family_scenarios(brief)
    yield from _generate_coefficient_scenarios(signals, brief)


def _generate_call_scenarios(signals: SignalGenerator, long_rows: int) -> Iterator[Scenario]:
    """Yield scenarios that make each of the common calls."""
    plan, calls, warmup = signals.plan, signals.calls, signals.warmup_rows
    segments = [signals.generate_uniform(warmup, call) for call in calls * 2]
    yield Scenario("mixed calls", [*segments, signals.generate_mixed_calls(long_rows)])
    block_calls = (calls[-1], Call.SIMULATE) * 2
    yield Scenario("block calls", [signals.generate_block_pair(call) for call in block_calls])

    segments = [signals.generate_nominal(warmup)]
    if Call.GET_COEFFICIENTS in plan.calls:
        indices = range(min(len(plan.submodels[0].coefficients), _MAX_COEFFICIENT_READS))
        segments += [build_command_row(plan, Call.GET_COEFFICIENTS, index) for index in indices]
    segments += [signals.generate_block_pair(calls[-1]), signals.generate_nominal(2)]
    segments += [build_command_row(plan, Call.CLEAR_HISTORY), signals.generate_nominal(warmup)]
    extreme = plan.format.largest if plan.format.is_fixed else np.nan
    for call, argument in (
        (Call.SET_COEFFICIENTS, extreme),
        (Call.SET_COEFFICIENTS, -extreme),
        (Call.RESTORE_COEFFICIENTS, 0),
        (Call.SET_COEFFICIENTS, -0.0),
    ):
        if call in plan.calls:
            segments += [build_command_row(plan, call, argument), signals.generate_uniform(2)]
    yield Scenario("state access", segments)


def _generate_guard_scenarios(
    signals: SignalGenerator, long_rows: int, brief: bool
) -> Iterator[Scenario]:
    """Yield scenarios for the excitation detector and the spike detector."""
    nominal, uniform = signals.generate_nominal, signals.generate_uniform
    warmup, recovery_rows = signals.warmup_rows, long_rows // 4
    steady_rows = warmup + 20 + (0 if brief else signals.hold_samples)
    segments = [signals.generate_steady_state(steady_rows), signals.generate_ramp(long_rows)]
    yield Scenario("steady state, then a ramp", segments)
    yield Scenario("a spike", [nominal(warmup + 2), uniform(1), nominal(warmup + recovery_rows)])
    segments = [nominal(warmup), uniform(1), signals.generate_constant(1, np.inf)]
    yield Scenario("a spike, then infinity", segments)
    for side, sign in (("above", 1), ("below", -1)):
        segments = [nominal(warmup), signals.generate_out_of_range(sign), uniform(warmup)]
        yield Scenario(f"a spike {side} the range", segments)
    segments = [nominal(warmup), uniform(2), nominal(2 * warmup + recovery_rows)]
    yield Scenario("an expiring spike countdown", segments)


def _generate_magnitude_scenarios(
    signals: SignalGenerator, long_rows: int, brief: bool
) -> Iterator[Scenario]:
    """Yield scenarios for signed zeros, underflow, overflow, covariance windup and NaN."""
    constant, uniform = signals.generate_constant, signals.generate_uniform
    warmup, number_format = signals.warmup_rows, signals.plan.format
    segments = [constant(warmup + long_rows, 0.0), uniform(warmup), constant(warmup, -0.0)]
    yield Scenario("zeros", segments)
    tiny = 2.0**-20 if number_format.is_fixed else float(np.finfo(number_format.dtype).tiny)
    for name, gains in (("tiny", (tiny**0.5, tiny, tiny / 64)), ("large", (3.0, 40.0, 1e4, 1e7))):
        yield Scenario(name, [uniform(warmup + 9, gain=gain) for gain in gains])
    windup_rows = _BRIEF_ROWS if brief else _count_windup_rows(signals)
    yield Scenario("weak excitation", [signals.generate_square_wave(windup_rows)])
    segments = [constant(2, np.nan, call) for call in signals.calls]
    yield Scenario("NaN everywhere", [*segments, uniform(warmup)])


def _generate_threshold_scenarios(signals: SignalGenerator, brief: bool) -> Iterator[Scenario]:
    """Yield for each signal a scenario with the values at which its validation branches."""
    plan, calls, warmup = signals.plan, signals.calls, signals.warmup_rows
    for channel in (*plan.submodels[0].inputs, plan.submodels[0].output):
        segments = []
        for value in (np.nan, np.inf):
            segments.append(signals.generate_with_values(channel, [value], calls[-1]))
            segments.append(signals.generate_uniform(warmup))
        values = _compute_boundary_values(plan, channel)
        for call in calls[-1:] if brief else calls:
            segments.append(signals.generate_with_values(channel, values, call))
        segments.append(signals.generate_uniform(warmup))
        yield Scenario(f"extreme values of {plan.spec.signals[channel.column].name}", segments)


def _generate_coefficient_scenarios(signals: SignalGenerator, brief: bool) -> Iterator[Scenario]:
    """Yield scenarios that set every coefficient to a large value, so that results overflow."""
    plan, uniform, warmup = signals.plan, signals.generate_uniform, signals.warmup_rows
    if Call.SET_COEFFICIENTS not in plan.calls:
        return
    submodel = plan.submodels[0]
    largest = submodel.largest_coefficient
    if plan.format.is_fixed:
        values = [largest, -largest - 1]
    else:
        unit = min(float(submodel.coefficient_units.factors.min()), 1.0)
        values = [sign * magnitude * unit for magnitude in (largest, 1e9, 30.0) for sign in (1, -1)]
    for value in values[:1] if brief else values:
        set_row = build_command_row(plan, Call.SET_COEFFICIENTS, value)
        segments = [
            *(signals.generate_offsets(warmup), set_row, signals.generate_offsets(2)),
            *(uniform(warmup), set_row, uniform(3), set_row),
            *(uniform(3, call) for call in signals.calls),
            *(uniform(warmup), set_row, uniform(3, gain=50)),
        ]
        yield Scenario(f"coefficients of {value:.0e}", segments)


def _count_windup_rows(signals: SignalGenerator) -> int:
    """Return the rows of weak excitation after which a forgetting factor has caused windup."""
    field = signals.plan.submodels[0].fields.get("forgetting")
    forgetting = float(np.asarray(field.initial)) if field and field.length else 1.0
    row_count = round(6 / (1 - forgetting)) if forgetting < 1 else 0
    return max(min(row_count, signals.max_wait_rows), 20)


@np.errstate(over="ignore")
def _compute_boundary_values(plan: Plan, channel: Channel) -> NumberArray:
    """Return each threshold of `channel` in the user's units, its neighbors, and extreme values."""
    limits = [channel.learning_limit, -channel.learning_limit, channel.limit, -channel.limit]
    thresholds = np.array([channel.low, channel.high, *limits]) * channel.scale + channel.offset
    if plan.format.is_fixed:
        return np.concatenate([thresholds, thresholds + channel.scale, thresholds - channel.scale])
    thresholds, huge = thresholds.astype(plan.format.dtype), plan.format.largest * 3.9
    neighbors = [np.nextafter(thresholds, np.full_like(thresholds, to)) for to in (np.inf, -np.inf)]
    return np.concatenate([thresholds, *neighbors, [huge, -huge, np.inf, -np.inf, np.nan]])
