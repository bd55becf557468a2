"""Choosing the components, forgetting factors, control limits and guards of a PCA model.

The number of components and the forgetting factors are chosen by replaying the log.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from sysid2c.common.arrays import FloatArray
from sysid2c.families import build_runner
from sysid2c.families.pca.components import PrincipalComponents
from sysid2c.families.pca.options import PCR, ComponentOptions
from sysid2c.families.pca.spec import ComponentSpec, FaultGate, PcaAdaptation, PcaRule
from sysid2c.families.shared.replay import ERROR_TOLERANCE
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.dynamics import compute_settling_samples
from sysid2c.identify.guards import (
    compute_typical_error,
    design_excitation_detector,
    design_spike_detector,
)
from sysid2c.identify.scoring import Segment, compute_rms
from sysid2c.logs.errors import LogError
from sysid2c.model.adaptation import ExcitationDetector
from sysid2c.model.calls import Call
from sysid2c.model.spec import Precision

_FORGETTING_FACTORS = (0.95, 0.97, 0.98, 0.99, 0.995, 0.998, 0.999, 0.9999)
_LABEL_FORGETTING_FACTORS = (0.8, 0.9, 0.95, 0.98, 0.995)
_MONITOR_FORGETTING = 0.999  # a monitor that forgot faster would absorb a slow fault
_MIN_SAMPLES_PER_VARIABLE = _MIN_LABELS_PER_COEFFICIENT = 4  # within the memory length
_MIN_LABELS_TO_REPLAY = 8  # in each half of the log
_COUNT_GRID_SIZE = 24  # a geometric grid of numbers of components, before duplicates are removed
_Q_LOSS_PENALTY = 1.5  # multiplies the RMSE of components that leave Q too few directions
# The floor of a running standard deviation, as a fraction of the fitted one, with and without
# guards. Standardizing a quiet sensor would otherwise give it a huge coefficient.
_MIN_STD_FRACTION = {True: 0.1, False: 1e-4}

_DEFAULT_CONFIDENCE = 0.99
_MIN_CONTROL_LIMIT = 1e-3  # well above the rounding error of Q
_FOLD_COUNT = 5
_MIN_ROWS_FOR_LIMITS = 50

# A soft sensor's gates, as multiples of the 99th percentile: by the present and the fitted model.
_GATE_FACTOR, _FITTED_GATE_FACTOR = 4, 2
# The samples after which a soft sensor accepts a fault, and a change of operating point.
_FAULT_LIMIT, _SETPOINT_CHANGE_SAMPLES = 300, 3
_MONITOR_FAULT_LIMIT, _MONITOR_FAULT_INCREMENT = 1000, 8
_EXCITATION_SENSITIVITY = 4  # a process's usual changes are small beside the upsets in its range
_MIN_MONITORED_CHANNELS = 4


class _SpecBuilder(NamedTuple):
    """The settings that are fixed while numbers of components and update rules are tried."""

    method: Literal["subspace", "rank-one"]
    precision: Precision
    label_delay: int

    def build_spec(
        self, components: PrincipalComponents, count: int, rule: PcaRule | None
    ) -> ComponentSpec:
        """Return the model with `count` components that adapts by `rule`, with no guards."""
        spec = components.build_spec(count, self.method, self.precision)
        return spec.with_output(
            pca=replace(spec.output.pca, label_delay=self.label_delay),
            adaptation=rule and PcaAdaptation(rule, "fit", skip_far_samples=False, excitation=None),
        )


def tune_model(
    components: PrincipalComponents,
    options: ComponentOptions,
    label_delay: int,
    limits_dataset: Dataset | None,
) -> ComponentSpec:
    """Return the complete model of `components`, with every setting that `options` leave open.

    The control limits are set on `limits_dataset` if there is one, and else on the fitted rows.
    """
    builder = _SpecBuilder("subspace", options.precision, label_delay)
    count, rule = _select_count_and_rule(components, options, builder)
    if options.method == "rank-one" and len(components.variables) > 1:  # one has nothing to rotate
        builder = builder._replace(method="rank-one")
    spec = builder.build_spec(components, count, rule)

    statistics = _compute_statistics(spec, components, builder, limits_dataset)
    t2_limit, q_limit = (
        max(float(np.quantile(row, options.confidence or _DEFAULT_CONFIDENCE)), _MIN_CONTROL_LIMIT)
        for row in statistics
    )
    spec = spec.with_output(pca=replace(spec.output.pca, t2_limit=t2_limit, q_limit=q_limit))
    settings = options.online_estimator
    if not (rule and settings and settings.guards):
        return spec

    frozen, dataset, spike_detector = spec.without_adaptation(), components.dataset, None
    if components.has_output:  # a soft sensor must track the plant, and skips only gross faults
        fault_limit = int(settings.patience or _FAULT_LIMIT)
        fitted_statistics = _compute_statistics(frozen, components, builder, dataset)
        gate = FaultGate(
            *_compute_gate_limits(statistics, _GATE_FACTOR),
            fault_limit,
            1,
            math.ceil(fault_limit / _SETPOINT_CHANGE_SAMPLES),
            _compute_gate_limits(fitted_statistics, _FITTED_GATE_FACTOR),
        )
        spike_detector = design_spike_detector(compute_typical_error(build_runner(frozen), dataset))
    else:
        # A monitor does not learn from a sample that it flags. That narrows its model, so it flags
        # more, and it would settle at flagging half. Its fault counter therefore rises as soon as
        # one sample in nine is flagged.
        increment = _MONITOR_FAULT_INCREMENT
        fault_limit = increment * int(settings.patience or _MONITOR_FAULT_LIMIT)
        gate = FaultGate(t2_limit, q_limit, fault_limit, increment, increment)
    detector = _design_detector(frozen, components, count, 1 - rule.label_forgetting)
    adaptation = PcaAdaptation(replace(rule, gate=gate), "fit", True, detector, spike_detector)
    return spec.with_output(adaptation=adaptation)


def compute_tracking_rmse(spec: ComponentSpec, dataset: Dataset, start: int, stop: int) -> float:
    """Return the one-step RMSE on rows `start` to `stop`, while `spec` learns from late labels."""
    errors = Segment(spec, dataset, start, stop).compute_errors(
        build_runner(spec), _get_replay_call(spec), label_delay=spec.output.pca.label_delay
    )
    return compute_rms(errors)


def _get_replay_call(spec: ComponentSpec) -> Call:
    return Call.UPDATE if spec.output.adaptation else Call.OBSERVE


def _select_count_and_rule(
    components: PrincipalComponents, options: ComponentOptions, builder: _SpecBuilder
) -> tuple[int, PcaRule | None]:
    """Return the fewest components and the fastest rule that track about as well as any.

    Candidates are fitted on the first half of the log and replayed on the second.
    """
    dataset, split_row = components.dataset, components.dataset.row_count // 2
    max_count = min(components.rank, max(components.label_count // _MIN_LABELS_PER_COEFFICIENT, 1))
    fixed_count = options.components
    if options.criterion != "auto":
        fixed_count = components.select_count_by_criterion(options.criterion, max_count)
    default_count = int(fixed_count or min(components.select_count_by_reconstruction(), max_count))
    rules = list(_propose_rules(components, options.online_estimator))

    def list_rules(count: int) -> list[PcaRule | None]:
        """Return the rules that remember enough labels for `count` components, or the slowest."""
        min_memory = _MIN_LABELS_PER_COEFFICIENT * (count + 1)
        return [r for r in rules if r and (1 - r.label_forgetting) * min_memory <= 1] or rules[-1:]

    if not (first_half := _fit_first_rows(components, split_row)):
        default_rules = list_rules(default_count)
        return default_count, default_rules[len(default_rules) // 2]
    grid = np.unique(np.geomspace(1, max_count, _COUNT_GRID_SIZE).round()).astype(int).tolist()
    operations_per_row = len(components.variables) ** 2 * max_count
    stop = split_row + max(1000, min(50_000, 20_000_000 // operations_per_row))
    candidates = []
    for count in [default_count] if fixed_count else grid:
        penalty = _Q_LOSS_PENALTY if count > components.max_monitoring_count else 1
        for rule in list_rules(count):
            spec = builder.build_spec(first_half, count, rule)
            cost = compute_tracking_rmse(spec, dataset, split_row, stop) * penalty
            candidates.append((cost, count, rule))
    max_cost = ERROR_TOLERANCE * min(cost for cost, *_ in candidates)
    return next((count, rule) for cost, count, rule in candidates if not cost > max_cost)


def _fit_first_rows(components: PrincipalComponents, split_row: int) -> PrincipalComponents | None:
    """Return the components of the rows before `split_row`, or None if labels are too few."""
    dataset = components.dataset
    label_counts = [np.count_nonzero(~half) for half in np.split(dataset.missing[-1], [split_row])]
    if components.has_output and min(label_counts) >= _MIN_LABELS_TO_REPLAY:
        with suppress(LogError):
            rows = np.arange(dataset.row_count) < split_row
            return PrincipalComponents(dataset, components.variables, True, rows)
    return None


def _propose_rules(
    components: PrincipalComponents, settings: PCR | None
) -> Iterator[PcaRule | None]:
    """Yield the update rules that `settings` allow, the fastest first; None for a frozen model."""
    if settings is None:
        yield None
        return
    min_memory = _MIN_SAMPLES_PER_VARIABLE * len(components.variables)
    factors = [factor for factor in _FORGETTING_FACTORS if (1 - factor) * min_memory <= 1 + 1e-9]
    if not components.has_output:
        factors = [max(factors[0], _MONITOR_FORGETTING)]
    tunes_label_forgetting = components.label_count < 0.5 * components.row_count
    if settings.forgetting:
        factors, tunes_label_forgetting = [float(settings.forgetting)], False
    for forgetting in factors[::2] if tunes_label_forgetting else factors:
        label_factors = _LABEL_FORGETTING_FACTORS if tunes_label_forgetting else [forgetting]
        for factor in [settings.label_forgetting] if settings.label_forgetting else label_factors:
            yield PcaRule(forgetting, float(factor), _MIN_STD_FRACTION[settings.guards])


def _compute_statistics(
    spec: ComponentSpec,
    components: PrincipalComponents,
    builder: _SpecBuilder,
    reference: Dataset | None,
) -> FloatArray:
    """Return a row of T^2 and a row of Q, for samples that the components have not yet seen.

    The samples are those of `reference` if it is given. Otherwise an adaptive model is replayed
    on the fitted rows, and a frozen one is cross-validated on them.
    """

    def run_monitor(model: ComponentSpec, dataset: Dataset, start: int, stop: int) -> FloatArray:
        segment = Segment(model, dataset, start, stop)
        results = segment.run(build_runner(model), _get_replay_call(model), monitors=True)
        return np.asarray(results.diagnostics[segment.is_warm, :2], np.float64)

    dataset, pca = components.dataset, spec.output.pca
    blocks = []
    if not (reference or spec.output.adaptation or components.row_count < 4 * _FOLD_COUNT):
        rows = np.arange(dataset.row_count)
        for start, stop in pairwise(np.linspace(0, dataset.row_count, _FOLD_COUNT + 1).astype(int)):
            with suppress(LogError):  # all complete rows are in this fold
                is_training = (rows < start) | (rows >= stop)
                training = PrincipalComponents(dataset, components.variables, False, is_training)
                fold_spec = builder.build_spec(training, pca.components, None)
                blocks.append(run_monitor(fold_spec, dataset, start, stop))
    if sum(map(len, blocks)) < components.row_count / 2:
        blocks = [run_monitor(spec, reference or dataset, 0, (reference or dataset).row_count)]
    statistics = np.concatenate(blocks)
    if reference not in (None, dataset) and len(statistics) < _MIN_ROWS_FOR_LIMITS:
        raise LogError(
            f"Limits need {_MIN_ROWS_FOR_LIMITS} whole rows, and their log has {len(statistics)}."
        )
    return statistics.T


def _compute_gate_limits(statistics: FloatArray, factor: float) -> tuple[float, float]:
    """Return `factor` times the 99th percentile of T^2 and of Q."""
    t2, q = np.maximum(factor * np.quantile(statistics, 0.99, axis=1), _MIN_CONTROL_LIMIT)
    return float(t2), float(q)


def _design_detector(
    spec: ComponentSpec, components: PrincipalComponents, count: int, offset_step: float
) -> ExcitationDetector:
    """Return an excitation detector that monitors the sensors which represent the components.

    The plant cannot change its state without moving one of them.
    """
    indices = components.select_representative_variables(max(count, _MIN_MONITORED_CHANNELS))
    names = {components.variables[index][0].signal for index in indices}
    settling_samples = compute_settling_samples(spec.output.terms, spec.output.signal)
    detector = design_excitation_detector(
        spec, components.dataset, settling_samples, _EXCITATION_SENSITIVITY
    )
    channels = tuple(channel for channel in detector.thresholds if channel.signal in names)
    return replace(detector, thresholds=channels or detector.thresholds, offset_step=offset_step)
