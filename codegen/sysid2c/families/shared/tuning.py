"""Tuning an online estimator: its settings are chosen by replaying the log."""

from sysid2c.estimators.options import Auto, Recursive
from sysid2c.estimators.rls import RELS
from sysid2c.families import build_runner
from sysid2c.families.shared.adaptation_modes import (
    AdaptationMode,
    build_gain_and_offset_mode,
    build_requested_mode,
)
from sysid2c.families.shared.auto_tuning import tune_default_estimator
from sysid2c.families.shared.fitting import FittedRegression
from sysid2c.families.shared.replay import (
    SNAPSHOT_COUNT,
    ReplayResult,
    compute_output_rms,
    propose_adaptations,
    replay_candidates,
    select_fastest,
    select_replay_segment,
)
from sysid2c.identify.scoring import Segment, compute_rms
from sysid2c.model.adaptation import Adaptation
from sysid2c.model.calls import Call
from sysid2c.model.spec import ModelSpec

_MAX_ERROR_RATIO = 1.5  # times the frozen model's RMSE; beyond it, learning degrades the model
_DIVERGENCE_RATIO = 10  # times the RMS of the output
_ROUNDING_ERROR = 1e-5  # as a fraction of the output's scale


def tune_estimator(
    model: FittedRegression, estimator: Recursive | Auto
) -> tuple[Adaptation, list[str]]:
    """Choose the settings that `estimator` leaves open. Return them with notes for the user.

    The fastest setting that tracks the log about as well as any other is chosen.
    """
    if isinstance(estimator, Auto):
        return tune_default_estimator(model, estimator)
    spec = model.spec
    mode = build_requested_mode(model, estimator)
    notes = _describe_request(spec, estimator)
    segment = select_replay_segment(model, estimator, len(mode.adapted_indices or model.terms))

    def tune_mode(mode: AdaptationMode) -> ReplayResult:
        candidates = propose_adaptations(model, estimator, mode)
        return select_fastest(replay_candidates(model, segment, candidates))

    best = tune_mode(mode)
    if estimator == RELS() and _is_worse_than_frozen(spec, segment, best):
        reduced_mode = build_gain_and_offset_mode(model)
        reduced = tune_mode(reduced_mode) if reduced_mode.adapted_indices else None
        if reduced and not _is_worse_than_frozen(spec, segment, reduced):
            best = reduced
            notes.append(
                "In a replay of the log, learning every coefficient predicts worse than the frozen "
                "model, so only the gain and the offset adapt. --forgetting overrides this."
            )
    if best.has_restarted or best.rmse > _DIVERGENCE_RATIO * compute_output_rms(model):
        notes.append("In a replay of the log this estimator diverges. Use a smaller step.")
    elif estimator.start == "fit" and best.rmse > _MAX_ERROR_RATIO * model.typical_error:
        notes.append("In a replay of the log, this estimator predicts worse than the frozen model.")
    return best.adaptation, notes


def _describe_request(spec: ModelSpec, estimator: Recursive) -> list[str]:
    """Return notes on settings of `estimator` that may not act as the user expects."""
    notes = []
    if estimator.depends_on_scaling:
        scaled_signals = ", ".join(
            f"{signal.name} / {signal.scale:g}"
            for signal in spec.signals
            if signal.name in spec.used_signals and signal.scale != 1
        )
        if scaled_signals:
            notes.append(f"The step acts on the scaled signals: {scaled_signals}.")
    if estimator.output_error and spec.output.signal.name not in spec.used_signals:
        notes.append(
            "The model has no past outputs, so its output error is its one-step error: it learns "
            "the same with and without --output-error."
        )
    return notes


def _is_worse_than_frozen(spec: ModelSpec, segment: Segment, replay: ReplayResult) -> bool:
    """Return whether `replay` predicts much worse than the frozen model `spec`.

    The first block is skipped: there the transient of the noise terms dominates every replay.
    """
    frozen_errors = segment.compute_errors(build_runner(spec), Call.OBSERVE)
    rows = slice(len(frozen_errors) // SNAPSHOT_COUNT, None)
    frozen_rmse = max(compute_rms(frozen_errors[rows]), _ROUNDING_ERROR * spec.output.signal.scale)
    return compute_rms(replay.errors[rows]) > _MAX_ERROR_RATIO * frozen_rmse
