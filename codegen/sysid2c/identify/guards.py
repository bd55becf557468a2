"""The thresholds of the guards that keep steady state and spikes from corrupting a model."""

import math

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.scoring import compute_errors, compute_rms
from sysid2c.model.adaptation import ExcitationDetector, ExcitationThreshold, SpikeDetector
from sysid2c.model.calls import Call
from sysid2c.model.spec import ModelSpec
from sysid2c.reference.runner import Runner

# Changes that count as excitation, as fractions of a signal's fitted range. A controller's jitter
# stays below the first. The second applies to the smoothed signal.
_EXCITATION_THRESHOLD = 0.15
_SLOW_EXCITATION_THRESHOLD = 0.04
_UNUSUAL_ERROR_RATIO, _SPIKE_ERROR_RATIO = 5, 15  # times the one-step RMSE on the log
_MIN_TYPICAL_ERROR = 1e-4  # as a fraction of the output's range
_MAX_OFFSET_STEP = 0.02
_MAX_ROWS = 100_000
_NOISE_MARGIN = 10  # standard deviations; two noise samples differ by less, even among millions
_MAX_NOISE_FRACTION = 0.05  # of the range; anything rougher is the excitation itself
_NOISE_WINDOW = 32  # samples
# Samples for which learning continues after excitation. The minimum bridges a slow ramp's turn.
_MIN_HOLD, _MAX_HOLD = 100, 1000


def design_excitation_detector(
    spec: ModelSpec, dataset: Dataset, settling_samples: float, sensitivity: float = 1
) -> ExcitationDetector:
    """Choose the thresholds that tell excitation from steady state.

    The detector monitors the inputs that `spec` uses, or the output if it uses none.

    Parameters
    ----------
    spec
        The fitted model.
    dataset
        The samples that it was fitted on.
    settling_samples
        The model's settling time, for which learning continues after excitation.
    sensitivity
        The factor by which the thresholds are divided.
    """
    output = spec.output.signal
    monitored = [signal for signal in spec.inputs if signal.name in spec.used_signals] or [output]
    channels = []
    for signal in monitored:
        span = signal.high - signal.low or abs(signal.high)
        reference_span = span / sensitivity
        samples = dataset.values[dataset.signal_indices[signal.name]]
        noise_std = _estimate_noise_std(samples)
        noise_floor = _NOISE_MARGIN * noise_std if noise_std <= _MAX_NOISE_FRACTION * span else 0.0
        # The log's own variation must count as excitation. With no input, noise drives the plant.
        noise_floor = min(noise_floor, float(np.nanstd(samples)) / (3 if signal is output else 1))
        threshold = max(_EXCITATION_THRESHOLD * reference_span, noise_floor)
        # Smoothing attenuates noise by more than a factor of 3.
        slow_threshold = max(_SLOW_EXCITATION_THRESHOLD * reference_span, noise_floor / 3)
        channels.append(ExcitationThreshold(signal.name, threshold, slow_threshold))
    hold = float(np.clip(settling_samples, _MIN_HOLD, _MAX_HOLD))
    return ExcitationDetector(
        tuple(channels),
        hold_samples=spec.history + round(hold),
        offset_step=min(1 / hold, _MAX_OFFSET_STEP),  # a larger step would follow the noise
    )


def compute_typical_error(runner: Runner, dataset: Dataset) -> float:
    """Return the one-step RMSE of the runner's model, in the output's units, with a floor."""
    output = dataset.signals[-1]
    errors = compute_errors(runner, dataset, 0, min(dataset.row_count, _MAX_ROWS), Call.OBSERVE)
    floor = _MIN_TYPICAL_ERROR * (output.high - output.low or output.scale)
    return max(compute_rms(errors) if len(errors) else 0, floor)


def design_spike_detector(typical_error: float) -> SpikeDetector:
    """Choose the thresholds of the spike detector, as multiples of `typical_error`."""
    # A microcontroller compares with a power of two in one instruction.
    unusual_error = 2.0 ** round(math.log2(_UNUSUAL_ERROR_RATIO * typical_error))
    return SpikeDetector(unusual_error, _SPIKE_ERROR_RATIO * typical_error)


def _estimate_noise_std(samples: FloatArray) -> float:
    """Estimate the standard deviation of white noise from the quieter windows of `samples`."""
    # The second difference removes ramps, and multiplies the variance of white noise by 6.
    differences = np.diff(samples, 2)
    differences = differences[~np.isnan(differences)]
    window_count = len(differences) // _NOISE_WINDOW
    if not window_count:
        return 0.0
    windows = differences[: window_count * _NOISE_WINDOW].reshape(-1, _NOISE_WINDOW)
    # The median absolute value ignores steps. For a normal variable it is 0.6745 deviations.
    window_stds = np.median(np.abs(windows), axis=1) / 0.6745
    return float(np.median(window_stds) / np.sqrt(6))
