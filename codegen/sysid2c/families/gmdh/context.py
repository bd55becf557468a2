"""The values that `templates/families/gmdh` prints."""

from dataclasses import dataclass, replace
from itertools import batched

from sysid2c.c_code.symbols import ConstantArray
from sysid2c.c_code.writer import SubmodelWriter
from sysid2c.families.gmdh.spec import NODE_TERM_COUNT, GmdhSpec
from sysid2c.families.narx import context as narx


@dataclass(frozen=True, kw_only=True)
class GmdhContext(narx.NarxContext):
    """A NARX context, with the call that evaluates each node before the last."""

    nodes: list[narx.Value]


def build_context(c: SubmodelWriter) -> GmdhContext:
    """Return the template and its values for the network of `c`."""
    spec = c.submodel.spec
    assert isinstance(spec, GmdhSpec)
    names = [f"node{index}" for index in range(len(spec.output.nodes))]
    base = narx.build_context(c, names)
    operands = (base.terms.operands[value] for value in c.read_field("node_operands"))
    nodes = [
        narx.Value(f"{c.name}_evaluate_node({index}u, {left}, {right})", names[index], node.name)
        for index, (node, (left, right)) in enumerate(
            zip(spec.output.nodes, batched(operands, 2, strict=True), strict=True)
        )
    ]
    if isinstance(table := c.constants["node_coefficients"], ConstantArray):
        table.row_length = NODE_TERM_COUNT
    return GmdhContext(**vars(replace(base, template="families/gmdh/model.c.j2")), nodes=nodes)
