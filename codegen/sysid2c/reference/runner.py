"""`Runner`: a running model of any family, with any number of outputs."""

import copy
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, cast

import numba
import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import FloatArray, NumberArray
from sysid2c.model.calls import Call
from sysid2c.model.plan import Plan
from sysid2c.reference.driver import Kernels
from sysid2c.reference.entries import Spans, build_entries
from sysid2c.reference.layout import build_layout
from sysid2c.reference.saved_state import decode_state, encode_state

type CallEntry = Callable[[Any, int, FloatArray, int, Any], float]
_NO_SPANS = np.zeros((0, 2), np.uint32)


class Results(NamedTuple):
    """The results of `Runner.run`, with one row for each call."""

    predictions: FloatArray
    statuses: NDArray[np.uint16]
    trace: NumberArray  # theta or the exported state after the call, if requested
    diagnostics: NumberArray  # what `monitor` returned before the call, if requested


class Runner:
    """The Python counterpart of the C struct and its functions, just after `init`.

    With `uses_c_units`, a fixed-point model takes and returns integers, as its C does.
    """

    def __init__(self, plan: Plan, kernels: Kernels, uses_c_units: bool = False) -> None:
        self.plan = plan
        self.entries = build_entries(kernels)
        self._layout = build_layout(plan, uses_c_units)
        self._memory = self._layout.arrays.memory
        self.arrays = tuple(self._layout.arrays)

    def copy_initialized(self, theta: NumberArray | None = None) -> Runner:
        """Return a new runner of the same plan, with the scaled coefficients `theta` if given."""
        runner = copy.copy(self)
        runner._memory = self._layout.arrays.initial.copy()
        runner.arrays = (*self.arrays[:-1], runner._memory)
        if theta is not None:
            runner._write(self._layout.theta, theta)
        return runner

    def run(
        self,
        calls: NDArray[np.uint8],
        u: NumberArray,
        y: NumberArray,
        *,
        trace: Literal["theta", "state"] | None = None,
        label_delay: int = 0,
        monitors: bool = False,
    ) -> Results:
        """Make each of `calls`, with its row of `u` and of `y`.

        Parameters
        ----------
        calls : array of Call
            Calls that take a sample.
        u, y : array
            A column for each input, and for each output. With one output, `y` may be a vector, and
            the predictions then are one too.
        trace : {"theta", "state"}, optional
            What to record after each call.
        label_delay : int
            Pass each y to Call.LEARN_LATE this many rows late. A plan without that call ignores it.
        monitors : bool
            Whether to record the result of Call.MONITOR before each call.
        """
        layout, count, dtype = self._layout, len(calls), self._memory.dtype
        spans = _NO_SPANS
        if trace:
            spans = _build_spans(layout.theta if trace == "theta" else layout.exported_state)
        labels = _to_float64(y).reshape(count, len(self.plan.spec.outputs))
        delay = int(label_delay) if label_delay and Call.LEARN_LATE in self.plan.calls else 0
        samples = calls, _to_float64(u), np.full_like(labels, np.nan) if delay else labels, labels
        results = (
            np.empty(labels.shape),
            np.empty(count, np.uint16),
            np.empty((count, spans[:, 1].sum() if trace else 0), dtype),
            np.empty((count, monitors * (2 + 2 * len(self.plan.spec.inputs))), dtype),
        )
        self.entries.run_calls(self.arrays, samples, delay, spans, results)
        return Results(results[0].reshape(y.shape), *results[1:])

    def predict_ahead(self, steps: int, u: NumberArray, y: NumberArray) -> FloatArray:
        """Predict each row y[k] from the inputs, and from the outputs up to y[k - steps]."""
        outputs = _to_float64(y).reshape(len(y), len(self.plan.spec.outputs))
        predictions, state = np.empty(outputs.shape), self._layout.exported_state
        samples = _to_float64(u), outputs, predictions, np.empty(outputs.shape[1])
        self.entries.predict_ahead(
            self.arrays, steps, samples, _build_spans(state), self._read(state)
        )
        return predictions.reshape(y.shape)

    def compile_call_entry(self) -> CallEntry:
        """Return `entries.run_call` without Numba's dispatch, which costs more than the call."""
        arguments = (self.arrays, 0, np.zeros(1), 0, 0.0)
        return cast(CallEntry, self.entries.run_call.compile(tuple(map(numba.typeof, arguments))))

    def monitor(self, u: NumberArray) -> NumberArray:
        """Return T^2, Q, and each input's contribution to T^2 and then to Q. Change nothing."""
        predict = np.array([Call.PREDICT], np.uint8)
        return np.asarray(self.run(predict, u[None], np.zeros(1), monitors=True).diagnostics[0])

    def learn_late(self, rows: NumberArray, y: float) -> None:
        """Adapt to the late label `y`, whose inputs are `rows`, the oldest first."""
        self.entries.learn_label(self.arrays, _to_float64(rows), float(y))

    @property
    def status(self) -> int:
        """The status bits of the last sample, for all outputs together."""
        return int(self._memory[self._layout.statuses[0]])

    @property
    def theta(self) -> NumberArray:
        """A copy of the present scaled coefficients, output after output."""
        return self._read(self._layout.theta)

    def read_field(self, name: str) -> NumberArray:
        """Return a copy of the array field `name` of a plan with one submodel."""
        start = int(self._layout.arrays.fields[0][name])
        return self._memory[start : start + self.plan.submodels[0].fields[name].length].copy()

    def init(self) -> None:
        """Reset the whole state."""
        self._memory[:] = self._layout.arrays.initial

    def clear_history(self) -> None:
        """Reset the signal state and the status, and keep the estimator's state."""
        for part in self._layout.signal_state:
            self._memory[part] = self._layout.arrays.initial[part]
        self._memory[self._layout.statuses] = 0

    def restore_coefficients(self) -> None:
        """Reset the estimator, with the fitted coefficients even if it started from zero."""
        for part in self._layout.estimator_state:
            self._memory[part] = self._layout.arrays.initial[part]
        self._write(self._layout.theta, np.hstack([s.coefficients for s in self.plan.submodels]))

    def set_theta(self, theta: NumberArray) -> bool:
        """Set the scaled coefficients. Return False, and change nothing, if one is out of range."""
        for submodel, part in zip(self.plan.submodels, self.plan.coefficient_slices, strict=True):
            largest, values = submodel.largest_coefficient, theta[part]
            if not ((values >= -largest - self.plan.format.is_fixed) & (values <= largest)).all():
                return False
        self._write(self._layout.theta, theta.astype(self._memory.dtype) + 0)  # never -0
        return True

    @np.errstate(over="ignore")
    def get_coefficients(self) -> NumberArray:
        """Return the coefficients with the units and the rounding of the C function."""
        factors, offsets = self._get_coefficient_units()
        # Subtracting keeps the sign of a zero, as the C does where it has no offset to add.
        return np.asarray(self.theta * factors - (0 - offsets))

    @np.errstate(over="ignore", invalid="ignore")
    def set_coefficients(self, coefficients: NumberArray) -> bool:
        """As `set_theta`, for `coefficients` in the units of `get_coefficients`."""
        factors, offsets = self._get_coefficient_units()
        return self.set_theta((coefficients - offsets) * (1 / factors))

    def export_state(self) -> NumberArray:
        """Return a copy of the state, as the C exports it."""
        return self._read(self._layout.exported_state).astype(self.plan.format.dtype)

    def import_state(self, state: NumberArray, status: int = 0) -> None:
        """Replace the state with `state`, a result of `export_state`, and set the `status`."""
        self._write(self._layout.exported_state, state)
        for part in self._layout.derived_state:
            self._memory[part] = self._layout.arrays.initial[part]
        self._memory[self._layout.statuses] = status

    def save(self) -> bytes:
        """Return the state as the bytes of the C's `NAME_saved_t`."""
        return encode_state(self.plan, self.export_state())

    def load(self, saved: bytes) -> None:
        """Replace the state with `saved`. Raise ModelError if it is not valid for this model."""
        self.import_state(decode_state(self.plan, saved))

    def _get_coefficient_units(self) -> tuple[NumberArray, NumberArray]:
        units = [submodel.coefficient_units for submodel in self.plan.submodels]
        return np.hstack([u.factors for u in units]), np.hstack([u.offsets for u in units])

    def _read(self, parts: list[slice]) -> NumberArray:
        if len(parts) == 1:
            return self._memory[parts[0]].copy()
        return np.concatenate([self._memory[part] for part in parts])

    def _write(self, parts: list[slice], values: NumberArray) -> None:
        for part in parts:
            length = part.stop - part.start
            self._memory[part], values = values[:length], values[length:]


def _build_spans(parts: list[slice]) -> Spans:
    return np.array([(p.start, p.stop - p.start) for p in parts], np.uint32).reshape(-1, 2)


def _to_float64(values: NumberArray) -> FloatArray:
    """Return a writable, contiguous float64 array, so that Numba compiles for one type only."""
    array = np.asarray(values, np.float64)
    return array if array.flags.carray else array.copy()
