"""Ctrl-C and SIGTERM stop a command wherever it is, and leave nothing behind."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

needs_fork = pytest.mark.skipif(os.name != "posix", reason="the supervisor is a forked process")

# Ctrl-C comes just as LLVM calls back into Python, as it does after generating code.
COMPILING = """
import signal, time
import numba
from numba.core.codegen import CPUCodeLibrary
from sysid2c.cli.signals import install_signal_handlers

signal.signal(signal.SIGINT, signal.default_int_handler)
install_signal_handlers()
CPUCodeLibrary._object_compiled_hook = lambda *_: signal.raise_signal(signal.SIGINT)
numba.njit(lambda: 1, _nrt=False)()
for _ in range(500):
    time.sleep(0.01)
"""
# The real entry point, with a body in place of the command.
COMMAND = """
import ctypes, os, signal, subprocess, time
from pathlib import Path
from sysid2c import cli
from sysid2c.common.temporary import create_temporary_directory

def block_in_native_call(seconds):
    '''As LAPACK does, it holds the GIL and runs on through a signal.'''
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    print("blocked", flush=True)
    ctypes.PyDLL(None).sleep(seconds)

def block_until_signalled(seconds):
    '''It returns `seconds` after SIGTERM, however late that is sent.'''
    signals = []
    handler = signal.signal(signal.SIGTERM, lambda *arguments: signals.append(arguments))
    print("blocked", flush=True)
    while not signals:
        time.sleep(0.01)
    time.sleep(seconds)
    handler(*signals[0])

def run(_):
    {body}

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.run_command_line = run
cli.main()
"""


@contextmanager
def start_command(directory, *statements):
    """Yields the process once its body has printed a line."""
    with subprocess.Popen(
        [sys.executable, "-c", COMMAND.format(body="; ".join(statements))],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=directory,
        env=os.environ | {"TMPDIR": str(directory)},
    ) as process:
        assert process.stdout.readline()
        yield process


def test_ctrl_c_while_numba_compiles_ends_the_run_quietly():
    process = subprocess.run([sys.executable, "-c", COMPILING], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (130, "")


@needs_fork
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_native_call_with_its_children_and_temporary_files(
    tmp_path, signal_number
):
    with start_command(
        tmp_path,
        "directory = create_temporary_directory()",
        "subprocess.Popen(['sleep', '30'], start_new_session=True)",
        "block_in_native_call(30)",
    ) as process:
        assert len(psutil.Process(process.pid).children(recursive=True)) == 2
        assert list(tmp_path.iterdir())
        process.send_signal(signal_number)
        # The pipes close only once every descendant has ended.
        assert process.communicate(timeout=20) == (b"", b"")
    assert process.returncode == 128 + signal_number
    assert not list(tmp_path.iterdir())


@needs_fork
def test_a_signal_during_a_slow_write_leaves_no_temporary_file(tmp_path):
    with start_command(
        tmp_path,
        "from sysid2c.common.atomic_write import write_files",
        "os.fsync = lambda _: block_until_signalled(1)",
        "write_files({Path('new/model.json'): 'text'})",
    ) as process:
        process.terminate()
        assert process.wait(timeout=20) == 143
    assert not list(tmp_path.iterdir())


@needs_fork
def test_the_worker_ends_when_the_command_is_killed(tmp_path):
    with start_command(
        tmp_path,
        "directory = create_temporary_directory()",
        "subprocess.Popen(['sleep', '30'], start_new_session=True)",
        # As when SIGTERM arrives just before a blocking call, it does not interrupt the sleep.
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])",
        "print(flush=True)",
        "time.sleep(30)",
    ) as process:
        process.kill()
        assert process.communicate(timeout=20) == (b"", b"")
    assert not list(tmp_path.iterdir())


@needs_fork
def test_a_killed_worker_is_reported(tmp_path):
    with start_command(tmp_path, "print(flush=True)", "os.kill(os.getpid(), 9)") as process:
        assert b"Killed" in process.stderr.read()
    assert process.returncode == 137
