"""The calls of a model with principal components, and the guards on its adaptation."""

from functools import cache
from typing import Any

from sysid2c.common.arrays import NumberArray
from sysid2c.families.narx.kernels import compute_terms
from sysid2c.families.pca import rank_one, subspace
from sysid2c.families.pca.recursive import split_label_moments, update_estimate, update_from_label
from sysid2c.families.pca.spec import ComponentSpec
from sysid2c.families.pca.statistics import (
    compute_alarm_index,
    compute_contributions,
    compute_t2_q,
    get_alarm_status,
)
from sysid2c.model.plan import Plan
from sysid2c.reference import floating
from sysid2c.reference.adaptation import restart_estimator
from sysid2c.reference.driver import (
    Kernel,
    Kernels,
    back_up_history,
    build_step,
    push_inputs,
    restore_history,
)
from sysid2c.reference.flags import (
    AT_REST,
    FAR_OUTSIDE,
    INVALID,
    LEARNT,
    Q_ALARM,
    REJECTED,
    SIMULATE,
    T2_ALARM,
    UPDATE,
    WAITING,
)
from sysid2c.reference.guards import detect_excitation, detect_spike, update_holdoff
from sysid2c.reference.jit import inline_kernel, outlined_kernel, wrapper_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import clamp_value

MINOR_COMPONENT_RATIO = 4  # a T^2 above this times |z|^2 lies along components of little variance


def get_kernels(plan: Plan) -> Kernels:
    """Return the kernels of a PCR or PCA `plan`."""
    assert isinstance(plan.spec, ComponentSpec)
    output = plan.spec.output
    method = rank_one if output.pca.is_rank_one else subspace
    finish_step = _build_finish_step(method.track_components if output.adaptation else None)
    step = build_step(floating, predict_output, finish_step)
    return Kernels(step, monitor_sample, learn_late if output.adaptation else None)


@wrapper_kernel
def predict_output(m: KernelArrays, arithmetic: Any) -> Any:
    """Return a soft sensor's estimate, or a monitor's alarm index."""
    compute_terms(m, arithmetic)
    if m.fields[0]["has_output"]:
        return arithmetic.compute_prediction(m)
    return compute_alarm_index(m)


@outlined_kernel
def is_within_fitted_gate(m: KernelArrays) -> bool:
    """Return whether the fitted log had such samples. After a rest, any move looks large."""
    fields = m.fields[0]
    if not fields["fitted_q_gate"]:
        return False
    t2, q, _ = compute_t2_q(m, m.initial)
    return bool(t2 <= fields["fitted_t2_gate"] and q <= fields["fitted_q_gate"])


@inline_kernel
def update_fault_counter(m: KernelArrays, t2: Any, q: Any, squared_norm: Any) -> bool:
    """Return whether the sample is a fault: beyond the gate, and not yet for long enough.

    One that keeps the sensors' correlations is a change of operating point, and is accepted sooner.
    """
    fields = m.fields[0]
    counter, limit = int(m.memory[fields["fault_counter"]]), int(fields["fault_limit"])
    if (t2 <= fields["t2_gate"] and q <= fields["q_gate"]) or is_within_fitted_gate(m):
        m.memory[fields["fault_counter"]] = max(counter - 1, 0)
        return False
    is_minor = t2 > m.memory.dtype.type(MINOR_COMPONENT_RATIO) * squared_norm
    breaks_correlations = q > fields["q_gate"] or is_minor
    increment = fields["fault_increment"] if breaks_correlations else fields["setpoint_increment"]
    m.memory[fields["fault_counter"]] = min(counter + int(increment), limit)
    return counter < limit


@inline_kernel
def finish_learning(m: KernelArrays, has_succeeded: bool) -> int:
    """Return the status after a step of adaptation. A breakdown restarts the estimator."""
    return LEARNT if has_succeeded else restart_estimator(m)


@cache
def _build_finish_step(track_components: Any) -> Kernel:
    is_adaptive = track_components is not None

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
        """Set the alarms and adapt. A missing label is not a fault, so it sets no status bit."""
        fields, error = m.fields[0], sample - prediction
        output_status = REJECTED if call == SIMULATE else output_status
        t2, q, squared_norm = compute_t2_q(m, m.memory)
        alarms = get_alarm_status(m, t2, q)
        status |= alarms | input_status | (output_status & ~REJECTED if fields["has_output"] else 0)
        if is_adaptive:
            has_label = fields["has_output"] != 0 and not output_status & INVALID
            lacks_past_output = not has_label and m.channels[-1]["max_lag"] > 0
            is_waiting = update_holdoff(m, (input_status & INVALID) != 0, lacks_past_output)
            if call != UPDATE:
                return status
            if is_waiting:
                return status | WAITING
            if fields["fault_limit"] and update_fault_counter(m, t2, q, squared_norm):
                return status | FAR_OUTSIDE
            # Where the inputs are unusual, a large error is not the label's fault.
            if has_label and fields["detects_spikes"] and not alarms and detect_spike(m, error):
                return status | FAR_OUTSIDE
            if fields["monitored_count"] and not detect_excitation(m, floating):
                if has_label:
                    floating.adapt_offset(m, error)
                return status | AT_REST
            status |= finish_learning(m, update_estimate(m, track_components, sample, has_label))
        return status

    return finish_step


@outlined_kernel
def monitor_sample(m: KernelArrays, u: NumberArray, diagnostics: NumberArray) -> None:
    """Fill `diagnostics` as `compute_contributions` does, for the inputs `u`. Change nothing."""
    back_up_history(m)
    push_inputs(m, floating, u, m.memory[m.fields[0]["started"]] != 0)
    compute_terms(m, floating)
    compute_contributions(m, diagnostics)
    restore_history(m)


@outlined_kernel
def learn_late(m: KernelArrays, u: NumberArray, y: float) -> None:
    """Adapt to the late label `y`. `u` has the rows of inputs that it belongs to, oldest first."""
    fields, status = m.fields[0], 0
    back_up_history(m)
    for row in range(len(u)):
        status |= push_inputs(m, floating, u[row], row > 0)
    compute_terms(m, floating)
    restore_history(m)
    total = floating.compute_prediction(m)
    prediction = clamp_value(total, fields["lower_limit"], fields["upper_limit"])[0]
    sample, output_status = floating.validate_sample(m, m.channels[-1], y, prediction)
    status |= output_status
    t2, q, _ = compute_t2_q(m, m.memory)
    error = sample - prediction
    if status & INVALID:
        pass
    elif (
        fields["fault_limit"]
        and m.memory[fields["fault_counter"]] < fields["fault_limit"]
        and q > fields["q_gate"]
        and not is_within_fitted_gate(m)
    ):
        status |= FAR_OUTSIDE  # T^2 is not tested: the operating point may have moved since
    elif fields["detects_spikes"] and not get_alarm_status(m, t2, q) and detect_spike(m, error):
        status |= FAR_OUTSIDE
    elif fields["monitored_count"] and not m.memory[fields["excitation_countdown"]]:
        floating.adapt_offset(m, error)
        status |= AT_REST
    else:
        split_label_moments(m)
        status |= finish_learning(m, update_from_label(m, sample))
    m.memory[fields["status"]] = status | (int(m.memory[fields["status"]]) & (T2_ALARM | Q_ALARM))
