"""The generated C compiles cleanly, links freely, and is safe for any name."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysid2c
from support.compilers import WARNINGS, replace_in_file, run_command
from support.plants import simulate_known_model
from sysid2c.c_code.syntax import escape_comment, format_literal
from sysid2c.emit.text import make_macro_names, sanitize_model_name

HEADERS = "".join(
    f"#include <{h}.h>\n"
    for h in ["complex", "errno", "math", "signal", "stdio", "stdlib", "time", "unistd"]
)


def test_two_models_link_with_a_header_in_two_files(model, tmp_path):
    sysid2c.emit_c(model, tmp_path, "left")
    sysid2c.emit_c(
        sysid2c.fit(simulate_known_model(1), taps=3, precision="float64"), tmp_path, "right"
    )
    includes = '#include "left.h"\n#include "right.h"\n'
    (tmp_path / "other.cpp").write_text(includes + "void other(left_t *m) { left_init(m); }\n")
    (tmp_path / "main.c").write_text(
        includes + "int main(void) { right_t m; right_init(&m); return 0; }\n"
    )
    run_command(
        "gcc", *WARNINGS, "main.c", "other.cpp", "left.c", "right.c", "-o", "both", cwd=tmp_path
    )
    run_command(tmp_path / "both")
    (tmp_path / "unity.c").write_text('#include "left.c"\n#include "right.c"\n')
    run_command("gcc", *WARNINGS, "-c", "unity.c", cwd=tmp_path)
    assert len(sysid2c.verify_c(tmp_path)) == 2


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_needs_no_c_library_and_has_no_mutable_global(cc, level, tmp_path):
    source = sysid2c.emit_c(
        sysid2c.fit(simulate_known_model(1), taps=40, adapt="rls"), tmp_path, "plant"
    )
    run_command(cc, level, "-ffreestanding", "-fno-stack-protector", "-c", source, cwd=tmp_path)
    symbols = [line.split()[-2:] for line in run_command("nm", tmp_path / "plant.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtRr")
    assert all(name.startswith("plant_") for kind, name in symbols if kind in "TR")


@pytest.mark.parametrize(
    "name", ["int", "2nd", "T (°C)", "a*/b", "I", "errno", "time", "pid", "温度"]
)
def test_reserved_and_unusual_names_give_valid_c(name, tmp_path):
    log = simulate_known_model(2)
    other = np.random.default_rng(0).normal(size=(3, 1000))
    columns = {name: log["u"], "x": other[0], "X": other[1], "/* ??/\n\\": other[2]}
    model = sysid2c.fit({**columns, "y */ int": log["y"]}, "y */ int", list(columns), taps=2)
    source = sysid2c.emit_c(model, tmp_path, name)
    (tmp_path / "user.c").write_text(f'{HEADERS}#include "{source.stem}.h"\n')
    run_command("gcc", "-std=c99", *WARNINGS, "-c", source, cwd=tmp_path)
    run_command("gcc", *WARNINGS, "-I.", "-c", "user.c", cwd=tmp_path)
    assert len(set(re.findall(r"#define (\w+_IN_\w+)", source.with_suffix(".h").read_text()))) == 4
    assert sysid2c.verify_c(tmp_path)


@pytest.mark.parametrize("adapt", ["none", "nlms", "rls"])
@pytest.mark.parametrize("terms", [["1"], ["u[k]"], ["y[k-1]"], ["y[k-3]^3", "1"]])
def test_the_smallest_models_compile_without_warnings(terms, adapt, tmp_path):
    source = sysid2c.emit_c(
        sysid2c.fit(simulate_known_model(0), terms=terms, adapt=adapt), tmp_path, "m"
    )
    for cc in ("gcc", "clang"):
        run_command(cc, "-std=c99", "-O2", *WARNINGS, "-c", source, cwd=tmp_path)
    assert sysid2c.verify_c(tmp_path)


@pytest.mark.parametrize("adapt", ["none", "nlms"])
def test_a_thousand_terms_become_tables_and_loops(adapt, tmp_path):
    lags = [(i, j) for i in range(45) for j in range(i + 1)][:999]
    terms = ["(y[k-1]-0.5)*y[k-2]", *(f"u[k-{i}]*u[k-{j}]" for i, j in lags)]
    model = sysid2c.fit(simulate_known_model(0, 2000), terms=terms, adapt=adapt, validate=False)
    source = sysid2c.emit_c(model, tmp_path, "big")
    assert source.read_text().count(";\n") < 250
    run_command("gcc", "-std=c99", "-O2", *WARNINGS, "-c", source, cwd=tmp_path)
    assert sysid2c.verify_c(tmp_path)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("adapt", ["none", "rls", "nlms"])
def test_the_header_states_the_size_of_the_struct(adapt, precision, tmp_path):
    sysid2c.emit_c(
        sysid2c.fit(simulate_known_model(0), taps=3, adapt=adapt, precision=precision),
        tmp_path,
        "m",
    )
    stated_size = re.search(r"Plain data, (\d+) bytes", (tmp_path / "m.h").read_text())[1]
    (tmp_path / "size.c").write_text(
        f'#include "m.h"\n_Static_assert(sizeof(m_t) == {stated_size}, "");'
    )
    run_command("gcc", "-c", "size.c", cwd=tmp_path)


@pytest.mark.parametrize("guards", [True, False])
def test_tables_stay_in_the_flash_address_space_on_avr(guards, tmp_path):
    model = sysid2c.fit(simulate_known_model(0), taps=3, adapt=sysid2c.RLS(guards=guards))
    source = sysid2c.emit_c(model, tmp_path, "m")
    flags = "-std=gnu99", "-mmcu=atmega328p", "-Os", "-Wall", "-Waddr-space-convert", "-Werror"
    run_command("avr-gcc", *flags, "-c", source, cwd=tmp_path)
    symbols = run_command("avr-objdump", "-t", tmp_path / "m.o")
    assert ".rodata" not in symbols


def test_widened_arithmetic_is_a_compile_error(model, tmp_path):
    with pytest.raises(sysid2c.CheckError, match="widens"):
        sysid2c.verify_c(
            sysid2c.emit_c(model, tmp_path, "m"),
            cflags="-U__FLT_EVAL_METHOD__ -D__FLT_EVAL_METHOD__=2",
        )


def test_a_frozen_model_has_no_update(tmp_path):
    source = sysid2c.emit_c(
        sysid2c.fit(simulate_known_model(0), taps=2, adapt="none"), tmp_path, "m"
    )
    assert "_update" not in source.read_text() + source.with_suffix(".h").read_text()


def test_the_same_model_gives_the_same_bytes(model, tmp_path):
    sysid2c.emit_c(model, tmp_path / "one", "m")
    sysid2c.emit_c(sysid2c.load(tmp_path / "one/m.json"), tmp_path / "two", "m")
    for path in (tmp_path / "one").iterdir():
        assert path.read_bytes() == (tmp_path / "two" / path.name).read_bytes()


@pytest.mark.parametrize(
    ("file", "old"),
    [("m.c", "unsigned"), ("m.h", "void"), ("sysid2c_ieee754.h", "16"), ("m.json", "0.99")],
)
def test_a_hand_edit_is_overwritten_only_by_force(file, old, model, tmp_path):
    (tmp_path / "main.c").write_text("user code")
    sysid2c.emit_c(model, tmp_path, "m")
    replace_in_file(tmp_path / file, old, old + "1")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(sysid2c.ModelError, match="--force"):
        sysid2c.emit_c(model, tmp_path, "m")
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    sysid2c.emit_c(model, tmp_path, "m", force=True)
    assert (tmp_path / file).read_bytes() != before[tmp_path / file]
    assert (tmp_path / "main.c").read_text() == "user code"


def test_generated_files_are_replaced_even_with_windows_line_ends(model, tmp_path):
    sysid2c.emit_c(sysid2c.fit(simulate_known_model(0), taps=2), tmp_path, "m")
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    sysid2c.emit_c(model, tmp_path, "m")
    assert sysid2c.load(tmp_path / "m.json") == model


def test_names_that_differ_only_in_case_cannot_share_a_directory(model, tmp_path):
    sysid2c.emit_c(model, tmp_path, "pump")
    with pytest.raises(sysid2c.ModelError, match="only in case"):
        sysid2c.emit_c(model, tmp_path, "Pump")


@given(st.text("*/?\\\n\r\u202e\0a "))
def test_text_stays_inside_its_comment(text):
    assert not re.search(r"\*/|/\*|\?\?|[\\\n\r\0\u202e]", escape_comment(text))


@given(st.lists(st.text(max_size=3)))
def test_names_become_distinct_identifiers(labels):
    names = make_macro_names(labels)
    assert len(set(names)) == len(labels)
    assert all(re.fullmatch(r"[A-Z0-9_]+", name) for name in names)
    for name in map(sanitize_model_name, labels):
        assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)
        assert sanitize_model_name(name) == name


@pytest.mark.parametrize("device", ["con", "AUX", "com3"])
def test_no_file_is_named_after_a_windows_device(device):
    assert sanitize_model_name(device) == f"{device}_model"


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 32), (np.float64, 64)])
@settings(max_examples=3)
@given(st.data())
def test_a_compiler_reads_literals_back_as_the_same_bits(tmp_path, dtype, width, data):
    values = data.draw(
        st.lists(st.floats(width=width, allow_nan=False, allow_infinity=False), min_size=200)
    )
    c_type = "float" if width == 32 else "double"
    literals = ", ".join(format_literal(value, dtype) for value in values)
    (tmp_path / "print.c").write_text(
        f"#include <stdio.h>\n{c_type} v[] = {{{literals}}};\n"
        f'int main(void) {{ for (int i = 0; i < {len(values)}; i++) printf("%a ", v[i]); }}'
    )
    run_command("gcc", "print.c", "-o", "print", cwd=tmp_path)
    printed = run_command(tmp_path / "print").split()
    assert [float.fromhex(token).hex() for token in printed] == [value.hex() for value in values]
