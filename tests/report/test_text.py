"""Tables for a terminal."""

import pytest

from sysid2c.report.text import format_table


def test_text_is_aligned_left_and_numbers_right():
    rows = [("term", "", "ERR"), ("y[k-1]", "", "0.5"), ("1", "fixed", "0.0125")]
    assert format_table(rows, text_columns=2) == [
        "term" + " " * 14 + "ERR",
        "y[k-1]" + " " * 12 + "0.5",
        "1       fixed  0.0125",
    ]


@pytest.mark.parametrize("name", ["[bold]u[/bold]", "[/k]", ":smile:", "a word " * 60 + "end"])
def test_a_name_is_printed_literally_in_any_terminal(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert format_table([(name, "1")]) == [f"{name}  1"]


def test_control_and_wide_characters_keep_the_rows_aligned():
    rows = [("a\nb", "1"), ("\x1b[2J", "2"), ("温度", "3")]
    assert format_table(rows) == ["a b   1", " [2J  2", "温度  3"]


def test_a_long_table_keeps_every_row():
    lines = format_table([(f"u[k-{lag}]", str(lag)) for lag in range(4096)])
    assert [line.split() for line in lines] == [[f"u[k-{lag}]", str(lag)] for lag in range(4096)]
