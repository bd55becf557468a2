"""Atomic file writes: if a write fails, the existing files are left unchanged."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sysid2c.common.errors import ModelError
from sysid2c.common.temporary import TEMPORARY_FILE_PREFIX

_WINDOWS_LOCK_ERRORS = (5, 32)  # access denied, sharing violation
_FILE_IN_PATH = "part of its path is a file"


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write `contents`, a mapping from path to data, so that all files are replaced or none is.

    Each file is first written in full to a temporary file in its target directory. Raises
    ModelError on failure.
    """
    temporary_paths: dict[Path, Path] = {}
    with ExitStack() as cleanup:
        for path, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            with _translate_os_errors(path):
                _check_not_directory(path)
                if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
                    path.write_bytes(data)
                    continue
                target = Path(os.path.realpath(path))
                cleanup.enter_context(ensure_directory(target.parent))
                temporary_paths[target] = cleanup.enter_context(_reserve_temporary_path(target))
                _write_temporary_file(temporary_paths[target], data, target)
        _replace_targets(temporary_paths)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Check that a file could be written, without creating anything.

    Parameters
    ----------
    path : str or os.PathLike
        The file to be written. Its parent directories need not exist.

    Raises
    ------
    ModelError
        If `path` is a directory, or its nearest existing ancestor is not a writable directory.
    """
    with _translate_os_errors(path := Path(path)):
        _check_not_directory(path)
        if path.exists() and not path.is_file():  # a pipe or a device is written in place
            return
        ancestor = next(filter(Path.exists, Path(os.path.realpath(path)).parents))
    if not ancestor.is_dir():
        raise ModelError(f"Cannot write {path}: {_FILE_IN_PATH}.")
    if not os.access(ancestor, os.W_OK):
        raise ModelError(f"Cannot write {path}: the directory {ancestor} is not writable.")


def _check_not_directory(path: Path) -> None:
    if path.is_dir():
        raise ModelError(f"Cannot write {path}: it is a directory. Give a file name.")


@contextmanager
def ensure_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents, and remove the new ones if the `with` block raises."""
    with _translate_os_errors(directory):
        missing_directories = [
            path for path in (directory, *directory.parents) if not path.exists()
        ]
    try:
        with _translate_os_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in missing_directories:
            with suppress(OSError):
                path.rmdir()
        raise


def _write_temporary_file(temporary_path: Path, data: bytes, target: Path) -> None:
    """Write `data` to `temporary_path`, flush it to disk, and copy the permissions of `target`."""
    with temporary_path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # some file systems report a full disk only here
    with suppress(OSError):  # `target` is new, or the file system has no permissions
        shutil.copymode(target, temporary_path)


def _replace_targets(temporary_paths: Mapping[Path, Path]) -> None:
    """Rename each of `temporary_paths` to its key, and roll all renames back if one fails."""
    with ExitStack() as cleanup, ExitStack() as rollback:
        for target, temporary_path in temporary_paths.items():
            with _translate_os_errors(target):
                if len(temporary_paths) > 1 and target.exists():
                    backup = cleanup.enter_context(_reserve_temporary_path(target))
                    shutil.copy2(target, backup)
                    rollback.callback(_restore_backup, backup, target)
                elif len(temporary_paths) > 1:
                    rollback.callback(_remove_file, target)
                temporary_path.replace(target)
        rollback.pop_all()


@contextmanager
def _reserve_temporary_path(target: Path) -> Iterator[Path]:
    """Yield an unused path in the directory of `target`, and delete its file on exit."""
    path = target.with_name(TEMPORARY_FILE_PREFIX + secrets.token_hex(8))
    try:
        yield path
    finally:
        _remove_file(path)


def _restore_backup(backup: Path, target: Path) -> None:
    with suppress(OSError):  # `target` may be the file whose replacement failed
        backup.replace(target)


def _remove_file(path: Path) -> None:
    with suppress(OSError):  # a read-only file system raises even if `path` is missing
        path.unlink()


@contextmanager
def _translate_os_errors(path: Path) -> Iterator[None]:
    """Convert an OSError in the `with` block to a ModelError that names `path` and the cause."""
    try:
        yield
    except OSError as error:
        cause = _FILE_IN_PATH if isinstance(error, FileExistsError) else None
        if getattr(error, "winerror", None) in _WINDOWS_LOCK_ERRORS:
            cause = "it is read-only, or open in another program"
        raise ModelError(f"Cannot write {path}: {cause or error.strerror}.") from error
