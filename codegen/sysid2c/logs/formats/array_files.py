"""The readers of MAT-files up to version 7, NumPy files and Parquet files."""

import io
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from sysid2c.common.names import format_names
from sysid2c.logs.errors import LogError, translate_reader_errors
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.text.cells import RawColumn
from sysid2c.logs.text.table import PADDING, build_log_from_columns
from sysid2c.logs.tree.conversion import build_log_from_tree
from sysid2c.logs.tree.variables import Variable, stack_records


def read_mat(file: BinaryIO, source: str, options: ReadOptions) -> Log:
    """Return the largest table in `file`, a MAT-file of version 4 to 7.

    `source` names the file in messages, and `options` may pick a variable.
    """
    worker = Path(__file__).with_name("mat_worker.py")
    command = [sys.executable, "-P", str(worker), str(Limit.ROWS.maximum), str(Limit.BYTES.maximum)]
    result = subprocess.run(command, input=file.read(), capture_output=True, check=False)
    if result.returncode:
        cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise LogError(f"Cannot read {source} as a MAT-file: {cause or 'it is damaged'}.")
    root = Variable()
    for name, array in np.load(io.BytesIO(result.stdout), allow_pickle=False).items():
        root.add_member(name[1:].split("."), Variable.from_array(array))
    return build_log_from_tree(stack_records(root), source, options)


def read_numpy(file: BinaryIO, source: str, options: ReadOptions) -> Log:
    """Return the largest table in `file`, which is a .npy or a .npz.

    `source` names the file in messages, and `options` may pick an array.
    """
    with translate_reader_errors(source, "NumPy arrays"):
        loaded = np.load(file, allow_pickle=False)
        arrays = {"col": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    members = {name: Variable.from_array(array) for name, array in arrays.items()}
    return build_log_from_tree(Variable(members=members), source, options)


def read_parquet(file: BinaryIO, source: str, options: ReadOptions) -> Log:
    """Return the scalar columns of the Parquet `file`, which `source` names in messages."""
    with translate_reader_errors(source, "Parquet"):
        scan = pl.scan_parquet(file.read())
        check_limit(source, len(scan.collect_schema()), Limit.COLUMNS)
        check_limit(source, scan.select(pl.len()).collect().item(), Limit.ROWS)
        frame = scan.collect()
        scalar_columns = [
            column
            for column in frame
            if not (column.dtype.is_nested() or column.dtype == pl.Binary)
        ]
        raw_columns = [
            RawColumn(
                column.name,
                _convert_parquet_column(column),
                "s" if column.dtype == pl.Duration else None,
                is_binary=True,
            )
            for column in scalar_columns
        ]
    skipped_names = [
        name for name in frame.columns if name not in {raw.name for raw in raw_columns}
    ]
    notes = (
        [f"Columns of lists or bytes, left out: {format_names(skipped_names)}."]
        if skipped_names
        else []
    )
    return build_log_from_columns(
        raw_columns, pl.int_range(1, len(frame) + 1, eager=True), source, options, notes
    )


def _convert_parquet_column(column: pl.Series) -> pl.Series:
    """Return `column` as floats, with durations in seconds, or else as stripped text."""
    if column.dtype == pl.Duration:
        return column.dt.total_nanoseconds() / 1e9
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float64)
    text = column.dt.to_string() if column.dtype.is_temporal() else column.cast(pl.String)
    return text.str.strip_chars(PADDING).replace("", None)
