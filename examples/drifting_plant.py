"""A drifting plant, tracked by RLS. The plant is simulated.

python examples/drifting_plant.py [PLOT.png]
"""

import matplotlib.pyplot as plt
import numpy as np

import sysid2c
from plotting import save_figure

rng, k = np.random.default_rng(0), np.arange(6000)
pole = np.interp(k, [1500, 4000], [0.8, 0.6])  # a slow drift
gain = np.where(k < 4500, 0.5, 0.7)  # a step change
u, y = rng.uniform(-1, 1, len(k)), rng.normal(0, 0.02, len(k))
for index in k[1:]:
    y[index] += pole[index] * y[index - 1] + gain[index] * u[index - 1]
log = {"u": u, "y": y}

training_log = {name: values[:1000] for name, values in log.items()}
model = sysid2c.fit(training_log, terms=["y[k-1]", "u[k-1]"], adapt=sysid2c.RLS(forgetting=0.98))
run = model.start().run(log)

errors = {"frozen": y - model.one_step(log), "RLS": y - run.predictions}
rmse = {name: np.sqrt(np.mean(error[1000:] ** 2)) for name, error in errors.items()}
print(f"One-step RMSE: {rmse['frozen']:.3f} frozen, {rmse['RLS']:.3f} with RLS. The noise is 0.02.")

figure, (top, bottom) = plt.subplots(2, figsize=(8, 5), sharex=True, layout="constrained")
top.plot(run.coefficients, label=model.terms)
top.plot(pole, "k--", label="true")
top.plot(gain, "k--")
top.set(title="A drifting plant, tracked by RLS", ylabel="coefficient")
for name, error in errors.items():
    bottom.plot(error, label=name, linewidth=0.5, color="C2" if name == "RLS" else "0.6")
bottom.set(xlabel="sample", ylabel="one-step error")
for axes in (top, bottom):
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
save_figure(figure, __file__)
