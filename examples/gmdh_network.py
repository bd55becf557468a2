"""A GMDH network of a pump's efficiency, from four readings. The pump is simulated.

python examples/gmdh_network.py [PLOT.png]
"""

import matplotlib.pyplot as plt
import numpy as np

import sysid2c
from plotting import save_figure

rng = np.random.default_rng(0)
flow, speed, temperature, wear = rng.uniform([10, 1000, 5, 0], [60, 3000, 80, 1], (1500, 4)).T
flow_factor = np.exp(-((flow / speed * 60 - 1.1) ** 2))
efficiency = 80 * flow_factor * (1 - 0.2 * wear) + 0.05 * temperature + rng.normal(0, 0.5, 1500)
log = {"flow": flow, "speed": speed, "temperature": temperature, "wear": wear, "y": efficiency}
train, test = (
    {name: values[rows] for name, values in log.items()}
    for rows in (slice(1000), slice(1000, None))
)

models = {
    "linear": sysid2c.fit(train, lags=0, degree=1, terms="all", adapt=None),
    "GMDH": sysid2c.fit(train, model="gmdh", layers=6),
}
print(models["GMDH"])

figure, axes = plt.subplots(figsize=(6, 5), layout="constrained")
rmse = {}
for name, model in models.items():
    predictions = model.one_step(test)
    rmse[name] = np.sqrt(np.mean((predictions - test["y"]) ** 2))
    axes.plot(test["y"], predictions, ".", markersize=4, label=f"{name}: RMSE {rmse[name]:.1f}")
axes.axline((0, 0), slope=1, color="k", linewidth=0.8)
axes.set(title="Efficiency on unseen rows", xlabel="measured, %", ylabel="predicted, %")
axes.legend()
save_figure(figure, __file__)
