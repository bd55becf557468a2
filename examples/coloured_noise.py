"""The bias of least squares under coloured noise, and its removal by ELS. The plant is simulated.

python examples/coloured_noise.py [PLOT.png]
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import sysid2c
from plotting import save_figure

TERMS = ["y[k-1]", "u[k-2]", "y[k-1]*u[k-1]"]


def simulate_log(seed: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    u, y = rng.uniform(-1, 1, 3000), lfilter([1, 0.8], [1], rng.normal(0, 0.2, 3000))
    for k in range(2, 3000):
        y[k] += 0.2 * y[k - 1] + 0.9 * u[k - 2] + 0.1 * y[k - 1] * u[k - 1]
    return {"u": u, "y": y}


estimates: dict[str, list[float]] = {"least squares": [], "extended": [], "recursive extended": []}
for log in map(simulate_log, range(50)):
    ordinary = sysid2c.fit(log, terms=TERMS, adapt=None)
    rels = sysid2c.RELS(forgetting=1, start="zero")
    extended = sysid2c.fit(log, terms=TERMS, estimator="els", noise_lags=1, adapt=rels)
    estimates["least squares"].append(ordinary.coefficients[0])
    estimates["extended"].append(extended.coefficients[0])
    estimates["recursive extended"].append(extended.start().run(log).coefficients[-1, 0])

figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
for name, values in estimates.items():
    print(f"{name}: {np.mean(values):.3f}")
    axes.hist(values, bins=np.arange(0.15, 0.35, 0.004), histtype="step", linewidth=2, label=name)
axes.axvline(0.2, color="k", linestyle="--", label="true")
axes.set(title="50 logs with coloured noise", xlabel="coefficient of y[k-1]", ylabel="logs")
axes.legend()
save_figure(figure, __file__)
