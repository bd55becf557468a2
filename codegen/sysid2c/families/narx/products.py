"""The multiplications that make the terms from the history, with each shared product made once.

Values are numbered: the history, the constant 1, any precomputed values, the derived factors, and
the products.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sysid2c.common.errors import ModelError
from sysid2c.model.channels import Channel
from sysid2c.model.formats import FIXED_POINT_HEADROOM, FORMATS, QFormats, build_range_error
from sysid2c.model.scaling import get_sqrt_gain
from sysid2c.model.spec import Signal
from sysid2c.model.terms import Factor, Function, Term

type SignalLocations = Mapping[str, tuple[Signal, int]]  # with the number of its value at lag 0


class DerivedFactor(NamedTuple):
    """A factor that is not just a stored sample: function(gain * (sample + offset)).

    With `difference`, the next older sample is subtracted in place of adding `offset`.
    """

    source: int
    offset: float
    function: Function | None = None
    difference: bool = False
    gain: int = 1


class ProductGraph(NamedTuple):
    """How each term is computed from the numbered values."""

    factors: tuple[DerivedFactor, ...]
    products: tuple[tuple[int, int], ...]  # each multiplies two earlier values
    terms: tuple[int, ...]  # the value that each term is


def build_product_graph(
    terms: Sequence[Term], locations: SignalLocations, one_index: int, precomputed_count: int
) -> ProductGraph:
    """Return the graph of `terms`. `one_index` is the number of the constant 1."""
    first_factor = one_index + 1 + precomputed_count
    factors: dict[DerivedFactor, int] = {}

    def number_factor(factor: Factor) -> int:
        signal, start = locations[factor.signal]
        if factor.offset == signal.offset and factor.is_plain:
            return start + factor.lag
        offset = 0.0 if factor.difference else (signal.offset - factor.offset) / signal.scale
        gain = get_sqrt_gain(factor, signal)
        derived = DerivedFactor(
            start + factor.lag, offset, factor.function, factor.difference, gain
        )
        return factors.setdefault(derived, first_factor + len(factors))

    operands = [tuple(sorted(number_factor(f) for f in t for _ in range(f.power))) for t in terms]
    numbers: dict[tuple[int, ...], int] = {(): one_index}
    products: list[tuple[int, int]] = []

    def number_product(values: tuple[int, ...]) -> int:
        if len(values) == 1:
            return values[0]
        if values not in numbers:
            splits = [(values[:i] + values[i + 1 :], values[i]) for i in range(len(values))]
            others, last = next((split for split in splits if split[0] in numbers), splits[-1])
            products.append((number_product(others), last))
            numbers[values] = first_factor + len(factors) + len(products) - 1
        return numbers[values]

    # Low degrees first, so that the higher ones can reuse them.
    term_numbers = {values: number_product(values) for values in sorted(operands, key=len)}
    return ProductGraph(tuple(factors), tuple(products), tuple(term_numbers[v] for v in operands))


def assign_q_formats(
    precision: str, channels: Sequence[Channel], graph: ProductGraph, theta: Sequence[float]
) -> QFormats:
    """Choose the binary points of every product and of the coefficients.

    `channels` are in the order of the history. `theta` is in units in which each full scale is 1.
    """
    number_format = FORMATS[precision]
    fraction_bits, full_scale = number_format.bits - 1, number_format.full_scale
    ranges = [
        (c.low / full_scale, c.high / full_scale) for c in channels for _ in range(c.buffer_length)
    ]
    peaks = [max(-low, high) for low, high in ranges] + [0.5]
    shifts = [0] * len(ranges) + [-1]
    for source, offset, function, difference, _ in graph.factors:
        if function or difference:
            raise ModelError("abs, sign, sqrt and differences need floating point: use float32.")
        peaks.append(max(abs(end + offset) for end in ranges[source]))
        shifts.append(0)
        if not max(peaks[-1], abs(offset)) < 1:
            raise build_range_error("The offsets in the terms", precision)
    product_shifts = []
    for left, right in graph.products:
        peak = peaks[left] * peaks[right]
        shift = min(max(-math.ceil(math.log2(FIXED_POINT_HEADROOM * peak)), 0), 8) if peak else 0
        product_shifts.append(fraction_bits - shift)
        peaks.append(peak * 2**shift)
        shifts.append(shifts[left] + shifts[right] + shift)

    term_shifts = tuple(shifts[value] for value in graph.terms)
    guard_bits = max(len(theta) - 1, 1).bit_length()
    bits = min(number_format.bits, 32 - guard_bits)
    largest = max(abs(value) / 2.0**shift for value, shift in zip(theta, term_shifts, strict=True))
    integer_bits = math.ceil(math.log2(min(max(FIXED_POINT_HEADROOM * largest, 0.5), 2.0**99)))
    if (coefficient_fraction_bits := bits - 1 - integer_bits) < guard_bits:
        raise build_range_error("The model's coefficients", precision)
    return QFormats(
        fraction_bits, tuple(product_shifts), term_shifts, bits, coefficient_fraction_bits
    )
