"""Regular expressions for cell values, valid in both `re` and Polars, and cell classification."""

import re
from enum import Enum, auto
from functools import lru_cache

MISSING_VALUES = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-")
BOOLEAN_VALUES = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}
GROUP_SEPARATORS = "'\u2019\u00a0\u2009\u202f"  # between thousands, whatever the decimal mark
SPACE = "[ \u00a0\u2009\u202f]"
EXPONENT = r"(?:(?:[eE][-+]?|D[-+])\d+)?"  # Fortran writes D
HEX = "0[xX][0-9A-Fa-f]+"
NUMBER = rf"(?:{HEX}|[-+\u2212]?(?:\d+(?:[.,{GROUP_SEPARATORS}]\d+)*\.?|[.,]\d+){EXPONENT})"
NOT_FINITE = r"(?i:[-+]?(?:inf(?:inity)?|nan))"
_UNIT_LETTERS = "A-Za-z\u00b0\u00b5\u03bc\u03a9\u2126\u2103\u2109%\u2030\ufffd"
UNIT = rf"[{_UNIT_LETTERS}][{_UNIT_LETTERS}/*\u00b7\u00b2\u00b3]{{0,9}}(?:\^-?\d|/s2)?"

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?\.?[- /]?{_MONTH}[- /]?(?:\d{{4}}|\d\d)|{_MONTH} +\d\d?,? \d{{4}})"
)
WEEKDAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? "
ZONE = r"(?:Z|UTC|GMT|[-+]\d\d:?\d\d)"


def build_timestamp_pattern(fraction: str) -> str:
    """Return a pattern for a date, a time of day or both; `fraction` matches fractional seconds."""
    clock = rf"\d{{1,4}}:\d\d?(?::\d\d?)?(?:{fraction})?(?: ?[AaPp][Mm]\b)?"
    ctime = rf"{WEEKDAY}{_MONTH} +\d\d? {clock} (?:[A-Z]{{3,4}} )?\d{{4}}"
    packed = rf"\d{{8}}[T_]\d{{6}}(?:{fraction})?Z?"
    dated = rf"(?:{WEEKDAY})?{DATE}(?:(?:T|_|,? +){clock}(?: ?{ZONE})?)?"
    return f"(?:{ctime}|{packed}|{dated}|{clock})"


TIMESTAMP = build_timestamp_pattern(r"[.,:]\d+")
VALUE_CELL = (
    rf"^(?:{NUMBER}(?:{SPACE}?{UNIT})?|{TIMESTAMP}|{NOT_FINITE}|(?i:{'|'.join(BOOLEAN_VALUES)}))$"
)
COMMENT = r"^(?:#(?:$|[^A-Z\d]|[A-Z][a-z])|//|%)"  # but not #N/A or #12


class CellKind(Enum):
    """The kind of content in a cell."""

    EMPTY = auto()
    NUMBER = auto()
    QUANTITY = auto()  # a number with its unit
    TIMESTAMP = auto()
    BOOLEAN = auto()
    WORD = auto()


_KIND_PATTERNS = (
    (
        CellKind.TIMESTAMP,
        re.compile(DATE),
    ),  # first, because 25.03.2024 also matches a grouped number
    (CellKind.NUMBER, re.compile(rf"{NUMBER}|{NOT_FINITE}")),
    (CellKind.BOOLEAN, re.compile("|".join(BOOLEAN_VALUES), re.IGNORECASE)),
    (CellKind.TIMESTAMP, re.compile(TIMESTAMP)),
    (CellKind.QUANTITY, re.compile(rf"{NUMBER}{SPACE}?{UNIT}")),
)
VALUE_KINDS = (CellKind.NUMBER, CellKind.QUANTITY, CellKind.TIMESTAMP, CellKind.BOOLEAN)


@lru_cache(maxsize=4096)
def classify_cell(cell: str) -> CellKind:
    """Return the kind of the stripped text `cell`."""
    if cell.lower() in MISSING_VALUES:
        return CellKind.EMPTY
    if len(cell) > 400:
        return CellKind.WORD
    return next(
        (kind for kind, pattern in _KIND_PATTERNS if pattern.fullmatch(cell)), CellKind.WORD
    )
