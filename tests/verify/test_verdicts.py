"""Verification detects and locates a difference, and never passes when it could not run."""

import os
import re

import numpy as np
import pytest

import sysid2c
from support.compilers import replace_in_file, require_program, run_command
from support.plants import simulate_known_model
from sysid2c.verify import compilers, host

FIRST_COEFFICIENT = r"fitted\[\d+\] = \{\s*([\d.]+)f"


@pytest.fixture
def frozen_source(tmp_path):
    model = sysid2c.fit(simulate_known_model(0), lags=2, degree=2, adapt=None)
    return sysid2c.emit_c(model, tmp_path, "plant")


@pytest.fixture
def adaptive_source(model, tmp_path):
    return sysid2c.emit_c(model, tmp_path, "plant")


def find_difference(source, **options):
    verdicts = sysid2c.verify_c(source.parent, **options)
    assert not verdicts
    return verdicts[0].difference


def increase_by_one_ulp(source, pattern):
    old = re.search(pattern, source.read_text())[1]
    replace_in_file(source, f"{old}f", f"{np.nextafter(np.float32(old), np.float32(9))!s}f")
    return np.float32(old)


def test_a_reordered_sum_is_detected(frozen_source):
    replace_in_file(frozen_source, "plant_fitted[i], psi[i]", "plant_fitted[3u - i], psi[3u - i]")
    assert find_difference(frozen_source).field in ("the prediction", "history[3]")


def test_a_frozen_coefficient_off_by_one_ulp_is_detected(frozen_source):
    increase_by_one_ulp(frozen_source, FIRST_COEFFICIENT)
    assert find_difference(frozen_source).field == "the prediction"


def test_a_difference_names_the_sample_the_field_and_both_values(adaptive_source):
    expected = increase_by_one_ulp(adaptive_source, FIRST_COEFFICIENT)
    difference = find_difference(adaptive_source, data=simulate_known_model(1))
    assert (difference.signal, difference.sample, difference.call, difference.field) == (
        "the log",
        0,
        "init",
        "theta[0]",
    )
    assert difference.hint is None
    assert difference.reference == f"{expected!s} (0x{expected.view(np.uint32):08x})"
    assert difference.c.endswith(f"(0x{expected.view(np.uint32) + 1:08x})")


def test_the_first_differing_row_of_the_log_is_named(adaptive_source):
    log = simulate_known_model(1)
    log["u"][700] = 0.125
    signature = "float plant_update(plant_t *m, const float u[], float y)\n{"
    replace_in_file(adaptive_source, signature, signature + " if (u[0] == 0.125f) y += 1.0f;")
    assert find_difference(adaptive_source, data=log).sample == 700


def test_fused_multiply_add_is_detected_when_the_pragmas_are_removed(adaptive_source):
    if "__FMA__" not in run_command("gcc", "-march=native", "-dM", "-E", "-xc", os.devnull):
        pytest.skip("needs a processor with fused multiply-add")
    replace_in_file(adaptive_source, "SYSID2C_STRICT_BEGIN", "")
    replace_in_file(adaptive_source, "SYSID2C_STRICT_END", "")
    assert find_difference(adaptive_source, cc=require_program("gcc"), cflags="-O2 -mfma")


def test_c_of_another_model_is_not_identical(frozen_source, model):
    model.save(frozen_source.with_suffix(".json"))
    assert "another" in str(find_difference(frozen_source))


def test_c_of_other_settings_is_explained_by_the_changed_model_file(adaptive_source):
    model_file = adaptive_source.with_suffix(".json")
    replace_in_file(model_file, '"forgetting": 0.99,', '"forgetting": 0.98,')
    message = str(find_difference(adaptive_source))
    assert "in the reference" in message
    assert "plant.json has changed since plant.c was generated" in message


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("*(volatile int *)0 = 1;", "stopped before"),
        ("for (volatile int i = 1; i;) {}", "hung"),
        ("not C;", "failed"),
        ("{ void exit(int); exit(0); }", "stopped before"),
    ],
)
def test_broken_c_is_never_a_pass(adaptive_source, statement, cause, monkeypatch):
    if cause == "hung":
        monkeypatch.setattr(host, "CALL_TIMEOUT", 1)
    replace_in_file(adaptive_source, "    m->status = 0u;", statement)
    with pytest.raises(sysid2c.CheckError, match=cause):
        sysid2c.verify_c(adaptive_source)


def test_c_that_prints_is_still_checked(adaptive_source):
    replace_in_file(
        adaptive_source,
        "    m->status = 0u;",
        '{ int puts(const char *); puts("0"); m->status = 0u; }',
    )
    assert sysid2c.verify_c(adaptive_source)


def test_fast_math_under_clang_is_refused_at_compile_time(adaptive_source):
    with pytest.raises(sysid2c.CheckError, match="fno-fast-math"):
        sysid2c.verify_c(adaptive_source, cc=require_program("clang"), cflags="-O2 -ffast-math")


def test_the_cc_environment_variable_takes_precedence(adaptive_source, monkeypatch):
    monkeypatch.setenv("CC", f"{require_program('clang')} -w")
    assert "clang" in sysid2c.verify_c(adaptive_source)[0].compiler


def test_ziglang_is_the_fallback_compiler(adaptive_source, monkeypatch):
    pytest.importorskip("ziglang")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(compilers.shutil, "which", lambda name: None)
    (verdict,) = sysid2c.verify_c(adaptive_source)
    assert verdict
    assert "zig" in verdict.compiler


def test_generated_c_without_its_model_file_is_an_error(adaptive_source, model):
    sysid2c.emit_c(model, adaptive_source.parent, "other").with_suffix(".json").unlink()
    with pytest.raises(sysid2c.ModelError, match=r"other\.json"):
        sysid2c.verify_c(adaptive_source.parent)
