"""The samples of the generated self-test, and checksums of the reference's results for them."""

from typing import NamedTuple

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.families import build_runner
from sysid2c.model.calls import Call
from sysid2c.model.plan import Plan
from sysid2c.reference.saved_state import compute_checksum

_TYPICAL_ROW_COUNT = 13
_LEARNING_SAMPLE_COUNT = 26  # after the history has filled


class SelfTest(NamedTuple):
    """The self-test cycles through the typical `rows`, and then takes each extreme one."""

    rows: NumberArray  # u, then y
    typical_row_count: int
    typical_sample_count: int
    sample_count: int
    prediction_crc: int
    state_crc: int
    min_normal: float  # these two describe the floating-point type
    epsilon: float


def build_selftest(plan: Plan) -> SelfTest:
    """Choose the samples of the self-test of `plan`, and run the reference on them."""
    spec, number_format = plan.spec, plan.format
    dtype, is_fixed, largest = number_format.dtype, number_format.is_fixed, number_format.largest
    low, high = np.array([(signal.low, signal.high) for signal in spec.signals]).T
    # Multiples of irrational numbers are evenly distributed, and need no random generator.
    irrationals = np.sqrt(np.arange(len(low)) * 4 + 2)
    fractions = np.outer(np.arange(1, _TYPICAL_ROW_COUNT + 1), irrationals) % 1
    columns = (low + fractions * (high - low)).T
    typical = np.column_stack([plan.convert_for_c(v, column) for column, v in enumerate(columns)])
    limits = np.finfo(np.float64 if is_fixed else np.dtype(dtype))
    extremes = np.array([largest, -largest - is_fixed, 0 if is_fixed else limits.tiny / 4], float)
    rows = np.concatenate([typical, np.outer(extremes, np.ones(len(low))), typical[:1]])
    rows = rows.astype(dtype)

    typical_count = spec.history + _LEARNING_SAMPLE_COUNT
    order = np.r_[np.arange(typical_count) % _TYPICAL_ROW_COUNT, _TYPICAL_ROW_COUNT : len(rows)]
    main_call = Call.UPDATE if Call.UPDATE in plan.calls else Call.OBSERVE
    calls = np.tile(np.array([Call.PREDICT, main_call], np.uint8), len(order))
    u, y = np.hsplit(np.repeat(rows[order], 2, axis=0), [len(spec.inputs)])
    runner = build_runner(plan, uses_c_units=True)
    predictions = runner.run(calls, u, y).predictions.astype(dtype)
    return SelfTest(
        rows=rows,
        typical_row_count=_TYPICAL_ROW_COUNT,
        typical_sample_count=typical_count,
        sample_count=len(order),
        prediction_crc=compute_checksum(predictions),
        state_crc=compute_checksum(runner.export_state()),
        min_normal=float(limits.tiny),
        epsilon=float(limits.eps),
    )
