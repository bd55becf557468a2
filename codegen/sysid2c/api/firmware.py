"""Generating C from a model, and verifying it against the Python reference."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sysid2c.api.model import Model
from sysid2c.api.samples import extract_columns, extract_samples
from sysid2c.api.types import FilePath
from sysid2c.common.atomic_write import check_writable, ensure_directory
from sysid2c.common.errors import ModelError
from sysid2c.emit.locking import lock_directory
from sysid2c.emit.options import EmitOptions
from sysid2c.emit.output_directory import contains_model, resolve_model_name, write_model_files
from sysid2c.emit.staleness import StaleFile, find_stale_files
from sysid2c.families import build_plan
from sysid2c.families.model_file import read_model
from sysid2c.logs.sources import LogData, to_logs
from sysid2c.model.plan import Plan
from sysid2c.model.spec import ModelSpec
from sysid2c.reference.test_vectors import TestVector
from sysid2c.report.file import remove_report_file
from sysid2c.verify.decimator import build_decimator_vector
from sysid2c.verify.test_vectors import generate_log_vectors
from sysid2c.verify.trace import verify_trace
from sysid2c.verify.verdict import Verdict
from sysid2c.verify.verification import find_model_files, targets_named, verify_source


class Verdicts(list[Verdict]):
    """A list of verdicts that is true only if it is not empty and no verdict has a difference.

    So ``assert verify_c(...)`` fails on any differing bit. Its text has a line for each verdict.
    """

    def __bool__(self) -> bool:
        return len(self) > 0 and all(self)

    def __str__(self) -> str:
        return "\n".join(map(str, self))


def emit_c(
    model: Model | FilePath,
    folder: FilePath,
    name: str | None = None,
    *,
    optimize: str = "speed",
    selftest: bool = False,
    package: str | Sequence[str] = (),
    tracer: bool = False,
    force: bool = False,
) -> Path:
    """Write a model as NAME.h, NAME.c and NAME.json, with the runtime headers that it needs.

    Either every file is replaced, or none is. An unedited report of another model is removed.

    Parameters
    ----------
    model : Model or path
        The model, or its file.
    folder : path
        The output directory. It is created if it does not exist.
    name : str, optional
        The prefix of the file names and the C names. By default, the directory's name.
    optimize : {"speed", "size"}, default "speed"
        What the C is optimized for. Both give the same bits.
    selftest : bool, default False
        Whether to add ``NAME_selftest``, which checks the arithmetic on the device.
    package : str or sequence of str, optional
        Add the build files and an example for ``"cmake"``, ``"arduino"`` or ``"zephyr"``.
    tracer : bool, default False
        Whether to add NAME.trace.h, with which a board prints a trace for `verify_c`.
    force : bool, default False
        Whether to overwrite files that were edited by hand.

    Returns
    -------
    pathlib.Path
        The path of NAME.c.

    Raises
    ------
    ModelError
        If an option is invalid, or a file was edited by hand or cannot be written.
    """
    options = EmitOptions(**_normalize_options(optimize, selftest, package, tracer))
    spec, directory = _load_spec(model), Path(folder)
    model_file = directory / f"{resolve_model_name(directory, name)}.json"
    with holding(directory):
        replaces_other_model = model_file.is_file() and not contains_model(model_file, spec)
        source = write_model_files(spec, directory, name, options, force)
        if replaces_other_model:
            remove_report_file(model_file.with_suffix(".html"))
    return source


def check_emit_options(
    folder: FilePath,
    name: str | None = None,
    *,
    optimize: str = "speed",
    package: str | Sequence[str] = (),
) -> None:
    """Validate the arguments of `emit_c` before there is a model. Nothing is written.

    Parameters
    ----------
    folder : path
        The output directory.
    name : str, optional
        The prefix of the file names and the C names. By default, the directory's name.
    optimize : {"speed", "size"}, default "speed"
        What the C is optimized for.
    package : str or sequence of str, optional
        The kinds of package.

    Raises
    ------
    ModelError
        If `emit_c` would reject these arguments for any model.
    """
    EmitOptions(**_normalize_options(optimize, None, package, None))
    check_writable(Path(folder, f"{resolve_model_name(Path(folder), name)}.c"))


@contextmanager
def holding(folder: FilePath) -> Iterator[None]:
    """Lock an output directory for a ``with`` block, so that other runs wait to write to it.

    Parameters
    ----------
    folder : path
        The output directory. It is created if it does not exist.
    """
    with ensure_directory(Path(folder)), lock_directory(Path(folder)):
        yield


def stale_c(
    model: Model | FilePath,
    folder: FilePath,
    name: str | None = None,
    *,
    optimize: str | None = None,
    selftest: bool | None = None,
    package: str | Sequence[str] | None = None,
    tracer: bool | None = None,
) -> list[StaleFile]:
    """List the files that differ from what `emit_c` would write now. Nothing is written.

    Line endings are ignored. An option that is None takes the value that the directory was
    emitted with.

    Parameters
    ----------
    model : Model or path
        The model, or its file.
    folder : path
        The output directory.
    name : str, optional
        The prefix of the file names and the C names. By default, the directory's name.
    optimize : {"speed", "size"}, optional
        What the C must be optimized for.
    selftest : bool, optional
        Whether the C must have a self-test.
    package : str or sequence of str, optional
        The kinds of package whose files must all be present and unedited.
    tracer : bool, optional
        Whether NAME.trace.h must be present and unedited.

    Returns
    -------
    list of StaleFile
        The files that are missing, out of date or edited by hand.
    """
    overrides = _normalize_options(optimize, selftest, package, tracer)
    return find_stale_files(_load_spec(model), Path(folder), name, overrides)


def verify_c(
    path: FilePath,
    data: LogData | None = None,
    *,
    targets: str | Sequence[str] = (),
    cc: str | None = None,
    cflags: str | None = None,
    trace: FilePath | Iterable[FilePath] | None = None,
) -> Verdicts:
    """Compile generated C as it is, and compare every bit of its results with the reference.

    The comparison runs `data`, and then synthetic signals that reach the model's branches.

    Parameters
    ----------
    path : path
        An output directory, to verify each of its models, or one NAME.c.
    data : log or list of logs, optional
        Logs to run in every mode of prediction.
    targets : str or sequence of str, optional
        ``"host"``, which is the default, or emulated chips such as ``"cortex-m4"``.
    cc : str, optional
        The compiler command. By default, one on the PATH, or else ziglang's.
    cflags : str, optional
        The compiler flags. By default ``-O2``, or ``-Os`` for C that was emitted for size.
    trace : path or iterable of paths, optional
        Captures of a board's trace to compare too. With no other option, no C is compiled.

    Returns
    -------
    Verdicts
        A verdict for each model on each target, and on each trace.

    Raises
    ------
    CheckError
        If the C cannot be built or run, or a trace is incomplete.
    ModelError
        If `path` has no model with its C, or an option is invalid.
    """
    captures = _list_captures(trace)
    needs_compiler = not captures or data is not None or targets or cc or cflags
    targets = targets_named(targets) if needs_compiler else []
    verdicts = Verdicts()
    for model_file in find_model_files(Path(path)):
        plan, source = build_plan(read_model(model_file)), model_file.with_suffix(".c")
        log_vectors = [] if data is None else _build_log_vectors(plan, data)
        # Traces come first, so that an invalid capture is reported before any compilation.
        trace_verdicts = [verify_trace(plan, source.stem, capture) for capture in captures]
        verdicts += (verify_source(plan, source, log_vectors, t, cc, cflags) for t in targets)
        verdicts += trace_verdicts
    return verdicts


def _load_spec(model: Model | FilePath) -> ModelSpec:
    return model.spec if isinstance(model, Model) else read_model(Path(model))


def _normalize_options(
    optimize: str | None,
    selftest: bool | None,
    package: str | Sequence[str] | None,
    tracer: bool | None,
) -> dict[str, Any]:
    """Return the arguments that are not None as fields of EmitOptions, with names in lower case."""
    packages = (package,) if isinstance(package, str) else package
    fields = {
        "optimize": optimize and optimize.lower(),
        "selftest": selftest,
        "packages": None if packages is None else tuple(dict.fromkeys(map(str.lower, packages))),
        "tracer": tracer,
    }
    return {field: value for field, value in fields.items() if value is not None}


def _build_log_vectors(plan: Plan, data: LogData) -> list[TestVector]:
    """Return the test vectors that run the logs `data` through the model, and its decimator."""
    spec = plan.spec
    logs = to_logs(data, [signal.name for signal in spec.signals])
    vectors: list[TestVector] = []
    for log in logs:
        samples = extract_samples(spec, log, needs_output=False)
        vectors += generate_log_vectors(plan, samples.log.source, samples.u, samples.y)
    for log in logs if spec.decimation else ():
        fast = extract_columns(spec, log, needs_output=False)
        vectors.append(build_decimator_vector(spec, log.source, fast.u, fast.y))
    return vectors


def _list_captures(trace: FilePath | Iterable[FilePath] | None) -> list[Path]:
    if trace is None:
        return []
    captures = [Path(file) for file in ([trace] if isinstance(trace, str | os.PathLike) else trace)]
    if not captures:  # a glob that matched nothing must not pass
        raise ModelError("The list of traces is empty. Give at least one file.")
    return captures
