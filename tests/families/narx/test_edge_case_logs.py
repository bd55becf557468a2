"""Fits of logs with offsets, gaps, missing values, few rows or redundant inputs."""

import re

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from support.plants import KNOWN_TERMS, compute_rms, simulate_known_model


def get_coefficients(model):
    return dict(zip(model.terms, model.coefficients, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_a_log_that_starts_at_rest_gives_the_true_terms(seed):
    assert set(
        sysid2c.fit(simulate_known_model(seed, leading_zeros=100), validate=False).terms
    ) == set(KNOWN_TERMS)


def test_integer_columns_give_the_same_model_as_floats():
    counts = {
        name: (values * 2000).astype(np.int16) for name, values in simulate_known_model(0).items()
    }
    assert sysid2c.fit(counts) == sysid2c.fit({name: v.astype(float) for name, v in counts.items()})


@pytest.mark.parametrize(("offset", "scale"), [(300, 1), (1e4, 1), (0, 1e-5)])
def test_offsets_and_tiny_units_cost_no_accuracy(offset, scale):
    train, test = (
        {n: offset + scale * v for n, v in simulate_known_model(s).items()} for s in (0, 1)
    )
    errors = sysid2c.fit(train, validate=False).simulate(test) - test["y"]
    assert compute_rms(errors[5:]) / scale < 0.0012


def test_printed_terms_read_back_as_the_same_model():
    log = {name: 300 + values for name, values in simulate_known_model(0).items()}
    model = sysid2c.fit(log)
    assert any("-300" in term for term in model.terms)
    assert get_coefficients(sysid2c.fit(log, terms=model.terms)) == pytest.approx(
        get_coefficients(model)
    )


@pytest.mark.parametrize("step_row", [0, 1, 3])
def test_a_fifteen_sample_step_gives_its_two_terms(step_row):
    u = (np.arange(15) >= step_row).astype(float)
    model = sysid2c.fit({"u": u, "y": lfilter([0.354], [1, -0.607], u)})
    assert get_coefficients(model) == pytest.approx({"y[k-1]": 0.607, "u[k]": 0.354})
    assert any("too short" in note for note in model.notes)


def test_no_lag_spans_two_logs():
    logs = [
        {n: v[10:] for n, v in simulate_known_model(seed, 40, noise=0).items()} for seed in range(6)
    ]
    assert get_coefficients(sysid2c.fit(logs)) == pytest.approx(KNOWN_TERMS)


def test_rows_that_depend_on_a_missing_value_are_skipped_and_counted():
    log = simulate_known_model(0, noise=0)
    log["u"][300] = log["y"][600] = np.nan
    model = sysid2c.fit(log)
    assert get_coefficients(model) == pytest.approx(KNOWN_TERMS)
    assert "Rows left out because they touch a missing value: 5." in model.notes


def test_collinear_and_constant_inputs_are_reported():
    log = simulate_known_model(0)
    model = sysid2c.fit({**log, "copy": -3 * log["u"], "stuck": np.full(1000, 2.0)})
    assert set(model.terms) == set(KNOWN_TERMS)
    assert model.excluded_inputs["copy"] == "it adds nothing to 'u'"
    assert any("'stuck' never changes" in note for note in model.notes)
    named = sysid2c.fit({**log, "copy": -3 * log["u"]}, "y", ["u", "copy"], lags=2, degree=2)
    assert any("'u' and 'copy'" in note for note in named.notes)


def test_the_history_is_as_long_as_the_chosen_terms_need(tmp_path):
    model = sysid2c.fit(simulate_known_model(0), lags=20)
    assert model.history == 2
    named = sysid2c.fit(simulate_known_model(0), terms=list(KNOWN_TERMS), adapt=None)
    searched = sysid2c.fit(simulate_known_model(0), lags=20, adapt=None)
    headers = (
        sysid2c.emit_c(m, tmp_path, "m").with_suffix(".h").read_text() for m in (named, searched)
    )
    sizes = [re.findall(r"^ +float \w+\[\w+\];", header, re.MULTILINE) for header in headers]
    assert sizes[0] == sizes[1] != []


def test_each_of_several_inputs_gets_its_own_lag():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 600))
    y = lfilter([1], [1, -0.6], 2 * a + np.r_[0, 0, 0, -0.5 * b[:-3]] + rng.normal(0, 0.01, 600))
    actual = get_coefficients(sysid2c.fit({"a": a, "b": b, "y": y}))
    assert actual == pytest.approx({"a[k]": 2, "y[k-1]": 0.6, "b[k-3]": -0.5}, abs=0.005)


def test_a_log_with_no_input_gives_an_ar_model():
    y = lfilter([1], [1, -1.2, 0.5], np.random.default_rng(0).normal(size=5000))
    assert get_coefficients(sysid2c.fit({"y": y})) == pytest.approx(
        {"y[k-1]": 1.2, "y[k-2]": -0.5}, abs=0.04
    )


def test_taps_give_exactly_those_terms():
    assert sysid2c.fit(simulate_known_model(0), model="fir", taps=3).terms == [
        "u[k]",
        "u[k-1]",
        "u[k-2]",
    ]


def test_the_held_out_rows_do_not_influence_the_scored_model():
    log = simulate_known_model(0)
    log["y"][800:] += 0.5 * log["u"][800:]
    score = sysid2c.fit(log).held_out
    assert score.rows == 200
    assert score.free_run_rmse == pytest.approx(0.5 * compute_rms(log["u"][800:]), rel=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"output": "z"}, "no column 'z'"),
        ({"output": ["y", "y"]}, "given twice"),
        ({"inputs": ["y"]}, "is the output"),
        ({"terms": ["y[k]"]}, "being predicted"),
        ({"terms": ["u[k+1]"]}, "Cannot read the term"),
        ({"terms": ["u[k]", "U[k]"]}, "twice"),
        ({"terms": ["u[k]"], "lags": 2}, "leave out lags"),
        ({"lags": 1000, "degree": 1}, "No row"),
        ({"lags": 100, "degree": 6}, "limit"),
        ({"lags": -1}, "whole number"),
        ({"lags": 1, "degree": 1, "terms": 9}, "only 4 candidates"),
        ({"adapt": "kalman"}, "must be one of"),
    ],
)
def test_an_invalid_request_is_rejected_with_its_cause(options, cause):
    with pytest.raises((sysid2c.ModelError, sysid2c.LogError), match=cause):
        sysid2c.fit(simulate_known_model(0), **options)


@pytest.mark.parametrize("dead_time", [0, 15])
@pytest.mark.parametrize("seed", range(3))
def test_a_single_step_gives_a_model_that_holds_at_other_levels(seed, dead_time):
    def simulate_heater(u):
        return 22 + lfilter([0] * (1 + dead_time) + [0.6 / 150], [1, -1 + 1 / 150], u)

    rng = np.random.default_rng(seed)
    u = np.where(np.arange(800) < 20, 0, 50.0)
    model = sysid2c.fit({"u": u, "y": simulate_heater(u) + rng.normal(0, 0.05, 800)})
    other = np.r_[np.zeros(400), np.full(600, 20.0), np.zeros(900)]
    assert (
        compute_rms(
            model.simulate({"u": other, "y": simulate_heater(other)}) - simulate_heater(other)
        )
        < 1
    )
    assert any("No input moves" in note for note in model.notes)


def test_no_lag_spans_a_gap_in_time():
    log = {"time": np.arange(1000) * 0.1, **simulate_known_model(0, noise=0)}
    model = sysid2c.fit({name: np.delete(values, slice(400, 600)) for name, values in log.items()})
    assert get_coefficients(model) == pytest.approx(KNOWN_TERMS)
    assert any("Gaps in the log: 1" in note for note in model.notes)


def test_a_step_that_diverges_is_noted():
    assert (
        "diverges" in sysid2c.fit(simulate_known_model(0), taps=4, adapt=sysid2c.LMS(50)).notes[-1]
    )
