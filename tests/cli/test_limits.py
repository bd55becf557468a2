"""A request that exceeds a limit is rejected quickly, in little memory, and names the limit."""

import subprocess
import sys

import numpy as np
import pytest

resource = pytest.importorskip("resource")

SCRIPT = """
import sys
from sysid2c.cli import run_command_line
for line in sys.stdin:
    assert run_command_line(["fit", *line.split(), "--output", "y", "--to", "m.json"]) == 2, line
"""
CAUSE_BY_ARGUMENTS = {
    "log.csv --lags 4097": "to 4096",
    "log.csv --degree 17": "to 16",
    "log.csv --lags 4000 --degree 16": "the limit is 50000",
    "log.csv --lags 4000": "No row",
    "log.csv --lags 60 --degree 2 --terms all": "the limit is 4096",
    "log.csv --terms 5000": "to 4096",
    "log.csv --taps 999999999999": "to 4096",
    "log.csv --term u[k-99999999999999999999]": "Cannot read",
    "log.csv --term u[k]^999999": "out of range",
    f"log.csv --term {'(' * 100_000}": "characters",
    "log.csv --model gmdh --beam 1000000": "to 100",
    "log.csv --model pcr --input-lags 0:900": "256",
    "wide.csv": "inputs, and the limit is",
    "wider.csv": "columns",
}


def limit_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def test_every_limit_is_reported_within_two_gigabytes_and_one_cpu_minute(tmp_path):
    rng = np.random.default_rng(0)
    for name, rows, columns in (("log", 2000, 2), ("wide", 500, 600), ("wider", 3, 20_000)):
        header = ",".join(["y", "u", *(f"u{i}" for i in range(2, columns))])
        table = rng.normal(size=(rows, columns))
        np.savetxt(tmp_path / f"{name}.csv", table, "%.3f", ",", header=header, comments="")
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        input="\n".join(CAUSE_BY_ARGUMENTS),
        capture_output=True,
        text=True,
        cwd=tmp_path,
        preexec_fn=limit_resources,
    )
    errors = [line for line in process.stderr.splitlines() if line.startswith("Error: ")]
    assert process.returncode == 0, process.stderr[-2000:]
    for error, cause in zip(errors, CAUSE_BY_ARGUMENTS.values(), strict=True):
        assert cause in error
    assert not (tmp_path / "m.json").exists()
