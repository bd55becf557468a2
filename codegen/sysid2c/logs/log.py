"""The Log class: named columns of samples, with their timing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sysid2c.common.arrays import FloatArray, IndexArray
from sysid2c.common.names import find_matching_names, suggest_name
from sysid2c.logs.column import Column
from sysid2c.logs.errors import LogError
from sysid2c.logs.timing.discontinuities import find_discontinuities
from sysid2c.logs.timing.period import Period
from sysid2c.logs.timing.row_order import RowOrder, find_row_order
from sysid2c.logs.timing.timebase import Timebase, find_timebase


@dataclass(frozen=True, eq=False)
class Log:
    """A record of samples: named columns of equal length, with one row per sample.

    `read_log` returns a log, and every function that takes `data` accepts one. ``log["speed"]`` is
    a column as a float64 array with NaN for missing samples, ``"speed" in log`` tests for a column,
    and ``len(log)`` is the number of rows. Names are matched as in `get_column`. A log is
    immutable.

    Attributes
    ----------
    source : str
        The path, or a description of the data, as it appears in messages.
    columns : tuple of Column
        The columns that have values, in the order of the source.
    names : list of str
        The column names, in the order of `columns`.
    notes : tuple of str
        Sentences that report what was skipped, assumed or changed in reading the log.

    Methods
    -------
    get_column(name)
        Return the column that `name` identifies.
    sort_chronologically()
        Return the log with its rows in chronological order.

    Examples
    --------
    >>> import sysid2c
    >>> log = sysid2c.read_log("examples/motor.csv")
    >>> "speed" in log
    True
    >>> log["speed"].shape == (len(log),)
    True
    """

    source: str
    columns: tuple[Column, ...]
    recorded_notes: tuple[str, ...] = ()  # notes from reading and processing; see `notes`
    period: Period | None = None  # declared by the file or the user; a time column overrides it
    break_rows: tuple[int, ...] = ()  # the rows before which samples were lost
    empty_names: tuple[str, ...] = ()  # header names whose columns have no values
    use_time_column: bool = True  # False treats the rows as uniformly sampled
    sort_by_time_column: bool = False  # True sorts by time even without `use_time_column`
    interruption_rows: tuple[int, ...] = ()  # after an empty or text line; a run may start there
    is_chronological: bool = False  # True if the rows are known to be in chronological order
    breaks_are_gaps: bool = False  # True makes `break_rows` gaps even if time is continuous
    note_kinds: frozenset[str] = frozenset()  # tags for logic, which never reads a note's text

    def __post_init__(self) -> None:
        lengths = {column.name: len(column.values) for column in self.columns}
        if len(set(lengths.values())) > 1:
            raise LogError(f"The columns of {self.source} differ in length: {lengths}.")
        if not any(lengths.values()):
            raise LogError(f"{self.source} has no rows of data.")
        if len(lengths) < len(self.columns):
            name, count = Counter(self.names).most_common(1)[0]
            raise LogError(
                f"{self.source} has {count} columns named {name!r}. "
                "Rename one, or number them all with --header-line 0."
            )

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def __contains__(self, name: str) -> bool:
        """Return whether `name` matches a column name. Positions such as `#3` do not count."""
        return bool(find_matching_names(name, [*self.names, *self.empty_names], by_position=False))

    def __getitem__(self, name: str) -> FloatArray:
        """Return the values of the column `name`; raise LogError if it is absent or unreadable."""
        column = self.get_column(name)
        if column.read_error:
            raise LogError(f"{self.source}, {column.read_error}")
        return column.values

    def __repr__(self) -> str:
        return f"Log({self.source!r}, {len(self)} rows of {self.names})"

    @property
    def names(self) -> list[str]:
        """The column names, in the order of `columns`."""
        return [column.name for column in self.columns]

    @cached_property
    def timebase(self) -> Timebase:
        """The sample time, gaps and jitter, from the time column or else the declared period."""
        if (indices := self.row_order.indices) is not None:
            return self._restore_file_order(self.sort_chronologically().timebase, indices)
        timebase = find_timebase(self.columns) if self.use_time_column else None
        timebase = timebase or Timebase(self.period, self.break_rows)
        if self.breaks_are_gaps:
            timebase = replace(timebase, gaps=tuple(sorted({*timebase.gaps, *self.break_rows})))
        # Runs of equal length that each start at time zero look like one run whose timer wraps.
        for candidates in (self.interruption_rows, timebase.wrap_rows):
            timebase = _add_gaps(timebase, find_discontinuities(self.columns, candidates))
        return timebase

    def _restore_file_order(self, timebase: Timebase, indices: IndexArray) -> Timebase:
        """Map the `timebase` of the rows sorted by `indices` back to the file's row order."""
        if self.is_newest_first:
            gaps = _mirror_rows(timebase.gaps, len(self))
        else:
            gaps = tuple(sorted(indices[list(timebase.gaps)].tolist()))
        times = None if timebase.times is None else timebase.times[np.argsort(indices)]
        return replace(timebase, gaps=gaps, times=times)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences that report what was skipped, assumed or changed in reading the log."""
        notes = (*self.recorded_notes, *self.row_order.notes, *self.timebase.notes)
        return tuple(dict.fromkeys(notes))

    @property
    def is_newest_first(self) -> bool:
        """Whether the rows are in reverse chronological order."""
        return self.row_order.is_reversal

    @cached_property
    def row_order(self) -> RowOrder:
        """The permutation that puts the rows in chronological order."""
        # A preset timebase, as after decimation, fixes the order too.
        is_order_fixed = self.is_chronological or "timebase" in vars(self)
        if is_order_fixed or not (self.use_time_column or self.sort_by_time_column):
            return RowOrder()
        return find_row_order(self.columns)

    def sort_chronologically(self) -> Log:
        """Return the log with its rows in chronological order.

        Returns
        -------
        Log
            A sorted copy, or this log if it is already in order.

        Raises
        ------
        LogError
            If the rows are out of order and their times repeat, so that the order is ambiguous.
        """
        order = self.row_order
        if order.is_ambiguous:
            raise LogError(f"{self.source}: {order.notes[0]}")
        if order.indices is None:
            return self
        # Sorting separates the rows on either side of a skipped line.
        break_rows, interruption_rows = (
            _mirror_rows(rows, len(self)) if order.is_reversal else ()
            for rows in (self.break_rows, self.interruption_rows)
        )
        return replace(
            self,
            columns=tuple(replace(c, values=c.values[order.indices]) for c in self.columns),
            recorded_notes=(*self.recorded_notes, *order.notes),
            break_rows=break_rows,
            interruption_rows=interruption_rows,
            is_chronological=True,
        )

    def get_column(self, name: str) -> Column:
        """Return the column that `name` identifies.

        Parameters
        ----------
        name : str
            A column name, with or without its unit; case, spaces and underscores are ignored.
            ``"#3"`` is the third column.

        Returns
        -------
        Column
            The column. One that has a name in the header but no values is all NaN.

        Raises
        ------
        LogError
            If no column matches, or several do.
        """
        matches = find_matching_names(name, [*self.names, *self.empty_names])
        if len(matches) == 1:
            matching_column = next(
                (column for column in self.columns if column.name == matches[0]), None
            )
            return matching_column or Column(
                matches[0], np.full(len(self), np.nan), is_numeric=False
            )
        if matches:
            names = " or ".join(map(repr, matches))
            raise LogError(f"In {self.source}, {name!r} could be {names}. Give the exact name.")
        raise LogError(f"{self.source} has no column {name!r}. {suggest_name(name, self.names)}")

    def make_unique_name(self, requested_name: str) -> str:
        """Return `requested_name`, with underscores appended until it is unique in any case."""
        used_names = {name.casefold() for name in self.names}
        return (
            self.make_unique_name(f"{requested_name}_")
            if requested_name.casefold() in used_names
            else requested_name
        )

    def with_constant_column(self, name: str, value: float) -> Log:
        """Return a copy with an additional column `name` that equals `value` in every row."""
        extended = replace(self, columns=(*self.columns, Column(name, np.full(len(self), value))))
        return extended.with_timebase(self.timebase)  # a constant column cannot change it

    def with_notes(self, notes: Sequence[str]) -> Log:
        """Return a copy with `notes` appended, except those that the log already has."""
        new_notes = [note for note in notes if note not in self.recorded_notes]
        if not new_notes:
            return self
        return replace(self, recorded_notes=(*self.recorded_notes, *new_notes)).with_timebase(
            self.timebase
        )

    def with_note_once(self, kind: str, note: str) -> Log:
        """Return a copy with `note` added, or this log if it already has a note of that `kind`."""
        if kind in self.note_kinds:
            return self
        tagged = replace(self, note_kinds=self.note_kinds | {kind}).with_timebase(self.timebase)
        return tagged.with_notes([note])

    def with_timebase(self, timebase: Timebase) -> Log:
        """Return a copy that uses `timebase` instead of deriving one from its columns."""
        copy = replace(self)
        vars(copy).update(timebase=timebase, row_order=self.row_order)
        return copy


def _mirror_rows(rows: Sequence[int], row_count: int) -> tuple[int, ...]:
    """Return the rows that follow the same boundaries as `rows` once the log is reversed."""
    return tuple(row_count - row for row in reversed(rows))


def _add_gaps(timebase: Timebase, jump_rows: Sequence[int]) -> Timebase:
    """Return `timebase` with `jump_rows` added to its gaps, and a note if any of them is new."""
    if not (new_gaps := set(jump_rows) - set(timebase.gaps)):
        return timebase
    note = (
        "New runs, where the signals jump at an empty row, a line of text or a timer's wrap: "
        f"{len(new_gaps):,}."
    )
    gaps = tuple(sorted({*timebase.gaps, *jump_rows}))
    return replace(timebase, gaps=gaps, notes=(*timebase.notes, note))
