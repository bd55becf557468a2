"""Fuzzing of the reader, size limits and binary files."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysid2c
from sysid2c.logs.timing.resampling import resample_uniformly

FRAGMENTS = [
    *',,;\t|  \n\n\n\r"#:=-.e\0\x1b[(%',
    *["time", "u", "y", "V", "0", "1", "25", "1.5", "1e308", "-1e308", "nan", "inf", "on"],
    *["12:30:01", "2024-01-31", "1/2/03", "\u0663", "\u00b2", "\ufeff", "Total", "dt="],
]
SIGNATURES = [b"", b"PK\x03\x04", b"\x93NUMPY", b"PAR1\x15", b"\xd0\xcf\x11\xe0"]
SIGNATURES += [b"\x89HDF\r\n\x1a\n", b"RIFF\xff\0\0\0WAVEfmt \x10\0\0\0\1\0", b'{"y": [']
TEXT = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)
ROW_TEMPLATES = ["{},{}", "{};{}", "{} {}", "t: {} y={}", "{} -> {}V"]


@st.composite
def draw_damaged_table(draw):
    template, cell = draw(st.sampled_from(ROW_TEMPLATES)), st.sampled_from(FRAGMENTS[-21:])
    rows = [template.format(k * k // 9, k % 3) for k in range(draw(st.integers(0, 25)))]
    for row in draw(st.lists(TEXT | st.builds(template.format, cell, cell), max_size=4)):
        rows.insert(draw(st.integers(0, len(rows))), row)
    return "\n".join([template.format("time", "y")] * draw(st.booleans()) + rows).encode()


KEYS = st.sampled_from(
    ["t", "time", "u", "y", "name", "unit", "value", "fs", "runs", "columns", ""]
)
SCALARS = st.none() | st.floats() | st.integers(0, 9) | st.sampled_from(FRAGMENTS[-21:])
SIGNALS = st.builds(lambda n, step: [step * k for k in range(n)], st.integers(0, 40), st.floats())
DOCUMENTS = st.recursive(
    SCALARS | SIGNALS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)
ANY_BYTES = st.one_of(
    DOCUMENTS.map(lambda document: json.dumps(document).encode()),
    st.builds(bytes.__add__, st.sampled_from(SIGNATURES), st.binary(max_size=200)),
    st.lists(TEXT, max_size=5).map(lambda lines: "\n".join(lines).encode()),
    draw_damaged_table(),
)


@settings(max_examples=300)
@given(ANY_BYTES)
def test_any_bytes_give_a_log_or_a_log_error(read, content):
    try:
        log = read(content)
    except sysid2c.LogError:
        return
    inspection = sysid2c.inspect(log)
    json.dumps(inspection.summary(), allow_nan=False)
    assert str(inspection).replace("\n", "").isprintable()
    assert len(resample_uniformly(log))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("1" * 1_000_001, "characters in a line"),
        ("y\n1\n" + "1" * 1_000_001, "characters in a line"),
        (("1," * 10_001 + "\n") * 2, "columns"),
    ],
    ids=["first line", "later line", "columns"],
)
def test_a_file_over_a_size_limit_is_rejected(text, limit, read):
    with pytest.raises(sysid2c.LogError, match=f"{limit}, which is the limit"):
        read(text)


RANDOM = np.random.default_rng(0)
BINARY_FILES = {
    "random": RANDOM.bytes(3000),
    "floats": RANDOM.normal(size=300).tobytes(),
    "small integers": np.arange(300, dtype="<i2").tobytes(),
    "bytes near 128": RANDOM.integers(100, 160, 900, np.uint8).tobytes(),
    "after a text header": b"t,y\n1,2\n2,3\n" + RANDOM.bytes(3000),
    "pdf": b"%PDF-1.4\n1 0 obj\n2 0 obj\n",
}


@pytest.mark.parametrize("kind", BINARY_FILES)
def test_an_unknown_binary_file_is_rejected_as_binary(kind, read):
    with pytest.raises(sysid2c.LogError, match="is a binary file"):
        read(BINARY_FILES[kind])


def test_text_after_a_burst_of_line_noise_is_read(read):
    rows = "".join(f"{k / 10},{k % 7}\n" for k in range(100))
    assert len(read(BINARY_FILES["random"][:150] + f"\nt,y\n{rows}".encode())) == 100
