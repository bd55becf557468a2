"""The candidate settings of an online estimator, and their replay over the log."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.common.tasks import track_task
from sysid2c.estimators import get_estimator
from sysid2c.estimators.options import Recursive
from sysid2c.families import build_runner
from sysid2c.families.shared.adaptation_modes import AdaptationMode, ModeStatistics
from sysid2c.families.shared.fitting import FittedRegression
from sysid2c.identify.guards import design_spike_detector
from sysid2c.identify.scoring import Segment, compute_rms
from sysid2c.model.adaptation import FAR_FACTOR, Adaptation
from sysid2c.model.calls import Call, Status
from sysid2c.model.terms import get_degree

ERROR_TOLERANCE = 1.02  # within this factor of the best error, the faster setting wins
SNAPSHOT_COUNT = 8
_MIN_REPLAY_ROWS, _MAX_REPLAY_ROWS = 2000, 100_000
_MAX_REPLAY_OPERATIONS = 50_000_000


class ReplayResult(NamedTuple):
    """The result of running one candidate adaptation over a segment of the log."""

    adaptation: Adaptation
    errors: FloatArray  # one step ahead
    snapshots: list[FloatArray]  # theta, as the runner holds it, after each block of rows
    has_restarted: bool  # whether the estimator overflowed

    @property
    def rmse(self) -> float:
        """The one-step RMSE while learning."""
        return compute_rms(self.errors)


def propose_adaptations(
    model: FittedRegression, estimator: Recursive, mode: AdaptationMode
) -> Iterator[Adaptation]:
    """Yield the candidate settings of `estimator` with their guards, the fastest learner first."""
    spec, dataset = model.spec, model.dataset
    output = spec.output.signal
    typical_error = model.typical_error
    error_levels = [typical_error / output.scale]
    if estimator.start == "zero":  # the error then starts as large as the output
        initial_error = max(compute_rms(dataset.scaled[-1][~dataset.missing[-1]]), error_levels[0])
        error_levels = [initial_error, math.sqrt(initial_error * error_levels[0]), *error_levels]
    # Steady state does not degrade an LMS filter that has no past outputs, and so no sensor noise.
    degrades_at_rest = estimator.has_covariance or output.name in spec.used_signals
    detector = model.excitation_detector if estimator.guards and degrades_at_rest else None
    degree = max(max(map(get_degree, model.terms)), 1)
    statistics = ModeStatistics(model, mode)
    proposals = get_estimator(estimator.estimator).propose_settings(
        estimator, statistics, error_levels
    )
    for rule, offset_step, headroom in proposals:
        yield Adaptation(
            rule,
            estimator.start,
            skip_far_samples=estimator.guards,
            excitation=detector
            and replace(detector, offset_step=min(offset_step, detector.offset_step)),
            spikes=design_spike_detector(typical_error) if estimator.guards else None,
            adapted_indices=mode.adapted_indices,
            tied_indices=mode.tied_indices,
            feedback=mode.feedback,
            bounds=model.bounds,
            far_factor=round(min(max(headroom ** (1 / degree), 1), FAR_FACTOR), 2),
        )


def select_replay_segment(
    model: FittedRegression, estimator: Recursive, adapted_count: int
) -> Segment:
    """Return the first rows of the log: as many as `estimator` can replay in a bounded time."""
    cost_exponent = 2 if estimator.has_covariance else 1
    operations_per_row = len(model.terms) + adapted_count**cost_exponent
    row_count = min(_MAX_REPLAY_ROWS, _MAX_REPLAY_OPERATIONS // operations_per_row)
    stop = max(_MIN_REPLAY_ROWS, row_count) + model.spec.history
    return Segment(model.spec, model.dataset, 0, stop)


def replay_candidates(
    model: FittedRegression, segment: Segment, candidates: Iterable[Adaptation]
) -> list[ReplayResult]:
    """Replay each of `candidates` that the model's precision can represent over `segment`.

    In fixed point a step may be too small to change any coefficient. Such candidates are returned
    only if there is no other. If none can be represented, the first one's error is raised.
    """
    active: list[ReplayResult] = []
    stalled: list[ReplayResult] = []
    failures: list[ModelError] = []
    blocks = segment.split_rows(SNAPSHOT_COUNT)
    for adaptation in candidates:
        try:
            runner = build_runner(model.spec.with_output(adaptation=adaptation))
        except ModelError as error:
            failures.append(error)
            continue
        snapshots: list[FloatArray] = []
        initial_theta, results = runner.theta, []
        with track_task(f"Replaying the log with {adaptation.rule.describe()}") as task:
            for rows in blocks:
                task.detail = f"{len(snapshots) / SNAPSHOT_COUNT:.0%}"
                results.append(segment.run(runner, Call.UPDATE, rows))
                snapshots.append(runner.theta)
        errors = segment.y - np.concatenate([result.predictions for result in results])
        statuses = np.concatenate([result.statuses for result in results])
        has_restarted = bool((statuses & Status.RESTARTED.value).any())
        is_stalled = runner.plan.format.is_fixed and not (initial_theta != snapshots).any()
        replay = ReplayResult(adaptation, errors[segment.is_scored], snapshots, has_restarted)
        (stalled if is_stalled else active).append(replay)
    if not (active or stalled):
        raise failures[0]
    return active or stalled


def select_fastest(replays: Sequence[ReplayResult]) -> ReplayResult:
    """Return the first of `replays` whose RMSE is within ERROR_TOLERANCE of the best."""
    max_rmse = ERROR_TOLERANCE * min(replay.rmse for replay in replays)
    return next(replay for replay in replays if not replay.rmse > max_rmse)


def compute_output_rms(model: FittedRegression) -> float:
    """Return the RMS of the measured output, against which divergence is judged."""
    return compute_rms(model.dataset.values[-1][~model.dataset.missing[-1]])
