"""Each recursive estimator matches padasip, SysIdentPy or batch least squares."""

import numpy as np
import pytest

import sysid2c
from support.plants import simulate_known_model
from support.structures import VARIANT_PRECISIONS
from sysid2c.estimators import list_adapt_choices

TERMS = ["y[k-1]", "u[k-2]", "y[k-1]*u[k-1]"]
LOG = simulate_known_model(0, noise=0.05)
PSI = np.column_stack([LOG["y"][1:-1], LOG["u"][:-2], LOG["y"][1:-1] * LOG["u"][1:-1]])
Y = LOG["y"][2:]
TEXTBOOK_SETTINGS = {"start": "zero", "guards": False}


def run_estimator(estimator):
    """Run `estimator` over `LOG` in float64 with no scaling, and return the result."""
    model = sysid2c.fit(LOG, terms=TERMS, adapt=estimator, precision="float64", scaling=False)
    return model.start().run(LOG)


@pytest.mark.parametrize(
    ("estimator", "peer_name", "peer_settings"),
    [
        (sysid2c.RLS(0.98, 0.01, **TEXTBOOK_SETTINGS), "FilterRLS", {"mu": 0.98, "eps": 0.01}),
        (sysid2c.LMS(0.1, **TEXTBOOK_SETTINGS), "FilterLMS", {"mu": 0.1}),
        (sysid2c.NLMS(0.5, 0.001, **TEXTBOOK_SETTINGS), "FilterNLMS", {"mu": 0.5, "eps": 0.001}),
    ],
)
def test_the_coefficient_trajectory_matches_padasip(estimator, peer_name, peer_settings):
    import padasip

    peer = getattr(padasip.filters, peer_name)(3, w="zeros", **peer_settings)
    predictions, _, prior_coefficients = peer.run(Y, PSI)
    run = run_estimator(estimator)
    assert run.predictions[2:] == pytest.approx(predictions, abs=1e-11)
    assert run.coefficients[1:-1] == pytest.approx(prior_coefficients, abs=1e-11)


@pytest.mark.parametrize("order", [1, 2, 5])
def test_affine_projection_matches_padasip(order):
    import padasip

    peer = padasip.filters.FilterAP(3, order=order, mu=0.3, ifc=0.01, w="zeros")
    prior_coefficients = peer.run(Y, PSI)[2]
    run = run_estimator(sysid2c.Affine(0.3, 0.01, order, **TEXTBOOK_SETTINGS))
    assert run.coefficients[1:-1] == pytest.approx(prior_coefficients, abs=1e-12, rel=0)


# The estimator's name, SysIdentPy's class, and the ratio of our step size to its mu.
LMS_VARIANTS = [
    ("lms", "LeastMeanSquares", 2),
    ("nlms", "NormalizedLeastMeanSquares", 2),
    ("sign-error", "LeastMeanSquaresSignError", 1),
    ("normalized-sign-error", "NormalizedLeastMeanSquaresSignError", 2),
    ("sign-regressor", "LeastMeanSquaresSignRegressor", 1),
    ("normalized-sign-regressor", "LeastMeanSquaresNormalizedSignRegressor", 1),
    ("sign-sign", "LeastMeanSquaresSignSign", 2),
    ("normalized-sign-sign", "LeastMeanSquaresNormalizedSignSign", 2),
    ("leaky", "LeastMeanSquaresLeaky", 1),
    ("normalized-leaky", "LeastMeanSquaresNormalizedLeaky", 1),
    ("fourth", "LeastMeanSquaresFourth", 1),
    ("mixed-norm", "LeastMeanSquareMixedNorm", 1),
]


@pytest.mark.parametrize(("name", "peer_name", "step_ratio"), LMS_VARIANTS)
def test_lms_variants_match_sysidentpy_online_and_offline(name, peer_name, step_ratio):
    from sysidentpy import parameter_estimation

    peer_settings, settings = {"mu": 0.02}, {"step": 0.02 * step_ratio}
    for keyword, peer_key, key in (
        ("Normalized", "eps", "epsilon"),
        ("Leaky", "gama", "leak"),
        ("Mixed", "weight", "weight"),
    ):
        if keyword in peer_name:
            peer_settings[peer_key] = settings[key] = 0.1
    # SysIdentPy skips the first three rows.
    padded = np.vstack([np.zeros((3, 3)), PSI]), np.r_[0, 0, 0, Y][:, None]
    expected = getattr(parameter_estimation, peer_name)(**peer_settings).optimize(*padded).ravel()
    estimator = list_adapt_choices()[name](**settings, **TEXTBOOK_SETTINGS)
    offline = sysid2c.fit(LOG, terms=TERMS, estimator=estimator, scaling=False, adapt=None)
    for actual in (run_estimator(estimator).coefficients[-1], offline.coefficients):
        assert actual == pytest.approx(expected, abs=1e-12, rel=0)


def test_rls_matches_sysidentpy():
    from sysidentpy.parameter_estimation import RecursiveLeastSquares

    expected = RecursiveLeastSquares(lam=0.95, delta=0.01).optimize(PSI, Y[:, None]).ravel()
    assert run_estimator(sysid2c.RLS(0.95, 0.01, **TEXTBOOK_SETTINGS)).coefficients[
        -1
    ] == pytest.approx(expected, abs=1e-11)


def test_rls_without_forgetting_is_batch_least_squares():
    final = run_estimator(sysid2c.RLS(1, 1e-9, **TEXTBOOK_SETTINGS)).coefficients[-1]
    assert final == pytest.approx(np.linalg.lstsq(PSI, Y)[0], abs=1e-9)


def test_rls_from_the_fit_continues_the_batch_solution():
    first_part, second_part = (
        {name: values[rows] for name, values in LOG.items()}
        for rows in (slice(300), slice(298, None))
    )
    model = sysid2c.fit(
        first_part, terms=TERMS, adapt=sysid2c.RLS(1, guards=False), precision="float64"
    )
    assert model.start().run(second_part).coefficients[-1] == pytest.approx(
        np.linalg.lstsq(PSI, Y)[0], abs=1e-9
    )


@pytest.mark.parametrize(
    ("name", "precision"),
    [variant for variant in VARIANT_PRECISIONS if variant[0] in list_adapt_choices()],
)
def test_default_settings_converge_from_zero_coefficients(name, precision):
    log = simulate_known_model(1, 5000, noise=0.01)
    model = sysid2c.fit(
        log, terms=TERMS, adapt=list_adapt_choices()[name](start="zero"), precision=precision
    )
    coefficients = model.start().run(log).coefficients[-500:, :3].mean(axis=0)
    assert coefficients == pytest.approx([0.2, 0.9, 0.1], abs=0.05 if name == "fourth" else 0.02)


@pytest.mark.parametrize("name", list_adapt_choices())
def test_each_recursive_estimator_works_offline(name):
    model = sysid2c.fit(
        simulate_known_model(1, 5000, noise=0.01), terms=TERMS, estimator=name, adapt=None
    )
    assert model.coefficients[:3] == pytest.approx([0.2, 0.9, 0.1], abs=0.03)


def test_offline_rls_is_least_squares():
    model = sysid2c.fit(LOG, terms=TERMS, estimator="rls")
    assert model.coefficients == pytest.approx(np.linalg.lstsq(PSI, Y)[0], abs=1e-9)


def test_an_offline_step_size_that_diverges_is_rejected():
    with pytest.raises(sysid2c.ModelError, match="diverges"):
        sysid2c.fit(LOG, terms=TERMS, estimator=sysid2c.LMS(50))


@pytest.mark.parametrize("precision", ["float64", "q31"])
def test_leakage_decays_toward_the_fitted_coefficients(precision):
    leaky = sysid2c.LMS(0.1, rule="leaky", leak=0.5, guards=False)
    model = sysid2c.fit(LOG, terms=TERMS, adapt=leaky, precision=precision)
    online = model.start()
    online.set_coefficients([0, 0, 0])
    trajectory = online.run({"u": np.zeros(22), "y": np.zeros(22)}).coefficients
    assert trajectory[-1] == pytest.approx(model.coefficients * (1 - 0.95**20), abs=1e-6)
