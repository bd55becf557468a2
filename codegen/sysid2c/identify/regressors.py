"""The regressor matrix of a list of terms, computed one block of rows at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.identify.dataset import Dataset
from sysid2c.model.scaling import get_sqrt_gain
from sysid2c.model.terms import FUNCTIONS, Factor, Term
from sysid2c.reference.floating import apply_function
from sysid2c.reference.jit import compile_entry

_MIN_BLOCK_ROWS = 1024


def iterate_regressor_blocks(
    dataset: Dataset, terms: Sequence[Term], usable: BoolArray
) -> Iterator[FloatArray]:
    """Yield the `usable` rows of the matrix [terms, output], in scaled units, block by block.

    Each block is in column-major order, as LAPACK expects.
    """
    output = dataset.signals[-1]
    output_term = (Factor(output.name, 0, offset=output.offset),)
    factor_table = np.array(
        [
            (column, *encode_factor(dataset, factor))
            for column, term in enumerate([*terms, output_term])
            for factor in term
            for _ in range(factor.power)
        ]
    )
    rows = np.flatnonzero(usable)
    block_size = max(_MIN_BLOCK_ROWS, 2 * len(terms))
    for start in range(0, len(rows), block_size):
        block_rows = rows[start : start + block_size]
        block = np.ones((len(terms) + 1, len(block_rows)))
        _multiply_factors(block, dataset.values, block_rows, factor_table)
        yield block.T


def encode_factor(dataset: Dataset, factor: Factor) -> tuple[int, int, int, bool, float, float]:
    """Return the numbers from which a kernel evaluates `factor` on the samples of `dataset`.

    They are the signal's index, the lag, the function's index, whether the factor is a difference,
    and the offset and gain that scale a sample.
    """
    index = dataset.signal_indices[factor.signal]
    signal, function = dataset.signals[index], FUNCTIONS.index(factor.function)
    gain = get_sqrt_gain(factor, signal) / signal.scale
    return index, factor.lag, function, factor.difference, factor.offset, gain


@compile_entry
def _multiply_factors(
    block: FloatArray, values: FloatArray, rows: NDArray[np.intp], factor_table: FloatArray
) -> None:
    """Multiply each factor, evaluated at `rows`, into the row of `block` that holds its term.

    A row of `factor_table` is the term's index, followed by the result of `encode_factor`.
    """
    is_contiguous = rows[-1] - rows[0] == len(rows) - 1
    for i in range(len(factor_table)):
        column, signal = block[int(factor_table[i, 0])], values[int(factor_table[i, 1])]
        lag, function = int(factor_table[i, 2]), int(factor_table[i, 3])
        is_difference, offset, gain = factor_table[i, 4], factor_table[i, 5], factor_table[i, 6]
        if is_contiguous and not (function or is_difference):  # this loop vectorizes
            samples = signal[rows[0] - lag :]
            for k in range(len(rows)):
                column[k] *= (samples[k] - offset) * gain
        else:
            for k in range(len(rows)):
                baseline = signal[rows[k] - lag - 1] if is_difference else offset
                column[k] *= apply_function(
                    (signal[rows[k] - lag] - baseline) * gain, function, 1.0
                )
