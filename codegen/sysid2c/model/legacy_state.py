"""The layouts in which earlier releases saved a model's state."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

type Spans = tuple[tuple[int, int, int], ...]  # index now, index then, and length; the rest is 0

# Format version 1 had no `recent_error`, and stored these two counters in the other order.
_VERSION_1_ORDER = {
    "spike_countdown": "excitation_countdown",
    "excitation_countdown": "spike_countdown",
}
_ABSENT_IN_VERSION_1 = "recent_error"


class LegacyState(NamedTuple):
    """A saved layout: its fingerprint, its size, and the spans that convert it to today's."""

    fingerprint: int
    state_size: int
    spans: Spans


def map_legacy_state(version: int, fingerprint: int, lengths: Mapping[str, int]) -> LegacyState:
    """Return the layout in format `version` of a state whose fields now have `lengths`."""
    if version > 1:
        size = sum(lengths.values())
        return LegacyState(fingerprint, size, ((0, 0, size),))
    starts = dict(zip(lengths, accumulate(lengths.values(), initial=0), strict=False))
    spans: list[tuple[int, int, int]] = []
    source = 0
    for name in lengths:
        stored = _VERSION_1_ORDER.get(name, name)
        if name == _ABSENT_IN_VERSION_1 or stored not in lengths:
            continue
        if spans and spans[-1][0] + spans[-1][2] == starts[stored]:  # extend the last span
            spans[-1] = (*spans[-1][:2], spans[-1][2] + lengths[stored])
        else:
            spans.append((starts[stored], source, lengths[stored]))
        source += lengths[stored]
    return LegacyState(fingerprint, source, tuple(spans))
