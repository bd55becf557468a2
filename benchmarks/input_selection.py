"""How often the default fit of a random log finds the true inputs and plant, and what that costs.

    python benchmarks/input_selection.py [FIRST_SEED [COUNT]]

The logs are those of tests/support/random_logs.py. The tests use the seeds below 200.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import sysid2c
from sysid2c.identify.inputs.selection import InputSelectionOptions, select_inputs
from sysid2c.logs.sources import to_logs

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.random_logs import draw_closed_loop, draw_open_loop, evaluate_fit


def print_rates(seeds: range) -> None:
    """Print how often the fits of the random logs with `seeds` are correct, wrong or rejected."""
    print("| logs | true inputs and `closed_loop` | wrong plant, no warning | refused |")
    print("|---|--:|--:|--:|")
    for label, draw_log in (("closed loop", draw_closed_loop), ("open loop", draw_open_loop)):
        options = {"adapt": None, "validate": False, "precision": "float64"}
        outcomes = [
            evaluate_fit(draw_log(s), draw_log is draw_closed_loop, **options) for s in seeds
        ]
        is_correct, is_wrong, errors = np.array(outcomes).T
        rates = is_correct.mean(), is_wrong.mean(), np.isnan(errors).mean()
        print(f"| {label} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


def simulate_wide_log(column_count: int, row_count: int, follower_count: int) -> dict:
    """Return a log with three inputs, `follower_count` filters of the output, and noise columns."""
    random = np.random.default_rng(0)
    signals = lfilter([1], [1, -0.8], random.normal(size=(column_count, row_count)))
    noise_free = lfilter([0, 0.1], [1, -0.9], signals[:3].sum(axis=0))
    for index in range(3, 3 + follower_count):
        pole = random.uniform(0.5, 0.95)
        signals[index] = lfilter([1 - pole], [1, -pole], noise_free) + random.normal(
            0, 0.05, row_count
        )
    columns = {f"x{index}": signal for index, signal in enumerate(signals)}
    return columns | {"y": noise_free + random.normal(0, 0.05, row_count)}


def print_costs() -> None:
    """Print the time that input selection takes, beside that of the complete fit."""
    print("| log | choosing the inputs | the whole fit | fraction |\n|---|--:|--:|--:|")
    groups = {
        "20 closed loops": [draw_closed_loop(seed).columns for seed in range(20)],
        "20 open loops": [draw_open_loop(seed).columns for seed in range(20)],
        "200 columns, 2,000 rows": [simulate_wide_log(200, 2000, 0)],
        "the same, 100 of them dependent columns": [simulate_wide_log(200, 2000, 100)],
        "200 columns, 50,000 rows": [simulate_wide_log(200, 50_000, 10)],
    }
    for label, logs in groups.items():
        selection_seconds = fit_seconds = 0.0
        for log in map(to_logs, logs):
            fit_start = time.perf_counter()
            sysid2c.fit(log, "y")
            fit_end = time.perf_counter()
            select_inputs(log, ["y"], None, InputSelectionOptions())
            selection_seconds += time.perf_counter() - fit_end
            fit_seconds += fit_end - fit_start
        fraction = selection_seconds / fit_seconds
        print(f"| {label} | {selection_seconds:.2f} s | {fit_seconds:.1f} s | {fraction:.1%} |")


if __name__ == "__main__":
    first_seed, seed_count = [*map(int, sys.argv[1:]), *(20_000, 200)[len(sys.argv) - 1 :]]
    sysid2c.fit(draw_closed_loop(1).columns, "y")  # compiles the kernels
    sysid2c.fit(draw_open_loop(1).columns, "y")
    print_costs()
    print_rates(range(first_seed, first_seed + seed_count))
