"""Comparing a trace that compiled C printed with the reference, including serial line faults."""

import binascii
import json
import re
import struct

import jinja2
import numpy as np
import pytest

import sysid2c
from support.compilers import WARNINGS, run_command
from support.plants import KNOWN_TERMS, simulate_known_model, simulate_sensors
from sysid2c import cli

SAMPLES = 40
TYPES = {"float32": "float", "float64": "double", "q15": "int16_t", "q31": "int32_t"}
BOARD = jinja2.Template("""
#include <math.h>
#include <stdio.h>
#include "plant.trace.h"

static void put(char c) { putchar(c); }

/* -1/4, -3/16, ... of full scale, and in floating point a NaN periodically. */
static {{ real }} read_sensor(int k)
{
{% if fixed %}
    return ({{ real }})((k % 9 - 4) * ({{ real[:-2] | upper }}_MAX / 16 + 1));
{% else %}
    return k % 31 == 30 ? ({{ real }})NAN : ({{ real }})(k % 9 - 4) / 16;
{% endif %}
}

int main(void)
{
    static plant_t m;
    static plant_trace_t trace;
    {{ real }} u[PLANT_N_INPUTS], y[2];

    plant_trace_init(&trace, &m, put);
    for (int k = 0; k < {{ samples }}; k++) {
        for (int i = 0; i < PLANT_N_INPUTS; i++) u[i] = read_sensor(k * (i + 1));
        y[0] = read_sensor(2 * k + 1);
        y[1] = read_sensor(4 * k);
        {{ body }}
    }
    return 0;
}
""")
UPDATE = "plant_trace_update(&trace, &m, u, y[0]);"
EVERY_CALL = """
    plant_trace_predict(&trace, &m, u OUT);
    if (k % 13 == 11) plant_trace_simulate(&trace, &m, u OUT);
    else if (k % 13 == 12) plant_trace_observe(&trace, &m, u, Y OUT);
    else plant_trace_update(&trace, &m, u, Y OUT);
    if (k == 20) plant_trace_clear_history(&trace, &m);
    if (k == 33) plant_trace_restore_coefficients(&trace, &m);
"""


def run_board(directory, precision, body, compiler="gcc"):
    """Compile and run a program whose loop has `body`, and return the lines that it prints."""
    values = {"real": TYPES[precision], "fixed": precision[0] == "q", "samples": SAMPLES}
    (directory / "board.c").write_text(BOARD.render(values, body=body))
    standard = "-std=c++11" if "++" in compiler else "-std=c99"
    run_command(compiler, standard, *WARNINGS, "board.c", "plant.c", "-o", "board", cwd=directory)
    return run_command(directory / "board").splitlines()


def verify_lines(directory, lines, ending="\r\n", encoding="latin-1"):
    capture = directory / "capture.txt"
    capture.write_bytes(ending.join(lines).encode(encoding))
    (verdict,) = sysid2c.verify_c(directory, trace=capture)
    return verdict


def alter_word(line, index, change):
    """Return `line` with the function `change` applied to the word `index`, and a valid CRC."""
    words = line.partition("*")[0].split()
    words[index] = f"{change(int(words[index], 16)):0{len(words[index])}x}"
    text = " ".join(words) + "*"
    return f"{text}{binascii.crc_hqx(text.encode(), 0xFFFF):04x}"


@pytest.fixture(scope="module")
def traced(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("traced")
    sysid2c.emit_c(model, directory, "plant", tracer=True)
    return directory, run_board(directory, "float32", UPDATE)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize(
    ("precision", "quarter"),
    [
        ("float32", struct.pack(">f", -0.25)),
        ("float64", struct.pack(">d", -0.25)),
        ("q15", struct.pack(">h", -(2**13))),
        ("q31", struct.pack(">i", -(2**29))),
    ],
    ids=TYPES,
)
def test_every_call_is_traced_exactly(tmp_path, precision, quarter, outputs):
    log = simulate_known_model(0)
    log["z"] = np.roll(log["y"], 1) / 2 + simulate_known_model(1)["u"] / 100
    names, terms, y, out = "y", list(KNOWN_TERMS), "y[0]", ""
    if outputs == 2:  # the predictions overwrite y, as the header allows
        names, terms, y, out = ["y", "z"], ["y=u[k-2]", "y=y[k-1]", "z=y[k-1]"], "y", ", y"
    adapt = "nlms" if precision[0] == "q" else "rls"
    options = {"terms": terms, "precision": precision, "adapt": adapt, "validate": False}
    sysid2c.emit_c(sysid2c.fit(log, names, ["u"], **options), tmp_path, "plant", tracer=True)
    body = EVERY_CALL.replace(" OUT", out).replace("Y", y)
    lines = run_board(tmp_path, precision, body, "g++" if precision == "float64" else "gcc")

    assert lines[1].startswith(f"@plant 00000001 predict {quarter.hex()} ")
    verdict = verify_lines(tmp_path, lines)
    assert (verdict.identical, verdict.samples, verdict.skipped_lines) == (True, SAMPLES, 0)

    lines[8] = alter_word(lines[8], -3, lambda bits: bits ^ 1)  # init, then two lines to a sample
    difference = verify_lines(tmp_path, lines).difference
    assert (difference.sample, difference.call) == (3, "update")
    assert difference.field == "the prediction" + " for z" * (outputs == 2)
    assert "line 9" in difference.signal


def test_a_soft_sensor_is_traced_without_labels_too(tmp_path):
    model = sysid2c.fit(simulate_sensors(0, 200), "y", ["x0", "x3"], model="pcr", components=1)
    sysid2c.emit_c(model, tmp_path, "plant", tracer=True)
    body = f"if (k % 2) plant_trace_update_inputs(&trace, &m, u); else {UPDATE}"
    verdict = verify_lines(tmp_path, run_board(tmp_path, "float32", body))
    assert (verdict.identical, verdict.samples) == (True, SAMPLES)


def test_diverging_firmware_is_detected_at_the_first_differing_sample(model, tmp_path):
    sysid2c.emit_c(model, tmp_path, "plant", tracer=True)
    perturbation = "if (k == 17) m.theta[0] *= 1.0000002f;\n        "
    difference = verify_lines(
        tmp_path, run_board(tmp_path, "float32", perturbation + UPDATE)
    ).difference
    assert difference.sample == 17
    assert "built from the current model file" in str(difference)


@pytest.mark.parametrize(("index", "field"), [(-2, "the status"), (-1, "the state's checksum")])
def test_the_status_and_the_state_checksum_are_compared(traced, index, field):
    directory, lines = traced
    difference = verify_lines(
        directory, [*lines[:6], alter_word(lines[6], index, lambda v: v ^ 4)]
    ).difference
    assert (difference.sample, difference.field) == (5, field)


@pytest.mark.parametrize(
    ("ending", "encoding"), [("\n", "latin-1"), ("\r", "latin-1"), ("\r\n", "utf-16")]
)
def test_other_output_resets_and_truncated_lines_are_tolerated(traced, ending, encoding):
    directory, lines = traced
    capture = [
        "\xff\xfe\0" + lines[7][20:],
        lines[8],
        "\x1b[32m*** Booting ***\x1b[0m mail@plant 3",
        *(f"12:00:{k:02}.000 -> {line}{ending}battery ok" for k, line in enumerate(lines[:11])),
        lines[11][:30] + lines[0],
        *lines[1:-1],
        lines[-1][:-1],
    ]
    verdict = verify_lines(directory, capture, ending, encoding)
    assert (verdict.identical, verdict.samples, verdict.skipped_lines) == (True, 10 + 39, 3)
    assert "skipped" in str(verdict)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda lines: [], "no line that starts with '@plant '"),
        (lambda lines: ["Booting", "0.25,1.5"], "no line that starts"),
        (lambda lines: lines[:1], "no sample"),
        (lambda lines: [lines[0], lines[1][:-3]], "no sample"),
        (lambda lines: lines[1:], "does not start at init"),
        (lambda lines: lines[:5] + lines[8:], "3 lines were lost before line 6"),
        (lambda lines: lines[:5] + lines[4:], "call 4 after call 4"),
        (lambda lines: lines + lines[1:], "call 1 after call 40"),
        (lambda lines: [*lines[:5], lines[5].replace("update 0", "update 1"), *lines[6:]], "6 is"),
        (lambda lines: lines[:5] + [line[:40] for line in lines[5:]], "line 6 is damaged"),
    ],
)
def test_an_incomplete_trace_never_passes(traced, corrupt, message):
    directory, lines = traced
    with pytest.raises(sysid2c.CheckError, match=re.escape(message)):
        verify_lines(directory, corrupt(lines))


def test_a_difference_before_a_lost_line_is_reported(traced):
    directory, lines = traced
    altered_line = alter_word(lines[3], -3, lambda bits: bits ^ 1)
    assert verify_lines(directory, [*lines[:3], altered_line, *lines[9:]]).difference.sample == 2


def test_firmware_of_another_model_is_detected_by_its_fingerprint(traced):
    directory, lines = traced
    verdict = verify_lines(directory, [alter_word(lines[0], 3, lambda bits: bits ^ 1), *lines[1:]])
    assert not verdict
    assert "another model" in str(verdict)


def test_an_empty_list_or_a_missing_capture_is_rejected(traced):
    for trace, message in (([], "empty"), (traced[0] / "absent.txt", "Cannot read")):
        with pytest.raises(sysid2c.ModelError, match=message):
            sysid2c.verify_c(traced[0], trace=trace)


def test_the_command_needs_no_compiler_and_gives_each_status(traced, monkeypatch, capsys):
    directory, lines = traced
    monkeypatch.setenv("CC", "no-such-compiler")

    def run_verify(lines, *extra_arguments):
        (directory / "t.txt").write_text("\n".join(lines))
        return cli.run_command_line(
            ["verify", str(directory), "--trace", str(directory / "t.txt"), *extra_arguments]
        )

    assert run_verify(lines, "--json") == 0
    (summary,) = json.loads(capsys.readouterr().out)
    assert (summary["target"], summary["identical"], summary["samples"]) == ("board", True, SAMPLES)
    assert run_verify([lines[0], alter_word(lines[1], -3, lambda bits: bits ^ 1)]) == 1
    assert run_verify([]) == 3
    assert run_verify(lines, "--target", "host") == 3
