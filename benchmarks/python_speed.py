"""sysid2c against SysIdentPy, fastcan and padasip: the time of the same jobs, after a warm-up.

python benchmarks/python_speed.py
"""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from math import comb
from pathlib import Path
from typing import Any

import numpy as np
import padasip
from fastcan import FastCan
from fastcan.narx import make_poly_features, make_poly_ids
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import LeastSquares

import sysid2c

TERM_COUNT = 10
Job = Callable[[], object]
Case = tuple[str, Job, dict[str, Job]]  # a label, our job, and each peer's job by its name
Log = dict[str, np.ndarray]


def simulate_log(row_count: int) -> Log:
    """Return a log of a Hammerstein-Wiener plant with a white input."""
    random = np.random.default_rng(row_count)
    u = random.uniform(-1, 1, row_count)
    y = np.tanh(lfilter([0, 0.5, 0.3], [1, -0.6, 0.2], u + 0.2 * u**2))
    return {"u": u, "y": y + random.normal(0, 0.01, row_count)}


def select_terms(log: Log, lags: int, degree: int) -> sysid2c.Model:
    """Select and fit `TERM_COUNT` terms by FROLS."""
    structure = {
        "output_lags": lags,
        "input_lags": (1, lags),
        "degree": degree,
        "terms": TERM_COUNT,
    }
    return sysid2c.fit(log, **structure, adapt=None, validate=False, precision="float64")


def select_with_sysidentpy(log: Log, lags: int, degree: int) -> Any:
    """Select and fit the same number of terms with SysIdentPy."""
    method = {"estimator": LeastSquares(), "basis_function": Polynomial(degree=degree)}
    peer = FROLS(ylag=lags, xlag=lags, order_selection=False, n_terms=TERM_COUNT, **method)
    return peer.fit(X=log["u"][:, None], y=log["y"][:, None])


def select_with_fastcan(log: Log, lags: int, degree: int) -> Any:
    """Select the same number of terms with fastcan, and fit them by least squares."""
    lagged = np.hstack([sliding_window_view(log[name][:-1], lags) for name in "yu"])
    candidates = make_poly_features(lagged, make_poly_ids(2 * lags, degree))
    selected = FastCan(TERM_COUNT, verbose=0).fit(candidates, log["y"][lags:]).indices_
    return np.linalg.lstsq(candidates[:, selected], log["y"][lags:])


def generate_selection_cases() -> Iterator[Case]:
    """Yield the cases of term selection."""
    for row_count, lags, degree in ((1000, 2, 2), (10_000, 4, 3), (50_000, 6, 3)):
        arguments = simulate_log(row_count), lags, degree
        peers = {"SysIdentPy": select_with_sysidentpy, "fastcan": select_with_fastcan}
        label = f"FROLS, {row_count:,} rows x {comb(2 * lags + degree, degree)} candidates"
        yield (
            label,
            partial(select_terms, *arguments),
            {n: partial(f, *arguments) for n, f in peers.items()},
        )


def generate_free_run_cases() -> Iterator[Case]:
    """Yield the cases of free-run simulation."""
    train = simulate_log(2000)
    model, peer = select_terms(train, 4, 2), select_with_sysidentpy(train, 4, 2)
    for row_count in (1000, 50_000):
        log = simulate_log(row_count)
        peer_job = partial(peer.predict, X=log["u"][:, None], y=log["y"][:4, None])
        yield (
            f"free run, {row_count:,} rows",
            partial(model.simulate, log),
            {"SysIdentPy": peer_job},
        )


def call_per_sample(update: Callable[[Any, Any], object], pairs: list[tuple[Any, Any]]) -> None:
    """Call `update` once with each of the argument `pairs`."""
    for first, second in pairs:
        update(first, second)


def generate_adaptation_cases() -> Iterator[Case]:
    """Yield the cases of online adaptation.

    padasip receives precomputed regressors. sysid2c maintains the history, and runs its guards.
    """
    log = simulate_log(20_000)
    samples = [([u], y) for u, y in zip(log["u"].tolist(), log["y"].tolist(), strict=True)]
    for name, estimator, make_peer in (
        ("RLS", sysid2c.RLS(0.99), partial(padasip.filters.FilterRLS, mu=0.99)),
        ("NLMS", sysid2c.NLMS(0.1), partial(padasip.filters.FilterNLMS, mu=0.1)),
    ):
        for taps in (4, 8, 16, 32):
            model = sysid2c.fit(log, taps=taps, adapt=estimator, precision="float64")
            psi = sliding_window_view(np.r_[np.zeros(taps - 1), log["u"]], taps).copy()
            online, peer = model.start(), make_peer(taps)
            label = f"{name}, {taps} taps, 20,000 rows"
            yield label, partial(online.run, log), {"padasip": partial(peer.run, log["y"], psi)}
            if taps in (4, 32):
                pairs = list(zip(log["y"].tolist(), psi, strict=True))
                yield (
                    f"{label}, one at a time",
                    partial(call_per_sample, online.update, samples),
                    {"padasip": partial(call_per_sample, peer.adapt, pairs)},
                )


def generate_startup_cases() -> Iterator[Case]:
    """Yield the case of process startup."""

    def build_command(*arguments: str | Path) -> Job:
        return partial(subprocess.run, arguments, check=True, capture_output=True)

    our_job = build_command(Path(sys.executable).with_name("sysid2c"), "--help")
    code = "from sysidentpy.model_structure_selection import FROLS"
    yield (
        "`sysid2c --help`",
        our_job,
        {"importing SysIdentPy's FROLS": build_command(sys.executable, "-c", code)},
    )


def measure_min_seconds(job: Job) -> float:
    """Return the shortest time of `job`, over at least three runs and 1 s after a warm-up run."""
    job()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    """Print the time of each case beside the fastest peer's, then the peak memory of FROLS."""
    print("| job | sysid2c, ms | fastest peer | its ms | ratio |\n|---|--:|---|--:|--:|")
    for generate_cases in (
        generate_selection_cases,
        generate_free_run_cases,
        generate_adaptation_cases,
        generate_startup_cases,
    ):
        for label, our_job, peers in generate_cases():
            our_seconds = measure_min_seconds(our_job)
            peer_seconds, name = min(
                (measure_min_seconds(job), name) for name, job in peers.items()
            )
            times = f"{1e3 * our_seconds:.3g} | {name} | {1e3 * peer_seconds:,.1f}"
            print(f"| {label} | {times} | {peer_seconds / our_seconds:.1f}x |", flush=True)
    log = simulate_log(50_000)
    tracemalloc.start()
    select_terms(log, 6, 3)
    print(
        f"\nPeak allocation of the largest FROLS: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    main()
