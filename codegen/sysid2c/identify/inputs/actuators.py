"""Identification of the actuators among the signals of a control loop.

The control error and its P, I and D terms all predict the output as well as the actuator does, but
each does so through the rest of the controller. So the actuators are the signals that give the
plant model with the fewest parameters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sysid2c.identify.armax import find_usable_rows, fit_armax_orders
from sysid2c.identify.granger import SIGNIFICANT_EVIDENCE
from sysid2c.identify.inputs.evidence import EXACT_FRACTION, ColumnTests

_MAX_CANDIDATES, _MAX_ROWS = 8, 4000
_TIED_BIC, _SIGNIFICANT_BIC = 2.0, 25.0  # differences in BIC; one parameter costs about 7


class LoopSignals(NamedTuple):
    """The roles of the signals of a control loop, as column indices."""

    actuators: list[int]
    alternatives: list[int]  # other columns that give a plant with as low a BIC
    set_points: list[int]


def is_mediated(
    tests: ColumnTests, column: int, mediator: int, known_inputs: Sequence[int]
) -> bool:
    """Return whether `column` hardly predicts the output once `mediator` is known."""
    others = [other for other in known_inputs if other != column]
    total_effect = tests.compute_effect(column, others, feedthrough=False)
    direct_effect = tests.compute_effect(column, [*others, mediator], feedthrough=False)
    return direct_effect < max(SIGNIFICANT_EVIDENCE, total_effect / 10)


def classify_loop_signals(
    tests: ColumnTests, signals: Sequence[int], known_inputs: Sequence[int]
) -> LoopSignals:
    """Find the actuators among a loop's `signals`, and the set points among `known_inputs`."""
    candidates = [column for column in signals if not tests.is_control_error(column, known_inputs)]
    candidates.sort(key=lambda column: -tests.compute_effect(column, feedthrough=False))
    if not (candidates := sorted(candidates[:_MAX_CANDIDATES])):
        return LoopSignals([], [], [])
    controller_inputs = [
        source
        for source in known_inputs
        if any(tests.responds_to(column, source) for column in candidates)
    ]
    set_points = [column for column in controller_inputs if tests.is_tracked(column)]
    disturbances = frozenset(known_inputs) - set(set_points)
    controller_terms = _find_controller_terms(tests, candidates, known_inputs)
    scorer = _PlantScorer(tests, [*candidates, *disturbances], controller_terms)
    actuators = frozenset(candidates)
    if len(candidates) > 1:
        # A set point can substitute for one of two actuators, so each disturbance that might be a
        # set point must lower the BIC significantly.
        selections = {
            fixed_inputs: scorer.select_actuators(candidates, fixed_inputs)
            for fixed_inputs in dict.fromkeys([disturbances - set(controller_inputs), disturbances])
        }
        scores = {
            fixed_inputs: scorer.compute_bic(selected | fixed_inputs)
            + _SIGNIFICANT_BIC * len(fixed_inputs)
            for fixed_inputs, selected in selections.items()
        }
        actuators = selections[min(scores, key=scores.__getitem__)]
    # The actuator responds to a measured load too, but a load also affects the output directly.
    for column in sorted(disturbances.intersection(controller_inputs)):
        inputs = actuators | disturbances
        if scorer.compute_bic(inputs - {column}) < scorer.compute_bic(inputs) + _SIGNIFICANT_BIC:
            disturbances -= {column}
            set_points.append(column)
    alternatives = [
        column
        for column in candidates
        if len(actuators) == 1
        and tests.compute_unexplained_fraction(column, [*actuators], is_static=True)
        > EXACT_FRACTION / 10
        and scorer.compute_bic(disturbances | {column})
        < scorer.compute_bic(disturbances | actuators) + _TIED_BIC
    ]
    return LoopSignals(sorted(actuators), alternatives, set_points)


def _find_controller_terms(
    tests: ColumnTests, candidates: list[int], known_inputs: Sequence[int]
) -> set[int]:
    """Return the `candidates` that look like the P term or the I term of a controller."""
    if len(candidates) < 2:
        return set()
    ratios = {column: tests.compute_innovation_ratio(column) for column in candidates}

    def is_integral_term(column: int) -> bool:
        others = [other for other in (*known_inputs, *candidates) if other != column]
        return ratios[column] < max(ratios.values()) / 3 and tests.is_integral_term(column, others)

    return {
        column
        for column in candidates
        if tests.is_proportional_term(column, known_inputs) or is_integral_term(column)
    }


class _PlantScorer:
    """Scores subsets of `columns` as the plant's inputs, by the BIC of the best ARMAX model.

    A plant model can absorb part of a controller with no extra parameter, so each of the
    `controller_terms` in a subset adds a penalty.
    """

    def __init__(self, tests: ColumnTests, columns: list[int], controller_terms: set[int]) -> None:
        self._columns, self._controller_terms = columns, controller_terms
        self._bic_cache: dict[frozenset[int], float] = {}
        self._values = tests.values[[*columns, -1], tests.rows[0] :][:, :_MAX_ROWS]
        self._values -= np.nanmean(self._values, axis=1, keepdims=True)
        self._values /= np.nanmax(np.abs(self._values), axis=1, keepdims=True) + 1e-300
        self._usable = find_usable_rows(self._values, 1)

    def compute_bic(self, inputs: frozenset[int]) -> float:
        """Return the penalized BIC of the plant with `inputs`; infinity if none can be fitted."""
        if inputs not in self._bic_cache:
            first_lags = {self._columns.index(column): 1 for column in sorted(inputs)}
            models = fit_armax_orders(self._values, first_lags, self._usable)
            penalty = len(inputs & self._controller_terms) * SIGNIFICANT_EVIDENCE
            self._bic_cache[inputs] = models[-1].bic + penalty if models else np.inf
        return self._bic_cache[inputs]

    def select_actuators(
        self, candidates: list[int], fixed_inputs: frozenset[int]
    ) -> frozenset[int]:
        """Select from `candidates` stepwise, for a plant that also has the `fixed_inputs`."""

        def compute_bic(columns: frozenset[int]) -> float:
            return self.compute_bic(columns | fixed_inputs)

        selected = min((frozenset([column]) for column in candidates), key=compute_bic)
        while remaining := [column for column in candidates if column not in selected]:
            extended = min((selected | {column} for column in remaining), key=compute_bic)
            if not compute_bic(extended) < compute_bic(selected) - _SIGNIFICANT_BIC:
                break
            # Given the new actuator, an earlier one may be the wrong one, or be redundant.
            swaps = [extended - {old} | {new} for old in sorted(selected) for new in remaining]
            selected = min([extended, *swaps], key=compute_bic)
        return selected
