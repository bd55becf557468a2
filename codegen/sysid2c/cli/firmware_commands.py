"""The commands that generate and verify C: `build`, `emit`, `verify` and `report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import sysid2c
from sysid2c.cli.fit_options import FitArguments, add_fit_options
from sysid2c.cli.log_options import LogReader, add_log_options
from sysid2c.cli.options import (
    CHIP_NAMES,
    CODE_GENERATION,
    GENERAL,
    TOOLCHAIN,
    CompilerFlagsOption,
    CompilerOption,
    JsonFlag,
    ModelFileArgument,
    add_option_group,
)
from sysid2c.cli.printing import ExitStatus, print_diagnostic, print_json, print_log_notes
from sysid2c.cli.progress import enable_compilation_notice, show_progress

DirectoryOption = Annotated[Path, GENERAL.declare_option("DIR", "The output directory.", "--to")]
NameOption = Annotated[
    str | None,
    CODE_GENERATION.declare_option(
        "NAME", "The prefix of the C names. Default: the directory's name.", "--name"
    ),
]
ForceFlag = Annotated[
    bool, GENERAL.declare_flag("--force", "Overwrite files that were edited by hand.")
]
TargetsOption = Annotated[
    list[str] | None,
    TOOLCHAIN.declare_option("NAME", f"host (default), {CHIP_NAMES}; repeatable.", "--target"),
]


def _collect_emit_keywords(
    optimize: Annotated[
        str | None,
        CODE_GENERATION.declare_option(
            "speed|size", "The optimization goal; both give the same bits. Default: speed."
        ),
    ] = None,
    selftest: Annotated[
        bool,
        CODE_GENERATION.declare_flag(
            "--selftest", "Add NAME_selftest(), to run on the device.", "--self-test"
        ),
    ] = False,
    package: Annotated[
        list[str] | None,
        CODE_GENERATION.declare_option(
            "KIND", "Make DIR a cmake, arduino or zephyr package; repeatable."
        ),
    ] = None,
    tracer: Annotated[
        bool,
        CODE_GENERATION.declare_flag(
            "--tracer", "Add NAME.trace.h, which prints calls for verify --trace."
        ),
    ] = False,
) -> dict[str, Any]:
    """Return the keywords of `emit_c` that the user gave. The API has the others' defaults."""
    keywords = {"selftest": selftest, "package": package, "tracer": tracer}
    selected = {name: value for name, value in keywords.items() if value}
    return selected if optimize is None else selected | {"optimize": optimize}


_add_emit_options = add_option_group("emit_keywords", _collect_emit_keywords)


@add_fit_options
@_add_emit_options
def run_build(
    *,
    arguments: FitArguments,
    output_directory: DirectoryOption,
    name: NameOption = None,
    emit_keywords: dict[str, Any],
    force: ForceFlag = False,
    no_report: Annotated[
        bool, GENERAL.declare_flag("--no-report", "Do not write NAME.html.")
    ] = False,
    target_names: TargetsOption = None,
    cc: CompilerOption = None,
    cflags: CompilerFlagsOption = None,
    as_json: JsonFlag = False,
) -> int:
    """Fit a model, emit its C, verify it and write a report."""
    enable_compilation_notice()
    targets = sysid2c.targets_named(target_names or ())
    sysid2c.check_emit_options(
        output_directory, name, **_select_keys(emit_keywords, "optimize", "package")
    )
    cost_keywords = {}
    if any(arguments.keywords[limit] is not None for limit in ("max_flash", "max_cycles")):
        chips = [target for target in targets if target != "host"]
        cost_keywords = _select_keys(emit_keywords, "optimize", "selftest")
        cost_keywords |= {"target": chips, "cc": cc, "cflags": cflags}
    logs = arguments.read_logs()
    model = arguments.fit_model(logs, **cost_keywords)

    with sysid2c.holding(output_directory):
        with show_progress("Generating C"):
            source = sysid2c.emit_c(model, output_directory, name, force=force, **emit_keywords)
        if not as_json:
            print(f"{model}\n\n{_describe_emitted_files(source)}", flush=True)

        def write_report(verdicts: Sequence[sysid2c.Verdict]) -> None:
            if not no_report:
                report_file = source.with_suffix(".html")
                _try_write_report(model, logs, report_file, verdicts, "Warning", is_quiet=as_json)

        try:
            with show_progress("Checking the C"):
                verdicts = sysid2c.verify_c(source, logs, targets=targets, cc=cc, cflags=cflags)
        except sysid2c.CheckError:
            write_report([])
            raise
        if as_json:
            summaries = [verdict.summary() for verdict in verdicts]
            print_json({**model.summary(), "name": source.stem, "verify": summaries})
        else:
            print(verdicts)
        write_report(verdicts)
    return ExitStatus.SUCCESS if verdicts else ExitStatus.MISMATCH


@_add_emit_options
def run_emit(
    *,
    model_file: ModelFileArgument,
    output_directory: DirectoryOption,
    name: NameOption = None,
    emit_keywords: dict[str, Any],
    force: ForceFlag = False,
    check: Annotated[
        bool,
        GENERAL.declare_flag(
            "--check",
            "Write nothing, and exit with 1 if a file is stale. Options that are not given are "
            "those that DIR was emitted with.",
        ),
    ] = False,
) -> int:
    """Write a model as C."""
    if check and force:
        raise typer.BadParameter("--check writes nothing, so leave out --force.")
    if check:
        with show_progress("Generating C"):
            stale_files = sysid2c.stale_c(model_file, output_directory, name, **emit_keywords)
        if not stale_files:
            print(f"{output_directory} is up to date.")
            return ExitStatus.SUCCESS
        advice = "Run emit again with the options that you want, and commit the result."
        print(*stale_files, advice, sep="\n")
        return ExitStatus.MISMATCH
    with show_progress("Generating C"):
        source = sysid2c.emit_c(model_file, output_directory, name, force=force, **emit_keywords)
    print(_describe_emitted_files(source))
    return ExitStatus.SUCCESS


@add_log_options
def run_verify(
    *,
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The output directory of build or emit.")
    ],
    data: Annotated[
        list[Path] | None,
        GENERAL.declare_option("LOG", "A log to run besides the test vectors; repeatable."),
    ] = None,
    trace: Annotated[
        list[Path] | None,
        GENERAL.declare_option("FILE", "A trace captured from the board to compare; repeatable."),
    ] = None,
    target_names: TargetsOption = None,
    cc: CompilerOption = None,
    cflags: CompilerFlagsOption = None,
    as_json: JsonFlag = False,
    reader: LogReader,
) -> int:
    """Compile the C as it is, and compare it bit for bit with the Python reference."""
    if reader.keywords and not data:
        option = "--" + next(iter(reader.keywords)).replace("_", "-")
        raise typer.BadParameter(f"{option} says how to read a log, and no --data is given.")
    enable_compilation_notice()
    logs = [reader.read(path) for path in data or ()]
    for log in logs:
        print_log_notes(log.source, log.notes)
    with show_progress("Checking the C"):
        verdicts = sysid2c.verify_c(
            directory,
            logs or None,
            targets=target_names or (),
            cc=cc,
            cflags=cflags,
            trace=trace or None,
        )
    if as_json:
        print_json([verdict.summary() for verdict in verdicts])
    else:
        print(verdicts)
    return ExitStatus.SUCCESS if verdicts else ExitStatus.MISMATCH


@add_log_options
def run_report(
    *,
    model_file: ModelFileArgument,
    log_paths: Annotated[
        list[Path], typer.Argument(metavar="LOG", help="The logs to run the model on.")
    ],
    report_file: Annotated[Path, GENERAL.declare_option("FILE.html", "The file to write.", "--to")],
    target_names: TargetsOption = None,
    cc: CompilerOption = None,
    cflags: CompilerFlagsOption = None,
    reader: LogReader,
) -> int:
    """Verify a model's C, and write its report as one HTML file."""
    enable_compilation_notice()
    model, logs = sysid2c.load(model_file), [reader.read(path) for path in log_paths]
    try:
        with show_progress("Checking the C"):
            verdicts = sysid2c.verify_model(
                model_file, logs, targets=target_names or (), cc=cc, cflags=cflags
            )
    except sysid2c.CheckError:
        _try_write_report(model, logs, report_file, [], "Error")
        raise
    print(verdicts, flush=True)
    is_written = _try_write_report(model, logs, report_file, verdicts, "Error")
    if not verdicts:
        return ExitStatus.MISMATCH
    return ExitStatus.SUCCESS if is_written else ExitStatus.BAD_INPUT


def _try_write_report(
    model: sysid2c.Model,
    logs: list[sysid2c.Log],
    report_file: Path,
    verdicts: Sequence[sysid2c.Verdict],
    severity: str,
    *,
    is_quiet: bool = False,
) -> bool:
    """Write the report, and return whether that succeeded.

    A failure is printed with the prefix `severity` and not raised, so that the exit status can
    still be that of the verification.
    """
    try:
        with show_progress("Drawing the report"):
            sysid2c.write_report(model, logs, report_file, verdicts=verdicts)
    except (sysid2c.LogError, sysid2c.ModelError, OSError, MemoryError) as error:
        print_diagnostic(f"{severity}: No report was written. {str(error) or 'Out of memory.'}")
        return False
    if not is_quiet:
        print(f"Wrote {report_file}.")
    return True


def _describe_emitted_files(source: Path) -> str:
    return f"Wrote {source}, with its header, {source.stem}.json and the files that go with them."


def _select_keys(keywords: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: keywords[name] for name in names if name in keywords}
