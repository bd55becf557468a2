"""Validation of the ranges, signal names and sample times that a user passes instead of a log."""

from collections.abc import Sequence
from typing import Any

from sysid2c.common.checks import check_number
from sysid2c.common.errors import ModelError
from sysid2c.logs.timing.period import Period, parse_period

Range = tuple[float, float]


def parse_range(label: str, limits: Any, max_magnitude: float = 1e100) -> Range:
    """Return `limits` as (low, high), or raise a ModelError whose message starts with `label`.

    Both must be within `max_magnitude` of 0, and at least its reciprocal apart.
    """
    try:
        low, high = map(float, () if isinstance(limits, str) else limits)
    except TypeError, ValueError, OverflowError:
        raise ModelError(f"{label} must be two numbers, low and high; got {limits!r}.") from None
    if not -max_magnitude <= low < high <= max_magnitude or high - low < 1 / max_magnitude:
        raise ModelError(
            f"{label} must have low below high, at least {1 / max_magnitude:g} apart and both "
            f"within {max_magnitude:g} of 0; got {low:g} and {high:g}."
        )
    return low, high


def parse_signal_names(names: str | Sequence[str]) -> list[str]:
    """Return one name or several as a list. Raise ModelError for an empty or a duplicate name."""
    is_collection = hasattr(names, "__iter__") and not isinstance(names, str)
    name_list = list(names) if is_collection else [names]
    unique_names = set()
    for name in name_list:
        if not (isinstance(name, str) and name.strip()):
            raise ModelError(f"A signal's name must be text, and not empty; got {name!r}.")
        if name in unique_names:
            raise ModelError(f"Two signals have the name {name!r}.")
        unique_names.add(name)
    return list(map(str, name_list))


def parse_sample_time(sample_time: float | str | None) -> Period | None:
    """Return the period for a number of seconds, or for text such as `10 ms` or `100 Hz`."""
    if not isinstance(sample_time, str):
        check_number("The sample time", sample_time)
        return None if sample_time is None else Period(float(sample_time), "s")
    if not (period := parse_period(sample_time)):
        raise ModelError(
            f"Give the sample time like 0.01, 10 ms or 100 Hz, above 0; got {sample_time!r}."
        )
    return period
