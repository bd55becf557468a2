"""The values that the templates of a model's decimator print."""

from collections.abc import Sequence
from typing import NamedTuple

from sysid2c.c_code.symbols import Macro
from sysid2c.c_code.writer import CodeWriter
from sysid2c.model.spec import ModelSpec

_NUMBERS_PER_SIGNAL = 6  # in NAME_lowpass_t, whose counter is padded to one number


class DecimatorContext(NamedTuple):
    """The anti-alias filter of a model, with one low-pass state for each signal in use."""

    factor: int
    parameters: str  # the parameter list of NAME_decimate
    inputs: list[tuple[str, int]]  # for each used input, its C index in u and its low-pass state
    outputs: list[tuple[str, int]]
    signals: list[tuple[str, str]]  # for each low-pass state, the C of its fast and slow sample
    signal_count: int
    ram_bytes: int
    max_magnitude: float
    limit: Macro
    gain: Macro
    second_weight_sum: Macro
    third_weight_sum: Macro


def build_decimator_context(
    spec: ModelSpec, c: CodeWriter, index_macros: Sequence[str]
) -> DecimatorContext | None:
    """Return the decimator of `spec`, if it has one.

    `index_macros` holds the C index of each input in u, and then of each output in y.
    """
    if not (decimation := spec.decimation):
        return None
    indexed = [(index_macros[column], index) for index, column in enumerate(spec.used_columns)]
    inputs, outputs = indexed[: -len(spec.outputs)], indexed[-len(spec.outputs) :]
    signals = [(f"u[{macro}]", f"slow_u[{macro}]") for macro, _ in inputs]
    real, constants = c.real, decimation.compute_constants(spec.precision)
    if len(outputs) > 1:
        signals += [(f"y[{macro}]", f"slow_y[{macro}]") for macro, _ in outputs]
        y, slow_y = f"const {real} y[]", f"{real} slow_y[]"
    else:
        signals.append(("y", "*slow_y"))
        y, slow_y = f"{real} y", f"{real} *slow_y"
    weight_sum = "when a slow sample is complete, the sum of the weights so far in"
    return DecimatorContext(
        factor=decimation.factor,
        parameters=f"{c.name}_decimator_t *d, const {real} u[], {y}, {real} slow_u[], {slow_y}",
        inputs=inputs,
        outputs=outputs,
        signals=signals,
        signal_count=len(signals),
        # The phase and the flag together take one number.
        ram_bytes=(_NUMBERS_PER_SIGNAL * len(signals) + 1) * c.format.bits // 8,
        max_magnitude=constants.limit,
        limit=c.define_macro(
            "decimator_limit", constants.limit, "a larger fast sample counts as missing"
        ),
        gain=c.define_macro(
            "decimator_gain", constants.gain, f"1 / {decimation.factor}^3, the sum of the weights"
        ),
        second_weight_sum=c.define_macro(
            "decimator_second_sum", constants.second, f"{weight_sum} the next"
        ),
        third_weight_sum=c.define_macro(
            "decimator_third_sum", constants.third, f"{weight_sum} the one after that"
        ),
    )
