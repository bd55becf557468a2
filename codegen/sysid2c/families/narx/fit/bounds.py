"""Bounds on coefficients: parsing them, and keeping an estimate within them."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
from msgspec.structs import replace
lazy from scipy.optimize import lsq_linear

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.families import build_plan
from sysid2c.families.narx.options import CoefficientBounds
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.families.shared.planning import scale_bound
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import Solution
from sysid2c.model.adaptation import CoefficientBound
from sysid2c.model.scaling import Scaling
from sysid2c.model.terms import Term


def parse_bounds(
    requested: CoefficientBounds | None,
    dataset: Dataset,
    terms: Sequence[Term],
    *,
    strict: bool = False,
) -> tuple[CoefficientBound, ...]:
    """Match the `requested` bounds to `terms`.

    A bound on a term that is not in `terms` is skipped, or with `strict` raises ModelError.
    """
    find_index = dataset.get_term_index if strict else dataset.find_term_index
    bounds: dict[int, CoefficientBound] = {}
    for text, ends in (requested or {}).items():
        low, high = parse_bound_ends(text, ends)
        index = find_index(text, terms)
        if index in bounds:
            raise ModelError(f"The term {text!r} is bounded twice.")
        if index is not None:
            bounds[index] = CoefficientBound(index, low, high)
    return tuple(bounds.values())


def parse_bound_ends(text: str, ends: object) -> tuple[float | None, float | None]:
    """Return the lower and the upper bound of the term `text`, with None for an open end."""
    match ends:
        case (Real() | None as low, Real() | None as high):
            lower = -math.inf if low is None else float(low)
            upper = math.inf if high is None else float(high)
            if lower < upper:
                return lower if lower > -math.inf else None, upper if upper < math.inf else None
    raise ModelError(f"The bounds of {text!r} must be a low and a higher number; got {ends!r}.")


def compute_scaled_limits(
    requested: CoefficientBounds | None, dataset: Dataset, terms: Sequence[Term]
) -> FloatArray:
    """Return a row of lower and a row of upper limits on the scaled coefficients of `terms`."""
    limits = np.full((2, len(terms)), [[-np.inf], [np.inf]], np.float64)
    bounds = parse_bounds(requested, dataset, terms)
    for bound in bounds:
        limits[:, bound.term] = bound.interval
    return Scaling(terms, dataset.signals).to_scaled(limits) if bounds else limits


def find_violations(theta: FloatArray, limits: FloatArray) -> list[int]:
    """Return the indices of the coefficients `theta` that are outside `limits`."""
    lower, upper = limits
    return [index for index, value in enumerate(theta) if not lower[index] <= value <= upper[index]]


def solve_within_limits(solution: Solution, limits: FloatArray) -> Solution:
    """Solve the least-squares problem of `solution` subject to `limits`.

    If a limit is active, the result has no standard errors, since they would no longer hold.
    """
    if not find_violations(solution.theta, limits):
        return solution
    norms = np.linalg.norm(solution.augmented_r_factor, axis=0)
    norms[norms == 0] = 1
    normalized, scales = solution.augmented_r_factor / norms, norms[:-1] / norms[-1]
    result = lsq_linear(
        normalized[:, :-1], normalized[:, -1], tuple(limits * scales), method="bvls", tol=1e-14
    )
    return solution.with_coefficients(np.clip(result.x / scales, limits[0], limits[1]))


def round_into_bounds(spec: NarxSpec, bounds: Sequence[CoefficientBound]) -> NarxSpec:
    """Move back any coefficient that rounding to the model's precision takes over a bound."""
    if not bounds:
        return spec
    submodel, terms = build_plan(spec).submodels[0], list(spec.output.terms)
    theta = submodel.coefficients.copy()
    for bound in bounds:
        low, high = scale_bound(bound, submodel)
        if not low <= theta[bound.term] <= high:
            theta[bound.term] = min(max(theta[bound.term], low), high)
            coefficient = float(submodel.scaling.to_user(theta)[bound.term])
            terms[bound.term] = replace(terms[bound.term], coefficient=coefficient)
    return spec.with_output(terms=tuple(terms))
