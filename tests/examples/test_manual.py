"""The manual's commands and code run, its links resolve, and it covers every public name.

Each page starts in a directory that holds only `examples/`, and its labeled blocks run in order.
"""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import sysid2c
from support.compilers import WARNINGS, run_command
from sysid2c import cli

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
SKIPPED_PAGES = {
    "docs/benchmarks.md",  # its commands are the benchmarks
    "docs/ci.md",  # test_ci_page.py runs it, with a mock of the board
    "docs/misra.md",  # test_firmware_calls.py runs the add-on, and checks the table against it
}
SETUP_COMMANDS = ("python3 -m venv ", ".venv/bin/pip ", ".venv/bin/pytest")  # .ci/run does these
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def run_commands(code):
    for command in re.split(r"\n| && ", code.replace("\\\n", "").strip()):
        program, *arguments = shlex.split(command, comments=True)
        if Path(program).name == "sysid2c":
            assert cli.run_command_line(arguments) == 0, command
        elif not command.startswith(SETUP_COMMANDS):
            run_command(program, *arguments)


def run_doctest(code, namespace, page):
    test = doctest.DocTestParser().get_doctest(code, namespace, page, page, 0)
    assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
    namespace.update(test.globs)


def compile_c(code):
    Path("block.c").write_text(code)
    include_flags = {f"-I{header.parent}" for header in Path().rglob("*.h")}
    run_command("gcc", "-std=c99", *WARNINGS, *sorted(include_flags), "-c", "block.c")


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", read_page(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if page not in SKIPPED_PAGES])
def test_the_code_blocks_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("generated"))
    namespace = {}
    for language, code in CODE_BLOCK.findall(read_page(page)):
        if language == "sh":
            run_commands(code)
        elif language == "python":
            exec(compile(code, page, "exec"), namespace)
        elif language == "pycon":
            run_doctest(code, namespace, page)
        elif language == "c":
            compile_c(code)
        else:
            assert language in ("", "cmake"), "a mistyped label would not be run"


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "examples/generated/README.md"])
def test_every_relative_link_resolves(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", CODE_BLOCK.sub("", read_page(page))):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", read_page("README.md"), re.MULTILINE)
    assert sorted(listed) == PAGES[1:]


def test_every_command_and_long_option_is_named():
    manual = "\n".join(map(read_page, PAGES))
    group = typer.main.get_command(cli.app)
    commands = [group, *group.commands.values()]
    options = {
        option
        for command in commands
        for parameter in command.params
        for option in parameter.opts
        if option.startswith("--")
    }
    assert options - set(re.findall(r"--[a-z][a-z-]*", manual)) == set()
    assert set(group.commands) <= set(
        re.findall(r"sysid2c (\w+)", read_page("docs/command-line.md"))
    )


def test_every_public_name_is_on_the_python_page():
    assert set(sysid2c.__all__) - set(re.findall(r"\w+", read_page("docs/python.md"))) == set()
