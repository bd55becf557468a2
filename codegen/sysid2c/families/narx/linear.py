"""A linear model as arrays of weights."""

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.families.narx.spec import NarxSpec


def compute_linear_weights(spec: NarxSpec) -> tuple[FloatArray, FloatArray]:
    """Return the weights by lag, output and signal, and each output's constant with all offsets."""
    columns = {signal.name: i for i, signal in enumerate(spec.signals)}
    weights = np.zeros((spec.history + 1, len(spec.outputs), len(columns)))
    constants = np.zeros(len(spec.outputs))
    for row, output in enumerate(spec.outputs):
        for term in output.terms:
            if not term.factors:
                constants[row] += term.coefficient
            elif (f := term.factors[0]).signal != output.noise:  # the noise is 0 in a free run
                weights[f.lag, row, columns[f.signal]] += term.coefficient
                weights[f.max_lag, row, columns[f.signal]] -= term.coefficient * f.difference
                constants[row] -= term.coefficient * f.offset
    return weights, constants
