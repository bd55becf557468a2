"""Fitting and running NARX models in Q15 and Q31."""

import re

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from support.compilers import run_command
from support.plants import compute_rms, generate_steps, simulate_known_model
from sysid2c import Status

LOG = simulate_known_model(0)
each_fixed_precision = pytest.mark.parametrize("precision", ["q15", "q31"])


@each_fixed_precision
def test_the_error_of_the_float64_model_is_reported(precision):
    model = sysid2c.fit(LOG, precision=precision)
    exact = compute_rms((sysid2c.fit(LOG, precision="float64").simulate(LOG) - LOG["y"])[2:])
    assert model.summary()["unquantised"]["free_run_rmse"] == pytest.approx(exact)
    assert compute_rms((model.simulate(LOG) - LOG["y"])[2:]) == pytest.approx(exact, rel=0.01)
    assert "in float64" in str(model)
    assert "NLMS" in str(model)


def test_a_model_whose_error_would_more_than_double_is_rejected():
    low_noise_log = simulate_known_model(0, noise=2e-6)
    with pytest.raises(sysid2c.ModelError, match=r"more than twice.*Use q31"):
        sysid2c.fit(low_noise_log, precision="q15")
    assert sysid2c.fit(low_noise_log, precision="q31").held_out.free_run_rmse < 3e-6


@each_fixed_precision
def test_rls_is_rejected_with_the_supported_estimators(precision):
    with pytest.raises(sysid2c.ModelError, match="nlms"):
        sysid2c.fit(LOG, precision=precision, adapt="rls")


def test_rounding_keeps_the_gain_of_a_slow_plant():
    rng = np.random.default_rng(0)
    u = generate_steps(rng, 8000, hold=400)
    y = lfilter([0, 0.004], [1, -1.6, 0.604], u + rng.normal(0, 0.05, len(u)))
    terms = ["y[k-1]", "y[k-2]", "u[k-1]"]
    fits = (sysid2c.fit({"u": u, "y": y}, terms=terms, precision=p) for p in ("float64", "q15"))
    exact, quantized = (b / (1 - a1 - a2) for a1, a2, b in (model.coefficients for model in fits))
    assert quantized == pytest.approx(exact, rel=0.01)


@each_fixed_precision
@pytest.mark.parametrize(("estimator_type", "step"), [(sysid2c.LMS, 0.2), (sysid2c.NLMS, 0.1)])
def test_adaptation_follows_the_textbook_recursion(precision, estimator_type, step):
    u = np.random.default_rng(0).uniform(-0.6, 0.6, 600)
    log = {
        "u": u,
        "y": lfilter([0.5, -0.3, 0.1], 1, u) + np.random.default_rng(1).normal(0, 0.003, 600),
    }
    settings = {"epsilon": 0.01} if estimator_type is sysid2c.NLMS else {}
    adapt = estimator_type(step, start="zero", **settings)
    path = (
        sysid2c.fit(log, taps=3, precision=precision, scaling=False, adapt=adapt).start().run(log)
    )
    theta = np.zeros(3)
    for k in range(2, 600):
        psi = u[k - 2 : k + 1][::-1]
        theta += step * (log["y"][k] - theta @ psi) * psi / (0.01 + psi @ psi if settings else 1)
        assert path.coefficients[k] == pytest.approx(
            theta, abs=5e-4 if precision == "q15" else 1e-7
        )


@each_fixed_precision
def test_the_square_of_the_most_negative_value_saturates(precision, tmp_path):
    u = np.random.default_rng(0).uniform(-0.99, 0.99, 300)
    log = {"u": u, "y": 0.5 * u**2 + np.random.default_rng(1).normal(0, 1e-3, 300)}
    model = sysid2c.fit(log, terms=["u[k]^2"], precision=precision, scaling=False, adapt=None)
    online = model.start()
    assert online.simulate([-1.0]) == online.simulate([-50.0]) == pytest.approx(0.5, abs=1e-3)
    assert sysid2c.verify_c(sysid2c.emit_c(model, tmp_path, "m"), {"u": [-1.0] * 3})


def test_a_prediction_beyond_full_scale_saturates_and_sets_clamped():
    log = {"u": LOG["u"], "y": 3 * LOG["u"] + LOG["y"] / 100}
    online = sysid2c.fit(log, taps=1, precision="q15").start()
    online.set_coefficients([7.9])
    assert online.observe([1.9], 0) == 8 - 8 / 32768
    assert Status.CLAMPED in online.status


def test_full_scale_integer_samples_are_not_rescaled(tmp_path):
    audio = {name: (values * 32767 / abs(values).max()).round() for name, values in LOG.items()}
    header = sysid2c.emit_c(sysid2c.fit(audio, taps=4, precision="q15"), tmp_path, "m").with_suffix(
        ".h"
    )
    assert re.findall(r"_LSB \((.*?)\)", header.read_text()) == ["1.0", "1.0"]


@each_fixed_precision
def test_the_conversion_macros_reproduce_the_python_predictions(precision, tmp_path):
    model = sysid2c.fit({"u": 50 * LOG["u"], "y": 300 + LOG["y"]}, precision=precision)
    sysid2c.emit_c(model, tmp_path, "m")
    sample_type = "int16_t" if precision == "q15" else "int32_t"
    (tmp_path / "main.c").write_text(
        f"""#include <math.h>\n#include <stdio.h>\n#include "m.h"
        int main(void) {{ m_t m; m_init(&m);
            for (int k = 0; k < 9; k++) {{
                {sample_type} u = ({sample_type})lround((3.3 * k - M_U_U_OFFSET) / M_U_U_LSB);
                printf("%.17g ", M_Y_OFFSET + m_simulate(&m, &u) * M_Y_LSB);
            }}
        }}"""
    )
    run_command("gcc", "main.c", "m.c", "-lm", "-o", "main", cwd=tmp_path)
    printed = list(map(float, run_command(tmp_path / "main").split()))
    assert printed == model.simulate({"u": 3.3 * np.arange(9)}).tolist()
