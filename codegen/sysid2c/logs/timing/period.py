"""The Period type, time units, and parsing of sample times in options and file headers."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

SECONDS_PER_UNIT = {
    "ns": 1e-9,
    "us": 1e-6,
    "ms": 1e-3,
    "s": 1.0,
    "min": 60.0,
    "h": 3600.0,
    "d": 86400.0,
}
_UNIT_SPELLINGS = {
    "ns": "ns nsec nanos nanosecond nanoseconds",
    "us": "us \u03bcs usec \u03bcsec micros microsecond microseconds",
    "ms": "ms msec millis millisecond milliseconds",
    "s": "s sec secs second seconds",
    "min": "min mins minute minutes",
    "h": "h hr hrs hour hours",
    "d": "d day days",
}
_UNIT_BY_SPELLING = {
    spelling: unit for unit, words in _UNIT_SPELLINGS.items() for spelling in words.split()
}
_HERTZ_PER_UNIT = {
    "hz": 1.0,
    "khz": 1e3,
    "mhz": 1e6,
    "sps": 1.0,
    "sa/s": 1.0,
    "ksa/s": 1e3,
    "msa/s": 1e6,
}
_VALUE = r"(?P<value>\+?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d+)?)(?![:\d]|[-/.,]\d)"
_UNIT_WORD = r"[^\W\d_]+(?:/s)?"
_SETTING = re.compile(
    r"(?<![a-z])(?:(?P<seconds>delta_x|x? ?increment|sample interval)"
    r"|(?P<rate>(?:sampl(?:e|ing)|scan|data)[ _]?(?:rate|freq(?:uency)?)|fs)"
    r"|sampl(?:e|ing)[ _]?(?:time|period|interval)|time[ _]?step|dt|ts)"
    rf" ?(?:[(\[](?P<before>{_UNIT_WORD})[)\]])?[\s:=]+{_VALUE} ?(?P<after>{_UNIT_WORD})?",
    re.IGNORECASE,
)


class Period(NamedTuple):
    """A sample time and its unit."""

    value: float
    unit: str | None  # None if the log does not declare one

    def __str__(self) -> str:
        return f"{self.value:g} {self.unit or '(in the unit of the time column)'}"

    @property
    def seconds(self) -> float | None:
        """The sample time in seconds; None if `unit` is not a known unit of time."""
        unit = parse_time_unit(self.unit)
        return self.value * SECONDS_PER_UNIT[unit] if unit else None


def parse_time_unit(spelling: str | None) -> str | None:
    """Return the key of SECONDS_PER_UNIT for `spelling`, or None if it is not a unit of time."""
    return _UNIT_BY_SPELLING.get((spelling or "").casefold())


def parse_period(text: str) -> Period | None:
    """Parse `text` such as `0.01` (seconds), `10 ms` or `100 Hz`. Return None if it is invalid."""
    match = re.fullmatch(rf"{_VALUE}\s*(?P<unit>{_UNIT_WORD})?", text.strip(), re.IGNORECASE)
    unit = (match and match["unit"]) or "s"
    is_known_unit = parse_time_unit(unit) or unit.casefold() in _HERTZ_PER_UNIT
    return _make_period(match["value"], unit) if match and is_known_unit else None


def find_declared_period(settings: Iterable[str]) -> tuple[Period | None, list[str]]:
    """Return the first sample time in `settings`, such as `Sample rate: 2 kHz`, and a note."""
    for match in filter(None, map(_SETTING.search, settings)):
        default_unit = "hz" if match["rate"] else "s" if match["seconds"] else ""
        units = (match["before"] or "", match["after"] or "")
        unit = next(
            (u for u in units if parse_time_unit(u) or u.casefold() in _HERTZ_PER_UNIT),
            default_unit,
        )
        if period := _make_period(match["value"], unit):
            return period, [f"The setting {match[0].strip()!r} gives a sample time of {period}."]
    return None, []


def _make_period(value_text: str, unit: str) -> Period | None:
    """Return the period for a time or a rate, to 6 digits; None unless positive and finite."""
    value, hertz = float(value_text.replace(",", ".")), _HERTZ_PER_UNIT.get(unit.casefold())
    if hertz and value:
        value, unit = 1 / (value * hertz), "s"
    return Period(float(f"{value:.6g}"), parse_time_unit(unit)) if 0 < value < math.inf else None
