"""Channels: how each signal is scaled, validated and stored in a running model's history."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sysid2c.common.errors import ModelError
from sysid2c.model.adaptation import FAR_FACTOR
from sysid2c.model.formats import FORMATS, Format, build_range_error
from sysid2c.model.spec import ModelSpec, Signal
from sysid2c.model.terms import Factor, Term, get_degree


class Channel(NamedTuple):
    """One signal of a submodel. From `low` on, the values are in scaled units."""

    column: int  # the index in ModelSpec.signals
    history_index: int  # of the newest sample; older ones follow it
    buffer_length: int  # at a prediction, the buffer starts with u[k], or with y[k-1]
    max_lag: int  # how many later predictions one sample affects
    offset: float
    gain: float  # the scaled value is (value - offset) * gain
    scale: float  # 1 / gain
    low: float  # `low` to `high` is the fitted range
    high: float
    learning_limit: float  # a sample of a larger magnitude is not used for adaptation
    limit: float  # a sample of a larger magnitude is rejected, or in fixed point saturated
    initial: float


class _FactorUse(NamedTuple):
    factor: Factor
    term_degree: int


def build_channels(
    spec: ModelSpec,
    terms: Iterable[Term],
    internal_signals: Sequence[Signal] = (),
    min_lags: Mapping[str, int] | None = None,
) -> list[Channel]:
    """Return the channels of a model with one output, in the order of their history buffers.

    Parameters
    ----------
    spec : ModelSpec
        The model.
    terms : iterable of Term
        Every product of lagged samples that the model computes. They set each buffer's length, and
        the limit below which no product overflows.
    internal_signals : sequence of Signal
        Signals that the model computes and keeps a history of.
    min_lags : mapping of str to int, optional
        The least `max_lag` of a signal, by name, where its effect outlasts its buffer.

    Returns
    -------
    list of Channel
        The inputs that `terms` read, the internal signals, and the output.
    """
    uses: dict[str, list[_FactorUse]] = {}
    for term in terms:
        degree = get_degree(term)
        for factor in term:
            uses.setdefault(factor.signal, []).append(_FactorUse(factor, degree))
    columns = [(column, signal) for column, signal in enumerate(spec.inputs) if signal.name in uses]
    columns += [(0, signal) for signal in internal_signals]
    columns.append((len(spec.inputs), spec.output.signal))
    channels, history_index = [], 0
    for column, signal in columns:
        min_lag = min_lags.get(signal.name, 0) if min_lags else 0
        signal_uses = uses.get(signal.name, [])
        channels.append(_build_channel(spec, signal, column, history_index, signal_uses, min_lag))
        history_index += channels[-1].buffer_length
    return channels


def scale_value(value: float, signal: Signal, number_format: Format) -> float:
    """Convert `value` from the units of `signal` to the number that a running model stores."""
    if number_format.is_fixed:
        full_scale = number_format.full_scale
        counts = (value - signal.offset) / signal.scale * full_scale
        return float(math.floor(min(max(counts, -full_scale), number_format.largest) + 0.5))
    dtype = number_format.dtype
    return float((dtype(value) - dtype(signal.offset)) * dtype(1 / signal.scale))


def _build_channel(
    spec: ModelSpec,
    signal: Signal,
    column: int,
    history_index: int,
    uses: list[_FactorUse],
    min_lag: int,
) -> Channel:
    number_format, adaptation = FORMATS[spec.precision], spec.output.adaptation
    max_lag = max((use.factor.max_lag for use in uses), default=0)
    buffer_length = max_lag + 1
    if signal is spec.output.signal:  # the excitation detector reads the newest sample
        thresholds = (
            adaptation.excitation.thresholds if adaptation and adaptation.excitation else ()
        )
        buffer_length = max(max_lag, int(any(t.signal == signal.name for t in thresholds)))

    low = scale_value(signal.low, signal, number_format)
    high = scale_value(signal.high, signal, number_format)
    peak = max(-low, high) or number_format.full_scale
    if number_format.is_fixed:
        _check_full_scale(signal)
        # A sample at either rail may have been clipped, so it is not used for adaptation.
        learning_limit, limit = number_format.largest - 1, number_format.full_scale
    else:
        learning_limit = limit = _compute_float_limit(signal, spec.precision, peak, uses)
    if adaptation and adaptation.skip_far_samples:
        learning_limit = min(learning_limit, (adaptation.far_factor if uses else FAR_FACTOR) * peak)
    else:
        learning_limit = limit
    offset = signal.offset if number_format.is_fixed else float(number_format.dtype(signal.offset))
    return Channel(
        column=column,
        history_index=history_index,
        buffer_length=buffer_length,
        max_lag=max(max_lag, min_lag),
        offset=offset or 0.0,
        gain=number_format.full_scale / signal.scale,
        scale=signal.scale / number_format.full_scale,
        low=low,
        high=high,
        learning_limit=learning_limit,
        limit=limit,
        initial=scale_value(signal.initial, signal, number_format),
    )


def _compute_float_limit(
    signal: Signal, precision: str, peak: float, uses: list[_FactorUse]
) -> float:
    """Return the largest scaled magnitude at which no term, and no conversion, overflows."""
    number_format = FORMATS[precision]
    degree = max((use.term_degree for use in uses), default=1)
    offsets = [use.factor.offset for use in uses if not use.factor.difference]
    max_offset = max((abs(offset - signal.offset) for offset in offsets), default=0) / signal.scale
    has_difference = len(offsets) < len(uses)
    limit = min(
        number_format.resolution * peak,
        (number_format.max_term ** (1 / degree) - max_offset) / (1 + has_difference),
        (number_format.largest - abs(signal.offset)) / signal.scale,
    )
    if not (peak <= limit and 1 / number_format.largest <= signal.scale <= number_format.largest):
        raise build_range_error(f"The values or powers of {signal.name!r}", precision)
    return max(2.0 ** math.floor(math.log2(limit)), peak)


def _check_full_scale(signal: Signal) -> None:
    peak = max(signal.offset - signal.low, signal.high - signal.offset)
    if not (peak <= signal.scale and 1e-200 <= signal.scale <= 1e200):
        raise ModelError(
            f"{signal.name!r} goes beyond its full scale of {signal.scale:g}. Keep scaling on."
        )
