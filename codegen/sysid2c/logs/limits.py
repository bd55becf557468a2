"""Limits on the size of a log."""

import math
from collections.abc import Sequence
from enum import Enum

from sysid2c.logs.errors import LogError


class Limit(Enum):
    """A size limit: its `maximum`, and the `quantity` that it counts, as named in messages."""

    BYTES = 2**32, "bytes"
    ROWS = 50_000_000, "rows"
    COLUMNS = 10_000, "columns"
    LINE_LENGTH = 1_000_000, "characters in a line"
    VALUES_PER_LINE = 200, "labelled values in a line"

    def __init__(self, maximum: int, quantity: str) -> None:
        self.maximum = maximum
        self.quantity = quantity


class LimitError(LogError):
    """A log exceeds a `Limit`."""


def check_limit(source: str, count: int, limit: Limit) -> None:
    """Raise LimitError if `count`, measured in the file `source`, exceeds `limit`."""
    if count > limit.maximum:
        raise LimitError(
            f"{source} has more than {limit.maximum:,} {limit.quantity}, which is the limit."
        )


def check_shape(source: str, shape: Sequence[int]) -> None:
    """Raise LimitError if an array of `shape` in the file `source` is too large to load.

    Its rows are along its longest axis.
    """
    row_count = max(shape, default=1)
    check_limit(source, row_count, Limit.ROWS)
    check_limit(source, math.prod(shape) // max(row_count, 1), Limit.COLUMNS)
