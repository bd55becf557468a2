"""The affine projection algorithm.

    weights = (Psi Psi' + epsilon I)^-1 errors,   over the last `order` regressors
    theta += step Psi' weights

Only the newest regressor's inner products are computed. The older errors are not recomputed either:
the step removes step (errors - epsilon weights) from them, which follows from the first line.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np

from sysid2c.c_code.context import EstimatorContext
from sysid2c.c_code.writer import SubmodelWriter
from sysid2c.common.arrays import NumberArray
from sysid2c.common.checks import check_count, check_number
from sysid2c.estimators.options import Recursive
from sysid2c.estimators.protocol import EstimatorProblem, Proposal, RegressorStatistics
from sysid2c.estimators.shared import STEP_FRACTIONS, choose_epsilon, declare_setting
from sysid2c.model.adaptation import Rule
from sysid2c.model.fields import Field, declare_index, declare_workspace
from sysid2c.model.formats import build_fixed_point_error
from sysid2c.model.limits import MAX_ORDER
from sysid2c.model.struct import FrozenStruct, Positive
from sysid2c.reference.jit import inline_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import compute_dot, copy_values, push_sample

_DEFAULT_ORDER = 4


@dataclass(frozen=True)
class Affine(Recursive):
    """The affine projection algorithm: NLMS over the last `order` regressors at once.

    Parameters
    ----------
    step, epsilon : float, optional
        As for `NLMS`.
    order : int, optional
        The projection order. The default is 4, or the number of coefficients if that is less.
    start, guards, only, output_error : optional
        As for `RLS`.
    """

    estimator: ClassVar[str] = "affine"

    step: float | None = None
    epsilon: float | None = None
    order: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("The step of affine projection", self.step, maximum=2)
        check_number("epsilon", self.epsilon)
        check_count("The order", self.order, 1, MAX_ORDER)


class AffineRule(Rule, FrozenStruct, frozen=True, tag="affine", tag_field="rule"):
    """The settings of affine projection."""

    step: Annotated[float, msgspec.Meta(gt=0, le=2)]
    epsilon: Positive
    order: Annotated[int, msgspec.Meta(ge=1, le=MAX_ORDER)]

    @property
    def main_setting(self) -> str:
        return f"step {self.step:g}"

    def describe(self) -> str:
        return f"affine projection of order {self.order}, {self.main_setting}"


RULE_TYPE = AffineRule
ADAPT_CHOICES = {"affine": Affine}


def propose_settings(
    options: Affine, statistics: RegressorStatistics, error_levels: Sequence[float]
) -> Iterator[Proposal]:
    """Yield a rule for each step size."""
    epsilon = choose_epsilon(options.epsilon, statistics)
    order = int(options.order or min(_DEFAULT_ORDER, statistics.count))
    for step in [options.step] if options.step else STEP_FRACTIONS:
        rule = AffineRule(float(step), epsilon, order)
        yield Proposal(rule, step / (epsilon + statistics.energy))


def get_fields(rule: AffineRule, problem: EstimatorProblem) -> list[Field]:
    """Declare the settings of `rule`, and the last regressors with their products and errors."""
    order, precision = rule.order, problem.precision
    if problem.q_formats:
        raise build_fixed_point_error(f"affine projection of order {order}", precision)
    state = [
        ("regressor_rows", order * len(problem.initial_theta), "the last regressors, newest first"),
        ("gram", order * order, "their inner products, on and below the diagonal"),
        ("errors", order, "their remaining errors"),
    ]
    return [
        declare_setting("step", rule.step, "the step size", precision),
        declare_setting("epsilon", rule.epsilon, "the regularization of Psi Psi'", precision),
        declare_index("order", order, "the number of regressors in one projection"),
        *(
            Field(name, "estimator_state", "number", np.zeros(length, precision), description)
            for name, length, description in state
        ),
        declare_workspace("projection_weights", order, "the weight of each regressor in a step"),
        declare_workspace("gram_factor", order * order, "L of L D L', with D on its diagonal"),
    ]


def get_kernel(precision: str) -> Callable[..., bool]:
    """Return the kernel, which is the same for both floating-point precisions."""
    return update_estimate


@inline_kernel
def push_regressor(
    rows: NumberArray, gram: NumberArray, psi: NumberArray, order: int, count: int
) -> None:
    """Make `psi` the first of `rows`, and update `gram`, the lower triangle of Psi Psi'."""
    for r in range(order - 1, 0, -1):
        copy_values(rows[r * count :], rows[(r - 1) * count :], count)
        copy_values(gram[r * order + 1 :], gram[(r - 1) * order :], r)
    copy_values(rows, psi, count)
    for r in range(order):
        gram[r * order] = compute_dot(rows[r * count :], psi, count)


@inline_kernel
def solve_projection(
    gram: NumberArray, lower: NumberArray, weights: NumberArray, epsilon: Any, order: int
) -> None:
    """Solve (gram + epsilon I) x = weights in place, by an L D L' factorization into `lower`."""
    for r in range(order):
        row = lower[r * order :]
        for c in range(r):
            entry = gram[r * order + c]
            for i in range(c):
                entry -= row[i] * lower[c * order + i]
            row[c] = entry
        pivot = gram[r * order + r] + epsilon
        for c in range(r):
            entry = row[c] / lower[c * order + c]
            pivot -= entry * row[c]
            weights[r] -= entry * weights[c]
            row[c] = entry
        row[r] = pivot if pivot > epsilon else epsilon  # only rounding makes it less
    for r in range(order - 1, -1, -1):
        weight = weights[r] / lower[r * order + r]
        for c in range(r + 1, order):
            weight -= lower[c * order + r] * weights[c]
        weights[r] = weight


@inline_kernel
def update_estimate(m: KernelArrays, theta: NumberArray, psi: NumberArray, error: Any) -> bool:
    """Update `theta` from this sample and the ones before it. Return False after an overflow."""
    fields = m.fields[0]
    order, count = int(fields["order"]), int(fields["adapted_count"])
    step, epsilon = fields["step"], fields["epsilon"]
    rows, gram = m.memory[fields["regressor_rows"] :], m.memory[fields["gram"] :]
    errors, weights = m.memory[fields["errors"] :], m.memory[fields["projection_weights"] :]

    push_regressor(rows, gram, psi, order, count)
    push_sample(errors, order, error, True)
    copy_values(weights, errors, order)
    solve_projection(gram, m.memory[fields["gram_factor"] :], weights, epsilon, order)

    overflow_check = gram[0]  # finite only if all that it sums is finite
    for r in range(order):
        row, gain = rows[r * count :], step * weights[r]
        for i in range(count):
            theta[i] += gain * row[i]
        errors[r] -= step * (errors[r] - epsilon * weights[r])
        overflow_check += errors[r]
    for i in range(count):
        overflow_check += theta[i]
    return bool(abs(overflow_check) <= fields["largest"])


@dataclass(frozen=True, kw_only=True)
class AffineContext(EstimatorContext):
    """The values that `templates/estimators/affine_projection.c.j2` prints."""

    order: int


def build_context(c: SubmodelWriter) -> AffineContext:
    """Return the template and its values for the submodel of `c`."""
    return AffineContext(template="estimators/affine_projection.c.j2", order=c.read_field("order"))
