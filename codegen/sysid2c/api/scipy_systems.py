"""Converting linear models to and from `scipy.signal`."""

from collections.abc import Mapping
from typing import Any, Literal, cast

import numpy as np
from scipy import signal

from sysid2c.api.known_coefficients import from_coefficients
from sysid2c.api.model import Model
from sysid2c.api.types import ColumnNames, OnlineEstimator
from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError, check_choice
from sysid2c.common.names import name_default_inputs
from sysid2c.families.narx.fit.linear_systems import DifferenceEquation, convert_to_equation
from sysid2c.families.narx.linear import compute_linear_weights
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.identify.arguments import Range, parse_sample_time, parse_signal_names
from sysid2c.logs.sources import LogData
from sysid2c.logs.timing.period import Period
from sysid2c.model.limits import MAX_LAG
from sysid2c.model.spec import ModelSpec
from sysid2c.model.terms import format_sample, format_term, is_linear

_MAX_ROUNDING_ERROR = 0.01  # relative to the peak of the step response
_DIVERGENCE_THRESHOLD = 1e6  # a step response is compared only until it exceeds this


def from_scipy(
    system: signal.lti | signal.dlti | tuple[Any, ...],
    data: LogData | None = None,
    *,
    output: str = "y",
    inputs: ColumnNames | None = None,
    ranges: Mapping[str, Range] | None = None,
    sample_time: float | str | None = None,
    precision: str = "float32",
    adapt: OnlineEstimator = "auto",
    scaling: bool = True,
) -> Model:
    """Convert a single-output linear system of SciPy to a difference equation.

    Parameters
    ----------
    system : scipy.signal.dlti or scipy.signal.lti or tuple
        A tuple is a discrete system that ends with `dt`, as `scipy.signal.dlsim` takes it.
    data : LogData, optional
        As for `from_coefficients`.
    output : str, default "y"
        The name of the output.
    inputs : str or sequence of str, optional
        The names of the inputs. The default is u, or for several u1, u2, and so on.
    ranges : mapping of str to (float, float), optional
        As for `from_coefficients`.
    sample_time : float or str, optional
        In seconds, or as text such as "10 ms". A continuous system needs it, and is discretized
        with a zero-order hold.
    precision, adapt, scaling : optional
        As for `from_coefficients`.

    Returns
    -------
    Model
        The equivalent ARX model.

    Raises
    ------
    ModelError
        If the system is not causal or has several outputs, or if rounding to `precision` changes
        its step response by more than 1%.

    Examples
    --------
    >>> from scipy import signal
    >>> sysid2c.from_scipy(signal.lti([2], [0.5, 1]), sample_time=0.01).terms
    ['y[k-1]', 'u[k-1]']
    """
    period = parse_sample_time(sample_time)
    equation = convert_to_equation(system, period.seconds if period else None)
    input_count = len(equation.num)
    input_names = name_default_inputs(input_count) if inputs is None else parse_signal_names(inputs)
    if len(input_names) != input_count:
        raise ModelError(
            f"The number of inputs of the system is {input_count}; got the names {input_names}."
        )
    if not equation.num.any():
        raise ModelError("The system's numerator is 0, so no input reaches its output.")
    polynomials = [np.r_[0, -equation.den[1:]], *equation.num]
    coefficients = {
        format_sample(name, lag): coefficient
        for name, polynomial in zip([output, *input_names], polynomials, strict=True)
        for lag, coefficient in enumerate(polynomial.tolist())
        if coefficient
    }
    # In fixed point, the quantization has a check of its own.
    float_precision = "float32" if precision == "float32" else "float64"
    rounded_model = from_coefficients(
        coefficients, output=output, inputs=input_names, precision=float_precision
    )
    _check_rounding_error(rounded_model, equation)
    return from_coefficients(
        coefficients,
        data,
        output=output,
        inputs=input_names,
        ranges=ranges,
        sample_time=equation.sample_time,
        precision=precision,
        adapt=adapt,
        scaling=scaling,
    )


def _check_rounding_error(model: Model, equation: DifferenceEquation) -> None:
    """Raise ModelError if a step response of `model` deviates from the exact one of `equation`.

    Clustered poles are very sensitive to rounding of the denominator's coefficients.
    """
    for input_index, response in enumerate(equation.step_responses):
        expected = response[np.logical_and.accumulate(np.abs(response) < _DIVERGENCE_THRESHOLD)]
        u = np.zeros((1 + len(expected), len(equation.step_responses)))
        u[1:, input_index] = 1
        actual = model.simulate(u, warmup=0)[1:]
        tolerance = _MAX_ROUNDING_ERROR * np.abs(expected).max(initial=0)
        if np.abs(actual - expected).max(initial=0) > tolerance:
            precision = model.spec.precision
            raise ModelError(
                f"As one difference equation in {precision}, this system's step response is off "
                f"by more than {_MAX_ROUNDING_ERROR:.0%}. Use "
                f"{'float64, ' * (precision == 'float32')}a lower order or a longer sample time."
            )


def to_scipy(model: Model, *, constant: Literal["drop", "input"] | None = None) -> signal.dlti:
    """Convert a linear model to a discrete system of SciPy that has the same free run.

    Parameters
    ----------
    model : Model
        A model whose terms are linear. Noise terms are left out.
    constant : {"drop", "input"}, optional
        Required if the model has a constant or offsets, which a linear system cannot represent.
        "drop" gives the deviations from an operating point. "input" appends an input that must be
        held at 1.

    Returns
    -------
    scipy.signal.dlti
        A `TransferFunction` for one input and one output, and otherwise a `StateSpace`.

    Raises
    ------
    ModelError
        If the model is nonlinear or has no input, or if `constant` is required and not given.

    Examples
    --------
    >>> model = sysid2c.from_coefficients({"y[k-1]": 0.5, "u[k-1]": 2.0})
    >>> sysid2c.to_scipy(model).poles.tolist()
    [0.5]
    """
    if not isinstance(model, Model):
        raise ModelError(f"to_scipy takes a sysid2c model; got a {type(model).__name__}.")
    if constant is not None:
        check_choice("constant", constant, ("drop", "input"))
    spec = model.spec
    weights, constants = _extract_linear_weights(spec)
    if constants.any() and not constant:
        raise ModelError(
            "The model has a constant or offsets, which a linear system cannot hold. Give "
            "constant='drop' for deviations from an operating point, or constant='input'."
        )
    b, a = np.split(weights, [len(spec.inputs)], axis=2)
    if constant == "input":
        b = np.pad(b, ((0, 0), (0, 0), (0, 1)))
        b[0, :, -1] = constants
    if not b.size:
        raise ModelError("The model has no input, and a SciPy system needs one.")
    period = spec.sample_time and Period(spec.sample_time.value, spec.sample_time.unit)
    dt: Any = (period.seconds or period.value) if period else True
    if b.shape[1:] != (1, 1):
        return signal.dlti(*_build_observer_form(a, b), dt=dt)
    system: Any = signal.TransferFunction([1.0], np.r_[1, -a[1:, 0, 0]] + 0.0, dt=dt)
    # Assigned afterward, because the constructor trims small leading coefficients as zeros.
    system.num = np.trim_zeros(b[:, 0, 0], "f") if b.any() else np.zeros(1)
    return cast("signal.dlti", system)


def _extract_linear_weights(spec: ModelSpec) -> tuple[FloatArray, FloatArray]:
    """Return the weights, indexed [lag, output, signal], and the constant of each output.

    Trailing lags whose weights are all zero are dropped. Raise ModelError for a nonlinear model.
    """
    if not spec.has_output:
        raise ModelError(f"A {spec.kind} model has no output, so it is no linear system.")
    if not isinstance(spec, NarxSpec):
        raise ModelError(f"A {spec.kind} model cannot be converted to a linear system.")
    if any(output.intermediate_sums for output in spec.outputs):
        raise ModelError("The model has a curve after a filter, or nodes, so it is not linear.")
    for term in (term.factors for output in spec.outputs for term in output.terms):
        if not is_linear(term):
            raise ModelError(f"The term {format_term(term)!r} is not linear. Fit with degree=1.")
    weights, constants = compute_linear_weights(spec)
    used_lags = np.flatnonzero(weights.any(axis=(1, 2)))
    return weights[: used_lags.max(initial=0) + 1], constants


def _build_observer_form(
    a: FloatArray, b: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return (A, B, C, D) in observer canonical form for y[k] = sum(a[i] y[k-i] + b[i] u[k-i]).

    The leading states are y[k] - b[0] u[k].
    """
    if len(a) == 1:  # SciPy needs at least one state
        a, b = (np.pad(weights, ((0, 1), (0, 0), (0, 0))) for weights in (a, b))
    output_count = a.shape[1]
    if (state_count := (len(a) - 1) * output_count) > MAX_LAG:
        raise ModelError(f"The system would have {state_count} states, and the limit is {MAX_LAG}.")
    state_matrix = np.eye(state_count, k=output_count)
    state_matrix[:, :output_count] = a[1:].reshape(state_count, output_count)
    input_matrix = (b[1:] + a[1:] @ b[0]).reshape(state_count, -1)
    return state_matrix, input_matrix, np.eye(output_count, state_count), b[0]
