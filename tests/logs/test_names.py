"""Matching of column names."""

import pytest

from sysid2c.common.names import find_matching_names

NAMES = ["Time (s)", "Motor Speed [rpm]", "T", "t", "flow (l/s)", "flow (gpm)", "pwm"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("t", ["t"]),
        ("TIME", ["Time (s)"]),
        ("time[s]", ["Time (s)"]),
        ("motor_speed", ["Motor Speed [rpm]"]),
        ("pwm (%)", ["pwm"]),
        ("flow(GPM)", ["flow (gpm)"]),
        ("flow", ["flow (l/s)", "flow (gpm)"]),
        ("motor speed (rad/s)", []),
        ("7", ["pwm"]),
        ("#1", ["Time (s)"]),
        ("0", []),
        ("8", []),
    ],
)
def test_matching_ignores_case_spaces_and_unit(name, expected):
    assert find_matching_names(name, NAMES) == expected


def test_a_position_needs_a_hash_prefix_among_numeric_names():
    matches = [find_matching_names(name, ["x", "1", "2"]) for name in ("2", "3", "#2")]
    assert matches == [["2"], [], ["1"]]
