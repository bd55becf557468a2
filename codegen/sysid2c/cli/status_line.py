"""The progress line on a terminal. It is a separate module so that Rich is imported on demand."""

from typing import override

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_BAR_WIDTH = 12


class _CursorPreservingConsole(Console):
    """Never hides the cursor, since a worker that the supervisor kills could not restore it."""

    @override
    def show_cursor(self, show: bool = True) -> bool:
        return False


class StatusLine:
    """A line of standard error with a progress bar and a text, which is redrawn in place."""

    def __init__(self) -> None:
        self._console = _CursorPreservingConsole(stderr=True)
        self._live: Live | None = None

    @property
    def is_supported(self) -> bool:
        """Whether the terminal can move its cursor, which one with TERM=dumb cannot."""
        return self._console.is_interactive

    def draw(self, text: str, fraction: float | None) -> None:
        """Show `text` literally, after a bar filled to `fraction`. For None, the bar pulses."""
        bar = ProgressBar(None if fraction is None else 1, fraction or 0, _BAR_WIDTH)
        row = Table.grid(padding=(0, 1))
        row.add_column(width=_BAR_WIDTH, no_wrap=True)
        row.add_row(bar, Text(text, no_wrap=True, overflow="ellipsis"))
        if self._live is None:
            self._live = Live(
                console=self._console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        self._live.update(row, refresh=True)

    def erase(self) -> None:
        """Remove the line, if it is shown."""
        live, self._live = self._live, None
        if live:
            live.stop()
