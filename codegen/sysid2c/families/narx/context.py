"""The values that `templates/families/narx` prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sysid2c.c_code.channels import ChannelCode
from sysid2c.c_code.context import FamilyContext
from sysid2c.c_code.symbols import ConstantArray
from sysid2c.c_code.syntax import Index
from sysid2c.c_code.writer import SubmodelWriter
from sysid2c.estimators import get_estimator
from sysid2c.families.narx.plan import TermStructure
from sysid2c.families.narx.products import DerivedFactor
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.model.terms import format_term

_MAX_WRITTEN_OUT = 100  # terms or products; with more, tables and a loop compute them
SQRT_HEADER = "sysid2c_sqrt.h"


class Value(NamedTuple):
    """A C `expression`, with the variable that holds it and a label for its comment."""

    expression: str
    name: str = ""
    label: str = ""


class ProductTables(NamedTuple):
    """The product graph as tables of indices into the C array `values`."""

    left: ConstantArray
    right: ConstantArray
    shifts: ConstantArray
    terms: ConstantArray


class FilterContext(NamedTuple):
    """The hidden signal, and each weighted tap of its filter."""

    channel: ChannelCode
    taps: list[Value]


class TermCode:
    """The C that computes the terms of the submodel of `c` from the history x.

    `precomputed_names` are the variables of the values that follow the constant 1 in the numbering
    of `products.py`. A family that has such values defines them ahead of this code.
    """

    def __init__(self, c: SubmodelWriter, precomputed_names: Sequence[str] = ()) -> None:
        structure: TermStructure = c.submodel.structure
        graph, q_formats = structure.graph, c.submodel.q_formats
        self._c, self._graph = c, graph
        self._shifts = q_formats.product_shifts if q_formats else (0,) * len(graph.products)
        self.takes_square_roots = any(factor.function == "sqrt" for factor in graph.factors)
        self.product_count = len(graph.products)
        self._factor_names = [f"factor{i}" for i in range(len(graph.factors))]
        self._product_names = [f"product{i}" for i in range(len(graph.products))]
        self._leading_operands = [c.literal(c.read_field("values")[0]), *precomputed_names]
        self.operands = [
            *(f"x[{i}]" for i in range(c.history_length)),
            *self._leading_operands,
            *self._factor_names,
            *self._product_names,
        ]
        self.value_count = len(self.operands)
        is_large = max(len(graph.terms), len(graph.products)) > _MAX_WRITTEN_OUT
        self.tables = self._define_tables() if is_large else None

    @property
    def intermediates(self) -> list[Value]:
        """The values that the terms read: with `tables`, those before the products."""
        offsets = self._c.read_field("factor_offsets")
        factors = [
            Value(self._format_factor(factor, offset), name)
            for factor, offset, name in zip(
                self._graph.factors, offsets, self._factor_names, strict=True
            )
        ]
        if self.tables:
            return [*map(Value, self._leading_operands), *factors]
        products = zip(self._graph.products, self._shifts, self._product_names, strict=True)
        return factors + [
            Value(self._format_product(self.operands[a], self.operands[b], f"{shift}u"), name)
            for (a, b), shift, name in products
        ]

    @property
    def regressor(self) -> list[Value]:
        """The value of each term."""
        terms = zip(self._graph.terms, self._c.parameter_names, strict=True)
        return [Value(self.operands[index], label=label) for index, label in terms]

    def multiply_operands(self, index: Index) -> str:
        """Return product `index` of the tables, from the C variables `left` and `right`."""
        assert self.tables
        shift = f"{self.tables.shifts}[{index}]" if self._c.format.is_fixed else ""
        return self._format_product("left", "right", shift)

    def _define_tables(self) -> ProductTables:
        define, products = self._c.define_index_table, self._graph.products
        return ProductTables(
            define("left_operands", (a for a, _ in products), "one operand of each product"),
            define("right_operands", (b for _, b in products), "the other operand of each product"),
            define("product_shifts", self._shifts, "the right shift after each multiplication"),
            define("term_indices", self._graph.terms, "the value that each term is"),
        )

    def _format_product(self, left: str, right: str, shift: str) -> str:
        c = self._c
        if not c.format.is_fixed:
            return f"SYSID2C_MUL({left}, {right})"
        product = f"({c.wide}){left} * {right}"
        return c.saturate(f"sysid2c_shift_round{2 * c.format.bits}({product}, {shift})")

    def _format_factor(self, factor: DerivedFactor, offset: float) -> str:
        c, value = self._c, self.operands[factor.source]
        if factor.difference:
            value += f" - {self.operands[factor.source + 1]}"
        elif offset:
            value += f" {'-' if offset < 0 else '+'} {c.literal(abs(offset))}"
        if factor.gain != 1:
            value = f"SYSID2C_MUL({value}, {c.literal(factor.gain)})"
        match factor.function:
            case "abs":
                return c.abs(value)
            case "sign":
                return c.call("get_sign", value)
            case "sqrt":
                return f"{c.name}_compute_sqrt({value})"
        return c.saturate(f"({c.wide}){value}") if c.format.is_fixed else value


@dataclass(frozen=True, kw_only=True)
class NarxContext(FamilyContext):
    """A sum of terms, and what it may have beside them."""

    terms: TermCode
    filter: FilterContext | None
    noise: ChannelCode | None
    feedback_count: int  # the output's longest lag, if the model adapts on the output error
    tests_prediction: bool  # whether `fast_update` must test that the prediction is in its limit


def build_context(c: SubmodelWriter, precomputed_names: Sequence[str] = ()) -> NarxContext:
    """Return the template and its values for the submodel of `c`. See TermCode for the names."""
    submodel, spec = c.submodel, c.submodel.spec
    assert isinstance(spec, NarxSpec)
    structure: TermStructure = submodel.structure
    output, terms = spec.output, TermCode(c, precomputed_names)
    feedback_count = len(output.adaptation.feedback) if output.adaptation else 0
    template = "delay_line" if submodel.is_fused else "output_error" if feedback_count else "model"
    notes, noise = [], None
    if structure.noise:
        noise = ChannelCode(c, structure.noise, spec.term_signals[-2])
        notes.append(f"{output.noise} is the one-step error, and 0 where nothing was measured.")
    if output.filter:
        signal = output.filter.signal
        notes.append(
            f"{signal.name} is a hidden signal, filtered from the inputs. "
            f"It ranged from {signal.low:.6g} to {signal.high:.6g}."
        )
    return NarxContext(
        template=f"families/narx/{template}.c.j2",
        runtime_headers=[SQRT_HEADER] * terms.takes_square_roots,
        equation_notes=notes,
        reads_history=bool(spec.used_signals or noise),
        regressor_is_history=structure.terms_are_history,
        has_internal_signals=bool(output.filter),
        simulates_on_history=True,
        has_training_error=bool(feedback_count),
        fast_update=f"{c.name}_update_fast" if _has_fast_update(c) else None,
        terms=terms,
        filter=_build_filter_context(c, spec),
        noise=noise,
        feedback_count=feedback_count,
        tests_prediction=not _is_prediction_implied_in_limit(c),
    )


def _build_filter_context(c: SubmodelWriter, spec: NarxSpec) -> FilterContext | None:
    if not (hidden := spec.output.filter):
        return None
    taps = [
        Value(
            f"SYSID2C_MUL(weights[{i}], x[{tap}])" if tap < c.history_length else f"weights[{i}]",
            label=format_term(term.factors),
        )
        for i, (tap, term) in enumerate(zip(c.read_field("filter_taps"), hidden.terms, strict=True))
    ]
    return FilterContext(ChannelCode(c, c.submodel.structure.hidden, hidden.signal), taps)


def _has_fast_update(c: SubmodelWriter) -> bool:
    """Return whether `update` may skip the guards for a normal sample."""
    adaptation = c.submodel.spec.output.adaptation
    if not (adaptation and c.submodel.is_fused and c.is_for_speed and c.history_length > 1):
        return False
    return not get_estimator(adaptation.rule.name).build_context(c).can_overflow


def _is_prediction_implied_in_limit(c: SubmodelWriter) -> bool:
    """Return whether an output in range, with an error that is not unusual, bounds a prediction."""
    output, unusual_error = c.submodel.output, c.read_field("unusual_error")
    if unusual_error is None:
        return False
    return max(-output.low, output.high) + 2 * float(unusual_error) < output.limit
