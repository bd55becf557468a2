"""The entry points of verification: build a model's C for a target, and compare or measure it."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from sysid2c.common.errors import CheckError, ModelError, check_choice
from sysid2c.common.tasks import track_task
from sysid2c.common.temporary import create_temporary_directory
from sysid2c.emit.options import EmitOptions
from sysid2c.emit.output_directory import write_model_files
from sysid2c.emit.stamps import has_file_stamp, matches_header, read_emit_options
from sysid2c.emit.text import sanitize_model_name
from sysid2c.model.plan import Plan
from sysid2c.reference.test_vectors import TestVector
from sysid2c.verify.chips import CHIPS
from sysid2c.verify.comparison import compare_with_reference
from sysid2c.verify.compilers import find_host_compiler, split_arguments
from sysid2c.verify.decimator import generate_decimator_vectors
from sysid2c.verify.harness import HarnessLayout, render_harness
from sysid2c.verify.host import open_host_device
from sysid2c.verify.test_vectors import generate_test_vectors
from sysid2c.verify.verdict import Verdict

# These need the optional dependencies of the extra `chips`.
lazy from sysid2c.verify.chip_costs import EmulatedModel
lazy from sysid2c.verify.toolchain import Toolchain

TARGETS = ("host", *CHIPS)


def targets_named(names: str | Iterable[str]) -> list[str]:
    """Validate the names of verification targets.

    Parameters
    ----------
    names : str or iterable of str
        ``"host"`` or the name of a chip, such as ``"cortex-m4"``, in any case.

    Returns
    -------
    list of str
        The names in lower case, without duplicates; ``["host"]`` if there are none.

    Raises
    ------
    ModelError
        If a name is not that of a target.
    """
    targets = [name.lower() for name in ([names] if isinstance(names, str) else names)]
    for target in targets:
        check_choice("The target", target, TARGETS)
    return list(dict.fromkeys(targets)) or ["host"]


def find_model_files(path: Path) -> list[Path]:
    """Return each NAME.json that has C beside it in the directory `path`, or that of a NAME.c.

    Raise ModelError if there is none, or if a model lacks one of its three files.
    """
    if not path.exists():
        raise ModelError(f"{path} does not exist. Give the directory that build or emit wrote.")
    candidates = sorted(path.glob("*.json")) if path.is_dir() else [path.with_suffix(".json")]
    model_files = [
        file
        for file in candidates
        if file.with_suffix(".c").exists() or file.with_suffix(".h").exists()
    ]
    for source in sorted(path.glob("*.c")):
        if (
            source.with_suffix(".json") not in model_files
            and source.with_suffix(".h").exists()
            and has_file_stamp(source)
        ):
            raise ModelError(f"{source} cannot be checked without {source.stem}.json beside it.")
    if not model_files:
        raise ModelError(f"{path} has no NAME.json with its NAME.c. Run sysid2c emit first.")
    for file in model_files:
        if sanitize_model_name(file.stem) != file.stem:
            raise ModelError(f"{file} was renamed. Emit it again under the name that you want.")
        for required_file in (file.with_suffix(".c"), file.with_suffix(".h")):
            if not required_file.is_file():
                raise ModelError(f"{required_file} is missing. Run sysid2c emit again.")
    return model_files


def verify_source(
    plan: Plan,
    source: Path,
    log_vectors: Iterable[TestVector],
    target: str,
    cc: str | None,
    cflags: str | None,
) -> Verdict:
    """Compile the NAME.c `source` as it is for `target`, and compare it with the reference.

    The comparison runs `log_vectors`, then the synthetic test vectors. If `cflags` is None, the
    optimization level follows the option that `source` was emitted with.
    """
    source = source.resolve()
    name, costs = source.stem, None
    flags = _select_flags(read_emit_options(source) or EmitOptions(), cflags)
    vectors = chain(log_vectors, generate_test_vectors(plan), generate_decimator_vectors(plan.spec))
    with track_task(f"Checking {name} on {target}"), _write_harness(plan, name) as harness:
        if target == "host":
            compiler, host_flags = find_host_compiler(cc), [*flags, "-iquote", str(source.parent)]
            with open_host_device(
                HarnessLayout(plan), [source, harness], compiler, host_flags, harness.parent
            ) as device:
                version = compiler.get_version()
                sample_count, difference = compare_with_reference(plan, device, vectors)
        else:
            with _require_chips_extra():
                toolchain = Toolchain(CHIPS[target], cc, flags, harness.parent)
                model, version = EmulatedModel(plan, source, harness, toolchain), toolchain.version
            sample_count, difference = compare_with_reference(plan, model.device, vectors)
            costs = None if difference else model.measure_costs()
    # The fingerprint does not cover tuning, so C from other settings differs only in its results.
    if difference and not matches_header(source.with_suffix(".json")):
        hint = f"{name}.json has changed since {name}.c was generated from it. Run emit again"
        difference = replace(difference, hint=hint)
    return Verdict(name, target, version, shlex.join(flags), sample_count, difference, costs)


def check_toolchain(target: str, cc: str | None, cflags: str | None) -> None:
    """Raise CheckError unless the compiler `cc` for the chip `target` runs, and `cflags` parse."""
    with _require_chips_extra():
        Toolchain(CHIPS[target], cc, _select_flags(EmitOptions(), cflags), Path())


def measure_flash_and_cycles(
    plan: Plan, target: str, options: EmitOptions, cc: str | None, cflags: str | None
) -> tuple[int, int]:
    """Return the `flash_bytes` and `cycles` of `verify_source` on a chip, without verifying."""
    with _write_harness(plan, "model") as harness, _require_chips_extra():
        source = write_model_files(plan.spec, harness.parent / "model", None, options, force=False)
        toolchain = Toolchain(CHIPS[target], cc, _select_flags(options, cflags), harness.parent)
        model = EmulatedModel(plan, source, harness, toolchain)
        cycles = max(call.cycles for call in model.profile_nominal_calls().calls)
        return model.measure_flash(), cycles


def _select_flags(options: EmitOptions, cflags: str | None) -> tuple[str, ...]:
    """Return the words of `cflags`, or else the optimization level that suits `options`."""
    if cflags is not None:
        return split_arguments(cflags, "the flags")
    return ("-Os" if options.optimize == "size" else "-O2",)


@contextmanager
def _write_harness(plan: Plan, name: str) -> Iterator[Path]:
    """Yield the path of the harness, in a temporary directory that the build also uses."""
    try:
        with create_temporary_directory() as build_directory:
            harness = Path(build_directory, "sysid2c_harness.c")
            harness.write_text(render_harness(plan, name), encoding="utf-8")
            yield harness
    except OSError as error:
        raise CheckError(f"Cannot build the check in a temporary directory: {error}.") from error


@contextmanager
def _require_chips_extra() -> Iterator[None]:
    """Convert an ImportError in this block to a CheckError that says what to install."""
    try:
        yield
    except ImportError as error:
        raise CheckError(
            f"Checking on a chip needs {error.name}. Install sysid2c with its extra: "
            'pip install ".[chips]"'
        ) from error
