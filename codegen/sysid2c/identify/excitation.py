"""Excitation signals for an identification experiment.

Each generator returns one period, with a column for each input and values from -1 to 1.
"""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.signal import max_len_seq

from sysid2c.common.arrays import FloatArray

_MAX_CLIPPING_ITERATIONS = 200
_MAX_CLIPPING_COST = 20_000_000  # iterations times values
_FINAL_CLIP_FRACTION = 0.9  # of the peak
_MAX_PERMUTATIONS = 30
_DECORRELATION_SWEEPS = 4


def generate_prbs(bit_count: int, input_count: int, seed: int) -> FloatArray:
    """Return a pseudo-random binary sequence of maximal length, 2^`bit_count` - 1 values.

    Each input has the same sequence, with delays that are spaced evenly over the period. At every
    lag but their relative delay, two inputs have the correlation -1 / period. A nonzero `seed`
    shifts the start.
    """
    sequence = 2.0 * max_len_seq(bit_count)[0] - 1
    start = np.random.RandomState(seed).randint(len(sequence)) if seed else 0
    delays = start + np.arange(input_count) * (len(sequence) // input_count)
    return np.column_stack([np.roll(sequence, delay) for delay in delays])


def generate_multisine(length: int, harmonics: range, input_count: int, seed: int) -> FloatArray:
    """Return sums of sines of equal amplitude, which have `harmonics` cycles in `length` values.

    The harmonics are interleaved among the inputs, so those are uncorrelated at every lag. The
    phases start as Schroeder's if `seed` is 0, and otherwise at random.
    """
    random = np.random.RandomState(seed)
    iteration_count = min(_MAX_CLIPPING_ITERATIONS, _MAX_CLIPPING_COST // (length * input_count))
    columns = []
    for index in range(input_count):
        bins = np.array(harmonics[index::input_count])
        i = np.arange(len(bins))
        schroeder_phases = -np.pi * i * (i + 1) / len(bins)
        phases = random.uniform(0, 2 * np.pi, len(bins)) if seed else schroeder_phases
        columns.append(_minimize_crest_factor(length, bins, phases, iteration_count))
    return np.column_stack(columns)


def _minimize_crest_factor(
    length: int, bins: NDArray[np.intp], phases: FloatArray, iteration_count: int
) -> FloatArray:
    """Return the multisine on the frequency `bins` with the lowest crest factor found, of peak 1.

    Each iteration clips the peaks, and takes the phases of the clipped signal for the next.
    """
    spectrum = np.zeros(length // 2 + 1, complex)
    best_waveform, lowest_peak = np.zeros(length), np.inf
    for iteration in range(iteration_count):
        spectrum[bins] = np.exp(1j * phases)
        waveform = np.fft.irfft(spectrum, length)
        peak = np.abs(waveform).max()
        if peak < lowest_peak * (1 - 1e-9):  # the margin keeps rounding from deciding a tie
            best_waveform, lowest_peak = waveform / peak, peak
        # Clipping is hardest at first, to escape the local minimum of the initial phases.
        limit = peak * (_FINAL_CLIP_FRACTION - 0.3 * (1 - iteration / iteration_count))
        phases = np.angle(np.fft.rfft(np.clip(waveform, -limit, limit))[bins])
    return best_waveform


def generate_staircase(level_count: int, input_count: int, seed: int) -> FloatArray:
    """Return evenly spaced levels, each once, in a random order that no other input predicts."""
    random, levels = np.random.RandomState(seed), np.linspace(-1, 1, level_count)
    columns = random.permutation(levels)[:, None]
    attempt_count = max(1, min(_MAX_PERMUTATIONS, _MAX_PERMUTATIONS * 1000 // level_count))
    for _ in range(1, input_count):
        basis = np.linalg.qr(columns)[0]
        orders = [
            _decorrelate_order(random.permutation(levels), levels, basis)
            for _ in range(attempt_count)
        ]
        best = min(orders, key=lambda order: round(np.abs(order @ columns).max() / level_count, 9))
        columns = np.column_stack([columns, best])
    return columns


def _decorrelate_order(column: FloatArray, levels: FloatArray, basis: FloatArray) -> FloatArray:
    """Reorder the `levels` in `column`, in place, to be nearly orthogonal to `basis`.

    Each sweep subtracts the projection on `basis`, and assigns the levels by rank of the residual.
    """
    for _ in range(_DECORRELATION_SWEEPS):
        residual = (column - basis @ (column @ basis)).round(9)
        column[np.argsort(residual, kind="stable")] = levels
    return column
