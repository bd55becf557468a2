"""The default fit of simulated plants of many kinds, against polynomials by least squares.

    python benchmarks/simulated_plants.py [SEED]

Each figure is the free-run RMSE on a second log, divided by the standard deviation of its output.
The search was developed on the seeds 0 to 5.
"""

import sys
from collections.abc import Callable
from statistics import geometric_mean

import numpy as np
from scipy.signal import butter, lfilter

import sysid2c

Array = np.ndarray
Random = np.random.Generator
Plant = Callable[[Random, int], tuple[list[Array], Array]]
PLANTS: dict[str, Plant] = {}
BASELINE_OPTIONS = {"degree": 3, "estimator": "ls"}


def register_plant(function: Plant) -> Plant:
    """Add `function` to PLANTS, under its name without the verb. It returns inputs and output."""
    PLANTS[function.__name__.removeprefix("simulate_")] = function
    return function


def draw_levels(
    random: Random, row_count: int, hold: float, low: float = -1, high: float = 1
) -> Array:
    """Return random levels from `low` to `high`, which last `hold` samples on average."""
    return random.uniform(low, high, row_count)[
        np.cumsum(random.random(row_count) < 1 / hold) % row_count
    ]


def draw_lowpass_noise(random: Random, row_count: int, cutoff: float) -> Array:
    """Return low-pass noise of unit variance. `cutoff` is a fraction of the Nyquist frequency."""
    noise = lfilter(*butter(4, cutoff), random.normal(size=row_count))
    return noise / noise.std()


def apply_lag(u: Array, time_constant: float, delay: int = 1) -> Array:
    """Filter `u` by a first-order lag with unit gain. Both times are in samples."""
    pole = np.exp(-1 / time_constant)
    return lfilter([0] * delay + [1 - pole], [1, -pole], u)


def apply_resonance(u: Array, frequency: float, damping: float) -> Array:
    """Filter `u` by a resonance with unit gain. `frequency` is in radians per sample."""
    radius = np.exp(-damping * frequency)
    denominator = [1, -2 * radius * np.cos(frequency), radius**2]
    return lfilter([0, sum(denominator) / 2, sum(denominator) / 2], denominator, u)


def integrate_ode(
    compute_derivatives: Callable[..., tuple], initial_state: tuple, *inputs: Array
) -> Array:
    """Return the states at each sample, by the midpoint rule with a zero-order hold on `inputs`."""
    state, states = initial_state, []
    for sample in zip(*(u.tolist() for u in inputs), strict=True):
        states.append(state)
        for _ in range(4):
            midpoint = [
                x + r / 8 for x, r in zip(state, compute_derivatives(*state, *sample), strict=True)
            ]
            state = [
                x + r / 4
                for x, r in zip(state, compute_derivatives(*midpoint, *sample), strict=True)
            ]
    return np.array(states).T


@register_plant
def simulate_flexible_structure(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_lowpass_noise(random, row_count, 0.6)
    modes = [(0.21, 0.02, 1), (0.55, 0.015, -0.6), (0.9, 0.02, 0.3), (1.35, 0.01, 0.2)]
    return [u], sum(
        weight * apply_resonance(u, frequency, damping) for frequency, damping, weight in modes
    )


@register_plant
def simulate_hardening_spring(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = 0.03 * draw_lowpass_noise(random, row_count, 0.3)
    return [u], integrate_ode(lambda x, v, f: (v, f - 0.05 * v - 0.16 * x - 0.1 * x**3), (0, 0), u)[
        0
    ]


@register_plant
def simulate_hysteretic_mount(random: Random, row_count: int) -> tuple[list[Array], Array]:
    def compute_derivatives(x: float, v: float, z: float, force: float) -> tuple:
        return v, force - 0.01 * v - 0.05 * x - z, 0.05 * v - 0.8 * abs(v) * z + 0.3 * v * abs(z)

    u = 0.05 * draw_lowpass_noise(random, row_count, 0.2)
    return [u], integrate_ode(compute_derivatives, (0, 0, 0), u)[0]


@register_plant
def simulate_battery(random: Random, row_count: int) -> tuple[list[Array], Array]:
    current = draw_levels(random, row_count, 15, -2, 2)
    current += 1.2 * np.sign(np.sin(np.arange(row_count) * 14 / row_count))
    charge = np.clip(0.7 - 1.3 * np.cumsum(current) / row_count, 0.02, 1)
    open_circuit_voltage = 3.4 + 0.6 * charge - 0.4 * np.exp(-9 * charge)
    return [current], open_circuit_voltage - 0.03 * current - 0.015 * apply_lag(
        current, 6
    ) - 0.02 * apply_lag(current, 50)


@register_plant
def simulate_drive_with_friction(random: Random, row_count: int) -> tuple[list[Array], Array]:
    def compute_derivatives(i: float, w: float, volts: float) -> tuple:
        return (volts - i - 0.5 * w) / 2, (i - 0.1 * w - 0.2 * np.tanh(30 * w)) / 12

    u = draw_levels(random, row_count, 25)
    return [12 * u], 1500 * integrate_ode(compute_derivatives, (0, 0), u)[1]


@register_plant
def simulate_valve_with_dead_zone(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_levels(random, row_count, 12, 0, 100)
    return [u], 2 + apply_lag(apply_lag(np.clip(u - 25, 0, 55), 6, 3), 2) / 10


@register_plant
def simulate_fan(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_levels(random, row_count, 20)
    return [u], integrate_ode(lambda w, t: ((t - w * abs(w) - 0.05 * w) / 10,), (0,), u)[0]


@register_plant
def simulate_reactor(random: Random, row_count: int) -> tuple[list[Array], Array]:
    def compute_derivatives(c: float, t: float, coolant: float) -> tuple:
        reacted = 7.2e10 * np.exp(-1e4 / t) * c
        cooled = coolant / 100 * (1 - np.exp(-700 / coolant)) * (350 - t)
        return (1 - c - reacted) / 10, (350 - t + 200 * reacted + cooled) / 10

    u = draw_levels(random, row_count, 12, 92, 107)
    return [u], integrate_ode(compute_derivatives, (0.09, 441), u)[0]


@register_plant
def simulate_column_with_three_inputs(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = [draw_levels(random, row_count, hold) for hold in (15, 25, 40)]
    y = (
        12.8 * apply_lag(u[0], 16.7, 2)
        - 18.9 * apply_lag(u[1], 21, 5)
        + 3.8 * apply_lag(apply_lag(u[2], 15, 8), 4)
    )
    return u, 80 + y + 8 * apply_lag(random.normal(size=row_count), 40)


@register_plant
def simulate_mixer_with_four_inputs(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = [
        draw_levels(random, row_count, 8, 0.5, 1.5),
        *(draw_lowpass_noise(random, row_count, c) for c in (0.1, 0.2, 0.05)),
    ]
    y = integrate_ode(
        lambda c, q, a, b: ((q * (1 + 0.3 * a - c) - 0.4 * c + 0.1 * b) / 6,), (1,), *u[:3]
    )
    return u, y[0] + 0.1 * apply_lag(random.normal(size=row_count), 10)


@register_plant
def simulate_radiant_heater(random: Random, row_count: int) -> tuple[list[Array], Array]:
    def compute_derivatives(t: float, sensor: float, volts: float) -> tuple:
        return (3 * volts**2 - (t - 295) - 4e-9 * (t**4 - 295**4)) / 80, (t - sensor) / 12

    u = draw_levels(random, row_count, 70, 2, 10)
    return [u], integrate_ode(compute_derivatives, (340, 340), u)[1]


@register_plant
def simulate_draining_tank(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_levels(random, row_count, 40, 0.1, 1)
    return [u], integrate_ode(lambda h, q: ((q - max(h, 0) ** 0.5) / 15,), (0.3,), u)[0]


@register_plant
def simulate_neutralisation(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_levels(random, row_count, 10)
    return [u], 7 + 1.2 * np.arcsinh(6 * apply_lag(u, 7, 2))


@register_plant
def simulate_clipping_amplifier(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_lowpass_noise(random, row_count, 0.5)
    return [u], apply_resonance(np.tanh(1.5 * apply_resonance(u, 0.5, 0.5) + 0.4), 0.3, 0.3)


@register_plant
def simulate_one_way_tachometer(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_levels(random, row_count, 9, -1, 1.6)
    return [u], np.abs(apply_lag(apply_resonance(u, 0.4, 0.35), 3))


@register_plant
def simulate_pendulum(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = 0.012 * draw_lowpass_noise(random, row_count, 0.15)
    return [u], integrate_ode(lambda a, w, t: (w, t - 0.06 * w - 0.05 * np.sin(a)), (0, 0), u)[0]


@register_plant
def simulate_buffer_level(random: Random, row_count: int) -> tuple[list[Array], Array]:
    inflow, outflow = (
        draw_levels(random, row_count, 12, 1, 3),
        draw_levels(random, row_count, 20, 1, 3),
    )
    return [inflow, outflow], 50 + 0.05 * np.cumsum(apply_lag(inflow, 4) - outflow + 0.01)


@register_plant
def simulate_conveyor(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_levels(random, row_count, 10)
    return [u], 3 * apply_lag(u, 5, 47)


@register_plant
def simulate_gusty_mast(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_levels(random, row_count, 4)
    return [u], apply_resonance(u + 0.35 * random.normal(size=row_count), 0.35, 0.1)


@register_plant
def simulate_thick_wall(random: Random, row_count: int) -> tuple[list[Array], Array]:
    u = draw_levels(random, row_count, 90, 0, 1)
    y = sum(weight * apply_lag(u, tau) for tau, weight in ((3, 10), (18, 25), (110, 30)))
    return [u], 20 + y + 3 * apply_lag(random.normal(size=row_count), 100)


def simulate_logs(name: str, seed: int) -> list[dict[str, Array]]:
    """Return a training and a test log of the plant `name`. `seed` also sets length and noise."""
    random = np.random.default_rng([seed, list(PLANTS).index(name)])
    row_count, noise = random.choice([500, 1000, 2500]), random.choice([0.003, 0.01, 0.04])
    logs, noise_std = [], None
    for _ in range(2):
        inputs, y = PLANTS[name](random, row_count + 200)
        noise_std = noise_std or noise * y[200:].std()
        columns = {f"u{i}": u for i, u in enumerate(inputs, 1)}
        columns["y"] = y + random.normal(0, noise_std, len(y))
        logs.append({name: values[200:] for name, values in columns.items()})
    return logs


def main(seed: int) -> None:
    """Print the errors of the default fit and of the baseline for each plant."""
    print("| plant | default | `--degree 3 --estimator ls` | lead |\n|---|--:|--:|--:|")
    error_ratios = []
    for name in PLANTS:
        train, test = simulate_logs(name, seed)
        models = (
            sysid2c.fit(train, adapt=None, validate=False, **options)
            for options in ({}, BASELINE_OPTIONS)
        )
        residuals = ((model.simulate(test, 50) - test["y"])[50:] for model in models)
        default_error, baseline_error = (
            np.sqrt(np.mean(errors**2)) / test["y"].std() for errors in residuals
        )
        error_ratios.append(baseline_error / default_error)
        print(
            f"| {name} | {default_error:.3g} | {baseline_error:.3g} | {error_ratios[-1]:.2f}x |",
            flush=True,
        )
    print(f"Geometric mean {geometric_mean(error_ratios):.2f}x, least {min(error_ratios):.2f}x")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 6)
