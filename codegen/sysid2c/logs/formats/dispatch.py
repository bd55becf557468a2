"""Detection of a file's format from its first bytes, never its name, and dispatch to its reader."""

import io
import re
import sys
import zipfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn
from weakref import WeakSet

import numpy as np

from sysid2c.common.arrays import FloatArray, IndexArray
from sysid2c.logs.column import Column
from sysid2c.logs.errors import LogError, ignore_overflow, translate_reader_errors
from sysid2c.logs.formats.text_file import BINARY_FORMATS, is_binary, read_text
from sysid2c.logs.formats.workbook import read_workbook
from sysid2c.logs.limits import Limit, LimitError, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.text.skipped_lines import IRREGULAR_LINES
from sysid2c.logs.timing.time_column import is_steady, is_unambiguous_time
from sysid2c.logs.traces.long_table import pivot_long_table
lazy from sysid2c.logs.formats.array_files import read_mat, read_numpy, read_parquet
lazy from sysid2c.logs.formats.hdf5_file import read_hdf5
lazy from sysid2c.logs.formats.json_file import is_json_document, read_json
lazy from sysid2c.logs.formats.stacked_traces import read_stacked_traces
lazy from sysid2c.logs.formats.wav_file import read_wav
lazy from sysid2c.logs.traces.time_axes import align_time_axes


class _Format(NamedTuple):
    """A file format: its name in messages, its reader, and the text options that it accepts."""

    description: str
    read: Callable[[BinaryIO, str, ReadOptions], Log]
    options: tuple[str, ...] = ()  # those of `_TEXT_OPTIONS` that `read` uses


_TEXT_OPTIONS = ("separator", "decimal", "header_line", "encoding")
_consumed_streams: WeakSet[BinaryIO] = WeakSet()
_WORKBOOK_PARTS = ("xl/", "content.xml")  # Excel's and OpenDocument's
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSETS = (0, *(512 << shift for shift in range(11)))  # after a user block
# Version 4 has no signature. A matrix starts with five 32-bit integers, in either byte order: its
# type, rows, columns, whether it is complex, and the length of the name that follows.
_MAT_SIGNATURE = (
    rb"(?s)MATLAB \d\.\d MAT-file"
    rb"|[\x00-\x34]\0\0\0.{8}[\0\1]\0\0\0[\x02-\xff]\0\0\0[A-Za-z_][ -~]*\0"
    rb"|\0\0(\x03[\xe8-\xff]|\x04[\x00-\x1c]).{8}\0\0\0[\0\1]\0\0\0.[A-Za-z_][ -~]*\0"
)
# gzip, bzip2, xz, Zstandard and 7-Zip
_COMPRESSED_SIGNATURE = rb"\x1f\x8b\x08|BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf"
_WORKBOOK = _Format("a workbook", read_workbook, ("decimal", "header_line"))
_MAX_BLOCK_WIDTH = 8  # columns; a wider table is not stacked, which avoids a second pass


def read_file(path: str, options: ReadOptions) -> Log:
    """Return the log at `path`, or on standard input for `-`, as read with the user's `options`."""
    is_stdin = path == "-"
    source = "standard input" if is_stdin else path
    try:
        with nullcontext(_open_standard_input()) if is_stdin else Path(path).open("rb") as file:
            start = file.read(Limit.LINE_LENGTH.maximum + 1)
            file_format = _identify_format(start, source, options)
            seekable_file = (
                file
                if not is_stdin and Path(path).is_file()
                else _buffer_stream(start, file, source)
            )
            check_limit(source, seekable_file.seek(0, io.SEEK_END), Limit.BYTES)
            seekable_file.seek(0)
            file_format = file_format or _identify_archive(seekable_file, source)
            log = file_format.read(seekable_file, source, options)
    except OSError as error:
        raise LogError(f"Cannot read {source}: {error.strerror or error}.") from error
    log = replace(
        log,
        recorded_notes=(*log.recorded_notes, *_describe_unused_options(log, file_format, options)),
    )
    log = pivot_long_table(log, options)
    if options.time_column is None and _may_have_several_times(log):
        log = align_time_axes(log)
    return _apply_time_options(log, options)


def _open_standard_input() -> BinaryIO:
    """Return the binary standard input. Raise LogError if it is closed or was already read."""
    if sys.stdin is None:
        raise LogError("Standard input is closed.")
    if sys.stdin.buffer in _consumed_streams:
        raise LogError("Standard input can be read only once. Save the log, and name its file.")
    _consumed_streams.add(sys.stdin.buffer)
    return sys.stdin.buffer


def _identify_format(start: bytes, source: str, options: ReadOptions) -> _Format | None:
    """Return the format of a file that begins with `start`; None for a ZIP archive.

    The module of its reader is imported only now.
    """
    if start.startswith(b"PK\x03\x04"):
        return None
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return _WORKBOOK
    if start.startswith(b"MATLAB 7.3") or any(
        start.startswith(_HDF5_SIGNATURE, n) for n in _HDF5_OFFSETS
    ):
        return _Format("a MAT-file" if start.startswith(b"MATLAB") else "HDF5", read_hdf5)
    if re.match(_MAT_SIGNATURE, start):
        return _Format("a MAT-file", read_mat)
    if start.startswith(b"\x93NUMPY"):
        return _Format("a NumPy array", read_numpy)
    if re.match(_COMPRESSED_SIGNATURE, start):
        _reject_compressed_file(source)
    if re.match(rb"PAR1[\x00-\x08\x0e-\x1f]", start):
        _reject_sheet_option(source, "Parquet", options)
        return _Format("Parquet", read_parquet, ("decimal",))
    if re.match(rb"(?s)(RIFF|RIFX|RF64)....WAVE", start):
        _reject_sheet_option(source, "a WAV file", options)
        return _Format("a WAV file", read_wav)
    return _identify_text(start, source, options)


def _identify_text(start: bytes, source: str, options: ReadOptions) -> _Format:
    """Return the JSON or text format for a file that begins with `start`; reject binary data."""
    encoding = options.encoding or "utf-8-sig"
    with translate_reader_errors(source, f"{options.encoding or 'UTF-8'} text"):
        first_characters = start[:256].decode(encoding, errors="replace").lstrip("\ufeff \t\r\n")
    if start.startswith(b"%PDF-") or is_binary(start, options.encoding, options.separator):
        raise LogError(
            f"{source} is a binary file of an unknown format. Export it as UTF-8 text, or as "
            f"{BINARY_FORMATS}. If it is UTF-16 text, give --encoding utf-16."
        )
    if first_characters.startswith(("{", "[")) and is_json_document(
        start.decode(encoding, "replace")
    ):
        return _Format("JSON", read_json, ("encoding",))
    _reject_sheet_option(source, "text", options)
    # Reject an endless stream with no newline here, before it is buffered.
    newline = re.search(rb"[\r\n]", start)
    check_limit(source, newline.start() if newline else len(start), Limit.LINE_LENGTH)
    return _Format("text", _read_text_or_stack, _TEXT_OPTIONS)


def _describe_unused_options(log: Log, file_format: _Format, options: ReadOptions) -> list[str]:
    """Return a note for each of `options` that has no effect on `log` and its `file_format`.

    They are not errors, because one command applies its options to several logs.
    """
    flags = [
        f"--{name.replace('_', '-')}"
        for name in _TEXT_OPTIONS
        if name not in file_format.options and getattr(options, name) is not None
    ]
    notes = [f"{flag} has no effect on {file_format.description}." for flag in flags]
    if options.date_order and all(column.timestamp_kind != "date" for column in log.columns):
        notes.append("--date-order has no effect, since no column holds dates.")
    return notes


def _reject_sheet_option(source: str, format_name: str, options: ReadOptions) -> None:
    """Raise LogError if `options.sheet` is set, because `format_name` has no sheets."""
    if options.sheet is not None:
        raise LogError(f"{source} is {format_name}, and has no sheets. Leave out --sheet.")


def _read_text_or_stack(file: BinaryIO, source: str, options: ReadOptions) -> Log:
    """Read `file` as one table, or as stacked traces if their headings disturb the text reader.

    The headings make the text reader fail, or report irregular lines.
    """

    def read_stack() -> Log | None:
        file.seek(0)
        is_allowed = options.header_line is None
        return read_stacked_traces(file.read(), source, options) if is_allowed else None

    try:
        log = read_text(file, source, options)
    except LogError as error:
        if not isinstance(error, LimitError) and (stack := read_stack()):
            return stack
        raise
    may_be_stacked = IRREGULAR_LINES in log.note_kinds and len(log.columns) <= _MAX_BLOCK_WIDTH
    return (read_stack() if may_be_stacked else None) or log


def _may_have_several_times(log: Log) -> bool:
    """Return whether `log` may have several time axes: a cheap test before `align_time_axes`."""
    is_time = (
        bool(c.timestamp_kind or re.search(r"(?i:time|stamp)|(\b|_)t(\b|[_\d])", c.name))
        for c in log.columns
    )
    return len(log.columns) >= 4 and sum(is_time) > 1


def _buffer_stream(start: bytes, stream: BinaryIO, source: str) -> BinaryIO:
    """Return `start` and the rest of `stream` as a seekable file, within the size limit."""
    buffer, chunk = io.BytesIO(), start
    while chunk:
        buffer.write(chunk)
        check_limit(source, buffer.tell(), Limit.BYTES)
        chunk = stream.read(2**24)
    return buffer


def _identify_archive(file: BinaryIO, source: str) -> _Format:
    """Return the format of the ZIP archive `file`: NumPy arrays or a workbook."""
    with translate_reader_errors(source, "a workbook or .npz"), zipfile.ZipFile(file) as archive:
        members = archive.infolist()
    check_limit(source, sum(member.file_size for member in members), Limit.BYTES)
    file.seek(0)
    if any(member.filename.endswith(".npy") for member in members):
        return _Format("NumPy arrays", read_numpy)
    if not any(member.filename.lower().startswith(_WORKBOOK_PARTS) for member in members):
        _reject_compressed_file(source)
    return _WORKBOOK


def _reject_compressed_file(source: str) -> NoReturn:
    raise LogError(f"{source} is compressed. Unpack it first.")


def _apply_time_options(log: Log, options: ReadOptions) -> Log:
    """Apply `options.time_column` and `options.sample_time`, which override the file's timing."""
    if str(options.time_column).lower() == "none" and options.time_column is not None:
        log = replace(log, use_time_column=False)
    elif options.time_column is not None:
        time_column = log.get_column(str(options.time_column))
        values = log[time_column.name]
        marked = (replace(c, is_time=c is time_column) for c in log.columns)
        log = replace(log, columns=tuple(marked))
        if not _is_time_in_order(time_column, values, log.row_order.indices):
            raise LogError(
                f"In {log.source}, {time_column.name!r} does not rise, so it cannot be the time."
            )
    return (
        replace(
            log,
            period=options.period,
            use_time_column=False,
            sort_by_time_column=log.use_time_column,
        )
        if options.period
        else log
    )


@ignore_overflow
def _is_time_in_order(column: Column, values: FloatArray, indices: IndexArray | None) -> bool:
    """Return whether the `values` of `column` are a time, with the rows in the order `indices`.

    Any signal rises once it is sorted, so a shuffled time also needs a time's name or even steps.
    """
    steps = np.diff(values)
    if indices is None:
        return bool((steps > 0).sum() > (steps < 0).sum())
    if is_unambiguous_time(column) or abs(np.nansum(np.sign(steps))) > 0.5 * np.count_nonzero(
        steps
    ):
        return True
    sorted_steps = np.diff(values[indices])
    return bool(np.median(sorted_steps) > 0) and is_steady(sorted_steps)
