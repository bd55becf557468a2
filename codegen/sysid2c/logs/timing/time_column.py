"""Detection of time columns and row counters from their names and values."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.common.names import get_unit, strip_unit
from sysid2c.logs.column import Column
from sysid2c.logs.timing.period import SECONDS_PER_UNIT, parse_time_unit

# The final s of `ts` and `times` is part of the name, not a unit.
_TIME_NAME = re.compile(
    r"(ts|t|(elapsed[ _]?|unix[ _]?|run[ _]?|up)?time([ _]?stamp)?s?|elapsed|epoch|zeit)"
    r"( ?[_/]? ?(?P<unit>s|sec|secs|seconds|ms|us|µs|ns|min|minutes|h|hours))?"
    r"|(?P<bare>sec|secs|second|seconds|ms|millis|us|micros|minutes|hours)"
)
_TIME_WORD = re.compile(
    r"(?<![a-z])(time(r|stamp)?|date(time)?|stamp|clock|[a-z]+ed[ _]?at|millis|micros"
    r"|temps|tiempo|tempo|day fraction)(?![a-z])"
)
_COUNTDOWN = re.compile(r"remain|left|until|countdown|(?<![a-z])to(?![a-z])")
_COUNTER_NAME = re.compile(
    r"(k|n|i|#|no|nr|id|idx|index|row|sample|step|tick|seq|frame|count|cycle|unnamed: 0)s?"
    r"([ _]?(no|number|id|count))?\.?"
)
# The last word of a name, as in `entry_id` or `loopIteration`.
_RECORD_ID_WORDS = frozenset(
    ("#", "id", "idx", "index", "no", "nr", "num", "number", "seq", "sequence", "row", "record")
)
_COUNTER_WORDS = _RECORD_ID_WORDS | {"tick", "ticks", "counter", "iteration", "frame", "packet"}
_HEAD_ROWS = 16  # most signals fail a test on these, which avoids a pass over the column
# Values at which timers overflow: a power of two or ten, or one minute, hour or day.
_TIMER_MODULI = sorted(
    {2.0**bits / scale for bits in (8, 10, 12, 15, 16, 24, 30, 31, 32) for scale in (1, 1e3, 1e6)}
    | {
        span * scale
        for span in (1.0, 10.0, 60.0, 100.0, 3600.0, 86400.0)
        for scale in (1, 1e3, 1e6)
    }
)
_COMMON_STEPS_SECONDS = (0.1, 0.2, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900)
_MIN_UNIX_TIME = {
    "s": 1e9,
    "ms": 1e12,
    "us": 1e15,
    "ns": 1e18,
}  # the year 2001; 4 times that is 2096


def is_time_or_counter(column: Column) -> bool:
    """Return whether `column` is a time, a row counter or an ID, in any row order.

    Such a column is not selected as a model input.
    """
    if is_unambiguous_time(column) or _rank_time_column(column) is not None:
        return True
    if (
        may_be_time(column)
        and _may_be_reversed_time(column)
        and _rank_time_column(column.reverse_rows()) is not None
    ):
        return True
    return _is_named_counter(column) or is_ramp(column) or _is_permuted_index(column.values)


def _is_named_counter(column: Column) -> bool:
    """Return whether both the name and the values of `column` indicate a counter or an ID.

    The name alone is not enough, because `i`, `id`, `n` and `step` also name signals.
    """
    if not is_counter_name(column.name):
        return False
    values = column.values[np.abs(column.values) < 1e100]
    if len(values) < 3 or np.any(values % 1):
        return False
    if (
        _get_last_word(column.name) == "id"
        and len(_normalize_name(column.name)) > 2
        and not column.unit
    ):
        return True
    if np.count_nonzero(np.diff(values)) < 2:  # a step input
        return False
    if is_record_id_name(column.name) and len(np.unique(values)) == len(values):
        return True
    return _rises_like_time(column) or (not column.unit and _rises_like_time(column.reverse_rows()))


def is_ramp(column: Column) -> bool:
    """Return whether `column` is linear in the row index, apart from timer jitter and pauses."""
    head = column.values[:_HEAD_ROWS]
    rises, falls = (head[1:] > head[:-1]).all(), (head[1:] < head[:-1]).all()
    has_other_unit = bool(column.unit and not parse_time_unit(column.unit))
    if not rises and (not falls or has_other_unit):
        return False
    steps = _compute_steps(column.values) * (1 if rises else -1)
    if len(steps) < 2 or steps.min() <= 0:
        return False
    is_exact = bool(np.ptp(steps) <= 1e-3 * steps[0])
    return is_exact or (len(steps) >= _HEAD_ROWS and not has_other_unit and has_timer_steps(steps))


def _is_permuted_index(values: FloatArray) -> bool:
    """Return whether `values` are a permutation of consecutive integers.

    An example is the row numbers of an export whose rows were then sorted by time.
    """
    head = set(values[:_HEAD_ROWS].tolist())
    if len(head) < _HEAD_ROWS or not all(value.is_integer() for value in head):
        return False
    return bool(values.max() == values.min() + len(values) - 1 and np.diff(np.sort(values)).all())


def find_time_column(columns: Sequence[Column]) -> Column | None:
    """Return the most likely rising time column among `columns`, or None."""
    ranks = [
        (_rank_time_column(column), index)
        for index, column in enumerate(columns)
        if may_be_time(column)
    ]
    candidates = [(rank, index) for rank, index in ranks if rank is not None]
    return columns[min(candidates)[1]] if candidates else None


def find_time_trend(columns: Sequence[Column]) -> tuple[Column | None, bool]:
    """Return the time column among `columns`, and whether it decreases.

    A decreasing time column is returned with its rows reversed.
    """
    columns = list(filter(may_be_time, columns))
    if (forward := find_time_column(columns)) is None:
        backward = find_time_column(
            [column.reverse_rows() for column in columns if _may_be_reversed_time(column)]
        )
        return backward, backward is not None
    if forward.is_time and _is_mostly_rising(_compute_steps(unwrap_timer(forward.values[::-1])[0])):
        return forward.reverse_rows(), True
    return forward, False


def may_be_time(column: Column) -> bool:
    """Return whether the name, unit or magnitude of `column` suits a time, whatever its trend."""
    is_hinted = (
        column.is_time or column.timestamp_kind or _suggests_time(column.name, column.declared_unit)
    )
    return bool(is_hinted or _has_unix_range(column))


def is_unambiguous_time(column: Column) -> bool:
    """Return whether `column` is a time whatever its trend, unlike `T` or `dwell time`."""
    if column.is_time or column.timestamp_kind:
        return True
    name = _normalize_name(column.name)
    if is_time_name(name):
        return "time" in name or "zeit" in name or _has_unix_range(column)
    return _has_unix_range(column) and bool(_TIME_WORD.search(name))


def _has_unix_range(column: Column) -> bool:
    """Return whether the first and last values of `column` are plausible Unix times."""
    if not _infer_unix_unit(column.values) or (column.unit and not parse_time_unit(column.unit)):
        return False
    return bool(0.8 < column.values[-1] / column.values[0] < 1.25)  # about ten years


@lru_cache
def _suggests_time(name: str, declared_unit: str | None) -> bool:
    """Return whether a column's `name` or `declared_unit` suggests a time."""
    time_unit = parse_time_unit(declared_unit or get_unit(name))
    return bool(is_time_name(name) or _TIME_WORD.search(_normalize_name(name)) or time_unit)


def _may_be_reversed_time(column: Column) -> bool:
    """Return whether a steady decrease of `column` can mean that the rows are newest first.

    A temperature `T` or a countdown also decreases steadily, in a log that is in order.
    """
    name, time_unit = _normalize_name(column.name), parse_time_unit(column.unit)
    if column.timestamp_kind or _has_unix_range(column):
        return not is_countdown_name(name)
    if not time_unit and (column.unit or _is_temperature_name(column.name)):
        return False
    return bool(is_time_name(name) or (_TIME_WORD.search(name) and not is_countdown_name(name)))


def _is_temperature_name(name: str) -> bool:
    """Return whether `name` is `T` or `Ts`, which may be a temperature as well as a time."""
    return strip_unit(name) in ("T", "Ts")


def is_time_name(name: str) -> bool:
    """Return whether all of `name` denotes a time, as `t`, `time_ms` or `millis` does."""
    return bool(_TIME_NAME.fullmatch(_normalize_name(name)))


def is_countdown_name(name: str) -> bool:
    """Return whether `name` denotes a remaining time or count, as `time left` does."""
    return bool(_COUNTDOWN.search(_normalize_name(name)))


@lru_cache
def is_counter_name(name: str) -> bool:
    """Return whether `name` could denote a row counter, as `n`, `tick` or `entry_id` does."""
    return (
        bool(_COUNTER_NAME.fullmatch(_normalize_name(name)))
        or _get_last_word(name) in _COUNTER_WORDS
    )


def is_record_id_name(name: str) -> bool:
    """Return whether the last word of `name` denotes a record number, as in `packet_seq`."""
    return _get_last_word(name) in _RECORD_ID_WORDS


def _get_last_word(name: str) -> str:
    """Return the last word of `name` that is not a time unit, in lower case."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+|#", strip_unit(name))
    words = [word for word in words if not parse_time_unit(word)]  # as in `ticks_ms`
    return str(words[-1]).lower() if words else ""


def looks_like_timer(column: Column) -> bool:
    """Return whether `column` looks like a time and has the integer steps of a timer.

    This is stricter than `looks_like_time`, for positions where a signal is more likely than a
    time.
    """
    if (
        column.timestamp_kind
        or np.any(_compute_steps(column.values) % 1)
        or not looks_like_time(column)
    ):
        return False
    return has_timer_steps(_compute_steps(column.values))


def has_timer_steps(steps: FloatArray) -> bool:
    """Return whether most `steps` are equal, apart from uncorrelated jitter."""
    if len(steps) < 2 or not is_steady(steps):
        return False
    median = np.median(steps)
    steps = steps[np.abs(steps - median) <= 0.5 * median]
    # A position rises steadily too, but its speed drifts, and a timer's jitter does not.
    jitter = steps - steps.mean()
    is_exact = np.ptp(steps) <= 1e-3 * median
    return bool(is_exact or jitter[1:] @ jitter[:-1] <= 0.3 * (jitter @ jitter))


def looks_like_unordered_time(column: Column) -> bool:
    """Return whether the unnamed first `column` is a time that is reversed or shuffled."""
    backward = column.reverse_rows()
    if looks_like_time(backward):
        is_absolute = column.timestamp_kind or _has_unix_range(column)
        return bool(
            is_absolute or has_timer_steps(_compute_steps(unwrap_timer(backward.values)[0]))
        )
    if len(set(column.values[:_HEAD_ROWS].tolist())) < _HEAD_ROWS or column.unit:
        return False
    steps = _compute_steps(np.sort(column.values))
    return has_timer_steps(steps) and bool(steps.all() and (steps != 1).any())


def looks_like_time(column: Column) -> bool:
    """Return whether the values of the unnamed `column` look like a time.

    They must be rising timestamps or Unix times, or numbers that rise steadily by steps other than
    1.
    """
    steps = _compute_steps(column.values)
    if column.timestamp_kind:
        return _is_mostly_rising(
            steps[steps > -SECONDS_PER_UNIT["d"] / 2] if column.timestamp_kind == "clock" else steps
        )
    if len(steps) < 4 or (column.unit and not parse_time_unit(column.unit)):
        return False
    if _infer_unix_unit(column.values):
        return _is_mostly_rising(steps)
    steps = _compute_steps(unwrap_timer(column.values)[0])
    return bool(np.mean(steps > 0) > 0.99 and is_steady(steps) and (steps != 1).any())


def get_time_unit(column: Column) -> str | None:
    """Return the unit of the time `column`, from its unit, name or magnitude; None if unknown."""
    if column.timestamp_kind:
        return "s"
    if column.unit:
        return parse_time_unit(column.unit) or column.unit
    name = _normalize_name(column.name)
    if match := _TIME_NAME.fullmatch(name):
        unit = parse_time_unit(match["unit"] or match["bare"]) or _infer_unix_unit(column.values)
        return unit or ("d" if _has_serial_date_steps(column.values) else None)
    # A spreadsheet's dates are days since 1900.
    if "day fraction" in name or ("date" in name and 2e4 < np.nanmin(column.values) < 8e4):
        return "d"
    units = map(parse_time_unit, re.split(r"[\W_]+", name))
    return next(filter(None, units), None) or _infer_unix_unit(column.values)


def _has_serial_date_steps(values: FloatArray) -> bool:
    """Return whether `values` are spreadsheet dates (days since 1900) with a common step size."""
    if not 2e4 < values[0] < 8e4 or not len(steps := np.abs(_compute_steps(values))):
        return False
    return bool(
        np.isclose(
            np.median(steps) * SECONDS_PER_UNIT["d"], _COMMON_STEPS_SECONDS, rtol=0.005
        ).any()
    )


def unwrap_timer(times: FloatArray) -> tuple[FloatArray, float | None]:
    """Return `times` with timer overflows undone, and the timer's modulus (None if no overflow)."""
    times = np.where(np.abs(times) < 1e100, times, np.nan)
    steps = np.diff(times)
    is_backward, positive_steps = steps < 0, steps[steps > 0]
    if not is_backward.any() or len(positive_steps) < 2 * is_backward.sum():
        return times, None
    median_step, span = np.median(positive_steps), np.nanmax(times) - np.nanmin(times)
    for modulus in (modulus for modulus in _TIMER_MODULI if modulus > span):
        # Unlike an overflow, a reset does not land exactly one step after the modulus.
        is_wrap = is_backward & (np.abs(steps + modulus - median_step) <= 0.75 * median_step)
        if 2 * is_wrap.sum() > is_backward.sum():
            return times + modulus * np.r_[0, np.cumsum(is_wrap)], modulus
        if modulus > -2 * steps[is_backward].min():
            break
    return times, None


def _rank_time_column(column: Column) -> int | None:
    """Return the priority of `column` as the time axis (0 is best), or None if it is not one."""
    name = _normalize_name(column.name)
    if column.is_time:
        return 0
    if column.timestamp_kind:
        return (2 if column.timestamp_kind == "clock" else 3) if looks_like_time(column) else None
    if _TIME_NAME.fullmatch(name):
        return 1 if _rises_like_time(column) else None
    if _TIME_WORD.search(name) or parse_time_unit(column.unit):
        steps = _compute_steps(unwrap_timer(column.values)[0])
        # A duration that grows has a unit of time too, but no steady step.
        if len(steps) > 1 and np.mean(steps > 0) > 0.99:
            return 4 if _TIME_WORD.search(name) or is_steady(steps) else None
    if _has_unix_range(column):
        steps = _compute_steps(column.values)
        return (
            5
            if _is_mostly_rising(steps) and (np.mean(steps > 0) > 0.5 or _ticks_uniformly(steps))
            else None
        )
    return None


def _rises_like_time(column: Column) -> bool:
    """Return whether `column`, which is named like a time or a counter, also rises like one."""
    steps = _compute_steps(unwrap_timer(column.values)[0])
    # T may be a temperature that only rises, but then not at a steady rate.
    is_ambiguous = len(_normalize_name(column.name)) == 1 or _is_temperature_name(column.name)
    is_name_sufficient = not is_ambiguous or parse_time_unit(column.unit)
    return (
        len(steps) > 1
        and _is_mostly_rising(steps)
        and bool(is_name_sufficient or _ticks_uniformly(steps))
    )


def _ticks_uniformly(steps: FloatArray) -> bool:
    """Return whether `steps` are steady, or nonzero at regular intervals as with a coarse clock."""
    if np.median(steps) > 0:
        return is_steady(steps)
    row_counts = np.diff(np.flatnonzero(steps))
    if len(row_counts) < 2:
        return False
    median = np.median(row_counts)
    return bool(np.mean(np.abs(row_counts - median) <= max(1, 0.1 * median)) > 0.8)


def _is_mostly_rising(steps: FloatArray) -> bool:
    """Return whether over 90% of the nonzero `steps` are positive, which allows a few restarts."""
    return bool((steps > 0).sum() > 9 * (steps < 0).sum())


def is_steady(steps: FloatArray) -> bool:
    """Return whether over 80% of `steps` are within 25% of their median."""
    return bool(np.mean(np.abs(steps - np.median(steps)) <= 0.25 * steps) > 0.8)


def _compute_steps(values: FloatArray) -> FloatArray:
    """Return the differences of `values`, skipping those that are missing, infinite or huge."""
    return np.diff(values[np.abs(values) < 1e100])


def _infer_unix_unit(values: FloatArray) -> str | None:
    """Return the unit in which `values[0]` is a Unix time from 2001 to 2096, or None."""
    return next(
        (unit for unit, minimum in _MIN_UNIX_TIME.items() if minimum < values[0] < 4 * minimum),
        None,
    )


@lru_cache
def _normalize_name(name: str) -> str:
    """Return `name` in lower case and without its unit."""
    return strip_unit(name).lower()
