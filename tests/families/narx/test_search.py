"""With default options, the structure search recovers the structure of the plant."""

import signal
import threading
import tracemalloc

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from threadpoolctl import threadpool_info

import sysid2c
from support.plants import (
    KNOWN_TERMS,
    compute_rms,
    generate_steps,
    simulate_known_model,
    simulate_rectifier,
    simulate_second_order,
)
from sysid2c.api.fit_request import FitRequest
from sysid2c.families.narx.search.candidate import Candidate, CandidateFilter, Simulation
from sysid2c.families.narx.search.folds import DataSplitter
from sysid2c.families.narx.search.selector import ModelSelector
from sysid2c.families.narx.search.space import create_hidden_signal
from sysid2c.families.narx.search.stages import StructureSearch
from sysid2c.model.terms import parse_term

FIT_ONLY = {"adapt": None, "validate": False}


def simulate_recursion(recursion, u, initial_output=0.0):
    """Return the output of y[k] = recursion(y[k-1], y[k-2], u[k-1])."""
    y = np.full(len(u), float(initial_output))
    for k in range(2, len(u)):
        y[k] = recursion(y[k - 1], y[k - 2], u[k - 1])
    return y


def fit_and_validate(plant, generate_input, noise_std, row_count=500, **options):
    """Fit a noisy log of `plant`. Return the model's RMSE over `noise_std`, and the model.

    The RMSE compares a free run with the noise-free output, on an independent input.
    """
    rng = np.random.default_rng(0)
    u, validation_u = generate_input(rng, row_count), generate_input(rng, row_count)
    model = sysid2c.fit(
        {"u": u, "y": plant(u) + rng.normal(0, noise_std, row_count)}, **FIT_ONLY, **options
    )
    validation_y = plant(validation_u)
    residuals = model.simulate({"u": validation_u, "y": validation_y}, 80) - validation_y
    return compute_rms(residuals[80:]) / noise_std, model


def test_measurement_noise_does_not_bias_the_model():
    def plant(u):
        return lfilter([0, 0.004], [1, -1.86, 0.864], u)

    refined_error, model = fit_and_validate(plant, generate_steps, 0.02)
    assert refined_error < 0.5
    assert "free-run" in model.summary()["estimator"]
    _, least_squares_model = fit_and_validate(plant, generate_steps, 0.02, estimator="ls")
    assert least_squares_model.summary()["estimator"] == "least squares"


def test_named_terms_can_be_fitted_by_free_run():
    rng = np.random.default_rng(0)
    u = generate_steps(rng, 4000)
    log = {"u": u, "y": lfilter([0, 0.1], [1, -0.9], u) + rng.normal(0, 0.1, 4000)}
    biased, unbiased = (
        sysid2c.fit(log, terms=["y[k-1]", "u[k-1]"], estimator=name, **FIT_ONLY)
        for name in ("ls", "free-run")
    )
    assert biased.coefficients[0] < 0.7
    assert (abs(unbiased.coefficients - [0.9, 0.1]) < 3 * unbiased.standard_errors).all()
    assert unbiased.standard_errors.max() < 0.003


@pytest.mark.parametrize(
    ("recursion", "offset", "term"),
    [
        (lambda y, _, u: y + 0.1 * u - 0.1 * np.sqrt(y), 0.55, "sqrt(y[k-1])"),
        (lambda y, _, u: y + 0.2 * u - 0.4 * y * abs(y), 0, "y[k-1]*abs(y[k-1])"),
        (
            lambda y, previous, u: (
                1.7 * y - 0.75 * previous + 0.1 * u - 0.004 * np.sign(y - previous)
            ),
            0,
            "sign(y[k-1]-y[k-2])",
        ),
    ],
    ids=["outflow", "drag", "friction"],
)
def test_physical_nonlinearities_are_selected(recursion, offset, term):
    rng = np.random.default_rng(0)
    u = offset + generate_steps(rng, 600, hold=20)
    model = sysid2c.fit(
        {"u": u, "y": simulate_recursion(recursion, u, offset)}, precision="float64", **FIT_ONLY
    )
    assert term in model.terms
    assert len(model.terms) <= 4


def test_a_knot_converges_to_the_edge_of_a_dead_zone():
    def plant(u):
        return lfilter([0, 0.2], [1, -0.8], np.maximum(u - 0.18, 0))

    error, model = fit_and_validate(
        plant, lambda rng, row_count: generate_steps(rng, row_count, 6), 0.001
    )
    knots = [f.offset for t in model.spec.output.terms for f in t.factors if f.function == "abs"]
    assert error < 0.5
    assert min(abs(knot - 0.18) for knot in knots) < 0.002


def test_a_long_dead_time_is_identified():
    rng = np.random.default_rng(0)
    u = generate_steps(rng, 1200, hold=5)
    y = lfilter([0] * 90 + [0.3], [1, -0.7], u) + rng.normal(0, 1e-4, 1200)
    assert set(sysid2c.fit({"u": u, "y": y}, **FIT_ONLY).terms) == {"y[k-1]", "u[k-90]"}


@pytest.fixture(scope="module")
def wiener_model():
    return sysid2c.fit(simulate_rectifier(0)[0])


def test_a_wiener_plant_is_modeled_with_a_hidden_filter(wiener_model):
    log, true_output = simulate_rectifier(1)
    assert compute_rms((wiener_model.simulate(log) - true_output)[50:]) < 0.005
    assert wiener_model.equation.startswith("z[k] =")
    assert wiener_model.held_out.free_run_rmse == pytest.approx(0.01, rel=0.3)


def test_a_hidden_filter_starts_at_its_steady_state(wiener_model):
    online = wiener_model.start()
    first, later = online.observe([0.4], 0.4), [online.observe([0.4], 0.4) for _ in range(99)]
    assert later[-1] == pytest.approx(0.4, abs=0.01)
    assert first == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(("optimize", "target"), [("speed", "cortex-m4"), ("size", "host")])
def test_the_c_of_a_hidden_filter_is_bit_exact(wiener_model, optimize, target, tmp_path):
    source = sysid2c.emit_c(wiener_model, tmp_path, "plant", optimize=optimize, selftest=True)
    assert sysid2c.load(source.with_suffix(".json")) == wiener_model
    strict_flags = "-O2 -std=c99 -Wall -Wextra -pedantic -Wdouble-promotion -Werror"
    assert sysid2c.verify_c(source, simulate_rectifier(1)[0], targets=target, cflags=strict_flags)


def test_an_oversampled_plant_is_accurate_in_float32():
    """The coefficients of an oversampled position cancel to within a few rounding errors."""
    rng = np.random.default_rng(0)
    u = np.repeat(rng.choice([-1.0, 1.0], 60), 100)
    u -= u.mean()
    y = 3 + lfilter([0, 1e-6], np.convolve([1, -1], [1, -0.995]), u)
    model = sysid2c.fit({"u": u, "y": y}, **FIT_ONLY)
    assert compute_rms(model.simulate({"u": u, "y": y}) - y) < 0.02 * y.std()


def test_a_short_noisy_log_gives_a_small_linear_model():
    rng = np.random.default_rng(0)
    u = generate_steps(rng, 150, hold=6)
    model = sysid2c.fit(
        {"u": u, "y": simulate_second_order(u) + rng.normal(0, 0.1, 150)}, **FIT_ONLY
    )
    assert len(model.terms) <= 6
    assert not any(symbol in term for term in model.terms for symbol in "*^(")


def test_threads_and_a_cluster_give_the_same_model():
    from distributed import LocalCluster

    log = simulate_rectifier(0, 300)[0]
    serial_model = sysid2c.fit(log, jobs=1, **FIT_ONLY)
    assert sysid2c.fit(log, jobs=3, **FIT_ONLY) == serial_model
    with LocalCluster(1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        assert sysid2c.fit(log, scheduler=cluster.scheduler_address, **FIT_ONLY) == serial_model
        assert cluster.scheduler.n_tasks > 50


def test_progress_increases_from_zero_to_one():
    fractions = []
    sysid2c.fit(
        simulate_known_model(0, 200),
        progress=lambda _, fraction: fractions.append(fraction),
        **FIT_ONLY,
    )
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1], len(fractions) > 3) == (0, 1, True)


def test_concurrent_searches_of_a_short_log_give_the_serial_result(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    log, barrier, run_stages = (
        simulate_known_model(0, 300),
        threading.Barrier(2, timeout=60),
        StructureSearch.run_stages,
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            StructureSearch,
            "run_stages",
            lambda *arguments: (barrier.wait(), run_stages(*arguments)),
        )
        model = sysid2c.fit(log)
    assert model.held_out
    assert model == sysid2c.fit(log, jobs=1)


def test_the_main_thread_runs_neither_concurrent_search(monkeypatch):
    """Ctrl-C could interrupt it while it holds Numba's lock, and deadlock the other search."""
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    search_threads, run_stages = [], StructureSearch.run_stages

    def record_thread(*arguments):
        search_threads.append(threading.current_thread())
        run_stages(*arguments)

    monkeypatch.setattr(StructureSearch, "run_stages", record_thread)
    sysid2c.fit(simulate_known_model(0, 200), adapt=None)
    assert len(search_threads) == 2
    assert threading.current_thread() not in search_threads


def test_an_interrupt_cancels_both_searches_and_restores_blas_threads(monkeypatch):
    def raise_interrupt(_, fraction):
        if fraction == 0:
            signal.raise_signal(signal.SIGUSR1)

    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    selections = []
    monkeypatch.setattr(ModelSelector, "select", lambda *_: selections.append(True))
    initial_threads = threading.active_count(), threadpool_info()
    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sysid2c.fit(simulate_known_model(0), progress=raise_interrupt)
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
    assert not selections
    assert (threading.active_count(), threadpool_info()) == initial_threads


def test_a_time_budget_skips_stages_and_adds_a_note():
    model = sysid2c.fit(simulate_known_model(0), time_budget=0.01)
    assert set(model.terms) == set(KNOWN_TERMS)
    assert any("time budget" in note and "filters" in note for note in model.notes)


def test_memory_does_not_grow_with_rows_times_candidates():
    def measure_peak_memory(row_count):
        u = np.random.default_rng(0).normal(size=(3, row_count))
        log = {f"u{i}": u[i] for i in range(3)} | {"y": simulate_second_order(u.sum(axis=0))}
        tracemalloc.start()
        sysid2c.fit(log, time_budget=0.5, jobs=1, **FIT_ONLY)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert (
        measure_peak_memory(400_000) - measure_peak_memory(100_000)
    ) / 300_000 < 8 * 40  # bytes per row


def test_a_validation_log_scores_the_final_model():
    validation_log = simulate_known_model(1)
    validation_log["y"] += 0.25
    model = sysid2c.fit(simulate_known_model(0), lags=2, degree=2, validate=validation_log)
    residuals = (model.simulate(validation_log) - validation_log["y"])[2:]
    assert (model.held_out.separate, model.held_out.rows) == (True, 998)
    assert model.held_out.free_run_rmse == pytest.approx(compute_rms(residuals))
    assert model.terms == sysid2c.fit(simulate_known_model(0), lags=2, degree=2).terms
    with pytest.raises(sysid2c.LogError, match="no column 'y'"):
        sysid2c.fit(simulate_known_model(0), lags=2, degree=2, validate={"u": validation_log["u"]})


@pytest.mark.parametrize("outputs", ["y", ["y", "u"]])
def test_a_training_log_is_rejected_as_the_validation_log(outputs):
    with pytest.raises(sysid2c.LogError, match="same y as one that is fitted"):
        sysid2c.fit(
            [simulate_known_model(0), simulate_known_model(1)],
            outputs,
            validate=simulate_known_model(1),
        )


TERMS = ["1", "y[k-1]", "u[k]*y[k-2]", "abs(u[k-1]-0.1)", "sqrt(y[k-1]+2)", "y[k-1]^2"]
TERMS += ["(y[k-1]-y[k-2])", "abs(y[k-1]-y[k-2])*u[k]", "z[k]", "abs(z[k-1]+0.2)", "z[k-2]^2"]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(TERMS), min_size=1, unique=True), st.integers(0, 99))
def test_the_free_run_jacobian_matches_finite_differences(term_texts, seed):
    rng = np.random.default_rng(seed)
    dataset = FitRequest(simulate_known_model(seed, 60), "y", None, {}).problem.dataset
    splitter = DataSplitter(dataset, [0], create_hidden_signal("z"), 4, assumes_steady_start=False)
    data = splitter.build_data([(0, 30), (30, 60)])
    taps, weights = np.array([[1, 1], [1, 2], [0, 0], [0, 1]]), np.array([0.6, -0.2, 0.5, 0.3])
    terms = tuple(parse_term(text, ["u", "y", "z"]) for text in term_texts)
    hidden_filter = CandidateFilter(taps, 2, np.array([0.1, 0, 0]), weights, ())
    simulation = Simulation(
        Candidate(terms, rng.uniform(-0.1, 0.1, len(terms)), {}, hidden_filter), data
    )
    parameters = simulation.initial_parameters
    jacobian, errors = simulation.linearize(parameters)[1], simulation.errors.copy()
    for column, perturbation in zip(jacobian.T, 1e-8 * np.eye(len(parameters)), strict=True):
        simulation.compute_cost(parameters + perturbation)
        assert (errors - simulation.errors) / 1e-8 == pytest.approx(column, abs=1e-5)


def test_named_functions_apply_to_unscaled_values():
    rng = np.random.default_rng(0)
    u = 300 + rng.uniform(-20, 20, 200)
    y = 2 * np.sqrt(u) + 3 * np.abs(u - 305) + 5 * np.sign(np.diff(u, prepend=u[0]))
    terms = ["sqrt(u[k])", "abs(u[k]-305)", "sign(u[k]-u[k-1])"]
    model = sysid2c.fit({"u": u, "y": y}, terms=terms, precision="float64")
    assert model.coefficients == pytest.approx([2, 3, 5])
    assert model.simulate({"u": u, "y": y})[1:] == pytest.approx(y[1:])
    with pytest.raises(sysid2c.ModelError, match="need floating point"):
        sysid2c.fit({"u": u, "y": y}, terms=terms, precision="q31")
