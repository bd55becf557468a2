"""The specification of on-device adaptation: an estimator's rule, and the guards around it."""

from math import inf
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from sysid2c.model.limits import MAX_COUNTDOWN, MAX_LEAK
from sysid2c.model.struct import Count, Fraction, FrozenStruct, NonNegative

SMOOTHING_SHIFT = 4  # a smoothed level moves 2^-4 of the way to each sample
SPIKE_MEMORY_SAMPLES = 30  # how long an unusual error is remembered
ERROR_GROWTH_FACTOR = 4  # an error up to this multiple of a remembered one is not a spike
MAX_GLITCH_SAMPLES = 3  # the longest run of wrong samples that a spike is assumed to start
FAR_FACTOR = 64.0  # a sample above this multiple of the largest fitted magnitude is an outlier

Leak = Annotated[float, msgspec.Meta(ge=0, le=MAX_LEAK)]  # toward the initial theta, per sample
Countdown = Annotated[int, msgspec.Meta(ge=1, le=MAX_COUNTDOWN)]


class Rule:
    """The settings of a recursive estimator, all decided and in scaled units.

    A subclass is also a FrozenStruct with `tag_field="rule"`. Its tag is its key in ESTIMATORS.
    """

    __slots__ = ()
    __struct_config__: ClassVar[Any]

    @property
    def name(self) -> str:
        """The tag that identifies the estimator in a model file."""
        return str(self.__struct_config__.tag)

    @property
    def supports_fused_pass(self) -> bool:
        """Whether each step is one gain times the regressor, so that C can defer it."""
        return False

    @property
    def main_setting(self) -> str:
        """The setting that trades speed against noise, with its value, such as "step 0.5"."""
        return ""

    def describe(self) -> str:
        """Return the estimator's name and main setting, as a phrase."""
        return self.name


class ExcitationThreshold(FrozenStruct, frozen=True):
    """The change in `signal`, in its own units, that counts as excitation."""

    signal: str
    threshold: NonNegative  # for one sample
    slow_threshold: NonNegative  # for the smoothed level, which noise hardly moves


class ExcitationDetector(FrozenStruct, frozen=True):
    """Adapts for `hold_samples` after an excitation. At rest, only the constant term adapts."""

    thresholds: Annotated[tuple[ExcitationThreshold, ...], msgspec.Meta(min_length=1)]
    hold_samples: Countdown
    offset_step: Fraction  # of the error, added to the constant term at rest


class SpikeDetector(FrozenStruct, frozen=True):
    """An error above `spike_error` is a spike, unless a similar unusual error came before it.

    Both thresholds are in the output's units.
    """

    unusual_error: NonNegative
    spike_error: NonNegative


class CoefficientBound(FrozenStruct, frozen=True):
    """The bounds on the coefficient with the index `term`, in the user's units."""

    term: Count
    low: float | None
    high: float | None

    @property
    def interval(self) -> tuple[float, float]:
        """The bounds, with infinity for one that is absent."""
        return -inf if self.low is None else self.low, inf if self.high is None else self.high


class Adaptation(
    FrozenStruct,
    frozen=True,
    omit_defaults=True,
    rename={
        "excitation": "rest",
        "adapted_indices": "adapted",
        "tied_indices": "followers",
        "far_factor": "far",
    },
):
    """Which coefficients of one output adapt, by which rule, and under which guards."""

    rule: Rule
    start: Literal["fit", "zero"]
    skip_far_samples: bool
    excitation: ExcitationDetector | None
    spikes: SpikeDetector | None = None
    adapted_indices: tuple[Count, ...] = ()  # the coefficients that the rule updates; empty for all
    tied_indices: tuple[Count, ...] = ()  # they change in proportion to the first of those: a gain
    feedback: tuple[float, ...] = ()  # for the output error: dy[k]/dy[k-1], dy[k]/dy[k-2], ...
    bounds: tuple[CoefficientBound, ...] = ()
    far_factor: Annotated[float, msgspec.Meta(ge=1, le=FAR_FACTOR)] = FAR_FACTOR

    @property
    def updates_copy(self) -> bool:
        """Whether the rule updates a copy of the adapted coefficients, and not theta itself."""
        return bool(self.adapted_indices or self.feedback)
