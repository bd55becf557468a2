"""Compute and plot the step and frequency responses of a linear model.

The model is y[k] = sum(B[lag] u[k - lag]) + sum(A[lag] y[k - lag]). `input_weights` is B and
`feedback_weights` is A. Constant terms only move the operating point, so they are left out.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from sysid2c.common.arrays import FloatArray
from sysid2c.logs.timing.period import Period
from sysid2c.model.description import Guide, PlotData, Section, Series, append_unit
from sysid2c.model.spec import ModelSpec, Signal
from sysid2c.report.plot import compute_time_axis

type ComplexArray = NDArray[np.complex128]

_MAX_STEP_SAMPLES = 20_000
_DECAY_TIME_CONSTANTS, _GROWTH_TIME_CONSTANTS = 6, 3  # the duration of a step response
_UNIT_CIRCLE_TOLERANCE = 1e-6
_GAIN_RANGE_DB = 100
# In cycles per sample. At the Nyquist frequency itself many filters have a zero, with no phase.
_MAX_FREQUENCY = 0.4999


class Responses(NamedTuple):
    """The last two axes of `step` and `frequency_response` are the output and the input."""

    step: FloatArray
    frequencies: FloatArray  # in cycles per sample
    frequency_response: ComplexArray
    has_settled: bool  # by the end of `step`


def compute_responses(weights: FloatArray, input_count: int) -> Responses | None:
    """Return the responses for `Description.linear_weights`; None if static or without input."""
    input_weights, feedback_weights = map(_trim_zero_lags, np.split(weights, [input_count], axis=2))
    if not input_weights.any() or len(input_weights) == len(feedback_weights) == 1:
        return None
    poles = _compute_poles(feedback_weights)
    sample_count, has_settled = _choose_step_length(poles, len(input_weights))
    frequencies = _build_frequency_grid(poles, sample_count, len(input_weights) + len(poles))
    unit_delay = np.exp(-2j * np.pi * frequencies)
    b, a = (np.moveaxis(polyval(unit_delay, w), -1, 0) for w in (input_weights, feedback_weights))
    response = np.linalg.solve(np.eye(weights.shape[1]) - a, b).astype(np.complex128)
    step = _simulate_step(input_weights, feedback_weights, sample_count)
    return Responses(step, frequencies, response, has_settled)


def build_response_section(spec: ModelSpec, responses: Responses, output_index: int) -> Section:
    """Return the section with the step and Bode plots from each input that affects the output."""
    output, plots = spec.outputs[output_index].signal, {}
    for input_index, source in enumerate(spec.inputs):
        if (step := responses.step[:, output_index, input_index]).any():
            response = responses.frequency_response[:, output_index, input_index]
            plots[f"step from {source.name}"] = _build_step_plot(spec, source, output, step)
            plots |= _build_bode_plots(spec, source, responses.frequencies, response)
    text = "With the fitted coefficients, from rest, and with any other input constant."
    if not responses.has_settled:
        text += " The model has a pole that is unstable or very slow, so a step may not settle."
    return Section("Step and frequency response", text, plots)


def _trim_zero_lags(weights: FloatArray) -> FloatArray:
    """Drop the trailing lags at which all `weights` are zero, keeping at least lag 0."""
    return weights[: np.flatnonzero(weights.any(axis=(1, 2))).max(initial=0) + 1]


def _compute_poles(feedback_weights: FloatArray) -> ComplexArray:
    """Return the eigenvalues of the block companion matrix of `feedback_weights`."""
    if len(feedback_weights) == 1:
        return np.zeros(0, np.complex128)
    first_block_row = np.hstack(list(feedback_weights[1:]))
    output_count, state_count = first_block_row.shape
    companion = np.eye(state_count, k=-output_count)
    companion[:output_count] = first_block_row
    return np.linalg.eigvals(companion).astype(np.complex128)


def _choose_step_length(poles: ComplexArray, tap_count: int) -> tuple[int, bool]:
    """Return the number of samples of the step response, and whether it settles within them.

    It covers the slowest decay, but ends before an unstable pole's growth hides everything else.
    """
    radii = np.abs(poles)
    slowest_stable_radius = radii[radii < 1 - _UNIT_CIRCLE_TOLERANCE].max(initial=0.5)
    duration = _DECAY_TIME_CONSTANTS / -math.log(slowest_stable_radius)
    spectral_radius = radii.max(initial=0)
    if spectral_radius > 1 + _UNIT_CIRCLE_TOLERANCE:
        duration = min(duration, _GROWTH_TIME_CONSTANTS / math.log(spectral_radius))
    settles = bool(spectral_radius < 1 - _UNIT_CIRCLE_TOLERANCE and duration <= _MAX_STEP_SAMPLES)
    return tap_count + len(poles) + math.ceil(min(duration, _MAX_STEP_SAMPLES)), settles


@np.errstate(over="ignore", invalid="ignore")
def _simulate_step(
    input_weights: FloatArray, feedback_weights: FloatArray, sample_count: int
) -> FloatArray:
    """Return the response to a unit step in each input, by sample, output and input."""
    order, (tap_count, output_count, input_count) = len(feedback_weights) - 1, input_weights.shape
    y = np.zeros((order + sample_count, output_count, input_count))
    y[order:] = input_weights.cumsum(axis=0)[np.minimum(np.arange(sample_count), tap_count - 1)]
    if order:
        oldest_first = np.hstack(list(feedback_weights[:0:-1]))
        for k in range(sample_count):
            y[k + order] += oldest_first @ y[k : k + order].reshape(-1, input_count)
    return y[order:]


def _build_frequency_grid(poles: ComplexArray, sample_count: int, order: int) -> FloatArray:
    """Return frequencies that include each resonance and resolve the longest delay's phase."""
    lowest = min(0.05 / sample_count, 0.005)
    off_circle_poles = poles[np.abs(np.abs(poles) - 1) > _UNIT_CIRCLE_TOLERANCE]
    resonances = np.angle(off_circle_poles) / (2 * np.pi)
    grid = np.hstack([np.geomspace(lowest, 0.5, 300), np.linspace(0, 0.5, 4 * order), resonances])
    return np.unique(np.minimum(grid[grid >= lowest], _MAX_FREQUENCY))


def _build_step_plot(spec: ModelSpec, source: Signal, output: Signal, step: FloatArray) -> PlotData:
    """Return the plot of `step`, the response of `output` to a unit step in `source`."""
    time, time_label = compute_time_axis(spec, np.arange(len(step)))
    return PlotData(
        f"After a step of 1 in {source.name}",
        time_label,
        f"change in {append_unit(output.name, output.unit)}",
        (Series("step response", time, step, "steps"),),
        (Guide("", "y", (0.0,)),),
        wide=True,
    )


@np.errstate(divide="ignore")
def _build_bode_plots(
    spec: ModelSpec, source: Signal, frequencies: FloatArray, response: ComplexArray
) -> dict[str, PlotData]:
    """Return the gain and phase plots of `response`, in hertz if the sample time has a unit."""
    x, x_label = frequencies, "cycles per sample"
    if (period := spec.sample_time) and (seconds := Period(period.value, period.unit).seconds):
        x, x_label = frequencies / seconds, "frequency (Hz)"
    gain, phase = 20 * np.log10(np.abs(response)), np.degrees(np.unwrap(np.angle(response)))
    return {
        f"{quantity} from {source.name}": PlotData(
            f"{quantity.capitalize()} from {source.name}",
            x_label,
            unit,
            (Series(quantity, x, y),),
            log_x=True,
            y_floor=y_floor,
        )
        for quantity, unit, y, y_floor in (
            ("gain", "dB", gain, gain.max() - _GAIN_RANGE_DB),
            ("phase", "degrees", phase, -np.inf),
        )
    }
