"""The guards on adaptation: the holdoff after invalid samples, spikes, and lack of excitation."""

from typing import Any

from sysid2c.model.adaptation import ERROR_GROWTH_FACTOR, SPIKE_MEMORY_SAMPLES
from sysid2c.reference.jit import inline_kernel
from sysid2c.reference.layout import KernelArrays


@inline_kernel
def update_holdoff(m: KernelArrays, invalid_input: bool, invalid_output: bool) -> bool:
    """Count down the holdoff. Return whether this sample, or one in the history, is invalid."""
    fields = m.fields[0]
    holdoff = int(m.memory[fields["holdoff"]])
    if invalid_input:
        holdoff = max(holdoff, fields["max_input_lag"] + 1)
    if invalid_output:
        holdoff = max(holdoff, m.channels[-1]["max_lag"] + 1)
    if holdoff == 0:
        return False
    m.memory[fields["holdoff"]] = holdoff - 1
    return True


@inline_kernel
def has_outside_input(m: KernelArrays) -> bool:
    """Return whether the history holds an input sample outside its fitted range."""
    for c in range(len(m.channels) - 1):
        channel = m.channels[c]
        samples = m.memory[m.fields[0]["history"] + channel["history_index"] :]
        for i in range(channel["buffer_length"]):
            if samples[i] < channel["low"] or samples[i] > channel["high"]:
                return True
    return False


@inline_kernel
def detect_spike(m: KernelArrays, error: Any) -> bool:
    """Return whether the one-step `error` is a spike, and if so start a holdoff.

    A large error with no unusual one before it is a spike. One that builds up, or that lasts, is a
    change of the plant.
    """
    fields, memory = m.fields[0], m.memory
    magnitude, countdown = abs(error), memory[fields["spike_countdown"]]
    if magnitude <= fields["unusual_error"]:
        if countdown:
            memory[fields["spike_countdown"]] -= 1
        return False
    recent_error = memory[fields["recent_error"]] if countdown else memory.dtype.type(0)
    memory[fields["spike_countdown"]] = SPIKE_MEMORY_SAMPLES
    memory[fields["recent_error"]] = max(recent_error, min(magnitude, fields["largest"]))
    if (
        magnitude <= fields["spike_error"]
        or magnitude <= memory.dtype.type(ERROR_GROWTH_FACTOR) * recent_error
    ):
        return False
    memory[fields["holdoff"]] = (
        fields["input_spike_holdoff"] if has_outside_input(m) else fields["spike_holdoff"]
    )
    return True


@inline_kernel
def detect_excitation(m: KernelArrays, arithmetic: Any) -> bool:
    """Return whether a monitored signal has moved within the last `excitation_samples`.

    A move is measured from a reference level, not from the last sample, so a slow ramp counts.
    """
    fields, memory = m.fields[0], m.memory
    references, levels = memory[fields["reference_level"] :], memory[fields["smoothed_level"] :]
    for i in range(fields["monitored_count"]):
        sample = memory[fields["history"] + m.indices[fields["monitored_indices"] + i]]
        has_jumped = abs(sample - references[i]) > memory[fields["jump_thresholds"] + i]
        levels[i] = sample if has_jumped else arithmetic.smooth_level(m, levels[i], sample)
        if has_jumped or abs(levels[i] - references[i]) > memory[fields["drift_thresholds"] + i]:
            references[i] = levels[i]
            memory[fields["excitation_countdown"]] = fields["excitation_samples"]
    if memory[fields["excitation_countdown"]] == 0:
        return False
    memory[fields["excitation_countdown"]] -= 1
    return True
