"""Recursive PCA and PCR match the equivalent batch computations, and tolerate faults."""

import numpy as np
import pytest

import sysid2c
from support.plants import MIXING_MATRIX, compute_rms, simulate_sensors
from sysid2c import PCR, Status

TRAINING_LOG = simulate_sensors(0, 1000)
INPUT_NAMES = list(TRAINING_LOG)[:-1]


def stack_inputs(log):
    """Return the inputs of `log` as a matrix with one column per sensor."""
    return np.column_stack([log[name] for name in INPUT_NAMES])


def fit_soft_sensor(log=TRAINING_LOG, **options):
    return sysid2c.fit(log, **{"model": "pcr", "components": 3, "validate": False} | options)


def compute_weighted_moments(rows, batch_count, forgetting):
    """Return the exponentially weighted mean and covariance of `rows`.

    After `batch_count` rows, row k enters with the gain max(1 / (k + 1), 1 - forgetting).
    """
    gains = np.maximum(
        1 / np.arange(1, len(rows) + 1), (1 - forgetting) * (np.arange(len(rows)) >= batch_count)
    )
    weights = gains * np.r_[np.cumprod(1 - gains[:0:-1])[::-1], 1]
    return np.average(rows, 0, weights), np.cov(rows.T, aweights=weights, bias=True)


def test_the_fit_matches_scikit_learn():
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    peer = make_pipeline(StandardScaler(), PCA(3), LinearRegression()).fit(
        stack_inputs(TRAINING_LOG), TRAINING_LOG["y"]
    )
    model, log = fit_soft_sensor(precision="float64", adapt=None), simulate_sensors(1, 200)
    assert model.one_step(log) == pytest.approx(peer.predict(stack_inputs(log)), abs=1e-9)
    z, diagnosis = peer[0].transform(stack_inputs(log)), model.monitor(log)
    scores, variances = peer[1].transform(z), peer[1].explained_variance_ * 0.999
    residuals = z - peer[1].inverse_transform(scores)
    assert diagnosis.t2 == pytest.approx(np.sum(scores**2 / variances, axis=1), rel=1e-9)
    assert diagnosis.q_parts == pytest.approx(residuals**2, abs=1e-9)
    assert diagnosis.q == pytest.approx(diagnosis.q_parts.sum(axis=1), abs=1e-9)
    assert diagnosis.t2 == pytest.approx(diagnosis.t2_parts.sum(axis=1), abs=1e-9)


@pytest.mark.parametrize("forgetting", [1, 0.99])
@pytest.mark.parametrize(
    "scenario", ["sensors", "repeated eigenvalues", "duplicate and constant columns"]
)
def test_rank_one_matches_a_batch_eigendecomposition_after_10000_updates(forgetting, scenario):
    rows = stack_inputs(simulate_sensors(2, 11_000))
    if scenario == "repeated eigenvalues":
        rows = np.tile(np.r_[np.eye(10), -np.eye(10)], (550, 1))
    elif scenario == "duplicate and constant columns":
        rows[:, 1], rows[:, 2] = rows[:, 0], 7
    training_log, online_log = (
        {n: part[:, i] for i, n in enumerate(INPUT_NAMES)} for part in np.split(rows, [1000])
    )
    options = {"method": "rank-one", "precision": "float64", "adapt": PCR(forgetting, guards=False)}
    online = fit_soft_sensor(training_log, **options).start()
    assert (online.run(online_log).statuses & Status.LEARNT).all()
    std, basis = rows[:1000].std(axis=0), online.basis
    covariance = compute_weighted_moments(rows, 1000, forgetting)[1]
    correlations = covariance / np.outer(*[np.where(std > 0, std, 1)] * 2)
    assert basis.eigenvalues == pytest.approx(np.linalg.eigvalsh(correlations)[::-1], abs=1e-9)
    assert basis.loadings.T * basis.eigenvalues @ basis.loadings == pytest.approx(
        correlations, abs=1e-9
    )
    assert basis.loadings @ basis.loadings.T == pytest.approx(np.eye(10), abs=1e-11)


@pytest.mark.parametrize("label_interval", [1, 7])
def test_the_default_method_tracks_exact_moments_and_regresses_on_labeled_rows(label_interval):
    log = simulate_sensors(1, 3000, drift=1)
    log["y"][np.arange(3000) % label_interval != 0] = np.nan
    online = fit_soft_sensor(precision="float64", adapt=PCR(0.995, guards=False)).start()
    online.run(log)
    rows = np.r_[
        np.c_[stack_inputs(TRAINING_LOG), TRAINING_LOG["y"]], np.c_[stack_inputs(log), log["y"]]
    ]
    covariance = compute_weighted_moments(rows[:, :-1], 1000, 0.995)[1]
    std, basis = np.sqrt(covariance.diagonal()), online.basis
    assert basis.deviations == pytest.approx(std, rel=1e-10)
    assert basis.correlations == pytest.approx(covariance / np.outer(std, std), abs=1e-10)
    weights = np.linalg.eigh(basis.correlations)[1][:, -3:] / std[:, None]
    labeled_covariance = compute_weighted_moments(rows[~np.isnan(rows[:, -1])], 1000, 0.995)[1]
    score_covariance = weights.T @ labeled_covariance[:-1, :-1] @ weights
    expected_coefficients = weights @ np.linalg.solve(
        score_covariance, labeled_covariance[-1, :-1] @ weights
    )
    assert online.coefficients[:-1] * std == pytest.approx(expected_coefficients * std, abs=5e-3)


@pytest.mark.parametrize("method", ["subspace", "rank-one"])
def test_loadings_stay_orthonormal_in_float32_with_a_stuck_sensor(method):
    online, log = (
        fit_soft_sensor(method=method, components=4, adapt=PCR(0.99)).start(),
        simulate_sensors(1, 300_000),
    )
    log["x4"][100:] = log["x4"][100]
    run = online.run(log, path=False)
    loadings = online.basis.loadings
    assert loadings @ loadings.T == pytest.approx(np.eye(len(loadings)), abs=2e-6)
    assert not (run.statuses & Status.RESTARTED).any()
    assert compute_rms((run.predictions - log["y"])[-5000:]) < 0.12


@pytest.mark.parametrize("lags", [0, 2])
def test_a_delayed_label_is_paired_with_the_inputs_of_its_row(lags):
    model, log, delay = (
        fit_soft_sensor(lags=lags, components=3 + 3 * bool(lags), adapt=PCR(0.99)),
        simulate_sensors(1, 2000, drift=1),
        25,
    )
    online, rows, predictions = model.start(), stack_inputs(log), []
    for k, row in enumerate(rows):
        predictions.append(online.update_inputs(row))
        if k - delay >= lags:
            online.learn_late(rows[k - delay - lags : k - delay + 1], log["y"][k - delay])
    assert predictions == model.start().run(log, label_delay=delay).predictions.tolist()
    assert compute_rms(predictions - log["y"]) < 0.4 * compute_rms(model.one_step(log) - log["y"])


def test_the_defaults_select_the_latent_dimension_and_track_a_drift():
    log = simulate_sensors(0, 4000, drift=2)
    log["y"][np.arange(4000) % 8 != 0] = np.nan
    model = sysid2c.fit(log, model="pcr", label_delay=10)
    assert model.spec.output.pca.components == 3
    labels = log["y"][::8]
    assert model.held_out.last_label_rmse == pytest.approx(
        compute_rms((labels[2:] - labels[:-2])[-100:])
    )
    assert model.held_out.tracking_rmse < 0.4 * model.held_out.one_step_rmse


@pytest.mark.parametrize("kind", ["pcr", "pca"])
@pytest.mark.parametrize(("length", "sensor_error"), [(1, 30), (200, 12), (200, 2), (200, np.nan)])
def test_an_outlier_or_a_failed_sensor_is_flagged_and_does_not_update_the_model(
    kind, length, sensor_error
):
    log = simulate_sensors(1, 1000)
    log["x3"][500 : 500 + length] += sensor_error
    online = fit_soft_sensor(model=kind, inputs=INPUT_NAMES).start()
    online.run({name: values[:500] for name, values in log.items()})
    initial = online.basis.correlations, online.coefficients
    run = online.run({name: values[500 : 500 + length] for name, values in log.items()})
    assert (run.statuses & (Status.REJECTED if np.isnan(sensor_error) else Status.Q_ALARM)).all()
    assert np.isnan(sensor_error) or (run.diagnosis.q_parts.argmax(axis=1) == 3).all()
    assert (online.basis.correlations == initial[0]).all()
    assert (online.coefficients == initial[1]).all()


@pytest.mark.parametrize("kind", ["pcr", "pca"])
@pytest.mark.parametrize(
    "shift", [20 * MIXING_MATRIX[0], 12 * np.eye(10)[3]], ids=["latent variable", "sensor"]
)
def test_adaptation_resumes_after_a_persistent_shift(kind, shift):
    log = simulate_sensors(1, 12_000)
    for i, name in enumerate(INPUT_NAMES):
        log[name][500:] += shift[i] * 10.0 ** (i % 3)
    run = fit_soft_sensor(model=kind, inputs=INPUT_NAMES).start().run(log)
    assert run.diagnosis.alarm[500]
    assert run.diagnosis.alarm[-1000:].mean() < 0.08
    assert (run.statuses[-1000:] & Status.LEARNT).mean() > 0.9


def test_a_label_outlier_does_not_update_the_coefficients():
    log = simulate_sensors(1, 600)
    log["y"][500] += 40
    run = fit_soft_sensor().start().run(log)
    assert (run.coefficients[500] == run.coefficients[499]).all()


def test_low_excitation_neither_degrades_the_model_nor_blocks_later_updates():
    model, rng = fit_soft_sensor(adapt=PCR(0.97)), np.random.default_rng(0)
    online = model.start()
    online.run(
        {name: TRAINING_LOG[name][-1] + 1e-3 * rng.normal(size=50_000) for name in TRAINING_LOG}
    )
    log = simulate_sensors(1, 400)
    run = online.run(log)
    assert compute_rms(run.predictions - log["y"]) < 2 * compute_rms(model.one_step(log) - log["y"])
    assert (run.statuses & Status.LEARNT).mean() > 0.95


@pytest.mark.parametrize("adapt", [None, "auto"])
@pytest.mark.parametrize("confidence", [0.9, 0.99])
def test_the_false_alarm_rate_matches_the_confidence_level(adapt, confidence):
    model = fit_soft_sensor(simulate_sensors(0, 5000), adapt=adapt, confidence=confidence)
    log = simulate_sensors(1, 20_000)
    diagnosis = model.start().run(log).diagnosis if adapt else model.monitor(log)
    for rate in (
        np.mean(diagnosis.t2 > diagnosis.t2_limit),
        np.mean(diagnosis.q > diagnosis.q_limit),
    ):
        assert rate == pytest.approx(1 - confidence, rel=0.5)


def test_monitoring_does_not_change_the_state():
    online, row = fit_soft_sensor().start(), stack_inputs(TRAINING_LOG)[5] + 9 * np.eye(10)[3]
    online.run(simulate_sensors(1, 50))
    state, diagnosis = online.state, online.monitor(row)
    assert (online.state == state).all()
    assert diagnosis.alarm
    online.update_inputs(row)
    online.learn_late(stack_inputs(TRAINING_LOG)[5], TRAINING_LOG["y"][5])
    assert Status.Q_ALARM | Status.LEARNT in online.status  # a delayed label preserves the alarms


@pytest.mark.parametrize("input_count", [2, 3, 5])
def test_independent_inputs_retain_every_component(input_count):
    u = np.random.default_rng(0).normal(size=(2000, input_count + 1))
    model = sysid2c.fit(np.c_[u[:, 1:], u @ np.r_[0.01, 1 : input_count + 1]], model="pcr")
    assert model.held_out.tracking_rmse < 0.012
    assert "only T^2" in model.notes[0]


def test_a_training_outlier_does_not_mask_a_later_fault():
    training_log, log = simulate_sensors(0, 3000), simulate_sensors(1, 200)
    training_log["x3"][100], log["x3"] = -999, log["x3"] + 3
    model = sysid2c.fit(training_log, model="pca", inputs=INPUT_NAMES)
    assert "-999" in model.notes[0]
    assert model.monitor(log).alarm.all()


def test_a_sensor_that_is_missing_from_most_of_the_log_is_noted():
    training_log = simulate_sensors(0, 600)
    training_log["x1"][100:] = np.nan
    assert "500" in fit_soft_sensor(training_log, adapt=None).notes[0]


def test_sparse_labels_get_a_forgetting_window_that_determines_the_coefficients():
    training_log = simulate_sensors(0, 700)
    training_log["y"][np.arange(700) % 50 != 0] = np.nan
    model = sysid2c.fit(training_log, model="pcr", label_delay=50)
    effective_window = 1 / (1 - model.spec.output.adaptation.rule.label_forgetting)
    assert effective_window >= 4 * (model.spec.output.pca.components + 1)
    assert "14 labels are few" in model.notes[0]


def test_detection_rates_on_the_tennessee_eastman_process(public_data):
    directory = public_data / "soft_sensor" / "tennessee_eastman"
    options = {"components": 11, "adapt": None, "limits_from": directory / "d00_te.csv"}
    model = sysid2c.fit(directory / "d00.csv", model="pca", **options)
    for fault, expected_rates in {1: (0.993, 0.998), 4: (0.058, 0.966), 6: (0.989, 1.0)}.items():
        diagnosis = model.monitor(directory / f"d{fault:02}_te.csv")
        actual_rates = (
            np.mean(diagnosis.t2[160:] > diagnosis.t2_limit),
            np.mean(diagnosis.q[160:] > diagnosis.q_limit),
        )
        assert actual_rates == pytest.approx(expected_rates, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": 11}, "no 11 components"),
        ({"precision": "q15"}, "floating point"),
        ({"adapt": "lms"}, "updates itself"),
        ({"degree": 2}, "degree is for"),
        ({"lags": 30}, "310 variables"),
        ({"model": "narx"}, "components is for"),
        ({"output_lags": 1, "label_delay": 3}, "past label"),
    ],
)
def test_invalid_pcr_options_raise_an_error_that_names_the_cause(options, message):
    with pytest.raises(sysid2c.ModelError, match=message):
        fit_soft_sensor(**options)
