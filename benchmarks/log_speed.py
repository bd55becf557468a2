"""Time `read_log` against `polars.read_csv` on a plain CSV file of a million rows.

python benchmarks/log_speed.py
"""

import math
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import sysid2c

ROW_COUNT = 1_000_000
TARGET_RATIO = 1.5
REPEAT_COUNT = 9


def measure_best_times(path: Path) -> tuple[float, float]:
    """Return the best times of Polars and `read_log`, interleaved so that the load is equal."""
    best = [math.inf, math.inf]
    for _ in range(REPEAT_COUNT):
        for index, read in enumerate((pl.read_csv, sysid2c.read_log)):
            start = time.perf_counter()
            read(path)
            best[index] = min(best[index], time.perf_counter() - start)
    return best[0], best[1]


def main() -> None:
    random = np.random.default_rng(0)
    print("| columns | digits | Polars | read_log | ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "log.csv"
        for signal_count, decimals in ((2, 4), (2, None), (8, 4)):
            columns = {f"x{n}": random.normal(size=ROW_COUNT) for n in range(signal_count)}
            frame = pl.DataFrame({"time": np.arange(ROW_COUNT) / 1000, **columns})
            frame.write_csv(path, float_precision=decimals)
            polars_seconds, read_log_seconds = measure_best_times(path)
            print(
                f"| {frame.width} | {decimals or 'all'} | {polars_seconds * 1e3:.0f} ms | "
                f"{read_log_seconds * 1e3:.0f} ms | {read_log_seconds / polars_seconds:.2f} |"
            )
    print(f"\nThe target is a ratio of {TARGET_RATIO} or less.")


if __name__ == "__main__":
    main()
