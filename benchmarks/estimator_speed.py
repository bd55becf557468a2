"""The time of each estimator beside its counterpart in SysIdentPy or padasip, after a warm-up.

python benchmarks/estimator_speed.py
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import padasip
from numpy.lib.stride_tricks import sliding_window_view
from sysidentpy import parameter_estimation
from sysidentpy.basis_function import Polynomial

import sysid2c
from python_speed import Job, measure_min_seconds, simulate_log
from sysid2c.estimators import list_adapt_choices

ROW_COUNT = 20_000
TAPS = (4, 16)
# SysIdentPy's class, and padasip's where it has the rule.
PEER_CLASSES = {
    "rls": ("RecursiveLeastSquares", "FilterRLS"),
    "lms": ("LeastMeanSquares", "FilterLMS"),
    "nlms": ("NormalizedLeastMeanSquares", "FilterNLMS"),
    "sign-error": ("LeastMeanSquaresSignError", None),
    "sign-regressor": ("LeastMeanSquaresSignRegressor", None),
    "sign-sign": ("LeastMeanSquaresSignSign", "FilterSSLMS"),
    "leaky": ("LeastMeanSquaresLeaky", None),
    "normalized-sign-error": ("NormalizedLeastMeanSquaresSignError", None),
    "normalized-sign-regressor": ("LeastMeanSquaresNormalizedSignRegressor", None),
    "normalized-sign-sign": ("LeastMeanSquaresNormalizedSignSign", "FilterNSSLMS"),
    "normalized-leaky": ("LeastMeanSquaresNormalizedLeaky", None),
    "fourth": ("LeastMeanSquaresFourth", "FilterLMF"),
    "mixed-norm": ("LeastMeanSquareMixedNorm", None),
    "affine": (None, "FilterAP"),
}


def build_delay_matrix(u: np.ndarray, taps: int) -> np.ndarray:
    """Return the FIR regressor matrix of `u`, whose row k is u[k], u[k-1], ..."""
    return sliding_window_view(np.r_[np.zeros(taps - 1), u], taps)[:, ::-1].copy()


def compare_with_fastest_peer(our_job: Job, peers: dict[str, Job]) -> str:
    """Time `our_job` and the `peers`, and return the table cells of the times and their ratio."""
    our_seconds = measure_min_seconds(our_job)
    seconds, name = min((measure_min_seconds(job), name) for name, job in peers.items())
    return f"{1e3 * our_seconds:.3g} / {1e3 * seconds:.3g} ({name}) | {seconds / our_seconds:.3g}x"


def time_recursive_estimator(name: str, taps: int) -> str:
    """Return the table cells for the recursive estimator `name`, on a filter with `taps` taps."""
    log = simulate_log(ROW_COUNT)
    psi, y, (sysidentpy_class, padasip_class) = (
        build_delay_matrix(log["u"], taps),
        log["y"],
        PEER_CLASSES[name],
    )
    peers = {}
    if sysidentpy_class:
        peer = getattr(parameter_estimation, sysidentpy_class)(
            **({} if name == "rls" else {"mu": 0.001})
        )
        peers["SysIdentPy"] = partial(peer.optimize, psi, y[:, None])
    if padasip_class:
        settings = {"mu": 0.99 if name == "rls" else 0.001} | (
            {"order": 4} if not sysidentpy_class else {}
        )
        peer = getattr(padasip.filters, padasip_class)(taps, w="zeros", **settings)
        peers["padasip"] = partial(peer.run, y, psi)
    model = sysid2c.fit(log, taps=taps, adapt=list_adapt_choices()[name](), precision="float64")
    return compare_with_fastest_peer(partial(model.start().run, log), peers)


def time_batch_estimators() -> Iterator[tuple[str, str]]:
    """Yield the label and table cells for each batch estimator and problem size.

    The peer receives precomputed regressors, and only estimates. Our time is a complete `fit`.
    """
    options = {"adapt": None, "validate": False, "precision": "float64"}
    for row_count, taps in ((1000, 4), (3000, 4), (8000, 16)):
        log = simulate_log(row_count)
        psi, y = build_delay_matrix(log["u"], taps), log["y"][:, None]
        fit = partial(sysid2c.fit, log, taps=taps, **options)
        peer = partial(parameter_estimation.TotalLeastSquares().optimize, psi, y)
        cells = compare_with_fastest_peer(partial(fit, estimator="tls"), {"SysIdentPy": peer})
        yield f"tls, {row_count:,} x {taps}", cells
        ordinary = parameter_estimation.LeastSquares()
        arguments = psi, y, ordinary.optimize(psi, y), 2, 2, ordinary, Polynomial(degree=1), 30
        peers = {"SysIdentPy": partial(ordinary.unbiased_estimator, *arguments)}
        cells = compare_with_fastest_peer(partial(fit, estimator="els", noise_lags=2), peers)
        yield f"els, {row_count:,} x {taps}", cells


if __name__ == "__main__":
    columns = " | ".join(f"{taps} taps: ms, ours / fastest peer | ratio" for taps in TAPS)
    print(f"| rule | {columns} |\n|---|{'--:|--:|' * len(TAPS)}")
    for rule in PEER_CLASSES:
        cells = " | ".join(time_recursive_estimator(rule, taps) for taps in TAPS)
        print(f"| {rule} | {cells} |", flush=True)
    print("\n| estimator, rows x terms | ms, ours / peer | ratio |\n|---|--:|--:|")
    for label, cells in time_batch_estimators():
        print(f"| {label} | {cells} |", flush=True)
