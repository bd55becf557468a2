"""Coefficients that the user supplies, which replace the least-squares estimate."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from msgspec.structs import replace

from sysid2c.common.errors import ModelError
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import Solution, fit_least_squares
from sysid2c.model.limits import MAX_TERMS
from sysid2c.model.scaling import Scaling
from sysid2c.model.terms import FittedTerm, Term, parse_term


class KnownCoefficients:
    """The `coefficients` of terms that are written with the names `columns`."""

    def __init__(self, coefficients: Mapping[str, Any], columns: Sequence[str]) -> None:
        if not (isinstance(coefficients, Mapping) and 1 <= len(coefficients) <= MAX_TERMS):
            raise ModelError(
                f"Give a dict of 1 to {MAX_TERMS} terms with their coefficients, such as "
                "{'y[k-1]': 0.9, 'u[k-1]': 0.1}."
            )
        for text, value in coefficients.items():
            if not isinstance(text, str):
                raise ModelError(f"A term is text, such as '1' or 'u[k-1]'; got {text!r}.")
            if not _is_finite_real(value):
                raise ModelError(
                    f"The coefficient of {text!r} must be a finite, real number; got {value!r}."
                )
        self.terms = tuple(
            FittedTerm(parse_term(text, columns), float(value))
            for text, value in coefficients.items()
        )
        self._coefficients = {frozenset(term.factors): term.coefficient for term in self.terms}

    @property
    def signal_names(self) -> set[str]:
        """The names of the signals that the terms read."""
        return {factor.signal for term in self.terms for factor in term.factors}

    def solve(self, dataset: Dataset, terms: Sequence[Term]) -> Solution:
        """Return the known coefficients of `terms`, with the R factor of `dataset`.

        Quantization and the tuning of the online estimator need that factor.
        """
        theta = Scaling(terms, dataset.signals).to_scaled(list(map(self._get_coefficient, terms)))
        return fit_least_squares(dataset, terms).with_coefficients(theta)

    def restore_coefficients(self, spec: NarxSpec) -> NarxSpec:
        """Put the exact values back into `spec`, since the output's offset rounds the constant."""
        terms = (
            replace(term, coefficient=self._get_coefficient(term.factors), standard_error=None)
            for term in spec.output.terms
        )
        return spec.with_output(terms=tuple(terms))

    def _get_coefficient(self, term: Term) -> float:
        """Return the coefficient of `term`, or 0 for one that adaptation has added."""
        return self._coefficients.get(frozenset(term), 0.0)


def _is_finite_real(value: Any) -> bool:
    try:
        return isinstance(value, Real) and math.isfinite(value)
    except OverflowError:  # an integer beyond the range of float64
        return False
