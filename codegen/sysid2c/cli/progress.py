"""Showing the running task on standard error, once a command has taken a few seconds."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sysid2c
from sysid2c.cli.printing import format_single_line, print_diagnostic
from sysid2c.common.tasks import describe_current_task, track_task
lazy from sysid2c.cli.status_line import StatusLine

_POLL_SECONDS = 0.25
_FIRST_LINE_SECONDS = 3.0
# On a pipe, the interval between lines is a fifth of the elapsed time, within these limits.
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 5.0, 30.0


class _ProgressDisplay:
    """Rewrites one line on a terminal, and prints plain lines anywhere else."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._status_line: StatusLine | None = None
        self.search_progress: tuple[str, float] | None = None  # subject and completed fraction

    def poll_forever(self) -> None:
        """Show the current task periodically. Return only if standard error is closed."""
        start_time, next_line_seconds = time.monotonic(), _FIRST_LINE_SECONDS
        with suppress(OSError):
            while True:
                time.sleep(_POLL_SECONDS)
                elapsed = time.monotonic() - start_time
                with self._lock:
                    if elapsed < next_line_seconds or not (task := describe_current_task()):
                        continue
                    text, fraction = self._format_progress(task, elapsed)
                    if self._status_line is None and sys.stderr.isatty():
                        self._status_line = StatusLine()
                    if self._status_line and self._status_line.is_supported:
                        self._status_line.draw(text, fraction)
                    else:
                        sys.stderr.write(f"{text}\n")
                        interval = max(elapsed / 5, _MIN_INTERVAL_SECONDS)
                        next_line_seconds = elapsed + min(interval, _MAX_INTERVAL_SECONDS)

    @contextmanager
    def suspend(self) -> Iterator[None]:
        """Erase the line on a terminal, and draw nothing during this block."""
        with self._lock:
            if self._status_line:
                self._status_line.erase()
            yield

    def _format_progress(self, task: str, elapsed: float) -> tuple[str, float | None]:
        """Return the text to show, and the completed fraction of the search if one is running."""
        text, fraction = f"[{elapsed:.0f} s] {task}", None
        if search_progress := self.search_progress:
            subject, fraction = search_progress
            text += f"; searching for {subject}: {fraction:.0%}"
        return format_single_line(text), fraction


_display = _ProgressDisplay()


def start_progress_display() -> None:
    """Show running tasks from a daemon thread, until the process exits."""
    if sys.stderr:
        threading.Thread(target=_display.poll_forever, daemon=True).start()


def record_search_progress(subject: str, fraction: float) -> None:
    """Record that the search for `subject` is `fraction` complete. This is `fit`'s `progress`."""
    _display.search_progress = (subject, fraction) if fraction < 1 else None


@contextmanager
def show_progress(description: str) -> Iterator[None]:
    """Run a phase of a command as the task `description`. Print results only outside it."""
    try:
        with track_task(description):
            yield
    finally:
        with _display.suspend():
            pass


def enable_compilation_notice() -> None:
    """Print a notice on standard error if Numba has to compile the reference."""

    def print_notice() -> None:
        with _display.suspend():
            print_diagnostic(
                "Compiling the Python reference for this machine, once for each kind of model."
            )

    sysid2c.when_compiling(print_notice)
