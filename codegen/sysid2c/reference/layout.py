"""A plan's fields laid out in arrays: the Python counterpart of the C struct and its tables."""

from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import NumberArray
from sysid2c.model.channels import Channel
from sysid2c.model.fields import Field, Role
from sysid2c.model.formats import FORMATS
from sysid2c.model.plan import Plan
from sysid2c.reference.jit import inline_kernel

_MEMORY_ORDER: tuple[Role, ...] = (
    "constant",
    "parameter",
    "estimator_state",
    "signal_state",
    "workspace",
    "derived_state",
)


class KernelArrays(NamedTuple):
    """All that a kernel reads and writes. Numba pays for each array on every call from Python.

    `fields[0][name]` is the value of a scalar constant. For a table of indices it is the offset in
    `indices`, and for any other field the offset in `memory`. A name that no `Field` declares is an
    error at compile time.
    """

    fields: NDArray[np.void]  # a record for the shared fields, if any, then one for each submodel
    channels: NDArray[np.void]  # for each submodel, the inputs that it reads and then its output
    indices: NDArray[np.uint32]
    initial: NumberArray  # `memory` as it is after init
    memory: NumberArray


class Layout(NamedTuple):
    """The arrays of a plan, and the ranges in `memory` that Python reads and writes."""

    arrays: KernelArrays
    theta: list[slice]  # of each submodel
    estimator_state: list[slice]  # with theta, where that adapts
    signal_state: list[slice]  # of each submodel, then the shared fields
    exported_state: list[slice]  # likewise
    derived_state: list[slice]  # likewise
    statuses: list[int]  # the whole model's first


@inline_kernel
def get_submodel_arrays(m: KernelArrays, index: int) -> KernelArrays:
    """Return a view of `m` for submodel `index` of a plan that has shared fields."""
    fields = m.fields[1 + index :]
    channels = m.channels[fields[0]["channels_start"] : fields[0]["channels_stop"]]
    return KernelArrays(fields, channels, m.indices, m.initial, m.memory)


def build_layout(plan: Plan, uses_c_units: bool) -> Layout:
    """Lay out the fields of `plan`.

    With `uses_c_units`, a fixed-point model takes and returns integers, as its C does.
    """
    builder = _LayoutBuilder()
    channels: list[Channel] = []
    shared = [builder.add_fields(plan.fields)] if plan.fields else []
    submodels = []
    for submodel in plan.submodels:
        record = builder.add_fields(submodel.fields)
        record["channels_start"] = len(channels)
        if shared:
            row_indices = plan.get_row_indices(submodel)
            channels += [c._replace(column=row_indices[c.column]) for c in submodel.inputs]
        else:
            channels += submodel.inputs
        channels.append(submodel.output)
        record["channels_stop"] = len(channels)
        submodels.append(record)
    if uses_c_units and plan.format.is_fixed:
        channels = [channel._replace(offset=0.0, gain=1.0, scale=1.0) for channel in channels]

    number_type, record_type, channel_type = _build_dtypes(
        plan.spec.precision, frozenset(builder.record_names), frozenset(builder.number_names)
    )
    initial = np.zeros(builder.memory_length, number_type)
    for start, stop, values in builder.initial_values:
        initial[start:stop] = values
    # Where submodels have different estimators, each has zeros for the fields of the others.
    names = record_type.names or ()
    rows = [tuple(map(record.get, names, repeat(0))) for record in shared + submodels]
    return Layout(
        KernelArrays(
            np.array(rows, record_type),
            np.array([tuple(channel) for channel in channels], channel_type),
            np.array(builder.indices, np.uint32),
            initial,
            initial.copy(),
        ),
        [
            slice(record["theta"], record["theta"] + len(submodel.coefficients))
            for record, submodel in zip(submodels, plan.submodels, strict=True)
        ],
        [slice(r["parameter_start"], r["signal_state_start"]) for r in submodels],
        [slice(r["signal_state_start"], r["workspace_start"]) for r in submodels + shared],
        [slice(r["parameter_start"], r["workspace_start"]) for r in submodels + shared],
        [slice(r["derived_state_start"], r["memory_stop"]) for r in submodels + shared],
        [record["status"] for record in shared + submodels],
    )


class _LayoutBuilder:
    """Assigns offsets to fields, one group of them after another."""

    def __init__(self) -> None:
        self.record_names = {"channels_start", "channels_stop"}
        self.number_names: set[str] = set()  # the entries that are not unsigned integers
        self.indices: list[int] = []
        self.initial_values: list[tuple[int, int, Any]] = []
        self.memory_length = 0

    def add_fields(self, fields: dict[str, Field]) -> dict[str, Any]:
        """Allocate `fields`, and return their record. It also has the start of each role."""
        record: dict[str, Any] = {}
        by_role: dict[Role, list[Field]] = {role: [] for role in _MEMORY_ORDER}
        aliases = []
        for name, field in fields.items():
            initial: Any = field.initial
            if field.c_type == "index":
                if isinstance(initial, (list, tuple)):
                    record[name] = len(self.indices)
                    self.indices += initial
                else:
                    record[name] = initial or 0
            elif field.role == "constant" and not field.is_array:
                record[name] = 0 if initial is None else initial
                self.number_names.add(name)
            elif field.alias_of:
                aliases.append((name, field.alias_of))
            else:
                by_role[field.role].append(field)
        for role, role_fields in by_role.items():
            record[f"{role}_start"] = self.memory_length
            for field in role_fields:
                record[field.name] = start = self.memory_length
                if length := field.length:
                    self.memory_length += length
                    self.initial_values.append((start, start + length, field.initial))
        record["memory_stop"] = self.memory_length
        for name, target in aliases:
            record[name] = record[target]
        self.record_names.update(record)
        return record


@cache
def _build_dtypes(
    precision: str, record_names: frozenset[str], number_names: frozenset[str]
) -> tuple[np.dtype[Any], np.dtype[Any], np.dtype[Any]]:
    """Return the types of a number in `memory`, of a record in `fields`, and of a channel."""
    number_format = FORMATS[precision]
    number = np.int64 if number_format.is_fixed else number_format.dtype
    channel_number = np.float64 if number_format.is_fixed else number
    # Unsigned indices spare Numba the test for a negative one. Sorted names give one type, and so
    # one compiled function, for any order of declaration.
    record = [
        (name, number if name in number_names else np.uint32) for name in sorted(record_names)
    ]
    channel = [
        (name, np.uint32 if annotation is int else channel_number)
        for name, annotation in Channel.__annotations__.items()
    ]
    return np.dtype(number), np.dtype(record, align=True), np.dtype(channel, align=True)
