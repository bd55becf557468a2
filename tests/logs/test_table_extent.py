"""Where a table ends: totals, tables with no header, and very wide lines."""

import numpy as np
import pytest

import sysid2c

K = np.arange(80)
U = np.random.default_rng(0).integers(0, 10, 8).repeat(10)
Y = (20 + np.sin(K / 7)).round(3)


def write_rows(*columns):
    return "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.parametrize(
    "footer",
    [
        f"{K.sum()},{U.sum()},{Y.sum():.2f}\n",
        f"\n{K.mean()},{U.mean():.2f},{Y.mean():.3f}\n",
        f"{K.mean()},{U.mean():.2f},{Y.mean():.3f}\n{K.sum()},{U.sum()},{Y.sum():.2f}\n",
    ],
    ids=["sums", "means", "both"],
)
def test_unlabeled_totals_are_not_samples(footer, read):
    log = read("t,u,y\n" + write_rows(K, U, Y) + footer)
    assert log["y"].tolist() == Y.tolist()
    assert "sums or means" in log.notes[0]


def test_a_last_sample_that_jumps_is_kept(read):
    assert read("t,u,y\n" + write_rows(K, U, Y) + "80,900,21\n")["u"][-1] == 900


@pytest.mark.parametrize("divider", ["", "\n"])
@pytest.mark.parametrize("row_count", [10, 70])
def test_a_narrower_table_with_no_header_is_another_table(divider, row_count, read):
    log = read(write_rows(K / 4, U, Y) + divider + write_rows(K[:row_count], Y[:row_count]))
    assert log["col3"].tolist() == Y.tolist()
    assert "Of 2 tables" in log.notes[0]


def test_a_column_that_ends_early_does_not_start_a_table(read):
    log = read(write_rows(K[:70] / 4, U[:70], Y[:70]) + write_rows(K[70:] / 4, U[70:]))
    assert log["col2"].tolist() == U.tolist()


def test_a_serial_line_may_have_200_values(read):
    def format_serial_lines(count):
        return "".join(" ".join(f"v{n}={y}" for n in range(count)) + "\n" for y in Y[:6])

    assert read(format_serial_lines(200))["v199"].tolist() == Y[:6].tolist()
    with pytest.raises(sysid2c.LogError, match="more than 200 labelled values"):
        read(format_serial_lines(201))
