"""The reader of text files: a fast path for plain CSV, and a general one for everything else."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import BinaryIO

import polars as pl

from sysid2c.logs.errors import LogError, translate_reader_errors
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import WHITESPACE, ReadOptions
from sysid2c.logs.text.footers import count_total_rows
from sysid2c.logs.text.patterns import CellKind
from sysid2c.logs.text.separators import Dialect, detect_dialect, split_lines
from sysid2c.logs.text.serial_text import read_serial_text
from sysid2c.logs.text.skipped_lines import IRREGULAR_LINES, SkippedLines
from sysid2c.logs.text.table import PADDING, build_log_from_table, read_table
from sysid2c.logs.text.table_selection import keep_largest_table
from sysid2c.logs.text.truncation import (
    CONTEXT_LINE_COUNT,
    is_first_line_truncated,
    is_last_line_truncated,
)

HEAD_LINES = 2000  # the layout is detected from this many lines
_HEAD_CHARACTERS = 400_000
_END_PROBE_BYTES = 2**16  # bytes at each end of a file that show whether it is a plain table
_TERMINAL_CODES = r"\x1b\[[0-9;?]*[A-Za-z]|(?m:^[\x00\ufeff]+|[\x00\x1a]+$)"
BINARY_FORMATS = "a workbook, MAT, HDF5, NumPy, Parquet or WAV file"

_PROBE_BYTES = 2**16
_CONTROL_BYTES = bytes([*range(0x08), *range(0x0E, 0x1B), *range(0x1C, 0x20)])
_MIN_BINARY_BYTES = 8  # fewer may be stray codes in a short text
_MAX_TEXT_LINE = 256  # characters of a line in another encoding that is mostly letters


def read_text(file: BinaryIO, source: str, options: ReadOptions) -> Log:
    """Return the log in the text `file`, which `source` names in messages."""
    return _read_plain_csv(file, source, options) or _read_general_text(file, source, options)


def _read_plain_csv(file: BinaryIO, source: str, options: ReadOptions) -> Log | None:
    """Read a table with a header in line 1 and only complete rows, in one call of Polars.

    Return None for any other file.
    """
    if options.encoding:  # Polars reads only UTF-8
        return None
    texts = _decode_lines(file.read(_END_PROBE_BYTES))[:-1].head(50).to_list()
    file.seek(max(file.seek(0, 2) - _END_PROBE_BYTES, 0))
    if options.decimal == "," or (options.header_line or 1) > 1:
        return None
    tail_lines = _decode_lines(file.read())[1:].tail(CONTEXT_LINE_COUNT).to_list()
    if not tail_lines or is_last_line_truncated(tail_lines):
        return None
    try:
        dialect = detect_dialect(dict(enumerate(texts, 1)), source, options)
    except LogError:  # the general reader sees more lines, and may succeed
        return None
    if not dialect or not _is_plain_csv(dialect):
        return None
    layout = dialect.layout
    schema = {
        str(index): pl.String
        if index in layout.text_columns
        or layout.dense_kinds[index] in (CellKind.TIMESTAMP, CellKind.BOOLEAN)
        else pl.Float64
        for index in layout.names
    }
    file.seek(0)
    try:
        frame = pl.read_csv(
            file,
            has_header=False,
            skip_lines=1,
            separator=dialect.separator,
            schema=schema,
            quote_char=None,
        )
    except pl.exceptions.PolarsError:
        return None
    blank_count = len(tail_lines) - len("\n".join(tail_lines).rstrip("\n").split("\n")) - 1
    if blank_count > 0 and frame.tail(blank_count).null_count().min_horizontal()[0] == blank_count:
        frame = frame.head(-blank_count)  # empty lines at the end
    if not len(frame) or any(frame.null_count().row(0)):
        return None
    if any(c.str.contains('"', literal=True).any() for c in frame if c.dtype == pl.String):
        return None
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars(PADDING).replace("", None))
    lines = pl.int_range(2, len(frame) + 2, dtype=pl.UInt32, eager=True)
    log = build_log_from_table(dict(enumerate(frame)), lines, layout, source, options, [])
    # A unique word at the end of the first column may label a total, and a word among numbers may
    # be a message. The general reader handles both.
    may_have_total = 0 in layout.text_columns and frame["0"].head(-1).ne(frame["0"][-1]).all()
    has_read_error = any(column.read_error and column.is_numeric for column in log.columns)
    return None if may_have_total or has_read_error or count_total_rows(log) else log


def _is_plain_csv(dialect: Dialect) -> bool:
    """Return whether `dialect` describes a table that Polars can read without preprocessing."""
    layout = dialect.layout
    return (
        dialect.is_certain
        and dialect.separator != WHITESPACE
        and dialect.separator.isascii()
        and (layout.header_line, layout.first_line) == (1, 2)
        and not layout.setting_columns
        and CellKind.NUMBER in layout.dense_kinds.values()
        and layout.names.keys() == layout.dense_kinds.keys() | layout.text_columns
        and not any("\ufffd" in name for name in layout.names.values())
    )


def _read_general_text(file: BinaryIO, source: str, options: ReadOptions) -> Log:
    """Read any table or serial output, and note the lines that are skipped."""
    file.seek(0)
    encoding = options.encoding or "UTF-8"
    with translate_reader_errors(source, f"{encoding} text"):
        texts = _decode_lines(file.read(), options.encoding)
    check_limit(source, len(texts) - HEAD_LINES, Limit.ROWS)
    check_limit(source, texts.str.len_chars().to_numpy().max(), Limit.LINE_LENGTH)
    if 2 * texts.str.contains(r"\x00.\x00").sum() > (texts != "").sum():
        raise LogError(f"{source} is not {encoding} text. If it is UTF-16, give --encoding utf-16.")
    undecodable_lines = texts.str.contains("\ufffd", literal=True).arg_true() + 1
    skipped = SkippedLines(lambda line: texts[line - 1])
    is_truncated = is_last_line_truncated(texts.tail(CONTEXT_LINE_COUNT).to_list())
    skipped.add("truncated or damaged", [len(texts)] * is_truncated)
    selected, table_notes = keep_largest_table(texts.head(len(texts) - is_truncated), options)
    lines = selected.to_frame("text").with_row_index("line", 1)
    head = _select_head(lines, options.header_line or 0)

    dialect, log = detect_dialect(head, source, options), None
    if not (dialect and dialect.is_certain) and not options.separator:
        stripped = lines.with_columns(pl.col("text").str.strip_chars(PADDING))
        log = read_serial_text(stripped, list(head), source, options, skipped)
    if log is None and dialect:
        log = _read_delimited(lines, head, dialect, source, options, skipped)
    if log is None:
        label_count = max((len(re.findall(r"\w[:=]", text)) for text in head.values()), default=0)
        check_limit(source, label_count, Limit.VALUES_PER_LINE)
        raise LogError(
            f"{source} has no rows of numbers. It should be UTF-8 text, or {BINARY_FORMATS}. "
            "For an unusual separator, give --separator."
        )
    log = replace(log, recorded_notes=(*table_notes, *log.recorded_notes))
    if len(undecodable_lines):
        note = (
            f"Lines with bytes that are not {encoding}: {len(undecodable_lines)}, from line "
            f"{undecodable_lines[0]}. --encoding names another encoding, such as cp1252."
        )
        log = replace(log, recorded_notes=(*log.recorded_notes, note))
    if len(skipped) or table_notes or len(undecodable_lines):
        log = replace(log, note_kinds=log.note_kinds | {IRREGULAR_LINES})
    return log


def _read_delimited(
    lines: pl.DataFrame,
    head: Mapping[int, str],
    dialect: Dialect,
    source: str,
    options: ReadOptions,
    skipped: SkippedLines,
) -> Log:
    """Return the log of `lines` in `dialect`. `head` has the first lines by number."""
    layout, first_line = dialect.layout, dialect.layout.first_line
    first_texts = [text for line, text in head.items() if line >= first_line][:CONTEXT_LINE_COUNT]
    if not layout.header_line and is_first_line_truncated(first_texts):
        skipped.add("truncated or damaged", [first_line])
        first_line += 1
    preamble_lines = range(1, layout.header_line or layout.first_line)
    skipped.add(
        "text outside the table",
        (n for n in preamble_lines if head.get(n, "").strip(PADDING + dialect.separator)),
    )
    rows, continuation_lines = split_lines(lines.slice(first_line - 1), dialect.separator, source)
    skipped.add("the rest of a quoted cell", continuation_lines)
    log = read_table(rows, layout, source, options, skipped)
    may_be_decimal_comma = dialect.separator == "," and not (
        layout.header_line or options.separator or options.decimal
    )
    if may_be_decimal_comma and all(
        re.fullmatch(r"-?\d+,\d+|", text) for n, text in head.items() if n >= first_line
    ):
        if re.fullmatch(r"\w+( [(\[].*)?", head.get(first_line - 1, "")):
            raise LogError(
                f"{source} has one name above numbers such as {head.get(first_line)}. "
                "Give --decimal comma, or --header-line 0 for two columns."
            )
        note = "The comma separates two columns here. For a decimal mark, give --decimal comma."
        log = replace(log, recorded_notes=(*log.recorded_notes, note))
    return log


def _decode_lines(data: bytes, encoding: str | None = None) -> pl.Series:
    """Decode `data` to lines without terminal control codes. The last is empty after a newline."""
    text = data.decode(encoding or "utf-8-sig", errors="replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pl.Series([text]).str.split("\n")[0]
    has_terminal_codes = any(code in text for code in "\x1b\0\x1a\ufeff")
    return lines.str.replace_all(_TERMINAL_CODES, "") if has_terminal_codes else lines  # type: ignore[no-any-return]


def _select_head(lines: pl.DataFrame, header_line: int) -> dict[int, str]:
    """Return the first nonblank `lines` by number, starting shortly before `header_line`."""
    nonblank = lines.filter(
        pl.col("line") >= header_line - 100, pl.col("text").str.contains(r"\S")
    ).head(HEAD_LINES)
    cumulative_size = pl.col("text").str.len_bytes().cum_sum()
    is_in_head = (
        (cumulative_size < _HEAD_CHARACTERS)
        | (pl.int_range(pl.len()) < 10)
        | (pl.col("line") < header_line + 10)
    )
    return dict(nonblank.filter(is_in_head).iter_rows())


def is_binary(start: bytes, encoding: str | None, separator: str | None) -> bool:
    """Return whether most of `start`, the first bytes of a file, is in lines that are not text.

    A terminal capture has a few such lines, and padding or framing codes at the ends of others.
    `encoding` and `separator` are those that the user gave.
    """
    probe = start[:_PROBE_BYTES]
    if probe.isascii() and len(probe.translate(None, _CONTROL_BYTES)) == len(probe):
        return False
    text = start.decode(encoding or "utf-8", errors="replace")
    controls = _CONTROL_BYTES.decode().replace(separator or "", "")
    if sum(map(text.count, controls + "\ufffd")) < _MIN_BINARY_BYTES:
        return False
    control = re.compile(f"[{controls}]")
    lines = [line.strip(controls) for line in re.split(r"[\r\n]", text)]
    binary_size = sum(
        len(line)
        for line in lines
        if control.search(line) or 4 * line.count("\ufffd") > len(line) > _MAX_TEXT_LINE
    )
    return 2 * binary_size > sum(map(len, lines))
