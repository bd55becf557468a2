"""Names of temporary files, by which the supervisor cleans up after a killed process."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

TEMPORARY_FILE_PREFIX = ".sysid2c-"  # of a file being written in its target directory


def create_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Return a context manager for a temporary directory whose name contains the process ID."""
    return tempfile.TemporaryDirectory(prefix=_get_prefix(os.getpid()), ignore_cleanup_errors=True)


def remove_temporary_directories(pid: int) -> None:
    """Remove the temporary directories that the process `pid` created."""
    with suppress(OSError):  # there is no usable temporary directory
        for directory in Path(tempfile.gettempdir()).glob(f"{_get_prefix(pid)}*"):
            shutil.rmtree(directory, ignore_errors=True)


def _get_prefix(pid: int) -> str:
    return f"sysid2c-{pid}-"
