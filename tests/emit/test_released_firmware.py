"""New C beside the saved states and the generated C of earlier releases."""

import base64
import json
import shutil
from pathlib import Path

import pytest

import sysid2c
from support.compilers import WARNINGS, run_command
from support.rotation import select_every_nth

TESTS = Path(__file__).parents[1]
HEADER_BYTES = 8  # the fingerprint and the checksum
# Loads a saved state from erased flash, with one bit flipped and then intact, and saves it again.
LOADER = """
#include <stdio.h>
#include <string.h>
#include "m.h"

int main(void)
{
    static m_t m;
    static m_saved_t saved;
    unsigned char *first_state_byte = (unsigned char *)saved.state;

    memset(&saved, 0xFF, sizeof saved);
    memset(&m, 0xFF, sizeof m);
    if (fread(&saved, 1, sizeof saved, fopen("old", "rb")) == 0) {
        return 1;
    }
    *first_state_byte ^= 1;
    printf("%d ", m_load(&m, &saved));
    *first_state_byte ^= 1;
    printf("%d ", m_load(&m, &saved));
    m_save(&m, &saved);
    return fwrite(&saved, sizeof saved, 1, fopen("new", "wb")) != 1;
}
"""


def list_recordings(version, stride):
    """Return the recordings of a format `version`. Every `stride`-th one runs by default."""
    lines = (TESTS / f"model/released/version{version}.jsonl").read_text().splitlines()
    recordings = [json.loads(line) for line in lines]
    return select_every_nth([(f"{version} {r['name']}", r) for r in recordings], stride)


@pytest.mark.parametrize(
    ("label", "recording"),
    [*list_recordings(1, 1), *(case for v in (2, 3, 4) for case in list_recordings(v, 5))],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_new_c_loads_a_state_that_a_release_saved(label, recording, tmp_path):
    model_file = TESTS / "model/saved" / recording["name"]
    if "document" in recording:
        model_file = tmp_path / "recorded.json"
        model_file.write_text(json.dumps(recording["document"]))
    model, old = sysid2c.load(model_file), base64.b64decode(recording["saved"])
    (tmp_path / "old").write_bytes(old)
    (tmp_path / "main.c").write_text(LOADER)
    source = sysid2c.emit_c(model, tmp_path, "m")
    run_command("gcc", "-std=c99", *WARNINGS, "main.c", source, "-o", "main", cwd=tmp_path)

    assert run_command(tmp_path / "main", cwd=tmp_path).split() == ["2", "0"]

    online = model.start()
    online.load(old)
    expected = online.save()
    assert (tmp_path / "new").read_bytes()[: len(expected)] == expected, label
    if len(old) == len(expected):  # otherwise, it is the shorter layout of version 1
        assert expected[HEADER_BYTES:] == old[HEADER_BYTES:]


@pytest.mark.parametrize("precision", ["float32", "q15"])
def test_a_model_of_the_previous_release_compiles_beside_a_new_one(precision, root, tmp_path):
    directory = shutil.copytree(
        TESTS / "verify/previous_release",
        tmp_path / "c",
        ignore=shutil.ignore_patterns("CMake*", "examples"),
    )
    before = {path: path.read_bytes() for path in directory.iterdir()}
    example = "narx_rls" if precision == "float32" else "fir_q15"
    sysid2c.emit_c(root / f"examples/generated/{example}.json", directory, "new")

    assert before == {path: path.read_bytes() for path in before}
    for first, second in (("plant", "new"), ("new", "plant")):
        (directory / "both.c").write_text(f'#include "{first}.c"\n#include "{second}.c"\n')
        run_command("gcc", "-std=c99", "-O2", *WARNINGS, "-c", "both.c", cwd=directory)
