"""Selection among several tables, labels in serial output, duplicate names and footers."""

import io
from itertools import permutations

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sysid2c
from sysid2c.common.names import find_matching_names, get_unit, number_duplicate_names
from sysid2c.logs.timing.sample_time import get_sample_time


def get_values(row_count):
    return [(37 * k) % 23 / 4 for k in range(row_count)]


def format_rows(template, row_count=60):
    values = enumerate(get_values(row_count))
    return "".join(template.format(k=k, t=k / 2, a=k % 5, y=y) + "\n" for k, y in values)


TABLES = {
    "csv": ("time,u,y\n", "{t},{a},{y}"),
    "csv, same width": ("time,gain,offset\ns,V,V\n", "{t},{a},{y}"),
    "csv, narrow": ("load,height\n", "{a},{y}"),
    "bars": ("Spot | Level\n-----|-----\n", "{a} | {y}"),
    "spaces": ("", "{a} {y}"),
    "serial": ("", "Status {t:.1f}: pwm={a} temp={y}"),
    "other serial": ("", "probe x={a} z={y}"),
}


@pytest.mark.parametrize(("small", "large"), list(permutations(TABLES, 2)))
def test_the_largest_table_is_read_and_the_other_is_noted(read, small, large):
    parts = [
        TABLES[kind][0] + format_rows(TABLES[kind][1], count)
        for kind, count in ((small, 35), (large, 60))
    ]
    for text in ("\n".join(parts), "\nCalibration\n".join(parts[::-1])):
        log = read(text)
        assert log.columns[-1].values.tolist() == get_values(60)
        assert (
            f"Skipped: 35 rows from line {text[: text.index(parts[0])].count('\n') + 1}"
            in log.notes[0]
        )


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("", "\nKp,Ki,Kd\n1,2,3\n"),
        ("", "\nstatistic,u,y\nmin,1,2\nmax,2,3\n"),
        ("a,b,c\n" + format_rows("{k},{a},{y}", 40), ""),
        (format_rows("waiting for sensor {k}", 90), ""),
    ],
    ids=["gains", "summary", "adjacent table", "messages"],
)
def test_other_blocks_add_no_rows(read, above, below):
    log = read(above + "time,u,y\n" + format_rows("{t},{a},{y}") + below)
    assert log["y"].tolist() == get_values(60)


def test_serial_templates_that_share_a_label_are_separate_tables(read):
    log = read(format_rows("t={t} zero={a}", 50) + format_rows("t={t} y={y}"))
    assert (log.names, log["y"].tolist()) == (["t", "y"], get_values(60))


def test_the_header_line_option_selects_a_smaller_table(read):
    text = "a,b\n" + format_rows("{a},{y}", 10) + "\nu,y\n" + format_rows("{a},{y}")
    assert read(text, header_line=1)["b"].tolist() == get_values(10)


def test_a_table_below_the_first_lines_is_found(read):
    text = "a,b\n" + format_rows("{a},{y}", 2100) + format_rows("u={a} y={y}", 2200)
    assert read(text)["y"].tolist() == get_values(2200)


@pytest.mark.parametrize(
    "insert", ["u,y\n", "\nu,y\n", "sensor, timeout\n", "ERROR,ERROR\n", "boot\n" + "Kp=2\n" * 6]
)
def test_a_message_or_a_repeated_header_does_not_split_a_table(read, insert):
    rows = format_rows("{a},{y}")
    assert read(f"u,y\n{rows}{insert}{rows}")["y"].tolist() == get_values(60) * 2


@pytest.mark.parametrize("event_count", [3, 9])
def test_a_note_quotes_skipped_lines(read, event_count):
    events = format_rows("duty: {t} {a}", event_count)
    notes = " ".join(read("\x07" + "=" * 500 + "\n" + events + format_rows("{t} {y}")).notes)
    assert "'duty: 0.0 0'" in notes
    assert notes.isprintable()
    assert len(notes) < 400


@pytest.mark.parametrize(
    ("form", "names"),
    [
        ("Recv:  T:{a} /190.0 B:{a}/60 @:{a} B@:{y}", "T,T target,B,B target,@,B@"),
        ("ok T0:{a} /0.0 T1:{a} /0.0 @0:{a} @1:{y}", "T0,T0 target,T1,T1 target,@0,@1"),
        (
            "n={a} bed: pwm={a} temp={a} tip: pwm={a} temp={y}",
            "n,bed pwm,bed temp,tip pwm,tip temp",
        ),
        ("left: rpm={a}\nright: rpm={y}", "left rpm,right rpm"),
        ('{{"bed": {{"temp": {a}}}, "tip": {{"temp": {y}}}}}', "bed temp,tip temp"),
        ("L(pwm={a} rpm={a}) R(pwm={a} rpm={y})", "L pwm,L rpm,R pwm,R rpm"),
        ("adc[0]={a} adc[1]={y}", "adc[0],adc[1]"),
        ("Sample {k}: u={a} y={y}", "Sample,u,y"),
        ("x={a} x={y}", "x,x_2"),
    ],
)
def test_serial_values_get_distinct_labels(read, form, names):
    log = read(format_rows(form))
    assert log.names == names.split(",")
    assert log.columns[-1].values.tolist() == get_values(60)


def test_seconds_that_start_a_status_line_are_the_time(read):
    assert get_sample_time(read(format_rows(TABLES["serial"][1]))) == (0.5, None)


def test_repeated_names_are_numbered_before_their_unit(read):
    log = read("ok,U (V),ok,U (V)\n" + format_rows("1,{a},0,{y}"))
    assert log.names == ["ok", "U (V)", "ok_2", "U_2 (V)"]
    assert log["U_2"].tolist() == get_values(60)
    assert "'ok_2', 'U_2 (V)'" in log.notes[0]


@given(st.lists(st.sampled_from(["a", "a_2", "a_3", "a (V)", "a_2 (V)", "(V)"])))
def test_numbering_makes_names_unique_and_keeps_first_occurrences(names):
    numbered = number_duplicate_names(names)
    assert len(set(numbered)) == len(names)
    assert all(numbered[names.index(name)] == name for name in names)


def test_an_array_index_is_not_a_unit():
    names = ["gyro[0] (deg/s)", "gyro[1] (deg/s)", "motor[0]", "R(1,2)", "acc[x]"]
    assert list(map(get_unit, names)) == ["deg/s", "deg/s", None, None, None]
    assert find_matching_names("GYRO[1]", names) == [names[1]]
    assert find_matching_names("motor[1]", names) == find_matching_names("motor", names) == []


def save_workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


SHEET = [["time", "u", "y"], *([k, k % 5, y] for k, y in enumerate(get_values(30)))]


@pytest.mark.parametrize(
    "footer",
    [
        [[None, None, 0]],
        [[0]],
        [[], [None, 2.5, 3.5]],
        [[], [30, 2.5]],
        [[None, "mean", 3.5], [None, "std", 1.5]],
    ],
)
def test_formula_results_below_a_table_are_not_samples(read, footer):
    log = read(save_workbook(SHEET + footer))
    assert log["y"].tolist() == get_values(30)
    assert "skipped" in log.notes[-1]


def test_a_last_sample_may_lack_a_cell(read):
    assert len(read(save_workbook([*SHEET, [30, 1]]))) == 31


def test_the_sheet_with_most_samples_is_read(read):
    log = read(save_workbook(SHEET[:15], SHEET, SHEET[:20]))
    assert len(log) == 30
    assert "'Sheet2' is read" in log.notes[0]


def test_duplicate_names_in_a_mapping_are_rejected():
    with pytest.raises(sysid2c.LogError, match="2 columns named"):
        sysid2c.inspect({1: [1, 2], "1": [3, 4]})
