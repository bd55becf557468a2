"""Fitting a model to logs, or a Wiener filter to correlations."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from numpy.typing import ArrayLike

from sysid2c.api.budgets import Budget, fit_within_budget
from sysid2c.api.fit_request import FitRequest
from sysid2c.api.model import Model
from sysid2c.api.types import (
    Bounds,
    ColumnNames,
    OfflineEstimator,
    OnlineEstimator,
    ProgressCallback,
    Terms,
)
from sysid2c.common.errors import ModelError
from sysid2c.families.narx.fit.correlations import parse_correlations
from sysid2c.families.narx.fit.single_output import fit_single_output
from sysid2c.families.narx.options import NarxOptions
from sysid2c.identify.batch_settings import LS, Descent
from sysid2c.logs.sources import LogData


def fit(
    data: LogData,
    output: ColumnNames | None = None,
    inputs: ColumnNames | None = None,
    *,
    model: str | None = None,
    lags: int | None = None,
    output_lags: int | None = None,
    input_lags: int | tuple[int, int] | None = None,
    noise_lags: int | None = None,
    degree: int | None = None,
    terms: Terms | None = None,
    taps: int | None = None,
    criterion: str = "auto",
    estimator: OfflineEstimator | None = None,
    bounds: Bounds | None = None,
    adapt: OnlineEstimator = "auto",
    precision: str = "float32",
    scaling: bool = True,
    validate: bool | LogData = True,
    decimate: int | None = None,
    components: int | None = None,
    method: str | None = None,
    confidence: float | None = None,
    limits_from: LogData | None = None,
    label_delay: int | None = None,
    beam: int | None = None,
    layers: int | None = None,
    max_terms: int | None = None,
    max_ram: int | None = None,
    max_flash: int | None = None,
    max_cycles: int | None = None,
    target: str | Sequence[str] | None = None,
    optimize: str | None = None,
    selftest: bool = False,
    cc: str | None = None,
    cflags: str | None = None,
    time_budget: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    **family_keywords: object,
) -> Model:
    """Identify a model from one or more logs.

    Any part of the structure that is not given is selected from the data.

    Parameters
    ----------
    data : LogData
        A log, or a list of logs from separate experiments on one plant.
    output : str or sequence of str, optional
        The column to model; by default "y". With several, each may depend on the past of the
        others. PCA has no output.
    inputs : str or sequence of str, optional
        The input columns; `[]` gives an AR model. By default they are selected from the data, and
        a column that is a consequence of the output is excluded. The inputs of a plain array count
        as named.
    model : str, optional
        "narx" (the default), "fir", "pcr", "pca", "gmdh", or a family that you have registered.
    lags : int, optional
        The maximum lag of every signal.
    output_lags : int, optional
        The maximum lag of the output. It overrides `lags`.
    input_lags : int or (int, int), optional
        The maximum lag of the inputs, or their first and last lag. It overrides `lags`.
    noise_lags : int, optional
        The number of past residuals that are terms, for extended least squares.
    degree : int, optional
        The maximum polynomial degree of a term.
    terms : int or "all" or sequence of str, optional
        The number of terms, or the terms themselves, such as `["1", "y[k-1]*u[k]"]`. With several
        outputs, `a=b[k-1]` is a term of the output `a`.
    taps : int, optional
        Gives a FIR model with this many taps for each input, from `u[k]` on.
    criterion : {"auto", "ebic", "bic", "aic", "aicc", "fpe", "lilc"}, default "auto"
        The information criterion that selects the model size.
    estimator : OfflineEstimator, optional
        The offline estimator of the coefficients: a name such as "ls" or "free-run", a `Ridge`,
        `TLS`, `ELS` or `Descent`, or a recursive estimator. The default is least squares.
    bounds : mapping of str to (float or None, float or None), optional
        The lower and upper bound of a term's coefficient, offline and during adaptation. With
        several outputs, a key has the form `OUTPUT=TERM`.
    adapt : OnlineEstimator, default "auto"
        The recursive estimator on the device: a name, or an `Auto`, `RLS`, `RELS`, `LMS`, `NLMS`,
        `Affine` or `PCR`. None gives a model with constant coefficients.
    precision : {"float32", "float64", "q15", "q31"}, default "float32"
        The arithmetic of the running model and of its C.
    scaling : bool, default True
        Whether the model offsets and scales its signals internally.
    validate : bool or LogData, default True
        The data on which `held_out` is measured: for True, the end of `data`, by a second fit that
        does not see it. False skips that fit.
    decimate : int, optional
        Low-pass filter the log and keep one sample in this many. The C does the same.
    components : int, optional
        For pcr and pca, the number of principal components.
    method : {"subspace", "rank-one"}, optional
        For pcr and pca, the algorithm that tracks the components. The default is "subspace".
    confidence : float, optional
        For pcr and pca, the confidence level of the T^2 and Q limits. The default is 0.99.
    limits_from : LogData, optional
        For pcr and pca, a log of normal operation from which those limits are set.
    label_delay : int, optional
        For pcr, the number of samples until a measurement of the output is available.
    beam : int, optional
        For gmdh, the number of nodes that are kept in each layer.
    layers : int, optional
        For gmdh, the maximum number of layers.
    max_terms : int, optional
        The maximum number of terms.
    max_ram : int, optional
        The maximum size of the model's C struct, in bytes.
    max_flash : int, optional
        The maximum code size on `target`, in bytes.
    max_cycles : int, optional
        The maximum number of cycles per sample on `target`.
    target : str or sequence of str, optional
        The chips on which flash and cycles are measured, such as "cortex-m4". Without `max_flash`
        and `max_cycles`, the model's last note gives its costs there.
    optimize : {"speed", "size"}, optional
        The optimization goal of the C that is measured on `target`.
    selftest : bool, default False
        Whether the C that is measured on `target` includes the self-test.
    cc : str, optional
        The compiler for `target`.
    cflags : str, optional
        The compiler flags for `target`.
    time_budget : float, optional
        The time limit of the structure search, in seconds.
    jobs : int, optional
        The maximum number of threads.
    scheduler : str, optional
        The address of a Dask scheduler on which the search runs.
    progress : callable, optional
        Receives the name of a task and its completed fraction, possibly on another thread. With no
        search, it is called once, at the end.
    **family_keywords : object
        The options of a model family that is registered from outside the package.

    Returns
    -------
    Model
        The model, fitted on all rows.

    Raises
    ------
    LogError
        If a log cannot be read, or does not have the data that the model needs.
    ModelError
        If a keyword is invalid or would have no effect, or if no model fits the budget.
    TypeError
        If no model family has a keyword of that name.
    CheckError
        If the C cannot be compiled or run for `target`.

    Examples
    --------
    >>> model = sysid2c.fit("examples/motor.csv", "speed", "pwm", lags=2, degree=2)
    >>> model.used_inputs
    ['pwm']
    >>> model.save("motor.json")
    """
    arguments = locals()  # saves listing every keyword a second time
    options = drop_default_keywords({name: arguments[name] for name in _FIT_DEFAULTS})
    options |= family_keywords
    budget = Budget.pop_from(options)
    request = FitRequest(data, output, inputs, options)
    with request.limit_library_threads():
        fitted = fit_within_budget(request, budget)
    if request.options.progress and not request.runs_search:
        request.options.progress(", ".join(request.outputs), 1.0)
    if budget.chips and not (budget.max_flash or budget.max_cycles):
        notes = (*fitted.notes, budget.describe_costs(fitted))
        return Model(msgspec.structs.replace(fitted.spec, notes=notes), fitted.path)
    return fitted


_FIT_DEFAULTS: dict[str, object] = fit.__kwdefaults__ or {}


def drop_default_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return `keywords` without those that have their default value in the signature of `fit`.

    A family rejects a keyword that it does not have, so only those that were given may reach it.
    """

    def is_default(value: object, default: object) -> bool:
        # Only strings are compared by value: `==` on an array or a data frame gives no bool.
        return value is default or (isinstance(value, str) and value == default)

    return {
        name: value
        for name, value in keywords.items()
        if not (name in _FIT_DEFAULTS and is_default(value, _FIT_DEFAULTS[name]))
    }


def wiener(
    autocorrelation: ArrayLike,
    cross_correlation: ArrayLike,
    power: float | None = None,
    *,
    estimator: OfflineEstimator = "wiener",
    adapt: OnlineEstimator = "auto",
    precision: str = "float32",
) -> Model:
    """Compute a Wiener filter from correlations, as h = R^-1 r or by descent.

    Parameters
    ----------
    autocorrelation : array_like
        E[u[k] u[k-i]] for i = 0, 1, ..., or the matrix R.
    cross_correlation : array_like
        The vector r of E[y[k] u[k-i]].
    power : float, optional
        The output's mean square, E[y^2]. Without it, the cost along a descent path is the excess
        over the minimum.
    estimator : OfflineEstimator, default "wiener"
        "wiener" solves the normal equations. "steepest", "line-search", "newton" and "batch", or
        a `Descent` with one of those methods, iterate toward the solution.
    adapt, precision : optional
        As for `fit`.

    Returns
    -------
    Model
        The filter. After a descent, its `path` holds the iterates.

    Raises
    ------
    ModelError
        If the correlations are inconsistent, or the estimator needs a log.

    Examples
    --------
    >>> sysid2c.wiener([1.0, 0.7], [0.65, 0.2]).coefficients.round(3).tolist()
    [1.0, -0.5]
    """
    correlations = parse_correlations(autocorrelation, cross_correlation, power)
    options = {"estimator": estimator, "adapt": adapt, "precision": precision, "validate": False}
    taps = len(correlations.matrix) if correlations.is_filter else 1
    request = FitRequest(correlations.simulate_log(), "y", None, options | {"taps": taps})
    problem, narx_options = request.problem, request.options
    assert isinstance(narx_options, NarxOptions)
    offline_estimator = narx_options.offline_estimator
    is_full_batch_descent = (
        isinstance(offline_estimator, Descent) and not offline_estimator.is_stochastic
    )
    if narx_options.has_noise_model or not (
        is_full_batch_descent or isinstance(offline_estimator, LS)
    ):
        raise ModelError(
            "That estimator needs a log. From correlations, use wiener, steepest, line-search, "
            "newton or batch, and adapt by anything but rels."
        )
    spec, path = fit_single_output(problem.with_changes(solver=correlations.solve), narx_options)
    note = "The ranges and the learning are set for Gaussian signals with these correlations."
    name = "the Wiener solution" if isinstance(offline_estimator, LS) else spec.output.estimator
    spec = spec.with_output(estimator=name, fitted=None, unquantized=None)
    return Model(msgspec.structs.replace(spec, notes=(*spec.notes, note)), path)
