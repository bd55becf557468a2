"""A dataset with the signals that a NARX model derives: a filter's output and the residuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.families.narx.spec import Filter, build_noise_signal, shift_lags
from sysid2c.identify.dataset import Dataset
from sysid2c.model.spec import Signal
from sysid2c.model.terms import Term


@dataclass(frozen=True, eq=False, kw_only=True)
class NarxDataset(Dataset):
    """The signals are the inputs, any filter output, any one-step residuals, and the output."""

    noise_name: str | None = None  # the name of the residuals, which the noise terms read
    filter: Filter | None = None
    # The inputs that are other outputs of the model. Their samples are delayed by one row.
    delayed_outputs: tuple[str, ...] = ()

    @property
    def derived_signal_count(self) -> int:
        """The number of signals between the inputs and the output."""
        return bool(self.noise_name) + bool(self.filter)

    @property
    @override
    def inputs(self) -> tuple[Signal, ...]:
        return self.signals[: -1 - self.derived_signal_count]

    @override
    def to_user_terms(self, terms: Sequence[Term]) -> Sequence[Term]:
        if not self.delayed_outputs:
            return terms
        return [shift_lags(term, self.delayed_outputs, 1) for term in terms]


def to_narx_dataset(dataset: Dataset) -> NarxDataset:
    """Return `dataset` if it is a NarxDataset, or else one with the same samples."""
    if isinstance(dataset, NarxDataset):
        return dataset
    return NarxDataset(dataset.signals, dataset.values)


def append_residuals(dataset: Dataset, name: str, residuals: FloatArray) -> NarxDataset:
    """Add the one-step `residuals` as the signal `name`, which is missing between two logs."""
    samples = np.where(dataset.missing.all(axis=0), np.nan, residuals)
    signal = build_noise_signal(name, dataset.signals[-1])
    return to_narx_dataset(dataset).with_derived_signal(signal, samples, noise_name=name)


def append_filter(dataset: Dataset, input_filter: Filter, samples: FloatArray) -> NarxDataset:
    """Add `samples`, the output of `input_filter`, as the filter's hidden signal."""
    return to_narx_dataset(dataset).with_derived_signal(
        input_filter.signal, samples, filter=input_filter
    )
