"""The values that the templates print for a whole model, of any family and output count."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from sysid2c.c_code.symbols import Macro
from sysid2c.c_code.writer import CodeWriter, SubmodelWriter
from sysid2c.emit.decimator_context import build_decimator_context
from sysid2c.emit.layout import compute_ram_bytes
from sysid2c.emit.options import EmitOptions
from sysid2c.emit.selftest import build_selftest
from sysid2c.emit.state_context import StateContext
from sysid2c.emit.submodel_context import SubmodelContext
from sysid2c.emit.text import make_macro_names
from sysid2c.model.calls import Call
from sysid2c.model.plan import Plan


class SignalMacros(NamedTuple):
    """The public macros of an input or an output."""

    label: str
    macro: str  # its index in u or y; "0" for a model's only output
    is_used: bool
    conversion: str | None  # the prefix of its _OFFSET and _LSB, which exist in fixed point


class FedBackOutput(NamedTuple):
    """An output that the submodel of another output reads."""

    label: str
    macro: str
    submodel: SubmodelContext
    previous: str  # the member that holds its last value
    holdoffs: list[tuple[str, Macro]]  # a reader's counter, and what an invalid value raises it to


class BlockCall(NamedTuple):
    """A call for a block of samples, and the `function` that it calls for each."""

    name: str
    function: str
    is_measured: bool


def build_template_context(plan: Plan, name: str) -> dict[str, Any]:
    """Return the template variables that describe the public interface of the model `name`."""
    return _build_interface_context(plan, CodeWriter(name, plan.spec.precision))


def build_model_context(plan: Plan, name: str, options: EmitOptions) -> dict[str, Any]:
    """Return the variables of `common/model.c.j2`, which include `build_template_context`'s."""
    spec, c = plan.spec, CodeWriter(name, plan.spec.precision, options.optimize)
    context = _build_interface_context(plan, c)
    submodels = _build_submodels(plan, c, options, context["inputs"])
    selftest = build_selftest(plan) if options.selftest else None
    selftest_rows = selftest.rows.flat if selftest else ()
    has_several_outputs = len(submodels) > 1
    fast_update = None if has_several_outputs else submodels[0].family.fast_update
    main_call = context["main_call"]
    return context | {
        "options": options,
        "c": c,
        "wide": c.wide,
        "suffix": c.suffix,
        "adapts": Call.UPDATE in plan.calls,
        "has_output": spec.has_output,
        "has_several_outputs": has_several_outputs,
        "submodels": submodels,
        "writers": [*(submodel.c for submodel in submodels), c],
        "fed_back_outputs": _list_fed_back_outputs(plan, submodels, context["outputs"]),
        "input_row": f"&u[k * {name.upper()}_N_INPUTS]" if spec.inputs else "u",
        "block_calls": [
            BlockCall("simulate", f"{name}_simulate", is_measured=False),
            BlockCall(main_call, fast_update or f"{name}_{main_call}", is_measured=True),
        ],
        "looks_ahead_on_copy": not submodels[0].looks_ahead_on_history,
        "state": StateContext(plan, c, submodels),
        "selftest": selftest,
        "selftest_rows": c.define_table("selftest_rows", selftest_rows, "the self-test's samples"),
    }


def map_signal_macros(plan: Plan) -> dict[str, str]:
    """Return a distinct upper-case identifier for each input and output, by its name."""
    names = [signal.name for signal in plan.spec.signals]
    return dict(zip(names, make_macro_names(names), strict=True))


def _build_interface_context(plan: Plan, c: CodeWriter) -> dict[str, Any]:
    spec, prefix = plan.spec, c.name.upper()
    # The conversions have their own prefixes, so that no column's name makes two macros equal.
    input_names = [signal.name for signal in spec.inputs]
    inputs = [
        SignalMacros(
            label, f"{prefix}_IN_{macro}", is_used, f"{prefix}_U_{macro}" * is_used or None
        )
        for label, macro in zip(input_names, make_macro_names(input_names), strict=True)
        for is_used in [label in spec.used_signals]
    ]
    output_names = [output.signal.name for output in spec.outputs]
    outputs = [
        SignalMacros(label, f"{prefix}_OUT_{macro}", True, f"{prefix}_Y_{macro}")
        for label, macro in zip(output_names, make_macro_names(output_names), strict=True)
    ]
    if len(outputs) == 1:
        outputs = [outputs[0]._replace(macro="0", conversion=f"{prefix}_Y")]
    index_macros = [signal.macro for signal in (*inputs, *outputs)]
    return {
        "name": c.name,
        "NAME": prefix,
        "plan": plan,
        "spec": spec,
        "real": c.real,
        "bits": c.format.bits,
        "fixed": c.format.is_fixed,
        "main_call": "update" if Call.UPDATE in plan.calls else "observe",
        "ram_bytes": compute_ram_bytes(plan),
        "fingerprint": plan.fingerprint,
        "inputs": inputs,
        "outputs": outputs,
        "decimator": build_decimator_context(spec, c, index_macros),
    }


def _build_submodels(
    plan: Plan, c: CodeWriter, options: EmitOptions, inputs: Sequence[SignalMacros]
) -> list[SubmodelContext]:
    outputs, signal_macros = plan.spec.outputs, map_signal_macros(plan)
    row: list[object] = [signal.macro for signal in inputs]
    for index in plan.fed_back_outputs:
        label = outputs[index].signal.name
        meaning = f"the index of {label}[k-1] among the inputs of the submodels"
        row.append(c.define_count(f"row_{signal_macros[label]}", len(row), meaning))

    submodels = []
    for submodel, output, member in zip(plan.submodels, outputs, _name_members(plan), strict=True):
        name = f"{c.name}_{member}" if member else c.name
        term_names = [parameter.name for parameter in output.parameters]
        writer = SubmodelWriter(submodel, name, options.optimize, term_names, signal_macros)
        input_indices = [row[index] for index in plan.get_row_indices(submodel)]
        submodels.append(SubmodelContext(writer, c.name, input_indices, member))
    return submodels


def _name_members(plan: Plan) -> Sequence[str | None]:
    """Return the name of each submodel in the model's struct, or None for a model's only one."""
    if len(plan.submodels) == 1:
        return [None]
    macros = make_macro_names(output.signal.name for output in plan.spec.outputs)
    # With the outputs `a` and `a_initial`, the name out_a_initial_upper could belong to either.
    if any(longer.startswith(f"{macro}_") for macro, longer in permutations(macros, 2)):
        return [f"out{index}" for index in range(len(macros))]
    return [f"out_{macro.lower()}" for macro in macros]


def _list_fed_back_outputs(
    plan: Plan, submodels: Sequence[SubmodelContext], outputs: Sequence[SignalMacros]
) -> list[FedBackOutput]:
    fed_back = []
    for position, index in enumerate(plan.fed_back_outputs):
        label, macro = outputs[index].label, outputs[index].macro
        table = np.asarray(plan.fields["feedback_holdoffs"].initial).reshape(-1, len(submodels))
        meaning = f"samples without adaptation, from an invalid {label}"
        holdoffs = [
            (
                f"{reader.member_prefix}holdoff",
                reader.c.define_count(f"holdoff_{reader.c.signal_macros[label]}", samples, meaning),
            )
            for reader, samples in zip(submodels, table[position], strict=True)
            if samples
        ]
        previous = f"m->previous_outputs[{position}]"
        fed_back.append(FedBackOutput(label, macro, submodels[index], previous, holdoffs))
    return fed_back
