"""Compiling the generated C for the host computer, and running it in a worker process."""

import shlex
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.common.errors import CheckError
from sysid2c.verify.compilers import Compiler, describe_exit_status
from sysid2c.verify.harness import Device, HarnessLayout

CALL_TIMEOUT = 30.0  # seconds
_WORKER_SCRIPT = Path(__file__).with_name("worker.py")


@contextmanager
def open_host_device(
    layout: HarnessLayout,
    sources: Sequence[Path],
    compiler: Compiler,
    flags: Sequence[str],
    build_directory: Path,
) -> Iterator[Device]:
    """Compile `sources`, which include the harness, and yield a device that runs them."""
    library = _compile_shared_library(sources, compiler, flags, build_directory)

    row_cells = layout.chunk_rows * layout.row_width
    cell_count = row_cells + layout.chunk_rows * layout.result_width
    memory_file = build_directory / "shared-memory"
    # Written in full, since a full disk under a sparse file would end this process with SIGBUS.
    memory_file.write_bytes(bytes(cell_count * layout.dtype.itemsize))
    memory = np.memmap(memory_file, layout.dtype, "r+")
    row_buffer = memory[:row_cells].reshape(layout.chunk_rows, -1)
    result_buffer = memory[row_cells:].reshape(layout.chunk_rows, -1)

    arguments = [library, memory_file, row_buffer.nbytes, 2 * CALL_TIMEOUT]
    stderr_file = build_directory / "stderr"
    with stderr_file.open("w") as stderr:
        worker = subprocess.Popen(
            # -P keeps the modules of this package from shadowing the standard library's.
            [sys.executable, "-P", _WORKER_SCRIPT, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            bufsize=0,
        )

    def run_rows(rows: NumberArray) -> tuple[int, NumberArray]:
        row_buffer[: len(rows)] = rows
        return _request_run(worker, len(rows), stderr_file), result_buffer[: len(rows)]

    with worker:
        try:
            yield run_rows
            assert worker.stdin
            worker.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                worker.wait(CALL_TIMEOUT)
        finally:
            worker.kill()


def _compile_shared_library(
    sources: Sequence[Path], compiler: Compiler, flags: Sequence[str], build_directory: Path
) -> Path:
    is_windows = sys.platform == "win32"
    library = build_directory / ("model.dll" if is_windows else "model.so")
    # With default visibility, a C library function could interpose the model's of the same name.
    shared_flags = ["-shared"] if is_windows else ["-shared", "-fPIC", "-fvisibility=hidden"]
    compiler.run([*flags, *shared_flags, *sources, "-o", library])
    if not library.is_file():
        raise CheckError(
            f"The compiler {shlex.join(compiler.command)} gave no error and no output."
        )
    return library


def _request_run(worker: subprocess.Popen[bytes], row_count: int, stderr_file: Path) -> int:
    """Have `worker` run `row_count` rows, and return the harness's return code."""
    assert worker.stdin
    assert worker.stdout
    timed_out = threading.Event()

    def on_timeout() -> None:
        timed_out.set()
        worker.kill()

    watchdog = threading.Timer(CALL_TIMEOUT, on_timeout)
    watchdog.start()
    try:
        with suppress(OSError):  # the worker has exited, which the empty response shows
            worker.stdin.write(b"%d\n" % row_count)
        if response := worker.stdout.readline():
            return int(response)
        exit_status = worker.wait()
        if timed_out.is_set():
            raise CheckError(f"The C hung: it did not return within {CALL_TIMEOUT:g} s.")
    finally:
        watchdog.cancel()
    raise _diagnose_worker_exit(exit_status, stderr_file.read_text(errors="replace"))


def _diagnose_worker_exit(exit_status: int, stderr: str) -> CheckError:
    """Return the error for a worker that exited without responding."""
    lines = stderr.strip().splitlines()
    cause = lines[-1] if lines and exit_status > 0 else describe_exit_status(exit_status)
    # dlopen reports its failures only as text.
    if "cannot load library" not in cause or "undefined symbol" in cause:
        return CheckError(f"The C stopped before the check was done: {cause}.")
    if "failed to map segment" in cause:
        return CheckError(
            "The compiled C cannot be loaded from the temporary directory. Set TMPDIR to one that "
            "is not mounted noexec."
        )
    return CheckError("The compiler does not build for the host; --cc applies to every target.")
