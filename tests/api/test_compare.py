"""`compare` replays every recursive estimator, and reports what `fit` and `verify` would."""

import json

import numpy as np
import polars as pl
import pytest

import sysid2c
from support.compilers import require_program
from support.plants import simulate_known_model
from sysid2c.cli import run_command_line
from sysid2c.estimators import list_adapt_choices


def simulate_drifting_gain():
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 4000)
    return {"u": u, "y": np.linspace(1, 2, 4000) * u + rng.normal(0, 0.01, 4000)}


def test_every_estimator_is_listed_and_the_frozen_model_tracks_a_drift_worst():
    entries = sysid2c.compare(simulate_drifting_gain(), taps=2).entries
    assert {entry.adapt for entry in entries} >= {*list_adapt_choices(), "auto"}
    assert (entries[-1].adapt, entries[-1].settling_samples) == ("none", None)
    assert entries[0].tracking_rmse < 0.02


def test_the_tracking_error_equals_that_of_the_model_from_fit():
    log = simulate_drifting_gain()
    entry = next(each for each in sysid2c.compare(log, taps=1).entries if each.adapt == "lms")
    model = sysid2c.fit({name: values[:2000] for name, values in log.items()}, taps=1, adapt="lms")
    second_half = {name: values[2000:] for name, values in log.items()}
    errors = model.start().run(second_half).predictions - second_half["y"]
    assert entry.tracking_rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.02)


def test_the_settling_time_follows_from_the_forgetting_factor():
    comparison = sysid2c.compare(
        simulate_known_model(0, 4000, noise=0.1), terms=["u[k-2]", "y[k-1]"]
    )
    entry = next(each for each in comparison.entries if each.adapt == "rls")
    forgetting = float(entry.learning.split(",")[1].split()[-1])
    assert 0.5 < entry.settling_samples / (np.log(0.1) / np.log(forgetting)) < 1.1


def test_ram_and_cycles_are_those_that_verify_measures(tmp_path, capsys):
    pytest.importorskip("unicorn")
    cc, log = require_program("arm-none-eabi-gcc"), simulate_known_model(0, noise=0.01)
    pl.DataFrame(log).write_csv(tmp_path / "log.csv")
    options = ["--output", "y", "--taps", "4", "--precision", "q15", "--target", "cortex-m4"]
    assert (
        run_command_line(["compare", str(tmp_path / "log.csv"), *options, "--cc", cc, "--json"])
        == 0
    )
    entries = {entry["adapt"]: entry for entry in json.loads(capsys.readouterr().out)["estimators"]}
    assert "rls" not in entries
    first_half = {name: values[:500] for name, values in log.items()}
    source = sysid2c.emit_c(
        sysid2c.fit(first_half, taps=4, precision="q15", adapt="leaky"), tmp_path, "m"
    )
    (verdict,) = sysid2c.verify_c(source, targets="cortex-m4", cc=cc)
    assert entries["leaky"]["ram_bytes"] == verdict.costs.ram_bytes
    assert entries["leaky"]["cycles"] == pytest.approx(verdict.costs.cycles, rel=0.1)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (20, {}, "needs 60 rows"),
        (200, {"adapt": "lms"}, "leave out"),
        (200, {"model": "pcr", "adapt": sysid2c.PCR()}, "nothing to compare"),
        (200, {"target": "host"}, "chip"),
    ],
)
def test_an_invalid_comparison_is_rejected(rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        sysid2c.compare(simulate_known_model(0, rows), **options)
