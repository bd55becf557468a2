"""Generated C against CMSIS-DSP, in one emulator and with one GCC. It takes several minutes.

    python benchmarks/chip_speed.py [gaussian|uniform]

With no argument it prints both tables.
It needs the extra `chips`, and arm-none-eabi-gcc with newlib. It downloads CMSIS-DSP from PyPI.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy.signal import lfilter

import sysid2c
from chip_gaussian import measure_gaussian
from chip_peers import (
    BUILDS,
    DRIVERS,
    GCC,
    Cmsis,
    Figures,
    fetch_cmsis,
    measure_last_call,
    select_best_figures,
)

TAPS = (4, 8, 16, 32, 64)
GAUSSIAN_TAPS = (4, 5, 8, 16, 17, 32, 64, 75, 128, 129, 256, 257, 512, 1023, 1024)
FILTERS = (
    *((a, p, "cortex-m4") for p in ("float32", "q15") for a in ("lms", "nlms")),
    ("lms", "q31", "cortex-m4"),
    ("lms", "q15", "cortex-m0"),
)
BLOCK = 32
Pairs = dict[int, tuple[Figures, Figures]]  # of the generated C and of the peer, by size


def generate_log() -> dict[str, np.ndarray]:
    """Return a log whose amplitudes are not 1, so that the C includes the cost of scaling."""
    rng = np.random.default_rng(0)
    u = rng.uniform(-3, 3, 4000)
    y = lfilter([1.0, 0.7, -0.3], [1, -0.5], u + 0.1 * u**2 - 0.02 * u**3)
    return {"u": u, "y": y + rng.normal(0, 0.02, len(u))}


def measure_generated(
    directory: Path, chip: str = "cortex-m4", optimize: str = "speed", **options: Any
) -> Figures:
    """Return the figures of generated C with every guard enabled. It must be bit-exact."""
    model = sysid2c.fit(generate_log(), **options)
    source = sysid2c.emit_c(model, directory, "m", optimize=optimize)
    (verdict,) = sysid2c.verify_c(source, targets=chip, cc=GCC)
    assert verdict.costs, str(verdict)
    costs = verdict.costs
    code = costs.least_flash_bytes - 4 * len(model.terms)
    return Figures(
        costs.instructions, costs.cycles, costs.ram_bytes + costs.least_stack_bytes, code
    )


def measure_generated_block(directory: Path, taps: int, adapt: str) -> Figures:
    source = sysid2c.emit_c(sysid2c.fit(generate_log(), taps=taps, adapt=adapt), directory, "m")
    flags = ["-O2", f"-I{directory}", f"-DBLOCK={BLOCK}"]
    per_block = measure_last_call(
        "cortex-m4", flags, [source, DRIVERS / "blocks.c"], "m_update_block"
    )
    return Figures(per_block.instructions / BLOCK, per_block.cycles / BLOCK)


def measure_narx(
    directory: Path, terms: int, lags: int = 4, degree: int = 3
) -> tuple[Figures, Figures]:
    model = sysid2c.fit(generate_log(), lags=lags, degree=degree, terms=terms, adapt=None)
    source = sysid2c.emit_c(model, directory, "m")
    driver = directory / "driver.c"
    driver.write_text(
        '#include "m.h"\nm_t m;\nvoid run(void) { m_init(&m); float u = 0.1f;'
        " for (int k = 0; k < 8; k++) m_simulate(&m, &u); }"
    )
    rows = [
        [f.lag + lags * (f.signal == "y") for f in term.factors for _ in range(f.power)]
        for term in model.spec.output.terms
    ]
    table = ", ".join(
        "{" + ", ".join(map(str, (row + [-1] * degree)[:degree])) + "}" for row in rows
    )
    (directory / "model_table.h").write_text(
        f"enum {{ TERMS = {terms}, DEGREE = {degree}, LAGS = {lags} }};\n"
        f"const float coefficient[] = {{{', '.join(map(str, model.coefficients.tolist()))}}};\n"
        f"const signed char factor[][DEGREE] = {{{table}}};\n"
    )
    loop = [DRIVERS / "table_narx.c"]
    peer = select_best_figures(
        [measure_last_call("cortex-m4", [*b, f"-I{directory}"], loop, "simulate") for b in BUILDS]
    )
    return measure_last_call("cortex-m4", ["-O2"], [source, driver], "m_simulate"), peer


def format_speedups(ratios: Sequence[float]) -> str:
    return f"{geometric_mean(ratios):.2f}x | {min(ratios):.2f}x"


def print_rows(label: str, pairs: Pairs, *fields: str) -> None:
    for field in fields:
        values = {size: [getattr(side, field) for side in pair] for size, pair in pairs.items()}
        cells = [f"{v[0]:.0f} / {v[1]:.0f}" if (v := values.get(size)) else "" for size in TAPS]
        speedups = format_speedups([peer / generated for generated, peer in values.values()])
        print(f"| {label} | {field} | {' | '.join(cells)} | {speedups} |", flush=True)


def format_label(adapt: str, precision: str, chip: str) -> str:
    return f"{adapt.upper()}, {precision}" + ", M0" * (chip == "cortex-m0")


def measure_peer(
    cmsis: Cmsis, adapt: str, precision: str, chip: str, lengths: Sequence[int], block: int = 1
) -> dict[int, Figures]:
    """Return the peer's best figures for each length."""
    kind, number = "lms_norm" if adapt == "nlms" else "lms", precision.replace("float", "f")
    builds = cmsis.measure_lms(kind, number, lengths, chip, block)
    return {taps: select_best_figures(figures) for taps, figures in builds.items()}


def print_gaussian_tables(directory: Path, cmsis: Cmsis) -> None:
    """Print the speedups in instructions and in cycles, then the cycles of each length."""
    print("| | | mean call: mean lead | least | costliest call: mean lead | least |")
    print("|---|---|--:|--:|--:|--:|")
    columns = []
    for setup in FILTERS:
        peers = measure_peer(cmsis, *setup, GAUSSIAN_TAPS)
        rows = [(*measure_gaussian(directory, *setup, n), peers[n]) for n in GAUSSIAN_TAPS]
        columns.append([" / ".join(f"{figures.cycles:.0f}" for figures in row) for row in rows])
        for field in ("instructions", "cycles"):
            mean, costliest, peer = np.array([[getattr(f, field) for f in row] for row in rows]).T
            speedups = " | ".join(format_speedups(peer / counts) for counts in (mean, costliest))
            print(f"| {format_label(*setup)} | {field} | {speedups} |", flush=True)
    print("\n| taps | " + " | ".join(format_label(*setup) for setup in FILTERS) + " |")
    print("|--:" * (len(FILTERS) + 1) + "|")
    for cells in zip(map(str, GAUSSIAN_TAPS), *columns, strict=True):
        print(f"| {' | '.join(cells)} |")
    print()


def print_uniform_table(directory: Path, cmsis: Cmsis) -> None:
    sizes = " | ".join(map(str, TAPS))
    print(f"| ours / peer | | {sizes} | mean lead | least |\n|---|---|{'--:|' * (len(TAPS) + 2)}")
    for adapt, precision, chip in FILTERS:
        peers = measure_peer(cmsis, adapt, precision, chip, TAPS)
        options = {"adapt": adapt, "precision": precision}
        pairs = {n: (measure_generated(directory, chip, taps=n, **options), peers[n]) for n in TAPS}
        print_rows(format_label(adapt, precision, chip), pairs, "instructions", "cycles")

    rls = {n: measure_generated(directory, taps=n, adapt="rls") for n in TAPS[:3]}
    for label, by_rows in (("on `arm_mat_*`", False), ("with its outer product by rows", True)):
        pairs = {n: (rls[n], select_best_figures(cmsis.measure_rls(n, by_rows))) for n in rls}
        print_rows(f"RLS, peer {label}", pairs, "instructions", "cycles", *["ram"] * by_rows)

    size_optimized = {
        n: measure_generated(directory, optimize="size", taps=n, adapt="lms") for n in TAPS
    }
    builds = cmsis.measure_lms("lms", "f32", TAPS)
    for label, field in (("fastest", "cycles"), ("smallest", "code")):
        pairs = {
            n: (size_optimized[n], min(builds[n], key=lambda b: getattr(b, field))) for n in TAPS
        }
        print_rows(f"LMS for size, against its {label} build", pairs, "code", "cycles")

    for adapt in ("lms", "nlms"):
        peers = measure_peer(cmsis, adapt, "float32", "cortex-m4", TAPS, BLOCK)
        pairs = {n: (measure_generated_block(directory, n, adapt), peers[n]) for n in TAPS}
        print_rows(f"{adapt.upper()}, blocks of {BLOCK}", pairs, "instructions", "cycles")
    print_rows(
        "NARX free run, against a table",
        {n: measure_narx(directory, n) for n in TAPS[:4]},
        "instructions",
        "cycles",
    )


if __name__ == "__main__":
    tables = {"gaussian": print_gaussian_tables, "uniform": print_uniform_table}
    with tempfile.TemporaryDirectory() as temporary:
        library = Cmsis(fetch_cmsis(Path(temporary)))
        for name in sys.argv[1:] or tables:
            tables[name](Path(temporary, "m"), library)
