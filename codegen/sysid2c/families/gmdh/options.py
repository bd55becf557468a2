"""The keywords of `sysid2c.fit` for a GMDH network."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, override

from sysid2c.common.checks import check_count
from sysid2c.common.errors import ModelError
from sysid2c.estimators.options import Auto
from sysid2c.families.narx.options import EstimationOptions
from sysid2c.identify.batch_settings import FreeRun
from sysid2c.identify.inputs.selection import InputSelectionOptions
from sysid2c.model.limits import MAX_BEAM, MAX_LAYERS


@dataclass(frozen=True, kw_only=True)
class GmdhOptions(EstimationOptions):
    """The size of the network search. The inherited estimation keywords apply to the last node."""

    has_sparse_terms: ClassVar[bool] = False

    beam: int | None = None  # the number of nodes that each layer keeps
    layers: int | None = None  # the maximum number of layers

    @override
    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("beam", self.beam, 1, MAX_BEAM)
        check_count("layers", self.layers, 1, MAX_LAYERS)
        if isinstance(self.offline_estimator, FreeRun):
            raise ModelError("A GMDH network is fitted one step ahead, not by free run.")
        if self.adapts_on_output_error:
            raise ModelError("A GMDH network learns one step ahead, not from the output error.")

    @cached_property
    @override
    def online_estimator(self) -> object:
        """The requested estimator. By default a network is frozen."""
        estimator = super().online_estimator
        return None if estimator == Auto() else estimator

    @property
    @override
    def input_selection(self) -> InputSelectionOptions:
        has_lags = bool(self.lags or self.input_lags or self.output_lags)
        return replace(super().input_selection, is_dynamic=has_lags)


OPTIONS_TYPES = {"gmdh": GmdhOptions}
