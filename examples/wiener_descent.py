"""Descent paths on the cost surface of a Wiener filter with two taps.

python examples/wiener_descent.py [PLOT.png]
"""

import matplotlib.pyplot as plt
import numpy as np

import sysid2c
from plotting import save_figure

R, CROSS_CORRELATION, POWER = np.array([[1.0, 0.7], [0.7, 1.0]]), np.array([0.65, 0.2]), 0.6
METHODS = {
    "steepest, step 0.1": sysid2c.Descent("steepest", step=0.1),
    "steepest, step 0.55": sysid2c.Descent("steepest", step=0.55),
    "line search": sysid2c.Descent("line-search"),
    "Newton": sysid2c.Descent("newton"),
}
paths = {
    name: sysid2c.wiener(R, CROSS_CORRELATION, POWER, estimator=method).path
    for name, method in METHODS.items()
}
try:
    sysid2c.wiener(R, CROSS_CORRELATION, estimator=sysid2c.Descent("steepest", step=0.6))
except sysid2c.ModelError as error:
    print(error)

figure, (surface, costs) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
h = np.stack(np.meshgrid(np.linspace(-0.2, 1.5, 80), np.linspace(-1.0, 0.5, 80)), axis=-1)
cost = POWER - 2 * h @ CROSS_CORRELATION + np.sum(h @ R * h, axis=-1)
surface.contour(h[..., 0], h[..., 1], cost, levels=np.geomspace(0.055, 2, 14), colors="0.8")
for name, path in paths.items():
    print(f"{name}: h = {path.coefficients[-1].round(5)} after {path.updates[-1]} updates")
    surface.plot(*path.coefficients.T, ".-", label=name)
    costs.plot(path.updates[:30], path.cost[:30], ".-")
surface.set(title="The cost surface", xlabel="h[0]", ylabel="h[1]", aspect="equal")
surface.legend()
costs.set(title="The cost", xlabel="update", yscale="log")
save_figure(figure, __file__)
