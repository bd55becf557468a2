"""The part of a model's specification that every family shares.

A specification is what the model file stores, and all that the stages after the fit see.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from sysid2c.common.errors import ModelError
from sysid2c.model.adaptation import Adaptation
from sysid2c.model.decimation import Decimation, check_decimation_precision
from sysid2c.model.limits import MAX_OUTPUTS
from sysid2c.model.struct import Count, FrozenStruct, NonNegative, Positive, require_condition

Precision = Literal["float32", "float64", "q15", "q31"]
UInt32 = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class Signal(FrozenStruct, frozen=True):
    """A column of the log. The running model stores it as (value - offset) / scale."""

    name: str
    unit: str | None
    offset: float
    scale: Positive  # a power of two, so that scaling is exact
    low: float  # `low` to `high` is the fitted range
    high: float
    initial: float  # the history's value until the first sample arrives


class Parameter(NamedTuple):
    """A fitted coefficient in the user's units, with the text of what it multiplies."""

    name: str
    value: float
    standard_error: float | None = None
    err: float = 0.0  # the error reduction ratio


class Correlation(FrozenStruct, frozen=True):
    """The correlation of the one-step errors with past samples of `signal`, or with their own."""

    signal: str | None
    first_lag: Count
    values: Annotated[tuple[float, ...], msgspec.Meta(min_length=1)]
    band: NonNegative  # under a correct model, all values are within it with probability 0.95

    @property
    def significant_lags(self) -> list[int]:
        """The lags at which the correlation is outside the band."""
        return [lag for lag, r in enumerate(self.values, self.first_lag) if abs(r) > self.band]


class Score(FrozenStruct, frozen=True, omit_defaults=True):
    """The root-mean-square errors of a model with constant coefficients, in the output's units.

    Attributes
    ----------
    rows : int
        The number of rows on which they were measured.
    free_run_rmse : float
        The simulation error.
    one_step_rmse : float
        The one-step-ahead prediction error.
    mean_rmse : float
        The error of always predicting the mean, as a baseline.
    tracking_rmse : float or None
        For a soft sensor, the error while it adapts.
    last_label_rmse : float or None
        For a soft sensor, the error of repeating the last label that has arrived.
    separate : bool
        Whether the rows are from a separate validation log.
    """

    rows: Count
    free_run_rmse: NonNegative
    one_step_rmse: NonNegative
    mean_rmse: NonNegative
    tracking_rmse: NonNegative | None = None
    last_label_rmse: NonNegative | None = None
    separate: bool = False
    correlations: tuple[Correlation, ...] = ()


class SampleTime(FrozenStruct, frozen=True):
    """The time between two samples."""

    value: Positive
    unit: str | None

    def describe(self) -> str:
        """Return the value with its unit."""
        return f"{self.value:g} {self.unit or '(in the unit of the time column)'}"

    def multiply(self, factor: float) -> SampleTime:
        """Return `factor` times this sample time, rounded to 12 digits."""
        return SampleTime(float(f"{self.value * factor:.12g}"), self.unit)


class ExcludedInput(FrozenStruct, frozen=True):
    """A column that the model does not read, and why."""

    name: str
    reason: str


class InputSelection(FrozenStruct, frozen=True):
    """What a fit determined about the columns of its log."""

    excluded: tuple[ExcludedInput, ...]  # the columns that are not among the inputs
    closed_loop: bool | None  # None if feedback was not tested for


class LegacyFingerprints(FrozenStruct, frozen=True):
    """The fingerprints under which earlier releases saved this model's states."""

    current: UInt32  # the model's own when it was migrated; an edit that changes it voids the rest
    earlier: tuple[tuple[Count, UInt32], ...]  # a format version, and its fingerprint


class OutputSpec(FrozenStruct, frozen=True, kw_only=True):
    """One output of a model. Each family adds its structure and coefficients."""

    signal: Signal
    estimator: str = "least squares"  # how the coefficients were fitted
    bounds: tuple[float, float] | None = None  # on a free run that can diverge
    adaptation: Adaptation | None = None
    fitted: Score | None = None
    held_out: Score | None = None

    @property
    def parameters(self) -> list[Parameter]:
        """The fitted coefficients, in the order of `get_coefficients`."""
        raise NotImplementedError

    @property
    def term_count(self) -> int:
        """The size of the output's equation, as `max_terms` counts it."""
        return len(self.parameters)

    def build_signature(self, signal_indices: Mapping[str, int]) -> list[Any]:
        """Return the structure that gives the coefficients their meaning, as plain data.

        It enters the fingerprint of saved states, so it must never change for a released model.
        `signal_indices` maps the name of each signal to its index in `ModelSpec.signals`.
        """
        return [parameter.name for parameter in self.parameters]


class ModelSpec(FrozenStruct, frozen=True, dict=True, kw_only=True, tag_field="kind"):
    """A model. Each family subclasses it with a `tag`, which is its key in FAMILIES."""

    has_output: ClassVar[bool] = True  # False if the prediction is an index that nothing measures
    has_sparse_labels: ClassVar[bool] = False  # whether it runs on a log that lacks the output

    precision: Precision
    inputs: tuple[Signal, ...]
    outputs: Annotated[tuple[OutputSpec, ...], msgspec.Meta(min_length=1, max_length=MAX_OUTPUTS)]
    sample_time: SampleTime | None = None  # the model's own, after any decimation
    decimation: Decimation | None = None
    selection: InputSelection | None = None
    notes: tuple[str, ...] = ()
    legacy_fingerprints: LegacyFingerprints | None = None

    @property
    def history(self) -> int:
        """The number of samples that must pass before a prediction uses only measurements."""
        raise NotImplementedError

    @property
    def used_signals(self) -> frozenset[str]:
        """The names of the signals that a prediction reads."""
        raise NotImplementedError

    def format_equation(self) -> list[str]:
        """Return the lines of the model's equation, in the user's names and units."""
        raise NotImplementedError

    @property
    def kind(self) -> str:
        """The model's key in FAMILIES."""
        return str(self.__struct_config__.tag)

    @property
    def output(self) -> OutputSpec:
        """The first output, which is the only one of a submodel."""
        return self.outputs[0]

    @property
    def signals(self) -> tuple[Signal, ...]:
        """The inputs, then the outputs."""
        return (*self.inputs, *(output.signal for output in self.outputs))

    @property
    def used_inputs(self) -> list[str]:
        """The names of the inputs that a prediction reads."""
        return [signal.name for signal in self.inputs if signal.name in self.used_signals]

    @property
    def used_columns(self) -> list[int]:
        """The indices in `signals` of the used inputs, and of all outputs."""
        used, input_count = self.used_signals, len(self.inputs)
        return [i for i, s in enumerate(self.signals) if i >= input_count or s.name in used]

    @property
    def excluded_inputs(self) -> list[ExcludedInput]:
        """The columns that were excluded before the fit, then the inputs that are unused."""
        unused = [
            ExcludedInput(s.name, "it never changes" if s.low == s.high else "no term uses it")
            for s in self.inputs
            if s.name not in self.used_signals
        ]
        return [*(self.selection.excluded if self.selection else ()), *unused]

    @property
    def closed_loop(self) -> bool | None:
        """Whether the fit detected feedback in the log. None if it made no test."""
        return self.selection.closed_loop if self.selection else None

    @property
    def fast_sample_time(self) -> SampleTime | None:
        """The sample time of the logs and the sensors, before any decimation."""
        if self.sample_time and self.decimation:
            return self.sample_time.multiply(1 / self.decimation.factor)
        return self.sample_time

    def describe_decimation(self) -> str:
        """Return the decimation factor and the filter's delay, as a phrase."""
        if not (decimation := self.decimation):
            return "none"
        source, delay = "", f"{decimation.delay:g} fast samples"
        if fast := self.fast_sample_time:
            source = f", from a sample every {fast.describe()}"
            delay += f", or {fast.multiply(decimation.delay).describe()}"
        return f"by {decimation.factor}{source}; the filter's delay is {delay}"

    def describe_learning(self) -> str:
        """Return how the first output adapts, as a phrase."""
        if not (adaptation := self.output.adaptation):
            return "none"
        phrases = [self.describe_rule(adaptation)]
        if adaptation.feedback:
            phrases.append("on the output error")
        if adaptation.adapted_indices:
            parameters = self.output.parameters
            names = [parameters[index].name for index in adaptation.adapted_indices]
            names = ["the offset" if name == "1" else name for name in names]
            names[0] = "the gain" if adaptation.tied_indices else names[0]
            phrases.append(f"of {' and '.join(names)} alone")
        phrases.append(f"starting from {'the fit' if adaptation.start == 'fit' else 'zero'}")
        return ", ".join(phrases) + "; pauses at rest" * bool(adaptation.excitation)

    def describe_rule(self, adaptation: Adaptation) -> str:
        """Return the name and main setting of the rule of `adaptation`, the first output's."""
        return adaptation.rule.describe()

    def split_outputs(self) -> list[Self]:
        """Return a copy for each output, for description only: it may read the other outputs."""
        return [replace(self, outputs=(output,)) for output in self.outputs]

    def without_adaptation(self) -> Self:
        """Return a copy whose coefficients are frozen."""
        return replace(self, outputs=tuple(replace(o, adaptation=None) for o in self.outputs))

    def with_output(self, **changes: object) -> Self:
        """Return a copy that has only the first output, with the fields in `changes` replaced."""
        return replace(self, outputs=(replace(self.output, **changes),))

    def validate(self) -> None:
        """Raise ModelError if the fields are inconsistent. Decoding checks types and ranges."""
        if self.decimation:
            check_decimation_precision(self.precision)
        check_unique_names([signal.name for signal in self.signals])
        for signal in self.signals:
            require_condition(
                math.frexp(signal.scale)[0] == 0.5,
                f"the scale of {signal.name!r} is {signal.scale:g}; expected a power of two",
            )
            require_condition(
                signal.low <= signal.initial <= signal.high,
                f"{signal.name!r} does not have low <= initial <= high",
            )
        require_condition(
            len({output.adaptation is None for output in self.outputs}) == 1,
            "some outputs have an adaptation and some do not; expected all or none",
        )
        for output in self.outputs:
            low, high = output.bounds or (0, 0)
            require_condition(low <= high, f"the lower bound {low:g} is above the upper {high:g}")
            if output.adaptation:
                _check_indices(output.adaptation, len(output.parameters))


def check_unique_names(names: list[str]) -> None:
    """Raise ModelError if two of the signal names in `names` are equal."""
    if len(set(names)) < len(names):
        raise ModelError(f"two signals have the name {Counter(names).most_common(1)[0][0]!r}")


def _check_indices(adaptation: Adaptation, parameter_count: int) -> None:
    updated = adaptation.adapted_indices + adaptation.tied_indices
    for indices in (updated, [bound.term for bound in adaptation.bounds]):
        require_condition(
            len(set(indices) & set(range(parameter_count))) == len(indices),
            f"the adaptation lists the coefficients {list(indices)}; expected distinct indices "
            f"below {parameter_count}",
        )
    require_condition(
        bool(adaptation.adapted_indices) or not adaptation.tied_indices,
        "the adaptation has `followers`, but no `adapted` coefficient for them to follow",
    )
