"""Tests for columns that are a formula of the output: a product, a ratio or a filtered copy."""

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.identify.granger import SIGNIFICANT_EVIDENCE, compute_residuals
from sysid2c.identify.inputs.evidence import EXACT_FRACTION, ColumnTests

_MIN_DIVISOR = 0.02  # of the signal's peak; a signal that comes closer to 0 is not a divisor
_MIN_COPY_ROWS, _MAX_COPY_ROWS = 20, 5000
_ROUNDING_MARGIN = 3  # times the variance that rounding accounts for
_MAX_COPY_RESIDUAL = 1e-2  # of the column's variance; coarser rounding could hide sensor noise
_FLOAT32_ROUNDING = 1e-7


def find_products(tests: ColumnTests) -> dict[int, int]:
    """Find the columns that are a product or a ratio of the output and another signal.

    Examples are a power and a resistance. Returns the other signal's index, by the column's index.
    """
    output, is_command = tests.output, [*tests.is_command, False]
    values = np.nan_to_num(tests.values[:, tests.rows])
    values /= np.abs(values).max(axis=1, keepdims=True) + 1e-300
    products = {}
    for column, factor in _match_factors(values, values).items():
        if not is_command[column] or is_command[factor]:
            products[column] = factor
        elif factor != output:  # if the power is commanded, the current is the derived signal
            products[factor] = column
    divisors = np.flatnonzero(np.abs(values[:-1]).min(axis=1) > _MIN_DIVISOR).tolist()
    reciprocals = np.zeros_like(values)
    reciprocals[divisors] = 1 / values[divisors]
    for column, divisor in _match_factors(values, reciprocals).items() if divisors else ():
        # Far from 0 a ratio is nearly a difference; and a static plant may multiply two inputs.
        nonlinear = tests.compute_unexplained_fraction(column, [output, divisor], is_static=True)
        drives_output = tests.compute_influence(divisor, output) > SIGNIFICANT_EVIDENCE
        if nonlinear > EXACT_FRACTION / 10 and drives_output and not is_command[column]:
            products.setdefault(column, divisor)
    return products


def _match_factors(values: FloatArray, factors: FloatArray) -> dict[int, int]:
    """Return the index in `factors` for each column of `values` that is the output times a factor.

    The product must explain nearly all the residual of a linear fit on the output and that factor.
    """
    basis = np.linalg.qr(np.column_stack([np.ones(values.shape[1]), values[-1]]))[0]
    columns, factors, products = (
        table - table @ basis @ basis.T for table in (values[:-1], factors, factors * values[-1])
    )
    factors[-1] = 0
    factor_energies = _sum_row_products(factors, factors) + 1e-300
    products -= (_sum_row_products(products, factors) / factor_energies)[:, None] * factors
    linear_residuals = (
        _sum_row_products(columns, columns)[:, None] - (columns @ factors.T) ** 2 / factor_energies
    )
    explained = (columns @ products.T) ** 2 / (_sum_row_products(products, products) + 1e-300)
    unexplained = 1 - explained / (np.maximum(linear_residuals, 0) + 1e-9 * values.shape[1])
    np.fill_diagonal(unexplained, 1)
    return {
        column: factor
        for column, factor in enumerate(unexplained.argmin(axis=1).tolist())
        if unexplained[column, factor] < EXACT_FRACTION
    }


def _sum_row_products(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the dot product of each row of `first` with the same row of `second`."""
    return np.asarray(np.einsum("ij,ij->i", first, second))


def is_copy(samples: FloatArray, label: FloatArray) -> bool:
    """Return whether `samples` are `label`, scaled or filtered in first order, to within rounding.

    A real sensor has independent noise, however well it correlates with the label. A delayed label
    is not a copy, since its value is available by the time of the prediction.
    """
    present = np.array([samples, label])
    for table in (present, np.vstack([present[:, 1:], present[:, :-1]])):
        table = table[:, ~np.isnan(table).any(axis=0)][:, :_MAX_COPY_ROWS]
        if table.shape[1] < _MIN_COPY_ROWS or not np.ptp(table, axis=1).all():
            return False
        quanta = np.array([_estimate_quantization_step(row) for row in table]) / table.std(axis=1)
        table = (table - table.mean(axis=1, keepdims=True)) / table.std(axis=1, keepdims=True)
        # The label's innovations must explain the part of the column that the past does not.
        innovations, label_innovations = compute_residuals(table[2:], table[:2])
        slope = innovations @ label_innovations / (label_innovations @ label_innovations + 1e-300)
        rounding_variance = len(table) / 2 * (quanta[0] ** 2 + (slope * quanta[1]) ** 2) / 12
        limit = min(_ROUNDING_MARGIN * rounding_variance, _MAX_COPY_RESIDUAL * innovations.var())
        if (innovations - slope * label_innovations).var() < limit:
            return True
    return False


def _estimate_quantization_step(samples: FloatArray) -> float:
    """Return the spacing of the grid that `samples` lie on, or else a bound on float32 rounding."""
    gaps = np.diff(np.unique(samples))
    is_grid = np.abs(gaps / gaps.min() - np.round(gaps / gaps.min())).mean() < 0.05
    return float(max(gaps.min() * is_grid, 10 * _FLOAT32_ROUNDING * np.abs(samples).max()))
