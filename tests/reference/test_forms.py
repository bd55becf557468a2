"""Constrained adaptation: output-error updates, subsets of the coefficients, and bounds."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from support.plants import (
    compute_rms,
    generate_steps,
    simulate_heater,
    simulate_known_model,
    simulate_noisy_log,
)
from sysid2c.api.fit_request import FitRequest

ARX_TERMS = ["1", "y[k-1]", "y[k-2]", "u[k-1]", "u[k-2]"]
TRUE_COEFFICIENTS = [0, 1.5, -0.7, 0.12, 0.08]
HEATER_TERMS = ["1", "y[k-1]", "y[k-2]", "u[k-1]"]


def compute_free_run_rmse(online, **plant_parameters):
    """Return the RMSE of `online` against the noise-free heater, after the initial transient."""
    u = 50 + 100 * generate_steps(np.random.default_rng(9), 4000, 150)
    true_output = simulate_heater(np.random.default_rng(9), u, **plant_parameters)[1]
    return compute_rms((np.array([online.simulate([value]) for value in u]) - true_output)[1000:])


@cache
def build_heater_request(seed):
    rng = np.random.default_rng(seed)
    log = simulate_heater(rng, 50 + 100 * generate_steps(rng, 3000, 150))[0]
    return FitRequest(
        log, "y", None, {"validate": False, "terms": HEATER_TERMS, "estimator": "free-run"}
    )


def fit_heater_model(seed, **options):
    return build_heater_request(seed).fit(**options)


def test_only_output_error_adaptation_is_unbiased_under_measurement_noise():
    rng = np.random.default_rng(0)
    log = simulate_noisy_log(rng, generate_steps(rng, 30_000, 10), noise=0.05)

    def compute_bias(output_error):
        model = sysid2c.fit(
            log, terms=ARX_TERMS, adapt=sysid2c.RLS(0.999, output_error=output_error)
        )
        return np.abs(
            model.start().run(log).coefficients[-10_000:].mean(axis=0) - TRUE_COEFFICIENTS
        ).max()

    assert compute_bias(output_error=False) > 0.3
    assert compute_bias(output_error=True) < 0.02


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("waveform", ["on-off", "sine"])
def test_poor_excitation_degrades_plain_rls_but_not_the_default(seed, waveform):
    k = np.arange(100_000)
    u = 100.0 * (k // 3 % 2) if waveform == "on-off" else 50 + 40 * np.sin(k / 700)
    log = simulate_heater(np.random.default_rng(5), u)[0]

    def compute_adapted_rmse(adapt):
        online = fit_heater_model(seed, adapt=adapt).start()
        online.run({name: values[1000:] for name, values in log.items()}, path=False)
        return compute_free_run_rmse(online)

    assert compute_adapted_rmse("auto") < (
        4 if waveform == "on-off" else 0.2
    )  # the output spans 60
    assert compute_adapted_rmse("rls") > 4 * compute_adapted_rmse("auto")


@pytest.mark.parametrize(
    ("adapt", "plant_changes"),
    [("auto", {"gain": 1.3}), (sysid2c.RLS(output_error=True), {"pole": 0.97})],
)
def test_adaptation_tracks_a_changed_plant_in_free_run(adapt, plant_changes):
    model, rng = fit_heater_model(0, adapt=adapt), np.random.default_rng(1)
    online = model.start()
    online.run(
        simulate_heater(rng, 50 + 100 * generate_steps(rng, 20_000, 150), **plant_changes)[0],
        path=False,
    )
    assert compute_free_run_rmse(online, **plant_changes) < 0.2 * compute_free_run_rmse(
        model.start(), **plant_changes
    )


def test_gain_and_offset_adaptation_changes_only_the_input_terms_and_the_constant():
    rng = np.random.default_rng(0)
    training_log = simulate_noisy_log(rng, generate_steps(rng, 3000), noise=1e-4)
    model = sysid2c.fit(
        training_log, terms=ARX_TERMS[1:], adapt=sysid2c.RLS(0.99, only=["gain", "offset"])
    )
    assert model.terms == [*ARX_TERMS[1:], "1"]
    log = simulate_noisy_log(rng, generate_steps(rng, 3000), noise=1e-4, gain=1.25)
    log["y"] += 0.5
    coefficients = model.start().run(log).coefficients[-1]
    assert coefficients[:2].tolist() == model.coefficients[:2].astype(np.float32).tolist()
    assert coefficients[2:] == pytest.approx([0.15, 0.1, 0.5 * 0.2], abs=1e-3)


@pytest.mark.parametrize("precision", ["float32", "q15"])
def test_only_the_named_coefficients_adapt(precision):
    log, adapt = simulate_known_model(0, noise=0.01), sysid2c.NLMS(0.1, only="U[k-2]")
    model = sysid2c.fit(log, lags=2, degree=2, adapt=adapt, precision=precision)
    trajectory = model.start().run(log | {"u": log["u"] * 0.8}).coefficients
    assert (np.ptp(trajectory, axis=0) > 0).tolist() == [term == "u[k-2]" for term in model.terms]
    assert trajectory[-1, model.terms.index("u[k-2]")] == pytest.approx(0.9 / 0.8, abs=0.02)


@pytest.mark.parametrize(
    ("adapt", "precision"),
    [("auto", "float32"), ("affine", "float64"), ("nlms", "q15"), ("lms", "float32")],
)
@pytest.mark.parametrize("upper_bound", [0.8, 1.1])
def test_bounds_hold_in_the_fit_and_at_every_sample(adapt, precision, upper_bound):
    log = simulate_known_model(0, 3000, noise=0.05)
    options = {"adapt": adapt, "precision": precision, "bounds": {"u[k-2]": (0.3, upper_bound)}}
    model = sysid2c.fit(log, terms=["u[k-2]", "y[k-1]"], **options)
    assert model.coefficients[0] == pytest.approx(min(upper_bound, 0.9), abs=0.01)
    trajectory = model.start().run(log | {"u": log["u"] * 0.6}).coefficients[:, 0]
    assert upper_bound - 1e-3 < trajectory.max() <= upper_bound
    assert model.start().run(log | {"u": -log["u"]}).coefficients[:, 0].min() >= 0.3


def test_an_active_bound_refits_the_other_coefficients():
    log = simulate_known_model(0, noise=0.05)
    model = sysid2c.fit(log, terms=["u[k-2]", "y[k-1]"], bounds={"u[k-2]": (None, 0.5)}, adapt=None)
    target, regressor = log["y"][2:] - 0.5 * log["u"][:-2], log["y"][1:-1]
    assert model.coefficients == pytest.approx(
        [0.5, regressor @ target / (regressor @ regressor)], abs=1e-9
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"u[k-9]": (0, 1)}}, "no term 'u.k-9.'"),
        ({"bounds": {1: (0, 1)}}, "as text"),
        ({"bounds": {"e[k-1]": (1.5, 2)}, "noise_lags": 1}, "unstable"),
        ({"bounds": {"u[k-2]": (1, 0)}}, "a low and a higher"),
        ({"bounds": {"u[k-2]": (0, 0.1)}, "estimator": "tls"}, "outside its bounds"),
        ({"adapt": sysid2c.RLS(only="u[k-9]")}, "no term"),
        ({"adapt": sysid2c.RELS(output_error=True)}, "no noise terms"),
        ({"adapt": sysid2c.NLMS(output_error=True), "precision": "q15"}, "not offered in q15"),
        ({"adapt": "affine", "precision": "q31"}, "not offered in q31"),
    ],
)
def test_invalid_adaptation_options_raise_an_error_that_names_the_cause(options, message):
    with pytest.raises(sysid2c.ModelError, match=message):
        sysid2c.fit(simulate_known_model(0, noise=0.01), lags=2, degree=2, **options)


def simulate_first_order(seed, gain=1.0):
    """Return a noisy log of y[k] = 0.8 y[k-1] + gain * (0.5 u[k-1] + 0.3 u[k-2])."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, 4000)
    return {"u": u, "y": gain * lfilter([0, 0.5, 0.3], [1, -0.8], u) + rng.normal(0, 0.1, 4000)}


@pytest.mark.parametrize("bounds", [{"u[k-1]": (0, 0.6)}, {"u[k-2]": (None, 0.36)}])
@pytest.mark.parametrize("output_error", [False, True])
def test_a_bound_limits_the_gain_and_preserves_the_coefficient_ratios(bounds, output_error):
    adapt = sysid2c.RLS(0.99, only="gain", output_error=output_error)
    model = sysid2c.fit(
        simulate_first_order(0), terms=["y[k-1]", "u[k-1]", "u[k-2]"], bounds=bounds, adapt=adapt
    )
    trajectory = model.start().run(simulate_first_order(1, gain=2)).coefficients
    assert trajectory[:, 2] / trajectory[:, 1] == pytest.approx(
        model.coefficients[2] / model.coefficients[1], rel=1e-3
    )
    assert trajectory[:, 1].max() == pytest.approx(0.6, abs=0.04)


@pytest.mark.parametrize("amplitude", [5, 50, 1e3, np.nan])
@pytest.mark.parametrize("only", [(), "gain"])
def test_an_input_spike_does_not_persist_in_the_simulated_output(amplitude, only):
    adapt = sysid2c.RLS(0.99, only=only, output_error=True)
    model = sysid2c.fit(simulate_first_order(0), terms=["y[k-1]", "u[k-1]", "u[k-2]"], adapt=adapt)
    clean, spiked = simulate_first_order(1), simulate_first_order(1)
    spiked["u"][3000] += amplitude
    runs = [model.start().run(log) for log in (clean, spiked)]
    assert np.abs(runs[0].coefficients - runs[1].coefficients).max() < 0.03
    assert not (runs[1].statuses & sysid2c.Status.RESTARTED).any()


@pytest.mark.parametrize("only", ["u[k-2], Offset", "1,u[k-2]"])
def test_adapted_terms_may_be_comma_separated(only):
    model = sysid2c.fit(
        simulate_known_model(0), terms=["y[k-1]", "u[k-2]", "1"], adapt=sysid2c.RLS(only=only)
    )
    assert sorted(model.spec.output.adaptation.adapted_indices) == [1, 2]


@pytest.mark.parametrize(
    "adapt",
    [
        sysid2c.RLS(np.float64(0.99), np.float64(0.1), output_error=True),
        sysid2c.NLMS(np.float64(0.1), np.float64(0.1), rule="leaky", leak=np.float64(0.1)),
        sysid2c.LMS(np.float64(0.1), rule="mixed-norm", weight=np.float64(0.5)),
        sysid2c.Affine(np.float64(0.1), np.float64(0.1), np.int64(2)),
    ],
)
def test_numpy_scalars_are_accepted_as_settings(adapt, tmp_path):
    model = sysid2c.fit(
        simulate_known_model(0), lags=2, adapt=adapt, bounds={"u[k-2]": tuple(np.arange(2.0))}
    )
    model.save(tmp_path / "m.json")
    assert sysid2c.load(tmp_path / "m.json") == model
