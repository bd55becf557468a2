"""The reader of stacked traces: text with one block of rows per signal, under its own heading."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sysid2c.common.names import format_names, get_unit
from sysid2c.logs.column import Column
from sysid2c.logs.errors import LogError, ignore_overflow
from sysid2c.logs.formats.text_file import read_text
from sysid2c.logs.limits import Limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.text.patterns import (
    BOOLEAN_VALUES,
    NOT_FINITE,
    NUMBER,
    TIMESTAMP,
    CellKind,
    classify_cell,
)
from sysid2c.logs.timing.period import find_declared_period, parse_time_unit
from sysid2c.logs.timing.time_column import is_time_name
from sysid2c.logs.traces.alignment import Trace, align_traces, compute_overlap
from sysid2c.logs.traces.time_axes import MIN_OVERLAP, find_time_axis, is_run_name, split_words

_DELIMITER = r'[\s,;|"]'
_CELL = rf"(?:{TIMESTAMP}|{NUMBER}|{NOT_FINITE}|(?i:{'|'.join(BOOLEAN_VALUES)}))"
_DATA_LINE = rf"^{_DELIMITER}*{_CELL}(?:{_DELIMITER}+{_CELL})*{_DELIMITER}*$"
_NAME_WORDS = frozenset(("name", "variable", "signal", "channel", "tag", "trace", "label", "curve"))
_MIN_ROWS = 2  # a single line of numbers belongs to a heading
_MAX_HEADING_LINES = 200


class _Block(NamedTuple):
    """Consecutive lines of numbers, and the lines of text above them."""

    heading: list[str]
    rows: pl.Series


@ignore_overflow
def read_stacked_traces(content: bytes, source: str, options: ReadOptions) -> Log | None:
    """Return the signals of the text `content`, or None if it is not stacked by signal.

    Blocks under equal headings, or under headings such as `Run 2`, are experiments, and give None.
    `source` names the file in messages, and `options` applies to each block.
    """
    text = content.decode(options.encoding or "utf-8-sig", errors="replace")
    lines = pl.Series([text.replace("\r", "\n")]).str.split("\n")[0].str.strip_chars()
    blocks, skipped_count = _find_blocks(lines.filter(lines.str.contains(r"[^\s,;|]")))
    if len(blocks) < 2 or not (names := _find_names([block.heading for block in blocks])):
        return None
    block_options = replace(options, header_line=0, encoding=None)
    traces = []
    for block, name in zip(blocks, names, strict=True):
        try:
            log = read_text(
                io.BytesIO(f"{block.rows.str.join('\n')[0]}\n".encode()), source, block_options
            )
        except LogError:
            return None
        if not (trace := _build_trace(log.columns, name, block.heading)):
            return None
        traces.append(trace)
    signal_names = [signal.name for trace in traces for signal in trace.signals]
    has_time = [bool(trace.time.name) for trace in traces]
    if len(set(signal_names)) < len(signal_names) or len(set(has_time)) > 1:
        return None
    if any(compute_overlap(trace.time, traces[0].time) < MIN_OVERLAP for trace in traces):
        return None
    if not has_time[0] and len({len(trace.time.values) for trace in traces}) > 1:
        return None
    columns, alignment_notes, break_rows = align_traces(traces, source)
    notes = [
        f"Signals read from one block of rows each: {format_names(signal_names)}.",
        *alignment_notes,
    ]
    if skipped_count:
        notes.append(f"Lines skipped as text among the samples: {skipped_count:,}.")
    if has_time[0]:
        return Log(source, columns, tuple(notes), break_rows=break_rows)
    period, period_notes = find_declared_period(
        re.sub("[,;|]", " ", line) for line in blocks[0].heading
    )
    return Log(source, columns[1:], (*notes, *period_notes), period=period)


def _find_blocks(lines: pl.Series) -> tuple[list[_Block], int]:
    """Return the blocks, and the number of lines of text that only interrupt one."""
    is_data = lines.str.contains(_DATA_LINE).to_numpy()
    edges = np.flatnonzero(np.diff(is_data, prepend=False, append=False)).reshape(-1, 2)
    edges = edges[edges[:, 1] - edges[:, 0] >= _MIN_ROWS]
    if not 2 <= len(edges) <= Limit.COLUMNS.maximum:
        return [], 0
    blocks: list[_Block] = []
    skipped_count = previous_end = 0
    for start, end in edges.tolist():
        heading = lines[max(previous_end, start - _MAX_HEADING_LINES) : start].to_list()
        # A heading resembles the first one; a message or a damaged row does not.
        if blocks and not _resembles_heading(heading, blocks[0].heading):
            blocks[-1].rows.append(lines[start:end])
            skipped_count += start - previous_end
        else:
            blocks.append(_Block(heading, lines[start:end]))
        previous_end = end
    return blocks, skipped_count


def _resembles_heading(heading: Sequence[str], first_heading: Sequence[str]) -> bool:
    """Return whether the last lines of both headings share a word, or a title's prefix."""
    if not first_heading:
        return False
    line, first_line = heading[-1], first_heading[-1]
    words, first_words = ({w for w in split_words(t) if w.isalpha()} for t in (line, first_line))
    is_title = all(len(_split_cells(text)) == 1 for text in (line, first_line))
    return bool(words & first_words) or (is_title and _get_prefix(line) == _get_prefix(first_line))


def _get_prefix(line: str) -> str:
    """Return the punctuation before the first word of `line`, such as `#` or `[`."""
    return re.split(r"\w", line, maxsplit=1)[0].strip()


def _split_cells(line: str) -> list[str]:
    """Return the cells of a heading's line, such as the key and the value of a setting."""
    cells = re.split(r"[,;|\t=]|:(?:\s|$)|\s{2,}", line.lstrip("#%/*- ").rstrip("=*- "))
    cells = [cell.strip(" \"'") for cell in cells]
    return [cell[1:-1] if re.fullmatch(r"\[.*\]", cell) else cell for cell in cells if cell]


def _find_names(headings: Sequence[Sequence[str]]) -> list[str] | None:
    """Return the cell that distinguishes each of `headings` as a signal, or None if none does.

    Lines are compared from the bottom, because the first heading includes the file's preamble.
    """
    depth = min(map(len, headings))
    candidates = []
    for offset in range(-depth, 0):
        lines = [_split_cells(heading[offset]) for heading in headings]
        if not all(lines):
            continue
        keys = split_words(" ".join(lines[0][:-1]))
        names = [_remove_key(cells[-1]) for cells in lines]
        if len(set(names)) < len(names) or "unit" in keys or "units" in keys:
            continue
        is_keyed = not _NAME_WORDS.isdisjoint(keys)
        if is_run_name(" ".join(lines[0][:-1])) or all(map(_is_run_title, names)):
            return None
        if all(classify_cell(name) == CellKind.WORD for name in names):
            candidates.append(("name" not in keys, not is_keyed, offset, names))
        elif is_keyed and all(map(str.isdigit, names)):
            candidates.append((True, True, 0, [f"{lines[0][-2]} {name}" for name in names]))
    return min(candidates)[-1] if candidates else None


def _remove_key(cell: str) -> str:
    """Return `cell` without a leading key: `Signal speed` gives `speed`, but `Channel A` stays."""
    keys = "|".join([*_NAME_WORDS, "time", "t", "begin"])
    return re.sub(rf"(?i)^(?:{keys})(?: ?\d*:| (?=[^\W\d]\w))", "", cell).strip()


def _is_run_title(name: str) -> bool:
    """Return whether `name` is a numbered run, such as `Run 2` or `Test B`."""
    return is_run_name(name) and any(w.isdigit() or len(w) == 1 for w in split_words(name))


def _build_trace(columns: Sequence[Column], name: str, heading: Sequence[str]) -> Trace | None:
    """Return a block's `columns` as the trace `name`, or None if they do not form a trace.

    `heading` may give a unit and a header. A block of bare values gets an unnamed row index as its
    time.
    """
    cells = [_split_cells(line) for line in heading]
    unit = next(
        (c[-1] for c in cells[::-1] if len(c) > 1 and {"unit", "units"} & set(split_words(c[0]))),
        None,
    )
    if len(columns) == 1:
        signal = replace(columns[0], name=name, declared_unit=unit)
        return Trace(Column("", np.arange(len(signal.values), dtype=float)), (signal,))
    rows = [*cells[-2:], heading[-1].lstrip("#% ").split()]
    header = next((row for row in rows if len(row) == len(columns) and _is_header(row)), None)
    if header:
        columns = [replace(c, name=cell) for c, cell in zip(columns, header, strict=True)]
    time = find_time_axis(columns) or columns[0]
    signals = list(columns[columns.index(time) + 1 :])
    steps = np.diff(time.values)  # mostly zero for a piecewise-constant command
    if not signals or not np.mean(steps >= 0 if time.timestamp_kind else steps > 0) > 0.9:
        return None
    if len(signals) == 1:
        header_unit = signals[0].unit if not get_unit(name) else None
        signals = [replace(signals[0], name=name, declared_unit=unit or header_unit)]
    elif not header:
        return None
    return Trace(time if header else replace(time, name="time"), tuple(signals))


def _is_header(cells: Sequence[str]) -> bool:
    """Return whether `cells` are all words, and one of the first two names a time."""
    has_time = any(is_time_name(cell) or parse_time_unit(get_unit(cell)) for cell in cells[:2])
    return has_time and all(classify_cell(cell) == CellKind.WORD for cell in cells)
