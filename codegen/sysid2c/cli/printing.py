"""Printing results and diagnostics, and the exit statuses.

Nothing here goes through Rich, which would read a term such as `y[k-1]` as markup.
"""

import json
import sys
from collections.abc import Iterable
from enum import IntEnum
from typing import Protocol


class ExitStatus(IntEnum):
    """The exit status of the process."""

    SUCCESS = 0
    MISMATCH = 1  # the C differs from the reference, or a generated file is stale
    BAD_INPUT = 2
    CHECK_ERROR = 3  # the C could not be compiled or run
    BROKEN_PIPE = 141  # as a shell reports SIGPIPE


class Summarizable(Protocol):
    """A result that has a JSON form as well as a text form."""

    def summary(self) -> object: ...


def print_result(result: Summarizable, as_json: bool) -> None:
    """Print `result` on standard output, as JSON or as text."""
    if as_json:
        print_json(result.summary())
    else:
        print(result)


def print_json(value: object) -> None:
    """Print `value` as JSON. Infinity and NaN, which JSON lacks, become null."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=1))


def print_diagnostic(message: str) -> None:
    """Print `message` as one line of standard error."""
    print(format_single_line(message), file=sys.stderr)


def print_log_notes(source: str, notes: Iterable[str]) -> None:
    """Print each of `notes` on standard error, prefixed by `source`, the name of the log."""
    for note in notes:
        print_diagnostic(f"{source}: {note}")


def format_single_line(text: str) -> str:
    """Return `text` with a space in place of each control character."""
    return "".join(character if character.isprintable() else " " for character in text)
