"""The kernels of a NARX model: its terms, its hidden filter, noise terms and the output error.

For the output error, the model runs a simulation beside the plant, which no sensor noise enters.
The estimator's gradient is then the sensitivity of that simulation to each coefficient.
"""

from typing import Any

from sysid2c.families.narx.coupling import build_coupled_step
from sysid2c.model.plan import Plan
from sysid2c.reference import floating
from sysid2c.reference.adaptation import restart_estimator, select_gradient
from sysid2c.reference.driver import (
    Kernel,
    Kernels,
    build_common_step,
    compute_one_step_gradient,
)
from sysid2c.reference.flags import (
    CLAMPED,
    FAR_OUTSIDE,
    LEARNT,
    RESTARTED,
    SIMULATE,
    UPDATE,
    WAITING,
)
from sysid2c.reference.jit import inline_kernel, wrapper_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import clamp_value, copy_values, push_sample


def get_kernels(plan: Plan) -> Kernels:
    """Return the kernels of a NARX `plan`."""
    return build_term_kernels(plan, predict_output)


def build_term_kernels(plan: Plan, predict: Kernel) -> Kernels:
    """Return the kernels of a `plan` of terms, whose prediction the kernel `predict` computes."""
    gradient = compute_one_step_gradient if plan.format.is_fixed else compute_gradient
    step = build_common_step(plan, predict, gradient, advance_state)
    return Kernels(build_coupled_step(plan, step) if plan.fields else step)


@inline_kernel
def step_filter(m: KernelArrays) -> None:
    """Shift the hidden signal's new sample into the history. The first is its steady state."""
    fields = m.fields[0]
    values, started = m.memory[fields["history"] :], m.memory[fields["started"]] != 0
    weights = m.memory[fields["filter_weights"] if started else fields["filter_initial_weights"] :]
    taps, limit = m.indices[fields["filter_taps"] :], fields["filter_limit"]
    total = weights[0] * values[taps[0]]
    for i in range(1, fields["filter_tap_count"]):
        total += weights[i] * values[taps[i]]
    sample = clamp_value(total, -limit, limit)[0]
    push_sample(values[fields["filter_index"] :], fields["filter_length"], sample, started)


@inline_kernel
def compute_terms(m: KernelArrays, arithmetic: Any) -> None:
    """Fill `regressor` with the value of each term, by the plan's product graph."""
    fields = m.fields[0]
    values = m.memory[fields["history"] :]  # the field `values` follows the history
    derived = values[fields["first_factor"] :]
    for i in range(fields["factor_count"]):
        entry = m.indices[fields["factor_table"] + 4 * i :]
        source, function, is_difference, gain = entry[0], entry[1], entry[2], entry[3]
        offset = -values[source + 1] if is_difference else m.memory[fields["factor_offsets"] + i]
        derived[i] = arithmetic.compute_factor(m, values[source], offset, function, gain)
    products = derived[fields["factor_count"] :]
    for i in range(fields["product_count"]):
        entry = m.indices[fields["product_table"] + 3 * i :]
        products[i] = arithmetic.multiply_values(m, values[entry[0]], values[entry[1]], entry[2])
    if not fields["terms_are_history"]:
        regressor, term_values = m.memory[fields["regressor"] :], m.indices[fields["term_values"] :]
        for i in range(fields["coefficient_count"]):
            regressor[i] = values[term_values[i]]


@wrapper_kernel
def predict_output(m: KernelArrays, arithmetic: Any) -> Any:
    """Return the sum of coefficient times term, for a history that holds u[k]."""
    if m.fields[0]["filter_tap_count"]:
        step_filter(m)
    compute_terms(m, arithmetic)
    return arithmetic.compute_prediction(m)


@inline_kernel
def reset_simulation(m: KernelArrays) -> None:
    """Restart the output-error simulation from the measured outputs."""
    fields = m.fields[0]
    lag_count, sensitivities = fields["feedback_count"], m.memory[fields["sensitivities"] :]
    measured = m.memory[fields["history"] + m.channels[-1]["history_index"] :]
    copy_values(m.memory[fields["simulated_output"] :], measured, lag_count)
    for i in range(lag_count * fields["adapted_count"]):
        sensitivities[i] = 0


@inline_kernel
def step_simulation(m: KernelArrays, prediction: Any, is_waiting: bool) -> bool:
    """Simulate one sample and fill `gradient`. Return False if the simulation has diverged."""
    fields = m.fields[0]
    lag_count, feedback = fields["feedback_count"], m.memory[fields["feedback"] :]
    outputs = m.memory[fields["history"] + m.channels[-1]["history_index"] :]
    simulated, measured = (
        m.memory[fields["simulated_output"] :],
        m.memory[fields["measured_output"] :],
    )
    copy_values(measured, outputs, lag_count)
    copy_values(outputs, simulated, lag_count)
    compute_terms(m, floating)
    copy_values(outputs, measured, lag_count)
    free_run = floating.compute_prediction(m)
    push_sample(simulated, lag_count, free_run, True)

    select_gradient(m)
    gradient, gradient_norm = m.memory[fields["gradient"] :], m.memory.dtype.type(0)
    for j in range(fields["adapted_count"]):
        sensitivities, derivative = m.memory[fields["sensitivities"] + j * lag_count :], gradient[j]
        for i in range(lag_count):
            derivative += feedback[i] * sensitivities[i]
        push_sample(sensitivities, lag_count, derivative, True)
        gradient[j] = derivative
        gradient_norm += abs(derivative)
    is_finite = (
        abs(free_run) <= fields["upper_limit"] and gradient_norm <= fields["max_sensitivity"]
    )
    is_far = not is_waiting and abs(free_run - prediction) > fields["divergence_threshold"]
    return bool(is_finite and not is_far)


@wrapper_kernel
def advance_simulation(m: KernelArrays, prediction: Any, is_waiting: bool) -> bool:
    """Advance the simulation by one measured sample. Return False if it diverged and was reset."""
    countdown = m.fields[0]["resync_countdown"]
    is_resyncing = m.memory[countdown] != 0
    if is_resyncing:
        m.memory[countdown] -= 1
    elif step_simulation(m, prediction, is_waiting):
        return True
    reset_simulation(m)
    return bool(is_resyncing)


@inline_kernel
def correct_simulation(m: KernelArrays) -> bool:
    """Move the simulation to where the new coefficients would have taken it, to first order.

    Without that, adaptation overshoots. Return False after an overflow.
    """
    fields = m.fields[0]
    lag_count, simulated = fields["feedback_count"], m.memory[fields["simulated_output"] :]
    theta, previous = m.memory[fields["theta"] :], m.memory[fields["selected_theta"] :]
    for j in range(fields["adapted_count"]):
        change = theta[m.indices[fields["adapted_indices"] + j]] - previous[j]
        sensitivities = m.memory[fields["sensitivities"] + j * lag_count :]
        for i in range(lag_count):
            simulated[i] += sensitivities[i] * change
    norm = m.memory.dtype.type(0)
    for i in range(lag_count):
        norm += abs(simulated[i])
    return bool(norm <= fields["largest"])


@wrapper_kernel
def compute_gradient(
    m: KernelArrays, call: int, sample: Any, prediction: Any, status: int, invalid_input: bool
) -> tuple[Any, bool]:
    """Fill `gradient`. Return the error to minimize, and whether the model has diverged."""
    fields = m.fields[0]
    if not fields["feedback_count"]:
        return compute_one_step_gradient(m, call, sample, prediction, status, invalid_input)
    has_diverged = (status & CLAMPED) != 0
    if call == SIMULATE or invalid_input:
        m.memory[fields["resync_countdown"]] = m.memory[fields["holdoff"]] + (call != SIMULATE)
    if call != SIMULATE and not advance_simulation(m, prediction, (status & WAITING) != 0):
        has_diverged = True
    return sample - m.memory[fields["simulated_output"]], has_diverged


@inline_kernel
def push_residual(m: KernelArrays, error: Any) -> None:
    """Shift e[k] into the history, for the noise terms."""
    fields = m.fields[0]
    residual = clamp_value(error, -fields["noise_limit"], fields["noise_limit"])[0]
    samples = m.memory[fields["history"] + fields["noise_index"] :]
    push_sample(samples, fields["noise_length"], residual, True)


@inline_kernel
def advance_state(
    m: KernelArrays,
    arithmetic: Any,
    adapts: Any,
    call: int,
    sample: Any,
    prediction: Any,
    status: int,
) -> int:
    """Update the simulation and the noise's history after adaptation, and return the status."""
    fields = m.fields[0]
    if adapts is not None:  # noqa: SIM102 (Numba drops only a branch on this test alone)
        if fields["feedback_count"]:
            if status & FAR_OUTSIDE:  # a spike in an input would stay in the simulation
                m.memory[fields["resync_countdown"]] = m.memory[fields["holdoff"]]
            if status & LEARNT and not correct_simulation(m):
                status = status & ~LEARNT | restart_estimator(m)
            if status & RESTARTED:
                reset_simulation(m)
    if fields["noise_length"]:
        error = sample - prediction
        if status & WAITING:
            error = m.memory.dtype.type(0)
        elif call == UPDATE:  # the a posteriori error is the better estimate of the noise
            error = sample - arithmetic.compute_prediction(m)
        push_residual(m, error)
    return status
