"""Ridge, total and extended least squares, against known coefficients and other libraries."""

import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from support.plants import KNOWN_TERMS, compute_rms, simulate_colored_noise, simulate_known_model

TERMS = ["y[k-1]", "u[k-2]", "y[k-1]*u[k-1]"]
ESTIMATE_ONLY = {"validate": False, "adapt": None}


def simulate_noisy_inputs(row_count, input_noise=0.5, output_noise=0.5):
    """Return a log of y = 3 + 2 a - b, with measurement noise on all three signals."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, row_count))
    log = {"a": a, "b": b, "y": 3 + 2 * a - b}
    levels = {"a": input_noise, "b": input_noise, "y": output_noise}
    return {name: log[name] + rng.normal(0, levels[name], row_count) for name in log}


@pytest.mark.parametrize("constant", [0.0, 0.5])
def test_extended_least_squares_removes_the_bias_of_colored_noise(constant):
    terms, estimates = TERMS + ["1"] * bool(constant), []
    for seed in range(50):
        log = simulate_colored_noise(seed, constant=constant)
        estimator = sysid2c.RELS(1, start="zero")
        recursive = sysid2c.fit(log, terms=terms, noise_lags=1, adapt=estimator, validate=False)
        estimates.append(
            [
                sysid2c.fit(log, terms=terms, **ESTIMATE_ONLY).coefficients,
                sysid2c.fit(log, terms=terms, estimator="els", **ESTIMATE_ONLY).coefficients[
                    : len(terms)
                ],
                recursive.start().run(log).coefficients[-1, : len(terms)],
            ]
        )
    ordinary, *extended = np.mean(estimates, axis=0)
    assert ordinary[0] == pytest.approx(0.29, abs=0.015)
    for mean in extended:
        assert mean == pytest.approx([0.2, 0.9, 0.1, constant][: len(terms)], abs=0.01)


@pytest.mark.parametrize("size", [{}, {"terms": 3}])
def test_els_chooses_the_true_terms_and_noise_lags(size):
    exact_count = 0
    for seed in range(10):
        model = sysid2c.fit(
            simulate_colored_noise(seed), lags=3, degree=2, estimator="els", **size, **ESTIMATE_ONLY
        )
        exact_count += set(model.terms) == {*KNOWN_TERMS, "e[k-1]"}
    assert exact_count >= 9


def test_noise_terms_predict_one_step_and_vanish_in_a_free_run():
    log = simulate_colored_noise(0)
    model = sysid2c.fit(log, terms=[*TERMS, "e[k-1]"], estimator="els", precision="float64")
    a, b, c, d = model.coefficients
    assert d == pytest.approx(0.8, abs=0.04)
    assert "extended RLS" in str(model)
    assert compute_rms((model.one_step(log) - log["y"])[50:]) == pytest.approx(0.2, abs=0.01)
    u, y = log["u"], log["y"].copy()
    for k in range(2, len(y)):
        y[k] = a * y[k - 1] + b * u[k - 2] + c * y[k - 1] * u[k - 1]
    assert model.simulate(log)[2:] == pytest.approx(y[2:], abs=1e-12)


def test_els_handles_missing_values_several_logs_and_a_column_named_e():
    logs = [simulate_colored_noise(seed) for seed in range(4)]
    logs[0]["y"][::97] = np.nan
    logs = [{"e": log["u"], "y": log["y"]} for log in logs]
    terms = [term.replace("u", "e") for term in TERMS]
    model = sysid2c.fit(logs, terms=terms, noise_lags=1)
    assert model.terms[-1] == "e_[k-1]"
    assert model.coefficients == pytest.approx([0.2, 0.9, 0.1, 0.8], abs=0.03)


def test_els_stops_at_the_iteration_limit():
    log = simulate_colored_noise(0)
    model = sysid2c.fit(log, terms=TERMS, noise_lags=1, estimator=sysid2c.ELS(1))
    assert abs(model.coefficients[-1] - 0.8) > 0.05


@pytest.mark.parametrize("noise", [[1, 1.5, 0.75], [1, -0.95], [1, 1.8, 0.9]])
def test_els_converges_under_strongly_colored_noise(noise):
    u, v = np.random.default_rng(0).normal(size=(2, 5000))
    y = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + lfilter(noise, [1, -1.5, 0.7], v)
    terms = ["y[k-1]", "y[k-2]", "u[k-1]", "u[k-2]"]
    model = sysid2c.fit({"u": u, "y": y}, terms=terms, estimator="els", **ESTIMATE_ONLY)
    assert model.coefficients == pytest.approx([1.5, -0.7, 1, 0.5, *noise[1:]], abs=0.04)


def test_els_on_an_exact_log_stays_exact_in_float32():
    log = simulate_known_model(0, noise=0)
    model = sysid2c.fit(log, terms=TERMS, noise_lags=2)
    assert model.start().run(log).predictions[3:] == pytest.approx(log["y"][3:], abs=1e-5)


def test_rels_learns_noise_terms_that_start_at_zero():
    model = sysid2c.fit(
        simulate_colored_noise(0), terms=TERMS, estimator="ls", adapt=sysid2c.RELS(0.999)
    )
    assert model.coefficients[[0, 3]] == pytest.approx([0.29, 0], abs=0.03)
    path = model.start().run(simulate_colored_noise(1, 30_000)).coefficients
    assert path[-15_000:].mean(axis=0) == pytest.approx([0.2, 0.9, 0.1, 0.8], abs=0.02)


@pytest.mark.parametrize(
    ("levels", "noise"), [((0.5, 0.5), None), ((0.5, 0.1), {"A": 5, "b": 5}), ((1, 0), {"y": 0})]
)
def test_total_least_squares_removes_the_bias_of_noisy_inputs(levels, noise):
    log, terms = simulate_noisy_inputs(100_000, *levels), ["a[k]", "b[k]", "1"]
    attenuation = 1 / (1 + levels[0] ** 2)
    ordinary = sysid2c.fit(log, terms=terms, **ESTIMATE_ONLY)
    assert ordinary.coefficients == pytest.approx([2 * attenuation, -attenuation, 3], abs=0.02)
    total = sysid2c.fit(log, terms=terms, estimator=sysid2c.TLS(noise), **ESTIMATE_ONLY)
    assert total.coefficients == pytest.approx([2, -1, 3], abs=0.02)


def test_total_least_squares_agrees_with_sysidentpy():
    from sysidentpy.parameter_estimation import TotalLeastSquares

    log = simulate_noisy_inputs(500)
    log["b"] *= 50
    expected = TotalLeastSquares().optimize(np.c_[log["a"], log["b"]], log["y"][:, None]).ravel()
    model = sysid2c.fit(log, terms=["a[k]", "b[k]"], estimator="tls", **ESTIMATE_ONLY)
    assert model.coefficients == pytest.approx(expected, rel=1e-10)


def test_total_least_squares_of_products_does_not_depend_on_a_common_unit():
    log = simulate_known_model(0, noise=0.05)
    rescaled = {name: values / 1024 for name, values in log.items()}
    first, second = (
        sysid2c.fit(d, terms=TERMS, estimator="tls", **ESTIMATE_ONLY) for d in (log, rescaled)
    )
    assert second.coefficients == pytest.approx(first.coefficients * [1, 1, 1024], rel=1e-9)


def test_total_least_squares_fits_a_million_rows_in_bounded_memory():
    log = simulate_noisy_inputs(1_000_000)
    tracemalloc.start()
    sysid2c.fit(log, terms=["a[k]", "b[k]", "1"], estimator="tls", **ESTIMATE_ONLY)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * sum(values.nbytes for values in log.values())


@pytest.mark.parametrize(("size", "cause"), [(1, "alike"), (3, "leaves out the output")])
def test_total_least_squares_rejects_a_problem_with_no_unique_solution(size, cause):
    log = {"u": np.tile([1, -1, 1, -1], 20), "y": size * np.tile([1, 1, -1, -1], 20)}
    with pytest.raises(sysid2c.ModelError, match=f"no unique answer.*{cause}"):
        sysid2c.fit(log, terms=["u[k]"], estimator="tls")


def test_ridge_agrees_with_scikit_learn_in_the_users_units():
    from sklearn.linear_model import Ridge

    log = simulate_noisy_inputs(100)
    log["b"] *= 50
    peer = Ridge(alpha=30).fit(np.c_[log["a"], log["b"]], log["y"])
    model = sysid2c.fit(log, terms=["a[k]", "b[k]", "1"], estimator=sysid2c.Ridge(30))
    assert model.coefficients == pytest.approx([*peer.coef_, peer.intercept_], rel=1e-10)


def test_the_default_ridge_beats_least_squares_on_collinear_terms():
    rng, taps = np.random.default_rng(0), 0.8 ** np.arange(40)
    u = lfilter([1], [1, -1.6, 0.64], rng.normal(size=200))
    log = {"u": u, "y": lfilter(taps, [1], u) + rng.normal(0, 3, 200)}
    ordinary, ridge = (
        sysid2c.fit(log, taps=40, estimator=e, **ESTIMATE_ONLY) for e in ("ls", "ridge")
    )
    assert compute_rms(ridge.coefficients - taps) < 0.3 * compute_rms(ordinary.coefficients - taps)


@pytest.mark.parametrize("seed", range(3))
def test_rels_keeps_a_noise_model_on_which_it_cannot_converge(seed):
    """With C = (1 + 0.8/z)^4, 1/C - 1/2 is not positive real, as RELS needs (Ljung, 1977)."""
    rng, poles = np.random.default_rng(seed), [1, -1.5, 0.7]
    u, white = rng.normal(size=1500), rng.normal(0, 0.01, 1500)
    y = lfilter([0, 1, 0.5], poles, u) + lfilter(np.poly([-0.8] * 4), poles, white)
    terms = ["y[k-1]", "y[k-2]", "u[k-1]", "u[k-2]"]
    model = sysid2c.fit({"u": u, "y": y}, terms=terms, noise_lags=4, adapt="rels")
    assert compute_rms((model.start().run({"u": u, "y": y}).predictions - y)[100:]) < 1.5 * 0.01
