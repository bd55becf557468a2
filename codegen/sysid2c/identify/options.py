"""The keywords of `sysid2c.fit` that every model family takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from sysid2c.common.checks import check_count
from sysid2c.common.errors import ModelError, check_choice
from sysid2c.estimators import list_adapt_choices
from sysid2c.estimators.options import Auto, Recursive
from sysid2c.identify.criteria import CRITERIA
from sysid2c.identify.inputs.selection import InputSelectionOptions
from sysid2c.logs.log import Log
from sysid2c.model.formats import FORMATS
from sysid2c.model.limits import MAX_LAG
from sysid2c.model.spec import Precision

_MAX_JOBS = 4096


class UnknownEstimatorError(ModelError):
    """`adapt` is neither a shared estimator nor one of the family's own."""


def list_shared_adapt_choices() -> dict[str, Callable[..., Any]]:
    """Return the constructor for each name that `adapt` takes, except the families' own."""
    return {**list_adapt_choices(), "none": lambda: None, "auto": Auto}


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The base of each family's options. Each field is a keyword of `sysid2c.fit`.

    A keyword that is None is chosen from the data. A family adds its own keywords as fields, and
    overrides the class variables and properties whose defaults do not describe it.
    """

    has_output: ClassVar[bool] = True  # if not, there is nothing to score
    supports_fixed_point: ClassVar[bool] = False
    supports_multiple_outputs: ClassVar[bool] = False
    # The options classes of estimators that only this family runs, by their name for `adapt`.
    family_estimators: ClassVar[Mapping[str, type]] = {}
    # Whether the model is a few terms of a dynamic system. Centering a signal would then add terms,
    # so it is avoided where possible, and outliers are judged against the dynamics.
    has_sparse_terms: ClassVar[bool] = True

    model: str | None = None
    lags: int | None = None
    input_lags: int | tuple[int, int] | None = None
    criterion: str = "auto"
    adapt: Any = "auto"  # an estimator's options, or its name
    precision: Precision = "float32"
    scaling: bool = True
    validate: bool | tuple[Log, ...] = True  # a tuple holds the logs to validate on
    jobs: int | None = None
    progress: Callable[[str, float], None] | None = None  # receives a task and its fraction done

    def __post_init__(self) -> None:
        check_choice("The criterion", self.criterion, tuple(CRITERIA))
        check_choice("The precision", self.precision, tuple(FORMATS))
        check_count("lags", self.lags, 0, MAX_LAG)
        if lag_range := self.input_lag_range:
            check_count("The first input lag", lag_range[0], 0, MAX_LAG)
            check_count("The last input lag", lag_range[1], lag_range[0], MAX_LAG)
        check_count("jobs", self.jobs, 1, _MAX_JOBS)
        _ = self.online_estimator  # validates `adapt`
        if FORMATS[self.precision].is_fixed and not self.supports_fixed_point:
            raise ModelError(
                f"A {self.model} model needs floating point, not {self.precision}: use float32."
            )

    @cached_property
    def online_estimator(self) -> object:
        """The options of the estimator that runs on the device, or None for a frozen model.

        They are a Recursive, an Auto, or one of the `family_estimators`.
        """
        adapt = self.adapt
        if adapt is None or isinstance(adapt, (Recursive, Auto, *self.family_estimators.values())):
            return adapt
        choices = list_shared_adapt_choices() | dict(self.family_estimators)
        try:
            check_choice("adapt", adapt or "auto", tuple(choices))
        except ModelError as error:
            raise UnknownEstimatorError(*error.args) from None
        return choices[adapt or "auto"]()

    @property
    def validation_logs(self) -> tuple[Log, ...]:
        """The separate logs to validate on, if any."""
        return self.validate if isinstance(self.validate, tuple) else ()

    @property
    def input_lag_range(self) -> tuple[int, int] | None:
        """The first and the last input lag, or None if they are left open."""
        lags = self.lags if self.input_lags is None else self.input_lags
        if isinstance(lags, Sequence) and len(lags) == 2:
            return lags[0], lags[1]
        return None if lags is None else (0, lags)

    @property
    def input_selection(self) -> InputSelectionOptions:
        """The settings that input selection depends on."""
        return InputSelectionOptions(
            has_output=self.has_output,
            has_input_lags=bool(self.input_lags),
            runs_diagnostics=bool(self.validate),
        )

    @property
    def has_resource_limits(self) -> bool:
        """Whether the user limits the cores or the time, so that fits must not run concurrently."""
        return bool(self.jobs)

    @property
    def has_choice_of_terms(self) -> bool:
        """Whether the fit chooses the number of terms. If so, `max_terms` must be a field."""
        return False

    @property
    def lags_apply_to_output(self) -> bool:
        """Whether `lags` sets the output lags as well as the input lags."""
        return True

    def explain_fixed_size(self, output_count: int) -> str | None:
        """Return why `criterion` has no model size to choose, or None if it has one."""
        return None

    def runs_search(self, output_count: int, has_inputs: bool) -> bool:
        """Return whether the fit runs a structure search, which takes `jobs` and `progress`."""
        return False

    def check_effective(self, output_count: int, has_inputs: bool) -> None:
        """Raise ModelError for a keyword that would have no effect on this request.

        This is not part of construction, because a fit derives other options from the user's.
        """
        if self.criterion != "auto" and (reason := self.explain_fixed_size(output_count)):
            raise ModelError(
                f"criterion chooses the model's size, but {reason}. Leave out one of them."
            )
        if self.input_lags is not None and not has_inputs:
            raise ModelError("The model has no input, so input lags would have no effect.")
        lags_apply_to_inputs = has_inputs and self.input_lags is None
        if self.lags is not None and not (lags_apply_to_inputs or self.lags_apply_to_output):
            raise ModelError(
                "lags would have no effect: input lags or output lags override it for every "
                "signal of this model. Leave it out."
            )
