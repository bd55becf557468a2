"""Conversion of a tree of variables to a log, by selecting the table with the most samples."""

import re
from dataclasses import replace

import numpy as np

from sysid2c.common.names import find_matching_names, format_names
from sysid2c.logs.arrays import convert_dates_to_iso, has_local_dates
from sysid2c.logs.errors import LogError, ignore_overflow
from sysid2c.logs.limits import Limit, check_limit
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.timing.period import SECONDS_PER_UNIT, Period
from sysid2c.logs.timing.time_column import get_time_unit, looks_like_time
from sysid2c.logs.traces.time_axes import find_time_axis
from sysid2c.logs.tree.grouping import TableCollector, is_within, merge_blocks
from sysid2c.logs.tree.tables import ColumnBlock, KeyPath, SourceField, name_fields
from sysid2c.logs.tree.variables import MAX_PARAMETER_LENGTH, Variable

_MAX_DOWNSAMPLING = 999
_SHORT_TIME_NAME = re.compile(r"(?i)t(t|v|vec|axis)?\d*|index")


@ignore_overflow
def build_log_from_tree(
    root: Variable, source: str, options: ReadOptions, joins_runs: bool = False
) -> Log:
    """Return the table of `root` with the most samples, and a note that lists the other variables.

    `source` names the file, and `options.sheet` selects a variable or a group. With `joins_runs`,
    tables with the same columns are concatenated as experiments; otherwise only the largest is
    read.
    """
    selection = _select_variables(root, source, options.sheet)
    date_notes = _parse_dates(root, options.date_order)
    tables = TableCollector(source, selection, joins_runs).collect_tables([root], ())
    variables = {path: variable for path, variable in root.walk() if is_within(path, selection)}
    read_errors = {
        path: f"{'.'.join(path)!r} {v.read_error}." for path, v in variables.items() if v.read_error
    }
    table = max(tables, key=lambda table: table.sample_count, default=None)
    if table is None or table.origins <= read_errors.keys():
        if read_errors:
            raise LogError(
                f"In {source}, {read_errors[min(table.origins if table else read_errors)]}"
            )
        has_objects = any(v.array is not None and not v.array.size for v in variables.values())
        advice = (
            " Objects, such as MATLAB's tables and time series, cannot be read: save their "
            "columns as plain arrays."
        )
        raise LogError(f"{source} has no array of real numbers.{advice * has_objects}")
    is_aligned = len(table.blocks) > 1
    table = merge_blocks(table, source)
    order = {path: index for index, path in enumerate(variables)}
    block = table.blocks[0]
    first = block.time if is_aligned else None
    fields = sorted(block.fields, key=lambda field: (field is not first, order[field.origin]))
    block = replace(block, fields=tuple(fields))
    check_limit(source, len(block.fields), Limit.COLUMNS)
    check_limit(source, len(block), Limit.ROWS)
    unused_names = _find_unused(variables, table.origins)
    setting = block.setting or _find_global_period(root, table.origins)
    block, time_notes = _resolve_time(block, setting)
    names = name_fields(block, use_default_names=joins_runs)
    if block.time and not find_time_axis([block.time.column]):
        time_notes.append(f"{names[block.fields.index(block.time)]!r} is taken for the time.")
    columns = tuple(
        replace(field.column, name=name, is_time=field is block.time)
        for field, name in zip(block.fields, names, strict=True)
    )
    notes = [
        *table.notes,
        *time_notes,
        *(f"The variable {f}" for f in list(read_errors.values())[:5]),
    ]
    notes += [note for path, note in date_notes.items() if path in table.origins]
    if unused_names:
        notes.append(
            f"Variables outside the table with most samples ({len(block):,} rows), left out: "
            f"{format_names(unused_names)}. --sheet picks one."
        )
    period = setting[0] if setting and not block.time else None
    return Log(
        source, columns, tuple(dict.fromkeys(notes)), period=period, break_rows=table.break_rows
    )


def _parse_dates(root: Variable, date_order: str | None) -> dict[KeyPath, str]:
    """Replace the dates in the text of `root` by their ISO form. Return notes on ambiguous ones."""
    notes = {}
    for path, variable in root.walk():
        array = variable.array
        if (
            array is None
            or array.dtype.kind not in "UO"
            or array.ndim not in (1, 2)
            or not array.size
        ):
            continue
        columns = np.atleast_2d(array.astype(object))
        columns = columns.T if len(columns) > columns.shape[1] else columns
        for values in filter(has_local_dates, columns):
            if note := convert_dates_to_iso(values, date_order):
                notes[path] = note
            variable.array = columns[0] if array.ndim == 1 else columns.T
    return notes


def _select_variables(root: Variable, source: str, sheet: str | int | None) -> list[KeyPath]:
    """Return the paths that `sheet` selects. A vector includes its siblings of the same length."""
    if sheet is None:
        return [()]
    variables = dict(root.walk())
    paths = {".".join(path): path for path in variables}
    name = str(sheet) if str(sheet) in paths else str(sheet).strip("/").replace("/", ".")
    matches = find_matching_names(name, list(paths))
    if len(matches) != 1:
        raise LogError(f"{source} has no variable {sheet!r}. It has {format_names(list(paths))}.")
    path = paths[matches[0]]
    array = variables[path].array
    if array is None or array.ndim != 1:
        return [path]
    return [
        other
        for other, variable in variables.items()
        if other[:-1] == path[:-1] and getattr(variable.array, "shape", None) == array.shape
    ]


def _find_unused(variables: dict[KeyPath, Variable], used: frozenset[KeyPath]) -> list[str]:
    """Return the outermost names of the arrays that are not `used`, other than labels."""
    ancestors = {path[:length] for path in used for length in range(len(path) + 1)}
    names: dict[str, None] = {}
    for path, variable in variables.items():
        array = variable.array
        is_data = (
            array is not None and array.ndim and array.dtype.kind != "U" and not variable.is_text
        )
        if is_data and not any(path[:length] in used for length in range(len(path) + 1)):
            prefixes = (path[:length] for length in range(1, len(path) + 1))
            names[".".join(next((p for p in prefixes if p not in ancestors), path))] = None
    return list(names)


def _find_global_period(root: Variable, used: frozenset[KeyPath]) -> tuple[Period, str] | None:
    """Return a sample time declared above the `used` variables or in a group of only settings."""
    pending: list[tuple[KeyPath, Variable]] = [((), root)]
    for path, group in pending:
        is_ancestor = any(origin[: len(path)] == path for origin in used)
        sizes = (v.array.size for _, v in group.walk() if v.array is not None)
        if is_ancestor or max(sizes, default=0) <= MAX_PARAMETER_LENGTH:
            if setting := group.find_period():
                return setting
            pending += [((*path, k), m) for k, m in group.members.items() if m.array is None]
    return None


def _resolve_time(
    block: ColumnBlock, setting: tuple[Period, str] | None
) -> tuple[ColumnBlock, list[str]]:
    """Return `block` with its time column and unit identified, and notes.

    A time vector overrides the declared `setting`, which may be the rate before downsampling.
    """
    period = setting[0] if setting else None
    time = block.time or next((f for f in block.fields if _is_unnamed_time(f, period)), None)
    if time is None:
        return block, [setting[1]] if setting else []
    notes: list[str] = []
    steps = np.abs(np.diff(time.column.values))
    if period is None or not np.isfinite(steps).any():
        return replace(block, time=time), notes
    step = float(np.nanmedian(steps))
    unit = get_time_unit(time.column) or _infer_time_unit(step, period)
    declared_step = (
        period.seconds / SECONDS_PER_UNIT[unit]
        if period.seconds and unit in SECONDS_PER_UNIT
        else period.value
    )
    if not 0.99 < step / declared_step < 1.01:
        notes.append(
            f"A setting gives a sample time of {period.value:g} {period.unit or ''}".rstrip()
            + f", but the time vector has steps of {step:g}, and is used."
        )
    time_with_unit = replace(time, column=replace(time.column, declared_unit=unit))
    return ColumnBlock(
        tuple(time_with_unit if f is time else f for f in block.fields), time_with_unit
    ), notes


def _is_unnamed_time(field: SourceField, period: Period | None) -> bool:
    """Return whether `field` is a time axis, by its path, a short name or a match with `period`."""
    column = field.column
    if not column.is_numeric or not looks_like_time(column):
        return False
    if any(key.lower() in ("x", "xdata", "x_data", "xaxis", "axis") for key in field.path[:-1]):
        return True
    steps = np.diff(column.values)
    if not np.ptp(steps) <= 0.01 * steps[0]:
        return False
    return bool(
        _SHORT_TIME_NAME.fullmatch(column.name)
        or (period and _infer_time_unit(steps.mean(), period))
    )


def _infer_time_unit(step: float, period: Period) -> str | None:
    """Return the unit in which `step` is an integer multiple of `period`, or None."""
    if period.seconds is None:  # a unitless fraction is in seconds; an integer may be in any unit
        units, seconds = ["s"] * (period.value % 1 > 0), period.value
    else:
        units, seconds = ["s", "ms", "us", "ns"], period.seconds
    for unit in units:
        factor = step * SECONDS_PER_UNIT[unit] / seconds
        if 0.99 < factor < _MAX_DOWNSAMPLING and abs(factor - round(factor)) < 0.01:
            return unit
    return None
