"""The building blocks of the templates: loops, symbols, macro names and the template loader."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysid2c.c_code.writer import CodeWriter
from sysid2c.emit.rendering import render_template
from sysid2c.emit.text import make_macro_names, make_term_macro_names


def format_assignment(index):
    return f"        a[{index * 3 + 1}] = b[{index}];\n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"stop": 2, "start": 2}, ""),
        ({"stop": 3, "start": 2}, "    a[7] = b[2];\n"),
        ({"stop": 3, "start": 2, "descending": True}, "    a[7] = b[2];\n"),
        ({"stop": 4, "step": 4}, "    a[1] = b[0];\n"),
    ],
)
def test_a_loop_of_at_most_one_iteration_is_written_without_a_loop(options, expected):
    assert CodeWriter("m", "float32").loop(caller=format_assignment, **options) == expected


@pytest.mark.parametrize(
    ("options", "clauses"),
    [
        ({"stop": 4, "start": 2}, "i = 2u; i < 4u; i++"),
        ({"stop": 4, "start": 1, "descending": True}, "i = 3u; i > 0u; i--"),
        ({"stop": 5, "step": 4}, "i = 0u; i < 5u; i += 4u"),
    ],
)
def test_a_longer_loop_is_a_for_statement(options, clauses):
    expected = f"    for (unsigned {clauses}) {{\n        a[(i * 3u) + 1u] = b[i];\n    }}\n"
    assert CodeWriter("m", "float32").loop(caller=format_assignment, **options) == expected


def test_only_printed_constants_are_defined_and_their_names_are_distinct():
    c = CodeWriter("m", "float32")
    first, _, third = (c.define_macro("limit", value, "") for value in (-1, 2, 3))
    assert f"{first}" != f"{third}"
    assert [macro.value for macro in c.get_used_macros()] == ["(-1.0f)", "3.0f"]


def name_terms(texts, signals=("u", "y")):
    macros = dict(zip(signals, make_macro_names(signals), strict=True))
    return make_term_macro_names([("", text) for text in texts], macros)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1", "CONSTANT"),
        ("u[k]", "U_K"),
        ("y[k-12]^2*u[k-1]", "Y_K12_POW_2_TIMES_U_K1"),
        ("(y[k-1]-300.25)*(u[k]+1e-05)", "Y_K1_TIMES_U_K"),
        ("sign(y[k-1]-y[k-2])", "SIGN_Y_K1_MINUS_Y_K2"),
        ("e[k-2]", "E_K2"),
        ("time constant", "TIME_CONSTANT"),
    ],
)
def test_a_term_names_its_macro(text, expected):
    assert name_terms([text]) == [expected]


def test_terms_that_differ_only_in_an_offset_keep_their_macros_when_reordered():
    texts = ["abs(u[k]-1)", "abs(u[k]-2)"]
    names = name_terms(texts)
    assert names[0] != names[1]
    assert name_terms(texts[::-1]) == names[::-1]


def test_columns_that_differ_only_in_case_never_share_a_macro():
    assert name_terms(["x[k]"], ["x", "X"]) != name_terms(["X[k]"], ["x", "X"])


def test_each_of_4096_taps_has_its_lag_in_its_macro():
    lags = range(1, 4097)
    assert name_terms([f"u[k-{lag}]" for lag in lags]) == [f"U_K{lag}" for lag in lags]


@given(st.lists(st.text(max_size=90), min_size=1, max_size=4, unique=True))
def test_any_column_names_give_distinct_identifiers(signals):
    texts = [f"{a}[k-1]*{b}[k]" for a in signals for b in signals]
    names = name_terms(texts, signals)
    assert len(set(names)) == len(texts)
    assert all(re.fullmatch(r"[A-Z0-9_]{1,80}", name) for name in names)


def test_an_external_template_includes_its_neighbor_and_is_reloaded_after_an_edit(tmp_path):
    (tmp_path / "main.j2").write_text('{% include "./value.j2" %};')
    for value, expected in (("0.5", "0.5f;"), ("2", "2.0f;")):
        (tmp_path / "value.j2").write_text(f"{{{{ {value} | real }}}}")
        assert render_template(tmp_path / "main.j2", "float32", {}) == expected


def test_no_template_line_is_over_120_characters(root):
    paths = [*root.glob("templates/**/*.j2"), *root.glob("runtime_c/*.h*")]
    long_lines = [
        f"{path.relative_to(root)}:{number}"
        for path in paths
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        if len(line) > 120
    ]
    assert len(paths) > 50
    assert not long_lines
