"""Parameter estimation for a candidate: one step ahead, or on the free-run (output) error.

Fitting to the free-run error, by Levenberg-Marquardt, is called refinement.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from sysid2c.common.arrays import FloatArray
from sysid2c.families.narx.search.candidate import Candidate, Simulation
from sysid2c.families.narx.search.folds import SimulationData
from sysid2c.identify.dynamics import compute_spectral_radius

MAX_FILTER_POLE = 0.995  # no measurement corrects a filter, so its initial error must decay
_COST_TOLERANCE = 3e-3  # iteration stops when the relative decrease in cost is smaller
_INITIAL_DAMPING, _MIN_DAMPING = 1e-4, 1e-13
_MAX_STEP_ATTEMPTS = 7  # per iteration, each with more damping


def fit_one_step(candidate: Candidate, data: SimulationData) -> Candidate:
    """Return `candidate` with the coefficients that minimize the one-step-ahead error."""
    candidate = candidate._replace(theta=np.zeros(len(candidate.terms)))
    simulation = Simulation(candidate, remove_output_limits(data), is_free_run=False)
    regressors = simulation.linearize(simulation.initial_parameters)[1][:, : len(candidate.terms)]
    theta = _solve_damped(regressors.T @ regressors, simulation.errors @ regressors, _MIN_DAMPING)
    return candidate if theta is None else candidate._replace(theta=theta)


def fit_free_run(
    candidate: Candidate, chunks: Sequence[SimulationData], max_iterations: int
) -> tuple[Candidate, float]:
    """Minimize the sum of squared free-run errors on `chunks`. Return the result and that sum."""
    simulations = [Simulation(candidate, data) for data in chunks]
    parameters, damping, cost = simulations[0].initial_parameters, _INITIAL_DAMPING, math.inf
    for iteration in range(max_iterations):
        cost, gram, gradient = _build_normal_equations(simulations, parameters)
        for attempt in range(_MAX_STEP_ATTEMPTS):  # noqa: B007 (it is read below)
            step = _solve_damped(gram, gradient, damping)
            if step is not None and _is_feasible(candidate, new_parameters := parameters + step):
                new_cost = sum(each.compute_cost(new_parameters) for each in simulations)
                if new_cost < cost:
                    break
            damping *= 12
        else:
            break
        parameters, decrease, cost = new_parameters, 1 - new_cost / cost, new_cost
        # In the first iterations, a small decrease may only mean that the damping is too strong.
        if decrease < _COST_TOLERANCE and (attempt or iteration > 3 or damping < 1e-6):
            break
        damping = max(damping / (3 if attempt else 30), _MIN_DAMPING)
    return simulations[0].build_candidate(parameters)._replace(is_refined=True), cost


def refit_candidate(candidate: Candidate, data: SimulationData, max_iterations: int) -> Candidate:
    """Fit `candidate` again: on the free-run error if it is refined, else one step ahead."""
    if candidate.is_refined:
        return fit_free_run(candidate, [data], max_iterations)[0]
    return fit_one_step(candidate, data)


def remove_output_limits(data: SimulationData) -> SimulationData:
    """Return `data` with no clamping of predictions, as a linear least-squares fit requires."""
    return dataclasses.replace(data, output_limits=(-math.inf, math.inf))


def compute_standard_errors(candidate: Candidate, chunks: Sequence[SimulationData]) -> FloatArray:
    """Return the standard errors of the coefficients, assuming white free-run errors."""
    quadratic = QuadraticCost(candidate, chunks)
    noise_variance = quadratic.cost / sum(data.scored_count for data in chunks)
    return np.sqrt(quadratic.variances[: len(candidate.terms)] * noise_variance)


class QuadraticCost:
    """The Gauss-Newton approximation of the free-run cost around a candidate's parameters."""

    def __init__(self, candidate: Candidate, chunks: Sequence[SimulationData]) -> None:
        simulations = [Simulation(candidate, data) for data in chunks]
        self._simulation = simulations[0]
        self.parameters = simulations[0].initial_parameters.copy()
        self.cost, gram, _ = _build_normal_equations(simulations, self.parameters)
        inverse = _solve_damped(gram, np.eye(len(gram)), 100 * _MIN_DAMPING)
        self._covariance = np.eye(len(gram)) if inverse is None else inverse
        self.jacobian_norms = np.sqrt(gram.diagonal())

    @property
    def variances(self) -> FloatArray:
        """The variance of each parameter, for errors of unit variance."""
        return np.maximum(self._covariance.diagonal(), 1e-300)

    def build_candidate(self) -> Candidate:
        """Return the candidate with the current `parameters`."""
        return self._simulation.build_candidate(self.parameters)

    def constrain_parameter(self, index: int, value: float) -> None:
        """Hold parameter `index` at `value`, and move the unconstrained ones to the new minimum."""
        column = self._covariance[index].copy()
        if column[index] > 0:
            self.parameters += column / column[index] * (value - self.parameters[index])
            self._covariance -= np.outer(column, column / column[index])
        self._covariance[index] = self._covariance[:, index] = 0
        self.parameters[index] = value


def round_with_compensation(candidate: Candidate, chunks: Sequence[SimulationData]) -> Candidate:
    """Round the parameters to float32 one at a time, adjusting the rest to offset each rounding.

    The terms of a slow plant nearly cancel, so independent rounding can change its response.
    """
    quadratic = QuadraticCost(candidate, chunks)
    contributions = np.abs(quadratic.parameters) * quadratic.jacobian_norms
    for index in np.argsort(-contributions, kind="stable"):
        quadratic.constrain_parameter(int(index), float(np.float32(quadratic.parameters[index])))
    return quadratic.build_candidate()


def _build_normal_equations(
    simulations: Sequence[Simulation], parameters: FloatArray
) -> tuple[float, FloatArray, FloatArray]:
    """Return e'e, J'J and J'e at `parameters`, summed over `simulations`."""
    cost, gram, gradient = 0.0, np.zeros((len(parameters),) * 2), np.zeros(len(parameters))
    for simulation in simulations:
        chunk_cost, jacobian = simulation.linearize(parameters)
        cost += chunk_cost
        gram += jacobian.T @ jacobian
        gradient += simulation.errors @ jacobian
    return cost, gram, gradient


def _solve_damped(gram: FloatArray, right_side: FloatArray, damping: float) -> FloatArray | None:
    """Solve (gram + damping * diag(gram)) x = right_side. Return None if that fails."""
    diagonal = gram.diagonal()
    if not np.isfinite(diagonal).all():  # the free run is unstable
        return None
    damped = gram.copy()
    damped.flat[:: len(diagonal) + 1] += damping * (diagonal + 1e-20 * diagonal.max()) + 1e-300
    _, solution, error_code = lapack.dposv(damped, right_side)
    return None if error_code else np.asarray(solution)


def _is_feasible(candidate: Candidate, parameters: FloatArray) -> bool:
    """Return whether `parameters` are finite, with any filter's poles below `MAX_FILTER_POLE`."""
    if not np.isfinite(parameters).all():
        return False
    if not (hidden_filter := candidate.filter):
        return True
    feedback_weights = parameters[-len(hidden_filter.weights) :][: hidden_filter.order]
    return compute_spectral_radius(feedback_weights) < MAX_FILTER_POLE
