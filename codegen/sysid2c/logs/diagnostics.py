"""Data-quality checks of a log: missing values, clipping, outliers and irregular sampling."""

from collections.abc import Iterator

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.logs.column import Column
from sysid2c.logs.log import Log
from sysid2c.logs.timing.time_column import is_time_or_counter

_MIN_SAMPLE_COUNT = 50  # for the clipping and outlier tests
_MAX_COMMAND_LEVELS = 20  # a command with this few levels stays at its extremes by design
_MIN_CLIPPED_FRACTION = 0.01  # of the samples
_OUTLIER_MARGIN = 3  # beyond the range of the middle 96%, in multiples of that range
_MIN_REPORTED_JITTER = 0.01


def find_problems(log: Log) -> list[str]:
    """Return a sentence for each data-quality problem in the timing and the columns of `log`."""
    problems = list(_describe_timing_problems(log))
    names_by_content: dict[bytes, str] = {}
    for column in log.columns:
        if not column.is_numeric:
            continue
        if column.read_error:
            problems.append(column.read_error[0].upper() + column.read_error[1:])
        finite_values = column.values[np.isfinite(column.values)]
        if missing_count := len(log) - len(finite_values):
            first_row = np.argmin(np.isfinite(column.values)) + 1
            problems.append(
                f"{column.name!r} has missing or infinite values: {missing_count:,}, "
                f"from row {first_row:,}."
            )
        if len(finite_values) < 2 or is_time_or_counter(column):
            continue
        if finite_values.min() == finite_values.max():
            problems.append(f"{column.name!r} is constant, at {finite_values[0]:g}.")
        elif (
            original := names_by_content.setdefault(column.values.tobytes(), column.name)
        ) != column.name:
            problems.append(f"{column.name!r} is a duplicate of {original!r}.")
        elif len(finite_values) >= _MIN_SAMPLE_COUNT:
            problems += [
                *_describe_clipping(column, finite_values),
                *_describe_outliers(column, finite_values),
            ]
    return problems


def _describe_timing_problems(log: Log) -> Iterator[str]:
    """Yield sentences on the gaps, mixed rates, nonuniform sampling or jitter of `log`."""
    timebase = log.timebase
    if timebase.gaps:
        yield f"Gaps that split the log: {len(timebase.gaps):,}, from row {timebase.gaps[0] + 1:,}."
    if timebase.slow_rows is not None:
        yield (
            f"The log has mixed rates: {len(timebase.slow_rows):,} steps are at a slower one. "
            f"A fit resamples the log, to a row every {timebase.period}."
        )
    elif not timebase.is_uniform:
        yield (
            f"The sampling is uneven: the steps vary by {timebase.jitter:.0%}. "
            f"A fit resamples the log, to a row every {timebase.period}."
        )
    elif timebase.jitter >= _MIN_REPORTED_JITTER:
        yield (
            f"The time has jitter: the steps vary by {timebase.jitter:.0%}. The rows count as even."
        )


def _describe_clipping(column: Column, finite_values: FloatArray) -> Iterator[str]:
    """Yield a sentence for each extreme of `column` at which the signal appears to saturate.

    A saturation limit occurs far more often among `finite_values` than the levels just inside it.
    """
    levels, counts = np.unique(finite_values, return_counts=True)
    if len(levels) <= _MAX_COMMAND_LEVELS:
        return
    for level, count, neighbor_counts in (
        (levels[0], counts[0], counts[1:6]),
        (levels[-1], counts[-1], counts[-6:-1]),
    ):
        is_initial_rest = (finite_values[:count] == level).all()  # before the experiment began
        if (
            count >= max(5, _MIN_CLIPPED_FRACTION * len(finite_values), 4 * neighbor_counts.max())
            and not is_initial_rest
        ):
            yield f"{column.name!r} may be clipped at {level:g}: {count:,} samples sit there."


def _describe_outliers(column: Column, finite_values: FloatArray) -> Iterator[str]:
    """Yield a sentence if `column` has values far outside the middle 96% of `finite_values`."""
    low, high = np.quantile(finite_values, [0.02, 0.98], method="nearest").tolist()
    margin = _OUTLIER_MARGIN * (high - low)
    is_outlier = np.isfinite(column.values) & (
        (column.values < low - margin) | (column.values > high + margin)
    )
    if margin and is_outlier.any():
        row = int(np.argmax(is_outlier))
        example = f"{column.values[row]:g} in row {row + 1:,}"
        yield f"{column.name!r} has outliers: {is_outlier.sum():,}, such as {example}."
