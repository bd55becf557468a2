"""Information criteria. Each is row_count * ln(residual variance) plus the penalty given here."""

import math
from collections.abc import Callable

# (term count k, row count n, candidate count m) -> penalty
Penalty = Callable[[int, int, int], float]


def _compute_ebic_penalty(term_count: int, row_count: int, candidate_count: int) -> float:
    """Return the extended BIC's penalty: BIC's, plus the cost of selecting each term from many."""
    return term_count * (math.log(row_count) + 2 * math.log(candidate_count))


CRITERIA: dict[str, Penalty] = {
    "auto": _compute_ebic_penalty,  # unless the model family has another default
    "ebic": _compute_ebic_penalty,
    "bic": lambda k, n, m: k * math.log(n),  # Schwarz's Bayesian criterion
    "aic": lambda k, n, m: 2 * k,  # Akaike's criterion
    "aicc": lambda k, n, m: 2 * k + 2 * k * (k + 1) / max(n - k - 1, 1e-9),  # AIC for few rows
    "fpe": lambda k, n, m: n * math.log((n + k) / max(n - k, 1e-9)),  # final prediction error
    "lilc": lambda k, n, m: 2 * k * math.log(math.log(max(n, 3))),  # law of the iterated logarithm
}
