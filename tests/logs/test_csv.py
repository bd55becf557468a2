"""Common variants of a CSV file, and the errors for malformed ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sysid2c

PLAIN_CSV = "time,pwm,speed\n0,0.5,10.25\n1,0.75,-11.5\n2,0.125,1e3\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN_CSV,
        "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
        PLAIN_CSV.replace("\n", "\r"),
        PLAIN_CSV.replace(",", "\t"),
        PLAIN_CSV.replace(",", ";").replace(".", ","),
        PLAIN_CSV.replace(",", " , "),
        PLAIN_CSV.replace("\n", ",\n"),
        PLAIN_CSV.replace("\n", "\n\n,,\n"),
        PLAIN_CSV.upper().rstrip(),
        PLAIN_CSV.replace("speed\n", "speed\ns,-,1/min\n"),
        PLAIN_CSV.replace("-", "\N{MINUS SIGN}"),
        PLAIN_CSV + "End of log\n",
        "Bench 3, run 12\n\n" + PLAIN_CSV,
        '"time","pwm","speed"\n"0","0,5","10,25"\n"1","0,75","-11,5"\n"2","0,125","1000"\n',
    ],
)
def test_csv_variants_give_the_same_values(text, read):
    log = read(text)
    assert log["pwm"].tolist() == [0.5, 0.75, 0.125]
    assert log["speed"].tolist() == [10.25, -11.5, 1000]


def test_an_empty_cell_is_a_missing_value(read):
    assert np.isnan(read(PLAIN_CSV.replace("0.75", ""))["pwm"]).tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("speed\n1,5\n2,25\n", "--decimal comma"),
        ('pwm,speed\n1,2\n3,4\n5,"\n6,7\n', "line 4 opens a quote"),
        ("pwm,speed\n", "no rows"),
        (PLAIN_CSV.replace("-11.5", "oops"), "line 3: 'oops' in column 'speed'"),
        (PLAIN_CSV + "3,1,2,3\n", "line 5"),
        ("time,speed\n0,1,2\n1,2,3\n", "cell 3 .* --header-line 0"),
        ("pwm;speed\n1;1,234\n2;2,345\n", "line 2: '1,234' .* --decimal"),
        ("pwm,speed\n1,5 V\n2,900 mV\n3,4 V\n", "line 3: '900 mV' .* not in 'V'"),
        ("pwm,speed\n1,1.5k\n2,900\n3,1.2k\n", "line 3: '900' .* not in 'k'"),
        ("pwm,speed\n1,#DIV/0!\n2,3\n3,4\n", "line 2: '#DIV/0!'"),
        ('pwm,speed,why\n1,2,"a\n2,3,b\n3,4,c\n', "line 2 opens a quote"),
        (PLAIN_CSV.replace("speed", "sped"), "Did you mean 'sped'"),
        (PLAIN_CSV.encode("utf-16"), "UTF-8"),
    ],
)
def test_the_error_for_a_malformed_file_names_its_cause(text, cause, read):
    with pytest.raises(sysid2c.LogError, match=cause):
        read(text)["speed"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_floats_round_trip_exactly(read, values):
    log = read("u,y\n" + "".join(f"1,{value!r}\n" for value in values))
    assert log["y"].tobytes() == np.array(values).tobytes()


def test_time_counter_and_text_columns_are_not_inputs():
    random = np.random.default_rng(0)
    rows = np.arange(100)
    log = {"t (ms)": 5 * rows, "n": rows, "state": ["on?"] * 100, "T": random.normal(size=100)}
    model = sysid2c.fit({**log, "y": random.normal(size=100)}, taps=1)
    assert model.inputs == ["T"]
    assert model.spec.sample_time.describe() == "5 ms"
