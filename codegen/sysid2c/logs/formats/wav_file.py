"""The reader of WAV files."""

import io
import re
import warnings
from typing import BinaryIO

import numpy as np
from scipy.io import wavfile

from sysid2c.logs.column import Column
from sysid2c.logs.errors import translate_reader_errors
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.timing.period import Period

_HEADER_BYTES = 2**16


def read_wav(file: BinaryIO, source: str, _options: ReadOptions) -> Log:
    """Return the channels of `file` as `ch1`, `ch2`, ..., with full scale at 1.

    `source` names the file in messages.
    """
    header = file.read(_HEADER_BYTES)
    if format_chunk := re.search(rb"(?s)fmt .{16}(..)", header):
        frame_size = int.from_bytes(format_chunk[1], "big" if header[3:4] == b"X" else "little")
        check_limit(
            source, (file.seek(0, io.SEEK_END) - len(header)) // (frame_size or 1), Limit.ROWS
        )
    file.seek(0)
    with (
        translate_reader_errors(source, "a WAV file"),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        # From a real file, SciPy would allocate the size in the header, which a stream leaves open.
        rate, samples = wavfile.read(io.BytesIO(file.read()))
        period = Period(1 / rate, "s")
    channels = np.atleast_2d(samples.T)
    check_limit(source, len(channels), Limit.COLUMNS)
    notes = [f"The sample rate is {rate:,} Hz."]
    offset, full_scale = 0.0, 1.0
    if samples.dtype.kind != "f":  # SciPy left-justifies every depth; only 8 bits are unsigned
        full_scale = 2.0 ** (8 * samples.itemsize - 1)
        offset = full_scale * (samples.dtype.kind == "u")
        notes.append("Integer samples are scaled so that full scale is 1.")
    if any("EOF" in str(warning.message) for warning in caught):
        notes.append("The file is shorter than its header states.")
    with np.errstate(invalid="ignore"):  # a signalling NaN
        columns = tuple(
            Column(f"ch{number}", (channel.astype(np.float64) - offset) / full_scale)
            for number, channel in enumerate(channels, 1)
        )
    return Log(source, columns, tuple(notes), period=period)
