"""Grouping of the arrays in one group of variables into equal-length columns, and their names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sysid2c.logs.arrays import to_column
from sysid2c.logs.column import Column, make_default_name
from sysid2c.logs.limits import check_shape
from sysid2c.logs.timing.period import Period
from sysid2c.logs.timing.time_column import looks_like_time, looks_like_timer
from sysid2c.logs.traces.time_axes import find_time_axis, split_traces
from sysid2c.logs.tree.variables import Variable, count_common_prefix

type KeyPath = tuple[str, ...]

# Keys that say nothing about the signal, so that its group has to name it.
GENERIC_KEYS = frozenset(("data", "value", "values", "v", "samples", "points", "datapoints"))


@dataclass(frozen=True, eq=False)
class SourceField:
    """A column and its location in the file."""

    path: KeyPath  # the column's name is derived from this
    origin: KeyPath  # the path of the variable that it comes from
    column: Column
    index: int | None = None  # the column index, in a matrix with no labels


@dataclass(frozen=True, eq=False)
class ColumnBlock:
    """Columns of equal length. `time`, if there is one, is among `fields`."""

    fields: tuple[SourceField, ...]
    time: SourceField | None = None
    setting: tuple[Period, str] | None = None  # the declared sample time, and a note on it

    def __len__(self) -> int:
        return len(self.fields[0].column.values)

    @property
    def signals(self) -> list[SourceField]:
        return [field for field in self.fields if field is not self.time]

    @property
    def sample_count(self) -> int:
        return len(self) * sum(field.column.is_numeric for field in self.fields)


def find_blocks(
    scopes: Sequence[Variable], path: KeyPath, keys: Sequence[str], source: str
) -> list[ColumnBlock]:
    """Return the blocks that the arrays `keys` of a group form.

    `scopes` has the group, which is at `path`, and then its ancestors. `source` names the file.
    """
    group = scopes[0]
    vectors: dict[tuple[int, Period | None], list[SourceField]] = {}
    matrices, settings = {}, {}
    for key in keys:
        member = group.members[key]
        array = member.array
        if array is None or array.ndim not in (1, 2) or array.size < 2:
            continue
        if array.dtype.kind not in "biufcmMUO":
            continue
        check_shape(source, array.shape)
        setting = settings[key] = member.find_period()
        if array.ndim == 2:
            matrices[key] = array.T if array.shape[1] > len(array) else array
        else:
            column = _build_column(key, array, member, member.get_unit())
            field = SourceField((*path, key), (*path, key), column)
            vectors.setdefault((len(array), setting and setting[0]), []).append(field)
    blocks = [
        replace(block, setting=settings[fields[0].origin[-1]])
        for fields in vectors.values()
        for block in _split_by_time(fields, is_series=bool(path and group.get_name()))
    ]
    timed_lengths = {len(block) for block in blocks if block.time}
    has_pairs = bool(group.get_name()) or sum(map(_is_pair_list, matrices.values())) > 1
    for key, matrix in matrices.items():
        fields = list(_split_matrix(matrix, (*path, key), scopes))
        if fields[0].index is None:
            matrix_blocks = _split_by_time(fields)
        elif len(matrix) in timed_lengths:
            matrix_blocks = [ColumnBlock(tuple(fields))]
        else:
            matrix_blocks = [_find_unnamed_time(fields, has_pairs and _is_pair_list(matrix))]
        blocks += [replace(block, setting=settings[key]) for block in matrix_blocks]
    return _label_single_signal(blocks, group, path)


def get_local_names(fields: Sequence[SourceField]) -> list[str]:
    """Return the names of `fields` without their common prefix and suffix.

    For example, `u_val` and `y_val` give `u` and `y`.
    """
    if len(fields) == 1:
        return [fields[0].path[-1]]
    names = [".".join(field.path) for field in fields]
    start, end = count_common_prefix(names), count_common_prefix([name[::-1] for name in names])
    return [name[start : len(name) - end] for name in names]


def _build_column(name: str, values: np.ndarray, variable: Variable, unit: str | None) -> Column:
    """Return `values` as the column `name` with `unit`, and the read error of `variable`."""
    column = replace(to_column(name, values), declared_unit=unit)
    return (
        replace(column, read_error=f"{name!r} {variable.read_error}.")
        if variable.read_error
        else column
    )


def _split_by_time(fields: Sequence[SourceField], is_series: bool = False) -> list[ColumnBlock]:
    """Return one block per time axis in `fields`. With `is_series`, `x` may be the time."""
    by_name = {field.column.name: field for field in fields}
    columns = [field.column for field in fields]
    if traces := split_traces(columns):
        groups = [
            [replace(by_name[c.name], column=c) for c in (trace.time, *trace.signals)]
            for trace in traces
        ]
        return [ColumnBlock(tuple(group), group[0]) for group in groups]
    time = find_time_axis(columns)
    if not time and is_series and "x" in by_name and looks_like_time(by_name["x"].column):
        time = by_name["x"].column
    return [ColumnBlock(tuple(fields), by_name[time.name] if time else None)]


def _split_matrix(
    matrix: np.ndarray, path: KeyPath, scopes: Sequence[Variable]
) -> Iterator[SourceField]:
    """Yield the columns of `matrix`, which is at `path`, with labels and units from `scopes`."""
    key, width = path[-1], matrix.shape[1]
    variable = scopes[0].members[key]
    labels, units = (
        next(filter(None, (s.find_labels(key, width, of_units) for s in (variable, *scopes))), None)
        for of_units in (False, True)
    )
    if labels and len(set(labels)) < width:
        labels = None
    for index, values in enumerate(matrix.T):
        name = labels[index] if labels else f"{key}{index + 1}"
        unit = units[index] or None if units else variable.get_unit()
        column = _build_column(name, values, variable, unit)
        if labels:
            yield SourceField(
                (*(path[:-1] if key.lower() in GENERIC_KEYS else path), name), path, column
            )
        else:
            yield SourceField((*path[:-1], name), path, column, index)


def _is_pair_list(matrix: np.ndarray) -> bool:
    """Return whether the rows could be pairs of a time and a value."""
    return matrix.shape[1] == 2 and bool((np.diff(to_column("", matrix[:, 0]).values) > 0).all())


def _find_unnamed_time(fields: Sequence[SourceField], is_pair_list: bool) -> ColumnBlock:
    """Return `fields` as a block whose time is the first or last column, if it looks like one."""
    first, last = fields[0], fields[-1]
    time = first if is_pair_list or looks_like_time(first.column) else None
    if not time and len(fields) == 2 and looks_like_timer(last.column):
        time = last
    return ColumnBlock(tuple(fields), time)


def _label_single_signal(
    blocks: list[ColumnBlock], group: Variable, path: KeyPath
) -> list[ColumnBlock]:
    """Return `blocks`; if they hold one signal, give it the name and unit that `group` declares."""
    signals = [field for block in blocks for field in block.signals if field.column.is_numeric]
    if len(signals) != 1:
        return blocks
    (signal,) = signals
    unit = signal.column.declared_unit or group.get_unit()
    labeled = replace(signal, column=replace(signal.column, declared_unit=unit))
    if path and (name := group.get_name()) and signal.origin[-1].lower() in {*GENERIC_KEYS, "y"}:
        labeled = replace(labeled, path=(*path[:-1], name), index=None)
    return [
        replace(block, fields=tuple(labeled if f is signal else f for f in block.fields))
        for block in blocks
    ]


def name_fields(block: ColumnBlock, use_default_names: bool) -> list[str]:
    """Return a column name for each field of `block`.

    With `use_default_names`, the columns of a single unlabeled matrix are called `col1`, `col2`,
    ...
    """
    fields, time = block.fields, block.time
    if use_default_names and all(
        f.index is not None and f.origin == fields[0].origin for f in fields
    ):
        return ["time" if f is time else make_default_name(f.index or 0) for f in fields]
    if time is None or not block.signals:
        return shorten_paths(fields)
    names = dict(zip(block.signals, shorten_paths(block.signals), strict=True))
    if time.path[-1].lower() in GENERIC_KEYS or time.path[-1] in names.values():
        return shorten_paths(fields)
    return [names.get(field, time.path[-1]) for field in fields]


def shorten_paths(fields: Sequence[SourceField]) -> list[str]:
    """Return distinct names for `fields`, omitting the keys that do not distinguish them."""
    column_counts = Counter(f.origin for f in fields if f.index is not None)
    paths = [f.origin if column_counts[f.origin] == 1 else f.path for f in fields]
    generic_count = sum(path[-1].lower() in GENERIC_KEYS for path in paths)
    specific_paths = [
        path[:-1] if generic_count > 1 and path[-1].lower() in GENERIC_KEYS and path[:-1] else path
        for path in paths
    ]
    unnumbered = [
        (*(key for key in path[:-1] if not key.isdigit()), path[-1]) for path in specific_paths
    ]
    located = [(*f.origin, f.path[-1]) for f in fields]
    for candidates in (unnumbered, specific_paths, paths, located):
        start = count_common_prefix([path[:-1] for path in candidates])
        names = [".".join(path[start:]) for path in candidates]
        if len(set(names)) == len(names):
            break
    return names
