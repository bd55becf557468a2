"""The statements of `templates/common/state.c.j2`: the calls that take no sample.

All come from the fields of the plan, for any number of outputs.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sysid2c.c_code.syntax import Index, format_address
from sysid2c.c_code.writer import CodeWriter
from sysid2c.emit.layout import select_struct_fields
from sysid2c.emit.submodel_context import SubmodelContext
from sysid2c.model.fields import Field, select_exported
from sysid2c.model.legacy_state import Spans
from sysid2c.model.plan import Plan


class SavedLayout(NamedTuple):
    """How NAME_load recognizes and imports the saved states that have one layout."""

    fingerprint_test: str
    size: str
    import_statements: list[str]


class _StateField(NamedTuple):
    field: Field
    offset: int  # in the exported state
    member: str  # as a function of the whole model reaches it
    submodel: SubmodelContext | None


class CoefficientGroup:
    """The coefficients of `submodel`, which begin at `start` among those of the whole model."""

    def __init__(self, submodel: SubmodelContext, start: int) -> None:
        c, units = submodel.c, submodel.plan.coefficient_units
        self.submodel, self.start, self.count = submodel, start, submodel.coefficient_count
        self.units = None
        if (units.factors != 1).any():
            meaning = "the value in the equation of each scaled coefficient of 1"
            self.units = c.define_table("units", units.factors, meaning)
        # Only the constant term has an offset, which is that of the output.
        self.offset_index = int(np.argmax(units.offsets != 0))
        self.offset = submodel.output.offset if units.offsets.any() else None

    def read(self, index: Index) -> str:
        """Return the C for the coefficient `index` in the equation's units, without its offset."""
        scaled = self.submodel.get_coefficient(index, from_model=True)
        return f"SYSID2C_MUL({scaled}, {self.units}[{index}])" if self.units else scaled

    def format_check(self) -> str | None:
        """Return the C that is 1 if a given coefficient is out of range, or None if none can be."""
        c, source = self.submodel.c, format_address("coefficients", self.start)
        if not (q_formats := self.submodel.plan.q_formats):
            return c.call("check_coefficients", source, *self._list_conversion_arguments())
        if q_formats.coefficient_bits == c.format.bits:
            return None
        return c.call("check_coefficients", source, f"{self.count}u", c.coefficient_bits)

    def format_import(self) -> str:
        """Return the statement that stores the given coefficients."""
        c, theta = self.submodel.c, f"{self.submodel.member_prefix}theta"
        if c.format.is_fixed:
            return c.copy(theta, "coefficients", self.count, source_offset=self.start)
        source = format_address("coefficients", self.start)
        return (
            f"{c.call('import_coefficients', theta, source, *self._list_conversion_arguments())};"
        )

    def _list_conversion_arguments(self) -> list[object]:
        offset = self.offset or self.submodel.c.literal(0)
        units = self.units or "SYSID2C_NO_TABLE"
        return [f"{self.count}u", units, f"{self.offset_index}u", offset]


class StateContext:
    """The statements that reset, export and import the state of `plan`, written with `c`."""

    def __init__(self, plan: Plan, c: CodeWriter, submodels: Sequence[SubmodelContext]) -> None:
        self._plan, self._c, self._submodels = plan, c, submodels
        self.defers_updates = any(submodel.deferred_update for submodel in submodels)
        self.coefficient_groups = [
            CoefficientGroup(submodel, indices.start)
            for submodel, indices in zip(submodels, plan.coefficient_slices, strict=True)
        ]

    @cached_property
    def _state_fields(self) -> list[_StateField]:
        owners = [(s, s.member_prefix, s.plan.state_fields) for s in self._submodels]
        entries, offset = [], 0
        for submodel, prefix, fields in (
            *owners,
            (None, "m->", select_exported(self._plan.fields.values())),
        ):
            for field in fields:
                entries.append(_StateField(field, offset, prefix + field.name, submodel))
                offset += field.length
        return entries

    @property
    def reset_statements(self) -> Iterator[str]:
        """The body of NAME_clear_history, once no step is pending."""
        for submodel in self._submodels:
            for field in submodel.plan.state_fields:
                if field.role == "signal_state":
                    yield from submodel.format_reset(field, submodel.member_prefix)
            yield from self._format_derived_reset(submodel)
        for field in select_exported(self._plan.fields.values()):
            for index, value in enumerate(np.ravel(np.asarray(field.initial))):
                yield f"m->{field.name}[{index}] = {self._c.literal(value)};"

    @property
    def coefficient_checks(self) -> list[str]:
        """The conditions under which NAME_set_coefficients refuses its argument."""
        checks = [check for group in self.coefficient_groups if (check := group.format_check())]
        return checks if len(checks) == 1 else [f"({check} != 0)" for check in checks]

    @property
    def set_statements(self) -> Iterator[str]:
        """The statements with which NAME_set_coefficients stores a valid argument."""
        for group in self.coefficient_groups:
            yield group.format_import()
            yield from self._format_pending_reset(group.submodel)

    @property
    def restore_statements(self) -> Iterator[str]:
        """The body of NAME_restore_coefficients."""
        for submodel in self._submodels:
            yield f"{submodel.name}_restart_estimator({submodel.pointer});"
            if submodel.learning and submodel.learning.adaptation.start != "fit":
                theta = f"{submodel.member_prefix}theta"
                yield self._c.copy(theta, submodel.fitted, submodel.coefficient_count)

    @property
    def export_statements(self) -> Iterator[str]:
        """The body of NAME_export_state."""
        c = self._c
        for field, offset, member, submodel in self._state_fields:
            if field.role == "parameter" and submodel and submodel.deferred_update:
                yield from self._format_coefficient_export(submodel, offset)
            elif field.is_array:
                yield c.copy("state", member, field.length, destination_offset=offset)
            else:
                yield f"state[{offset}] = {f'({c.real})' * (field.c_type != 'number')}{member};"

    @property
    def saved_layouts(self) -> list[SavedLayout]:
        """The present layout of a saved state, then any other that an earlier release wrote."""
        c, plan = self._c, self._plan
        present: Spans = ((0, 0, plan.state_size),)
        fingerprints: dict[tuple[int, Spans], list[object]] = {
            (plan.state_size, present): [f"{c.name.upper()}_FINGERPRINT"]
        }
        for number, legacy in enumerate(plan.legacy_states, 1):
            macro = c.define_expression(
                f"legacy_fingerprint_{number}",
                f"0x{legacy.fingerprint:08X}uL",
                "identifies a state of this model that an earlier release saved",
            )
            fingerprints.setdefault((legacy.state_size, legacy.spans), []).append(macro)
        layouts = []
        for (size, spans), macros in fingerprints.items():
            tests = [f"saved->fingerprint == {macro}" for macro in macros]
            test = " ||\n        ".join(f"({t})" for t in tests) if len(tests) > 1 else tests[0]
            size_text = f"{c.name.upper()}_STATE_SIZE" if size == plan.state_size else f"{size}u"
            layouts.append(SavedLayout(test, size_text, list(self._format_import(spans))))
        return layouts

    def _format_import(self, spans: Spans) -> Iterator[str]:
        """Yield the statements that load `saved`. A field that no span covers becomes 0."""
        c = self._c
        for field, offset, member, _ in self._state_fields:
            sources = (old + offset - new for new, old, n in spans if new <= offset < new + n)
            source, cast = next(sources, None), f"({field.c_type})" * (field.c_type != "number")
            if source is None:
                zero = c.literal(0)
                yield (
                    c.fill(member, field.length, zero) if field.is_array else f"{member} = {zero};"
                )
            elif field.is_array:
                yield c.copy(member, "saved->state", field.length, source_offset=source)
            else:
                yield f"{member} = {cast}saved->state[{source}];"
        for submodel in self._submodels:
            yield from self._format_pending_reset(submodel)
            if submodel.deferred_update and submodel.deferred_update.refresh_function:
                yield f"{submodel.deferred_update.refresh_function}({submodel.pointer});"
            yield from self._format_derived_reset(submodel)

    def _format_coefficient_export(self, submodel: SubmodelContext, offset: int) -> list[str]:
        def format_body(i: Index) -> str:
            return f"    state[{offset + i}] = {submodel.get_coefficient(i, from_model=True)};\n"

        return self._c.loop(submodel.coefficient_count, caller=format_body).splitlines()

    @staticmethod
    def _format_pending_reset(submodel: SubmodelContext) -> Iterator[str]:
        if submodel.deferred_update:
            pending = submodel.plan.fields[submodel.deferred_update.pending_field]
            yield from submodel.format_reset(pending, submodel.member_prefix)

    @staticmethod
    def _format_derived_reset(submodel: SubmodelContext) -> Iterator[str]:
        """Yield the reset of the derived state, except what a deferring estimator maintains."""
        for field in select_struct_fields(submodel.plan.fields.values()):
            is_maintained = submodel.deferred_update and field.name != "status"
            if field.role == "derived_state" and not is_maintained:
                yield from submodel.format_reset(field, submodel.member_prefix)
