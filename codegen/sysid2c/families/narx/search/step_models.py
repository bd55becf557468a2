"""The model of a step test: a few poles and a dead time, fitted to the free-run error.

A step test has no rows to hold out, and least squares is biased on its slow, noisy response. So a
few small structures are compared by BIC, each simulated from the steady state before the step.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.families.narx.search.candidate import Candidate, Simulation, simulate_errors
from sysid2c.families.narx.search.dead_time import MAX_DEAD_TIME
from sysid2c.families.narx.search.folds import DataSplitter, SimulationData
from sysid2c.families.narx.search.refinement import fit_free_run, fit_one_step, remove_output_limits
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.dynamics import apply_all_pole_filter, compute_spectral_radius
from sysid2c.identify.granger import compute_residuals
from sysid2c.model.spec import Signal
from sysid2c.model.terms import CONSTANT, Factor, Term

_HIGHER_ORDERS = ((2, 1), (2, 2), (3, 1), (3, 3))  # (poles, lags per input), tried after (1, 1)
_MAX_ITERATIONS = 40
_MSE_FLOOR = 1e-12  # in scaled units
_MAX_GRID_ROWS = 2000
_MAX_BASELINE_DRIFT = 0.02  # before the step, as a fraction of the output's range
_MIN_EFFECTIVE_ROWS = 8


class StepModel(NamedTuple):
    """A linear candidate that was fitted to a step test."""

    candidate: Candidate
    data: SimulationData  # the log, preceded by any padding at the baseline
    mse: float  # of the free run; infinite if the model is unstable
    input_lags: range


def fit_step_model(
    dataset: Dataset, inputs: Sequence[int], hidden_signal: Signal
) -> StepModel | None:
    """Return the model with the lowest BIC, or None if no model is stable.

    Parameters
    ----------
    dataset
        The data of a step test.
    inputs
        The indices of the stepped inputs.
    hidden_signal
        The signal that a filter would produce.
    """
    fitter = _StepFitter(dataset, inputs, hidden_signal)
    pole, delay = fitter.search_grid()
    best = fitter.fit_best_delay(np.array([pole]), range(delay, delay + 1))
    slow_pole, first_order_delay = np.clip(best.candidate.theta[1], 0, 1), best.input_lags.start
    for order, lag_count in _HIGHER_ORDERS:
        # A first-order model absorbs a second time constant into its dead time.
        fast_pole = math.exp(-3 / (first_order_delay or 1)) if lag_count == 1 else slow_pole**6
        delay = first_order_delay // 2 if lag_count == 1 else first_order_delay
        poles = np.r_[slow_pole, fast_pole, fast_pole**6][:order]
        model = fitter.fit_best_delay(poles, range(delay, delay + lag_count))
        added_count = len(model.candidate.terms) - len(best.candidate.terms)
        row_count = _count_effective_rows(model)
        penalty = max(added_count, 0) * (2 + math.log(row_count)) / row_count
        if (model.mse + _MSE_FLOOR) * math.exp(penalty) < best.mse + _MSE_FLOOR:
            best = model
    return best if math.isfinite(best.mse) else None


def _count_effective_rows(model: StepModel) -> float:
    """Return the effective sample size, given the lag-1 autocorrelation of the model's errors.

    With the actual row count, BIC would accept an extra pole that only fits a drift.
    """
    row_count = model.data.scored_count
    errors = simulate_errors(model.candidate, model.data)[-row_count * 4 // 5 :]  # skip the padding
    correlation = max(float(errors[1:] @ errors[:-1] / (errors @ errors + 1e-300)), 0.0)
    return float(max(row_count * (1 - correlation) / (1 + correlation), _MIN_EFFECTIVE_ROWS))


class _StepFitter:
    """Fits linear models of a given order to one step test."""

    def __init__(self, dataset: Dataset, inputs: Sequence[int], hidden_signal: Signal) -> None:
        self._dataset, self._inputs = dataset, list(inputs)
        self._max_delay = min(MAX_DEAD_TIME, dataset.row_count // 4)
        padded = replace(dataset, values=np.hstack([self._build_padding(), dataset.values]))
        warmup_length = self._max_delay + len(_HIGHER_ORDERS)
        self._data = DataSplitter(
            padded, inputs, hidden_signal, warmup_length, assumes_steady_start=True
        ).build_data([(0, padded.row_count)])

    def _build_padding(self) -> FloatArray:
        """Return rows at the baseline before the step, or no rows if the baseline is not steady.

        Without them, the few rows before the step would have little weight in the fit.
        """
        dataset = self._dataset
        inputs = np.nan_to_num(dataset.scaled[self._inputs])
        has_stepped = np.abs(inputs - inputs[:, :1]) > np.ptp(inputs, axis=1, keepdims=True) / 10
        baseline = dataset.values[:, : has_stepped.any(axis=0).argmax()]
        baseline = baseline[:, ~np.isnan(baseline[[*self._inputs, -1]]).any(axis=0)]
        if not baseline.size:
            return baseline
        y, output = baseline[-1], dataset.signals[-1]
        drift = y[: (len(y) + 1) // 2].mean() - y[len(y) // 2 :].mean()
        standard_error = np.nanmedian(np.abs(np.diff(dataset.values[-1]))) / math.sqrt(len(y))
        if abs(drift) > _MAX_BASELINE_DRIFT / 4 * (output.high - output.low) + 6 * standard_error:
            return baseline[:, :0]
        return np.repeat(baseline.mean(axis=1)[:, None], dataset.row_count // 8, axis=1)

    def search_grid(self) -> tuple[float, int]:
        """Return the pole and the dead time of the best first-order model on a coarse grid."""
        dataset = self._dataset
        rows = np.flatnonzero(~dataset.missing[-1])
        rows = rows[:: -(-len(rows) // _MAX_GRID_ROWS)]
        inputs = np.nan_to_num(dataset.scaled[self._inputs].T)
        delays = np.unique(np.geomspace(1, self._max_delay + 1, 16).astype(int) - 1).tolist()
        costs = {}
        for pole in np.exp(-1 / np.geomspace(0.5, 2 * dataset.row_count, 14)).tolist():
            filtered = apply_all_pole_filter(np.array([pole]), inputs - inputs[0])
            for delay in delays:
                regressors = filtered[np.maximum(rows - delay, 0)].T
                costs[pole, delay] = compute_residuals(regressors, dataset.scaled[-1, rows]).var()
        return min(costs, key=costs.__getitem__)

    def fit_best_delay(self, poles: FloatArray, lags: range) -> StepModel:
        """Fit a model from the initial `poles` and `lags`, with a pattern search on its delay."""
        order, data = len(poles), self._data
        candidate = Candidate.from_terms(self._build_terms(order, lags))
        starts = [_fit_with_fixed_poles(candidate, poles, data), fit_one_step(candidate, data)]
        best, visited_delays = self._fit_from_starts(starts, order, lags), {lags.start}
        stride = max(lags.start // 4, 1)
        while stride:
            center = best
            for delay in (center.input_lags.start - stride, center.input_lags.start + stride):
                if delay not in visited_delays and 0 <= delay <= self._max_delay:
                    visited_delays.add(delay)
                    new_lags = range(delay, delay + len(lags))
                    start = Candidate(self._build_terms(order, new_lags), center.candidate.theta)
                    model = self._fit_from_starts([start], order, new_lags)
                    best = min(best, model, key=attrgetter("mse"))
            stride //= 1 if best is not center else 2
        return best

    def _build_terms(self, order: int, lags: range) -> tuple[Term, ...]:
        """Return the constant, `order` past outputs, and each input at `lags`."""
        variables = [(self._dataset.output_index, lag) for lag in range(1, order + 1)]
        variables += [(index, lag) for index in self._inputs for lag in lags]
        signals = self._dataset.signals
        terms = [(Factor(signals[i].name, lag, offset=signals[i].offset),) for i, lag in variables]
        return (CONSTANT, *terms)

    def _fit_from_starts(self, starts: Sequence[Candidate], order: int, lags: range) -> StepModel:
        """Refine each of `starts`, which have `order` poles and input `lags`. Return the best."""
        data = self._data
        results = (fit_free_run(start, [data], _MAX_ITERATIONS) for start in starts)
        candidate, cost = min(results, key=itemgetter(1))
        is_stable = (
            compute_spectral_radius(candidate.theta[1 : 1 + order])
            <= 1 + 3 / self._dataset.row_count
        )
        mse = cost / data.scored_count if is_stable else math.inf
        return StepModel(candidate, data, mse, lags)


def _fit_with_fixed_poles(
    candidate: Candidate, poles: FloatArray, data: SimulationData
) -> Candidate:
    """Return `candidate` with `poles`, and its other coefficients fitted to the free-run error.

    With the poles fixed, that is a linear least-squares problem.
    """
    theta = np.zeros(len(candidate.terms))
    theta[1 : 1 + len(poles)] = -np.poly(poles)[1:]
    free_indices = np.r_[0, 1 + len(poles) : len(theta)]
    simulation = Simulation(candidate._replace(theta=theta), remove_output_limits(data))
    jacobian = simulation.linearize(simulation.initial_parameters)[1][:, free_indices]
    theta[free_indices] = np.linalg.lstsq(jacobian, simulation.errors)[0]
    return candidate._replace(theta=theta)
