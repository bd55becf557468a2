"""`from_sysidentpy` gives a model with SysIdentPy's own predictions."""

import numpy as np
import pytest
from sysidentpy.basis_function import Bilinear, Fourier, Polynomial
from sysidentpy.model_structure_selection import AOLS, FROLS

from sysid2c import ModelError, from_sysidentpy

RNG = np.random.default_rng(1)
X, Y = RNG.uniform(-10, 10, (200, 3)), RNG.normal(5, 0.1, (200, 1))
Y[2:, 0] += 0.3 * X[1:-1, 0] + 0.02 * X[:-2, 2] * X[1:-1, 0] + 0.01 * X[:-2, 0] ** 2
Y[1:] += 0.4 * Y[:-1]


def build_frols(kind="NARMAX", inputs=1, basis=None):
    return FROLS(
        ylag=2,
        xlag=2 if inputs < 2 else [[1, 2]] * inputs,
        model_type=kind,
        basis_function=basis or Polynomial(2),
        order_selection=False,
        n_terms=5,
    )


@pytest.mark.parametrize(
    ("peer", "inputs"),
    [
        (build_frols(), 1),
        (build_frols(inputs=3, basis=Polynomial(3)), 3),
        (build_frols("NFIR", 3), 3),
        (FROLS(ylag=3, model_type="NAR"), 0),
        (AOLS(xlag=2, ylag=2, basis_function=Polynomial(2)), 1),
    ],
)
def test_predictions_are_those_of_sysidentpy(peer, inputs):
    x, log = X[:, :inputs] if inputs else None, np.hstack([X[:, :inputs], Y])
    peer.fit(X=x, y=Y)
    start = int(peer.max_lag)
    one_step = peer.predict(X=x, y=Y, steps_ahead=1)[start:, 0]
    free_run = peer.predict(X=x, y=Y[:start], forecast_horizon=30)[start:30, 0]
    for data in (None, log):
        model = from_sysidentpy(peer, data, precision="float64")
        assert model.inputs == ["x1", "x2", "x3"][:inputs]
        assert model.coefficients.tolist() == peer.theta.ravel().tolist()
        assert model.one_step(log)[start:] == pytest.approx(one_step, abs=1e-10)
        assert model.simulate(log, start)[start:30] == pytest.approx(free_run, abs=1e-10)


def test_codes_become_terms_with_the_users_names():
    peer = build_frols(inputs=3).fit(X=X, y=Y)
    peer.final_model = np.array([[0, 0], [1001, 1001], [4002, 1001], [2001, 0], [2001, 0]])
    peer.theta = np.array([[1.0], [2], [3], [4], [5]])
    model = from_sysidentpy(peer, inputs=["a", "b", "c (V)"], output="T")
    assert model.terms == ["1", "T[k-1]^2", "T[k-1]*c (V)[k-2]", "a[k-1]"]
    assert model.coefficients.tolist() == [1, 2, 3, 9]
    with pytest.raises(ModelError, match="inputs of the model is 3"):
        from_sysidentpy(peer, inputs="a")


@pytest.mark.parametrize(
    ("peer", "cause"),
    [
        (build_frols(basis=Fourier()), "basis Fourier"),
        (build_frols(basis=Bilinear()), "basis Bilinear"),
        (build_frols(), "not fitted"),
        ("model.pkl", "no SysIdentPy model"),
    ],
)
def test_anything_but_a_fitted_polynomial_model_is_rejected(peer, cause):
    with pytest.raises(ModelError, match=cause):
        from_sysidentpy(peer)
