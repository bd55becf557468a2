"""The values that `templates/families/pca` prints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sysid2c.c_code.context import FamilyContext
from sysid2c.c_code.symbols import ConstantArray, Macro
from sysid2c.c_code.syntax import Index, format_address, format_unsigned
from sysid2c.c_code.writer import SubmodelWriter
from sysid2c.families.narx.context import SQRT_HEADER, TermCode
from sysid2c.families.pca.kernels import MINOR_COMPONENT_RATIO
from sysid2c.families.pca.rank_one import MAX_SECULAR_STEPS
from sysid2c.families.pca.spec import ComponentSpec

_MAX_UNROLLED_VARIABLES = 14  # unrolled code grows with the square of this


@dataclass(frozen=True, kw_only=True)
class PcaContext(FamilyContext):
    """A model with principal components, and the C for its vectors of one element per variable."""

    c: SubmodelWriter
    terms: TermCode
    variable_count: int
    component_count: int
    adapts: bool
    is_rank_one: bool
    unrolls: bool  # whether the loops over the variables and the components are unrolled
    uses_registers: bool  # whether a vector is moved to FPU registers in one instruction
    has_gate: bool
    has_fitted_gate: bool
    detects_setpoint_changes: bool
    takes_late_labels: bool
    input_columns: ConstantArray  # the input of each variable that is not a past output
    minor_ratio: Macro
    max_secular_iterations: Macro
    no_label: float  # a y that is rejected, for a caller that has no NaN

    @property
    def inline(self) -> str:
        """The storage class of a function that loops over the variables."""
        return self.c.inline if self.unrolls else "static"

    @property
    def basis_type(self) -> str:
        """The element type of the arrays that `get_basis` returns."""
        return f"{'const' if self.adapts else 'SYSID2C_ROM'} {self.c.real}"

    def get_basis(self, name: str) -> str:
        """Return the C array of the field `name`, which is a constant table in a frozen model."""
        return f"m->{name}" if self.adapts else str(self.c.constants[name])

    def loop(
        self, stop: Index, *, caller: Callable[[Index], str], unroll: bool = True, **options: Any
    ) -> str:
        """Return a loop as `CodeWriter.loop` does, with a `size_t` index."""
        unroll = unroll and self.unrolls
        return self.c.loop(stop, caller=caller, type="size_t", unroll=unroll, **options)

    def load_row(
        self,
        variable: str,
        array: str,
        offset: Index = 0,
        count: Index | None = None,
        capacity: int | None = None,
    ) -> str:
        """Return the declaration of `variable`, to read `count` elements from `array[offset]`.

        `count` and its largest value, `capacity`, default to the number of variables.
        """
        address = format_address(array, offset)
        if not self.uses_registers:
            return f"{self.basis_type} *{variable} = {address};"
        declaration = f"{self.c.real} {variable}[{capacity or self.variable_count}];"
        length = format_unsigned(count or self.variable_count)
        return f"{declaration}\nSYSID2C_LOAD_ROW({variable}, {address}, {length});"

    def store_row(
        self, variable: str, array: str, offset: Index = 0, count: Index | None = None
    ) -> str:
        """Return a statement that copies `variable` to `array[offset]`.

        `count` defaults to the number of variables, and may differ only with `uses_registers`.
        """
        length = self.variable_count
        if not self.uses_registers:
            return self.loop(
                length, caller=lambda i: f"    {array}[{offset + i}] = {variable}[{i}];\n"
            ).rstrip()
        address = format_address(array, offset)
        return f"SYSID2C_STORE_ROW({variable}, {address}, {format_unsigned(count or length)});"


def build_context(c: SubmodelWriter) -> PcaContext:
    """Return the template and its values for the soft sensor or the monitor of `c`."""
    submodel, spec = c.submodel, c.submodel.spec
    assert isinstance(spec, ComponentSpec)
    pca, adaptation = spec.output.pca, spec.output.adaptation
    gate, adapts = adaptation.rule.gate if adaptation else None, adaptation is not None
    unrolls = c.unrolls and pca.variable_count <= _MAX_UNROLLED_VARIABLES
    input_columns = [column for column in spec.variable_columns if column < len(spec.inputs)]
    no_output = "The model has no output. Each call returns this as its prediction, and ignores y."
    return PcaContext(
        template="families/pca/model.c.j2",
        header_template="families/pca/declarations.h.j2",
        runtime_headers=[SQRT_HEADER] * adapts,
        equation_notes=[] if spec.has_output else [no_output],
        set_coefficients_notes=["The next label that is learned from replaces them."],
        regressor_is_history=submodel.structure.terms_are_history,
        simulates_on_history=True,
        flattens_update=False,
        c=c,
        terms=TermCode(c),
        variable_count=pca.variable_count,
        component_count=pca.components,
        adapts=adapts,
        is_rank_one=pca.is_rank_one,
        unrolls=unrolls,
        uses_registers=unrolls and adapts and c.format.bits == 32,
        has_gate=gate is not None,
        has_fitted_gate=bool(gate and gate.fitted),
        detects_setpoint_changes=bool(gate and gate.setpoint_increment != gate.fault_increment),
        takes_late_labels=adapts and spec.has_output and not submodel.output.max_lag,
        input_columns=c.define_index_table(
            "input_columns", input_columns, "the index in u of each variable's input"
        ),
        minor_ratio=c.define_macro(
            "minor_component_ratio",
            MINOR_COMPONENT_RATIO,
            "a T^2 above this times |z|^2 lies along components of little variance",
        ),
        max_secular_iterations=c.define_count(
            "max_secular_iterations", MAX_SECULAR_STEPS, "for one root of the secular equation"
        ),
        no_label=3 * c.format.largest,
    )
