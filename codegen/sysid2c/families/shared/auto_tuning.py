"""The default estimator: the mode of RLS that tracks the plant without degrading the free run.

RLS minimizes the one-step error. Under sensor noise, that biases a good simulation model, and the
more so the poorer the excitation. Each mode is therefore replayed on the log, and on poorly
exciting inputs with the log's own noise, and the coefficients that it reaches are judged by their
free-run error.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from statistics import geometric_mean

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.estimators.lms import NLMS
from sysid2c.estimators.options import Auto, Recursive
from sysid2c.estimators.rls import RLS, RlsRule
from sysid2c.families import build_runner
from sysid2c.families.shared.adaptation_modes import AdaptationMode, build_gain_and_offset_mode
from sysid2c.families.shared.fitting import FittedRegression
from sysid2c.families.shared.replay import (
    ReplayResult,
    propose_adaptations,
    replay_candidates,
    select_fastest,
    select_replay_segment,
)
from sysid2c.identify.scoring import Segment, compute_rms
from sysid2c.model.adaptation import Adaptation
from sysid2c.model.calls import Call
from sysid2c.model.formats import FORMATS
from sysid2c.model.spec import ModelSpec

_MAX_RLS_TERMS = 128
# Limits on the RMSE, as multiples of the frozen model's.
_MAX_ONE_STEP_RATIO = 1.03
_MAX_FREE_RUN_RATIO = 1.2
_MAX_POOR_EXCITATION_RATIO = 2.0  # in free run, after learning from a poorly exciting input
_MIN_IMPROVEMENT = 1.1  # the factor by which a later mode must track better to win
_FAST_SETTING_COUNT = 4
_NEGLIGIBLE_ERROR = 0.002  # as a fraction of the output's standard deviation
# The length of the test with poor excitation, in memory lengths of RLS, and its limits in rows.
_TEST_MEMORY_LENGTHS = 20
_MIN_TEST_ROWS, _MAX_TEST_ROWS = 2000, 20_000


def tune_default_estimator(model: FittedRegression, auto: Auto) -> tuple[Adaptation, list[str]]:
    """Choose the estimator, its mode and its settings. Return them with notes for the user."""
    term_count, notes = len(model.terms), []
    estimator: Recursive = NLMS()
    modes = [AdaptationMode()]
    if FORMATS[model.spec.precision].is_fixed:
        pass  # RLS needs floating point
    elif term_count > _MAX_RLS_TERMS and auto.forgetting is None:
        covariance_size = term_count * (term_count + 1) // 2
        notes.append(f"RLS would hold {covariance_size} numbers, so NLMS adapts.")
    else:
        estimator, modes = RLS(auto.forgetting), list(_propose_modes(model))
    segment = select_replay_segment(model, estimator, term_count)

    def replay_mode(mode: AdaptationMode) -> list[ReplayResult]:
        return replay_candidates(model, segment, propose_adaptations(model, estimator, mode))

    if not has_input_driven_feedback(model.spec):
        return select_fastest(replay_mode(AdaptationMode())).adaptation, notes
    evaluator, best, slowest_replays = _SafetyEvaluator(model, segment), None, []
    for mode in modes:
        if best and model.noise_name:
            break
        replays = replay_mode(mode)
        slowest_replays += replays[-2:]
        # Prefer fast gain-only adaptation to slow adaptation of all coefficients, unless there are
        # noise terms, whose purpose is to be learned.
        if len(modes) > 1 and not (mode.adapted_indices or model.noise_name):
            replays = replays[:_FAST_SETTING_COUNT]
        max_rmse = best.rmse / _MIN_IMPROVEMENT if best else math.inf
        better_replays = [replay for replay in replays if replay.rmse < max_rmse]
        best = evaluator.select_fastest_safe(better_replays) or best
    # If no candidate is safe, take the one that exceeds its limits least.
    return (best or min(slowest_replays, key=evaluator.compute_worst_ratio)).adaptation, notes


def has_input_driven_feedback(spec: ModelSpec) -> bool:
    """Return whether `spec` reads past outputs and inputs. Only then can learning bias it."""
    return spec.output.signal.name in spec.used_signals and len(spec.used_signals) > 1


def _propose_modes(model: FittedRegression) -> Iterator[AdaptationMode]:
    """Yield the modes to try, in order of preference.

    Adapting every coefficient on the output error comes last. With surplus lags it can drift, and
    an input unlike the log's can then make the free run unstable, which no replay would show.
    """
    yield AdaptationMode()
    if not has_input_driven_feedback(model.spec):
        return
    reduced_mode = build_gain_and_offset_mode(model)
    feedback = () if model.noise_name else model.compute_feedback()
    if reduced_mode.adapted_indices:
        yield from dict.fromkeys([reduced_mode._replace(feedback=feedback), reduced_mode])
    if feedback:
        yield AdaptationMode(feedback=feedback)


class _SafetyEvaluator:
    """Compares the errors of replays with those of the frozen model on the same segment."""

    def __init__(self, model: FittedRegression, segment: Segment) -> None:
        self._model, self._segment = model, segment
        self._frozen = build_runner(model.spec)
        one_step_rmse = compute_rms(
            segment.compute_errors(self._frozen.copy_initialized(), Call.OBSERVE)
        )
        self._free_run_errors = segment.compute_errors(
            self._frozen.copy_initialized(), Call.SIMULATE
        )
        self._error_floor = _NEGLIGIBLE_ERROR * float(np.nanstd(model.dataset.values[-1])) + 1e-300
        self._frozen_error = math.hypot(compute_rms(self._free_run_errors), self._error_floor)
        self._max_one_step_rmse = _MAX_ONE_STEP_RATIO * one_step_rmse + 1e-3 * self._error_floor

    def select_fastest_safe(self, replays: list[ReplayResult]) -> ReplayResult | None:
        """Return the fastest of `replays` that meets all three limits, or None."""
        replays = [replay for replay in replays if replay.rmse <= self._max_one_step_rmse]
        while replays:
            fastest = select_fastest(replays)
            if (
                self._compute_ratio_on_log(fastest) <= _MAX_FREE_RUN_RATIO
                and self._compute_ratio_after_poor_excitation(fastest) <= _MAX_POOR_EXCITATION_RATIO
            ):
                return fastest
            replays = [replay for replay in replays if replay is not fastest]
        return None

    def compute_worst_ratio(self, replay: ReplayResult) -> float:
        """Return the largest ratio of an error of `replay` to its limit."""
        return max(
            replay.rmse / self._max_one_step_rmse,
            self._compute_ratio_on_log(replay) / _MAX_FREE_RUN_RATIO,
            self._compute_ratio_after_poor_excitation(replay) / _MAX_POOR_EXCITATION_RATIO,
        )

    @cached_property
    def _input_levels(self) -> FloatArray:
        """The 10th and the 90th percentile of each input."""
        return np.asarray(np.nanpercentile(self._model.dataset.inputs_by_row, [10, 90], axis=0))

    def _compute_free_run_ratio(self, theta: FloatArray) -> float:
        """Return the free-run RMSE with the coefficients `theta`, over the frozen model's."""
        rmse = compute_rms(
            self._segment.compute_errors(self._frozen.copy_initialized(theta), Call.SIMULATE)
        )
        return math.hypot(rmse, self._error_floor) / self._frozen_error

    def _compute_ratio_on_log(self, replay: ReplayResult) -> float:
        """Return the geometric mean of the free-run ratio over the snapshots of `replay`."""
        return geometric_mean(map(self._compute_free_run_ratio, replay.snapshots))

    def _compute_ratio_after_poor_excitation(self, replay: ReplayResult) -> float:
        """Return the worst free-run ratio after learning from a square wave or a slow sine.

        The frozen model simulates the plant, and its free-run errors on the log are the noise.
        """
        rule, model = replay.adaptation.rule, self._model
        if not isinstance(rule, RlsRule):
            return 1.0
        rate = max(1 - rule.forgetting, _TEST_MEMORY_LENGTHS / _MAX_TEST_ROWS)
        k = np.arange(max(round(_TEST_MEMORY_LENGTHS / rate), _MIN_TEST_ROWS))
        simulate_calls = np.full(len(k), Call.SIMULATE, np.uint8)
        update_calls = np.full(len(k), Call.UPDATE, np.uint8)
        learner = build_runner(model.spec.with_output(adaptation=replay.adaptation))
        low, high = self._input_levels
        worst_ratio = 0.0
        for waveform in (k // 2 % 2, 0.5 - 0.5 * np.cos(k / 200)):
            u = low + np.outer(waveform, high - low)
            y = self._frozen.copy_initialized().run(simulate_calls, u, k).predictions
            runner = learner.copy_initialized()
            runner.run(update_calls, u, y + np.resize(self._free_run_errors, len(k)))
            worst_ratio = max(worst_ratio, self._compute_free_run_ratio(runner.theta))
        return worst_ratio
