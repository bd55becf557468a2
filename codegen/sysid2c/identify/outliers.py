"""Detection of outliers: samples that come from a sensor or logger fault, not from the plant.

A single outlier can dominate a fit. A value counts as one only where cause and effect disagree: the
output jumps away and back with no change of an input, or an input takes an extreme value and the
output does not respond as it does elsewhere.
"""

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.identify.granger import MIN_ROWS, SIGNIFICANT_EVIDENCE, LagRegressions

_MIN_SAMPLES = 50
_EXTREME_FACTOR = 20  # times the range of the middle 96% of a column
_JUMP_FACTOR = 8  # times the size of a large step
_LARGE_STEP_QUANTILE = 0.97
_SHORT_DELAY, _MAX_DELAY = 64, 400  # samples from an input's jump to the output's
_MAX_CLUSTERS = 4  # of one input's extreme values; each cluster is tested separately


def drop_outliers(values: FloatArray, names: list[str], dynamic: bool) -> list[str]:
    """Set the outliers in `values` to NaN, and return a note for each signal that had any.

    Parameters
    ----------
    values
        A row for each input, and then the output.
    names
        The name of each row.
    dynamic
        Whether the samples are a time series of a plant. If not, only a sample's
        magnitude can identify it as an outlier.
    """
    masks = find_outliers(values) if dynamic else [_find_extremes(samples) for samples in values]
    notes = []
    for name, samples, is_outlier in zip(names, values, masks, strict=True):
        if is_outlier.any():
            notes.append(
                f"Outliers of {name!r} that count as missing: {is_outlier.sum()}, "
                f"such as {samples[is_outlier][0]:g}."
            )
            samples[is_outlier] = np.nan
    return notes


def find_outliers(values: FloatArray, *, inputs_are_causes: bool = True) -> list[BoolArray]:
    """Return the mask of outliers for each row of `values`, whose last row is the output.

    If `inputs_are_causes` is false, a change of an input does not explain a jump of the output,
    since that input may be a copy of the output.
    """
    masks = [np.zeros(values.shape[1], bool) for _ in values]
    if values.shape[1] < _MIN_SAMPLES:
        return masks
    # A logger may write the same error code into several columns of a row.
    is_error_code = _find_candidates(values[-1]) & (values[:-1] == values[-1]).any(axis=0)
    is_error_code &= _find_extremes(values[-1]) if is_error_code.any() else False
    output = np.where(is_error_code, np.nan, values[-1])
    excursions = _find_excursions(output)
    causes = values[:-1] if inputs_are_causes and len(excursions) else ()
    for samples in causes:
        cause = np.where(is_error_code, np.nan, samples)
        excursions = excursions[~_find_explained_excursions(excursions, cause, output)]
    for start, end in excursions:
        masks[-1][start:end] = True
    masks[-1] |= is_error_code
    output[masks[-1]] = np.nan
    for samples, mask in zip(values[:-1], masks, strict=False):
        if (candidates := _find_candidates(samples)).any():
            mask |= candidates & is_error_code
            mask |= _find_input_outliers(
                np.where(mask, np.nan, samples), candidates & ~mask, output
            )
    return masks


def _find_extremes(samples: FloatArray) -> BoolArray:
    """Return the mask of samples that are far outside the range of the middle 96%.

    One -999 from a failed sensor would set that signal's scale, and hide its faults from a monitor.
    """
    if len(measured := samples[~np.isnan(samples)]) < _MIN_SAMPLES:
        return np.zeros(len(samples), bool)
    ranks = len(measured) // 50, -1 - len(measured) // 50
    low, high = np.partition(measured, ranks)[list(ranks)]
    return np.asarray(np.abs(samples - (low + high) / 2) > _EXTREME_FACTOR * (high - low or np.inf))


def _find_candidates(samples: FloatArray) -> BoolArray:
    """Return the mask of possible outliers: the extremes, and an isolated maximum or minimum.

    A value is isolated if its distance from all the others exceeds the range of those others.
    """
    candidates = np.zeros(len(samples), bool)
    span = np.fmax.reduce(samples) - np.fmin.reduce(samples)
    if np.fmax.reduce(np.abs(np.diff(samples)), initial=0) < span / 4:  # fast path: no large step
        return candidates
    for signed in (samples, -samples):
        is_maximum = signed == (maximum := np.fmax.reduce(signed))
        gap = maximum - np.fmax.reduce(signed[~is_maximum], initial=-np.inf)
        candidates |= is_maximum & (0 < span - gap < gap)
    return candidates | _find_extremes(samples)


def _compute_steps(samples: FloatArray) -> FloatArray:
    """Return each sample's difference from the previous measured one; 0 for a missing sample."""
    steps, measured = np.zeros(len(samples)), np.flatnonzero(~np.isnan(samples))
    steps[measured[1:]] = np.diff(samples[measured])
    return steps


def _find_jumps(steps: FloatArray) -> BoolArray:
    """Return the mask of `steps` that are many times larger than nearly all the others."""
    sizes = np.abs(steps)
    if sizes.max() <= _JUMP_FACTOR * sizes.mean():  # fast path, which needs no quantile
        return np.zeros(len(steps), bool)
    return np.asarray(sizes > _JUMP_FACTOR * np.quantile(sizes, _LARGE_STEP_QUANTILE))


def _find_excursions(samples: FloatArray) -> NDArray[np.intp]:
    """Return the start and end index of each run that is entered and left by opposite jumps.

    At either end of the log, one jump suffices. A run has a constant value, or only extreme values,
    whereas a plant's response to a pulse decays.
    """
    measured = np.flatnonzero(~np.isnan(samples))
    y = samples[measured]
    if len(y) < _MIN_SAMPLES:
        return np.zeros((0, 2), np.intp)
    steps, candidates = _compute_steps(y), _find_candidates(y)
    jumps = _find_jumps(steps)
    if not (jumps.any() or candidates.any()):
        return np.zeros((0, 2), np.intp)
    continues_run = (steps == 0) | (candidates & np.roll(candidates, 1))
    starts = np.r_[0, 1 + np.flatnonzero(~continues_run[1:])]
    ends = np.r_[starts[1:], len(y)]
    entry_steps, exit_steps = steps[starts], np.r_[steps, 0][ends]
    distances = np.abs(y[starts] - np.median(y[~candidates] if not candidates.all() else y))
    enters_abruptly = (np.abs(entry_steps) > distances / 2) | (starts == 0)
    exits_abruptly = (np.abs(exit_steps) > distances / 2) | (ends == len(y))
    is_extreme = candidates[starts] & enters_abruptly & exits_abruptly
    jumps_back = jumps[starts] & (np.abs(entry_steps + exit_steps) < np.abs(entry_steps) / 2)
    is_at_edge = (starts == 0) & np.r_[jumps, False][ends] | (ends == len(y)) & jumps[starts]
    # Without noise, every steady level of a plant is entered and left by a jump.
    is_noisy = np.mean(steps != 0) > 1 - _LARGE_STEP_QUANTILE
    is_excursion = is_extreme | ((jumps_back | is_at_edge) & is_noisy)
    return np.column_stack([measured[starts[is_excursion]], measured[ends[is_excursion] - 1] + 1])


def _find_explained_excursions(
    excursions: NDArray[np.intp], input_samples: FloatArray, output: FloatArray
) -> BoolArray:
    """Return the mask of `excursions` that follow a change of the input after a typical delay.

    A delay is typical if the output jumps at that delay after most of the input's large steps.
    """
    input_steps, output_steps = (np.abs(_compute_steps(x)) for x in (input_samples, output))
    starts, ends = excursions.T
    large_step_rows = np.flatnonzero(input_steps > input_steps.max() / 2)[:1000]
    if not (len(large_step_rows) and len(excursions)):
        return np.zeros(len(excursions), bool)
    jump_sizes = np.maximum(output_steps[starts], output_steps[np.minimum(ends, len(output) - 1)])
    delays = np.arange(_MAX_DELAY + 1)
    is_response = np.r_[output_steps > jump_sizes.min() / 4, np.zeros(len(delays), bool)]
    response_rates = is_response[large_step_rows[:, None] + delays].mean(axis=0)
    # Some delay links a single step to any later spike by chance, so only a short one counts.
    is_plausible = (len(large_step_rows) > 1) | (delays <= _SHORT_DELAY)
    delays = delays[(response_rates > 0.5) & is_plausible]
    has_change = np.r_[input_steps > 3 * np.median(input_steps), np.ones(1, bool)]
    explains_entry = has_change[np.maximum(starts[:, None] - delays, 0)] | (starts == 0)[:, None]
    # An excursion at a constant level needs a second change of the input to end it.
    is_constant = (ends - starts > 1) & (output[starts] == output[ends - 1])
    explains_exit = has_change[np.maximum(ends[:, None] - delays, 0)] | ~is_constant[:, None]
    return np.asarray((explains_entry & explains_exit).any(axis=1))


def _find_input_outliers(
    samples: FloatArray, candidates: BoolArray, output: FloatArray
) -> BoolArray:
    """Return the mask of `candidates` without which the input predicts `output` clearly better.

    That requires an effect that the rest of the log shows, so the only excitation is never removed.
    """
    outliers = np.zeros(len(samples), bool)
    if not candidates.any() or np.isnan(samples[~candidates]).all():
        return outliers
    deviations = np.where(candidates, samples - np.nanmedian(samples[~candidates]), 0)
    # A cluster has one sign and two adjacent binary exponents. The largest values are tested first.
    labels = np.sign(deviations) * (0.5 + np.abs(np.frexp(deviations)[1] + 2000) // 2)
    unique_labels = np.unique(labels[candidates])
    clusters = [labels == label for label in unique_labels[np.argsort(-np.abs(unique_labels))]]
    for cluster in clusters if len(clusters) <= _MAX_CLUSTERS else [candidates]:
        with_cluster = np.where(outliers, np.nan, samples)
        without_cluster = np.where(cluster, np.nan, with_cluster)
        regressions = LagRegressions(np.array([with_cluster, without_cluster, output]))
        if len(regressions.rows) < MIN_ROWS:
            break
        variances = (regressions.compute_variance(regressions.output, [i], [i]) for i in (0, 1))
        if regressions.compute_evidence(*variances) > SIGNIFICANT_EVIDENCE / 2:
            outliers |= cluster
    return outliers
