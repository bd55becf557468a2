"""The options of every command that reads a log."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import sysid2c
from sysid2c.cli.options import LOG_FORMAT, add_option_group
from sysid2c.cli.progress import show_progress


class LogReader(NamedTuple):
    """Reads logs with the format options of the command line."""

    keywords: dict[str, Any]  # for `read_log`; only those that the user gave

    def read(self, path: Path) -> sysid2c.Log:
        """Read the log at `path`, as a phase of the command."""
        with show_progress(f"Reading {path}"):
            return sysid2c.read_log(path, **self.keywords)


def _build_log_reader(
    separator: Annotated[
        str | None,
        LOG_FORMAT.declare_option("CHAR", "The field separator: a character, tab or space."),
    ] = None,
    decimal: Annotated[
        str | None, LOG_FORMAT.declare_option("point|comma", "The decimal mark.")
    ] = None,
    header_line: Annotated[
        int | None, LOG_FORMAT.declare_option("N", "The line with the column names; 0 for none.")
    ] = None,
    sheet: Annotated[
        str | None,
        LOG_FORMAT.declare_option(
            "NAME", "A workbook's sheet, or a data file's variable or group."
        ),
    ] = None,
    time_column: Annotated[
        str | None, LOG_FORMAT.declare_option("COL", "The time column, or none.")
    ] = None,
    sample_time: Annotated[
        str | None,
        LOG_FORMAT.declare_option("TIME", "Such as 0.01, 10ms or 100Hz. Overrides a time column."),
    ] = None,
    date_order: Annotated[
        str | None, LOG_FORMAT.declare_option("dmy|mdy|ymd", "How to read a date like 01/02/03.")
    ] = None,
    encoding: Annotated[
        str | None,
        LOG_FORMAT.declare_option("NAME", "The text encoding if not UTF-8: cp1252, utf-16, ..."),
    ] = None,
    tag_column: Annotated[
        str | None,
        LOG_FORMAT.declare_option("COL", "The column that names each row's signal, or none."),
    ] = None,
) -> LogReader:
    keywords = {
        "separator": separator,
        "decimal": decimal,
        "header_line": header_line,
        "sheet": sheet,
        "time_column": time_column,
        "sample_time": sample_time,
        "date_order": date_order,
        "encoding": encoding,
        "tag_column": tag_column,
    }
    return LogReader({name: value for name, value in keywords.items() if value is not None})


# Decorates a command that has the parameter `reader: LogReader`.
add_log_options = add_option_group("reader", _build_log_reader)
