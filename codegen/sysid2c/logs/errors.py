"""LogError, and the conversion of other libraries' errors to it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# Decorator that silences NumPy's warnings. A log may contain infinite or huge values, which only
# need to fail a comparison.
ignore_overflow = np.errstate(over="ignore", invalid="ignore")


class LogError(ValueError):
    """A log cannot be read, or lacks a requested column, unit or sample time.

    It is a subclass of `ValueError`. The message names the source and the cause and, where they
    apply, the line, the column and the option that resolves it.
    """


@contextmanager
def translate_reader_errors(source: str, format_name: str) -> Iterator[None]:
    """Convert any error in the `with` block to a LogError that names `source` and `format_name`.

    A third-party reader may raise any exception type on a damaged file.
    """
    try:
        yield
    except LogError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # a Rust panic does not derive from Exception
        raise LogError(
            f"Cannot read {source} as {format_name}: {describe_error(error)}."
        ) from error


def describe_error(error: BaseException) -> str:
    """Return the first line of the message of `error`, shortened and without a final period."""
    return (str(error).splitlines() or [type(error).__name__])[0][:200].rstrip(".")
