"""The directory of compiled kernels and templates, and the limit on its size."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

CACHE_SUFFIX = ".compiled"
MAX_CACHE_BYTES = 200_000_000


def get_cache_directory() -> Path:
    """Return the `sysid2c` subdirectory of NUMBA_CACHE_DIR, or else the user's cache directory."""
    if override := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(override, "sysid2c")
    return platformdirs.user_cache_path("sysid2c", appauthor=False)


def create_cache_directory(directory: Path) -> None:
    """Create `directory` with owner-only permissions, because its files are loaded as code."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)


def mark_as_used(path: Path) -> None:
    """Update the modification time of the file `path`, so that it is evicted last."""
    with suppress(OSError):
        os.utime(path)


def evict_least_recently_used(directory: Path) -> None:
    """Delete cached files in `directory` until at most MAX_CACHE_BYTES remain."""
    with suppress(OSError):  # another process is evicting, and has deleted one of these
        files = {path: path.stat() for path in directory.glob(f"*{CACHE_SUFFIX}")}
        total_bytes = 0
        for path in sorted(files, key=lambda path: files[path].st_mtime, reverse=True):
            total_bytes += files[path].st_size
            if total_bytes > MAX_CACHE_BYTES:
                path.unlink()
