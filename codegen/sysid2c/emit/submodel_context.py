"""The values that `templates/common/submodel.c.j2` prints for one output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from sysid2c.c_code.channels import ChannelCode
from sysid2c.c_code.context import EstimatorContext, FamilyContext
from sysid2c.c_code.symbols import ConstantArray
from sysid2c.c_code.syntax import Index, format_unsigned
from sysid2c.c_code.writer import SubmodelWriter
from sysid2c.emit.guard_context import GuardContext
from sysid2c.emit.layout import Member, list_submodel_members
from sysid2c.estimators import get_estimator
from sysid2c.families import get_family
from sysid2c.model.adaptation import Adaptation
from sysid2c.model.fields import Field

_MAX_RUNS = 3  # of equal initial values; with more, a table is smaller than assignments


class SampleCall(NamedTuple):
    """One of simulate, observe and update, with the C expressions that differ among them."""

    name: str
    signature: str
    is_measured: bool  # whether it takes y
    adapts: bool
    sample: str  # what enters the history
    error: str  # the one-step error
    update_holdoff: str
    combined_status: str


class SubmodelContext:
    """The code of the submodel of `c`. Templates know it as `submodel`.

    Parameters
    ----------
    c : SubmodelWriter
        The submodel's writer.
    model_name : str
        The prefix of the whole model's names.
    input_indices : sequence
        The C index in u of each of the submodel's inputs, used or not.
    member : str or None
        The submodel's member in the model's struct, or None if that struct is the submodel's own.
    """

    def __init__(
        self,
        c: SubmodelWriter,
        model_name: str,
        input_indices: Sequence[object],
        member: str | None,
    ) -> None:
        plan, spec = c.submodel, c.submodel.spec
        self.c, self.plan, self.name, self.member = c, plan, c.name, member
        self._model_macro = model_name.upper()
        # How a function of the whole model reaches the submodel's struct, and its members.
        self.pointer = f"&m->{member}" if member else "m"
        self.member_prefix = f"m->{member}." if member else "m->"
        self.linkage = "static " if member else ""

        self.inputs = [
            ChannelCode(c, channel, spec.inputs[channel.column], input_indices[channel.column])
            for channel in plan.inputs
        ]
        self.output = ChannelCode(c, plan.output, spec.output.signal)
        self.bounds_every_call = bool(plan.fields["bounds_every_call"].initial)
        bounded = f"{'predicted' if self.bounds_every_call else 'simulated'} {self.output.label}"
        self.lower_bound, self.upper_bound = (
            self.output.define_level(f"{side}_bound", bound, f"the {side} bound on the {bounded}")
            for side, bound in zip(("lower", "upper"), plan.bounds, strict=True)
        )
        self.guards = GuardContext(c, self.inputs, self.output)
        self.fitted = c.define_table(
            "fitted", plan.coefficients, "the fitted coefficients, in scaled units"
        )

        self.family: FamilyContext = get_family(spec.kind).build_context(c)
        self.estimator: EstimatorContext | None = None
        self.learning: LearningContext | None = None
        if adaptation := spec.output.adaptation:
            if plan.update_kernel:  # otherwise, the family's template has its own estimator
                self.estimator = get_estimator(adaptation.rule.name).build_context(c)
            self.learning = LearningContext(self, adaptation)
        self.deferred_update = self.estimator.deferred_update if self.estimator else None

        self.history_length, self.coefficient_count = c.history_length, len(plan.coefficients)
        self.status_type = plan.fields["status"].c_type
        self.has_plain_theta = bool(self.learning) and not self.deferred_update
        self.prediction_reads_state = bool(self.learning) or self.family.reads_state
        self.looks_ahead_on_history = self.family.simulates_on_history and not member
        # psi in a call that changes the model, and in the function that computes the prediction.
        is_history = self.family.regressor_is_history
        self.regressor_length = 0 if is_history else self.coefficient_count
        self.regressor = "m->history" if is_history else "psi"
        self.prediction_regressor = "x" if is_history else "psi"
        # Whether NAME_push_inputs must know of the first sample, which fills a whole delay line.
        self._inputs_fill_history = self.family.has_internal_signals or any(
            code.buffer_length > 1 for code in self.inputs
        )

    def get_variables(self) -> dict[str, Any]:
        """Return the template variables that replace or add to those of the whole model."""
        c = self.c
        return {
            "submodel": self,
            "name": self.name,
            "spec": self.plan.spec,
            "c": c,
            "constants": c.constants,
            "inline": c.inline,
            "inline_loops": c.inline_loops,
            "linkage": self.linkage,
            "inputs": self.inputs,
            "output": self.output,
            "guards": self.guards,
            "family": self.family,
            "estimator": self.estimator,
            "learning": self.learning,
            "theta": self.learning.theta if self.learning else self.fitted,
            "count": self.learning.count if self.learning else self.coefficient_count,
        }

    @property
    def members(self) -> list[Member]:
        """The members of the submodel's struct."""
        return list_submodel_members(self.plan)

    @cached_property
    def initial_tables(self) -> dict[str, ConstantArray]:
        """A table of the initial values of each array in the state, by the field's name."""
        tables = {}
        for field in self.plan.state_fields:
            values = np.ravel(np.asarray(field.initial))
            if field.role == "parameter" and np.array_equal(values, self.plan.coefficients):
                tables[field.name] = self.fitted
            elif field.is_array and field.name != "history":
                description = f"the initial {field.name}: {field.description}"
                name = f"initial_{field.name}"
                tables[field.name] = self.c.define_table(name, values, description)
        return tables

    def format_reset(self, field: Field, prefix: str) -> Iterator[str]:
        """Yield the statements that set the member `prefix + field.name` to its initial value."""
        c, target, values = self.c, prefix + field.name, np.ravel(np.asarray(field.initial))
        if not field.is_array:
            yield f"{target} = {self._format_initial_scalar(field, values[0])}"
            return
        runs = [list(run) for _, run in groupby(values, key=lambda value: value.tobytes())]
        table = self.initial_tables.get(field.name)
        is_tuning = field.role != "signal_state" and len(runs) == len(values) > 1
        if table and (table is self.fitted or is_tuning or len(runs) > _MAX_RUNS):
            yield c.copy(target, table, len(values))
            return
        offset = 0
        for run in runs:
            yield c.fill(target, len(run), c.literal(run[0]), offset)
            offset += len(run)

    def _format_initial_scalar(self, field: Field, value: float) -> str:
        """Return the end of the assignment of `value`, with a name or a comment unless it is 0."""
        if field.name == "excitation_countdown":
            return f"{self.c.constants['excitation_samples']};"
        literal = f"{int(value)}u" if field.c_type.startswith("uint") else self.c.literal(value)
        return f"{literal}; /* {field.description} */" if value else f"{literal};"

    def get_coefficient(self, index: Index, from_model: bool = False) -> str:
        """Return the C for the present value of a coefficient, in scaled units.

        With `from_model`, `m` points to the whole model's struct, and not to the submodel's.
        """
        pointer, prefix = (self.pointer, self.member_prefix) if from_model else ("m", "m->")
        if self.deferred_update:
            return f"{self.name}_get_coefficient({pointer}, {format_unsigned(index)})"
        return f"{prefix}theta[{index}]" if self.learning else f"{self.fitted}[{index}]"

    @property
    def push_inputs_parameters(self) -> str:
        """The parameter list of NAME_push_inputs."""
        started = "unsigned started, " * self._inputs_fill_history
        return f"{self.c.real} x[], {started}const {self.c.real} u[]"

    def call_push_inputs(self, history: str, started: str, row: str) -> str:
        """Return a call that pushes the inputs in `row` into `history`."""
        arguments = [history, *[started] * self._inputs_fill_history, row]
        return f"{self.name}_push_inputs({', '.join(arguments)})"

    def push_inputs(self, history: str, started: str, row: str, keeps_status: bool = False) -> str:
        """Return that call as a statement. With `keeps_status`, it declares `input_status`."""
        if not self.inputs:
            return "(void)u;"
        result = "const unsigned input_status = " if keeps_status else "(void)"
        return f"{result}{self.call_push_inputs(history, started, row)};"

    @property
    def prediction_parameters(self) -> str:
        """The parameter list of NAME_compute_prediction."""
        real = self.c.real
        return self._join_prediction_list(
            f"const {self.name}_t *m", f"const {real} x[]", f"{real} psi[]"
        )

    def compute_prediction(self, history: str) -> str:
        """Return a call that predicts from `history`, and fills the local array psi."""
        return f"{self.name}_compute_prediction({self._join_prediction_list('m', history, 'psi')})"

    def _join_prediction_list(self, model: str, history: str, regressor: str) -> str:
        entries = [
            (model, self.prediction_reads_state),
            (history, self.family.reads_history),
            (regressor, bool(self.regressor_length)),
        ]
        return _join_needed(entries)

    def bound_prediction(self, value: str, uses_bounds: bool) -> str:
        """Return a call that writes `value` to the local `prediction`, and gives the status bits.

        It clamps to the output's bounds if `uses_bounds`, and otherwise only prevents overflow.
        """
        c = self.c
        if uses_bounds and self.plan.spec.output.bounds:
            bounds = self.lower_bound, self.upper_bound
            return c.call("clamp_prediction", "&prediction", value, constants=bounds)
        limits = [] if c.format.is_fixed else [self.output.valid_limit]
        return c.call("limit_prediction", "&prediction", value, constants=limits)

    @property
    def sample_calls(self) -> list[SampleCall]:
        """The calls that change the model."""
        names = ["simulate", "observe", *["update"] * bool(self.learning)]
        return [self._build_sample_call(name) for name in names]

    def _build_sample_call(self, call: str) -> SampleCall:
        c, is_measured, adapts = self.c, call != "simulate", call == "update"
        flattens = adapts and self.family.flattens_update and not c.is_for_speed
        parameters = f"{self.name}_t *m, const {c.real} u[]" + f", {c.real} y" * is_measured
        qualifiers = self.linkage + "SYSID2C_FLATTEN " * flattens
        sample = "prediction" if not is_measured else "y" if c.format.is_fixed else "sample"
        has_sample = is_measured and self.plan.spec.has_output
        input_status = "input_status" if self.inputs else "0u"
        output_status = "output_status" if has_sample else f"{self._model_macro}_REJECTED"
        statuses = ["status", *["input_status"] * bool(self.inputs), *[output_status] * has_sample]
        return SampleCall(
            name=call,
            signature=f"{qualifiers}{c.real} {self.name}_{call}({parameters})",
            is_measured=is_measured,
            adapts=adapts,
            sample=sample,
            error=c.subtract(sample, "prediction"),
            update_holdoff=f"{self.name}_update_holdoff(m, {input_status}, {output_status})",
            combined_status=" | ".join(statuses),
        )


@dataclass(frozen=True)
class LearningContext:
    """The functions through which `submodel` adapts. Templates know it as `learning`.

    NAME_adapt_coefficients applies the guards. It calls NAME_update_selected, if only some
    coefficients adapt or some have bounds, and that calls the estimator's NAME_update_estimate.
    """

    submodel: SubmodelContext
    adaptation: Adaptation

    @property
    def selects_coefficients(self) -> bool:
        """Whether only some coefficients adapt, so that the estimator updates a copy of them."""
        return bool(self.adaptation.adapted_indices)

    @property
    def count(self) -> int:
        """The number of coefficients that the estimator updates."""
        return len(self.adaptation.adapted_indices or self.submodel.plan.coefficients)

    @property
    def tied_count(self) -> int:
        """The number of coefficients that change in proportion to the first adapted one."""
        return len(self.adaptation.tied_indices)

    @property
    def theta(self) -> str:
        """The C array that the estimator updates."""
        return "theta" if self.selects_coefficients else "m->theta"

    @property
    def return_type(self) -> str:
        """The return type of NAME_update_estimate and NAME_update_selected."""
        estimator = self.submodel.estimator
        return "void" if estimator and not estimator.can_overflow else "int"

    @property
    def restart_statements(self) -> list[str]:
        """The body of NAME_restart_estimator."""
        submodel = self.submodel
        fields = [field for field in submodel.plan.state_fields if field.role != "signal_state"]
        if submodel.deferred_update:
            fields.append(submodel.plan.fields[submodel.deferred_update.pending_field])
        return [statement for field in fields for statement in submodel.format_reset(field, "m->")]

    @property
    def estimator_parameters(self) -> str:
        """The parameter list of NAME_update_estimate."""
        c = self.submodel.c
        return self._join_estimator_list(
            f"{c.name}_t *m", f"{c.real} theta[]", f"const {c.real} psi[]", f"{c.wide} error"
        )

    @property
    def adapt_parameters(self) -> str:
        """The parameter list of NAME_adapt_coefficients."""
        c = self.submodel.c
        training_error = f",\n    {c.wide} training_error" * self.submodel.family.has_training_error
        errors = f"{c.wide} error{training_error}"
        return self._join_adapt_list(
            f"{c.name}_t *m", f"const {c.real} psi[]", errors, "unsigned has_diverged"
        )

    def get_adapted_index(self, index: Index) -> str:
        """Return the C index in `m->theta` of the estimator's coefficient `index`."""
        if not self.selects_coefficients:
            return str(index)
        if isinstance(index, int):
            return str(self.adaptation.adapted_indices[index])
        return f"{self.submodel.c.constants['adapted_indices']}[{index}]"

    def call_estimator(self) -> str:
        """Return a call of NAME_update_estimate."""
        arguments = self._join_estimator_list("m", "theta", "psi", "error")
        return f"{self.submodel.name}_update_estimate({arguments})"

    def call_update(self) -> str:
        """Return the call that updates `m->theta` from the variables psi and error."""
        if self.selects_coefficients or self.adaptation.bounds:
            return f"{self.submodel.name}_update_selected(m, psi, error)"
        return self.call_estimator()

    def call_adapt(self, error: str) -> str:
        """Return a call of NAME_adapt_coefficients. A clamped prediction counts as divergence."""
        gradient = "gradient" if self.selects_coefficients else self.submodel.regressor
        arguments = self._join_adapt_list("m", gradient, error, "status")
        return f"{self.submodel.name}_adapt_coefficients({arguments})"

    def _join_estimator_list(self, model: str, theta: str, regressor: str, error: str) -> str:
        has_state = any(f.role == "estimator_state" for f in self.submodel.plan.state_fields)
        entries = [
            (model, has_state or not self.selects_coefficients),
            (theta, self.selects_coefficients),
            (regressor, not self.submodel.deferred_update),
            (error, True),
        ]
        return _join_needed(entries)

    def _join_adapt_list(self, model: str, regressor: str, error: str, has_diverged: str) -> str:
        entries = [
            (model, True),
            (regressor, not self.submodel.deferred_update),
            (error, True),
            (has_diverged, not self.submodel.c.format.is_fixed),
        ]
        return _join_needed(entries)


def _join_needed(entries: list[tuple[str, bool]]) -> str:
    """Return a C argument or parameter list of the entries that are marked as needed."""
    return ", ".join(text for text, is_needed in entries if is_needed)
