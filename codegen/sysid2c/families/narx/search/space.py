"""The search space: the strategies, lags and terms that the data and the user's options allow."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.problem import NarxProblem
from sysid2c.families.narx.search.dead_time import estimate_dead_times
from sysid2c.families.narx.search.folds import find_complete_ranges
from sysid2c.families.narx.search.term_dictionary import get_allowed_lags
from sysid2c.identify.batch_settings import LS, FreeRun
from sysid2c.identify.step_tests import is_step_test
from sysid2c.model.formats import FORMATS
from sysid2c.model.spec import Signal
from sysid2c.model.terms import CONSTANT, Factor, Function, Term, get_degree, multiply_factors

MAX_STEP_TEST_ORDER = 4
MAX_DELAYED_LAGS = 8  # the number of lags that may follow a dead time
_MAX_ORDER = 32
_MIN_ROWS_PER_LAG = 12
_MIN_EXTENDED_ROWS = 60  # a shorter log is searched by FROLS only
_OVERSAMPLED_INCREMENT = 0.01  # the output's RMS increment, relative to its standard deviation
_KNOT_FRACTIONS = (0.38, 0.62, 0.14, 0.86)  # the initial knots, as fractions of a signal's range
_MAX_PRODUCTS = {2: 100, 3: 60}  # in the pool, by degree


class SearchSpace:
    """Decides which strategies apply to `problem`, and builds the terms that they may use.

    Attributes
    ----------
    row_count
        The number of rows with a measured output.
    segment_length
        The expected length of the gap-free segment that contains a random row.
    max_order
        The highest order of a linear model that the data supports.
    dead_times
        The dead time of each leading input, by input index.
    selects_estimator
        The options leave the estimator to the search.
    is_extended
        Strategies other than FROLS apply.
    allows_refinement
        Candidates may be fitted to the free-run error.
    allows_functions
        Terms may contain abs, sign, sqrt and differences.
    allows_filter
        Candidates may have a hidden filter.
    fits_step_model
        A low-order step model competes with the search's result.
    fits_closed_loop
        A prediction-error fit with a noise model competes with that result.
    """

    def __init__(self, problem: NarxProblem, options: NarxOptions) -> None:
        dataset, inputs = problem.dataset, problem.input_indices
        self.dataset, self.inputs = dataset, inputs
        self.problem = problem.with_changes(
            search_cache={}, notes=[]
        )  # it is copied to remote workers
        self.max_output_lag, self.input_lag_range = options.max_output_lag, options.input_lag_range
        self.row_count = row_count = int((~dataset.missing[-1]).sum())
        self.is_step_test = not options.is_fir and is_step_test(dataset, inputs)
        self.degree = options.degree or (1 if self.is_step_test else 3)
        self.hidden_signal = create_hidden_signal(problem.hidden_name)

        row_ranges = find_complete_ranges(dataset, inputs)
        lengths = np.array([stop - start for start, stop in row_ranges] or [1])
        self.segment_length = length = int(lengths @ lengths // lengths.sum())
        self.max_order = max(min(_MAX_ORDER, row_count // _MIN_ROWS_PER_LAG, length // 4), 1)
        max_delay = 0 if self.input_lag_range else min(row_count // 6, length // 3)
        self.dead_times = {
            index: 0 if index in problem.other_output_indices else delay
            for index, delay in estimate_dead_times(dataset, inputs, max_delay).items()
        }

        is_closed_loop = bool(problem.feedback.controlled)
        is_single_output = not problem.is_submodel
        searches_lags = self.max_output_lag is None and self.input_lag_range is None
        self.selects_estimator = options.estimator is None and not (
            options.has_noise_model or options.bounds
        )
        self.is_extended = (
            bool(inputs)
            and not (options.is_fir or options.terms)
            and row_count >= _MIN_EXTENDED_ROWS
        )
        may_refit = self.is_extended and self.selects_estimator
        # A step test has no held-out fold, so a refined candidate would fit its drift unchecked.
        self.allows_refinement = may_refit and not is_closed_loop and not self.is_step_test
        self.allows_functions = (
            not FORMATS[options.precision].is_fixed
            and isinstance(options.offline_estimator, LS | FreeRun)
            and not options.degree
            and not self.is_step_test
        )
        self.allows_filter = (
            self.allows_refinement and self.allows_functions and is_single_output and searches_lags
        )
        self.fits_step_model = (
            may_refit
            and not is_closed_loop
            and self.is_step_test
            and self.degree == 1
            and searches_lags
            and not problem.other_output_indices
        )
        self.fits_closed_loop = (
            may_refit and is_closed_loop and is_single_output and self.max_output_lag is None
        )

    @property
    def max_pool_lag(self) -> int:
        """The longest lag of any term that this class builds."""
        dead_time = max(self.dead_times.values(), default=0)
        requested_lags = (
            self.max_output_lag or 0,
            self.input_lag_range[1] if self.input_lag_range else 0,
        )
        delayed_lag = dead_time + MAX_DELAYED_LAGS * bool(dead_time)
        return max(self.max_order, delayed_lag, *requested_lags, 2)

    def build_factor(self, index: int, lag: int) -> Factor:
        """Return the factor for signal `index` at `lag`, centered on the signal's offset."""
        signal = self.dataset.signals[index]
        return Factor(signal.name, lag, offset=signal.offset)

    def get_output_order(self, terms: Sequence[Term]) -> int:
        """Return the longest lag of the output in `terms`."""
        output = self.dataset.signals[-1].name
        return max((f.max_lag for term in terms for f in term if f.signal == output), default=0)

    def get_output_lags(self, count: int) -> range:
        """Return the first `count` allowed lags of the output."""
        default_limit = MAX_STEP_TEST_ORDER if self.is_step_test else self.max_pool_lag
        limit = default_limit if self.max_output_lag is None else self.max_output_lag
        return range(1, min(count, limit) + 1)

    def get_input_lags(self, index: int, count: int, *, is_delayed: bool) -> range:
        """Return the first `count` allowed lags of input `index`.

        If `is_delayed`, they start at its dead time, unless the user gave the input lags.
        """
        first, last = self.input_lag_range or (
            self.dead_times[index] * is_delayed,
            self.max_pool_lag,
        )
        output_lags = len(self.get_output_lags(max(count - 1, 1)))
        return get_allowed_lags(self.problem, index, output_lags, range(first, last + 1))[:count]

    def build_variables(
        self, output_lags: int, input_lags: int, *, is_delayed: bool
    ) -> list[Factor]:
        """Return up to `output_lags` past outputs, then up to `input_lags` lags of each input."""
        output = self.dataset.output_index
        variables = [self.build_factor(output, lag) for lag in self.get_output_lags(output_lags)]
        if self._uses_differences:
            variables[1:] = [Factor(f.signal, f.lag, difference=True) for f in variables[:-1]]
        for index in self.dead_times:
            lags = self.get_input_lags(index, input_lags, is_delayed=is_delayed)
            variables += [self.build_factor(index, lag) for lag in lags]
        return variables

    def build_linear_terms(
        self, output_lags: int, input_lags: int, *, is_delayed: bool
    ) -> list[Term]:
        """Return the constant, then a linear term for each factor of `build_variables`."""
        variables = self.build_variables(output_lags, input_lags, is_delayed=is_delayed)
        return [CONSTANT, *((factor,) for factor in variables)]

    def build_first_order_terms(self, extra_delay: int) -> list[Term]:
        """Return the constant, y[k-1], and each input at `extra_delay` after its dead time."""
        terms = self.build_linear_terms(1, 0, is_delayed=False)
        for index in self.dead_times:
            if lags := self.get_input_lags(index, extra_delay + 1, is_delayed=True):
                terms.append((self.build_factor(index, lags[-1]),))
        return terms

    @cached_property
    def term_pool(self) -> list[Term]:
        """The terms that forward selection may add.

        They are linear terms, functions of one sample, friction, and products of recent samples.
        """
        order = self.max_order
        terms = self.build_linear_terms(min(order, 8), min(order, 12) + 1, is_delayed=False)
        terms += self.build_linear_terms(1, 7, is_delayed=True)
        lag_count = 4 if len(self.inputs) < 3 else 2
        for factor in self.build_variables(lag_count, lag_count, is_delayed=True):
            terms += self.build_nonlinear_terms(factor) if factor.is_plain else []
        terms += self._build_friction_terms()
        for degree in _MAX_PRODUCTS:
            variables = self._select_product_variables(degree)
            terms += map(multiply_factors, combinations_with_replacement(variables, degree))
        return [term for term in dict.fromkeys(terms) if get_degree(term) <= self.degree]

    def build_nonlinear_terms(self, factor: Factor) -> list[Term]:
        """Return the powers and functions of `factor` that its signal has enough levels to show."""
        index = self.dataset.signal_indices[factor.signal]
        signal, level_count = self.dataset.signals[index], self._level_counts[index]

        def apply_function(function: Function, offset: float = 0.0) -> Factor:
            return Factor(factor.signal, factor.lag, offset=offset, function=function)

        terms = [multiply_factors([factor] * power) for power in (2, 3) if power < level_count]
        if not self.allows_functions or level_count < 3:
            return terms
        if signal.low < 0 < signal.high:
            magnitude = apply_function("abs")
            terms += [(magnitude,), (apply_function("sign"),), (factor, magnitude)]
        elif 0 <= signal.low < signal.high / 3:
            terms += [(apply_function("sqrt"),)]
        span = signal.high - signal.low
        knots = [round_to_span(signal.low + each * span, span, 2) for each in _KNOT_FRACTIONS]
        if level_count > 2 * len(knots):
            terms += [(apply_function("abs", knot),) for knot in knots]
        return terms

    def _select_product_variables(self, degree: int) -> list[Factor]:
        """Return the largest set of recent samples with few enough products of `degree`."""
        for lag_count in range(8, 0, -1):
            variables = self.build_variables(lag_count, lag_count + 1, is_delayed=True)
            if math.comb(len(variables) + degree - 1, degree) <= _MAX_PRODUCTS[degree]:
                return variables
        return self.build_variables(1, 2, is_delayed=True) if degree == 2 else []

    def _build_friction_terms(self) -> list[Term]:
        """Return functions of y[k-1] - y[k-2], which is a velocity if the output is a position."""
        if not self.allows_functions or len(self.get_output_lags(2)) < 2:
            return []
        position = self.build_factor(self.dataset.output_index, 1)
        velocity, speed, direction = (
            Factor(position.signal, 1, function=f, difference=True) for f in (None, "abs", "sign")
        )
        return [(direction,), (speed,), (velocity, speed), (position, speed)]

    @cached_property
    def _uses_differences(self) -> bool:
        """Whether differences replace the older output lags, because the output is oversampled.

        Consecutive samples then agree in so many digits that only their difference is informative.
        """
        y = self.dataset.scaled[-1]
        increments = np.nan_to_num(np.diff(y))
        is_oversampled = np.mean(increments**2) < _OVERSAMPLED_INCREMENT**2 * np.nanvar(y)
        return self.allows_functions and bool(is_oversampled)

    @cached_property
    def _level_counts(self) -> list[int]:
        """The number of distinct values of each signal."""
        return [len(np.unique(samples[~np.isnan(samples)])) for samples in self.dataset.values]


def create_hidden_signal(name: str) -> Signal:
    """Return an unscaled signal for a filter's output, whose range is not yet known."""
    return Signal(name, None, 0.0, 1.0, 0.0, 0.0, 0.0)


def round_to_span(value: float, span: float, digits: int) -> float:
    """Round `value` to `digits` decimal places after the leading digit of `span`."""
    return round(float(value), digits - math.floor(math.log10(span or 1))) + 0.0
