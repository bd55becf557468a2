"""Sorting of rows by a time column or a counter."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import sysid2c
from sysid2c.logs.sources import to_log
from sysid2c.logs.timing.resampling import resample_uniformly
from sysid2c.logs.timing.sample_time import get_gap_rows, get_sample_time
from sysid2c.logs.timing.time_column import is_time_or_counter

K = np.arange(300)
RANDOM = np.random.default_rng(0)
U = np.repeat(RANDOM.uniform(0, 1, 30), 10)
Y = lfilter([0, 0.2], [1, -0.9], U) + RANDOM.normal(0, 0.01, 300)
JITTER = RANDOM.integers(0, 2, 300)
SPARSE_IDS = np.cumsum(RANDOM.integers(1, 9, 300))


def swap_rows(*rows):
    order = K.copy()
    for row in rows:
        order[[row, row + 2]] = order[[row + 2, row]]
    return order


ORDERS = {
    "reversed": K[::-1],
    "shuffled": RANDOM.permutation(300),
    "late packets": swap_rows(20, 100, 250),
    "reversed, late packets": swap_rows(20, 100)[::-1],
    "blocks": np.r_[K[200:], K[:70], K[130:200], K[70:130]],
    "sorted as text": np.argsort(K.astype(str)),
    "sorted by the output": np.argsort(Y.round(1), kind="stable"),
}
SORT_KEYS = {
    "time (s)": K / 50,
    "t": 0.25 * K + 3,
    "millis": 20 * K + JITTER,
    "created_at": 1.7e9 + 10 * K,
    "anything": 1.7e12 + 100 * K + JITTER,
    "id": 5000 + K,
    "entry_id": K + 1,
    "tick": 10 * K + JITTER,
}


def format_csv(*columns):
    return "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", SORT_KEYS)
def test_rows_are_sorted_by_a_time_or_a_counter(name, order):
    rows = ORDERS[order]
    log = to_log({"u": U[rows], name: SORT_KEYS[name][rows], "y": Y[rows]})
    ordered = resample_uniformly(log)
    assert (log["y"] == Y[rows]).all()
    assert (ordered["y"] == Y).all()
    assert [c.name for c in ordered.columns if is_time_or_counter(c)] == [name]
    assert (get_gap_rows(ordered), len(ordered.notes)) == ([], 1)
    assert repr(name) in ordered.notes[0]


@settings(max_examples=30)
@given(st.permutations(range(40)))
def test_any_permutation_that_is_sorted_restores_the_rows(rows):
    log = to_log({"time (s)": 0.37 * K[rows], "y": Y[rows]})
    ordered = log.sort_chronologically()
    assert (ordered["y"] == Y[:40]).all() or (ordered is log and get_gap_rows(log))


@pytest.mark.parametrize("order", ["reversed", "shuffled"])
@pytest.mark.parametrize("times", [K / 50, 20 * K + JITTER, 1_700_000_000 + K])
def test_a_first_column_with_no_header_orders_the_rows(read, times, order):
    rows = ORDERS[order]
    log = resample_uniformly(read(format_csv(times[rows], U[rows], Y[rows])))
    assert (log["col3"] == Y).all()
    assert get_sample_time(log).value == pytest.approx((times[-1] - times[0]) / 299, rel=0.01)


@pytest.mark.parametrize("order", ["reversed", "shuffled", "blocks"])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d,%H:%M:%S"])
def test_timestamps_order_the_rows_across_midnight(read, form, order):
    timestamps = np.array(
        [f"{datetime(2024, 3, 25, 20) + timedelta(minutes=7 * k):{form}}" for k in range(300)]
    )
    rows = ORDERS[order]
    log = read("day," * ("," in form) + "when,y\n" + format_csv(timestamps[rows], Y[rows]))
    assert (resample_uniformly(log)["y"] == Y).all()
    assert (get_sample_time(log), get_gap_rows(log)) == ((420, "s"), [])


@pytest.mark.parametrize("order", ["reversed", "shuffled"])
def test_exported_row_numbers_are_neither_a_sort_key_nor_an_input(order):
    rows = ORDERS[order]
    for name in ("time", "id"):
        log = resample_uniformly(
            to_log(
                {
                    "#": K,
                    "line": K,
                    name: SPARSE_IDS[rows] if name == "id" and order == "reversed" else K[rows],
                    "y": Y[rows],
                }
            )
        )
        assert (resample_uniformly(log)["y"] == Y).all()
        assert [c.name for c in log.columns if not is_time_or_counter(c)] == ["y"]


@pytest.mark.parametrize("order", ["reversed", "shuffled"])
def test_row_numbers_with_no_header_order_the_rows(read, order):
    rows = ORDERS[order]
    assert (read(format_csv(U[rows], Y[rows], K[rows])).sort_chronologically()["col2"] == Y).all()


def test_nonuniform_times_are_sorted():
    rows = ORDERS["shuffled"]
    assert (to_log({"time": SPARSE_IDS[rows], "y": Y[rows]}).sort_chronologically()["y"] == Y).all()


@pytest.mark.parametrize(
    ("times", "gaps"),
    [
        (K % 110, [110, 220]),
        (K % 150 + 0.5 * (K >= 150), [150]),
        (np.where(K == 120, 12.5, K), [120, 121]),
        (K - 3.3 * (K >= 90), [90]),
    ],
    ids=["restarts", "interleaving restart", "corrupt time", "clock adjustment"],
)
def test_a_backward_step_that_sorting_cannot_repair_stays_a_gap(times, gaps):
    log = resample_uniformly(to_log({"time (s)": times, "y": Y}))
    assert (log["y"] == Y).all()
    assert get_gap_rows(log) == gaps


@pytest.mark.parametrize("name", ["T", "id", "n", "loop time (ms)", "elapsed", "frequency"])
def test_a_noisy_signal_named_like_a_time_is_not_a_sort_key(name):
    values = np.random.default_rng(1).normal(2e9 if name == "frequency" else 20, 1, 300)
    log = to_log({name: values, "y": Y})
    assert (log.sort_chronologically(), log.notes) == (log, ())
    assert not is_time_or_counter(log.get_column(name))


def test_shuffled_rows_with_repeated_times_are_rejected():
    rows = ORDERS["shuffled"]
    log = to_log({"time (s)": K[rows] // 5, "y": Y[rows]})
    with pytest.raises(sysid2c.LogError, match=r"values repeat.*--time-column none"):
        resample_uniformly(log)


def test_an_unrecognized_descending_column_is_noted():
    log = to_log({"rec": 900 - K, "y": Y})
    assert log.sort_chronologically() is log
    assert "--time-column 'rec'" in log.notes[0]
    assert is_time_or_counter(log.get_column("rec"))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("clk", 10 * K + JITTER, True),
        ("packet_seq", SPARSE_IDS % 256, True),
        ("deviceId", K // 50 % 3, True),
        ("time", K % 5, True),
        ("pwm", K % 256, False),
        ("step", 1.0 * (K > 50), False),
        ("i", 2.0 * (K > 50), False),
        ("id", U, False),
        ("humid", K // 50 % 3, False),
        ("T", (60 - 40 * np.exp(-K / 40)).round(), False),
    ],
)
def test_counters_and_ids_are_distinguished_from_inputs(name, values, expected):
    assert is_time_or_counter(to_log({name: values}).get_column(name)) == expected


def test_predictions_keep_the_order_of_a_shuffled_file(tmp_path):
    model = sysid2c.from_coefficients({"u[k-1]": 2.0}, output="y")
    rows = ORDERS["shuffled"]
    sysid2c.write_predictions(
        model, {"time": K[rows], "u": K[rows] % 7}, tmp_path / "p", "simulate"
    )
    predicted = sysid2c.read_log(tmp_path / "p")["predicted_y"]
    assert (predicted == 2 * ((rows - 1) % 7))[rows > 0].all()


def write_columns(**columns):
    return ",".join(columns) + "\n" + format_csv(*columns.values())


def test_time_column_sorts_shuffled_rows(read):
    order = np.random.default_rng(0).permutation(60)
    order = max(order, order[::-1], key=lambda rows: (np.diff(rows) < 0).sum())
    log = read(write_columns(when=order / 4, y=order**2), time_column="when")
    assert log.sort_chronologically()["y"].tolist() == (np.arange(60) ** 2).tolist()


def test_the_time_column_option_rejects_a_signal(read):
    y = np.random.default_rng(0).normal(size=60)
    with pytest.raises(sysid2c.LogError, match="'y' does not rise"):
        read(write_columns(u=y.round(), y=y), time_column="y")


@pytest.mark.parametrize(
    ("name", "start", "step"), [("n", 3000, -5), ("ticks", 0, -50), ("Ts", 80, -0.25)]
)
def test_a_steadily_decreasing_signal_does_not_reverse_the_rows(name, start, step, read):
    rows = np.arange(60)
    log = read(write_columns(u=rows % 7, **{name: start + step * rows}))
    assert log.sort_chronologically()[name][0] == start


@pytest.mark.parametrize("name", ["ts", "times", "timestamps"])
def test_a_final_s_in_a_time_name_is_not_a_unit(name, read):
    rows = np.arange(20)
    log = read(write_columns(y=rows % 7, **{name: 1_741_000_000_000 + 10 * rows}))
    assert log.timebase.period == (10, "ms")
