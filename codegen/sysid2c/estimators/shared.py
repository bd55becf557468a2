"""What several estimators share: default steps, the rounding of settings, and leakage."""

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.estimators.protocol import EstimatorProblem, RegressorStatistics
from sysid2c.model.fields import Field, declare_constant
from sysid2c.model.formats import build_range_error, round_to_precision
from sysid2c.reference.jit import inline_kernel
from sysid2c.reference.layout import KernelArrays

# The fraction of the error that one step removes.
STEP_FRACTIONS = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001)
_RELATIVE_EPSILON = 0.01  # of the mean of psi'psi
LEAK_DESCRIPTION = "the fraction of the distance to the leak target that theta moves per sample"


def round_to_two_digits(value: float) -> float:
    """Round a setting to two significant digits, so that it reads well in a summary."""
    return float(f"{value:.2g}")


def choose_epsilon(requested: float | None, statistics: RegressorStatistics) -> float:
    """Return the regularization of a normalized step: `requested`, or else one from the log."""
    return float(requested or round_to_two_digits(_RELATIVE_EPSILON * statistics.energy))


def declare_setting(
    name: str, value: float | tuple[float, ...] | None, description: str, precision: str
) -> Field:
    """Return a positive constant or table in floating point. It is unused if `value` is 0 or None.

    Raise ModelError if it would overflow, or round to 0, in `precision`.
    """
    if not value:
        return declare_constant(name, () if isinstance(value, tuple) else None, description)
    rounded = round_to_precision(value, precision)
    if min(rounded.ravel().tolist()) <= 0:
        raise build_range_error("The estimator's settings", precision)
    return declare_constant(name, rounded, description)


def declare_leak_target(leak: float, problem: EstimatorProblem) -> Field:
    """Return the table that theta leaks toward, which is empty if `leak` is 0."""
    target = problem.initial_theta if leak else np.zeros(0)
    return declare_constant("leak_target", target, "the coefficients that theta leaks toward")


@inline_kernel
def apply_leak(m: KernelArrays, theta: NumberArray) -> None:
    """Move `theta` a fraction `leak` of the way to `leak_target`."""
    fields = m.fields[0]
    leak, target = fields["leak"], m.memory[fields["leak_target"] :]
    for i in range(fields["adapted_count"] if leak else 0):
        theta[i] += leak * (target[i] - theta[i])
