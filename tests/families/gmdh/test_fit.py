"""Fitting GMDH networks."""

import numpy as np
import pytest

import sysid2c
from support.plants import compute_rms, simulate_known_model
from sysid2c.families.gmdh.search import TERM_EXPONENTS, search_network


def simulate_friedman(seed, row_count=1000):
    """Return a log of Friedman's function of five inputs, with two irrelevant inputs."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(7, row_count))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return {f"x{i}": x[i] for i in range(7)} | {"y": y + rng.normal(0, 0.5, row_count)}


def test_one_quadratic_of_two_inputs_is_one_node_with_its_coefficients():
    a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, 300))
    log = {"a": a, "b": b, "c": c, "y": 1 + 2 * a - c + 0.5 * a**2 + 3 * a * c}
    model = sysid2c.fit(log, model="gmdh", scaling=False)
    actual = dict(zip(model.terms, model.coefficients, strict=True))
    expected = {"1": 1, "a[k]": 2, "c[k]": -1, "a[k]^2": 0.5, "c[k]^2": 0, "a[k]*c[k]": 3}
    assert actual == pytest.approx(expected, abs=1e-9)
    assert not model.spec.output.nodes


def test_the_first_layer_picks_the_pair_that_plain_least_squares_validates_best():
    *x, y = simulate_friedman(0, 300).values()
    is_training = np.arange(300) < 200

    def compute_validation_rmse(pair):
        psi = np.column_stack([x[pair[0]] ** p * x[pair[1]] ** q for p, q in TERM_EXPONENTS])
        return compute_rms(
            (psi @ np.linalg.lstsq(psi[is_training], y[is_training])[0] - y)[~is_training]
        )

    network = search_network(np.array(x), y, is_training, beam_width=3, max_layers=1)
    assert network.candidate_count == 21
    assert network.pairs == [
        min(((a, b) for b in range(7) for a in range(b)), key=compute_validation_rmse)
    ]


def test_the_equations_reproduce_the_predictions_and_every_node_is_used():
    model, log = (
        sysid2c.fit(simulate_friedman(0), model="gmdh", precision="float64"),
        simulate_friedman(1),
    )
    output, values = model.spec.output, dict(log)
    for name, terms in [*((node.name, node.terms) for node in output.nodes), ("y", output.terms)]:
        assert f"{name}[k] =" in model.equation
        products = [
            term.coefficient
            * np.prod([(values[f.signal] - f.offset) ** f.power for f in term.factors], axis=0)
            for term in terms
        ]
        values[name] = np.clip(sum(products), *output.bounds)
    assert model.one_step(log) == pytest.approx(values["y"], abs=1e-9)
    assert {node.name for node in output.nodes} <= {factor.signal for factor in output.factors}
    assert compute_rms(values["y"] - log["y"]) < 1.3  # a full quadratic has 1.45


@pytest.mark.parametrize("input_factor", [-3, 50, 1e6, 1e30])
def test_a_wide_beam_and_out_of_range_inputs_give_a_bounded_output(input_factor):
    log = simulate_friedman(0, 300)
    model = sysid2c.fit(log, model="gmdh", beam=100, adapt="rls", validate=False)
    outlying_log = {name: input_factor * values for name, values in log.items()}
    for predictions in (
        model.simulate(outlying_log),
        model.one_step(outlying_log),
        model.start().run(outlying_log).predictions,
    ):
        assert np.ptp(np.r_[predictions, log["y"]]) < 1.21 * np.ptp(log["y"])


def test_a_network_of_lagged_signals_simulates_the_known_plant():
    model, log = sysid2c.fit(simulate_known_model(0), model="gmdh", lags=2), simulate_known_model(1)
    assert compute_rms((model.simulate(log) - log["y"])[2:]) < 0.01  # without the product: 0.03


def test_the_last_node_adapts_only_on_request():
    train, log = simulate_friedman(0), simulate_friedman(1)
    log["y"] = 0.8 * log["y"] + 2
    assert sysid2c.fit(train, model="gmdh").summary()["learning"] is None
    model = sysid2c.fit(train, model="gmdh", adapt=sysid2c.RLS(0.99))
    tracking_rmse = compute_rms((model.start().run(log).predictions - log["y"])[300:])
    assert tracking_rmse < 0.75 * compute_rms(model.one_step(log) - log["y"])


def test_one_input_and_columns_named_like_nodes_work():
    u = np.linspace(-2, 2, 200)[np.random.default_rng(0).permutation(200)]
    log = {"n1": u, "y": np.exp(u)}
    model = sysid2c.fit(log, model="gmdh")
    assert "n_1[k] =" in model.equation
    assert compute_rms(model.one_step(log) - log["y"]) < 0.1
