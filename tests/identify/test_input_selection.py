"""Only causes of the output become inputs, and each excluded column has a reason."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import filtfilt, lfilter

import sysid2c
from support.plants import (
    generate_steps,
    has_note,
    simulate_noisy_log,
    simulate_pi_loop,
    simulate_sensors,
)
from sysid2c.api.fit_request import FitRequest
from sysid2c.cli import run_command_line
from sysid2c.logs.sources import to_log

FAST_OPTIONS = {"lags": 2, "degree": 1, "adapt": None, "validate": False}
DERIVED_COLUMNS = {
    "other unit": lambda u, y, random: np.round(1.8 * y + 32, 3),
    "filtered": lambda u, y, random: lfilter([0.2], [1, -0.8], y),
    "moving average": lambda u, y, random: lfilter(np.ones(25) / 25, [1], y),
    "centered average": lambda u, y, random: np.convolve(y, np.ones(9) / 9, "same"),
    "zero-phase": lambda u, y, random: filtfilt([0.3], [1, -0.7], y),
    "delayed": lambda u, y, random: np.r_[0, 0, y[:-2]],
    "integral": lambda u, y, random: np.cumsum(y),
    "difference": lambda u, y, random: np.diff(y, prepend=0),
    "gradient": lambda u, y, random: np.gradient(y),
    "product": lambda u, y, random: u * y,
    "ratio": lambda u, y, random: u / (y + 2),
    "resistance": lambda u, y, random: y / (u + 1),
    "angle": lambda u, y, random: np.cumsum(y + 1) % 50,
    "alarm": lambda u, y, random: 1.0 * (y > 0.1),
    "error": lambda u, y, random: u - y,
    "coarse": lambda u, y, random: np.round(y, 1),
    "nearby sensor": lambda u, y, random: (
        lfilter([0.05], [1, -0.9], y) + random.normal(0, 0.005, 1500)
    ),
}


def simulate_log(seed=0):
    """Return an open-loop log of the second-order plant."""
    random = np.random.default_rng(seed)
    return simulate_noisy_log(random, generate_steps(random, 1500, 30))


def select_inputs(log, **options):
    """Return the names of the inputs that a fit of "y" would use."""
    return [signal.name for signal in FitRequest(log, "y", None, options).problem.dataset.inputs]


@pytest.mark.parametrize("kind", DERIVED_COLUMNS)
def test_a_derived_column_is_excluded(kind):
    log = simulate_log()
    model = sysid2c.fit(
        {"x": DERIVED_COLUMNS[kind](*log.values(), np.random.default_rng(1))} | log, **FAST_OPTIONS
    )
    assert (model.inputs, list(model.excluded_inputs), model.closed_loop) == (["u"], ["x"], False)


@pytest.mark.parametrize("kind", ["other unit", "filtered", "delayed", "integral", "difference"])
def test_a_log_with_only_a_derived_column_is_rejected(kind):
    log = simulate_log()
    with pytest.raises(sysid2c.LogError, match=r"No input was found.*'x' is left out.*--no-input"):
        sysid2c.fit({"x": DERIVED_COLUMNS[kind](*log.values(), None), "y": log["y"]})


def test_a_derived_column_that_is_named_as_an_input_is_used_with_a_warning():
    log = simulate_log()
    model = sysid2c.fit(log | {"x": 1.8 * log["y"] + 32}, "y", ["x"], **FAST_OPTIONS)
    assert model.used_inputs == ["x"]
    assert model.excluded_inputs == {"u": "it was not named as an input"}
    assert has_note(model, "Warning: the input 'x' looks derived: it is computed from 'y'")


def test_a_derived_column_that_is_the_only_fir_input_is_used_with_a_warning():
    y = simulate_log()["y"]
    assert has_note(sysid2c.fit({"x": 1.8 * y + 32, "y": y}, taps=2, adapt=None), "looks derived")


def test_column_names_do_not_affect_the_selection():
    log = simulate_log()
    misnamed = {"y_filtered": log["u"], "pwm": 2 * log["y"], "y": log["y"]}
    assert select_inputs(misnamed) == ["y_filtered"]


def test_all_input_columns_of_an_array_are_used():
    log = simulate_log()
    assert select_inputs(np.column_stack([*log.values(), log["y"] / 2])) == ["u1", "u2"]


def test_an_input_with_only_a_nonlinear_effect_is_selected():
    log, other = simulate_log(), np.random.default_rng(1).normal(size=1500)
    assert select_inputs({"u": log["u"], "v": other, "y": log["y"] + 0.1 * other**2}) == ["u", "v"]


def test_a_motor_is_modeled_from_its_voltage_and_not_its_current():
    random = np.random.default_rng(0)
    volts = generate_steps(random, 2000, 60)
    speed = lfilter([0, 1.5], [1, -0.92], volts)
    current = (volts - 0.05 * speed) / 2 + random.normal(0, 0.002, 2000)
    log = {"current": current, "volts": volts, "y": speed + random.normal(0, 0.05, 2000)}
    model = sysid2c.fit(log, **FAST_OPTIONS)
    assert (model.inputs, model.closed_loop) == (["volts"], False)


def test_the_current_is_excluded_if_the_power_is_commanded():
    random = np.random.default_rng(0)
    power = 10 + 8 * generate_steps(random, 1500, 40)
    y = 4 - lfilter([0.002], [1, -0.9], power) + random.normal(0, 0.001, 1500)
    assert select_inputs({"current": power / y, "power": power, "y": y}) == ["power"]


def test_a_copy_of_one_of_several_outputs_is_excluded():
    first, second = simulate_log(0), simulate_log(1)
    log = {"u": first["u"], "v": second["u"], "a": first["y"], "b": second["y"]}
    model = sysid2c.fit(log | {"copy": 3 * second["y"]}, ["a", "b"], **FAST_OPTIONS)
    assert (model.inputs, list(model.excluded_inputs)) == (["u", "v"], ["copy"])


@pytest.mark.parametrize("model", ["pcr", "gmdh"])
@pytest.mark.parametrize("kind", ["other unit", "filtered", "product"])
def test_a_soft_sensor_keeps_its_sensors_but_no_copy_of_the_label(model, kind):
    log = simulate_sensors(0, 500)
    log["close"] = log["y"] + np.random.default_rng(1).normal(0, 0.01, 500)
    expected = [name for name in log if name != "y"]
    log["x"] = DERIVED_COLUMNS[kind](log["x0"], log["y"], None)
    assert select_inputs(log, model=model) == expected


def test_a_constant_output_is_rejected():
    with pytest.raises(sysid2c.LogError, match="'y' is 3 in every row"):
        sysid2c.fit({"u": simulate_log()["u"], "y": np.full(1500, 3.0)})


def test_a_log_of_only_time_and_output_requires_an_explicit_empty_input_list():
    log = {"time": np.arange(1500) * 0.1, "y": simulate_log()["y"]}
    with pytest.raises(sysid2c.LogError, match="--no-input"):
        sysid2c.fit(log)
    assert sysid2c.fit(log, "y", [], **FAST_OPTIONS).inputs == []


def test_the_summary_and_the_saved_model_give_the_reason_for_each_exclusion(tmp_path, capsys):
    random = np.random.default_rng(0)
    target = 2 * generate_steps(random, 1000, 50)
    log = {"time": np.arange(1000), "target": target, **simulate_pi_loop(0, target)}
    log |= {"noise": random.normal(size=1000), "stuck": np.ones(1000)}
    table = np.column_stack(list(log.values()))
    np.savetxt(tmp_path / "a.csv", table, delimiter=",", header=",".join(log), comments="")
    arguments = ["fit", str(tmp_path / "a.csv"), "--output", "y", "--to", str(tmp_path / "m.json")]
    assert run_command_line([*arguments, "--json", "--adapt", "none"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["used_inputs"], summary["closed_loop"]) == (["u"], True)
    expected = {
        "time": "it advances like a time or a row counter",
        "target": "it is a set point, which reaches the plant only through 'u'",
        "noise": "no term uses it",
        "stuck": "it never changes",
    }
    assert {each["name"]: each["reason"] for each in summary["excluded_inputs"]} == expected
    model = sysid2c.load(tmp_path / "m.json")
    assert model.excluded_inputs == expected
    assert all(f"Not used, as {reason}: {name}" in str(model) for name, reason in expected.items())


@pytest.mark.parametrize("options", [{"taps": 4}, {"lags": 3, "degree": 1}])
def test_the_colored_input_of_a_low_noise_fir_plant_is_selected(options):
    random = np.random.default_rng(0)
    u = lfilter([1], [1, -0.9], random.normal(size=2000))
    log = {"u": u, "y": lfilter([1, 0.5, 0.3, 0.2], 1, u) + random.normal(0, 0.01, 2000)}
    assert select_inputs(log, **options) == ["u"]


COLUMN_GENERATORS = {
    "noise": lambda random, y: random.normal(size=len(y)),
    "step": lambda random, y: 1.0 * (np.arange(len(y)) > random.integers(len(y))),
    "pulse": lambda random, y: 9.0 * (np.arange(len(y)) == random.integers(len(y))),
    "binary": lambda random, y: 1.0 * (generate_steps(random, len(y), 4) > 0),
    "sine": lambda random, y: np.sin(np.arange(len(y)) / 5),
    "constant": lambda random, y: np.ones(len(y)),
    "copy": lambda random, y: -2 * y,
    "sum": lambda random, y: np.cumsum(np.nan_to_num(y)),
    "flag": lambda random, y: 1.0 * (y > np.nanmedian(y)),
    "code": lambda random, y: np.where(random.random(len(y)) < 0.02, -9999, y),
    "sparse": lambda random, y: np.where(random.random(len(y)) < 0.8, np.nan, y),
    "lag": lambda random, y: lfilter([0, 1], [1, -0.8], np.nan_to_num(y)),
}


@settings(max_examples=150)
@given(
    kinds=st.lists(st.sampled_from(list(COLUMN_GENERATORS)), min_size=2, max_size=5),
    row_count=st.sampled_from([3, 30, 45, 60, 130, 400]),
    model=st.sampled_from(["narx", "narx", "pcr"]),
    seed=st.integers(0, 1000),
)
def test_every_column_is_used_or_excluded_unless_the_log_is_rejected(kinds, row_count, model, seed):
    """Each column is derived from the one before it, and any of them may be the output."""
    random = np.random.default_rng(seed)
    columns = [generate_steps(random, row_count, 7)]
    for kind in kinds:
        columns.append(COLUMN_GENERATORS[kind](random, np.nan_to_num(columns[-1])))
    names = random.permutation(["y", *(f"x{index}" for index in range(len(kinds)))]).tolist()
    with suppress(sysid2c.LogError):
        problem = FitRequest(
            dict(zip(names, columns, strict=True)), "y", None, {"model": model}
        ).problem
        listed = [each.name for each in (*problem.dataset.signals, *problem.selection.excluded)]
        assert sorted(listed) == sorted(names)


def test_an_unrelated_note_does_not_make_an_output_only_log_need_an_input():
    log = replace(to_log({"y": simulate_log()["y"]}), recorded_notes=("The timer wraps around.",))
    assert sysid2c.fit(log, "y", lags=2, degree=1).inputs == []
