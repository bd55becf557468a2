"""The generated anti-alias filter, against its reference and in the example programs."""

import re

import numpy as np
import pytest

import sysid2c
from support.compilers import WARNINGS, replace_in_file, require_program, run_command
from support.rates import TERMS, simulate_fast_log
from sysid2c.emit.options import PACKAGES

KINDS = {
    "one output": {"output": "y", "terms": TERMS, "adapt": "nlms", "decimate": 10},
    "no inputs": {"output": "y", "inputs": [], "terms": ["y[k-1]"], "adapt": "none", "decimate": 2},
    "several": {
        "output": ["y", "w"],
        "terms": ["y=w[k-1]", "y=u[k]", "w=y[k-1]"],
        "adapt": "none",
        "precision": "float64",
        "decimate": 3,
    },
}


@pytest.fixture(scope="module")
def log():
    log = {"unused": np.random.default_rng(1).normal(size=400), **simulate_fast_log(400)}
    log["u"][123] = np.nan
    return log | {"w": log["y"] ** 2}


def fit_and_emit(log, kind, directory, **options):
    model = sysid2c.fit(log, **KINDS[kind])
    return model, sysid2c.emit_c(model, directory, "plant", **options)


@pytest.mark.parametrize("kind", KINDS)
def test_the_filter_is_bit_exact_under_strict_flags(log, kind, tmp_path):
    _, source = fit_and_emit(log, kind, tmp_path)
    flags = " ".join(["-std=c99", "-O1", "-march=native", "-ffp-contract=fast", *WARNINGS])
    assert sysid2c.verify_c(source, log, cflags=flags)
    size = re.findall(r"Plain data, (\d+) bytes", (tmp_path / "plant.h").read_text())[-1]
    check = f'#include "plant.c"\nstatic_assert(sizeof(plant_decimator_t) == {size}, "");\n'
    (tmp_path / "size.cpp").write_text(check)
    run_command("g++", *WARNINGS, "-fsyntax-only", tmp_path / "size.cpp")


def test_the_filter_is_bit_exact_on_a_chip(log, tmp_path):
    pytest.importorskip("unicorn")
    require_program("arm-none-eabi-gcc")
    assert sysid2c.verify_c(fit_and_emit(log, "no inputs", tmp_path)[1], log, targets="cortex-m4")


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("THIRD_SUM 120.0f", "THIRD_SUM 121.0f", "sums[1] of u"),
        ("? 3u : 2u", "? 3u : 3u", "invalid_count of u"),
        ("(value) <= ", "(value) < ", "the slow u"),
        ("    d->started = 0u;", "", "the slow u"),
        ("UNUSED] = 0.0f;", "UNUSED] = 1.0f;", "the slow unused"),
    ],
)
def test_a_hand_edit_of_the_filter_is_detected(log, old, new, field, tmp_path):
    _, source = fit_and_emit(log, "one output", tmp_path)
    replace_in_file(source, old, new)
    (verdict,) = sysid2c.verify_c(source, cflags="-O0")
    assert (verdict.difference.call, verdict.difference.field) == ("decimate", field)


@pytest.mark.parametrize("kind", ["one output", "no inputs"])
def test_the_example_filters_at_the_fast_rate_and_predicts_at_the_slow(log, kind, tmp_path):
    model, source = fit_and_emit(log, kind, tmp_path, package=PACKAGES)
    main, program = tmp_path / "examples/cmake/main.c", tmp_path / "example"
    run_command("cc", "-std=c99", *WARNINGS, "-I", tmp_path, main, source, "-o", program)
    printed = [float(line.split("=")[1]) for line in run_command(program).splitlines()]
    rows = 20 * KINDS[kind]["decimate"]
    readings = re.findall(r"(?:IN_(U)\] =|measured \?) (-?[\d.]+)f", main.read_text())
    constant_log = {name.lower() or "y": np.full(rows, float(value)) for name, value in readings}
    assert printed == pytest.approx(model.simulate(constant_log), rel=1e-6)
    for example in ("examples/Predict/Predict.ino", "samples/predict/src/main.c"):
        assert "period = 1000;" in (tmp_path / example).read_text()


def test_the_header_states_both_sample_times_and_the_delay(log, tmp_path):
    fit_and_emit(log, "one output", tmp_path)
    header = (tmp_path / "plant.h").read_text()
    for fact in ("Sample time: 0.01 s", "a sample every 0.001 s", "13.5 fast samples, or 0.0135 s"):
        assert fact in header
