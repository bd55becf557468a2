"""Loading a model into an emulated chip, and measuring its memory and time there."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.model.plan import Plan
from sysid2c.reference.test_vectors import get_sample_calls, is_sample_call
from sysid2c.verify.emulator import Emulator
from sysid2c.verify.harness import HarnessLayout
from sysid2c.verify.profiler import Profiler
from sysid2c.verify.test_vectors import generate_nominal_vector, generate_test_vectors
from sysid2c.verify.toolchain import Toolchain
from sysid2c.verify.verdict import Costs

_SAMPLE_FUNCTIONS = (
    *("predict", "simulate", "observe", "update"),
    *("simulate_block", "observe_block", "update_block", "look_ahead"),
)
_PUBLIC_FUNCTIONS = (
    *_SAMPLE_FUNCTIONS,
    *("init", "status", "selftest", "save", "load", "export_state"),
    *("clear_history", "get_coefficients", "set_coefficients", "restore_coefficients"),
    *("monitor", "update_inputs", "learn_late", "decimator_init", "decimate"),
)
_MAX_PROFILED_INSTRUCTIONS = 3_000_000  # a few seconds, for each of the two profiles
_MIN_SAMPLING_STRIDE = 20  # enabling the profiler is slow, since it discards the translated code


class EmulatedModel:
    """The C `source` of a model and its `harness`, built by `toolchain` and run on its chip."""

    def __init__(self, plan: Plan, source: Path, harness: Path, toolchain: Toolchain) -> None:
        self._plan, self._name, self._toolchain = plan, source.stem, toolchain
        self._layout = HarnessLayout(plan)
        self._main_call = get_sample_calls(plan)[-1].name.lower()
        self._main_function = f"{self._name}_{self._main_call}"
        self._model_object = toolchain.compile(source)
        # The profiler needs real calls and returns between the harness and the model.
        harness_object = toolchain.compile(
            harness, "-iquote", str(source.parent), "-fno-lto", "-fno-optimize-sibling-calls"
        )
        image = toolchain.link([self._model_object, harness_object], ["sysid2c_run"])
        self._emulator = Emulator(toolchain.chip, image)
        self.device = self._emulator.build_device(self._layout)

    def measure_costs(self) -> Costs:
        """Return every figure of memory and time."""
        nominal = self.profile_nominal_calls()
        instructions = max(call.instructions for call in nominal.calls)
        extreme = self._profile_extreme_calls(instructions)
        calls = [c for c in nominal.calls + extreme.calls if c.function == self._main_function]
        selftests = self._find_functions(["selftest"])
        return Costs(
            call=self._main_call,
            flash_bytes=self.measure_flash(),
            least_flash_bytes=self.measure_flash(["init", self._main_call]),
            ram_bytes=self._emulator.image.symbols["sysid2c_model"].size,
            stack_bytes=max(nominal.stack_bytes, extreme.stack_bytes),
            least_stack_bytes=nominal.stack_bytes,
            selftest_stack_bytes=next(map(self._emulator.measure_stack, selftests), None),
            instructions=instructions,
            cycles=max(call.cycles for call in nominal.calls),
            worst_instructions=max(call.instructions for call in calls),
            worst_cycles=max(call.cycles for call in calls),
        )

    def measure_flash(self, suffixes: Iterable[str] = _PUBLIC_FUNCTIONS) -> int:
        """Return the size of an image with only the functions NAME_suffix and what they use."""
        functions = self._find_functions(suffixes)
        return self._toolchain.link([self._model_object], functions).flash_bytes

    def profile_nominal_calls(self) -> Profiler:
        """Profile update, or observe for a frozen model, on nominal data with a full history."""
        rows, warmup_rows = generate_nominal_vector(self._plan).rows, self._plan.spec.history + 3
        self._run_rows(rows[:warmup_rows])
        with Profiler(self._emulator, [self._main_function]).enable() as profiler:
            for row in rows[warmup_rows:]:
                self.device(row[None])
                instruction_count = sum(call.instructions for call in profiler.calls)
                if len(profiler.calls) >= 3 and instruction_count > _MAX_PROFILED_INSTRUCTIONS:
                    break
        return profiler

    def _profile_extreme_calls(self, nominal_instructions: int) -> Profiler:
        """Profile the functions that take samples on the brief synthetic test vectors.

        Profiling is slow, so for a costly model it covers only a subset of the calls, which
        includes one of each kind. `nominal_instructions` is the cost of one call.
        """
        vectors = generate_test_vectors(self._plan, brief=True)
        rows = np.concatenate([vector.rows for vector in vectors])
        row_instructions = nominal_instructions + 10 * self._plan.state_size  # with export_state
        stride = len(rows) * row_instructions // _MAX_PROFILED_INSTRUCTIONS + 1
        profiler = Profiler(self._emulator, self._find_functions(_SAMPLE_FUNCTIONS))
        if stride == 1:
            with profiler.enable():
                self._run_rows(rows)
            return profiler
        sample_indices = np.flatnonzero(is_sample_call(rows))
        first_of_each_code = sample_indices[
            np.unique(rows[sample_indices, 0], return_index=True)[1]
        ]
        strided_indices, start = sample_indices[:: max(stride, _MIN_SAMPLING_STRIDE)], 0
        for index in np.union1d(strided_indices, first_of_each_code).tolist():
            self._run_rows(rows[start:index])
            with profiler.enable():
                self.device(rows[index : index + 1])
            start = index + 1
        return profiler

    def _find_functions(self, suffixes: Iterable[str]) -> list[str]:
        """Return those of the functions NAME_suffix that the model has."""
        functions = (f"{self._name}_{suffix}" for suffix in suffixes)
        return [function for function in functions if function in self._emulator.image.symbols]

    def _run_rows(self, rows: NumberArray) -> None:
        for start in range(0, len(rows), self._layout.chunk_rows):
            self.device(rows[start : start + self._layout.chunk_rows])
