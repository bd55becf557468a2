"""The keywords of `sysid2c.fit` for NARX and FIR models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, Self, override

from sysid2c.common.checks import check_count, check_number
from sysid2c.common.errors import ModelError
from sysid2c.estimators.options import Auto, Recursive
from sysid2c.estimators.rls import RELS, RLS, check_rls_size
from sysid2c.families.estimator_names import get_offline_constructor
from sysid2c.identify.batch_settings import ELS, LS, Batch
from sysid2c.identify.inputs.selection import InputSelectionOptions
from sysid2c.identify.options import FitOptions
from sysid2c.model.formats import FORMATS, build_fixed_point_error
from sysid2c.model.limits import MAX_DEGREE, MAX_LAG, MAX_NOISE_LAG, MAX_TERMS

CoefficientBounds = Mapping[str, tuple[float | None, float | None]]  # (low, high) by term

_STRUCTURE_KEYWORDS = ("lags", "output_lags", "input_lags", "degree", "taps")


@dataclass(frozen=True, kw_only=True)
class EstimationOptions(FitOptions):
    """The keywords that say how the coefficients of a sum of terms are estimated."""

    output_lags: int | None = None
    estimator: Batch | Recursive | str | None = None
    noise_lags: int | None = None
    bounds: CoefficientBounds | None = None

    @override
    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("output_lags", self.output_lags, 0, MAX_LAG)
        check_count("noise_lags", self.noise_lags, 0, MAX_NOISE_LAG)
        bounds = {} if self.bounds is None else self.bounds
        if not (isinstance(bounds, Mapping) and all(isinstance(term, str) for term in bounds)):
            raise ModelError(f"bounds maps terms, as text, to (low, high); got {self.bounds!r}.")
        offline = self.offline_estimator
        if self.noise_lags and not self.has_noise_model:
            raise ModelError("Noise lags need the estimator els or rels, or adapt rels.")
        if self.noise_lags == 0 and self.has_noise_model:
            raise ModelError("Extended least squares needs at least one noise lag.")
        if isinstance(offline, Recursive) and (offline.only or offline.output_error):
            raise ModelError("only and output_error are settings of adapt, not of the estimator.")
        if self.adapts_on_output_error and self.has_noise_model:
            raise ModelError(
                "The output error has no noise terms to learn. Leave out one of the two."
            )

    def check_term_count(self, term_count: int) -> None:
        """Raise ModelError if a requested estimator cannot handle `term_count` coefficients."""
        for estimator in (self.offline_estimator, self.online_estimator):
            is_full_rls = isinstance(estimator, RLS) and not estimator.only
            if is_full_rls or (isinstance(estimator, Auto) and estimator.forgetting):
                check_rls_size(term_count)

    @cached_property
    def offline_estimator(self) -> Batch | Recursive:
        """The options of the estimator that fits the coefficients to the log."""
        if self.estimator is None:
            return ELS() if self.noise_lags or isinstance(self.online_estimator, RELS) else LS()
        if isinstance(self.estimator, Batch | Recursive):
            return self.estimator
        return get_offline_constructor(self.estimator)()

    @property
    def fits_noise_model(self) -> bool:
        """Whether the offline estimator fits noise terms, which are past one-step errors."""
        return isinstance(self.offline_estimator, ELS | RELS)

    @property
    def has_noise_model(self) -> bool:
        """Whether the model has noise terms, for the offline or the online estimator."""
        return self.fits_noise_model or isinstance(self.online_estimator, RELS)

    @property
    def adapts_on_output_error(self) -> bool:
        """Whether the online estimator minimizes the free-run error."""
        return isinstance(self.online_estimator, Recursive) and self.online_estimator.output_error

    @property
    def max_output_lag(self) -> int | None:
        """The longest lag of the output, or None if it is left open."""
        return self.lags if self.output_lags is None else self.output_lags

    @property
    @override
    def lags_apply_to_output(self) -> bool:
        return self.output_lags is None


@dataclass(frozen=True, kw_only=True)
class NarxOptions(EstimationOptions):
    """The keywords that fix or limit the terms of a NARX or FIR model, and direct their search."""

    supports_fixed_point: ClassVar[bool] = True
    supports_multiple_outputs: ClassVar[bool] = True

    degree: int | None = None
    terms: int | Literal["all"] | Sequence[str] | None = None
    taps: int | None = None
    max_terms: int | None = None
    time_budget: float | None = None
    scheduler: str | None = None

    @override
    def __post_init__(self) -> None:
        check_count("taps", self.taps, 1, MAX_TERMS)  # first, since it sets the input lags
        super().__post_init__()
        check_count("The degree", self.degree, 1, MAX_DEGREE)
        if not self.named_terms and self.terms != "all":
            check_count("The number of terms", self.terms, 1, MAX_TERMS)
        check_count("max_terms", self.max_terms, 1, MAX_TERMS)
        check_number("time_budget", self.time_budget)
        if FORMATS[self.precision].is_fixed:
            self._check_fixed_point()
        self._check_structure()
        term_count = self.taps if self.is_plain_fir else len(self.named_terms) or self.terms
        # Terms with an output prefix are counted for each output, once they have been assigned.
        if isinstance(term_count, int) and not any("=" in term for term in self.named_terms):
            self.check_term_count(term_count)

    def _check_fixed_point(self) -> None:
        """Raise ModelError if the online estimator needs floating point."""
        online = self.online_estimator
        if isinstance(online, Auto) and online.forgetting:
            online = RLS()
        if isinstance(online, Recursive) and not online.supports_fixed_point:
            raise build_fixed_point_error(
                getattr(online, "rule", type(online).__name__), self.precision
            )
        if self.adapts_on_output_error and self.max_output_lag != 0 and not self.named_terms:
            raise build_fixed_point_error("Learning from the output error", self.precision)

    def _check_structure(self) -> None:
        """Raise ModelError if the keywords that determine the terms contradict each other."""
        given = [
            name.replace("_", " ")
            for name in _STRUCTURE_KEYWORDS
            if getattr(self, name) is not None
        ]
        if self.named_terms and given:
            raise ModelError(f"Named terms fix the structure: leave out {' and '.join(given)}.")
        if self.max_terms and not self.has_choice_of_terms:
            raise ModelError("The terms are fixed, so there is no choice for a budget to make.")
        if self.taps and (given_lags := [name for name in given if name not in ("degree", "taps")]):
            raise ModelError(f"taps fixes the lags: leave out {' and '.join(given_lags)}.")
        if (self.model == "fir" and self.output_lags) or (self.model == "narx" and self.taps):
            raise ModelError("A FIR model has taps, and only a NARX model has output lags.")

    def copy_for_workers(self) -> Self:
        """Return a copy without the callback and the logs, which only this process can use."""
        return replace(self, progress=None, validate=False)

    @property
    def named_terms(self) -> Sequence[str]:
        """The terms that the user gives as text, if any."""
        if isinstance(self.terms, str):
            return () if self.terms == "all" else (self.terms,)
        return self.terms if isinstance(self.terms, Sequence) else ()

    @property
    def is_fir(self) -> bool:
        """Whether the model reads no past output."""
        return self.model == "fir" or self.taps is not None

    @property
    def is_plain_fir(self) -> bool:
        """Whether the terms are exactly the taps of each input, with nothing to select."""
        return bool(self.taps) and self.degree in (None, 1) and self.terms in (None, "all")

    @property
    @override
    def max_output_lag(self) -> int | None:
        return 0 if self.is_fir else super().max_output_lag

    @property
    @override
    def input_lag_range(self) -> tuple[int, int] | None:
        return (0, self.taps - 1) if self.taps else super().input_lag_range

    @property
    @override
    def input_selection(self) -> InputSelectionOptions:
        return replace(
            super().input_selection, is_fir=self.is_fir, has_named_terms=bool(self.named_terms)
        )

    @property
    @override
    def has_resource_limits(self) -> bool:
        return bool(self.jobs or self.scheduler or self.time_budget)

    @property
    @override
    def has_choice_of_terms(self) -> bool:
        return not (self.terms or self.is_plain_fir)

    @property
    @override
    def lags_apply_to_output(self) -> bool:
        return self.output_lags is None and not self.is_fir

    @override
    def explain_fixed_size(self, output_count: int) -> str | None:
        if self._are_terms_fixed(output_count):
            return "taps gives the terms" if self.taps else "the terms are named"
        return "the number of terms is given" if self.terms and not self.named_terms else None

    @override
    def runs_search(self, output_count: int, has_inputs: bool) -> bool:
        return self._explain_no_search(output_count, has_inputs) is None

    @override
    def check_effective(self, output_count: int, has_inputs: bool) -> None:
        super().check_effective(output_count, has_inputs)
        for name, value in (("time_budget", self.time_budget), ("scheduler", self.scheduler)):
            if value and (reason := self._explain_no_search(output_count, has_inputs)):
                raise ModelError(
                    f"The option {name} is for the structure search, which does not run if "
                    f"{reason}. Omit it."
                )

    def _explain_no_search(self, output_count: int, has_inputs: bool) -> str | None:
        """Return why no structure search runs, or None if one does."""
        if self._are_terms_fixed(output_count):
            return "the terms are given"
        are_input_lags_fixed = self.input_lag_range or not has_inputs
        if self.degree and self.max_output_lag is not None and are_input_lags_fixed:
            return "the lags and the degree are given"
        return None

    def _are_terms_fixed(self, output_count: int) -> bool:
        """Return whether every output's terms are given. One with no named term is searched."""
        prefixes = {term.partition("=")[0].strip() for term in self.named_terms}
        return self.is_plain_fir or len(prefixes) >= output_count


OPTIONS_TYPES = {"narx": NarxOptions, "fir": NarxOptions}
