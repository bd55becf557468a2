"""A model as a scikit-learn regressor. It needs the extra `sklearn`."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import sysid2c
from sysid2c.api.types import Bounds, OfflineEstimator, OnlineEstimator, Terms
from sysid2c.common.arrays import FloatArray
from sysid2c.common.names import name_default_inputs
from sysid2c.families.narx.spec import NarxOutput
from sysid2c.identify.arguments import parse_signal_names

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'sysid2c.sklearn needs scikit-learn. Install the extra: pip install ".[sklearn]"'
    ) from error

__all__ = ["EXPECTED_FAILED_CHECKS", "Regressor"]

# For the `expected_failed_checks` of scikit-learn's `check_estimator`.
EXPECTED_FAILED_CHECKS = {
    "check_methods_sample_order_invariance": "rows are samples in time, so their order matters",
    "check_methods_subset_invariance": "a prediction depends on the rows before it",
}
_NOISE_WARMUP = 256  # samples, in which the noise model's initial transient decays


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn regressor for a dynamic model. It needs the extra `sklearn`.

    The rows of `X` and `y` are samples in time order, so they must not be shuffled. In terms, the
    inputs have the column names of a data frame, or else the names u, or u1, u2, and so on.

    Parameters
    ----------
    model, lags, output_lags, input_lags, noise_lags, degree : optional
        As for `sysid2c.fit`.
    terms, max_terms, taps, components, criterion : optional
        As for `sysid2c.fit`.
    estimator, bounds, adapt, precision, scaling : optional
        As for `sysid2c.fit`.
    output : str, default "y"
        The name of `y` in terms.
    resume : bool, default False
        Whether `predict` continues from the last row of `fit` or `partial_fit`, as the test rows
        of a `TimeSeriesSplit` do. Otherwise it starts with an empty history.

    Attributes
    ----------
    model_ : Model
        The model as fitted. `partial_fit` does not change it.
    online_ : Online
        The running model, which `partial_fit` adapts.

    Examples
    --------
    >>> from sysid2c.sklearn import Regressor
    >>> log = sysid2c.read_log("examples/motor.csv")
    >>> regressor = Regressor(lags=2, degree=2).fit(log["pwm"][:, None], log["speed"])
    >>> regressor.model_.inputs
    ['u']
    """

    def __init__(
        self,
        *,
        model: str | None = None,
        lags: int | None = None,
        output_lags: int | None = None,
        input_lags: int | tuple[int, int] | None = None,
        noise_lags: int | None = None,
        degree: int | None = None,
        terms: Terms | None = None,
        max_terms: int | None = None,
        taps: int | None = None,
        components: int | None = None,
        criterion: str = "auto",
        estimator: OfflineEstimator | None = None,
        bounds: Bounds | None = None,
        adapt: OnlineEstimator = "auto",
        precision: str = "float32",
        scaling: bool = True,
        output: str = "y",
        resume: bool = False,
    ) -> None:
        self.model = model
        self.lags = lags
        self.output_lags = output_lags
        self.input_lags = input_lags
        self.noise_lags = noise_lags
        self.degree = degree
        self.terms = terms
        self.max_terms = max_terms
        self.taps = taps
        self.components = components
        self.criterion = criterion
        self.estimator = estimator
        self.bounds = bounds
        self.adapt = adapt
        self.precision = precision
        self.scaling = scaling
        self.output = output
        self.resume = resume

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Select the terms and estimate their coefficients, discarding any earlier fit.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_inputs)
            The inputs. NaN marks a missing value.
        y : array_like of shape (n_samples,)
            The output.

        Returns
        -------
        Regressor
            This regressor.
        """
        u, measured = self._validate_arrays(X, y, y_numeric=True, ensure_min_samples=2)
        input_names = getattr(self, "feature_names_in_", name_default_inputs(u.shape[1]))
        names = parse_signal_names([*input_names, self.output])
        keywords = self.get_params(deep=False)
        del keywords["resume"]
        log = dict(zip(names, [*u.T, measured], strict=True))
        self.model_ = sysid2c.fit(log, inputs=names[:-1], validate=False, **keywords)
        self.online_ = self.model_.start()
        output = self.model_.spec.output
        if output.adaptation:
            self.online_.restore_coefficients()  # even if adaptation is set to start from zero
        has_noise_model = isinstance(output, NarxOutput) and output.noise is not None
        warmup = 1 + self.model_.history + _NOISE_WARMUP * has_noise_model
        for input_row, output_value in zip(u[-warmup:], measured[-warmup:], strict=True):
            self.online_.observe(input_row, output_value)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Adapt to the rows that follow the earlier ones, as the C function `update` does.

        The first call is the same as `fit`.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_inputs)
            The inputs.
        y : array_like of shape (n_samples,)
            The output.

        Returns
        -------
        Regressor
            This regressor.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        rows = np.column_stack(self._validate_arrays(X, y, y_numeric=True, reset=False))
        self.online_.run(rows, path=False)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        """Simulate the model with its current coefficients, without changing its state.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_inputs)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples,)
            The free-run output.
        """
        check_is_fitted(self)
        online = copy.copy(self.online_)
        if not self.resume:
            online.clear_history()
        return online.look_ahead(self._validate_arrays(X, reset=False))

    @property
    def coef_(self) -> FloatArray:
        """The current coefficients of `model_.terms`."""
        check_is_fitted(self)
        return self.online_.coefficients

    def _validate_arrays(self, *arrays: ArrayLike, **checks: Any) -> Any:
        """Return X, or X and y, as float64 arrays. `checks` are keywords of `validate_data`."""
        return validate_data(
            self, *arrays, dtype=np.float64, ensure_all_finite="allow-nan", **checks
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "online_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
