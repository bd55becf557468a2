"""Write and remove report files, leaving any file that is not an unedited report."""

import hashlib
from pathlib import Path

from sysid2c.common.atomic_write import write_files
from sysid2c.common.errors import ModelError

_CHECKSUM_PREFIX = b"<!-- sysid2c report, checksum "


def write_report_file(path: Path, html: str) -> None:
    """Write `html` and its checksum to `path`. Raise ModelError if a user's file is there."""
    if path.is_file() and not _is_replaceable(path):
        raise ModelError(
            f"{path} was edited by hand, or is not a report from sysid2c, so it was not "
            "overwritten. Move it, or choose another name."
        )
    write_files({path: _append_checksum(html.encode()).decode()})


def remove_report_file(path: Path) -> None:
    """Delete `path` if it is empty or an unedited report."""
    if path.is_file() and _is_replaceable(path):
        path.unlink()


def _append_checksum(html: bytes) -> bytes:
    """Return `html` followed by a comment with its hash, by which a later edit is detected."""
    return html + _CHECKSUM_PREFIX + hashlib.sha256(html).hexdigest()[:16].encode() + b" -->\n"


def _is_replaceable(path: Path) -> bool:
    """Return whether the file `path` is empty or a report whose checksum matches."""
    try:
        content = path.read_bytes().replace(b"\r\n", b"\n")  # Git may have converted line endings
    except OSError as error:
        raise ModelError(f"Cannot tell whether {path} is a report: {error.strerror}.") from error
    return not content or content == _append_checksum(content.rpartition(_CHECKSUM_PREFIX)[0])
