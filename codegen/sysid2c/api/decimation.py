"""Decimating a log, with the same bits as the anti-aliasing filter on the device."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sysid2c.common.arrays import IndexArray
from sysid2c.logs.column import Column
from sysid2c.logs.log import Log
from sysid2c.logs.timing.period import Period
from sysid2c.logs.timing.time_column import is_time_or_counter
from sysid2c.model.decimation import Decimation
from sysid2c.model.spec import SampleTime
from sysid2c.reference.decimator import LowPass


class DecimatedLog(Log):
    """A log that is already at a model's rate. The type keeps it from being filtered twice."""


def get_segment_slices(log: Log) -> list[slice]:
    """Return the rows of each segment of `log`, which its time gaps separate."""
    gaps = log.timebase.gaps
    return list(map(slice, (0, *gaps), (*gaps, len(log)), strict=True))


def find_retained_rows(log: Log, factor: int) -> IndexArray:
    """Return the rows that decimation keeps: in each segment, the first and every `factor`th."""
    segments = get_segment_slices(log)
    return np.concatenate([np.arange(rows.start, rows.stop, factor) for rows in segments])


def decimate_log(
    log: Log, decimation: Decimation, precision: str, filtered_names: Collection[str]
) -> Log:
    """Decimate a uniformly sampled `log`.

    The columns in `filtered_names` are low-pass filtered first, and the filter restarts in each
    segment. The other columns are only downsampled.
    """
    retained_rows, timebase = find_retained_rows(log, decimation.factor), log.timebase
    lowpass = LowPass(decimation, precision, 1)

    def decimate_column(column: Column) -> Column:
        if column.name not in filtered_names:
            return replace(column, values=column.values[retained_rows])
        segments = []
        for rows in get_segment_slices(log):
            lowpass.init()
            segments.append(lowpass.run(column.values[rows, None])[1][:, 0])
        values = np.concatenate(segments, dtype=np.float64)
        # The filter's transient distorts a ramp, which would then not be detected as time.
        return replace(column, values=values, is_time=is_time_or_counter(column))

    period = None
    if timebase.period:
        slow_sample_time = SampleTime(*timebase.period).multiply(decimation.factor)
        period = Period(slow_sample_time.value, timebase.period.unit)
    gaps = tuple(np.searchsorted(retained_rows, timebase.gaps).tolist())
    decimated = DecimatedLog(
        f"{log.source} (decimated)",
        tuple(map(decimate_column, log.columns)),
        log.notes,
        period,
        gaps,
        log.empty_names,
        log.use_time_column,
        note_kinds=log.note_kinds,
    )
    times = None if timebase.times is None else timebase.times[retained_rows]
    slow_timebase = replace(timebase, period=period, gaps=gaps, times=times, notes=())
    return decimated.with_timebase(slow_timebase)
