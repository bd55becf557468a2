"""Notes, and the kinds by which logic identifies them."""

import numpy as np
import pytest

from sysid2c.logs.sources import to_log
from sysid2c.logs.text.skipped_lines import IRREGULAR_LINES
from sysid2c.logs.timing.resampling import resample_uniformly

ROWS = "".join(f"{k % 5},{k % 7}\n" for k in range(30))


def test_a_note_of_one_kind_is_added_once_even_after_resampling():
    times = np.cumsum(np.random.default_rng(0).uniform(0.2, 1.8, 100))
    log = to_log({"time": times, "y": np.sin(times)}).with_note_once("gaps", "First.")
    assert log.with_note_once("gaps", "Second.").notes == ("First.",)
    assert log.with_note_once("other", "Second.").notes == ("First.", "Second.")

    resampled = resample_uniformly(log)
    assert resampled is not log
    assert resampled.with_note_once("gaps", "Second.").notes == resampled.notes


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"u,y\n{ROWS}", False),
        (f"line,line\n{ROWS}", False),  # the note on the duplicate name contains "line"
        (f"u,y\n{ROWS}# paused\n{ROWS}", True),
        (f"u,y\n{ROWS}3\n{ROWS}", True),
        (f"u,y (\u00b0C)\n{ROWS}".encode("cp1252"), True),
    ],
    ids=["plain", "column named line", "skipped", "short", "undecodable"],
)
def test_irregular_lines_are_recorded_independently_of_note_text(content, expected, read):
    assert (IRREGULAR_LINES in read(content).note_kinds) == expected
