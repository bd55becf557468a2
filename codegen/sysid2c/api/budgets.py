"""Finding the best model within a budget of RAM, flash and cycles, by measuring candidates."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from sysid2c.api.fit_request import FitRequest, count_threads
from sysid2c.api.model import Model
from sysid2c.common.checks import check_count
from sysid2c.common.errors import ModelError, TooFewTermsError
from sysid2c.common.tasks import track_task
from sysid2c.emit.options import EmitOptions
from sysid2c.estimators.options import Auto
from sysid2c.families import build_plan
from sysid2c.report.front import ResourceCost
lazy from sysid2c.emit.layout import compute_ram_bytes
lazy from sysid2c.verify.verification import (
    check_toolchain,
    measure_flash_and_cycles,
    targets_named,
)

_RESOURCE_UNITS = {"ram": "bytes of RAM", "flash": "bytes of flash", "cycles": "cycles"}


class BudgetExcess(NamedTuple):
    """A resource of which a model needs more than the budget allows."""

    resource: str  # "ram", "flash" or "cycles"
    required: int
    limit: int

    def describe(self) -> str:
        """Return the requirement and the limit, as a phrase."""
        return (
            f"{self.required:,} {_RESOURCE_UNITS[self.resource]}, and the budget is {self.limit:,}"
        )


@dataclass(frozen=True)
class Budget:
    """The keywords of `fit` that limit a model's resources, and that say how to measure them.

    Flash and cycles are those that `verify` reports for C that is built with the same options.
    """

    max_ram: int | None = None
    max_flash: int | None = None
    max_cycles: int | None = None
    target: str | Sequence[str] | None = None
    optimize: str | None = None
    selftest: bool = False
    cc: str | None = None
    cflags: str | None = None

    def __post_init__(self) -> None:
        for resource in _RESOURCE_UNITS:
            check_count(f"max_{resource}", getattr(self, f"max_{resource}"), 1, 2**40)
        chips = self.chips
        if (self.max_flash or self.max_cycles) and not chips:
            raise ModelError(
                "Flash and cycles are measured on a chip: name one as the target (--target)."
            )
        if self.target and "host" in targets_named(self.target):
            raise ModelError("Costs are measured on a chip, so the target cannot be host.")
        for name in ("optimize", "selftest", "cc", "cflags"):
            if getattr(self, name) not in (None, False) and not chips:
                raise ModelError(
                    f"Here, {name} only says how costs are measured on a chip. Name one as the "
                    "target, or leave it out."
                )
        self.build_emit_options()  # validates `optimize`
        for chip in chips:
            check_toolchain(chip, self.cc, self.cflags)

    @classmethod
    def pop_from(cls, keywords: dict[str, Any]) -> Budget:
        """Remove the budget's keywords from `keywords`, and return the budget."""
        return cls(**{f.name: keywords.pop(f.name) for f in fields(cls) if f.name in keywords})

    @property
    def chips(self) -> list[str]:
        """The names of the chips on which costs are measured."""
        return (
            [name for name in targets_named(self.target) if name != "host"] if self.target else []
        )

    @property
    def limits(self) -> dict[str, int]:
        """The limit of each resource that has one."""
        return {name: limit for name in _RESOURCE_UNITS if (limit := getattr(self, f"max_{name}"))}

    def build_emit_options(self) -> EmitOptions:
        """Return the options with which C is emitted for measuring."""
        return EmitOptions((self.optimize or EmitOptions.optimize).lower(), self.selftest)

    def describe_costs(self, model: Model) -> str:
        """Return a note on the resources that `model` needs on the chips."""
        cost = self.measure_cost(model)
        amounts = ", ".join(
            f"{getattr(cost, resource):,} {unit}" for resource, unit in _RESOURCE_UNITS.items()
        )
        chips, goal = " or ".join(self.chips), self.build_emit_options().optimize
        return f"On {chips}, optimized for {goal}, it needs up to {amounts} a sample (estimated)."

    def measure_cost(self, model: Model, on_chips: bool = True) -> ResourceCost:
        """Return the RAM of `model` and, with `on_chips`, its most flash and cycles on any chip."""
        plan, emit_options = build_plan(model.spec), self.build_emit_options()
        chip_costs = [
            measure_flash_and_cycles(plan, chip, emit_options, self.cc, self.cflags)
            for chip in (self.chips if on_chips else ())
        ]
        return ResourceCost(compute_ram_bytes(plan), *map(max, zip(*chip_costs, strict=True)))

    def find_excess(self, model: Model) -> BudgetExcess | None:
        """Return the first limit that `model` exceeds. RAM is first, as it needs no compiler."""
        for on_chips in (False, True) if self.max_flash or self.max_cycles else (False,):
            cost = self.measure_cost(model, on_chips)
            for resource, limit in self.limits.items():
                if (required := getattr(cost, resource) or 0) > limit:
                    return BudgetExcess(resource, required, limit)
        return None


def fit_within_budget(request: FitRequest, budget: Budget) -> Model:
    """Return the model with the most terms that meets `budget`. Raise ModelError if none does.

    Cost rises with the number of terms, so that number is found by bisection.
    """
    if not budget.limits:
        return request.fit()
    can_shrink = request.options.has_choice_of_terms
    max_terms = getattr(request.options, "max_terms", None)
    feasible_count = infeasible_count = 0
    best_changes: dict[str, Any] | None = None
    last_excess = None
    while True:
        changes = {"max_terms": max_terms} if can_shrink else {}
        task_name = "Fitting to the budget" + f", with at most {max_terms} terms" * bool(max_terms)
        try:
            with track_task(task_name):
                changes, term_count, excess = _try_candidate(request, budget, changes)
        except TooFewTermsError:
            if not can_shrink:
                raise
            feasible_count = max_terms or 0
        else:
            if excess:
                infeasible_count, last_excess = min(term_count, max_terms or term_count), excess
            else:
                feasible_count, best_changes = max_terms or term_count, changes
        if infeasible_count - feasible_count <= 1 or not can_shrink:
            break
        max_terms = (feasible_count + infeasible_count) // 2
    if best_changes is not None:
        return request.fit(**best_changes)
    if last_excess is None:  # the user's own `max_terms` is too small, as this fit reports
        return request.fit()
    remedies = ["a larger budget"]
    if request.options.online_estimator:
        remedies.append("adapt none")
    if last_excess.resource == "flash" and budget.build_emit_options().optimize != "size":
        remedies.append("optimize size")
    subject = "Even the smallest model" if can_shrink else "This model"
    raise ModelError(f"{subject} needs {last_excess.describe()}. Try {' or '.join(remedies)}.")


def count_terms(model: Model) -> int:
    """Return the most terms that an output of `model` has, as `max_terms` counts them."""
    return max(output.term_count for output in model.spec.outputs)


def measure_concurrently[Item, Result](
    measure: Callable[[Item], Result], items: Sequence[Item], jobs: int | None
) -> list[Result]:
    """Apply `measure` to each of `items` on up to `jobs` threads, so that compilers overlap."""
    results: list[Result] = []
    with track_task("Measuring costs") as task, ThreadPoolExecutor(count_threads(jobs)) as pool:
        for result in pool.map(measure, items):
            results.append(result)
            task.detail = f"{len(results)} of {len(items)} models"
    return results


def _try_candidate(
    request: FitRequest, budget: Budget, changes: dict[str, Any]
) -> tuple[dict[str, Any], int, BudgetExcess | None]:
    """Fit with the option `changes`. Return the changes used, the term count and any excess.

    Before the model gives up terms, the default estimator is replaced by a cheaper one.
    """
    model = request.fit(**changes, validate=False)
    excess = budget.find_excess(model)
    can_replace = request.options.online_estimator == Auto() and hasattr(
        request.family, "propose_cheaper_estimator"
    )
    if excess and can_replace and (cheaper := request.family.propose_cheaper_estimator(model.spec)):
        changes = changes | {"adapt": cheaper}
        excess = budget.find_excess(request.fit(**changes, validate=False))
    return changes, count_terms(model), excess
