"""A running model and its decimator: the Python counterparts of the generated C structs."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sysid2c.api.samples import convert_sample, extract_samples, run_segments
from sysid2c.api.types import SampleValues
from sysid2c.common.arrays import FloatArray, NumberArray
from sysid2c.common.checks import check_count
from sysid2c.common.errors import ModelError
from sysid2c.families import build_runner, get_family
from sysid2c.logs.sources import LogLike
from sysid2c.model.calls import Call, Status
from sysid2c.model.limits import MAX_DELAY
from sysid2c.model.monitoring import Basis, Diagnosis, check_monitor
from sysid2c.model.spec import ModelSpec
from sysid2c.reference.decimator import LowPass
from sysid2c.reference.flags import OBSERVE, PREDICT, SIMULATE, UPDATE
from sysid2c.reference.runner import CallEntry


class Run(NamedTuple):
    """The result of `Online.run`, with one row per sample.

    Attributes
    ----------
    predictions : ndarray
        The one-step predictions, each made before the update from its sample.
    statuses : ndarray
        The `Status` bits of each sample.
    coefficients : ndarray or None
        The coefficients after each update, in the units of the log.
    diagnosis : Diagnosis or None
        For a model with principal components, the statistics before each update.
    """

    predictions: FloatArray
    statuses: NDArray[np.uint16]
    coefficients: FloatArray | None
    diagnosis: Diagnosis | None = None


class Online:
    """A running model, as `Model.start` returns it. It has the same bits as the generated C.

    `u` is a sequence in the order of the model's inputs, a mapping by name, or a scalar for one
    input. With one output, `y` and each prediction are scalars. With several, `y` has the forms of
    `u`, and each prediction is an array. Values are in the units of the log, even in fixed point.

    Examples
    --------
    >>> online = sysid2c.from_coefficients({"u[k]": 2.0}, ranges={"u": (0, 1)}).start()
    >>> online.update(0.5, 1.01)
    1.0
    """

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._runner = build_runner(spec)
        self._plan, self._arrays = self._runner.plan, self._runner.arrays
        self._adapts = Call.UPDATE in self._plan.calls
        input_count, output_count = len(spec.inputs), len(spec.outputs)
        self._input_count, self._is_scalar = input_count, output_count == 1
        self._sample = np.zeros(input_count + 2 * output_count)
        self._u, self._y, self._predictions = np.split(
            self._sample, [input_count, input_count + output_count]
        )
        self._entry: CallEntry = self._compile_and_call

    def predict(self, u: SampleValues = ()) -> Any:
        """Predict y[k] from the history and u[k], without changing the state.

        Parameters
        ----------
        u : SampleValues
            The inputs u[k].

        Returns
        -------
        float or ndarray
            The prediction of y[k].
        """
        return self._call(PREDICT, u, math.nan if self._is_scalar else None)

    def simulate(self, u: SampleValues = ()) -> Any:
        """Take one free-run step: predict y[k], and append the prediction to the history.

        Parameters
        ----------
        u : SampleValues
            The inputs u[k].

        Returns
        -------
        float or ndarray
            The prediction of y[k].
        """
        return self._call(SIMULATE, u, math.nan if self._is_scalar else None)

    def observe(self, u: SampleValues, y: SampleValues) -> Any:
        """Predict y[k], and then append the measured output to the history.

        Parameters
        ----------
        u : SampleValues
            The inputs u[k].
        y : SampleValues
            The measured output y[k]. None or NaN marks a missing value.

        Returns
        -------
        float or ndarray
            The prediction of y[k], made without `y`.
        """
        return self._call(OBSERVE, u, y)

    def update(self, u: SampleValues, y: SampleValues) -> Any:
        """Do as `observe` does, and adapt the coefficients to the measured output.

        Parameters
        ----------
        u : SampleValues
            The inputs u[k].
        y : SampleValues
            The measured output y[k]. None or NaN marks a missing value.

        Returns
        -------
        float or ndarray
            The prediction of y[k], made before the adaptation.

        Raises
        ------
        ModelError
            If the model was fitted with `adapt=None`.
        """
        if not self._adapts:
            self._check_adapts()
        return self._call(UPDATE, u, y)

    def run(self, data: LogLike, *, path: bool = True, label_delay: int | None = None) -> Run:
        """Call `update` on each row of a log.

        Parameters
        ----------
        data : LogLike
            The log.
        path : bool, default True
            Whether to record the coefficients and the diagnosis of each sample.
        label_delay : int, optional
            For a soft sensor, the number of rows by which each label is delayed. The default is
            that of the fit.

        Returns
        -------
        Run
            The predictions, the statuses and whatever else was recorded.
        """
        self._check_adapts()
        samples = extract_samples(self._spec, data, needs_output=True)
        check_count("The label delay", label_delay, 0, MAX_DELAY)
        if label_delay:
            self._check_late_labels()
        monitors = path and Call.MONITOR in self._plan.calls
        predictions, statuses, theta, diagnostics = run_segments(
            self._runner,
            samples,
            UPDATE,
            trace="theta" if path else None,
            label_delay=self._plan.label_delay if label_delay is None else label_delay,
            monitors=monitors,
        )
        return Run(
            predictions,
            statuses,
            self._plan.convert_theta_to_user(theta) if path else None,
            get_family(self._plan.spec.kind).build_diagnosis(self._plan, diagnostics)
            if monitors
            else None,
        )

    def update_inputs(self, u: SampleValues) -> Any:
        """Update only the principal components, from a sample that has no label.

        Parameters
        ----------
        u : SampleValues
            The inputs u[k].

        Returns
        -------
        float or ndarray
            The prediction of y[k].
        """
        check_monitor(self._plan)
        return self.update(u, math.nan)

    def learn_late(self, u: SampleValues | Sequence[SampleValues], y: float | None) -> None:
        """Update a soft sensor's regression from a delayed label.

        Parameters
        ----------
        u : SampleValues or a sequence of them
            The inputs of the labeled sample. With lags, `history + 1` rows, the oldest first.
        y : float or None
            The label.
        """
        self._check_late_labels()
        row_count = self._spec.history + 1
        inputs: Any = u
        rows = [inputs] if row_count == 1 and np.ndim(inputs) < 2 else inputs
        if np.ndim(rows) == 0 or len(rows) != row_count:
            raise ModelError(f"A late label needs {row_count} rows of inputs, the oldest first.")
        samples = [convert_sample(self._spec, row, y) for row in rows]
        self._runner.learn_late(np.array([row for row, _ in samples]), samples[0][1][0])

    def monitor(self, u: SampleValues) -> Diagnosis:
        """Compute the T^2 and Q statistics of a sample, without changing the state.

        Parameters
        ----------
        u : SampleValues
            The inputs u[k].

        Returns
        -------
        Diagnosis
            The statistics and each input's contributions.
        """
        check_monitor(self._plan)
        inputs, _ = convert_sample(self._spec, u, None)
        return get_family(self._plan.spec.kind).build_diagnosis(
            self._plan, self._runner.monitor(inputs)
        )

    @property
    def basis(self) -> Basis:
        """The current principal components, with the moments that they are computed from."""
        check_monitor(self._plan)
        return get_family(self._plan.spec.kind).build_basis(self._runner)

    @property
    def status(self) -> Status:
        """The flags of the last sample. With several outputs, each is set if it is for any."""
        return Status(self._runner.status)

    @property
    def coefficients(self) -> FloatArray:
        """The current coefficient of each of the model's terms, in the units of the log."""
        return self._plan.convert_theta_to_user(self._runner.theta)

    @property
    def state(self) -> NumberArray:
        """A copy of the state vector, as the C exports it."""
        return self._runner.export_state()

    def look_ahead(self, u: Iterable[SampleValues]) -> FloatArray:
        """Simulate future samples, without changing the state.

        Parameters
        ----------
        u : iterable of SampleValues
            The inputs of each future sample.

        Returns
        -------
        ndarray
            What `simulate` would return for each.
        """
        duplicate = copy.copy(self)
        predictions = np.array([duplicate.simulate(row) for row in u], np.float64)
        return predictions if self._is_scalar else predictions.reshape(-1, len(self._y))

    def set_coefficients(self, coefficients: ArrayLike) -> None:
        """Replace the current coefficients.

        Parameters
        ----------
        coefficients : array_like
            One value per term, in the units of the log.

        Raises
        ------
        ModelError
            If the model does not adapt, or the length is wrong, or a value is out of range.
        """
        self._check_adapts()
        plan, count = self._plan, self._plan.coefficient_slices[-1].stop
        if np.shape(coefficients) != (count,):
            raise ModelError(f"The model has {count} coefficients; got {coefficients!r}.")
        values = np.asarray(coefficients)
        slices = zip(plan.submodels, plan.coefficient_slices, strict=True)
        theta = np.hstack(
            [submodel.scaling.to_scaled(values[indices]) for submodel, indices in slices]
        )
        if not self._runner.set_theta(theta.round() if plan.format.is_fixed else theta):
            raise ModelError(f"A coefficient is out of the range of {self._spec.precision}.")

    def restore_coefficients(self) -> None:
        """Discard the adaptation so far, and return to the fitted coefficients."""
        self._check_adapts()
        self._runner.restore_coefficients()

    def clear_history(self) -> None:
        """Clear the signal history, as after a pause, and keep the adapted coefficients."""
        self._runner.clear_history()

    def save(self) -> bytes:
        """Serialize the state.

        Returns
        -------
        bytes
            The contents of the C struct `NAME_saved_t`.
        """
        return self._runner.save()

    def load(self, saved: bytes) -> None:
        """Restore a serialized state.

        Parameters
        ----------
        saved : bytes
            The result of `save`, or a `NAME_saved_t` from the device.

        Raises
        ------
        ModelError
            If the state belongs to another model, or its checksum is wrong.
        """
        self._runner.load(saved)

    def __reduce__(self) -> tuple[Any, ...]:
        return Online, (self._spec,), (self.state, int(self.status))

    def __setstate__(self, saved: tuple[NumberArray, int]) -> None:
        self._runner.import_state(*saved)

    def _check_adapts(self) -> None:
        if not self._adapts:
            raise ModelError("This model was fitted with adapt none, so it cannot learn.")

    def _check_late_labels(self) -> None:
        if Call.LEARN_LATE not in self._plan.calls:
            raise ModelError("Late labels need a pcr model that learns, with no output lags.")

    def _call(self, call: int, u: Any, y: Any) -> Any:
        try:  # the common case needs no conversion, which would cost more than the call
            if self._is_scalar and len(u) == self._input_count and u.__class__ is not str:
                self._u[:] = u
                return self._entry(self._arrays, call, self._sample, self._input_count, y)
        except TypeError, ValueError, SystemError:
            pass
        self._u[:], self._y[:] = convert_sample(self._spec, u, y)
        prediction = self._entry(self._arrays, call, self._sample, self._input_count, self._y[0])
        return prediction if self._is_scalar else self._predictions.copy()

    def _compile_and_call(
        self, arrays: Any, call: int, sample: FloatArray, input_count: int, y: Any
    ) -> float:
        """Make the first call, and let later ones skip Numba's dispatch."""
        y = float(y)
        self._entry = self._runner.compile_call_entry()
        return self._entry(arrays, call, sample, input_count, y)


class Decimator:
    """The anti-aliasing filter of a model, with the same bits as `NAME_decimator_t` in the C."""

    def __init__(self, spec: ModelSpec) -> None:
        if not spec.decimation:
            raise ModelError("This model was fitted without decimate, so it takes every sample.")
        self._spec, self._used_columns = spec, spec.used_columns
        self._lowpass = LowPass(spec.decimation, spec.precision, len(self._used_columns))

    def decimate(self, u: SampleValues, y: SampleValues = None) -> tuple[FloatArray, Any] | None:
        """Filter one sample at the fast rate.

        Parameters
        ----------
        u, y : SampleValues
            The inputs and the outputs, as for `Online.update`. None or NaN marks a missing value.

        Returns
        -------
        tuple or None
            The decimated `(u, y)` on the first call and on every Nth after it, and otherwise None.
        """
        fast_row = np.hstack(convert_sample(self._spec, u, y))[None, self._used_columns]
        retained_indices, slow_rows, _ = self._lowpass.run(fast_row)
        if not retained_indices:
            return None
        slow_row = np.zeros(len(self._spec.signals))
        slow_row[self._used_columns] = slow_rows[0]
        slow_u, slow_y = np.split(slow_row, [len(self._spec.inputs)])
        return slow_u, float(slow_y[0]) if len(slow_y) == 1 else slow_y

    def reset(self) -> None:
        """Reset the filter's state, as after a pause in the samples."""
        self._lowpass.init()
