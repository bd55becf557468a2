"""The specification of a GMDH network."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec

from sysid2c.families.narx.spec import NarxOutput, NarxSpec
from sysid2c.model.limits import MAX_NOISE_LAG, MAX_TERMS
from sysid2c.model.spec import Signal
from sysid2c.model.struct import FrozenStruct, require_condition
from sysid2c.model.terms import Factor, FittedTerm, build_quadratic_terms

NODE_TERM_COUNT = 6


class Node(FrozenStruct, frozen=True):
    """A bounded quadratic of two samples or earlier nodes, which estimates the output."""

    name: str
    left: Factor
    right: Factor
    coefficients: Annotated[
        tuple[float, ...], msgspec.Meta(min_length=NODE_TERM_COUNT, max_length=NODE_TERM_COUNT)
    ]

    @property
    def terms(self) -> list[FittedTerm]:
        """Its six terms, with their coefficients."""
        terms = build_quadratic_terms(self.left, self.right)
        return list(map(FittedTerm, terms, self.coefficients, strict=True))


def build_node_signal(name: str, output: Signal) -> Signal:
    """Return the signal of the node `name`, which is scaled like the `output` that it estimates."""
    return msgspec.structs.replace(output, name=name)


class GmdhOutput(NarxOutput, frozen=True, kw_only=True):
    """An output whose `terms` are the network's last node. They read the other nodes as signals."""

    nodes: Annotated[tuple[Node, ...], msgspec.Meta(max_length=MAX_TERMS)] = ()

    @property
    def intermediate_sums(self) -> dict[str, Sequence[FittedTerm]]:
        return {node.name: node.terms for node in self.nodes}

    @property
    def intermediate_signals(self) -> list[Signal]:
        return [build_node_signal(node.name, self.signal) for node in self.nodes]


class GmdhSpec(NarxSpec, frozen=True, kw_only=True, tag="gmdh"):
    """A network of the group method of data handling."""

    outputs: Annotated[tuple[GmdhOutput, ...], msgspec.Meta(min_length=1, max_length=1)]

    @property
    def output(self) -> GmdhOutput:
        return self.outputs[0]

    def validate(self) -> None:
        output = self.output
        require_condition(not output.filter, "a gmdh model cannot have a filter")
        super().validate()
        require_condition(bool(output.bounds), "a gmdh model needs bounds")
        require_condition(
            len(output.terms) <= NODE_TERM_COUNT + MAX_NOISE_LAG,
            f"the last node has {len(output.terms)} terms; expected six and any noise terms",
        )
        require_condition(
            not (output.nodes and output.adaptation and output.adaptation.feedback),
            "a network with nodes cannot adapt on the output error",
        )
        offsets = {signal.name: signal.offset for signal in self.signals}
        for node in output.nodes:
            for f in (node.left, node.right):
                is_known = f == Factor(f.signal, f.lag, offset=offsets.get(f.signal, math.nan))
                require_condition(
                    is_known and (f.lag > 0 or f.signal != output.signal.name),
                    f"{node.name!r} reads {f.signal!r}; expected a sample or an earlier node",
                )
            offsets[node.name] = output.signal.offset
        names = {node.name for node in output.nodes}
        require_condition(
            all(f.is_plain and not f.lag for f in output.factors if f.signal in names),
            "a term reads a node with a lag or through a function",
        )
