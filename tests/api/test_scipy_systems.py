"""Conversions to and from `scipy.signal`, checked against SciPy's own simulation."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import sysid2c
from sysid2c import ModelError, from_coefficients, from_scipy, to_scipy
from sysid2c.families.narx.spec import Filter

pytestmark = pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")

U = np.random.default_rng(0).uniform(-1, 1, (300, 3))
U[0] = 0
DELAYED = signal.dlti([0.5], [0.6 + 0.3j, 0.6 - 0.3j, 0, 0], 2.0, dt=0.01)
TF, SS = DELAYED.to_tf(), DELAYED.to_ss()


@pytest.mark.parametrize(
    "system",
    [
        *(DELAYED, TF, SS),
        (2 * TF.num, 2 * TF.den, 0.01),
        (DELAYED.zeros, DELAYED.poles, 2, 0.01),
        (SS.A, SS.B, SS.C, SS.D, 0.01),
    ],
)
def test_every_form_gives_the_same_equation_with_its_dead_time(system):
    model = from_scipy(system)
    assert model.terms == ["y[k-1]", "y[k-2]", "u[k-3]", "u[k-4]"]
    assert model.coefficients == pytest.approx([1.2, -0.45, 2, -1])
    round_trip = to_scipy(model)
    assert (round_trip.dt, list(round_trip.num), list(round_trip.den)) == (
        0.01,
        pytest.approx([2, -1]),
        pytest.approx([1, -1.2, 0.45, 0, 0]),
    )


def test_a_continuous_first_order_lag_is_discretized_with_a_zero_order_hold():
    model = from_scipy(signal.lti([2], [0.5, 1]), sample_time="100 ms", ranges={"u": (0, 1)})
    pole = math.exp(-0.1 / 0.5)
    assert model.terms == ["y[k-1]", "u[k-1]"]
    assert model.coefficients == pytest.approx([pole, 2 * (1 - pole)], rel=1e-12)


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 3))
def test_a_random_state_space_matches_scipy_in_both_directions(seed, order, inputs):
    rng, u = np.random.default_rng(seed), U[:, :inputs]
    a, b, c, d = (rng.normal(size=(m, n)) for m in (order, 1) for n in (order, inputs))
    system = (0.9 * a / np.abs(np.linalg.eigvals(a)).max(), b, c, d, True)
    expected = signal.dlsim(signal.dlti(*system[:4]), u)[1][:, 0]
    model = from_scipy(system, precision="float64")
    assert model.simulate(u) == pytest.approx(expected, abs=1e-9)
    assert signal.dlsim(to_scipy(model), u)[1][:, 0] == pytest.approx(expected, abs=1e-9)


def test_differences_and_offsets_are_expanded():
    model = from_coefficients({"(y[k-1]-10)": 0.5, "(u[k-1]-u[k-2])": 3, "(u[k]+1)": 2, "1": 4})
    with pytest.raises(ModelError, match="constant='drop'"):
        to_scipy(model)
    dropped = to_scipy(model, constant="drop")
    assert (list(dropped.num), list(dropped.den), dropped.dt) == ([2, 3, -3], [1, -0.5, 0], True)
    response = signal.dlsim(to_scipy(model, constant="input"), np.tile([0, 1], (80, 1)))[1]
    assert response[-1, 0] == pytest.approx((4 - 5 + 2) / (1 - 0.5))


def test_small_coefficients_are_preserved_and_noise_terms_are_dropped():
    assert list(to_scipy(from_coefficients({"u[k]": 1e-16, "u[k-1]": 1})).num) == [1e-16, 1]
    model = from_coefficients({"y[k-1]": 0.5, "u[k]": 2}, ranges={"u": (0, 1)}, adapt="rels")
    assert "e[k-1]" in model.terms
    assert (list(to_scipy(model).num), list(to_scipy(model).den)) == ([2, 0], [1, -0.5])


def test_several_outputs_become_one_state_space():
    a, b, u = np.zeros(300), np.zeros(300), U[:, 0]
    for k in range(2, 300):
        a[k], b[k] = 0.5 * b[k - 2] + u[k], -0.8 * a[k - 1] + 0.3 * u[k - 1]
    log = {"time (ms)": 5.0 * np.arange(300), "u": u, "a": a, "b": b}
    terms = ["a=b[k-2]", "a=u[k]", "b=a[k-1]", "b=u[k-1]"]
    rows = {name: column[10:] for name, column in log.items()}
    system = to_scipy(sysid2c.fit(rows, ["a", "b"], terms=terms, adapt=None, validate=False))
    assert system.dt == 0.005
    assert signal.dlsim(system, u)[1][-50:] == pytest.approx(np.c_[a, b][-50:], abs=1e-9)


def test_a_narrowband_filter_needs_float64():
    narrowband = (*signal.butter(6, 0.01, output="zpk"), None)
    with pytest.raises(ModelError, match="Use float64"):
        from_scipy(narrowband)
    assert from_scipy(narrowband, precision="float64").simulate(np.ones(3000))[-1] == pytest.approx(
        1, abs=1e-4
    )


@pytest.mark.parametrize(
    ("system", "options", "cause"),
    [
        (([1], [1, 1]), {"sample_time": 0.1}, "either kind"),
        (signal.lti([1], [1, 1]), {}, "needs a sample_time"),
        (DELAYED, {"sample_time": 0.5}, "dt = 0.01"),
        (DELAYED, {"inputs": ["a", "b"]}, "inputs of the system is 1"),
        (([1, 1], [1], 1), {}, "future inputs"),
        (([[1], [2]], [1, 0.5], 1), {}, "2 outputs"),
        (([], [0.5j], 1, 1), {}, "conjugate pairs"),
        (([1], [1, np.nan], 1), {}, "not finite"),
        (([1], [0], 1), {}, "denominator"),
        (([0], [1, 0.5], 1), {}, "numerator is 0"),
        (("a", "b", 1), {}, "cannot take"),
        ((np.eye(2), np.ones((3, 1)), np.ones((1, 2)), 0, 1), {}, "cannot take"),
    ],
)
def test_an_invalid_system_is_rejected_with_its_cause(system, options, cause):
    with pytest.raises(ModelError, match=cause):
        from_scipy(system, **options)


@pytest.mark.parametrize(
    ("term", "cause"),
    [("u[k]^2", "not linear"), ("abs(u[k])", "not linear"), ("y[k-1]", "no input")],
)
def test_a_nonlinear_or_autonomous_model_is_rejected(term, cause):
    with pytest.raises(ModelError, match=cause):
        to_scipy(from_coefficients({term: 0.5}))


def test_a_wiener_model_is_rejected():
    model = from_coefficients({"u[k]": 1})
    hidden_filter = Filter(model.spec.inputs[0], model.spec.output.terms, 0)
    with pytest.raises(ModelError, match="not linear"):
        to_scipy(sysid2c.Model(model.spec.with_output(filter=hidden_filter)))
