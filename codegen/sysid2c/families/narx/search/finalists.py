"""Selection of the best evaluation. The expensive checks run only for the leading ones."""

import heapq
import math
from collections.abc import Collection, Sequence

import numpy as np

from sysid2c.common.errors import ModelError, TooFewTermsError
from sysid2c.families import build_runner
from sysid2c.families.narx.fit.assembly import build_trial_spec
from sysid2c.families.narx.search.candidate import Candidate, compute_mse
from sysid2c.families.narx.search.conversion import add_hidden_signal, apply_knot_shifts
from sysid2c.families.narx.search.ranking import Evaluation, include_drift, is_equivalent
from sysid2c.families.narx.search.refinement import refit_candidate, round_with_compensation
from sysid2c.families.narx.search.stages import StructureSearch
from sysid2c.families.narx.search.stepwise import drop_weakest_terms
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.scoring import compute_errors, compute_rms
from sysid2c.model.calls import Call
from sysid2c.model.spec import Precision

NEGLIGIBLE_MSE_RATIO, SIGNIFICANT_MSE_RATIO = 1.03, 2.0
_TRANSIENT_ALLOWANCE = 0.05  # an RMS error over the log, relative to the output's deviation


class FinalistRanker:
    """Ranks the evaluations of `search`, identified by index, as they would run in `precision`."""

    def __init__(self, search: StructureSearch, precision: Precision) -> None:
        self._search, self._evaluations, self._precision = search, search.evaluations, precision
        self._penalized: dict[int, Evaluation] = {}
        self._pruned: dict[int, Candidate] = {}

    def select_best(self, count: int, max_terms: float, excluded: Collection[int] = ()) -> int:
        """Return the index of the best of the first `count` evaluations within `max_terms`.

        Penalties only raise a score, so they are computed when an evaluation reaches the front.
        """
        evaluations, compute_score = self._evaluations, self._search.compute_score
        indices = [index for index in range(count) if index not in excluded]
        queue = sorted((compute_score(self._penalized.get(i, evaluations[i])), i) for i in indices)
        while queue:
            index = heapq.heappop(queue)[1]
            if self.get_pruned(index).term_count > max_terms:
                continue
            if index in self._penalized:
                return self._find_smallest_equivalent(index, indices)
            heapq.heappush(queue, (compute_score(self._add_penalties(index)), index))
        min_terms = min(self.get_pruned(index).term_count for index in range(count))
        raise TooFewTermsError(
            f"The smallest model of this log has {min_terms} terms, but max_terms is {max_terms}."
        )

    def get_pruned(self, index: int) -> Candidate:
        """Return the candidate of evaluation `index`, without its insignificant terms."""
        if index not in self._pruned:
            self._pruned[index] = self._prune_terms(self._evaluations[index].candidate)
        return self._pruned[index]

    def has_failed(self, mse: float, expected_mse: float) -> bool:
        """Return whether the `mse` of a simulation of the full log far exceeds `expected_mse`.

        A short transient is tolerated, since a glitch in the first sample causes one in any model
        with a short history.
        """
        variance = float(np.nanvar(self._search.space.dataset.scaled[-1]))
        return not mse <= SIGNIFICANT_MSE_RATIO * expected_mse + _TRANSIENT_ALLOWANCE**2 * variance

    def compute_reference_mse(
        self, candidate: Candidate, dataset: Dataset, precision: Precision, call: Call | None = None
    ) -> float:
        """Return the scaled MSE of the reference implementation, run from the first row.

        `dataset` must contain the candidate's hidden signal, if it has one. `call` defaults to the
        kind of prediction that the search validates with.
        """
        spec = build_trial_spec(dataset, candidate.terms, candidate.theta, precision)
        if call is None:
            call = Call.SIMULATE if self._search.full_fold.is_free_run else Call.OBSERVE
        try:
            residuals = compute_errors(build_runner(spec), dataset, 0, dataset.row_count, call)
        except ModelError:  # the model is not representable in this precision
            return math.inf
        return (compute_rms(residuals) / dataset.signals[-1].scale) ** 2

    def round_to_float32(
        self, candidate: Candidate, float64_mse: float | None = None
    ) -> tuple[Candidate, float]:
        """Return the candidate to use in float32, and the MSE that float32 adds to `float64_mse`.

        That is `candidate` itself, unless compensated rounding lowers a significant excess.
        """
        if float64_mse is None:
            float64_mse = self._compute_subsample_mse(candidate, "float64")
        float32_mse = self._compute_subsample_mse(candidate, "float32")
        tolerated_mse = NEGLIGIBLE_MSE_RATIO * float64_mse + self._search.mse_floor
        if not math.isfinite(float64_mse) or float32_mse <= tolerated_mse:
            return candidate, 0.0
        rounded = round_with_compensation(candidate, [self._search.full_fold.validation])
        rounded_mse = self._compute_subsample_mse(rounded, "float32")
        excess_mse = max(min(float32_mse, rounded_mse) - float64_mse, 0)
        return rounded if rounded_mse < float32_mse else candidate, excess_mse

    def _compute_subsample_mse(self, candidate: Candidate, precision: Precision) -> float:
        """Return the reference implementation's MSE on the rows that were searched."""
        space = self._search.space
        dataset = add_hidden_signal(candidate, space.dataset, space, self._search.warmup_length)
        return self.compute_reference_mse(candidate, dataset, precision)

    def _find_smallest_equivalent(self, best_index: int, indices: Sequence[int]) -> int:
        """Return the index with the fewest terms that is not significantly worse than the best."""
        search, evaluations = self._search, self._evaluations
        best, term_count = self._penalized[best_index], self.get_pruned(best_index).term_count

        def matches_best(evaluation: Evaluation) -> bool:
            return is_equivalent(evaluation, best, search.full_fold, search.mse_floor)

        # Pruning drops about one term from a model that is small enough to matter.
        alternatives = [i for i in indices if evaluations[i].candidate.term_count <= term_count + 1]
        alternatives = [i for i in alternatives if matches_best(evaluations[i])]
        alternatives.sort(
            key=lambda i: (self.get_pruned(i).term_count, search.compute_score(evaluations[i]))
        )
        smaller = (i for i in alternatives if self.get_pruned(i).term_count < term_count)
        return next((i for i in smaller if matches_best(self._add_penalties(i))), best_index)

    def _add_penalties(self, index: int) -> Evaluation:
        """Return evaluation `index`, penalized for drift, float32 rounding and a failed start."""
        if index not in self._penalized:
            full_fold = self._search.full_fold
            evaluation = include_drift(self._evaluations[index], full_fold)
            candidate = apply_knot_shifts(self.get_pruned(index), full_fold.validation)
            float64_mse = self._compute_subsample_mse(candidate, "float64")
            # The search does not score the first rows, where a plant is often far from its usual
            # operating range.
            has_failed = self.has_failed(float64_mse, evaluation.full_mse)
            penalty = float64_mse if self._search.space.inputs and has_failed else 0.0
            if self._precision == "float32":
                penalty += self.round_to_float32(candidate, float64_mse)[1]
            self._penalized[index] = evaluation._replace(mse_penalty=min(penalty, 1e100))
        return self._penalized[index]

    def _prune_terms(self, candidate: Candidate) -> Candidate:
        """Return `candidate` without the terms whose removal barely raises its free-run error."""
        fold, mse_floor = self._search.full_fold, self._search.mse_floor
        if not (self._search.space.is_extended and fold.is_free_run):
            return candidate
        variance = compute_mse(candidate, fold.training) + mse_floor
        max_increase = 2 * math.log(fold.training.scored_count) * variance
        pruned = drop_weakest_terms(candidate, fold.training, len(candidate.terms), max_increase)
        if pruned.terms == candidate.terms:
            return candidate
        pruned = refit_candidate(pruned, fold.training, 4)
        excess_mse = max(
            compute_mse(pruned, data) - NEGLIGIBLE_MSE_RATIO * compute_mse(candidate, data)
            for data in (fold.training, fold.validation)
        )
        return pruned if excess_mse <= mse_floor else candidate
