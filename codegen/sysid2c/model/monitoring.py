"""The results of process monitoring, for a model whose plan has `Call.MONITOR`."""

from typing import Any, NamedTuple

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.model.calls import Call
from sysid2c.model.plan import Plan


class Diagnosis(NamedTuple):
    """Hotelling's T^2 and the Q statistic of one sample, or arrays with one row per sample.

    Attributes
    ----------
    t2 : float or ndarray
        The squared Mahalanobis distance within the principal components.
    q : float or ndarray
        The squared prediction error (SPE) outside the principal components.
    t2_parts, q_parts : ndarray
        The contribution of each input. They sum to `t2` and to `q`.
    t2_limit, q_limit : float
        The control limits.
    """

    t2: Any
    q: Any
    t2_parts: FloatArray
    q_parts: FloatArray
    t2_limit: float
    q_limit: float

    @property
    def alarm(self) -> Any:
        """Whether either statistic exceeds its control limit."""
        return (self.t2 > self.t2_limit) | (self.q > self.q_limit)


class Basis(NamedTuple):
    """The current principal components. The variables are the model's terms except the constant.

    Attributes
    ----------
    means : ndarray
        The mean of each variable, in the units of the log.
    deviations : ndarray
        The standard deviations that standardize the variables.
    correlations : ndarray or None
        The covariance of the standardized variables, or None if the model does not adapt.
    loadings : ndarray
        One row per component.
    eigenvalues : ndarray
        The variance along each component.
    """

    means: FloatArray
    deviations: FloatArray
    correlations: FloatArray | None
    loadings: FloatArray
    eigenvalues: FloatArray


def check_monitor(plan: Plan) -> None:
    """Raise ModelError unless the model of `plan` has T^2 and Q statistics."""
    if Call.MONITOR not in plan.calls:
        raise ModelError("Only a model of the kind pcr or pca has principal components.")
