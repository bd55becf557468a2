"""Detection of a table's position, header and units in the first rows of a file or sheet."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from sysid2c.logs.errors import LogError
from sysid2c.logs.text.patterns import COMMENT, VALUE_KINDS, CellKind, classify_cell
from sysid2c.logs.timing.period import parse_time_unit

CellsByLine = Mapping[int, list[str]]  # stripped cells, by line number from 1

_UNIT = re.compile(
    r"[(\[].*[)\]]|-+|%|.?[\u00b0\ufffd].?|\w+(/|\*|\u00b7)[\w^/\u00b2\u00b3]+"
    r"|[pnu\u00b5\u03bcmchkMG]?([VAWNJKCFHgmlL]|Hz|Pa|bar|Nm|Wh|Ah|\u03a9|[Oo]hms?|rad)"
    r"|(?i:rpm|rps|dps|psi|ppm|lbs?|lbf|dbm?|deg ?[cf]?|degrees?|volts?|amps?|amperes?|watts?"
    r"|counts?|percent|celsius|kelvin|sequence|lsb)"
)
_MAX_SETTING_ROWS = 30  # rows above a header that look like samples


@dataclass(frozen=True)
class TableLayout:
    """The position of a table in a file or sheet, and the names and kinds of its columns."""

    header_line: int | None
    first_line: int  # of the samples
    names: dict[int, str]  # by cell index; empty for an unnamed column
    units: dict[int, str]
    dense_kinds: dict[int, CellKind]  # by cell index, for columns with a value in most rows
    text_columns: frozenset[int]  # cell indices of the text columns
    setting_columns: frozenset[int]  # cell indices of the settings next to the table
    width: int  # the number of cells in a typical row
    settings: list[str]  # the text above and beside the table
    notes: list[str]


def select_typical_rows(rows: CellsByLine) -> list[list[str]]:
    """Return up to about 100 sample rows that have the most frequent width.

    They come from the second half of `rows`, where settings above or beside the table have ended.
    """
    value_rows = [
        cells for cells in rows.values() if any(classify_cell(c) in VALUE_KINDS for c in cells)
    ]
    later_rows = value_rows[-max(len(value_rows) // 2, 3) :]
    widths = Counter(map(len, later_rows))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    typical_rows = [cells for cells in later_rows if len(cells) == width]
    return typical_rows[:: len(typical_rows) // 100 + 1]


def find_layout(rows: CellsByLine, header_line: int | None, source: str) -> TableLayout | None:
    """Return the layout of the table in `rows`, or None if no row has a value.

    `header_line` is the user's choice: None to detect it, or 0 for no header. `source` names the
    file in errors.
    """
    rows_below = {line: cells for line, cells in rows.items() if line > (header_line or 0)}
    typical_rows = select_typical_rows(rows_below)
    if not typical_rows:
        return None
    profile = _RowProfile(typical_rows)
    start = profile.find_first_sample_line(rows_below)
    rows_above = {line: cells for line, cells in rows_below.items() if line < start and any(cells)}
    notes = []
    if header_line is None:
        header_line = profile.find_header_line(rows_above, source)
        if header_line and profile.is_header(rows_above.get(header_line - 1, [])):
            notes.append(
                f"Line {header_line} is taken for the header, and not the line above it. "
                "--header-line picks another."
            )
    elif header_line and not any(rows.get(header_line, ())):
        raise LogError(f"{source} has no names in line {header_line}. Check --header-line.")
    header = _strip_comment_marker(rows[header_line]) if header_line else []

    units: list[str] = []
    settings = [" ".join(cells) for line, cells in rows_above.items() if line != header_line]
    if header_line:
        start = header_line + 1
        units_line = next((line for line in rows_above if line > header_line), None)
        if units_line and profile.is_units_row(rows[units_line]):
            units, start = rows[units_line], units_line + 1
            settings += [" ".join(pair) for pair in zip(header, units, strict=False)]
    else:
        while start - 1 in rows_above and profile.is_sample_row(rows[start - 1], is_strict=False):
            start -= 1
    if not units and 0 not in profile.dense_kinds:  # a units row whose label is not above samples
        units = next((["", *c[1:]] for c in rows_above.values() if "unit" in c[0].lower()), [])

    body = [cells for line, cells in rows.items() if line >= start]
    setting_columns = profile.find_setting_columns(header, body)
    settings += [
        " ".join(cells[index] for index in sorted(setting_columns) if index < len(cells))
        for cells in ([header, *body[:200]] if setting_columns else [])
    ]
    indices = [
        index for index in range(max(profile.width, len(header))) if index not in setting_columns
    ]
    return TableLayout(
        header_line or None,
        start,
        {index: _get_cell(header, index) for index in indices},
        {index: unit for index in indices if (unit := _get_cell(units, index).strip("()[]- "))},
        profile.dense_kinds,
        profile.text_columns,
        setting_columns,
        profile.width,
        settings,
        notes,
    )


class _RowProfile:
    """The width and column kinds of a typical row, against which other rows are classified."""

    def __init__(self, typical_rows: list[list[str]]) -> None:
        self.width = len(typical_rows[0])
        counts = [Counter(map(classify_cell, column)) for column in zip(*typical_rows, strict=True)]
        value_counts = [sum(count[kind] for kind in VALUE_KINDS) for count in counts]
        self.dense_kinds = {
            index: max(VALUE_KINDS, key=count.__getitem__)
            for index, count in enumerate(counts)
            if 2 * value_counts[index] > len(typical_rows)
            or value_counts[index] == max(value_counts)
        }
        self.text_columns = frozenset(
            index
            for index, count in enumerate(counts)
            if count[CellKind.WORD] > value_counts[index]
        )

    def is_sample_row(self, cells: list[str], is_strict: bool = True) -> bool:
        """Return whether `cells` are a sample. `is_strict` allows words only in text columns."""
        if len(cells) <= max(self.dense_kinds) or self._get_name_cells(cells):
            return False
        kinds = [classify_cell(cell) for cell in cells[: self.width]]
        if is_strict and any(
            k == CellKind.WORD and i not in self.text_columns for i, k in enumerate(kinds)
        ):
            return False
        return any(kinds[index] in VALUE_KINDS for index in self.dense_kinds)

    def find_first_sample_line(self, rows: CellsByLine) -> int:
        """Return the number of the first line in `rows` that is certainly a sample."""
        lines = [line for line, cells in rows.items() if self.is_sample_row(cells)]
        if not lines:
            lines = [
                n
                for n, cells in rows.items()
                if any(classify_cell(c) in VALUE_KINDS for c in cells)
            ]
        # Settings can look like samples. In that case a new header follows them.
        for count, line in enumerate(lines[1 : _MAX_SETTING_ROWS + 1], 1):
            between = [rows.get(n, []) for n in range(lines[count - 1] + 1, line)]
            earlier = [cells for n, cells in rows.items() if n < lines[0]] if between else []
            has_new_header = any(
                self.is_header(cells) and cells not in earlier for cells in between
            )
            are_labeled = all(classify_cell(rows[n][0]) == CellKind.WORD for n in lines[:count])
            if (
                has_new_header
                and 2 * count < len(lines)
                and (are_labeled or not all(map(any, between)))
            ):
                return line
        return lines[0]

    def find_header_line(self, rows_above: CellsByLine, source: str) -> int | None:
        """Return the header's line number among `rows_above` the samples, or None if there is none.

        Raises LogError, naming `source`, if the header leaves a column of values unnamed.
        """
        name_counts = {
            line: len(set(self._get_name_cells(cells, self.text_columns)))
            for line, cells in rows_above.items()
        }
        lines = [
            line
            for line in rows_above
            if self._get_name_cells(rows_above[line]) and not _is_banner(rows_above[line])
        ]
        # A title may span the numeric columns but not the text columns to their right.
        lines = [
            n for n in lines if len(rows_above[n]) > 1 or self.width == 1 or not self.text_columns
        ]
        complete_lines = [
            line for line in lines if not self._find_unnamed_columns(rows_above[line])
        ]
        if not lines:
            return None
        line = max(complete_lines or lines, key=lambda line: (name_counts[line], line))
        cells, previous_line = rows_above[line], max((n for n in rows_above if n < line), default=0)
        has_names_above = previous_line and 1 < len(rows_above[previous_line]) >= len(cells) - 1
        if (
            has_names_above
            and self.is_units_row(cells)
            and not self._find_unnamed_columns(rows_above[previous_line])
        ):
            return previous_line
        if unnamed_indices := self._find_unnamed_columns(cells):
            if name_counts[line] < max(2, len(unnamed_indices) + 1) or re.match(COMMENT, cells[0]):
                return None  # a title
            raise LogError(
                f"{source}: cell {unnamed_indices[0] + 1} of the rows holds a value, but the "
                f"header at line {line} gives it no name. If that is not a header, "
                "give --header-line 0."
            )
        # Channels may be numbered, but a row with measurements is a damaged sample.
        non_names = set(map(cells.__getitem__, self.dense_kinds)) - set(self._get_name_cells(cells))
        measurement_count = sum(bool(cell) and not cell.isdigit() for cell in non_names)
        return None if measurement_count >= name_counts[line] else line

    def is_units_row(self, cells: list[str]) -> bool:
        """Return whether most of the `cells` above the dense columns are recognized units."""
        nonempty_cells = [cell for index in self.dense_kinds if (cell := _get_cell(cells, index))]
        if any(classify_cell(cell) == CellKind.NUMBER and cell != "1" for cell in nonempty_cells):
            return False
        unit_count = sum(
            bool(_UNIT.fullmatch(cell) or parse_time_unit(cell)) for cell in nonempty_cells
        )
        return 2 * unit_count > len(nonempty_cells) or 2 * unit_count == len(nonempty_cells) > 2

    def find_setting_columns(self, header: list[str], body: list[list[str]]) -> frozenset[int]:
        """Return the indices of the settings columns next to the table in `header` and `body`.

        An empty column, or the end of the header, separates them from the table.
        """
        width = max(map(len, [header, *body]))
        nonempty_indices = {
            index for cells in (header, *body) for index, cell in enumerate(cells) if cell
        }
        last_named_index = max(
            (index for index, name in enumerate(header) if name), default=self.width - 1
        )
        end = max(last_named_index, *self.dense_kinds)
        setting_indices: set[int] = set()
        for (is_nonempty, _), group in groupby(
            range(width), lambda i: (i in nonempty_indices, i > end)
        ):
            indices = list(group)
            if is_nonempty and not self.dense_kinds.keys() & indices:
                labels = [cell for cells in body if (cell := _get_cell(cells, indices[0]))]
                word_count = sum(classify_cell(cell) == CellKind.WORD for cell in labels)
                is_detached = indices[0] - 1 not in nonempty_indices and not _get_cell(
                    header, indices[0]
                )
                has_key_value_pairs = len(indices) > 1 and indices[0] not in self.text_columns
                if is_detached or (
                    2 * word_count > len(labels) and (has_key_value_pairs or indices[0] > end)
                ):
                    setting_indices.update(indices)
        return frozenset(setting_indices)

    def _get_name_cells(
        self, cells: list[str], extra_indices: frozenset[int] = frozenset()
    ) -> list[str]:
        """Return the `cells` that could name a dense column or one of `extra_indices`.

        A quantity such as `5V` counts as a name above plain numbers.
        """
        has_word = any(
            classify_cell(c) == CellKind.WORD
            for i, c in enumerate(cells)
            if i not in self.text_columns
        )
        return [
            cells[index]
            for index in (*self.dense_kinds, *extra_indices)
            if index < len(cells)
            and (
                (kind := classify_cell(cells[index])) == CellKind.WORD
                or (kind == CellKind.BOOLEAN and has_word and not any(map(_is_number, cells)))
                or (
                    kind in (CellKind.QUANTITY, CellKind.BOOLEAN)
                    and self.dense_kinds.get(index) == CellKind.NUMBER
                )
            )
        ]

    def _find_unnamed_columns(self, cells: list[str]) -> list[int]:
        """Return the indices of the dense columns that have no name in `cells`."""
        # pandas leaves its index unnamed
        return [i for i in self.dense_kinds if not _get_cell(cells, i) and (i or len(cells) < 2)]

    def is_header(self, cells: list[str]) -> bool:
        """Return whether `cells` has a distinct name for every dense column."""
        return len(cells) > 1 and len(set(self._get_name_cells(cells))) == len(self.dense_kinds)


def _get_cell(cells: list[str], index: int) -> str:
    """Return `cells[index]`, or an empty string if the row is shorter."""
    return cells[index] if index < len(cells) else ""


def _is_number(cell: str) -> bool:
    return classify_cell(cell) == CellKind.NUMBER


def _is_banner(cells: list[str]) -> bool:
    """Return whether `cells` are a banner or setting that could pass for a lone column's name."""
    return len(cells) == 1 and bool(re.search(r"=|: |\.\.\.|\d:\d\d", cells[0]))


def _strip_comment_marker(header: list[str]) -> list[str]:
    """Return `header` without the leading comment marker that NumPy and gnuplot write.

    A lone `#` is kept, because it names a counter.
    """
    return [re.sub(r"^(#+|//|% )\s*(?=\S)", "", header[0]), *header[1:]]
