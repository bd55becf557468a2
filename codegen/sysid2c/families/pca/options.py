"""The keywords of `sysid2c.fit` for a PCA monitor and a PCR soft sensor."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, override

from sysid2c.common.checks import check_count, check_number
from sysid2c.common.errors import ModelError, check_choice
from sysid2c.estimators.options import Auto
from sysid2c.identify.inputs.selection import InputSelectionOptions
from sysid2c.identify.options import FitOptions
from sysid2c.model.limits import MAX_DELAY, MAX_FAULT_LIMIT, MAX_LAG, MAX_VARIABLES


@dataclass(frozen=True)
class PCR:
    """The settings of recursive PCA and PCR, as the `adapt` of a pca or pcr model.

    Parameters
    ----------
    forgetting : float, optional
        The forgetting factor for each sample. By default it is chosen by replaying the log.
    label_forgetting : float, optional
        The forgetting factor for each label, where not every sample has one.
    patience : int, optional
        The number of samples that a fault must last before the model adapts to it.
    guards : bool, default True
        Whether faults, spikes and steady state are kept from changing the model.
    """

    forgetting: float | None = None
    label_forgetting: float | None = None
    patience: int | None = None
    guards: bool = True

    def __post_init__(self) -> None:
        check_number("The forgetting factor", self.forgetting, maximum=1)
        check_number("The labels' forgetting factor", self.label_forgetting, maximum=1)
        check_count("The patience", self.patience, 1, MAX_FAULT_LIMIT)
        if self.patience and not self.guards:
            raise ModelError("patience is a setting of the guards, which are switched off.")


@dataclass(frozen=True, kw_only=True)
class ComponentOptions(FitOptions):
    """The keywords of the principal components and their control limits."""

    has_sparse_terms: ClassVar[bool] = False
    family_estimators: ClassVar[Mapping[str, type]] = {"pcr": PCR}

    components: int | None = None
    method: Literal["subspace", "rank-one"] | None = None
    confidence: float | None = None
    limits_from: Any = None  # data of normal operation, on which the control limits are set

    @override
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method is not None:
            check_choice("The method", self.method, ("subspace", "rank-one"))
        check_count("The number of components", self.components, 1, MAX_VARIABLES)
        check_number("The confidence", self.confidence, maximum=1)

    @cached_property
    @override
    def online_estimator(self) -> PCR | None:
        """The settings of the recursive update, or None for a frozen model."""
        estimator = super().online_estimator
        if isinstance(estimator, Auto):
            return PCR(estimator.forgetting)
        if estimator is None or isinstance(estimator, PCR):
            return estimator
        raise ModelError(
            "A pcr or pca model updates itself: give adapt none, or only its own settings."
        )

    @property
    @override
    def input_selection(self) -> InputSelectionOptions:
        return replace(super().input_selection, is_dynamic=False)

    @property
    @override
    def lags_apply_to_output(self) -> bool:
        return False

    @override
    def explain_fixed_size(self, output_count: int) -> str | None:
        return "the number of components is given" if self.components else None


@dataclass(frozen=True, kw_only=True)
class PcaOptions(ComponentOptions):
    """The keywords of a PCA monitor, which has no output."""

    has_output: ClassVar[bool] = False

    @override
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.online_estimator and self.online_estimator.label_forgetting:
            raise ModelError("PCA alone has no labels to forget: leave out label_forgetting.")
        if self.validation_logs:
            raise ModelError(
                "PCA alone has no output to validate. To set its limits on another log, use "
                "limits from."
            )


@dataclass(frozen=True, kw_only=True)
class PcrOptions(ComponentOptions):
    """The keywords of a PCR soft sensor. A label is a measurement of its output."""

    output_lags: int | None = None
    label_delay: int | None = None  # samples

    @override
    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("output_lags", self.output_lags, 0, MAX_LAG)
        check_count("The label delay", self.label_delay, 0, MAX_DELAY)


OPTIONS_TYPES = {"pcr": PcrOptions, "pca": PcaOptions}
