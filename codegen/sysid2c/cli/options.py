"""Declaring options, and the arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer


class HelpPanel(NamedTuple):
    """A titled panel of `--help`, which declares the options that it lists."""

    title: str | None

    def declare_option(self, metavar: str, help_text: str, *names: str, **extra: Any) -> Any:
        """Return a Typer option. `help_text` is literal; `metavar` is empty for a flag."""
        return typer.Option(
            *names,
            metavar=metavar,
            help=help_text.replace("[", r"\["),  # else Rich reads [k-1] as markup
            show_default=False,
            rich_help_panel=self.title,
            **extra,
        )

    def declare_choice(self, metavar: str, help_text: str, *names: str) -> Any:
        """Return an option whose value is a case-insensitive name, which the API validates."""
        return self.declare_option(metavar, help_text, *names, parser=str.lower)

    def declare_flag(self, name: str, help_text: str, *aliases: str) -> Any:
        """Return a Boolean option that has no `--no-` form."""
        return self.declare_option("", help_text, name, *aliases)


GENERAL = HelpPanel(None)
SIGNALS = HelpPanel("Signals")
STRUCTURE = HelpPanel("Model structure")
ESTIMATION = HelpPanel("Offline estimation")
ADAPTATION = HelpPanel("Online adaptation")
COMPONENTS = HelpPanel("Principal components (pcr, pca)")
NETWORK = HelpPanel("Polynomial network (gmdh)")
BUDGET = HelpPanel("Precision and resource budget")
SEARCH = HelpPanel("Structure search")
LOG_FORMAT = HelpPanel("Log format")
CODE_GENERATION = HelpPanel("Code generation")
TOOLCHAIN = HelpPanel("Target and compiler")


def format_choices(names: Iterable[str]) -> str:
    """Return `names` as a list in a help text: "a, b or c"."""
    *leading, last = names
    return f"{', '.join(leading)} or {last}" if leading else last


def add_option_group[Result](
    parameter_name: str, build_value: Callable[..., object]
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Return a decorator that replaces a command's parameter with a group of options.

    The options are the parameters of `build_value`, and are listed at the position of
    `parameter_name`. The command receives the result of `build_value` under that name.
    """
    group = inspect.signature(build_value).parameters

    def expand_signature(command: Callable[..., Result]) -> Callable[..., Result]:
        parameters = [
            expanded.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for expanded in (group.values() if name == parameter_name else [parameter])
        ]

        @functools.wraps(command)
        def call_command(**arguments: Any) -> Result:
            value = build_value(**{name: arguments.pop(name) for name in group})
            return command(**arguments, **{parameter_name: value})

        call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call_command.__annotations__ = {each.name: each.annotation for each in parameters}
        return call_command

    return expand_signature


CHIP_NAMES = format_choices(["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7", "rv32"])

ModelFileArgument = Annotated[
    Path, typer.Argument(metavar="MODEL.json", help="A model file from fit or build.")
]
JsonFlag = Annotated[bool, GENERAL.declare_flag("--json", "Print one JSON value and nothing else.")]
CompilerOption = Annotated[
    str | None,
    TOOLCHAIN.declare_option("COMMAND", "The C compiler. Default: one on the PATH, else zig."),
]
CompilerFlagsOption = Annotated[
    str | None,
    TOOLCHAIN.declare_option("FLAGS", "The compiler flags. Default: -O2, or -Os for size."),
]
