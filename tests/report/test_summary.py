"""The summary and the report, as made from a family's description or from the default one."""

from dataclasses import replace

import numpy as np
import pytest

import sysid2c
from sysid2c.families import narx
from sysid2c.model.description import (
    Description,
    PlotData,
    Section,
    Series,
    build_output_description,
)


@pytest.fixture
def load_saved(root):
    """Load a model file of an earlier release, by its name."""
    return lambda name: sysid2c.load(root / "tests/model/saved" / f"{name}.json")


@pytest.mark.parametrize(
    ("name", "expected_keys"),
    [
        ("version1_rls", []),
        ("version3_outputs", []),
        ("version3_filter", ["filter"]),
        ("version2_pcr", ["pca"]),
    ],
)
def test_every_kind_has_the_same_keys_and_fills_only_its_own(name, expected_keys, load_saved):
    summary = load_saved(name).summary()
    assert summary["nodes"] == []
    assert [key for key in ("filter", "pca") if summary[key] is not None] == expected_keys


def test_a_family_with_no_description_shows_its_equation_and_parameters(
    load_saved, monkeypatch, tmp_path
):
    monkeypatch.delattr(narx, "describe_model")
    model = load_saved("version1_rls")
    rows = [line.split()[:2] for line in str(model).splitlines()]
    assert str(model).startswith(model.equation)
    assert ["parameter", "value"] in rows
    for term, coefficient in zip(model.terms, model.coefficients, strict=True):
        assert [term, f"{coefficient:.7g}"] in rows
    assert [term["term"] for term in model.summary()["terms"]] == model.terms
    sysid2c.write_report(model, None, tmp_path / "report.html")
    assert "<h2>Parameters</h2>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_family_adds_facts_summary_keys_plots_and_responses(load_saved, monkeypatch):
    def describe_model(spec):
        plot = PlotData("Poles", "real", "imaginary", (Series("pole", np.ones(1), np.zeros(1)),))
        sections = [Section("Poles", "In the z-plane.", {"poles": plot})]
        output = replace(
            build_output_description(spec, 0), facts=["States: 1"], closing_sections=sections
        )
        weights = np.array([[[2.0, 0]], [[0, 0.5]]])  # y[k] = 2 u[k] + 0.5 y[k-1]
        return Description([output], {"states": 1}, linear_weights=weights)

    monkeypatch.setattr(narx, "describe_model", describe_model)
    model = load_saved("version1_rls")
    assert "\nStates: 1\n" in str(model)
    assert model.summary()["states"] == 1
    plots = model.plots()
    assert ">Poles</title>" in plots["poles"].svg()
    assert plots["step from u"].series[0].y[:3].tolist() == [2, 3, 3.5]
