"""The Wiener filter, and the gradient descent methods that converge to it."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from support.compilers import require_program
from sysid2c import Descent
from sysid2c.identify.batch_settings import DESCENT_METHODS

R, CROSS = [[2.5, 0.154], [0.154, 2.5]], [0.5, 0.154]
WIENER_TAPS = pytest.approx([0.19695, 0.04947], abs=1e-5)
TERMS = ["a[k]", "b[k]", "1"]


def simulate_badly_scaled_log(row_count=2000):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, row_count))
    y = 2 + a - 0.5 * b + rng.normal(0, 0.1, row_count)
    return {"a": 300 + 2 * a, "b": 1e-3 * (a + b), "y": y}


@pytest.mark.parametrize("autocorrelation", [R, R[0]])
@pytest.mark.parametrize(
    "estimator", ["wiener", Descent(step=0.37), "steepest", "line-search", "newton", "batch"]
)
def test_each_method_solves_the_textbook_example(autocorrelation, estimator):
    model = sysid2c.wiener(autocorrelation, CROSS, estimator=estimator)
    assert model.terms == ["u[k]", "u[k-1]"]
    assert model.coefficients == WIENER_TAPS


def test_an_unstable_step_is_rejected_with_the_stability_limit():
    with pytest.raises(sysid2c.ModelError, match=r"below 0\.3768"):
        sysid2c.wiener(R, CROSS, estimator=Descent(step=0.38))


def test_the_path_is_the_textbook_recursion():
    path = sysid2c.wiener(R, CROSS, 1.0, estimator=Descent(step=0.1, iterations=5)).path
    assert path.updates.tolist() == [0, 1, 2, 3, 4, 5]
    h = np.zeros(2)
    for coefficients, cost in zip(path.coefficients, path.cost, strict=True):
        assert coefficients == pytest.approx(h, abs=1e-14)
        assert cost == pytest.approx(1 - 2 * h @ CROSS + h @ R @ h)
        h = h - 0.2 * (R @ h - CROSS)


def test_newton_converges_in_one_step_and_line_search_steps_are_orthogonal():
    matrix = [[2.0, 0.9], [0.9, 1.0]]
    newton, search = (sysid2c.wiener(matrix, CROSS, estimator=e) for e in ("newton", "line-search"))
    assert newton.terms == ["u1[k]", "u2[k]"]
    assert newton.path.coefficients[1:] == pytest.approx(np.linalg.solve(matrix, CROSS)[None])
    steps = np.diff(search.path.coefficients[:4], axis=0)
    assert np.sum(steps[1:] * steps[:-1], axis=1) == pytest.approx(0, abs=1e-14)


@pytest.mark.parametrize("method", ["newton", "batch", "mini-batch", "stochastic"])
def test_scale_invariant_methods_reach_least_squares_in_any_units(method):
    log = simulate_badly_scaled_log()
    psi = np.c_[log["a"], log["b"], np.ones(2000)]
    model = sysid2c.fit(log, terms=TERMS, estimator=method)
    assert model.coefficients == pytest.approx(np.linalg.lstsq(psi, log["y"])[0], rel=0.005)
    assert model.path.cost[-1] == pytest.approx(np.mean((psi @ model.coefficients - log["y"]) ** 2))
    assert len(model.path.cost) <= 10_001
    assert not model.notes


def test_an_unconverged_descent_is_noted():
    model = sysid2c.fit(simulate_badly_scaled_log(), terms=TERMS, estimator="steepest")
    assert "not converged" in model.notes[0]


@pytest.mark.parametrize("method", [m for m in DESCENT_METHODS if m != "line-search"])
def test_a_step_below_the_reported_stability_limit_reduces_the_cost(method):
    def fit_with_step(step):
        return sysid2c.fit(
            simulate_badly_scaled_log(), terms=TERMS, estimator=Descent(method, step, 20)
        )

    with pytest.raises(sysid2c.ModelError, match="must be below") as raised:
        fit_with_step(1e3)
    stability_limit = float(str(raised.value).split()[-1].rstrip("."))
    path = fit_with_step(0.7 * stability_limit).path
    assert path.cost[-1] < path.cost[0]


def test_a_filter_from_correlations_is_emitted_and_adapts(tmp_path):
    model = sysid2c.wiener(R, CROSS, estimator="steepest")
    assert sysid2c.verify_c(sysid2c.emit_c(model, tmp_path, "wiener"), cc=require_program("gcc"))
    u = np.random.default_rng(0).normal(0, 1.5, 2000)
    results = model.start().run({"u": u, "y": lfilter([0.4, -0.1], [1], u)})
    assert results.coefficients[0] == WIENER_TAPS
    assert results.coefficients[-1] == pytest.approx([0.4, -0.1], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, 2], CROSS), "positive definite"),
        (([[2, 1], [0, 2]], CROSS), "symmetric"),
        (([1, 0, 0], CROSS), "as many lags"),
        (([1, np.nan], CROSS), "finite"),
        ((R, CROSS, 0.01), "power of at least"),
    ],
)
def test_invalid_correlations_are_rejected(arguments, cause):
    with pytest.raises(sysid2c.ModelError, match=cause):
        sysid2c.wiener(*arguments)
