"""The fields of the common driver, which every family's `build_plan` adds its own to."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.common.errors import ModelError
from sysid2c.estimators import get_estimator
from sysid2c.estimators.protocol import EstimatorProblem
from sysid2c.model.adaptation import (
    MAX_GLITCH_SAMPLES,
    SPIKE_MEMORY_SAMPLES,
    Adaptation,
    CoefficientBound,
)
from sysid2c.model.channels import Channel, scale_value
from sysid2c.model.fields import (
    Field,
    FieldValue,
    Role,
    declare_alias,
    declare_constant,
    declare_index,
    declare_workspace,
)
from sysid2c.model.formats import FORMATS, QFormats, build_fixed_point_error, round_to_precision
from sysid2c.model.plan import Submodel
from sysid2c.model.scaling import Scaling
from sysid2c.model.spec import ModelSpec
from sysid2c.model.struct import require_condition
from sysid2c.reference.driver import get_estimator_code


@np.errstate(over="ignore", invalid="ignore")
def build_submodel[Structure](
    spec: ModelSpec,
    channels: Sequence[Channel],
    coefficients: Sequence[float],
    scaling: Scaling,
    structure: Structure,
    *,
    fields: Iterable[Field] = (),
    internal_channels: Sequence[Channel] = (),
    offset_index: int | None = None,
    q_formats: QFormats | None = None,
    is_fused: bool = False,
    needs_holdoff: bool = False,
    bounds_every_call: bool = False,
    has_own_estimator: bool = False,
) -> Submodel[Structure]:
    """Plan a model of one output. Raise ModelError if its precision cannot hold it.

    Parameters
    ----------
    spec : ModelSpec
        The model.
    channels : sequence of Channel
        The inputs that it reads, then its output.
    coefficients : sequence of float
        The fitted coefficients, in the user's units.
    scaling : Scaling
        Their conversion to scaled units.
    structure : any
        What the family's own code needs to keep with the submodel.
    fields : iterable of Field
        The family's own. Its first workspace field directly follows `history` in memory. One with
        the name of a common field, such as `regressor` or `status`, replaces that.
    internal_channels : sequence of Channel
        Other signals that have a buffer in the history.
    offset_index : int, optional
        The index of the constant term, which adapts while the plant is at rest.
    q_formats : QFormats, optional
        The binary points, in fixed point.
    is_fused : bool
        Whether the C predicts, updates and shifts a delay line in one pass.
    needs_holdoff : bool
        Whether the family reads WAITING even when it does not adapt.
    bounds_every_call : bool
        Whether `spec.output.bounds` limit every prediction, and not only a free run.
    has_own_estimator : bool
        Whether `fields` declares the rule's state, in place of an estimator of ESTIMATORS.
    """
    precision, adaptation = spec.precision, spec.output.adaptation
    number_format = FORMATS[precision]
    *inputs, output = channels
    # Adding 0 turns -0 into +0, which a step of zero then leaves unchanged.
    fitted = round_to_precision(scaling.to_scaled(coefficients), precision) + number_format.dtype(0)
    low, high = (
        min(max(scale_value(bound, spec.output.signal, number_format), -output.limit), output.limit)
        for bound in spec.output.bounds or (-np.inf, np.inf)
    )
    submodel = Submodel(
        spec=spec,
        inputs=tuple(inputs),
        output=output,
        bounds=(low, high),
        coefficients=fitted,
        scaling=scaling,
        q_formats=q_formats,
        is_fused=is_fused,
        update_kernel=None,
        fields={},
        structure=structure,
    )

    theta, bounds = _compute_initial_theta(submodel)
    declared = _declare_driver_fields(submodel, theta, needs_holdoff, bounds_every_call)
    declared.append(declare_workspace("regressor", len(fitted), "psi: the value of each term"))
    family_fields, estimator_fields = list(fields), list[Field]()
    if adaptation:
        adapted = adaptation.adapted_indices or range(len(fitted))
        declared += _declare_spike_fields(submodel, adaptation)
        declared += _declare_excitation_fields(submodel, adaptation, offset_index, adapted)
        declared += _declare_selection_fields(submodel, adaptation, adapted, bounds)
        if not has_own_estimator:
            estimator = get_estimator(adaptation.rule.name)
            problem = EstimatorProblem(theta[list(adapted)], precision, q_formats, is_fused)
            estimator_fields += estimator.get_fields(adaptation.rule, problem)
            submodel = replace(submodel, update_kernel=estimator.get_kernel(precision))

    buffers = sorted((*channels, *internal_channels), key=lambda channel: channel.history_index)
    history = round_to_precision(
        [channel.initial for channel in buffers for _ in range(channel.buffer_length)], precision
    )
    history_fields = [
        Field("history", "signal_state", "number", history, "each signal's samples, newest first"),
        declare_index("history_length", len(history), "the number of samples in the history"),
        declare_workspace("history_backup", len(history), "a copy of the history"),
    ]
    replaced = {field.name for field in family_fields}
    common = [field for field in declared if field.name not in replaced]
    ordered = [
        *[field for field in common if field.role != "workspace"],
        *family_fields,
        *estimator_fields,
        *history_fields,
        *[field for field in common if field.role == "workspace"],
    ]
    submodel.fields.update({field.name: field for field in ordered})
    if len(submodel.fields) < len(ordered):
        repeated = {field.name for field in ordered if submodel.fields[field.name] is not field}
        raise ValueError(f"The fields {sorted(repeated)} are declared twice.")
    return submodel


def scale_bound(bound: CoefficientBound, submodel: Submodel) -> tuple[NumberArray, NumberArray]:
    """Return `bound` in the scaled units of `submodel`, rounded inward so that it holds exactly."""
    precision, number_format = submodel.spec.precision, submodel.format
    largest, dtype = submodel.largest_coefficient, number_format.dtype
    scaled = submodel.scaling.to_scaled(np.c_[list(bound.interval)])[:, bound.term]
    exact = np.clip(scaled, -largest - number_format.is_fixed, largest)
    if number_format.is_fixed:
        low, high = round_to_precision([math.ceil(exact[0]), math.floor(exact[1])], precision)
    else:
        nearest = exact.astype(dtype)
        is_outside = [nearest[0] < exact[0], nearest[1] > exact[1]]
        inward = np.nextafter(nearest, np.array([np.inf, -np.inf], dtype))
        low, high = np.where(is_outside, inward, nearest) + dtype(0)
    if low > high:
        name = submodel.spec.output.parameters[bound.term].name
        raise ModelError(
            f"In {precision}, no number lies between the bounds of {name!r}. Widen them."
        )
    return low, high


def _compute_initial_theta(submodel: Submodel) -> tuple[NumberArray, NumberArray]:
    """Return theta after `init`, and a row with the scaled ends of each coefficient bound."""
    adaptation, theta = submodel.spec.output.adaptation, submodel.coefficients
    bounds = adaptation.bounds if adaptation else ()
    ends = np.empty((len(bounds), 2), theta.dtype)
    for index, bound in enumerate(bounds):
        ends[index] = scale_bound(bound, submodel)
    if adaptation and adaptation.start == "zero":
        theta, bounded = np.zeros_like(theta), [bound.term for bound in bounds]
        theta[bounded] = np.clip(theta[bounded], *ends.T)
    return theta, ends


def _declare_driver_fields(
    submodel: Submodel, theta: NumberArray, needs_holdoff: bool, bounds_every_call: bool
) -> list[Field]:
    spec, output, q_formats = submodel.spec, submodel.output, submodel.q_formats
    largest, adapts = submodel.format.largest, spec.output.adaptation is not None
    holdoff = spec.history if adapts or needs_holdoff else None
    max_input_lag = max((channel.max_lag for channel in submodel.inputs), default=0)
    role: Role = "parameter" if adapts and spec.has_output else "constant"
    return [
        Field("theta", role, "number", theta, "the coefficients"),
        Field("started", "signal_state", "uint8_t", 0, "whether a sample has arrived"),
        Field("holdoff", "signal_state", "uint16_t", holdoff, "samples until the history is valid"),
        Field("status", "derived_state", "uint8_t", 0, "the status bits of the last sample"),
        declare_index("has_holdoff", holdoff is not None, "whether `holdoff` is used"),
        declare_index("coefficient_count", len(theta), "the length of theta"),
        declare_index("max_input_lag", max_input_lag, "the longest lag of an input, in samples"),
        declare_index("bounds_every_call", bounds_every_call, "whether all results are bounded"),
        declare_constant("lower_bound", submodel.bounds[0], "on a free run, in scaled units"),
        declare_constant("upper_bound", submodel.bounds[1], "on a free run, in scaled units"),
        declare_constant("lower_limit", -output.limit, "on any prediction, in scaled units"),
        declare_constant(
            "upper_limit", min(output.limit, largest), "on any prediction, in scaled units"
        ),
        declare_constant("largest", largest, "a larger magnitude counts as an overflow"),
        declare_constant("largest_coefficient", submodel.largest_coefficient, "the limit on theta"),
        declare_constant(
            "coefficient_fraction_bits",
            q_formats.coefficient_fraction_bits if q_formats else None,
            "the bits below a coefficient's binary point",
        ),
    ]


def _declare_spike_fields(submodel: Submodel, adaptation: Adaptation) -> list[Field]:
    spikes, output, precision = adaptation.spikes, submodel.output, submodel.spec.precision
    unusual = spike = countdown = recent = None
    if spikes:
        unusual = _scale_threshold(spikes.unusual_error, output, precision)
        spike = _scale_threshold(spikes.spike_error, output, precision)
        # From zero coefficients, errors as large as the output are expected at first.
        peak = max(-output.low - submodel.format.is_fixed, output.high)
        recent = round_to_precision(peak * (adaptation.start == "zero"), precision)
        countdown = SPIKE_MEMORY_SAMPLES * bool(peak and adaptation.start == "zero")
    max_lag = max(channel.max_lag for channel in (*submodel.inputs, output))
    return [
        declare_index("detects_spikes", spikes is not None, "whether spikes are detected"),
        declare_constant("unusual_error", unusual, "a larger error is remembered; scaled units"),
        declare_constant("spike_error", spike, "a larger error can be a spike; scaled units"),
        declare_index(
            "spike_holdoff",
            output.max_lag + MAX_GLITCH_SAMPLES - 1,
            "samples without adaptation after a spike in the output",
        ),
        declare_index(
            "input_spike_holdoff",
            max_lag + MAX_GLITCH_SAMPLES - 1,
            "samples without adaptation after a spike that an input may have caused",
        ),
        Field(
            "spike_countdown",
            "signal_state",
            "uint16_t",
            countdown,
            "samples for which an unusual error is still remembered",
        ),
        Field("recent_error", "signal_state", "number", recent, "the largest remembered error"),
    ]


def _declare_excitation_fields(
    submodel: Submodel, adaptation: Adaptation, offset_index: int | None, adapted: Sequence[int]
) -> list[Field]:
    spec, detector, q_formats = submodel.spec, adaptation.excitation, submodel.q_formats
    thresholds = detector.thresholds if detector else ()
    channels = {spec.signals[c.column].name: c for c in (*submodel.inputs, submodel.output)}
    for threshold in thresholds:
        require_condition(
            threshold.signal in channels,
            f"the excitation detector monitors {threshold.signal!r}, which the model does not use",
        )
    monitored = [channels[threshold.signal] for threshold in thresholds]
    jumps, drifts = (
        np.array([*map(_scale_threshold, values, monitored, repeat(spec.precision))])
        for values in ([t.threshold for t in thresholds], [t.slow_threshold for t in thresholds])
    )
    levels = round_to_precision([channel.initial for channel in monitored], spec.precision)
    hold = detector.hold_samples if detector else None
    step: FieldValue = None
    shift = None
    if detector and q_formats:  # the constant term's 1 is stored as a half
        step, shift = q_formats.split_factor(detector.offset_step * q_formats.error_to_gain)
    elif detector:
        step = round_to_precision(detector.offset_step, spec.precision)
    adapts_offset = bool(detector) and offset_index is not None and offset_index in adapted
    return [
        declare_index("monitored_count", len(monitored), "the number of monitored signals"),
        declare_index(
            "monitored_indices",
            [channel.history_index for channel in monitored],
            "where each monitored signal's newest sample is in the history",
        ),
        declare_constant("jump_thresholds", jumps, "a larger jump is excitation; scaled units"),
        declare_constant("drift_thresholds", drifts, "a larger drift is excitation; scaled units"),
        declare_index("excitation_samples", hold, "samples of adaptation after an excitation"),
        declare_index("adapts_offset", adapts_offset, "whether the constant term adapts at rest"),
        declare_index("offset_index", offset_index, "the index of the constant term"),
        declare_constant("offset_step", step, "the step size of the constant term at rest"),
        declare_constant("offset_shift", shift, "the right shift of that step"),
        Field(
            "excitation_countdown",
            "signal_state",
            "uint16_t",
            hold,
            "samples until the plant counts as at rest",
        ),
        Field(
            "reference_level",
            "signal_state",
            "number",
            levels,
            "each monitored signal's level at its last excitation",
        ),
        Field(
            "smoothed_level", "signal_state", "number", levels, "each monitored signal, smoothed"
        ),
    ]


def _declare_selection_fields(
    submodel: Submodel, adaptation: Adaptation, adapted: Sequence[int], bounds: NumberArray
) -> list[Field]:
    """Declare which coefficients adapt, and their bounds."""
    fitted, precision, tied = (
        submodel.coefficients,
        submodel.spec.precision,
        adaptation.tied_indices,
    )
    if submodel.q_formats and (tied or adaptation.feedback):
        raise build_fixed_point_error("Learning a gain, or from the output error,", precision)
    ratios, gain_bounds = np.zeros(0), None
    if tied:
        with np.errstate(divide="ignore"):
            ratios = round_to_precision(fitted[list(tied)] / fitted[adapted[0]], precision)
        gain_bounds = _compute_gain_bounds(submodel, adaptation, bounds)
    min_gain, max_gain = (None, None) if gain_bounds is None else gain_bounds
    bounded, copies = [bound.term for bound in adaptation.bounds], adaptation.updates_copy
    copied = [
        ("gradient", "regressor", "psi of the adapted coefficients"),
        ("selected_theta", "theta", "the coefficients that the estimator updates"),
    ]
    return [
        declare_index(
            "estimator_code", get_estimator_code(adaptation.rule.name), "identifies the estimator"
        ),
        declare_index("updates_copy", copies, "whether the estimator updates a copy of theta"),
        declare_index("adapted_count", len(adapted), "the number of coefficients that adapt"),
        declare_index("adapted_indices", list(adapted) if copies else [], "those that adapt"),
        declare_index("tied_count", len(tied), "the number of tied coefficients"),
        declare_index(
            "tied_indices", tied, "with the first adapted coefficient, these are the gain"
        ),
        declare_constant("tied_ratios", ratios, "each tied coefficient over the first adapted one"),
        declare_constant("min_gain", min_gain, "the lower bound on the first adapted coefficient"),
        declare_constant("max_gain", max_gain, "the upper bound on the first adapted coefficient"),
        declare_index("bounded_count", len(bounded), "the number of bounded coefficients"),
        declare_index("bounded_indices", bounded, "the coefficients that have bounds"),
        declare_constant("lower_bounds", bounds[:, 0], "their lower bounds, in scaled units"),
        declare_constant("upper_bounds", bounds[:, 1], "their upper bounds, in scaled units"),
        *(
            declare_workspace(name, len(adapted), text) if copies else declare_alias(name, of, text)
            for name, of, text in copied
        ),
    ]


def _compute_gain_bounds(
    submodel: Submodel, adaptation: Adaptation, bounds: NumberArray
) -> NumberArray | None:
    """Return the bounds on the gain's first coefficient that keep all of its terms in `bounds`.

    Clamping the terms one by one would change their ratios.
    """
    fitted, first, largest = (
        submodel.coefficients,
        adaptation.adapted_indices[0],
        submodel.format.largest,
    )
    low, high = -largest, largest
    for bound, ends in zip(adaptation.bounds, bounds.tolist(), strict=True):
        if bound.term in (first, *adaptation.tied_indices) and fitted[bound.term]:
            ratio = float(fitted[first]) / float(fitted[bound.term])
            lower, upper = sorted(end * ratio for end in ends)
            low, high = max(low, lower), min(high, upper)
    if (low, high) == (-largest, largest):
        return None
    return round_to_precision([low, high], submodel.spec.precision)


def _scale_threshold(value: float, channel: Channel, precision: str) -> NumberArray:
    limit = channel.limit - FORMATS[precision].is_fixed
    return round_to_precision(min(value * channel.gain, limit), precision)
