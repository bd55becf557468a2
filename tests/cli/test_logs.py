"""Logs on standard input, the log format options, and `inspect`."""

import io
import json
import sys

import numpy as np
import pytest

import sysid2c
from support.plants import simulate_known_model
from sysid2c.cli import run_command_line


@pytest.fixture
def run_with_stdin(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run_with_stdin(text, line):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        assert run_command_line(line.split()) == 0
        return capsys.readouterr().out

    return run_with_stdin


def test_inspect_gives_the_rows_as_read(run_with_stdin):
    text = "Rig 4\ny,when\n7,2024-01-31 10:00:00\n8,2024-01-31 10:00:01\ninf,2024-01-31 10:00:05\n"
    summary = json.loads(run_with_stdin(text, "inspect - --json"))
    assert summary["rows"] == 3
    assert [(c["name"], c["first"], c["last"]) for c in summary["columns"]] == [
        ("y", 7, "inf"),
        ("when", "2024-01-31T10:00:00", "2024-01-31T10:00:05"),
    ]
    assert "line 1" in summary["notes"][0]


def test_a_column_name_is_printed_without_control_characters_or_markup(run_with_stdin):
    out = run_with_stdin("\x1b]0;x\x07[bold]a,b\n1,2\n1,3\n", "inspect -")
    assert "[bold]a" in out
    assert out.replace("\n", "").isprintable()


def test_inspect_reports_each_problem():
    k, noise = np.arange(500), np.random.default_rng(0).normal(size=500)
    log = {
        "time": k + 0.1 * noise + 30 * (k >= 200),
        "good": noise,
        "duplicate": noise,
        "stuck": np.ones(500),
        "holes": np.where(k == 9, np.nan, noise),
        "limited": np.minimum(noise, 1),
        "spiky": np.where(k == 99, -999, noise),
    }
    expected_phrases = [
        "row 201",
        "jitter",
        "duplicate of 'good'",
        "constant",
        "row 10",
        "clipped at 1",
        "-999",
    ]
    for phrase, problem in zip(expected_phrases, sysid2c.inspect(log).problems, strict=True):
        assert phrase in problem


def test_fit_and_predict_take_the_options_of_a_log(run_with_stdin):
    log = simulate_known_model(0, 200)
    text = "".join(f"{u}~{y}\n" for u, y in zip(log["u"], log["y"], strict=True))
    run_with_stdin(text, "fit - --separator ~ --sample-time 5ms --output 2 --taps 3 --to m.json")
    model = sysid2c.load("m.json")
    assert (model.output, model.spec.sample_time.describe()) == ("col2", "5 ms")
    assert "RMSE" in run_with_stdin(text, "predict m.json - --separator ~ --to out.csv")
