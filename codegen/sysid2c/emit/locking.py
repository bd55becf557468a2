"""Mutual exclusion on an output directory, so that concurrent runs cannot mix their files."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import gettempdir
from zlib import crc32

lazy import filelock

_locked_directories: ContextVar[tuple[str, ...]] = ContextVar("locked_directories", default=())


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory` for this block, waiting for any other holder.

    The lock is reentrant within a thread, and is released when its process ends. It creates no
    file in `directory`, which may be read-only.
    """
    real_path, outer_locks = os.path.realpath(directory), _locked_directories.get()
    with ExitStack() as stack:
        if real_path not in outer_locks:
            stack.enter_context(_locked_directories.set((*outer_locks, real_path)))
            # A network file system may have no locks. Other errors are reported by the write.
            with suppress(OSError):
                _acquire_lock(real_path, stack)
        yield


def _acquire_lock(directory: str, stack: ExitStack) -> None:
    """Lock `directory` until `stack` is closed."""
    if sys.platform == "win32":  # which can lock only files
        path_hash = crc32(os.fsencode(os.path.normcase(directory)))
        stack.enter_context(filelock.FileLock(Path(gettempdir(), f"sysid2c-{path_hash:08x}.lock")))
    else:
        # Unlike a lock file, the directory itself is the same for every user and every TMPDIR.
        descriptor = os.open(directory, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        filelock.lock_descriptor(descriptor)
