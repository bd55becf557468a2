"""Checks that a signal has the same unit in all logs and in the model. Nothing is converted."""

import re
import unicodedata
from collections.abc import Sequence

from sysid2c.common.names import find_matching_names, strip_unit
from sysid2c.logs.column import Column
from sysid2c.logs.errors import LogError
from sysid2c.logs.log import Log

# The letters whose case distinguishes units: mV and MV, nm and Nm, ms and mS, g and G.
_CASE_SENSITIVE_LETTER = re.compile(
    r"(?<![^\W\d])[mnp](?=(?:[acfghjlmnstvw\u03c9]|hz|pa|[aw]h|nm|ohms?)(?![^\W\d]))"
    r"|(?:(?<![^\W\d])|(?<=\b[mnu\u03bc]))[ghst](?![^\W\d])",
    re.IGNORECASE,
)


def check_unit(log: Log, name: str, unit: str | None, owner: str = "the model") -> None:
    """Raise LogError if the column `name` of `log` has a unit other than `unit`.

    An unknown unit on either side passes. `owner` names the origin of `unit` in the message.
    """
    column = _find_column(log, name) if unit else None
    if unit and column and column.unit and _normalize_unit(column.unit) != _normalize_unit(unit):
        raise LogError(
            f"{log.source} has {column.name!r} in {column.unit}, and {owner} has it in {unit}. "
            "Convert the column, or correct its unit."
        )


def check_same_units(logs: Sequence[Log], names: Sequence[str]) -> None:
    """Raise LogError if a column of `names` differs in unit from the first log that has one."""
    for name in names:
        known_units = [
            (c.unit, log.source) for log in logs if (c := _find_column(log, name)) and c.unit
        ]
        for log in logs if known_units else ():
            check_unit(log, name, *known_units[0])


def _find_column(log: Log, name: str) -> Column | None:
    """Return the only column that matches `name`, or None.

    Unlike `Log.get_column`, this also matches a column whose name has a different unit.
    """
    for variant in (name, strip_unit(name)):
        if matches := find_matching_names(variant, log.names, by_position=False):
            return log.get_column(matches[0]) if len(matches) == 1 else None
    return None


def _normalize_unit(unit: str) -> str:
    """Return `unit` without whitespace, and in lower case wherever case has no meaning."""
    text = "".join(unicodedata.normalize("NFKC", unit).split())
    case_sensitive_indices = {match.start() for match in _CASE_SENSITIVE_LETTER.finditer(text)}
    return "".join(
        c if index in case_sensitive_indices else c.casefold() for index, c in enumerate(text)
    )
