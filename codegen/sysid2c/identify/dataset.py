"""The samples that a model is fitted on, joined from one log or several."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.logs.column import Column
from sysid2c.logs.errors import LogError
from sysid2c.logs.log import Log
from sysid2c.logs.timing.sample_time import get_gap_rows
from sysid2c.model.formats import FIXED_POINT_HEADROOM, Format
from sysid2c.model.spec import Signal
from sysid2c.model.terms import Term, build_unknown_term_error, find_term

Lags = Mapping[int, Sequence[int]]  # the lags of each signal, by its index in a dataset


@dataclass(frozen=True, eq=False)
class Dataset:
    """The samples of a model's signals, in the user's units.

    `values[i, k]` is signal `i` at row `k` of the log, or NaN if it is missing. The inputs come
    first and the output last; a subclass may insert signals that it derives between them. A row in
    which every signal is NaN separates two logs, or marks a gap in time.
    """

    signals: tuple[Signal, ...]
    values: FloatArray

    @property
    def inputs(self) -> tuple[Signal, ...]:
        """The signals that are inputs of the model."""
        return self.signals[:-1]

    @property
    def row_count(self) -> int:
        """The number of samples of each signal."""
        return int(self.values.shape[1])

    @property
    def output_index(self) -> int:
        """The index of the output in `signals`."""
        return len(self.signals) - 1

    @cached_property
    def signal_indices(self) -> dict[str, int]:
        """The index of each signal, by its name."""
        return {signal.name: index for index, signal in enumerate(self.signals)}

    @cached_property
    def scaled(self) -> FloatArray:
        """`values` in scaled units: (value - offset) / scale."""
        offsets = np.array([[signal.offset] for signal in self.signals])
        scales = np.array([[signal.scale] for signal in self.signals])
        return np.asarray((self.values - offsets) / scales)

    @cached_property
    def inputs_by_row(self) -> FloatArray:
        """The inputs as a runner takes them: one contiguous row for each sample."""
        return np.ascontiguousarray(self.values[: len(self.inputs)].T)

    @cached_property
    def missing(self) -> BoolArray:
        """The mask of the missing entries of `values`."""
        return np.isnan(self.values)

    @cached_property
    def _has_missing(self) -> list[bool]:
        return [bool(mask.any()) for mask in self.missing]

    def compute_output_mean(self, stop: int | None = None) -> float:
        """Return the mean of the measured outputs before row `stop`."""
        return float(np.nanmean(self.values[-1, :stop]))

    def find_split_row(self, fraction: float) -> int:
        """Return the row before which `fraction` of the measured outputs lie."""
        measured = np.flatnonzero(~self.missing[-1])
        return int(measured[min(round(fraction * len(measured)), len(measured) - 1)])

    def head(self, row_count: int) -> Self:
        """Return the dataset of the first `row_count` rows."""
        return replace(self, values=np.ascontiguousarray(self.values[:, :row_count]))

    def with_logs(self, logs: Sequence[Log], required: Collection[str]) -> Self:
        """Return the same signals with the samples of `logs`.

        A signal that is not in `required` may be absent from a log, and is then missing.
        """
        names = [signal.name for signal in self.signals]
        for name in (name for name in names if name not in required):
            logs = [
                log if name in log else log.with_constant_column(name, math.nan) for log in logs
            ]
        return replace(self, values=join_logs(logs, names))

    def with_derived_signal(self, signal: Signal, samples: FloatArray, **changes: Any) -> Self:
        """Insert `signal` before the output. `changes` set the subclass's fields that name it."""
        values = np.concatenate([self.values[:-1], samples[None], self.values[-1:]])
        signals = (*self.signals[:-1], signal, self.signals[-1])
        return replace(self, signals=signals, values=values, **changes)

    def collect_lags(self, terms: Sequence[Term]) -> Lags:
        """Return the sorted lags at which `terms` read each signal."""
        lags: dict[int, set[int]] = {}
        for factor in (factor for term in terms for factor in term):
            lags.setdefault(self.signal_indices[factor.signal], set()).add(factor.max_lag)
        return {index: sorted(signal_lags) for index, signal_lags in lags.items()}

    def find_usable_rows(self, lags: Lags, with_output: bool = True) -> BoolArray:
        """Return the mask of rows for which each signal is present back to its longest lag.

        With `with_output`, the row's own output must be present too.
        """
        max_lags = {self.output_index: 0} if with_output else {}
        max_lags |= {index: max(signal_lags) for index, signal_lags in lags.items() if signal_lags}
        usable = np.ones(self.row_count, bool)
        usable[: max(max_lags.values(), default=0)] = False
        for index, max_lag in max_lags.items():
            if self._has_missing[index]:
                usable &= ~dilate_mask(self.missing[index], max_lag)
        return usable

    def to_user_terms(self, terms: Sequence[Term]) -> Sequence[Term]:
        """Return `terms` as the user writes them. A subclass that shifts a signal undoes that."""
        return terms

    def find_term_index(self, text: str, terms: Sequence[Term]) -> int | None:
        """Return the index in `terms` of the term that the user writes as `text`, or None."""
        return find_term(text, self.to_user_terms(terms), list(self.signal_indices))

    def get_term_index(self, text: str, terms: Sequence[Term]) -> int:
        """Return the index that `find_term_index` finds. Raise ModelError if there is none."""
        index = self.find_term_index(text, terms)
        if index is None:
            raise build_unknown_term_error(text, self.to_user_terms(terms))
        return index


def dilate_mask(mask: BoolArray, length: int) -> BoolArray:
    """Return a mask that is true wherever `mask` is, and for `length` rows after."""
    rows = np.arange(len(mask))
    return np.asarray(rows - np.maximum.accumulate(np.where(mask, rows, -length - 1)) <= length)


def find_warmup_rows(interruptions: BoolArray, history: int) -> BoolArray:
    """Return the mask of rows in which a free run reads the measured output.

    Those are the first `history` rows, and as many after each row that `interruptions` marks.
    """
    is_initial = np.arange(len(interruptions)) < history
    return np.asarray(dilate_mask(interruptions, history) | is_initial)


def join_logs(logs: Sequence[Log], names: Sequence[str]) -> FloatArray:
    """Concatenate the columns `names` of `logs`, in the layout of `Dataset.values`."""
    separator = np.full((len(names), 1), np.nan)
    segments = [segment for log in logs for segment in _split_at_gaps(log, names)]
    blocks = [block for segment in segments for block in (separator, segment)]
    values: FloatArray = np.concatenate(blocks[1:], axis=1)
    values[~np.isfinite(values)] = np.nan
    return values


def _split_at_gaps(log: Log, names: Sequence[str]) -> list[FloatArray]:
    values, gap_rows = np.array([log[name] for name in names]), get_gap_rows(log)
    return np.split(values, gap_rows, axis=1) if gap_rows else [values]


def build_signal(
    column: Column,
    samples: FloatArray,
    offset: float | None,
    scaling: bool,
    number_format: Format,
    has_sparse_terms: bool,
) -> Signal:
    """Return the range, offset and scale of `column`, measured on `samples`.

    If `offset` is None, the signal is centered; with `has_sparse_terms`, only if it stays far from
    zero. If `scaling` is false, the offset defaults to 0 and the scale is 1.
    """
    name, finite = column.name, samples[~np.isnan(samples)]
    if not len(finite):
        raise LogError(f"Column {name!r} has no finite values.")
    low, high = float(finite.min()), float(finite.max())
    peak = max(-low, high)
    if peak and not 1e-100 <= peak <= 1e100:
        raise LogError(f"Column {name!r} reaches {peak:g}. Use units between 1e-100 and 1e100.")
    if offset is None:
        offset = _choose_offset(finite, low, high, has_sparse_terms) if scaling else 0.0
    scale = _choose_scale(finite - offset, number_format) if scaling else 1.0
    return Signal(name, column.unit, offset, scale, low, high, initial=float(finite[0]))


def _choose_scale(centered: FloatArray, number_format: Format) -> float:
    """Return the power of two by which the samples `centered` are divided."""
    if not number_format.is_fixed:
        # Twice the RMS keeps the powers of a signal similar in size, which the LMS rules need.
        magnitude = 2 * math.sqrt(np.einsum("i,i", centered, centered) / len(centered))
        return 2.0 ** round(math.log2(magnitude)) if 0 < magnitude < math.inf else 1.0
    peak = float(np.abs(centered).max())
    scale = 2.0 ** math.ceil(math.log2(FIXED_POINT_HEADROOM * peak)) if peak else 1.0
    # Integers that fill the type, such as audio samples, are passed unchanged.
    fits_type = peak <= number_format.full_scale and (centered == centered.round()).all()
    return min(scale, number_format.full_scale) if fits_type else scale


def _choose_offset(samples: FloatArray, low: float, high: float, has_sparse_terms: bool) -> float:
    """Return the mean, rounded to the decade of the standard deviation, or 0 for no centering."""
    if (has_sparse_terms and low <= 0 <= high) or low == high:
        return 0.0
    mean, std = float(samples.mean()), float(samples.std())
    # A step from near zero has a small deviation too, but its model is sparse only uncentered.
    if has_sparse_terms and (abs(mean) < 4 * std or min(abs(low), abs(high)) < abs(mean) / 2):
        return 0.0
    return round(mean, -math.floor(math.log10(std))) + 0.0
