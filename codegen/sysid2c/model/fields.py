"""`Field`: the only declaration of a running model's constants, tables and state.

The fields of a plan generate the reference's arrays, the C struct and its tables, `init`, the
exported and saved state, the RAM size, and the names in a report of a mismatch.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from sysid2c.common.arrays import NumberArray

type Role = Literal[
    "constant",  # read-only
    "parameter",  # the coefficients, where they adapt
    "estimator_state",  # reset with the coefficients, by a restart
    "signal_state",  # reset by clear_history
    "workspace",  # temporary within one call; local variables in C
    "derived_state",  # in the C struct, but not exported: `load` clears or recomputes it
]
type CType = Literal[
    "number",  # the type of the model's precision
    "index",  # a count, flag, index or table of indices; only for a constant
    "uint8_t",
    "uint16_t",
    "int32_t",
    "int64_t",
]
type FieldValue = NumberArray | Sequence[float] | np.number[Any] | float | None

EXPORTED_ROLES: tuple[Role, ...] = ("parameter", "estimator_state", "signal_state")


class Field(msgspec.Struct, frozen=True, eq=False):
    """A named scalar or array, in scaled units.

    Fields are stored role by role, and within a role in the order of their declaration. One that
    a model does not need is still declared, with None or an empty array as `initial`, so that all
    models of a family and an estimator share one compiled reference.
    """

    name: str
    role: Role
    c_type: CType
    initial: FieldValue
    description: str  # a noun phrase for a C comment, with the unit
    alias_of: str | None = None  # a field that this one shares its memory with

    @property
    def is_array(self) -> bool:
        """Whether the field is an array, and not a scalar."""
        return isinstance(self.initial, (list, tuple)) or getattr(self.initial, "ndim", 0) > 0

    @property
    def length(self) -> int:
        """The number of elements: 1 for a scalar, and 0 for an unused field."""
        return len(self.initial) if self.is_array else int(self.initial is not None)  # type: ignore[arg-type]


def declare_constant(name: str, value: FieldValue, description: str) -> Field:
    """Return a constant, or a constant table, of the model's number type."""
    return Field(name, "constant", "number", value, description)


def declare_index(name: str, value: Sequence[int] | int | None, description: str) -> Field:
    """Return a constant count, flag or index, or a constant table of indices."""
    return Field(name, "constant", "index", value, description)


def declare_workspace(name: str, length: int, description: str) -> Field:
    """Return a temporary array of `length` numbers."""
    return Field(name, "workspace", "number", np.zeros(length), description)


def declare_alias(name: str, target: str, description: str) -> Field:
    """Return a second name for the memory of the field named `target`."""
    return Field(name, "workspace", "number", None, description, alias_of=target)


def select_exported(fields: Iterable[Field]) -> list[Field]:
    """Return those of `fields` that make up the exported state, in its order."""
    exported = [field for field in fields if field.role in EXPORTED_ROLES and field.length]
    return sorted(exported, key=lambda field: EXPORTED_ROLES.index(field.role))
