"""Synthetic text files in the layouts that instruments, terminals and spreadsheets write."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

import sysid2c
from sysid2c.logs.timing.sample_time import get_gap_rows, get_sample_time

ROW_COUNT = 60
A = [((37 * k) % 23 - 11) / 4 for k in range(ROW_COUNT)]
B = [1000 + (53 * k) % 31 * 12.5 for k in range(ROW_COUNT)]
BANNER = "=~=~=~= PuTTY log 2020.01.02 03:04:05 =~=~=~=\n"


def format_lines(template, end="\n"):
    return "".join(template.format(k=k, t=k / 8, a=A[k], b=B[k]) + end for k in range(ROW_COUNT))


def use_decimal_commas(text):
    return text.replace(".", ",")


def add_setting_columns(text, settings, template):
    rows = text.splitlines()
    pairs = [*settings, *[","] * len(rows)]
    return "".join(
        template.format(row=row, pair=pair) for row, pair in zip(rows, pairs, strict=False)
    )


PLAIN_ROWS = format_lines("{a},{b}")
OSCILLOSCOPE_SETTINGS = [
    "Record Length,60",
    "Sample Interval,2e-3",
    "Source,CH1",
    "Vertical Scale,0.5",
]
LAYOUTS = {
    "no header": (PLAIN_ROWS, "col1 col2"),
    "title, no header": ("My run\n" + PLAIN_ROWS, "col1 col2"),
    "comment header": ("# rig 4\n# a,b\n" + PLAIN_ROWS, "a b"),
    "numpy": ("# a b\n" + format_lines("{a:.18e} {b:.18e}"), "a b"),
    "settings": ("Gain,4\nOffset,0.5\nOperator,Kim\n\na,b\n" + PLAIN_ROWS, "a b"),
    "long preamble": ("".join(f"key{n} = {n}\n" for n in range(300)) + "a,b\n" + PLAIN_ROWS, "a b"),
    "table of settings": ("gain,range\n4,10\n\na,b\n" + PLAIN_ROWS, "a b"),
    "settings like rows": ("Rate,100,5\nmode,a,b\n" + format_lines("run,{a},{b}"), "mode a b"),
    "settings on the left": (
        add_setting_columns(PLAIN_ROWS, OSCILLOSCOPE_SETTINGS, "{pair},,{row},\n"),
        "col1 col2",
    ),
    "settings on the right": (
        add_setting_columns("a,b\n" + PLAIN_ROWS, OSCILLOSCOPE_SETTINGS, "{row},,{pair}\n"),
        "a b",
    ),
    "settings on a few lines": ("a,b\n" + PLAIN_ROWS.replace("\n", ",Kp,2\n", 3), "a b"),
    "units row": ("a,b\nV,rpm\n" + PLAIN_ROWS, "a b"),
    "unknown units row": ("a,b\n[furlong],smoot/s\n" + PLAIN_ROWS, "a b"),
    "names that are units": ("V,A\n" + PLAIN_ROWS, "V A"),
    "numbered channels": ("time,1,2\n" + format_lines("{t},{a},{b}"), "time 1 2"),
    "names of rails": ("time,5V,12V\n" + format_lines("{t},{a},{b}"), "time 5V 12V"),
    "a switch's name": ("on,b\n" + PLAIN_ROWS, "on b"),
    "dates and remarks": (
        "when,why,a,b\n" + format_lines("2024-05-06 07:08:{k:02},step 1,{a},{b}"),
        "when why a b",
    ),
    "states": (format_lines("mode: RUN a: {a} b: {b}").replace("RUN", "IDLE", 25), "mode a b"),
    "date and time": (
        "Date Time a b\n" + format_lines("2024-05-06 07:08:{k:02} {a} {b}"),
        "Date_Time a b",
    ),
    "spaces and a title": ("My first long run\n" + format_lines("{a} {b}"), "col1 col2"),
    "fortran": (format_lines("{a:.6E} {b:.6E}").replace("E", "D"), "col1 col2"),
    "data logger": (
        "when,n,a,b\nTS,RN,Volts,Deg C\n,,Min,Avg\n" + format_lines("{t},{k},{a},{b}"),
        "when n a b",
    ),
    "group names": ("Motor,\na,b\n" + PLAIN_ROWS, "a b"),
    "bars": ("| a | b |\n|---|---|\n" + format_lines("| {a} | {b} |"), "a b"),
    "aligned": (
        "  first one   second one\n" + format_lines("{a:10.2f} {b:12.1f}"),
        "first_one second_one",
    ),
    "spaces, units in names": ("a (V) b (rpm)\n" + format_lines("{a} {b}"), "a_(V) b_(rpm)"),
    "spaces, decimal commas": ("a b\n" + use_decimal_commas(format_lines("{a} {b}")), "a b"),
    "spaces and words": ("mode a b\n" + format_lines("run {a} {b}"), "mode a b"),
    "spaces and dates": (format_lines("2024-05-06 07:08:{k:02} {a} {b}"), "time col2 col3"),
    "tabs, decimal commas": (use_decimal_commas(format_lines("{a}\t{b}")), "col1 col2"),
    "comma and tab": ("a,\tb\n" + format_lines("{a},\t{b}"), "a b"),
    "colons": ("a:b\n" + format_lines("{a}:{b}"), "a b"),
    "closing semicolon": ("a,b;\n" + format_lines("{a},{b};"), "a b"),
    "thousands": ("a,b\n" + format_lines('{a},"{b:,}"'), "a b"),
    "thousands points": (
        "a;b\n" + use_decimal_commas(format_lines("{a};{b:_}")).replace("_", "."),
        "a b",
    ),
    "unit suffixes": (BANNER + format_lines("{a}mA; {b} rpm"), "col1 col2"),
    "spaced units": (format_lines("{a} V {b} rpm"), "col1 col2"),
    "truncated ends": (
        BANNER + "5rpm\n" + format_lines("{a:.2f}V,{b}rpm") + "1.00V,10",
        "col1 col2",
    ),
    "truncated numbers": (
        BANNER + "75,1000.0\n" + format_lines("{a:.2f},{b}") + "1.00,10",
        "col1 col2",
    ),
    "truncated last number": ("a,b\n" + PLAIN_ROWS + "1.0,10", "a b"),
    "truncated last row": ("a,b\n" + PLAIN_ROWS + "1.", "a b"),
    "boot noise": (b"\xff\xfe\x00x\x9c\nrst:0x1 (POWERON)\na,b\n" + PLAIN_ROWS.encode(), "a b"),
    "total": ("mode,a,b\n" + format_lines("run,{a},{b}") + "Total,1.5,9000.5\n", "mode a b"),
    "footer": ("a,b\n" + PLAIN_ROWS + "\nSamples,60\nDone\n", "a b"),
    "labels": (BANNER + "b: 3\n" + format_lines("a: {a}V, b: {b}rpm", "\r\n") + "a: 1", "a b"),
    "plotter": (format_lines("a:{a},b:{b}"), "a b"),
    "equals": ("Starting up\n" + format_lines("t={t} mode=run a={a} b={b}"), "t mode a b"),
    "padded": (format_lines("a ={a:6.2f} V | b ={b:7.1f}"), "a b"),
    "digits in labels": (format_lines("T1: {a} m/s^2\tSensor 2: {b}"), "T1 Sensor_2"),
    "labels, decimal commas": (use_decimal_commas(format_lines("a: {a} b: {b}")), "a b"),
    "one label": (format_lines("acc: {a}, {b}"), "acc1 acc2"),
    "a line each": (format_lines("a: {a} V\nb: {b}\n-----"), "a b"),
    "json lines": (format_lines('{{"a": {a}, "b": {b}}}'), "a b"),
    "colours": (format_lines("\x1b[0;32mI ({k}0) pid: a={a} b={b}\x1b[0m"), "time a b"),
    "monitor": (format_lines("10:11:{k:02}.250 -> a: {a} b: {b}"), "time a b"),
    "monitor header": (
        "10:10:59.000 -> a,b\n" + format_lines("10:11:{k:02}.250 -> {a},{b}"),
        "time a b",
    ),
    "logging": (format_lines("2024-05-06 07:08:{k:02},125 INFO a={a} b={b}"), "time a b"),
    "bracketed": (format_lines("[{t:8.3f}] a={a} b={b}"), "time a b"),
}


@pytest.mark.parametrize("kind", LAYOUTS)
def test_each_text_layout_gives_its_names_and_values(kind, read):
    content, names = LAYOUTS[kind]
    log = read(content)
    assert [name.replace(" ", "_") for name in log.names] == names.split()
    assert [log[name].tolist() for name in log.names[-2:]] == [A, B]


def test_units_come_from_names_rows_and_cells(read):
    for text in ("a (V),b [rpm]\n" + PLAIN_ROWS, LAYOUTS["units row"][0], LAYOUTS["labels"][0]):
        assert [column.unit for column in read(text).columns] == ["V", "rpm"]


@pytest.mark.parametrize(
    ("text", "period"),
    [
        (LAYOUTS["settings on the left"][0], (0.002, "s")),
        ("# Sample rate: 2 kHz\na,b\n" + PLAIN_ROWS, (0.0005, "s")),
        ("Sampling period (ms);2,5\na;b\n" + format_lines("{a};{b}"), (2.5, "ms")),
        ("X,CH1,Start,Increment\nSequence,Volt,0,1e-6\n" + format_lines("{k},{a},"), (1e-6, "s")),
        (
            "Delta_X\t0,25\t0,25\nX_Value\ta\tb\n" + use_decimal_commas(format_lines("\t{a}\t{b}")),
            (0.25, "s"),
        ),
        ("Sample time: 12:30:00\na,b\n" + PLAIN_ROWS, None),
    ],
)
def test_a_declared_sample_time_is_used(text, period, read):
    assert get_sample_time(read(text)) == period


def test_skipped_lines_are_counted_and_a_lost_sample_splits_the_record(read):
    rows = PLAIN_ROWS.splitlines()
    rows[10:10] = ["# paused", "Battery low"]
    rows[32:32] = ["1.5,101.5,1000"]
    rows[43:43] = ["a,b"]
    log = read("\n".join(["Rig 4", "a,b", *rows, ""]))
    assert log["a"].tolist() == A
    assert set(log.notes) == {
        "Lines skipped as text outside the table: 1 (line 1): 'Rig 4'.",
        "Lines skipped as comments: 1 (line 13): '# paused'.",
        "Lines skipped as text among the samples: 2 (lines 14, 46), such as 'Battery low'.",
        "Lines skipped as truncated or damaged: 1 (line 35): '1.5,101.5,1000'.",
    }
    assert get_gap_rows(log) == [30, 40]


def test_a_short_decimal_in_the_last_line_is_not_treated_as_truncated(read):
    assert read("a,b\n" + "1,2.25\n" * 30 + "1,2.5")["b"][-1] == 2.5


def test_an_ambiguous_header_is_noted(read):
    assert "--header-line" in read("a,b\nfurlong,smoot\n" + PLAIN_ROWS).notes[-1]


def test_hexadecimal_counts_are_numbers(read):
    for text in ("adc\n0x1F\n0x0a0\n", "adc: 0x1F\nadc: 0x0a0\n"):
        assert read(text)["adc"].tolist() == [31, 160]


def test_a_clean_file_has_no_notes(read):
    assert read("a,b\n" + PLAIN_ROWS).notes == ()


def test_a_column_with_no_values_reads_as_missing(read):
    log = read("a,b,lab\n" + format_lines("{a},{b},"))
    assert log.names == ["a", "b"]
    assert np.isnan(log["lab"]).all()


def test_options_resolve_ambiguous_files(read):
    assert read("y\n1,234\n2,5\n", decimal="comma")["y"].tolist() == [1.234, 2.5]
    assert "--decimal" in " ".join(read("1,234\n2,5\n").notes)
    assert read("u;y\n1;1,234\n2;7\n", decimal=".")["y"].tolist() == [1234, 7]
    assert read("u;y\n1;1.234\n2;7\n", decimal=",")["y"].tolist() == [1234, 7]
    assert read("400,500\n" + PLAIN_ROWS, header_line=1)["500"].tolist() == B
    assert read("a,a\n" + PLAIN_ROWS, header_line=0)["col2"].tolist() == B
    assert read("a~b\n" + format_lines("{a}~{b}"), separator="~")["b"].tolist() == B


@pytest.mark.parametrize(
    "options",
    [
        {"separator": "ab"},
        {"decimal": ";"},
        {"header_line": -1},
        {"sheet": "x"},
        {"sample_time": "0"},
        {"sample_time": "3 parsec"},
        {"date_order": "myd"},
    ],
)
def test_the_error_for_an_invalid_option_names_it(options, read):
    with pytest.raises(sysid2c.LogError, match="--" + next(iter(options)).replace("_", "-")):
        read("a,b\n" + PLAIN_ROWS, **options)


def test_real_world_logs_match_their_index(public_data):
    def parse_cell(cell):
        if isinstance(cell, str) and ":" in cell:
            return datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp()
        return float(cell)

    for entry in json.loads((public_data / "wild/index.json").read_text()):
        for expected in (entry, *entry.get("other_sheets", ())):
            sheet = None if expected is entry else expected["sheet"]
            log = sysid2c.read_log(public_data / "wild" / entry["file"], sheet=sheet)
            assert (len(log), log.names) == (expected["rows"], expected["columns"] or log.names)
            for row, key in ((0, "first_row"), (-1, "last_row")):
                actual = [log[name][row] for name in log.names]
                assert actual == pytest.approx(list(map(parse_cell, expected[key])), rel=1e-12)
            if "units" in expected:
                columns = sysid2c.inspect(log).summary()["columns"]
                assert [column["unit"] for column in columns] == expected["units"]
            if "sample_time" in expected:
                assert get_sample_time(log) == (expected["sample_time"], "s")
