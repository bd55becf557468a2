"""The commands that fit or compare models: `fit`, `front`, `compare` and `wiener`."""

from pathlib import Path
from typing import Annotated

import typer

import sysid2c
from sysid2c.cli.fit_options import FitArguments, add_fit_options
from sysid2c.cli.options import (
    CHIP_NAMES,
    ESTIMATION,
    GENERAL,
    TOOLCHAIN,
    CompilerFlagsOption,
    CompilerOption,
    HelpPanel,
    JsonFlag,
)
from sysid2c.cli.overwrite import check_model_destinations, check_not_an_input
from sysid2c.cli.parsers import parse_numbers
from sysid2c.cli.printing import print_result
from sysid2c.cli.progress import enable_compilation_notice, show_progress

_CORRELATIONS = HelpPanel("Correlations")

ModelFileOption = Annotated[
    Path, GENERAL.declare_option("MODEL.json", "The model file to write.", "--to")
]
DescentFileOption = Annotated[
    Path | None,
    GENERAL.declare_option(
        "OUT.csv", "Write the coefficients and the cost at each step of a descent.", "--path"
    ),
]
ForceFlag = Annotated[bool, GENERAL.declare_flag("--force", "Overwrite a file of another kind.")]
ChipsOption = Annotated[
    list[str] | None,
    TOOLCHAIN.declare_option("CHIP", f"Measure costs on {CHIP_NAMES}; repeatable.", "--target"),
]
OptimizeOption = Annotated[
    str | None,
    TOOLCHAIN.declare_option("speed|size", "The optimization goal of the C that is measured."),
]


@add_fit_options
def run_fit(
    arguments: FitArguments,
    model_file: ModelFileOption,
    descent_file: DescentFileOption = None,
    force: ForceFlag = False,
    chips: ChipsOption = None,
    optimize: OptimizeOption = None,
    cc: CompilerOption = None,
    cflags: CompilerFlagsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Identify a model. What is not given is selected from the data."""
    for destination in filter(None, (model_file, descent_file)):
        check_not_an_input(destination, arguments.input_paths)
    check_model_destinations(model_file, descent_file, force)
    _check_descent_file(descent_file, arguments.keywords["estimator"])
    enable_compilation_notice()
    logs = arguments.read_logs()
    model = arguments.fit_model(logs, target=chips, optimize=optimize, cc=cc, cflags=cflags)
    _save_and_print(model, model_file, descent_file, as_json)


@add_fit_options
def run_front(
    arguments: FitArguments,
    chips: ChipsOption = None,
    optimize: OptimizeOption = None,
    cc: CompilerOption = None,
    cflags: CompilerFlagsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the best model of each size, with its error and its cost."""
    enable_compilation_notice()
    logs = arguments.read_logs()
    output, inputs, keywords = arguments.output, arguments.inputs, arguments.keywords
    with show_progress("Fitting the largest model"):
        front = sysid2c.front(
            logs, output, inputs, target=chips, optimize=optimize, cc=cc, cflags=cflags, **keywords
        )
    print_result(front, as_json)


@add_fit_options
def run_compare(
    arguments: FitArguments,
    target: Annotated[
        str | None, TOOLCHAIN.declare_option("CHIP", f"Count cycles per update on {CHIP_NAMES}.")
    ] = None,
    cc: CompilerOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Replay every recursive estimator on a log, to choose one."""
    enable_compilation_notice()
    logs = arguments.read_logs()
    output, inputs, keywords = arguments.output, arguments.inputs, arguments.keywords
    with show_progress("Comparing the estimators"):
        comparison = sysid2c.compare(logs, output, inputs, target=target, cc=cc, **keywords)
    print_result(comparison, as_json)


def run_wiener(
    autocorrelation: Annotated[
        str,
        _CORRELATIONS.declare_option(
            "R0,R1,...", "The input's autocorrelation by lag, or a matrix with ; between its rows."
        ),
    ],
    cross_correlation: Annotated[
        str,
        _CORRELATIONS.declare_option("P0,P1,...", "The correlation of y[k] with u[k], u[k-1], ..."),
    ],
    model_file: ModelFileOption,
    power: Annotated[
        float | None, _CORRELATIONS.declare_option("X", "The output's mean square, for the cost.")
    ] = None,
    estimator: Annotated[
        str,
        ESTIMATION.declare_choice(
            "NAME", "wiener (default), steepest, line-search, newton or batch."
        ),
    ] = "wiener",
    step: Annotated[
        float | None, ESTIMATION.declare_option("X", "The step size of the descent.")
    ] = None,
    iterations: Annotated[
        int | None, ESTIMATION.declare_option("N", "The iterations of the descent.")
    ] = None,
    adapt: Annotated[
        str | None, GENERAL.declare_choice("NAME", "The recursive estimator, as for fit.")
    ] = None,
    precision: Annotated[
        str, GENERAL.declare_choice("NAME", "The precision, as for fit. Default: float32.")
    ] = "float32",
    descent_file: DescentFileOption = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Compute a Wiener filter from correlations, with no log."""
    check_model_destinations(model_file, descent_file, force)
    enable_compilation_notice()
    rows = [parse_numbers(row, "--autocorrelation") for row in autocorrelation.split(";")]
    estimators = sysid2c.estimators_named(estimator, adapt, step=step, iterations=iterations)
    _check_descent_file(descent_file, estimators["estimator"])
    with show_progress("Fitting the filter"):
        model = sysid2c.wiener(
            rows if len(rows) > 1 else rows[0],
            parse_numbers(cross_correlation, "--cross-correlation"),
            power,
            precision=precision,
            **estimators,
        )
    _save_and_print(model, model_file, descent_file, as_json)


def _check_descent_file(descent_file: Path | None, estimator: object) -> None:
    """Raise BadParameter if `--path` is given and `estimator` is not a descent."""
    if descent_file and not isinstance(estimator, sysid2c.Descent):
        raise typer.BadParameter(
            "only a model fitted by descent has a --path. Try --estimator steepest."
        )


def _save_and_print(
    model: sysid2c.Model, model_file: Path, descent_file: Path | None, as_json: bool
) -> None:
    if descent_file:
        model.save_path(descent_file)
    model.save(model_file)
    print_result(model, as_json)
    if not as_json:
        print(f"\nWrote {model_file}" + (f" and {descent_file}." if descent_file else "."))
