"""Checks that a command overwrites neither its own inputs nor an unrelated file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import typer

import sysid2c

_SIGNATURE_SEARCH_BYTES = 200


class FileKind(NamedTuple):
    """A kind of file that a command writes."""

    description: str
    signature: bytes  # a regular expression that matches near the start of such a file


MODEL_FILE = FileKind("a model file", rb"sysid2c-model")
DESCENT_PATH_FILE = FileKind("a descent path file", rb'^"?updates"?,"?cost')
PREDICTION_FILE = FileKind(
    "a prediction file", rb'^"?row"?,"?(measured_|filtered_|predicted_|t2\b)'
)


def check_not_an_input(destination: Path, input_paths: Sequence[Path]) -> None:
    """Raise BadParameter if `destination` is `-`, or the same file as one of `input_paths`."""
    if str(destination) == "-":
        raise typer.BadParameter("--to takes a file name, and - is not one.")
    if destination.exists() and any(
        path.exists() and path.samefile(destination) for path in input_paths
    ):
        raise typer.BadParameter(f"this command reads {destination}, and would overwrite it.")


def check_replaceable(destination: Path, kind: FileKind, force: bool) -> None:
    """Raise unless `destination` is writable, and is new, empty, of `kind`, or `force` is set."""
    sysid2c.check_writable(destination)
    if force or not (destination.is_file() and destination.stat().st_size):
        return
    with destination.open("rb") as file:
        if not re.search(kind.signature, file.read(_SIGNATURE_SEARCH_BYTES)):
            raise typer.BadParameter(
                f"{destination} is not {kind.description}. Use --force to overwrite it."
            )


def check_model_destinations(model_file: Path, descent_file: Path | None, force: bool) -> None:
    """Raise unless the files of `--to` and `--path` differ, and each may be replaced."""
    if descent_file and descent_file.resolve() == model_file.resolve():
        raise typer.BadParameter("--path and --to name the same file.")
    check_replaceable(model_file, MODEL_FILE, force)
    if descent_file:
        check_replaceable(descent_file, DESCENT_PATH_FILE, force)
