"""Parsing and matching of column names, shared by logs and models."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

_INDEX = r"(?:\s*\d+(?:\s*,\s*\d+)*\s*|[xyz])[)\]]"  # as in `gyro[0]`, `R(1,2)` and `acc[x]`
_UNIT = re.compile(rf"[(\[\uff08\uff3b](?!{_INDEX})([^()\[\]\uff08\uff3b]*)[)\]\uff09\uff3d]\s*$")
_POSITION = re.compile(r"(#?)([0-9]{1,9})")


def get_unit(name: str) -> str | None:
    """Return the unit in a `name` such as `speed (rpm)` or `speed [rpm]`, or None.

    The 0 of `speed[0]` is an index, not a unit.
    """
    match = _UNIT.search(name)
    return (match[1].strip() or None) if match else None


def strip_unit(name: str) -> str:
    """Return `name` without its trailing unit in parentheses or brackets."""
    return _UNIT.sub("", name).strip()


def number_duplicate_names(names: Sequence[str]) -> list[str]:
    """Return `names` with each duplicate numbered before its unit: `U (V)`, `U_2 (V)`."""
    used_names, counts, unique_names = set(names), Counter[str](), []
    for name in names:
        counts[name] += 1
        unique_name, stem = name, strip_unit(name)
        while name and counts[name] > 1 and unique_name in used_names:
            unique_name = name.replace(stem, f"{stem}_{counts[name]}", 1)
            counts[name] += unique_name in used_names
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names


def find_matching_names(name: str, names: Sequence[str], by_position: bool = True) -> list[str]:
    """Return the entries of `names` that match `name`; more than one means that it is ambiguous.

    Case, whitespace and a unit matter only where they distinguish two columns. Two different units
    never match. With `by_position`, `#3` is the third column, and so is `3` unless some column's
    name is a number.
    """
    if name in names:
        return [name]
    for normalize in (lambda text: text.strip().casefold(), _normalize_name):
        if matches := [candidate for candidate in names if normalize(candidate) == normalize(name)]:
            return matches
    stem, unit = _normalize_name(strip_unit(name)), _normalize_name(get_unit(name) or "")
    matches = [
        candidate
        for candidate in names
        if stem
        and _normalize_name(strip_unit(candidate)) == stem
        and (not unit or _normalize_name(get_unit(candidate) or unit) == unit)
    ]
    position = _POSITION.fullmatch(name.strip()) if by_position and not matches else None
    if position and (position[1] or not any(map(str.isdigit, names))):
        return list(names[int(position[2]) - 1 : int(position[2])])
    return matches


def suggest_name(name: str, names: Sequence[str]) -> str:
    """Return a sentence that suggests the entry of `names` closest to `name`, or lists `names`."""
    prefix_matches = [
        candidate for candidate in names if candidate.casefold().startswith(name.casefold())
    ]
    close_matches = prefix_matches or get_close_matches(name, names, n=1)
    return (
        f"Did you mean {close_matches[0]!r}?"
        if close_matches
        else f"The columns are {format_names(names)}."
    )


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    """Return the first `max_count` of `names`, quoted and separated by commas."""
    listing = ", ".join(repr(name[:60]) for name in names[:max_count])
    return listing + ", ..." * (len(names) > max_count)


def _normalize_name(text: str) -> str:
    """Return `text` in NFKC form and lower case, without whitespace or underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", text).casefold())


def name_default_inputs(count: int) -> list[str]:
    """Return the names of `count` unnamed inputs: u for one, and u1, u2, ... for several."""
    return ["u"] if count == 1 else [f"u{number}" for number in range(1, count + 1)]
