"""The error for anything wrong with a model or with what was asked of it."""

from collections.abc import Sequence
from typing import Any


class ModelError(ValueError):
    """A term, a setting or a model file cannot be used. The message says why."""


class UnknownColumnError(ModelError):
    """A term or an option names a signal that is not a column of the log."""


class TooFewTermsError(ModelError):
    """No model of the log is as small as was asked."""


def check_choice(what: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ModelError(f"{what} must be one of {', '.join(choices)}; got {value!r}.")


class CheckError(RuntimeError):
    """The C could not be built or run, so nothing is known of its bits. The message says why."""
