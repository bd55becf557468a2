"""Verifying the decimator: its test vectors, and the results that the harness must write."""

from collections.abc import Iterator

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.model.calls import Call
from sysid2c.model.formats import FORMATS
from sysid2c.model.spec import ModelSpec
from sysid2c.reference.decimator import COUNTERS, FIELDS, LowPass
from sysid2c.reference.test_vectors import TestVector

UNWRITTEN_SENTINEL = -54321.0  # the harness's value of a slow sample that the C did not write
_MAX_EXHAUSTIVE_FACTOR = 16  # up to this factor, a missing sample is tested at every phase


def name_decimator_results(spec: ModelSpec) -> list[str]:
    """Return the name of each result that the harness writes after those of the model."""
    if not spec.decimation:
        return []
    filtered_names = [spec.signals[column].name for column in spec.used_columns]
    return [
        "the result",
        *(f"the slow {signal.name}" for signal in spec.signals),
        *COUNTERS,
        *(f"{field} of {name}" for name in filtered_names for field in FIELDS),
    ]


def compute_decimator_results(spec: ModelSpec, lowpass: LowPass, rows: NumberArray) -> NumberArray:
    """Return the expected results of the calls of decimate in `rows`, and advance `lowpass`.

    Only the first of `rows` may be a call of init.
    """
    if rows[0, 0] == Call.INIT:
        lowpass.init()
    fast = np.roll(rows[rows[:, 0] == Call.DECIMATE, 1:], -len(spec.outputs), axis=1)
    output_rows, slow, states = lowpass.run(fast[:, spec.used_columns], traced=True)
    return_values = np.zeros(len(fast), rows.dtype)
    slow_samples = np.full_like(fast, UNWRITTEN_SENTINEL)
    return_values[output_rows], slow_samples[output_rows] = 1, 0
    slow_samples[np.ix_(output_rows, spec.used_columns)] = slow
    return np.column_stack([return_values, slow_samples, states])


@np.errstate(over="ignore")
def build_decimator_vector(
    spec: ModelSpec, name: str, u: NumberArray, y: NumberArray
) -> TestVector:
    """Return a call of init, then a call of decimate for each fast sample in `u` and `y`."""
    rows = np.column_stack([np.full(len(y), Call.DECIMATE), y, u])
    init_row = np.r_[Call.INIT, np.zeros(len(spec.signals))]
    return TestVector(name, np.vstack([init_row, rows]).astype(FORMATS[spec.precision].dtype))


def generate_decimator_vectors(spec: ModelSpec) -> Iterator[TestVector]:
    """Yield synthetic fast signals that reach the decimator's branches, if the model has one."""
    if not (decimation := spec.decimation):
        return
    factor, number_format = decimation.factor, FORMATS[spec.precision]
    rng, dtype, signal_count = np.random.default_rng(0), number_format.dtype, len(spec.signals)
    low = np.array([signal.low for signal in spec.signals])
    span = np.array([signal.high - signal.low or signal.scale for signal in spec.signals])

    def draw_uniform(row_count: int) -> NumberArray:
        return np.asarray(low + span * rng.random((row_count, signal_count)))

    def build_vector(name: str, *segments: NumberArray) -> TestVector:
        u, y = np.hsplit(np.concatenate(segments), [len(spec.inputs)])
        return build_decimator_vector(spec, f"the synthetic fast signal {name!r}", u, y)

    noise = draw_uniform(max(6 * factor, 200))
    yield build_vector("nominal", noise, np.repeat(draw_uniform(1), 4 * factor, axis=0))
    subnormals = draw_uniform(2 * factor) * float(np.finfo(dtype).tiny) / span
    yield build_vector("tiny", subnormals, draw_uniform(factor) * 0, draw_uniform(factor) * -0.0)
    limit = dtype(decimation.compute_constants(spec.precision).limit)
    yield build_vector("largest", float(limit) * rng.choice([-1, 1], (4 * factor, signal_count)))
    above_limit = np.nextafter(limit, dtype(np.inf))
    for value in (np.nan, np.inf, -np.inf, above_limit, -number_format.largest):
        first_row = np.full((1, signal_count), value)
        yield build_vector("an invalid first sample", first_row, draw_uniform(min(4 * factor, 64)))
    for phase in range(factor) if factor <= _MAX_EXHAUSTIVE_FACTOR else (0, 1, 2, factor - 1):
        rows = draw_uniform(4 * factor + 1)
        rows[1 + phase, phase % 2 :: 2] = np.nan
        rows[1 + (phase + 1) % factor, 1 - phase % 2 :: 2] = np.nan
        yield build_vector("a missing sample", rows)
