"""A compiler that is missing, fails or hangs is never a pass, and leaves nothing running."""

import errno
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import sysid2c
from support.compilers import replace_in_file
from sysid2c import cli
from sysid2c.verify import compilers

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the mock compilers are sh scripts")


@pytest.fixture
def source(model, tmp_path):
    return sysid2c.emit_c(model, tmp_path / "plant")


@pytest.fixture
def hanging_compiler(tmp_path):
    """A compiler whose child hangs, and a function that reads the pipe which that child holds."""
    os.mkfifo(tmp_path / "pipe")
    pipe = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)

    def read_pipe():
        assert select.select([pipe], [], [], 20)[0], "the compiler's child is still running"
        return os.read(pipe, 99)

    yield f"sh -c '(echo started; sleep 40) > {tmp_path / 'pipe'} & wait'", read_pipe
    os.close(pipe)


@pytest.mark.parametrize(
    ("cc", "cause"),
    [
        ("no-such-compiler", "no such program"),
        ("sh -c 'echo error: no licence >&2; exit 1'", "failed: error: no licence"),
        ("sh -c 'kill -SEGV $$'", "failed: Segmentation fault"),
        ("true", "no error and no output"),
    ],
)
def test_a_broken_compiler_gives_exit_status_3(source, cc, cause, capsys):
    assert cli.run_command_line(["verify", str(source), "--cc", cc]) == 3
    out, err = capsys.readouterr()
    assert not out
    assert cause in err


def test_a_compiler_that_does_not_run_is_skipped(tmp_path, monkeypatch):
    for name, script in {"cc": "exit 1", "clang": "echo clang 99"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert compilers.find_host_compiler(None).command == ("clang",)


def test_with_no_compiler_the_message_says_how_to_get_one(source, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(compilers, "find_spec", lambda name: None)
    with pytest.raises(sysid2c.CheckError, match="Install GCC or clang"):
        sysid2c.verify_c(source)


def test_a_compiler_that_times_out_is_killed_with_its_children(
    source, hanging_compiler, monkeypatch
):
    cc, read_pipe = hanging_compiler
    monkeypatch.setattr(compilers, "COMPILE_TIMEOUT", 0.5)
    with pytest.raises(sysid2c.CheckError, match="did not finish"):
        sysid2c.verify_c(source, cc=cc)
    assert (read_pipe(), read_pipe()) == (b"started\n", b"")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_kills_the_compiler_and_removes_temporary_files(
    source, hanging_compiler, tmp_path, name
):
    (cc, read_pipe), temporary_directory, signal_number = (
        hanging_compiler,
        tmp_path / "scratch",
        getattr(signal, name),
    )
    temporary_directory.mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "sysid2c", "verify", source, "--cc", cc],
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        preexec_fn=lambda: signal.signal(
            signal_number, signal.SIG_DFL
        ),  # a background job ignores SIGINT
    ) as process:
        assert read_pipe() == b"started\n"
        process.send_signal(signal_number)
        assert all(line.startswith((b"[", b"Compiling")) for line in process.stderr)  # progress
        assert process.wait() == 128 + signal_number
    assert read_pipe() == b""
    assert not list(temporary_directory.iterdir())


def test_a_crash_is_reported_with_its_signal(source):
    replace_in_file(source, "    m->status = 0u;", "{ void abort(void); abort(); }")
    with pytest.raises(sysid2c.CheckError, match="stopped before the check was done: Abort"):
        sysid2c.verify_c(source)


def test_a_full_temporary_directory_raises_check_error(source, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    with pytest.raises(sysid2c.CheckError, match=r"temporary directory.*No space"):
        sysid2c.verify_c(source)
