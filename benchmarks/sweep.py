"""The time and memory of every feature and interface, on a log and on one ten times as long.

    python benchmarks/sweep.py [ROWS]

It also times a `build` of a short log with a warm and a cold cache, beside SysIdentPy, and a
search of a million rows.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

import sysid2c

FIXED_STRUCTURE = "--output y --input a --input b --input c --lags 3 --degree 2"
COMMANDS = {
    "inspect": "inspect LOG",
    "fit, searching": "fit LOG --output y --input a --input b --input c --to searched.json",
    "fit, a given structure": f"fit LOG {FIXED_STRUCTURE} --to narx.json",
    "fit, els": f"fit LOG {FIXED_STRUCTURE} --estimator els --to els.json",
    "fit, q15 FIR": "fit LOG --output y --input a --taps 16 --precision q15 --to fir.json",
    "fit, pcr": "fit LOG --output y --model pcr --to pcr.json",
    "fit, gmdh": "fit LOG --output y --model gmdh --adapt rls --to gmdh.json",
    "fit, two outputs": f"fit LOG {FIXED_STRUCTURE} --output w --to two.json",
    "fit, decimated": f"fit LOG {FIXED_STRUCTURE} --decimate 4 --to slow.json",
    "compare": f"compare LOG {FIXED_STRUCTURE}",
    "front": f"front LOG {FIXED_STRUCTURE}",
    "predict": "predict narx.json LOG --to out.csv",
    "predict, learning": "predict narx.json LOG --mode adapt --to out.csv",
    "build, with verification and report": f"build LOG {FIXED_STRUCTURE} --to firmware",
    "build, two outputs": f"build LOG {FIXED_STRUCTURE} --output w --to both",
    "emit": "emit narx.json --to emitted",
    "verify": "verify firmware --data LOG",
    "verify, on a Cortex-M4": "verify firmware --data LOG --target cortex-m4",
    "report": "report narx.json LOG --to page.html",
    "excite": "excite multisine --length ROWS --force --to input.csv",
}
PEER_SCRIPT = """
import numpy as np
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
log = np.loadtxt("short.csv", delimiter=",", skiprows=1)
FROLS(ylag=2, xlag=2, basis_function=Polynomial(degree=2)).fit(X=log[:, :1], y=log[:, 1:])
"""
BENCHMARK_DIRECTORY = Path(__file__).resolve().parent


def simulate_log(row_count: int) -> dict[str, np.ndarray]:
    """Return a log with the inputs a, b and c, and the outputs w and y."""
    random = np.random.default_rng(row_count)
    a, b, c = np.repeat(random.uniform(-1, 1, (3, row_count // 5)), 5, axis=1)
    y = lfilter([0, 0.2, 0.1], [1, -1.2, 0.5], a + 0.3 * a * b - 0.5 * c)
    noise = random.normal(0, 0.01, (2, row_count))
    return {
        "a": a,
        "b": b,
        "c": c,
        "w": lfilter([0, 0.1], [1, -0.9], y) + noise[0],
        "y": y + noise[1],
    }


def measure_process(*command: str, **environment: str) -> tuple[float, float]:
    """Run `command`, and return its elapsed seconds and its peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def measure_command(line: str, **environment: str) -> tuple[float, float]:
    """Run sysid2c with the arguments in `line`, and return its seconds and peak memory in MB."""
    return measure_process(sys.executable, "-m", "sysid2c", *line.split(), **environment)


def measure_warm_seconds(job: Callable[[], object]) -> float:
    """Return the elapsed seconds of the second call of `job`."""
    job()
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def measure_sample_times(name: str, logs: list[dict[str, np.ndarray]]) -> Iterator[str]:
    """Yield the nanoseconds per sample of the model `name`, for each way to run it.

    Those are `simulate` and `run` on both `logs`, `update` from Python, and `update` in C.
    """
    model = sysid2c.load(f"{name}.json")
    for job in (model.simulate, lambda log: model.start().run(log, path=False)):
        times = (
            measure_warm_seconds(lambda log=log, job=job: job(log)) / len(log["y"]) for log in logs
        )
        yield " / ".join(f"{seconds * 1e9:,.0f}" for seconds in times)
    online, y = model.start(), [0.1, 0.1] if len(model.outputs) > 1 else 0.1
    samples = np.column_stack([logs[0][signal] for signal in model.inputs])[:10_000].tolist()
    seconds = measure_warm_seconds(lambda: [online.update(u, y) for u in samples])
    yield f"{seconds / len(samples) * 1e9:,.0f}"
    source = sysid2c.emit_c(model, name, "model")
    real = "int16_t" if model.spec.precision == "q15" else "float"
    build = [
        "cc",
        "-O2",
        f"-DREAL={real}",
        f"-I{name}",
        BENCHMARK_DIRECTORY / "host_loop.c",
        source,
        "-o",
        "loop",
    ]
    subprocess.run(build, check=True)
    yield subprocess.check_output(["./loop"], text=True).strip()


def main(row_count: int) -> None:
    """Print all the measurements. The current directory receives the logs and outputs."""
    logs = [simulate_log(row_count), simulate_log(10 * row_count)]
    sizes = [1000, row_count, 10 * row_count]  # the first only warms up
    for size, log in zip(sizes, [simulate_log(sizes[0]), *logs], strict=True):
        pl.DataFrame(log).write_csv(f"{size}.csv")
    print(
        f"| command | s at {row_count:,} / {10 * row_count:,} rows | MB | growth of each |\n"
        "|---|--:|--:|--:|"
    )
    for name, line in COMMANDS.items():
        _, small, large = (
            measure_command(line.replace("LOG", "ROWS.csv").replace("ROWS", str(size)))
            for size in sizes
        )
        growth = f"{large[0] / small[0]:.1f}x, {large[1] / small[1]:.1f}x"
        print(
            f"| {name} | {small[0]:.1f} / {large[0]:.1f} | {small[1]:.0f} / {large[1]:.0f} "
            f"| {growth} |"
        )
    print("\n| ns per sample | `simulate` | `run` | `update` | C `update` |\n|---|--:|--:|--:|--:|")
    for name in ("narx", "els", "fir", "pcr", "gmdh", "two"):
        print(f"| {name} | {' | '.join(measure_sample_times(name, logs))} |", flush=True)

    short = simulate_log(1000)
    pl.DataFrame({"a": short["a"], "y": short["y"]}).write_csv("short.csv")
    build = "build short.csv --output y --to short"
    warm = min(measure_command(build)[0] for _ in range(3))
    peer = min(measure_process(sys.executable, "-c", PEER_SCRIPT)[0] for _ in range(3))
    print(f"\nA warm build of 1,000 rows: {warm:.1f} s; SysIdentPy's import and fit: {peer:.1f} s")
    readme = f"build {BENCHMARK_DIRECTORY.parent / 'examples/motor.csv'} --output speed --to motor"
    cold, cached = (
        measure_command(readme, NUMBA_CACHE_DIR=str(Path("empty").resolve()))[0] for _ in range(2)
    )
    print(f"The README's example: {cold:.1f} s at first, then {cached:.1f} s")
    pl.DataFrame(simulate_log(1_000_000)).write_csv("million.csv")
    seconds, memory = measure_command(COMMANDS["fit, searching"].replace("LOG", "million.csv"))
    print(f"A search of a million rows with 3 inputs: {seconds:.1f} s and {memory:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        main(int(sys.argv[1]) if sys.argv[1:] else 30_000)
