"""Rendering NAME.trace.h, the optional header with which firmware prints a trace of its calls."""

from typing import NamedTuple

from sysid2c.emit.context import build_template_context
from sysid2c.emit.rendering import render_template
from sysid2c.model.calls import Call
from sysid2c.model.plan import Plan

_CALLS_WITH_MEASUREMENTS = {Call.OBSERVE, Call.UPDATE}
_CALLS_WITH_INPUTS = {Call.PREDICT, Call.SIMULATE, Call.UPDATE_INPUTS, *_CALLS_WITH_MEASUREMENTS}
_TRACEABLE_CALLS = {Call.INIT, Call.CLEAR_HISTORY, Call.RESTORE_COEFFICIENTS, *_CALLS_WITH_INPUTS}


class TracedCall(NamedTuple):
    """A call that the tracer can print, with the number of words of each kind in its line."""

    call: Call
    input_count: int
    measurement_count: int
    prediction_count: int

    @property
    def name(self) -> str:
        """The call's name in the C, and in a trace."""
        return self.call.name.lower()

    @property
    def word_count(self) -> int:
        return self.input_count + self.measurement_count + self.prediction_count


def get_tracer_filename(name: str) -> str:
    """Return the file name of the tracer of the model `name`."""
    return f"{name}.trace.h"  # no model's name has a dot, so this cannot be another's header


def list_traced_calls(plan: Plan) -> list[TracedCall]:
    """Return those calls of the model that have a traced form."""
    input_count, output_count = len(plan.spec.inputs), len(plan.spec.outputs)
    return [
        TracedCall(
            call,
            input_count=input_count if call in _CALLS_WITH_INPUTS else 0,
            measurement_count=output_count if call in _CALLS_WITH_MEASUREMENTS else 0,
            prediction_count=output_count if call in _CALLS_WITH_INPUTS else 0,
        )
        for call in sorted(plan.calls & _TRACEABLE_CALLS)
    ]


def render_tracer(plan: Plan, name: str) -> str:
    """Return the text of the tracer of the model `name`."""
    context = build_template_context(plan, name)
    context["calls"] = [traced for traced in list_traced_calls(plan) if traced.call != Call.INIT]
    return render_template("trace.h.j2", plan.spec.precision, context)
