"""The peers of chip_speed.py: each is built with every set of flags, and keeps its best figures."""

import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from sysid2c.verify.chips import CHIPS
from sysid2c.verify.emulator import Emulator
from sysid2c.verify.profiler import Profiler
from sysid2c.verify.toolchain import Toolchain

GCC = "arm-none-eabi-gcc"
DRIVERS = Path(__file__).with_name("chip")
BUILDS = [
    [level, *unroll, *loops]
    for level, unroll, loops in product(
        ("-O2", "-O3", "-Os", "-Ofast"),
        ([], ["-DARM_MATH_LOOPUNROLL"]),
        ([], ["-funroll-loops"]),
    )
]
_TYPES = {
    "f32": ("float32_t", "0.01f"),
    "q15": ("q15_t", "300, BLOCK, 0"),
    "q31": ("q31_t", "20000000, BLOCK, 0"),
}


class Figures(NamedTuple):
    instructions: float
    cycles: float
    ram: int = 0
    code: int = 0


def fetch_cmsis(directory: Path) -> Path:
    """Download Arm's source package from PyPI into `directory`, and return its root."""
    download = ["download", "-q", "--no-binary", "cmsisdsp", "--no-deps", "cmsisdsp==1.10.3"]
    subprocess.run([sys.executable, "-m", "pip", *download, "-d", directory], check=True)
    with tarfile.open(next(directory.glob("*.tar.gz"))) as archive:
        archive.extractall(directory, filter="data")
    return directory / "cmsisdsp-1.10.3"


def build_emulator(
    chip: str, flags: Sequence[str], sources: Sequence[Path], entry_points: Sequence[str]
) -> Emulator:
    """Return an emulator of `chip` with the functions `entry_points` and all that they call."""
    with tempfile.TemporaryDirectory() as build_directory:
        toolchain = Toolchain(CHIPS[chip], GCC, ["-fhosted", *flags], Path(build_directory))
        objects = [toolchain.compile(source) for source in sources]
        machine_flags = CHIPS[chip].flags.split()
        objects.append(
            Path(toolchain.compiler.run([*machine_flags, "-print-file-name=libc.a"]).strip())
        )
        return Emulator(CHIPS[chip], toolchain.link(objects, entry_points))


def profile_calls(emulator: Emulator, function: str) -> Profiler:
    """Profile each call of `function` that the driver's `run` makes."""
    with Profiler(emulator, [function]).enable() as profiler:
        emulator.call("run")
    return profiler


def measure_last_call(
    chip: str, flags: Sequence[str], sources: Sequence[Path], function: str
) -> Figures:
    """Return the figures of the last call of `function` that the driver's `run` makes."""
    emulator = build_emulator(chip, flags, sources, ["run"])
    profiler, symbols = profile_calls(emulator, function), emulator.image.symbols
    ram = profiler.stack_bytes + (symbols["memory"].size if "memory" in symbols else 0)
    return Figures(*profiler.calls[-1][1:], ram)


def select_best_figures(builds: Sequence[Figures]) -> Figures:
    return Figures(*map(min, zip(*builds, strict=True)))


class Cmsis:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._includes = [
            f"-I{path}" for path in (DRIVERS, root / "Include", root / "PrivateInclude")
        ]

    def measure_lms(
        self,
        kind: str,
        type_suffix: str,
        lengths: Sequence[int],
        chip: str = "cortex-m4",
        block: int = 1,
    ) -> dict[int, list[Figures]]:
        """Return each build's counts per sample, by length. `kind` is lms or lms_norm."""
        function, init = f"arm_{kind}_{type_suffix}", f"arm_{kind}_init_{type_suffix}"
        step = _TYPES[type_suffix][1] + ", BLOCK" * (type_suffix == "f32")
        defines = {
            "MAX_TAPS": max(lengths),
            "BLOCK": block,
            "TYPE": _TYPES[type_suffix][0],
            "FILTER": function,
            "INSTANCE": f"arm_{kind}_instance_{type_suffix}",
            "INIT": f"{init}(&filter, taps, coefficients, state, {step})",
        }
        tables = ["arm_common_tables"] * (function == "arm_lms_norm_q15")
        sources = [DRIVERS / "cmsis_lms.c", *self._find_sources(function, init, *tables)]
        flags = [*self._includes, *(f"-D{name}={value}" for name, value in defines.items())]
        figures: dict[int, list[Figures]] = {taps: [] for taps in lengths}
        for build in BUILDS:
            emulator = build_emulator(chip, [*build, *flags], sources, ["run", "warm_up"])
            code = sum(emulator.image.symbols[name].size for name in (function, init))
            for taps in lengths:
                emulator.call("warm_up", taps)
                (call,) = profile_calls(emulator, function).calls
                figures[taps].append(
                    Figures(call.instructions / block, call.cycles / block, code=code)
                )
        return figures

    def measure_rls(self, taps: int, by_rows: bool) -> list[Figures]:
        functions = ("dot_prod", "scale", "add", "mat_vec_mult", "mat_mult", "mat_scale", "mat_sub")
        sources = [
            DRIVERS / "cmsis_rls.c",
            *self._find_sources(*(f"arm_{name}_f32" for name in functions)),
        ]
        flags = [*self._includes, f"-DTAPS={taps}", f"-DBY_ROWS={by_rows:d}"]
        return [
            measure_last_call("cortex-m4", [*build, *flags], sources, "update") for build in BUILDS
        ]

    def _find_sources(self, *names: str) -> list[Path]:
        return [next((self._root / "Source").rglob(f"{name}.c")) for name in names]
