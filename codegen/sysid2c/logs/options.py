"""Validation of the options that resolve ambiguities in a file."""

from dataclasses import dataclass

from sysid2c.logs.errors import LogError
from sysid2c.logs.timing.period import Period, parse_period

WHITESPACE = " "  # the separator value that stands for any run of spaces and tabs
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "comma": ",", "semicolon": ";"}
_DECIMAL_MARK_NAMES = {"point": ".", "comma": ","}


@dataclass
class ReadOptions:
    """The keyword arguments of `read_log`, validated and normalized."""

    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    sheet: str | int | None = None
    time_column: str | int | None = None
    sample_time: str | float | None = None
    date_order: str | None = None
    encoding: str | None = None
    tag_column: str | int | None = None

    def __post_init__(self) -> None:
        if (argument := self.separator) is not None:
            self.separator = _SEPARATOR_NAMES.get(argument.lower(), argument)
            if len(self.separator) != 1 or self.separator in '"\r\n\0':
                raise LogError(f"--separator takes one character, tab or space; got {argument!r}.")
        if (argument := self.decimal) is not None:
            self.decimal = _DECIMAL_MARK_NAMES.get(argument.lower(), argument)
            if self.decimal not in _DECIMAL_MARK_NAMES.values():
                raise LogError(f"--decimal takes point or comma; got {argument!r}.")
        if self.header_line is not None and self.header_line < 0:
            raise LogError(
                "--header-line takes a line number from 1, or 0 for no header; "
                f"got {self.header_line}."
            )
        if (argument := self.date_order) is not None:
            self.date_order = argument.lower()
            if self.date_order not in ("dmy", "mdy", "ymd"):
                raise LogError(f"--date-order takes dmy, mdy or ymd; got {argument!r}.")
        if self.sample_time is not None and not self.period:
            raise LogError(
                "--sample-time takes a time or a rate above zero, such as 0.01, 10ms or 100Hz; "
                f"got {self.sample_time!r}."
            )

    @property
    def period(self) -> Period | None:
        """The parsed `sample_time`; None if it is absent or invalid."""
        return None if self.sample_time is None else parse_period(str(self.sample_time))
