"""PCA with no output finds a failed sensor, and says which. The plant is simulated.

python examples/sensor_fault.py [PLOT.png]
"""

import matplotlib.pyplot as plt
import numpy as np

import sysid2c
from plotting import save_figure

rng = np.random.default_rng(0)
readings = rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 8))
readings += rng.normal(0, 0.1, readings.shape)
readings[2600:2800, 3] += 1.5  # a bias, well inside the sensor's normal range
normal, monitored = (
    {f"sensor {i}": part[:, i] for i in range(8)} for part in np.split(readings, [2000])
)

model = sysid2c.fit(normal, model="pca")
diagnosis = model.start().run(monitored).diagnosis
contributions = diagnosis.q_parts[diagnosis.q > diagnosis.q_limit].mean(axis=0)
faulty_sensor = model.inputs[contributions.argmax()]
print(
    f"{model}\n\n{diagnosis.alarm.sum()} samples are flagged, and {faulty_sensor} contributes most."
)

figure, (t2, q, bar_axes) = plt.subplots(3, figsize=(8, 6), layout="constrained")
for axes, name, values, limit in (
    (t2, "T²", diagnosis.t2, diagnosis.t2_limit),
    (q, "Q", diagnosis.q, diagnosis.q_limit),
):
    axes.semilogy(values, linewidth=0.6)
    axes.axhline(limit, color="k", linestyle="--", label="limit")
    axes.set(ylabel=name, xlabel="sample")
t2.legend(loc="lower right")
bar_axes.bar(model.inputs, contributions)
bar_axes.set(ylabel="contribution to Q, when flagged")
t2.set(title="A failed sensor, against the control limits")
save_figure(figure, __file__)
