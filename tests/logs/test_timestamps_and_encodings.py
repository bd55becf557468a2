"""Timestamps in text and serial output, encodings, compressed files and standard input."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pytest

import sysid2c
from sysid2c.logs.timing.sample_time import get_gap_rows, get_sample_time

K = np.arange(200)
MILLIS = 1000 + 10 * K + np.random.default_rng(0).integers(0, 2, 200) + 500 * (K >= 80)
TEXT = "u,T (\u00b0C)\n" + "".join(f"{k % 3},{k % 7}.5\n" for k in range(30))


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("date", ["25.03.2024", "25.03.24", "2024.03.25"])
def test_a_dotted_date_is_not_a_number(read, date, mark):
    log = read(
        "Date;Time;y\n" + "".join(f"{date};10:00:{k:02};{k % 3}{mark}5\n" for k in range(30))
    )
    assert (log.timebase.times[0], log["y"][1]) == (1711360800, 1.5)
    assert get_sample_time(log) == (1, "s")


@pytest.mark.parametrize(
    ("form", "period", "signals"),
    [
        ("$DATA,{t},{u},{y}", (10, None), ["col3", "col4"]),
        ("{u},{y},{t}", (10, None), ["col1", "col2"]),
        ("\x1b[0;32mI ({t}) motor: pwm={u} speed={y}\x1b[0m", (10, "ms"), ["pwm", "speed"]),
        ("I ({t}) motor: pwm={u}\nI ({t}) hall: speed={y}", (10, "ms"), ["pwm", "speed"]),
        ("[00:00:{s:06.3f},000] <inf> main: pwm={u} speed={y}", (0.01, "s"), ["pwm", "speed"]),
    ],
)
def test_firmware_timestamps_become_the_time_column(read, form, period, signals):
    lines = (form.format(t=t, s=t / 1e3, u=k % 3, y=k % 7 / 2) for k, t in enumerate(MILLIS))
    log = read("\n".join(lines) + "\n")
    assert (get_sample_time(log), get_gap_rows(log)) == (period, [80])
    assert [c.name for c in log.columns if c.is_numeric and c.name != "time"] == signals


def test_a_position_signal_is_not_a_timer(read):
    position = np.cumsum(100 + 10 * np.sin(K / 9)).round()
    assert (
        get_sample_time(read("".join(f"{k % 3},{p:.0f}\n" for k, p in enumerate(position)))) is None
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_the_encoding_option_decodes_the_file(read, encoding):
    log = read(TEXT.encode(encoding), encoding=encoding)
    assert (log.names, log["T"][1], log.notes) == (["u", "T (\u00b0C)"], 1.5, ())


def test_a_wrong_encoding_is_reported(read):
    assert "--encoding" in read(TEXT.encode("cp1252")).notes[-1]
    with pytest.raises(sysid2c.LogError, match="--encoding utf-16"):
        read(TEXT.encode("utf-16"))
    with pytest.raises(sysid2c.LogError, match="unknown encoding"):
        read(TEXT, encoding="klingon")


def compress_zip(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("log.csv", data)
    return file.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, compress_zip])
def test_a_compressed_file_is_rejected_as_compressed(read, pack):
    with pytest.raises(sysid2c.LogError, match="is compressed"):
        read(pack(TEXT.encode()))


def test_standard_input_is_read_once(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert len(sysid2c.read_log("-")) == 30
    with pytest.raises(sysid2c.LogError, match="only once"):
        sysid2c.read_log("-")
