"""The bytes of the C's `NAME_saved_t`, as a little-endian chip stores them."""

import struct
import zlib

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.common.errors import ModelError
from sysid2c.model.legacy_state import LegacyState
from sysid2c.model.plan import Plan

_HEADER = struct.Struct("<II")  # the fingerprint and the checksum


def compute_checksum(values: NumberArray) -> int:
    """Return the CRC-32 of the little-endian bytes of `values`."""
    return zlib.crc32(values.astype(values.dtype.newbyteorder("<")).tobytes())


def encode_state(plan: Plan, state: NumberArray) -> bytes:
    """Return the saved form of `state`, an exported state of `plan`."""
    return _HEADER.pack(plan.fingerprint, compute_checksum(state)) + state.tobytes()


def decode_state(plan: Plan, saved: bytes) -> NumberArray:
    """Return the exported state in `saved`, which this or an earlier release may have written.

    Raise ModelError if it is another model's, or is damaged.
    """
    fingerprint, checksum = _HEADER.unpack_from(saved) if len(saved) >= _HEADER.size else (-1, 0)
    current = LegacyState(plan.fingerprint, plan.state_size, ((0, 0, plan.state_size),))
    layout = next((s for s in (current, *plan.legacy_states) if s.fingerprint == fingerprint), None)
    if not layout or len(saved) < _HEADER.size + layout.state_size * plan.format.bits // 8:
        raise ModelError("That is not a saved state of this model.")
    stored = np.frombuffer(saved, plan.format.dtype, layout.state_size, _HEADER.size)
    if checksum != compute_checksum(stored):
        raise ModelError("The saved state is damaged: its checksum is wrong.")
    state = np.zeros(plan.state_size, plan.format.dtype)
    for target, source, length in layout.spans:
        state[target : target + length] = stored[source : source + length]
    return state
