"""Joining the submodels of a NARX model that has several outputs.

The submodels do all the arithmetic. This passes each one the previous values of the others.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.model.fields import Field, declare_index, declare_workspace
from sysid2c.model.plan import Plan, Submodel
from sysid2c.model.spec import ModelSpec, Signal
from sysid2c.reference.driver import Kernel, get_arithmetic
from sysid2c.reference.flags import FAR_OUTSIDE, PREDICT, REJECTED, SIMULATE
from sysid2c.reference.jit import inline_kernel, wrapper_kernel
from sysid2c.reference.layout import KernelArrays, get_submodel_arrays
from sysid2c.reference.primitives import copy_values


def join_submodels[S](spec: ModelSpec, submodels: Sequence[Submodel[S]]) -> Plan[S]:
    """Return the plan of `spec`, whose outputs have `submodels`."""
    if len(submodels) == 1:
        return Plan(spec, tuple(submodels))
    read_signals = {signal for submodel in submodels for signal in submodel.spec.inputs}
    fed_back = tuple(i for i, output in enumerate(spec.outputs) if output.signal in read_signals)
    holdoffs = [[get_holdoff(s, spec.outputs[i].signal) for s in submodels] for i in fed_back]
    # The initial values of `previous_outputs` are not measurements either.
    for submodel, samples in zip(submodels, zip(*holdoffs, strict=True), strict=False):
        if any(samples):
            holdoff = submodel.fields["holdoff"]
            submodel.fields["holdoff"] = msgspec.structs.replace(
                holdoff, initial=max(submodel.spec.history, *samples)
            )
    number_format = submodels[0].format
    initial = [
        submodels[i].output.initial if number_format.is_fixed else spec.outputs[i].signal.initial
        for i in fed_back
    ]
    fields = [
        Field(
            "previous_outputs",
            "signal_state",
            "number",
            np.array(initial, number_format.dtype),
            "the latest value of each output that another output reads",
        ),
        declare_index("fed_back_count", len(fed_back), "the number of those outputs"),
        declare_index("fed_back_outputs", fed_back, "the index of each in y"),
        declare_index(
            "feedback_holdoffs",
            [samples for row in holdoffs for samples in row],
            "by such an output and a submodel: the holdoff that an invalid value starts",
        ),
        declare_workspace("input_row", len(spec.inputs) + len(fed_back), "u[k], then those values"),
        Field("status", "workspace", "uint8_t", 0, "the status bits of all outputs"),
    ]
    return Plan(spec, tuple(submodels), {field.name: field for field in fields}, fed_back)


def get_holdoff(submodel: Submodel[Any], signal: Signal) -> int:
    """Return for how many samples an invalid value of the input `signal` affects `submodel`."""
    lags = [c.max_lag for c in submodel.inputs if submodel.spec.inputs[c.column] == signal]
    return max(lags) + 1 if lags and submodel.fields["holdoff"].length else 0


@inline_kernel
def start_holdoff(m: KernelArrays, fed_back_index: int, submodel_count: int) -> None:
    """Pause adaptation in the submodels that read an invalid output, while it is in history."""
    holdoffs = m.indices[m.fields[0]["feedback_holdoffs"] + fed_back_index * submodel_count :]
    for i in range(submodel_count):
        if holdoffs[i]:
            counter = m.fields[1 + i]["holdoff"]
            m.memory[counter] = max(m.memory[counter], holdoffs[i])


@inline_kernel
def propagate_outputs(
    m: KernelArrays, arithmetic: Any, call: int, y: NumberArray, predictions: NumberArray
) -> None:
    """Store each fed-back y[k] for the next sample, or its prediction if it was not measured."""
    fields = m.fields[0]
    for j in range(fields["fed_back_count"]):
        i = m.indices[fields["fed_back_outputs"] + j]
        submodel = get_submodel_arrays(m, i)
        status, output = int(m.memory[submodel.fields[0]["status"]]), submodel.channels[-1]
        # The status does not say whether the submodel rejected y or an input.
        is_missing = call == SIMULATE or (
            (status & REJECTED) != 0
            and arithmetic.validate_sample(submodel, output, y[i], m.memory[0])[1] == REJECTED
        )
        value = predictions[i] if is_missing else y[i]
        m.memory[fields["previous_outputs"] + j] = arithmetic.encode_output(submodel, value)
        if is_missing or status & FAR_OUTSIDE:
            start_holdoff(m, j, len(y))


def build_coupled_step(plan: Plan, step_submodel: Kernel) -> Kernel:
    """Return the `step` of a `plan` with several submodels, each stepped by `step_submodel`."""
    # In fixed point the memory is int64, but the caller's samples need not be integers.
    row_type: Any = np.float64 if plan.format.is_fixed else plan.format.dtype
    return _build_step(get_arithmetic(plan), row_type, step_submodel)


@cache
def _build_step(arithmetic: Any, row_type: Any, step_submodel: Kernel) -> Kernel:
    @wrapper_kernel
    def step(
        m: KernelArrays, call: int, u: NumberArray, y: NumberArray, predictions: NumberArray
    ) -> None:
        fields = m.fields[0]
        row = m.memory[fields["input_row"] :].view(row_type)
        copy_values(row, u, len(u))
        for j in range(fields["fed_back_count"]):
            source = get_submodel_arrays(m, m.indices[fields["fed_back_outputs"] + j])
            previous = m.memory[fields["previous_outputs"] + j]
            row[len(u) + j] = arithmetic.decode_output(source, previous)
        status = 0
        for i in range(len(y)):
            submodel = get_submodel_arrays(m, i)
            step_submodel(submodel, call, row, y[i:], predictions[i:])
            status |= int(m.memory[submodel.fields[0]["status"]])
        m.memory[fields["status"]] = status
        if call != PREDICT:
            propagate_outputs(m, arithmetic, call, y, predictions)

    return step
