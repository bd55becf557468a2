"""The compiled functions through which Python enters a model's kernels."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import FloatArray, NumberArray
from sysid2c.reference.driver import Kernels
from sysid2c.reference.flags import OBSERVE, SIMULATE
from sysid2c.reference.jit import compile_entry, inline_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import copy_values

Spans = NDArray[np.uint32]  # rows of an offset in `memory` and a length


class Entries(NamedTuple):
    """Each is compiled on its first call, and has the uncompiled function as its `py_func`."""

    run_call: Any
    run_calls: Any
    predict_ahead: Any
    learn_label: Any


@inline_kernel
def gather_spans(target: NumberArray, memory: NumberArray, spans: Spans) -> None:
    """Copy the `spans` of `memory` to `target`, one after another."""
    for i in range(len(spans)):
        copy_values(target, memory[spans[i, 0] :], spans[i, 1])
        target = target[spans[i, 1] :]


@inline_kernel
def scatter_spans(memory: NumberArray, source: NumberArray, spans: Spans) -> None:
    """Invert `gather_spans`."""
    for i in range(len(spans)):
        copy_values(memory[spans[i, 0] :], source, spans[i, 1])
        source = source[spans[i, 1] :]


@cache
def build_entries(kernels: Kernels) -> Entries:
    """Return the entries for `kernels`. Each takes the KernelArrays as a plain tuple, for speed."""
    step: Any = kernels.step
    monitor: Any = kernels.monitor
    learn_late: Any = kernels.learn_late
    can_monitor, can_learn_late = monitor is not None, learn_late is not None

    def run_call(arrays: Any, call: int, sample: FloatArray, input_count: int, y: float) -> Any:
        """Make one call. `sample` holds u, y and the predictions; `y` is the first output."""
        first_prediction = (len(sample) + input_count) // 2
        sample[input_count] = y
        u, outputs = sample[:input_count], sample[input_count:first_prediction]
        step(KernelArrays(*arrays), call, u, outputs, sample[first_prediction:])
        return sample[first_prediction]

    def run_calls(arrays: Any, samples: Any, delay: int, traced: Spans, results: Any) -> None:
        """Make one call for each row. With a `delay`, each label comes that many rows late."""
        m = KernelArrays(*arrays)
        calls, u, y, labels = samples
        predictions, statuses, trace, diagnostics = results
        fields = m.fields[0]
        for k in range(len(calls)):
            if can_monitor:  # noqa: SIM102 (Numba drops only a branch on a plain constant)
                if diagnostics.shape[1]:
                    monitor(m, u[k], diagnostics[k])
            step(m, calls[k], u[k], y[k], predictions[k])
            statuses[k] = m.memory[fields["status"]]
            if can_learn_late:
                first_row = k - delay - int(fields["max_input_lag"])
                if delay and first_row >= 0 and not math.isnan(labels[k - delay, 0]):
                    learn_late(m, u[first_row : k - delay + 1], labels[k - delay, 0])
            gather_spans(trace[k], m.memory, traced)

    def predict_ahead(
        arrays: Any, steps: int, samples: Any, state: Spans, saved_state: NumberArray
    ) -> None:
        """Predict each y[k] from the outputs up to y[k - steps]."""
        m = KernelArrays(*arrays)
        u, y, predictions, discarded = samples
        for start in range(max(len(y) - steps, 0) + 1):
            gather_spans(saved_state, m.memory, state)
            for k in range(start, min(start + steps, len(y))):
                is_result = start == 0 or k == start + steps - 1
                step(m, SIMULATE, u[k], y[k], predictions[k] if is_result else discarded)
            scatter_spans(m.memory, saved_state, state)
            step(m, OBSERVE, u[start], y[start], discarded)

    def learn_label(arrays: Any, u: FloatArray, y: float) -> None:
        learn_late(KernelArrays(*arrays), u, y)

    functions: list[Any] = [run_call, run_calls, predict_ahead, learn_label]
    return Entries(*map(compile_entry, functions))
