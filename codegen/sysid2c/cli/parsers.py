"""Parsers for option values that have a syntax of their own. Each raises BadParameter."""

from collections.abc import Iterable
from typing import Literal

import typer


def parse_lag_range(text: str) -> tuple[int, int]:
    """Parse `A:B`, or `B` for `0:B`, into the first and last input lag."""
    first, colon, last = text.partition(":")
    try:
        return (int(first), int(last)) if colon else (0, int(first))
    except ValueError:
        raise typer.BadParameter(f"--input-lags takes A:B, such as 1:4; got {text!r}.") from None


def parse_term_count(text: str) -> int | Literal["all"]:
    """Parse the value of `--terms`: an integer or `all`."""
    try:
        return "all" if text.lower() == "all" else int(text)
    except ValueError:
        raise typer.BadParameter(
            f"--terms takes a number or 'all'; got {text!r}. Name a term with --term."
        ) from None


def parse_noise_level(text: str) -> tuple[str, float]:
    """Parse `COL=X` into a column name and its noise level."""
    try:
        column, level = text.rsplit("=", 1)
        return column.strip(), float(level)
    except ValueError:
        raise typer.BadParameter(f"--noise takes COL=X, such as pwm=0.1; got {text!r}.") from None


def parse_bound(text: str) -> tuple[str, tuple[float | None, float | None]]:
    """Parse `TERM=LOW:HIGH` into the term and its bounds. An omitted bound is None.

    With several outputs, TERM has the form `OUTPUT=TERM`, which is returned unsplit.
    """
    try:
        term, interval = text.rsplit("=", 1)
        low, high = (float(bound) if bound.strip() else None for bound in interval.split(":"))
    except ValueError:
        raise typer.BadParameter(
            f"--bound takes TERM=LOW:HIGH, such as 'u[k-1]=0:2' or 'u[k-1]=0:'; got {text!r}."
        ) from None
    return term, (low, high)


def parse_interval(text: str, option: str) -> tuple[float, float]:
    """Parse `LOW:HIGH`. `option` is the option's name, for the error message."""
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise typer.BadParameter(f"{option} takes LOW:HIGH, such as 0:5; got {text!r}.") from None
    return low, high


def parse_numbers(text: str, option: str) -> list[float]:
    """Parse numbers separated by commas or spaces. `option` is for the error message."""
    try:
        return [float(token) for token in text.replace(",", " ").split()]
    except ValueError:
        raise typer.BadParameter(
            f"{option} takes numbers, such as 2.5,0.2; got {text!r}."
        ) from None


def collect_unique[Value](
    pairs: Iterable[tuple[str, Value]], option: str
) -> dict[str, Value] | None:
    """Return the `pairs` of a repeatable `option` as a dict, or None if there are none.

    A key may be repeated only with the same value.
    """
    values: dict[str, Value] = {}
    for key, value in pairs:
        if values.setdefault(key, value) != value:
            raise typer.BadParameter(f"{option} is given twice for {key!r}.")
    return values or None
