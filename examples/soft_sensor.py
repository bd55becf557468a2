"""A soft sensor: ten sensors, and a sparse, delayed lab value. The plant is simulated.

python examples/soft_sensor.py [PLOT.png]
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import sysid2c
from plotting import save_figure

LABEL_INTERVAL, LABEL_DELAY = 10, 30
rng, k = np.random.default_rng(0), np.arange(6000)
latent = lfilter([0.2], [1, -0.98], rng.normal(size=(len(k), 3)), axis=0)
readings = latent @ rng.normal(size=(3, 10)) + rng.normal(0, 0.1, (len(k), 10))
weights = np.array([1, -1, 0.5]) + np.outer(k / 3000, [1, 0, -1])  # they drift
quality = 50 + np.sum(latent * weights, axis=1)
lab = np.where(k % LABEL_INTERVAL, np.nan, quality + rng.normal(0, 0.05, len(k)))
log = {f"sensor {i}": readings[:, i] for i in range(10)} | {"lab": lab}

training_log = {name: values[:2000] for name, values in log.items()}
model = sysid2c.fit(training_log, "lab", model="pcr", label_delay=LABEL_DELAY)
print(model)

# As firmware would: every sample updates the components, and a label comes with its inputs.
online, estimates = model.start(), []
for index in k[2000:]:
    estimates.append(online.update_inputs(readings[index]))
    if not np.isnan(lab[index - LABEL_DELAY]):
        online.learn_late(readings[index - LABEL_DELAY], lab[index - LABEL_DELAY])

predictions = {
    "last label": lab[(k[2000:] - LABEL_DELAY - 1) // LABEL_INTERVAL * LABEL_INTERVAL],
    "frozen": model.one_step(log)[2000:],
    "recursive PCR": np.array(estimates),
}
rmse = {
    name: np.sqrt(np.mean((values - quality[2000:]) ** 2)) for name, values in predictions.items()
}
figure, axes = plt.subplots(figsize=(9, 4), layout="constrained")
axes.plot(k[-600:], quality[-600:], "k", linewidth=2, label="true")
for name, values in predictions.items():
    axes.plot(k[-600:], values[-600:], linewidth=1, label=f"{name}: RMSE {rmse[name]:.2f}")
axes.set(
    title="The last 600 of 4,000 samples",
    xlabel="sample",
    ylabel="quality",
)
figure.legend(loc="outside right center")
save_figure(figure, __file__)
