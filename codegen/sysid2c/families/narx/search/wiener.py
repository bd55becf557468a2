"""Wiener candidates: a linear filter of the inputs, followed by a static nonlinearity.

The filter's output is the hidden signal. With past outputs among its terms, a candidate is a
Wiener-Hammerstein model. The fit is not convex, so it starts from several seeds.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from sysid2c.families.narx.search.candidate import Candidate, CandidateFilter
from sysid2c.families.narx.search.folds import SimulationData
from sysid2c.families.narx.search.refinement import MAX_FILTER_POLE, fit_free_run, fit_one_step
from sysid2c.families.narx.search.space import SearchSpace
from sysid2c.identify.dynamics import sum_slopes_by_lag
from sysid2c.model.terms import CONSTANT, Factor, Term

MAX_BLOCK_ORDER = 4  # of the filter, and of the linear block after the nonlinearity
_KNOT_QUANTILES = (0.15, 0.85, 0.5, 0.3, 0.7)  # of the hidden signal
_GENERIC_FREQUENCIES = (0.2, 0.45, 0.9)  # in radians per sample, of the data-independent seeds
_HALVING_ROUNDS = ((4, 8), (10, 2))  # successive halving: iterations, and the seeds that advance

_InputTaps = Sequence[tuple[int, int, float]]  # an input's index, a lag and a weight


def select_seeds(
    space: SearchSpace, data: SimulationData, linear_models: Sequence[Candidate], order: int | None
) -> list[Candidate]:
    """Return the seeds that refine best, among those whose filter has `order` if that is given.

    They are returned unrefined, so that each fold fits them to its training rows only.
    """
    seeds = [seed for model in linear_models for seed in _generate_pole_seeds(space, data, model)]
    seeds += _generate_generic_seeds(space, data)
    survivors = [(seed, seed) for seed in seeds if order in (None, seed.filter_order)]
    for iterations, survivor_count in _HALVING_ROUNDS:
        results = [(seed, *fit_free_run(fitted, [data], iterations)) for seed, fitted in survivors]
        results.sort(key=lambda result: _compute_penalized_cost(result[1], result[2], data))
        survivors = [result[:2] for result in results[:survivor_count]]
    return [seed for seed, _ in survivors]


def fit_best_seed(data: SimulationData, seeds: Sequence[Candidate]) -> Candidate:
    """Refine each of `seeds` briefly, then refine the best one further and return it."""
    starts = [seed if seed.is_refined else fit_one_step(seed, data) for seed in seeds]
    results = [fit_free_run(start, [data], 3 if start.is_refined else 12) for start in starts]
    best, _ = min(results, key=lambda result: _compute_penalized_cost(result[0], result[1], data))
    return fit_free_run(best, [data], 20)[0]


def build_wiener_pool(space: SearchSpace, hidden_filter: CandidateFilter) -> list[Term]:
    """Return the terms that forward selection may add to a candidate with `hidden_filter`."""
    name, lags = space.hidden_signal.name, range(min(MAX_BLOCK_ORDER, space.max_pool_lag) + 1)
    terms = [term for lag in lags for term in _build_spline_terms(name, lag, hidden_filter.knots)]
    terms += [(Factor(name, lag, power),) for lag in lags for power in (2, 3)]
    terms += space.build_linear_terms(MAX_BLOCK_ORDER, MAX_BLOCK_ORDER + 1, is_delayed=True)
    terms += space.build_nonlinear_terms(space.build_factor(space.dataset.output_index, 1))
    variables = space.build_variables(1, 1, is_delayed=True)
    return terms + [(factor, Factor(name, 0)) for factor in variables]


def _compute_penalized_cost(candidate: Candidate, cost: float, data: SimulationData) -> float:
    """Return the logarithm of `cost` plus four times BIC's penalty per row."""
    row_count = data.scored_count
    return math.log(cost + 1e-300) + 4 * candidate.parameter_count * math.log(row_count) / row_count


def _generate_pole_seeds(
    space: SearchSpace, data: SimulationData, linear_model: Candidate
) -> Iterator[Candidate]:
    """Yield a seed for each way to split the poles of `linear_model` around the nonlinearity.

    The best linear approximation of a Wiener-Hammerstein plant has the poles of both its blocks.
    """
    terms, theta = linear_model.terms, linear_model.theta
    order, signal_indices = space.get_output_order(terms), space.dataset.signal_indices
    output_coefficients = [(terms[i][0], theta[i]) for i in range(1, 1 + order)]
    poles = np.roots(np.r_[1, -sum_slopes_by_lag(output_coefficients)])
    poles /= np.maximum(np.abs(poles) / (MAX_FILTER_POLE - 0.005), 1)
    if order <= MAX_BLOCK_ORDER:
        inputs = zip(terms[1 + order :], theta[1 + order :], strict=True)
        numerator = [(signal_indices[t[0].signal], t[0].lag, weight) for t, weight in inputs]
        yield _build_seed(space, data, poles, numerator, 0, 0, knot_count=3)
    modes = [[p, p.conjugate()] if p.imag else [p] for p in poles if p.imag >= 0]
    for mode_count in range(1, len(modes) if len(space.inputs) == 1 else 0):
        for filter_modes in combinations(modes, mode_count):
            filter_poles = np.concatenate(filter_modes)
            output_order = order - len(filter_poles)
            if max(len(filter_poles), output_order) <= MAX_BLOCK_ORDER:
                for taps in _generate_low_pass_taps(space, len(filter_poles)):
                    yield _build_seed(
                        space, data, filter_poles, taps, output_order, output_order, knot_count=2
                    )


def _generate_low_pass_taps(space: SearchSpace, order: int) -> Iterator[_InputTaps]:
    """Yield the binomial numerator of a low-pass filter, at the dead time and at a shorter one.

    A short estimated dead time may be only the phase lag of several poles.
    """
    (index,) = space.inputs
    delay = space.dead_times[index]
    for first_lag in dict.fromkeys([delay, max(delay - MAX_BLOCK_ORDER, 0)]):
        yield [(index, first_lag + i, math.comb(order, i)) for i in range(order + 1)]


def _generate_generic_seeds(space: SearchSpace, data: SimulationData) -> Iterator[Candidate]:
    """Yield seeds with preset poles, for a plant with one input.

    A linear model reveals little about a filter that precedes an even function, as in a rectifier.
    """
    if len(space.inputs) > 1:
        return
    (index,) = space.inputs
    for frequency in _GENERIC_FREQUENCIES:
        poles = np.exp(frequency * np.array([-0.25 + 1j, -0.25 - 1j, -0.25]))
        for order, output_order, knot_count in ((2, 1, 2), (3, 0, 3)):
            is_delayed = space.dead_times[index] > MAX_BLOCK_ORDER
            lags = space.get_input_lags(index, order + 1, is_delayed=is_delayed)
            taps = [(index, lag, float(lag > lags[0])) for lag in lags]
            yield _build_seed(space, data, poles[:order], taps, output_order, 0, knot_count)


def _build_seed(
    space: SearchSpace,
    data: SimulationData,
    poles: ArrayLike,
    input_taps: _InputTaps,
    output_order: int,
    max_hidden_lag: int,
    knot_count: int,
) -> Candidate:
    """Return a candidate whose filter has `poles` and `input_taps`, scaled to unit variance.

    Its terms are `output_order` past outputs and a linear spline of the hidden signal, with
    `knot_count` knots, at each lag up to `max_hidden_lag`. They are fitted one step ahead.
    """
    feedback_weights, hidden_index = -np.atleast_1d(np.poly(poles)).real[1:], len(data.signals) - 2
    order = len(feedback_weights)
    taps = [(hidden_index, lag + 1) for lag in range(order)] + [tap[:2] for tap in input_taps]
    weights = np.r_[feedback_weights, [tap[2] for tap in input_taps]]
    centers = data.samples.mean(axis=1)
    centers[hidden_index] = 0
    hidden_filter = CandidateFilter(np.array(taps, np.int64), order, centers, weights, ())
    hidden_filter.simulate(data, samples := data.samples.copy())
    hidden_samples = samples[hidden_index, data.is_simulated]
    std = float(hidden_samples.std()) or 1.0
    hidden_filter.weights[order:] /= std
    knots = tuple(dict.fromkeys(np.quantile(hidden_samples / std, _KNOT_QUANTILES).tolist()))

    past_outputs = space.build_variables(output_order, 0, is_delayed=False)
    terms = [CONSTANT, *((factor,) for factor in past_outputs)]
    for lag in range(min(max_hidden_lag, space.max_pool_lag) + 1):
        terms += _build_spline_terms(space.hidden_signal.name, lag, knots[:knot_count])
    seed = Candidate(tuple(terms), np.zeros(len(terms)), {}, hidden_filter._replace(knots=knots))
    return fit_one_step(seed, data)


def _build_spline_terms(name: str, lag: int, knots: Sequence[float]) -> list[Term]:
    """Return the basis of a piecewise linear function of signal `name` at `lag`."""
    return [(Factor(name, lag),), *((Factor(name, lag, 1, knot, "abs"),) for knot in knots)]
