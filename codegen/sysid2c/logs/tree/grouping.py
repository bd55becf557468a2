"""Grouping of column blocks into tables, as simultaneous signals or consecutive experiments."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sysid2c.common.names import format_names
from sysid2c.logs.column import Column
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.timing.period import Period
from sysid2c.logs.traces.alignment import Trace, align_traces, compute_overlap, convert_times
from sysid2c.logs.traces.time_axes import MIN_OVERLAP, is_run_name
from sysid2c.logs.tree.tables import (
    GENERIC_KEYS,
    ColumnBlock,
    KeyPath,
    SourceField,
    find_blocks,
    get_local_names,
    shorten_paths,
)
from sysid2c.logs.tree.variables import Variable, count_common_prefix

_MIN_COVERAGE = 0.7  # of a table's duration, for a signal that is sampled throughout
_MIN_ABSOLUTE_TIME = 1e8  # a time above this is absolute
_PORT_NAME = re.compile(
    r"(?i)(in|out)(puts?)?|[uxy]|states?"
)  # a system's input or output, not a run


@dataclass(frozen=True, eq=False)
class ColumnGroup:
    """Column blocks that were recorded together."""

    blocks: tuple[ColumnBlock, ...]  # simultaneous, the longest first
    origins: frozenset[KeyPath]  # the variables that it uses
    notes: tuple[str, ...] = ()
    break_rows: tuple[int, ...] = ()

    @property
    def sample_count(self) -> int:
        return sum(block.sample_count for block in self.blocks)

    @property
    def signals(self) -> list[SourceField]:
        return [
            field for block in self.blocks for field in block.signals if field.column.is_numeric
        ]


def is_within(path: KeyPath, selection: Sequence[KeyPath]) -> bool:
    """Return whether `path` is one of the paths in `selection`, or below one."""
    return any(path[: len(selected)] == selected for selected in selection)


@dataclass(frozen=True)
class TableCollector:
    """Finds the tables within `selection`. `joins_runs` is as for `build_log_from_tree`."""

    source: str
    selection: Sequence[KeyPath]
    joins_runs: bool

    def collect_tables(self, scopes: Sequence[Variable], path: KeyPath) -> list[ColumnGroup]:
        """Return the tables below the group `scopes[0]`, which is at `path`."""
        group = scopes[0]
        keys = [key for key in group.members if is_within((*path, key), self.selection)]
        tables = [
            ColumnGroup((block,), frozenset(field.origin for field in block.fields))
            for block in find_blocks(scopes, path, keys, self.source)
            if block.sample_count or len(block) > 2
        ]
        for key, member in group.members.items():
            if member.array is None:
                tables += self.collect_tables([member, *scopes], (*path, key))
        check_limit(self.source, len(tables), Limit.COLUMNS)
        if setting := group.find_period():
            tables = [
                replace(t, blocks=tuple(replace(p, setting=p.setting or setting) for p in t.blocks))
                for t in tables
            ]
        time_axis_lengths = {len(t.blocks[0]) for t in tables if t.blocks[0].time and not t.signals}
        combined = []
        for similar_tables in _group_by_schema(tables):
            if not self._are_runs(similar_tables, time_axis_lengths):
                combined += similar_tables
            elif self.joins_runs:
                combined.append(_join_runs(similar_tables, self.source))
            else:
                combined.append(max(similar_tables, key=lambda table: table.sample_count))
        return [table for table in _combine_tables(combined) if path or table.sample_count]

    def _are_runs(self, tables: Sequence[ColumnGroup], time_axis_lengths: set[int]) -> bool:
        """Return whether `tables`, which have similar columns, are consecutive experiments.

        `time_axis_lengths` has the lengths of the time vectors that have no signals of their own.
        """
        if len(tables) < 2:
            return False
        blocks, signals = [table.blocks[0] for table in tables], tables[0].signals
        times = [block.time.column for block in blocks if block.time]
        if len(times) == len(blocks) and any(
            compute_overlap(time, times[0]) < MIN_OVERLAP for time in times
        ):
            return True
        paths = _find_distinct_paths(tables)
        labels = [" ".join(path[-2:] if path[-1].isdigit() else path[-1:]) for path in paths]
        is_generic = len(signals) == 1 and signals[0].path[-1].lower() in GENERIC_KEYS
        if all(map(is_run_name, labels)) and not is_generic:
            return True
        if len(signals) < 2 or {"x", "y", "z"} <= {field.path[-1].lower() for field in signals}:
            return False
        if times:
            return not all(
                t.timestamp_kind == "date" or t.values[0] > _MIN_ABSOLUTE_TIME for t in times
            )
        if len({len(block) for block in blocks}) > 1:
            return len({block.setting and block.setting[0] for block in blocks}) == 1
        has_ports = any(_PORT_NAME.fullmatch(label) for label in labels)
        return self.joins_runs and len(blocks[0]) not in time_axis_lengths and not has_ports


def _find_distinct_paths(tables: Sequence[ColumnGroup]) -> list[KeyPath]:
    """Return the path of each table, up to the first key that distinguishes them."""
    origins = [min(table.origins) for table in tables]
    return [origin[: count_common_prefix(origins) + 1] for origin in origins]


def _get_schema(table: ColumnGroup) -> list[str]:
    """Return the name by which each signal is matched with that of another run."""
    signals = table.signals
    if signals and all(field.index is not None for field in signals) and len(table.origins) == 1:
        return [f"{field.index} of {len(signals)}" for field in signals]
    return get_local_names(signals) if signals else []


def _group_by_schema(tables: Sequence[ColumnGroup]) -> list[list[ColumnGroup]]:
    """Group the `tables` that share over half of their signal names."""
    groups: list[tuple[set[str], list[ColumnGroup]]] = []
    for table in tables:
        schema = set(_get_schema(table))
        for first_schema, group in groups:
            if 2 * len(schema & first_schema) > max(len(schema), len(first_schema)):
                group.append(table)
                break
        else:
            groups.append((schema, [table]))
    return [group for _, group in groups]


def _join_runs(tables: Sequence[ColumnGroup], source: str) -> ColumnGroup:
    """Concatenate `tables` as runs of one table, without those at a different declared rate."""
    main = max(tables, key=lambda table: table.sample_count).blocks[0]
    runs = [
        merge_blocks(table, source)
        for table in tables
        if bool(table.blocks[0].time) == bool(main.time)
        and (main.time or _get_period(table.blocks[0]) == _get_period(main))
    ]
    by_name = [dict(zip(_get_schema(run), run.signals, strict=True)) for run in runs]
    lengths = [len(run.blocks[0]) for run in runs]
    templates: dict[str, SourceField] = {}
    for run_fields in by_name:
        templates |= {name: field for name, field in run_fields.items() if name not in templates}
    fields = []
    for name, template in templates.items():
        columns = [
            run_fields[name].column if name in run_fields else None for run_fields in by_name
        ]
        values = [
            column.values if column else np.full(length, np.nan)
            for column, length in zip(columns, lengths, strict=True)
        ]
        read_error = next(
            (column.read_error for column in columns if column and column.read_error), None
        )
        if len({column.unit for column in columns if column and column.unit}) > 1:
            read_error = f"column {template.column.name!r} has another unit in each run."
        column = replace(
            template.column, values=np.concatenate(values), read_error=read_error, text=None
        )
        fields.append(replace(template, column=column))
    if time := runs[0].blocks[0].time:
        axes = [run.blocks[0].time for run in runs]
        times = np.concatenate([convert_times(axis.column, time.column) for axis in axes if axis])
        time = replace(time, column=replace(time.column, values=times))
        fields.insert(0, time)
    starts = np.cumsum([0, *lengths[:-1]]).tolist()
    break_rows = [
        start + row for start, run in zip(starts, runs, strict=True) for row in (0, *run.break_rows)
    ]
    labels = [".".join(path) for path in _find_distinct_paths(runs)]
    notes = [note for run in runs for note in run.notes]
    if len(runs) > 1:
        notes.append(f"Each of {format_names(labels)} is an experiment. --sheet picks one.")
    return ColumnGroup(
        (ColumnBlock(tuple(fields), time, main.setting),),
        frozenset().union(*(run.origins for run in runs)),
        tuple(notes),
        tuple(break_rows[1:]),
    )


def _get_period(block: ColumnBlock) -> Period | None:
    """Return the declared sample time of `block`, or None."""
    return block.setting[0] if block.setting else None


def _combine_tables(tables: Sequence[ColumnGroup]) -> list[ColumnGroup]:
    """Return `tables` with those that were recorded simultaneously merged."""
    combined: list[ColumnGroup] = []
    for table in sorted(tables, key=lambda table: -len(table.blocks[0])):
        for index, longer in enumerate(combined):
            if blocks := _combine_blocks(longer, table):
                origins, notes = longer.origins | table.origins, longer.notes + table.notes
                combined[index] = ColumnGroup(blocks, origins, notes, longer.break_rows)
                break
        else:
            combined.append(table)
    return combined


def _combine_blocks(longer: ColumnGroup, shorter: ColumnGroup) -> tuple[ColumnBlock, ...] | None:
    """Return the blocks of both tables, or None if they were not recorded simultaneously."""
    main, block = longer.blocks[0], shorter.blocks[0]
    if longer.break_rows != shorter.break_rows:
        is_shared_time = block.time and not main.time and not shorter.signals
        if not is_shared_time or longer.break_rows != tuple(
            range(len(block), len(main), len(block))
        ):
            return None
        block = _repeat_time(block, len(longer.break_rows) + 1)
    for index, other in enumerate(longer.blocks):
        periods = {_get_period(other), _get_period(block)} - {None}
        if len(other) == len(block) and not (other.time and block.time) and len(periods) < 2:
            merged = ColumnBlock(
                other.fields + block.fields,
                other.time or block.time,
                other.setting or block.setting,
            )
            return (
                *longer.blocks[:index],
                merged,
                *longer.blocks[index + 1 :],
                *shorter.blocks[1:],
            )
    if not shorter.signals or not (main.time or main.setting) or not (block.time or block.setting):
        return None
    if not block.time and _get_period(block) == _get_period(main):  # one rate, so another duration
        return None
    main_time, time = _get_times(main), _get_times(block)
    if bool(main.time) != bool(block.time) or compute_overlap(time, main_time) < MIN_OVERLAP:
        return None
    spans = [np.ptp(t[np.isfinite(t)]) for t in (main_time.values, convert_times(time, main_time))]
    is_sparse = spans[1] / len(block) > 2 * spans[0] / len(main)
    if (is_sparse and block.time) or min(spans) >= _MIN_COVERAGE * max(spans):
        return longer.blocks + shorter.blocks
    return None


def _repeat_time(block: ColumnBlock, run_count: int) -> ColumnBlock:
    """Return a block with the time of `block` repeated once for each of `run_count` runs."""
    assert block.time
    values = np.tile(block.time.column.values, run_count)
    time = replace(block.time, column=replace(block.time.column, values=values))
    return ColumnBlock((time,), time)


def _get_times(block: ColumnBlock) -> Column:
    """Return the time column of `block`, or the one that its declared sample time implies."""
    if block.time:
        return block.time.column
    step, unit = _get_period(block) or (1.0, None)
    return Column("time", np.arange(len(block), dtype=np.float64) * step, declared_unit=unit)


def merge_blocks(table: ColumnGroup, source: str) -> ColumnGroup:
    """Return `table`, from the file `source`, as one block with its signals aligned."""
    if len(table.blocks) == 1:
        return table
    signals = [field for block in table.blocks for field in block.signals]
    names = iter(shorten_paths(signals))
    traces = [
        Trace(_get_times(block), tuple(replace(f.column, name=next(names)) for f in block.signals))
        for block in table.blocks
    ]
    (times, *columns), notes, break_rows = align_traces(traces, source)
    main = table.blocks[0]
    template = main.time or SourceField(("time",), main.fields[0].origin, times)
    time = replace(template, column=times, index=None)
    if template.index is not None:
        time = replace(time, path=("time",))
    fields = [replace(f, column=c) for f, c in zip(signals, columns, strict=True)]
    block = ColumnBlock((time, *fields), time)
    return ColumnGroup(
        (block,), table.origins, (*table.notes, *notes), table.break_rows or break_rows
    )
