"""The options of the offline (batch) estimators. A value of None is chosen from the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from sysid2c.common.checks import check_count, check_number
from sysid2c.common.errors import ModelError, check_choice
from sysid2c.model.limits import MAX_ITERATIONS

DESCENT_METHODS = ("steepest", "line-search", "newton", "batch", "mini-batch", "stochastic")
_MAX_ELS_ITERATIONS = 10_000


@dataclass(frozen=True)
class LS:
    """Least squares, which is also the Wiener solution for the log's correlations."""


@dataclass(frozen=True)
class FreeRun:
    """Least squares on the free-run (output) error, which sensor noise does not bias."""


@dataclass(frozen=True)
class Ridge:
    """Ridge regression, as the `estimator` of `fit`.

    Parameters
    ----------
    alpha : float, optional
        The weight of the sum of the squared coefficients, in the user's units. The constant term
        is not penalized. By default, generalized cross-validation chooses a weight for the
        standardized terms.
    """

    alpha: float | None = None

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, allow_zero=True)


@dataclass(frozen=True)
class TLS:
    """Total least squares, as the `estimator` of `fit`. It allows for noise in the inputs too.

    Parameters
    ----------
    noise : dict of str to float, optional
        The noise level of each column, in its own units. A column that is not listed has 1.
    """

    noise: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.noise or {}, Mapping):
            raise ModelError(f"noise must give a level for each column name; got {self.noise!r}.")
        for name, level in (self.noise or {}).items():
            if not isinstance(name, str) or level is None:
                raise ModelError(
                    f"noise needs a column's name and a level; got {name!r}: {level!r}."
                )
            check_number(f"The noise level of {name!r}", level, allow_zero=True)


@dataclass(frozen=True)
class ELS:
    """Extended least squares, as the `estimator` of `fit`. It models colored noise.

    Parameters
    ----------
    iterations : int, optional
        The maximum number of iterations, 30 by default. It stops earlier once it has converged.
    """

    iterations: int | None = None

    def __post_init__(self) -> None:
        check_count("The number of iterations", self.iterations, 1, _MAX_ELS_ITERATIONS)


@dataclass(frozen=True)
class Descent:
    """Gradient descent on the mean squared one-step error, as the `estimator` of `fit`.

    Parameters
    ----------
    method : str, default "steepest"
        One of "steepest", "line-search", "newton", "batch", "mini-batch" and "stochastic".
    step : float, optional
        The step size. By default it is derived from the stability limit. "line-search" has none.
    iterations : int, optional
        The number of updates; for "mini-batch" and "stochastic", of passes over the rows.
    batch_size : int, optional
        The number of rows in each update of "mini-batch", 32 by default.

    Attributes
    ----------
    is_stochastic : bool
        Whether an update uses only some of the rows.
    """

    method: str = "steepest"
    step: float | None = None
    iterations: int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        check_choice("The method", self.method, DESCENT_METHODS)
        check_number("The step", self.step)
        check_count("The number of iterations", self.iterations, 1, MAX_ITERATIONS)
        check_count("The batch size", self.batch_size, 1, 2**31)
        if self.step is not None and self.method == "line-search":
            raise ModelError("line-search finds its own step: leave the step out.")
        if self.batch_size is not None and self.method != "mini-batch":
            raise ModelError(f"Only mini-batch has a batch size, and the method is {self.method}.")

    @property
    def is_stochastic(self) -> bool:
        """Whether an update uses only some of the rows."""
        return self.method in ("mini-batch", "stochastic")


Batch = LS | FreeRun | Ridge | TLS | ELS | Descent

BATCH_ESTIMATORS: dict[str, Callable[..., Batch]] = {
    "ls": LS,
    "wiener": LS,
    "free-run": FreeRun,
    "ridge": Ridge,
    "tls": TLS,
    "els": ELS,
    **{method: partial(Descent, method=method) for method in DESCENT_METHODS},
}
