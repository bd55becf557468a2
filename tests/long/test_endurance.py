"""Each recursive estimator, as C, through a hundred million samples with every kind of fault."""

import os
from pathlib import Path

import numpy as np
import pytest

import sysid2c
from support.compilers import run_command
from support.structures import FAMILY_VARIANTS
from sysid2c.estimators import list_adapt_choices

pytestmark = pytest.mark.long

SAMPLE_COUNT = int(os.environ.get("SYSID2C_ENDURANCE", 100_000_000))
PROGRAM = Path(__file__).with_name("endurance.c")
FAULTS = ["none", "rest", "drift", "dropouts", "stuck", "spikes", "NaN", "infinities"]
C_TYPES = {"float32": "float", "q15": "int16_t", "q31": "int32_t"}
TERMS = {"terms": ["y[k-1]", "y[k-2]", "a[k-1]", "1"]}
MODELS = {
    **{name: TERMS | {"adapt": name} for name in ("auto", *list_adapt_choices())},
    "output error": TERMS | {"adapt": sysid2c.RLS(output_error=True)},
    "gain": TERMS | {"adapt": sysid2c.RLS(only="gain,offset", output_error=True)},
    "filter": {"taps": 24, "inputs": ["a"], "adapt": "nlms"},
    **{name: TERMS | {"precision": name} for name in ("q15", "q31")},
    **FAMILY_VARIANTS,
}


@pytest.mark.parametrize("name", MODELS)
def test_the_state_stays_finite_and_recovers(name, tmp_path):
    run_command("gcc", "-O2", PROGRAM, "-lm", "-o", tmp_path / "log")
    (tmp_path / "log.csv").write_text(run_command(tmp_path / "log"))
    options = MODELS[name] | ({"inputs": list("abc")} if name == "pca" else {"output": "y"})
    model = sysid2c.fit(tmp_path / "log.csv", **options)
    source = sysid2c.emit_c(model, tmp_path, "model")
    defines = (
        "-DMODEL",
        f"-DREAL={C_TYPES[model.spec.precision]}",
        f"-DIS_MONITOR={name == 'pca':d}",
    )
    run_command(
        "gcc",
        "-O2",
        *defines,
        f"-I{tmp_path}",
        PROGRAM,
        source,
        "-lm",
        "-o",
        tmp_path / "endurance",
    )

    faults, errors = np.loadtxt(run_command(tmp_path / "endurance", SAMPLE_COUNT).splitlines()).T
    worst_ratios = {fault: errors[faults == i].max() / errors[0] for i, fault in enumerate(FAULTS)}
    print(name, {fault: round(float(ratio), 2) for fault, ratio in worst_ratios.items()})
    assert len(errors) * 250_000 == SAMPLE_COUNT
    assert errors[0] < (1 if name == "pca" else 1.5 * model.spec.output.fitted.one_step_rmse)
    assert max(worst_ratios.values()) < 1.2
