"""The free-run test error of the default fit of each public data set, beside the peers' errors.

    python benchmarks/public_sets.py DIRECTORY PEERS.json [--tune-fastcan]

DIRECTORY has an index.json that lists each set's name, inputs and output, and NAME/train.csv and
test.csv. PEERS.json has, for each set, its "warmup" rows and each peer's "rmse". With
--tune-fastcan, that peer's tuning is measure_cpu_time beside ours, which takes some minutes.
"""

import json
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import comb
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from threadpoolctl import threadpool_limits
lazy from fastcan.narx import make_narx

import sysid2c

PEERS = {
    "sysidentpy_default": "SysIdentPy, default",
    "sysidentpy_tuned": "tuned",
    "fastcan_tuned": "fastcan",
    "arx_tuned": "ARX",
    "n4sid_tuned": "N4SID",
    "jax_sysid_tuned": "jax-sysid",
}


def get_warmup_rows(row_count: int) -> int:
    """Return how many measured rows initialize a free run of `row_count` rows."""
    return 50 if row_count >= 300 else 10


def tune_fastcan(u: np.ndarray, y: np.ndarray, max_lag: int) -> None:
    """Tune fastcan's NARX model by a grid search, scored by free run on the last 30% of the rows.

    The best structure is then fitted on all rows, with refinement if that lowered its error.
    """
    u, y, split = (u - u.mean(axis=0)) / u.std(axis=0), (y - y.mean()) / y.std(), int(0.7 * len(y))
    start = split + get_warmup_rows(len(y) - split)

    def score_structure(
        end: int, lags: int, degree: int, terms: int, refines: bool = False
    ) -> float:
        with suppress(ValueError, IndexError, RuntimeError):
            model = make_narx(
                u[:end], y[:end], terms, max_delay=lags, poly_degree=degree, verbose=0
            )
            fit_options = {"coef_init": "one_step_ahead", "max_nfev": 300} if refines else {}
            history = max(model.fit(u[:end], y[:end], **fit_options).max_delay_, 1)
            y_run = model.predict(u[start - history :], y_init=y[start - history : start])[history:]
            return float(np.nan_to_num(np.mean((y_run - y[start:]) ** 2), nan=np.inf))
        return np.inf

    errors = {}
    for lags in (n for n in (1, 2, 4, 8, 12, 20, 32) if n <= min(max_lag, start - split)):
        for degree in (1, 2, 3):
            if (candidate_count := comb(lags * (1 + u.shape[1]) + degree, degree)) <= 700:
                counts = (5, 10, 20, 30, 50 if degree > 1 else candidate_count)
                for terms in sorted({min(count, candidate_count - 1) for count in counts}):
                    errors[lags, degree, terms] = score_structure(split, lags, degree, terms)
    best = min(errors, key=errors.__getitem__)
    refinement_helps = score_structure(split, *best, refines=True) < errors[best]
    score_structure(len(y), *best, refinement_helps)


@contextmanager
def measure_cpu_time(seconds: dict[str, float], label: str) -> Iterator[None]:
    """Add the CPU time of the block to `seconds[label]`."""
    started = time.process_time()
    yield
    seconds[label] += time.process_time() - started


def print_means(label: str, error_ratios: list[list[float]]) -> None:
    """Print a table row with the geometric mean of each column of `error_ratios`."""
    means = " | ".join(
        f"{geometric_mean(column):.2f}x" for column in zip(*error_ratios, strict=True)
    )
    print(f"| {label} | | | {means} |")


def main(directory: Path, peers: dict, times_fastcan: bool) -> None:
    """Print the table of errors for the data sets in `directory`, then the CPU times."""
    warnings.simplefilter("ignore")
    # The first fit compiles the kernels.
    sysid2c.fit(Path(__file__).parent.parent / "examples/motor.csv", "speed")
    print(f"| set | terms | ours | {' | '.join(PEERS.values())} | lead |")
    print("|---" + "|--:" * (len(PEERS) + 3) + "|")
    error_ratios, seconds = [], defaultdict(float)
    for entry in json.loads((directory / "index.json").read_text()):
        name, output, inputs = entry["name"], entry["output"], entry["inputs"]
        train, test = (sysid2c.read_log(directory / name / f"{p}.csv") for p in ("train", "test"))
        warmup = peers[name]["warmup"]
        with measure_cpu_time(seconds, "default"):
            model = sysid2c.fit(train, output, inputs)
        if times_fastcan:
            u = np.column_stack([train[n] for n in inputs])
            with threadpool_limits(1):  # idle threads of BLAS would add to the CPU time
                with measure_cpu_time(seconds, "ours"):
                    sysid2c.fit(train, output, inputs, jobs=1)
                with measure_cpu_time(seconds, "fastcan"):
                    tune_fastcan(u, train[output], warmup)
        our_error = np.sqrt(np.mean((model.simulate(test, warmup) - test[output])[warmup:] ** 2))
        peer_errors = [peers[name][peer]["rmse"] for peer in PEERS]
        error_ratios.append([error / our_error for error in (*peer_errors, min(peer_errors))])
        errors = " | ".join(f"{error:.3g}" for error in (our_error, *peer_errors))
        terms = model.spec.output.term_count
        print(f"| {name} | {terms} | {errors} | {error_ratios[-1][-1]:.2f}x |", flush=True)
    print_means("geometric mean of the leads", error_ratios)
    error_ratios.remove(max(error_ratios, key=lambda row: row[-1]))
    print_means("the same, without the best set", error_ratios)
    print(f"CPU seconds: {seconds['default']:.0f}")
    if times_fastcan:
        print(f"On one thread: ours {seconds['ours']:.0f}, tuning fastcan {seconds['fastcan']:.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text()), "--tune-fastcan" in sys.argv)
