"""The specification of a NARX model."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec
from msgspec.structs import replace

from sysid2c.common.errors import ModelError
from sysid2c.model.adaptation import Adaptation
from sysid2c.model.limits import MAX_DEGREE, MAX_LAG, MAX_OUTPUTS, MAX_TERMS
from sysid2c.model.spec import ModelSpec, OutputSpec, Parameter, Score, Signal, check_unique_names
from sysid2c.model.struct import Count, FrozenStruct, NonNegative, require_condition
from sysid2c.model.terms import (
    CONSTANT,
    Factor,
    FittedTerm,
    Term,
    format_sample,
    format_term,
    get_degree,
)

FittedTerms = Annotated[tuple[FittedTerm, ...], msgspec.Meta(min_length=1, max_length=MAX_TERMS)]


class Filter(FrozenStruct, frozen=True):
    """A hidden signal that is a stable linear filter of the inputs. It does not adapt."""

    signal: Signal
    terms: FittedTerms
    settling: Annotated[int, msgspec.Meta(ge=0, le=MAX_LAG)]  # samples until its start has decayed

    @property
    def factors(self) -> list[Factor]:
        """The factors of all its terms."""
        return [factor for term in self.terms for factor in term.factors]

    @property
    def dc_denominator(self) -> float:
        """1 minus the coefficients of its own past: its transfer function's denominator at DC."""
        name = self.signal.name
        return 1 - sum(t.coefficient for t in self.terms for f in t.factors if f.signal == name)


class NarxOutput(OutputSpec, frozen=True, kw_only=True, rename={"unquantized": "unquantised"}):
    """An output that is the sum of coefficient times term."""

    terms: FittedTerms
    noise: str | None = None  # the name by which its terms read the past one-step errors
    filter: Filter | None = None
    unquantized: Score | None = None  # `fitted`, of the same fixed-point model in float64
    front: tuple[tuple[Count, NonNegative], ...] = ()  # a term count, and the search's least error

    @property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(format_term(term.factors), term.coefficient, term.standard_error, term.err)
            for term in self.terms
        ]

    @property
    def intermediate_sums(self) -> dict[str, Sequence[FittedTerm]]:
        """The terms of each signal that is computed before the output, by its name."""
        return {self.filter.signal.name: self.filter.terms} if self.filter else {}

    @property
    def intermediate_signals(self) -> list[Signal]:
        """The signals of `intermediate_sums`."""
        return [self.filter.signal] if self.filter else []

    @property
    def all_terms(self) -> list[Term]:
        """The terms of the output, then those of the intermediate signals."""
        sums = (self.terms, *self.intermediate_sums.values())
        return [term.factors for terms in sums for term in terms]

    @property
    def factors(self) -> list[Factor]:
        """The factors of `all_terms`."""
        return [factor for term in self.all_terms for factor in term]

    @property
    def term_count(self) -> int:
        """The number of terms, with those of the filter."""
        return len(self.terms) + (len(self.filter.terms) if self.filter else 0)

    def build_signature(self, signal_indices: Mapping[str, int]) -> list[Any]:
        internal_names = enumerate([self.noise, *self.intermediate_sums], len(signal_indices))
        indices = {name: index for index, name in internal_names if name} | dict(signal_indices)

        def encode_factor(f: Factor) -> list[Any]:
            return [indices[f.signal], f.lag, f.power, float(f.offset), f.function, f.difference]

        return [
            [list(map(encode_factor, term)) for term in self.all_terms],
            [float(t.coefficient) for terms in self.intermediate_sums.values() for t in terms],
        ]


def build_noise_signal(name: str, output: Signal) -> Signal:
    """Return the one-step error, limited to the span of `output` so that it cannot diverge."""
    span = output.high - output.low or output.scale
    return Signal(name, output.unit, 0.0, output.scale, -span, span, initial=0.0)


def shift_lags(term: Term, signals: Collection[str], samples: int) -> Term:
    """Return `term` with `samples` added to the lags of `signals`."""
    return tuple(replace(f, lag=f.lag + samples) if f.signal in signals else f for f in term)


def shift_output_lags[Output: NarxOutput](
    output: Output, signals: Collection[str], samples: int
) -> Output:
    """Return `output` with `samples` added to the lags of `signals` in each of its terms."""
    terms = (replace(t, factors=shift_lags(t.factors, signals, samples)) for t in output.terms)
    return replace(output, terms=tuple(terms))


def restore_output_lags(submodel: NarxSpec, output_names: Collection[str]) -> NarxOutput:
    """Return the output of `submodel` as the whole model has it; see `build_submodel_specs`."""
    other_names = set(output_names) - {submodel.output.signal.name}
    return shift_output_lags(submodel.output, other_names, 1)


class NarxSpec(ModelSpec, frozen=True, kw_only=True, tag="narx"):
    """A polynomial NARX or FIR model."""

    outputs: Annotated[tuple[NarxOutput, ...], msgspec.Meta(min_length=1, max_length=MAX_OUTPUTS)]

    @property
    def output(self) -> NarxOutput:
        return self.outputs[0]

    @cached_property
    def history(self) -> int:
        """The longest lag of any term, or the settling time of a filter if that is longer."""
        lags = [factor.max_lag for output in self.outputs for factor in output.factors]
        return max(lags + [o.filter.settling for o in self.outputs if o.filter], default=0)

    @cached_property
    def used_signals(self) -> frozenset[str]:
        names = {factor.signal for output in self.outputs for factor in output.factors}
        return frozenset(names & {signal.name for signal in self.signals})

    @property
    def term_signals(self) -> tuple[Signal, ...]:
        """All signals that a term of the first output may read. That output is the last."""
        output = self.output
        noise = [build_noise_signal(output.noise, output.signal)] if output.noise else []
        return (*self.inputs, *output.intermediate_signals, *noise, output.signal)

    def build_submodel_specs(self) -> list[Self]:
        """Return a model for each output, which takes the other outputs as delayed inputs.

        Its inputs are all of the model's, then the other outputs that it reads. Those come one
        sample late, so the model's `b[k-1]` is the submodel's `b[k]`.
        """
        if len(self.outputs) == 1:
            return [self]
        submodels = []
        for output in self.outputs:
            names = {factor.signal for factor in output.factors} - {output.signal.name}
            others = {o.signal.name: o.signal for o in self.outputs if o.signal.name in names}
            inputs, shifted = (
                (*self.inputs, *others.values()),
                shift_output_lags(output, others, -1),
            )
            submodels.append(replace(self, inputs=inputs, outputs=(shifted,), notes=()))
        return submodels

    def format_equation(self) -> list[str]:
        """Return one line for each term. The model file has more digits."""
        return [
            line
            for output in self.outputs
            for name, terms in (
                output.intermediate_sums | {output.signal.name: output.terms}
            ).items()
            for line in _format_sum(name, terms)
        ]

    def describe_rule(self, adaptation: Adaptation) -> str:
        adapts_noise_terms = self.output.noise and not adaptation.adapted_indices
        return "extended " * bool(adapts_noise_terms) + adaptation.rule.describe()

    def validate(self) -> None:
        super().validate()
        if len(self.outputs) > 1:
            _check_coupled_outputs(self)
        for submodel in self.build_submodel_specs():
            check_unique_names([signal.name for signal in submodel.term_signals])
            _check_terms(submodel)
            _check_filter(submodel)
            _check_feedback(submodel.output)


def _format_sum(name: str, terms: Sequence[FittedTerm]) -> list[str]:
    left_side = f"{format_sample(name, 0)} ="
    lines: list[str] = []
    for term in terms:
        factors = f"*{format_term(term.factors)}" if term.factors else ""
        if lines:
            sign = "-" if term.coefficient < 0 else "+"
            lines.append(f"{sign:>{min(len(left_side), 24)}} {abs(term.coefficient):.7g}{factors}")
        else:
            lines.append(f"{left_side} {term.coefficient + 0.0:.7g}{factors}")
    return lines


def _check_coupled_outputs(spec: NarxSpec) -> None:
    names = [output.signal.name for output in spec.outputs]
    for output in spec.outputs:
        check_unique_names([*names, *filter(None, [output.noise])])
        require_condition(not output.filter, "a model of several outputs cannot have a filter")
        for f in output.factors:
            require_condition(
                f.lag > 0 or f.signal not in names,
                f"a term reads the output {f.signal!r} at lag 0; expected a lag from 1",
            )


def _check_terms(spec: NarxSpec) -> None:
    output, names = spec.output.signal, {signal.name for signal in spec.term_signals}
    terms = [term.factors for term in spec.output.terms]
    for term in terms:
        if fault := _find_term_fault(term, names, spec.output):
            raise ModelError(f"the term {format_term(term)!r} {fault}")
    require_condition(len(set(map(frozenset, terms))) == len(terms), "a term appears twice")
    require_condition(
        not output.offset or CONSTANT in terms,
        f"{output.name!r} has the offset {output.offset:g}, so it needs the term 1",
    )


def _find_term_fault(term: Term, signal_names: set[str], output: NarxOutput) -> str | None:
    if get_degree(term) > MAX_DEGREE:
        return f"has a degree above {MAX_DEGREE}"
    for factor in term:
        if factor.signal not in signal_names:
            return "names no signal of the model"
        if factor.signal == output.signal.name and not factor.lag:
            return "is the output itself"
        if factor.difference and factor.offset:
            return "has both a difference and an offset"
        is_past_sample = factor.lag > 0 and term == (Factor(factor.signal, factor.lag),)
        if factor.signal == output.noise and not is_past_sample:
            return "reads the noise, but is not one past error alone"
    return None


def _check_filter(spec: NarxSpec) -> None:
    if not (hidden := spec.output.filter):
        return
    signal, offsets = hidden.signal, {s.name: s.offset for s in spec.inputs}
    require_condition(
        (signal.offset, signal.scale) == (0, 1), "the filter's signal has an offset or a scale"
    )
    require_condition(
        signal.low <= signal.initial <= signal.high,
        "the filter's signal does not have low <= initial <= high",
    )
    for term in (term.factors for term in hidden.terms if term.factors):
        f = term[0]
        offset = 0.0 if f.signal == signal.name and f.lag else offsets.get(f.signal, math.nan)
        require_condition(
            term == (Factor(f.signal, f.lag, offset=offset),),
            f"the filter's term {format_term(term)!r} is neither an input nor its own past sample",
        )
    require_condition(any(f.signal in offsets for f in hidden.factors), "the filter has no input")
    require_condition(hidden.dc_denominator > 0, "the filter has no stable steady state")


def _check_feedback(output: NarxOutput) -> None:
    if not (output.adaptation and (feedback := output.adaptation.feedback)):
        return
    name = output.signal.name
    max_lag = max(
        (f.max_lag for t in output.terms for f in t.factors if f.signal == name), default=0
    )
    require_condition(
        len(feedback) == max_lag,
        f"feedback has {len(feedback)} values; expected {max_lag}, the output's longest lag",
    )
    require_condition(not output.noise, "the output error cannot adapt noise terms")
