"""The harness, which is the C that runs test vectors on a model, and its Python counterpart.

Both turn each row of a test vector into a row of results: a return value for each output, the
status, the exported state, and then the results of the decimator if there is one.
"""

from collections.abc import Callable

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.emit.context import build_template_context
from sysid2c.emit.rendering import render_template
from sysid2c.families import build_runner
from sysid2c.model.calls import Call
from sysid2c.model.plan import Plan
from sysid2c.reference.decimator import INVALID_COUNT, LowPass
from sysid2c.reference.runner import Runner
from sysid2c.reference.test_vectors import BLOCK_FIRST, is_sample_call
from sysid2c.verify.decimator import (
    UNWRITTEN_SENTINEL,
    compute_decimator_results,
    name_decimator_results,
)

# Runs rows of a test vector, and returns the harness's return code and the rows of results. It
# keeps the model's state from one call to the next.
type Device = Callable[[NumberArray], tuple[int, NumberArray]]

RUN_OTHER_MODEL, RUN_COMPLETED = 0, 1  # return codes; a failed self-test gives a larger one
_MAX_CHUNK_ELEMENTS = 1 << 19


class HarnessLayout:
    """The shape of the rows and of the results of the harness of `plan`."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.dtype = np.dtype(plan.format.dtype)
        self.row_width = 1 + len(plan.spec.signals)
        self.status_column = len(plan.spec.outputs)
        self.model_width = self.status_column + 1 + plan.state_size
        self.state_columns = slice(self.status_column + 1, self.model_width)
        self._decimator_names = name_decimator_results(plan.spec)
        self.result_width = self.model_width + len(self._decimator_names)
        # The most rows that a device runs at once.
        self.chunk_rows = max(_MAX_CHUNK_ELEMENTS // (self.row_width + self.result_width), 1)

    def name_result(self, call: Call, column: int) -> str:
        """Return the name of `column` in the results of `call`."""
        outputs = self.plan.spec.outputs
        if column < self.status_column:
            name = "the prediction" if call <= Call.UPDATE else "the result"
            return f"{name} for {outputs[column].signal.name}" if len(outputs) > 1 else name
        if column == self.status_column:
            return "the status"
        if column < self.model_width:
            return self.plan.name_state_element(column - self.state_columns.start)
        return self._decimator_names[column - self.model_width]


def list_fingerprints(plan: Plan) -> list[int]:
    """Return the fingerprints of C that can be compared with the reference of `plan`.

    They are the plan's own, and those under which earlier releases exported the same state.
    """
    identity = ((0, 0, plan.state_size),)
    earlier = [legacy.fingerprint for legacy in plan.legacy_states if legacy.spans == identity]
    return [plan.fingerprint, *earlier]


def render_harness(plan: Plan, name: str) -> str:
    """Return the C source of the harness for the model `name`."""
    context = build_template_context(plan, name) | {
        "Call": Call,
        "layout": HarnessLayout(plan),
        "fingerprints": list_fingerprints(plan),
        "block_first": BLOCK_FIRST,
        "filter_value_count": INVALID_COUNT,  # the fields before this counter are numbers
        "unwritten_sentinel": UNWRITTEN_SENTINEL,
    }
    return render_template("harness/harness.c.j2", plan.spec.precision, context)


def build_reference_device(plan: Plan, runner: Runner | None = None) -> Device:
    """Return a device that computes with the reference what the harness must write.

    `runner`, which must use the C's units, replaces a new runner of `plan`.
    """
    spec, layout = plan.spec, HarnessLayout(plan)
    model_runner = runner or build_runner(plan, uses_c_units=True)
    lowpass = spec.decimation and LowPass(spec.decimation, spec.precision, len(spec.used_columns))

    def run_rows(rows: NumberArray) -> tuple[int, NumberArray]:
        if not lowpass or not len(rows):
            return RUN_COMPLETED, _run_model_rows(model_runner, layout, rows)
        results = np.zeros((len(rows), layout.result_width), layout.dtype)
        is_fast, model_width = rows[:, 0] == Call.DECIMATE, layout.model_width
        results[~is_fast, :model_width] = _run_model_rows(model_runner, layout, rows[~is_fast])
        results[is_fast, model_width:] = compute_decimator_results(spec, lowpass, rows)
        return RUN_COMPLETED, results

    return run_rows


def _run_model_rows(runner: Runner, layout: HarnessLayout, rows: NumberArray) -> NumberArray:
    """Make the calls in `rows` on `runner`, and return the model's columns of the results."""
    calls = rows[:, 0].astype(np.uint8) % BLOCK_FIRST
    y, u = np.hsplit(rows[:, 1:], [layout.status_column])
    results = np.zeros((len(rows), layout.model_width), layout.dtype)
    values, statuses = results[:, : layout.status_column], results[:, layout.status_column]
    states, start = results[:, layout.state_columns], 0
    # Each run of consecutive sample calls is made in one call of the compiled reference.
    for end in (*np.flatnonzero(~is_sample_call(rows)), len(rows)):
        run = slice(start, end)
        values[run], statuses[run], states[run], _ = runner.run(
            calls[run], u[run], y[run], trace="state"
        )
        if end < len(rows):
            _execute_command(runner, Call(calls[end]), u[end], y[end], values[end])
            statuses[end], states[end] = runner.status, runner.export_state()
        start = end + 1
    return results


def _execute_command(
    runner: Runner, call: Call, u: NumberArray, y: NumberArray, return_values: NumberArray
) -> None:
    """Make a `call` with the arguments `y`, as `dispatch_call` in the harness does."""
    plan = runner.plan
    match call:
        case Call.INIT:
            runner.init()
        case Call.CLEAR_HISTORY:
            runner.clear_history()
        case Call.RESTORE_COEFFICIENTS:
            runner.restore_coefficients()
        case Call.SET_COEFFICIENTS:
            counts = [len(submodel.coefficients) for submodel in plan.submodels]
            return_values[0] = not runner.set_coefficients(np.repeat(y, counts))
        case Call.GET_COEFFICIENTS:
            starts = [indices.start for indices in plan.coefficient_slices]
            return_values[:] = runner.get_coefficients()[y.astype(int) + starts]
        case Call.MONITOR:
            return_values[0] = runner.monitor(u)[int(y[0])]
        case Call.UPDATE_INPUTS:
            update, missing = np.array([Call.UPDATE], np.uint8), np.full((1, len(y)), np.nan)
            return_values[:] = runner.run(update, u[None], missing).predictions[0]
        case Call.LEARN_LATE:
            initial = np.array([signal.initial for signal in plan.spec.inputs], u.dtype)
            lags = np.arange(plan.spec.history, -1, -1)
            runner.learn_late(np.where(lags[:, None] % 2, initial, u), y[0])
        case _:
            raise ValueError(f"The harness has no command for {call!r}.")
