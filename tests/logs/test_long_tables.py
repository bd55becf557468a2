"""Long tables, stacked traces, and the alignment that both use."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysid2c
from sysid2c.logs.column import Column
from sysid2c.logs.sources import to_log
from sysid2c.logs.timing.sample_time import get_gap_rows, get_sample_time
from sysid2c.logs.traces.alignment import Trace, align_traces

K = np.arange(120)
TIME = K / 4
VALVE = np.random.default_rng(0).integers(0, 100, 12).repeat(10).astype(float)
FLOW = (200 + 30 * np.sin(K / 9)).round(3)
RELAY = np.random.default_rng(1).integers(0, 2, 120)
WIDE = pd.DataFrame({"time": TIME, "valve": VALVE, "flow": FLOW})
BLOCKS = WIDE.melt("time", var_name="tag")
LONG = BLOCKS.sort_values("time", kind="stable", ignore_index=True)
TIMESTAMPS = pd.Timestamp("2025-01-31 23:59:50") + pd.to_timedelta(LONG.time, "s")


def write_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def write_binary(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


def assert_signals(log):
    log = log.sort_chronologically()
    assert (log["valve"].tolist(), log["flow"].tolist()) == (VALVE.tolist(), FLOW.tolist())
    assert get_sample_time(log).value == 0.25


LONG_TABLES = {
    "interleaved": write_csv(LONG),
    "blocks": write_csv(BLOCKS[["value", "tag", "time"]]),
    "shuffled": write_csv(LONG.sample(frac=1, random_state=0)),
    "newest first": write_csv(LONG[::-1]),
    "no header": write_csv(LONG, header=False),
    "extra columns": write_csv(LONG.assign(id=LONG.index, site="A", quality=192, limit=300)),
    "other names": write_csv(LONG.set_axis(["Zeit", "Ort", "Zahl"], axis=1), sep=";", decimal=","),
    "polled": write_csv(LONG.assign(time=LONG.time + (LONG.tag == "valve") * 0.002)),
    "on change": write_csv(LONG[(LONG.tag == "flow") | (LONG.index % 20 == 0)]),
    "unnamed, on change": write_csv(
        LONG.assign(time=LONG.time - (LONG.tag == "valve") * 0.01)[
            (LONG.tag == "flow") | (LONG.index % 20 == 0)
        ].set_axis(["time", "a", "b"], axis=1)
    ),
    "tag once per block": write_csv(BLOCKS.assign(tag=BLOCKS.tag.mask(BLOCKS.tag.duplicated()))),
    "date and clock": write_csv(
        LONG.assign(date=TIMESTAMPS.dt.date, time=TIMESTAMPS.dt.strftime("%H:%M:%S.%f"))
    ),
    "json lines": LONG.to_json(orient="records", lines=True) + '{"time": 3',
    "json records": LONG.to_json(orient="records"),
    "parquet": write_binary(pl.DataFrame(LONG.to_dict("list")).write_parquet),
    "workbook": write_binary(LONG.to_excel, index=False),
}


@pytest.mark.parametrize("kind", LONG_TABLES)
def test_a_long_table_gives_a_column_for_each_tag(kind, read):
    log = read(LONG_TABLES[kind])
    assert len(log.columns) == 3
    assert_signals(log)


def test_a_long_data_frame_gives_a_column_for_each_tag():
    assert_signals(to_log(LONG.assign(time=TIMESTAMPS)))


def test_each_tag_has_a_separate_unit_read_error_and_quality(read):
    table = LONG.assign(unit=LONG.tag.map({"valve": "%", "flow": "l/s"}), quality="Good")
    table = table.astype({"value": object})
    table.loc[4, "value"], table.loc[7, "quality"] = "Timeout", "Bad"
    log = read(write_csv(table))
    assert [column.unit for column in log.columns[1:]] == ["%", "l/s"]
    assert np.flatnonzero(np.isnan(log["flow"])).tolist() == [3]
    with pytest.raises(sysid2c.LogError, match="line 6: 'Timeout' in column 'valve'"):
        log["valve"]


def test_a_second_column_of_tags_qualifies_the_first(read):
    table = pd.concat([LONG.assign(device="A"), LONG.assign(device="B", value=-LONG.value)])
    log = read(write_csv(table.sort_values("time", kind="stable")))
    assert (log["A.flow"].tolist(), log["B.flow"].tolist()) == (FLOW.tolist(), (-FLOW).tolist())


def test_a_clock_that_restarts_splits_a_long_table(read):
    run = LONG.assign(time=LONG.time + (LONG.tag == "valve") * 0.002)
    log = read(write_csv(pd.concat([run, run])))
    assert (log["valve"].tolist(), get_gap_rows(log)) == (2 * VALVE.tolist(), [120])


@pytest.mark.parametrize(
    "table",
    [
        WIDE.assign(mode=np.where(VALVE > 50, "OPEN", "SHUT")),
        WIDE[["time", "flow"]].assign(mode=np.where(K % 3, "A", "B")),
        WIDE[["time"]].assign(name=np.where(K < 60, "warm", "cool"), value=FLOW),
        pd.concat([WIDE.assign(name="slow"), WIDE.assign(name="fast")]),
        pd.DataFrame({"point": K % 5, "height": 3 * (K % 5) + FLOW / 100}),
        pd.DataFrame({"t": TIME, "signal": RELAY, "value": 5 * RELAY + FLOW / 100}),
        pd.DataFrame({"signal": VALVE > 50, "value": FLOW}).astype(float),
        pd.DataFrame({"t": TIME, "pid": VALVE, "process_value": FLOW}),
        pd.DataFrame(
            {"t": TIME, "pump": np.where(RELAY, "RUN", "IDLE"), "flow": 50 * RELAY + FLOW}
        ),
        pd.DataFrame({"t": TIME, "name": np.where(VALVE > 50, "RUN", "STOP"), "value": FLOW}),
        pd.DataFrame({"t": K % 60, "mode": np.where(K < 60, "heat", "cool"), "value": FLOW}),
        pd.DataFrame({"t": K % 60, "id": K // 60, "u": VALVE, "process_value": FLOW}),
        pd.DataFrame({"t": K % 60, "level": np.where(K < 60, "a", "b"), "u": K // 60, "y": FLOW}),
    ],
    ids=[
        "state",
        "fast state",
        "phases",
        "runs",
        "cyclic integer",
        "binary input",
        "no time",
        "integer input",
        "relay",
        "named state",
        "run per mode",
        "numbered runs",
        "step tests",
    ],
)
def test_a_column_of_states_or_runs_is_not_a_tag_column(table, read):
    log = read(write_csv(table))
    assert (len(log), log.names) == (len(table), list(table))


def test_an_ambiguous_tag_is_named_in_a_note(read):
    table = pd.DataFrame({"point": K % 5, "height": 3 * (K % 5) + FLOW / 100})
    assert "--tag-column 'point'" in read(write_csv(table)).notes[-1]


def test_integers_with_common_timestamps_are_tags_under_any_name(read):
    table = LONG.assign(tag=40001 + LONG.index % 2).rename(columns={"tag": "register"})
    assert read(write_csv(table))["register_40002"].tolist() == FLOW.tolist()


def test_a_sample_with_a_text_value_is_not_a_header(read):
    table = LONG.assign(time=TIMESTAMPS).astype({"value": object})
    table.loc[[51, 101], "value"] = "Bad"
    assert read(write_csv(table))["valve"].tolist() == VALVE.tolist()


def test_the_tag_column_option_overrides_detection(read):
    assert len(read(LONG_TABLES["interleaved"], tag_column="none")) == 240
    numbered = write_csv(LONG.assign(tag=LONG.index % 2).rename(columns={"tag": "source"}))
    assert read(numbered, tag_column="source")["source_1"].tolist() == FLOW.tolist()


def write_stack(heading, row="{},{}\n", valve_step=1):
    blocks = (("valve", "%", VALVE, valve_step), ("flow", "l/s", FLOW, 1))
    return "".join(
        heading.format(name=name, unit=unit, n=n)
        + "".join(map(row.format, TIME[::step], values[::step], strict=True))
        for n, (name, unit, values, step) in enumerate(blocks)
    )


STACKS = {
    "headers": write_stack("time (s),{name} ({unit})\n"),
    "settings": "Export 2\n" + write_stack("{n}.Name; {name}\n{n}.Data;\n", "; {}; {}\n"),
    "titles": write_stack("\n\n# {name}\n", "{} {}\n"),
    "title and header": write_stack("Channel: {name}\nUnit: {unit}\ntime,value\n"),
    "bare values": write_stack("Signal: {name}\nSample rate: 4 Hz\n", "{1}\n"),
    "two rates": write_stack("[{name}]\n", valve_step=10),
    "remark": write_stack("time,{name}\n").replace("\n10.0,", "\nbuffer low\n10.0,"),
}


@pytest.mark.parametrize("kind", STACKS)
def test_stacked_traces_become_columns(kind, read):
    assert_signals(read(STACKS[kind]))


@pytest.mark.parametrize("heading", ["time,y\n", "Run {n}\ntime,y\n"])
def test_blocks_of_one_signal_stay_experiments(heading, read):
    log = read(write_stack(heading))
    assert (log.names, get_gap_rows(log)) == (["time", "y"], [120])


def test_titled_runs_without_time_are_not_stacked_traces(read):
    rows = WIDE[["valve", "flow"]].sort_values("valve").to_csv(index=False, header=False)
    assert "col2" in read(f"slow\n{rows}fast\n{rows}")


def test_columns_with_separate_time_axes_are_aligned(read):
    columns = {"time_u": TIME[::10], "valve": VALVE[::10], "time_y": TIME, "flow": FLOW}
    assert_signals(read(write_csv(pd.DataFrame({n: pd.Series(v) for n, v in columns.items()}))))


@pytest.mark.parametrize(
    ("name", "times"), [("host_time", TIME + 0.1), ("time_ms", 1000 * TIME)], ids=["clock", "unit"]
)
def test_a_second_clock_for_the_same_rows_causes_no_alignment(name, times, read):
    table = pd.DataFrame({"time_s": TIME, "valve": VALVE, name: times, "flow": FLOW})
    log = read(write_csv(table))
    assert log.names == list(table)
    assert_signals(log)


def align_with_grid(times, values, unit="s"):
    grid = Trace(Column("time (s)", TIME), (Column("flow", FLOW),))
    other = Trace(Column(f"time ({unit})", times), (Column("other", values),))
    return align_traces([grid, other], "log").columns[2].values


@settings(max_examples=25)
@given(st.floats(0.3, 0.6), st.floats(-0.2, 0))
def test_a_ramp_is_interpolated_exactly_at_any_rate(step, start):
    times = np.arange(start, 31, step)
    aligned = align_with_grid(1000 * times, 3 * times, "ms")
    # A timestamp within a tenth of a step may count as simultaneous.
    assert aligned == pytest.approx(3 * TIME, abs=3 * 0.025 + 1e-9)
    assert np.isfinite(aligned).all()


def test_a_smooth_signal_is_missing_outside_its_samples_and_within_its_gaps():
    times = np.r_[TIME[4:50], TIME[60:110]] + 0.125
    aligned = align_with_grid(times, 3 * times)
    is_covered = ((K > 4) & (K < 50)) | ((K > 60) & (K < 110))
    assert aligned == pytest.approx(np.where(is_covered, 3 * TIME, np.nan), nan_ok=True)


def test_a_signal_logged_on_change_is_held_from_its_first_sample():
    aligned = align_with_grid(np.array([1.1, 7.0, 9.9]), np.array([5.0, 8.0, 2.0]))
    expected = np.select([TIME >= 9.9, TIME >= 7, TIME >= 1.1], [2, 8, 5], np.nan)
    assert aligned == pytest.approx(expected, nan_ok=True)
