"""Sensor faults are treated as missing samples, and excitation is not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import sysid2c
from support.plants import generate_steps, has_note, simulate_noisy_log
from sysid2c.api.fit_request import FitRequest


@pytest.mark.parametrize(("column", "value"), [("y", 3), ("y", -9999), ("u", 1000), ("uy", -9999)])
def test_one_outlier_counts_as_missing(column, value):
    log = simulate_noisy_log(random := np.random.default_rng(0), generate_steps(random, 600, 8))
    clean = sysid2c.fit(log, lags=2, degree=1)
    for name in column:
        log[name][200] = value
    model = sysid2c.fit(log, lags=2, degree=1)
    assert has_note(model, f"count as missing: 1, such as {value}")
    assert model.coefficients == pytest.approx(clean.coefficients, abs=0.005)


@pytest.mark.parametrize("plant", [([0, 0, 0, 1], [1]), ([0, 1], [1, -1.6, 0.9]), ([1, -1], [1])])
def test_impulse_responses_are_not_flagged_as_outliers(plant):
    random = np.random.default_rng(0)
    u = random.normal(0, 0.001, 600) + (np.arange(600) % 200 == 50)
    log = {"u": u, "y": lfilter(*plant, u) + random.normal(0, 0.001, 600)}
    assert not has_note(sysid2c.fit(log, lags=3, degree=1, adapt=None), "missing")


def find_dropped_rows(log):
    """Return the indices of the rows that a fit treats as missing: for "u", then for "y"."""
    dataset = FitRequest(log, "y", ["u"], {"validate": False}).problem.dataset
    return [np.flatnonzero(missing).tolist() for missing in dataset.missing]


@settings(max_examples=60)
@given(
    width=st.sampled_from([1, 3, 40]),
    delay=st.sampled_from([0, 10, 150]),
    time_constant=st.sampled_from([0.2, 5, 300]),
    input_noise=st.sampled_from([0, 0.05]),
    seed=st.integers(0, 100),
)
def test_a_pulse_is_never_an_outlier(width, delay, time_constant, input_noise, seed):
    random, pole = np.random.default_rng(seed), np.exp(-1 / time_constant)
    u = np.zeros(3000)
    u[500 : 500 + width] = 40
    y = 22 + lfilter([0] * (1 + delay) + [1 - pole], [1, -pole], u) + random.normal(0, 0.02, 3000)
    assert find_dropped_rows({"u": u + random.normal(0, input_noise, 3000), "y": y}) == [[], []]


@given(
    column=st.sampled_from(["u", "y"]),
    code=st.sampled_from([-127, 85, 0, -9999, 65535]),
    first=st.sampled_from([0, 700, 1699]),
    length=st.sampled_from([1, 5, 60, 301]),
    seed=st.integers(0, 100),
)
def test_a_run_of_an_error_code_counts_as_missing(column, code, first, length, seed):
    random = np.random.default_rng(seed)
    log = {
        name: 20 + v for name, v in simulate_noisy_log(random, generate_steps(random, 2000)).items()
    }
    first += 20 * (column == "u")  # the effect of an input's first rows cannot be tested
    log[column][first : first + length] = code
    rows = list(range(first, min(first + length, 2000)))
    assert find_dropped_rows(log) == ([rows, []] if column == "u" else [[], rows])


@pytest.mark.parametrize("rows", [range(20), range(1850, 2000)])
def test_an_error_code_of_moderate_size_at_an_end_of_the_log_counts_as_missing(rows):
    random = np.random.default_rng(0)
    u = generate_steps(random, 2000, 100)
    y = 45 + lfilter([0, 1], [1, -0.98], u) + random.normal(0, 0.05, 2000)
    y[rows] = 85
    assert find_dropped_rows({"u": u, "y": y}) == [[], list(rows)]


def test_an_error_code_is_detected_although_a_copy_of_the_output_has_it_too():
    random = np.random.default_rng(0)
    log = simulate_noisy_log(random, generate_steps(random, 2000))
    log["y"][700:760] = -127
    model = sysid2c.fit(log | {"copy": 1.8 * log["y"] + 32}, lags=2, degree=1, adapt=None)
    assert model.inputs == ["u"]
    assert has_note(model, "count as missing: 60, such as -127")


def test_an_input_that_is_switched_off_is_not_flagged_as_an_outlier():
    random = np.random.default_rng(0)
    u = 10 + generate_steps(random, 2000)
    u[:100] = u[900:950] = 0
    assert find_dropped_rows(simulate_noisy_log(random, u)) == [[], []]
