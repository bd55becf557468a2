"""Recursive least squares (RLS) in UD form.

    K = P psi / (forgetting + psi' P psi)
    theta += K error
    P = (P - K psi' P) / forgetting,   stored as P = U diag(d) U'

The factors keep P positive definite under rounding, which P itself does not stay in float32.
This is Bierman's update with the gain kept normalized. That takes one division for each column, and
builds the gain from the new U, so that an overflow anywhere in U shows in theta.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
lazy from scipy.linalg import lapack

from sysid2c.c_code.context import EstimatorContext
from sysid2c.c_code.writer import MAX_REGISTER_ROW, SubmodelWriter
from sysid2c.common.arrays import NumberArray
from sysid2c.common.checks import check_number
from sysid2c.common.errors import ModelError
from sysid2c.estimators.options import Recursive
from sysid2c.estimators.protocol import EstimatorProblem, Proposal, RegressorStatistics
from sysid2c.estimators.shared import (
    LEAK_DESCRIPTION,
    apply_leak,
    declare_leak_target,
    declare_setting,
    round_to_two_digits,
)
from sysid2c.model.adaptation import Leak, Rule
from sysid2c.model.fields import Field, declare_index, declare_workspace
from sysid2c.model.formats import build_fixed_point_error, round_to_precision
from sysid2c.model.limits import MAX_LEAK, MAX_RLS_TERMS
from sysid2c.model.struct import ForgettingFactor, FrozenStruct, Positive, require_condition
from sysid2c.reference.jit import inline_kernel
from sysid2c.reference.layout import KernelArrays
lazy from sysid2c.common.linear_algebra import compute_r_factor

# All are below 1, since a device meets drift.
_FORGETTING_FACTORS = (0.98, 0.99, 0.995, 0.998, 0.999, 0.9995, 0.9998, 0.9999)
_MIN_MEMORY_PER_TERM = 10  # samples
# The cap on d over its steady-state value; at 10, a ramp was tracked 9% worse. The cap is then
# rounded to a power of two, which a chip compares with in one instruction.
_CAP_FACTOR = 100
# On the output error, directions that the input does not excite would drift until the free run is
# unstable. So they adapt no faster than the rest, and leak to the fit at this fraction of the rate.
_OUTPUT_ERROR_CAP_FACTOR, _OUTPUT_ERROR_LEAK = 1, 0.02
_DELTA_FROM_ZERO = 1e-6
_RIDGE = 1e-10  # keeps P finite where terms are linearly dependent


@dataclass(frozen=True)
class RLS(Recursive):
    """Recursive least squares with exponential forgetting, in UD-factorized form.

    Parameters
    ----------
    forgetting : float, optional
        The forgetting factor, above 0 and at most 1. By default, a replay of the log selects it.
    delta : float, optional
        If given, the covariance of the scaled coefficients starts as I / delta.
    start : {"fit", "zero"}, default "fit"
        The initial coefficients.
    guards : bool, default True
        Whether to guard against outliers and lack of excitation. False gives the textbook rule.
    only : str or sequence of str, optional
        The terms whose coefficients adapt, which may include "gain" and "offset". Default: all.
    output_error : bool, default False
        Whether to minimize the simulation error instead of the one-step prediction error.

    Examples
    --------
    >>> adapt = sysid2c.RLS(forgetting=0.99, only=["gain", "offset"])
    """

    estimator: ClassVar[str] = "rls"
    has_covariance: ClassVar[bool] = True

    forgetting: float | None = None
    delta: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("The forgetting factor", self.forgetting, maximum=1)
        check_number("delta", self.delta)


@dataclass(frozen=True)
class RELS(RLS):
    """Recursive extended least squares: RLS on a model that has its past residuals as terms.

    Parameters
    ----------
    forgetting, delta, start, guards, only, output_error : optional
        As for `RLS`.
    """

    needs_noise_terms: ClassVar[bool] = True


class RlsRule(Rule, FrozenStruct, frozen=True, tag="rls", tag_field="rule", omit_defaults=True):
    """The settings of RLS, with the initial covariance as P = U diag(d) U'."""

    forgetting: ForgettingFactor
    diagonal: tuple[Positive, ...]
    upper: tuple[float, ...]  # U above its unit diagonal, column by column
    diagonal_cap: tuple[Positive, ...] | None  # forgetting does not raise d above it
    leak: Leak = 0.0

    @property
    def main_setting(self) -> str:
        return f"forgetting {self.forgetting:g}"

    def describe(self) -> str:
        return f"RLS, forgetting factor {self.forgetting:g}"


RULE_TYPE = RlsRule
ADAPT_CHOICES = {"rls": RLS, "rels": RELS}


def check_rls_size(term_count: int) -> None:
    """Raise ModelError if RLS cannot adapt `term_count` coefficients."""
    if term_count > MAX_RLS_TERMS:
        raise ModelError(f"RLS takes up to {MAX_RLS_TERMS} terms, not {term_count}. Use nlms.")


def propose_settings(
    options: RLS, statistics: RegressorStatistics, error_levels: Sequence[float]
) -> Iterator[Proposal]:
    """Yield a rule for each forgetting factor, with P at its steady state for the log."""
    count, rows = statistics.count, statistics.rows
    check_rls_size(count)
    # With R'R = Psi'Psi, the inverse of R gives both U and the square root of d.
    norms = np.linalg.norm(statistics.triangle, axis=0)
    ridge = np.diag(np.sqrt(_RIDGE) * np.where(norms > 0, norms, 1.0))
    triangle = compute_r_factor([statistics.triangle, ridge], count)
    pivots = triangle.diagonal()
    fitted_upper = (lapack.dtrtri(triangle)[0] * pivots).T[np.tril_indices(count, -1)]
    delta = options.delta or (_DELTA_FROM_ZERO if options.start == "zero" else None)
    upper = tuple((np.zeros_like(fitted_upper) if delta else fitted_upper).tolist())
    is_restrained = statistics.is_filtered and options.guards and options.start == "fit"
    cap_factor = _OUTPUT_ERROR_CAP_FACTOR if is_restrained else _CAP_FACTOR

    grid = [f for f in _FORGETTING_FACTORS if (1 - f) * _MIN_MEMORY_PER_TERM * count <= 1 + 1e-9]
    for forgetting in [float(options.forgetting)] if options.forgetting else grid or [0.9999]:
        rate = max(1 - forgetting, 1 / rows)
        steady_state = rate * rows / pivots**2  # from here, the first samples do not undo the fit
        diagonal = (1 / float(delta),) * count if delta else tuple(steady_state.tolist())
        cap = tuple(np.exp2(np.log2(cap_factor * steady_state).round()).tolist())
        leak = min(round_to_two_digits(_OUTPUT_ERROR_LEAK * (1 - forgetting)), MAX_LEAK)
        rule = RlsRule(
            forgetting, diagonal, upper, cap if options.guards else None, leak * is_restrained
        )
        yield Proposal(rule, rate)


def get_fields(rule: RlsRule, problem: EstimatorProblem) -> list[Field]:
    """Declare the settings of `rule`, and the factors of the covariance."""
    count, precision, cap = len(problem.initial_theta), problem.precision, rule.diagonal_cap
    if problem.q_formats:
        raise build_fixed_point_error("RLS", precision)
    lengths = len(rule.diagonal), len(rule.upper), count if cap is None else len(cap)
    expected = count, count * (count - 1) // 2, count
    require_condition(
        lengths == expected,
        f"diagonal, upper and diagonal_cap of RLS have the lengths {lengths}; expected {expected}",
    )
    diagonal, upper = (round_to_precision(v, precision) for v in (rule.diagonal, rule.upper))
    return [
        declare_setting("forgetting", rule.forgetting, "the forgetting factor", precision),
        declare_setting("inverse_forgetting", 1 / rule.forgetting, "1 / forgetting", precision),
        declare_setting(
            "diagonal_cap", cap or (), "forgetting does not raise d above it", precision
        ),
        declare_index("has_cap", bool(cap), "whether d has a cap"),
        declare_setting("leak", rule.leak, LEAK_DESCRIPTION, precision),
        declare_leak_target(rule.leak, problem),
        Field(
            "diagonal", "estimator_state", "number", diagonal, "d of the covariance U diag(d) U'"
        ),
        Field("upper", "estimator_state", "number", upper, "U above its diagonal, by columns"),
        declare_workspace("kalman_gain", count, "the gain K"),
    ]


def get_kernel(precision: str) -> Callable[..., bool]:
    """Return the kernel, which is the same for both floating-point precisions."""
    return update_estimate


@inline_kernel
def update_estimate(m: KernelArrays, theta: NumberArray, psi: NumberArray, error: Any) -> bool:
    """Update `theta` and the covariance from one sample. Return False after an overflow."""
    fields, one = m.fields[0], m.memory.dtype.type(1)
    count, gain = fields["adapted_count"], m.memory[fields["kalman_gain"] :]
    diagonal, column = m.memory[fields["diagonal"] :], m.memory[fields["upper"] :]
    cap, has_cap = m.memory[fields["diagonal_cap"] :], fields["has_cap"]
    inverse_forgetting = fields["inverse_forgetting"]

    alpha = fields["forgetting"]
    for j in range(count):
        f = psi[j]
        for i in range(j):
            f += column[i] * psi[i]
        previous_alpha = alpha
        d = diagonal[j]
        v = d * f
        alpha += v * f
        inverse_alpha = one / alpha
        reduced = d * (previous_alpha * inverse_alpha)
        diagonal[j] = reduced if has_cap and d >= cap[j] else reduced * inverse_forgetting
        column_gain = v * inverse_alpha
        for i in range(j):
            entry = column[i] - gain[i] * f
            column[i] = entry
            gain[i] += entry * column_gain
        gain[j] = column_gain
        column = column[j:]

    apply_leak(m, theta)
    overflow_check = alpha  # finite only if all that it sums is finite
    for i in range(count):
        theta[i] += gain[i] * error
        overflow_check += theta[i]
        if not has_cap:
            overflow_check += diagonal[i]
    return bool(abs(overflow_check) <= fields["largest"])


@dataclass(frozen=True, kw_only=True)
class RlsContext(EstimatorContext):
    """The values that `templates/estimators/rls.c.j2` prints."""

    variant: str  # the suffix of the functions in runtime_c/sysid2c_rls.h.j2 to call
    upper: str  # the C for U, which one coefficient does not have


def build_context(c: SubmodelWriter) -> RlsContext:
    """Return the template and its values for the submodel of `c`."""
    count = c.read_field("adapted_count")
    # Unrolled code grows with count^2. Only that variant works without `upper`.
    unrolls = count == 1 or (c.unrolls and count <= MAX_REGISTER_ROW)
    return RlsContext(
        template="estimators/rls.c.j2",
        runtime_headers=["sysid2c_rls.h.j2"],
        variant=f"{'_unrolled' * unrolls}_{c.suffix}",
        upper="m->upper" if count > 1 else "NULL",
    )
