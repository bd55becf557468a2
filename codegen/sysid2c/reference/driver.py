"""The common driver, which builds predict, simulate, observe and update from a family's kernels.

It validates the samples, keeps their history, bounds the prediction, applies the guards and the
estimator, and sets the status. A family supplies these kernels:

predict(m, arithmetic)
    Fill `regressor` from the history, which already holds u[k], and return the prediction.
compute_gradient(m, call, sample, prediction, status, invalid_input), optional
    Fill `gradient`. Return the error to minimize, and whether the model has diverged.
advance(m, arithmetic, adapts, call, sample, prediction, status), optional
    Update the family's own state after adaptation, and return the status.
"""

import zlib
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

from sysid2c.common.arrays import NumberArray
from sysid2c.model.plan import Plan
from sysid2c.reference import fixed, floating
from sysid2c.reference.adaptation import adapt_coefficients, select_gradient
from sysid2c.reference.flags import CLAMPED, INVALID, OUTSIDE, PREDICT, SIMULATE, UPDATE, WAITING
from sysid2c.reference.guards import update_holdoff
from sysid2c.reference.jit import inline_kernel, outlined_kernel, wrapper_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import clamp_value, copy_values, push_sample

type Kernel = Callable[..., Any]


class Kernels(NamedTuple):
    """The kernels that a `Runner` calls. Samples and results are in the caller's units."""

    step: Kernel  # (m, call, u, y, predictions), where y and predictions are vectors
    monitor: Kernel | None = None  # (m, u, diagnostics), for Call.MONITOR
    learn_late: Kernel | None = None  # (m, rows_of_u, y), for Call.LEARN_LATE


@inline_kernel
def push_inputs(m: KernelArrays, arithmetic: Any, u: NumberArray, started: bool) -> int:
    """Validate u[k] and shift it into the history. Return the status bits of all inputs."""
    status = 0
    for c in range(len(m.channels) - 1):
        channel = m.channels[c]
        samples = m.memory[m.fields[0]["history"] + channel["history_index"] :]
        value, faults = arithmetic.validate_sample(m, channel, u[channel["column"]], samples[0])
        push_sample(samples, channel["buffer_length"], value, started)
        status |= faults
    return status


@inline_kernel
def push_output(m: KernelArrays, sample: Any) -> None:
    """Shift y[k] into the history, and mark the model as started."""
    fields, output = m.fields[0], m.channels[-1]
    samples = m.memory[fields["history"] + output["history_index"] :]
    push_sample(samples, output["buffer_length"], sample, m.memory[fields["started"]])
    m.memory[fields["started"]] = 1


@inline_kernel
def back_up_history(m: KernelArrays) -> None:
    """Copy the history aside, for a call that must change nothing."""
    fields = m.fields[0]
    history, backup = m.memory[fields["history"] :], m.memory[fields["history_backup"] :]
    copy_values(backup, history, fields["history_length"])


@inline_kernel
def restore_history(m: KernelArrays) -> None:
    """Undo every change to the history since `back_up_history`."""
    fields = m.fields[0]
    history, backup = m.memory[fields["history"] :], m.memory[fields["history_backup"] :]
    copy_values(history, backup, fields["history_length"])


@inline_kernel
def compute_one_step_gradient(
    m: KernelArrays, call: int, sample: Any, prediction: Any, status: int, invalid_input: bool
) -> tuple[Any, bool]:
    """The default `compute_gradient`: the estimator minimizes the one-step error."""
    if m.fields[0]["updates_copy"]:
        select_gradient(m)
    return sample - prediction, (status & CLAMPED) != 0


@inline_kernel
def advance_nothing(
    m: KernelArrays,
    arithmetic: Any,
    adapts: Any,
    call: int,
    sample: Any,
    prediction: Any,
    status: int,
) -> int:
    """The default `advance`, for a family whose only signal state is the history."""
    return status


def get_arithmetic(plan: Plan) -> ModuleType:
    """Return the module with the arithmetic of the precision of `plan`."""
    return fixed if plan.format.is_fixed else floating


def build_common_step(
    plan: Plan,
    predict: Kernel,
    compute_gradient: Kernel = compute_one_step_gradient,
    advance: Kernel = advance_nothing,
) -> Kernel:
    """Return the `step` of one submodel of `plan`, from the kernels that this module lists."""
    estimators = {
        submodel.spec.output.adaptation.rule.name: submodel.update_kernel
        for submodel in plan.submodels
        if submodel.spec.output.adaptation
    }
    update_estimate = _build_estimator_switch(*sorted(estimators.items())) if estimators else None
    arithmetic = get_arithmetic(plan)
    finish_step = _build_finish_step(arithmetic, update_estimate, compute_gradient, advance)
    return build_step(arithmetic, predict, finish_step)


def get_estimator_code(name: str) -> int:
    """Return the number by which a compiled step recognizes the estimator `name`."""
    return zlib.crc32(name.encode())


@cache
def build_step(arithmetic: Any, predict: Kernel, finish_step: Kernel) -> Kernel:
    """Return the `step` of one submodel, for a family that has its own way to adapt.

    `finish_step(m, call, sample, prediction, status, input_status, output_status)` follows each
    call but PREDICT, when the history holds the sample, and returns the complete status.
    """

    @wrapper_kernel
    def step(
        m: KernelArrays, call: int, u: NumberArray, y: NumberArray, predictions: NumberArray
    ) -> None:
        fields, output = m.fields[0], m.channels[-1]
        if call == PREDICT:
            back_up_history(m)
        input_status = push_inputs(m, arithmetic, u, m.memory[fields["started"]] != 0)
        total = predict(m, arithmetic)

        if call == SIMULATE:
            prediction, status = clamp_value(total, fields["lower_bound"], fields["upper_bound"])
            sample, output_status = prediction, 0
            if prediction < output["low"] or prediction > output["high"]:
                status |= OUTSIDE
        else:
            prediction, status = clamp_value(total, fields["lower_limit"], fields["upper_limit"])
            sample, output_status = arithmetic.validate_sample(m, output, y[0], prediction)

        if call == PREDICT:
            restore_history(m)
        else:
            push_output(m, sample)
            status = finish_step(m, call, sample, prediction, status, input_status, output_status)
        if fields["bounds_every_call"]:  # after adaptation, which needs the unbounded error
            prediction, clamped = clamp_value(
                prediction, fields["lower_bound"], fields["upper_bound"]
            )
            status |= clamped
        if call != PREDICT:
            m.memory[fields["status"]] = status
        predictions[0] = arithmetic.convert_to_user(m, prediction)

    return step


@cache
def _build_finish_step(
    arithmetic: Any, update_estimate: Any, compute_gradient: Kernel, advance: Kernel
) -> Kernel:
    is_adaptive = update_estimate is not None
    adapts = True if is_adaptive else None  # Numba drops the branches on an argument that is None

    @wrapper_kernel
    def finish_step(
        m: KernelArrays,
        call: int,
        sample: Any,
        prediction: Any,
        status: int,
        input_status: int,
        output_status: int,
    ) -> int:
        invalid_input = (input_status & INVALID) != 0
        invalid_output = call == SIMULATE or (output_status & INVALID) != 0
        if m.fields[0]["has_holdoff"] and update_holdoff(m, invalid_input, invalid_output):
            status |= WAITING
        if is_adaptive:
            training_error, has_diverged = compute_gradient(
                m, call, sample, prediction, status, invalid_input
            )
            if call == UPDATE and not status & WAITING:
                error = sample - prediction
                status |= adapt_coefficients(
                    m, arithmetic, update_estimate, error, training_error, has_diverged
                )
        status = advance(m, arithmetic, adapts, call, sample, prediction, status)
        status = status if call == UPDATE else status & ~WAITING
        return int(status | input_status | output_status)

    return finish_step


@cache
def _build_estimator_switch(*estimators: tuple[str, Any]) -> Any:
    """Return one kernel for submodels that may each have another of the named `estimators`."""
    (name, update_first), *others = estimators
    if not others:
        return update_first
    code, update_other = get_estimator_code(name), _build_estimator_switch(*others)

    @outlined_kernel
    def update_estimate(m: KernelArrays, theta: NumberArray, psi: NumberArray, error: Any) -> Any:
        if m.fields[0]["estimator_code"] == code:
            return update_first(m, theta, psi, error)
        return update_other(m, theta, psi, error)

    return update_estimate
