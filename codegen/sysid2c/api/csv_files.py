"""Writing numeric columns as a CSV file."""

from collections.abc import Mapping
from pathlib import Path

lazy import polars as pl

from sysid2c.api.types import FilePath
from sysid2c.common.arrays import NumberArray
from sysid2c.common.atomic_write import write_files


def write_csv(path: FilePath, columns: Mapping[str, NumberArray]) -> None:
    """Write `columns` to `path` atomically, with an empty field for NaN.

    Callers must prefix a name that comes from the user, or a spreadsheet may read it as a formula.
    """
    # A spreadsheet may also split fields at these characters.
    needs_quotes = any(separator in name for name in columns for separator in ";\t")
    frame = pl.DataFrame(columns, nan_to_null=True)
    text = frame.write_csv(quote_style="non_numeric" if needs_quotes else "necessary")
    write_files({Path(path): text})
