"""Compiled templates, cached between runs: compiling them takes a third of a second."""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from sysid2c.common.cache_directory import (
    CACHE_SUFFIX,
    create_cache_directory,
    evict_least_recently_used,
    get_cache_directory,
)


def create_template_cache(name: str, *modules: str) -> jinja2.BytecodeCache:
    """Return the bytecode cache of the Jinja environment `name`, in the cache directory.

    Jinja checks only a template's path and text, but compiles settings and filters into it.
    `modules` are the source files that define those, and a change to one invalidates the cache.
    """
    sources = [Path(module).read_bytes() for module in modules]
    digest = hashlib.sha256(b"".join([*sources, jinja2.__version__.encode()])).hexdigest()[:12]
    return _TolerantCache(str(get_cache_directory()), f"template-{name}-{digest}-%s{CACHE_SUFFIX}")


class _TolerantCache(jinja2.FileSystemBytecodeCache):
    """A cache that treats a file that cannot be read or written as a miss."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # a truncated file is a miss
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # a full or read-only disk costs only time
            create_cache_directory(Path(self.directory))
            super().dump_bytecode(bucket)
            evict_least_recently_used(Path(self.directory))
