"""The data on which candidates are simulated, and its split into cross-validation folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.identify.dataset import Dataset
from sysid2c.model.spec import Signal

RowRange = tuple[int, int]  # start and stop, as in a slice

BLOCK_COUNT = 4
_MIN_ROWS_FOR_FOLDS = 60
_MIN_ROWS_FOR_TWO_FOLDS = 8000  # from this many rows, two folds are as informative as four
_MAX_CHUNK_ROWS = 20_000  # bounds the memory of a Jacobian
_STEADY_WARMUP_ROWS = 4  # the warm-up of a segment that starts in a steady state
_STEADY_TOLERANCE = 0.01  # as a fraction of a signal's range


@dataclass(frozen=True, eq=False)
class SimulationData:
    """Concatenated segments of a dataset, in scaled units.

    Each segment begins with warm-up rows, in which the measured output fills the model's history.
    """

    signals: tuple[Signal, ...]  # the inputs, the hidden signal, then the output
    samples: FloatArray  # indexed by signal, then by row
    is_simulated: BoolArray  # false in the warm-up rows
    is_scored: BoolArray  # simulated, and with a measured output
    is_segment_start: BoolArray
    scored_count: int
    output_limits: tuple[float, float]  # clamp a free run, so that no unstable fold dominates


class Fold(NamedTuple):
    """One cross-validation fold. If nothing is held out, both data sets contain all rows."""

    block_weights: FloatArray  # 1 for each training block, 0 for the held-out one
    training: SimulationData
    validation: SimulationData
    is_free_run: bool = True  # whether it validates by free run, or one step ahead


class DataSplitter:
    """Splits a dataset into segments that can be simulated, and those into blocks and folds.

    If `assumes_steady_start`, the signals are taken to have been constant before each segment. The
    warm-up then repeats the first sample, and uses only a few rows of the dataset.
    """

    def __init__(
        self,
        dataset: Dataset,
        inputs: Sequence[int],
        hidden_signal: Signal,
        warmup_length: int,
        assumes_steady_start: bool,
    ) -> None:
        self._dataset, self._hidden_signal = dataset, hidden_signal
        self._warmup_length = warmup_length
        self._complete_ranges = find_complete_ranges(dataset, inputs)
        self._outputs = np.nan_to_num(dataset.scaled[-1])
        for start, stop in self._complete_ranges:  # a warm-up may fall on missing outputs
            if len(measured := start + np.flatnonzero(~dataset.missing[-1, start:stop])):
                self._outputs[start:stop] = np.interp(
                    np.arange(start, stop), measured, dataset.scaled[-1, measured]
                )
        self._is_simulated = np.zeros(dataset.row_count, bool)
        for start, stop in self._complete_ranges:
            is_steady = assumes_steady_start or self._is_steady_at(start, inputs)
            warmup_rows = min(warmup_length, _STEADY_WARMUP_ROWS) if is_steady else warmup_length
            self._is_simulated[start + min(warmup_rows, (stop - start) // 2) : stop] = True
        self.scored_rows = np.flatnonzero(self._is_simulated & ~dataset.missing[-1])

    def build_folds(self, cross_validates: bool) -> tuple[list[int], list[Fold]]:
        """Return the block edges and the folds.

        The last fold is the full fold. It trains on every block, and validates on all rows with no
        restart at the block edges.
        """
        row_count = len(self.scored_rows)
        block_count = BLOCK_COUNT if cross_validates and row_count >= _MIN_ROWS_FOR_FOLDS else 1
        edges, folds = self._compute_block_edges(block_count), []
        blocks = list(pairwise(edges))
        held_out_blocks = range(BLOCK_COUNT) if row_count < _MIN_ROWS_FOR_TWO_FOLDS else (1, 3)
        for index in held_out_blocks if block_count > 1 else ():
            training = self.build_data(blocks[:index] + blocks[index + 1 :])
            block_weights = 1.0 * (np.arange(block_count) != index)
            folds.append(Fold(block_weights, training, self.build_data([blocks[index]])))
        training, validation = self.build_data(blocks), self.build_data([(0, edges[-1])])
        return edges, [*folds, Fold(np.ones(block_count), training, validation)]

    def build_chunks(self, min_count: int) -> list[SimulationData]:
        """Return all rows, split into at least `min_count` chunks of bounded length."""
        count = max(min_count, -(-len(self.scored_rows) // _MAX_CHUNK_ROWS))
        return [self.build_data([block]) for block in pairwise(self._compute_block_edges(count))]

    def build_data(self, row_ranges: Sequence[RowRange]) -> SimulationData:
        """Return the segments that lie in `row_ranges`, each preceded by its warm-up rows."""
        dataset, warmup_length, segments = self._dataset, self._warmup_length, []
        for range_start, range_stop in row_ranges:
            for complete_start, complete_stop in self._complete_ranges:
                start = max(range_start, complete_start)
                stop = max(min(range_stop, complete_stop), start)
                if len(simulated := start + np.flatnonzero(self._is_simulated[start:stop])):
                    rows = np.arange(simulated[0] - warmup_length, simulated[-1] + 1)
                    segments.append((np.maximum(rows, complete_start), np.arange(len(rows))))
        rows, offsets = (np.concatenate(arrays) for arrays in zip(*segments, strict=True))
        inputs = np.nan_to_num(dataset.scaled[:-1, rows])
        samples = np.vstack([inputs, np.zeros(len(rows)), self._outputs[rows]])
        is_simulated, output = offsets >= warmup_length, dataset.signals[-1]
        is_scored = is_simulated & ~dataset.missing[-1, rows]
        margin = (output.high - output.low) / 2
        limits = (np.r_[output.low - margin, output.high + margin] - output.offset) / output.scale
        return SimulationData(
            signals=(*dataset.signals[:-1], self._hidden_signal, output),
            samples=np.ascontiguousarray(samples),
            is_simulated=is_simulated,
            is_scored=is_scored,
            is_segment_start=offsets == 0,
            scored_count=int(is_scored.sum()),
            output_limits=(limits[0], limits[1]),
        )

    def _compute_block_edges(self, block_count: int) -> list[int]:
        """Return the edges of `block_count` blocks with equal numbers of scored rows."""
        rows = self.scored_rows
        inner_edges = [int(rows[len(rows) * i // block_count]) for i in range(1, block_count)]
        return [0, *inner_edges, self._dataset.row_count]

    def _is_steady_at(self, row: int, inputs: Sequence[int]) -> bool:
        """Return whether `inputs` and the output are nearly constant in the rows from `row`."""
        indices, signals = [*inputs, self._dataset.output_index], self._dataset.signals
        ranges = np.ptp(self._dataset.values[indices, row : row + 2 * _STEADY_WARMUP_ROWS], axis=1)
        tolerances = [_STEADY_TOLERANCE * (signals[i].high - signals[i].low) for i in indices]
        return bool((ranges <= tolerances).all())


def find_complete_ranges(dataset: Dataset, inputs: Sequence[int]) -> list[RowRange]:
    """Return the maximal ranges of rows that lie within one log and have all of `inputs`."""
    is_complete = ~(dataset.missing[list(inputs)].any(axis=0) | dataset.missing.all(axis=0))
    edges = np.flatnonzero(np.diff(is_complete, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def subsample_dataset(dataset: Dataset, max_rows: int) -> Dataset:
    """Return about `max_rows` rows at most: each quarter's window of highest output variance."""
    if dataset.row_count <= max_rows:
        return dataset
    window_length, parts = max_rows // BLOCK_COUNT, []
    gap = np.full((len(dataset.signals), 1), np.nan)
    for quarter in np.array_split(dataset.values, BLOCK_COUNT, axis=1):
        window_count = quarter.shape[1] // window_length
        windows = quarter[-1, : window_count * window_length].reshape(-1, window_length)
        means = np.nansum(windows, axis=1) / np.maximum((~np.isnan(windows)).sum(axis=1), 1)
        start = window_length * int(np.nansum((windows - means[:, None]) ** 2, axis=1).argmax())
        parts += [gap, quarter[:, start : start + window_length]]
    return replace(dataset, values=np.concatenate(parts[1:], axis=1))
