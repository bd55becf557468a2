"""Setuptools' build backend, with `codegen` added to `sys.path` in an editable install.

`templates` and `runtime_c` lie outside `codegen`, so setuptools installs an import hook, which
Python asks last. Any directory `site-packages/sysid2c` that an uninstall has left behind would be
imported before it, as an empty namespace package. A package on `sys.path` takes precedence.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403 (the other hooks are unchanged)
from wheel.wheelfile import WheelFile


def build_editable(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """The hook of PEP 660, which defines the parameters. Returns the wheel's file name."""
    with TemporaryDirectory() as scratch:
        name = build_meta.build_editable(scratch, config_settings, metadata_directory)
        with (
            WheelFile(Path(scratch, name)) as original,
            WheelFile(Path(wheel_directory, name), "w") as extended,
        ):
            for member in original.infolist():
                if member.filename != original.record_path:  # it is written anew on closing
                    extended.writestr(member, original.read(member))
            extended.writestr("sysid2c_source.pth", f"{Path('codegen').resolve()}\n")
    return name
