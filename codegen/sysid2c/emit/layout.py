"""The layout of a model's C struct, from the fields of its plan."""

from collections.abc import Iterable
from typing import NamedTuple

from sysid2c.c_code.writer import CodeWriter
from sysid2c.model.fields import Field, select_exported
from sysid2c.model.plan import Plan, Submodel

_TYPE_BYTES = {"uint8_t": 1, "uint16_t": 2, "int32_t": 4, "int64_t": 8}


class Member(NamedTuple):
    """A member of a C struct. `alignment` and `size` are in bytes."""

    declaration: str
    description: str
    alignment: int
    size: int


def select_struct_fields(fields: Iterable[Field]) -> list[Field]:
    """Return those of `fields` that are members of the struct: exported state, then derived."""
    declared = list(fields)
    derived = [field for field in declared if field.role == "derived_state" and field.length]
    return select_exported(declared) + derived


def list_submodel_members(submodel: Submodel) -> list[Member]:
    """Return the members of the struct of `submodel`, in their order.

    Scalars come first, where instructions with short offsets reach them. Among them, the widest
    come first, to avoid padding.
    """
    fields = select_struct_fields(submodel.fields.values())
    # With an even length, theta leaves the history aligned for loads of two Q15 values.
    pads_theta = submodel.is_fused and submodel.format.bits == 16
    members = [
        _declare_member(
            f, submodel.spec.precision, f.length % 2 * (pads_theta and f.name == "theta")
        )
        for f in fields
    ]
    order = sorted(range(len(fields)), key=lambda i: (fields[i].is_array, -members[i].alignment))
    return [members[i] for i in order]


def list_shared_members(plan: Plan) -> list[Member]:
    """Return the members that follow the submodels in the struct of a model of several outputs."""
    fields = select_struct_fields(plan.fields.values())
    return [_declare_member(field, plan.spec.precision) for field in fields]


def nest_members(declaration: str, description: str, members: list[Member]) -> Member:
    """Return the member that a struct of `members` is, with the padding that C adds."""
    size, alignment = 0, max(member.alignment for member in members)
    for member in members:
        size += -size % member.alignment + member.size
    return Member(declaration, description, alignment, size + -size % alignment)


def compute_ram_bytes(plan: Plan) -> int:
    """Return the size of the model's struct, in bytes."""
    submodels = [nest_members("", "", list_submodel_members(s)) for s in plan.submodels]
    return nest_members("", "", submodels + list_shared_members(plan)).size


def _declare_member(field: Field, precision: str, padding_length: int = 0) -> Member:
    c = CodeWriter("", precision)
    c_type = c.real if field.c_type == "number" else field.c_type
    width, length = _TYPE_BYTES.get(field.c_type, c.format.bits // 8), field.length + padding_length
    declaration = f"{c_type} {field.name}" + f"[{length}]" * field.is_array
    return Member(declaration, field.description, width, width * length)
