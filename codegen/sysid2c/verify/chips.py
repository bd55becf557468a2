"""The microcontrollers that the C can be verified on, and their emulated memory map."""

from typing import NamedTuple

FLASH_ADDRESS, FLASH_SIZE = 0x0800_0000, 32 << 20
RAM_ADDRESS, RAM_SIZE = 0x2000_0000, 64 << 20


class Chip(NamedTuple):
    """A target core, as the compilers and the emulator identify it."""

    architecture: str  # arm or riscv
    flags: str  # the machine flags for GCC and clang
    zig_flags: str
    cpu_model: str  # the suffix of Unicorn's constant


CHIPS = {
    "cortex-m0": Chip(
        "arm",
        "-mcpu=cortex-m0 -mthumb",
        "-target thumb-freestanding-eabi -mcpu=cortex_m0",
        "CORTEX_M0",
    ),
    "cortex-m3": Chip(
        "arm",
        "-mcpu=cortex-m3 -mthumb",
        "-target thumb-freestanding-eabi -mcpu=cortex_m3",
        "CORTEX_M3",
    ),
    "cortex-m4": Chip(
        "arm",
        "-mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard",
        "-target thumb-freestanding-eabihf -mcpu=cortex_m4+vfp4d16sp",
        "CORTEX_M4",
    ),
    "cortex-m7": Chip(
        "arm",
        "-mcpu=cortex-m7 -mthumb -mfpu=fpv5-d16 -mfloat-abi=hard",
        "-target thumb-freestanding-eabihf -mcpu=cortex_m7+fp_armv8d16",
        "CORTEX_M7",
    ),
    "rv32": Chip(
        "riscv",
        "-march=rv32imafc -mabi=ilp32f",
        "-target riscv32-freestanding-none -mcpu=generic_rv32+m+a+f+c -mabi=ilp32f",
        "ANY",
    ),
}
