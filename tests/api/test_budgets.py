"""A budget gives the best model whose costs, as `verify` measures them, are within it."""

import json

import numpy as np
import pytest

import sysid2c
from support.plants import simulate_known_model, simulate_second_order
from sysid2c.cli import run_command_line


@pytest.fixture(scope="module")
def log():
    u = np.random.default_rng(0).uniform(-1, 1, 300)
    return {"u": u, "y": simulate_second_order(u + 0.5 * u**2 + 0.2 * u**3)}


def test_max_terms_keeps_the_most_significant_terms():
    assert sysid2c.fit(simulate_known_model(0, 300), max_terms=2).terms == ["u[k-2]", "y[k-1]"]


def test_each_point_of_the_front_is_what_its_limit_gives(log):
    points = sysid2c.front(log, adapt=None).points
    term_counts, errors = [p.terms for p in points], [p.get_errors("fitted")[0] for p in points]
    assert term_counts == sorted(set(term_counts))
    assert len(term_counts) > 3
    assert errors[0] > errors[len(errors) // 2] > 100 * errors[-1]
    assert sysid2c.fit(log, adapt=None, max_terms=points[2].terms) == points[2].model


@pytest.mark.parametrize(
    ("option", "cost_name", "limit"),
    [
        ("max_ram", "ram_bytes", 60),
        ("max_flash", "flash_bytes", 3300),
        ("max_cycles", "cycles", 260),
    ],
)
def test_the_model_meets_the_budget_as_verify_measures_it(option, cost_name, limit, log, tmp_path):
    def fit_and_measure(**budget):
        model = sysid2c.fit(log, lags=2, degree=3, target="cortex-m4", **budget)
        source = sysid2c.emit_c(model, tmp_path, "plant")
        return sysid2c.verify_c(source, targets="cortex-m4")[0].summary()[cost_name], len(
            model.terms
        )

    (unlimited_cost, unlimited_term_count), (limited_cost, term_count) = (
        fit_and_measure(),
        fit_and_measure(**{option: limit}),
    )
    assert limited_cost <= limit < unlimited_cost
    assert 1 < term_count <= unlimited_term_count


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_ram": 4, "lags": 2, "degree": 2}, "Even the smallest model needs .* budget is 4"),
        ({"max_ram": 20, "taps": 30}, "This model needs"),
        ({"max_cycles": 500}, "name one as the target"),
        ({"max_terms": 2, "terms": 3}, "terms are fixed"),
        ({"max_ram": 0}, "whole number"),
        ({"time_budget": -1}, "above 0"),
    ],
)
def test_an_infeasible_budget_is_rejected_with_its_cause(options, cause, log):
    with pytest.raises(sysid2c.ModelError, match=cause):
        sysid2c.fit(log, **options)


@pytest.mark.parametrize(("options", "is_suggested"), [({"max_flash": 9}, True), ({}, False)])
def test_optimizing_for_size_is_suggested_only_for_flash(options, is_suggested, log):
    with pytest.raises(sysid2c.ModelError, match="This model needs") as raised:
        sysid2c.fit(log, taps=2, target="cortex-m4", **options or {"max_cycles": 1})
    assert ("optimize size" in str(raised.value)) == is_suggested


def test_a_model_with_no_max_terms_is_checked_against_the_budget(log):
    assert sysid2c.fit(log, model="gmdh", layers=1, max_ram=10_000).spec.kind == "gmdh"
    with pytest.raises(sysid2c.ModelError, match=r"This model needs .* budget is 1\."):
        sysid2c.fit(log, model="gmdh", layers=1, max_ram=1)


def test_the_command_line_shows_the_front_and_scores_another_log(log, tmp_path, capsys):
    path = tmp_path / "log.csv"
    np.savetxt(path, np.column_stack([*log.values()]), delimiter=",", header="u,y", comments="")
    validation_path = tmp_path / "other.csv"
    validation_path.write_text(path.read_text().rsplit("\n", 2)[0] + "\n")
    arguments = [
        str(path),
        "--output",
        "y",
        "--lags",
        "2",
        "--degree",
        "2",
        "--validate",
        str(validation_path),
    ]
    assert run_command_line(["front", *arguments, "--json"]) == 0
    front = json.loads(capsys.readouterr().out)["front"]
    assert [point["held_out_rmse"] for point in front] == pytest.approx(
        [point["fitted_rmse"] for point in front], rel=0.05
    )
    assert (
        run_command_line(["fit", *arguments, "--max-terms", "2", "--to", str(tmp_path / "m.json")])
        == 0
    )
    assert "other rows, unseen by the fit" in capsys.readouterr().out
    assert len(sysid2c.load(tmp_path / "m.json").terms) == 2
