"""A directory that an earlier release emitted can still be verified, traced and replaced.

`previous_release/` is the unedited output of the last release with model format 4, for a
decimating NLMS model, with `--optimize size --selftest --tracer --package cmake`.
"""

import json
import shutil
import zlib
from pathlib import Path

import pytest

import sysid2c
from support.compilers import WARNINGS, replace_in_file, run_command

BOARD_PROGRAM = """
#include <stdio.h>
#include "plant.trace.h"

static void put(char c) { putchar(c); }

int main(void)
{
    static plant_t m;
    static plant_trace_t trace;

    plant_trace_init(&trace, &m, put);
    for (int k = 0; k < 30; k++) {
        const float u[] = {(float)(k % 7) / 8};
        plant_trace_update(&trace, &m, u, (float)(k % 5) / 8);
    }
    return 0;
}
"""


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(Path(__file__).with_name("previous_release"), tmp_path / "plant")


def read_format_version(directory):
    return json.loads((directory / "plant.json").read_text())["version"]


def test_the_old_c_is_bit_exact_at_its_optimization_level(directory):
    (verdict,) = sysid2c.verify_c(directory)
    assert verdict, str(verdict)
    assert verdict.flags == "-Os"


def test_a_difference_in_the_old_decimator_state_is_detected(directory):
    replace_in_file(directory / "plant.c", "d->started = 1u;", "d->started = 2u;")
    assert sysid2c.verify_c(directory)[0].difference.field == "started"


def test_a_trace_from_the_old_firmware_is_accepted(directory, tmp_path):
    (tmp_path / "board.c").write_text(BOARD_PROGRAM)
    sources = ["board.c", directory / "plant.c"]
    run_command("gcc", *WARNINGS, "-I", directory, *sources, "-o", "board", cwd=tmp_path)
    (tmp_path / "capture.txt").write_text(run_command(tmp_path / "board"))
    (verdict,) = sysid2c.verify_c(directory, trace=tmp_path / "capture.txt")
    assert (verdict.identical, verdict.samples) == (True, 30)


def test_the_old_files_are_out_of_date_under_their_own_options(directory):
    stale_files = sysid2c.stale_c(directory / "plant.json", directory)
    reasons = {file.path.name: file.reason for file in stale_files}
    assert reasons["plant.c"].startswith("is out of date")
    assert not [reason for reason in reasons.values() if "edited" in reason]


def test_emitting_again_migrates_without_force_and_keeps_the_report(directory):
    model_file, report = directory / "plant.json", directory / "plant.html"
    sysid2c.write_report(model_file, None, report)
    assert read_format_version(directory) == 4
    sysid2c.emit_c(model_file, directory)
    assert read_format_version(directory) > 4
    assert report.is_file()
    assert "sysid2c:file" in (directory / "CMakeLists.txt").read_text()
    assert not sysid2c.stale_c(model_file, directory)
    assert sysid2c.verify_c(directory)


def test_another_model_replaces_the_old_files_and_the_report_without_force(directory, model):
    sysid2c.write_report(directory / "plant.json", None, directory / "plant.html")
    sysid2c.emit_c(model, directory)
    assert not (directory / "plant.html").exists()
    assert not sysid2c.stale_c(model, directory)


@pytest.mark.parametrize(("coefficient_change", "is_accepted"), [(0, True), (0.125, False)])
def test_a_refit_accepts_the_old_states_only_if_it_is_identical(
    coefficient_change, is_accepted, directory, tmp_path
):
    old_fingerprint = zlib.crc32((directory / "plant.json").read_bytes())
    sysid2c.load(directory / "plant.json").save(refit := tmp_path / "refit.json")
    document = json.loads(refit.read_text())
    del document["model"]["legacy_fingerprints"]  # a new fit has none
    document["model"]["outputs"][0]["terms"][0]["coefficient"] += coefficient_change
    refit.write_text(json.dumps(document))

    source = sysid2c.emit_c(refit, directory)

    assert (f"0x{old_fingerprint:08X}" in source.read_text()) == is_accepted
    assert not sysid2c.stale_c(refit, directory)


@pytest.mark.parametrize("file", ["plant.c", "plant.json"])
def test_a_hand_edit_of_an_old_file_is_still_protected(file, directory, model):
    replace_in_file(directory / file, "\n", "\n\n")
    with pytest.raises(sysid2c.ModelError, match=f"{file} was edited by hand"):
        sysid2c.emit_c(model, directory)
