"""`from_coefficients` builds a model that runs exactly the given equation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import sysid2c
from sysid2c import ModelError, Status, from_coefficients

PLANT_COEFFICIENTS = {"y[k-1]": 0.7, "u[k-1]": 0.4, "y[k-1]*u[k-2]": -0.1, "1": 0.1}
RANGES = {"u": (-1, 1)}


def simulate_plant(u):
    y = np.zeros(len(u))
    for k in range(2, len(u)):
        y[k] = 0.7 * y[k - 1] + 0.4 * u[k - 1] - 0.1 * y[k - 1] * u[k - 2] + 0.1
    return {"u": u, "y": y}


U = np.random.default_rng(0).uniform(-1, 1, 2000)
LOG = simulate_plant(U)


@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [("float64", 1e-14), ("float32", 1e-6), ("q31", 1e-7), ("q15", 3e-3)],
)
def test_every_precision_runs_the_given_equation(precision, tolerance):
    model = from_coefficients(PLANT_COEFFICIENTS, ranges=RANGES, precision=precision)
    assert np.abs(model.simulate(LOG) - LOG["y"])[2:].max() < tolerance


@settings(max_examples=15)
@given(st.floats(-0.9, 0.9), st.floats(-5, 5), st.floats(-1e-3, 1e-3), st.integers(1, 9))
def test_coefficients_are_preserved_exactly_despite_a_large_offset(pole, gain, constant, lag):
    coefficients = {"(T[k-1]-300)": pole, f"u[k-{lag}]": gain, "1": constant}
    log = {"u": U, "T": 300 + U[::-1]}
    model = from_coefficients(coefficients, log, output="T", adapt=None, precision="float64")
    assert dict(zip(model.terms, model.coefficients, strict=True)) == coefficients
    expected = pole * (log["T"][lag - 1 : -1] - 300) + gain * U[:-lag] + constant
    assert model.one_step(log)[lag:] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "adapt", ["rels", "nlms", "affine", sysid2c.RLS(only=["offset"]), sysid2c.RLS(start="zero")]
)
def test_no_recursive_estimator_changes_the_initial_coefficients(adapt):
    model = from_coefficients({"y[k-1]": 0.3, "u[k]": 0.7}, LOG, adapt=adapt)
    assert model.coefficients[:2].tolist() == [0.3, 0.7]
    assert not model.coefficients[2:].any()


def test_a_model_built_from_ranges_adapts_to_a_changed_gain():
    online = from_coefficients({"y[k-1]": 0.7, "u[k-1]": 0.4}, ranges=RANGES).start()
    steps = np.repeat(U[:100], 20)
    online.run({"u": steps, "y": lfilter([0, 0.6], [1, -0.7], steps)})
    assert online.coefficients == pytest.approx([0.7, 0.6], rel=0.03)


def test_the_output_range_of_a_slow_plant_spans_its_steady_states():
    coefficients = {"y[k-1]": 0.9999, "a[k]": 1e-4, "b[k]": -2e-4}  # in steady state, y = a - 2 b
    output = from_coefficients(
        coefficients, ranges={"a": (300, 400), "b": (0, 10)}
    ).spec.output.signal
    assert (output.low, output.high, output.initial) == pytest.approx((280, 400, 350), rel=1e-3)


def test_the_model_stores_the_given_ranges_and_sample_time(tmp_path):
    ranges = {"u": (0.2, 0.7), "y": (-50, 90)}
    model = from_coefficients(
        PLANT_COEFFICIENTS, ranges=ranges, sample_time="10 ms", precision="q31"
    )
    assert {s.name: (s.low, s.high) for s in model.spec.signals} == ranges
    assert "Sample time: 10 ms" in str(model)
    model.save(tmp_path / "m.json")
    assert sysid2c.load(tmp_path / "m.json") == model


def test_with_no_ranges_a_free_run_is_not_clamped_and_its_c_is_identical(tmp_path):
    model = from_coefficients({"y[k-1]": 0.5, "u[k]": 1000, "y[k-1]^2": 2.0**-20})
    online = model.start()
    assert [online.simulate(1.024), online.simulate(0)] == [1024, 513]
    assert not online.status & (Status.CLAMPED | Status.REJECTED)
    assert sysid2c.verify_c(sysid2c.emit_c(model, tmp_path / "m"))


@pytest.mark.parametrize(
    ("coefficients", "ranges"),
    [
        ({"y[k-1]": 1.0, "u[k]": 0.01}, {"u": (-1, 1), "y": (-5, 5)}),
        ({"y[k-1]": 1.1, "u[k]": 1.0}, {"u": (-1, 1), "y": (-20, 20)}),
        ({"y[k-1]": 0.9}, {"y": (-1, 1)}),
        ({"u[k-2000]": 2.0}, {"u": (-1, 1)}),
    ],
)
def test_integrators_unstable_plants_and_time_series_can_be_built_from_ranges(coefficients, ranges):
    assert from_coefficients(coefficients, ranges=ranges).coefficients.tolist() == list(
        coefficients.values()
    )


@pytest.mark.parametrize(
    ("coefficients", "options", "cause"),
    [
        ({}, {}, "dict of 1 to"),
        ({1: 2.0}, {}, "term is text"),
        ({"u[k]": np.nan}, {}, "finite, real"),
        ({"pwm[k]": 1}, {}, "Name the signals"),
        ({"y[k]": 1}, {}, "output being predicted"),
        ({"y[k]": 1, "u[k]": 1}, {"ranges": RANGES}, "output itself"),
        ({"u[k]^2": 1, "u[k]*u[k]": 1}, {}, "twice"),
        (PLANT_COEFFICIENTS, {"precision": "q15"}, "q15 needs the signals' ranges"),
        (PLANT_COEFFICIENTS, {"adapt": "rls"}, "Learning needs"),
        (PLANT_COEFFICIENTS, {"ranges": {"u": (1, 1)}}, "low below high"),
        (PLANT_COEFFICIENTS, {"ranges": {"u": 1}}, "two numbers"),
        (PLANT_COEFFICIENTS, {"ranges": {"y": (0, 1)}, "inputs": "u"}, "'u' has no range"),
        (PLANT_COEFFICIENTS, {"ranges": RANGES, "data": LOG}, "one of the two"),
        (PLANT_COEFFICIENTS, {"sample_time": -1}, "sample time"),
        (PLANT_COEFFICIENTS, {"output": ["a", "b"]}, "one output"),
        ({"y[k-1]": 1.01, "u[k]": 1}, {"ranges": RANGES}, "diverges"),
        ({"y[k-1]": 1, "u[k]": 1}, {"ranges": RANGES}, "integrates"),
        ({"y[k-1]^2": 1, "u[k]": 1}, {"ranges": RANGES}, "diverges"),
        (PLANT_COEFFICIENTS, {"ranges": RANGES | {"Y": (100, 200)}}, "never enters"),
        ({"u[k]": 10**400}, {}, "finite, real"),
        ({"y[k-1]": 0.5}, {"ranges": {}}, "needs the range of 'y'"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(coefficients, options, cause):
    with pytest.raises(ModelError, match=cause):
        from_coefficients(coefficients, **options)


def test_a_log_with_another_sample_time_is_rejected():
    with pytest.raises(sysid2c.LogError, match="one sample time"):
        from_coefficients(
            PLANT_COEFFICIENTS, LOG | {"time (s)": np.arange(len(U)) / 10}, sample_time=0.01
        )
