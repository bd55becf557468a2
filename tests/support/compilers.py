"""Running compilers and other external programs in tests."""

import os
import shutil
import subprocess

import pytest

WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wconversion",
    "-Wdouble-promotion",
    "-Wshadow",
    "-Werror",
]


def require_program(program):
    """Return `program`. If it is not installed, skip the test, or fail in CI, which has all."""
    if not shutil.which(program):
        (pytest.fail if os.environ.get("SYSID2C_FULL") else pytest.skip)(f"needs {program}")
    return program


def run_command(*command, cwd=None):
    """Run `command`, assert that it succeeds, and return its standard output."""
    require_program(str(command[0]))
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)
    assert result.returncode == 0, result.stderr + result.stdout
    return result.stdout


def replace_in_file(path, old, new):
    """Replace the first occurrence of `old` in the file `path`, which must contain it."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def select_reliable_compiler(cc, target, precision):
    """Return `cc`, or zig where GCC 12's libgcc misrounds float64: see docs/chips.md."""
    return "zig" if precision == "float64" and target in ("cortex-m3", "cortex-m4") else cc


def require_cross_compiler(toolchain, chip):
    """Return the `cc` argument for `chip` of `toolchain`, which is "gcc" or "zig"."""
    if toolchain == "zig":
        return "zig"
    return require_program("riscv64-unknown-elf-gcc" if chip == "rv32" else "arm-none-eabi-gcc")
