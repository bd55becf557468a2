"""Term selection and estimation, against published results, SysIdentPy and NIST."""

import json

import numpy as np
import pytest

import sysid2c
from support.plants import KNOWN_TERMS, simulate_known_model


def test_default_settings_find_exactly_the_three_terms():
    selected_terms = [
        set(sysid2c.fit(simulate_known_model(s), validate=False).terms) for s in range(20)
    ]
    assert selected_terms.count(set(KNOWN_TERMS)) >= 19


def test_order_err_and_coefficients_are_the_published_ones():
    model = sysid2c.fit(simulate_known_model(0), output_lags=2, input_lags=(1, 2), degree=2)
    assert model.terms == list(KNOWN_TERMS)
    assert model.err == pytest.approx([0.957, 0.040, 0.0035], rel=0.15)
    assert (abs(model.coefficients - list(KNOWN_TERMS.values())) < 4 * model.standard_errors).all()


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic", "ebic", "fpe", "lilc"])
def test_each_criterion_keeps_the_true_terms(criterion):
    model = sysid2c.fit(simulate_known_model(1), lags=2, degree=2, criterion=criterion)
    assert model.terms[:3] == list(KNOWN_TERMS)
    assert len(model.terms) < 10


@pytest.mark.parametrize("seed", range(3))
def test_frols_agrees_with_sysidentpy(seed):
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    log = simulate_known_model(seed, noise=0.1)
    peer = FROLS(
        ylag=2, xlag=2, order_selection=False, n_terms=7,
        estimator=LeastSquares(), basis_function=Polynomial(degree=2),
    ).fit(X=log["u"][:, None], y=log["y"][:, None])  # fmt: skip
    model = sysid2c.fit(
        log, output_lags=2, input_lags=(1, 2), degree=2, terms=7, precision="float64"
    )
    regressor_codes = [
        sorted(
            (1000 if f.signal == "y" else 2000) + f.lag
            for f in term.factors
            for _ in range(f.power)
        )
        for term in model.spec.output.terms
    ]
    assert regressor_codes == [
        sorted(code for code in row if code) for row in peer.final_model.tolist()
    ]
    assert model.err == pytest.approx(peer.err[:7], rel=1e-9)
    assert model.coefficients == pytest.approx(peer.theta.ravel(), rel=1e-9)
    expected = peer.predict(X=log["u"][:, None], y=log["y"][:2, None]).ravel()
    assert model.simulate(log)[2:] == pytest.approx(expected[2:], abs=1e-11)


def test_standard_errors_follow_the_textbook_formula():
    log = simulate_known_model(2, noise=0.05)
    u, y = log["u"], log["y"]
    psi = np.column_stack([np.ones(998), y[1:-1], u[:-2]])
    residual = np.linalg.lstsq(psi, y[2:])[1][0]
    expected = np.sqrt(residual / (998 - 3) * np.linalg.inv(psi.T @ psi).diagonal())
    assert sysid2c.fit(log, terms=["1", "y[k-1]", "u[k-2]"]).standard_errors == pytest.approx(
        expected
    )


NIST_DATASETS = (
    "Filip Longley NoInt1 NoInt2 Norris Pontius Wampler1 Wampler2 Wampler3 Wampler4 Wampler5"
)


@pytest.mark.parametrize("name", NIST_DATASETS.split())
def test_nist_certified_coefficients(name, public_data):
    directory = next(
        path for path in (public_data / "nist").iterdir() if path.name.lower() == name.lower()
    )
    certified = json.loads((directory / "certified.json").read_text())
    terms = [t if t == "1" else "{}[k]{}{}".format(*t.partition("^")) for t in certified["terms"]]
    model = sysid2c.fit(directory / "data.csv", "y", terms=terms)
    tolerance = 1e-5 if name == "Wampler5" else 1e-7
    assert model.coefficients == pytest.approx(
        np.double(certified["coefficients"]), rel=tolerance, abs=0
    )
    assert model.standard_errors == pytest.approx(
        np.double(certified["coefficient_sd"]), rel=1e-6, abs=1e-8
    )
