"""Timestamp formats, sample time detection, gaps and resampling."""

from datetime import datetime, timedelta

import numpy as np
import pytest

import sysid2c
from sysid2c.logs.sources import to_log
from sysid2c.logs.timing.resampling import resample_uniformly
from sysid2c.logs.timing.sample_time import check_sample_time, get_gap_rows, get_sample_time
from sysid2c.logs.timing.time_column import is_time_or_counter

K = np.arange(400)
NOISE = np.random.default_rng(0).uniform(-1, 1, 400)


def make_timed_log(times, name="time (s)", **extra_columns):
    return to_log({name: times, "y": NOISE[: len(times)], **extra_columns})


def format_dated_rows(date_format, start=datetime(2024, 3, 1, 23, 59, 30)):
    datetimes = (start + timedelta(seconds=2 * k) for k in range(40))
    return "".join(f"{timestamp:{date_format}};{k % 3}\n" for k, timestamp in enumerate(datetimes))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.%f+01:00",
        "%Y/%m/%d %H:%M:%S",
        "%d.%m.%Y %H:%M:%S,%f",
        "%d/%m/%y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %H:%M:%S",
        "%a %b %d %H:%M:%S %Y",
        "%Y%m%dT%H%M%S",
        "%H:%M:%S",
        "%M:%S.0",
        "%d/%m/%Y;%H:%M:%S",
    ],
)
def test_every_timestamp_format_gives_the_same_step_across_midnight(form, read):
    log = read(("day;" * (";" in form)) + "when;y\n" + format_dated_rows(form))
    assert (get_sample_time(log), get_gap_rows(log), len(log)) == ((2, "s"), [], 40)
    assert is_time_or_counter(log.get_column("when"))


def test_an_ambiguous_date_is_noted_and_date_order_resolves_it(read):
    text = "when;y\n" + format_dated_rows("%d/%m/%Y %H:%M:%S", datetime(1970, 1, 2))
    assert "--date-order" in read(text).notes[0]
    log = read(text, date_order="mdy")
    assert (log["when"][0], log.notes) == (31 * 86400, ())


@pytest.mark.parametrize(
    ("name", "times", "period"),
    [
        ("t", K / 100, (0.01, None)),
        ("timestamp_us", 250 * K, (250, "us")),
        ("Time since start [msec]", 4 * K, (4, "ms")),
        ("timestamp", 1.7e12 + 20 * K, (20, "ms")),
        ("date", 45000 + K / 24, (3600, "s")),
        ("time", 45000.25 + K / 86400, (1, "s")),
        ("time", 45000 + K / 100, (0.01, None)),
        ("millis", (65000 + 10 * K) % 2**16, (10, "ms")),
        ("micros", (5000 * K) % 2**16, (5000, "us")),
        ("micros", (2**32 - 5500 + 1000 * K) % 2**32, (1000, "us")),
        ("time (s)", (K + 0.2 * NOISE) / 100, (0.01, "s")),
        ("time (s)", (K + 3) // 10, (0.1, "s")),
        ("time (s)", K + 0.8 * (K == 50), (1, "s")),
        ("time (s)", np.where(K % 100 == 0, np.nan, K), (1, "s")),
    ],
)
def test_timers_that_wrap_jitter_or_repeat_count_as_uniform(name, times, period):
    log = make_timed_log(times, name)
    assert (get_sample_time(log), get_gap_rows(log)) == (period, [])
    assert resample_uniformly(log) is log


@pytest.mark.parametrize("times", [K + 50 * (K >= 150), K + (K >= 150), K - 150 * (K >= 150)])
def test_a_pause_a_lost_sample_or_a_restart_is_a_gap(times):
    log = make_timed_log(times)
    assert (get_sample_time(log), get_gap_rows(log)) == ((1, "s"), [150])
    assert resample_uniformly(log) is log


def test_a_rising_signal_is_not_a_time():
    log = make_timed_log(300 - 20 * np.exp(-K / 80), "T")
    assert get_sample_time(log) is None
    assert not is_time_or_counter(log.get_column("T"))


def test_resampling_does_not_interpolate_a_piecewise_constant_input():
    times = np.cumsum(1 + 0.8 * NOISE) + 100 * (K >= 200)
    u, lab = K // 7 % 2 * 5.0, np.where(K == 90, 7, np.nan)
    log = resample_uniformly(make_timed_log(times, u=u, line=3 * times + 1, lab=lab))
    grid, (gap,) = log["time"], get_gap_rows(log)
    assert grid[gap] == times[200]
    assert np.delete(np.diff(grid), gap - 1) == pytest.approx(get_sample_time(log).value)
    assert log["line"] == pytest.approx(3 * grid + 1, abs=0.01)
    assert (log["u"] == u[np.searchsorted(times, grid + 1e-3, "right") - 1]).all()
    assert np.nansum(log["lab"]) == 7
    assert "resampled" in log.notes[-1]
    assert resample_uniformly(log) is log


def test_a_change_of_rate_is_nonuniform():
    assert not make_timed_log(np.cumsum(np.where(K < 200, 1, 1.4))).timebase.is_uniform


def test_options_override_the_time_column(read):
    text = "time,clock,y\n" + "".join(f"{k * k},{5 * k},{k % 3}\n" for k in range(30))
    assert get_sample_time(read(text, time_column="2")) == (5, None)
    assert get_sample_time(read(text, time_column="none")) is None
    log = read(text, sample_time="200 Hz")
    assert (get_sample_time(log), resample_uniformly(log)) == ((0.005, "s"), log)
    with pytest.raises(sysid2c.LogError, match="does not rise"):
        read("a,z\n1,3\n2,4\n3,1\n", time_column="z")


def test_a_log_at_another_rate_is_rejected():
    log = make_timed_log(10 * K, "time (ms)")
    for value, unit in ((0.01, "s"), (10_200, "us"), (0.01, None)):
        check_sample_time(log, value, unit)
    check_sample_time(to_log({"y": NOISE}), 1, "s")
    for value, unit in ((10, "s"), (0.02, "s"), (20, None)):
        with pytest.raises(sysid2c.LogError, match="every 10 ms, and the model every"):
            check_sample_time(log, value, unit)
