"""The Pareto front of a model's error against its size and cost."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Unpack

from sysid2c.api.budgets import Budget, count_terms, measure_concurrently
from sysid2c.api.fit_request import FitRequest
from sysid2c.api.fitting import drop_default_keywords
from sysid2c.api.model import Model
from sysid2c.api.types import ColumnNames, FrontKeywords
from sysid2c.common.errors import ModelError, TooFewTermsError
from sysid2c.common.tasks import track_task
from sysid2c.logs.sources import LogData
from sysid2c.report.front import Front, FrontPoint

_TERM_COUNT_RATIO = 0.8  # the maximum, from one model to the next smaller one


def front(
    data: LogData,
    output: ColumnNames | None = None,
    inputs: ColumnNames | None = None,
    **keywords: Unpack[FrontKeywords],
) -> Front[Model]:
    """Fit the best model for each number of terms: the Pareto front of error against cost.

    Parameters
    ----------
    data, output, inputs
        As for `fit`.
    **keywords : FrontKeywords
        The keywords of `fit` for a narx or fir model, except `max_ram`, `max_flash` and
        `max_cycles`. With a `target`, flash and cycles are measured too.

    Returns
    -------
    Front
        The models with their errors and costs, from the smallest to the one that `fit` gives.

    Raises
    ------
    ModelError
        If a budget is given, or the terms are not left to the search.

    Examples
    --------
    >>> front = sysid2c.front("examples/motor.csv", "speed", lags=2, degree=1)
    >>> smallest = front.points[0].model
    """
    options = drop_default_keywords(keywords)
    budget = Budget.pop_from(options)
    if budget.limits:
        raise ModelError(
            "The front shows every cost: leave out the budget (max_ram, max_flash, max_cycles)."
        )
    request = FitRequest(data, output, inputs, options)
    if not request.options.has_choice_of_terms:
        raise ModelError("A front needs a narx or fir model whose terms are left to the search.")
    with request.limit_library_threads():
        *smaller_models, default_model = reversed(list(_fit_decreasing_sizes(request)))
        models = [
            model
            for index, model in enumerate(smaller_models)
            if all(_has_lower_error(model, smaller) for smaller in smaller_models[:index])
        ]
        models.append(default_model)
        costs = measure_concurrently(budget.measure_cost, models, request.options.jobs)
    points = (
        FrontPoint(model, model.spec, count_terms(model), cost)
        for model, cost in zip(models, costs, strict=True)
    )
    return Front(tuple(points), tuple(budget.chips))


def _has_lower_error(model: Model, other: Model) -> bool:
    """Return whether `model` simulates some output better than `other`, or a score is missing.

    The errors are those on the fitted rows, since held-out rows must not influence a selection.
    """
    for output, other_output in zip(model.spec.outputs, other.spec.outputs, strict=True):
        score, other_score = output.fitted, other_output.fitted
        if not (score and other_score) or score.free_run_rmse < other_score.free_run_rmse:
            return True
    return False


def _fit_decreasing_sizes(request: FitRequest) -> Iterator[Model]:
    """Yield the default model, and then models with geometrically fewer terms."""
    yield (model := request.fit())
    with suppress(TooFewTermsError), track_task("Fitting smaller models") as task:
        while max_terms := int(_TERM_COUNT_RATIO * count_terms(model)):
            task.detail = f"at most {max_terms} terms"
            # Refit with the count that results, so that `fit(max_terms=count)` gives this model.
            term_count = count_terms(request.fit(max_terms=max_terms, adapt=None, validate=False))
            if count_terms(smaller := request.fit(max_terms=term_count)) >= count_terms(model):
                return
            yield (model := smaller)
