"""Write a model's report, and verify its C for that report."""

from collections.abc import Sequence
from pathlib import Path

from sysid2c.api.firmware import Verdicts, emit_c, verify_c
from sysid2c.api.model import Model, load
from sysid2c.api.replaying import replay_logs
from sysid2c.api.types import FilePath
from sysid2c.common.temporary import create_temporary_directory
from sysid2c.logs.sources import LogData
from sysid2c.report.file import write_report_file
from sysid2c.report.page import render_report
from sysid2c.verify.verdict import Verdict


def write_report(
    model: Model | FilePath,
    data: LogData | None,
    to: FilePath,
    *,
    verdicts: Sequence[Verdict] = (),
) -> None:
    """Write a model's report as one self-contained HTML file.

    Parameters
    ----------
    model : Model or path
        The model, or its model file.
    data : log, list of logs or None
        The logs to run the model on. With None, the sections that need a log are omitted.
    to : path
        The file to write. An unedited earlier report is replaced, and no other file.
    verdicts : sequence of Verdict, default ()
        The results of `verify_c` or `verify_model`. With none, the report says "Not checked".

    Raises
    ------
    LogError
        If a log cannot be read, or lacks a signal that the model uses.
    ModelError
        If `to` exists and is not an unedited report.
    """
    spec = (model if isinstance(model, Model) else load(model)).spec
    replay = None if data is None else replay_logs(spec, data)
    write_report_file(Path(to), render_report(spec, replay, verdicts))


def verify_model(
    model: Model | FilePath,
    data: LogData | None = None,
    *,
    targets: str | Sequence[str] = "host",
    cc: str | None = None,
    cflags: str | None = None,
) -> Verdicts:
    """Compare a model's C with its Python reference, bit for bit, emitting the C if necessary.

    Parameters
    ----------
    model : Model or path
        The model, or its model file. If a C file is beside the model file, that C is verified.
        Otherwise the C is emitted into a temporary directory.
    data : log or list of logs, optional
        Logs to run in addition to the synthetic test vectors.
    targets : str or sequence of str, default "host"
        Where to run the C, as for `verify_c`.
    cc : str, optional
        The C compiler, as for `verify_c`.
    cflags : str, optional
        The compiler flags, as for `verify_c`.

    Returns
    -------
    Verdicts
        A `Verdict` for each target. It is true only if no bit differs on any of them.

    Raises
    ------
    CheckError
        If the check cannot run, as when there is no compiler.
    """
    if not isinstance(model, Model) and Path(model).with_suffix(".c").is_file():
        return verify_c(model, data, targets=targets, cc=cc, cflags=cflags)
    with create_temporary_directory() as temporary_directory:
        source = emit_c(model, temporary_directory, "model")
        return verify_c(source, data, targets=targets, cc=cc, cflags=cflags)
