"""Selection of the table with the most samples in a text file that has several."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sysid2c.logs.options import WHITESPACE, ReadOptions
from sysid2c.logs.text.patterns import COMMENT, CellKind, classify_cell
from sysid2c.logs.text.separators import SEPARATORS, split_cells
from sysid2c.logs.text.skipped_lines import quote_line

_MIN_ROWS = 5  # fewer lines of one form are not a table, unless they have a header
_MAX_HEADER_ROWS = 4  # names, units and rules
_MAX_LISTED_TABLES = 4
_MAX_LINE_SPACING = 3  # between the rows of a table
_MAX_FORMS = 100
_MAX_HEADERS = 1000
_LABELED_VALUE = r"\b[\pL_][\w\]]*\x22?\s*[:=]\s*[-+]?\.?[0-9]"
_LABEL = r"\b[\pL_][\w\[\]]*\x22? *[:=]"
_NUMERIC_CELL = r"[ \x22]*[-+]?\.?[0-9][^ \t;|=]{0,40}(?: ?[^\s\d;|=,]{1,6})?[ \x22]*"
_NUMERIC_TOKEN = r"(?:^|[\s(\[])[-+]?\.?[0-9]"


class _Header(NamedTuple):
    """The lines of names and units above a table."""

    indices: list[int]  # of the lines of names and units
    rows: list[tuple[str, ...]]
    is_compact: bool  # no space follows a separator, as one does in prose


@dataclass(eq=False)
class _Table:
    """Lines of one form that belong together."""

    form: str  # the separator, or the labels of serial output
    indices: NDArray[np.intp]  # of its lines of samples
    header: _Header | None = None


def keep_largest_table(texts: pl.Series, options: ReadOptions) -> tuple[pl.Series, list[str]]:
    """Return the lines `texts` with all tables but one blanked, and a note that lists the others.

    The table with the most rows is kept, or the one below `options.header_line`.
    """
    blocks = _find_tables(texts)
    tables = [block for block in blocks if len(blocks) > 1 and _contains_samples(block, texts)]
    if not tables:
        return texts, []
    candidates = [t for t in tables if t.form == options.separator] or tables
    selected = max(candidates, key=lambda table: len(table.indices))
    if line := options.header_line:
        below = [table for table in candidates if table.indices[-1] >= line]
        selected = min(below, key=lambda t: t.indices[t.indices >= line][0], default=selected)
    # Above the table, the reader looks for settings in what remains. Below it, they are a summary.
    tables += [
        b for b in blocks if b not in tables and b.header and b.indices[0] > selected.indices[-1]
    ]
    others = [t for t in tables if t is not selected and _is_separate(t, selected, texts)]
    if not others:
        return texts, []
    others.sort(key=lambda table: -len(table.indices))
    listing = "; ".join(_describe_table(table, texts) for table in others[:_MAX_LISTED_TABLES])
    note = (
        f"Of {len(others) + 1:,} tables, this is read: {_describe_table(selected, texts)}. "
        f"Skipped: {listing}{'; ...' * (len(others) > _MAX_LISTED_TABLES)}."
    )
    if any(table.header for table in others):
        note += " --header-line picks another."
    headers = [index for table in others if table.header for index in table.header.indices]
    blanked = np.concatenate([*(table.indices for table in others), np.array(headers, np.intp)])
    return texts.clone().scatter(np.unique(blanked), ""), [note]


def _classify_lines(texts: pl.Series) -> pl.Series:
    """Return the form of each line: its separator or its labels, or null if it has no value."""
    forms = texts.clear(len(texts))
    pending = texts.to_frame("text").with_row_index("index")
    text = pl.col("text")
    pending = pending.filter(text.str.contains("[0-9]"), ~text.str.contains(COMMENT))
    for separator in SEPARATORS:
        mark = f"[{separator}]"
        cell = rf"^{_NUMERIC_CELL}{mark}|{mark}{_NUMERIC_CELL}(?:{mark}|;?$)"
        if pending["text"].str.contains(separator, literal=True).any():
            matches = pending["text"].str.contains(cell)
            forms.scatter(pending["index"].filter(matches), separator)
            pending = pending.filter(~matches)
    rest = pending.select(
        pl.when(text.str.contains(_LABELED_VALUE))
        .then(text.str.extract_all(_LABEL).list.join("") + "=")
        .when(text.str.contains(_NUMERIC_TOKEN))
        .then(pl.lit(WHITESPACE))
    ).to_series()
    return forms.scatter(pending["index"], rest)


def _find_tables(texts: pl.Series) -> list[_Table]:
    """Group the lines `texts` into candidate tables by form, header and width."""
    groups = (
        _classify_lines(texts)
        .to_frame("form")
        .with_row_index("index")
        .drop_nulls()
        .group_by("form", maintain_order=True)
        .agg("index")
        .filter(pl.col("index").list.len() >= _MIN_ROWS)
        .sort(pl.col("index").list.len(), descending=True, maintain_order=True)
        .head(_MAX_FORMS)
    )
    tables = []
    for form, indices in zip(groups["form"], groups["index"], strict=True):
        table = _Table(form, indices.to_numpy().astype(np.intp))
        tables += _split_at_headers(table, texts) if form in SEPARATORS + WHITESPACE else [table]
    tables = [part for table in tables for part in _split_at_width_changes(table, texts)]
    return [table for table in tables if len(table.indices) >= (1 if table.header else _MIN_ROWS)]


def _split_at_headers(lines: _Table, texts: pl.Series) -> list[_Table]:
    """Split `lines`, which share a separator, wherever a header with different names appears."""
    indices, separator = lines.indices, lines.form
    starts = np.flatnonzero(np.diff(indices, prepend=-2) > 1)
    has_words = texts.gather((indices[starts] - 1).clip(0)).str.contains(r"\pL|---").to_numpy()
    starts = starts[has_words | (np.diff(starts, append=len(indices)) >= _MIN_ROWS)]
    headers: list[_Header | None] = [None]
    header_indices = np.zeros(len(indices), np.intp)  # for each line, an index into `headers`
    current, current_start, width = 0, 0, 0
    for start in starts[:_MAX_HEADERS].tolist():
        header = _find_header(texts, int(indices[start]), int(indices[start - 1]), separator)
        if header is None:
            continue
        if start:
            width = len(_split_line(texts[int(indices[(current_start + start) // 2])], separator))
        header_index = _match_header(header, headers)
        if header_index is None:
            if start and not _starts_table(header, headers[current], width, indices[start - 1]):
                continue
            header_index = len(headers)
            headers.append(header)
        elif known_header := headers[header_index]:
            known_header.indices.extend(header.indices)
        header_indices[current_start:start] = current
        current, current_start = header_index, start
    header_indices[current_start:] = current
    return [
        _Table(separator, indices[header_indices == n], header) for n, header in enumerate(headers)
    ]


def _split_at_width_changes(table: _Table, texts: pl.Series) -> list[_Table]:
    """Split a `table` with no header where a block of another width starts."""
    indices, separator = table.indices, table.form
    if table.header or separator not in SEPARATORS + WHITESPACE or len(indices) < 2 * _MIN_ROWS:
        return [table]
    pattern = r"\S+" if separator == WHITESPACE else f"[{separator}]"
    probe = texts.gather(np.r_[indices[:: len(indices) // 100 + 1], indices[-1]])
    if probe.str.count_matches(pattern).n_unique() == 1:
        return [table]
    widths = texts.gather(indices).str.count_matches(pattern).to_numpy()
    changes = np.flatnonzero(widths[1:] != widths[:-1]) + 1
    lengths = np.diff(changes, prepend=0, append=len(indices))
    starts = [
        start
        for start in changes[np.minimum(lengths[1:], lengths[:-1]) >= _MIN_ROWS][:_MAX_HEADERS]
        if _is_new_block(texts, indices[start - _MIN_ROWS : start + 1], separator)
    ]
    by_width: dict[int, list[NDArray[np.intp]]] = {}
    for rows in np.split(np.arange(len(indices)), starts):
        by_width.setdefault(int(np.median(widths[rows])), []).append(indices[rows])
    return [_Table(separator, np.concatenate(blocks)) for blocks in by_width.values()]


def _is_new_block(texts: pl.Series, indices: NDArray[np.intp], separator: str) -> bool:
    """Return whether the last of the lines `indices` starts a new table.

    It does if extra lines precede it, or if its first cell ends a rising sequence. Otherwise a
    logger only started or stopped writing some of its columns.
    """
    spacings = np.diff(indices)
    first_cells = pl.Series([_split_line(text, separator)[0] for text in texts.gather(indices)])
    steps = np.diff(first_cells.cast(pl.Float64, strict=False).to_numpy())
    follows_blank_line = spacings[-1] > spacings[:-1].max()
    return bool(follows_blank_line or (steps[-1] < 0 and (steps[:-1] > 0).all()))


def _find_header(texts: pl.Series, first: int, previous: int, separator: str) -> _Header | None:
    """Return the header above the line index `first` and below `previous`, or None.

    It consists of the adjacent rows of names that have the same width as the line `first`.
    """
    width = len(_split_line(texts[first], separator))
    stop = max(previous if previous < first else -1, first - 2 * _MAX_HEADER_ROWS - 1)
    above = ((index, _split_line(texts[index], separator)) for index in range(first - 1, stop, -1))
    nonblank = ((index, cells) for index, cells in above if re.search(r"\w", "".join(cells)))
    rows = list(takewhile(lambda row: len(row[1]) == width and _is_name_row(row[1]), nonblank))[
        ::-1
    ]
    if not rows:
        return None
    is_compact = separator != WHITESPACE and f"{separator} " not in texts[rows[0][0]]
    return _Header([index for index, _ in rows], [cells for _, cells in rows], is_compact)


def _is_name_row(cells: tuple[str, ...]) -> bool:
    """Return whether at least two, and at least half, of `cells` are distinct words."""
    if CellKind.TIMESTAMP in map(
        classify_cell, cells
    ):  # a sample whose value is a word, such as Bad
        return False
    return len({cell for cell in cells if classify_cell(cell) == CellKind.WORD}) >= max(
        2, len(cells) / 2
    )


def _match_header(header: _Header, headers: list[_Header | None]) -> int | None:
    """Return the index of `header` in `headers`, or None. Equal units alone are not a match."""
    for index, other in enumerate(headers):
        if other and (header.rows[0] in other.rows or other.rows[0] in header.rows):
            return index
    return None


def _starts_table(header: _Header, current: _Header | None, width: int, last_index: int) -> bool:
    """Return whether `header` starts a new table, or is just a message like `sensor, timeout`.

    `current`, `width` and `last_index` are the header, width and last line index of the table
    above.
    """
    if len(header.rows[0]) != width:
        return True
    if current is None:  # a capture that began after the header, which a restart prints again
        return False
    follows_blank_line = header.indices[0] > last_index + 1
    return (
        follows_blank_line or header.is_compact or bool(set(header.rows[0]) & set(current.rows[0]))
    )


@lru_cache(maxsize=256)
def _split_line(text: str, separator: str) -> tuple[str, ...]:
    """Return the cells of `text`, without trailing empty ones."""
    cells = split_cells(text, separator)
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return tuple(cells)


def _contains_samples(table: _Table, texts: pl.Series) -> bool:
    """Return whether `table` holds samples, and not individually named settings or messages."""
    if table.form not in SEPARATORS + WHITESPACE:
        return True
    sample = texts.gather(table.indices[:: len(table.indices) // 100 + 1])
    if table.form == WHITESPACE and not table.header:
        is_message = sample.str.contains(r"^\W*\pL\D*\d+\D*$")
        wordings = sample.str.replace_all(r"\PL", "")
        return 2 * is_message.sum() < len(sample) and 4 * wordings.n_unique() <= len(sample)
    prefixes = sample.str.extract(r"^\W*((?:\pL\w*\W*)*)")
    return 2 * prefixes.n_unique() <= len(sample)


def _is_separate(table: _Table, selected: _Table, texts: pl.Series) -> bool:
    """Return whether `table` is independent of `selected`.

    It is not if its lines are the settings, messages or partial samples of `selected`.
    """
    if table.header and (selected.header or table.form == selected.form):
        return True
    if not table.header and np.median(np.diff(table.indices)) > _MAX_LINE_SPACING:
        return False
    if table.form == WHITESPACE and selected.form in SEPARATORS and not selected.header:
        text = texts[int(table.indices[0])]
        if len(text.split()) == 1 or selected.form in text:  # its rows that lack their values
            return False
    first, last = np.quantile(selected.indices, [0.02, 0.98])
    return bool(np.mean((table.indices > first) & (table.indices < last)) < 0.1)


def _describe_table(table: _Table, texts: pl.Series) -> str:
    """Return the row count of `table`, and the number and text of its first line."""
    index = table.header.indices[0] if table.header else int(table.indices[0])
    return f"{len(table.indices):,} rows from line {index + 1}, {quote_line(texts[index])}"
