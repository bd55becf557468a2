"""Conversions of a candidate: to fixed knots, to a cascade, and to a filter in the user's units."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from sysid2c.common.arrays import FloatArray
from sysid2c.families.narx.dataset import append_filter
from sysid2c.families.narx.search.candidate import Candidate, CandidateFilter, find_knots
from sysid2c.families.narx.search.folds import SimulationData, find_complete_ranges
from sysid2c.families.narx.search.kernels import NO_DERIVATIVES, simulate_filter
from sysid2c.families.narx.search.space import SearchSpace, round_to_span
from sysid2c.families.narx.spec import Filter
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.dynamics import compute_spectral_radius
from sysid2c.model.scaling import Scaling
from sysid2c.model.terms import CONSTANT, Factor, FittedTerm, Term

_MAX_CASCADE_POLE = 0.999


def apply_knot_shifts(candidate: Candidate, data: SimulationData) -> Candidate:
    """Return `candidate` with its knot shifts added to the offsets in its terms.

    Each offset is rounded so that the equation stays readable.
    """
    if not candidate.knot_shifts:
        return candidate._replace(knot_shifts=None)
    signals, offsets = {signal.name: signal for signal in data.signals}, {}
    for name, offset in find_knots(candidate.terms):
        signal = signals[name]
        shifted = offset + candidate.knot_shifts.get((name, offset), 0.0) * signal.scale
        offsets[name, offset] = round_to_span(shifted, signal.high - signal.low, 4)
    coefficients: dict[Term, float] = {}  # terms merge if their knots now coincide
    for term, coefficient in zip(candidate.terms, candidate.theta, strict=True):
        shifted_term = tuple(
            replace(f, offset=offsets.get((f.signal, f.offset), 0.0)) if f.function == "abs" else f
            for f in term
        )
        coefficients[shifted_term] = coefficients.get(shifted_term, 0.0) + coefficient
    return candidate._replace(
        terms=tuple(coefficients), theta=np.array([*coefficients.values()]), knot_shifts=None
    )


def convert_to_cascade(
    candidate: Candidate, dataset: Dataset, hidden_name: str
) -> Candidate | None:
    """Return the same transfer function as a filter of the inputs followed by the slowest mode.

    A free run starts from measured outputs, and several slow poles amplify their noise a
    hundredfold. The filter reads no output, so the cascade simulates well from any row. The result
    is None if no stable pole can move into the filter.

    Parameters
    ----------
    candidate
        A linear model that has every output lag up to its order.
    dataset
        The dataset whose signals the terms name.
    hidden_name
        The name of the filter's output signal.
    """
    output_name = dataset.signals[-1].name
    theta = dict(zip(candidate.terms, candidate.theta, strict=True))
    output_terms = [term for term in theta if term and term[0].signal == output_name]
    input_terms = [term for term in theta if term and term not in output_terms]
    poles = np.roots([1, *(-theta[term] for term in output_terms)])
    poles = poles[np.argsort(-np.abs(poles))]
    slow_poles, fast_poles = np.split(poles, [2 if poles[0].imag else 1])
    if not len(fast_poles) or abs(fast_poles[0]) > _MAX_CASCADE_POLE:
        return None
    denominator = np.poly(fast_poles).real
    numerator = np.array([theta[term] for term in input_terms])
    gain = np.abs(numerator).sum() / denominator.sum()
    # The hidden signal is inserted before the output, so it takes the output's index.
    taps = [(dataset.output_index, lag + 1) for lag in range(len(fast_poles))]
    taps += [(dataset.signal_indices[factor.signal], factor.lag) for (factor,) in input_terms]
    weights, centers = np.r_[-denominator[1:], numerator / gain], np.zeros(len(dataset.signals) + 1)
    return Candidate(
        (CONSTANT, *output_terms[: len(slow_poles)], (Factor(hidden_name, 0),)),
        np.r_[theta.get(CONSTANT, 0) / denominator.sum(), -np.poly(slow_poles).real[1:], gain],
        filter=CandidateFilter(np.array(taps, np.int64), len(fast_poles), centers, weights, ()),
        is_refined=True,
    )


def add_hidden_signal(
    candidate: Candidate, dataset: Dataset, space: SearchSpace, max_settling_rows: int
) -> Dataset:
    """Return `dataset` with the candidate's filter and hidden signal, if any term uses them."""
    hidden_filter, name = candidate.filter, space.hidden_signal.name
    if not (hidden_filter and any(f.signal == name for term in candidate.terms for f in term)):
        return dataset
    samples = _simulate_hidden_signal(hidden_filter, dataset, space.inputs)
    low, high = float(np.nanmin(samples)), float(np.nanmax(samples))
    signal = replace(space.hidden_signal, low=low, high=high, initial=min(max(0.0, low), high))

    signals, taps, weights = (
        (*dataset.signals[:-1], signal),
        hidden_filter.taps,
        hidden_filter.weights,
    )
    terms: list[Term] = [
        (Factor(signals[index].name, int(lag), 1, signals[index].offset),) for index, lag in taps
    ]
    terms.append(CONSTANT)
    constant = -weights @ hidden_filter.centers[taps[:, 0]]
    coefficients = Scaling(terms, signals).to_user(np.r_[weights, constant])
    fitted_terms = tuple(map(FittedTerm, terms, coefficients.tolist(), strict=True))
    pole_radius = compute_spectral_radius(weights[: hidden_filter.order])
    settling_rows = math.ceil(-4 / math.log(pole_radius)) if pole_radius else 0
    return append_filter(
        dataset, Filter(signal, fitted_terms, min(settling_rows, max_settling_rows)), samples
    )


def _simulate_hidden_signal(
    hidden_filter: CandidateFilter, dataset: Dataset, inputs: Sequence[int]
) -> FloatArray:
    """Return the filter's output in each row of `dataset`, with NaN where an input is missing."""
    samples = np.vstack([np.nan_to_num(dataset.scaled[:-1]), np.zeros((2, dataset.row_count))])
    is_start, is_complete = np.zeros((2, dataset.row_count), bool)
    for start, stop in find_complete_ranges(dataset, inputs):
        is_start[start] = is_complete[start:stop] = True
    taps, centers, weights = hidden_filter.taps, hidden_filter.centers, hidden_filter.weights
    simulate_filter(samples, is_start, taps, centers, weights, NO_DERIVATIVES)
    return np.where(is_complete, samples[-2], np.nan)
