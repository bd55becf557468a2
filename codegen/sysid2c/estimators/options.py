"""The options that all recursive estimators share. A value of None is chosen from the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from sysid2c.common.checks import check_number
from sysid2c.common.errors import ModelError, check_choice


@dataclass(frozen=True, kw_only=True)
class Recursive:
    """The base of each estimator's options.

    `only` lists the terms that adapt, and may hold "gain" and "offset". With `output_error`, the
    estimator minimizes the free run's error. Without `guards`, it is the textbook rule.
    """

    estimator: ClassVar[str]  # its key in ESTIMATORS
    has_covariance: ClassVar[bool] = False  # then it costs O(n^2), and winds up without excitation
    needs_noise_terms: ClassVar[bool] = False

    start: Literal["fit", "zero"] = "fit"
    guards: bool = True
    only: str | Sequence[str] = ()
    output_error: bool = False

    def __post_init__(self) -> None:
        check_choice("The start", self.start, ("fit", "zero"))
        is_list = isinstance(self.only, list | tuple) and all(isinstance(t, str) for t in self.only)
        if not (is_list or isinstance(self.only, str)):
            raise ModelError(f"only takes terms as text, 'gain' and 'offset'; got {self.only!r}.")
        if self.only and self.start == "zero":
            raise ModelError("Where only some coefficients adapt, learning starts from the fit.")

    @property
    def supports_fixed_point(self) -> bool:
        """Whether the estimator runs in Q15 and Q31."""
        return False

    @property
    def depends_on_scaling(self) -> bool:
        """Whether a setting that the user gave would act differently on unscaled signals."""
        return False


@dataclass(frozen=True)
class Auto:
    """The default adaptation: the form of RLS that does best in a replay of the log.

    In fixed point, and for a model with many terms, it selects NLMS instead.

    Parameters
    ----------
    forgetting : float, optional
        The forgetting factor, above 0 and at most 1. By default, the replay selects it too.
    """

    forgetting: float | None = None

    def __post_init__(self) -> None:
        check_number("The forgetting factor", self.forgetting, maximum=1)
