"""The least mean squares (LMS) family.

    theta += leak (target - theta) + step f(error) g(psi) / (epsilon + psi'psi)

f is the error itself, its sign, or error (weight + (1 - weight) error^2). g is psi or its sign.
Only the normalized rules divide.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sysid2c.c_code.context import DeferredUpdate, EstimatorContext
from sysid2c.c_code.writer import SubmodelWriter
from sysid2c.common.arrays import NumberArray
from sysid2c.common.checks import check_number
from sysid2c.common.errors import ModelError, check_choice
from sysid2c.estimators.options import Recursive
from sysid2c.estimators.protocol import EstimatorProblem, Proposal, RegressorStatistics
from sysid2c.estimators.shared import (
    LEAK_DESCRIPTION,
    STEP_FRACTIONS,
    apply_leak,
    choose_epsilon,
    declare_leak_target,
    declare_setting,
    round_to_two_digits,
)
from sysid2c.model.adaptation import Leak, Rule
from sysid2c.model.fields import Field, declare_constant, declare_index
from sysid2c.model.formats import FORMATS, QFormats, build_fixed_point_error, build_range_error
from sysid2c.model.limits import MAX_LEAK
from sysid2c.model.struct import Fraction, FrozenStruct, Positive, require_condition
from sysid2c.reference.fixed import saturate_value, shift_and_round
from sysid2c.reference.jit import inline_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import apply_sign

_SIGN_AND_LEAKY_RULES = ("sign-error", "sign-regressor", "sign-sign", "leaky")
_HIGHER_POWER_RULES = ("fourth", "mixed-norm")
_DEFAULT_LEAK = 0.001  # of a term's mean square
ENERGY_FRACTION_BITS = 30  # of a squared term, in both fixed-point formats
LEAK_FRACTION_BITS = 32


@dataclass(frozen=True, kw_only=True)
class LmsOptions(Recursive):
    """The options of LMS and NLMS. A leaky `rule` pulls theta to its start by step * leak."""

    estimator: ClassVar[str] = "lms"

    rule: str = "plain"
    leak: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("The leak", self.leak)
        if self.leak is not None and self.rule != "leaky":
            raise ModelError("Only the leaky rules have a setting 'leak'.")

    @property
    def supports_fixed_point(self) -> bool:
        """Whether the estimator runs in Q15 and Q31."""
        return self.rule not in _HIGHER_POWER_RULES


@dataclass(frozen=True)
class LMS(LmsOptions):
    """Least mean squares, theta += step * error * psi, and its variants.

    Parameters
    ----------
    step : float, optional
        The step size. By default, a replay of the log selects it.
    start, guards, only, output_error : optional
        As for `RLS`.
    rule : str, default "plain"
        "plain", "sign-error", "sign-regressor", "sign-sign", "leaky", "fourth" or "mixed-norm".
    leak : float, optional
        For "leaky": each update pulls theta toward its initial value by step * leak.
    weight : float, optional
        For "mixed-norm": the weight of the squared error against its fourth power, from 0 to 1.
    """

    step: float | None = None
    _: KW_ONLY
    weight: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("The rule", self.rule, ("plain", *_SIGN_AND_LEAKY_RULES, *_HIGHER_POWER_RULES))
        check_number("The step", self.step)
        _check_leak_rate((self.step or 0) * (self.leak or 0))
        check_number("The weight", self.weight, maximum=1, allow_zero=True)
        if self.weight is not None and self.rule != "mixed-norm":
            raise ModelError("Only mixed-norm has a setting 'weight'.")

    @property
    def depends_on_scaling(self) -> bool:
        """Whether `step` was given, which applies to the scaled signals."""
        return self.step is not None


@dataclass(frozen=True)
class NLMS(LmsOptions):
    """Normalized least mean squares: LMS with each step divided by epsilon + psi'psi.

    Parameters
    ----------
    step : float, optional
        The step size, above 0 and at most 2. By default, a replay of the log selects it.
    epsilon : float, optional
        The regularization. The default is 1% of the mean of psi'psi.
    start, guards, only, output_error : optional
        As for `RLS`.
    rule : str, default "plain"
        "plain", "sign-error", "sign-regressor", "sign-sign" or "leaky".
    leak : float, optional
        As for `LMS`.
    """

    step: float | None = None
    epsilon: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("The rule", self.rule, ("plain", *_SIGN_AND_LEAKY_RULES))
        check_number("The step of NLMS", self.step, maximum=2)
        _check_leak_rate((self.step or 0) * (self.leak or 0))
        check_number("epsilon", self.epsilon)


class LmsRule(Rule, FrozenStruct, frozen=True, tag="lms", tag_field="rule", omit_defaults=True):
    """The settings of a rule of the LMS family. Without `epsilon`, it is not normalized."""

    step: Positive
    epsilon: Positive | None
    sign_error: bool = False
    sign_regressor: bool = False
    leak: Leak = 0.0
    weight: Fraction = 1.0
    max_squared_error: Positive | None = None  # error^2 is limited to it, or a step would overshoot

    @property
    def supports_fused_pass(self) -> bool:
        return not (self.sign_regressor or self.leak)

    @property
    def title(self) -> str:
        """The name of this member of the family, such as "leaky NLMS"."""
        adjectives = {
            "leaky": self.leak > 0,
            "sign-sign": self.sign_error and self.sign_regressor,
            "sign-error": self.sign_error and not self.sign_regressor,
            "sign-regressor": self.sign_regressor and not self.sign_error,
            "fourth-power": self.weight == 0,
            "mixed-norm": 0 < self.weight < 1,
        }
        words = [adjective for adjective, applies in adjectives.items() if applies]
        return " ".join([*words, "NLMS" if self.epsilon else "LMS"])

    @property
    def main_setting(self) -> str:
        return f"step {self.step:g}"

    def describe(self) -> str:
        return f"{self.title}, {self.main_setting}"


RULE_TYPE = LmsRule
ADAPT_CHOICES: dict[str, Callable[..., Recursive]] = {
    "lms": LMS,
    "nlms": NLMS,
    **{rule: partial(LMS, rule=rule) for rule in _SIGN_AND_LEAKY_RULES},
    **{f"normalized-{rule}": partial(NLMS, rule=rule) for rule in _SIGN_AND_LEAKY_RULES},
    **{rule: partial(LMS, rule=rule) for rule in _HIGHER_POWER_RULES},
}


def propose_settings(
    options: LMS | NLMS, statistics: RegressorStatistics, error_levels: Sequence[float]
) -> Iterator[Proposal]:
    """Yield a rule for each step that removes one of STEP_FRACTIONS of one of `error_levels`."""
    sign_error = options.rule in ("sign-error", "sign-sign")
    sign_regressor = options.rule in ("sign-regressor", "sign-sign")
    epsilon, weight, typical_error = None, 1.0, error_levels[-1]
    if isinstance(options, NLMS):
        epsilon = choose_epsilon(options.epsilon, statistics)
    elif options.rule == "fourth":
        weight = 0.0
    elif options.rule == "mixed-norm":  # by default, the two norms are equal at 3 typical errors
        crossover = 9 * typical_error**2
        default = round_to_two_digits(crossover / (1 + crossover))
        weight = default if options.weight is None else float(options.weight)
    divisor = epsilon + statistics.energy if epsilon else 1.0
    leak = (
        float(options.leak or 0) or _DEFAULT_LEAK * statistics.energy / statistics.count / divisor
    )
    max_response = _compute_max_response(statistics, sign_regressor, epsilon)

    def compute_error_gain(error: float) -> float:
        """Return f(error) / error."""
        return 1 / error if sign_error else weight + (1 - weight) * error**2

    steps = {
        round_to_two_digits(fraction / max_response / compute_error_gain(error))
        for error in error_levels
        for fraction in STEP_FRACTIONS
    }
    for step in [float(options.step)] if options.step else sorted(steps, reverse=True):
        leak_rate = step * leak * (options.rule == "leaky")
        if leak_rate > MAX_LEAK and not options.step and step > min(steps):
            continue
        _check_leak_rate(leak_rate)
        max_square = None
        if weight < 1 and options.guards:  # there, a step is as large as any that is tried
            max_error_gain = STEP_FRACTIONS[0] / (step * max_response)
            max_square = round_to_two_digits(
                max((max_error_gain - weight) / (1 - weight), typical_error**2)
            )
        headroom = math.inf
        if not (epsilon or sign_error or options.step):
            # A step that removes twice the error makes it grow.
            fraction = step * max_response * compute_error_gain(math.sqrt(max_square or 0))
            margin = 2 / (fraction or 1e-300)
            headroom = margin if sign_regressor else math.sqrt(margin)
        rule = LmsRule(step, epsilon, sign_error, sign_regressor, leak_rate, weight, max_square)
        yield Proposal(rule, step * compute_error_gain(typical_error) / divisor, headroom)


def _check_leak_rate(rate: float) -> None:
    if rate > MAX_LEAK:
        raise ModelError(f"The step times the leak must be at most {MAX_LEAK}; got {rate:g}.")


def _compute_max_response(
    statistics: RegressorStatistics, sign_regressor: bool, epsilon: float | None
) -> float:
    """Return the most that a step with a gain of 1 changes the prediction of its own sample."""
    if epsilon and not sign_regressor:
        return 1.0
    maximum = 0.0
    for block in statistics.blocks():
        energy = np.einsum("ij,ij->i", block, block)
        response = np.abs(block).sum(axis=1) if sign_regressor else energy
        maximum = max(
            maximum, float((response / (epsilon + energy) if epsilon else response).max())
        )
    return maximum if 0 < maximum < math.inf else 1.0


def get_fields(rule: LmsRule, problem: EstimatorProblem) -> list[Field]:
    """Declare the settings of `rule`. The LMS family has no state but theta."""
    require_condition(
        not (rule.sign_error and rule.weight < 1),
        f"the LMS rule has sign_error and the weight {rule.weight:g}; expected a weight of 1",
    )
    settings = (
        _declare_fixed_point_fields(rule, problem, problem.q_formats)
        if problem.q_formats
        else _declare_floating_point_fields(rule, problem)
    )
    return [
        declare_index("sign_error", rule.sign_error, "whether a step uses the error's sign"),
        declare_index("sign_regressor", rule.sign_regressor, "whether it uses the signs of psi"),
        declare_leak_target(rule.leak, problem),
        Field(
            "pending_gain",
            "derived_state",
            "int32_t" if problem.q_formats else "number",
            0 if problem.is_fused else None,
            "theta is still to move by this times the history",
        ),
        *settings,
    ]


def _declare_floating_point_fields(rule: LmsRule, problem: EstimatorProblem) -> list[Field]:
    """In a delay line, psi'psi is summed in interleaved lanes.

    Each lane is then the one before it, a sample later, so the C computes only one. Unlike a
    running sum, this subtracts nothing, and so cannot drift.
    """
    count, is_cubic, lane_count = len(problem.initial_theta), rule.weight < 1, 1
    if problem.is_fused:
        lane_count = next(n for n in (4, 2, 1) if not count % n and (n < 4 or count > 8))
    settings = [
        ("step", rule.step, "the step size"),
        ("epsilon", rule.epsilon, "the regularization of psi'psi"),
        ("leak", rule.leak, LEAK_DESCRIPTION),
        ("linear_weight", rule.weight * is_cubic, "the weight of the error"),
        ("cubic_weight", 1 - rule.weight, "the weight of the error's cube"),
        ("max_squared_error", is_cubic and rule.max_squared_error, "the limit on error^2"),
    ]
    lane_energies = np.zeros(lane_count * bool(problem.is_fused and rule.epsilon))
    return [
        *(declare_setting(*setting, problem.precision) for setting in settings),
        declare_constant(
            "max_step_gain", FORMATS[problem.precision].max_gain, "a larger gain could overflow"
        ),
        declare_index("lane_count", lane_count, "the number of interleaved parts of psi'psi"),
        Field("lane_energies", "derived_state", "number", lane_energies, "the parts of psi'psi"),
    ]


def _declare_fixed_point_fields(
    rule: LmsRule, problem: EstimatorProblem, q_formats: QFormats
) -> list[Field]:
    """A coefficient moves by gain * term / 2 ** bits. The gain is the error times a rate."""
    precision, fraction_bits = problem.precision, q_formats.fraction_bits
    if rule.weight < 1:
        raise build_fixed_point_error(rule.title, precision)
    if max(rule.step, rule.epsilon or 0) > 2.0**99:
        raise build_range_error("The estimator's settings", precision)
    epsilon = None
    if rule.epsilon is None:
        rate, shift = q_formats.split_factor(rule.step * q_formats.error_to_gain)
    else:
        # The energy is shifted until the rate that it divides fits, and it fits in 31 bits itself.
        exact = rule.step * q_formats.error_to_gain * 2.0**ENERGY_FRACTION_BITS
        min_shift = len(q_formats.term_shifts).bit_length() + 1
        shift = max(math.frexp(exact)[1] - fraction_bits, min_shift)
        rate = min(round(math.ldexp(exact, -shift)), int(FORMATS[precision].largest))
        epsilon = max(round(min(math.ldexp(rule.epsilon, ENERGY_FRACTION_BITS - shift), 2**30)), 1)
    if not (rate and 1 <= shift <= 2 * fraction_bits):
        raise build_range_error("The estimator's settings", precision)
    leak = max(round(math.ldexp(rule.leak, LEAK_FRACTION_BITS)), 1) if rule.leak else None
    energy = 0 if problem.is_fused and epsilon else None
    return [
        declare_constant("rate", rate, "the step size, times 2^rate_shift"),
        declare_constant("rate_shift", shift, "the right shift of the gain, or of psi'psi"),
        declare_constant("epsilon", epsilon, "the regularization of the shifted psi'psi"),
        declare_constant("leak", leak, f"{LEAK_DESCRIPTION}, times 2^{LEAK_FRACTION_BITS}"),
        declare_constant("sample_bits", fraction_bits + 1, "the width of a sample"),
        Field("energy", "derived_state", "int64_t", energy, "psi'psi"),
    ]


def get_kernel(precision: str) -> Callable[..., bool]:
    """Return the kernel for `precision`."""
    return update_fixed_estimate if FORMATS[precision].is_fixed else update_estimate


@inline_kernel
def update_estimate(m: KernelArrays, theta: NumberArray, psi: NumberArray, error: Any) -> bool:
    """Update `theta` from one sample. Return False, and change nothing, if that would overflow."""
    fields = m.fields[0]
    count, rate = fields["adapted_count"], fields["step"]
    if fields["epsilon"]:
        # Recomputed for each sample: a running sum loses accuracy when the amplitude drops.
        energy, lane_count = fields["epsilon"], fields["lane_count"]
        for lane in range(lane_count):
            lane_energy, i = psi[lane] * psi[lane], lane + lane_count
            while i < count:
                lane_energy += psi[i] * psi[i]
                i += lane_count
            energy += lane_energy
        rate /= energy

    shaped_error = error
    if fields["sign_error"]:
        shaped_error = apply_sign(error, m.memory.dtype.type(1))
    elif fields["cubic_weight"]:
        square = error * error
        if fields["max_squared_error"] and square > fields["max_squared_error"]:
            square = fields["max_squared_error"]
        shaped_error = error * (fields["linear_weight"] + fields["cubic_weight"] * square)
    gain = rate * shaped_error
    if not abs(gain) <= fields["max_step_gain"]:
        return False

    apply_leak(m, theta)
    if fields["sign_regressor"]:
        for i in range(count):
            theta[i] += apply_sign(psi[i], gain)
    else:
        for i in range(count):
            theta[i] += gain * psi[i]
    return True


@inline_kernel
def update_fixed_estimate(
    m: KernelArrays, theta: NumberArray, psi: NumberArray, error: Any
) -> bool:
    """Update `theta` in fixed point, where the largest sample stands for a sign of 1."""
    fields = m.fields[0]
    count, largest, bits = fields["adapted_count"], fields["largest"], fields["sample_bits"]
    shaped_error = (
        apply_sign(error, largest) if fields["sign_error"] else saturate_value(error, largest)
    )
    gain = shaped_error * fields["rate"]
    if fields["epsilon"]:
        energy = np.int64(0)
        for i in range(count):
            energy += (psi[i] * psi[i]) >> (2 * (bits - 1) - ENERGY_FRACTION_BITS)
        divisor = (energy >> fields["rate_shift"]) + fields["epsilon"]
        gain = np.sign(gain) * (abs(gain) // divisor)  # toward zero
    else:
        gain = shift_and_round(gain, fields["rate_shift"])
    gain = saturate_value(gain, largest)

    target, leak = m.memory[fields["leak_target"] :], fields["leak"]
    sign_regressor, largest_coefficient = fields["sign_regressor"], fields["largest_coefficient"]
    for i in range(count):
        step = gain * (apply_sign(psi[i], largest) if sign_regressor else psi[i])
        if leak:  # rounded with the step, since alone it would be rounded away
            step += (leak * (target[i] - theta[i])) >> (LEAK_FRACTION_BITS - bits)
        theta[i] = saturate_value(theta[i] + shift_and_round(step, bits), largest_coefficient)
    return True


@dataclass(frozen=True, kw_only=True)
class LmsContext(EstimatorContext):
    """The values that the templates in `templates/estimators/lms` print."""

    rule: LmsRule
    formula: str
    gain_fits_sample: bool  # in fixed point: whether the gain needs no saturation
    lane_count: int  # in a floating-point fused pass: the interleaved parts of psi'psi,
    block_size: int  # the taps that one Cortex-M macro processes,
    block_count: int  # and how many times it does


def build_context(c: SubmodelWriter) -> LmsContext:
    """Return the template and its values for the submodel of `c`."""
    adaptation, is_fused = c.submodel.spec.output.adaptation, c.submodel.is_fused
    assert adaptation
    rule = adaptation.rule
    assert isinstance(rule, LmsRule)
    count, lane_count = c.read_field("adapted_count"), c.read_field("lane_count") or 1
    block_size = 8 if c.unrolls and count >= 32 and count % 8 == 0 else 4
    has_blocks = c.format.bits == 32 and (lane_count > 1 or not rule.epsilon)
    deferred_update = DeferredUpdate(
        coefficient_template="estimators/lms/delay_line_coefficient.c.j2",
        pending_field="pending_gain",
        refresh_function=f"{c.name}_compute_energy" if rule.epsilon else None,
    )
    arithmetic = "fixed" if c.format.is_fixed else "float"
    return LmsContext(
        template=f"estimators/lms/{arithmetic}{'_delay_line' * is_fused}.c.j2",
        can_overflow=not c.format.is_fixed
        and _compute_max_gain(rule, 4 * c.submodel.output.limit) > c.format.max_gain,
        deferred_update=deferred_update if is_fused else None,
        rule=rule,
        formula=_format_formula(rule),
        gain_fits_sample=c.format.is_fixed and c.read_field("rate_shift") >= c.format.bits - 1,
        lane_count=lane_count,
        block_size=block_size,
        block_count=count // block_size if has_blocks else 0,
    )


def _compute_max_gain(rule: LmsRule, max_error: float) -> float:
    """Return an upper bound on the gain of a step, for errors up to `max_error`."""
    square = min(max_error * max_error, rule.max_squared_error or math.inf)
    shaped_error = (
        2.0 if rule.sign_error else max_error * (rule.weight + (1 - rule.weight) * square)
    )
    return shaped_error * rule.step / (rule.epsilon or 1)


def _format_formula(rule: LmsRule) -> str:
    """Return the update equation of `rule`, for a C comment."""
    error = {1.0: "error", 0.0: "error^3"}.get(rule.weight, "error (w + (1 - w) error^2)")
    return (
        f"theta += {'leak (target - theta) + ' * bool(rule.leak)}step"
        f" {'sign(error)' if rule.sign_error else error}"
        f" {'sign(psi)' if rule.sign_regressor else 'psi'}"
    ) + " / (epsilon + psi'psi)" * bool(rule.epsilon)
