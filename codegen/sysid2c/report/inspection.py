"""Inspect a log before fitting: its columns, timing and problems, as text or as JSON data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sysid2c.logs.column import Column
from sysid2c.logs.diagnostics import find_problems
from sysid2c.logs.log import Log
from sysid2c.logs.sources import LogLike, to_log
from sysid2c.logs.timing.time_column import get_time_unit, is_time_or_counter
from sysid2c.report.text import format_single_line, format_table

_VALUE_KEYS = ("first", "last", "min", "max")


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect`. Print it to see a table of the columns, then notes and problems.

    Attributes
    ----------
    log : Log
        The log as it was read, before any resampling.
    problems : tuple of str
        A sentence for each problem that could harm a fit.
    """

    log: Log
    problems: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Return the columns, timing, notes and problems as plain data for JSON."""
        timebase = self.log.timebase
        return {
            "source": self.log.source,
            "rows": len(self.log),
            "columns": [_summarize_column(c, timebase.column_name) for c in self.log.columns],
            "time_column": timebase.column_name,
            "sample_time": timebase.period.value if timebase.period else None,
            "time_unit": timebase.period.unit if timebase.period else None,
            "even": timebase.is_uniform,
            "jitter": timebase.jitter,
            "gaps": [row + 1 for row in timebase.gaps],
            "notes": list(self.log.notes),
            "problems": list(self.problems),
        }

    def __str__(self) -> str:
        rows = [["#", "column", "unit", "holds", *_VALUE_KEYS, "missing"]]
        for number, column in enumerate(self.summary()["columns"], 1):
            values = [_format_value(column[key]) for key in _VALUE_KEYS]
            if column["holds"] == "time":  # dates are wide, and first and last give the range
                values[2:] = "", ""
            labels = [str(number), column["name"], column["unit"] or "", column["holds"]]
            rows.append([*labels, *values, str(column["missing"] or "")])
        if period := self.log.timebase.period:
            timing = f"a sample every {period}"
        else:
            timing = "no sample time (--time-column or --sample-time gives one)"
        lines = [f"{self.log.source}: {len(self.log):,} rows, {timing}", ""]
        lines += [line.rstrip() for line in format_table(rows, text_columns=4)]
        for title, sentences in (("Notes", self.log.notes), ("Problems", self.problems)):
            if sentences:
                lines += ["", f"{title}:", *(f"- {sentence}" for sentence in sentences)]
        if not self.problems:
            lines += ["", "No problems found."]
        return "\n".join(map(format_single_line, lines))


def inspect(data: LogLike) -> Inspection:
    """Show what a log contains, before any resampling, and what is wrong with it.

    Parameters
    ----------
    data : path, Log, dict, data frame or array
        One log.

    Returns
    -------
    Inspection
        The log and its problems. Print it, or call its `summary` for plain data.

    Raises
    ------
    LogError
        If `data` cannot be read as a log.
    """
    log = to_log(data)
    return Inspection(log, tuple(find_problems(log)))


def _summarize_column(column: Column, time_column: str | None) -> dict[str, Any]:
    """Return the name, unit, content type, range and missing count of `column` as plain data."""
    finite = column.values[np.isfinite(column.values)]
    extremes = (finite.min(), finite.max()) if len(finite) else (math.nan, math.nan)
    values = (column.values[0], column.values[-1], *extremes)
    if column.name == time_column or column.timestamp_kind:
        content = "time"
    elif not column.is_numeric:
        content = "text"
    else:
        content = "count" if is_time_or_counter(column) else "numbers"
    is_elapsed_time = column.name == time_column and not column.timestamp_kind
    return {
        "name": column.name,
        "unit": column.unit or (get_time_unit(column) if is_elapsed_time else None),
        "holds": content,
        **{
            key: _to_json_value(float(value), column)
            for key, value in zip(_VALUE_KEYS, values, strict=True)
        },
        "missing": len(column.values) - len(finite) if column.is_numeric else None,
    }


def _to_json_value(value: float, column: Column) -> float | str | None:
    """Convert a `value` of `column` for JSON: NaN to None, and infinities and times to text."""
    if not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if not column.timestamp_kind:
        return value
    if column.timestamp_kind == "date":
        text = str(np.datetime64(round(value * 1e6), "us"))
    else:
        minutes, seconds = divmod(round(value, 6), 60)
        text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return text.rstrip("0").removesuffix(".")


def _format_value(value: float | str | None) -> str:
    """Format a result of `_to_json_value` for a table cell."""
    return f"{value:.13g}" if isinstance(value, float) else value or ""
