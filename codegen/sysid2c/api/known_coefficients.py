"""Building a model from known coefficients."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from sysid2c.api.fit_request import FitRequest
from sysid2c.api.model import Model
from sysid2c.api.types import ColumnNames, OnlineEstimator
from sysid2c.common.errors import ModelError, UnknownColumnError
from sysid2c.common.names import find_matching_names
from sysid2c.estimators.options import Auto
from sysid2c.families import build_plan, build_runner
from sysid2c.families.narx.fit.known_coefficients import KnownCoefficients
from sysid2c.families.narx.fit.single_output import fit_single_output
from sysid2c.families.narx.fit.synthetic_data import (
    NOISE_FRACTION,
    apply_output_range,
    generate_synthetic_log,
)
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.identify.arguments import Range, parse_range, parse_sample_time, parse_signal_names
from sysid2c.identify.scoring import compute_score
from sysid2c.logs.sources import LogData, to_logs
from sysid2c.logs.timing.sample_time import check_sample_time
from sysid2c.model.formats import FORMATS
from sysid2c.model.spec import SampleTime
from sysid2c.model.terms import format_term, resolve_column

_DEFAULT_RANGE = (-1.0, 1.0)


def from_coefficients(
    coefficients: Mapping[str, float],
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
    """Build a single-output model from known terms and coefficients.

    Fixed point and online adaptation need the ranges of the signals, from `data` or `ranges`. With
    neither, the model does not adapt.

    Parameters
    ----------
    coefficients : mapping of str to float
        The coefficient of each term, such as `{"y[k-1]": 0.9, "u[k-1]": 0.1}`.
    data : LogData, optional
        A log of the plant, which sets the scaling, the guards and the adaptation.
    output : str, default "y"
        The name of the output.
    inputs : str or sequence of str, optional
        The names of the inputs. The default is the columns of `data` that the terms name, else the
        keys of `ranges`, else "u".
    ranges : mapping of str to (float, float), optional
        In place of `data`, the range of each input and, if it is known, of the output.
    sample_time : float or str, optional
        In seconds, or as text such as "10 ms" or "100 Hz".
    precision, adapt, scaling : optional
        As for `fit`.

    Returns
    -------
    Model
        A model with these coefficients, which are quantized only in fixed point.

    Raises
    ------
    ModelError
        If a term or a range is invalid, or ranges are needed and not given.

    Examples
    --------
    >>> model = sysid2c.from_coefficients({"y[k-1]": 0.9, "u[k-1]": 0.1}, ranges={"u": (0, 1)})
    >>> model.coefficients.tolist()
    [0.9, 0.1]
    """
    if data is not None and ranges is not None:
        raise ModelError("data and ranges both give the signals' ranges: leave out one of the two.")
    if not isinstance(output, str):
        raise ModelError(f"Known coefficients make a model of one output; got {output!r}.")
    period = parse_sample_time(sample_time)
    input_names = (
        None if inputs is None else parse_signal_names([*parse_signal_names(inputs), output])[:-1]
    )
    # Naming least squares keeps extended RLS from refitting the coefficients.
    options = {"precision": precision, "adapt": adapt, "scaling": scaling, "estimator": "ls"}
    if data is not None:
        logs = to_logs(data, None if input_names is None else [*input_names, output])
        if period:
            for log in logs:
                check_sample_time(log, *period)
        known = KnownCoefficients(coefficients, logs[0].names)
        spec = _build_from_log(known, logs, output, input_names, options)
    elif ranges is not None:
        spec = _build_from_ranges(coefficients, ranges, output, input_names, options)
    else:
        spec = _build_without_ranges(coefficients, output, input_names, options)
    return Model(replace(spec, sample_time=SampleTime(*period)) if period else spec)


def _build_from_log(
    known: KnownCoefficients,
    data: LogData,
    output: str,
    inputs: list[str] | None,
    options: dict[str, Any],
    output_range: Range | None = None,
) -> NarxSpec:
    """Fit the scaling, guards and adaptation to `data`, keeping the `known` coefficients.

    `options` are keywords of `fit`. `output_range`, if given, replaces that of the log.
    """
    terms = [format_term(term.factors) for term in known.terms]
    options = options | {"terms": terms, "validate": False}
    request = FitRequest(data, output, inputs or [], options)
    problem, narx_options = request.problem, request.options
    assert isinstance(narx_options, NarxOptions)
    dataset, number_format = problem.dataset, FORMATS[narx_options.precision]
    dataset = (
        apply_output_range(dataset, output_range, narx_options.scaling, number_format)
        if output_range
        else dataset
    )
    problem = problem.with_changes(
        dataset=dataset, solver=known.solve, estimator_name="given coefficients"
    )
    spec = fit_single_output(problem, narx_options)[0]
    if number_format.is_fixed:
        return spec
    spec = known.restore_coefficients(spec)
    runner = build_runner(spec.without_adaptation())
    return spec.with_output(fitted=compute_score(runner, dataset, 0, dataset.compute_output_mean()))


def _build_from_ranges(
    coefficients: Mapping[str, float],
    ranges: Mapping[str, Range],
    output: str,
    inputs: list[str] | None,
    options: dict[str, Any],
) -> NarxSpec:
    """Build the model on a synthetic log that spans `ranges`."""
    if not isinstance(ranges, Mapping):
        raise ModelError(f"ranges maps each signal's name to (low, high); got {ranges!r}.")
    keys = parse_signal_names(list(ranges))
    output_keys = find_matching_names(output, keys, by_position=False)[:1]
    inputs = [name for name in keys if name not in output_keys] if inputs is None else inputs
    signal_ranges = {
        resolve_column(key, [*inputs, output], "A range"): parse_range(
            f"The range of {key!r}", pair
        )
        for key, pair in ranges.items()
    }
    if missing_names := [name for name in inputs if name not in signal_ranges]:
        raise ModelError(f"The input {missing_names[0]!r} has no range. Give one for each input.")
    known = _parse_coefficients(coefficients, inputs, output)
    log, output_range = generate_synthetic_log(known.terms, inputs, output, signal_ranges)
    spec = _build_from_log(known, log, output, inputs, options, output_range)
    notes = [] if output in signal_ranges else [f"The range of {output!r} is that of a simulation."]
    if spec.output.adaptation:
        notes.append(
            "Learning is set for random steps over the ranges, with noise of "
            f"{NOISE_FRACTION:.0%} of the output's standard deviation. A log of the plant sets "
            "it better."
        )
    return _discard_scores(spec, notes)


def _build_without_ranges(
    coefficients: Mapping[str, float],
    output: str,
    inputs: list[str] | None,
    options: dict[str, Any],
) -> NarxSpec:
    """Build an unscaled, unbounded floating-point model that does not adapt."""
    narx_options = NarxOptions(**options)
    if FORMATS[narx_options.precision].is_fixed or narx_options.online_estimator not in (
        None,
        Auto(),
    ):
        feature = narx_options.precision if FORMATS[narx_options.precision].is_fixed else "Learning"
        raise ModelError(f"{feature} needs the signals' ranges. Give ranges, or a log as data.")
    known = _parse_coefficients(coefficients, ["u"] if inputs is None else inputs, output)
    input_names = sorted(known.signal_names - {output}) if inputs is None else inputs
    max_lag = max((factor.max_lag for term in known.terms for factor in term.factors), default=0)
    row_count = 8 + len(known.terms) + max_lag
    rng = np.random.RandomState(0)
    log = {
        name: np.r_[0, _DEFAULT_RANGE, rng.uniform(*_DEFAULT_RANGE, row_count)]
        for name in [*input_names, output]
    }
    spec = _build_from_log(
        known, log, output, input_names, options | {"adapt": None, "scaling": False}
    )
    submodel = build_plan(spec).submodels[0]
    limit = min(channel.limit for channel in (*submodel.inputs, submodel.output))
    note = (
        "No ranges were given, so the model does not learn, and its free run has no bounds. The "
        f"status takes -1 to 1 as each range, and samples are good up to {limit:.3g}."
    )
    return _discard_scores(spec.with_output(bounds=None), [note])


def _parse_coefficients(
    coefficients: Mapping[str, float], inputs: list[str], output: str
) -> KnownCoefficients:
    """Parse `coefficients`, adding advice to the error for an unknown signal name."""
    try:
        return KnownCoefficients(coefficients, [*inputs, output])
    except UnknownColumnError as error:
        raise UnknownColumnError(f"{error} Name the signals with inputs and output.") from None


def _discard_scores(spec: NarxSpec, notes: list[str]) -> NarxSpec:
    """Return `spec` with `notes`, and without the scores and ERR of a synthetic log."""
    terms = tuple(replace(term, err=0.0) for term in spec.output.terms)
    spec = spec.with_output(terms=terms, fitted=None, unquantized=None)
    return replace(spec, notes=(*spec.notes, *notes))
