"""Which coefficients an online estimator adapts, on which error, and the regressors that result."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.common.linear_algebra import compute_r_factor
from sysid2c.estimators.options import Recursive
from sysid2c.families.shared.fitting import FittedRegression
from sysid2c.identify.dynamics import apply_all_pole_filter
from sysid2c.identify.regressors import iterate_regressor_blocks
from sysid2c.model.terms import CONSTANT

GAIN, OFFSET = "gain", "offset"  # the entries of `only` that are not terms

# One entry of `only`, with any output prefix. A column's name may contain a comma, so only a comma
# after a complete entry is a separator.
_ONLY_ENTRY = re.compile(
    r"\s*((?:[^\[\]=]*=\s*)??(?:gain|offset|1)|.+?\][^,\]]*|.+)\s*(?:,|$)", re.IGNORECASE
)
_MAX_FILTERED_BLOCKS = 32  # blocks of rows; enough to scale an estimator's settings


class AdaptationMode(NamedTuple):
    """The structure of an adaptation. The default adapts every coefficient on the one-step error.

    Attributes
    ----------
    adapted_indices
        The coefficients that the estimator updates; all of them if empty.
    tied_indices
        Coefficients that stay proportional to the first adapted one, forming a gain.
    feedback
        For the output error, the derivatives of y[k] by y[k-1], y[k-2] and so on.
    """

    adapted_indices: tuple[int, ...] = ()
    tied_indices: tuple[int, ...] = ()
    feedback: tuple[float, ...] = ()


def list_adapted_names(estimator: object) -> list[str]:
    """Return the entries of the estimator's `only`: terms, and GAIN or OFFSET in lower case."""
    if not isinstance(estimator, Recursive):
        return []
    texts = [estimator.only] if isinstance(estimator.only, str) else estimator.only
    names = [name.strip() for text in texts for name in _ONLY_ENTRY.findall(text)]
    return [name.lower() if name.lower() in (GAIN, OFFSET) else name for name in names]


def build_requested_mode(model: FittedRegression, estimator: Recursive) -> AdaptationMode:
    """Translate the `only` and `output_error` of `estimator` into a mode for `model`."""
    names = list_adapted_names(estimator)
    indices = [
        model.dataset.get_term_index("1" if name == OFFSET else name, model.terms)
        for name in names
        if name != GAIN
    ]
    mode = AdaptationMode(tuple(dict.fromkeys(indices)))
    if GAIN in names:
        if not (gain_indices := find_gain_terms(model, excluded=mode.adapted_indices)):
            raise ModelError("The model has no gain to adapt: no other term has an input.")
        mode = AdaptationMode((gain_indices[0], *mode.adapted_indices), gain_indices[1:])
    return mode._replace(feedback=model.compute_feedback()) if estimator.output_error else mode


def build_gain_and_offset_mode(model: FittedRegression) -> AdaptationMode:
    """Return the mode that adapts the gain and the offset, or whichever of them `model` has."""
    gain_indices = find_gain_terms(model)
    offset_indices = (model.terms.index(CONSTANT),) if CONSTANT in model.terms else ()
    return AdaptationMode(gain_indices[:1] + offset_indices, gain_indices[1:])


def find_gain_terms(model: FittedRegression, excluded: tuple[int, ...] = ()) -> tuple[int, ...]:
    """Return the indices of the nonzero terms that read an input, the largest coefficient first."""
    inputs = {signal.name for signal in model.dataset.signals[:-1]} - {model.noise_name}
    magnitudes = np.abs(model.solution.theta)
    indices = [
        index
        for index, term in enumerate(model.terms)
        if magnitudes[index]
        and index not in excluded
        and any(factor.signal in inputs for factor in term)
    ]
    largest = max(indices, key=magnitudes.__getitem__, default=None)
    return tuple(sorted(indices, key=lambda index: index != largest))


class ModeStatistics:
    """The regressors psi that an estimator would receive over the log, in one adaptation mode.

    Attributes
    ----------
    count
        The number of adapted coefficients, which is the length of psi.
    rows
        The number of rows of the regressor matrix Psi.
    triangle
        The upper triangular R with R'R = Psi'Psi.
    is_filtered
        Whether psi is filtered through the model's poles, for the output error.
    """

    def __init__(self, model: FittedRegression, mode: AdaptationMode) -> None:
        self._model, self._mode = model, mode
        self._gains = model.compute_regressor_gains()
        self.count = len(mode.adapted_indices or model.terms)
        self.is_filtered = bool(mode.feedback)
        if self.is_filtered:
            self.triangle = compute_r_factor([self._filtered_rows], self.count)
            self.rows = len(self._filtered_rows)
        else:
            self.triangle = self._select_regressors(model.solution.r_factor)
            self.rows = model.solution.row_count
            if mode.adapted_indices:
                self.triangle = compute_r_factor([self.triangle], self.count)

    @property
    def energy(self) -> float:
        """The mean of psi'psi, or 1 if that is zero."""
        return float(np.sum(self.triangle**2)) / self.rows or 1.0

    def blocks(self) -> Iterator[FloatArray]:
        """Return an iterator over blocks of rows of Psi."""
        return iter([self._filtered_rows]) if self.is_filtered else self._iterate_unfiltered()

    def _iterate_unfiltered(self) -> Iterator[FloatArray]:
        dataset, terms = self._model.dataset, self._model.terms
        usable = dataset.find_usable_rows(dataset.collect_lags(terms))
        blocks = iterate_regressor_blocks(dataset, terms, usable)
        return (self._select_regressors(block[:, :-1]) for block in blocks)

    @cached_property
    def _filtered_rows(self) -> FloatArray:
        rows = np.concatenate(list(islice(self._iterate_unfiltered(), _MAX_FILTERED_BLOCKS)))
        return apply_all_pole_filter(np.array(self._mode.feedback), rows)

    def _select_regressors(self, term_values: FloatArray) -> FloatArray:
        """Return the columns of the adapted terms, with the tied terms added to the first."""
        adapted, tied = list(self._mode.adapted_indices), list(self._mode.tied_indices)
        psi = term_values * self._gains
        if not adapted:
            return psi
        selected, theta = psi[:, adapted], self._model.solution.theta
        if tied:
            selected[:, 0] += psi[:, tied] @ (theta[tied] / theta[adapted[0]])
        return selected
