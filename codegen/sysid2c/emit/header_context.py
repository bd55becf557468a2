"""The text and the macros that `templates/common/model.h.j2` prints."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sysid2c.emit.context import SignalMacros, map_signal_macros
from sysid2c.emit.layout import Member, list_shared_members, nest_members
from sysid2c.emit.submodel_context import SubmodelContext
from sysid2c.emit.text import make_term_macro_names
from sysid2c.model.calls import ALARM_FLAGS, STATUS_DESCRIPTIONS, Call, Status
from sysid2c.model.plan import Plan
from sysid2c.model.spec import Signal


class Conversion(NamedTuple):
    """The macros that convert a signal to fixed point: value = offset + integer * lsb."""

    prefix: str
    offset: float
    lsb: float
    exponent: int  # lsb is 2 to this power


class CoefficientMacro(NamedTuple):
    """The index macro of a coefficient."""

    macro: str
    description: str


@dataclass(frozen=True)
class HeaderContext:
    """The header of the model `name`. `signal_macros` has its inputs, then its outputs."""

    plan: Plan
    name: str
    submodels: Sequence[SubmodelContext]
    signal_macros: Sequence[SignalMacros]
    extra_declarations: str  # the family's rendered `header_template`

    @property
    def subject(self) -> str:
        """What the model is, as a noun phrase."""
        spec = self.plan.spec
        outputs = ", ".join(output.signal.name for output in spec.outputs)
        return f"a model of {outputs}" if spec.has_output else "a monitor of its inputs"

    @property
    def equation(self) -> list[str]:
        """The lines of the equation, then the notes on its symbols."""
        notes = (note for submodel in self.submodels for note in submodel.family.equation_notes)
        return [*self.plan.spec.format_equation(), *dict.fromkeys(notes)]

    @property
    def signals(self) -> Sequence[Signal]:
        """The signals that the caller measures."""
        spec = self.plan.spec
        return spec.signals if spec.has_output else spec.inputs

    @property
    def notes(self) -> Iterator[str]:
        """A sentence on the bounds and one on the adaptation of each output."""
        for submodel, spec in zip(self.submodels, self.plan.spec.split_outputs(), strict=True):
            of_output = f" of {submodel.output.label}" if submodel.member else ""
            if spec.output.bounds:
                channel = submodel.plan.output
                low, high = (b * channel.scale + channel.offset for b in submodel.plan.bounds)
                subject = "Every prediction" if submodel.bounds_every_call else "A free run"
                yield f"{subject}{of_output} is clamped between {low:.6g} and {high:.6g}."
            if spec.output.adaptation:
                yield f"Learning{of_output}: {spec.describe_learning()}."
        if Call.UPDATE not in self.plan.calls:
            yield "Learning: none; the coefficients are fixed."

    @property
    def conversions(self) -> Iterator[Conversion]:
        """The conversion of each used signal to fixed point."""
        for signal, macros in zip(self.plan.spec.signals, self.signal_macros, strict=True):
            if macros.conversion:
                lsb, offset = signal.scale / self.plan.format.full_scale, signal.offset or 0.0
                yield Conversion(macros.conversion, offset, lsb, round(math.log2(lsb)))

    @property
    def term_count(self) -> int:
        """The number of coefficients of all outputs."""
        return sum(submodel.coefficient_count for submodel in self.submodels)

    @property
    def has_user_units(self) -> bool:
        """Whether NAME_get_coefficients writes all coefficients in the equation's units."""
        return all(submodel.coefficient_units.are_user_units for submodel in self.plan.submodels)

    @property
    def coefficients(self) -> list[CoefficientMacro]:
        """The index macros, in the order of NAME_get_coefficients."""
        if Call.GET_COEFFICIENTS not in self.plan.calls:
            return []
        signal_macros = map_signal_macros(self.plan)
        terms, descriptions = [], []
        for submodel in self.submodels:
            output, scaling = submodel.output.label, submodel.plan.scaling
            names = submodel.c.parameter_names
            for term, factor, offset in zip(names, scaling.factors, scaling.offsets, strict=True):
                terms.append((signal_macros[output] if submodel.member else "", term))
                description = f"{term}, in {output}" if submodel.member else term
                if not submodel.plan.coefficient_units.are_user_units:
                    description += f": times {factor}" + f", plus {offset}" * bool(offset)
                descriptions.append(description)
        macros = make_term_macro_names(terms, signal_macros)
        return [
            CoefficientMacro(f"{self.name.upper()}_COEF_{macro}", description)
            for macro, description in zip(macros, descriptions, strict=True)
        ]

    @property
    def status_flags(self) -> Iterator[tuple[Status, str]]:
        """Each status bit of the model, with its meaning."""
        for flag, description in STATUS_DESCRIPTIONS.items():
            if self.plan.format.is_fixed and flag in (Status.REJECTED, Status.RESTARTED):
                yield flag, "never set in fixed point"
            elif flag not in ALARM_FLAGS or Call.MONITOR in self.plan.calls:
                yield flag, description

    @property
    def members(self) -> list[Member]:
        """The members of NAME_t."""
        if len(self.submodels) == 1:
            return self.submodels[0].members
        nested = [
            nest_members(f"{s.name}_t {s.member}", f"the state of {s.output.label}", s.members)
            for s in self.submodels
        ]
        return nested + list_shared_members(self.plan)

    @property
    def set_coefficients_notes(self) -> list[str]:
        """The sentences on what NAME_set_coefficients returns, and on what happens next."""
        notes = ["Returns 0; or 1, changing nothing, if one is out of range."]
        if self.plan.format.bits == 16:
            notes = ["Returns 0, since every value is in range."]
        if any(submodel.guards.bounds for submodel in self.submodels):
            notes.append("The next update clamps them to their bounds.")
        return [*notes, *self.submodels[0].family.set_coefficients_notes]
