"""The reader of JSON documents and JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from sysid2c.logs.arrays import to_column
from sysid2c.logs.errors import LogError, translate_reader_errors
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.text.patterns import CellKind, classify_cell
from sysid2c.logs.text.skipped_lines import SkippedLines
from sysid2c.logs.timing.time_column import is_time_name
from sysid2c.logs.traces.time_axes import is_run_name
from sysid2c.logs.tree.conversion import build_log_from_tree
from sysid2c.logs.tree.variables import MAX_PARAMETER_LENGTH, Variable

_MAX_RECORD_TYPES = 100
_MAX_VECTOR_LENGTH = 4  # a list this short is a vector or a quaternion within one sample
_PROBE_LINES = 2000


def is_json_document(start: str) -> bool:
    """Return whether the text `start` begins a file for `read_json`.

    JSON lines of one form are left to the serial text reader, which is faster.
    """
    text = start.lstrip("\ufeff \t\r\n")
    if not re.match(r'\{\s*"|\[\s*(?:[\[{"]|(?:[-\d.eE+]+|null|NaN|-?Infinity)\s*,)', text):
        return False
    try:
        first, end = json.JSONDecoder().raw_decode(text)
    except ValueError, RecursionError:
        # The document is longer than `start`, or damaged. If complete lines follow the first, the
        # file is JSON Lines with a damaged first line instead.
        return not re.match(r"[^\n]*\n\s*(?:[\[{][^\n]*[\]}]\s*\n){2}", text)
    return not text[end:].strip() or _has_signal(first) or _has_varying_words(text)


def _has_varying_words(text: str) -> bool:
    """Return whether JSON lines have a field of tags or states, and so are not of one form."""
    records, _ = _decode_lines(text.split("\n", _PROBE_LINES)[:_PROBE_LINES])
    words = {
        (key, value)
        for record in records
        if isinstance(record, dict)
        for key, value in record.items()
        if isinstance(value, str) and classify_cell(value) == CellKind.WORD
    }
    return len(words) > len(dict(words))


def _decode_lines(lines: Sequence[str]) -> tuple[list[Any], list[int]]:
    """Return the value of each valid line, and the numbers of the damaged lines."""
    values, damaged = [], []
    for number, line in enumerate(lines, 1):
        try:
            values.append(json.loads(line))
        except ValueError, RecursionError:
            damaged += [number] * bool(line.strip())
    return values, damaged


def read_json(file: BinaryIO, source: str, options: ReadOptions) -> Log:
    """Return the samples in `file`. Tables with the same columns are experiments of one log.

    `source` names the file in messages, and `options` gives its encoding and may pick a variable.
    """
    with translate_reader_errors(source, "JSON"):
        text = file.read().decode(options.encoding or "utf-8-sig").removeprefix("\ufeff")
        documents, damaged_lines = _decode_documents(text)
        converter = _Converter(source)
        root = converter.convert_value(documents[0] if len(documents) == 1 else documents)
    if root.array is not None:
        root = Variable(members={"col": root})
    log = build_log_from_tree(root, source, options, joins_runs=True)
    lines = text.split("\n") if damaged_lines else []
    skipped = SkippedLines(lambda number: lines[number - 1])
    skipped.add("invalid JSON", damaged_lines)
    notes = (*skipped.format_notes(), *converter.notes[:1], *log.recorded_notes)
    return replace(log, recorded_notes=notes, breaks_are_gaps=True)


def _decode_documents(text: str) -> tuple[list[Any], list[int]]:
    """Return the one document of `text`, or one for each line; and the damaged lines."""
    try:
        return [json.loads(text)], []
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or "\n" in text[: error.pos].strip():
            raise
        documents, damaged_lines = _decode_lines(text.split("\n"))
        if not documents:
            raise
    return documents, damaged_lines


def _has_signal(value: Any) -> bool:
    """Return whether `value` is an object that holds a whole signal, and so is no single sample."""
    if not isinstance(value, dict):
        return False
    return any(
        len(item) > MAX_PARAMETER_LENGTH
        or any(isinstance(inner, list) or _has_signal(inner) for inner in item)
        if isinstance(item, list)
        else _has_signal(item)
        for item in value.values()
    )


class _Converter:
    """Converts decoded JSON values to a tree of variables, and collects notes on its guesses."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.notes: list[str] = []

    def convert_value(self, value: Any, key: str = "") -> Variable:
        """Return `value` as a variable. `key` is its key in the parent object."""
        if isinstance(value, list):
            return self._convert_list(value, key)
        if not isinstance(value, dict):
            return Variable(np.array(value, object))
        if records := _to_indexed_records(value):
            return self._convert_records(records)
        return self._convert_members(value)

    def _convert_members(self, members: dict[str, Any]) -> Variable:
        return Variable(
            members={key: self.convert_value(item, key) for key, item in members.items()}
        )

    def _convert_list(self, items: list[Any], key: str) -> Variable:
        """Return `items` as a vector, a table of records, a matrix or a numbered group."""
        check_limit(self._source, len(items), Limit.ROWS)
        types = set(map(type, items)) - {type(None)}
        if not types & {list, dict}:
            return Variable(np.array(items, object))
        if types == {dict} and not any(map(_has_signal, items)):
            records = [item or {} for item in items]
            if not self._are_runs(records, key):
                return self._convert_records(records)
        is_flat = types == {list} and all(items) and not {list, dict} & set(map(type, items[0]))
        if is_flat and (matrix := self._convert_rows(items)):
            return matrix
        if len(items) == 1:
            return self.convert_value(items[0])
        return self._convert_members({str(n): item for n, item in enumerate(items, 1)})

    def _are_runs(self, records: Sequence[dict[str, Any]], key: str) -> bool:
        """Return whether each object of the list `key` is a short run, and not one sample."""
        first = records[0]
        lists = {name: value for name, value in first.items() if isinstance(value, list)}
        length = max(map(len, lists.values()), default=1)
        if len(records) <= length:
            return True
        if length < 2:
            return False
        if is_run_name(key) or any(is_time_name(name) for name in lists):
            return True
        if length <= _MAX_VECTOR_LENGTH or any(map(is_time_name, first)):
            return False
        are_runs = any(map(is_run_name, first)) or _are_smoother_within(records, list(lists))
        self.notes.append(
            f"Each of {len(records):,} objects with lists of {length} values is read as one "
            f"{'run' if are_runs else 'sample'}. A key 't' resolves this: a list in each run, or a "
            "number in each sample."
        )
        return are_runs

    def _convert_rows(self, rows: list[list[Any]]) -> Variable | None:
        """Return `rows` as a matrix, or None if they are signals of different lengths."""
        width = len(rows[len(rows) // 2])
        if any(len(row) != width for row in rows):
            if len(rows) < max(map(len, rows)):
                return None
            index = next(index for index, row in enumerate(rows) if len(row) != width)
            raise LogError(
                f"In {self._source}, row {index + 1:,} of an array has {len(rows[index])} values, "
                f"and others have {width}."
            )
        matrix = np.array(rows, object)
        for table in (matrix, matrix.T):
            if (
                table.ndim == 2
                and len(table) > 2
                and _is_header(table[0].tolist(), table[1].tolist())
            ):
                return Variable(table[1:], {"columns": Variable(table[0])})
        return Variable.from_array(matrix)

    def _convert_records(self, records: Sequence[dict[str, Any]]) -> Variable:
        """Return `records` as one vector per key, or as one such table per record type."""
        rows = [dict(_flatten_record(record, "")) for record in records]
        groups: dict[frozenset[str], list[dict[str, Any]]] = {}
        for row in rows:
            groups.setdefault(frozenset(row), []).append(row)
        common = frozenset.intersection(*groups)
        # Records of several types, each with a time, are signals with their own timestamps.
        is_disjoint = sum(len(keys - common) for keys in groups) == len(
            frozenset().union(*groups) - common
        )
        has_time = any(is_time_name(key.rpartition(".")[2]) for key in common)
        if (
            1 < len(groups) <= _MAX_RECORD_TYPES
            and is_disjoint
            and has_time
            and common not in groups
        ):
            tables = (self._transpose_records(group) for group in groups.values())
            return Variable(members={str(n): table for n, table in enumerate(tables, 1)})
        return self._transpose_records(rows)

    def _transpose_records(self, rows: Sequence[dict[str, Any]]) -> Variable:
        """Return a group with one vector for each key in `rows`, with None where it is absent."""
        keys = dict.fromkeys(key for row in rows for key in row)
        check_limit(self._source, len(keys), Limit.COLUMNS)
        check_limit(self._source, 8 * len(keys) * len(rows), Limit.BYTES)
        return Variable(
            members={
                key: Variable(np.array([row.get(key) for row in rows], object)) for key in keys
            }
        )


def _are_smoother_within(records: Sequence[dict[str, Any]], keys: Sequence[str]) -> bool:
    """Return whether the lists `keys` vary less along themselves than from record to record."""
    score = 0.0
    for key in keys:
        lists = [record.get(key) for record in records[:_PROBE_LINES]]
        if len({len(item) if isinstance(item, list) else 0 for item in lists}) > 1:
            return True  # runs differ in length, and the vectors of samples do not
        cells = np.fromiter((cell for item in lists for cell in item or ()), object)
        matrix = to_column(key, cells).values.reshape(len(lists), -1)
        matrix = np.where(np.abs(matrix) < 1e100, matrix, np.nan)
        across, within = (np.nansum(np.abs(np.diff(matrix, axis=axis))) for axis in (0, 1))
        score += (across - within) / (across + within or 1.0)
    return score > 0


def _flatten_record(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield the scalars of `record` under names such as `imu.acc1`, each with `prefix`."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield from _flatten_record({f"{key}{n}": v for n, v in enumerate(value, 1)}, prefix)
        elif value is not None or not prefix:
            yield prefix + key, value


def _is_header(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Return whether the row `first` is all words and the row `second` is not."""

    def is_word(cell: Any) -> bool:
        return isinstance(cell, str) and classify_cell(cell) == CellKind.WORD

    return all(map(is_word, first)) and not all(map(is_word, second))


def _to_indexed_records(members: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the samples of an object whose keys are row numbers or times, as pandas writes."""
    if len(members) < 3 or not all(
        classify_cell(key) in (CellKind.NUMBER, CellKind.TIMESTAMP) for key in members
    ):
        return None
    if any(isinstance(item, list) or _has_signal(item) for item in members.values()):
        return None
    is_numbered = list(members) == list(map(str, range(len(members))))
    records = []
    for key, item in members.items():
        record = item if isinstance(item, dict) else {"value": item}
        records.append(record if is_numbered else {"time": key} | record)
    return records
