"""Simulated logs whose true model is known."""

import numpy as np
from scipy.signal import lfilter

KNOWN_TERMS = {"u[k-2]": 0.9, "y[k-1]": 0.2, "y[k-1]*u[k-1]": 0.1}


def simulate_known_model(seed, row_count=1000, noise=0.001, leading_zeros=0):
    """Return a log of the NARX model `KNOWN_TERMS`, with white equation noise of std `noise`."""
    random = np.random.default_rng(seed)
    u, e, y = (
        random.uniform(-1, 1, row_count),
        random.normal(0, noise, row_count),
        np.zeros(row_count),
    )
    u[:leading_zeros] = e[:leading_zeros] = 0
    for k in range(2, row_count):
        y[k] = 0.2 * y[k - 1] + 0.1 * y[k - 1] * u[k - 1] + 0.9 * u[k - 2] + e[k]
    return {"u": u, "y": y}


def generate_steps(random, row_count, hold=25):
    """Return random levels between -0.5 and 0.5, each held for `hold` samples."""
    return np.repeat(random.uniform(-0.5, 0.5, row_count // hold + 1), hold)[:row_count]


def simulate_second_order(u):
    """Return y[k] = 1.5 y[k-1] - 0.7 y[k-2] + 0.12 u[k-1] + 0.08 u[k-2], whose DC gain is 1."""
    return lfilter([0, 0.12, 0.08], [1, -1.5, 0.7], u)


def simulate_noisy_log(random, u, noise=0.005, input_noise=0.0, gain=1.0):
    """Return a log of the second-order plant, with measurement noise on the output and input."""
    return {
        "u": u + random.normal(0, input_noise, len(u)),
        "y": simulate_second_order(gain * u) + random.normal(0, noise, len(u)),
    }


def compute_rms(values):
    """Return the root mean square of `values`."""
    return float(np.sqrt(np.mean(np.square(values))))


def simulate_colored_noise(seed, row_count=3000, constant=0.0):
    """Return a log of the model `KNOWN_TERMS`, with the equation noise v[k] + 0.8 v[k-1]."""
    random = np.random.default_rng(seed)
    u, y = random.uniform(-1, 1, row_count), np.zeros(row_count)
    e = constant + lfilter([1, 0.8], [1], random.normal(0, 0.2, row_count))
    for k in range(2, row_count):
        y[k] = 0.2 * y[k - 1] + 0.1 * y[k - 1] * u[k - 1] + 0.9 * u[k - 2] + e[k]
    return {"u": u, "y": y}


def simulate_heater(random, u, gain=1.0, pole=0.98):
    """Return a noisy log of a slow plant, and its noise-free output. `u` is in percent."""
    denominator = np.convolve([1, -pole], [1, -0.9])
    noise_free = 20 + lfilter([0, 0.6 * denominator.sum()], denominator, gain * u)
    return {"u": u, "y": noise_free + random.normal(0, 0.1, len(u))}, noise_free


MIXING_MATRIX = np.random.default_rng(1234).normal(size=(3, 10))


def simulate_sensors(seed, row_count, drift=0.0, noise=0.1):
    """Return a log of ten sensors of three latent factors, and a label whose weights `drift`."""
    random = np.random.default_rng(seed)
    factors = lfilter([0.6], [1, -0.8], random.normal(size=(row_count, 3)), axis=0)
    readings = factors @ MIXING_MATRIX + random.normal(0, noise, (row_count, 10))
    weights = np.array([1, -1, 0.5]) + np.outer(np.linspace(0, drift, row_count), [1, 1, -1])
    y = 5 + np.sum(factors * weights, axis=1) + random.normal(0, 0.05, row_count)
    return {f"x{i}": 10.0 ** (i % 3) * (readings[:, i] + i) for i in range(10)} | {"y": y}


def simulate_rectifier(seed, row_count=600, noise=0.01):
    """Return a noisy log of the absolute value of a resonance, and its noise-free output."""
    random = np.random.default_rng(seed)
    u = generate_steps(random, row_count, hold=8) + 0.1
    noise_free = np.abs(simulate_second_order(u))
    return {"u": u, "y": noise_free + random.normal(0, noise, row_count)}, noise_free


def simulate_pi_loop(seed, set_point, pole=0.9, gains=(1.5, 0.2), noise=0.0, disturbance=0.02):
    """Return a log of y[k] = pole y[k-1] + 0.2 u[k-1] under PI control with `gains` (kp, ki)."""
    random = np.random.default_rng(seed)
    u, y, state, integral = np.zeros(len(set_point)), np.zeros(len(set_point)), 0.0, 0.0
    for k in range(1, len(u)):
        state = pole * state + 0.2 * u[k - 1] + disturbance * random.normal()
        y[k] = state + noise * random.normal()
        integral += gains[1] * (set_point[k] - y[k])
        u[k] = gains[0] * (set_point[k] - y[k]) + integral
    return {"u": u, "y": y}


def has_note(model, text):
    """Return whether one of the notes of `model` contains `text`."""
    return any(text in note for note in model.notes)
