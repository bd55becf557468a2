"""Detection of thousands separators."""

import numpy as np
import pytest

COUNTS = np.arange(1, 2400, 37)  # 1, and 1.000, are among them


def write_table(cells, format_u=lambda row: row % 3):
    return "u;y\n" + "".join(f"{format_u(row)};{cell}\n" for row, cell in enumerate(cells))


def group_digits(count, mark="."):
    return f"{count:,}".replace(",", mark)


@pytest.mark.parametrize("mark", ".,")
def test_three_digits_after_a_mark_among_integers_are_thousands(mark, read):
    cells = [group_digits(count, mark) for count in COUNTS]
    log = read(write_table(cells, lambda row: group_digits(5001 + row, mark)))
    assert log["y"].tolist() == COUNTS.tolist()
    assert log["u"][0] == 5001  # it never falls below 1000, and follows the other column
    assert "--decimal" in log.notes[0]


def test_a_column_of_decimals_keeps_its_point_beside_one_of_thousands(read):
    log = read(write_table(map(group_digits, COUNTS), lambda row: f"{row / 8:.3f}"))
    assert (log["y"].tolist(), log["u"][9]) == (COUNTS.tolist(), 1.125)


def test_the_decimal_option_overrides_detection(read):
    assert read(write_table(map(group_digits, COUNTS)), decimal="point")["y"][28] == 1.037


def test_a_mark_that_two_levels_leave_ambiguous_is_noted(read):
    log = read(write_table(["800"] * 10 + ["1.200"] * 10))
    assert log["y"][-1] == 1.2
    assert "may be 1200" in log.notes[0]


@pytest.mark.parametrize(
    "cells",
    [
        [f"{value:.3f}" for value in np.linspace(1, 999, 500)],
        [f"{value:g}" for value in np.arange(1, 300, 0.125)],
        ["23.125", "-127", "23.250", "23.375"] * 5,
    ],
    ids=["padded", "shortest", "error code"],
)
def test_decimals_are_not_mistaken_for_thousands(cells, read):
    log = read(write_table(cells))
    assert (log["y"].tolist(), log.notes) == (list(map(float, cells)), ())
