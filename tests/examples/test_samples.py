"""The samples of generated C. `python examples/emit_samples.py` brings them up to date."""

from pathlib import Path

import pytest

import sysid2c
from support.compilers import WARNINGS, run_command

DIRECTORY = Path(__file__).parents[2] / "examples/generated"
NAMES = sorted(file.stem for file in DIRECTORY.glob("*.json"))


@pytest.mark.parametrize("name", NAMES)
def test_a_sample_is_what_emit_writes_now(name):
    stale = sysid2c.stale_c(DIRECTORY / f"{name}.json", DIRECTORY, name)
    assert not stale, "Run python examples/emit_samples.py, and read the diff."


def test_the_samples_compile_with_their_shared_headers():
    sources = sorted(DIRECTORY.glob("*.c"))
    assert [source.stem for source in sources] == NAMES
    run_command("gcc", "-std=c99", *WARNINGS, "-fsyntax-only", *sources)
