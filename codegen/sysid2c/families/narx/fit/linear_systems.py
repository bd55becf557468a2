"""Converting a linear system of scipy.signal to a difference equation."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import signal

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError

MAX_SYSTEM_ORDER = 256  # for a state space, or zeros and poles
_STEP_RESPONSE_LENGTH = 5000  # samples
_TUPLE_FORMS = "(num, den, dt), (zeros, poles, gain, dt) or (A, B, C, D, dt)"


class DifferenceEquation(NamedTuple):
    """den[0] y[k] + den[1] y[k-1] + ... = the sum of num[i, j] u_i[k-j], where den[0] is 1."""

    num: FloatArray
    den: FloatArray
    step_responses: FloatArray  # for each input, computed from the system's original form
    sample_time: float | None  # in seconds


@np.errstate(all="ignore")
def convert_to_equation(system: Any, sample_time: float | None) -> DifferenceEquation:
    """Return the difference equation of `system`.

    A continuous system is discretized with a zero-order hold, at `sample_time` seconds.
    """
    try:
        if isinstance(system, signal.lti):
            if sample_time is None:
                raise ModelError("A continuous system needs a sample_time.")
            state_space = system.to_ss()
            parts = _to_finite_arrays(state_space.A, state_space.B, state_space.C, state_space.D)
            return DifferenceEquation(
                *_convert_state_space(*signal.cont2discrete(parts, sample_time)[:4]), sample_time
            )
        *parts, dt = _unpack_system(system)
        convert: Any = {
            2: _convert_transfer_function,
            3: _convert_zeros_and_poles,
            4: _convert_state_space,
        }[len(parts)]
        sample_time = _resolve_sample_time(dt, sample_time)
        num, den, step_responses = convert(*_to_finite_arrays(*parts))
        return DifferenceEquation(num, den, step_responses, sample_time)
    except ModelError:
        raise
    except (TypeError, ValueError) as error:
        raise ModelError(f"SciPy cannot take this as a system: {error}") from error


def _unpack_system(system: Any) -> tuple[Any, ...]:
    """Return the discrete `system` as one of SciPy's tuples, whose last entry is dt."""
    if isinstance(system, signal.TransferFunction):
        return system.num, system.den, system.dt
    if isinstance(system, signal.ZerosPolesGain):
        return system.zeros, system.poles, system.gain, system.dt
    if isinstance(system, signal.StateSpace):
        return system.A, system.B, system.C, system.D, system.dt
    if isinstance(system, tuple | list) and 3 <= len(system) <= 5 and _is_valid_dt(system[-1]):
        return tuple(system)
    raise ModelError(
        f"Give a scipy.signal.lti or dlti, or a discrete system as {_TUPLE_FORMS}. "
        "A tuple with no dt could be either kind."
    )


def _is_valid_dt(dt: Any) -> bool:
    return dt is None or (isinstance(dt, Real) and 0 < float(dt) < np.inf)


def _resolve_sample_time(dt: Any, sample_time: float | None) -> float | None:
    """Return the system's `dt`, or else `sample_time`. Raise ModelError if they disagree."""
    if dt is None or dt is True:  # SciPy's values for an unspecified sample time
        return sample_time
    if sample_time and abs(sample_time / dt - 1) > 1e-5:
        raise ModelError(f"The system is discrete, with dt = {dt:g} s, not {sample_time:g} s.")
    return float(dt)


def _to_finite_arrays(*parts: Any) -> Any:
    arrays = tuple(np.asarray(part) * 1.0 for part in parts)
    if not all(np.isfinite(array).all() for array in arrays):
        raise ModelError("The system has a number that is not finite.")
    return arrays


def _to_real(values: Any) -> FloatArray:
    """Return the real part of `values`. Raise ModelError if they are truly complex."""
    if np.iscomplexobj(values) and np.abs(np.imag(values)).max() > 1e-9 * np.abs(values).max():
        raise ModelError(
            "The system is complex: its zeros and poles must come in conjugate pairs, and its "
            "coefficients be real."
        )
    return np.array(np.real(values), np.float64, ndmin=1)


def _check_output_count(count: int) -> None:
    if count != 1:
        raise ModelError(f"The system has {count} outputs. Make a model of each one.")


def _check_order(order: int) -> None:
    if order > MAX_SYSTEM_ORDER:
        raise ModelError(f"The system has the order {order}, and the limit is {MAX_SYSTEM_ORDER}.")


def _convert_transfer_function(num: Any, den: Any) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return num, den and the step response of a transfer function.

    Both polynomials are in descending powers of z, so a shorter numerator means a delay.
    """
    _check_output_count(len(rows := np.atleast_2d(_to_real(num))))
    b, a = np.trim_zeros(rows[0], "f"), np.trim_zeros(_to_real(den), "f")
    if a.ndim != 1 or not len(a):
        raise ModelError("The denominator must be one row of numbers, not all 0.")
    if len(b) > len(a):
        raise ModelError(
            "The numerator has a higher degree than the denominator, so the system needs future "
            "inputs. If these are lfilter's b and a, add zeros to the end of a."
        )
    b, a = np.pad(b, (len(a) - len(b), 0)) / a[0], a / a[0]
    return b[None], a, signal.lfilter(b, a, np.ones((1, _STEP_RESPONSE_LENGTH)))


def _convert_zeros_and_poles(
    zeros: Any, poles: Any, gain: Any
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return num, den and the step response of a system in zero-pole-gain form."""
    zeros, poles = np.atleast_1d(zeros, poles)
    if zeros.ndim != 1 or poles.ndim != 1 or gain.size != 1:
        raise ModelError(f"A discrete system is {_TUPLE_FORMS}, and has one output.")
    _check_order(max(len(zeros), len(poles)))
    num, den, _ = _convert_transfer_function(gain.item() * _to_real(np.poly(zeros)), np.poly(poles))
    step_responses = signal.sosfilt(
        signal.zpk2sos(zeros, poles, gain.item()), np.ones(_STEP_RESPONSE_LENGTH)
    )
    # The sections have as many zeros as poles, and so no delay.
    return (
        num,
        den,
        np.pad(step_responses, (len(poles) - len(zeros), 0))[None, :_STEP_RESPONSE_LENGTH],
    )


def _convert_state_space(*matrices: Any) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return num, den and the step responses of the state space `matrices`.

    num is den times the impulse response, so the coefficients within a dead time are exactly 0.
    """
    normalized: Any = signal.abcd_normalize(*map(_to_real, matrices))
    a, b, c, d = normalized
    _check_output_count(len(c))
    _check_order(order := len(a))
    impulse = np.empty((b.shape[1], _STEP_RESPONSE_LENGTH))
    impulse[:, 0], row = d[0], c[0]
    for k in range(1, _STEP_RESPONSE_LENGTH):
        impulse[:, k], row = row @ b, row @ a
    den = _to_real(np.poly(a)) if order else np.ones(1)
    num = np.array([np.convolve(den, response[: order + 1])[: order + 1] for response in impulse])
    return num, den, impulse.cumsum(axis=1)
