"""Fits find the true inputs and plant under random plants, controllers, noise and columns."""

import pytest

from support.random_logs import draw_closed_loop, draw_open_loop, evaluate_fit

LOG_COUNT = 200
# The structure search takes most of the time, and input selection does not depend on it.
FAST_OPTIONS = {"degree": 1, "adapt": None, "validate": False, "precision": "float64", "jobs": 1}


@pytest.mark.parametrize("closed_loop", [True, False])
def test_random_logs_give_the_true_inputs_and_plant(closed_loop):
    draw_log = draw_closed_loop if closed_loop else draw_open_loop
    options = FAST_OPTIONS if closed_loop else FAST_OPTIONS | {"lags": 8, "estimator": "free-run"}
    outcomes = [evaluate_fit(draw_log(seed), closed_loop, **options) for seed in range(LOG_COUNT)]
    assert sum(outcome.has_true_inputs for outcome in outcomes) >= 0.95 * LOG_COUNT
    assert sum(outcome.is_silently_wrong for outcome in outcomes) <= 0.01 * LOG_COUNT
