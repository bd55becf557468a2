"""Comparing the recursive estimators on a log."""

from functools import partial
from statistics import geometric_mean
from typing import Unpack

from sysid2c.api.budgets import Budget, measure_concurrently
from sysid2c.api.fit_request import FitRequest
from sysid2c.api.fitting import drop_default_keywords
from sysid2c.api.types import ColumnNames, CompareKeywords
from sysid2c.common.errors import ModelError, check_choice
from sysid2c.emit.layout import compute_ram_bytes
from sysid2c.estimators.options import Auto
from sysid2c.families.shared.comparison import EstimatorTrial
from sysid2c.logs.sources import LogData
from sysid2c.model.spec import ModelSpec
from sysid2c.report.comparison import Comparison, ComparisonEntry, OutputErrors
from sysid2c.verify.chips import CHIPS
from sysid2c.verify.verification import measure_flash_and_cycles


def compare(
    data: LogData,
    output: ColumnNames | None = None,
    inputs: ColumnNames | None = None,
    *,
    target: str | None = None,
    cc: str | None = None,
    **keywords: Unpack[CompareKeywords],
) -> Comparison:
    """Fit on the first half of a log, and replay every recursive estimator on the second half.

    Parameters
    ----------
    data, output, inputs
        As for `fit`.
    target : str, optional
        A chip on which the cycles of each estimator's update are measured.
    cc : str, optional
        The compiler for `target`.
    **keywords : CompareKeywords
        The keywords of `fit`, except `adapt`, `validate`, `max_ram`, `max_flash`, `max_cycles`
        and those of pcr and pca.

    Returns
    -------
    Comparison
        One entry for each estimator, in order of increasing tracking error.

    Raises
    ------
    ModelError
        If one of the excepted keywords is given, or the model has no choice of estimator.

    Examples
    --------
    >>> comparison = sysid2c.compare("examples/motor.csv", "speed", lags=2, degree=1)
    >>> best = comparison.entries[0].adapt
    """
    target = target.lower() if isinstance(target, str) else target
    if target is not None:
        check_choice("The chip to count cycles on", target, tuple(CHIPS))
    options = drop_default_keywords({**keywords, "target": target, "cc": cc})
    budget = Budget.pop_from(options)
    if budget.limits or not isinstance(options.get("validate", True), bool):
        raise ModelError("compare shows every cost on its own log: leave out validate and budgets.")
    request = FitRequest(data, output, inputs, options)
    if not hasattr(request.family, "compare_estimators"):
        raise ModelError(f"compare does not support the model {request.options.model}.")
    # The command line names a family's own estimator implicitly, and the family then explains.
    adapt, own_estimator_types = request.options.adapt, request.options.family_estimators.values()
    if adapt not in ("auto", Auto()) and type(adapt) not in own_estimator_types:
        raise ModelError("compare tries every estimator: leave out adapt and its settings.")
    with request.limit_library_threads():
        results = request.family.compare_estimators(request.problem, request.options)
    entries = measure_concurrently(
        partial(_build_entry, budget=budget, target=target), results.trials, request.options.jobs
    )
    entries.sort(key=lambda entry: entry.tracking_rmse)
    row_counts = results.fitted_rows, results.replayed_rows
    return Comparison(tuple(entries), results.term_count, *row_counts, target, tuple(results.notes))


def _build_entry(trial: EstimatorTrial, budget: Budget, target: str | None) -> ComparisonEntry:
    """Measure the RAM of `trial` and its cycles on `target`, and summarize its errors."""
    name, plan, errors = trial
    cycles = None
    if target and plan.spec.output.adaptation:
        toolchain = budget.build_emit_options(), budget.cc, budget.cflags
        cycles = measure_flash_and_cycles(plan, target, *toolchain)[1]
    costs = compute_ram_bytes(plan), cycles
    if len(errors) == 1:
        learning, setting = plan.spec.describe_learning(), _get_main_setting(plan.spec)
        return ComparisonEntry(name, learning, setting, *errors[0], *costs)
    outputs = tuple(
        OutputErrors(
            spec.output.signal.name,
            spec.describe_learning(),
            _get_main_setting(spec),
            *output_errors,
        )
        for spec, output_errors in zip(plan.spec.split_outputs(), errors, strict=True)
    )
    settling = [each.settling_samples for each in outputs if each.settling_samples is not None]
    return ComparisonEntry(
        name,
        "; ".join(f"{each.output}: {each.learning}" for each in outputs),
        "",
        geometric_mean(each.tracking_rmse for each in outputs),
        geometric_mean(each.free_run_rmse for each in outputs),
        max(settling) if len(settling) == len(outputs) else None,
        *costs,
        outputs,
    )


def _get_main_setting(spec: ModelSpec) -> str:
    """Return the main setting of the first output's estimator, or an empty string."""
    adaptation = spec.output.adaptation
    return adaptation.rule.main_setting if adaptation else ""
