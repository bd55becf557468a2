"""Statistical tests of how one column of a log relates to the output."""

from collections.abc import Sequence

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.identify.granger import (
    SIGNIFICANT_EVIDENCE,
    LagRegressions,
    compute_residuals,
    find_inliers,
)

# Limits on the fraction of a column's variance that other signals leave unexplained.
EXACT_FRACTION = 1e-2  # below this, the column is a formula of them
REPRODUCED_FRACTION = 0.2  # below this, it is mostly a filter of them

_MIN_ROUGHNESS_RATIO = 1.15  # of a column that leads the output, relative to the output
_MAX_TRACKING_ERROR = 0.9  # relative to the set point's mean absolute deviation
_MAX_COMMAND_JUMP_FRACTION = 0.6  # of the rows
_MAX_CONTROLLER_DELAY = 2  # samples
_MAX_LEAD = 16  # samples of the future that a noncausal filter may read
_CONTROL_ERROR_LAG = 12  # samples; even slow integral action shows over this interval
_MAX_AVERAGE_LENGTH = 130  # of a moving average
_MAX_FILTER_TEST_ROWS = 1000


def is_command_signal(samples: FloatArray) -> bool:
    """Return whether a signal changes in jumps, like a command and unlike a quantized sensor."""
    samples = samples[~np.isnan(samples)]
    steps = np.abs(np.diff(samples))
    jumps = steps[steps > 0]
    if not 0 < len(jumps) < _MAX_COMMAND_JUMP_FRACTION * len(steps):
        return False
    median_jump, span = np.median(jumps), np.ptp(samples)
    is_quantization_noise = len(jumps) > len(steps) / 10 and median_jump < min(
        1.5 * jumps.min(), span / 2.5
    )
    return bool(median_jump > span / 12 and not is_quantization_noise)


class ColumnTests(LagRegressions):
    """Tests of one column at a time. `known_inputs` are the columns that count as inputs so far.

    Attributes
    ----------
    is_command
        For each column but the output, whether it is piecewise constant.
    """

    def __init__(self, values: FloatArray) -> None:
        super().__init__(values)
        self.is_command = [is_command_signal(samples) for samples in values[:-1]]

    def compute_effect(
        self, column: int, known_inputs: Sequence[int] = (), *, feedthrough: bool = True
    ) -> float:
        """Return the evidence that `column` predicts the output, beyond `known_inputs`.

        Without `feedthrough`, only past samples of the columns are used.
        """
        extended = [*known_inputs, column]
        return self.compute_evidence(
            self.compute_variance(self.output, known_inputs, known_inputs if feedthrough else ()),
            self.compute_variance(self.output, extended, extended if feedthrough else ()),
        )

    def compute_dependence(self, column: int, source: int, conditions: Sequence[int] = ()) -> float:
        """Return the evidence that `source`, up to now, predicts `column` beyond `conditions`."""
        extended = [*conditions, source]
        return self.compute_evidence(
            self.compute_variance(column, conditions, conditions),
            self.compute_variance(column, extended, extended),
        )

    def responds_to(self, column: int, source: int) -> bool:
        """Return whether `column` depends significantly on `source`, alone or given the output.

        The second case is how a controller's output responds to its set point.
        """
        return any(
            self.compute_dependence(column, source, conditions) > SIGNIFICANT_EVIDENCE
            for conditions in ((), (self.output,))
        )

    def is_less_predictable_than_output(self, column: int, factor: float = 1.0) -> bool:
        """Return whether the innovation ratio of `column` exceeds `factor` times the output's."""
        output_ratio = self.compute_innovation_ratio(self.output)
        return self.compute_innovation_ratio(column) > factor * output_ratio

    def is_excited(self, column: int, known_inputs: Sequence[int]) -> bool:
        """Return whether `column` has fast innovations that affect the output, unlike noise."""
        return (
            self.is_less_predictable_than_output(column, 2)
            and self.compute_influence(column, self.output, known_inputs) > SIGNIFICANT_EVIDENCE
        )

    def is_integral_term(self, column: int, others: Sequence[int]) -> bool:
        """Return whether the steps of `column` are linear in the output, itself and `others`."""
        levels = np.array([self.get_levels(signal) for signal in (self.output, column, *others)])
        steps = self.get_steps(column)
        return bool(compute_residuals(levels, steps).var() < 0.1 * steps.var())

    def is_causal_filter_of_output(self, column: int, known_inputs: Sequence[int]) -> bool:
        """Return whether `column` is a filter of the measured output, including its noise.

        It must also carry no other information about the output or the `known_inputs`.
        """
        output, sources = [self.output], [self.output, *known_inputs]
        variance_given_output = self.compute_variance(column, output, output)
        remainder = variance_given_output / self.compute_variance(column)
        if remainder > EXACT_FRACTION:
            return (
                remainder < 0.8
                and self.compute_unexplained_fraction(column, output) < 2 * EXACT_FRACTION
                and self._is_moving_average(column)
            )
        input_dependence = self.compute_evidence(
            variance_given_output, self.compute_variance(column, sources, sources)
        )
        influence = self.compute_influence(column, self.output, known_inputs)
        is_uninformative = max(input_dependence, influence) < 2 * SIGNIFICANT_EVIDENCE
        return is_uninformative or self._is_moving_average(column)

    def is_noncausal_filter_of_output(self, column: int, known_inputs: Sequence[int]) -> bool:
        """Return whether `column` is a filter of past and future outputs, such as a gradient.

        The input of a noise-free plant is such a filter too, but no other input explains it.
        """
        if (
            not known_inputs
            or self.compute_unexplained_fraction(column, known_inputs) > REPRODUCED_FRACTION
            or self.compute_influence(column, self.output, known_inputs) < SIGNIFICANT_EVIDENCE
        ):
            return False
        rows = self.rows[:_MAX_FILTER_TEST_ROWS]
        max_lead = min(_MAX_LEAD, len(rows) // 20)
        lags = range(-max_lead, max_lead + 1)
        rows = rows[(rows > max_lead) & (rows < self.values.shape[1] - len(lags))]
        lagged = self.get_lagged(column, rows, range(3))
        regressors = np.vstack([lagged[1:], self.get_lagged(-1, rows, lags)])
        noncausal_errors = compute_residuals(regressors, lagged[0])
        sources, steps = [self.output, *known_inputs], self.get_steps(column)
        causal_errors = compute_residuals(self.get_regressors(column, sources, sources), steps)
        floor = EXACT_FRACTION**3 * steps.var()
        limit = EXACT_FRACTION / 10 * np.median(causal_errors**2)
        return bool(np.median(noncausal_errors**2) + floor < limit)

    def _is_moving_average(self, column: int) -> bool:
        """Return whether one old output explains the rest of each step of `column`.

        In a moving average, that is the sample that leaves the window.
        """
        rows = self.rows[:_MAX_FILTER_TEST_ROWS]
        old_outputs = self.get_lagged(-1, rows, range(1, min(_MAX_AVERAGE_LENGTH, len(rows) // 4)))
        regressors = self.get_regressors(column, [self.output], [self.output])[:, : len(rows)]
        targets = np.vstack([old_outputs, self.get_steps(column)[: len(rows)]])
        *output_residuals, residual = compute_residuals(regressors, targets)
        # A sine predicts itself, and leaves no residual to explain.
        has_residual = bool(residual.var() > EXACT_FRACTION**3 * targets[-1].var())
        return has_residual and (
            max(abs(_compute_correlation(residual, other)) for other in output_residuals) > 0.9
        )

    def correlate_steps(self, signal: int, other: int) -> float:
        """Return the correlation of the steps of `signal` with `other`: 1 if it is its integral."""
        steps = self.get_steps(signal)
        # An angle or a counter jumps by its whole range where it wraps around.
        is_continuous = np.abs(steps) < 0.75 * np.ptp(self.get_levels(signal))
        included = is_continuous | (is_continuous.mean() < 0.7)
        pair = np.array([steps, self.get_levels(other)])[:, included]
        return _compute_correlation(*(pair - pair.mean(axis=1, keepdims=True)))

    def leads_output(self, column: int) -> bool:
        """Return whether `column` changes faster or earlier than the output, as its cause would."""
        output_roughness = abs(self._compute_roughness(self.output))
        is_rougher = self._compute_roughness(column) > _MIN_ROUGHNESS_RATIO * output_roughness
        return is_rougher or self.compute_lead(column) > 0.1 * output_roughness

    def compute_lead(self, column: int) -> float:
        """Return a measure of the phase of `column`, which is positive if it leads the output.

        It is 0 if the two correlate too weakly to tell.
        """
        x, y = self.get_levels(column), self.get_levels(self.output)
        if abs(correlation := _compute_correlation(x, y)) < 0.5:
            return 0.0
        area = y @ self.get_averages(column)[0] - x @ self.get_averages(self.output)[0]
        return float(np.sign(correlation) * area / (np.linalg.norm(x) * np.linalg.norm(y)))

    def _compute_roughness(self, signal: int) -> float:
        """Return the fraction of the variance of `signal` at periods of tens of samples.

        White noise does not contribute to it.
        """
        levels, (fast, slow) = self.get_levels(signal), self.get_averages(signal)[:2]
        return float((levels - slow) @ (fast - slow) / (levels @ levels + 1e-300))

    def is_tracked(self, column: int) -> bool:
        """Return whether the output stays near `column`, in the same units, as near a set point."""
        x, y = self.values[column, self.rows], self.values[-1, self.rows]
        deviation = np.nanmean(np.abs(x - np.nanmean(x)))
        return bool(np.nanmean(np.abs(y - x)) < _MAX_TRACKING_ERROR * deviation)

    def is_proportional_term(self, column: int, known_inputs: Sequence[int]) -> bool:
        """Return whether `column` is a memoryless linear function of the output and set points."""
        signals = [column, self.output, *known_inputs]
        values = self.values[signals]
        for delay in range(_MAX_CONTROLLER_DELAY + 1):
            rows = self.rows - delay * (np.arange(len(signals)) == 1)[:, None]
            steps = np.take_along_axis(values, rows, 1) - np.take_along_axis(values, rows - 1, 1)
            target, regressors = np.nan_to_num(steps[0]), np.nan_to_num(steps[1:])
            inliers = find_inliers(regressors, target, np.ones(len(target), bool))
            with_output = compute_residuals(regressors, target, inliers)[inliers]
            without_output = compute_residuals(regressors[1:], target, inliers)[inliers]
            if with_output @ with_output < EXACT_FRACTION / 10 * (without_output @ without_output):
                return True
        return False

    def is_threshold_flag(self, column: int) -> bool:
        """Return whether `column` changes often, and is a monotonic function of the output."""
        x, y = self.values[[column, -1]][:, self.rows]
        directions = np.sign(np.diff(x[np.argsort(y, kind="stable")]))
        change_count = np.count_nonzero(np.diff(x) != 0)
        return bool(change_count > 10 and not (directions.max() > 0 > directions.min()))

    def is_control_error(self, column: int, known_inputs: Sequence[int]) -> bool:
        """Return whether `column` is a set point minus the output, in the output's units."""
        earlier = np.maximum(self.rows - _CONTROL_ERROR_LAG, 0)
        values = self.values[[column, self.output, *known_inputs]]
        x, y, *references = np.nan_to_num(values[:, self.rows] - values[:, earlier])
        # A hypothesis is the change of the set point, and the quantile of rows that must match it.
        # A set point that was not logged is assumed to be constant in at least half of the rows.
        hypotheses = [(0.0, 0.5)] * (not any(map(self.is_tracked, known_inputs)))
        hypotheses += [(sign * reference, 0.98) for reference in references for sign in (1, -1)]
        return any(
            np.quantile(np.abs(y + sign * x - reference), quantile)
            < 0.03 * np.quantile(np.abs(y), quantile)
            for reference, quantile in hypotheses
            for sign in (1, -1)
        )


def _compute_correlation(first: FloatArray, second: FloatArray) -> float:
    """Return the correlation coefficient of two centered signals, or 0 if one is all zeros."""
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-300))
