"""Stamps: the machine-readable lines that sysid2c adds to the files that it generates.

A stamp is a comment line, `sysid2c:TAG KEY=VALUE ...`. There are two tags:

- `file` ends every generated file but NAME.json. Its `checksum` covers the rest of the file, so a
  mismatch shows a hand edit. In JSON, which has no comments, it is the first member of the object.
- `emit` precedes that in NAME.h. It records the `model` checksum of NAME.json, and the options
  `optimize`, `selftest`, `tracer` and `packages`.

Releases up to model format 4 wrote the two checksums in another syntax, which is still read.
"""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sysid2c.common.errors import ModelError
from sysid2c.emit.options import EmitOptions
from sysid2c.emit.tracer import get_tracer_filename

_COMMENT_SYNTAX = {
    **dict.fromkeys((".c", ".h", ".ino"), "/* {} */"),
    ".json": '  "$comment": "{}",',
}
_DEFAULT_COMMENT_SYNTAX = "# {}"
_STAMP_PATTERN = r'(?m)^(?:/\* |# |\s*"\$comment": ")sysid2c:{tag}((?: \w+=[\w,]*)+)'

_LEGACY_FILE_STAMP = "sysid2c checksum {}: tells a hand edit from generated text"
_LEGACY_FILE_PATTERN = re.compile(_LEGACY_FILE_STAMP.format("[0-9a-f]{16}"))
_LEGACY_MODEL_PATTERN = re.compile(r"(?m)^/\* From \w+\.json, checksum ([0-9a-f]{16}) \*/$")
# Those releases recorded no options, but used this macro only when optimizing for speed.
_LEGACY_SPEED_MACRO = re.compile(r"\bSYSID2C_(?:FLOAT|FIXED)_HOT\b")


def read_generated_text(path: Path) -> str:
    """Return the text of `path` with LF line endings, since Git may check it out with CRLF."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error


def add_file_stamp(filename: str, text: str) -> str:
    """Return `text` with its `file` stamp, in the comment syntax that `filename` needs."""
    return _insert_comment(filename, text, _format_file_stamp(text))


def add_emit_stamp(header_text: str, model_text: str, options: EmitOptions) -> str:
    """Return the text of NAME.h with the `emit` stamp of `options` and of NAME.json's text."""
    fields = {
        "model": _compute_checksum(model_text),
        "optimize": options.optimize,
        "selftest": int(options.selftest),
        "tracer": int(options.tracer),
        "packages": ",".join(options.packages),
    }
    return _insert_comment("model.h", header_text, _format_stamp("emit", fields))


def has_file_stamp(path: Path) -> bool:
    """Return whether sysid2c generated the file `path`, even if it has been edited since."""
    text = read_generated_text(path)
    return bool(_parse_stamp(text, "file") or _LEGACY_FILE_PATTERN.search(text))


def is_unmodified(path: Path) -> bool:
    """Return whether `path` is a generated file whose content matches its `file` stamp."""
    try:
        text = path.read_text(encoding="utf-8") if path.is_file() else ""
    except OSError, ValueError:
        return False
    lines = [f"{line}\n" for line in text.split("\n")[:-1]]
    if len(lines) < 2:
        return False
    del lines[1 if path.suffix == ".json" else -1]
    body = "".join(lines)
    stamps = _format_file_stamp(body), _LEGACY_FILE_STAMP.format(_compute_checksum(body))
    return any(_insert_comment(path.name, body, stamp) == text for stamp in stamps)


def remove_stamps(text: str) -> str:
    """Return `text` without the lines that hold a stamp in the current syntax."""
    return re.sub(_STAMP_PATTERN.format(tag=r"\w+") + r".*\n", "", text)


def parse_model_checksum(header_text: str) -> str | None:
    """Return the checksum of the NAME.json that a NAME.h was generated from, if it has one."""
    if fields := _parse_stamp(header_text, "emit"):
        return fields.get("model")
    legacy_checksums: list[str] = _LEGACY_MODEL_PATTERN.findall(header_text)
    return legacy_checksums[-1] if legacy_checksums else None


def matches_header(model_file: Path) -> bool:
    """Return whether `model_file` has the checksum that the NAME.h beside it records."""
    header = model_file.with_suffix(".h")
    try:
        recorded_checksum = header.is_file() and parse_model_checksum(read_generated_text(header))
        return recorded_checksum == _compute_checksum(read_generated_text(model_file))
    except ModelError:
        return False


def read_emit_options(source: Path) -> EmitOptions | None:
    """Return the options that the NAME.c `source` was emitted with, or None if not recorded."""
    header = source.with_suffix(".h")
    header_text = read_generated_text(header) if header.is_file() else ""
    if fields := _parse_stamp(header_text, "emit"):
        with suppress(KeyError, ModelError):  # a damaged stamp is reported as a hand edit
            return EmitOptions(
                optimize=fields["optimize"],
                selftest=fields["selftest"] == "1",
                packages=tuple(filter(None, fields["packages"].split(","))),
                tracer=fields["tracer"] == "1",
            )
    if _LEGACY_MODEL_PATTERN.search(header_text) and source.is_file():
        return EmitOptions(
            optimize="speed" if _LEGACY_SPEED_MACRO.search(read_generated_text(source)) else "size",
            selftest=f"#define {source.stem.upper()}_HAS_SELFTEST" in header_text,
            tracer=source.with_name(get_tracer_filename(source.stem)).is_file(),
        )
    return None


def _compute_checksum(text: str) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _format_file_stamp(text: str) -> str:
    return _format_stamp("file", {"checksum": _compute_checksum(text)})


def _format_stamp(tag: str, fields: Mapping[str, object]) -> str:
    return " ".join([f"sysid2c:{tag}", *(f"{key}={value}" for key, value in fields.items())])


def _parse_stamp(text: str, tag: str) -> dict[str, str]:
    """Return the fields of the last stamp with `tag`, since a column name may imitate one."""
    matches: list[str] = re.findall(_STAMP_PATTERN.format(tag=tag), text)
    return dict(field.split("=") for field in matches[-1].split()) if matches else {}


def _insert_comment(filename: str, text: str, comment: str) -> str:
    """Return `text` with `comment` as its last line, or as the first member of a JSON object."""
    suffix = Path(filename).suffix
    line = _COMMENT_SYNTAX.get(suffix, _DEFAULT_COMMENT_SYNTAX).format(comment) + "\n"
    return text.replace("{\n", "{\n" + line, 1) if suffix == ".json" else text + line
