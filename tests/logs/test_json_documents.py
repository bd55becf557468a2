"""JSON documents: layouts, experiments and errors."""

import json

import numpy as np
import pandas as pd
import pytest

import sysid2c
from sysid2c.logs.timing.sample_time import get_gap_rows, get_sample_time

T = (np.arange(60) / 50).tolist()
U = np.random.default_rng(0).normal(size=6).round(4).repeat(10).tolist()
Y = np.random.default_rng(1).normal(size=60).round(4).tolist()
ROWS = list(zip(T, U, Y, strict=True))
FRAME = pd.DataFrame(ROWS, columns=["t", "u", "y"])
RECORDS = FRAME.to_dict("records")

DOCUMENTS = {
    "columns": {"t": T, "u": U, "y": Y},
    "header row": [["t", "u", "y"], *ROWS],
    "nested": {"meta": {"sampleRate": 50, "gains": [1, 2]}, "data": {"u": U, "y": Y}},
    "period": {"dt_s": 0.02, "learning_rate": 3, "u": U, "y": Y},
    "nested records": {"log": [{"t": t, "rig": {"u": u, "y": y}} for t, u, y in ROWS]},
    "channels": {"fs": 50, "channels": [{"name": "u", "data": U}, {"name": "y", "data": Y}]},
    "separate times": {"u": {"time": T[::10], "values": U[::10]}, "y": {"time": T, "values": Y}},
    "separate rates": {"u": {"rate": 5, "data": U[::10]}, "y": {"rate": 50, "data": Y}},
    "metrics": [
        {"metric": {"__name__": name}, "values": list(zip(T, map(str, values), strict=True))}
        for name, values in (("u", U), ("y", Y))
    ],
    "pairs": {"u": [(t, u) for t, u, _ in ROWS[::10]], "y": [(t, y) for t, _, y in ROWS]},
    "record types": [r for t, u, y in ROWS for r in ({"time": t, "u": u}, {"time": t, "y": y})],
    **{o: json.loads(FRAME.to_json(orient=o)) for o in ("records", "split", "index", "table")},
    "by row number": json.loads(FRAME.to_json(orient="columns")),
}


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_document_gives_its_signals_and_sample_time(kind, read):
    log = read(json.dumps(DOCUMENTS[kind], indent=len(kind) % 2 or None))
    prefix = "rig." * (kind == "nested records")
    assert (log[f"{prefix}u"].tolist(), log[f"{prefix}y"].tolist()) == (U, Y)
    assert (get_sample_time(log).value, get_gap_rows(log)) == (0.02, [])


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"up": ROWS, "down": ROWS}),
        json.dumps([RECORDS, RECORDS]),
        json.dumps({"rate_hz": 50, "a": {"u": U, "y": Y}, "b": {"y": Y, "u": U}}),
        json.dumps({"t": T, "runs": [{"u": U, "y": Y}] * 2}),
        2 * (json.dumps({"dt": 0.02, "u": U, "y": Y}) + "\n"),
    ],
    ids=["rows", "records", "columns", "shared time", "a line each"],
)
def test_each_run_is_an_experiment(text, read):
    log = read(text)
    assert log.columns[-1].values.tolist() == Y + Y
    assert (get_sample_time(log).value, get_gap_rows(log), log.break_rows) == (0.02, [60], (60,))


@pytest.mark.parametrize("time_column", [None, "time"])
def test_experiments_stay_separate_when_their_time_is_continuous(time_column, read):
    text = json.dumps({"up": ROWS[:35], "down": ROWS[35:]})
    assert get_gap_rows(read(text, time_column=time_column)) == [35]


def test_the_sheet_option_selects_a_run_and_keeps_the_parent_labels(read):
    document = {"columns": ["t", "u", "y"], "up": ROWS, "down": ROWS[:40]}
    assert read(json.dumps(document), sheet="down")["y"].tolist() == Y[:40]


def test_a_run_at_another_rate_is_skipped_and_noted(read):
    document = {"slow": {"fs": 5, "u": U[:40], "y": Y[:40]}, "fast": {"fs": 50, "u": U, "y": Y}}
    log = read(json.dumps(document))
    assert (len(log), get_sample_time(log)) == (60, (0.02, "s"))
    assert "left out: 'slow'" in log.notes[-1]


def test_sensors_with_the_same_axes_are_simultaneous(read):
    sensor = {"t": T, "x": U, "y": Y, "z": Y}
    assert read(json.dumps({"acc": sensor, "gyro": sensor}))["gyro.x"].tolist() == U


def test_null_is_missing_and_true_is_one(read):
    log = read(
        '{"u": [true, false, true], "y": [1, null, NaN]}'.encode("utf-16"), encoding="utf-16"
    )
    assert (log["u"].tolist(), np.isnan(log["y"]).tolist()) == ([1, 0, 1], [False, True, True])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"rows": ROWS}, indent=1)[:-40], "as JSON.*line"),
        (json.dumps([*ROWS[:9], [1, 2], *ROWS[9:]]), "row 10 of an array has 2 values"),
        ('{"gain": 2}', "no array"),
        ("[" * 5000 + "]" * 5000, "as JSON"),
    ],
    ids=["truncated", "ragged", "settings", "deep"],
)
def test_the_error_for_a_malformed_document_names_its_cause(text, cause, read):
    with pytest.raises(sysid2c.LogError, match=cause):
        read(text)


@pytest.mark.parametrize("key", ["data", "trials"])
def test_many_short_runs_are_experiments(key, read):
    u, y = (np.array(values).cumsum().reshape(10, 6) for values in (np.abs(U), np.abs(Y)))
    runs = [{"u": a.tolist(), "y": b.tolist()} for a, b in zip(u, y, strict=True)]
    log = read(json.dumps({key: runs}))
    assert (log["y"].tolist(), get_gap_rows(log)) == (y.ravel().tolist(), list(range(6, 60, 6)))


def test_objects_with_a_vector_of_joints_are_samples(read):
    records = [{"q": [t + offset for offset in (3, 0, 5, 1, 9, 2)]} for t in T]
    log = read(json.dumps(records))
    assert log["q2"].tolist() == T
    assert "is read as one sample" in log.notes[0]


@pytest.mark.parametrize("as_rows", [False, True])
def test_date_order_applies_to_dates_in_a_document(as_rows, read):
    rows = [[f"01/02/2025 00:00:{second:02}", y] for second, y in enumerate(Y)]
    records = [{"time": time, "y": y} for time, y in rows]
    text = json.dumps([["time", "y"], *rows] if as_rows else records)
    day_first, month_first = (read(text, date_order=order)["time"] for order in ("dmy", "mdy"))
    assert set(day_first - month_first) == {30 * 86400}
    assert "--date-order" in read(text).notes[-1]


def test_a_damaged_line_is_quoted(read):
    line = json.dumps({"u": U, "y": Y})
    assert """invalid JSON: 1 (line 2): '{"u": ['""" in read(f'{line}\n{{"u": [\n{line}').notes[0]
