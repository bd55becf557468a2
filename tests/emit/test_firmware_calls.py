"""The calls that firmware needs besides the per-sample ones, called from C programs."""

import re

import numpy as np
import pytest

import sysid2c
from support.compilers import WARNINGS, replace_in_file, require_program, run_command
from support.plants import simulate_known_model
from support.rotation import select_every_nth

LOG = simulate_known_model(0)


def run_program(directory, body, *flags, cc="gcc"):
    """Compile and run a main() with `body` against m.c, and return the words that it prints."""
    includes = "".join(f"#include <{h}.h>\n" for h in ("fenv", "math", "stdio", "string"))
    (directory / "main.c").write_text(
        f'{includes}#include "m.h"\nint main(void) {{ {body} return 0; }}'
    )
    run_command(cc, "-O2", *flags, "main.c", "m.c", "-lm", "-o", "main", cwd=directory)
    return run_command(directory / "main", cwd=directory).split()


TRAINING_CODE = """m_t m; m_init(&m);
    for (int k = 0; k < 60; k++) { float u = k % 7 * 0.125f; m_update(&m, &u, k % 3 * 0.25f); }"""


def run_training(model):
    """Return an online `model` after the same updates as TRAINING_CODE."""
    online = model.start()
    for k in range(60):
        online.update([k % 7 * 0.125], k % 3 * 0.25)
    return online


@pytest.mark.parametrize("options", [{"lags": 2, "degree": 2}, {"taps": 8, "adapt": "nlms"}])
@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_a_saved_state_is_the_same_bytes_in_c_and_python(options, optimize, tmp_path):
    model = sysid2c.fit(LOG, **options)
    sysid2c.emit_c(model, tmp_path, "m", optimize=optimize)
    save = 'm_saved_t s; m_save(&m, &s); fwrite(&s, sizeof s, 1, fopen("state", "wb"));'
    run_program(tmp_path, TRAINING_CODE + save)
    saved, restored = (tmp_path / "state").read_bytes(), model.start()
    assert saved == run_training(model).save()
    restored.load(saved)
    assert restored.update([0.5], 0.1) == run_training(model).update([0.5], 0.1)


def test_another_models_state_and_a_corrupted_one_are_refused(model, tmp_path):
    other = sysid2c.fit(simulate_known_model(1), lags=2, degree=2, adapt=sysid2c.RLS(0.99))
    valid = run_training(model).save()
    states = [
        valid,
        run_training(other).save(),
        valid[:20] + bytes([valid[20] ^ 1]) + valid[21:],
        b"\xff" * len(valid),
    ]
    (tmp_path / "states").write_bytes(b"".join(states))
    sysid2c.emit_c(model, tmp_path, "m")
    body = """m_t m, before; m_saved_t s; memset(&m, 0, sizeof m); m_init(&m);
        FILE *file = fopen("states", "rb");
        while (fread(&s, sizeof s, 1, file)) {
            memcpy(&before, &m, sizeof m);
            printf("%d:", m_load(&m, &s)); printf("%d ", memcmp(&m, &before, sizeof m) != 0);
        }"""
    assert run_program(tmp_path, body) == ["0:1", "1:0", "2:0", "1:0"]
    for state in states[1:]:
        with pytest.raises(sysid2c.ModelError, match="saved state"):
            model.start().load(state)


def test_coefficients_are_in_the_users_units(tmp_path):
    log = {"u": 4000 * LOG["u"], "y": 300 + LOG["y"]}
    model = sysid2c.fit(log, terms=["1", "(y[k-1]-300)", "u[k-2]"], adapt=sysid2c.RLS(start="zero"))
    sysid2c.emit_c(model, tmp_path, "m")
    body = """m_t m; m_init(&m);
        float c[M_N_TERMS], u = 1000, valid[] = {7, 0, 0.5f}, invalid[] = {1, NAN, 1};
        printf("%d ", m_set_coefficients(&m, valid));
        printf("%d ", m_set_coefficients(&m, invalid));
        printf("%g ", m_predict(&m, &u));
        m_restore_coefficients(&m); m_get_coefficients(&m, c);
        printf("%.9g %.9g %.9g", c[0], c[1], c[2]);"""
    printed = list(map(float, run_program(tmp_path, body)))
    assert printed == pytest.approx([0, 1, 7 + 0.5 * 1000, *model.coefficients], rel=1e-6)
    online = model.start()
    online.set_coefficients([7, 0, 0.5])
    assert online.predict([1000]) == 507
    online.restore_coefficients()
    assert online.coefficients == pytest.approx(model.coefficients)


def test_look_ahead_is_a_free_run_that_changes_nothing(model, tmp_path):
    sysid2c.emit_c(model, tmp_path, "m")
    body = """m_t before; memcpy(&before, &m, sizeof m); float u[9], y[9];
        for (int k = 0; k < 9; k++) u[k] = 0.125f * k;
        m_look_ahead(&m, u, y, 9); printf("%d ", memcmp(&m, &before, sizeof m));
        for (int k = 0; k < 9; k++) printf("%.17g ", y[k]);"""
    online, inputs = run_training(model), 0.125 * np.arange(9)
    predictions = online.look_ahead(inputs).tolist()
    assert predictions == [online.simulate(u) for u in inputs]
    assert list(map(float, run_program(tmp_path, TRAINING_CODE + body))) == [0, *predictions]


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_the_self_test_detects_modes_and_flags(precision, tmp_path):
    model = sysid2c.fit(LOG, lags=2, degree=2, precision=precision)
    source = sysid2c.emit_c(model, tmp_path, "m", selftest=True)
    body = 'printf("%d", m_selftest());'
    assert run_program(tmp_path, body) == ["0"]
    assert run_program(tmp_path, body, "-Ofast") == ["2"]  # links code that flushes to zero
    for mode in ("FE_UPWARD", "FE_DOWNWARD", "FE_TOWARDZERO"):
        assert run_program(tmp_path, f"fesetround({mode}); {body}") == ["3"]
    replace_in_file(source, "SYSID2C_STRICT_BEGIN", "")
    replace_in_file(source, "SYSID2C_STRICT_END", "")
    if "__FMA__" in run_command("gcc", "-march=native", "-dM", "-E", source):
        assert run_program(tmp_path, body, "-mfma") == ["4"]


@pytest.mark.parametrize("precision", ["float32", "q15"])
def test_the_self_test_detects_a_wrong_coefficient(precision, tmp_path):
    source = sysid2c.emit_c(sysid2c.fit(LOG, precision=precision), tmp_path, "m", selftest=True)
    head, first = re.search(r"(fitted\[\d+\] = \{\s*)([\d.]+)", source.read_text()).groups()
    wrong = np.nextafter(np.float32(first), np.float32(9)) if "." in first else int(first) + 1
    replace_in_file(source, head + first, f"{head}{wrong!s}")
    assert run_program(tmp_path, 'printf("%d", m_selftest());') == ["1"]


KINDS = [
    {"lags": 2, "degree": 2, "terms": 6},
    {"taps": 12, "adapt": "nlms"},
    {"taps": 10, "adapt": "rls"},
    {"terms": ["1", "y[k-1]", "(u[k-2]-0.1)*u[k]", "u[k-2]"], "precision": "q15"},
    {"taps": 5, "adapt": "lms", "precision": "q15"},
    {"taps": 5, "precision": "q31"},
    {"lags": 2, "degree": 2, "adapt": "lms", "precision": "q31"},
    {"lags": 2, "degree": 2, "adapt": "none", "precision": "float64"},
    {
        "lags": 2,
        "degree": 2,
        "adapt": sysid2c.RLS(only="gain,offset", output_error=True),
        "bounds": {"u[k-2]": (0, 1)},
    },
    {"lags": 2, "noise_lags": 2, "adapt": "affine"},
    {"lags": 2, "adapt": "mixed-norm"},
    {"lags": 2, "adapt": "normalized-leaky", "precision": "q15"},
    {"model": "pcr"},
    {"model": "pcr", "lags": 3, "components": 3, "method": "rank-one"},
    {"model": "pca", "lags": 1, "components": 2},
    {"model": "gmdh", "lags": 2, "layers": 3},
]


@pytest.fixture(params=KINDS, ids=str)
def source(request, tmp_path):
    return sysid2c.emit_c(sysid2c.fit(LOG, **request.param), tmp_path, "m", selftest=True)


parametrize_every_third_kind = pytest.mark.parametrize(
    "source", select_every_nth([(kind,) for kind in KINDS], 3), indirect=True, ids=str
)


def test_clean_under_the_sanitizers(source, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # those would be Python's
    monkeypatch.setenv("LD_PRELOAD", run_command("gcc", "-print-file-name=libasan.so").strip())
    flags = "-O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    verdicts = sysid2c.verify_c(source, LOG, cc="gcc", cflags=" ".join([flags, *WARNINGS]))
    assert verdicts, str(verdicts)


@parametrize_every_third_kind
def test_clean_under_cppcheck(source):
    checks = "--enable=warning,style,performance,portability"
    run_command("cppcheck", "--std=c99", checks, "--error-exitcode=1", "--quiet", source)


@parametrize_every_third_kind
def test_the_docs_list_each_misra_rule_that_is_reported(source, root):
    require_program("cppcheck")
    report = source.with_name("misra.txt")
    run_command(
        "cppcheck", "--std=c99", "--addon=misra", "--quiet", f"--output-file={report}", source
    )
    reported = set(re.findall(r"\[misra-c2012-([\d.]+)\]", report.read_text()))
    listed = re.findall(r"^\| ([\d., ]+) \|", (root / "docs/misra.md").read_text(), re.MULTILINE)
    assert reported
    assert reported <= set(", ".join(listed).split(", "))


def read_coefficient_macros(model, directory):
    """Emit `model`, and return the coefficient that a C program reads through each index macro."""
    header = sysid2c.emit_c(model, directory, "m").with_suffix(".h").read_text()
    macros = re.findall(r"#define M_COEF_(\w+)", header)
    body = "static m_t m; static float c[M_N_TERMS]; m_init(&m); m_get_coefficients(&m, c);"
    body += "".join(f'printf("%.9g ", c[M_COEF_{macro}]);' for macro in macros)
    return dict(zip(macros, map(float, run_program(directory, body)), strict=True))


@pytest.mark.parametrize("order", [1, -1])
def test_an_index_macro_follows_its_term_when_the_terms_are_reordered(order, tmp_path):
    terms = ["u[k-2]", "y[k-1]", "y[k-1]*u[k-1]"][::order]
    coefficients = read_coefficient_macros(sysid2c.fit(LOG, terms=terms), tmp_path)
    expected = {"U_K2": 0.9, "Y_K1": 0.2, "Y_K1_TIMES_U_K1": 0.1}  # of the simulated plant
    assert coefficients == pytest.approx(expected, abs=1e-3)


def test_the_index_macros_of_several_outputs_name_the_output(tmp_path):
    u = LOG["u"]
    log = {"u": u, "a": 2 * u + 1, "b": -3 * u}
    model = sysid2c.fit(log, ["a", "b"], terms=["a=u[k]", "a=1", "b=u[k]"], adapt="none")
    expected = {"A_U_K": 2, "A_CONSTANT": 1, "B_U_K": -3}
    assert read_coefficient_macros(model, tmp_path) == pytest.approx(expected, abs=1e-5)
