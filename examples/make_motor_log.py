"""Writes motor.csv. It is simulated: no real motor was measured.

A DC motor turns a fan, whose drag grows with the square of the speed. The drive's duty cycle steps
at random, and a noisy tachometer is read every 10 ms.
"""

from pathlib import Path

import numpy as np

ROW_COUNT = 3000
SAMPLE_TIME = 0.01  # s
SUBSTEPS = 20
RPM_AT_FULL_DRIVE = 4000.0  # with no drag
ELECTRICAL_TIME_CONSTANT = 0.008  # s
MECHANICAL_TIME_CONSTANT = 0.09  # s
DRAG = 1e-4  # per rpm
NOISE_STD = 2.0  # rpm


def simulate_motor_log() -> str:
    """Return the text of motor.csv."""
    rng = np.random.default_rng(1)
    pwm = np.repeat(rng.uniform(0, 1, ROW_COUNT).round(3), rng.integers(2, 30, ROW_COUNT))[
        :ROW_COUNT
    ]
    lines = ["# Simulated by make_motor_log.py; not a measurement", "time (s),pwm,speed"]
    drive = speed = 0.0
    for row, duty in enumerate(pwm):
        lines.append(f"{row * SAMPLE_TIME:.2f},{duty:.3f},{speed + rng.normal(0, NOISE_STD):.1f}")
        for _ in range(SUBSTEPS):
            drive += (
                (RPM_AT_FULL_DRIVE * duty - drive)
                * SAMPLE_TIME
                / SUBSTEPS
                / ELECTRICAL_TIME_CONSTANT
            )
            speed += (
                (drive - speed - DRAG * speed**2)
                * SAMPLE_TIME
                / SUBSTEPS
                / MECHANICAL_TIME_CONSTANT
            )
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("motor.csv").write_text(simulate_motor_log(), newline="\n")
