"""The speed and long-run stability of recursive PCR, and the speed of GMDH beside `gmdh`.

    python benchmarks/soft_sensor_speed.py [PYTHON]

The package `gmdh` needs NumPy 1.26, so PYTHON is an interpreter that has it. The cycle counts need
the extra `chips`, and arm-none-eabi-gcc.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numba import njit
from scipy.signal import lfilter
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sysid2c
from python_speed import call_per_sample, measure_min_seconds
from sysid2c.families.gmdh.search import search_network
from sysid2c.families.pca.rank_one import update_eigensystem

INPUT_COUNT, COMPONENT_COUNT = 10, 4
MIXING_MATRIX = np.random.default_rng(0).normal(size=(COMPONENT_COUNT, INPUT_COUNT))
# Each layer of its Ria algorithm pairs the surviving nodes with every input. It discards the last
# layer. The script prints the candidate nodes per second.
PEER_SCRIPT = """
import gmdh, json, numpy as np, sys, time
table, beam, times = np.load(sys.argv[1]), 10, []
for _ in range(5):
    start = time.perf_counter()
    model = gmdh.Ria().fit(table[:, :-1], table[:, -1], k_best=beam, test_size=0.33)
    times.append(time.perf_counter() - start)
n, layers = table.shape[1] - 1, model.get_best_polynomial().count("=")
print(json.dumps((n * (n - 1) / 2 + layers * beam * n) / min(times)))
"""


def simulate_table(row_count: int, seed: int = 1, drift: float = 1.0) -> np.ndarray:
    """Return a table of the inputs, then of an output whose weights change by `drift`."""
    random = np.random.default_rng(seed)
    factors = lfilter([0.6], [1, -0.8], random.normal(size=(row_count, COMPONENT_COUNT)), axis=0)
    y = np.sum(factors * (1 + np.outer(np.linspace(0, drift, row_count), [1, -1, 1, -1])), axis=1)
    return np.c_[factors @ MIXING_MATRIX, y] + random.normal(0, 0.1, (row_count, INPUT_COUNT + 1))


def fit_pcr(rows: np.ndarray, **options: object) -> sysid2c.Model:
    """Fit a PCR model of the last column of `rows`."""
    return sysid2c.fit(rows, model="pcr", components=COMPONENT_COUNT, validate=False, **options)


@njit
def update_eigenvalues(
    rows: np.ndarray, correlation: np.ndarray, sample_count: int, twice: bool
) -> np.ndarray:
    """Return the eigenvalues of `correlation` after a rank-one update with each of `rows`.

    If `twice`, follow Li et al.: one update for the shift of the mean, and one for the sample.
    """
    values, vectors = np.linalg.eigh(correlation)
    values, vectors, n = values[::-1].copy(), vectors.T[::-1].copy(), len(values)
    mean, workspace = np.zeros(n), np.empty(n * (n + 1))
    for row in rows:
        sample_count += 1
        gain, deviation = 1 / sample_count, row - mean
        mean += gain * deviation
        for weight in (gain**2, gain * (1 - gain)) if twice else (gain, 0.0):
            if weight:
                w = np.sqrt(weight) * (vectors @ deviation)
                update_eigensystem(values, vectors.reshape(-1), w, workspace, 1e-15, n)
        values *= 1 - gain
    return values


def compare_update_methods() -> None:
    """Time one rank-one update against two, and recursive PCR against batch refitting."""
    first, second, last = np.split(simulate_table(700), [300, 600])
    z = np.ascontiguousarray(StandardScaler().fit(first).transform(second)[:, :-1])
    arguments = z, np.corrcoef(first[:, :-1].T), len(first)
    assert np.allclose(
        update_eigenvalues(*arguments, False),
        update_eigenvalues(*arguments, True),
        rtol=0,
        atol=1e-12,
    )
    one_update, two_updates = (
        measure_min_seconds(lambda twice=twice: update_eigenvalues(*arguments, twice))
        for twice in (False, True)
    )
    print(f"One rank-one update takes {one_update / two_updates:.2f} of the time of two.")

    def refit() -> None:
        for end in range(301, 601):
            table = np.r_[first, second][:end]
            z = (table - table.mean(axis=0)) / table.std(axis=0)
            vectors = np.linalg.eigh(z[:, :-1].T @ z[:, :-1])[1][:, -COMPONENT_COUNT:]
            np.linalg.lstsq(z[:, :-1] @ vectors, z[:, -1])

    refit_seconds = measure_min_seconds(refit)
    for method in ("rank-one", "subspace"):
        model = fit_pcr(first, method=method, precision="float64", adapt=sysid2c.PCR(1))
        online = model.start()
        online.run(second)
        predictions = model.one_step(last), [online.predict(row) for row in last[:, :-1]]
        fixed, adapted = (np.sqrt(np.mean((y - last[:, -1]) ** 2)) for y in predictions)
        ratio = (
            measure_min_seconds(lambda model=model: model.start().run(second, path=False))
            / refit_seconds
        )
        print(f"{method}: RMSE {adapted:.3f}, fixed {fixed:.3f}; {ratio:.3f} of refitting's time.")


def compare_with_scikit_learn() -> None:
    """Time an update per sample against refitting scikit-learn's PCR, and its IncrementalPCA."""
    first, second = np.split(simulate_table(600), 2)
    online, peer = fit_pcr(first).start(), IncrementalPCA(COMPONENT_COUNT).fit(first[:, :-1])
    pipeline = make_pipeline(StandardScaler(), PCA(COMPONENT_COUNT), LinearRegression())
    samples, both = [(row[:-1], row[-1]) for row in second], np.r_[first, second]
    our_seconds = measure_min_seconds(lambda: call_per_sample(online.update, samples))
    refit_seconds = measure_min_seconds(
        lambda: [pipeline.fit(both[:k, :-1], both[:k, -1]) for k in range(300, 600)]
    )
    incremental_seconds = measure_min_seconds(
        lambda: [peer.partial_fit(row[None, :-1]) for row in second]
    )
    print(
        f"A sample at a time: {1e6 * our_seconds / 300:.2f} us, "
        f"{refit_seconds / our_seconds:.0f}x faster than refitting scikit-learn's PCR and "
        f"{incremental_seconds / our_seconds:.0f}x faster than IncrementalPCA."
    )


def print_chip_costs(directory: Path) -> None:
    """Print the cost of the generated C on a Cortex-M4F, for each method and compiler."""
    rows = simulate_table(1000, drift=0)
    sparsely_labeled = rows.copy()
    sparsely_labeled[1::2, -1] = np.nan
    for label, model in (
        ("default", fit_pcr(rows)),
        ("default, with a label of its own moments", fit_pcr(sparsely_labeled)),
        ("rank-one", fit_pcr(rows, method="rank-one")),
    ):
        for cc in ("arm-none-eabi-gcc", "zig"):
            (verdict,) = sysid2c.verify_c(
                sysid2c.emit_c(model, directory), targets="cortex-m4", cc=cc
            )
            print(f"Cortex-M4F, {label}, {cc}:\n{verdict.costs}")


def check_long_run_stability() -> None:
    """Print how orthonormal the loadings are after 20 million updates with a stuck sensor."""
    online, rows = (
        fit_pcr(simulate_table(1000, drift=0)).start(),
        simulate_table(1_000_000, 2, drift=0),
    )
    rows[:, 4] = rows[0, 4]
    for _ in range(20):
        run = online.run(rows, path=False)
    loadings = online.basis.loadings
    print(
        f"After 20 million samples in float32 with a stuck sensor, P'P - I is at most "
        f"{np.abs(loadings @ loadings.T - np.eye(COMPONENT_COUNT)).max():.1e}, and "
        f"{np.mean(run.statuses & sysid2c.Status.LEARNT):.1%} of the last million were learnt."
    )


def compare_with_gmdh_package(python: str, directory: Path) -> None:
    """Print the candidate nodes per second, beside `gmdh` under the interpreter `python`."""
    for row_count, input_count in ((700, 8), (1000, 5), (7000, 4), (5000, 20)):
        random = np.random.default_rng(row_count)
        x = random.uniform(size=(input_count, row_count))
        y = (
            np.sin(3 * x[0] * x[1])
            + x[2:].prod(axis=0)
            + x.sum(axis=0)
            + random.normal(0, 0.05, row_count)
        )
        arguments = x, y, np.arange(row_count) < 0.67 * row_count, 20, 24
        seconds = measure_min_seconds(lambda arguments=arguments: search_network(*arguments))
        rate = search_network(*arguments).candidate_count / seconds
        np.save(directory / "table.npy", np.c_[x.T, y])
        peer_rate = json.loads(
            subprocess.check_output([python, "-c", PEER_SCRIPT, directory / "table.npy"])
        )
        print(
            f"GMDH, {row_count} x {input_count}: {rate:,.0f} nodes a second, "
            f"{rate / peer_rate:.1f}x `gmdh`."
        )


if __name__ == "__main__":
    compare_update_methods()
    compare_with_scikit_learn()
    with tempfile.TemporaryDirectory() as temporary:
        print_chip_costs(Path(temporary, "m"))
        check_long_run_stability()
        if sys.argv[1:]:
            compare_with_gmdh_package(sys.argv[1], Path(temporary))
