"""Format plain text and tables for a terminal."""

import io
import sys
from collections.abc import Sequence

lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text


def format_table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> list[str]:
    """Return one line of plain text for each of `rows`, with the columns aligned.

    The first `text_columns` columns are aligned left, and the others, which hold numbers, right.
    The lines do not depend on the terminal: nothing is wrapped, truncated or read as markup.
    """
    if not rows:
        return []
    table = Table.grid(padding=(0, 2))
    for index in range(len(rows[0])):
        table.add_column(justify="left" if index < text_columns else "right", no_wrap=True)
    # One cell of many lines for each column renders several times faster than one for each value.
    columns = zip(*rows, strict=True)
    table.add_row(*(Text("\n".join(map(format_single_line, cells))) for cells in columns))
    console = Console(file=io.StringIO(), width=sys.maxsize, height=1, force_jupyter=False)
    lines = console.render_lines(table, pad=False)
    return ["".join(segment.text for segment in line) for line in lines]


def replace_unprintable(text: str) -> str:
    """Replace each control character but newline with a space, to disable terminal escapes."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def format_single_line(text: str) -> str:
    """Replace each control character in `text`, including newline, with a space."""
    return replace_unprintable(text).replace("\n", " ")
