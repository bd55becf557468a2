"""Long work shows progress on standard error, and short work shows none."""

import io
import re
import sys

import pytest

from sysid2c.cli import progress
from sysid2c.common.tasks import track_task

ERASE_LINE, HIDE_CURSOR = "\x1b[2K", "\x1b[?25l"
STYLE_CODE = re.compile(r"\x1b\[[\d;]*m")


class FakeClock:
    """Replaces `time`, and ends the display's loop after `end_seconds`."""

    def __init__(self, end_seconds):
        self.seconds, self.end_seconds = 0.0, end_seconds

    def monotonic(self):
        return self.seconds

    def sleep(self, seconds):
        self.seconds += seconds
        if self.seconds > self.end_seconds:
            raise BrokenPipeError


@pytest.fixture
def run_display(monkeypatch):
    monkeypatch.setattr(progress, "_display", progress._ProgressDisplay())

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")

    def run_display(seconds, is_terminal=False):
        monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
        monkeypatch.setattr(progress, "time", FakeClock(seconds))
        stream.isatty = lambda: is_terminal
        progress._display.poll_forever()
        return stream

    return run_display


def test_short_work_and_time_outside_a_task_show_nothing(run_display):
    with progress.show_progress("Fitting the model"):
        assert run_display(2.9).getvalue() == ""
    assert run_display(60).getvalue() == ""


def test_a_pipe_gets_plain_lines_that_become_rarer(run_display):
    with progress.show_progress("Fitting the model"):
        lines = run_display(600).getvalue().splitlines()
    assert lines[:2] == ["[3 s] Fitting the model", "[8 s] Fitting the model"]
    assert 20 < len(lines) < 35


def test_a_line_has_the_innermost_task_and_the_state_of_the_search(run_display):
    with progress.show_progress("Fitting"), track_task("Fitting smaller models") as task:
        task.detail = "at most 4 terms"
        progress.record_search_progress("y\x1b", 0.4)
        expected = "[3 s] Fitting smaller models: at most 4 terms; searching for y : 40%\n"
        assert run_display(3).getvalue() == expected


def test_a_terminal_gets_one_line_that_is_redrawn_and_erased(run_display):
    with progress.show_progress("Reading " + "long" * 50):
        stream = run_display(4, is_terminal=True)
        while_running = stream.getvalue()
    frames = [STYLE_CODE.sub("", frame) for frame in while_running.split(f"\r{ERASE_LINE}")]
    assert "[3 s] Reading long" in while_running
    assert "[4 s] Reading long" in frames[-1]
    assert max(map(len, frames)) <= 60
    assert "\n" not in while_running
    assert stream.getvalue().endswith(ERASE_LINE)


def test_the_cursor_stays_visible_in_case_the_worker_is_killed(run_display):
    with progress.show_progress("Reading"):
        assert HIDE_CURSOR not in run_display(3, is_terminal=True).getvalue()


def test_a_name_on_a_terminal_is_not_read_as_markup(run_display):
    with progress.show_progress("Reading [bold]y[k-1][/x] :smile:"):
        assert "[bold]y[k-1][/x] :smile:" in run_display(3, is_terminal=True).getvalue()


def test_a_dumb_terminal_gets_plain_lines(run_display, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    with progress.show_progress("Reading"):
        assert run_display(3, is_terminal=True).getvalue() == "[3 s] Reading\n"
