"""The effect of online adaptation on the error for each public data set, at default settings.

    python benchmarks/learning_accuracy.py DIRECTORY

DIRECTORY is as for public_sets.py. Every figure is a test RMSE divided by that of the frozen model.
"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import sysid2c
from sysid2c.api.fit_request import FitRequest
from sysid2c.estimators import list_adapt_choices


def compute_error_ratios(
    train: sysid2c.Log, test: sysid2c.Log, output: str
) -> tuple[dict[str, float], str]:
    """Return the error ratio of each adaptation method, and a description of the default one."""
    y, warmup = test[output], 50 if len(test) >= 300 else 10

    def compute_rmse(predictions: np.ndarray) -> float:
        return float(np.sqrt(np.mean((predictions - y)[warmup:] ** 2)))

    request = FitRequest(train, output, None, {"validate": False})  # one search serves every rule
    default = request.fit()
    frozen_rmse = compute_rmse(default.one_step(test))
    ratios = {"default": compute_rmse(default.start().run(test).predictions) / frozen_rmse}
    online = default.start()
    online.run(train)
    online.clear_history()
    rows = np.column_stack([test[name] for name in default.inputs])
    free_run = [
        online.observe(u, y[k]) if k < warmup else online.simulate(u) for k, u in enumerate(rows)
    ]
    ratios["free run"] = compute_rmse(np.array(free_run)) / compute_rmse(
        default.simulate(test, warmup)
    )
    for name in list_adapt_choices():
        model = (
            sysid2c.fit(train, output, adapt=name, validate=False)
            if name == "rels"
            else request.fit(adapt=name)
        )
        ratios[name] = compute_rmse(model.start().run(test).predictions) / compute_rmse(
            model.one_step(test)
        )
    return ratios, default.summary()["learning"]


def main(directory: Path) -> None:
    """Print the error ratios for each data set in `directory`, then their means by method."""
    print("| set | the default | one step | free run, after learning | worst other, one step |")
    print("|---|---|--:|--:|---|")
    table = []
    for entry in json.loads((directory / "index.json").read_text()):
        logs = (sysid2c.read_log(directory / entry["name"] / f"{p}.csv") for p in ("train", "test"))
        ratios, learning = compute_error_ratios(*logs, entry["output"])
        worst = max(list_adapt_choices(), key=ratios.__getitem__)
        figures = (
            f"{ratios['default']:.2f} | {ratios['free run']:.2f} | {ratios[worst]:.2f} ({worst})"
        )
        print(f"| {entry['name']} | {learning} | {figures} |", flush=True)
        table.append(ratios)
    for name in table[0]:
        column = [ratios[name] for ratios in table]
        print(f"{name}: geometric mean {geometric_mean(column):.3f}, worst {max(column):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
