"""Parsing a model's trace lines out of a serial port capture. `trace.h.j2` prints them."""

import binascii
import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sysid2c.common.errors import CheckError, ModelError


class TraceLine(NamedTuple):
    """One traced call."""

    line_number: int  # in the file, from 1
    sequence_number: int  # the number of calls since init
    call: str
    values: bytes  # the arguments and predictions, big-endian
    status: int
    state_checksum: int


class Capture(NamedTuple):
    """The trace lines of one model in a capture file."""

    runs: list[list[TraceLine]]  # each starts at init and has consecutive sequence numbers
    skipped_lines: int  # those before the first init, and a truncated one at the end of a run
    error: CheckError | None  # why the lines after the last run cannot be checked


def read_capture(path: Path, name: str) -> Capture:
    """Parse the trace of the model `name` in the file `path`, up to the first lost line."""
    runs: list[list[TraceLine]] = []
    corrupt_line_numbers: list[int] = []  # since the last valid line
    skipped_lines = 0
    for line_number, line in _parse_lines(path, name):
        if not runs and not (line and line.call == "init"):
            skipped_lines += 1
        elif line is None:
            corrupt_line_numbers.append(line_number)
        elif line.call == "init" and len(corrupt_line_numbers) <= 1:  # a reset may truncate a line
            runs.append([line])
            skipped_lines += len(corrupt_line_numbers)
            corrupt_line_numbers.clear()
        elif corrupt_line_numbers:
            return Capture(runs, skipped_lines, _build_corruption_error(path, corrupt_line_numbers))
        elif line.sequence_number == len(runs[-1]):
            runs[-1].append(line)
        else:
            return Capture(runs, skipped_lines, _build_sequence_error(path, runs[-1][-1], line))
    if not runs:
        raise _build_missing_init_error(path, name, skipped_lines)
    is_corrupt = len(corrupt_line_numbers) > 1  # the end of the capture may truncate one line
    error = _build_corruption_error(path, corrupt_line_numbers) if is_corrupt else None
    return Capture(runs, skipped_lines + len(corrupt_line_numbers), error)


def _parse_lines(path: Path, name: str) -> Iterator[tuple[int, TraceLine | None]]:
    """Yield the number of each trace line with its contents, or with None if it is corrupt."""
    start_pattern = re.compile(rf"(?=@{name} [0-9a-f]{{8}})")
    line_pattern = re.compile(
        rf"(?P<payload>@{name} (?P<sequence>[0-9a-f]{{8}}) (?P<call>[a-z_]+)"
        r"(?P<values>(?: (?:[0-9a-f]{4})+)*) (?P<status>[0-9a-f]{4}) (?P<state>[0-9a-f]{8})\*)"
        r"(?P<crc>[0-9a-f]{4})"
    )
    for line_number, text in enumerate(_read_text(path).split("\n"), 1):
        # A truncated line has no line ending, so another may follow it.
        for fragment in start_pattern.split(text)[1:]:
            match = line_pattern.match(fragment)
            if match and binascii.crc_hqx(match["payload"].encode(), 0xFFFF) == int(
                match["crc"], 16
            ):
                sequence, status, state = (
                    int(word, 16) for word in match.group("sequence", "status", "state")
                )
                values = bytes.fromhex(match["values"])
                line = TraceLine(line_number, sequence, match["call"], values, status, state)
                yield line_number, line
            else:
                yield line_number, None


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    # Windows PowerShell's > writes UTF-16. Noise on a serial line may resemble its byte order mark.
    if data.startswith(codecs.BOM_UTF16_LE) and b"@\0" in data and data.count(0) > len(data) // 3:
        return data.decode("utf-16", errors="replace")
    return data.decode("latin-1")


def _build_missing_init_error(path: Path, name: str, line_count: int) -> CheckError:
    if line_count:
        return CheckError(
            f"{path} does not start at init, so the state of {name} is not known. Start the "
            "capture, then reset the board."
        )
    return CheckError(
        f"{path} has no line that starts with '@{name} '. Emit with --tracer, and call "
        f"{name}_trace_init and the other functions of {name}.trace.h. To check one model of "
        "several in a directory, give its NAME.c."
    )


def _build_corruption_error(path: Path, line_numbers: list[int]) -> CheckError:
    advice = "Check the serial link, and that nothing else prints in the middle of a line"
    return _build_incomplete_error(path, f"line {line_numbers[0]} is damaged", advice)


def _build_sequence_error(path: Path, previous: TraceLine, line: TraceLine) -> CheckError:
    if (lost_count := line.sequence_number - previous.sequence_number - 1) > 0:
        lines = "line was" if lost_count == 1 else "lines were"
        problem = f"{lost_count:,} {lines} lost before line {line.line_number}"
        advice = "Raise the baud rate or the buffer size, or trace fewer samples per second"
    else:
        problem = (
            f"line {line.line_number} has call {line.sequence_number:,} after call "
            f"{previous.sequence_number:,}"
        )
        advice = "The init of a restart was lost, lines are repeated, or two structs share the port"
    return _build_incomplete_error(path, problem, advice)


def _build_incomplete_error(path: Path, problem: str, advice: str) -> CheckError:
    return CheckError(
        f"{path} cannot be checked to its end: {problem}. The lines up to there agree with the "
        f"reference. {advice}."
    )
