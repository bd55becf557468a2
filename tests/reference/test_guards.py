"""The guards preserve a model without excitation or with invalid samples, yet allow tracking."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from support.plants import (
    compute_rms,
    generate_steps,
    simulate_known_model,
    simulate_noisy_log,
    simulate_second_order,
)
from sysid2c import Status
from sysid2c.api.fit_request import FitRequest
from sysid2c.estimators import list_adapt_choices


def compute_free_run_rmse(online, rng):
    """Return the RMSE of `online` against the noise-free plant, after the initial transient."""
    u = generate_steps(rng, 3000)
    return compute_rms(
        (np.array([online.simulate([value]) for value in u]) - simulate_second_order(u))[200:]
    )


@pytest.mark.parametrize("input_noise", [0, 0.005])
@pytest.mark.parametrize("seed", range(3))
def test_a_million_samples_without_excitation_preserve_the_model(seed, input_noise):
    rng = np.random.default_rng(seed)
    model = sysid2c.fit(
        simulate_noisy_log(rng, generate_steps(rng, 3000), input_noise=input_noise),
        validate=False,
    )
    online = model.start()
    online.run(
        simulate_noisy_log(rng, np.full(1_000_000, 0.3), input_noise=input_noise), path=False
    )
    assert Status.AT_REST in online.status
    adapted_rmse, frozen_rmse = (
        compute_free_run_rmse(each, np.random.default_rng(9)) for each in (online, model.start())
    )
    assert adapted_rmse < 5 * frozen_rmse


def test_without_guards_a_constant_input_degrades_the_model():
    rng = np.random.default_rng(0)
    model = sysid2c.fit(
        simulate_noisy_log(rng, generate_steps(rng, 3000)),
        adapt=sysid2c.RLS(0.99, guards=False),
    )
    online = model.start()
    online.run(simulate_noisy_log(rng, np.full(3000, 0.3)))
    assert compute_free_run_rmse(online, rng) > 10 * compute_free_run_rmse(model.start(), rng)


@pytest.mark.parametrize("level", [0.0, 0.3])
def test_a_long_noise_free_steady_state_preserves_the_coefficients(level):
    log = simulate_known_model(0)
    model = sysid2c.fit(log)
    online = model.start()
    steady_output = 0.9 * level / (0.8 - 0.1 * level)
    online.run({"u": np.full(500_000, level), "y": np.full(500_000, steady_output)}, path=False)
    assert online.coefficients == pytest.approx(model.coefficients, abs=1e-3)


@pytest.mark.parametrize("waveform", ["steps", "ramp"])
@pytest.mark.parametrize("seed", range(3))
def test_a_gain_step_is_tracked_as_well_as_by_plain_rls(waveform, seed):
    rng = np.random.default_rng(seed)
    training_log = simulate_noisy_log(rng, generate_steps(rng, 3000))
    u = (
        generate_steps(rng, 6000)
        if waveform == "steps"
        else abs(np.arange(6000) % 2000 - 1000) / 1000 - 0.5
    )
    log = simulate_noisy_log(rng, u, gain=np.where(np.arange(6000) < 2000, 1, 1.3))

    request = FitRequest(training_log, "y", None, {"validate": False, "lags": 4, "degree": 1})

    def compute_tracking_rmse(adapt):
        model = request.fit(adapt=adapt)
        predictions = model.start().run(log).predictions if adapt else model.one_step(log)
        return compute_rms((predictions - log["y"])[2000:])

    assert compute_tracking_rmse(sysid2c.RLS(0.99)) < 1.05 * compute_tracking_rmse(
        sysid2c.RLS(0.99, guards=False)
    )
    assert compute_tracking_rmse("rls") < 0.5 * compute_tracking_rmse(None)


def test_an_ar_model_adapts():
    rng = np.random.default_rng(0)
    training_y, changed_y = (
        lfilter([1], [1, -a, 0.5], rng.normal(size=20_000)) for a in (1.2, 0.6)
    )
    model = sysid2c.fit({"y": training_y}, terms=["y[k-1]", "y[k-2]"])
    trajectory = model.start().run({"y": changed_y}).coefficients
    assert trajectory[-5000:].mean(axis=0) == pytest.approx([0.6, -0.5], abs=0.05)


def test_without_excitation_the_constant_term_tracks_a_drift():
    rng = np.random.default_rng(0)
    model = sysid2c.fit(
        simulate_noisy_log(rng, generate_steps(rng, 3000)),
        terms=["1", "y[k-1]", "y[k-2]", "u[k-1]", "u[k-2]"],
    )
    log = {"u": np.full(6000, 0.3), "y": 0.3 + np.clip(np.arange(6000) - 1000, 0, 1000) * 1e-4}
    run = model.start().run(log)
    assert run.predictions[-1] == pytest.approx(0.4, abs=1e-4)
    assert (run.coefficients[-1, 1:] == run.coefficients[1000, 1:]).all()


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -1e38, 1e300])
@pytest.mark.parametrize(("column", "holdoff"), [("u", 3), ("y", 2)])
def test_an_invalid_sample_is_replaced_and_suspends_adaptation(
    invalid_value, column, holdoff, model
):
    log = simulate_known_model(1)
    substituted = {name: values.copy() for name, values in log.items()}
    log[column][500] = invalid_value
    run = model.start().run(log)
    assert run.statuses[500] & Status.REJECTED
    was_updated = (run.statuses[499:505] & Status.LEARNT).astype(bool).tolist()
    assert was_updated == [True] + [False] * holdoff + [True] * (5 - holdoff)
    assert (run.coefficients[499 + holdoff] == run.coefficients[499]).all()
    frozen_predictions = model.one_step(log)
    substituted[column][500] = log["u"][499] if column == "u" else frozen_predictions[500]
    assert (frozen_predictions == model.one_step(substituted)).all()


def test_a_finite_outlier_does_not_update_the_coefficients(model):
    log = simulate_known_model(1)
    log["y"][500] = 9999
    run = model.start().run(log)
    assert run.statuses[500] & Status.FAR_OUTSIDE
    assert run.coefficients[510] == pytest.approx([0.9, 0.2, 0.1], abs=0.002)


def test_a_diverging_lms_restarts():
    log = simulate_known_model(0)
    run = sysid2c.fit(log, taps=4, adapt=sysid2c.LMS(50)).start().run(log)
    assert (run.statuses & Status.RESTARTED).any()
    assert np.isfinite(run.coefficients).all()


def test_a_diverging_free_run_is_clamped_and_flagged(model):
    online = model.start()
    predictions = [online.simulate([30.0]) for _ in range(200)]
    assert max(predictions) == pytest.approx(model.spec.output.bounds[1])
    assert Status.CLAMPED in online.status


def test_an_integrator_is_not_clamped():
    u = np.random.default_rng(0).normal(size=500)
    model = sysid2c.fit({"u": u, "y": np.cumsum(u)})
    assert model.simulate({"u": np.ones(20_000), "y": np.arange(20_000)})[-1] == pytest.approx(
        19_999, rel=1e-3
    )


def test_input_noise_absent_from_training_does_not_count_as_excitation():
    rng = np.random.default_rng(0)
    model = sysid2c.fit(simulate_noisy_log(rng, generate_steps(rng, 3000)), validate=False)
    online = model.start()
    online.run(simulate_noisy_log(rng, np.full(1_000_000, 0.3), input_noise=0.015), path=False)
    assert compute_free_run_rmse(online, rng) < 5 * compute_free_run_rmse(model.start(), rng)


@pytest.mark.parametrize("length", [1, 3])
def test_a_sensor_glitch_does_not_degrade_the_model(length):
    rng = np.random.default_rng(0)
    model = sysid2c.fit(simulate_noisy_log(rng, generate_steps(rng, 3000)), validate=False)
    log = simulate_noisy_log(rng, generate_steps(rng, 600))
    undisturbed, online = model.start(), model.start()
    undisturbed.run(log)
    log["y"][500 : 500 + length] = -2
    assert online.run(log).statuses[500] & Status.FAR_OUTSIDE
    assert compute_free_run_rmse(online, rng) < 2 * compute_free_run_rmse(undisturbed, rng)


@pytest.mark.parametrize("adapt", ["auto", *list_adapt_choices()])
@pytest.mark.parametrize("structure", [{"taps": 8}, {"lags": 2, "degree": 1, "terms": "all"}])
@pytest.mark.parametrize(("column", "amplitude"), [("y", 0.5), ("y", 30), ("u", 20)])
def test_a_single_spike_has_little_effect_on_later_predictions(adapt, structure, column, amplitude):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 2000)
    log = {"u": u, "y": lfilter([0.5, 0.3, -0.2], [1], u) + rng.normal(0, 0.005, 2000)}
    model = sysid2c.fit(log, **structure, adapt=adapt, validate=False)
    spiked = {name: values.copy() for name, values in log.items()}
    spiked["y"][990] += 0.05  # an unusual error just before must not disable the spike guard
    spiked[column][1000] += amplitude
    errors = model.start().run(spiked).predictions - log["y"]
    assert compute_rms(errors[1012:1100]) < 0.01


@pytest.mark.parametrize("adapt", ["lms", "leaky", "sign-regressor", "fourth", "mixed-norm"])
@pytest.mark.parametrize("power", [1, 3])
@pytest.mark.parametrize("amplitude_ratio", [2.5, 10])
def test_the_default_step_size_is_stable_at_a_larger_input_amplitude(adapt, power, amplitude_ratio):
    rng = np.random.default_rng(0)

    def simulate_plant(amplitude):
        u = rng.uniform(-amplitude, amplitude, 2000)
        return {
            "u": u,
            "y": u + 0.2 * u**power + 0.3 * np.sin(np.arange(2000) / 50) * u / amplitude,
        }

    model = sysid2c.fit(
        simulate_plant(1), terms=["u[k]", f"u[k]^{power}"][: 1 + (power > 1)], adapt=adapt
    )
    log = simulate_plant(amplitude_ratio)
    tracking_rmse = compute_rms(model.start().run(log).predictions - log["y"])
    assert tracking_rmse < 0.3 * compute_rms(log["y"])
