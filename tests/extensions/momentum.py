"""A minimal recursive estimator with a state of its own: LMS with momentum.

velocity = momentum velocity + step error psi
theta += velocity
"""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from sysid2c.c_code.context import EstimatorContext
from sysid2c.estimators.options import Recursive
from sysid2c.estimators.protocol import Proposal
from sysid2c.estimators.shared import STEP_FRACTIONS, declare_setting, round_to_two_digits
from sysid2c.model.adaptation import Rule
from sysid2c.model.fields import Field
from sysid2c.model.struct import FrozenStruct, Positive
from sysid2c.reference.jit import inline_kernel


@dataclass(frozen=True)
class Momentum(Recursive):
    estimator: ClassVar[str] = "momentum"

    step: float | None = None
    momentum: float = 0.5


class MomentumRule(Rule, FrozenStruct, frozen=True, tag="momentum", tag_field="rule"):
    step: Positive
    momentum: Positive


RULE_TYPE = MomentumRule
ADAPT_CHOICES = {"momentum": Momentum}


def propose_settings(options, statistics, error_levels):
    steps = [round_to_two_digits(fraction / statistics.energy / 4) for fraction in STEP_FRACTIONS]
    for step in [options.step] if options.step else steps:
        yield Proposal(MomentumRule(step, options.momentum), offset_step=min(step, 1))


def get_fields(rule, problem):
    velocity = np.zeros_like(problem.initial_theta)
    return [
        declare_setting("step", rule.step, "the step size", problem.precision),
        declare_setting("momentum", rule.momentum, "the velocity's decay", problem.precision),
        Field("velocity", "estimator_state", "number", velocity, "the last change of theta"),
    ]


@inline_kernel
def update_estimate(m, theta, psi, error):
    fields = m.fields[0]
    velocity, gain = m.memory[fields["velocity"] :], fields["step"] * error
    overflow_check = gain
    for i in range(fields["adapted_count"]):
        velocity[i] = fields["momentum"] * velocity[i] + gain * psi[i]
        theta[i] += velocity[i]
        overflow_check += theta[i]
    return bool(abs(overflow_check) <= fields["largest"])


def get_kernel(precision):
    return update_estimate


def build_context(c):
    return EstimatorContext(template=Path(__file__).with_name("momentum.c.j2"))
