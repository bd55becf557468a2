"""Reversed rows, and the consistency of sample times and units across logs and models."""

from datetime import datetime, timedelta

import numpy as np
import pytest

import sysid2c
from sysid2c.api.fit_request import FitRequest
from sysid2c.logs.sources import to_log
from sysid2c.logs.timing.resampling import resample_uniformly
from sysid2c.logs.timing.sample_time import check_sample_time, get_gap_rows, get_sample_time
from sysid2c.logs.units import check_unit

K = np.arange(200)
U = np.random.default_rng(0).uniform(-1, 1, 200)


def make_nonuniform_log(probabilities, name="time (s)", scale=1):
    steps = np.random.default_rng(1).choice([1, 2, 3, 4], 200, p=probabilities)
    return to_log({name: scale * np.cumsum(steps), "u": U, "y": 2 * U})


SLOW_STEP_PROBABILITIES, FAST_STEP_PROBABILITIES = [0.25, 0.15, 0.4, 0.2], [0.25, 0.35, 0.1, 0.3]


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S", "%H:%M:%S", "%d.%m.%Y;%H:%M:%S"])
def test_descending_timestamps_are_reversed_by_resampling_but_not_by_reading(read, form):
    start = datetime(2024, 3, 25, 23, 59)
    rows = [f"{start + timedelta(seconds=2 * k + 60 * (k >= 10)):{form}};{k}\n" for k in range(40)]
    text = "Date;" * (";" in form) + "Time;y\n" + "".join(reversed(rows))
    log = read(text)
    assert (log["y"][0], get_sample_time(log), get_gap_rows(log)) == (39, (2, "s"), [30])
    resampled = resample_uniformly(log)
    assert (resampled["y"].tolist(), get_gap_rows(resampled)) == (list(range(40)), [10])
    assert resampled.notes == log.notes
    assert "in reverse" in log.notes[-1]
    assert resample_uniformly(read(text, sample_time=1))["y"][0] == 0
    assert resample_uniformly(read(text, time_column="none"))["y"][0] == 39


def test_an_explicit_time_column_may_be_descending(read):
    assert resample_uniformly(read("a,z\n1,3\n2,2\n3,1\n", time_column="z"))["a"].tolist() == [
        3,
        2,
        1,
    ]


@pytest.mark.parametrize("name", ["T", "t (degC)", "time left (s)", "level"])
def test_a_decreasing_signal_does_not_reverse_the_rows(name):
    assert to_log({name: 300 - K, "y": U}).row_order.indices is None


def test_nonuniform_logs_adopt_the_sample_time_of_the_first():
    slow, fast = (
        make_nonuniform_log(SLOW_STEP_PROBABILITIES),
        make_nonuniform_log(FAST_STEP_PROBABILITIES, "time (ms)", 1000),
    )
    assert (get_sample_time(slow), get_sample_time(fast)) == ((3, "s"), (2000, "ms"))
    check_sample_time(fast, 3, "s")
    with pytest.raises(sysid2c.LogError, match="on average"):
        check_sample_time(fast, 4, "s")
    other = to_log({name: fast[name] + (name == "y") for name in fast.names})
    request = FitRequest([slow, fast], "y", "u", {"validate": other})
    assert [get_sample_time(log) for log in (request.logs[1], *request.options.validate)] == [
        (3000, "ms")
    ] * 2


@pytest.mark.parametrize(
    ("unit", "other_unit", "is_same"),
    [
        ("rpm", "RPM", True),
        ("N m", "Nm", True),
        ("kPa", "KPA", True),
        ("mV", "mv", True),
        ("mV", "MV", False),
        ("nm", "Nm", False),
        ("ms", "mS", False),
        ("rpm", "rad/s", False),
    ],
)
def test_units_must_agree(unit, other_unit, is_same):
    log = to_log({f"y ({unit})": U})
    if is_same:
        check_unit(log, "y", other_unit)
    else:
        with pytest.raises(
            sysid2c.LogError, match=f"in {unit}, and the model has it in {other_unit}"
        ):
            check_unit(log, f"y ({other_unit})", other_unit)


def test_the_logs_of_a_fit_need_the_same_units():
    volts, millis = ({f"u ({unit})": U, "y": U[::-1]} for unit in ("V", "mV"))
    for data, options in (([volts, millis], {}), (volts, {"validate": millis})):
        with pytest.raises(sysid2c.LogError, match=r"in mV, and .* in V"):
            FitRequest(data, "y", None, options)


@pytest.fixture
def model():
    return sysid2c.from_coefficients({"u[k]": 2.0}, output="speed", sample_time=3)


def test_sampling_for_a_model_notes_a_missing_output_and_gaps_once(model):
    log = model.sampled({"time (s)": 3 * K + 90 * (K >= 50), "u": U, "sped": U})
    assert log.notes[0].endswith("Did you mean 'sped'?")
    assert log.notes[1].endswith("starts again: 1, from row 51.")
    assert model.sampled(log).notes == log.notes


@pytest.mark.parametrize("order", [1, -1])
def test_predictions_are_mapped_back_to_the_rows_of_the_log(model, order, tmp_path, monkeypatch):
    times = make_nonuniform_log(FAST_STEP_PROBABILITIES)["time"][::order]
    monkeypatch.setattr(type(model), "simulate", lambda _, log, __: 2 * log["u"])
    sysid2c.write_predictions(model, {"time (s)": times, "u": times}, tmp_path / "p", "simulate")
    predicted = sysid2c.read_log(tmp_path / "p")["predicted_speed"]
    assert predicted[::order][:-3] == pytest.approx(2 * times[::order][:-3])
