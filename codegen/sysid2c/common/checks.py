"""Range checks for numeric arguments."""

import math
from numbers import Integral, Real
from typing import Any

from sysid2c.common.errors import ModelError


def check_count(name: str, value: Any, minimum: int, maximum: int) -> None:
    """Raise ModelError unless `value` is None or an integer from `minimum` to `maximum`.

    `name` identifies the argument in the message.
    """
    if value is not None and not (isinstance(value, Integral) and minimum <= int(value) <= maximum):
        raise ModelError(
            f"{name} must be a whole number from {minimum} to {maximum}; got {value!r}."
        )


def check_number(
    name: str, value: Any, maximum: float = math.inf, *, allow_zero: bool = False
) -> None:
    """Raise ModelError unless `value` is None or a finite, positive number up to `maximum`.

    `name` identifies the argument in the message. `allow_zero` also accepts 0.
    """
    if value is None:
        return
    number = float(value) if isinstance(value, Real) else math.nan
    if math.isfinite(number) and (0 < number <= maximum or (allow_zero and number == 0)):
        return
    lower_bound = "from 0 up" if allow_zero else "above 0"
    upper_bound = f" and at most {maximum}" if maximum < math.inf else ""
    raise ModelError(f"{name} must be a number {lower_bound}{upper_bound}; got {value!r}.")
