"""One step of adaptation: the guards, the choice of coefficients, the estimator and the bounds.

Where only some coefficients adapt, the estimator updates a copy of those. A gain is the coefficient
of its largest term, and the tied coefficients change in proportion to it.
"""

from typing import Any

from sysid2c.reference.flags import AT_REST, FAR_OUTSIDE, LEARNT, RESTARTED, WAITING
from sysid2c.reference.guards import detect_excitation, detect_spike
from sysid2c.reference.jit import inline_kernel, wrapper_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import clamp_value, copy_values


@inline_kernel
def select_gradient(m: KernelArrays) -> None:
    """Fill `gradient` with the derivative of the prediction by each adapted coefficient."""
    fields = m.fields[0]
    regressor, gradient = m.memory[fields["regressor"] :], m.memory[fields["gradient"] :]
    adapted, tied = m.indices[fields["adapted_indices"] :], m.indices[fields["tied_indices"] :]
    for j in range(fields["adapted_count"]):
        gradient[j] = regressor[adapted[j]]
    for i in range(fields["tied_count"]):
        gradient[0] += m.memory[fields["tied_ratios"] + i] * regressor[tied[i]]


@inline_kernel
def clamp_coefficients(m: KernelArrays) -> None:
    """Limit each bounded coefficient to its bounds."""
    fields = m.fields[0]
    lower, upper = m.memory[fields["lower_bounds"] :], m.memory[fields["upper_bounds"] :]
    for i in range(fields["bounded_count"]):
        index = fields["theta"] + m.indices[fields["bounded_indices"] + i]
        m.memory[index] = clamp_value(m.memory[index], lower[i], upper[i])[0]


@inline_kernel
def update_selected(m: KernelArrays, update_estimate: Any, error: Any) -> bool:
    """Update the adapted coefficients by the kernel `update_estimate`. Return False on overflow.

    If the estimator updates a copy, `selected_theta` is left with the values before the step.
    """
    fields = m.fields[0]
    theta, adapted = m.memory[fields["theta"] :], m.indices[fields["adapted_indices"] :]
    selected = m.memory[fields["selected_theta"] :]
    copied_count = fields["adapted_count"] if fields["updates_copy"] else 0
    for j in range(copied_count):
        selected[j] = theta[adapted[j]]
    if not update_estimate(m, selected, m.memory[fields["gradient"] :], error):
        return False
    if fields["min_gain"] or fields["max_gain"]:
        selected[0] = clamp_value(selected[0], fields["min_gain"], fields["max_gain"])[0]
    for i in range(fields["tied_count"]):
        change = selected[0] - theta[adapted[0]]
        theta[m.indices[fields["tied_indices"] + i]] += m.memory[fields["tied_ratios"] + i] * change
    for j in range(copied_count):
        selected[j], theta[adapted[j]] = theta[adapted[j]], selected[j]
    clamp_coefficients(m)
    return True


@inline_kernel
def restart_estimator(m: KernelArrays) -> int:
    """Reset theta and the estimator's state to their initial values, and return RESTARTED."""
    start, stop = m.fields[0]["parameter_start"], m.fields[0]["signal_state_start"]
    copy_values(m.memory[start:], m.initial[start:], stop - start)
    return RESTARTED


@wrapper_kernel
def adapt_coefficients(
    m: KernelArrays,
    arithmetic: Any,
    update_estimate: Any,
    error: Any,
    training_error: Any,
    has_diverged: bool,
) -> int:
    """Adapt to one valid sample, and return the status bits that say how.

    The guards test the one-step `error`. The estimator minimizes `training_error`.
    """
    fields = m.fields[0]
    if not (has_diverged and arithmetic.RESTARTS_IF_CLAMPED):
        if fields["detects_spikes"] and detect_spike(m, error):
            return FAR_OUTSIDE | WAITING
        if fields["monitored_count"] and not detect_excitation(m, arithmetic):
            if fields["adapts_offset"]:
                arithmetic.adapt_offset(m, error)
                clamp_coefficients(m)
            return AT_REST
        if update_selected(m, update_estimate, training_error):
            return LEARNT
    return restart_estimator(m)
