"""The cache of compiled code can neither stop a run nor give it the wrong code."""

import errno
import os
import shutil
import sys
from importlib.util import module_from_spec, spec_from_file_location

import pytest

from sysid2c.common import cache_directory
from sysid2c.reference import cache
from sysid2c.reference.jit import compile_entry, inline_kernel

# Like the reference's entries: one function, compiled for each of several closures.
SOURCE = """
def import_dependency():
    from sysid2c.model import direct

def make_adder(amount):
    def add(x):
        return x + amount
    return add
"""


@pytest.fixture
def compile_adder(tmp_path, monkeypatch):
    """Each call stands for a new run, which knows only what is on the disk."""
    (tmp_path / "install/model").mkdir(parents=True)
    (tmp_path / "install/adding.py").write_text(SOURCE)
    (tmp_path / "install/model/direct.py").write_text("from sysid2c.model.indirect import LIMIT")
    (tmp_path / "install/model/indirect.py").write_text("LIMIT = 1")
    (tmp_path / "install/model/unrelated.py").write_text("LIMIT = 1")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    cache._warn_not_cached.cache_clear()

    def compile_adder(amount, install="install"):
        cache._scan_module.cache_clear()
        monkeypatch.setattr(cache, "_PACKAGE_DIRECTORY", tmp_path / install)
        spec = spec_from_file_location("adding", tmp_path / install / "adding.py")
        monkeypatch.setitem(sys.modules, "adding", module := module_from_spec(spec))
        spec.loader.exec_module(module)
        return compile_entry(module.make_adder(amount))

    return compile_adder


def is_cache_hit(function, expected):
    assert function(10) == expected
    return bool(function.stats.cache_hits)


def test_two_runs_that_save_at_once_each_get_their_own_code_back(compile_adder, monkeypatch):
    replace = os.replace

    def replace_after_other_run(*paths):
        monkeypatch.setattr(os, "replace", replace)
        assert not is_cache_hit(compile_adder(2), 12)
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_after_other_run)
    assert not is_cache_hit(compile_adder(1), 11)
    assert is_cache_hit(compile_adder(1), 11)
    assert is_cache_hit(compile_adder(2), 12)


def test_a_truncated_file_is_compiled_again(compile_adder, tmp_path):
    compile_adder(1)(10)
    (file,) = (tmp_path / "cache/sysid2c").iterdir()
    os.truncate(file, 100)
    assert not is_cache_hit(compile_adder(1), 11)
    assert is_cache_hit(compile_adder(1), 11)


def test_a_full_disk_only_costs_the_cache(compile_adder, monkeypatch, caplog):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert not is_cache_hit(compile_adder(1), 11)
    assert "NUMBA_CACHE_DIR" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache is found through XDG")
@pytest.mark.parametrize("is_writable", [True, False])
def test_code_goes_to_the_users_cache_and_never_into_the_package(
    compile_adder, tmp_path, monkeypatch, caplog, is_writable
):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    if not is_writable:
        (tmp_path / "user").touch()  # a file in place of the directory stops root too
    installed = set((tmp_path / "install").rglob("*"))
    assert not is_cache_hit(compile_adder(1), 11)
    assert is_cache_hit(compile_adder(1), 11) == is_writable
    assert len(list(tmp_path.glob("user/sysid2c/*"))) == is_writable
    assert caplog.text.count("NUMBA_CACHE_DIR") == (not is_writable)
    assert set((tmp_path / "install").rglob("*")) == installed


def test_another_install_compiles_its_own_code(compile_adder, tmp_path):
    shutil.copytree(tmp_path / "install", tmp_path / "other")
    compile_adder(1)(10)
    assert not is_cache_hit(compile_adder(1, "other"), 11)
    assert is_cache_hit(compile_adder(1), 11)


@pytest.mark.parametrize(("module", "is_imported"), [("indirect", True), ("unrelated", False)])
def test_a_change_to_an_imported_module_invalidates_the_code(
    compile_adder, tmp_path, module, is_imported
):
    compile_adder(1)(10)
    (tmp_path / f"install/model/{module}.py").write_text("LIMIT = 2")
    assert is_cache_hit(compile_adder(1), 11) != is_imported


def test_the_least_recently_used_code_is_evicted(compile_adder, tmp_path, monkeypatch):
    compile_adder(1)(10)
    compile_adder(2)(10)
    files = list((tmp_path / "cache/sysid2c").iterdir())
    for file in files:
        os.utime(file, (0, 0))
    monkeypatch.setattr(cache_directory, "MAX_CACHE_BYTES", 2.5 * files[0].stat().st_size)
    assert is_cache_hit(compile_adder(1), 11)
    compile_adder(3)(10)
    assert [is_cache_hit(compile_adder(n), 10 + n) for n in (1, 3, 2)] == [True, True, False]


def test_a_change_to_the_module_of_a_captured_kernel_invalidates_the_code(tmp_path, monkeypatch):
    """So it is with a family or an estimator from outside the package, which no entry imports."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def compile_caller(amount):
        cache._scan_module.cache_clear()
        (tmp_path / "plugin.py").write_text(f"def add(x):\n    return x + {amount}\n")
        spec = spec_from_file_location("plugin", tmp_path / "plugin.py")
        spec.loader.exec_module(module := module_from_spec(spec))
        add = inline_kernel(module.add)
        return compile_entry(lambda x: add(x))

    assert not is_cache_hit(compile_caller(1), 11)
    assert not is_cache_hit(compile_caller(2), 12)
    assert is_cache_hit(compile_caller(1), 11)
