"""A family and an estimator from outside the package need one registry line each."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from extensions.momentum import Momentum
from support.conformance import check_conformance
from sysid2c.estimators import ESTIMATORS
from sysid2c.families import FAMILIES


@pytest.fixture(autouse=True)
def register_extensions(monkeypatch):
    monkeypatch.setitem(FAMILIES, "first-order", "extensions.first_order")
    monkeypatch.setitem(ESTIMATORS, "momentum", "extensions.momentum")


@pytest.fixture
def log():
    """y[k] = 0.8 y[k-1] + 0.5 u[k-2] + 0.1, with a little noise."""
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 600)
    drive = 0.5 * np.r_[0, 0, u[:-2]] + 0.1 + rng.normal(0, 0.002, len(u))
    return {"u": u, "y": lfilter([1], [1, -0.8], drive)}


def test_the_family_is_fitted_saved_described_and_reported(log, tmp_path):
    model = sysid2c.fit(log, model="first-order", delay=2, adapt="momentum")

    assert model.terms == ["pole", "gain", "offset"]
    assert model.coefficients == pytest.approx([0.8, 0.5, 0.1], abs=1e-3)
    assert model.held_out.one_step_rmse == pytest.approx(0.002, rel=0.2)
    model.save(tmp_path / "model.json")
    assert sysid2c.load(tmp_path / "model.json") == model
    assert "u[k-2]" in str(model)
    sysid2c.write_report(model, log, tmp_path / "report.html")
    assert "u[k-2]" in (tmp_path / "report.html").read_text()


def test_the_familys_keyword_is_refused_for_another_family(log):
    with pytest.raises(sysid2c.ModelError, match="delay is for the model first-order, not narx"):
        sysid2c.fit(log, delay=2)


def test_the_estimator_follows_its_formula(log):
    adapt = Momentum(0.1, start="zero", guards=False)
    model = sysid2c.fit(log, model="first-order", delay=2, adapt=adapt, scaling=False)
    theta, velocity = np.zeros(3), np.zeros(3)
    for k in range(2, 50):
        psi = np.array([log["y"][k - 1], log["u"][k - 2], 1])
        velocity = 0.5 * velocity + 0.1 * (log["y"][k] - theta @ psi) * psi
        theta += velocity

    assert model.start().run(log).coefficients[49] == pytest.approx(theta, rel=1e-4)


@pytest.mark.parametrize(
    "keywords",
    [
        {"model": "first-order", "delay": 2, "adapt": "momentum"},
        {"model": "first-order", "adapt": "rls"},
        {"terms": ["y[k-1]", "u[k-2]", "u[k-1]^2", "1"], "adapt": Momentum(only="gain,offset")},
        pytest.param({"model": "first-order", "adapt": None}, marks=pytest.mark.long),
        pytest.param({"model": "first-order", "precision": "float64"}, marks=pytest.mark.long),
    ],
    ids=["both", "family", "estimator", "frozen", "float64"],
)
def test_the_extensions_pass_the_conformance_suite(log, keywords):
    check_conformance(sysid2c.fit(log, **keywords), log)
