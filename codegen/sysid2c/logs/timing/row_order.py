"""The permutation that puts a log's rows in chronological order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sysid2c.common.arrays import FloatArray, IndexArray
from sysid2c.logs.column import Column, make_default_name
from sysid2c.logs.timing.period import parse_time_unit
from sysid2c.logs.timing.time_column import (
    find_time_trend,
    has_timer_steps,
    is_countdown_name,
    is_counter_name,
    is_ramp,
    is_record_id_name,
    is_steady,
    is_time_or_counter,
    is_unambiguous_time,
    may_be_time,
    unwrap_timer,
)
from sysid2c.logs.timing.timebase import add_dates, get_continuous_times, is_date_only

_MIN_ROWS_TO_SORT = 8
_MAX_TIE_FRACTION = 0.02
_SPLITS_PER_DESCENT = 3  # adjacent pairs that moving one row or block can separate
_KEEP_ORDER_HINT = "To keep their order, give --time-column none."


class RowOrder(NamedTuple):
    """The permutation that sorts a log's rows chronologically, and notes on it."""

    indices: IndexArray | None = None  # the file's rows, oldest first; None keeps the file's order
    notes: tuple[str, ...] = ()
    is_reversal: bool = False
    is_ambiguous: bool = False  # the rows are out of order and cannot be sorted; see `notes`


def find_row_order(columns: Sequence[Column]) -> RowOrder:
    """Return the chronological order of the rows, by their time or else by a row counter."""
    time, is_descending = find_time_trend(columns)
    has_clock = any(column.timestamp_kind == "clock" for column in columns)
    if time and not (has_clock and is_date_only(time)):
        return _order_by_trend(time, columns, is_descending)

    time_candidates = [column for column in columns if may_be_time(column)]
    time_candidates = [
        column for column in time_candidates if not (has_clock and is_date_only(column))
    ]
    unnamed = [c for index, c in enumerate(columns) if c.name == make_default_name(index)]
    counters = [c for c in columns if is_counter_name(c.name)] + list(
        filter(is_time_or_counter, unnamed)
    )
    for column in time_candidates:
        if order := _order_by_sorting(column, columns):
            return order
    for column in counters:
        if _is_rising_counter(column.reverse_rows()):
            return _order_by_trend(column.reverse_rows(), columns, is_descending=True)
    for column in counters:
        if order := _order_by_sorting(column, columns):
            return order
    if time:
        return _order_by_trend(time, columns, is_descending)
    return _describe_unresolved_order(time_candidates, columns)


def _order_by_trend(key: Column, columns: Sequence[Column], is_descending: bool) -> RowOrder:
    """Return the row order for a time or counter `key` that mostly rises.

    With `is_descending`, `key` decreases in the file and is passed with its rows reversed.
    """
    if is_descending:
        columns = [column.reverse_rows() for column in columns]
    indices = None
    if key.timestamp_kind == "clock" or (key.values[1:] < key.values[:-1]).any():
        indices = _argsort_times(get_continuous_times(key, columns)[0], allow_nonuniform=True)
    if indices is not None:
        return _make_sorted_order(key, len(indices) - 1 - indices if is_descending else indices)
    if not is_descending:
        return RowOrder()
    note = f"{key.name!r} falls, so a fit or a run takes the rows in reverse. {_KEEP_ORDER_HINT}"
    return RowOrder(np.arange(len(key.values))[::-1], (note,), is_reversal=True)


def _order_by_sorting(key: Column, columns: Sequence[Column]) -> RowOrder | None:
    """Return the order that sorts `key`; None unless it is a time or a counter out of order."""
    times = add_dates(key, columns)
    descent_count = (times[1:] < times[:-1]).sum()
    if not descent_count or (
        key.unit and not parse_time_unit(key.unit) and not is_unambiguous_time(key)
    ):
        return None
    # A steady decrease is not a shuffle. It may be a signal, such as `T`, so the order is kept.
    if descent_count > 0.95 * (len(times) - 1):
        return None
    known_rows = np.flatnonzero(np.isfinite(times))
    if len(known_rows) < 0.9 * len(times):
        return None
    # A row with no time takes the time of the row above it.
    previous = np.searchsorted(known_rows, np.arange(len(times)), "right") - 1
    times = unwrap_timer(times[known_rows[previous.clip(0)]])[0]
    indices = _argsort_times(times, allow_nonuniform=is_unambiguous_time(key))
    if indices is None or is_countdown_name(key.name):
        return None
    # A duration or a sample's label can be called `time` or `id` too.
    is_certain = key.timestamp_kind or (
        is_unambiguous_time(key) and is_steady(np.diff(times[indices]))
    )
    if not is_certain and _increases_variation(indices, columns):
        return None
    return _make_sorted_order(key, indices)


def _argsort_times(times: FloatArray, allow_nonuniform: bool) -> IndexArray | None:
    """Return the indices of a stable sort of `times`, or None if sorting is not appropriate.

    It is not if they are already sorted, or step back because a timer restarts. `allow_nonuniform`
    also accepts times whose sorted steps are irregular.
    """
    steps = np.diff(times)
    descent_count = int((steps < 0).sum())
    if not descent_count or len(times) < _MIN_ROWS_TO_SORT or np.isnan(steps).any():
        return None
    indices = np.argsort(times, kind="stable")
    sorted_steps = np.diff(times[indices])
    # Sorting interleaves runs that overlap in time, which separates most of their adjacent rows.
    rank_steps = np.diff(np.argsort(indices))
    interleaves = (rank_steps > 1).sum() > _SPLITS_PER_DESCENT * descent_count
    tie_count = int((sorted_steps == 0).sum())
    if np.median(steps) > 0 and is_steady(steps):
        # Sorting does not repair a corrupt time or a clock adjustment.
        is_sortable = not interleaves and _count_irregular_steps(
            sorted_steps
        ) < _count_irregular_steps(steps)
    elif np.median(sorted_steps) > 0 and is_steady(sorted_steps):
        is_sortable = tie_count <= _MAX_TIE_FRACTION * len(steps) or not interleaves
    else:
        adds_ties = tie_count > (steps == 0).sum() + min(
            descent_count * 2, _MAX_TIE_FRACTION * len(steps)
        )
        is_sortable = allow_nonuniform and not interleaves and not adds_ties
    return indices if is_sortable else None


def _count_irregular_steps(steps: FloatArray) -> int:
    """Return the number of `steps` that differ from their median by over 40%."""
    median = np.median(steps)
    return int((np.abs(steps - median) > 0.4 * median).sum())


def _is_rising_counter(column: Column) -> bool:
    """Return whether `column` is an increasing record ID, tick count or row counter.

    An ID may skip values, and ticks must have a timer's steps. Names such as `n` or `count` also
    suit a signal, so they must rise by 1. Negative values indicate an encoder that runs backwards.
    """
    steps = np.diff(unwrap_timer(column.values)[0])
    if len(steps) < 4 or np.any(steps != steps.round()) or np.mean(steps > 0) < 0.95:
        return False
    if (column.unit and not parse_time_unit(column.unit)) or is_countdown_name(column.name):
        return False
    if is_record_id_name(column.name):
        return True
    is_timer = "tick" in column.name.lower() or not is_counter_name(column.name)
    has_counter_steps = has_timer_steps(steps) and (is_timer or np.median(steps) == 1)
    return bool(has_counter_steps and column.values.min() >= 0)


def _compute_variation_ratios(indices: IndexArray, columns: Sequence[Column]) -> FloatArray:
    """Return each signal's total variation in the order `indices`, relative to the file order."""
    signals = [
        c.values for c in columns if c.is_numeric and not (may_be_time(c) or is_time_or_counter(c))
    ]
    with np.errstate(all="ignore"):
        ratios = np.array(
            [np.nansum(abs(np.diff(x[indices]))) / np.nansum(abs(np.diff(x))) for x in signals]
        )
    return ratios[np.isfinite(ratios)]


def _increases_variation(indices: IndexArray, columns: Sequence[Column]) -> bool:
    """Return whether the order `indices` makes some signal much rougher and none much smoother."""
    ratios = _compute_variation_ratios(indices, columns)
    return bool(len(ratios) and ratios.min() > 0.8 and ratios.max() > 1.5)


def _make_sorted_order(key: Column, indices: IndexArray) -> RowOrder:
    """Return the row order `indices`, with a note that the rows are sorted by `key`."""
    note = (
        f"The rows are not in the order of {key.name!r}, so a fit or a run takes them sorted by "
        f"it. {_KEEP_ORDER_HINT}"
    )
    return RowOrder(indices, (note,))


def _describe_unresolved_order(
    time_candidates: Sequence[Column], columns: Sequence[Column]
) -> RowOrder:
    """Return the file order for a log that no column can sort, with a note if it is suspect.

    The result is ambiguous if one of `time_candidates` is shuffled and has repeated values.
    """
    for column in filter(is_unambiguous_time, time_candidates):
        steps = np.diff(column.values)
        is_shuffled = len(steps) >= _MIN_ROWS_TO_SORT and np.mean(steps < 0) > 0.3
        if is_shuffled and not is_countdown_name(column.name):
            ratios = _compute_variation_ratios(np.argsort(column.values, kind="stable"), columns)
            if column.timestamp_kind or (ratios < 0.8).any():
                note = (
                    f"The rows are not in the order of {column.name!r}, and its values repeat, so "
                    f"they cannot be sorted by it. {_KEEP_ORDER_HINT}"
                )
                return RowOrder(notes=(note,), is_ambiguous=True)
    for column in columns:
        is_falling_ramp = column.values[-1] < column.values[0] and is_ramp(column)
        if is_falling_ramp and not is_countdown_name(column.name):
            note = (
                f"{column.name!r} falls at a steady rate, and the rows are used in the order of "
                f"the file. If the newest is first, give --time-column {column.name!r}."
            )
            return RowOrder(notes=(note,))
    return RowOrder()
