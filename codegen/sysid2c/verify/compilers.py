"""Finding a C compiler, and running it with a timeout."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from sysid2c.common.errors import CheckError

ZIG_COMMAND = (sys.executable, "-m", "ziglang", "cc")
COMPILE_TIMEOUT = 300  # seconds


class Compiler(NamedTuple):
    """A C compiler, as the words of the command that starts it."""

    command: tuple[str, ...]

    def run(self, arguments: Sequence[str | Path]) -> str:
        """Run the compiler and return its standard output. Raise CheckError if it fails."""
        command_text = shlex.join(self.command)
        try:
            result = _run_process_group([*self.command, *map(str, arguments)], COMPILE_TIMEOUT)
        except FileNotFoundError as error:
            raise CheckError(
                f"Cannot run the compiler {command_text}: there is no such program. Install it, "
                "or name another with --cc or CC."
            ) from error
        except OSError as error:
            raise CheckError(
                f"Cannot run the compiler {command_text}: {error.strerror}."
            ) from error
        except subprocess.TimeoutExpired as error:
            raise CheckError(
                f"The compiler {command_text} did not finish in {COMPILE_TIMEOUT} s."
            ) from error
        if result.returncode:
            raise CheckError(f"The compiler {command_text} failed: {_extract_first_error(result)}")
        return result.stdout

    def get_version(self) -> str:
        """Return the first line that the compiler prints for --version."""
        lines = self.run(["--version"]).strip().splitlines() or [shlex.join(self.command)]
        return f"zig cc, {lines[0]}" if self.command == ZIG_COMMAND else lines[0]


def split_arguments(text: str, description: str) -> tuple[str, ...]:
    """Split `text` into words as a shell would. `description` names it in an error message."""
    try:
        # A backslash is part of a path on Windows.
        return tuple(shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text))
    except ValueError as error:
        raise CheckError(f"Cannot parse {description} {text!r}: {error}.") from error


def parse_compiler(command: str) -> Compiler:
    """Return the compiler for `command`: a program, a command line, or "zig" for ziglang's."""
    if command == "zig" and find_spec("ziglang"):
        return Compiler(ZIG_COMMAND)
    if shutil.which(command):
        return Compiler((command,))
    return Compiler(split_arguments(command, "the compiler command"))


def find_host_compiler(cc: str | None) -> Compiler:
    """Return the compiler `cc`, else that of $CC, else one on the PATH, else ziglang's."""
    if command := (cc or os.environ.get("CC", "")).strip():
        return parse_compiler(command)
    return find_working_compiler(
        ("cc", "gcc", "clang"),
        "There is no C compiler to check the C with. Install GCC or clang, set CC",
    )


def find_working_compiler(programs: Sequence[str], error_message: str) -> Compiler:
    """Return the first of `programs` on the PATH that runs, else ziglang's compiler.

    If there is none, raise a CheckError that starts with `error_message`.
    """
    for program in filter(shutil.which, programs):
        with suppress(CheckError):  # macOS has a cc that only offers to install the real one
            Compiler((program,)).get_version()
            return Compiler((program,))
    if find_spec("ziglang"):
        return Compiler(ZIG_COMMAND)
    raise CheckError(f"{error_message}, or run: pip install ziglang")


def describe_exit_status(status: int) -> str:
    """Return the description of the signal that ended a process, or else its exit status."""
    return (signal.strsignal(-status) if status < 0 else None) or f"exit status {status}"


def _extract_first_error(result: subprocess.CompletedProcess[str]) -> str:
    """Return the line of a failed compiler's output that best explains the failure."""
    lines = (result.stderr + result.stdout).strip().splitlines()
    lines = [line for line in lines if not line.startswith("collect2")] or lines
    lines = [line for line in lines if "error" in line or "undefined" in line] or lines
    return lines[0].strip() if lines else describe_exit_status(result.returncode)


def _run_process_group(command: Sequence[str], timeout: float) -> subprocess.CompletedProcess[str]:
    """Run `command`, and kill it with its child processes on a timeout or an interrupt.

    `subprocess.run` would kill only a compiler's driver, and leave its passes running.
    """
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except BaseException:
            _kill_process_group(process.pid)
            raise
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _kill_process_group(pid: int) -> None:
    with suppress(OSError):  # the processes have already exited
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
        else:
            os.killpg(pid, signal.SIGKILL)
