"""Runs the code blocks of docs/ci.md and the example workflow, as they are written."""

import re
import shlex
import shutil

from support.compilers import WARNINGS, run_command
from sysid2c import cli

MAIN = """
#include <stdio.h>
void uart_put(char c) { putchar(c); }
int main(void)
{
    control_start();
    for (int k = 0; k < 50; k++) control_step((float)(k % 7), (float)(k % 5));
    return 0;
}
"""


def test_the_page_and_the_workflow_run(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").mkdir()
    shutil.copy(root / "examples/motor.csv", "examples")
    page = (root / "docs/ci.md").read_text(encoding="utf-8")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            assert cli.run_command_line(shlex.split(code)[1:]) == 0
        elif language == "python":
            exec(f"{code}\ntest_motor()", {})
        else:
            (tmp_path / "main.c").write_text(code + MAIN)
            sources = ["-Ifirmware/motor", "main.c", "firmware/motor/motor.c"]
            run_command("gcc", "-std=c99", *WARNINGS, *sources, "-o", "board")
            (tmp_path / "capture.txt").write_text(run_command(tmp_path / "board"))
    assert len((tmp_path / "capture.txt").read_text().splitlines()[1] + "\r\n") == 70

    workflow = (root / "examples/firmware-ci.yml").read_text()
    monkeypatch.setenv("MODEL", re.search("MODEL: (.*)", workflow)[1])
    emit, verify = re.findall("run: sysid2c (.*)", workflow)
    for step in (emit, verify):
        arguments = run_command("sh", "-c", f"printf '%s\\n' {step}").splitlines()
        assert cli.run_command_line(arguments) == 0
