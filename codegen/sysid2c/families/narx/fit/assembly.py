"""Assembling a frozen NARX model from its terms and coefficients."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self, override

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.families import build_plan
from sysid2c.families.narx.dataset import NarxDataset, to_narx_dataset
from sysid2c.families.narx.fit.bounds import parse_bounds
from sysid2c.families.narx.fit.diagnostics import (
    describe_estimation,
    describe_instability,
    describe_poor_tls_fit,
    describe_weak_evidence,
)
from sysid2c.families.narx.fit.quantization import add_quantization_scores
from sysid2c.families.narx.options import EstimationOptions
from sysid2c.families.narx.problem import NarxProblem
from sysid2c.families.narx.spec import NarxOutput, NarxSpec
from sysid2c.families.shared.fitting import (
    DescentPath,
    FittedRegression,
    describe_baseline_failure,
    describe_rounding_loss,
    describe_validation,
)
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.dynamics import (
    compute_free_run_bounds,
    compute_mean_feedback,
    compute_settling_samples,
)
from sysid2c.identify.inputs.closed_loop import describe_ignored_feedback
from sysid2c.identify.least_squares import Solution
from sysid2c.identify.options import FitOptions
from sysid2c.identify.problem import Problem
from sysid2c.model.formats import FORMATS
from sysid2c.model.scaling import Scaling
from sysid2c.model.spec import Precision
from sysid2c.model.terms import FittedTerm, Term


@dataclass(frozen=True, eq=False)
class FittedNarx(FittedRegression):
    """A frozen NARX model of one output, with the least-squares problem behind it."""

    spec: NarxSpec
    path: DescentPath | None = None

    @classmethod
    def assemble(
        cls, dataset: Dataset, terms: Sequence[Term], solution: Solution, precision: Precision
    ) -> Self:
        """Build the model whose scaled coefficients are `solution.theta`."""
        scaling = Scaling(terms, dataset.signals)
        coefficients = scaling.to_user(solution.theta).tolist()
        if not all(map(math.isfinite, coefficients)):
            raise ModelError("The terms overflow. Keep scaling on, or log in other units.")
        standard_errors = [
            error if math.isfinite(error) else None
            for error in (solution.standard_errors * scaling.factors).tolist()
        ]
        columns = terms, coefficients, standard_errors, solution.err.tolist()
        fitted_terms = tuple(map(FittedTerm, *columns, strict=True))
        spec = cls.build_spec(to_narx_dataset(dataset), fitted_terms, solution, precision)
        return cls(spec, dataset, terms, solution)

    @classmethod
    def build_spec(
        cls,
        dataset: NarxDataset,
        terms: tuple[FittedTerm, ...],
        solution: Solution,
        precision: Precision,
    ) -> NarxSpec:
        """Return the specification with `terms`. Its free run is bounded if it can diverge."""
        bounds = compute_free_run_bounds(terms, dataset.signals[-1], solution.row_count)
        return _build_bounded_spec(dataset, terms, bounds, precision)

    @property
    @override
    def descent_path(self) -> DescentPath | None:
        return self.path

    @property
    @override
    def noise_name(self) -> str | None:
        return self.spec.output.noise

    @override
    def compute_settling_samples(self) -> float:
        return compute_settling_samples(self.spec.output.terms, self.spec.output.signal)

    @override
    def compute_feedback(self) -> tuple[float, ...]:
        return compute_mean_feedback(self.dataset, self.terms, self.solution.theta)

    @override
    def compute_regressor_gains(self) -> FloatArray | float:
        """Return the power of two by which fixed point scales each term, or 1."""
        if not FORMATS[self.spec.precision].is_fixed:
            return 1.0
        q_formats = build_plan(self.spec).submodels[0].q_formats
        return np.exp2(q_formats.term_shifts) if q_formats else 1.0

    @override
    def finalize(self, problem: Problem, options: FitOptions) -> tuple[Self, list[str]]:
        """Check that every bounded term exists, and that fixed point costs little accuracy."""
        assert isinstance(problem, NarxProblem)
        assert isinstance(options, EstimationOptions)
        if problem.requires_bounded_terms:
            parse_bounds(options.bounds, self.dataset, self.terms, strict=True)
        notes = [
            *describe_estimation(self.spec, self.solution, problem, options),
            *describe_ignored_feedback(problem),
        ]
        if not FORMATS[self.spec.precision].is_fixed:
            return self, notes
        spec = add_quantization_scores(self.spec, self.dataset, self.solution)
        return replace(self, spec=spec), notes

    @override
    def describe_quality(self, dataset: Dataset, options: FitOptions) -> Iterator[str]:
        assert isinstance(options, EstimationOptions)
        yield from describe_validation(self.spec, dataset)
        yield from self.describe_dynamics(dataset)
        yield from describe_poor_tls_fit(self.spec, options)
        if self.spec.inputs:
            yield from describe_rounding_loss(self.spec, dataset)

    def describe_dynamics(self, dataset: Dataset) -> Iterator[str]:
        """Yield notes on an unstable or poor free run, and on weak excitation in `dataset`."""
        spec = self.spec
        if spec.output.bounds:
            yield from describe_instability(spec, dataset)
        if spec.output.fitted and spec.inputs:
            yield from describe_baseline_failure(spec.output)
            yield from describe_weak_evidence(spec, dataset, spec.output.fitted)


def build_trial_spec(
    dataset: Dataset, terms: Sequence[Term], theta: FloatArray, precision: Precision
) -> NarxSpec:
    """Return a model for scoring a candidate whose scaled coefficients are `theta`.

    Its free run is always bounded, so that one diverging fold cannot decide the search alone.
    """
    output = dataset.signals[-1]
    coefficients = Scaling(terms, dataset.signals).to_user(theta).tolist()
    fitted_terms = tuple(map(FittedTerm, terms, coefficients, strict=True))
    margin = (output.high - output.low) / 2
    bounds = (output.low - margin, output.high + margin)
    return _build_bounded_spec(to_narx_dataset(dataset), fitted_terms, bounds, precision)


def _build_bounded_spec(
    dataset: NarxDataset,
    terms: tuple[FittedTerm, ...],
    bounds: tuple[float, float] | None,
    precision: Precision,
) -> NarxSpec:
    output = NarxOutput(
        signal=dataset.signals[-1],
        terms=terms,
        bounds=bounds,
        noise=dataset.noise_name,
        filter=dataset.filter,
    )
    return NarxSpec(precision=precision, inputs=dataset.inputs, outputs=(output,))
