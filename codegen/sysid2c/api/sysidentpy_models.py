"""Converting a fitted SysIdentPy model. Only its attributes are read, so nothing is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sysid2c.api.known_coefficients import from_coefficients
from sysid2c.api.model import Model
from sysid2c.api.types import ColumnNames, OnlineEstimator
from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.identify.arguments import Range, parse_signal_names
from sysid2c.logs.sources import LogData
from sysid2c.model.terms import Factor, format_term, multiply_factors

# SysIdentPy encodes a factor as 1000 * signal + lag. The output is signal 1 and the inputs follow.
# The code 0 means no factor.
_CODES_PER_SIGNAL = 1000


def from_sysidentpy(
    fitted: object,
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
    """Convert a fitted polynomial model of SysIdentPy.

    Parameters
    ----------
    fitted : object
        A fitted NARMAX, NAR or NFIR model with the basis function `Polynomial`.
    data : LogData, optional
        As for `from_coefficients`.
    output : str, default "y"
        The name of the output.
    inputs : str or sequence of str, optional
        The names of the columns of `X`. The default is x1, x2, and so on.
    ranges, sample_time, precision, adapt, scaling : optional
        As for `from_coefficients`.

    Returns
    -------
    Model
        A model with the same terms and coefficients.

    Raises
    ------
    ModelError
        If `fitted` is not a fitted polynomial model, or `inputs` has the wrong length.
    """
    peer: Any = fitted
    codes, theta = _read_codes_and_coefficients(peer)
    input_count = 0 if getattr(peer, "model_type", None) == "NAR" else int(peer.n_inputs or 0)
    input_count = max(input_count, int(codes.max()) // _CODES_PER_SIGNAL - 1)
    default_names = [f"x{index + 1}" for index in range(input_count)]
    input_names = default_names if inputs is None else parse_signal_names(inputs)
    if len(input_names) != input_count:
        raise ModelError(
            f"The number of inputs of the model is {input_count}; got the names {input_names}."
        )
    signal_names = [output, *input_names]
    coefficients: dict[str, float] = {}
    for term_codes, coefficient in zip(codes.tolist(), theta.tolist(), strict=True):
        decoded = (divmod(code, _CODES_PER_SIGNAL) for code in sorted(term_codes) if code)
        factors = (Factor(signal_names[signal - 1], lag) for signal, lag in decoded)
        term = format_term(multiply_factors(factors))
        coefficients[term] = coefficients.get(term, 0.0) + coefficient
    return from_coefficients(
        coefficients,
        data,
        output=output,
        inputs=input_names,
        ranges=ranges,
        sample_time=sample_time,
        precision=precision,
        adapt=adapt,
        scaling=scaling,
    )


def _read_codes_and_coefficients(fitted: Any) -> tuple[NDArray[np.int64], FloatArray]:
    """Validate `fitted`, and return its factor codes, one row per term, and its coefficients."""
    class_name = type(fitted).__name__
    if not all(hasattr(fitted, name) for name in ("basis_function", "final_model", "n_inputs")):
        raise ModelError(f"This {class_name} is no SysIdentPy model, or is not fitted yet.")
    if (basis := type(fitted.basis_function).__name__) != "Polynomial":
        raise ModelError(f"The model has the basis {basis}. Only Polynomial is supported.")
    if fitted.final_model is None:
        raise ModelError(f"This {class_name} is not fitted yet. Call its fit method first.")
    if getattr(fitted, "theta", None) is None:
        raise ModelError(f"This {class_name} has no coefficients (theta), so it is no polynomial.")
    if (max_lag := getattr(fitted, "max_lag", None) or 0) >= _CODES_PER_SIGNAL:
        raise ModelError(
            f"max_lag is {max_lag}, and SysIdentPy's codes are ambiguous for lags from "
            f"{_CODES_PER_SIGNAL} up."
        )
    codes, theta = np.asarray(fitted.final_model, np.int64), np.ravel(fitted.theta)
    if codes.ndim != 2 or not codes.size or len(codes) != len(theta):
        raise ModelError(f"The model has {len(codes)} terms and {len(theta)} coefficients.")
    if (invalid_codes := codes[(codes != 0) & (codes <= _CODES_PER_SIGNAL)]).size:
        raise ModelError(
            f"final_model has the invalid code {invalid_codes[0]}; expected one like 1001 or 2001."
        )
    return codes, theta
