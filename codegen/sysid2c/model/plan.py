"""The plan of a model's arithmetic, which the reference and the templates both follow.

Every number here is in scaled units, and is rounded to the model's precision.
"""

import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sysid2c.common.arrays import FloatArray, NumberArray
from sysid2c.model.calls import Call
from sysid2c.model.channels import Channel
from sysid2c.model.fields import Field, select_exported
from sysid2c.model.formats import FORMATS, Format, QFormats
from sysid2c.model.legacy_state import LegacyState, map_legacy_state
from sysid2c.model.scaling import Scaling
from sysid2c.model.spec import ModelSpec


class CoefficientUnits(NamedTuple):
    """The C's `get_coefficients` returns theta * factors + offsets."""

    factors: NumberArray
    offsets: NumberArray
    are_user_units: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Submodel[Structure = Any]:
    """The arithmetic of one output, with its own history, coefficients and estimator."""

    spec: ModelSpec  # with only this output; other outputs that it reads are among its inputs
    inputs: tuple[Channel, ...]  # only those that it reads
    output: Channel
    bounds: tuple[float, float]  # on a free run
    coefficients: NumberArray  # as fitted
    scaling: Scaling
    q_formats: QFormats | None  # in fixed point
    is_fused: bool  # whether the C predicts, updates and shifts a delay line in one pass
    update_kernel: Callable[..., bool] | None  # of its estimator
    fields: dict[str, Field]
    structure: Structure  # what only its family reads

    @property
    def format(self) -> Format:
        """The number format."""
        return FORMATS[self.spec.precision]

    @property
    def largest_coefficient(self) -> float:
        """The largest magnitude that a stored coefficient can have."""
        return self.q_formats.largest_coefficient if self.q_formats else self.format.largest

    @cached_property
    def coefficient_units(self) -> CoefficientUnits:
        """The C's units: the user's, unless they are integers or out of the precision's range."""
        factors, offsets, limit = self.scaling.factors, self.scaling.offsets, self.format.max_gain
        if self.format.is_fixed or not ((factors >= 1 / limit) & (factors <= limit)).all():
            ones = np.ones_like(self.coefficients)
            return CoefficientUnits(ones, np.zeros_like(ones), are_user_units=False)
        dtype = self.format.dtype
        return CoefficientUnits(factors.astype(dtype), offsets.astype(dtype), are_user_units=True)

    @cached_property
    def state_fields(self) -> list[Field]:
        """The fields of the exported state, in its order."""
        return select_exported(self.fields.values())

    def build_signature(self, signal_indices: dict[str, int]) -> list[Any]:
        """Return what fixes the meaning of this submodel's state, as plain data.

        The fitted coefficients are part of it, so that an old state cannot overwrite a refit.
        `signal_indices` maps the name of each signal of the whole model to its index.
        """
        output, adaptation = self.spec.output, self.spec.output.adaptation
        signals = [self.spec.signals[channel.column] for channel in (*self.inputs, self.output)]
        thresholds = (
            adaptation.excitation.thresholds if adaptation and adaptation.excitation else ()
        )
        return [
            [(signal_indices[s.name], float(s.offset), float(s.scale)) for s in signals],
            output.build_signature(signal_indices),
            self.coefficients.tolist(),
            self.scaling.exponents.tolist(),
            [field.length for field in self.state_fields],
            adaptation and [adaptation.rule.name, adaptation.adapted_indices],
            adaptation and adaptation.tied_indices,
            [signal_indices[threshold.signal] for threshold in thresholds],
        ]


@dataclass(frozen=True, eq=False)
class Plan[Structure = Any]:
    """A model with any number of outputs, as submodels that all read one row of inputs.

    The row is u[k], followed by the previous value of each output in `fed_back_outputs`.
    """

    spec: ModelSpec
    submodels: tuple[Submodel[Structure], ...]
    fields: dict[str, Field] = field(default_factory=dict)  # shared; only of several submodels
    fed_back_outputs: tuple[int, ...] = ()  # those that another output reads
    extra_calls: frozenset[Call] = frozenset()  # beyond those of every family
    label_delay: int = 0  # with Call.LEARN_LATE: how many samples late a label is by default

    @property
    def format(self) -> Format:
        """The number format."""
        return FORMATS[self.spec.precision]

    @cached_property
    def calls(self) -> frozenset[Call]:
        """The calls that the model has."""
        adapts, has_output = self.spec.output.adaptation is not None, self.spec.has_output
        conditions = {
            Call.UPDATE: adapts,
            Call.RESTORE_COEFFICIENTS: adapts,
            Call.GET_COEFFICIENTS: has_output,
            Call.SET_COEFFICIENTS: has_output and adapts,
            Call.DECIMATE: self.spec.decimation is not None,
        }
        common = {Call.PREDICT, Call.SIMULATE, Call.OBSERVE, Call.INIT, Call.CLEAR_HISTORY}
        return self.extra_calls | common | {call for call, has in conditions.items() if has}

    @cached_property
    def state_fields(self) -> list[Field]:
        """The fields of the exported state: those of each submodel, then the shared ones."""
        own = select_exported(self.fields.values())
        return [field for submodel in self.submodels for field in submodel.state_fields] + own

    @cached_property
    def state_size(self) -> int:
        """The number of elements in the exported state."""
        return sum(field.length for field in self.state_fields)

    @cached_property
    def coefficient_slices(self) -> list[slice]:
        """The part of all the coefficients that belongs to each submodel."""
        lengths = (len(submodel.coefficients) for submodel in self.submodels)
        return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]

    @cached_property
    def fingerprint(self) -> int:
        """A CRC-32 of what fixes the meaning of the state, with which a saved one is marked.

        Notes, scores, names and tuning are not in it. Saved states depend on its value, so it must
        never change for a released model.
        """
        indices = {signal.name: index for index, signal in enumerate(self.spec.signals)}
        signatures = [submodel.build_signature(indices) for submodel in self.submodels]
        return zlib.crc32(msgspec.json.encode([self.spec.kind, self.spec.precision, signatures]))

    @cached_property
    def legacy_states(self) -> tuple[LegacyState, ...]:
        """The layouts of the states that earlier releases saved for this model."""
        legacy = self.spec.legacy_fingerprints
        if not legacy or legacy.current != self.fingerprint:
            return ()
        # Version 1 had one output. For later ones, only the total length matters.
        lengths = Counter[str]()
        for state_field in self.state_fields:
            lengths[state_field.name] += state_field.length
        return tuple(map_legacy_state(*earlier, lengths) for earlier in legacy.earlier)

    def get_row_indices(self, submodel: Submodel[Structure]) -> list[int]:
        """Return the index in the shared row of each of `submodel.spec.inputs`."""
        fed_back = (self.spec.outputs[index].signal for index in self.fed_back_outputs)
        row = {signal.name: index for index, signal in enumerate((*self.spec.inputs, *fed_back))}
        return [row[signal.name] for signal in submodel.spec.inputs]

    def name_state_element(self, index: int) -> str:
        """Return the name of element `index` of the exported state, such as `theta[2]`."""
        owners = [
            f" of {s.spec.output.signal.name}" for s in self.submodels for _ in s.state_fields
        ]
        owners = owners if len(self.submodels) > 1 else []
        for position, state_field in enumerate(self.state_fields):
            if index < state_field.length:
                subscript = f"[{index}]" if state_field.is_array else ""
                return state_field.name + subscript + "".join(owners[position : position + 1])
            index -= state_field.length
        raise IndexError(index)

    def convert_theta_to_user(self, theta: NumberArray) -> FloatArray:
        """Convert `theta`, one vector or a row for each sample, which may be overwritten."""
        if len(self.submodels) == 1:  # a long path is not copied
            return self.submodels[0].scaling.to_user(theta, overwrite=True)
        parts = zip(self.submodels, self.coefficient_slices, strict=True)
        return np.hstack([submodel.scaling.to_user(theta[..., part]) for submodel, part in parts])

    @np.errstate(over="ignore", invalid="ignore")
    def convert_for_c(self, values: NumberArray, column: int) -> NumberArray:
        """Convert `values` of `spec.signals[column]` to the type that the C takes.

        Fixed point has no missing value, so NaN becomes 0.
        """
        signal, number_format = self.spec.signals[column], self.format
        if number_format.is_fixed:
            full_scale = number_format.full_scale
            counts = np.nan_to_num((values - signal.offset) / signal.scale * full_scale)
            values = np.floor(np.clip(counts, -full_scale, number_format.largest) + 0.5)
        return values.astype(number_format.dtype)
