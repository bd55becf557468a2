"""The plan of a NARX model: its history, its products, and the fields of its kernels."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sysid2c.common.errors import ModelError
from sysid2c.families.narx.coupling import join_submodels
from sysid2c.families.narx.products import (
    ProductGraph,
    SignalLocations,
    assign_q_formats,
    build_product_graph,
)
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.families.shared.planning import build_submodel
from sysid2c.model.adaptation import FAR_FACTOR
from sysid2c.model.channels import Channel, build_channels, scale_value
from sysid2c.model.fields import (
    Field,
    declare_alias,
    declare_constant,
    declare_index,
    declare_workspace,
)
from sysid2c.model.formats import FORMATS, QFormats, round_to_precision
from sysid2c.model.plan import Plan, Submodel
from sysid2c.model.scaling import Scaling
from sysid2c.model.spec import Signal
from sysid2c.model.terms import CONSTANT, FUNCTIONS

_DIVERGENCE_FACTOR = 4  # a free run that is off by this many output ranges has diverged


class TermStructure(NamedTuple):
    """How a submodel computes its terms. `products` explains the numbering of values."""

    graph: ProductGraph
    locations: SignalLocations
    history_length: int
    noise: Channel | None  # the past one-step errors
    hidden: Channel | None  # the filter's signal
    terms_are_history: bool  # whether the terms are just the inputs' samples in order, as in a FIR


def build_plan(spec: NarxSpec) -> Plan[TermStructure]:
    """Return the plan of `spec`. Raise ModelError if its precision cannot hold it."""
    return join_submodels(spec, list(map(plan_terms, spec.build_submodel_specs())))


def check_floating_point(spec: NarxSpec) -> None:
    """Raise ModelError if `spec`, of a family that is built on NARX, is in fixed point."""
    if FORMATS[spec.precision].is_fixed:
        raise ModelError(f"A {spec.kind} model needs floating point: use float32.")


@np.errstate(over="ignore", invalid="ignore")
def plan_terms(
    spec: NarxSpec,
    declare_fields: Callable[[TermStructure], Iterable[Field]] | None = None,
    precomputed: Sequence[Signal] = (),
    **options: bool,
) -> Submodel[TermStructure]:
    """Plan one output that is a sum of terms.

    Parameters
    ----------
    spec : NarxSpec
        A model of one output.
    declare_fields : callable, optional
        Returns the extra fields of a family that is built on NARX.
    precomputed : sequence of Signal
        Signals with no history, which that family writes to `values`, after the constant 1.
    **options : bool
        `bounds_every_call` and `has_own_estimator`, as for `build_submodel`.
    """
    output_spec, precision, signals = spec.output, spec.precision, spec.term_signals
    is_fixed, adaptation = FORMATS[precision].is_fixed, output_spec.adaptation
    if is_fixed and output_spec.filter:
        raise ModelError("A hidden filter needs floating point: use float32.")
    inputs, hidden, output, noise = _build_term_channels(spec)
    buffers = [channel for channel in (*inputs, hidden, output, noise) if channel]
    history_length = buffers[-1].history_index + buffers[-1].buffer_length

    # The buffers of the output and the noise start at lag 1.
    starts = [(spec.inputs[channel.column], channel.history_index) for channel in inputs]
    starts.append((output_spec.signal, output.history_index - 1))
    if noise:
        starts.append((signals[-2], noise.history_index - 1))
    if hidden and output_spec.filter:
        starts.append((output_spec.filter.signal, hidden.history_index))
    starts += [(signal, history_length + 1 + i) for i, signal in enumerate(precomputed)]
    locations = {signal.name: (signal, start) for signal, start in starts}

    terms = [term.factors for term in output_spec.terms]
    coefficients = [term.coefficient for term in output_spec.terms]
    graph = build_product_graph(terms, locations, history_length, len(precomputed))
    is_delay_line = not (output.buffer_length or noise or hidden)
    terms_are_history = is_delay_line and graph.terms == tuple(range(history_length))
    structure = TermStructure(graph, locations, history_length, noise, hidden, terms_are_history)

    scaling, q_formats = Scaling(terms, signals), None
    if is_fixed:
        theta = scaling.to_scaled(coefficients).tolist()
        q_formats = assign_q_formats(precision, buffers, graph, theta)
        fraction_bits = [q_formats.coefficient_fraction_bits - s for s in q_formats.term_shifts]
        scaling = Scaling(terms, signals, fraction_bits)

    is_fused = bool(
        adaptation
        and adaptation.rule.supports_fused_pass
        and terms_are_history
        and len(inputs) == 1
        and not (adaptation.excitation or adaptation.updates_copy or adaptation.bounds)
    )
    fields = [
        *_declare_term_fields(precision, structure, len(precomputed), q_formats),
        *_declare_filter_fields(spec, structure),
        *_declare_noise_fields(noise),
        *_declare_output_error_fields(spec, output),
        *(declare_fields(structure) if declare_fields else ()),
    ]
    return build_submodel(
        spec,
        [*inputs, output],
        coefficients,
        scaling,
        structure,
        fields=fields,
        internal_channels=[channel for channel in (hidden, noise) if channel],
        offset_index=terms.index(CONSTANT) if CONSTANT in terms else None,
        q_formats=q_formats,
        is_fused=is_fused,
        needs_holdoff=noise is not None,
        **options,
    )


def _build_term_channels(
    spec: NarxSpec,
) -> tuple[list[Channel], Channel | None, Channel, Channel | None]:
    """Return the channels of the used inputs, the filter, the output and the noise."""
    number_format, filter_spec = FORMATS[spec.precision], spec.output.filter
    terms, hidden, noise = spec.output.all_terms, None, None
    if filter_spec:
        # An invalid sample stays in the filter's state until that has settled.
        min_lags = {factor.signal: filter_spec.settling for factor in filter_spec.factors}
        *inputs, hidden, output = build_channels(spec, terms, [filter_spec.signal], min_lags)
        # A tight limit lets the filter recover soon from an input outlier.
        peak = max(-hidden.low, hidden.high) or number_format.full_scale
        limit = 2.0 ** math.ceil(math.log2(FAR_FACTOR * peak))
        hidden = hidden._replace(limit=min(hidden.limit, limit))
    else:
        *inputs, output = build_channels(spec, terms)
    if spec.output.noise and (
        max_lag := max(
            (f.lag for t in terms for f in t if f.signal == spec.output.noise), default=0
        )
    ):
        signal = spec.term_signals[-2]
        span = min(scale_value(signal.high, signal, number_format), output.limit)
        noise = output._replace(
            history_index=output.history_index + output.buffer_length,
            buffer_length=max_lag,
            max_lag=max_lag,
            offset=0.0,
            low=-span,
            high=span,
            initial=0.0,
        )
    return inputs, hidden, output, noise


def _declare_term_fields(
    precision: str, structure: TermStructure, precomputed_count: int, q_formats: QFormats | None
) -> list[Field]:
    graph, full_scale = structure.graph, FORMATS[precision].full_scale
    offsets = [factor.offset * full_scale for factor in graph.factors]
    shifts = q_formats.product_shifts if q_formats else (0,) * len(graph.products)
    values = np.zeros(1 + precomputed_count + len(graph.factors) + len(graph.products))
    values[0] = full_scale / 2 if q_formats else 1.0
    fields = [
        Field("values", "workspace", "number", values, "1, then what is derived from the history"),
        declare_index(
            "first_factor",
            structure.history_length + 1 + precomputed_count,
            "the number of the first derived factor's value",
        ),
        declare_index("factor_count", len(graph.factors), "the number of derived factors"),
        declare_index(
            "factor_table",
            [
                entry
                for f in graph.factors
                for entry in (f.source, FUNCTIONS.index(f.function), f.difference, f.gain)
            ],
            "for each derived factor: its source, function, whether it is a difference, and gain",
        ),
        declare_constant(
            "factor_offsets",
            list(map(math.trunc, offsets)) if q_formats else offsets,
            "what is added to each derived factor's sample, in scaled units",
        ),
        declare_index("product_count", len(graph.products), "the number of products"),
        declare_index(
            "product_table",
            [n for pair, shift in zip(graph.products, shifts, strict=True) for n in (*pair, shift)],
            "for each product: its two operands, and its right shift",
        ),
        declare_index(
            "term_values",
            () if structure.terms_are_history else graph.terms,
            "the value that each term is",
        ),
        declare_index(
            "terms_are_history", structure.terms_are_history, "whether psi is the history itself"
        ),
    ]
    if structure.terms_are_history:
        fields.append(declare_alias("regressor", "history", "psi: the value of each term"))
    return fields


def _declare_filter_fields(spec: NarxSpec, structure: TermStructure) -> list[Field]:
    """The hidden signal is the sum of weight times tap, from left to right, within its limit."""
    taps: list[int] = []
    weights = initial_weights = np.zeros(0)
    if filter_spec := spec.output.filter:
        terms = [term.factors for term in filter_spec.terms]
        is_feedback = [bool(t) and t[0].signal == filter_spec.signal.name for t in terms]
        for term, is_own_past in zip(terms, is_feedback, strict=True):
            # Its own newest sample is not yet in the history.
            start = structure.locations[term[0].signal][1] - is_own_past if term else 0
            taps.append(start + term[0].lag if term else structure.history_length)
        scaling = Scaling(terms, (*spec.inputs, filter_spec.signal))
        exact = scaling.to_scaled([term.coefficient for term in filter_spec.terms])
        steady_state = np.where(is_feedback, 0, exact / filter_spec.dc_denominator)
        weights = round_to_precision(exact, spec.precision)
        initial_weights = round_to_precision(steady_state, spec.precision)
    hidden = structure.hidden
    return [
        declare_index("filter_tap_count", len(taps), "the number of the filter's terms"),
        declare_index("filter_taps", taps, "the value that each of the filter's terms is"),
        declare_constant("filter_weights", weights, "the coefficients of the hidden signal"),
        declare_constant(
            "filter_initial_weights", initial_weights, "those that start it at its steady state"
        ),
        declare_index("filter_index", hidden.history_index if hidden else None, "in the history"),
        declare_index("filter_length", hidden.buffer_length if hidden else None, "of its buffer"),
        declare_constant(
            "filter_limit", hidden.limit if hidden else None, "the limit on the hidden signal"
        ),
    ]


def _declare_noise_fields(noise: Channel | None) -> list[Field]:
    return [
        declare_index("noise_index", noise.history_index if noise else None, "in the history"),
        declare_index("noise_length", noise.buffer_length if noise else 0, "of the noise's buffer"),
        declare_constant(
            "noise_limit", noise.high if noise else None, "the limit on a past error; scaled units"
        ),
    ]


def _declare_output_error_fields(spec: NarxSpec, output: Channel) -> list[Field]:
    if not (adaptation := spec.output.adaptation):
        return []
    precision, lag_count = spec.precision, len(adaptation.feedback)
    adapted_count = len(adaptation.adapted_indices or spec.output.terms)
    feedback, threshold = np.zeros(0), None
    if lag_count and not FORMATS[precision].is_fixed:
        size = max(output.high - output.low, -output.low, output.high) or 1.0
        feedback = round_to_precision(adaptation.feedback, precision)
        threshold = round_to_precision(_DIVERGENCE_FACTOR * size, precision)
    dtype = FORMATS[precision].dtype
    return [
        declare_index("feedback_count", lag_count, "the longest lag of the output, in samples"),
        declare_constant("feedback", feedback, "the derivative of y[k] by each past output"),
        declare_constant(
            "divergence_threshold", threshold, "a free run with a larger scaled error has diverged"
        ),
        declare_constant(
            "max_sensitivity", FORMATS[precision].max_term, "a larger gradient could overflow"
        ),
        Field(
            "resync_countdown",
            "signal_state",
            "uint16_t",
            spec.history if lag_count else None,
            "samples for which the simulation copies the measured output",
        ),
        Field(
            "simulated_output",
            "signal_state",
            "number",
            np.full(lag_count, output.initial, dtype),
            "the free run beside the plant, newest first",
        ),
        Field(
            "sensitivities",
            "signal_state",
            "number",
            np.zeros(lag_count * adapted_count, dtype),
            "its derivatives by each adapted coefficient",
        ),
        declare_workspace("measured_output", lag_count, "a copy of the output's buffer"),
    ]
