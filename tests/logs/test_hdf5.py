"""HDF5 files and MAT-files of version 7.3. hdf5/make_files.py writes the fixtures."""

from pathlib import Path

import numpy as np
import pytest

import sysid2c
from sysid2c.logs.timing.sample_time import get_sample_time

DIRECTORY = Path(__file__).with_name("hdf5")
K = np.arange(40)
U, Y = K // 10 % 2, np.sin(K / 4)


def read_fixture(name, **options):
    return sysid2c.read_log(DIRECTORY / name, **options)


def test_the_largest_group_is_read_with_its_attributes():
    log = read_fixture("layouts.h5")
    assert log.names == ["u", "y"]
    assert log["u"].tolist() == U.tolist()
    assert log["y"] == pytest.approx(Y, abs=1e-15)
    assert (log.get_column("y").unit, get_sample_time(log)) == ("°C", (0.004, "s"))
    assert "'matrix', 'packed', 'records'" in log.notes[-1]


@pytest.mark.parametrize(
    ("sheet", "column", "expected"),
    [
        ("records", "level", Y[:20]),
        ("/matrix", "speed", Y[:30]),
        ("packed", "packed", [10, 10.5, np.nan, 11.5]),
    ],
)
def test_the_sheet_option_selects_a_dataset(sheet, column, expected):
    values = read_fixture("layouts.h5", sheet=sheet)[column]
    assert values == pytest.approx(expected, abs=1e-15, nan_ok=True)


def test_mat_7_3_has_structs_text_and_transposed_matrices():
    log = read_fixture("v73.mat")
    assert (set(log.names), get_sample_time(log).value) == ({"time", "duty", "speed"}, 0.01)
    assert log["speed"] == pytest.approx(Y, abs=1e-15)
    assert read_fixture("v73.mat", sheet="square")["square2"].tolist() == [1, 16, 49]


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        (
            "unsupported.h5",
            {
                "lzf": "LZF.*read it with h5py",
                "external": "other files",
                "unwritten": "never written",
                "partial": "partly written",
                "committed": "committed datatype",
                "twelve_bits": "12-bit",
            },
        ),
        ("latest.h5", {"chunked": "libver.*h5repack", "virtual": "other files"}),
    ],
)
def test_an_unreadable_dataset_is_an_error_only_when_used(name, causes):
    log = read_fixture(name)
    assert log["y"] == pytest.approx(Y, abs=1e-15)
    for column, cause in causes.items():
        with pytest.raises(sysid2c.LogError, match=cause):
            log[column]


def test_an_external_link_is_not_followed():
    with pytest.raises(sysid2c.LogError, match="links to a file"):
        read_fixture("unsupported.h5", sheet="linked")


def test_a_dataset_over_the_row_limit_is_rejected_before_loading():
    with pytest.raises(sysid2c.LogError, match="rows, which is the limit"):
        read_fixture("oversized.h5")


def test_a_truncated_file_is_rejected(read):
    with pytest.raises(sysid2c.LogError, match="truncated"):
        read((DIRECTORY / "layouts.h5").read_bytes()[:-8])
