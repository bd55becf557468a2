"""What a family's or an estimator's `build_context` returns to `emit`.

A subclass adds the values that its own template prints.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# A path in templates/, or the absolute Path of a template that is outside the package.
type TemplateName = str | Path


@dataclass(frozen=True, kw_only=True)
class FamilyContext:
    """A submodel's template, which extends `common/submodel.c.j2` and sees this as `family`.

    Every default is correct for any family. The flags only remove unused code or make it faster.
    """

    template: TemplateName
    header_template: TemplateName | None = None  # declares the family's extra calls
    runtime_headers: Sequence[str] = ()  # files of runtime_c that the template needs
    equation_notes: Sequence[str] = ()  # sentences for the header, on the symbols in the equation
    set_coefficients_notes: Sequence[str] = ()  # sentences for the header, on that function
    reads_history: bool = True  # False if the prediction does not read x
    reads_state: bool = False  # True if it reads `m` even where the coefficients are frozen
    regressor_is_history: bool = False  # True if psi would be a copy of x
    has_internal_signals: bool = False  # True if `push_internal_signals` reads `started`
    # True if a free run changes only the history. Otherwise, `look_ahead` copies the whole struct.
    simulates_on_history: bool = False
    has_training_error: bool = False  # True if the estimator minimizes another error than e[k]
    flattens_update: bool = True  # whether `update` inlines its callees when optimizing for size
    fast_update: str | None = None  # an inline function that `update_block` calls for `update`


class DeferredUpdate(NamedTuple):
    """How an estimator leaves each step pending until the next sample's fused pass."""

    coefficient_template: TemplateName  # defines NAME_get_coefficient, which adds the pending step
    pending_field: str  # is 0 if no step is pending
    refresh_function: str | None  # recomputes the estimator's other derived state from the history


@dataclass(frozen=True, kw_only=True)
class EstimatorContext:
    """An estimator's template, which sees this as `estimator`.

    The template defines NAME_update_estimate, usually by extending `estimators/estimator.c.j2`.
    """

    template: TemplateName
    runtime_headers: Sequence[str] = ()  # files of runtime_c that the template needs
    can_overflow: bool = True  # False if NAME_update_estimate returns void, since it cannot fail
    deferred_update: DeferredUpdate | None = None  # only where `Submodel.is_fused`
