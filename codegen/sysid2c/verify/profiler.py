"""Measuring the instructions, cycles and stack of function calls in the emulator.

Cycles are estimated with no wait states. Cortex-M0, M3 and M4 follow the timing tables of Arm's
technical reference manuals, taking the middle of a range. Arm publishes none for the M7, which
gets the M4's, an overestimate since it can issue two instructions at once. RV32 is modeled as a
single-issue core.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import capstone
import unicorn

from sysid2c.verify.chips import Chip
from sysid2c.verify.emulator import STACK_FILL_BYTE, Emulator

# The first pattern that matches a mnemonic gives its cycles. Any other instruction takes one.
_M0 = {r"ldr|str": 2, r"bl$": 2}
_M3 = {r"ldrd|strd": 3, r"ldr|str": 2, r"[su]div": 7, r"[su]mull": 4, r"[su]mlal": 5, r"ml[as]": 2}
_M4 = {
    r"ldrd|strd": 3,
    r"ldr|str|vldr|vstr": 2,
    r"[su]div": 7,
    r"v(div|sqrt).*f64": 30,
    r"vdiv|vsqrt": 14,
    r"vn?ml[as]|vfn?m[as]": 3,
}
_RV32 = {r"(c\.)?f?l[bhwd]u?(sp)?$": 2, r"div|rem|fdiv|fsqrt": 17, r"f(add|sub|mul|n?m)": 2}
_TIMINGS = {"CORTEX_M0": _M0, "CORTEX_M3": _M3, "CORTEX_M4": _M4, "CORTEX_M7": _M4, "ANY": _RV32}
_TAKEN_BRANCH_CYCLES = 2  # to refill the pipeline

_MULTIPLE_TRANSFER = re.compile(r"v?(ldm|stm|push|pop)")
_SINGLE_LOAD, _SINGLE_TRANSFER = re.compile(r"ldr(?!d)"), re.compile(r"(ldr|str)(?!d)")
_FLOAT_ARITHMETIC = re.compile(r"v(add|sub|n?mul|n?ml|fn?m|div|sqrt|cvt)")

_MAX_STACK_FILL_BYTES = 1 << 20

type _Instruction = tuple[str, str]  # the mnemonic and the operands


class BlockCost(NamedTuple):
    """The cost of executing one basic block."""

    instructions: int
    cycles: int


class CallCost(NamedTuple):
    """The cost of one call of `function`, including the functions that it calls."""

    function: str
    instructions: int
    cycles: int


class CycleEstimator:
    """The timing model of one chip."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._timings = [
            (re.compile(pattern), cycles) for pattern, cycles in _TIMINGS[chip.cpu_model].items()
        ]
        self._disassembler = (
            capstone.Cs(
                capstone.CS_ARCH_ARM,
                capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS | capstone.CS_MODE_V8,
            )
            if chip.architecture == "arm"
            else capstone.Cs(
                capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC
            )
        )
        self._disassembler.skipdata = True

    def estimate_block(self, code: bytes) -> BlockCost:
        """Return the cost of the basic block `code`, as if every conditional instruction ran."""
        instructions = [
            (mnemonic, operands)
            for _, _, mnemonic, operands in self._disassembler.disasm_lite(code, 0)
        ]
        pairs = pairwise([("", ""), *instructions])
        return BlockCost(len(instructions), sum(self._estimate_cycles(*pair) for pair in pairs))

    def _estimate_cycles(self, previous: _Instruction, instruction: _Instruction) -> int:
        """Return the cycles of `instruction`, with the pipeline effects of the `previous` one."""
        (previous_mnemonic, previous_operands), (mnemonic, operands) = previous, instruction
        if _MULTIPLE_TRANSFER.match(mnemonic):
            register_list = re.findall(r"\w+", operands.partition("{")[2])
            return 1 + sum(2 if re.fullmatch(r"d\d+", name) else 1 for name in register_list)
        cycles = next((count for pattern, count in self._timings if pattern.match(mnemonic)), 1)
        if self._chip.cpu_model in ("CORTEX_M0", "ANY"):
            return cycles
        previous_result = previous_operands.partition(",")[0]
        registers = re.findall(r"\w+", operands)
        if (
            _SINGLE_TRANSFER.match(mnemonic)
            and _SINGLE_LOAD.match(previous_mnemonic)
            and previous_result not in registers[1:]
        ):
            return cycles - 1  # pipelined behind the load
        reads_first_operand = mnemonic.startswith(("vstr", "vcmp", "vml", "vfm"))
        sources = registers if reads_first_operand else registers[1:]
        is_stalled = bool(_FLOAT_ARITHMETIC.match(previous_mnemonic)) and previous_result in sources
        transfers_double = mnemonic in ("vldr", "vstr") and operands[0] == "d"
        return cycles + is_stalled + transfers_double


class Profiler:
    """Records the cost of each call of `functions`, and their largest stack use, while enabled.

    It counts by basic block, since Unicorn's instruction hook skips an instruction whose
    condition fails.
    """

    def __init__(self, emulator: Emulator, functions: Sequence[str]) -> None:
        self.calls: list[CallCost] = []
        self.stack_bytes = 0
        self._emulator = emulator
        self._function_at = {emulator.image.symbols[name].address: name for name in functions}
        self._estimator = CycleEstimator(emulator.chip)
        self._block_costs: dict[tuple[int, int], BlockCost] = {}
        self._current_function: str | None = None
        self._return_address = self._fallthrough_address = self._instructions = self._cycles = 0
        self._entry_sp = self._min_sp = self._filled_bytes = 0

    @contextmanager
    def enable(self) -> Iterator[Profiler]:
        """Profile the calls that the emulator makes within this block."""
        cpu = self._emulator.cpu
        hook = cpu.hook_add(unicorn.UC_HOOK_BLOCK, self._on_block)
        cpu.ctl_flush_tb()  # code that was translated earlier would run without the hook
        try:
            yield self
        finally:
            cpu.hook_del(hook)
            cpu.ctl_flush_tb()

    def _on_block(self, cpu: Any, address: int, size: int, _: Any) -> None:
        if self._current_function is None:
            if address not in self._function_at:
                return
            self._begin_call(cpu, address)
        if address != self._fallthrough_address:
            self._cycles += _TAKEN_BRANCH_CYCLES
        if address == self._return_address:
            self._end_call()
            return
        cost = self._block_costs.get((address, size))
        if cost is None:
            cost = self._estimator.estimate_block(bytes(cpu.mem_read(address, size)))
            self._block_costs[address, size] = cost
            self._min_sp = min(self._min_sp, cpu.reg_read(self._emulator.sp))
        self._instructions += cost.instructions
        self._cycles += cost.cycles
        self._fallthrough_address = address + size

    def _begin_call(self, cpu: Any, address: int) -> None:
        self._current_function, self._fallthrough_address = self._function_at[address], address
        self._return_address = cpu.reg_read(self._emulator.lr) & ~1
        self._entry_sp = self._min_sp = cpu.reg_read(self._emulator.sp)
        self._instructions = self._cycles = 0
        self._filled_bytes = _MAX_STACK_FILL_BYTES
        if self.calls:  # the earlier calls show how much of the stack is worth filling
            self._filled_bytes = min(2 * self.stack_bytes + 4096, _MAX_STACK_FILL_BYTES)
        cpu.mem_write(self._entry_sp - self._filled_bytes, STACK_FILL_BYTE * self._filled_bytes)

    def _end_call(self) -> None:
        assert self._current_function
        self.calls.append(CallCost(self._current_function, self._instructions, self._cycles))
        # A frame may be reserved and not written, or written within one block.
        written_bytes = self._emulator.read_stack_watermark(self._entry_sp, self._filled_bytes)
        self.stack_bytes = max(self.stack_bytes, written_bytes, self._entry_sp - self._min_sp)
        self._current_function = None
