"""Decimation, resampling and time gaps, in fitting and in prediction."""

import json

import numpy as np
import pytest

import sysid2c
from support.rates import TERMS, decimate_with_scipy, simulate_fast_log, write_csv
from sysid2c.cli import run_command_line

FIXED_STRUCTURE = {"terms": TERMS, "adapt": "nlms"}


@pytest.fixture(scope="module")
def decimating_model():
    return sysid2c.fit(simulate_fast_log(), "y", decimate=10, **FIXED_STRUCTURE)


@pytest.fixture(scope="module")
def plain_model():
    return sysid2c.fit(simulate_fast_log(), "y", **FIXED_STRUCTURE)


def insert_gap(log, row):
    return log | {"time_s": log["time_s"] + 5 * (np.arange(len(log["y"])) >= row)}


def split_log(log, row):
    return [{name: x[rows] for name, x in log.items()} for rows in (slice(row), slice(row, None))]


def write_and_read_predictions(model, log, directory, mode="simulate"):
    rmse = sysid2c.write_predictions(model, log, directory / "out.csv", mode)
    return np.genfromtxt(directory / "out.csv", delimiter=",", names=True), rmse


def test_a_decimated_fit_equals_a_fit_of_separately_filtered_segments():
    log, other, validation = (
        insert_gap(simulate_fast_log(), 1003),
        simulate_fast_log(995, 1),
        simulate_fast_log(700, 2),
    )
    log["n"], other["n"] = np.arange(2000), np.arange(995)
    options = {"terms": TERMS, "adapt": "none", "precision": "float64"}
    actual = sysid2c.fit([log, other], "y", decimate=10, validate=validation, **options)
    *segments, filtered_validation = [
        {n: decimate_with_scipy(x[n], 10) for n in "uy"}
        for x in (*split_log(log, 1003), other, validation)
    ]
    expected = sysid2c.fit(segments, "y", validate=filtered_validation, **options)
    assert actual.inputs == ["u"]
    np.testing.assert_allclose(actual.coefficients, expected.coefficients, rtol=1e-9)
    assert actual.held_out.free_run_rmse == pytest.approx(expected.held_out.free_run_rmse)
    assert actual.summary()["sample_time"] == {"value": 0.01, "unit": "s"}


def test_aliased_interference_does_not_bias_the_pole(decimating_model):
    assert decimating_model.coefficients[0] == pytest.approx(0.98**10, abs=0.02)


def test_compare_and_front_decimate_too():
    table = sysid2c.compare(simulate_fast_log(), "y", decimate=10, terms=TERMS)
    assert table.fitted_rows + table.replayed_rows == 200
    front = sysid2c.front(simulate_fast_log(), "y", decimate=10, lags=1, degree=1, adapt="none")
    assert {point.spec.decimation.factor for point in front.points} == {10}


def test_streaming_decimation_matches_run_and_rejects_missing_samples(decimating_model):
    log = simulate_fast_log(400, 3)
    log["y"][205] = np.nan  # within the 28 taps of rows 210, 220 and 230
    decimator, online = decimating_model.decimator(), decimating_model.start()
    samples = filter(None, map(decimator.decimate, log["u"], log["y"], strict=True))
    stepped, run = [online.update(*sample) for sample in samples], decimating_model.start().run(log)
    assert stepped == run.predictions.tolist()
    assert np.flatnonzero(run.statuses & sysid2c.Status.REJECTED).tolist() == [21, 22, 23]
    assert not (run.statuses[21:24] & sysid2c.Status.LEARNT).any()
    decimator.reset()
    assert decimator.decimate({"u": 0.5}, 2.0) == ([0.5], 2.0)
    with pytest.raises(sysid2c.ModelError, match="one number for each"):
        decimator.decimate([1, 2], 3)


@pytest.mark.parametrize("mode", ["simulate", "one-step", "adapt"])
def test_predict_holds_each_slow_prediction_until_the_next(decimating_model, mode, tmp_path):
    log = insert_gap(simulate_fast_log(258, 4), 105)
    table, _ = write_and_read_predictions(decimating_model, log, tmp_path, mode)
    slow_indices = np.r_[np.arange(105) // 10, 11 + np.arange(153) // 10]
    call = {"simulate": decimating_model.simulate, "one-step": decimating_model.one_step}.get(mode)
    slow = call(log) if call else decimating_model.start().run(log).predictions
    assert table.dtype.names == ("row", "measured_y", "filtered_y", "predicted_y")
    assert (table["predicted_y"] == slow[slow_indices]).all()
    assert (table["measured_y"] == log["y"]).all()
    expected = np.concatenate([decimate_with_scipy(half["y"], 10) for half in split_log(log, 105)])
    np.testing.assert_allclose(table["filtered_y"], expected[slow_indices], atol=1e-6)


def test_a_log_is_not_filtered_twice(decimating_model):
    log = simulate_fast_log(300)
    assert (
        decimating_model.simulate(decimating_model.sampled(log)) == decimating_model.simulate(log)
    ).all()


def test_the_model_file_holds_the_filter_only_if_there_is_one(
    decimating_model, plain_model, tmp_path
):
    path = tmp_path / "model.json"
    plain_model.save(path)
    assert "decimation" not in path.read_text()
    decimating_model.save(path)
    assert sysid2c.load(path) == decimating_model
    for change, cause in (
        ({"decimation": {"factor": 1}}, "factor"),
        ({"decimation": {"factor": 2, "filter": "box"}}, "filter"),
        ({"precision": "q15"}, "floating point"),
    ):
        decimating_model.save(path)
        document = json.loads(path.read_text())
        document["model"] |= change
        path.write_text(json.dumps(document))
        with pytest.raises(sysid2c.ModelError, match=cause):
            sysid2c.load(path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"decimate": n}, "whole number from 1 to 4096") for n in (0, 2.5, "4", 5000)),
        ({"decimate": 4, "precision": "q15"}, "needs floating point"),
        ({"decimate": 4, "precision": "half", "validate": simulate_fast_log()}, "The precision"),
        ({"decimate": 4000}, "rows?"),
    ],
)
def test_an_invalid_decimation_is_rejected(options, cause):
    with pytest.raises((sysid2c.ModelError, sysid2c.LogError), match=cause):
        sysid2c.fit(simulate_fast_log(), "y", **FIXED_STRUCTURE, **options)


def test_sparse_labels_cannot_be_decimated():
    log = simulate_fast_log()
    log["y"][np.arange(2000) % 20 > 0] = np.nan
    with pytest.raises(sysid2c.LogError, match="'y' is missing too often"):
        sysid2c.fit(log, "y", taps=2, decimate=4)


def test_every_call_rejects_a_log_with_another_sample_time(decimating_model, plain_model, tmp_path):
    log = simulate_fast_log(100)
    slower_log = log | {"time_s": log["time_s"] * 10}
    for model in (plain_model, decimating_model):
        source = sysid2c.emit_c(model, tmp_path)
        for call in (model.simulate, model.one_step, model.start().run):
            call({name: log[name] for name in "uy"})
            with pytest.raises(sysid2c.LogError, match=r"every 0\.01 s, .* every 0\.001 s"):
                call(slower_log)
        with pytest.raises(sysid2c.LogError, match="one sample time"):
            sysid2c.verify_c(source, slower_log)


def test_a_run_restarts_from_measurements_after_a_gap(plain_model, tmp_path):
    log = insert_gap(simulate_fast_log(300, 5), 120)
    log["y"][120:] += 1
    log["w"] = log["y"] - log["u"]
    two_output_model = sysid2c.fit(
        log, ["y", "w"], terms=["y=w[k-1]", "y=u[k]", "w=y[k-1]"], adapt="none"
    )
    for model in (two_output_model, plain_model):
        for call in (model.simulate, model.one_step, lambda x, model=model: model.n_step(x, 3)):
            assert (call(log) == np.concatenate([call(half) for half in split_log(log, 120)])).all()
    table, rmse = write_and_read_predictions(plain_model, log, tmp_path)
    errors = np.delete(table["measured_y"] - table["predicted_y"], [0, 120])
    assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_an_uneven_log_is_resampled_and_mapped_back_to_its_rows(tmp_path):
    """Linear interpolation is exact for a ramp, so y = 2 u[k-1] is known at any time."""
    t = np.arange(300.0)
    model = sysid2c.fit(
        {"time": t, "u": t**1.5, "y": 2 * np.r_[0, t[:-1]] ** 1.5}, terms=["u[k-1]"]
    )
    steps = np.tile([1, 0.25, 1, 1.75, 1], 20)
    times = np.cumsum(np.r_[0, steps, 50, steps])
    table, _ = write_and_read_predictions(model, {"time": times, "u": 3 * times}, tmp_path)
    expected = 6 * (times - 1)
    expected[[0, 101]] += 6  # the first sample of a segment fills the history
    np.testing.assert_allclose(table["predicted_y"], expected, rtol=1e-5)


def test_the_command_line_decimates_and_reports_skipped_lines(tmp_path, capsys):
    path, directory = write_csv(tmp_path / "log.csv", simulate_fast_log(500)), tmp_path / "plant"
    path.write_text(path.read_text() + "0.5,0.1")
    fit = ["--output", "y", "--taps", "3", "--adapt", "none", "--decimate", "5", "--cflags=-O0"]
    assert run_command_line(["build", str(path), *fit, "--to", str(directory)]) == 0
    assert "Decimation: by 5, from a sample every 0.001 s" in capsys.readouterr().out
    (note,) = sysid2c.read_log(path).notes
    predict = ["predict", directory / "plant.json", path, "--to", tmp_path / "out.csv"]
    for command in (predict, ["verify", directory, "--data", path, "--cflags=-O0"]):
        assert run_command_line([*map(str, command), "--json"]) == 0
        captured = capsys.readouterr()
        assert json.loads(captured.out)
        assert captured.err == f"{path}: {note}\n"
    assert run_command_line([*map(str, predict), "--sample-time", "5ms"]) == 2
    assert "before it decimates by 5" in capsys.readouterr().err
