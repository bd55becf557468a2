"""Residual analysis: the whiteness of the one-step errors, and their independence of the inputs."""

import math
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.model.spec import Correlation

_MAX_TESTED_LAGS = 20
_MAX_BARTLETT_LAGS = 100  # lags of autocorrelation that widen a confidence band
_MIN_ROWS, _MAX_ROWS = 30, 100_000
_SIGNIFICANCE_LEVEL = 0.05  # for all the lags of one test together


def compute_residual_correlations(
    errors: FloatArray, inputs: Mapping[str, FloatArray]
) -> tuple[Correlation, ...]:
    """Return the autocorrelation of `errors`, then their cross-correlation with each input.

    Each has its confidence band. A constant input is skipped, and the result is empty if the errors
    are constant or too few.

    Parameters
    ----------
    errors
        The one-step error in each row; NaN where the row was not scored.
    inputs
        The samples of each input in the same rows, by name.
    """
    errors = errors[-_MAX_ROWS:]
    is_scored = ~np.isnan(errors)
    row_count = int(is_scored.sum())
    if row_count < _MIN_ROWS or not (unit_errors := _normalize_signal(errors)).any():
        return ()
    lag_count = min(_MAX_TESTED_LAGS, row_count // 5)
    bartlett_lags = min(_MAX_BARTLETT_LAGS, row_count // 5)
    # The Bonferroni correction divides the significance level among the lags.
    quantile = NormalDist().inv_cdf(1 - _SIGNIFICANCE_LEVEL / 2 / lag_count)
    white_band = quantile / math.sqrt(row_count)
    autocorrelation = _correlate_by_lag(unit_errors, unit_errors, bartlett_lags + 1)[1:]
    correlations = [_build_correlation(None, 1, autocorrelation[:lag_count], white_band)]
    for name, samples in inputs.items():
        unit_input = _normalize_signal(np.where(is_scored, samples[-_MAX_ROWS:], np.nan))
        if unit_input.any():
            # Bartlett's formula: two slow signals correlate by chance more than two white ones.
            input_autocorrelation = _correlate_by_lag(unit_input, unit_input, bartlett_lags + 1)[1:]
            variance_inflation = 1 + 2 * float(autocorrelation @ input_autocorrelation)
            band = white_band * math.sqrt(max(variance_inflation, 1.0))
            cross_correlation = _correlate_by_lag(unit_errors, unit_input, lag_count)
            correlations.append(_build_correlation(name, 0, cross_correlation, band))
    return tuple(correlations)


def _normalize_signal(samples: FloatArray) -> FloatArray:
    """Return `samples` centered and of norm 1, with 0 for NaN. A constant signal gives zeros."""
    measured = samples[~np.isnan(samples)]
    if not len(measured) or measured.min() == measured.max():
        return np.zeros(len(samples))
    centered = np.nan_to_num(samples - measured.mean()) / np.ptp(measured)
    return np.asarray(centered / math.sqrt(np.einsum("i,i", centered, centered)))


def _correlate_by_lag(later: FloatArray, earlier: FloatArray, lag_count: int) -> FloatArray:
    """Return the sum over k of later[k] earlier[k - lag], for each lag below `lag_count`."""
    length = len(later)
    return np.array(
        [np.einsum("i,i", later[lag:], earlier[: length - lag]) for lag in range(lag_count)]
    )


def _build_correlation(
    name: str | None, first_lag: int, values: FloatArray, band: float
) -> Correlation:
    """Round a test's result to four decimals for the model file. Adding 0 turns -0 into 0."""
    return Correlation(name, first_lag, tuple((values.round(4) + 0.0).tolist()), round(band, 4))
