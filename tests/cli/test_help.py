"""`--help` is quick, grouped by subject, and shows its text literally."""

import re
import subprocess
import sys

import pytest
import typer

from sysid2c.cli import app, run_command_line
from sysid2c.estimators import list_adapt_choices
from sysid2c.families.options import list_options_types
from sysid2c.identify.batch_settings import BATCH_ESTIMATORS
from sysid2c.identify.criteria import CRITERIA
from sysid2c.model.formats import FORMATS
from sysid2c.verify.chips import CHIPS

COMMANDS = typer.main.get_command(app).commands


@pytest.fixture
def read_help(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")

    def read_help(command):
        assert run_command_line([command, "--help"]) == 0
        return re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)

    return read_help


@pytest.mark.parametrize("arguments", [[], ["build"]])
def test_help_imports_no_numerical_library(arguments):
    script = (
        f"import sys, sysid2c.cli as cli; cli.run_command_line({[*arguments, '--help']});"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_every_option_and_no_escape_character(command, read_help):
    text = read_help(command)
    names = {name for parameter in COMMANDS[command].params for name in parameter.opts}
    assert {name for name in names if name.startswith("--")} <= set(re.findall(r"--[\w-]+", text))
    assert "\\" not in text


def test_brackets_in_help_are_not_read_as_markup(read_help):
    assert "'y[k-1]*u[k]'" in read_help("fit")
    assert "y[k] with u[k], u[k-1]" in read_help("wiener")


def test_options_are_grouped_by_subject(read_help):
    text = read_help("build")
    sequence = ["Signals", "--output ", "Model structure", "--lags", "Log format", "--separator"]
    positions = [text.index(phrase) for phrase in sequence]
    assert positions == sorted(positions)


@pytest.mark.parametrize(
    ("option", "list_names"),
    [
        ("model", list_options_types),
        ("adapt", list_adapt_choices),
        ("estimator", BATCH_ESTIMATORS.keys),
        ("criterion", CRITERIA.keys),
        ("precision", FORMATS.keys),
        ("target_names", CHIPS.keys),
    ],
)
def test_help_names_every_registered_choice(option, list_names):
    """The help is plain text, because importing the registries would make it slow."""
    (parameter,) = [each for each in COMMANDS["build"].params if each.name == option]
    expected = {name.removeprefix("normalized-") for name in list_names()}
    assert expected <= set(re.findall(r"[\w-]+", parameter.help))
