"""Classification of a log's columns into causes and effects of the output. Names are not used.

A column stays an input unless there is evidence against it, since a linear test can miss a true
effect. Columns are classified in order, the most exogenous first, and each is tested conditionally
on those that were accepted as inputs before it.
"""

from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.identify.granger import MIN_ROWS, SIGNIFICANT_EVIDENCE, WHITE_INNOVATION_RATIO
from sysid2c.identify.inputs.actuators import classify_loop_signals, is_mediated
from sysid2c.identify.inputs.derived_columns import find_products, is_copy
from sysid2c.identify.inputs.evidence import EXACT_FRACTION, REPRODUCED_FRACTION, ColumnTests
from sysid2c.identify.inputs.feedback import Reaction, detect_feedback
from sysid2c.identify.step_tests import is_step

_MAX_KNOWN_INPUTS = 5  # that a test is conditioned on
_INTEGRAL_CORRELATION = 0.98  # of a signal's steps with another signal that it integrates
_BROADBAND_INNOVATION_RATIO = 0.5  # a signal with a higher innovation ratio counts as broadband
_MAX_SETTLED_ERROR = 0.15  # median control error under integral action, over the output's std


class Role(Enum):
    """How a column relates to the output. `source` is the signal that its Classification names."""

    INPUT = auto()  # a cause of the output
    UNRELATED = auto()  # no linear test shows a relation; it stays an input
    INVERTIBLE = auto()  # a formula of the output, but the only possible cause; it stays an input
    COMPUTED = auto()  # a function or filter of the output alone
    PRODUCT = auto()  # a product or ratio of the output and `source`
    DIFFERENCE = auto()  # a difference or sum of the output and another signal
    FOLLOWER = auto()  # a measurement that follows the output
    RESPONSE = auto()  # another response to `source`
    MEDIATOR = auto()  # `source` acts through it, so it could be the plant's input instead
    PREDICTOR = auto()  # a response to `source` that also predicts the output, as a cause would
    REDUNDANT = auto()  # it adds no information to `source`
    NO_EFFECT = auto()  # a step test shows no effect of it
    SET_POINT = auto()  # it acts only through `source`
    CONTROL_SIGNAL = auto()  # a signal inside the controller
    AMBIGUOUS = auto()  # it is as plausible as the plant's input as `source` is


class Classification(NamedTuple):
    """The result for one column."""

    role: Role = Role.INPUT
    source: int | None = None  # the index of the signal that the role refers to
    reaction: Reaction | None = None  # set if the column is under feedback from the output


def classify_dynamic_columns(values: FloatArray) -> list[Classification]:
    """Classify each signal of a time series but the last, which is the output.

    `values` has a row for each signal. None of them may be constant.
    """
    tests = ColumnTests(values)
    if len(tests.rows) < MIN_ROWS:
        return [Classification()] * (len(values) - 1)
    return _ColumnClassifier(tests).classify_columns()


def classify_static_columns(values: FloatArray) -> list[Classification]:
    """Classify each signal for a static model, such as a soft sensor. The last is the output.

    Sensors are expected to correlate with the output, so only formulas of it are excluded.
    """
    tests = ColumnTests(values)
    products = find_products(tests) if len(tests.rows) >= MIN_ROWS else {}
    return [
        Classification(Role.PRODUCT, products[index])
        if index in products
        else Classification(Role.COMPUTED if is_copy(samples, values[-1]) else Role.INPUT)
        for index, samples in enumerate(values[:-1])
    ]


class _ColumnClassifier:
    """The state of `classify_dynamic_columns`: the classifications and the inputs so far."""

    def __init__(self, tests: ColumnTests) -> None:
        self._tests, self._output = tests, tests.output
        columns = range(self._output)
        self._effects = [tests.compute_effect(column) for column in columns]
        self._step_columns = {column for column in columns if is_step(tests.values[column])}
        self._dependences = [tests.compute_dependence(column, self._output) for column in columns]
        self._results = [Classification(Role.UNRELATED) for _ in columns]
        self._inputs: list[int] = []

    def classify_columns(self) -> list[Classification]:
        """Run all the tests, and return the classification of each column."""
        for product, factor in find_products(self._tests).items():
            self._results[product] = Classification(Role.PRODUCT, factor)
        related = list(filter(self._is_related, self._get_columns(Role.UNRELATED)))
        inputs_when_tested = {}
        for column in self._sort_by_exogeneity(related):
            inputs_when_tested[column] = self._get_known_inputs()
            self._classify_column(column)
        # An input that was not yet known can make another column seem to react to the output.
        for column in self._get_columns(Role.CONTROL_SIGNAL):
            reaction = self._results[column].reaction
            has_new_inputs = inputs_when_tested[column] != self._get_known_inputs()
            if reaction and not reaction.is_exact and has_new_inputs:
                self._classify_column(column)
        if signals := self._get_columns(Role.CONTROL_SIGNAL):
            self._assign_loop_roles(signals)
        elif not any(
            self._effects[column] > SIGNIFICANT_EVIDENCE or column in self._step_columns
            for column in self._inputs
        ):
            self._restore_computed_input()
        self._exclude_ineffective_columns()
        return self._results

    def _get_columns(self, *roles: Role) -> list[int]:
        """Return the columns that now have one of `roles`."""
        return [column for column, result in enumerate(self._results) if result.role in roles]

    def _get_known_inputs(self) -> list[int]:
        """Return the accepted inputs with the strongest effects, the strongest first."""
        return sorted(self._inputs, key=lambda column: -self._effects[column])[:_MAX_KNOWN_INPUTS]

    def _is_related(self, column: int) -> bool:
        """Return whether `column` predicts, or is predicted by, the output.

        A commanded step always counts, since no regression can detect one in the first rows.
        """
        tests, output = self._tests, self._output
        return (
            max(self._effects[column], self._dependences[column]) > SIGNIFICANT_EVIDENCE / 2
            or (column in self._step_columns and tests.is_command[column])
            or tests.correlate_steps(column, output) > _INTEGRAL_CORRELATION
            or tests.compute_unexplained_fraction(column, [output]) < REPRODUCED_FRACTION
        )

    def _sort_by_exogeneity(self, columns: list[int]) -> list[int]:
        """Return `columns` with commands first, then by how little other signals predict them."""
        tests = self._tests
        by_effect = sorted(columns, key=lambda column: -self._effects[column])
        sources = by_effect[: 2 * _MAX_KNOWN_INPUTS]

        def compute_endogeneity(column: int) -> float:
            if tests.is_command[column]:
                return -1.0 * tests.is_tracked(column)
            influences = (tests.compute_influence(s, column) for s in sources if s != column)
            return max(max(influences, default=0) + self._dependences[column], SIGNIFICANT_EVIDENCE)

        # Effects are rounded, so that those that differ only by chance keep the log's order.
        return sorted(
            columns,
            key=lambda column: (compute_endogeneity(column), -round(self._effects[column] / 10)),
        )

    def _classify_column(self, column: int) -> None:
        """Record the role of `column`, given the inputs that are known now."""
        tests, inputs = self._tests, self._get_known_inputs()
        if tests.is_command[column]:
            result = self._test_feedback(column, inputs) or self._classify_command(column, inputs)
        elif self._responds_only_to_inputs(column, inputs):
            result = self._test_tracking(column, inputs) or self._classify_sensor(column, inputs)
        elif self._is_filter_of_output(column, inputs):
            result = self._test_regulator(column, inputs) or Classification(Role.COMPUTED)
        elif self._lags_output(column):
            result = self._test_regulator(column, inputs) or Classification(Role.FOLLOWER)
        else:
            result = self._test_feedback(column, inputs) or self._classify_sensor(column, inputs)
        if result.role in (Role.FOLLOWER, Role.RESPONSE, Role.PREDICTOR):
            result = self._test_mediation(column, inputs) or result
        self._results[column] = result
        if result.role is Role.INPUT:
            self._inputs.append(column)

    def _is_filter_of_output(self, column: int, inputs: list[int]) -> bool:
        """Return whether `column` is a causal or a noncausal filter of the measured output."""
        is_causal = self._tests.is_causal_filter_of_output(column, inputs)
        return is_causal or self._tests.is_noncausal_filter_of_output(column, inputs)

    def _test_regulator(self, column: int, inputs: list[int]) -> Classification | None:
        """Classify a filter of the output as a control signal, or return None if it is not one.

        At a constant or smooth set point, a controller's output is a filter of the output too.
        """
        tests = self._tests
        is_noisy = self._dependences[column] < 10 * SIGNIFICANT_EVIDENCE
        if is_noisy or self._is_simple_copy(column):
            return None
        reaction = detect_feedback(tests, column, inputs, is_filter_of_output=True)
        if not reaction:
            return None
        is_steady = not any(tests.responds_to(column, source) for source in inputs)
        return Classification(Role.CONTROL_SIGNAL, reaction=reaction._replace(is_steady=is_steady))

    def _is_simple_copy(self, column: int) -> bool:
        """Return whether `column` is the output, scaled, differenced or integrated.

        White noise never counts as a copy, since it is more likely the excitation.
        """
        tests, output = self._tests, self._output
        remainders = (
            tests.compute_unexplained_fraction(column, [output], is_static=True),
            1 - abs(tests.correlate_steps(output, column)),
            1 - abs(tests.correlate_steps(column, output)),
        )
        return (
            min(remainders) < EXACT_FRACTION / 10
            and tests.compute_innovation_ratio(column) < WHITE_INNOVATION_RATIO
        )

    def _responds_only_to_inputs(self, column: int, inputs: list[int]) -> bool:
        """Return whether `inputs` explain `column`, and the output adds nothing.

        The costly tests for feedback can then be skipped.
        """
        tests = self._tests
        return (
            bool(inputs)
            and tests.compute_unexplained_fraction(column, inputs) < REPRODUCED_FRACTION
            and tests.compute_dependence(column, self._output, inputs) < SIGNIFICANT_EVIDENCE / 2
        )

    def _lags_output(self, column: int) -> bool:
        """Return whether `column` integrates the output, or is a smoothed or delayed copy of it."""
        tests, output = self._tests, self._output
        if tests.correlate_steps(column, output) > _INTEGRAL_CORRELATION:
            return True
        is_reproduced = tests.compute_unexplained_fraction(column, [output]) < EXACT_FRACTION / 10
        is_smoother = tests.compute_innovation_ratio(column) < tests.compute_innovation_ratio(
            output
        )
        is_lagging = is_smoother or tests.compute_lead(column) < 0
        return is_reproduced and is_lagging and not tests.leads_output(column)

    def _classify_command(self, column: int, inputs: list[int]) -> Classification:
        """Classify a piecewise constant column that is not under feedback.

        It is an input, unless it repeats another input or only indicates the output's level.
        """
        tests = self._tests
        # The input of a static plant is monotonic in the output too, so a cause must be known.
        if inputs and tests.is_threshold_flag(column):
            input_effect = tests.compute_effect(inputs[0], feedthrough=False)
            effect = tests.compute_effect(column, inputs, feedthrough=False)
            if effect < SIGNIFICANT_EVIDENCE < input_effect:
                return Classification(Role.COMPUTED)
        if inputs and tests.compute_effect(column, inputs) < SIGNIFICANT_EVIDENCE:
            unexplained = {
                source: tests.compute_unexplained_fraction(column, [source], is_static=True)
                for source in (*inputs, self._output)
            }
            if unexplained[closest := min(inputs, key=unexplained.__getitem__)] < EXACT_FRACTION:
                return Classification(Role.REDUNDANT, closest)
            if unexplained[self._output] < 0.5 and self._dependences[column] > SIGNIFICANT_EVIDENCE:
                return Classification(Role.FOLLOWER)
        return Classification(Role.INPUT)

    def _test_feedback(self, column: int, inputs: list[int]) -> Classification | None:
        """Classify a column that is under feedback, or return None if it is not."""
        tests = self._tests
        if not (reaction := detect_feedback(tests, column, inputs)):
            return self._test_tracking(column, inputs)
        # Feedback that is not exact may be physical, as from a motor's speed to its current.
        is_physical = not (reaction.is_exact or any(map(tests.is_tracked, inputs)))
        if (
            is_physical
            and inputs
            and tests.compute_unexplained_fraction(column, inputs) < REPRODUCED_FRACTION
        ):
            return Classification(Role.MEDIATOR, self._find_main_source(column, inputs))
        return Classification(Role.CONTROL_SIGNAL, reaction=reaction)

    def _test_tracking(self, column: int, inputs: list[int]) -> Classification | None:
        """Classify `column` as a control signal if a tracked set point acts only through it.

        With no noise, or with strong excitation at the actuator, that is the only sign of a loop.
        """
        tests = self._tests
        for source in filter(tests.is_tracked, inputs):
            if tests.responds_to(column, source) and is_mediated(tests, source, column, inputs):
                if tests.is_excited(column, inputs):
                    reaction = Reaction(is_instant=True, is_exact=False)
                    return Classification(Role.CONTROL_SIGNAL, reaction=reaction)
                is_instant = tests.is_command[column] or self._responds_instantly(column, source)
                if is_instant and tests.leads_output(column):
                    reaction = Reaction(is_instant=True, is_exact=True)
                    return Classification(Role.CONTROL_SIGNAL, reaction=reaction)
        return None

    def _classify_sensor(self, column: int, inputs: list[int]) -> Classification:
        """Classify a column that is not a command, a filter of the output or under feedback."""
        tests, output = self._tests, self._output
        is_driven = any(tests.compute_influence(s, column) > SIGNIFICANT_EVIDENCE for s in inputs)
        has_weak_effect = tests.compute_effect(column, inputs) < SIGNIFICANT_EVIDENCE
        is_reproduced = tests.compute_unexplained_fraction(column, [output]) < REPRODUCED_FRACTION
        if is_reproduced and not tests.leads_output(column):
            forward = tests.compute_influence(column, output, inputs)
            backward = tests.compute_influence(output, column, inputs)
            innovation_ratio = tests.compute_innovation_ratio(column)
            is_noisy = innovation_ratio > tests.compute_innovation_ratio(output) / 100
            is_effect = has_weak_effect or backward > max(forward / 4, SIGNIFICANT_EVIDENCE / 2)
            is_broadband = innovation_ratio > _BROADBAND_INNOVATION_RATIO
            if is_driven or (is_noisy and is_effect and not is_broadband):
                return Classification(Role.FOLLOWER)
        if not inputs:
            return Classification(Role.INPUT)
        unexplained = tests.compute_unexplained_fraction(column, inputs)
        static_unexplained = tests.compute_unexplained_fraction(column, inputs, is_static=True)
        source = self._find_main_source(column, inputs)
        is_dynamic_response = unexplained < min(REPRODUCED_FRACTION, static_unexplained / 2)
        if is_dynamic_response and tests.responds_to(column, source):
            is_strong = tests.compute_influence(column, output, inputs) > 4 * SIGNIFICANT_EVIDENCE
            predicts_output = is_strong or tests.is_excited(column, inputs)
            return Classification(Role.PREDICTOR if predicts_output else Role.RESPONSE, source)
        if has_weak_effect and (is_driven or unexplained < 2 * EXACT_FRACTION):
            closest = min(inputs, key=lambda s: tests.compute_unexplained_fraction(column, [s]))
            return Classification(Role.REDUNDANT, closest)
        return Classification(Role.INPUT)

    def _find_main_source(self, column: int, inputs: list[int]) -> int:
        """Return the one of `inputs` on which `column` depends most strongly."""
        return max(inputs, key=partial(self._tests.compute_dependence, column))

    def _test_mediation(self, column: int, inputs: list[int]) -> Classification | None:
        """Classify `column` as a mediator if one of `inputs` acts only through it, else None.

        If the loop is not detected, a controller's output is such a signal; but so is a motor's
        current.
        """
        tests = self._tests
        for source in inputs if tests.is_less_predictable_than_output(column) else ():
            if tests.responds_to(column, source) and is_mediated(tests, source, column, inputs):
                return Classification(Role.MEDIATOR, source)
        return None

    def _responds_instantly(self, column: int, source: int) -> bool:
        """Return whether `column` responds to `source` in the same sample, as a formula can."""
        with_past = self._tests.compute_variance(column, [source])
        return self._tests.compute_variance(column, [source], [source]) < 0.9 * with_past

    def _restore_computed_input(self) -> None:
        """Reclassify the least predictable filter of the output as the input, for lack of another.

        The input of a low-noise plant with feedthrough is a filter of the output, and rougher.
        """
        tests = self._tests
        columns = [c for c in self._get_columns(Role.COMPUTED) if not self._is_simple_copy(c)]
        column = max(columns, key=tests.compute_innovation_ratio, default=None)
        min_ratio = min(1.1 * tests.compute_innovation_ratio(self._output), WHITE_INNOVATION_RATIO)
        if column is not None and (ratio := tests.compute_innovation_ratio(column)) > min_ratio:
            is_formula = self._dependences[column] > tests.compute_evidence(1, EXACT_FRACTION / 100)
            role = Role.INVERTIBLE if is_formula and ratio < WHITE_INNOVATION_RATIO else Role.INPUT
            reaction = detect_feedback(tests, column, [])
            self._results[column] = Classification(role, reaction=reaction)

    def _exclude_ineffective_columns(self) -> None:
        """In a step test, exclude the measured columns if none has an effect beyond the steps.

        A step test has too few changes to distinguish a drifting sensor's effect from chance.
        """
        tests, candidates = self._tests, self._get_columns(Role.INPUT, Role.UNRELATED)
        others = [column for column in candidates if column not in self._step_columns]
        steps = [column for column in self._get_known_inputs() if column in self._step_columns]
        if steps and all(tests.compute_effect(c, steps) < SIGNIFICANT_EVIDENCE for c in others):
            for column in others:
                if not tests.is_command[column]:
                    self._results[column] = Classification(Role.NO_EFFECT)

    def _assign_loop_roles(self, signals: list[int]) -> None:
        """Reclassify the actuators and set points of the loop that has the control `signals`."""
        tests = self._tests
        others = [
            *self._get_columns(Role.RESPONSE, Role.PREDICTOR, Role.MEDIATOR, Role.FOLLOWER),
            *self._get_known_inputs(),
        ]
        others = [c for c in others[-2 * _MAX_KNOWN_INPUTS :] if self._may_be_actuator(c, signals)]
        for column in set(others) & set(self._inputs):
            self._results[column] = Classification(Role.CONTROL_SIGNAL)
            self._inputs.remove(column)
        inputs = self._get_known_inputs()
        loop = classify_loop_signals(tests, [*signals, *others], inputs)
        for column in loop.actuators:
            reaction = self._results[column].reaction or self._results[signals[0]].reaction
            self._results[column] = Classification(Role.INPUT, reaction=reaction)
        for column in loop.alternatives:
            reaction = self._results[column].reaction
            self._results[column] = Classification(Role.AMBIGUOUS, loop.actuators[0], reaction)
        for column in loop.set_points:
            self._results[column] = Classification(Role.SET_POINT, loop.actuators[0])
        for column in () if loop.actuators else signals:
            self._results[column] = self._classify_control_error(column, inputs)

    def _may_be_actuator(self, column: int, signals: list[int]) -> bool:
        """Return whether `column` could be an actuator, although no feedback to it was detected.

        Feedback is hard to detect in an actuator that has strong independent excitation.
        """
        tests = self._tests
        if self._results[column].role is not Role.INPUT:
            return tests.leads_output(column) or tests.is_excited(column, signals[:1])
        if tests.is_command[column]:
            return False
        return tests.is_excited(column, signals[:1]) or (
            tests.is_less_predictable_than_output(column)
            and not (tests.is_tracked(column) and column == self._inputs[0])
            and any(tests.responds_to(column, signal) for signal in signals)
        )

    def _classify_control_error(self, column: int, inputs: list[int]) -> Classification:
        """Classify a control error, in a loop that has no other candidate for the actuator.

        An error that settles at 0 is not the actuator. Any other may be, under a gain of 1.
        """
        values = self._tests.values
        sources = [source for source in inputs if self._tests.responds_to(column, source)]
        settled_error = _MAX_SETTLED_ERROR * np.nanstd(values[-1])
        if not sources or np.nanmedian(np.abs(values[column])) < settled_error:
            return Classification(Role.DIFFERENCE)
        return Classification(Role.AMBIGUOUS, sources[0])
