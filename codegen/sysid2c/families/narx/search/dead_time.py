"""Estimation of each input's dead time, and ranking of the inputs by predictive power."""

from collections.abc import Sequence

import numpy as np

from sysid2c.common.arrays import FloatArray, IndexArray
from sysid2c.identify.dataset import Dataset

MAX_DEAD_TIME = 400
# Only this many inputs are searched beyond polynomials, since that work is quadratic in the count.
_MAX_LEADING_INPUTS = 12
_MAX_ROWS = 4000
_TAP_COUNT = 3  # per signal, in the small ARX model whose delay is varied
_MIN_COST_DECREASE = 25  # in rows * ln(variance), for a dead time to be significant


def estimate_dead_times(dataset: Dataset, inputs: Sequence[int], max_delay: int) -> dict[int, int]:
    """Return the dead time in samples of each of the most predictive `inputs`, by input index.

    The dead time is the delay, below `max_delay`, at which a small ARX model predicts best.
    """
    max_delay = min(max_delay, MAX_DEAD_TIME) if max_delay >= 2 * _TAP_COUNT else 1
    lags = {
        dataset.output_index: [_TAP_COUNT],
        **{index: [max_delay + _TAP_COUNT] for index in inputs},
    }
    rows = np.flatnonzero(dataset.find_usable_rows(lags))[:_MAX_ROWS]
    if len(rows) < 10 * _TAP_COUNT:
        return dict.fromkeys(inputs[:_MAX_LEADING_INPUTS], 0)
    costs = {index: _compute_delay_costs(dataset, rows, index, max_delay, {}) for index in inputs}
    leading = sorted(sorted(inputs, key=lambda index: costs[index].min())[:_MAX_LEADING_INPUTS])
    delays = {index: _select_delay(costs[index]) for index in leading}
    if len(leading) > 1 and len(rows) >= 4 * _TAP_COUNT * len(leading):
        for index in leading:  # a second pass, with the other inputs at their estimated delays
            other_delays = {other: delays[other] for other in leading if other != index}
            delays[index] = _select_delay(
                _compute_delay_costs(dataset, rows, index, max_delay, other_delays)
            )
    return delays


def _select_delay(costs: FloatArray) -> int:
    """Return the delay of lowest cost, or 0 unless that is significantly lower than delay 0's."""
    return int(costs.argmin()) if costs.min() < costs[0] - _MIN_COST_DECREASE else 0


def _compute_delay_costs(
    dataset: Dataset,
    rows: IndexArray,
    input_index: int,
    max_delay: int,
    other_delays: dict[int, int],
) -> FloatArray:
    """Return rows * ln(residual sum of squares) of the ARX model for each delay of one input.

    The model also has the inputs in `other_delays`, each at its delay.
    """

    def stack_lags(index: int, first_lag: int, lag_count: int) -> FloatArray:
        lags = np.arange(first_lag, first_lag + lag_count)
        return np.asarray(dataset.scaled[index][rows - lags[:, None]])

    common_regressors = [np.ones(len(rows)), stack_lags(dataset.output_index, 1, _TAP_COUNT)]
    common_regressors += [stack_lags(i, delay, _TAP_COUNT) for i, delay in other_delays.items()]
    basis = np.linalg.qr(np.vstack(common_regressors).T)[0]
    columns = np.vstack(
        [
            stack_lags(input_index, 0, max_delay + _TAP_COUNT - 1),
            stack_lags(dataset.output_index, 0, 1),
        ]
    )
    columns -= columns @ basis @ basis.T
    windows = np.lib.stride_tricks.sliding_window_view(columns[:-1], _TAP_COUNT, axis=0)
    grams, products = windows.mT @ windows, columns[-1] @ windows
    grams += (1e-9 * grams.max() + 1e-300) * np.eye(_TAP_COUNT)
    explained = np.sum(products * np.linalg.solve(grams, products[..., None])[..., 0], axis=1)
    total = columns[-1] @ columns[-1]
    return np.asarray(len(rows) * np.log(np.maximum(total - explained, 1e-9 * total + 1e-300)))
