"""Exiting on Ctrl-C or SIGTERM by an exception, so that files and compilers are cleaned up."""

import signal
import threading
import traceback
from types import FrameType

_RETRY_SECONDS = 0.005
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def install_signal_handlers() -> None:
    """Make SIGINT and SIGTERM raise SystemExit, with the status that a shell would report."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as SIGINT is in a background job
            signal.signal(number, _raise_exit)


def _raise_exit(number: int, frame: FrameType | None) -> None:
    modules = (caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame))
    if not any(module.startswith("llvmlite.binding") for module in modules):
        for stop_signal in STOP_SIGNALS:  # a second signal must not interrupt the cleanup
            signal.signal(stop_signal, lambda *_: None)
        raise SystemExit(128 + number)
    # In LLVM's callbacks an exception is printed and then dropped, and the run would continue.
    retry = threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number])
    retry.daemon = True
    retry.start()
