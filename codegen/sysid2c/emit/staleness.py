"""Finding the files in an output directory that differ from what emit would write now."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from sysid2c.emit.locking import lock_directory
from sysid2c.emit.options import EmitOptions
from sysid2c.emit.output_directory import is_hand_edited, render_directory_files, resolve_model_name
from sysid2c.emit.stamps import (
    is_unmodified,
    parse_model_checksum,
    read_emit_options,
    read_generated_text,
    remove_stamps,
)
from sysid2c.model.spec import ModelSpec


class StaleFile(NamedTuple):
    """A generated file that is missing, out of date or edited by hand.

    Attributes
    ----------
    path : pathlib.Path
        The file.
    reason : str
        Why it is stale, such as ``"is missing"``.
    """

    path: Path
    reason: str

    def __str__(self) -> str:
        return f"STALE: {self.path} {self.reason}."


def find_stale_files(
    spec: ModelSpec, directory: Path, name: str | None, overrides: Mapping[str, Any]
) -> list[StaleFile]:
    """Return the stale files of the model `spec` in `directory`, in order of writing.

    The options are those that the directory was emitted with, except for the fields of
    `EmitOptions` that `overrides` sets.
    """
    with lock_directory(directory):
        name = resolve_model_name(directory, name)
        source = directory / f"{name}.c"
        recorded = read_emit_options(source)
        options = replace(recorded or EmitOptions(), **overrides)
        contents = render_directory_files(spec, directory, name, options)
        reasons = {path: _find_reason(path, text, spec) for path, text in contents.items()}
    if recorded and source.is_file():
        emitted_flags, checked_flags = _format_flags(recorded), _format_flags(options)
        if emitted_flags != checked_flags:
            reasons[source] = (
                f"was emitted with {emitted_flags}, and is checked with {checked_flags}"
            )
    return [StaleFile(path, reason) for path, reason in reasons.items() if reason]


def _format_flags(options: EmitOptions) -> str:
    """Return the command-line form of the options that affect NAME.c."""
    return f"--optimize {options.optimize}" + " --selftest" * options.selftest


def _find_reason(path: Path, expected: str, spec: ModelSpec) -> str | None:
    """Return why the file `path` does not have the text `expected`, or None if it is current."""
    if not path.is_file():
        return "is missing"
    actual = read_generated_text(path)
    if actual == expected or (is_unmodified(path) and _differs_only_in_options(actual, expected)):
        return None
    line_pairs = enumerate(zip_longest(actual.split("\n"), expected.split("\n")), 1)
    line_number = next(number for number, (left, right) in line_pairs if left != right)
    cause = "was edited by hand" if is_hand_edited(path, spec) else "is out of date"
    return f"{cause}: it first differs at line {line_number}"


def _differs_only_in_options(actual: str, expected: str) -> bool:
    """Return whether two headers are equal except for their recorded options.

    Such a header is not stale itself: the files that the options affect are.
    """
    is_same_model = parse_model_checksum(actual) == parse_model_checksum(expected)
    return is_same_model and remove_stamps(actual) == remove_stamps(expected)
