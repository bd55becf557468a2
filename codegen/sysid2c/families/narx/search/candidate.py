"""The candidate model of the structure search, and its simulation."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sysid2c.common.arrays import FloatArray
from sysid2c.families.narx.search.folds import SimulationData
from sysid2c.families.narx.search.kernels import (
    ATOM_DTYPE,
    NO_DERIVATIVES,
    WORKSPACE_ROWS,
    IndexTable,
    TermTables,
    simulate_filter,
    simulate_terms,
)
from sysid2c.model.scaling import get_sqrt_gain
from sysid2c.model.spec import Signal
from sysid2c.model.terms import FUNCTIONS, Factor, Term

Knot = tuple[str, float]  # the signal name and the offset c of a factor abs(signal - c)


class CandidateFilter(NamedTuple):
    """A linear filter whose output is the hidden signal.

    The hidden signal is a weighted sum of its past values and of the centered inputs.
    """

    taps: IndexTable  # one (signal index, lag) per weight, the feedback taps first
    order: int  # the number of feedback taps
    centers: FloatArray  # the value subtracted from each signal
    weights: FloatArray
    knots: tuple[float, ...]  # breakpoints to try in the nonlinearity that follows the filter

    def simulate(
        self, data: SimulationData, samples: FloatArray, sensitivities: FloatArray = NO_DERIVATIVES
    ) -> None:
        """Write the hidden signal into `samples`, and its derivatives into `sensitivities`."""
        simulate_filter(
            samples, data.is_segment_start, self.taps, self.centers, self.weights, sensitivities
        )


class Candidate(NamedTuple):
    """A model under consideration, with its parameters in scaled units."""

    terms: tuple[Term, ...]
    theta: FloatArray
    knot_shifts: Mapping[Knot, float] | None = None  # None if the knots are not fitted
    filter: CandidateFilter | None = None
    is_refined: bool = False  # whether it was fitted to the free-run error

    @classmethod
    def from_terms(cls, terms: Sequence[Term]) -> Candidate:
        """Return a candidate with `terms` and zero coefficients."""
        return cls(tuple(terms), np.zeros(len(terms)))

    @property
    def parameter_count(self) -> int:
        """The number of fitted parameters: coefficients, knot shifts and filter weights."""
        knot_count = 0 if self.knot_shifts is None else len(find_knots(self.terms))
        return len(self.terms) + knot_count + (len(self.filter.weights) if self.filter else 0)

    @property
    def term_count(self) -> int:
        """The number of terms, including the filter's taps and the filter's constant."""
        return len(self.terms) + (len(self.filter.weights) + 1 if self.filter else 0)

    @property
    def filter_order(self) -> int:
        """The order of the filter, or 0 if there is none."""
        return self.filter.order if self.filter else 0


def find_knots(terms: tuple[Term, ...]) -> tuple[Knot, ...]:
    """Return the distinct nonzero breakpoints of the abs() factors in `terms`."""
    factors = (f for term in terms for f in term if f.function == "abs" and f.offset)
    return tuple(dict.fromkeys((factor.signal, factor.offset) for factor in factors))


class Simulation:
    """The prediction errors of a candidate on `data`, as a function of its parameter vector.

    The vector holds the coefficients, then the knot shifts, then the filter weights. `extra_terms`
    have no coefficients, but get Jacobian columns after those of the candidate's terms. The
    predictions are one step ahead unless `is_free_run`. `errors` holds those of the latest call.
    """

    def __init__(
        self,
        candidate: Candidate,
        data: SimulationData,
        extra_terms: tuple[Term, ...] = (),
        *,
        is_free_run: bool = True,
    ) -> None:
        self._candidate, self._data, self._is_free_run = candidate, data, is_free_run
        knot_shifts = candidate.knot_shifts
        self._knots = () if knot_shifts is None else find_knots(candidate.terms)
        self._tables, workspace_length = _build_term_tables(
            data.signals, candidate.terms + extra_terms, self._knots
        )
        self._samples = data.samples.copy()
        self._workspace = np.empty((WORKSPACE_ROWS, workspace_length))
        self._targets = data.samples[-1], data.is_simulated, data.is_scored
        self._extra_count = len(extra_terms)
        self._weights_offset = len(candidate.terms) + len(self._knots)
        self.errors = np.empty(len(data.is_simulated))
        self.initial_parameters = np.concatenate(
            [
                candidate.theta,
                [(knot_shifts or {}).get(knot, 0.0) for knot in self._knots],
                candidate.filter.weights if candidate.filter else [],
            ]
        )

    def compute_cost(self, parameters: FloatArray) -> float:
        """Return the sum of squared errors at `parameters`."""
        return self._simulate(parameters, NO_DERIVATIVES, NO_DERIVATIVES)

    def linearize(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        """Return the sum of squared errors and the Jacobian of the predictions at `parameters`."""
        row_count, data = len(self.errors), self._data
        jacobian = np.empty((row_count, len(parameters) + self._extra_count))
        sensitivities = np.empty((row_count, len(parameters) - self._weights_offset))
        cost = self._simulate(parameters, sensitivities, jacobian)
        if data.scored_count < np.count_nonzero(data.is_simulated):
            jacobian[~data.is_scored] = 0
        return cost, jacobian

    def build_candidate(self, parameters: FloatArray) -> Candidate:
        """Return a copy of the candidate with the parameter vector `parameters`."""
        candidate = self._candidate
        theta, shifts, weights = np.split(
            parameters.copy(), [len(candidate.terms), self._weights_offset]
        )
        knot_shifts = dict(zip(self._knots, shifts, strict=True))
        return candidate._replace(
            theta=theta,
            knot_shifts=None if candidate.knot_shifts is None else knot_shifts,
            filter=candidate.filter and candidate.filter._replace(weights=weights),
        )

    def _simulate(
        self, parameters: FloatArray, filter_sensitivities: FloatArray, jacobian: FloatArray
    ) -> float:
        if hidden_filter := self._candidate.filter:
            hidden_filter = hidden_filter._replace(weights=parameters[self._weights_offset :])
            hidden_filter.simulate(self._data, self._samples, filter_sensitivities)
        return float(
            simulate_terms(
                self._samples,
                self._targets,
                self._tables,
                parameters,
                len(self._candidate.terms),
                self._data.output_limits,
                self._is_free_run,
                filter_sensitivities,
                self._workspace,
                self.errors,
                jacobian,
            )
        )


def compute_mse(candidate: Candidate, data: SimulationData, *, is_free_run: bool = True) -> float:
    """Return the mean squared error of `candidate` on the scored rows of `data`."""
    simulation = Simulation(candidate, data, is_free_run=is_free_run)
    return simulation.compute_cost(simulation.initial_parameters) / max(data.scored_count, 1)


def simulate_errors(
    candidate: Candidate, data: SimulationData, *, is_free_run: bool = True
) -> FloatArray:
    """Return the error of `candidate` in each row of `data`, with 0 in the unscored rows."""
    simulation = Simulation(candidate, data, is_free_run=is_free_run)
    simulation.compute_cost(simulation.initial_parameters)
    return simulation.errors


@lru_cache(maxsize=256)
def _build_term_tables(
    signals: tuple[Signal, ...], terms: tuple[Term, ...], knots: tuple[Knot, ...]
) -> tuple[TermTables, int]:
    """Return the tables from which `simulate_terms` evaluates `terms`, and its workspace length."""
    products = [_expand_powers(term) for term in terms]
    atoms = dict.fromkeys(atom for product in products for atom in product)
    value_indices: dict[Term, int] = {(atom,): 1 + index for index, atom in enumerate(atoms)}
    value_indices[()] = 0
    pairs: list[tuple[int, int]] = []

    def intern_product(product: tuple[Factor, ...]) -> int:
        if product not in value_indices:
            pairs.append((intern_product(product[:-1]), value_indices[product[-1:]]))
            value_indices[product] = len(atoms) + len(pairs)
        return value_indices[product]

    signal_indices = {signal.name: index for index, signal in enumerate(signals)}
    atom_records = []
    for atom in atoms:
        index, knot = signal_indices[atom.signal], (atom.signal, atom.offset)
        signal, function = signals[index], FUNCTIONS.index(atom.function)
        knot_index = knots.index(knot) if atom.function == "abs" and knot in knots else -1
        bias = 0.0 if atom.difference else (signal.offset - atom.offset) / signal.scale
        atom_records.append(
            (
                index,
                atom.lag,
                function,
                atom.difference,
                knot_index,
                bias,
                get_sqrt_gain(atom, signal),
            )
        )
    term_indices = np.array([intern_product(product) for product in products], np.uint32)
    pair_table = np.array(pairs, np.uint32).reshape(-1, 2)
    workspace_length = max(len(value_indices), 2 + max((atom.max_lag for atom in atoms), default=0))
    return (np.array(atom_records, ATOM_DTYPE), pair_table, term_indices), workspace_length


@lru_cache(maxsize=4096)
def _expand_powers(term: Term) -> tuple[Factor, ...]:
    """Return the atoms of `term`: each factor at power 1, repeated as often as its power."""
    return tuple(replace(factor, power=1) for factor in term for _ in range(factor.power))
