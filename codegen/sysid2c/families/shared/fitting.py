"""What a family's estimation returns, and the hooks through which shared code validates it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import FloatArray
from sysid2c.families import build_runner
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.guards import compute_typical_error, design_excitation_detector
from sysid2c.identify.least_squares import Solution
from sysid2c.identify.options import FitOptions
from sysid2c.identify.problem import Problem
from sysid2c.identify.scoring import compute_errors, compute_rms, compute_score
from sysid2c.model.adaptation import CoefficientBound, ExcitationDetector
from sysid2c.model.calls import Call
from sysid2c.model.spec import ModelSpec, OutputSpec, Score
from sysid2c.model.terms import Term

TOO_SHORT_NOTE = "The log is too short to validate on rows that the fit did not see."


class DescentPath(NamedTuple):
    """The iterates of a gradient descent, from its start at zero, in the user's units.

    Attributes
    ----------
    updates : numpy.ndarray
        The number of updates before each iterate. A long path is thinned.
    coefficients : numpy.ndarray
        A row of coefficients for each iterate.
    cost : numpy.ndarray
        The mean squared one-step error of each iterate.
    """

    updates: NDArray[np.int64]
    coefficients: FloatArray
    cost: FloatArray


class FitResult[Spec: ModelSpec = Any](NamedTuple):
    """The finished model, with the path to its coefficients if they were found by descent."""

    spec: Spec
    path: DescentPath | None = None


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model of one output, estimated on `dataset` but not yet scored.

    `run_fit_pipeline` completes it through the methods below, which a family may override.
    """

    spec: ModelSpec
    dataset: Dataset

    @property
    def descent_path(self) -> DescentPath | None:
        """The path to the coefficients, if they were found by descent."""
        return None

    def finalize(self, problem: Problem, options: FitOptions) -> tuple[Self, list[str]]:
        """Return the model after any checks that only the fit to all rows needs, with notes."""
        return self, []

    def compute_score(self, dataset: Dataset, start: int, mean: float) -> Score | None:
        """Score the model on `dataset` from row `start` on, against the baseline `mean`."""
        return compute_score(build_runner(self.spec), dataset, start, mean)

    def describe_quality(self, dataset: Dataset, options: FitOptions) -> Iterator[str]:
        """Yield notes on the scores in `spec`. `dataset` is that of the problem."""
        yield from describe_validation(self.spec, dataset)
        if self.spec.output.fitted and self.spec.inputs:
            yield from describe_baseline_failure(self.spec.output)
            yield from describe_rounding_loss(self.spec, dataset)


@dataclass(frozen=True, eq=False)
class FittedRegression(FittedModel):
    """A frozen model whose coefficients multiply `terms`, so that any estimator can adapt them.

    `solution.theta` must hold the coefficients in scaled units, in the order of the model's own.
    """

    terms: Sequence[Term]
    solution: Solution
    bounds: tuple[CoefficientBound, ...] = ()  # the online estimator also enforces them

    @property
    def noise_name(self) -> str | None:
        """The name of the one-step residuals, if some terms read them."""
        return None

    @cached_property
    def typical_error(self) -> float:
        """The one-step RMSE on the fitted rows, from which guards and step sizes are set."""
        return compute_typical_error(build_runner(self.spec), self.dataset)

    @cached_property
    def excitation_detector(self) -> ExcitationDetector:
        """The detector that suits the fitted rows and the model's settling time."""
        return design_excitation_detector(self.spec, self.dataset, self.compute_settling_samples())

    def compute_settling_samples(self) -> float:
        """Return the settling time of the model's dynamics, in samples."""
        return 0.0

    def compute_feedback(self) -> tuple[float, ...]:
        """Return the mean derivatives of y[k] by y[k-1], y[k-2] and so on.

        They are empty if the model cannot learn from the output error.
        """
        return ()

    def compute_regressor_gains(self) -> FloatArray | float:
        """Return the factors by which the running model's regressors exceed the scaled terms."""
        return 1.0


def describe_validation(spec: ModelSpec, dataset: Dataset) -> Iterator[str]:
    """Yield a note if the held-out score of `spec` is missing or uninformative."""
    held_out = spec.output.held_out
    if held_out is None:
        yield TOO_SHORT_NOTE
    elif spec.inputs and not held_out.separate and _are_inputs_steady(dataset, held_out.rows):
        yield "No input moves in the unseen rows, so their error says little of the dynamics."


def describe_baseline_failure(output: OutputSpec) -> Iterator[str]:
    """Yield a note if the free run of `output` is no better than predicting the mean."""
    for rows, score in (("", output.fitted), (" on the unseen rows", output.held_out)):
        if score and 0 < score.mean_rmse <= score.free_run_rmse:
            yield f"In free run{rows} the model is no better than the mean of the output."
            return


def describe_rounding_loss(spec: ModelSpec, dataset: Dataset) -> Iterator[str]:
    """Yield a note if float32 makes the free run of `spec` much worse than float64."""
    fitted = spec.output.fitted
    if fitted and spec.precision == "float32" and fitted.free_run_rmse > 1e-4 * fitted.mean_rmse:
        # Frozen, so that no estimator is compiled for float64.
        runner = build_runner(
            msgspec.structs.replace(spec.without_adaptation(), precision="float64")
        )
        rmse = compute_rms(compute_errors(runner, dataset, 0, dataset.row_count, Call.SIMULATE))
        if fitted.free_run_rmse > 1.5 * rmse:
            yield (
                f"Rounding in float32 raises the free-run error from {rmse:.3g} to "
                f"{fitted.free_run_rmse:.3g}. Use float64, or terms with offsets."
            )


def _are_inputs_steady(dataset: Dataset, row_count: int) -> bool:
    """Return whether every input stays within 5% of its range in the last `row_count` rows."""
    tails = dataset.values[:-1, -row_count:]
    spans = np.fmax.reduce(tails, axis=1) - np.fmin.reduce(tails, axis=1)
    return not any(
        span > (signal.high - signal.low) / 20
        for span, signal in zip(spans, dataset.signals[:-1], strict=True)
    )
