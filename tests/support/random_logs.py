"""Random plants in open and closed loop, logged with the extra columns that real logs have."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import sysid2c

# A note that contains one of these tells the user that the model may be wrong.
WARNING_PHRASES = ("Warning", "acts back", "says little", "uses none")


class RandomLog(NamedTuple):
    """A simulated log, and the plant that produced it."""

    columns: dict  # in random order; the output is "y"
    plants: dict  # the numerator and denominator of the transfer function, by true input
    description: str


def draw_plant(random, kinds=("lag", "two lags", "resonance")):
    """Return the numerator, denominator and kind of a random, strictly causal plant.

    Its DC gain is 1, unless it is an integrator.
    """
    kind = str(random.choice(kinds))
    pole = np.exp(-1 / np.exp(random.uniform(np.log(3), np.log(40))))
    poles = {
        "lag": [pole],
        "two lags": [pole, pole ** random.uniform(2, 6)],
        "resonance": pole ** (1 + np.array([1j, -1j]) * random.uniform(0.7, 2.5)),
        "integrator": [1.0],
        "unstable": [1 + (1 - pole) / 3],
    }[kind]
    denominator = np.poly(poles).real
    gain = 1 - pole if kind == "integrator" else abs(denominator.sum())
    delay = random.choice([1, 1, 1, 2, 3])
    return np.r_[np.zeros(delay), gain], denominator, kind


def draw_signal(random, row_count, kinds):
    """Return a random signal with a standard deviation near 1, and which of `kinds` it is."""
    kind, time = str(random.choice(kinds)), np.arange(row_count)
    knots = np.cumsum(np.r_[0, random.integers(1, 4, row_count) * random.integers(20, 70)])
    levels = random.uniform(-1.7, 1.7, len(knots))
    if kind == "steps":
        return levels[np.searchsorted(knots, time, "right") - 1], kind
    if kind == "ramps":
        return np.interp(time, knots, levels), kind
    if kind == "binary":
        return np.repeat(random.choice([-1.0, 1.0], row_count), random.integers(2, 15))[time], kind
    if kind == "sines":
        phases = np.outer(time, random.uniform(0.005, 0.15, 8)) + random.uniform(0, 7, 8)
        return np.sin(phases).sum(axis=1) / 2, kind
    noise = lfilter([1], [1, -random.choice([0, 0.8, 0.95])], random.normal(size=row_count))
    return noise / noise.std(), kind


def draw_log_uniform(random, low, high):
    """Return a number from `low` to `high`, whose logarithm is uniformly distributed."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def shuffle_columns(random, columns):
    """Return `columns` as a logger writes them: in random order, rounded to about five digits."""
    order = random.permutation(list(columns))
    digits = {name: 4 - int(np.log10(np.std(columns[name]) + 1e-9)) for name in order}
    return {str(name): np.round(columns[name], digits[name]) for name in order}


def draw_open_loop(seed):
    """Return an open-loop log of one or two inputs, with columns derived from the output."""
    random = np.random.default_rng([seed, 1])
    row_count, columns, plants, tags = int(random.integers(600, 2000)), {}, {}, []
    noise_free = np.zeros(row_count)
    for name in ("u", "v")[: random.choice([1, 1, 2])]:
        signal, kind = draw_signal(
            random, row_count, ["steps", "steps", "binary", "ramps", "sines", "noise"]
        )
        if columns and random.random() < 0.3:
            signal, kind = signal + 0.7 * columns["u"], f"correlated {kind}"
        numerator, denominator, plant_kind = draw_plant(random)
        numerator *= random.choice([-1, 1]) * random.uniform(0.5, 2)
        if random.random() < 0.2:
            numerator, plant_kind = numerator[-1:], f"{plant_kind} with feedthrough"
        noise_free += lfilter(numerator, denominator, signal)
        columns[name], plants[name] = signal, (numerator, denominator)
        tags += [kind, plant_kind]
    scale = noise_free.std()
    if random.random() < 0.3:
        drift = lfilter([0.14], [1, -0.99], random.normal(size=row_count))
        noise_free += drift * scale * random.uniform(0.02, 0.15)
        tags.append("drift")
    noise_std = scale * draw_log_uniform(random, 0.002, 0.05)
    offset = random.choice([0, 5 * scale])
    y = offset + noise_free + random.normal(0, noise_std, row_count)
    rate, window = random.uniform(0.03, 0.5), random.integers(3, 20)
    derived = {
        "other_unit": 1.8 * y + 32,
        "filtered": y[0] + lfilter([rate], [1, rate - 1], y - y[0]),
        "moving_average": y[0] + lfilter(np.ones(window) / window, [1], y - y[0]),
        "integral": np.cumsum(y) * 0.01,
        "encoder": np.cumsum(offset + noise_free) * 0.01,
        "difference": np.diff(y, prepend=y[0]) / 0.01,
        "product": y * (columns["u"] + random.choice([0, 3])),
        "square": y**2,
        "second_sensor": noise_free
        + random.normal(0, noise_std * random.uniform(0.3, 3), row_count),
        "neighbour": lfilter([0.6 * rate / 4], [1, rate / 4 - 1], noise_free)
        + random.normal(0, noise_std, row_count),
    }
    for name in random.choice(list(derived), random.integers(1, 4), replace=False):
        columns[str(name)] = derived[name]
    tags.append(f"noise {noise_std / scale:.3f}")
    return RandomLog(shuffle_columns(random, columns | {"y": y}), plants, ", ".join(tags))


def draw_closed_loop(seed):
    """Return a log of a plant under PID control, with some of the controller's internal signals."""
    random = np.random.default_rng([seed, 2])
    kinds, law = ("lag", "lag", "two lags", "resonance", "integrator", "unstable"), None
    while not law:
        numerator, denominator, plant_kind = draw_plant(random, kinds)
        law = draw_control_law(random, numerator, denominator)
    row_count = int(random.integers(800, 2000))
    set_point, kind = draw_signal(random, row_count, ["steps", "steps", "steps", "ramps", "sines"])
    options = {
        "feedforward": random.uniform(0.3, 1.2) * (random.random() < 0.3),
        "weight": random.uniform(0, 0.8) if law["ki"] and random.random() < 0.3 else 1.0,
        "derivative_weight": float(random.random() < 0.5),
        "limit": np.inf,
        "noise": draw_log_uniform(random, 0.002, 0.03),
        "process_noise": draw_log_uniform(random, 0.01, 0.2) * (random.random() < 0.5),
        "dither": random.uniform(0.05, 0.3) * (random.random() < 0.15),
        "second_actuator": random.uniform(0.3, 0.7) * (random.random() < 0.15),
    }
    noise_seed = random.integers(2**32)
    signals = simulate_loop(numerator, denominator, set_point, noise_seed, law | options)
    if plant_kind != "unstable" and random.random() < 0.3:
        options["limit"] = np.quantile(np.abs(signals["u"]), random.uniform(0.85, 0.98))
        signals = simulate_loop(numerator, denominator, set_point, noise_seed, law | options)

    gain = random.choice([-1, 1, 1]) * draw_log_uniform(random, 0.05, 20)
    offset, v_fraction = random.choice([0, 20]), options["second_actuator"]
    columns = {"y": offset + signals["y"], "u": signals["u"] / gain + random.choice([0, 50])}
    plants = {"u": (numerator * gain * (1 - v_fraction), denominator)}
    if v_fraction:
        columns["v"], plants["v"] = (
            signals["v"] / gain,
            (numerator * gain * v_fraction, denominator),
        )
    optional = {
        "error": set_point - signals["y"],
        "p_term": signals["p_term"] / gain,
        "i_term": signals["i_term"] / gain,
        "d_term": signals["d_term"] / gain,
        "filtered": offset + lfilter([0.2], [1, -0.8], signals["y"]),
    }
    if not (law["ki"] or law["kd"]):  # under P control, the P term is the actuator signal
        del optional["p_term"]
    columns |= {n: s for n, s in optional.items() if s.any() and random.random() < 0.25}
    if random.random() < 0.7:
        columns["set_point"] = offset + set_point
    tags = [f"{name} {value:.3g}" for name, value in (law | options).items() if value]
    return RandomLog(shuffle_columns(random, columns), plants, ", ".join([plant_kind, kind, *tags]))


def draw_control_law(random, numerator, denominator):
    """Return random P, PI, PD or PID settings that give a well damped loop, or else None."""
    for _ in range(30):
        kp = draw_log_uniform(random, 0.5, 8)
        ki = kp / draw_log_uniform(random, 5, 80) * (random.random() < 0.75)
        kd = kp * draw_log_uniform(random, 0.5, 6) * (random.random() < 0.35)
        pole, delay = random.choice([0, 0.5, 0.8]), int(random.choice([0, 0, 0, 1, 2]))
        integrator, lag = np.array([1, -float(bool(ki))]), np.array([1, -pole])
        poles = np.convolve(integrator, lag)
        zeros = kp * poles + ki * np.r_[lag, 0] + kd * (1 - pole) * np.convolve([1, -1], integrator)
        characteristic = np.polynomial.polynomial.polyadd(
            np.convolve(denominator, poles), np.convolve(numerator, np.r_[np.zeros(delay), zeros])
        )
        roots = np.roots(characteristic)
        if (np.abs(roots) < np.minimum(0.995, np.exp(-0.15 * np.abs(np.angle(roots))))).all():
            return {"kp": kp, "ki": ki, "kd": kd, "pole": pole, "delay": delay}
    return None


def simulate_loop(numerator, denominator, set_point, seed, law):
    """Return the signals of the closed loop, by name. `law` has the controller and noise settings.

    The second actuator, v, follows the same demand as u, with independent excitation.
    """
    noise = np.random.default_rng(seed).normal(size=(len(set_point), 4))
    noise *= [law["noise"], law["process_noise"], law["dither"], 0.3]
    states, plant_inputs, measured = [0.0] * 2, [0.0] * len(numerator), [0.0] * 3
    poles, gain = np.r_[-denominator[1:], 0][:2].tolist(), float(numerator[-1])
    integral = derivative = previous = 0.0
    rows, limit = [], law["limit"]
    for target, (sensor, load, dither, excitation) in zip(
        set_point.tolist(), noise.tolist(), strict=True
    ):
        states.append(
            poles[0] * states[-1] + poles[1] * states[-2] + gain * plant_inputs[1 - len(numerator)]
        )
        measured.append(states[-1] + sensor)
        y = measured[-1 - law["delay"]]
        proportional = law["kp"] * (law["weight"] * target - y)
        derivative_input = law["derivative_weight"] * target - y
        change, previous = derivative_input - previous, derivative_input
        derivative = law["pole"] * derivative + law["kd"] * (1 - law["pole"]) * change
        increment = law["ki"] * (target - y)
        demand = proportional + integral + increment + derivative + law["feedforward"] * target
        integral += increment * (abs(demand) < limit or demand * increment < 0)
        u, v = (min(max(demand + extra, -limit), limit) for extra in (dither, excitation))
        plant_inputs.append(u + law["second_actuator"] * (v - u) + load)
        rows.append((measured[-1], u, v, proportional, integral, derivative))
    names = "y", "u", "v", "p_term", "i_term", "d_term"
    return dict(zip(names, np.array(rows).T, strict=True))


class Outcome(NamedTuple):
    """How the fit of one random log compares with the true plant."""

    has_true_inputs: bool  # and the correct value of `closed_loop`
    is_silently_wrong: bool  # a wrong plant, with neither a warning nor an error
    response_error: float


def evaluate_fit(log, closed_loop, **options):
    """Fit `log` with `options`, and compare the model with the true plant.

    The model is wrong if a response has an error above 25%, or if it reads a wrong column.
    """
    try:
        model = sysid2c.fit(log.columns, "y", **options)
    except sysid2c.LogError:
        return Outcome(False, False, np.nan)
    uses_true_inputs = set(model.used_inputs) == set(log.plants)
    error = max(compute_response_error(model, log, name, closed_loop) for name in log.plants)
    is_wrong = not error < 0.25 or not set(model.used_inputs) <= set(log.plants)
    is_warned = any(phrase in note for note in model.notes for phrase in WARNING_PHRASES)
    return Outcome(
        uses_true_inputs and model.closed_loop == closed_loop, is_wrong and not is_warned, error
    )


def compute_response_error(model, log, name, closed_loop):
    """Return the relative error of the model's response to a small change of the input `name`.

    For a closed-loop log, whose plant may be unstable, the change is a step of 40 samples.
    Otherwise it is the logged input, since a few slow sines do not determine how a step starts.
    """
    signal, first = log.columns[name], model.history + 1
    change = np.full(40, signal.std()) if closed_loop else signal - signal.mean()
    change = np.r_[np.zeros(first), 0.1 * change]
    baseline = {key: np.full(len(change), values.mean()) for key, values in log.columns.items()}
    unbounded = sysid2c.Model(model.spec.with_output(bounds=None))
    perturbed = baseline | {name: baseline[name] + change}
    actual = unbounded.simulate(perturbed) - unbounded.simulate(baseline)
    expected = lfilter(*log.plants[name], change)
    rows = slice(first + 100 * (not closed_loop), None)
    return float(np.linalg.norm((actual - expected)[rows]) / np.linalg.norm(expected[rows]))
