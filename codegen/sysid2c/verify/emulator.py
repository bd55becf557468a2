"""Running a linked image on a chip that Unicorn emulates."""

import threading
from typing import Any

import numpy as np
import unicorn
from unicorn import arm_const, riscv_const

from sysid2c.common.arrays import NumberArray
from sysid2c.common.errors import CheckError
from sysid2c.verify.chips import FLASH_ADDRESS, FLASH_SIZE, RAM_ADDRESS, RAM_SIZE, Chip
from sysid2c.verify.harness import Device, HarnessLayout
from sysid2c.verify.toolchain import Image

CALL_TIMEOUT = 120.0  # seconds
STACK_FILL_BYTE = b"\xa5"
_STACK_TOP, _STACK_SIZE = RAM_ADDRESS + RAM_SIZE, RAM_SIZE // 4
_RETURN_ADDRESS = FLASH_ADDRESS + FLASH_SIZE - 16  # emulation stops here
_ROWS_ADDRESS, _RESULTS_ADDRESS = RAM_ADDRESS + RAM_SIZE // 2, RAM_ADDRESS + RAM_SIZE * 5 // 8
_RISCV_MSTATUS_FPU_ENABLED = 0x6000


class Emulator:
    """An emulated `chip` with `image` loaded into its memory."""

    def __init__(self, chip: Chip, image: Image) -> None:
        self.chip, self.image = chip, image
        self.cpu: Any
        if chip.architecture == "arm":
            # UC_MODE_MCLASS would force a Cortex-M33.
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            self.cpu.ctl_set_cpu_model(getattr(arm_const, f"UC_CPU_ARM_{chip.cpu_model}"))
            names = ("SP", "LR", "PC", "R0", "R1", "R2", "R3")
            registers = [getattr(arm_const, f"UC_ARM_REG_{name}") for name in names]
        else:
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            self.cpu.reg_write(riscv_const.UC_RISCV_REG_MSTATUS, _RISCV_MSTATUS_FPU_ENABLED)
            names = ("SP", "RA", "PC", "A0", "A1", "A2", "A3")
            registers = [getattr(riscv_const, f"UC_RISCV_REG_{name}") for name in names]
        self.sp, self.lr, self._pc, *self._argument_registers = registers
        self.cpu.mem_map(FLASH_ADDRESS, FLASH_SIZE, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.cpu.mem_map(RAM_ADDRESS, RAM_SIZE, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        for address, contents in image.sections:
            self.cpu.mem_write(address, contents)

    def call(self, function: str, *arguments: int) -> int:
        """Call `function` with up to four integer arguments, and return its integer result."""
        thumb_bit = self.chip.architecture == "arm"
        for register, value in zip(self._argument_registers, arguments, strict=False):
            self.cpu.reg_write(register, value)
        self.cpu.reg_write(self.sp, _STACK_TOP)
        self.cpu.reg_write(self.lr, _RETURN_ADDRESS | thumb_bit)
        # Unicorn's timeout subtracts clock readings as unsigned, so a step back would end a call.
        watchdog = threading.Timer(CALL_TIMEOUT, self.cpu.emu_stop)
        watchdog.start()
        try:
            self.cpu.emu_start(self.image.symbols[function].address | thumb_bit, _RETURN_ADDRESS)
        except unicorn.UcError as error:
            is_invalid = error.errno == unicorn.UC_ERR_INSN_INVALID
            hint = " Do the flags enable instructions that this target lacks?" * is_invalid
            raise CheckError(f"The C stopped before the check was done: {error}.{hint}") from error
        finally:
            watchdog.cancel()
        if self.cpu.reg_read(self._pc) != _RETURN_ADDRESS:
            raise CheckError(f"The C hung: it did not return within {CALL_TIMEOUT:g} s.")
        return int(self.cpu.reg_read(self._argument_registers[0]))

    def measure_stack(self, function: str) -> int:
        """Call `function` with no arguments, and return the bytes of stack that it wrote to."""
        self.cpu.mem_write(_STACK_TOP - _STACK_SIZE, STACK_FILL_BYTE * _STACK_SIZE)
        self.call(function)
        return self.read_stack_watermark(_STACK_TOP, _STACK_SIZE)

    def read_stack_watermark(self, top_address: int, filled_bytes: int) -> int:
        """Return how far below `top_address` the fill pattern was overwritten, in bytes.

        The result is rounded up to whole words.
        """
        stack = bytes(self.cpu.mem_read(top_address - filled_bytes, filled_bytes))
        return -(-len(stack.lstrip(STACK_FILL_BYTE)) // 4) * 4

    def build_device(self, layout: HarnessLayout) -> Device:
        """Return a device that calls the harness in the image."""

        def run_rows(rows: NumberArray) -> tuple[int, NumberArray]:
            self.cpu.mem_write(_ROWS_ADDRESS, rows.tobytes())
            return_code = self.call("sysid2c_run", len(rows), _ROWS_ADDRESS, _RESULTS_ADDRESS)
            byte_count = len(rows) * layout.result_width * rows.itemsize
            results = np.frombuffer(self.cpu.mem_read(_RESULTS_ADDRESS, byte_count), rows.dtype)
            return return_code, results.reshape(-1, layout.result_width)

        return run_rows
