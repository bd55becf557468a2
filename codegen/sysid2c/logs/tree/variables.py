"""The tree of named arrays in a data file, and the metadata in its scalars and strings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

import numpy as np

from sysid2c.logs.timing.period import Period, find_declared_period, parse_time_unit
from sysid2c.logs.traces.time_axes import split_words

MAX_PARAMETER_LENGTH = 32  # a longer array is a signal, not a setting or a per-sample vector

_UNIT_KEY = re.compile(r"(data ?|y ?|eng(ineering)? ?)?units?( string)?|uom")
_NAME_KEY = re.compile(r"(signal |channel |tag )?(name|label)|tag|signal|channel|target|metric")
_LABELS_KEY = re.compile(
    r".*(columns?|cols|names|labels|headers?|fields|channels|signals|items|keys|variables|vars)"
)
_RATE_KEY = re.compile(
    r"(sampl(e|ing)|scan|data|log(ging)?|acquisition) ?(rate|freq(uency)?)|rate|fs|sr|srate|sfreq|"
)
_PERIOD_KEY = re.compile(
    r"(sampl(e|ing)|log(ging)?) ?(time|period|interval)|time ?step|dt|ts|delta [tx]|interval"
    r"|(wf |x ?)increment"
)


@dataclass
class Variable:
    """An array, a group of variables, or an array with attributes."""

    array: np.ndarray | None = None
    members: dict[str, Variable] = field(default_factory=dict)
    read_error: str | None = None  # why the array's values, or the members, could not be read

    @classmethod
    def from_array(cls, values: Any) -> Variable:
        """Return `values` without axes of length 1. The fields of records become members."""
        array = np.squeeze(values)
        if array.dtype.names:
            return cls(members={n: cls.from_array(v) for n, v in _flatten_fields(array, "")})
        if array.dtype.kind == "S":
            array = np.asarray(np.strings.decode(array, errors="replace"))
        return cls(array)

    @property
    def is_text(self) -> bool:
        if self.array is None or not self.array.size:
            return False
        return all(isinstance(item, str) for item in self.array.flat)

    def add_member(self, path: Sequence[str], member: Variable) -> None:
        """Store `member` under `path`, and create the groups on the way."""
        group = self
        for key in path[:-1]:
            group = group.members.setdefault(key, Variable())
        group.members[path[-1]] = member

    def walk(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Variable]]:
        """Yield every variable below this one, in the file's order, with its keys after `path`."""
        for key, member in self.members.items():
            yield (*path, key), member
            yield from member.walk((*path, key))

    def get_unit(self) -> str | None:
        """Return the unit that a member declares; `seconds since 1970` gives `seconds`."""
        unit = self._get_text(_UNIT_KEY)
        return unit.partition(" since ")[0] if unit else None

    def get_name(self) -> str | None:
        """Return the name that a member declares, or that a Prometheus `metric` group does."""
        labels = self.members.get("metric")
        return self._get_text(_NAME_KEY) or (labels.get_name() if labels else None)

    def find_labels(self, matrix_key: str, count: int, of_units: bool) -> list[str] | None:
        """Return the `count` strings of a member that names the columns of matrix `matrix_key`.

        With `of_units`, return those of a member that gives their units.
        """
        candidates = {}
        for key, member in self.members.items():
            words = " ".join(split_words(key))
            if _LABELS_KEY.fullmatch(words) and member.array is None:  # an object for each column
                labels = member.members.get("unit" if of_units else "name", member)
            elif (_UNIT_KEY if of_units else _LABELS_KEY).fullmatch(words):
                labels = member
            else:
                continue
            if labels.array is not None and labels.array.shape == (count,):
                items = labels.array.tolist()
                if all(isinstance(item, str) or (of_units and item is None) for item in items):
                    candidates[key] = [(item or "").strip() for item in items]
        best = max(candidates, key=lambda key: count_common_prefix([key, matrix_key]), default=None)
        return None if best is None else candidates[best]

    def find_period(self) -> tuple[Period, str] | None:
        """Return the sample time that a scalar member declares and a note on it, or None."""
        for key, member in self.members.items():
            if member.array is None or member.array.ndim:
                continue
            words = list(split_words(key.replace("Hz", "hz")))
            has_unit = bool(words) and (
                parse_time_unit(words[-1]) or words[-1] in ("hz", "khz", "mhz")
            )
            unit = words.pop() if has_unit else member.get_unit() or ""
            stem = " ".join(words)
            if _RATE_KEY.fullmatch(stem) and (stem or unit.endswith("hz")):
                setting = "sample rate"
            elif _PERIOD_KEY.fullmatch(stem) or (stem == "period" and unit):
                setting = "sample time"
            else:
                continue
            if period := find_declared_period([f"{setting} {member.array} {unit}"])[0]:
                return (
                    period,
                    f"The setting '{key} {member.array}' gives a sample time of {period}.",
                )
        return None

    def _get_text(self, key_pattern: re.Pattern[str]) -> str | None:
        """Return the first string member whose key matches `key_pattern`, or None."""
        for key, member in self.members.items():
            if member.array is not None and not member.array.ndim:
                text = member.array.item()
                if isinstance(text, str) and key_pattern.fullmatch(" ".join(split_words(key))):
                    return text.strip() or None
        return None


def count_common_prefix(sequences: Sequence[Sequence[str]]) -> int:
    """Return the number of leading characters, or keys, that all `sequences` share."""
    return sum(
        1 for _ in takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))
    )


def stack_records(variable: Variable) -> Variable:
    """Return `variable` with its lists of scalars, and of structs of scalars, as vectors."""
    members = {key: stack_records(member) for key, member in variable.members.items()}
    items = list(members.values())
    if len(items) < 2 or list(members) != [str(n) for n in range(1, len(items) + 1)]:
        return replace(variable, members=members)
    if vector := _stack_scalars(items):
        return vector
    keys = list(items[0].members)
    if keys and all(list(item.members) == keys for item in items):
        vectors = {key: _stack_scalars([item.members[key] for item in items]) for key in keys}
        if all(vectors.values()):
            return Variable(members={key: vector for key, vector in vectors.items() if vector})
    return replace(variable, members=members)


def _stack_scalars(items: Sequence[Variable]) -> Variable | None:
    """Return `items` as one vector, or None unless all of them are scalars."""
    scalars = [
        item.array.item() for item in items if item.array is not None and not item.array.ndim
    ]
    return Variable(np.array(scalars, object)) if len(scalars) == len(items) else None


def _flatten_fields(records: np.ndarray, prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the fields of the structured array `records`, nested ones under dotted names."""
    for name in records.dtype.names or ():
        if records[name].dtype.names:
            yield from _flatten_fields(records[name], f"{prefix}{name}.")
        else:
            yield prefix + name, records[name]
