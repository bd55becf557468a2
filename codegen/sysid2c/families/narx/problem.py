"""The identification problem of one output of a NARX model, and the checks of its names."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, override

from msgspec.structs import replace

from sysid2c.common.errors import ModelError
from sysid2c.families.narx.fit.bounds import parse_bound_ends
from sysid2c.families.narx.options import EstimationOptions, NarxOptions
from sysid2c.families.shared.adaptation_modes import GAIN, OFFSET, list_adapted_names
from sysid2c.identify.batch_settings import TLS
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.inputs.selection import Selection
from sysid2c.identify.least_squares import Solution
from sysid2c.identify.problem import (
    Problem,
    build_output_problem,
    check_has_input,
    list_input_names,
)
from sysid2c.logs.log import Log
from sysid2c.logs.timing.sample_time import get_gap_rows
from sysid2c.model.formats import FORMATS
from sysid2c.model.limits import MAX_NOISE_LAG, MAX_TERMS
from sysid2c.model.spec import Signal
from sysid2c.model.terms import Factor, Term, format_term, parse_term, resolve_column

_NOISE_NAME, _HIDDEN_NAME = "e", "z"  # unless a column has that name


@dataclass(frozen=True, kw_only=True)
class NarxProblem(Problem):
    """The problem of one output, with what the structure search and the estimators add to it."""

    noise_name: str  # of the one-step residuals
    hidden_name: str  # of a filter's output
    log_lengths: tuple[int, ...]
    gap_count: int  # of the gaps in time, in all logs
    noise_terms: list[Term] = field(default_factory=list)  # those that the user named
    # The searches so far. Copies of the problem share it, so that no search is run twice.
    search_cache: dict[Any, Any] = field(default_factory=dict)
    is_submodel: bool = False  # whether the model has other outputs
    reports_skipped_rows: bool = True  # whether a note counts the rows that the fit cannot use
    requires_bounded_terms: bool = True  # whether a bound on a term that is absent is an error
    search_row_count: int | None = None  # of a long log; later rows only score and fit the winner
    pareto_front: tuple[tuple[int, float], ...] = ()  # (term count, error), from the search
    solver: Callable[[Dataset, Sequence[Term]], Solution] | None = None  # replaces least squares
    estimator_name: str | None = None  # describes `solver` to the user

    @override
    def check_output_varies(self) -> None:
        if not self.solver:  # coefficients that are known need no information from the output
            super().check_output_varies()


def extend_problem(problem: Problem, logs: Sequence[Log], **fields: Any) -> NarxProblem:
    """Return `problem`, which was built from `logs`, as a NarxProblem. `fields` take precedence."""
    return NarxProblem(
        **vars(problem) | fields,
        noise_name=logs[0].make_unique_name(_NOISE_NAME),
        hidden_name=logs[0].make_unique_name(_HIDDEN_NAME),
        log_lengths=tuple(map(len, logs)),
        gap_count=sum(len(get_gap_rows(log)) for log in logs),
    )


def build_narx_problem(
    logs: Sequence[Log], output: str, selection: Selection, options: NarxOptions
) -> NarxProblem:
    """Build the problem of the column `output`, with any terms that `options` fix."""
    log = logs[0]
    noise_name = log.make_unique_name(_NOISE_NAME)
    signal_names = [*log.names, noise_name] if options.has_noise_model else log.names
    terms = [parse_term(text, signal_names) for text in options.named_terms]
    noise_terms = _extract_noise_terms(terms, noise_name, options)
    terms = [term for term in terms if term not in noise_terms]
    if options.is_fir and all(factor.signal == output for term in terms for factor in term):
        check_has_input(log, selection, "fir")
    if options.is_plain_fir:
        terms = [
            (Factor(name, lag),)
            for name in list_input_names(log, output, selection)
            for lag in range(options.taps or 0)
        ]
    _check_terms(terms, output, options)
    problem = build_output_problem(logs, output, selection, options, terms)
    dataset = problem.dataset
    if (
        options.is_plain_fir
        and len(dataset.inputs) == 1
        and not FORMATS[options.precision].is_fixed
    ):
        dataset = Dataset(tuple(map(_remove_moderate_scale, dataset.signals)), dataset.values)
    return extend_problem(problem, logs, dataset=dataset, noise_terms=noise_terms)


def check_signal_names(
    options: EstimationOptions, log: Log, problem: NarxProblem, derived_names: Iterable[str] = ()
) -> None:
    """Raise ModelError if `bounds`, `only` or the TLS noise levels name an unknown signal.

    The ends of the bounds are checked too, so that no error has to wait for the search.
    `derived_names` are further signals that the model may compute for itself.
    """
    signal_names = [
        *problem.dataset.signal_indices,
        problem.noise_name,
        problem.hidden_name,
        *derived_names,
    ]

    def check_text(text: str, parse: Callable[[Sequence[str]], object]) -> None:
        with suppress(ModelError):
            parse(signal_names)
            return
        parse(log.names)  # raises for a name that is not a column
        raise ModelError(f"{text!r} names a column that is not an input. Add it to the inputs.")

    for text, ends in (options.bounds or {}).items():
        parse_bound_ends(text, ends)
    for text in [*(options.bounds or ()), *list_adapted_names(options.online_estimator)]:
        if text not in (GAIN, OFFSET):
            check_text(text, partial(parse_term, text))
    if isinstance(estimator := options.offline_estimator, TLS):
        for name in estimator.noise or ():
            check_text(name, partial(resolve_column, name, where="A noise level"))


def _extract_noise_terms(terms: list[Term], noise_name: str, options: NarxOptions) -> list[Term]:
    """Return those of `terms` that read the residuals. Raise ModelError if one is malformed."""
    noise_terms = [term for term in terms if any(factor.signal == noise_name for factor in term)]
    for term in noise_terms:
        if term != (Factor(noise_name, term[0].lag),) or not 1 <= term[0].lag <= MAX_NOISE_LAG:
            raise ModelError(
                f"The term {format_term(term)!r} cannot be used: a noise term is a past error "
                f"alone, from {noise_name}[k-1] to {noise_name}[k-{MAX_NOISE_LAG}]."
            )
    if noise_terms and (options.noise_lags or len(noise_terms) == len(terms)):
        raise ModelError("Name noise terms beside the model's other terms, or give noise lags.")
    return list(dict.fromkeys(noise_terms))


def _remove_moderate_scale(signal: Signal) -> Signal:
    """Set the scale to 1 unless it is extreme, so that a plain FIR filter need not apply it."""
    return replace(signal, scale=1.0) if 2.0**-16 <= signal.scale <= 2.0**16 else signal


def _check_terms(terms: list[Term], output: str, options: NarxOptions) -> None:
    """Raise ModelError if `terms` are too many, repeated, not causal, or contradict `options`."""
    if len(terms) > MAX_TERMS:
        raise ModelError(f"That makes {len(terms)} terms, and the limit is {MAX_TERMS}.")
    needs_polynomial = isinstance(options.offline_estimator, TLS)
    seen = set()
    for term in terms:
        output_lags = [factor.lag for factor in term if factor.signal == output]
        if 0 in output_lags:
            fault = "uses the output being predicted. Its lags start at [k-1]"
        elif output_lags and options.is_fir:
            fault = "uses a past output, which a FIR model does not"
        elif needs_polynomial and not all(factor.is_plain for factor in term):
            fault = "is no polynomial of samples, which total least squares needs"
        elif frozenset(term) in seen:
            fault = "is given twice"
        else:
            seen.add(frozenset(term))
            continue
        raise ModelError(f"The term {format_term(term)!r} {fault}.")
