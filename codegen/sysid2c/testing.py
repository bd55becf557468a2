"""Assertions for a firmware project's own test suite."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from sysid2c.api.firmware import stale_c, verify_c
from sysid2c.api.model import Model
from sysid2c.api.types import FilePath
from sysid2c.common.errors import CheckError, ModelError
from sysid2c.logs.errors import LogError
from sysid2c.logs.sources import LogData
from sysid2c.verify.verification import find_model_files

__all__ = ["assert_equivalent"]


def assert_equivalent(
    path: FilePath,
    data: LogData | None = None,
    *,
    model: Model | FilePath | None = None,
    targets: str | Sequence[str] = "host",
    cc: str | None = None,
    cflags: str | None = None,
    trace: FilePath | Iterable[FilePath] | None = None,
) -> None:
    """Assert that generated C is up to date, and matches the Python reference bit for bit.

    Parameters
    ----------
    path : str or path-like
        A directory of generated C, or one `NAME.c`.
    data : LogData, optional
        Logs to run in addition to the synthetic test vectors.
    model : Model or str or path-like, optional
        The model that the C must have been generated from. The default is the `NAME.json` beside
        the C.
    targets, cc, cflags, trace : optional
        As for `verify_c`, except that the C is compiled even if only `trace` is given.

    Raises
    ------
    AssertionError
        If a file is stale, a bit differs, or the check cannot run.

    Examples
    --------
    >>> from sysid2c.testing import assert_equivalent
    >>> source = sysid2c.emit_c(sysid2c.from_coefficients({"u[k]": 2.0}), "firmware/gain")
    >>> assert_equivalent("firmware/gain")
    """
    __tracebackhide__ = True  # so that pytest's traceback ends at the caller
    failures: list[str] = []
    try:
        for model_file in find_model_files(Path(path)):
            expected_model = model_file if model is None else model
            failures += map(str, stale_c(expected_model, model_file.parent, model_file.stem))
        if failures:
            failures.append("Run sysid2c emit again, and commit the result.")
        verdicts = verify_c(
            path, data, targets=targets or "host", cc=cc, cflags=cflags, trace=trace
        )
        failures += (str(verdict) for verdict in verdicts if not verdict)
    except (CheckError, LogError, ModelError) as error:
        failures.append(f"NOT CHECKED: {error}")
    if failures:
        raise AssertionError("\n".join(failures))
