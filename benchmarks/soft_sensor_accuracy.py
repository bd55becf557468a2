"""Recursive PCR, monitoring and GMDH on public data.

    python benchmarks/soft_sensor_accuracy.py DIRECTORY

DIRECTORY has soft_sensor/ and static/, each with an index.json, and NAME/train.csv and test.csv.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import sysid2c

COMPONENTS = {"debutanizer": 5, "sru": 3, "gas_turbine_nox": 4}  # for the fixed comparison
LABEL_DELAY = 50  # samples


def read_data_sets(directory: Path) -> Iterator[tuple[dict[str, Any], sysid2c.Log, sysid2c.Log]]:
    """Yield the index entry, training log and test log of each data set that has an output."""
    for entry in json.loads((directory / "index.json").read_text()):
        if entry["output"]:
            parts = (directory / entry["name"] / f"{part}.csv" for part in ("train", "test"))
            yield entry, *map(sysid2c.read_log, parts)


def compute_rms(values: np.ndarray) -> float:
    """Return the root mean square of `values`."""
    return float(np.sqrt(np.mean(values**2)))


def predict_by_exact_pcr(
    train: np.ndarray, test: np.ndarray, component_count: int, forgetting: float
) -> np.ndarray:
    """Predict `test` by PCR with an eigendecomposition at every sample. The output is last."""
    mean, covariance, predictions = train.mean(axis=0), np.cov(train.T, bias=True), []
    for sample_count, row in enumerate(test, len(train)):
        std = np.sqrt(covariance.diagonal()[:-1])
        values, vectors = np.linalg.eigh(covariance[:-1, :-1] / np.outer(std, std))
        weights = vectors[:, -component_count:] / std[:, None]
        slopes = weights @ (covariance[-1, :-1] @ weights / values[-component_count:])
        predictions.append(mean[-1] + slopes @ (row - mean)[:-1])
        sample_weight, deviation = max(1 / (sample_count + 1), 1 - forgetting), row - mean
        mean = mean + sample_weight * deviation
        covariance = (1 - sample_weight) * (
            covariance + sample_weight * np.outer(deviation, deviation)
        )
    return np.array(predictions)


def print_soft_sensor_errors(directory: Path) -> None:
    """Print the test errors of recursive PCR, beside exact PCR and repeating the last label."""
    print(
        f"| set | default | its components, forgetting | last label | default, {LABEL_DELAY} late "
        f"| last label, {LABEL_DELAY} late | at 0.99 | exact at 0.99 |\n"
        "|---|--:|---|--:|--:|--:|--:|--:|"
    )
    for entry, train, test in read_data_sets(directory):
        y, component_count = test[entry["output"]], COMPONENTS[entry["name"]]
        arguments = train, entry["output"], entry["inputs"]
        cases = (
            {},
            {"label_delay": LABEL_DELAY},
            {"components": component_count, "adapt": sysid2c.PCR(0.99)},
        )
        models = [sysid2c.fit(*arguments, model="pcr", validate=False, **case) for case in cases]
        errors = [f"{compute_rms(model.start().run(test).predictions - y):.3g}" for model in models]
        naive = [
            f"{compute_rms(y[delay + 1 :] - y[: -delay - 1]):.3g}" for delay in (0, LABEL_DELAY)
        ]
        columns = [*entry["inputs"], entry["output"]]
        tables = (np.column_stack([log[name] for name in columns]) for log in (train, test))
        exact = compute_rms(predict_by_exact_pcr(*tables, component_count, 0.99) - y)
        output = models[0].spec.output
        settings = f"{output.pca.components}, {output.adaptation.rule.forgetting}"
        cells = (
            entry["name"],
            errors[0],
            settings,
            naive[0],
            errors[1],
            naive[1],
            errors[2],
            f"{exact:.3g}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def print_alarm_rates(directory: Path) -> None:
    """Print the alarm rates of PCA monitoring for some faults of the Tennessee Eastman process."""
    limits = {"components": 11, "limits_from": directory / "d00_te.csv"}
    frozen = sysid2c.fit(directory / "d00.csv", model="pca", adapt=None, **limits)
    default = sysid2c.fit(directory / "d00.csv", model="pca")
    print("\n| fault | T² | Q | either, default |\n|---|--:|--:|--:|")
    for fault in (0, 1, 4, 6):
        log = directory / f"d{fault:02}_te.csv"
        diagnosis = frozen.monitor(log)
        alarms = diagnosis.t2 > diagnosis.t2_limit, diagnosis.q > diagnosis.q_limit
        rates = (a[160:].mean() for a in (*alarms, default.start().run(log).diagnosis.alarm))
        print(f"| {fault or 'none'} | {' | '.join(f'{rate:.3f}' for rate in rates)} |")


def print_gmdh_errors(directory: Path) -> None:
    """Print the size and test error of a GMDH network for each static data set."""
    print("\n| set | nodes | test RMSE |\n|---|--:|--:|")
    for entry, train, test in read_data_sets(directory):
        model = sysid2c.fit(train, entry["output"], entry["inputs"], model="gmdh", validate=False)
        error = compute_rms(model.one_step(test) - test[entry["output"]])
        print(f"| {entry['name']} | {len(model.spec.output.nodes) + 1} | {error:.3f} |")


if __name__ == "__main__":
    print_soft_sensor_errors(Path(sys.argv[1], "soft_sensor"))
    print_alarm_rates(Path(sys.argv[1], "soft_sensor", "tennessee_eastman"))
    print_gmdh_errors(Path(sys.argv[1], "static"))
