"""The commands that generate, inspect or predict data: `excite`, `inspect` and `predict`."""

from pathlib import Path
from typing import Annotated

import typer

import sysid2c
from sysid2c.cli.log_options import LogReader, add_log_options
from sysid2c.cli.options import GENERAL, HelpPanel, JsonFlag, ModelFileArgument
from sysid2c.cli.overwrite import PREDICTION_FILE, check_not_an_input, check_replaceable
from sysid2c.cli.parsers import parse_interval
from sysid2c.cli.printing import print_json, print_log_notes, print_result
from sysid2c.cli.progress import enable_compilation_notice, show_progress

_PREDICTION = HelpPanel("Prediction")
_SIGNAL_DESIGN = HelpPanel("Signal design")

LogArgument = Annotated[Path, typer.Argument(metavar="LOG", help="A log; - is standard input.")]


def run_excite(
    destination: Annotated[
        Path, GENERAL.declare_option("FILE", "A .csv file, or a .h file for a C table.", "--to")
    ],
    kind: Annotated[str, typer.Argument(metavar="KIND", help="prbs, multisine or steps.")] = "prbs",
    inputs: Annotated[
        list[str] | None,
        _SIGNAL_DESIGN.declare_option("NAME", "An input; repeatable. Default: u.", "--input"),
    ] = None,
    levels: Annotated[
        list[str] | None,
        _SIGNAL_DESIGN.declare_option(
            "LOW:HIGH", "The range of all inputs, or repeated, of each. Default: -1:1."
        ),
    ] = None,
    length: Annotated[
        int | None, _SIGNAL_DESIGN.declare_option("N", "The number of samples.")
    ] = None,
    period: Annotated[
        int | None,
        _SIGNAL_DESIGN.declare_option("N", "Samples per period. Default: the most that fit."),
    ] = None,
    hold: Annotated[
        int | None,
        _SIGNAL_DESIGN.declare_option("N", "Samples per value. Default: 1, or 50 for steps."),
    ] = None,
    sample_time: Annotated[
        str | None, _SIGNAL_DESIGN.declare_option("TIME", "Such as 0.01, 10ms or 100Hz.")
    ] = None,
    band: Annotated[
        str | None,
        _SIGNAL_DESIGN.declare_option(
            "LOW:HIGH", "A multisine's band: in Hz, or with no sample time in cycles per sample."
        ),
    ] = None,
    seed: Annotated[int, _SIGNAL_DESIGN.declare_option("N", "The random seed. Default: 0.")] = 0,
    name: Annotated[
        str | None,
        GENERAL.declare_option(
            "NAME", "The prefix of the C names. Default: the file's name.", "--name"
        ),
    ] = None,
    force: Annotated[bool, GENERAL.declare_flag("--force", "Overwrite the file.")] = False,
) -> None:
    """Write an excitation signal for the experiment, as CSV or as a C table."""
    with show_progress("Generating the signal"):
        excitation = sysid2c.excite(
            kind.lower(),
            inputs=inputs or "u",
            levels=[parse_interval(text, "--levels") for text in levels or ["-1:1"]],
            length=length,
            period=period,
            hold=hold,
            sample_time=sample_time,
            band=None if band is None else parse_interval(band, "--band"),
            seed=seed,
        )
        excitation.save(destination, name, force=force)
    print(f"{excitation}\n\nWrote {destination}.")


@add_log_options
def run_inspect(log_path: LogArgument, reader: LogReader, as_json: JsonFlag = False) -> None:
    """Show what is read from a log, and what is wrong with it."""
    with show_progress("Inspecting the log"):
        inspection = sysid2c.inspect(reader.read(log_path))
    print_result(inspection, as_json)


@add_log_options
def run_predict(
    *,
    model_file: ModelFileArgument,
    log_path: LogArgument,
    destination: Annotated[Path, GENERAL.declare_option("OUT.csv", "The file to write.", "--to")],
    mode: Annotated[
        str, _PREDICTION.declare_choice("MODE", "simulate (default), one-step or adapt.", "--mode")
    ] = "simulate",
    warmup: Annotated[
        int | None,
        _PREDICTION.declare_option(
            "N", "Rows in which simulate reads the measured output. Default: the maximum lag."
        ),
    ] = None,
    label_delay: Annotated[
        int | None, _PREDICTION.declare_option("N", "Rows until adapt gets a soft sensor's label.")
    ] = None,
    force: Annotated[
        bool, GENERAL.declare_flag("--force", "Overwrite a file of another kind.")
    ] = False,
    as_json: JsonFlag = False,
    reader: LogReader,
) -> None:
    """Run a model over a log, with the same bits as its C."""
    check_not_an_input(destination, [model_file, log_path])
    check_replaceable(destination, PREDICTION_FILE, force)
    enable_compilation_notice()
    model, log = sysid2c.load(model_file), reader.read(log_path)
    with show_progress("Resampling the log"):
        notes = model.sampled(log).notes
    print_log_notes(log.source, notes)
    with show_progress("Predicting"):
        rmse = sysid2c.write_predictions(model, log, destination, mode, warmup, label_delay)
    if as_json:
        print_json({"mode": mode, "rmse": rmse})
    else:
        print(f"Wrote {destination}." + ("" if rmse is None else f" RMSE ({mode}): {rmse:.4g}"))
