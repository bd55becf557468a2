"""A script that runs the compiled harness in a separate process, to isolate a crash or a hang.

Each line of standard input is a number of rows to run. The response is a line with the return
code of `sysid2c_run`. The rows and their results are exchanged through a memory-mapped file.
"""

import faulthandler
import mmap
import os
import sys
from pathlib import Path
from typing import Any

import cffi


def serve_requests(library: str, memory_file: str, results_offset: str, timeout: str) -> None:
    """Load the shared `library` and answer requests until standard input is closed.

    `results_offset` is where the results start in `memory_file`, in bytes. The process exits if
    one request takes more than `timeout` seconds.
    """
    # The C may print, so the responses go to a duplicate of standard output.
    responses = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    ffi = cffi.FFI()
    ffi.cdef("int sysid2c_run(unsigned row_count, const void *rows, void *results);")
    with Path(memory_file).open("r+b") as file:
        memory: Any = ffi.from_buffer(mmap.mmap(file.fileno(), 0))
    if os.name == "posix":  # cffi rejects a path that the locale cannot encode
        os.chdir(Path(library).parent)
        library = f"./{Path(library).name}"
    harness: Any = ffi.dlopen(library)
    for line in sys.stdin:
        # If the parent process is killed, nothing else would end C that hangs.
        faulthandler.dump_traceback_later(float(timeout), exit=True)
        print(harness.sysid2c_run(int(line), memory, memory + int(results_offset)), file=responses)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    serve_requests(*sys.argv[1:])
