"""An option takes effect, or is rejected before any fitting."""

import json
import re

import polars as pl
import pytest
from threadpoolctl import threadpool_info

import sysid2c
from support.plants import simulate_known_model
from sysid2c.api.fit_request import FitRequest
from sysid2c.cli import run_command_line

FIT = "fit log.csv --output y --to m.json"
BUILD = "build log.csv --output y"


@pytest.fixture(autouse=True)
def log_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(simulate_known_model(0, 300)).write_csv("log.csv")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{FIT} --criterion ebic --taps 3", "taps gives the terms"),
        (f"{FIT} --criterion aic --terms 3", "number of terms is given"),
        (f"{FIT} --criterion aic --term u[k]", "terms are named"),
        (f"{FIT} --criterion aic --model pcr --components 1", "number of components"),
        (f"{FIT} --time-budget 5 --lags 2 --degree 2", "lags and the degree are given"),
        (f"{FIT} --scheduler unused --taps 3", "does not run if the terms are given"),
        (f"{FIT} --lags 3 --input-lags 0:1 --output-lags 1", "lags would have no effect"),
        (f"{FIT} --lags 3 --input-lags 0:1 --model fir", "lags would have no effect"),
        (f"{FIT} --no-input --input-lags 0:1", "has no input"),
        (f"{FIT} --optimize speed", "optimize only says how costs are measured"),
        (f"{FIT} --cc gcc --max-ram 500", "cc only says"),
        (f"{FIT} --cflags -O3", "cflags only says"),
        (f"{FIT} --target host", "cannot be host"),
        (f"{FIT} --target cortex-m4 --optimize fast", "optimize"),
        (f"{FIT} --model pcr --patience 5 --no-guards", "switched off"),
        (f"{FIT} --path p.csv", "by descent"),
        (f"{FIT} --taps 2000 --adapt rls", "RLS takes up to 1024 terms, not 2000"),
        (f"{FIT} --taps 2000 --forgetting 0.999", "RLS takes up to"),
        (f"{FIT} --terms 2000 --estimator rls", "RLS takes up to"),
        (f"{FIT} --adapt leaky --step 1 --leak 1", "step times the leak"),
        (f"{FIT} --output-error --precision q15", "not offered in q15"),
        (f"{FIT} --output-error --noise-lags 1", "no noise terms"),
        (f"{FIT} --output-error --model gmdh", "one step ahead"),
        (f"{FIT} --bound uu[k-1]=0:1", "'uu', which is not a column. Did you mean 'u'?"),
        (f"{FIT} --bound u[k]=2:1", "a low and a higher number"),
        (f"{FIT} --bound u=0:1", "Cannot read the term"),
        (f"{FIT} --bound u[k]=0:1 --no-input", "not an input"),
        (f"{FIT} --adapt-only gain,uu[k]", "'uu', which is not a column"),
        (f"{FIT} --estimator tls --noise uu=1", "'uu', which is not a column"),
        (f"{FIT} --output u --estimator tls --noise uu=1", "'uu', which is not a column"),
        ("front log.csv --output y --bound uu[k]=0:1", "'uu', which is not a column"),
        ("fit log.csv --model pca --validate log.csv --to m.json", "no output to validate"),
        ("fit log.csv --output y --to log.csv/m.json", "part of its path is a file"),
        ("fit log.csv --output y --to .", "Give a file name"),
        (f"{BUILD} --to log.csv/c", "part of its path is a file"),
        (f"{BUILD} --to c --optimize fast", "optimize"),
        (f"{BUILD} --to c --package bazel", "package"),
        ("front log.csv --output y --cc gcc", "cc only says"),
        ("front log.csv --output y --lags 2 --degree 1 --time-budget 5", "does not run"),
        ("compare log.csv --output y --cc gcc", "cc only says"),
        ("compare log.csv --output y --taps 2 --criterion aic", "criterion"),
        ("emit m.json --to c --check --force", "--check writes nothing"),
        ("verify c --sample-time 1", "--sample-time says how to read a log"),
    ],
)
def test_an_ineffective_or_invalid_option_is_rejected_before_the_fit(
    line, cause, monkeypatch, capsys
):
    monkeypatch.setattr(FitRequest, "fit", lambda *_, **__: pytest.fail("the fit was started"))
    assert run_command_line(line.split()) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("term", "model"), [("e[k-1]", "narx"), ("z[k]", "narx"), ("n2[k]", "gmdh"), ("t[k]", "narx")]
)
def test_a_bound_may_name_a_generated_signal_or_omit_a_unit(term, model, monkeypatch):
    monkeypatch.setattr(FitRequest, "fit", lambda _: "started")
    u, y = simulate_known_model(0, 300)["u"], simulate_known_model(0, 300)["y"]
    log = {"t (C)": u, "t (F)": 1.8 * u + 32, "y": y}
    assert sysid2c.fit(log, "y", "t (C)", model=model, bounds={term: (0, 1)}) == "started"


def test_a_missing_cross_compiler_is_found_before_the_fit(monkeypatch):
    monkeypatch.setattr(FitRequest, "fit", lambda *_, **__: pytest.fail("the fit was started"))
    with pytest.raises(sysid2c.CheckError, match="no such program"):
        sysid2c.fit("log.csv", target="cortex-m4", cc="no-such-compiler", max_flash=9000)


def test_a_validation_log_without_the_output_is_rejected_before_the_fit(monkeypatch):
    monkeypatch.setattr(FitRequest, "fit", lambda *_, **__: pytest.fail("the fit was started"))
    with pytest.raises(sysid2c.LogError, match="no column 'y'"):
        sysid2c.fit("log.csv", validate={"u": simulate_known_model(1, 300)["u"]})


def test_a_target_with_no_budget_reports_the_costs_that_verify_measures(capsys):
    assert (
        run_command_line(
            f"{FIT} --taps 2 --adapt none --target cortex-m4 --optimize size --json".split()
        )
        == 0
    )
    note = json.loads(capsys.readouterr().out)["notes"][-1]
    source = sysid2c.emit_c("m.json", "c", "m", optimize="size")
    costs = sysid2c.verify_c(source, targets="cortex-m4")[0].costs
    amounts = [int(text.replace(",", "")) for text in re.findall(r" ([\d,]+) ", note)]
    assert amounts == [costs.ram_bytes, costs.flash_bytes, costs.cycles]


def test_the_output_error_of_a_fir_model_is_noted_to_be_its_one_step_error():
    model = sysid2c.fit("log.csv", taps=3, adapt=sysid2c.RLS(0.99, output_error=True))
    assert any("output error is its one-step error" in note for note in model.notes)


def test_jobs_limits_the_threads_of_a_fit_with_no_search(monkeypatch):
    def count_threads(_):
        return {library["num_threads"] for library in threadpool_info()}

    monkeypatch.setattr(FitRequest, "fit", count_threads)
    assert sysid2c.fit("log.csv", taps=3, jobs=1) == {1}


def test_a_criterion_applies_to_the_output_that_has_no_named_terms(monkeypatch):
    monkeypatch.setattr(FitRequest, "fit", lambda job: job.options.criterion)
    log = {**simulate_known_model(0, 300), "z": simulate_known_model(1, 300)["y"]}
    assert sysid2c.fit(log, ["y", "z"], "u", terms=["y=u[k-2]"], criterion="aic") == "aic"
