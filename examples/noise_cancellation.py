"""Noise cancellation with NLMS. The signals are simulated.

The primary microphone records a tone, plus a machine through an unknown echo path. The reference
microphone records only the machine. A FIR filter adapts to the path; its error is the clean tone.

    python examples/noise_cancellation.py [PLOT.png]
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import sysid2c
from plotting import save_figure

rng, k = np.random.default_rng(0), np.arange(12_000)
tone = 0.2 * np.sin(k / 12)
reference = rng.normal(size=len(k))
primary = tone + lfilter(np.cos(np.arange(16)) * 0.8 ** np.arange(16), [1], reference)
log = {"reference": reference, "primary": primary}

training_log = {name: values[:2000] for name, values in log.items()}
model = sysid2c.fit(training_log, "primary", taps=16, adapt=sysid2c.NLMS(step=0.02, start="zero"))
cleaned = primary - model.start().run(log).predictions

before, after = (np.std((signal - tone)[-4000:]) for signal in (primary, cleaned))
reduction_db = 20 * np.log10(before / after)
print(f"The noise is down by {reduction_db:.0f} dB.")

figure, (full_axes, zoom_axes) = plt.subplots(2, figsize=(8, 5), layout="constrained")
for axes, rows in ((full_axes, k), (zoom_axes, k[-300:])):
    axes.plot(rows, primary[rows], color="0.8", label="primary")
    axes.plot(rows, cleaned[rows], label="cleaned")
    axes.set(ylabel="sound")
zoom_axes.plot(k[-300:], tone[-300:], "k--", label="tone")
zoom_axes.set(xlabel="sample")
figure.legend(*zoom_axes.get_legend_handles_labels(), loc="outside right center")
full_axes.set(title="Noise cancellation with NLMS")
save_figure(figure, __file__)
