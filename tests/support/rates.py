"""Test data and a SciPy oracle for decimation."""

import numpy as np
from scipy import signal

TERMS = ["y[k-1]", "u[k]", "u[k-1]"]


def compute_filter_taps(factor):
    """Return the anti-aliasing filter's impulse response: three moving averages of `factor`."""
    average = np.full(factor, 1 / factor)
    return signal.convolve(signal.convolve(average, average), average)


def decimate_with_scipy(x, factor):
    """Filter `x` with SciPy and keep every `factor`-th sample. `x[0]` pads the start."""
    h = compute_filter_taps(factor)
    return signal.convolve(np.r_[np.full(len(h) - 1, x[0]), x], h, "valid", "direct")[::factor]


def simulate_fast_log(rows=2000, seed=0):
    """Simulate a 50 ms first-order lag at 1 kHz, with 102 Hz hum that aliases to 2 Hz at 100 Hz."""
    random, t = np.random.default_rng(seed), np.arange(rows) / 1000
    u = np.repeat(random.uniform(0, 1, rows // 40 + 1), 40)[:rows]
    y = signal.lfilter([0, 0.04], [1, -0.98], u)
    return {"time_s": t, "u": u, "y": y + 0.3 * np.sin(2 * np.pi * 102 * t)}


def write_csv(path, log):
    """Write the mapping `log` to `path` at full precision, and return `path`."""
    table = np.column_stack(list(log.values()))
    np.savetxt(path, table, "%.17g", ",", header=",".join(log), comments="")
    return path
