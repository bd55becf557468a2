"""A fitted model: its parameters, its predictions and its file."""

from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from sysid2c.api.csv_files import write_csv
from sysid2c.api.online import Decimator, Online
from sysid2c.api.samples import (
    convert_to_model_rate,
    extract_samples,
    predict_segments_ahead,
    run_segments,
)
from sysid2c.api.types import FilePath
from sysid2c.common.arrays import FloatArray
from sysid2c.common.atomic_write import write_files
from sysid2c.common.errors import ModelError
from sysid2c.families import build_runner, get_family
from sysid2c.families.model_file import encode_model, read_model
from sysid2c.logs.log import Log
from sysid2c.logs.sources import LogData, LogLike
from sysid2c.model.calls import Call
from sysid2c.model.monitoring import Diagnosis, check_monitor
from sysid2c.model.spec import ModelSpec, Parameter, Score
from sysid2c.reference.runner import Runner
from sysid2c.report.summary import format_model, summarize_model
lazy from sysid2c.api.replaying import replay_logs
lazy from sysid2c.families.shared.fitting import DescentPath
lazy from sysid2c.report.page import render_notebook_view
lazy from sysid2c.report.plot import Plot
lazy from sysid2c.report.sections import collect_plots


class Model:
    """An identified model, as `fit` or `load` returns it. It is immutable.

    With several outputs, predictions have one column per output, and the terms and coefficients of
    all outputs are concatenated. Printing a model gives its equation, terms, errors and notes.

    Attributes
    ----------
    spec : ModelSpec
        The contents of the model file.
    path : DescentPath or None
        The iterates of a model that was fitted by descent. The model file does not store them.

    Examples
    --------
    >>> model = sysid2c.fit("examples/motor.csv", "speed", lags=2, degree=2)
    >>> model.simulate("examples/motor.csv").shape
    (3000,)
    """

    path: DescentPath | None

    def __init__(self, spec: ModelSpec, path: DescentPath | None = None) -> None:
        self.spec = spec
        self.path = path

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs, in the order of `u`."""
        return [signal.name for signal in self.spec.inputs]

    @property
    def used_inputs(self) -> list[str]:
        """The names of the inputs that the model reads."""
        return self.spec.used_inputs

    @property
    def excluded_inputs(self) -> dict[str, str]:
        """The reason why each unused column of the log was left out, by name."""
        return {excluded.name: excluded.reason for excluded in self.spec.excluded_inputs}

    @property
    def closed_loop(self) -> bool | None:
        """Whether feedback was detected in the log, or None if that was not tested."""
        return self.spec.closed_loop

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs."""
        return [output.signal.name for output in self.spec.outputs]

    @property
    def output(self) -> str | list[str]:
        """The name of the output, or a list if there are several, as `fit` takes it."""
        return self.outputs if self._has_multiple_outputs else self.outputs[0]

    @property
    def terms(self) -> list[str]:
        """The terms as `fit` takes them. With several outputs, `a=b[k-1]` is a term of `a`."""
        return [
            f"{output.signal.name}=" * self._has_multiple_outputs + parameter.name
            for output in self.spec.outputs
            for parameter in output.parameters
        ]

    @property
    def coefficients(self) -> FloatArray:
        """The coefficient of each term, in the units of the log."""
        return np.array([parameter.value for parameter in self._parameters])

    @property
    def standard_errors(self) -> FloatArray:
        """The standard error of each coefficient, or NaN if the log does not determine it."""
        return np.array([parameter.standard_error for parameter in self._parameters], np.float64)

    @property
    def err(self) -> FloatArray:
        """The error reduction ratio (ERR) of each term, given the terms before it."""
        return np.array([parameter.err for parameter in self._parameters])

    @property
    def history(self) -> int:
        """The maximum lag, in samples."""
        return self.spec.history

    @property
    def held_out(self) -> Score | dict[str, Score | None] | None:
        """The errors on data that the fit did not use; with several outputs, by name."""
        if self._has_multiple_outputs:
            return {output.signal.name: output.held_out for output in self.spec.outputs}
        return self.spec.output.held_out

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings and remarks of the fit."""
        return self.spec.notes

    @property
    def equation(self) -> str:
        """The model's equation, as text."""
        return "\n".join(self.spec.format_equation())

    def simulate(self, data: LogLike, warmup: int | None = None) -> FloatArray:
        """Simulate the model: a free run on its own past predictions.

        Parameters
        ----------
        data : LogLike
            The log. It needs the output only for the warm-up.
        warmup : int, optional
            The number of initial rows, and of rows after each time gap, whose measured output is
            used. The default is `history`, or 0 if the log has no output.

        Returns
        -------
        ndarray
            The prediction for each row of `sampled(data)`.
        """
        if warmup is not None:
            _check_integer("The warm-up", warmup, 0)
        samples = extract_samples(self.spec, data, needs_output=bool(warmup))
        warmup = self.history * samples.is_measured if warmup is None else warmup
        return run_segments(self._create_runner(), samples, Call.SIMULATE, warmup).predictions

    def one_step(self, data: LogLike) -> FloatArray:
        """Predict each y[k] from the inputs and the measured outputs up to y[k-1].

        Parameters
        ----------
        data : LogLike
            The log.

        Returns
        -------
        ndarray
            The prediction for each row of `sampled(data)`.
        """
        samples = extract_samples(self.spec, data, self._uses_outputs)
        return run_segments(self._create_runner(), samples, Call.OBSERVE).predictions

    def n_step(self, data: LogLike, steps: int) -> FloatArray:
        """Predict each y[k] from the inputs and the measured outputs up to y[k-steps].

        Parameters
        ----------
        data : LogLike
            The log.
        steps : int
            The prediction horizon, at least 1.

        Returns
        -------
        ndarray
            The prediction for each row of `sampled(data)`.
        """
        _check_integer("The number of steps", steps, 1)
        samples = extract_samples(self.spec, data, self._uses_outputs)
        return predict_segments_ahead(self._create_runner(), samples, int(steps))

    def monitor(self, data: LogLike) -> Diagnosis:
        """Compute the T^2 and Q statistics of each row, from the fitted principal components.

        Parameters
        ----------
        data : LogLike
            The log.

        Returns
        -------
        Diagnosis
            The statistics and each input's contributions, with one row per sample.

        Raises
        ------
        ModelError
            If the model has no principal components.
        """
        check_monitor(self._frozen_runner.plan)
        samples, runner = (
            extract_samples(self.spec, data, needs_output=False),
            self._create_runner(),
        )
        return get_family(self.spec.kind).build_diagnosis(
            runner.plan, run_segments(runner, samples, Call.OBSERVE, monitors=True).diagnostics
        )

    def sampled(self, data: LogLike) -> Log:
        """Resample and decimate a log as the model does before it predicts.

        Parameters
        ----------
        data : LogLike
            The log.

        Returns
        -------
        Log
            The log at the model's rate, with one row per prediction.
        """
        return convert_to_model_rate(self.spec, data)

    def decimator(self) -> Decimator:
        """Create the anti-aliasing filter of a model that was fitted with `decimate`.

        Returns
        -------
        Decimator
            The filter, which takes one fast sample at a time.
        """
        return Decimator(self.spec)

    def start(self) -> Online:
        """Create a running copy that takes one sample at a time, with the same bits as the C.

        Returns
        -------
        Online
            The model in its initial state.
        """
        return Online(self.spec)

    def save(self, path: FilePath) -> None:
        """Write the model file, which is JSON.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        write_files({Path(path): encode_model(self.spec)})

    def save_path(self, to: FilePath) -> None:
        """Write the iterates of a descent as CSV: the update count, the cost and the coefficients.

        Parameters
        ----------
        to : str or path-like
            The file to write.

        Raises
        ------
        ModelError
            If the model was not fitted by descent.
        """
        if self.path is None:
            raise ModelError("Only a model fitted by descent has a path.")
        updates, coefficients, cost = self.path
        columns = {
            f"coefficient_{term}": values
            for term, values in zip(self.terms, coefficients.T, strict=True)
        }
        write_csv(to, {"updates": updates, "cost": cost, **columns})

    def summary(self) -> dict[str, Any]:
        """Summarize the model as plain data.

        Returns
        -------
        dict
            The value that `sysid2c fit --json` prints.
        """
        return summarize_model(self.spec)

    def plots(self, data: LogData | None = None) -> dict[str, Plot]:
        """Create the plots of the report.

        Parameters
        ----------
        data : LogData, optional
            A log or a list of logs. Without it, the plots that need data are left out.

        Returns
        -------
        dict of str to Plot
            The plots by name.
        """
        return collect_plots(self.spec, None if data is None else replay_logs(self.spec, data))

    def _repr_html_(self) -> str:
        return render_notebook_view(self.spec)

    def __str__(self) -> str:
        return format_model(self.spec)

    def __repr__(self) -> str:
        return f"<Model of {self.output!r} from {self.inputs}, {len(self.terms)} terms>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.spec == other.spec

    def __hash__(self) -> int:
        return hash(self.spec)

    @property
    def _has_multiple_outputs(self) -> bool:
        return len(self.spec.outputs) > 1

    @property
    def _parameters(self) -> list[Parameter]:
        return [parameter for output in self.spec.outputs for parameter in output.parameters]

    @property
    def _uses_outputs(self) -> bool:
        return not self.spec.used_signals.isdisjoint(self.outputs)

    def _create_runner(self) -> Runner:
        # Predictions use the fitted coefficients, even if adaptation starts from zero.
        return self._frozen_runner.copy_initialized()

    @cached_property
    def _frozen_runner(self) -> Runner:
        return build_runner(self.spec.without_adaptation())

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.spec, self.path)


def load(path: FilePath) -> Model:
    """Read a model file of any format version.

    Parameters
    ----------
    path : str or path-like
        A file from `Model.save`, or the `NAME.json` beside generated C.

    Returns
    -------
    Model
        The model.

    Raises
    ------
    ModelError
        If the file is not a valid model file.
    """
    return Model(read_model(Path(path)))


def _check_integer(label: str, value: object, minimum: int) -> None:
    """Raise ModelError, naming `label`, unless `value` is an integer of at least `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ModelError(f"{label} must be a whole number from {minimum} up; got {value!r}.")
