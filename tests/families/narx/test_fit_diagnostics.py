"""The notes and residual tests that report what a log can and cannot show."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from support.plants import (
    compute_rms,
    generate_steps,
    has_note,
    simulate_noisy_log,
    simulate_second_order,
)
from sysid2c.identify.residuals import compute_residual_correlations


def test_the_search_reads_the_end_of_a_long_log_that_is_excited_only_there():
    rng = np.random.default_rng(0)
    log = simulate_noisy_log(rng, np.r_[np.zeros(13_000), generate_steps(rng, 3000)])
    model = sysid2c.fit(log, time_budget=1, adapt=None, validate=False)
    assert compute_rms(model.simulate(log) - log["y"]) < 0.01


def test_a_sparsely_measured_output_gets_a_model_without_output_lags():
    log = simulate_noisy_log(rng := np.random.default_rng(0), generate_steps(rng, 2000, 7))
    sparse = log | {"y": np.where(np.arange(2000) % 5, np.nan, log["y"])}
    model = sysid2c.fit(sparse, adapt=None, validate=False)
    assert has_note(model, "seldom measured")
    assert compute_rms((model.simulate(log) - log["y"])[40:]) < 0.01


def test_poor_excitation_and_short_logs_are_noted():
    sine = np.sin(np.arange(500) / 9)
    terms = ["y[k-1]", "y[k-2]", "u[k-1]", "u[k-2]"]
    assert has_note(
        sysid2c.fit({"u": sine, "y": simulate_second_order(sine)}, terms=terms), "one sine"
    )
    log = simulate_noisy_log(rng := np.random.default_rng(0), generate_steps(rng, 400, 3))
    fragments = [
        {name: values[k : k + 4] for name, values in log.items()} for k in range(0, 400, 4)
    ]
    assert has_note(sysid2c.fit(fragments, terms=terms), "free runs average 2 samples")
    assert not sysid2c.fit(log, terms=terms).notes


def test_a_model_that_is_no_better_than_the_mean_is_noted():
    u, y = np.random.default_rng(0).normal(size=(2, 400))
    assert has_note(sysid2c.fit({"u": u, "y": 5 + y}, adapt=None), "no better than the mean")


def test_a_constant_input_is_noted():
    y = np.random.default_rng(0).normal(size=200)
    assert has_note(sysid2c.fit({"u": np.ones(200), "y": y}, adapt=None), "'u' never changes")


@pytest.mark.parametrize("pole", [0, 0.8])
def test_the_confidence_bands_have_a_false_alarm_rate_of_five_percent(pole):
    """Low-pass residuals must not appear correlated with an independent low-pass input."""
    rng, exceedances = np.random.default_rng(0), []
    for _ in range(400):
        u, errors = (lfilter([1], [1, -p], rng.normal(size=600)) for p in (0.9, pole))
        exceedances.append(
            [
                bool(test.significant_lags)
                for test in compute_residual_correlations(errors, {"u": u})
            ]
        )
    autocorrelation_rate, cross_correlation_rate = np.mean(exceedances, axis=0)
    assert 0.002 < cross_correlation_rate < 0.08
    assert autocorrelation_rate == 1 if pole else 0.02 < autocorrelation_rate < 0.08


def test_a_missing_term_shows_in_the_residuals():
    rng = np.random.default_rng(0)
    u = rng.normal(size=2000)
    y = simulate_second_order(u) + lfilter([0] * 7 + [0.1], [1, -1.5, 0.7], u)
    y += lfilter([1], [1, -1.5, 0.7], rng.normal(0, 0.05, 2000))
    terms = ["y[k-1]", "y[k-2]", "u[k-1]", "u[k-2]"]
    incomplete, complete = (
        sysid2c.fit({"u": u, "y": y}, terms=t) for t in (terms, [*terms, "u[k-7]"])
    )
    assert 7 in incomplete.held_out.correlations[1].significant_lags
    assert "correlated at lag" in str(incomplete)
    assert not any(test.significant_lags for test in complete.held_out.correlations)
