"""Detection of footer rows, which hold the results of formulas instead of samples."""

import numpy as np
import polars as pl

from sysid2c.common.arrays import FloatArray
from sysid2c.logs.errors import ignore_overflow
from sysid2c.logs.log import Log
from sysid2c.logs.text.layout import TableLayout

_MAX_FOOTER_ROWS = 5
_TAIL_ROWS = 64  # these rule out totals in most logs, with no pass over the rows
_MIN_JUMP = 2  # times the largest step of the samples above


def count_partial_rows(frame: pl.DataFrame, rows: np.ndarray, layout: TableLayout) -> int:
    """Return how many of the last `rows` of `frame` are partly filled footer rows.

    Such a row leaves cells empty in columns that are filled above it. A sample may lack a cell too,
    so the row must lack its first cell or half of its cells, or follow an empty row. `layout`
    identifies the dense columns.
    """
    if len(rows) < 3 * _MAX_FOOTER_ROWS:
        return 0
    keys = [str(index) for index in layout.dense_kinds if index in layout.names]
    body = frame.select(keys).slice(rows[0], rows[-_MAX_FOOTER_ROWS - 1] - rows[0] + 1)
    allowed_nulls = len(body) - (len(rows) - _MAX_FOOTER_ROWS) + len(rows) // 100
    keys = [key for key in keys if body[key].null_count() <= allowed_nulls]
    if len(keys) < 2:
        return 0
    tail = frame[rows[-_MAX_FOOTER_ROWS - 2 :]]
    is_filled = tail.select(pl.col(keys).is_not_null()).to_numpy()
    count = int(np.cumprod(~is_filled.all(axis=1)[::-1]).sum())
    if not 0 < count <= _MAX_FOOTER_ROWS:
        return 0
    line_steps = np.diff(tail["line"].to_numpy())
    is_footer = ~is_filled[:, 0] | (2 * is_filled.sum(axis=1) <= len(keys))
    is_footer[1:] |= line_steps > line_steps.min()
    return int(np.cumsum(is_footer[-count:]).astype(bool).sum())


@ignore_overflow
def count_total_rows(log: Log) -> int:
    """Count the last rows of `log` in which every cell is its column's sum or mean."""
    columns = [column.values for column in log.columns if column.is_numeric]
    if len(log) < 3 * _MAX_FOOTER_ROWS or not columns:
        return 0
    steps = np.nan_to_num(np.abs(np.diff([values[-_TAIL_ROWS:] for values in columns])))
    thresholds = _MIN_JUMP * steps[:, :-_MAX_FOOTER_ROWS].max(axis=1)
    for count in range(_MAX_FOOTER_ROWS, 0, -1):
        follows_blank_line = len(log) - count in log.interruption_rows[-_MAX_FOOTER_ROWS:]
        if (follows_blank_line or (steps[:, -count] > thresholds).any()) and all(
            _are_aggregates(values[-count:], values[:-count]) for values in columns
        ):
            return count
    return 0


def _are_aggregates(cells: FloatArray, samples: FloatArray) -> bool:
    """Return whether each of `cells` is empty, or the rounded sum or mean of `samples`."""
    cells, samples = cells[~np.isnan(cells)], samples[~np.isnan(samples)]
    if not len(samples):
        return not len(cells)
    tolerance = 0.01 * samples.std()
    is_sum = np.isclose(cells, samples.sum(), rtol=1e-3, atol=tolerance)
    return bool((is_sum | np.isclose(cells, samples.mean(), rtol=1e-9, atol=tolerance)).all())
