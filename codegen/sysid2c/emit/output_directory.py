"""Writing a model's files into an output directory without overwriting hand edits."""

from dataclasses import replace
from pathlib import Path

import msgspec

from sysid2c.common.atomic_write import ensure_directory, write_files
from sysid2c.common.errors import ModelError
from sysid2c.emit.locking import lock_directory
from sysid2c.emit.options import EmitOptions
from sysid2c.emit.packages import PACKAGE_BY_FILE, PACKAGE_FILES, render_package_files
from sysid2c.emit.rendering import render_model
from sysid2c.emit.stamps import (
    add_emit_stamp,
    add_file_stamp,
    has_file_stamp,
    is_unmodified,
    matches_header,
)
from sysid2c.emit.text import sanitize_model_name
from sysid2c.emit.tracer import get_tracer_filename, render_tracer
from sysid2c.families import build_plan
from sysid2c.families.model_file import encode_model, read_model
from sysid2c.model.spec import ModelSpec


def write_model_files(
    spec: ModelSpec, directory: Path, name: str | None, options: EmitOptions, force: bool
) -> Path:
    """Write every file of the model into `directory`, and return the path of NAME.c.

    Unless `force` is true, nothing is written if that would overwrite a hand edit.
    """
    name = resolve_model_name(directory, name)
    with ensure_directory(directory), lock_directory(directory):
        contents = render_directory_files(spec, directory, name, options)
        for path in contents:
            if not force and is_hand_edited(path, spec):
                raise ModelError(
                    f"{path} was edited by hand, or is not from sysid2c, so nothing was written. "
                    "Use --force to overwrite it, or choose another name or directory."
                )
        write_files(contents)
    return directory / f"{name}.c"


def resolve_model_name(directory: Path, requested_name: str | None) -> str:
    """Return the prefix of the C names: from `requested_name`, or else from the directory's."""
    return sanitize_model_name(
        directory.resolve().name if requested_name is None else requested_name
    )


def render_directory_files(
    spec: ModelSpec, directory: Path, name: str, options: EmitOptions
) -> dict[Path, str]:
    """Return the text of each file that emit would write into `directory`, in order of writing.

    An unmodified tracer or package file that is already there is regenerated, whatever `options`
    asks for, since it would otherwise no longer match the model.
    """
    spec = _inherit_legacy_fingerprints(spec, directory / f"{name}.json")
    plan, model_text = build_plan(spec), encode_model(spec)
    package_files = _select_package_files(directory, name, options)
    options = replace(
        options,
        tracer=options.tracer or is_unmodified(directory / get_tracer_filename(name)),
        packages=tuple(
            package for package, files in PACKAGE_FILES.items() if set(files) <= set(package_files)
        ),
    )
    sources = render_model(plan, name, options)
    sources[f"{name}.h"] = add_emit_stamp(sources[f"{name}.h"], model_text, options)
    sources |= render_package_files(plan, name, options, package_files)
    if options.tracer:
        sources[get_tracer_filename(name)] = render_tracer(plan, name)
    _check_case_collisions(directory, name)
    stamped = {directory / file: add_file_stamp(file, text) for file, text in sources.items()}
    # NAME.json comes first, so that a run that is killed midway can be repeated without --force.
    return {directory / f"{name}.json": model_text, **stamped}


def is_hand_edited(path: Path, spec: ModelSpec) -> bool:
    """Return whether overwriting `path` with a file of the model `spec` would lose user content."""
    if not path.is_file() or is_unmodified(path):
        return False
    return not (path.suffix == ".json" and (matches_header(path) or contains_model(path, spec)))


def contains_model(path: Path, spec: ModelSpec) -> bool:
    """Return whether `path` is a model file, in any format version, of the model `spec`."""
    try:
        stored = read_model(path)
    except ModelError:
        return False
    return msgspec.structs.replace(stored, legacy_fingerprints=spec.legacy_fingerprints) == spec


def _inherit_legacy_fingerprints(spec: ModelSpec, model_file: Path) -> ModelSpec:
    """Return `spec`, accepting the old states that the model in `model_file` accepts if it can.

    So repeating a build after an upgrade keeps the states in flash, if the fit is the same.
    """
    if spec.legacy_fingerprints:
        return spec
    try:
        legacy = read_model(model_file).legacy_fingerprints
    except ModelError:
        return spec
    if not legacy or legacy.current != build_plan(spec).fingerprint:
        return spec
    return msgspec.structs.replace(spec, legacy_fingerprints=legacy)


def _select_package_files(directory: Path, name: str, options: EmitOptions) -> list[str]:
    """Return the files of `options.packages`, and the unmodified files of any other package."""
    files = [
        file
        for file, package in PACKAGE_BY_FILE.items()
        if package in options.packages or is_unmodified(directory / file)
    ]
    if files:
        _check_single_model(directory, name)
    if "library.json" in files and name.lower() == "library":
        raise ModelError(
            f"{name}.json cannot be both the model and the manifest of the Arduino package. "
            "Choose another name."
        )
    if "arduino" in options.packages and (directory / "src").is_dir():
        raise ModelError(
            f"Arduino would build {directory / 'src'} instead of the model. Emit the package into "
            "a separate directory."
        )
    return files


def _check_single_model(directory: Path, name: str) -> None:
    """Raise ModelError if `directory` contains a generated model that is not called `name`."""
    for source in sorted(directory.glob("*.c")):
        is_model = source.is_file() and source.with_suffix(".json").exists()
        if source.stem != name and is_model and has_file_stamp(source):
            raise ModelError(
                f"{directory} contains the model {source.stem!r}, and a package is for one model, "
                f"so nothing was written. Emit {name!r} into a separate directory, or use "
                f"--name {source.stem} to replace that model."
            )


def _check_case_collisions(directory: Path, name: str) -> None:
    """Raise ModelError if the name of a header in `directory` differs from `name` only in case."""
    for header in directory.glob("*.h"):
        if header.stem != name and header.stem.upper() == name.upper():
            raise ModelError(
                f"{header} differs from the name {name!r} only in case, so their macros would "
                "clash. Choose another name."
            )
