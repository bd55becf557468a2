"""Describe a GMDH network for its summary and its report."""

from dataclasses import replace

from sysid2c.families.gmdh.spec import GmdhSpec
from sysid2c.families.narx.describe import (
    build_summary_fields,
    compute_weights_if_linear,
    describe_terms,
    summarize_terms,
)
from sysid2c.model.description import Description


def describe_model(spec: GmdhSpec) -> Description:
    """Return the terms of the output node, with the hidden nodes and their bounds."""
    output, description = spec.output, describe_terms(spec, 0)
    if output.bounds:
        lower, upper = output.bounds
        fact = f"Nodes: {len(output.nodes) + 1}, each held between {lower:.6g} and {upper:.6g}"
        description = replace(description, facts=[fact])
    if not spec.history:  # a static network has the same error in a free run and one step ahead
        description = replace(description, score_columns={"one_step_rmse": "model"})
    nodes = [summarize_terms(node.name, node.terms) for node in output.nodes]
    weights = None if nodes else compute_weights_if_linear(spec)
    return Description([description], build_summary_fields(nodes=nodes), linear_weights=weights)
