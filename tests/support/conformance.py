"""The checks that a model of any family, estimator, precision and output count must pass."""

import json
import re
import tempfile
from typing import NamedTuple

import numpy as np

import sysid2c
from support.compilers import WARNINGS, require_program, run_command
from sysid2c.families import build_plan, build_runner
from sysid2c.model.calls import Call
from sysid2c.verify.comparison import compare_with_reference
from sysid2c.verify.compilers import Compiler
from sysid2c.verify.harness import HarnessLayout, build_reference_device, render_harness
from sysid2c.verify.host import open_host_device
from sysid2c.verify.test_vectors import generate_test_vectors

# The primitives, whose edge cases do not depend on a model.
ARITHMETIC_HEADERS = ("sysid2c_ieee754.h", "sysid2c_q_format.h", "sysid2c_sqrt.h")

# Lines of the shared helpers that an argument selects, which is a constant of each model: whether
# it has coefficient units, a cap on the covariance, or a holdoff after an invalid output.
MODEL_DEPENDENT_LINES = re.compile(
    r"units != SYSID|/ units\[i\]|diagonal_cap == SYSID|\(updated_d, carry->inverse_forgetting\)"
    r"|uncapped_diagonal|remaining = output_holdoff"
)


class LineCoverage(NamedTuple):
    """An executable line of generated C."""

    text: str
    is_covered: bool


def check_conformance(model, log, chips=("cortex-m4",)):
    """Run every check on `model`, which was fitted on `log`, on the host and on `chips`."""
    check_results_are_finite(model)
    check_uncompiled_reference(model)
    for cc, optimize, level in (("gcc", "speed", "-O2"), ("clang", "size", "-Os")):
        check_on_host(model, log, cc, [level], optimize)
    for chip in chips:
        check_on_chip(model, log, chip, None)


def check_bit_exact(source, log=None, **options):
    """Assert that no bit of the emitted `source` differs from the reference. Return the verdict."""
    (verdict,) = sysid2c.verify_c(source, log, **options)
    assert verdict, str(verdict)
    return verdict


def check_on_host(model, log, cc, flag_sets, optimize="speed"):
    """Assert that the C has no warning as C99 or C++, and is bit-exact with all `flag_sets`."""
    with tempfile.TemporaryDirectory() as directory:
        source = sysid2c.emit_c(model, directory, "plant", optimize=optimize, selftest=True)
        run_command(cc, "-std=c99", "-O2", *WARNINGS, "-c", source, cwd=directory)
        run_command(cc, "-xc++", *WARNINGS, "-c", source, cwd=directory)
        for flags in flag_sets:
            check_bit_exact(source, log, cc=cc, cflags=flags)


def check_on_chip(model, log, chip, cc, optimize="speed"):
    """Assert that the C has no warning and is bit-exact on the emulated `chip`."""
    with tempfile.TemporaryDirectory() as directory:
        source = sysid2c.emit_c(model, directory, "plant", optimize=optimize, selftest=True)
        flags = " ".join(["-O2" if optimize == "speed" else "-Os", "-std=c99", *WARNINGS])
        check_bit_exact(source, log, targets=chip, cc=cc, cflags=flags)


def check_results_are_finite(model):
    """Assert that predictions and state stay finite on every synthetic test vector."""
    plan = build_plan(model.spec)
    reference = build_reference_device(plan)
    for name, rows in generate_test_vectors(plan):
        results = reference(rows)[1][rows[:, 0] <= Call.UPDATE]
        assert np.isfinite(results).all(), name


@np.errstate(all="ignore")
def check_uncompiled_reference(model):
    """Assert that the reference gives the same bits as plain Python as it does under Numba."""
    plan = build_plan(model.spec)
    runner = build_runner(plan, uses_c_units=True)
    runner.entries = runner.entries._replace(run_calls=runner.entries.run_calls.py_func)
    device = build_reference_device(plan, runner)
    sample_count, difference = compare_with_reference(plan, device, generate_test_vectors(plan))
    assert difference is None, str(difference)
    assert sample_count > 1000


def measure_coverage(model, directory, with_branches=True):
    """Run the synthetic test vectors under gcov, and return each executable line of the model.

    That includes the helper functions that it calls in the runtime headers. With `with_branches`,
    a line is covered only if each of its branches was taken.
    """
    plan = build_plan(model.spec)
    source = sysid2c.emit_c(model, directory, "plant", optimize="size")
    harness = directory / "harness.c"
    harness.write_text(render_harness(plan, "plant"))
    compiler, flags = Compiler((require_program("gcc"),)), ["-O0", "--coverage"]
    with open_host_device(
        HarnessLayout(plan), [source, harness], compiler, flags, directory
    ) as run:
        assert compare_with_reference(plan, run, generate_test_vectors(plan))[1] is None
    (counts,) = directory.glob("*plant.gcda")
    report = run_command("gcov", "-b", "--json-format", "--stdout", counts, cwd=directory)
    lines = []
    for file in json.loads(report)["files"]:
        path = directory / file["file"]
        if path.name in ARITHMETIC_HEADERS:
            continue
        texts = path.read_text().splitlines()
        called = {function["name"] for function in file["functions"] if function["execution_count"]}
        for line in file["lines"]:
            if path != source and line.get("function_name") not in called:
                continue
            is_covered = all(item["count"] for item in [line, *line["branches"] * with_branches])
            lines.append(LineCoverage(texts[line["line_number"] - 1].strip(), is_covered))
    return lines


def find_uncovered_lines(lines):
    """Return the texts among `lines` that are never covered.

    Lines that differ only in numeric literals, or in the signal of a macro, count as one.
    """

    def normalize_line(line):
        text = re.sub(r"(?i)_out_[a-z](?=_)|(?<=_FITTED_M..)_[A-Z]\b", "", line.text)
        return re.sub(r"-?\d[\w.+-]*", "N", text)

    assert len(lines) > 150
    covered = {normalize_line(line) for line in lines if line.is_covered}
    uncovered = set(map(normalize_line, lines)) - covered
    return {text for text in uncovered if not MODEL_DEPENDENT_LINES.search(text)}
