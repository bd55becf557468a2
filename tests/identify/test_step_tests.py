"""A step test identifies the gain and poles, and a model simulates its log from row 0."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from support.plants import compute_rms, generate_steps, has_note

FAST_OPTIONS = {"adapt": None, "validate": False}


def apply_lag(u, gain, time_constant, delay=0):
    """Return the response of a first-order lag with dead time, from steady state at u[0]."""
    pole = np.exp(-1 / time_constant)
    return gain * (u[0] + lfilter([0] * (1 + delay) + [1 - pole], [1, -pole], u - u[0]))


def measure_gain(model):
    """Return the DC gain of `model`, from the final values of two long simulations."""
    final_values = [
        model.simulate({"u": np.full(20_000, u), "y": np.zeros(20_000)})[-1] for u in (0, 10)
    ]
    return (final_values[1] - final_values[0]) / 10


@pytest.mark.parametrize("first_row", [1, 30])
@pytest.mark.parametrize("delay", [0, 15, 60])
def test_a_heater_step_gives_three_terms(first_row, delay):
    u = 50.0 * (np.arange(900) >= first_row)
    y = 22 + apply_lag(u, 0.7, 120, delay) + np.random.default_rng(0).normal(0, 0.05, 900)
    model = sysid2c.fit({"u": u, "y": y}, adapt=None)
    assert model.terms == ["1", "y[k-1]", f"u[k-{delay + 1}]"]
    assert -1 / np.log(model.coefficients[1]) == pytest.approx(120, rel=0.02)
    assert measure_gain(model) == pytest.approx(0.7, rel=0.01)
    assert has_note(model, "one step")
    assert not has_note(model, "sine")


@pytest.mark.parametrize("seed", range(3))
def test_a_cooling_curve_with_three_time_constants_is_simulated_accurately_from_any_row(seed):
    u = 20.0 * (np.arange(1500) < 25)
    noise_free = 25 + apply_lag(u, 0.3, 4) + apply_lag(u, 0.7, 30) + apply_lag(u, 1.0, 250)
    y = noise_free + np.random.default_rng(seed).normal(0, 0.02, 1500)
    model = sysid2c.fit({"u": u, "y": y}, adapt=None)
    assert measure_gain(model) == pytest.approx(2, rel=0.01)
    assert max(model.spec.output.fitted.free_run_rmse, model.held_out.free_run_rmse) < 0.1


def test_a_drifting_sensor_in_a_step_test_is_excluded():
    random, u = np.random.default_rng(0), 50.0 * (np.arange(900) >= 20)
    ambient = 21 + np.cumsum(random.normal(0, 0.02, 900)) + random.normal(0, 0.1, 900)
    y = 22 + apply_lag(u, 0.7, 120) + random.normal(0, 0.05, 900)
    assert sysid2c.fit({"ambient": ambient, "u": u, "y": y}, **FAST_OPTIONS).inputs == ["u"]


@pytest.mark.parametrize("seed", range(2))
def test_the_smallest_of_equally_accurate_models_is_selected(seed):
    random = np.random.default_rng(seed)
    u = 50 + 100 * generate_steps(random, 2000, 170)
    y = 22 + apply_lag(u, 0.7, 100, 11) + random.normal(0, 0.1, 2000)
    terms = sysid2c.fit({"u": u, "y": y}, **FAST_OPTIONS).terms
    assert len(terms) == 3
    assert "u[k-12]" in terms


@pytest.mark.parametrize("seed", range(3))
def test_the_model_simulates_a_start_from_rest_accurately(seed):
    random = np.random.default_rng(seed)
    u, speed = 9 + 5 * generate_steps(random, 1900, 60), np.zeros(1900)
    for k in range(1, 1900):
        speed[k] = speed[k - 1] + 30 * (u[k - 1] - 4) - 1e-4 * speed[k - 1] ** 2
    log = {"u": u, "y": np.maximum(np.round(speed + random.normal(0, 20, 1900), -1), 0)}
    log["y"][:2] = 0
    model = sysid2c.fit(log, **FAST_OPTIONS)
    assert compute_rms((model.simulate(log) - speed)[model.history :]) < 0.15 * speed.std()


def test_a_model_with_a_filter_can_be_given_noise_terms():
    u = 20.0 * (np.arange(1500) < 25)
    y = apply_lag(u, 0.7, 30) + apply_lag(u, 1.0, 250) + apply_lag(u, 0.3, 4)
    log = {"u": np.r_[u, 20 - u], "y": np.r_[y, np.zeros(1500)]}
    log["y"] += np.random.default_rng(0).normal(0, 0.02, 3000)
    assert "rels" in str(sysid2c.compare(log))
