"""Detection of step tests: logs whose inputs step once or twice, and support only a small model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.identify.dataset import Dataset

_SEGMENT_COUNT = 100
_MAX_TOTAL_VARIATION = 2.5  # in multiples of the signal's span, so a step up and down is within it
_MAX_LEVEL_COUNT = 3


def is_step_test(dataset: Dataset, inputs: Sequence[int]) -> bool:
    """Return whether `inputs` is not empty, and the signal at each of these indices is a step."""
    return bool(inputs) and all(is_step(dataset.values[index]) for index in inputs)


def is_step(samples: FloatArray) -> bool:
    """Return whether the signal is one step, or one step up and down again."""
    if len(samples) < _SEGMENT_COUNT or not len(samples := samples[~np.isnan(samples)]):
        return False
    span = np.ptp(samples)
    changes = np.abs(np.diff(samples))
    stride = max(len(samples) // _SEGMENT_COUNT, 1)
    segment_changes = np.abs(np.diff(samples[::stride]))
    # Counting only the large changes excludes sensor noise.
    total_variation = max(
        changes[changes > span / 10].sum(), segment_changes[segment_changes > span / 100].sum()
    )
    # A level is a run of adjacent occupied bins of the histogram.
    is_occupied = np.histogram(samples, 20)[0] > len(samples) / _SEGMENT_COUNT
    level_count = np.count_nonzero(np.diff(is_occupied, prepend=False, append=False)) // 2
    return bool(
        total_variation <= _MAX_TOTAL_VARIATION * span
        and level_count <= _MAX_LEVEL_COUNT
        and is_occupied.mean() < 0.5
    )


def prepend_steady_state(dataset: Dataset, row_count: int) -> Dataset:
    """Prepend `row_count` rows that repeat the first inputs and have no measured output.

    The running model assumes the same history. Long input lags then use up none of the few rows
    before the step, which are the only ones that show the offset.
    """
    padding = np.repeat(dataset.values[:, :1], row_count, axis=1)
    padding[-1] = np.nan
    return replace(dataset, values=np.concatenate([padding, dataset.values], axis=1))
