"""Closed-loop identification: fitting the plant, and not the inverse of its controller."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.identify.armax import ArmaxModel, find_usable_rows, fit_armax_orders
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.dynamics import compute_spectral_radius
from sysid2c.identify.inputs.feedback import Feedback
from sysid2c.identify.inputs.selection import quote_names
from sysid2c.identify.least_squares import fit_least_squares
from sysid2c.identify.problem import Problem
from sysid2c.model.spec import Signal
from sysid2c.model.terms import CONSTANT, Factor, Term

PREDICTION_ERROR_METHOD = "least squares on the prediction error, with a model of the noise"
_MAX_ROWS = 20_000
_MAX_VARIANCE_RATIO = 1.1  # of a linear plant's one-step errors to those of the searched terms


class LinearPlant(NamedTuple):
    """The terms and coefficients of a linear plant model, in scaled units."""

    terms: tuple[Term, ...]
    theta: FloatArray
    standard_errors: FloatArray

    def is_stable(self, dataset: Dataset) -> bool:
        """Return whether the plant is stable, with a time constant below a third of `dataset`.

        The data cannot distinguish a slower pole from an integrator.
        """
        output = dataset.signals[-1].name
        weights = [
            coefficient
            for coefficient, term in zip(self.theta, self.terms, strict=True)
            if term and term[0].signal == output
        ]
        return compute_spectral_radius(np.array(weights)) < 1 - 3 / dataset.row_count


def configure_closed_loop[P: Problem](problem: P) -> P:
    """Return `problem` with the inputs under feedback marked for the search, and notes on them.

    It is returned unchanged if the feedback does not indicate a controller.
    """
    inputs = [index for index in problem.input_indices if index not in problem.other_output_indices]
    names = {index: problem.dataset.signals[index].name for index in inputs}
    reactions = {
        i: problem.reactions[name] for i, name in names.items() if name in problem.reactions
    }
    if not reactions:
        return problem
    # Inexact feedback to only some inputs may be physical coupling, such as to a measured signal.
    if len(reactions) < len(inputs) and not any(each.is_exact for each in reactions.values()):
        return problem
    instant = tuple(index for index, reaction in reactions.items() if reaction.is_instant)
    note = (
        "The log was taken in closed loop: feedback from the output moves "
        f"{quote_names([names[index] for index in reactions])}. To keep the controller out of "
        "the model, it is fitted one step ahead"
    )
    if instant:
        note += f", with no present sample of {quote_names([names[index] for index in instant])}"
    notes = [*problem.notes, f"{note}. To overrule this, give the input lags."]
    if any(reaction.is_steady for reaction in reactions.values()):
        notes.append(
            "The set point never seems to move, so the log says little of the plant. Step it."
        )
    return problem.with_changes(feedback=Feedback(tuple(reactions), instant), notes=notes)


def describe_ignored_feedback(problem: Problem) -> Iterator[str]:
    """Yield a note if feedback was detected, but the fit treated the log as open-loop."""
    if problem.reactions and not problem.feedback.controlled:
        yield (
            f"The output acts back on {quote_names(sorted(problem.reactions))}, as in a closed "
            "loop. The model holds where the inputs are measured, but may not predict the effect "
            "of setting them."
        )


def fit_linear_plants(problem: Problem, delays: Mapping[int, int]) -> list[LinearPlant]:
    """Return the ARMAX plants that predict about as well as the searched terms, lowest BIC first.

    A search on the one-step error uses some terms to model the noise, and those bias the free run.

    Parameters
    ----------
    problem
        The problem, with the terms that the search selected.
    delays
        The dead time that the search estimated, by the index of each input.
    """
    dataset = problem.dataset
    values = dataset.scaled[[*delays, -1]]
    usable = find_usable_rows(values, max(1, *delays.values()))
    usable &= dataset.find_usable_rows(dataset.collect_lags(problem.terms))
    usable &= np.cumsum(usable) <= _MAX_ROWS
    earliest_lags = [int(index in problem.feedback.instant) for index in delays]
    delayed_lags = np.maximum(earliest_lags, np.array([*delays.values()]) - 1).tolist()
    models = [
        model
        for first_lags in dict.fromkeys(map(tuple, (earliest_lags, delayed_lags)))
        for differenced in (False, True)
        for model in fit_armax_orders(values, dict(enumerate(first_lags)), usable, differenced)
    ]
    if not models:
        return []
    baseline = fit_least_squares(dataset, problem.terms, usable)
    degrees_of_freedom = max(baseline.row_count - len(problem.terms), 1)
    baseline_variance = baseline.compute_residual_norm(baseline.theta) ** 2 / degrees_of_freedom
    signals = [dataset.signals[index] for index in (*delays, -1)]
    return [
        _convert_to_plant(model, signals)
        for model in sorted(models, key=lambda model: model.bic)
        if model.variance <= _MAX_VARIANCE_RATIO * baseline_variance
        and any(signal >= 0 for signal, _ in model.regressors)  # it reads an input
    ]


def _convert_to_plant(model: ArmaxModel, signals: Sequence[Signal]) -> LinearPlant:
    """Express `model` as terms in `signals`.

    If the output is not centered, a constant within two standard errors of 0 is removed.
    """
    factors = [
        Factor(signals[index].name, lag, offset=signals[index].offset)
        for index, lag in model.regressors
    ]
    terms = (CONSTANT, *((factor,) for factor in factors[1:]))
    has_constant = signals[-1].offset != 0 or abs(model.theta[0]) > 2 * model.standard_errors[0]
    first = 0 if has_constant else 1
    return LinearPlant(terms[first:], model.theta[first:], model.standard_errors[first:])
