"""The entry point of structure selection: FROLS on a specified structure, or the full search."""

import dataclasses

from sysid2c.estimators.rls import RELS
from sysid2c.families.narx.fit.extended_least_squares import (
    DEFAULT_ITERATIONS,
    MAX_AUTO_NOISE_LAG,
    build_noise_terms,
    fit_extended_least_squares,
    prune_plant_terms,
)
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.problem import NarxProblem
from sysid2c.families.narx.search.frols import select_terms
from sysid2c.families.narx.search.term_dictionary import build_structure
from sysid2c.identify.batch_settings import ELS
from sysid2c.identify.criteria import CRITERIA
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import fit_least_squares
lazy from sysid2c.families.narx.search.selector import ModelSelector


def select_structure(problem: NarxProblem, options: NarxOptions) -> NarxProblem:
    """Return `problem` with its terms selected.

    For extended least squares, the terms that a noise model makes redundant are then dropped.
    """
    selected = _select_plant_terms(problem, options)
    if not isinstance(options.offline_estimator, ELS | RELS) or options.terms == "all":
        return selected
    dataset, terms = selected.dataset, selected.terms
    term_count = len(terms) if options.terms else None
    if term_count:  # least squares is biased here, so the true terms may not be its first ones
        unlimited = _select_plant_terms(problem, dataclasses.replace(options, terms=None))
        terms = list(dict.fromkeys(terms + unlimited.terms))
    noise = build_noise_terms(problem.noise_name, options.noise_lags or MAX_AUTO_NOISE_LAG)
    extended_fit = fit_extended_least_squares(
        dataset, terms, noise, fit_least_squares(dataset, terms), DEFAULT_ITERATIONS
    )
    noise_orders = [len(noise)] if options.noise_lags else range(1, len(noise) + 1)
    penalty = CRITERIA[options.criterion]
    retained = prune_plant_terms(extended_fit, len(noise), noise_orders, penalty, term_count)
    return problem.with_changes(dataset=dataset, terms=retained or terms[:1], notes=selected.notes)


def is_structure_specified(problem: NarxProblem, options: NarxOptions) -> bool:
    """Return whether `options` specifies the lags and the degree, so that no search is needed."""
    has_lags = options.max_output_lag is not None and (
        options.input_lag_range or not problem.input_indices
    )
    return bool(options.degree and has_lags)


def _is_output_sparse(dataset: Dataset) -> bool:
    """Return whether under a tenth of the measured outputs directly follow another one."""
    is_measured = ~dataset.missing[-1]
    return bool((is_measured[1:] & is_measured[:-1]).sum() < is_measured.sum() / 10)


def _select_plant_terms(problem: NarxProblem, options: NarxOptions) -> NarxProblem:
    """Return `problem` with terms selected without a noise model. Searches are cached in it."""
    dataset = problem.dataset
    if options.max_output_lag is None and problem.input_indices and _is_output_sparse(dataset):
        note = "The output is seldom measured twice in a row, so the model uses the inputs alone."
        problem = problem.with_changes(notes=[*problem.notes, note])
        options = dataclasses.replace(options, output_lags=0)
    if is_structure_specified(problem, options):
        assert options.degree
        assert options.max_output_lag is not None
        first_lag, last_lag = options.input_lag_range or (0, 0)
        input_lags = range(first_lag, last_lag + 1)
        structure = build_structure(problem, options.max_output_lag, input_lags, options.degree)
        return problem.with_changes(terms=select_terms(dataset, structure, options))

    row_count = min(problem.search_row_count or dataset.row_count, dataset.row_count)
    cache_key = row_count, dataset.signals, options.terms
    if cache_key not in problem.search_cache:
        # A short log is searched twice: the second time, without the rows that score the model.
        search_count = 1 if problem.search_row_count else 2
        time_budget = options.time_budget and options.time_budget / search_count
        task_name = f"{dataset.signals[-1].name}, on {row_count:,} rows"
        problem.search_cache[cache_key] = ModelSelector(
            problem.with_changes(dataset=dataset.head(row_count)), options, time_budget, task_name
        )
    selector: ModelSelector = problem.search_cache[cache_key]
    return selector.select(problem, options.max_terms)
