"""A fit of a closed-loop log identifies the plant, and not the inverse of the controller."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from support.plants import generate_steps, has_note, simulate_pi_loop
from sysid2c.api.fit_request import FitRequest

PLANT = {"y[k-1]": 0.9, "u[k-1]": 0.2}


def find_reactions(log, inputs=None):
    """Return the reaction of each input that is under feedback, by its name."""
    return FitRequest(log, "y", inputs, {}).problem.reactions


def draw_set_point(seed, row_count=1000):
    """Return random steps between -1 and 1."""
    return 2 * generate_steps(np.random.default_rng(seed), row_count, hold=50)


@pytest.mark.parametrize("has_set_point_column", [False, True])
def test_a_closed_loop_gives_the_plant_and_not_the_controller(has_set_point_column):
    log = simulate_pi_loop(0, draw_set_point(0)) | (
        {"r": draw_set_point(0)} if has_set_point_column else {}
    )
    model = sysid2c.fit(log, adapt=None)
    assert get_coefficients(model) == pytest.approx(PLANT, abs=0.02)
    assert has_note(model, "closed loop")


def test_explicit_input_lags_override_the_closed_loop_handling():
    model = sysid2c.fit(
        simulate_pi_loop(0, np.ones(500)), input_lags=(0, 1), output_lags=1, degree=1
    )
    assert "u[k]" in model.terms


def test_a_plant_that_is_stabilized_by_its_controller_is_reported_as_unstable():
    model = sysid2c.fit(
        simulate_pi_loop(0, draw_set_point(0), pole=1.05, gains=(3, 0.2)), adapt=None
    )
    assert model.coefficients[model.terms.index("y[k-1]")] == pytest.approx(1.05, abs=0.01)
    assert has_note(model, "unstable")


@pytest.mark.parametrize(("direction", "step"), [(1, 0.02), (-1, 1e-9), (-1, 0.02)])
def test_a_quantized_or_reverse_acting_loop_is_detected_with_a_logged_set_point(direction, step):
    log = simulate_pi_loop(0, draw_set_point(0))
    log = {"u": direction * step * np.round(log["u"] / step), "r": draw_set_point(0), "y": log["y"]}
    assert find_reactions(log)["u"].is_instant
    assert [signal.name for signal in FitRequest(log, "y", None, {}).problem.dataset.inputs] == [
        "u"
    ]


@pytest.mark.parametrize("noise", [0, 0.002, 0.01])
def test_a_differential_sensor_and_an_inverting_washout_are_not_detected_as_loops(noise):
    random = np.random.default_rng(0)
    a, b, e = (
        generate_steps(random, 800, 9),
        generate_steps(random, 800, 13),
        random.normal(0, noise, 800),
    )
    assert not find_reactions({"a": a, "b": b, "y": a - b + e})
    for u in (a, random.normal(size=800)):
        assert not find_reactions({"u": u, "y": lfilter([-2, 2], [1, -0.5], u) + e}, "u")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [(0.02, 0), (0, 0.03), (0.01, 0.02)])
@pytest.mark.parametrize("is_steady", [False, True])
def test_a_pi_controller_is_detected(is_steady, noise, seed):
    set_point = np.ones(1000) if is_steady else draw_set_point(seed)
    log = simulate_pi_loop(seed, set_point, noise=noise[0], disturbance=noise[1])
    reaction = find_reactions(log)["u"]
    assert (reaction.is_instant, reaction.is_steady) == (True, is_steady)


@pytest.mark.parametrize("noise", [0, 0.001, 0.05])
@pytest.mark.parametrize("excitation", ["white", "steps", "smooth", "sines"])
@pytest.mark.parametrize(
    "plant",
    [
        ([0.4], [1, -0.6]),
        ([-0.5, 1], [1, -0.5]),
        ([1, -1], [1, -0.9]),
        ([-1, 2, -1], [1, -1.6, 0.9]),
    ],
    ids=["lag", "inverse response", "washout", "accelerometer"],
)
def test_direct_feedthrough_is_not_detected_as_feedback(plant, excitation, noise):
    random = np.random.default_rng(0)
    u = {
        "white": random.normal(size=1000),
        "steps": generate_steps(random, 1000, hold=7),
        "smooth": lfilter([0.1], [1, -1.6, 0.7], random.normal(size=1000)),
        "sines": np.sin(np.outer(np.arange(1000), random.uniform(0, 1, 30)) + range(30)).sum(
            axis=1
        ),
    }[excitation]
    y = lfilter(*plant, u)
    assert not find_reactions({"u": u, "y": y + random.normal(0, noise * y.std(), 1000)}, "u")


def simulate_loaded_loop(load, feedforward=0.0, noise=0.02, target=None, gains=(1.5, 0.15)):
    """Return a log of `PLANT` under PI control, with the disturbance `load` added to its input."""
    random = np.random.default_rng(0)
    target = draw_set_point(0, len(load)) if target is None else target
    u, y, state, integral = np.zeros(len(load)), np.zeros(len(load)), 0.0, 0.0
    for k in range(len(load)):
        y[k] = state + noise * random.normal()
        integral += gains[1] * (target[k] - y[k])
        u[k] = gains[0] * (target[k] - y[k]) + integral - feedforward * load[k]
        state = 0.9 * state + 0.2 * (u[k] + load[k])
    return {"target": target, "u": u, "y": y}


def get_coefficients(model):
    """Return the coefficients of `model`, by term."""
    return dict(zip(model.terms, model.coefficients, strict=True))


def test_a_noisy_sensor_in_the_loop_does_not_bias_the_plant():
    model = sysid2c.fit(simulate_loaded_loop(np.zeros(1500), noise=0.1), adapt=None, validate=False)
    assert get_coefficients(model) == pytest.approx(PLANT, abs=0.005)


def test_an_unmeasured_load_does_not_bias_the_plant():
    log = simulate_loaded_loop(generate_steps(np.random.default_rng(1), 2000, 170))
    coefficients = get_coefficients(sysid2c.fit(log, adapt=None, validate=False))
    assert coefficients == pytest.approx({"1": coefficients.get("1", 0)} | PLANT, abs=0.01)


def test_a_measured_load_with_feedforward_stays_an_input():
    load = generate_steps(np.random.default_rng(1), 2000, 170)
    log = simulate_loaded_loop(load, feedforward=0.7) | {"load": load}
    model = sysid2c.fit(log, adapt=None, validate=False)
    assert get_coefficients(model) == pytest.approx(PLANT | {"load[k-1]": 0.2}, abs=0.01)


def test_on_off_control_is_detected_as_a_closed_loop():
    random = np.random.default_rng(0)
    target = 47 + 15 * generate_steps(random, 3000, 500)
    u, y, state = np.zeros(3000), np.zeros(3000), 20.0
    for k in range(3000):
        y[k] = state + random.normal(0, 0.1)
        u[k] = u[k - 1] if abs(y[k] - target[k]) < 1 else y[k] < target[k]
        state += (20 + 60 * u[k] - state) / 80
    model = sysid2c.fit({"target": target, "u": u, "y": y}, adapt=None, validate=False)
    assert (model.inputs, model.closed_loop) == (["u"], True)
    assert model.coefficients == pytest.approx([20 / 80, 79 / 80, 60 / 80], rel=0.02)


def test_an_ambiguous_actuator_raises_an_error_that_lists_the_candidates():
    log = simulate_loaded_loop(np.zeros(1500))
    # With this state feedback, the plant from `other` has the pole 0.8 and as few terms.
    log["other"] = log["u"] + 0.5 * log["y"]
    with pytest.raises(sysid2c.LogError, match=r"candidates are '\w+', '\w+'.*--input"):
        sysid2c.fit(log)


@pytest.mark.parametrize("has_set_point_column", [False, True])
def test_a_sine_set_point_gives_the_plant(has_set_point_column):
    log = simulate_loaded_loop(np.zeros(1500), target=np.sin(np.arange(1500) / 30))
    if not has_set_point_column:
        del log["target"]
    model = sysid2c.fit(log, adapt=None, validate=False)
    assert get_coefficients(model) == pytest.approx(PLANT, abs=0.01)


def test_a_regulator_with_a_measured_load_keeps_its_actuator():
    load = generate_steps(np.random.default_rng(1), 2000, 100)
    log = simulate_loaded_loop(load, target=np.ones(2000)) | {"load": load}
    assert list(find_reactions(log)) == ["u"]


def test_an_actuator_with_unit_gain_is_ambiguous_only_without_integral_action():
    assert list(find_reactions(simulate_loaded_loop(np.zeros(1500), gains=(1, 0.01)))) == ["u"]
    with pytest.raises(sysid2c.LogError, match="candidates are 'target', 'u'"):
        sysid2c.fit(simulate_loaded_loop(np.zeros(1500), gains=(1, 0)))
