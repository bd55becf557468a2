"""The plan and the kernels of a GMDH network: a NARX model that evaluates its nodes first."""

from typing import Any

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.families.gmdh.spec import NODE_TERM_COUNT, GmdhSpec
from sysid2c.families.narx.kernels import build_term_kernels, compute_terms
from sysid2c.families.narx.plan import TermStructure, check_floating_point, plan_terms
from sysid2c.model.fields import Field, declare_constant, declare_index
from sysid2c.model.formats import round_to_precision
from sysid2c.model.plan import Plan
from sysid2c.model.scaling import Scaling
from sysid2c.model.terms import build_quadratic_terms
from sysid2c.reference.driver import Kernels
from sysid2c.reference.jit import inline_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import clamp_value


def build_plan(spec: GmdhSpec) -> Plan[TermStructure]:
    """Return the plan of `spec`. Raise ModelError if its precision cannot hold it."""
    check_floating_point(spec)
    nodes, signals = spec.output.nodes, spec.term_signals

    def declare_node_fields(structure: TermStructure) -> list[Field]:
        operands = [
            structure.locations[factor.signal][1] + factor.lag
            for node in nodes
            for factor in (node.left, node.right)
        ]
        theta = [
            Scaling(build_quadratic_terms(n.left, n.right), signals).to_scaled(n.coefficients)
            for n in nodes
        ]
        return [
            declare_index("node_count", len(nodes), "the number of nodes before the last"),
            declare_index("node_operands", operands, "the two values that each node reads"),
            declare_constant(
                "node_coefficients",
                round_to_precision(np.array(theta), spec.precision).ravel(),
                "for each node, of 1, left, right, left^2, right^2 and left * right",
            ),
        ]

    node_signals = spec.output.intermediate_signals
    return Plan(
        spec, (plan_terms(spec, declare_node_fields, node_signals, bounds_every_call=True),)
    )


def get_kernels(plan: Plan) -> Kernels:
    """Return the kernels of a GMDH `plan`."""
    return build_term_kernels(plan, predict_output)


@inline_kernel
def evaluate_node(m: KernelArrays, a: NumberArray, left: Any, right: Any) -> Any:
    """Return the quadratic with the coefficients `a`, limited to the output's bounds."""
    left_slope = a[1] + a[3] * left + a[5] * right
    right_slope = a[2] + a[4] * right
    value = a[0] + left * left_slope + right * right_slope
    return clamp_value(value, m.fields[0]["lower_bound"], m.fields[0]["upper_bound"])[0]


@inline_kernel
def predict_output(m: KernelArrays, arithmetic: Any) -> Any:
    """Evaluate each node in order, and return the last one's sum of coefficient times term."""
    fields = m.fields[0]
    values, nodes = m.memory[fields["history"] :], m.memory[fields["values"] + 1 :]
    for i in range(fields["node_count"]):
        operands = m.indices[fields["node_operands"] + 2 * i :]
        coefficients = m.memory[fields["node_coefficients"] + NODE_TERM_COUNT * i :]
        nodes[i] = evaluate_node(m, coefficients, values[operands[0]], values[operands[1]])
    compute_terms(m, arithmetic)
    return arithmetic.compute_prediction(m)
