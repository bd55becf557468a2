"""Notes that tell the user how far to trust a fitted NARX model."""

from collections.abc import Iterator

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.estimators.options import Recursive
from sysid2c.families import build_runner
from sysid2c.families.narx.options import EstimationOptions, NarxOptions
from sysid2c.families.narx.problem import NarxProblem
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.identify.batch_settings import TLS, Descent
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.dynamics import (
    compute_pole_radius,
    compute_settling_samples,
    has_linear_feedback,
)
from sysid2c.identify.least_squares import Solution
from sysid2c.identify.scoring import Segment
from sysid2c.identify.step_tests import is_step_test
from sysid2c.model.calls import Call, Status
from sysid2c.model.spec import Score
from sysid2c.model.terms import format_term

_MIN_FREE_RUN_LENGTH = 20  # samples
_MAX_LISTED_TERMS = 8


def describe_estimation(
    spec: NarxSpec, solution: Solution, problem: NarxProblem, options: EstimationOptions
) -> Iterator[str]:
    """Yield notes on unused rows, dependent terms and an estimator that has not converged."""
    terms = spec.output.terms
    if problem.gap_count:
        yield f"Gaps in the log: {problem.gap_count}. No lag reaches across one."
    available_count = sum(max(length - spec.history, 0) for length in problem.log_lengths)
    skipped_count = available_count - problem.gap_count * spec.history - solution.row_count
    if skipped_count > 0 and problem.reports_skipped_rows:
        yield f"Rows left out because they touch a missing value: {skipped_count}."
    if solution.dependent:
        listed = solution.dependent[:_MAX_LISTED_TERMS]
        names = ", ".join(format_term(terms[index].factors) for index in listed)
        ellipsis = ", ..." if len(solution.dependent) > len(listed) else ""
        yield f"In this log, other terms already make up {names}{ellipsis}: each gets 0."
    if isinstance(options.offline_estimator, Descent | Recursive):
        yield from _describe_convergence(solution, spec.output.signal.scale)
    if spec.inputs and not spec.used_inputs:
        yield "No input is seen to act on the output, so the model uses none."
    requested_count = options.terms if isinstance(options, NarxOptions) else None
    if isinstance(requested_count, int) and len(terms) < requested_count:
        yield f"The log can tell only {len(terms)} terms apart, not {requested_count}."


def describe_instability(spec: NarxSpec, dataset: Dataset) -> Iterator[str]:
    """Yield a note if `spec`, whose free run is bounded, is unstable or diverges on `dataset`."""
    output = spec.output
    if has_linear_feedback(output.terms, output.signal):
        radius = compute_pole_radius(output.terms, output.signal)
        yield (
            f"The model is unstable: it has a pole of size {radius:.5g}. Its free run is held "
            "within bounds; trust only its next few steps."
        )
        return
    results = Segment(spec, dataset, 0, dataset.row_count).run(build_runner(spec), Call.SIMULATE)
    if (results.statuses & Status.CLAMPED).any():
        yield "The model is unstable: on this log its free run diverges, and is held at a bound."


def describe_weak_evidence(spec: NarxSpec, dataset: Dataset, fitted: Score) -> Iterator[str]:
    """Yield notes if the score `fitted` rests on short runs, poor excitation or a controller."""
    output, used = spec.output, spec.used_signals
    run_length = fitted.rows / (1 + np.count_nonzero(dataset.missing.all(axis=0)))
    settling_samples = compute_settling_samples(output.terms, output.signal)
    if run_length < min(settling_samples, _MIN_FREE_RUN_LENGTH):
        yield f"The free runs average {run_length:.0f} samples, too few to show errors build up."
    for name in spec.used_inputs:
        index = dataset.signal_indices[name]
        if is_step_test(dataset, [index]):
            yield f"The input {name!r} is one step or pulse. Other levels may differ."
        elif _is_sine_or_ramp(dataset.values[index]):
            yield f"The input {name!r} is one sine or ramp. The model may hold for no other."
    is_static = not spec.history and len(used) == 1
    is_exact = fitted.one_step_rmse < 1e-4 * fitted.mean_rmse
    if is_static and is_exact and any(t.factors and t.coefficient < 0 for t in output.terms):
        yield "The output mirrors the input exactly. If that is by control, this is the controller."


def describe_poor_tls_fit(spec: NarxSpec, options: EstimationOptions) -> Iterator[str]:
    """Yield a note if total least squares gave a poor free run."""
    fitted = spec.output.fitted
    if fitted and spec.inputs and isinstance(options.offline_estimator, TLS):
        score = spec.output.held_out or fitted
        if score.free_run_rmse > max(0.3 * fitted.mean_rmse, 20 * score.one_step_rmse):
            yield "The free run is poor. Total least squares needs the columns' true noise levels."


def _describe_convergence(solution: Solution, output_scale: float) -> Iterator[str]:
    """Yield a note if the residual of `solution.theta` is well above the least-squares one."""
    r_factor = solution.augmented_r_factor
    minimum, actual = abs(r_factor[-1, -1]), solution.compute_residual_norm(solution.theta)
    if actual > 1.5 * minimum + 1e-6 * np.linalg.norm(r_factor[:, -1]):
        to_rmse = output_scale / np.sqrt(solution.row_count)
        yield (
            f"The estimator has not converged: its one-step RMSE is {actual * to_rmse:.3g}, where "
            f"least squares reaches {minimum * to_rmse:.3g}."
        )


def _is_sine_or_ramp(samples: FloatArray) -> bool:
    """Return whether `samples` are persistently exciting of order 2 at most.

    Any three shifted copies of such a signal are linearly dependent, however far apart they are.
    """
    samples = samples[~np.isnan(samples)][:100_000]
    if len(samples) < 100 or not np.ptp(samples):
        return False
    shifts = (0, 1, len(samples) // 23, len(samples) // 7)
    shifted = np.array([samples[shift : len(samples) - shifts[-1] + shift] for shift in shifts])
    eigenvalues = np.linalg.eigvalsh(np.cov(shifted / np.ptp(samples)))
    return bool(eigenvalues[1] < 1e-4 * eigenvalues[-1])
