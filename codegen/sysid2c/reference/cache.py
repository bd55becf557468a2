"""A cache of compiled kernels that survives concurrent runs, a full disk and an upgrade.

Numba's own cache writes into the package, misses edits to a called function, and numbers its files
in an index with no lock. Here a file is named by a digest of all that determines its contents.

This is the only module that uses Numba's private classes. pyproject.toml limits Numba's version
for that reason.
"""

import hashlib
import logging
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserWideCacheLocator
from numba.core.serialize import dumps

from sysid2c.common.atomic_write import write_files
from sysid2c.common.cache_directory import (
    CACHE_SUFFIX,
    create_cache_directory,
    evict_least_recently_used,
    get_cache_directory,
    mark_as_used,
)
from sysid2c.common.errors import ModelError

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_IMPORT = re.compile(r"from sysid2c([\w.]*) import (\([^)]*\)|.*)")


def enable_disk_cache(dispatcher: Any) -> Any:
    """Give a Numba `dispatcher` this cache, in place of `cache=True`, and return it."""
    if hasattr(dispatcher, "py_func"):  # not under NUMBA_DISABLE_JIT
        try:
            dispatcher._cache = _Cache(dispatcher.py_func)
        except RuntimeError:  # the cache directory is not writable
            _warn_not_cached()
    return dispatcher


def make_name_unique[F: Callable[..., Any]](function: F) -> F:
    """Add a digest of the captured values to the name of `function`, if it is a closure.

    Numba derives a symbol from the name and a per-process counter. Two closures of one function
    that were cached by different processes could otherwise be linked to each other's code.
    """
    if captured := _get_captured_values(function):
        digest = hashlib.sha256(repr([*map(_identify_value, captured)]).encode()).hexdigest()
        function.__qualname__ += f"_{digest[:12]}"
    return function


def _get_captured_values(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]


def _identify_value(value: Any) -> str:
    """Return a text that identifies a captured `value`, and is the same in every process."""
    if isinstance(value, FunctionType):
        return f"{value.__module__}.{value.__qualname__}"
    return value.__name__ if isinstance(value, ModuleType) else repr(value)


def _list_source_files(value: Any) -> list[Path]:
    """Return the files that define `value` and what it captures, if those are code.

    A module outside this package is not scanned for imports, so its whole directory counts.
    """
    if isinstance(value, ModuleType):
        return [Path(str(value.__file__))]
    if not isinstance(value, FunctionType):
        return []
    captured = [path for inner in _get_captured_values(value) for path in _list_source_files(inner)]
    path = Path(value.__code__.co_filename)
    siblings = () if path.is_relative_to(_PACKAGE_DIRECTORY) else path.parent.glob("*.py")
    return [path, *siblings, *captured]


class _Locator(UserWideCacheLocator):
    def get_cache_path(self) -> str:
        return str(get_cache_directory())

    def ensure_cache_path(self) -> None:
        create_cache_directory(get_cache_directory())


class _CacheImpl(CompileResultCacheImpl):
    _locator_classes = (_Locator,)  # type: ignore[assignment]


class _Cache(FunctionCache):
    _impl_class = _CacheImpl

    def __init__(self, function: Any) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._cache_file: Any = _CacheFiles(self._impl, _hash_sources(function))

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # The function's name identifies a closure's values. Numba's own key would pickle them.
        return sig, codegen.magic_tuple(), self._py_func.__qualname__

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        except OSError, ModelError:
            _warn_not_cached()


class _CacheFiles:
    def __init__(self, implementation: Any, source_digest: str) -> None:
        self._directory = Path(implementation.locator.get_cache_path())
        self._function_name = implementation.filename_base
        libraries = numba.__version__, llvmlite.__version__, np.__version__
        self._versions = libraries, source_digest

    def load(self, key: Any) -> Any:
        """Return the code for `key`, or None if its file is missing or truncated."""
        mark_as_used(path := self._get_path(key))
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads(path.read_bytes())
        return None

    def save(self, key: Any, code: Any) -> None:
        write_files({self._get_path(key): dumps(code)})  # type: ignore[no-untyped-call]
        evict_least_recently_used(self._directory)

    def _get_path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((self._versions, key)).encode()).hexdigest()[:20]
        return self._directory / f"{self._function_name}.{digest}{CACHE_SUFFIX}"


def _hash_sources(function: Any) -> str:
    """Return a digest of the files of `function`, and of the modules of ours that they import.

    Numba compiles called functions and global constants into a kernel. A digest of the whole
    package would recompile every kernel after any edit.
    """
    digests: dict[Path, str] = {}
    pending = list(filter(Path.is_file, _list_source_files(function)))
    while pending:
        if (path := pending.pop()) not in digests:
            digests[path], imports = _scan_module(path)
            pending += imports
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@cache
def _scan_module(path: Path) -> tuple[str, list[Path]]:
    """Return the digest of a module's text, and the modules of this package that it imports."""
    source, candidates = path.read_bytes(), []
    for module, names in _IMPORT.findall(source.decode()):
        parent = _PACKAGE_DIRECTORY.joinpath(*module.split("."))
        if parent.is_dir():
            candidates += [parent / f"{name}.py" for name in re.findall(r"\w+", names)]
        else:
            candidates.append(parent.with_suffix(".py"))
    return hashlib.sha256(source).hexdigest(), list(filter(Path.is_file, candidates))


@cache
def _warn_not_cached() -> None:
    logging.getLogger("sysid2c").warning(
        "Compiled code cannot be saved in %s, so each run compiles it again. Set NUMBA_CACHE_DIR "
        "to a writable directory with free space.",
        get_cache_directory(),
    )
