"""The interface between a recursive estimator and the rest of the package."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from sysid2c.c_code.context import EstimatorContext
from sysid2c.c_code.writer import SubmodelWriter
from sysid2c.common.arrays import FloatArray, NumberArray
from sysid2c.estimators.options import Recursive
from sysid2c.model.adaptation import Rule
from sysid2c.model.fields import Field
from sysid2c.model.formats import QFormats


class RegressorStatistics(Protocol):
    """The regressors psi that an estimator would see over a log, in scaled units."""

    count: int  # the length of psi
    rows: int
    triangle: FloatArray  # the upper triangular R for which R'R = Psi'Psi
    is_filtered: bool  # whether psi is the gradient of the output error

    @property
    def energy(self) -> float:
        """The mean of psi'psi."""

    def blocks(self) -> Iterator[FloatArray]:
        """Yield the rows of Psi, a block at a time."""


class Proposal(NamedTuple):
    """A candidate setting of an estimator."""

    rule: Rule
    offset_step: float  # about the fraction of an error that it would add to the constant term
    headroom: float = math.inf  # the multiple of the log's largest terms at which it diverges


class EstimatorProblem(NamedTuple):
    """What an estimator needs to know of a model to declare its fields."""

    initial_theta: NumberArray  # the adapted coefficients, in scaled units
    precision: str
    q_formats: QFormats | None  # in fixed point
    is_fused: bool  # whether psi is one delay line, and the C defers each step to the next sample


class RecursiveEstimator(Protocol):
    """A module with these names. It sees only its own fields, and theta, psi and the error."""

    RULE_TYPE: type[Rule]
    ADAPT_CHOICES: Mapping[str, Callable[..., Recursive]]  # its options, by their name for `adapt`

    def propose_settings(
        self, options: Any, statistics: RegressorStatistics, error_levels: Sequence[float]
    ) -> Iterable[Proposal]:
        """Yield the settings to try under `options`, from the fastest to the slowest.

        `error_levels` are the magnitudes that the error may have, the typical one last.
        """

    def get_fields(self, rule: Any, problem: EstimatorProblem) -> Iterable[Field]:
        """Declare the constants and the state of `rule`. Raise ModelError if it does not fit."""

    def get_kernel(self, precision: str) -> Callable[..., bool]:
        """Return `update_estimate(m, theta, psi, error)`, which returns False after an overflow.

        The length of theta and psi is `m.fields[0]["adapted_count"]`.
        """

    def build_context(self, c: SubmodelWriter) -> EstimatorContext:
        """Return the template of the C `update_estimate` for `c.submodel`, and its values."""
