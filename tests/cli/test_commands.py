"""Each command, from its arguments to its output, files and exit status."""

import json
import runpy
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import sysid2c
from support.compilers import replace_in_file
from support.plants import KNOWN_TERMS, compute_rms, simulate_known_model, simulate_sensors
from sysid2c.cli import run_command_line
from sysid2c.verify import compilers


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys, model):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(simulate_known_model(0)).write_csv("log.csv")
    model.save("m.json")

    def run_cli(line, *extra_arguments, status=0):
        assert run_command_line([*line.split(), *map(str, extra_arguments)]) == status
        out, err = capsys.readouterr()
        return out if status < 2 else err

    return run_cli


def test_the_readme_example_builds_as_a_program(root, tmp_path):
    command = ["build", root / "examples/motor.csv", "--output", "speed", "--to", "out/motor"]
    process = subprocess.run(
        [sys.executable, "-m", "sysid2c", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0
    assert all(line.startswith(("Compiling", "[")) for line in process.stderr.splitlines())
    for expected in ("speed[k] =", "RAM: ", "ERR", "free-run", "one-step", "unseen", "Identical"):
        assert expected in process.stdout
    assert (
        sysid2c.load(tmp_path / "out/motor/motor.json").held_out.free_run_rmse < 2.5
    )  # noise is 2


def test_the_example_log_matches_its_generator_script(root):
    generated = runpy.run_path(root / "examples/make_motor_log.py")["simulate_motor_log"]()
    assert generated == (root / "examples/motor.csv").read_text()


def test_fit_prints_json_in_the_users_units(run_cli):
    terms = json.loads(run_cli("fit log.csv --output y --to new.json --json"))["terms"]
    assert {t["term"]: t["coefficient"] for t in terms} == pytest.approx(KNOWN_TERMS, abs=0.001)
    assert terms[0]["err"] == pytest.approx(0.957, abs=0.01)


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ("--model fir --taps 2", {"u[k]", "u[k-1]"}),
        ("--term 1 --term u[k-2]", {"1", "u[k-2]"}),
        (
            "--output-lags 1 --input-lags 2:3 --degree 1 --terms all",
            {"1", "y[k-1]", "u[k-2]", "u[k-3]"},
        ),
        ("--lags 2 --degree 2 --terms 2", {"y[k-1]", "u[k-2]"}),
        ("--no-input --lags 1 --degree 1 --terms 1", {"y[k-1]"}),
    ],
)
def test_options_fix_the_structure(options, terms, run_cli):
    run_cli(f"fit log.csv --output y --to new.json {options}")
    assert set(sysid2c.load("new.json").terms) == terms


def test_predict_writes_the_bits_of_each_mode(run_cli, model):
    log = simulate_known_model(0)
    for options, expected in (
        ("simulate --warmup 7", model.simulate(log, 7)),
        ("one-step", model.one_step(log)),
        ("adapt", model.start().run(log).predictions),
    ):
        run_cli(f"predict m.json log.csv --to out.csv --mode {options}")
        assert (np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, -1] == expected).all()


def test_verify_exits_1_after_an_edit_that_changes_a_result(run_cli, tmp_path):
    run_cli("emit m.json --to firmware --name plant")
    (verdict,) = json.loads(run_cli("verify firmware --data log.csv --json"))
    assert (verdict["target"], verdict["identical"]) == ("host", True)
    assert verdict["samples"] > 3000
    replace_in_file(tmp_path / "firmware/plant.c", "sample - prediction", "prediction - sample")
    assert "theta[0]" in run_cli("verify firmware", status=1)


def test_with_no_compiler_the_c_is_still_written(run_cli, tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(compilers, "find_spec", lambda name: None)
    assert "pip install ziglang" in run_cli("build log.csv --output y --to plant", status=3)
    assert (tmp_path / "plant/plant.c").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit gone.csv --output y --to x", "gone.csv"),
        ("fit log.csv --output z --to x", "no column 'z'"),
        ("fit log.csv --to x", "--output"),
        ("fit log.csv --output y --output y --to x", "given twice"),
        ("fit log.csv --output y --to log.csv", "overwrite"),
        ("fit m.json --output y --to log.csv", "not a model file"),
        ("fit log.csv --output y --to x --lags two", "--lags"),
        ("fit log.csv --output y --to x --input-lags 3:1", "input lag"),
        ("fit log.csv --output y --to x --forgetting 1.5", "forgetting"),
        ("fit log.csv --output y --to x --adapt lms --forgetting 0.9", "no setting 'forgetting'"),
        ("build log.csv --output y --to log.csv/x", "Cannot write"),
        ("build log.csv --output y --to x --target z80", "z80"),
        ("predict log.csv log.csv --to x", "not a sysid2c model"),
        ("predict m.json log.csv --to x --mode guess", "mode"),
        ("predict m.json log.csv --to x --warmup -1", "warm-up"),
        ("verify .", "no NAME.json"),
        ("launch", "launch"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(line, cause, run_cli, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (message,) = run_cli(line, status=2).splitlines()
    assert cause in message
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_silverbox_runs_free_within_a_millivolt(run_cli, public_data):
    directory = public_data / "dynamic/silverbox"
    run_cli("build --output output_voltage --adapt rls --to silverbox", directory / "train.csv")
    run_cli("verify silverbox --data", directory / "test.csv")
    test = sysid2c.read_log(directory / "test.csv")
    errors = sysid2c.load("silverbox/silverbox.json").simulate(test, 50) - test["output_voltage"]
    assert compute_rms(errors[50:]) < 1e-3


def test_estimators_take_their_settings_from_the_command_line(run_cli):
    fit = "fit log.csv --output y --lags 2 --degree 2 --terms 3 --to m.json --json"
    for options, offline, learning in (
        ("--estimator Ridge --alpha 2", "ridge, alpha 2", "RLS"),
        ("--estimator tls --noise u=0", "total least squares", "RLS"),
        ("--noise-lags 1 --iterations 3", "extended least squares", "extended RLS"),
        ("--estimator lms --step 0.1 --adapt nlms", "LMS, step 0.1", "NLMS"),
        ("--estimator lms --step 0.1 --adapt lms", "LMS, step 0.1", "LMS, step 0.1"),
        ("--estimator mini-batch --batch-size 8 --path p.csv", "mini-batch descent", "RLS"),
        ("--order 2 --output-error", "least squares", "order 2"),
        ("--adapt-only gain --bound u[k-2]=0:2", "least squares", "of the gain alone"),
    ):
        summary = json.loads(run_cli(f"{fit} {options}"))
        assert summary["estimator"].startswith(offline)
        assert learning in summary["learning"]
        assert summary["terms"][0]["coefficient"] == pytest.approx(0.9, abs=0.02)
    assert pl.read_csv("p.csv").columns[:3] == ["updates", "cost", "coefficient_u[k-2]"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--alpha 1", "belongs to the estimator ridge"),
        ("--estimator tls --noise-lags 2", "Noise lags need"),
        ("--estimator tls --noise v=1", "not a column"),
        ("--bound u[k-2]", "TERM=LOW:HIGH"),
        ("--adapt lms --leak 0.1", "Only the leaky"),
        ("--path p.csv", "by descent"),
        ("--estimator steepest --step 9", "must be below"),
    ],
)
def test_an_inapplicable_setting_is_rejected_and_nothing_is_written(
    run_cli, options, cause, tmp_path
):
    assert cause in run_cli(f"fit log.csv --output y --lags 2 --to n.json {options}", status=2)
    assert not (tmp_path / "n.json").exists()


def test_wiener_works_from_correlations(run_cli):
    line = "wiener --autocorrelation 2.5,0.154 --cross-correlation 0.5,0.154 --to w.json"
    summary = json.loads(run_cli(f"{line} --estimator steepest --step 0.37 --json"))
    assert [t["coefficient"] for t in summary["terms"]] == pytest.approx(
        [0.19695, 0.04947], abs=1e-5
    )
    assert "0.3768" in run_cli(f"{line} --estimator steepest --step 0.38", status=2)


def test_a_soft_sensor_works_with_build_and_predict(run_cli):
    log = pl.DataFrame(simulate_sensors(0, 1500, drift=1))
    log.with_columns(pl.when(pl.int_range(pl.len()) % 10 == 0).then("y")).write_csv("plant.csv")
    out = run_cli("build plant.csv --output y --model pcr --components 3 --label-delay 20 --to s")
    for expected in ("learning", "frozen", "last label, 20 late", "Limits", "Identical"):
        assert expected in out
    rmse = {
        mode: json.loads(run_cli(f"predict s/s.json plant.csv --mode {mode} --to p.csv --json"))[
            "rmse"
        ]
        for mode in ("one-step", "adapt")
    }
    assert rmse["adapt"] < 0.8 * rmse["one-step"]
    table = pl.read_csv("p.csv")
    assert table.columns[-1] == "predicted_y"
    assert {"t2", "q", "flagged", "q_of_x3"} <= set(table.columns)


def test_pca_needs_no_output(run_cli):
    pl.DataFrame(simulate_sensors(0, 500)).drop("y").write_csv("plant.csv")
    assert (
        json.loads(run_cli("build plant.csv --model pcr --to s --json"))["pca"]["components"] == 3
    )
    run_cli("predict s/s.json plant.csv --mode adapt --to p.csv")
    table = pl.read_csv("p.csv")
    assert ((table["predicted_alarm"] > 1) == (table["flagged"] == 1)).all()
    assert "--output" in run_cli("fit plant.csv --to n.json", status=2)


def test_gmdh_prints_its_network(run_cli):
    out = run_cli("build log.csv --output y --model gmdh --lags 2 --adapt rls --to g")
    for expected in ("n1[k] =", "y[k] =", "each held between", "RLS", "Identical"):
        assert expected in out
