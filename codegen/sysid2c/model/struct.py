"""The base class of everything that a model file stores, and its validated number types."""

from typing import Annotated

import msgspec

from sysid2c.common.errors import ModelError

Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
ForgettingFactor = Annotated[float, msgspec.Meta(gt=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]


class FrozenStruct(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable record that compares by value, and converts to and from JSON."""


def require_condition(condition: bool, message: str) -> None:
    """Raise ModelError with `message` unless `condition` holds."""
    if not condition:
        raise ModelError(message)
