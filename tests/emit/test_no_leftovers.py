"""The C is concise, names its constants, and has nothing that only other models need."""

import re

import numpy as np
import pytest

import sysid2c
from support.compilers import WARNINGS, run_command
from support.plants import simulate_known_model

LOG = simulate_known_model(0, noise=0.02)
TWO_OUTPUT_LOG = LOG | {"z": 3 + np.roll(LOG["y"], 1) + simulate_known_model(1)["u"]}
SENSOR_LOG = {
    "a": LOG["u"],
    "b": LOG["u"] + 0.1 * LOG["y"],
    "y": LOG["u"] + TWO_OUTPUT_LOG["z"] / 9,
}
THREE_TERMS = ["u[k-2]", "y[k-1]", "y[k-1]*u[k-1]"]


def emit_and_verify(model, directory, **options):
    """Return the C source of `model`, after checking that it is warning-free and bit-exact."""
    source = sysid2c.emit_c(model, directory, "m", **options)
    run_command("gcc", "-std=c99", *WARNINGS, "-c", source, cwd=directory)
    assert sysid2c.verify_c(directory)
    return source.read_text()


def count_loop_iterations(source):
    """Return the iteration count of each loop in `source` that has constant limits."""
    limits = re.findall(r"for \(\w+ \w+ = (\d+)u; \w+ [<>] (\d+)u", source)
    return [abs(int(stop) - int(start)) for start, stop in limits]


@pytest.mark.parametrize("terms", [THREE_TERMS, ["1", "u[k-2]", "y[k-1]"]])
@pytest.mark.parametrize("gain", [1, 3000])
def test_a_three_term_rls_model_has_at_most_350_lines(terms, gain, tmp_path):
    log = {name: gain * values for name, values in simulate_known_model(0).items()}
    source = emit_and_verify(sysid2c.fit(log, terms=terms, adapt="rls"), tmp_path)
    assert source.count("\n") <= 350


@pytest.mark.parametrize("precision", ["float32", "q15"])
def test_the_guards_and_the_estimator_have_no_unnamed_constant(precision, tmp_path):
    model = sysid2c.fit(LOG, terms=["1", *THREE_TERMS], adapt="nlms", precision=precision)
    source = emit_and_verify(model, tmp_path)
    for function in ("update_holdoff", "detect_spike", "detect_excitation", "update_estimate"):
        body = re.search(rf"(?s) m_{function}\(.*?\n\}}", source)[0]
        literals = re.findall(r"(?<![\w\[])\d[\w.]*", re.sub(r"/\*.*?\*/", "", body))
        assert set(literals) <= {"0", "0u", "3u", "4u"}, body  # the last two are array lengths


def test_a_threshold_is_described_in_the_units_of_the_log(tmp_path):
    log = {"u": LOG["u"], "y": 4000 * LOG["y"]}
    source = emit_and_verify(sysid2c.fit(log, terms=THREE_TERMS, adapt="rls"), tmp_path)
    described = re.search(r"#define M_FITTED_MAX_Y .*fitted y: (\S+)", source)[1]
    assert float(described) == pytest.approx(log["y"].max(), rel=1e-5)


@pytest.mark.parametrize("precision", ["float32", "q15"])
def test_a_first_order_model_has_no_delay_line(precision, tmp_path):
    model = sysid2c.fit(LOG, terms=["y[k-1]", "u[k]"], adapt="nlms", precision=precision)
    source = emit_and_verify(model, tmp_path)
    assert not re.search(r"push_sample|sysid2c_fill|unsigned started", source)
    assert min(count_loop_iterations(source)) > 1


@pytest.mark.parametrize(
    "options",
    [
        {"terms": ["a[k]"], "adapt": "nlms"},
        {"terms": ["a[k]"], "adapt": "nlms", "precision": "q15"},
        {"terms": ["a[k]"], "adapt": "rls"},
        {"terms": ["a[k]"], "adapt": sysid2c.Affine(order=1)},
        {"terms": ["a[k]", "b[k]"], "adapt": sysid2c.Affine(order=2)},
        {"terms": ["y[k-1]", "a[k]"], "adapt": sysid2c.RLS(only="gain", output_error=True)},
        {"model": "pcr", "inputs": ["a"], "components": 1},
        {"model": "pcr", "components": 2, "method": "rank-one"},
    ],
    ids=str,
)
def test_the_smallest_sizes_leave_no_loop_of_one_iteration(options, tmp_path):
    source = emit_and_verify(sysid2c.fit(SENSOR_LOG, "y", **options), tmp_path)
    assert all(count > 1 for count in count_loop_iterations(source))


def test_a_short_filter_sums_its_energy_in_one_loop(tmp_path):
    source = emit_and_verify(sysid2c.fit(LOG, taps=3, adapt="nlms"), tmp_path)
    assert "unsigned lane" not in source


@pytest.mark.parametrize("components", [1, 2])
def test_only_a_second_component_is_correlated_with_those_before_it(components, tmp_path):
    model = sysid2c.fit(SENSOR_LOG, "y", model="pcr", components=components)
    assert ("m_compute_dot(loading, sum)" in emit_and_verify(model, tmp_path)) == (components > 1)


def test_an_offset_alone_needs_no_table_of_units(root, tmp_path):
    source = emit_and_verify(root / "examples/generated/net_gmdh.json", tmp_path)
    assert "] += " in source.partition("m_get_coefficients")[2].partition("\n}")[0]
    assert "m_units" not in source


def test_an_input_that_is_not_scaled_is_not_said_to_be(tmp_path):
    source = emit_and_verify(sysid2c.fit(LOG, terms=["u[k]"], adapt="nlms"), tmp_path)
    assert "Validates u[k], and writes it to `value`." in source


@pytest.mark.parametrize("precision", ["float32", "q15"])
@pytest.mark.parametrize("lag", [2, 200])
def test_outputs_share_the_runtime_and_only_a_short_history_is_unrolled(lag, precision, tmp_path):
    terms = ["y=y[k-1]", "y=u[k-1]", "z=1", "z=y[k-1]", f"z=u[k-{lag}]"]
    model = sysid2c.fit(TWO_OUTPUT_LOG, ["y", "z"], terms=terms, adapt="nlms", precision=precision)
    source = emit_and_verify(model, tmp_path)
    assert not re.search(r"(?m)^\w.*(_sample|fill|crc)\w*\(", source)
    pushes = re.findall(r"sysid2c_push_sample(_unrolled)?_\w+\(&x\[0\], (\d+)u", source)
    assert pushes == [("_unrolled", "2"), ("_unrolled" * (lag == 2), str(lag + 1))]


def test_a_short_table_with_one_wide_cell_is_complete(tmp_path):
    log = {"u": LOG["u"], "y": 2000 * LOG["y"]}
    terms = ["1", "u[k]", "y[k-1]", "u[k-1]", "y[k-1]^2", "u[k-2]"]
    source = emit_and_verify(sysid2c.fit(log, terms=terms, adapt="none"), tmp_path)
    assert re.search(r"m_units\[6\] = \{ (.*) \};", source)[1].count("f") == len(terms)
