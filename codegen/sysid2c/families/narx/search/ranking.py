"""Scoring of a candidate by its cross-validated error and its complexity."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sysid2c.families.narx.search.candidate import Candidate, compute_mse, simulate_errors
from sysid2c.families.narx.search.folds import Fold
from sysid2c.model.terms import is_linear

# The score is a logarithm of MSEs. The folds are few and noisy, so the full fold contributes too.
_FULL_FOLD_WEIGHT = 0.25
# Each source of complexity must lower the score by at least its penalty.
_PARAMETER_PENALTY = 0.3  # per parameter, divided by the square root of the row count
_NONLINEAR_PENALTY = 0.15
_FILTER_PENALTY = 0.3
_REFINEMENT_PENALTY = 0.02
_NON_FROLS_PENALTY = 0.01
_FOLD_MSE_TOLERANCE = 1.2  # a ratio; the noisy initial transient dominates a fold's short free run


class Strategy(Enum):
    """The procedure that generated a candidate."""

    FROLS = auto()  # a sparse polynomial
    LINEAR = auto()  # an ARX model with every lag up to an order
    REFINED_LINEAR = auto()  # that model, fitted to the free-run error
    FIRST_ORDER = auto()  # one pole and a dead time, fitted to the free-run error
    FORWARD_FROM_MINIMAL = auto()  # one-step forward selection, from a constant and y[k-1]
    FORWARD_FROM_LINEAR = auto()  # one-step forward selection, from an ARX model
    REFINED_NONLINEAR = auto()  # a FROLS or forward-selected model, fitted to the free-run error
    FREE_RUN_FORWARD = auto()  # forward selection by the free-run error
    WIENER = auto()  # a filter and a static nonlinearity
    BACKWARD = auto()  # backward elimination, to meet a limit on the terms


class FoldResult(NamedTuple):
    """A candidate that was fitted in one fold, and its MSE on that fold's validation data."""

    candidate: Candidate
    mse: float


def validate_candidate(candidate: Candidate, fold: Fold) -> FoldResult:
    """Return `candidate` with its MSE on the validation data of `fold`."""
    mse = compute_mse(candidate, fold.validation, is_free_run=fold.is_free_run)
    return FoldResult(candidate, mse)


class Evaluation(NamedTuple):
    """The results of one step of a strategy, repeated in each fold. The full fold's is last."""

    strategy: Strategy
    results: tuple[FoldResult, ...]
    mse_penalty: float = 0.0  # for float32 rounding and a failed start; set only for finalists

    @property
    def candidate(self) -> Candidate:
        """The candidate that was fitted on all rows."""
        return self.results[-1].candidate

    @property
    def full_mse(self) -> float:
        """The MSE of `candidate` on all rows, without the penalty."""
        return self.results[-1].mse

    @property
    def validation_rmse(self) -> float:
        """The mean RMSE on the held-out blocks, or the full fold's RMSE if there are none."""
        results = self.results[:-1] or self.results
        return float(np.mean([math.sqrt(result.mse + self.mse_penalty) for result in results]))


def include_drift(evaluation: Evaluation, full_fold: Fold) -> Evaluation:
    """Return `evaluation` with each fold's MSE raised to its MSE on the full log, if that is more.

    The model of an integrating plant, such as a battery, can drift too slowly to show in a block.
    """
    *results, full_result = evaluation.results
    worst_results = (
        result._replace(mse=max(result.mse, validate_candidate(result.candidate, full_fold).mse))
        for result in results
    )
    return evaluation._replace(results=(*worst_results, full_result))


def score_evaluation(evaluation: Evaluation, row_count: int, mse_floor: float) -> float:
    """Return a weighted logarithm of the MSEs plus complexity penalties. Lower is better.

    An MSE below `mse_floor` is only rounding error.
    """
    candidate = evaluation.candidate
    full_loss = math.log(evaluation.full_mse + evaluation.mse_penalty + mse_floor)
    # A validation loss far below the full fold's is chance, and the full fold's model is returned.
    validation_loss = max(math.log(evaluation.validation_rmse**2 + mse_floor), full_loss - 0.3)
    penalty = (
        _NONLINEAR_PENALTY * _is_nonlinear(candidate)
        + _FILTER_PENALTY * bool(candidate.filter)
        + _REFINEMENT_PENALTY * candidate.is_refined
    )
    penalty += _NON_FROLS_PENALTY * (evaluation.strategy is not Strategy.FROLS) + (
        _PARAMETER_PENALTY * candidate.parameter_count / math.sqrt(row_count)
    )
    return (1 - _FULL_FOLD_WEIGHT) * validation_loss + _FULL_FOLD_WEIGHT * full_loss + penalty


def is_equivalent(
    evaluation: Evaluation, best: Evaluation, full_fold: Fold, mse_floor: float
) -> bool:
    """Return whether the MSE of `evaluation` is within two standard errors of that of `best`.

    It must also add no nonlinearity and no filter, since those can fail outside the log's range.
    """
    candidate, data = evaluation.candidate, full_fold.validation
    max_ratio = 1 + 2 * math.sqrt(2 / data.scored_count)
    if _is_nonlinear(candidate) > _is_nonlinear(best.candidate):
        return False
    if candidate.filter and not best.candidate.filter:
        return False
    max_validation_mse = _FOLD_MSE_TOLERANCE * max_ratio * best.validation_rmse**2 + mse_floor
    if evaluation.validation_rmse**2 > max_validation_mse:
        return False

    def compute_late_mse(entry: Evaluation) -> float:
        """Skip the first tenth, where more lags gain only by averaging the warm-up's noise."""
        errors = simulate_errors(entry.candidate, data, is_free_run=full_fold.is_free_run)
        late_errors = errors[data.is_scored][data.scored_count // 10 :]
        return float(np.mean(late_errors**2)) + entry.mse_penalty

    return compute_late_mse(evaluation) <= max_ratio * compute_late_mse(best) + mse_floor


def select_simplest(evaluations: Sequence[Evaluation], max_rmse_ratio: float) -> Evaluation:
    """Return the evaluation of fewest parameters within `max_rmse_ratio` of the lowest RMSE."""
    max_rmse = max_rmse_ratio * min(evaluation.validation_rmse for evaluation in evaluations)
    eligible = (evaluation for evaluation in evaluations if evaluation.validation_rmse <= max_rmse)
    return min(eligible, key=lambda evaluation: evaluation.candidate.parameter_count)


def _is_nonlinear(candidate: Candidate) -> bool:
    return not all(map(is_linear, candidate.terms))
