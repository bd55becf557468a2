"""Choosing a family by `model=`, and the pipeline that a new family reuses."""

import sys
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import pytest

import sysid2c
from support.plants import simulate_known_model
from sysid2c.families import FAMILIES
from sysid2c.families.narx.spec import NarxOutput, NarxSpec
from sysid2c.families.shared.comparison import compare_single_output
from sysid2c.families.shared.fitting import FittedRegression
from sysid2c.families.shared.pipeline import run_fit_pipeline
from sysid2c.identify.least_squares import fit_least_squares
from sysid2c.identify.options import FitOptions
from sysid2c.model.scaling import Scaling
from sysid2c.model.terms import Factor, FittedTerm

LOG = simulate_known_model(0, 300)


@dataclass(frozen=True, kw_only=True)
class DelayOptions(FitOptions):
    delay: int = 0


def estimate_delayed_gain(problem, options):
    dataset, terms = problem.dataset, [(Factor("u", options.delay),)]
    solution = fit_least_squares(dataset, terms)
    (gain,) = Scaling(terms, dataset.signals).to_user(solution.theta).tolist()
    output = NarxOutput(signal=dataset.signals[-1], terms=(FittedTerm(terms[0], gain),))
    spec = NarxSpec(precision=options.precision, inputs=dataset.inputs, outputs=(output,))
    return FittedRegression(spec, dataset, terms, solution)


@pytest.fixture
def delay_family(monkeypatch):
    """Register the model `delay`, y[k] = gain u[k - delay], with only the required names."""
    family = ModuleType("delay_family")
    family.OPTIONS_TYPES = {"delay": DelayOptions}
    family.fit_model = lambda *arguments: run_fit_pipeline(estimate_delayed_gain, *arguments)
    monkeypatch.setitem(sys.modules, family.__name__, family)
    monkeypatch.setitem(FAMILIES, "delay", family.__name__)
    return family


def test_a_minimal_family_is_fitted_validated_and_tuned(delay_family):
    u, y = LOG["u"][:-2], LOG["y"][2:]
    model = sysid2c.fit(LOG, model="delay", delay=2, adapt="rls")
    assert model.coefficients == pytest.approx([u @ y / (u @ u)])
    training_gain = u[:238] @ y[:238] / (u[:238] @ u[:238])
    expected_rmse = np.sqrt(np.mean((y - training_gain * u)[238:] ** 2))
    assert model.held_out.free_run_rmse == pytest.approx(expected_rmse, rel=1e-5)
    u = np.random.default_rng(1).uniform(-1, 1, 20_000)
    results = model.start().run({"u": u, "y": 1.2 * np.roll(u, 2)})
    assert results.coefficients[-1] == pytest.approx([1.2], abs=0.05)


def test_compare_needs_one_more_function_of_a_family(delay_family):
    with pytest.raises(sysid2c.ModelError, match="does not support the model delay"):
        sysid2c.compare(LOG, model="delay")
    delay_family.compare_estimators = lambda *each: compare_single_output(
        estimate_delayed_gain, *each
    )
    entries = sysid2c.compare(LOG, model="delay", delay=2).entries
    assert {"none", "rls", "nlms"} <= {entry.adapt for entry in entries}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"delay": 1}, "delay is for the model delay, not narx"),
        ({"model": "fir", "beam": 2}, "beam is for the model gmdh, not fir"),
        ({"model": "delay", "max_terms": 2}, "max_terms is for the model narx or fir, not delay"),
        ({"model": "gmdh", "components": 1}, "components is for the model pcr or pca, not gmdh"),
        ({"model": "pca", "label_delay": 1}, "label_delay is for the model pcr, not pca"),
        ({"adapt": sysid2c.PCR()}, "PCR and its settings are for the model pcr or pca"),
        ({"model": "gmdh", "adapt": "pcr"}, "are for the model pcr or pca, not gmdh"),
        ({"model": "delay", "precision": "q15"}, "delay model needs floating point"),
        ({"model": "delay", "output": ["y", "u"]}, "Only narx and fir models have several"),
        ({"model": "arx"}, "must be one of .*fir.*delay"),
    ],
)
def test_a_request_for_another_family_names_that_family(keywords, message, delay_family):
    with pytest.raises(sysid2c.ModelError, match=message):
        sysid2c.fit(LOG, **keywords)


def test_a_misspelled_keyword_is_matched_against_every_family(delay_family):
    with pytest.raises(TypeError, match=r"no option 'dellay'\. Did you mean delay"):
        sysid2c.fit(LOG, dellay=1)


def test_pcr_with_no_output_becomes_pca_and_takes_its_keywords():
    sensors = {"a": LOG["u"], "b": LOG["y"], "c": LOG["u"] + LOG["y"] ** 2}
    model = sysid2c.fit(sensors, model="pcr", adapt=None)
    assert model.spec.kind == "pca"
    assert any("No output was named" in note for note in model.notes)
    with pytest.raises(sysid2c.ModelError, match="label_delay is for the model pcr, not pca"):
        sysid2c.fit(sensors, model="pcr", label_delay=2)
