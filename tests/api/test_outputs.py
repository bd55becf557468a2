"""Models of several outputs, from the fit to the verification of their C."""

import csv
import json
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysid2c
from support.compilers import WARNINGS, replace_in_file, run_command
from support.plants import compute_rms
from sysid2c import Status, cli

TRUE_COEFFICIENTS = {
    "a=a[k-1]": 0.5,
    "a=b[k-1]": 0.25,
    "a=u[k]": 1.0,
    "b=b[k-1]": 0.6,
    "b=a[k-2]": -0.3,
}
OUTPUTS = ["a", "b"]
NAMED = {"terms": list(TRUE_COEFFICIENTS)}


def simulate_loop(seed, row_count=400, noise=0.0):
    rng = np.random.default_rng(seed)
    u, e = rng.uniform(-1, 1, row_count + 9), rng.normal(0, noise, (2, row_count + 9))
    a, b = np.zeros((2, row_count + 9))
    for k in range(2, row_count + 9):
        a[k] = 0.5 * a[k - 1] + 0.25 * b[k - 1] + u[k] + e[0, k]
        b[k] = 0.6 * b[k - 1] - 0.3 * a[k - 2] + e[1, k]
    return {"u": u[9:], "a": a[9:], "b": b[9:]}


def stack_outputs(log):
    return np.column_stack([log["a"], log["b"]])


def fit_named_terms(log=None, **options):
    return sysid2c.fit(log or simulate_loop(0, noise=0.01), OUTPUTS, **NAMED | options)


@pytest.fixture(scope="module")
def coupled():
    return fit_named_terms(adapt=sysid2c.RLS(0.99))


@pytest.mark.parametrize(
    "options", [{}, {"lags": 2, "degree": 2}, {"terms": list(TRUE_COEFFICIENTS)[:3]}]
)
def test_the_search_finds_the_loop(options):
    model = sysid2c.fit(simulate_loop(1, noise=0.001), OUTPUTS, **options)
    assert model.inputs == ["u"]
    assert dict(zip(model.terms, model.coefficients, strict=True)) == pytest.approx(
        TRUE_COEFFICIENTS, abs=2e-3
    )


def test_output_lags_hold_for_every_output_and_input_lags_for_the_inputs():
    model = sysid2c.fit(
        simulate_loop(1, noise=0.1),
        OUTPUTS,
        output_lags=2,
        input_lags=(3, 5),
        degree=1,
        terms="all",
    )
    past = [f"{name}[k-{lag}]" for name in OUTPUTS for lag in (1, 2)]
    expected = ["1", *past, "u[k-3]", "u[k-4]", "u[k-5]"]
    assert set(model.terms) == {f"{name}={term}" for name in OUTPUTS for term in expected}
    assert (
        len(sysid2c.fit(simulate_loop(1, noise=0.1), OUTPUTS, lags=1, degree=1, terms=3).terms) == 6
    )


def test_no_lag_spans_two_logs_and_all_other_rows_are_used():
    logs = [simulate_loop(seed, 50, 0.1) for seed in (2, 3)]
    rows = np.concatenate([np.column_stack([g["b"][1:-1], g["a"][:-2], g["b"][2:]]) for g in logs])
    model = fit_named_terms(logs)
    assert model.coefficients[3:] == pytest.approx(np.linalg.lstsq(rows[:, :2], rows[:, 2])[0])
    assert not model.notes


def test_a_free_run_follows_the_plant_and_reads_no_output_after_the_warm_up():
    log = simulate_loop(4)
    corrupted_log = {n: np.r_[v[:2], np.full(len(v) - 2, 9.0)] for n, v in log.items()} | {
        "u": log["u"]
    }
    model = fit_named_terms(simulate_loop(0))
    assert model.simulate(corrupted_log)[2:] == pytest.approx(stack_outputs(log)[2:], abs=1e-5)
    assert np.array_equal(model.n_step(log, 1), model.one_step(log))
    assert model.n_step(log, 3)[4:] == pytest.approx(stack_outputs(log)[4:], abs=1e-5)


def test_the_held_out_error_is_of_the_joint_free_run_of_a_fit_to_the_first_rows():
    log = simulate_loop(5, noise=0.1)
    u, a, b = log.values()
    p = np.linalg.lstsq(np.column_stack([a[:319], b[:319], u[1:320]]), a[1:320])[0]
    q = np.linalg.lstsq(np.column_stack([b[1:319], a[:318]]), b[2:320])[0]
    y = stack_outputs(log)
    for k in range(320, 400):
        y[k] = p @ [*y[k - 1], u[k]], q @ [y[k - 1, 1], y[k - 2, 0]]
    held_out = fit_named_terms(log).held_out
    for name, errors in zip(OUTPUTS, (y - stack_outputs(log))[320:].T, strict=True):
        assert held_out[name].free_run_rmse == pytest.approx(compute_rms(errors), rel=1e-4)


def test_a_coupling_that_helps_only_while_it_is_measured_is_dropped():
    """b shows a disturbance a sample before a does, and nothing predicts it."""
    rng = np.random.default_rng(6)
    u, d = rng.normal(size=(2, 500))
    log = {"u": u, "a": u + 0.5 * np.r_[0, d[:-1]], "b": d}
    model = sysid2c.fit(log, OUTPUTS, lags=1, degree=1)
    assert not [term for term in model.terms if term.startswith("a=") and "b[" in term]


@pytest.mark.parametrize(("gain", "bounded"), [(0.4, False), (0.8, True)])
def test_a_loop_is_bounded_only_if_it_can_diverge(gain, bounded):
    """Each output has the pole 0.5 alone, and the pair has 0.5 + gain."""
    rng = np.random.default_rng(7)
    y, u = rng.normal(size=(2, 100)), np.zeros((2, 100))
    u[:, 1:] = y[:, 1:] - 0.5 * y[:, :-1] - gain * y[::-1, :-1]
    terms = ["a=a[k-1]", "a=b[k-1]", "a=u[k]", "b=b[k-1]", "b=a[k-1]", "b=v[k]"]
    online = fit_named_terms({"u": u[0], "v": u[1], "a": y[0], "b": y[1]}, terms=terms).start()
    final_outputs = [online.simulate([50, 50]) for _ in range(300)][-1]
    assert (Status.CLAMPED in online.status) == bounded
    upper_bounds = y.max(axis=1) + 2 * np.ptp(y, axis=1)
    assert final_outputs == pytest.approx(upper_bounds if bounded else [500, 500], rel=1e-4)


def test_a_missing_output_is_replaced_and_nothing_learns_while_it_is_in_a_history():
    log, online = (
        simulate_loop(8, noise=0.01),
        fit_named_terms(adapt=sysid2c.RLS(0.99, guards=False)).start(),
    )
    y, has_adapted = stack_outputs(log), []
    y[20, 0] = np.nan
    for k in range(25):
        before = online.coefficients
        predictions = online.update(log["u"][k], y[k])
        has_changed = online.coefficients != before
        has_adapted.append((has_changed[:3].any(), has_changed[3:].any()))
        if k == 20:
            substitute = predictions[0]
        if k == 22:
            assert predictions[1] == pytest.approx(before[3:] @ [y[21, 1], substitute], abs=1e-6)
    assert [k for k in range(3, 25) if not has_adapted[k][0]] == [20, 21]  # a[k], then a[k-1]
    assert [k for k in range(25) if not has_adapted[k][1]] == [
        0,
        1,
        21,
        22,
    ]  # until a[k-2] is valid


@pytest.mark.parametrize("precision", ["float32", "q15"])
def test_saved_models_and_states_resume_with_the_same_bits(precision, tmp_path):
    model, log = fit_named_terms(precision=precision), simulate_loop(9, noise=0.01)
    model.save(tmp_path / "m.json")
    assert sysid2c.load(tmp_path / "m.json") == model
    online, loaded = model.start(), model.start()
    online.run(log)
    loaded.load(online.save())
    copies = [loaded, pickle.loads(pickle.dumps(online))]
    ahead = online.look_ahead([0.1, 0.2])
    assert np.array_equal(ahead, [online.simulate(0.1), online.simulate(0.2)])
    assert all(np.array_equal(ahead, copy.look_ahead([0.1, 0.2])) for copy in copies)
    online.set_coefficients(list(TRUE_COEFFICIENTS.values()))
    with pytest.raises(sysid2c.ModelError, match="out of the range"):
        online.set_coefficients([0, 0, 0, 0, 1e300])
    assert online.coefficients == pytest.approx(list(TRUE_COEFFICIENTS.values()), abs=1e-3)
    online.restore_coefficients()
    online.clear_history()
    assert online.save() == model.start().save()


def test_a_whole_log_gives_the_bits_of_a_sample_at_a_time(coupled):
    log, online = simulate_loop(10, noise=0.01), coupled.start()
    log["a"][30], log["u"][60], log["b"][90] = np.nan, np.nan, 1e9
    samples = zip(log["u"], stack_outputs(log), strict=True)
    each = [(online.update(u, y), online.status, online.coefficients) for u, y in samples]
    for batch_result, stepwise_result in zip(
        coupled.start().run(log), zip(*each, strict=True), strict=False
    ):
        assert np.array_equal(batch_result, stepwise_result)


def test_a_prediction_of_three_steps_is_a_free_run_from_three_samples_back(coupled):
    log, online = simulate_loop(11, row_count=40, noise=0.1), coupled.start()
    expected = list(online.look_ahead(log["u"][:2]))
    for k, y in enumerate(stack_outputs(log)[:-2]):
        expected.append(online.look_ahead(log["u"][k : k + 3])[-1])
        online.observe(log["u"][k], y)
    assert np.array_equal(coupled.n_step(log, 3), expected)


def build_regressions(log):
    """Return the regressor matrix and the target of `a`, and then those of `b`."""
    u, a, b = log["u"], log["a"], log["b"]
    return (np.c_[a[:-1], b[:-1], u[1:]], a[1:]), (np.c_[b[1:-1], a[:-2]], b[2:])


def test_a_bound_constrains_the_least_squares_of_its_own_output_only():
    """Both outputs have a term b[k-1]. With it fixed at the bound, the rest is least squares."""
    log = simulate_loop(13, noise=0.01)
    (psi_a, a), (psi_b, b) = build_regressions(log)
    own, gain = np.linalg.lstsq(psi_a[:, [0, 2]], a - 0.1 * psi_a[:, 1])[0]
    model = fit_named_terms(log, bounds={"a=b[k-1]": (None, 0.1)}, precision="float64")
    assert model.coefficients == pytest.approx([own, 0.1, gain, *np.linalg.lstsq(psi_b, b)[0]])


def test_a_bound_needs_no_prefix_if_only_one_output_has_the_term():
    bounded = fit_named_terms(bounds={"a[k-2]": (-0.2, 0)})
    assert bounded.coefficients[4] == pytest.approx(-0.2)
    assert bounded == fit_named_terms(bounds={"B = a[k-2]": (-0.2, 0)})


def test_adaptation_stays_within_the_bounds_in_python_and_in_c(tmp_path):
    bounds = {"a=u[k]": (0.9, 1.1), "b=a[k-2]": (-0.4, None)}
    model = fit_named_terms(bounds=bounds, adapt=sysid2c.RLS(0.98, guards=False))
    log = simulate_loop(14, noise=0.01)
    log["u"], log["b"] = log["u"] / 2, 2 * log["b"]  # the true coefficients become 2 and -0.6
    path = model.start().run(log).coefficients
    assert (path[:, 2].max(), path[:, 4].min()) == pytest.approx((1.1, -0.4))
    verdicts = sysid2c.verify_c(sysid2c.emit_c(model, tmp_path, "m"), log)
    assert verdicts, str(verdicts)


def test_a_bound_on_another_output_keeps_that_coupling_in_a_selection():
    """Without the bound, the joint free run would drop b from the equation of a."""
    u, disturbance = np.random.default_rng(6).normal(size=(2, 500))
    log = {"u": u, "a": u + 0.5 * np.r_[0, disturbance[:-1]], "b": disturbance}
    model = sysid2c.fit(log, OUTPUTS, lags=1, degree=1, bounds={"a=b[k-1]": (0, 0.4)})
    assert model.coefficients[model.terms.index("a=b[k-1]")] == pytest.approx(0.4)
    assert model.held_out["a"]


@pytest.mark.parametrize(
    ("only", "adapted_indices"),
    [
        (["a=b[k-1]", "b=b[k-1]"], [1, 3]),
        ("u[k], a[k-2]", [2, 4]),
        ("a=GAIN,b=b[k-1]", [1, 2, 3]),
        ("gain", [1, 2, 4]),
        ("a=u[k]", [2, 3, 4]),
    ],
)
def test_only_the_listed_coefficients_adapt(only, adapted_indices):
    model = fit_named_terms(adapt=sysid2c.RLS(0.99, only=only))
    path = model.start().run(simulate_loop(15, noise=0.01)).coefficients
    assert np.flatnonzero(np.ptp(path, axis=0)).tolist() == adapted_indices
    note = "b: none of its terms was selected to adapt, so all of them do."
    assert (note in model.notes) == (only == "a=u[k]")


def test_the_offset_of_every_output_adapts():
    model = fit_named_terms(adapt=sysid2c.RLS(0.95, only="offset", guards=False))
    log = simulate_loop(16)
    log["a"] += 1  # the equations then need the constants 1 - 0.5 and 0.3
    final = dict(zip(model.terms, model.start().run(log).coefficients[-1], strict=True))
    assert final == pytest.approx(TRUE_COEFFICIENTS | {"a=1": 0.5, "b=1": 0.3}, abs=0.01)


def test_compare_reports_each_output_from_the_joint_run():
    log = simulate_loop(17, 600, noise=0.1)
    training = {name: values[:300] for name, values in log.items()}
    p, q = (np.linalg.lstsq(psi, y)[0] for psi, y in build_regressions(training))
    (psi_a, a), (psi_b, b) = build_regressions(log)
    one_step_errors = (a - psi_a @ p)[-300:], (b - psi_b @ q)[-300:]
    y = stack_outputs(log)
    for k in range(300, 600):
        y[k] = p @ [*y[k - 1], log["u"][k]], q @ [y[k - 1, 1], y[k - 2, 0]]
    free_run_errors = (y - stack_outputs(log))[300:].T

    comparison = sysid2c.compare(log, OUTPUTS, **NAMED)
    assert (comparison.terms, comparison.fitted_rows, comparison.replayed_rows) == (5, 300, 300)
    entries = {entry["adapt"]: entry for entry in comparison.summary()["estimators"]}
    assert {"auto", "rls", "rels", "nlms", "rls --adapt-only gain"} <= entries.keys()
    frozen = entries["none"]["outputs"]
    assert [each["output"] for each in frozen] == OUTPUTS
    for key, errors in (("tracking_rmse", one_step_errors), ("free_run_rmse", free_run_errors)):
        expected = list(map(compute_rms, errors))
        assert [each[key] for each in frozen] == pytest.approx(expected, rel=1e-4)
        assert entries["none"][key] == pytest.approx(np.sqrt(np.prod(expected)), rel=1e-4)
    rmse_a, rmse_b = (f"{each['tracking_rmse']:.4g}" for each in frozen)
    assert re.search(rf"(?m)^ *none +a +{rmse_a} .*\n +b +{rmse_b} ", str(comparison))


def test_compare_shows_which_output_needs_adaptation():
    log = simulate_loop(18, 2000, noise=0.01)
    log["u"][1000:] /= 1.3  # the gain of a changes, and the equation of b does not
    comparison = sysid2c.compare(log, OUTPUTS, lags=2, degree=1)
    entries = {entry.adapt: entry.outputs for entry in comparison.entries}
    (frozen_a, frozen_b), (adaptive_a, adaptive_b) = entries["none"], entries["rls"]
    assert frozen_a.tracking_rmse == pytest.approx(0.3 * compute_rms(log["u"][1000:]), rel=0.03)
    assert adaptive_a.tracking_rmse < 0.7 * frozen_a.tracking_rmse
    assert (frozen_b.tracking_rmse, adaptive_b.tracking_rmse) == pytest.approx(
        (0.01, 0.01), rel=0.1
    )
    assert (frozen_a.settling_samples is None, adaptive_a.settling_samples is None) == (True, False)


def test_the_command_line_bounds_and_compares_several_outputs(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = simulate_loop(19, noise=0.01)
    np.savetxt("log.csv", np.c_[*log.values()], delimiter=",", header="u,a,b", comments="")
    shared = ["log.csv", "--output", "a", "--output", "b", "--json"]
    shared += [word for term in TRUE_COEFFICIENTS for word in ("--term", term)]
    limits = "--bound a=b[k-1]=0.3: --adapt-only a=u[k] --adapt-only b=gain --to m.json"
    assert cli.run_command_line(["fit", *shared, *limits.split()]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["terms"][1]["coefficient"] == pytest.approx(0.3)
    assert "of u[k] alone" in result["outputs"][0]["learning"]
    assert cli.run_command_line(["compare", *shared]) == 0
    best = json.loads(capsys.readouterr().out)["estimators"][0]
    rmses = {each["output"]: each["tracking_rmse"] for each in best["outputs"]}
    assert rmses == pytest.approx({"a": 0.01, "b": 0.01}, rel=0.15)


def test_compare_of_one_output_lists_no_outputs():
    comparison = sysid2c.compare(simulate_loop(20, noise=0.01), "a", "u", taps=1)
    assert not any("outputs" in entry for entry in comparison.summary()["estimators"])


def test_outputs_may_adapt_with_different_estimators(coupled, tmp_path):
    coupled.save(tmp_path / "rls.json")
    fit_named_terms(adapt="nlms").save(tmp_path / "nlms.json")
    mixed, other = (json.loads((tmp_path / f"{n}.json").read_text()) for n in ("rls", "nlms"))
    mixed["model"]["outputs"][1] = other["model"]["outputs"][1]
    (tmp_path / "mixed.json").write_text(json.dumps(mixed))
    source = sysid2c.emit_c(sysid2c.load(tmp_path / "mixed.json"), tmp_path / "c", "m")
    verdicts = sysid2c.verify_c(source, simulate_loop(12, noise=0.01))
    assert verdicts, str(verdicts)


@settings(max_examples=6)
@given(st.data())
def test_random_structures_compile_cleanly_and_give_the_same_bits(tmp_path_factory, data):
    def draw_choice(*choices):
        return data.draw(st.sampled_from(choices))

    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    outputs = draw_choice(["a", "a_pair", "int"], ["x */", "y=1"])
    inputs, precision = (
        draw_choice(["u", "v"], ["u"], []),
        draw_choice("q15", "float32", "float64", "q31"),
    )
    log = {name: rng.uniform(-1, 1, 100) for name in inputs + outputs}
    factors = st.builds("{}[k-{}]".format, st.sampled_from(list(log)), st.integers(1, 3))
    products = st.lists(factors, max_size=2).map(lambda result: "*".join(sorted(result)) or "1")
    lists = st.lists(products, min_size=1, max_size=4, unique=True)
    terms = [f"{name}={term}" for name in outputs for term in data.draw(lists)]
    adapt = draw_choice("nlms", "none", "auto")
    model = sysid2c.fit(log, outputs, inputs, terms=terms, precision=precision, adapt=adapt)
    directory = tmp_path_factory.mktemp("c")
    source = sysid2c.emit_c(
        model, directory, "m", optimize=draw_choice("size", "speed"), selftest=True
    )
    size = re.search(r"Plain data, (\d+) bytes", (directory / "m.h").read_text())[1]
    (directory / "size.c").write_text(
        f'#include "m.c"\ntypedef char fits[sizeof(m_t) == {size} ? 1 : -1];'
    )
    run_command("gcc", "-std=c99", *WARNINGS, "-c", "size.c", cwd=directory)
    verdicts = sysid2c.verify_c(source, log)
    assert verdicts, str(verdicts)


def test_a_chip_gives_the_same_bits_and_the_costs(tmp_path):
    pytest.importorskip("unicorn")
    source = sysid2c.emit_c(fit_named_terms(precision="q15"), tmp_path, "m")
    (verdict,) = sysid2c.verify_c(source, targets="cortex-m0")
    assert verdict.identical
    assert f"Plain data, {verdict.costs.ram_bytes} bytes" in (tmp_path / "m.h").read_text()


def test_the_c_needs_no_library_and_exports_only_the_model(coupled, tmp_path):
    source = sysid2c.emit_c(coupled, tmp_path, "m")
    run_command(
        "clang",
        "-O2",
        *WARNINGS,
        "-ffreestanding",
        "-fno-stack-protector",
        "-c",
        source,
        cwd=tmp_path,
    )
    symbols = [line.split()[-2:] for line in run_command("nm", tmp_path / "m.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtRr")
    declared = re.findall(r"(?m)^\w+ (m_\w+)\(", (tmp_path / "m.h").read_text())
    assert {name for kind, name in symbols if kind == "T"} == set(declared)


def test_an_edit_to_the_feedback_between_submodels_is_detected(coupled, tmp_path):
    source = sysid2c.emit_c(coupled, tmp_path, "m")
    replace_in_file(
        source, "m->previous_outputs[1] = prediction;", "m->previous_outputs[1] = -prediction;"
    )
    assert sysid2c.verify_c(source)[0].difference.field == "previous_outputs[1]"


def test_the_command_line_fits_and_predicts_both(tmp_path, capsys, monkeypatch):
    def run_line(line):
        assert cli.run_command_line(line.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    log = simulate_loop(0)
    np.savetxt(
        "log.csv", np.c_[log["u"], stack_outputs(log)], delimiter=",", header="u,a,b", comments=""
    )
    terms = " ".join(f"--term {term}" for term in TRUE_COEFFICIENTS)
    result = json.loads(run_line(f"fit log.csv --output a --output b {terms} --to m.json --json"))
    assert [f"{term['output']}={term['term']}" for term in result["terms"]] == list(
        TRUE_COEFFICIENTS
    )
    assert re.search(
        r"RMSE \(adapt\): a \S+, b ", run_line("predict m.json log.csv --mode adapt --to o.csv")
    )
    errors = json.loads(run_line("predict m.json log.csv --to out.csv --json"))["rmse"]
    assert errors == pytest.approx({"a": 0, "b": 0}, abs=1e-5)
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["row", "measured_a", "measured_b", "predicted_a", "predicted_b"]
    assert np.array(rows, float)[2:, 3:] == pytest.approx(stack_outputs(log)[2:], abs=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"output": ["a", "A"]}, "given twice"),
        ({"inputs": ["b"]}, "is the output"),
        ({"terms": ["u[k]"]}, "Write it like 'a=u"),
        ({"terms": ["u=a[k-1]"]}, "which of the outputs"),
        ({"terms": ["a=b[k]"]}, "another output's present"),
        ({"terms": ["a=b[k-1]"], "model": "fir"}, "a FIR model does not"),
        ({"model": "gmdh"}, "Only narx and fir"),
        ({"bounds": {"u[k]": (0, 1)}}, r"which of the outputs \['a', 'b'\].*like 'a=u\[k\]'"),
        ({"bounds": {"u=u[k]": (0, 1)}}, "which of the outputs"),
        ({"bounds": {"a=w[k]": (0, 1)}}, "'w', which is not a column"),
        ({"bounds": {"a=u[k]": (1, 0)}}, "a low and a higher number"),
        ({"adapt": sysid2c.RLS(only="u[k]")}, "which of the outputs"),
        (NAMED | {"bounds": {"u[k-5]": (0, 1)}}, "None of the outputs"),
        (NAMED | {"bounds": {"b[k-1]": (0, 1)}}, "which of the outputs"),
        (NAMED | {"bounds": {"u[k]": (0, 1), "a=u[k]": (0, 2)}}, "bounded twice"),
        (NAMED | {"bounds": {"b=a[k-1]": (0, 1)}}, r"no term 'a\[k-1\]'.* b\[k-1\], a\[k-2\]"),
        (NAMED | {"adapt": sysid2c.RLS(only="b=u[k]")}, r"no term 'u\[k\]'"),
    ],
)
def test_an_invalid_request_is_rejected_with_its_cause(options, cause):
    with pytest.raises((sysid2c.ModelError, sysid2c.LogError), match=cause):
        sysid2c.fit(simulate_loop(0), **{"output": OUTPUTS} | options)


def test_a_model_of_several_outputs_is_emitted_as_a_package(coupled, tmp_path):
    source = sysid2c.emit_c(coupled, tmp_path, "m", package="cmake")
    assert (tmp_path / "CMakeLists.txt").is_file()
    verdicts = sysid2c.verify_c(source)
    assert verdicts, str(verdicts)


def test_a_model_file_with_another_output_at_lag_zero_is_rejected(coupled, tmp_path):
    coupled.save(tmp_path / "m.json")
    replace_in_file(tmp_path / "m.json", '"lag": 2', '"lag": 0')
    with pytest.raises(sysid2c.ModelError, match="the output 'a' at lag 0"):
        sysid2c.load(tmp_path / "m.json")
