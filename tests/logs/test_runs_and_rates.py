"""Run boundaries within a file, mixed sample rates, and times with no unit."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sysid2c
from sysid2c.logs.sources import to_log
from sysid2c.logs.timing.resampling import resample_uniformly
from sysid2c.logs.timing.sample_time import check_sample_time, get_gap_rows, get_sample_time
from sysid2c.logs.timing.time_column import is_time_or_counter


def simulate_run(seed, delay=1, row_count=120):
    random = np.random.default_rng(seed)
    u = random.normal(size=row_count + 50)
    y = lfilter([0] * delay + [1], [1, -0.7], u) + random.normal(0, 0.01, len(u))
    return [f"{a:.5f},{b:.5f}\n" for a, b in zip(u[50:], y[50:], strict=True)]


@pytest.mark.parametrize("separator", ["\n", ",\n", "# next run\n"])
@pytest.mark.parametrize("delay", [0, 5, 20])
def test_a_jump_at_an_empty_row_starts_a_run(read, delay, separator):
    runs = ["".join(simulate_run(seed, delay)) for seed in range(4)]
    assert get_gap_rows(read("u,y\n" + separator.join(runs))) == [120, 240, 360]


@pytest.mark.parametrize("spacing", [1, 2, 10, 77, 399])
def test_empty_rows_within_a_run_change_nothing(read, spacing):
    rows = simulate_run(0, row_count=400)
    log = read(
        "u,y\n" + "".join(r + "\n" * (k % spacing == spacing - 1) for k, r in enumerate(rows))
    )
    assert (len(log), get_gap_rows(log), log.notes) == (400, [], ())


@pytest.mark.parametrize("restarts", [False, True])
def test_empty_rows_between_input_levels_split_only_if_the_output_restarts(read, restarts):
    u = np.repeat([1.0, 3.0, 2.0, 4.0], 60).reshape(4 if restarts else 1, -1)
    y = lfilter([0, 0.1], [1, -0.9], u).ravel() + np.random.default_rng(0).normal(0, 0.02, 240)
    rows = (f"{k},{u.flat[k]},{y[k]:.3f}\n" + "\n" * (k % 60 == 59) for k in range(240))
    assert get_gap_rows(read("time,u,y\n" + "".join(rows))) == [60, 120, 180] * restarts


@pytest.mark.parametrize(("seeds", "gaps"), [([0], []), ([0, 1, 2], [100, 200])])
def test_runs_that_start_at_time_zero_are_distinguished_from_a_timer_wrap(read, seeds, gaps):
    rows = [row for seed in seeds for row in simulate_run(seed, row_count=300 // len(seeds))]
    log = read("time,u,y\n" + "".join(f"{k % 100},{row}" for k, row in enumerate(rows)))
    assert get_gap_rows(log) == gaps


def simulate_pulse_test(rest_step, pause=0):
    """Return a battery log with 100 s pulses at 1 Hz and 240 s rests, and the true signals.

    Rests are logged every `rest_step` seconds. The last pulse has `pause` rows missing.
    """
    t = np.arange(1, 1021)
    current = np.where((t - 1) % 340 < 100, -2.0, 0.0)
    voltage = 3.7 + 0.05 * current + lfilter([0.002], [1, -0.98], current)
    is_logged = (current != 0) | (((t - 1) % 340 - 99) % rest_step == 0)
    is_logged[720 : 720 + pause] = False
    columns = {"time (s)": t, "current": current, "voltage": voltage}
    logged = {name: values[is_logged] for name, values in columns.items()}
    return to_log({"record": np.arange(is_logged.sum()), **logged}), current, voltage


@pytest.mark.parametrize("rest_step", [4, 20, 60])
def test_slow_segments_are_resampled_only_where_interpolation_is_accurate(rest_step):
    log, current, voltage = simulate_pulse_test(rest_step)
    resampled = resample_uniformly(log)
    assert (get_sample_time(resampled), get_gap_rows(resampled)) == ((1, "s"), [])
    assert (resampled["current"] == current).all()
    is_known = np.isfinite(resampled["voltage"])
    assert is_known.mean() > 0.45
    assert resampled["voltage"][is_known] == pytest.approx(voltage[is_known], abs=0.01)
    assert is_time_or_counter(resampled.get_column("record"))
    assert "mixed rates" in " ".join(sysid2c.inspect(log).problems)


def test_an_undersampled_signal_is_not_interpolated_where_it_aligns_by_chance():
    times = np.r_[np.arange(0, 200, 10), np.arange(200, 400)]
    y = np.resize([0.0, 9.0, -7.0, 4.0], len(times))
    y[4:7] = 1, 2, 3
    resampled = resample_uniformly(to_log({"time": times, "y": y}))
    assert np.flatnonzero(np.isfinite(resampled["y"])).tolist() == times.tolist()


@pytest.mark.parametrize("rest_step", [4, 20, 60])
def test_a_pause_among_mixed_rates_stays_a_gap(rest_step):
    resampled = resample_uniformly(simulate_pulse_test(rest_step, pause=8)[0])
    assert (get_gap_rows(resampled), len(resampled)) == ([720], 1012)


@pytest.mark.parametrize(
    ("long_steps", "gap_count"),
    [([40, 40], 2), ([10, 300, 50], 3), ([40, 40, 40, 900, 40, 40, 40], 1), ([1e7] * 5, 5)],
    ids=["two dropouts", "unequal dropouts", "pause in a rest", "too slow to resample"],
)
def test_long_steps_that_are_not_a_slower_rate_are_gaps(long_steps, gap_count):
    times = np.cumsum([*[1] * 100, *long_steps, *[1] * 100])
    assert len(get_gap_rows(to_log({"time": times, "y": np.sin(times)}))) == gap_count


@pytest.mark.parametrize(
    ("name", "step", "expected", "remedy"),
    [
        ("time", 0.001, (1, "s"), "log's time has no unit"),
        ("time", 10, (0.01, "s"), "log's time has no unit"),
        ("time (s)", 1, (0.001, None), "time of the model has no unit"),
        ("time", 1000, (1, None), "log's time has no unit"),
        ("time", 0.01, (10, "ms"), None),
        ("time", 10, (10, "ms"), None),
    ],
)
def test_a_time_with_no_unit_is_in_seconds_or_in_the_other_unit(name, step, expected, remedy):
    log = to_log({name: step * np.arange(20), "y": np.arange(20) % 3})
    if remedy is None:
        check_sample_time(log, *expected)
        return
    with pytest.raises(sysid2c.LogError, match=f"every {step} .* every {expected[0]} .*{remedy}"):
        check_sample_time(log, *expected)


def test_sampling_for_a_model_notes_an_assumed_time_unit():
    model = sysid2c.from_coefficients({"u[k]": 2.0}, output="y", sample_time="10ms")
    u = np.arange(20) % 3
    assert "in ms" in model.sampled({"time": 10 * np.arange(20), "u": u, "y": u}).notes[0]
    assert model.sampled({"time": np.arange(20) / 100, "u": u, "y": u}).notes == ()
