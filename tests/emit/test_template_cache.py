"""The cache of compiled templates saves time, and must not change the generated C."""

import errno
import os

import pytest
from jinja2.bccache import Bucket

import sysid2c
from support.plants import simulate_known_model
from sysid2c.emit import rendering


@pytest.fixture
def emit_source(tmp_path, monkeypatch):
    """Return a function that emits a model's C as a new process would."""
    precisions = ("float32", "float64")  # fitted expected, so that no kernel is cached in tmp_path
    models = {
        name: sysid2c.fit(simulate_known_model(0), taps=3, precision=name) for name in precisions
    }
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def emit(precision):
        rendering._create_environment.cache_clear()
        return sysid2c.emit_c(models[precision], tmp_path / precision, "m").read_text()

    yield emit
    rendering._create_environment.cache_clear()


def test_cached_templates_give_the_same_c_and_precisions_do_not_share_them(emit_source, tmp_path):
    expected = [emit_source("float32"), emit_source("float64")]
    assert [emit_source("float32"), emit_source("float64")] == expected
    assert {path.name.split("-")[1] for path in tmp_path.rglob("template-*")} == {
        "float32",
        "float64",
    }


@pytest.mark.parametrize("size", [0, 15, 30, 200])
def test_truncated_cache_files_are_rebuilt(size, emit_source, tmp_path):
    expected = emit_source("float32")
    for path in tmp_path.rglob("template-*"):
        os.truncate(path, size)
    assert emit_source("float32") == expected
    assert all(path.stat().st_size > size for path in tmp_path.rglob("template-*"))


def test_a_cache_that_cannot_be_written_is_skipped(emit_source, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Bucket, "write_bytecode", raise_disk_full)
    assert "m_update" in emit_source("float32")
    assert not list(tmp_path.rglob("template-*"))
