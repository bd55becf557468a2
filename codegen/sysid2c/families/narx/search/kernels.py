"""Compiled float64 simulation of a candidate, with derivatives with respect to its parameters.

These kernels only guide the search. Each finalist is evaluated again by the reference
implementation, which computes what the generated C computes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.model.terms import ABS, SIGN, SQRT
from sysid2c.reference.floating import apply_function
from sysid2c.reference.jit import cached_njit

IndexTable = NDArray[Any]

# An atom is a factor of power 1: function(gain * (sample + bias - knot shift)). `knot` is the index
# of its knot shift among the fitted ones, or -1 if it has none.
ATOM_DTYPE = np.dtype(
    [(name, np.int64) for name in ("signal", "lag", "function", "difference", "knot")]
    + [("bias", np.float64), ("gain", np.float64)]
)
# Terms are evaluated into one vector of values: 1, the atoms, then products of two earlier values.
# The tables hold the atoms, the two value indices of each product, and each term's value index.
TermTables = tuple[Any, IndexTable, IndexTable]

WORKSPACE_ROWS = 5
NO_DERIVATIVES = np.zeros((0, 0))  # passed in place of an array of derivatives that is not needed
_MIN_SQRT = 1e-2  # the derivative of a square root is limited to its value at this root

_compiled: Any = cached_njit(nogil=True, fastmath={"contract"}, error_model="numpy", _nrt=False)


@_compiled  # type: ignore[untyped-decorator]
def simulate_filter(
    samples: FloatArray,
    is_segment_start: BoolArray,
    taps: IndexTable,
    centers: FloatArray,
    weights: FloatArray,
    sensitivities: FloatArray,
) -> None:
    """Write the filter's output into `samples[-2]`, starting each segment from the steady state.

    If `sensitivities` has columns, it receives the output's derivative by each weight.
    """
    hidden, column_count, start = len(samples) - 2, sensitivities.shape[1], 0
    dc_denominator = 1.0
    for i in range(len(weights)):
        dc_denominator -= weights[i] * (taps[i, 0] == hidden)
    for k in range(samples.shape[1]):
        start, total = k if is_segment_start[k] else start, 0.0
        for i in range(len(weights)):
            if k > start or taps[i, 0] != hidden:
                sample = samples[taps[i, 0], max(k - taps[i, 1], start)] - centers[taps[i, 0]]
                total += weights[i] * sample
        samples[hidden, k] = total if k > start else total / dc_denominator
        for i in range(column_count):
            sample = samples[taps[i, 0], max(k - taps[i, 1], start)] - centers[taps[i, 0]]
            sensitivities[k, i] = sample if k > start else sample / dc_denominator
        for i in range(column_count if k > start else 0):
            if taps[i, 0] == hidden:
                lagged_row = max(k - taps[i, 1], start)
                for j in range(column_count):
                    sensitivities[k, j] += weights[i] * sensitivities[lagged_row, j]


@_compiled  # type: ignore[untyped-decorator]
def simulate_terms(
    samples: FloatArray,
    targets: tuple[FloatArray, BoolArray, BoolArray],
    tables: TermTables,
    parameters: FloatArray,
    coefficient_count: int,
    output_limits: tuple[float, float],
    is_free_run: bool,
    filter_sensitivities: FloatArray,
    workspace: FloatArray,
    errors: FloatArray,
    jacobian: FloatArray,
) -> float:
    """Predict every row, fill `errors`, and return their sum of squares.

    `targets` holds the measured output and the masks of the simulated and the scored rows. The
    predictions are one step ahead unless `is_free_run`. Only the first `coefficient_count` terms
    have coefficients; the knot shifts follow those in `parameters`. If `jacobian` has rows, it
    receives a column for every term, then each knot shift, then each filter weight.
    """
    measured, is_simulated, is_scored = targets
    atoms, pairs, terms = tables
    output, pair_offset, column_count = len(samples) - 1, 1 + len(atoms), jacobian.shape[1]
    # An adjoint is the derivative of the prediction by a value, as in reverse-mode differentiation.
    values, adjoints, atom_derivatives = workspace[0], workspace[1], workspace[2]
    output_adjoints, hidden_adjoints = workspace[3], workspace[4]  # indexed by lag
    values[0], cost, lag_count = 1.0, 0.0, 0
    for atom in atoms:
        lag_count = max(lag_count, atom.lag + atom.difference + 1)
    active_pair_count = 0  # the later pairs serve only terms that have no coefficient
    for i in range(coefficient_count):
        active_pair_count = max(active_pair_count, terms[i] + 1 - pair_offset)
    for k in range(samples.shape[1]):
        prediction = measured[k]
        if is_simulated[k]:
            for i in range(len(atoms)):
                atom = atoms[i]
                value = samples[atom.signal, k - atom.lag] + atom.bias
                if atom.difference:
                    value -= samples[atom.signal, k - atom.lag - 1]
                atom_derivatives[i] = 1.0
                if atom.function:
                    if atom.knot >= 0:
                        value -= parameters[coefficient_count + atom.knot]
                    if atom.function == SIGN or value <= 0:
                        atom_derivatives[i] = -1.0 if atom.function == ABS else 0.0
                    value = apply_function(value * atom.gain, atom.function, 1.0)
                    if atom.function == SQRT:
                        atom_derivatives[i] *= atom.gain / (2 * max(value, _MIN_SQRT))
                values[1 + i] = value
            for i in range(len(pairs)):
                values[pair_offset + i] = values[pairs[i, 0]] * values[pairs[i, 1]]
            prediction = 0.0
            for i in range(coefficient_count):
                prediction += parameters[i] * values[terms[i]]
        has_gradient = is_simulated[k] and output_limits[0] <= prediction <= output_limits[1]
        if is_simulated[k] and not has_gradient:
            prediction = output_limits[1] if prediction > output_limits[1] else output_limits[0]
        samples[output, k] = prediction if is_free_run else measured[k]
        errors[k] = (measured[k] - prediction) * is_scored[k]
        cost += errors[k] * errors[k]
        if not len(jacobian):
            continue

        gradient = jacobian[k]
        for j in range(len(terms) if has_gradient else 0, column_count):
            gradient[j] = 0.0
        if not has_gradient:
            continue
        for i in range(len(terms)):
            gradient[i] = values[terms[i]]
        for i in range(pair_offset + active_pair_count):
            adjoints[i] = 0.0
        for i in range(coefficient_count):
            adjoints[terms[i]] = parameters[i]
        for i in range(active_pair_count - 1, -1, -1):
            if adjoints[pair_offset + i]:
                adjoints[pairs[i, 0]] += adjoints[pair_offset + i] * values[pairs[i, 1]]
                adjoints[pairs[i, 1]] += adjoints[pair_offset + i] * values[pairs[i, 0]]
        for lag in range(lag_count):
            output_adjoints[lag] = hidden_adjoints[lag] = 0.0
        for i in range(len(atoms)):
            atom, adjoint = atoms[i], adjoints[1 + i] * atom_derivatives[i]
            if adjoint and atom.knot >= 0:
                gradient[len(terms) + atom.knot] -= adjoint
            if adjoint and atom.signal >= output - 1:  # into output_adjoints or hidden_adjoints
                workspace[3 + output - atom.signal, atom.lag] += adjoint
                workspace[3 + output - atom.signal, atom.lag + 1] -= adjoint * atom.difference
        weight_gradient = gradient[column_count - filter_sensitivities.shape[1] :]
        for lag in range(lag_count):
            if is_free_run and output_adjoints[lag]:
                adjoint, lagged_gradient = output_adjoints[lag], jacobian[k - lag]
                for j in range(column_count):
                    gradient[j] += adjoint * lagged_gradient[j]
            if hidden_adjoints[lag]:
                adjoint, lagged_gradient = hidden_adjoints[lag], filter_sensitivities[k - lag]
                for j in range(len(weight_gradient)):
                    weight_gradient[j] += adjoint * lagged_gradient[j]
    return cost
