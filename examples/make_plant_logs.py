"""Writes tank.csv and plant.csv, which the manual uses. Both are simulated."""

from pathlib import Path

import numpy as np
from scipy.signal import lfilter

ROW_COUNT = 600


def simulate_tank(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Simulate a pump that drives a flow, which fills a leaking tank."""
    pump = np.repeat(rng.uniform(0, 1, ROW_COUNT // 10), 10)
    flow = lfilter([0, 0.4], [1, -0.6], pump + rng.normal(0, 0.01, ROW_COUNT))
    level = lfilter([0, 0.2], [1, -0.9], flow + rng.normal(0, 0.01, ROW_COUNT))
    return {"pump": pump, "level": level, "flow": flow}


def simulate_plant(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Simulate four sensors and a lab value, which depend on two latent variables."""
    heat, load = lfilter([0.5], [1, -0.8], rng.normal(size=(2, ROW_COUNT)))
    noise_free = {"top": heat, "bottom": heat + load, "reflux": heat - load, "feed": load}
    noise_free["butane"] = 2 * heat + load + 0.2 * heat * load
    return {name: values + rng.normal(0, 0.05, ROW_COUNT) for name, values in noise_free.items()}


if __name__ == "__main__":
    for stem, simulate in (("tank", simulate_tank), ("plant", simulate_plant)):
        columns = simulate(np.random.default_rng(1))
        header = f"# Simulated by make_plant_logs.py; not a measurement\n{','.join(columns)}"
        with Path(__file__).with_name(f"{stem}.csv").open("w", newline="\n") as file:
            np.savetxt(file, np.transpose([*columns.values()]), "%.3f", ",", "\n", header, "", "")
