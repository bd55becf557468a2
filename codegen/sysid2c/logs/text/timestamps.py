"""Parsing of dates and times of day to seconds."""

import re
from contextlib import suppress
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from sysid2c.common.arrays import FloatArray
from sysid2c.logs.text.patterns import DATE, WEEKDAY, ZONE

_TIMESTAMP_FIELDS = (
    rf"^(?P<date>{DATE})?(?:T|_|,? +)?"
    r"(?:(?P<a>\d+):(?P<b>[0-5]?\d)(?::(?P<c>[0-6]?\d))?(?:[.,:](?P<fraction>\d+))?"
    rf" ?(?P<half>[AaPp][Mm])? ?(?P<zone>{ZONE})?)?$"
)
_NORMALIZATIONS = {
    f"^{WEEKDAY}": "",
    r"^(\pL+) +(\d+) (\d+:\S+) (?:\pL+ )?(\d{4})$": "$2 $1 $4 $3",  # C's ctime
    r"^(\d{4})(\d\d)(\d\d)[T_](\d\d)(\d\d)(\d\d)": "$1-$2-$3 $4:$5:$6",
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d+)?(Z?)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class Timestamps(NamedTuple):
    """A column of parsed dates or times of day."""

    seconds: FloatArray  # NaN where a cell is not a timestamp
    kind: Literal["date", "clock"]
    note: str | None = None  # set if the date order is ambiguous


def parse_timestamps(cells: pl.Series, date_order: str | None) -> Timestamps:
    """Parse `cells` to seconds since 1970, or since midnight if they have no dates.

    `date_order` is "dmy", "mdy" or "ymd", or None to detect it. A time with no zone is treated as
    UTC, so the result does not depend on the local time zone.
    """
    if iso := _ISO.fullmatch(cells[0] or ""):
        iso_format = f"%Y-%m-%d{iso[1]}%H:%M:%S%.f{iso[3]}"
        datetimes = cells.str.to_datetime(iso_format, time_unit="us", strict=False, cache=False)
        if datetimes.null_count() == cells.null_count():
            return Timestamps(datetimes.cast(pl.Int64).to_numpy() / 1e6, "date")
    for pattern, replacement in _NORMALIZATIONS.items():
        cells = cells.str.replace(pattern, replacement)
    fields = cells.str.extract_groups(_TIMESTAMP_FIELDS).struct.unnest()
    clock_seconds = _compute_clock_seconds(fields)
    if not fields["date"].count():
        return Timestamps(clock_seconds, "clock")
    date_texts = fields["date"].drop_nulls().unique(maintain_order=True).to_list()
    seconds_by_order = {}
    for order in [date_order] if date_order else _DATE_ORDERS:
        days = [_parse_date(text, order) for text in date_texts]
        day_numbers = fields["date"].replace_strict(
            date_texts, days, default=None, return_dtype=pl.Float64
        )
        seconds_by_order[order] = 86400 * day_numbers.to_numpy() + np.nan_to_num(clock_seconds)
    # The correct order parses every date, and does not jump by a month at midnight.
    best_order = min(
        seconds_by_order,
        key=lambda o: (
            np.isnan(seconds_by_order[o]).sum(),
            o == "ymd",
            _compute_total_variation(seconds_by_order[o]),
        ),
    )
    alternative = seconds_by_order.get(
        "mdy" if best_order == "dmy" else "dmy", seconds_by_order[best_order]
    )
    note = None
    if np.isnan(alternative).sum() == np.isnan(seconds_by_order[best_order]).sum() and np.nansum(
        abs(alternative - seconds_by_order[best_order])
    ):
        note = (
            f"Dates such as {date_texts[0]!r} could have the day or the month first, and are read "
            f"{_DATE_ORDERS[best_order]}. --date-order selects the order."
        )
    return Timestamps(seconds_by_order[best_order], "date", note)


def _compute_clock_seconds(fields: pl.DataFrame) -> FloatArray:
    """Return the UTC seconds since midnight for the captured groups of _TIMESTAMP_FIELDS."""
    a, b, c = (pl.col(name).cast(pl.Float64, strict=False) for name in "abc")
    fraction = ("0." + pl.col("fraction")).cast(pl.Float64, strict=False)
    meridiem = pl.col("half").str.to_lowercase()
    hours = pl.when(meridiem.is_null()).then(a).otherwise(a % 12 + 12 * (meridiem == "pm"))
    seconds = (
        pl.when(c.is_null() & fraction.is_not_null())
        .then(60 * a + b)  # 12:30.5 is minutes and seconds
        .otherwise(3600 * hours + 60 * b + c.fill_null(0))
    )
    zone = pl.col("zone").str.replace(":", "").cast(pl.Int32, strict=False).fill_null(0)
    offset = zone.sign() * (zone.abs() // 100 * 3600 + zone.abs() % 100 * 60)
    return fields.select(seconds + fraction.fill_null(0) - offset).to_series().to_numpy()


def _parse_date(text: str, order: str) -> float | None:
    """Return the days since 1970 of the date `text` in the field `order`, or None if invalid."""
    words = re.findall(r"\d+|[a-z]+", text.lower())
    if len(words[0]) == 4 and words[0].isdigit():
        order = "ymd"
    elif not all(map(str.isdigit, words)):
        order = "dmy" if words[0].isdigit() else "mdy"
    with suppress(ValueError):
        fields = dict(zip(order, words, strict=True))
        month = int(fields["m"]) if fields["m"].isdigit() else _MONTHS.index(fields["m"][:3]) + 1
        year = int(fields["y"])
        year += 0 if year > 99 else 2000 if year < 70 else 1900
        return float((date(year, month, int(fields["d"])) - date(1970, 1, 1)).days)
    return None


def _compute_total_variation(seconds: FloatArray) -> float:
    """Return the sum of the absolute steps of `seconds`, ignoring NaN."""
    return float(np.nansum(np.abs(np.diff(seconds))))
