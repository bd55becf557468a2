"""`CodeWriter`, which templates know as `c`: C expressions and statements for one precision."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sysid2c.c_code.symbols import ConstantArray, Macro, Symbol
from sysid2c.c_code.syntax import (
    Index,
    IndexExpression,
    format_address,
    format_literal,
    format_loop,
)
from sysid2c.model.fields import Field
from sysid2c.model.formats import FORMATS
from sysid2c.model.plan import Submodel

MAX_UNROLLED_LENGTH = 128  # of the coefficients or the history
_MAX_CALL_WIDTH = 90  # characters
MAX_REGISTER_ROW = 16  # the most floats that SYSID2C_LOAD_ROW moves in one instruction


class CodeWriter:
    """Formats the C that depends on the precision and on `optimize`, and collects its constants.

    Methods that a template calls have the short names of the C operations that they stand for.
    Most return a call of a function in `runtime_c/sysid2c_helpers.h.j2`.
    """

    def __init__(self, name: str, precision: str, optimize: str = "speed") -> None:
        self.name = name  # the prefix of functions, tables and, in upper case, macros
        self.format = FORMATS[precision]
        bits, is_fixed = self.format.bits, self.format.is_fixed
        self.suffix = precision if is_fixed else f"f{bits}"  # of the runtime's functions
        self.real = f"int{bits}_t" if is_fixed else "float" if bits == 32 else "double"
        self.wide = f"int{2 * bits}_t" if is_fixed else self.real  # holds a product or an error
        self.overflow_limit = f"SYSID2C_OVERFLOW_LIMIT_{self.suffix.upper()}"
        prefix = "SYSID2C_FIXED" if is_fixed else "SYSID2C_FLOAT"
        self.unroll_pragma = f"{prefix}_UNROLL"
        self.is_for_speed = optimize == "speed"
        self.inline = f"{prefix}_HOT" if self.is_for_speed else "static"  # a storage class
        self.unrolls = False
        self._symbols: dict[str, Symbol] = {}

    def define_macro(self, name: str, value: float, description: str) -> Macro:
        """Return a named constant of the model's number type."""
        literal = self.literal(value)
        return self.define_expression(name, f"({literal})" if value < 0 else literal, description)

    def define_count(self, name: str, value: int, description: str) -> Macro:
        """Return a named unsigned constant."""
        return self.define_expression(name, f"{int(value)}u", description)

    def define_expression(self, name: str, expression: str, description: str) -> Macro:
        """Return a macro for the C `expression`."""
        return self._add_symbol(Macro(f"{self.name}_{name}".upper(), description, expression))

    def define_table(self, name: str, values: Iterable[float], description: str) -> ConstantArray:
        """Return a constant table of the model's number type."""
        cells = [self.literal(value) for value in values]
        return self._add_symbol(ConstantArray(f"{self.name}_{name}", description, self.real, cells))

    def define_index_table(
        self, name: str, values: Iterable[int], description: str
    ) -> ConstantArray:
        """Return a constant table of the narrowest unsigned type that holds `values`."""
        indices = [int(value) for value in values]
        c_type = f"{np.min_scalar_type(max(indices, default=0)).name}_t"
        cells = [f"{index}u" for index in indices]
        return self._add_symbol(ConstantArray(f"{self.name}_{name}", description, c_type, cells))

    def get_used_macros(self) -> list[Macro]:
        """Return the macros that have been printed, in the order of their definition."""
        return [s for s in self._symbols.values() if isinstance(s, Macro) and s.is_used]

    def get_used_tables(self) -> list[ConstantArray]:
        """Return the tables that have been printed, in the order of their definition."""
        return [s for s in self._symbols.values() if isinstance(s, ConstantArray) and s.is_used]

    def _add_symbol[S: Symbol](self, symbol: S) -> S:
        while symbol.name in self._symbols:  # a name may contain that of any column
            symbol.name += f"_{len(self._symbols)}"
        self._symbols[symbol.name] = symbol
        return symbol

    def literal(self, value: float) -> str:
        """Return `value` as a literal of the model's number type."""
        return format_literal(value, self.format.dtype)

    def call(self, function: str, *arguments: object, constants: Sequence[object] = ()) -> str:
        """Return a call of the runtime's `function` in this precision.

        `constants` are its last arguments. In a long call, they go on continuation lines.
        """
        head = f"sysid2c_{function}_{self.suffix}({', '.join(map(str, arguments))}"
        tail = ", ".join(map(str, constants))
        if not tail:
            return f"{head})"
        if len(head) + len(tail) <= _MAX_CALL_WIDTH:
            return f"{head}, {tail})"
        lines = textwrap.wrap(tail, _MAX_CALL_WIDTH + 15, break_long_words=False)
        return f"{head}," + "".join(f"\n        {line}" for line in lines) + ")"

    def abs(self, value: object) -> str:
        """Return the magnitude of `value`."""
        if self.format.is_fixed:
            return self.call("get_magnitude", value)
        return f"SYSID2C_ABS{self.format.bits}({value})"

    def subtract(self, left: object, right: object) -> str:
        """Return the difference of two samples, in the wide type."""
        return f"({self.wide}){left} - {right}" if self.format.is_fixed else f"{left} - {right}"

    def saturate(self, value: str) -> str:
        """Return `value`, of the wide type, saturated to the model's number type."""
        return self.call("saturate", value) if self.format.is_fixed else value

    def narrow(self, value: str) -> str:
        """Return `value`, of the wide type but in range, cast to the model's number type."""
        return f"({self.real}){value}" if self.format.is_fixed else value

    def clamp(self, value: object, low: object, high: object) -> str:
        """Return `value` clamped to [low, high], in the wide type."""
        return self.call("clamp_value", value, low, high)

    def exceeds(self, value: object, limit: object) -> str:
        """Return the condition that the magnitude of `value` is above `limit`, or is NaN."""
        return f"{self.call('exceeds_limit', value, limit)} != 0"

    def is_finite(self, value: object) -> str:
        """Return the condition that the floating-point `value` has not overflowed."""
        return f"{self.call('exceeds_limit', value, self.overflow_limit)} == 0"

    def dot(self, left: str, right: str, count: int) -> str:
        """Return the inner product of two floating-point arrays in RAM."""
        return self.call("compute_dot" + "_unrolled" * self.unrolls, left, right, f"{count}u")

    def copy(
        self,
        destination: str,
        source: str | ConstantArray,
        count: int,
        *,
        destination_offset: Index = 0,
        source_offset: Index = 0,
        unroll: bool = False,
    ) -> str:
        """Return a statement that copies `count` numbers. `unroll` marks per-sample code."""
        if count == 1:
            return f"{destination}[{destination_offset}] = {source}[{source_offset}];"
        variant = (
            "_table"
            if isinstance(source, ConstantArray)
            else "_unrolled" * (unroll and self.unrolls)
        )
        target = format_address(destination, destination_offset)
        origin = format_address(source, source_offset)
        return f"{self.call(f'copy{variant}', target, origin, f'{count}u')};"

    def fill(self, array: str, count: int, value: object, offset: int = 0) -> str:
        """Return a statement that sets `count` elements of `array`, from `offset`, to `value`."""
        if count == 1:
            return f"{array}[{offset}] = {value};"
        return f"{self.call('fill', format_address(array, offset), f'{count}u', value)};"

    def push(self, array: str, offset: int, length: int, value: object, started: str) -> str:
        """Return a statement that pushes `value` into the delay line at `array[offset]`."""
        if length == 1:
            return f"{array}[{offset}] = {value};"
        function = "push_sample" + "_unrolled" * self.unrolls
        return f"{self.call(function, f'&{array}[{offset}]', f'{length}u', value, started)};"

    def variable(self, name: str) -> IndexExpression:
        """Return the unsigned C variable `name`, for index arithmetic."""
        return IndexExpression(name)

    def loop(
        self,
        stop: Index,
        *,
        caller: Callable[[Index], str],
        start: Index = 0,
        step: int = 1,
        descending: bool = False,
        index: str = "i",
        type: str = "unsigned",
        unroll: bool = True,
    ) -> str:
        """Return a loop, for `{% call(i) c.loop(count) %}`. See `format_loop`."""
        pragma = self.unroll_pragma if unroll and self.unrolls else ""
        return format_loop(
            caller,
            start,
            stop,
            index=index,
            index_type=type,
            step=step,
            descending=descending,
            pragma=pragma,
        )


class SubmodelWriter(CodeWriter):
    """The writer of one submodel's code, with a symbol for each of its constant fields.

    `parameter_names` are the submodel's terms as the whole model's equation writes them, and
    `signal_macros` maps the name of each input and output to its part of a macro's name.
    """

    def __init__(
        self,
        submodel: Submodel,
        name: str,
        optimize: str,
        parameter_names: Sequence[str],
        signal_macros: Mapping[str, str],
    ) -> None:
        super().__init__(name, submodel.spec.precision, optimize)
        self.submodel, self.parameter_names = submodel, parameter_names
        self.signal_macros = signal_macros
        self.history_length = submodel.fields["history"].length
        longest = max(len(submodel.coefficients), self.history_length)
        self.unrolls = self.is_for_speed and longest <= MAX_UNROLLED_LENGTH
        # The storage class of a per-sample function that has loops over the terms or the history.
        self.inline_loops = self.inline if self.unrolls else "static"
        if q_formats := submodel.q_formats:
            self.coefficient_bits = self.define_count(
                "coefficient_bits",
                q_formats.coefficient_bits,
                "the width of a coefficient, in bits",
            )
            self.coefficient_fraction_bits = self.define_count(
                "coefficient_fraction_bits",
                q_formats.coefficient_fraction_bits,
                "the bits of a coefficient below its binary point",
            )

    @cached_property
    def constants(self) -> dict[str, Symbol | None]:
        """The symbol of each constant field by name, or None for a field that is unused."""
        fields = self.submodel.fields.values()
        return {f.name: self._define_field(f) for f in fields if f.role == "constant"}

    def read_field(self, name: str) -> Any:
        """Return the value of the field `name`, or None if the submodel does not have it."""
        field = self.submodel.fields.get(name)
        return field.initial if field else None

    def _define_field(self, field: Field) -> Symbol | None:
        if not field.length:
            return None
        values, is_index = np.ravel(np.asarray(field.initial)), field.c_type == "index"
        if field.is_array:
            define_array = self.define_index_table if is_index else self.define_table
            return define_array(field.name, values, field.description)
        define_scalar = self.define_count if is_index else self.define_macro
        return define_scalar(field.name, values[0], field.description)
