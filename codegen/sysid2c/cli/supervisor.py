"""A parent process that stops the command even inside a long native call.

Python runs a signal handler only between bytecodes, and SciPy's LAPACK calls hold the GIL, so no
thread can act during one either.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

lazy import psutil

from sysid2c.cli.signals import STOP_SIGNALS
from sysid2c.common.temporary import TEMPORARY_FILE_PREFIX, remove_temporary_directories

_GRACE_SECONDS = 0.7  # for the worker to clean up by itself
_POLL_SECONDS = 0.02


def fork_worker() -> None:
    """Return in a child process, the worker. The parent exits with the worker's status.

    Call it after `install_signal_handlers`, and before any thread is started.
    """
    if sys.platform == "win32":  # which has no fork, and no SIGTERM to handle
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, the exit status is lost
    read_end, write_end = os.pipe()
    # A stop signal stays pending until the parent is ready to pass it on.
    signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    if (pid := os.fork()) == 0:
        os.close(write_end)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
        threading.Thread(target=_exit_with_parent, args=[read_end], daemon=True).start()
        return
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except SystemExit:
        with suppress(ProcessLookupError, psutil.NoSuchProcess):  # it is already reaped
            _request_exit(pid)
            _kill_process_tree(psutil.Process(pid))
            os.waitpid(pid, 0)
        raise
    finally:
        remove_temporary_directories(pid)
    if status < 0:
        print(f"Error: Stopped by a signal: {signal.strsignal(-status)}.", file=sys.stderr)
    sys.exit(128 - status if status < 0 else status)


def _exit_with_parent(read_end: int) -> None:
    """The pipe closes when the parent dies, even by SIGKILL. This thread then takes its role.

    SIGTERM alone is not enough. This thread gets the GIL as the main thread releases it for a
    blocking call, and a signal that arrives before that call starts does not interrupt it.
    """
    os.read(read_end, 1)
    try:
        _request_exit(os.getpid())
        for child in psutil.Process().children():
            _kill_process_tree(child)
        remove_temporary_directories(os.getpid())
    finally:
        os._exit(128 + signal.SIGTERM)


def _request_exit(pid: int) -> None:
    """Send SIGTERM. Return once `pid` has exited, or has had no temporary file open for
    _GRACE_SECONDS.
    """
    os.kill(pid, signal.SIGTERM)
    worker = psutil.Process(pid)
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(psutil.Error):  # an exiting process's files cannot be listed
        while worker.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            if any(
                Path(file.path).name.startswith(TEMPORARY_FILE_PREFIX)
                for file in worker.open_files()
            ):
                deadline = time.monotonic() + _GRACE_SECONDS


def _kill_process_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no more children
        for child in process.children():
            _kill_process_tree(child)
        process.kill()
