"""Estimating the coefficients of given terms, with the offline estimator that the user chose."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sysid2c.common.errors import ModelError
from sysid2c.estimators.options import Recursive
from sysid2c.estimators.rls import RLS
from sysid2c.families.narx.fit.assembly import FittedNarx
from sysid2c.families.narx.fit.bounds import (
    compute_scaled_limits,
    find_violations,
    parse_bounds,
    round_into_bounds,
    solve_within_limits,
)
from sysid2c.families.narx.fit.descent import run_descent
from sysid2c.families.narx.fit.extended_least_squares import (
    DEFAULT_ITERATIONS,
    ExtendedFit,
    build_noise_terms,
    fit_extended_least_squares,
    select_noise_terms,
    stabilize_noise_terms,
)
from sysid2c.families.narx.fit.quantization import quantize_coefficients
from sysid2c.families.narx.fit.ridge import solve_ridge
from sysid2c.families.narx.fit.total_least_squares import solve_total_least_squares
from sysid2c.families.narx.options import EstimationOptions
from sysid2c.families.narx.problem import NarxProblem
from sysid2c.families.shared.adaptation_modes import OFFSET, AdaptationMode, list_adapted_names
from sysid2c.families.shared.fitting import DescentPath
from sysid2c.families.shared.replay import (
    compute_output_rms,
    propose_adaptations,
    replay_candidates,
)
from sysid2c.identify.batch_settings import ELS, LS, TLS, Descent, FreeRun, Ridge
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import Solution, fit_least_squares
from sysid2c.identify.scoring import Segment
from sysid2c.model.formats import FORMATS
from sysid2c.model.terms import CONSTANT, Term, format_term
lazy from sysid2c.families.narx.search.selector import FREE_RUN_METHOD, refit_by_free_run

_OFFLINE_RLS_DELTA = 1e-9
_DIVERGENCE_RATIO = 100  # times the RMS of the output


class _Estimate(NamedTuple):
    solution: Solution
    description: str  # of the estimator, for the user
    path: DescentPath | None = None


def estimate_coefficients(
    problem: NarxProblem, options: EstimationOptions, model_type: type[FittedNarx] = FittedNarx
) -> FittedNarx:
    """Fit `problem.terms`, and return the frozen model in its precision, as a `model_type`."""
    dataset, terms = problem.dataset, problem.terms
    if CONSTANT not in terms and OFFSET in list_adapted_names(options.online_estimator):
        terms = [*terms, CONSTANT]
    options.check_term_count(len(terms))
    solution = (problem.solver or fit_least_squares)(dataset, terms)
    if options.fits_noise_model:
        offline = options.offline_estimator
        iterations = (isinstance(offline, ELS) and offline.iterations) or DEFAULT_ITERATIONS
        extended = _add_noise_terms(problem, terms, solution, options, iterations)
        dataset, terms, solution = extended
        estimate = _run_estimator(dataset, terms, solution, options, model_type)
        theta = stabilize_noise_terms(extended, estimate.solution.theta)
        if find_violations(theta, compute_scaled_limits(options.bounds, dataset, terms)):
            raise ModelError("Within these bounds the noise terms would be unstable. Widen them.")
        solution = estimate.solution._replace(theta=theta)
    elif options.has_noise_model:  # the noise terms start at zero, and the device learns them
        estimate = _run_estimator(dataset, terms, solution, options, model_type)
        plant_theta = estimate.solution.theta
        dataset, terms, solution = _add_noise_terms(problem, terms, solution, options, 1)
        solution = solution.with_coefficients(
            np.pad(plant_theta, (0, len(terms) - len(plant_theta)))
        )
    else:
        estimate = _run_estimator(dataset, terms, solution, options, model_type)
        solution = estimate.solution

    model = model_type.assemble(dataset, terms, solution, options.precision)
    spec = model.spec.with_output(
        estimator=problem.estimator_name or estimate.description, front=problem.pareto_front
    )
    if FORMATS[options.precision].is_fixed:
        spec = quantize_coefficients(spec, solution)
    bounds = parse_bounds(options.bounds, dataset, terms)
    return replace(model, spec=round_into_bounds(spec, bounds), bounds=bounds, path=estimate.path)


def _add_noise_terms(
    problem: NarxProblem,
    terms: Sequence[Term],
    solution: Solution,
    options: EstimationOptions,
    iterations: int,
) -> ExtendedFit:
    """Extend `solution` with the user's noise terms, or else with those that BIC selects."""
    noise_terms = (
        problem.noise_terms
        or build_noise_terms(problem.noise_name, options.noise_lags or 0)
        or select_noise_terms(problem.dataset, terms, problem.noise_name, solution)
    )
    return fit_extended_least_squares(problem.dataset, terms, noise_terms, solution, iterations)


def _run_estimator(
    dataset: Dataset,
    terms: list[Term],
    solution: Solution,
    options: EstimationOptions,
    model_type: type[FittedNarx],
) -> _Estimate:
    """Apply the offline estimator to the least-squares problem of `solution`."""
    limits = compute_scaled_limits(options.bounds, dataset, terms)
    match options.offline_estimator:
        case LS():
            return _Estimate(solve_within_limits(solution, limits), "least squares")
        case ELS():
            return _Estimate(solve_within_limits(solution, limits), "extended least squares")
        case Ridge(alpha):
            penalized, description = solve_ridge(dataset, terms, solution, alpha)
            theta = solve_within_limits(penalized, limits).theta
            return _Estimate(solution.with_coefficients(theta), description)
        case Recursive() as recursive:
            model = model_type.assemble(dataset, terms, solution, "float64")
            bounds = parse_bounds(options.bounds, dataset, terms)
            return _run_recursive_estimator(replace(model, bounds=bounds), recursive)
        case FreeRun():
            estimate = _Estimate(refit_by_free_run(dataset, terms, solution), FREE_RUN_METHOD)
        case TLS(noise):
            theta = solve_total_least_squares(dataset, terms, solution, noise or {})
            estimate = _Estimate(solution.with_coefficients(theta), "total least squares")
        case Descent() as descent:
            theta, path, description = run_descent(dataset, terms, solution, descent)
            estimate = _Estimate(solution.with_coefficients(theta), description, path)
    if violations := find_violations(estimate.solution.theta, limits):
        term = format_term(dataset.to_user_terms(terms)[violations[0]])
        raise ModelError(
            f"By {estimate.description}, the coefficient of {term!r} is outside its bounds. "
            "Widen them, or use an estimator that keeps to them: ls, ridge or els."
        )
    return estimate


def _run_recursive_estimator(model: FittedNarx, estimator: Recursive) -> _Estimate:
    """Run `estimator` once over the log, from zero and without guards.

    Of its candidate settings, the one that ends with the smallest residual is used.
    """
    estimator = replace(estimator, start="zero", guards=False)
    if isinstance(estimator, RLS):
        estimator = replace(
            estimator,
            forgetting=estimator.forgetting or 1,
            delta=estimator.delta or _OFFLINE_RLS_DELTA,
        )
    segment = Segment(model.spec, model.dataset, 0, model.dataset.row_count)
    candidates = propose_adaptations(model, estimator, AdaptationMode())
    replays = replay_candidates(model, segment, candidates)
    max_rmse = _DIVERGENCE_RATIO * (compute_output_rms(model) or 1.0)
    stable = [replay for replay in replays if replay.rmse <= max_rmse and not replay.has_restarted]
    if not stable:
        slowest = replays[-1].adaptation.rule.describe()
        raise ModelError(f"On this log, {slowest} diverges. Use a smaller step, or leave it out.")
    solution = model.solution
    best = min(stable, key=lambda replay: solution.compute_residual_norm(replay.snapshots[-1]))
    description = ("extended " if model.noise_name else "") + best.adaptation.rule.describe()
    return _Estimate(solution.with_coefficients(best.snapshots[-1]), description)
