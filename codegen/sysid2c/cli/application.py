"""The Typer application and its table of commands."""

from collections.abc import Callable
from typing import Annotated
lazy from importlib import metadata

import typer

from sysid2c.cli.data_commands import run_excite, run_inspect, run_predict
from sysid2c.cli.firmware_commands import run_build, run_emit, run_report, run_verify
from sysid2c.cli.fit_commands import run_compare, run_fit, run_front, run_wiener
from sysid2c.cli.options import GENERAL

_COMMANDS_BY_PANEL: dict[str, dict[str, Callable[..., int | None]]] = {
    "Firmware": {"build": run_build, "emit": run_emit, "verify": run_verify, "report": run_report},
    "Identification": {
        "fit": run_fit,
        "front": run_front,
        "compare": run_compare,
        "wiener": run_wiener,
    },
    "Data": {"excite": run_excite, "inspect": run_inspect, "predict": run_predict},
}

app = typer.Typer(add_completion=False, rich_markup_mode="rich", pretty_exceptions_enable=False)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"sysid2c {metadata.version('sysid2c')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        GENERAL.declare_option(
            "", "Print the version.", "--version", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Identify a model from a log, emit it as adaptive C99, and prove the C bit for bit.

    Exit status: 0 success, 1 the C and the reference differ, 2 bad input, 3 a check could not run.
    """


for panel, commands in _COMMANDS_BY_PANEL.items():
    for name, command in commands.items():
        app.command(name, rich_help_panel=panel)(command)
