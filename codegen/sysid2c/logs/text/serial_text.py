"""Parsing of firmware's serial output, such as `t=12 speed: 3.5 rpm`.

The most frequent line, with its values removed, is the template that parses all the others.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from sysid2c.logs.errors import LogError, translate_reader_errors
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.text.cells import RawColumn
from sysid2c.logs.text.patterns import (
    EXPONENT,
    HEX,
    NOT_FINITE,
    UNIT,
    CellKind,
    build_timestamp_pattern,
    classify_cell,
)
from sysid2c.logs.text.skipped_lines import SkippedLines
from sysid2c.logs.text.table import build_log_from_columns, find_rows_after
from sysid2c.logs.timing.time_column import is_time_name

_Template = tuple[str, ...]  # the text before, between and after a line's values

_TIMESTAMP = build_timestamp_pattern(r"\.\d+|[,:]\d{3}\b")
_WORD = r"[A-Za-z][\w-]*"
# Zephyr puts a comma before the microseconds, and its level <inf> would parse as infinity.
_ZEPHYR = r"(?:(:\d\d\.\d{3}),(\d{3}))?(\] )<(?:inf|dbg|wrn|err)> |^<(?:inf|dbg|wrn|err)> "
_GCODE_OK_PREFIX = r"(^|: +)ok +(\w+:)"  # G-code firmware starts some of its reports with it
_SECTION = re.compile(r"(\w+(?: \d+)?)\"?(?:: (?=\w)|:? ?[{(\[] ?\"?)[\w ]+\"? ?[:=] ?$")
_ESP_IDF = re.compile(r"[EWIDV] \(")  # a level, then the milliseconds since boot
_MAX_VALUES = Limit.VALUES_PER_LINE.maximum
_MIN_TEMPLATE_FREQUENCY = 0.4  # relative to the most frequent; such a line is in every sample


def _build_number_pattern(decimal_comma: bool) -> str:
    """Return the pattern of a number, which with `decimal_comma` may have a decimal comma."""
    return rf"{HEX}|[-+\u2212]?(?:\d+(?:[.{',' * decimal_comma}]\d+)?|\.\d+){EXPONENT}"


@cache
def _compile_value_pattern(
    decimal_comma: bool = False, allow_states: bool = False, allow_counters: bool = False
) -> re.Pattern[str]:
    """Return the pattern that finds the values in a line.

    With `decimal_comma`, a number may have a decimal comma. With `allow_states`, the RUN of `mode:
    RUN speed: 3` is a value, not part of the next label. With `allow_counters`, so is the 12 of
    `Sample 12: speed=3`.
    """
    next_label = r" +[\w ]+[:=]" if allow_states else r" \w+="
    numbered_label = "" if allow_counters else r"(?!(?<=[A-Za-z] )\d+ ?[:=])"
    return re.compile(
        rf"(?<![\w.@]){_TIMESTAMP}(?![\d.])"
        # The digits in `T1`, `m/s^2`, `Sensor 2:`, `@0:` and `adc[1]=` belong to the text.
        rf"|(?<![\w.^])(?<!\w-){numbered_label}(?!(?<=@)\d+[:=]|(?<=\w\[)\d+\] ?[:=])"
        rf"(?>{_build_number_pattern(decimal_comma)})"
        rf"|(?<=[A-Za-z])-?\d+\.\d+|(?<!\w){NOT_FINITE}\b"
        rf"|(?:(?<=[:=])|(?<=[:=] )){_WORD}(?=\s*(?:[,;|\t}}]|$)|{next_label})"
    )


def has_number(text: str) -> bool:
    """Return whether the first 400 characters of `text` contain a number or a timestamp."""
    return any(
        classify_cell(value) != CellKind.WORD
        for value in _compile_value_pattern().findall(text[:400])
    )


class _Field(NamedTuple):
    """The label and unit of one value in a line template."""

    label: str
    unit: str | None
    section: str = ""  # the `bed` of `bed: goal=60 temp=22`


def read_serial_text(
    lines: pl.DataFrame,
    head_lines: list[int],
    source: str,
    options: ReadOptions,
    skipped: SkippedLines,
) -> Log | None:
    """Return the samples in `lines`, or None if the lines `head_lines` have no common template.

    `lines` has each `line` number and its stripped `text`. `source` names the file in errors,
    `options` gives the decimal mark and the header, and `skipped` collects the lines that are not
    read.
    """
    text = pl.col("text").str.replace_all(_ZEPHYR, "${1}${2}${3}")
    lines = lines.filter(pl.col("text") != "").with_columns(
        text.str.replace(_GCODE_OK_PREFIX, "${1}${2}")
    )
    head = dict(lines.filter(pl.col("line").is_in(head_lines)).iter_rows())
    decimal_comma = options.decimal == "," or (not options.decimal and _has_decimal_commas(head))
    templates = _find_sample_templates(head, decimal_comma)
    if not templates:
        return None
    line_numbers = lines["line"].to_numpy()
    with translate_reader_errors(source, "serial prints"):
        captures = [
            lines["text"].str.extract_groups(_build_line_pattern(s, decimal_comma)).struct.unnest()
            for s in templates
        ]
    template_indices = np.full(len(lines), -1)
    for index, capture in enumerate(captures):
        template_indices[capture.to_series().is_not_null().to_numpy()] = index
    is_matched = template_indices >= 0
    if not is_matched.any():
        return None
    # A sample that takes several lines ends where their order starts again.
    starts_sample = np.diff(template_indices[is_matched], prepend=len(templates)) <= 0
    row_indices, first_lines = np.cumsum(starts_sample) - 1, line_numbers[is_matched][starts_sample]
    check_limit(source, len(first_lines), Limit.ROWS)

    raw_columns = []
    fields = _qualify_labels(list(map(_extract_fields, templates)))
    has_time = any(is_time_name(field.label) for line in fields for field in line)
    for index, (template, capture) in enumerate(zip(templates, captures, strict=True)):
        has_template = pl.Series(template_indices == index)
        for position, (field, values) in enumerate(
            zip(fields[index], capture.filter(has_template), strict=True)
        ):
            if len(templates) > 1:
                values = values.clear(len(first_lines)).scatter(
                    row_indices[template_indices[is_matched] == index], values
                )
            is_timestamp = classify_cell(str(values.drop_nulls().first())) == CellKind.TIMESTAMP
            # Each line of a sample may have a timestamp; only the first is used.
            if not position and _ESP_IDF.fullmatch(template[0]) and template[1].startswith(") "):
                if not index:
                    name = "log time" if has_time else "time"
                    raw_columns.append(RawColumn(name, values, None if is_timestamp else "ms"))
            elif not (index or position or has_time) and _is_time_prefix(template, values):
                raw_columns.append(RawColumn("time", values))
            elif not index or field.label or not is_timestamp:
                raw_columns.append(RawColumn(field.label, values, field.unit))

    preamble_lines = [line for line in head if line < first_lines[0] and head[line]]
    if preamble_lines and (
        names := _parse_header(head[preamble_lines[-1]], raw_columns, options.header_line)
    ):
        raw_columns = [
            raw._replace(name=name) for raw, name in zip(raw_columns, names, strict=True)
        ]
        preamble_lines.pop()
    is_unmatched = ~is_matched & (line_numbers > first_lines[0])
    value_counts = lines["text"].str.count_matches(_build_number_pattern(decimal_comma)).to_numpy()
    is_lost = is_unmatched & (value_counts > 0) & (2 * value_counts >= min(map(len, templates)) - 1)
    if is_lost.sum() > is_matched.sum():
        raise LogError(
            f"{source}, line {line_numbers[is_lost][0]}, and most others, are not of the "
            f"form of line {first_lines[0]}. If this is a table, give --separator."
        )
    skipped.add("text outside the table", preamble_lines)
    skipped.add("not of the usual form", line_numbers[is_unmatched])
    settings = [head[line] for line in preamble_lines]
    log = build_log_from_columns(
        raw_columns, pl.Series(first_lines), source, options, skipped.format_notes(), settings
    )
    interruption_rows = np.flatnonzero(np.diff(line_numbers[is_matched])[starts_sample[1:]] > 1) + 1
    return replace(
        log,
        break_rows=find_rows_after(line_numbers[is_lost], first_lines),
        interruption_rows=tuple(interruption_rows.tolist()),
    )


def _is_time_prefix(template: _Template, values: pl.Series) -> bool:
    """Return whether `values`, the first of `template`, are seconds as in `Stats 100.5: u=3`."""
    if not (re.fullmatch(r"\w+ ", template[0]) and template[1].startswith(": ")):
        return False
    steps = values.cast(pl.Float64, strict=False).diff()
    has_fractions = values.str.contains(".", literal=True).all()
    return bool(has_fractions and (steps > 0).sum() > 0.9 * len(values))


def _has_decimal_commas(head: Mapping[int, str]) -> bool:
    """Return whether `head` has decimal commas, as in `a: 1,5 b: 2,25` but not `xyz: 1,5,2`."""
    text = re.sub(_TIMESTAMP, "", "\n".join(list(head.values())[len(head) // 2 :]))
    return bool(re.search(r"[:=] ?-?\d+,\d", text)) and not re.search(
        r"\d\.\d|,-?\d+,-?\d|\d,-", text
    )


def _extract_templates(head: Mapping[int, str], value_pattern: re.Pattern[str]) -> list[_Template]:
    """Return the template of each line in `head` that has a number, by removing its values."""
    texts = (text for text in head.values() if len(text) < 50 * _MAX_VALUES and has_number(text))
    templates = (
        tuple(re.sub(r"\s+", " ", literal) for literal in value_pattern.split(text))
        for text in texts
    )
    return [template for template in templates if len(template) - 1 <= _MAX_VALUES]


def _count_most_frequent(templates: list[_Template]) -> int:
    """Return how often the most frequent of `templates` occurs."""
    return max(Counter(templates).values(), default=0)


def _find_sample_templates(head: Mapping[int, str], decimal_comma: bool) -> list[_Template]:
    """Return the templates of the lines that form one sample; none if they are a minority."""
    # Words count as values only if that makes more lines share a template.
    templates = max(
        (
            _extract_templates(head, _compile_value_pattern(decimal_comma, allow_states))
            for allow_states in (False, True)
        ),
        key=_count_most_frequent,
    )
    if _count_most_frequent(templates) < 2:
        templates = max(
            templates,
            _extract_templates(head, _compile_value_pattern(decimal_comma, allow_counters=True)),
            key=_count_most_frequent,
        )
    # Fixed-width padding varies with the length of the value, so it is ignored.
    keys = [tuple(literal.strip() for literal in template) for template in templates]
    counts, template_by_key = Counter(keys), dict(zip(keys, templates, strict=True))
    if not counts:
        return []
    best = max(counts, key=lambda key: (counts[key], len(key)))
    frequent_keys = [
        key for key in counts if counts[key] >= max(2, _MIN_TEMPLATE_FREQUENCY * counts[best])
    ]
    fields = _qualify_labels([_extract_fields(template_by_key[key]) for key in frequent_keys])
    labels = [tuple(field.label for field in line) for line in fields]
    if not (
        1 < len(frequent_keys) <= _MAX_VALUES
        and all(map(any, labels))
        and len(set(labels)) == len(frequent_keys)
    ):
        frequent_keys = [best]
    if 2 * sum(counts[key] for key in frequent_keys) <= len(keys) - keys.index(frequent_keys[0]):
        return []
    return [template_by_key[key] for key in frequent_keys]


def _build_line_pattern(template: _Template, decimal_comma: bool) -> str:
    """Return a Polars regex that matches lines of `template`, with one group per value."""
    pattern = "^"
    for index, literal in enumerate(template):
        words = r"\s*".join(pl.escape_regex(word) for word in literal.split())
        is_between_values = 0 < index < len(template) - 1
        pattern += rf"\s*{words}\s*" if words else r"\s+" if is_between_values else ""
        if index < len(template) - 1:
            word = f"|{_WORD}" if literal.rstrip().endswith((":", "=")) else ""
            timestamp = f"{_TIMESTAMP}|" if index < 3 else ""
            pattern += f"({timestamp}{_build_number_pattern(decimal_comma)}|{NOT_FINITE}{word})"
    # Unicode's classes, once for each value, would exceed the size limit of Polars' regexes.
    return pattern.replace(r"[\w-]", r"[-0-9A-Za-z_\x{c0}-\x{ffff}]").replace(r"\d", "[0-9]") + "$"


def _extract_fields(template: _Template) -> list[_Field]:
    """Return the label, unit and section of each value in `template`.

    The text between two values is the unit of the first, followed by the label of the second.
    """
    labels, units = [_extract_label(template[0])], []
    sections = [_find_section(template[0])]
    last = template[-1].strip(" ,;|)]}\"'")
    is_unlabeled = not labels[0] and bool(re.fullmatch(UNIT, last))  # as `1.5 V 2 A` is
    for literal in template[1:-1]:
        unit, rest = _split_unit(literal, is_unlabeled)
        units.append(unit)
        # A controller prints its measurement and its set point as `T:23.9 /190.0`.
        is_target = rest.strip() == "/" and labels[-1]
        labels.append(f"{labels[-1]} target" if is_target else _extract_label(rest))
        sections.append(_find_section(rest) or sections[-1])
    units.append(last if re.fullmatch(UNIT, last) else None)
    # In `accel: 1, 2, 3`, one label serves three values.
    for index, label in enumerate(list(labels)):
        value_count = next(
            (n for n, later in enumerate(labels[index + 1 :], 1) if later), len(labels) - index
        )
        if label and value_count > 1:
            labels[index : index + value_count] = [f"{label}{n + 1}" for n in range(value_count)]
    return list(map(_Field, labels, units, sections, strict=True))


def _find_section(literal: str) -> str:
    """Return the section name that precedes the last label in `literal`, or an empty string."""
    match = _SECTION.search(literal[-200:])
    return match[1] if match else ""


def _qualify_labels(lines: list[list[_Field]]) -> list[list[_Field]]:
    """Prefix its section to each label that occurs in several sections of `lines`."""
    pairs = {(field.label, field.section) for line in lines for field in line if field.label}
    counts = Counter(label for label, _ in pairs)
    return [
        [
            field._replace(label=f"{field.section} {field.label}".strip())
            if counts[field.label] > 1
            else field
            for field in line
        ]
        for line in lines
    ]


def _split_unit(literal: str, is_unlabeled: bool) -> tuple[str | None, str]:
    """Split `literal`, the text after a value, into that value's unit (or None) and the rest."""
    match = re.fullmatch(rf"( ?)({UNIT})((?: ?[,;|)\]].*)|(?: .*))", literal)
    if match:
        leading_space, unit, rest = match.groups()
        # After a space, a word is the next label unless a mark or another word follows it.
        if not leading_space or (is_unlabeled and rest == " ") or re.match(r" ?[,;|)\]]| \w", rest):
            return unit, rest
    return None, literal


def _extract_label(text: str) -> str:
    """Return the label at the end of `text`, which precedes a value; empty if there is none."""
    delimiter = r"[,;|{]|->|\] (?![:=])|: (?=[\w@])|(?<=\w)[(\[](?=\w+[:=] ?$)|^[)\]] "
    tail = re.split(delimiter, text)[-1]
    label = tail.strip(" :=\"'>*-").removesuffix("(").removesuffix("[").strip(" :=")
    is_symbol = re.fullmatch(r"[@#$%&]\d*", label) and tail.rstrip().endswith((":", "="))
    return label if is_symbol or re.search(r"[^\W\d]", label) else ""


def _parse_header(
    text: str, raw_columns: list[RawColumn], header_line: int | None
) -> list[str] | None:
    """Return names for unlabeled `raw_columns` if the line `text` has one for each, or None."""
    if header_line == 0 or any(raw.name for raw in raw_columns):
        return None
    text = re.sub(rf"(?i)^\W*(?:{_TIMESTAMP}\W*|date\W+time\W+)", "time, ", text)
    for separators in (r"[,;|\t]", r"[,;|:\s]"):
        names = [name.strip() for name in re.split(separators, text) if name.strip()]
        if len(names) == len(raw_columns) > 1 and all(
            classify_cell(name) == CellKind.WORD for name in names
        ):
            return names
    return None
