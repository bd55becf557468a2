"""MAT, NumPy, Parquet, WAV and workbook files."""

import io
import wave
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
from scipy.io import savemat, wavfile

import sysid2c
from sysid2c.logs.timing.sample_time import get_sample_time

U, Y = np.random.default_rng(0).normal(size=(2, 30))
DATETIMES = [datetime(2024, 2, 28, 23, 59, 55) + timedelta(seconds=k / 2) for k in range(30)]


def write_to_bytes(write, *arguments, **keywords):
    file = io.BytesIO()
    write(file, *arguments, **keywords)
    return file.getvalue()


def make_workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return write_to_bytes(book.save)


FILES = {
    "mat": write_to_bytes(
        savemat, {"u": U, "y": Y[:, None], "Ts": 0.5, "gains": [1, 2], "who": "me"}
    ),
    "mat 4": write_to_bytes(savemat, {"u": U, "y": Y}, format="4"),
    "struct": write_to_bytes(savemat, {"run": {"u": U, "y": Y}}),
    "npz": write_to_bytes(np.savez_compressed, u=U, y=Y),
    "npy": write_to_bytes(np.save, np.rec.fromarrays([U, Y], names="u,y")),
    "parquet": write_to_bytes(pl.DataFrame({"u": U, "y": Y, "list": [[1]] * 30}).write_parquet),
}


@pytest.mark.parametrize("kind", FILES)
def test_arrays_round_trip_exactly(kind, read):
    log = read(FILES[kind])
    assert log.names == ["u", "y"]
    assert (log["u"].tobytes(), log["y"].tobytes()) == (U.tobytes(), Y.tobytes())


def test_variables_of_another_length_are_noted_and_selectable(read):
    log = read(FILES["mat"])
    assert "'gains'" in " ".join(log.notes)
    assert get_sample_time(log) == (0.5, None)
    assert read(FILES["mat"], sheet="gains")["gains"].tolist() == [1, 2]


def test_a_matrix_has_its_samples_along_its_longer_axis(read):
    for matrix in (np.array([U, Y]), np.array([U, Y]).T):
        assert (read(write_to_bytes(np.savez, data=matrix))["data2"] == Y).all()


def test_a_time_vector_overrides_a_declared_sample_time(read):
    time = 0.004 * np.arange(30)
    capture = {"X": {"Data": time}, "Y": {"Speed": Y}, "Settings": {"SamplingPeriod": 0.001}}
    log = read(write_to_bytes(savemat, {"capture": capture}))
    assert get_sample_time(log) == (0.004, "s")
    assert "0.001" in " ".join(log.notes)


def test_the_longer_experiment_is_read_and_the_other_is_selectable(read):
    time = np.arange(30) / 10
    content = write_to_bytes(
        np.savez, t_val=time[:25], u_val=Y[:25], y_val=U[:25], t=time, u=U, y=Y
    )
    log = read(content)
    assert log.names == ["t", "u", "y"]
    assert "'t_val', 'u_val', 'y_val'" in log.notes[0]
    assert read(content, sheet="y_val").names == ["t_val", "u_val", "y_val"]


def test_arrays_with_separate_time_vectors_are_aligned(read):
    time = np.arange(30) / 10
    log = read(write_to_bytes(np.savez, u=U[:3], y=Y, t_u=time[::10], t_y=time))
    assert (log["u"].tolist(), log["y"].tolist()) == (U[:3].repeat(10).tolist(), Y.tolist())


@pytest.mark.parametrize("sample_width", [1, 2, 3, 4])
def test_wav_channels_are_scaled_to_full_scale(sample_width, read):
    full_scale, file = 2 ** (8 * sample_width - 1), io.BytesIO()
    counts = [-full_scale, full_scale // 2, 0, 1, full_scale // 4, -1]
    is_signed = sample_width > 1
    with wave.open(file, "wb") as writer:
        writer.setparams((2, sample_width, 44_100, 0, "NONE", ""))
        for count in counts:
            stored = count if is_signed else count + full_scale
            writer.writeframes(stored.to_bytes(sample_width, "little", signed=is_signed))
    log = read(file.getvalue())
    assert log["ch1"].tolist() == [-1, 0, 0.25]
    assert log["ch2"].tolist() == [0.5, 1 / full_scale, -1 / full_scale]
    assert get_sample_time(log) == (1 / 44_100, "s")


def test_a_truncated_wav_of_floats_is_read_with_a_note(read):
    log = read(write_to_bytes(wavfile.write, 8000, Y)[:-16])
    assert log["ch1"].tolist() == Y[:-2].tolist()
    assert "shorter" in log.notes[-1]


def test_a_workbook_is_read_like_text(read):
    table = [
        [None, timestamp, round(u, 6), k]
        for k, (timestamp, u) in enumerate(zip(DATETIMES, U, strict=True))
    ]
    content = make_workbook(
        cover=[["Rig", 4]],
        run=[["Bench 3"], [], [None, "when", "u", "n"], [None, None, "V", "-"], *table],
        other=[["z"], [1], [2]],
    )
    log = read(content)
    assert (log.names, log.get_column("u").unit) == (["when", "u", "n"], "V")
    assert log["u"].tolist() == [row[2] for row in table]
    assert get_sample_time(log) == (0.5, "s")
    assert "--sheet" in log.notes[0]
    assert read(content, sheet="OTHER")["z"].tolist() == [1, 2]
    with pytest.raises(sysid2c.LogError, match=r"no sheet 'gone'.*'cover'"):
        read(content, sheet="gone")


def test_dates_in_frames_and_parquet_give_the_sample_time(read):
    frame = pl.DataFrame({"when": DATETIMES, "y": Y})
    zoned = frame.with_columns(pl.col("when").dt.replace_time_zone("UTC"))
    for data in (frame, *(read(write_to_bytes(f.write_parquet)) for f in (frame, zoned))):
        assert sysid2c.inspect(data).summary()["sample_time"] == 0.5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (write_to_bytes(np.savez, u=np.array([{}, {}])), "pickle"),
        (b"MATLAB 7.3 MAT-file" + bytes(200), "Cannot read .* as a MAT-file"),
        (write_to_bytes(savemat, {"who": "me"}), "no array"),
        (make_workbook(), "no rows"),
        (b"RIFF\x20\0\0\0WAVEfmt ", "as a WAV file"),
        *((FILES[kind][:-30], "Cannot read") for kind in ("mat", "npz", "npy", "parquet")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_for_an_unreadable_file_names_its_cause(content, cause, read):
    with pytest.raises(sysid2c.LogError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("separator", ";"),
        ("decimal", ","),
        ("header_line", 0),
        ("encoding", "cp1252"),
        ("date_order", "dmy"),
    ],
)
def test_an_option_with_no_effect_gives_a_note(option, value, read):
    file = io.BytesIO()
    np.savez(file, y=[1.5, 4, 2])
    log = read(file.getvalue(), **{option: value})
    assert log["y"].tolist() == [1.5, 4, 2]
    assert log.notes[-1].startswith(f"--{option.replace('_', '-')} has no effect")


def test_options_that_apply_give_no_note(read):
    text = "time;y\n01/02/2025;1,5\n02/02/2025;4\n03/02/2025;2\n"
    options = {"separator": ";", "decimal": ",", "header_line": 1, "encoding": "cp1252"}
    assert read(text, date_order="dmy", **options).notes == ()
