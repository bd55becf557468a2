"""After a failure or a concurrent run, an output directory is either unchanged or complete."""

import errno
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from pathlib import Path

import polars as pl
import pytest

import sysid2c
from support.plants import simulate_known_model
from sysid2c import cli


@pytest.fixture(scope="module")
def file_count(other_model, tmp_path_factory):
    """The number of files that emit writes: NAME.json, NAME.h, NAME.c and the runtime headers."""
    return len(list(sysid2c.emit_c(other_model, tmp_path_factory.mktemp("count")).parent.iterdir()))


@pytest.fixture(scope="module")
def other_model():
    return sysid2c.fit(simulate_known_model(1), terms=["y[k-1]", "u[k-2]"], adapt=sysid2c.RLS(0.99))


@pytest.fixture
def emit_other_model(model, other_model, tmp_path, capsys):
    """A function that emits another model over an emitted one, and asserts that no file changed."""
    other_model.save(tmp_path / "other.json")
    sysid2c.emit_c(model, tmp_path / "plant")
    before = read_contents(tmp_path)

    def run_emit(*extra_arguments, to="plant"):
        arguments = [
            "emit",
            str(tmp_path / "other.json"),
            "--to",
            str(tmp_path / to),
            *extra_arguments,
        ]
        status = cli.run_command_line(arguments)
        assert read_contents(tmp_path) == before
        return status, capsys.readouterr().err

    return run_emit


def read_contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def fail_on_nth_call(function, nth, error, *, after=False):
    calls = count()

    def wrapper(*arguments, **options):
        if next(calls) != nth:
            return function(*arguments, **options)
        if after:
            function(*arguments, **options)
        raise error

    return wrapper


def make_os_error(number):
    return OSError(number, os.strerror(number))


@pytest.mark.parametrize("to", ["plant", "new/directory"])
@pytest.mark.parametrize("index", [0, -1])
def test_a_full_disk_changes_nothing(emit_other_model, file_count, monkeypatch, index, to):
    nth = range(file_count)[index]
    monkeypatch.setattr(os, "fsync", fail_on_nth_call(os.fsync, nth, make_os_error(errno.ENOSPC)))
    status, message = emit_other_model(to=to)
    assert status == 2
    assert "Cannot write" in message
    assert os.strerror(errno.ENOSPC) in message


def test_a_read_only_disk_is_reported_with_the_file_name(emit_other_model, monkeypatch):
    original_open = Path.open

    def raise_read_only(*_, **__):
        raise make_os_error(errno.EROFS)

    def open_read_only(path, mode="r", *extra_arguments, **options):
        return (raise_read_only if "w" in mode else original_open)(
            path, mode, *extra_arguments, **options
        )

    monkeypatch.setattr(Path, "open", open_read_only)
    monkeypatch.setattr(Path, "unlink", raise_read_only)
    status, message = emit_other_model()
    assert status == 2
    assert f"plant.json: {os.strerror(errno.EROFS)}" in message


@pytest.mark.parametrize("index", [0, 2, -1])
def test_an_interrupt_between_two_files_rolls_back(
    emit_other_model, file_count, monkeypatch, index
):
    nth = range(file_count + 2)[index]  # the CMake package has two files
    monkeypatch.setattr(
        Path, "replace", fail_on_nth_call(Path.replace, nth, KeyboardInterrupt, after=True)
    )
    assert emit_other_model("--package", "cmake") == (130, "")


def test_a_failed_replacement_rolls_back(emit_other_model, monkeypatch):
    monkeypatch.setattr(
        Path, "replace", fail_on_nth_call(Path.replace, 2, make_os_error(errno.EACCES))
    )
    assert emit_other_model()[0] == 2


def test_a_killed_run_is_detected_and_completed_by_the_next(model, other_model, tmp_path):
    old, new = (sysid2c.emit_c(m, tmp_path / str(id(m)), "p").parent for m in (model, other_model))
    first = sysid2c.stale_c(other_model, old, "p")[0].path  # they come in the order of writing
    first.write_bytes((new / first.name).read_bytes())
    assert sysid2c.stale_c(other_model, old, "p")
    sysid2c.emit_c(other_model, old, "p")
    assert not sysid2c.stale_c(other_model, old, "p")


def test_a_replaced_file_keeps_its_permissions(model, other_model, tmp_path):
    source = sysid2c.emit_c(model, tmp_path, "plant")
    source.chmod(0o600)
    before = stat.S_IMODE(source.stat().st_mode)
    sysid2c.emit_c(other_model, tmp_path, "plant")
    assert stat.S_IMODE(source.stat().st_mode) == before


def test_concurrent_runs_on_one_directory_are_serialized(model, other_model, tmp_path, monkeypatch):
    replace, first_file_written, second_run_finished = (
        Path.replace,
        threading.Event(),
        threading.Event(),
    )

    def replace_and_pause(temporary_file, target):
        replace(temporary_file, target)
        if not first_file_written.is_set():
            first_file_written.set()
            second_run_finished.wait(0.5)

    monkeypatch.setattr(Path, "replace", replace_and_pause)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(sysid2c.emit_c, model, tmp_path, "plant")
        assert first_file_written.wait(30)
        sysid2c.emit_c(other_model, tmp_path, "plant", force=True)
        second_run_finished.set()
        first.result()
    assert not sysid2c.stale_c(other_model, tmp_path, "plant")


def test_the_lock_is_reentrant_and_creates_no_file(tmp_path):
    with sysid2c.holding(tmp_path), sysid2c.holding(tmp_path / "." / ".." / tmp_path.name):
        assert not list(tmp_path.iterdir())


def test_the_lock_excludes_another_process_until_its_holder_is_killed(model, tmp_path):
    code = (
        "import pathlib, sys; from sysid2c.emit.locking import lock_directory\n"
        "with lock_directory(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as holder,
    ):
        assert holder.stdout.readline()
        future = pool.submit(sysid2c.emit_c, model, tmp_path, "plant")
        assert not wait([future], 0.5).done
        assert not list(tmp_path.iterdir())
        holder.kill()
        assert future.result(30).is_file()


def test_a_read_only_directory_can_be_checked(model, tmp_path):
    sysid2c.emit_c(model, tmp_path, "plant")
    tmp_path.chmod(0o500)
    modification_time = tmp_path.stat().st_mtime_ns  # root could write in spite of the mode
    try:
        assert not sysid2c.stale_c(model, tmp_path, "plant")
        assert tmp_path.stat().st_mtime_ns == modification_time
    finally:
        tmp_path.chmod(0o700)


def test_paths_may_have_spaces_and_accents_even_in_an_ascii_locale(model, tmp_path):
    directory = tmp_path / "José's données (v2)"
    directory.mkdir()
    model.save(directory / "modèle 1.json")
    source = sysid2c.emit_c(directory / "modèle 1.json", directory / "moteur à eau")
    assert source.name == "moteur_a_eau.c"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "sysid2c", "verify", source.parent]
    subprocess.run(command, env=os.environ | ascii_only | {"TMPDIR": str(directory)}, check=True)


@pytest.fixture
def saved_files(model, tmp_path, monkeypatch):
    """m.json and log.csv, in the current directory."""
    monkeypatch.chdir(tmp_path)
    model.save("m.json")
    pl.DataFrame(simulate_known_model(0)).write_csv("log.csv")


@pytest.mark.usefixtures("saved_files")
def test_build_holds_the_lock_until_verification_ends(other_model, monkeypatch):
    verify, futures = sysid2c.verify_c, []

    def verify_during_emit(*arguments, **options):
        futures.append(pool.submit(sysid2c.emit_c, other_model, "out"))
        assert not wait(futures, 0.5).done
        return verify(*arguments, **options)

    monkeypatch.setattr(sysid2c, "verify_c", verify_during_emit)
    with ThreadPoolExecutor(1) as pool:
        arguments = ["build", "log.csv", "--output", "y", "--taps", "3", "--to", "out"]
        assert cli.run_command_line(arguments) == 0
        futures[0].result()
    assert not sysid2c.stale_c(other_model, "out")
    assert not Path("out/out.html").exists()


@pytest.mark.parametrize(
    "command_line",
    [
        "predict m.json log.csv --to out.csv",
        "fit log.csv --output y --taps 2 --estimator steepest --to new.json --path out.csv",
    ],
)
@pytest.mark.usefixtures("saved_files")
def test_a_csv_output_overwrites_only_an_earlier_output(command_line):
    Path("out.csv").write_text("row,speed\n1,2\n")
    assert cli.run_command_line(command_line.split()) == 2
    assert Path("out.csv").read_text() == "row,speed\n1,2\n"
    assert [
        cli.run_command_line([*command_line.split(), *force]) for force in (["--force"], [])
    ] == [0, 0]


@pytest.mark.usefixtures("saved_files")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_does_not_give_the_exit_status_of_a_difference(unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "sysid2c", "inspect", "log.csv"]
    result = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (141, b"")
