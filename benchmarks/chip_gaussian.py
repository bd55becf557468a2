"""For chip_speed.py: the cost of each update of an echo canceller, on Gaussian input."""

from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import sysid2c
from chip_peers import DRIVERS, Figures, build_emulator, profile_calls
from sysid2c.families import build_plan
from sysid2c.verify.harness import build_reference_device
from sysid2c.verify.test_vectors import generate_log_vectors

FITTED_ROWS, PROFILED_ROWS = 8000, 4000
SEGMENT_ROWS = 250  # at one level
LEVEL_RANGE_DB = 20
NOISE_STD = 0.01
PEAK_RATIO = 1.1  # Gaussian input exceeds any fitted range in time, which costs a guarded call
SPIKE_STDS, SPIKE_OFFSET = 50, 100  # one output spike near the end: its guard scans the history
_C_TYPES = {"float32": "float", "q15": "int16_t", "q31": "int32_t"}


def generate_echo_log(taps: int, warm_up_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the input and the output of a decaying random impulse response of length `taps`."""
    rng, row_count = np.random.default_rng(taps), FITTED_ROWS + warm_up_rows + PROFILED_ROWS
    response = rng.normal(size=taps) * np.exp(-4 * np.arange(taps) / taps)
    decibels = rng.uniform(-LEVEL_RANGE_DB, 0, row_count // SEGMENT_ROWS + 1)
    u = rng.normal(size=row_count) * 10 ** (decibels.repeat(SEGMENT_ROWS)[:row_count] / 20)
    u[-PROFILED_ROWS:] *= PEAK_RATIO * abs(u[:FITTED_ROWS]).max() / abs(u[-PROFILED_ROWS:]).max()
    y = lfilter(response / np.linalg.norm(response), 1, u)
    y[-SPIKE_OFFSET] += SPIKE_STDS * NOISE_STD
    return u, y + rng.normal(0, NOISE_STD, row_count)


def measure_gaussian(
    directory: Path, adapt: str, precision: str, chip: str, taps: int
) -> tuple[Figures, Figures]:
    """Return the figures of the mean and the costliest update on rows that follow the fitted ones.

    The rows that fill the history are not profiled. Every prediction must be bit-exact.
    """
    warm_up_rows = taps + 8
    u, y = generate_echo_log(taps, warm_up_rows)
    log = {"u": u[:FITTED_ROWS], "y": y[:FITTED_ROWS]}
    model = sysid2c.fit(log, "y", "u", taps=taps, adapt=adapt, precision=precision, validate=False)
    source, plan = sysid2c.emit_c(model, directory, "m"), build_plan(model.spec)
    # The first test vector calls init, and then update on each row of call, y and u.
    vectors = generate_log_vectors(plan, "echo", u[FITTED_ROWS:, None], y[FITTED_ROWS:])
    vector_rows = next(vectors).rows
    rows = (f"{{{output}, {value}}},\n" for _, output, value in vector_rows[1:].tolist())
    (directory / "samples.inc").write_text("".join(rows))

    flags = ["-O2", f"-I{directory}", f"-DTYPE={_C_TYPES[precision]}", f"-DWARM_UP={warm_up_rows}"]
    emulator = build_emulator(chip, flags, [source, DRIVERS / "samples.c"], ["run", "warm_up"])
    emulator.call("warm_up")
    counts = np.array([call[1:] for call in profile_calls(emulator, "m_update").calls])
    predictions = emulator.cpu.mem_read(*emulator.image.symbols["predictions"])
    assert predictions == build_reference_device(plan)(vector_rows)[1][1:, 0].tobytes()
    assert len(counts) == PROFILED_ROWS
    return Figures(*counts.mean(axis=0)), Figures(*counts.max(axis=0))
