"""Splitting the options of a model of several outputs into options for each output.

An entry of `terms`, `bounds` or `only` names its output with a prefix, as in `level=flow[k-1]`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from sysid2c.common.errors import ModelError
from sysid2c.estimators.options import Recursive
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.shared.adaptation_modes import GAIN, OFFSET, list_adapted_names
from sysid2c.logs.log import Log
from sysid2c.model.terms import Term, find_term, parse_term


class OutputAssigner:
    """Assigns the terms that a user names to the outputs `output_names`, columns of `log`."""

    def __init__(self, log: Log, output_names: Sequence[str], options: NarxOptions) -> None:
        self._log, self._output_names = log, list(output_names)
        self._noise_name = log.make_unique_name("e")
        self._signal_names = [*log.names, self._noise_name]
        self._named_terms: dict[str, list[str]] = {name: [] for name in output_names}
        for text in options.named_terms:
            output, term = self._split_prefix(text)
            if output is None:
                raise self._build_missing_prefix_error(text, self._output_names)
            self._named_terms[output].append(term)

    def split_options(self, options: NarxOptions) -> dict[str, NarxOptions]:
        """Return the options of each output, with its own terms, bounds and adapted terms.

        An output with no entry in `terms` is searched, and one with none in `only` adapts all its
        coefficients.
        """
        changes: dict[str, dict[str, Any]] = {name: {} for name in self._output_names}
        for name in changes if options.named_terms else ():
            changes[name]["terms"] = self._named_terms[name] or None
        for name, bounds in self._split_bounds(options).items() if options.bounds else ():
            changes[name]["bounds"] = bounds or None
        if isinstance(estimator := options.online_estimator, Recursive) and estimator.only:
            for name, only in self._split_adapted_names(options).items():
                changes[name]["adapt"] = replace(estimator, only=only)
        return {
            name: replace(options, **values) if values else options
            for name, values in changes.items()
        }

    def _split_bounds(self, options: NarxOptions) -> Mapping[str, Mapping[str, Any]]:
        bounds: dict[str, dict[str, Any]] = {name: {} for name in self._output_names}
        for text, ends in (options.bounds or {}).items():
            output, term = self._split_prefix(text)
            output_bounds = bounds[output or self._find_sole_owner(term, options)]
            if term in output_bounds:
                raise ModelError(f"The term {text!r} is bounded twice.")
            output_bounds[term] = ends
        return bounds

    def _split_adapted_names(self, options: NarxOptions) -> dict[str, list[str]]:
        """Return each output's entries of `only`. With no prefix, GAIN and OFFSET go to all."""
        adapted_names: dict[str, list[str]] = {name: [] for name in self._output_names}
        for text in list_adapted_names(options.online_estimator):
            if text in (GAIN, OFFSET):
                owners, entry = self._output_names, text
            else:
                output, entry = self._split_prefix(text)
                owners = [output or self._find_sole_owner(entry, options)]
            for name in owners:
                adapted_names[name].append(entry)
        return adapted_names

    def _split_prefix(self, text: str) -> tuple[str | None, str]:
        """Return the output that `text` names before an equals sign, or None, and the rest."""
        # A column's name may contain an equals sign too, so the longest matching prefix wins.
        for index in reversed([i for i, character in enumerate(text) if character == "="]):
            prefix = text[:index].strip()
            if prefix in self._log and (name := self._log.get_column(prefix).name) in (
                self._output_names
            ):
                return name, text[index + 1 :].strip()
        return None, text

    def _find_sole_owner(self, text: str, options: NarxOptions) -> str:
        """Return the only output that can have the term `text`. Raise ModelError otherwise."""
        try:
            term = parse_term(text, self._signal_names)
        except ModelError:
            if "=" not in text:
                raise
            raise self._build_missing_prefix_error(text, self._output_names) from None
        owners = [
            name for name in self._output_names if self._can_have_term(name, text, term, options)
        ]
        if not owners:
            raise ModelError(f"None of the outputs {self._output_names} has the term {text!r}.")
        if len(owners) > 1:
            raise self._build_missing_prefix_error(text, owners)
        return owners[0]

    def _can_have_term(self, output: str, text: str, term: Term, options: NarxOptions) -> bool:
        """Return whether `output` has the term, or may get it from a search or a noise model."""
        named_terms = [parse_term(each, self._signal_names) for each in self._named_terms[output]]

        def reads_noise(candidate: Term) -> bool:
            return any(factor.signal == self._noise_name for factor in candidate)

        if reads_noise(term) and not any(map(reads_noise, named_terms)):
            return options.has_noise_model
        return not named_terms or find_term(text, named_terms, self._signal_names) is not None

    @staticmethod
    def _build_missing_prefix_error(text: str, candidates: list[str]) -> ModelError:
        prefix, _, term = text.rpartition("=")
        example = f"{(get_close_matches(prefix, candidates) or candidates)[0]}={term}"
        return ModelError(
            f"The term {text!r} does not say which of the outputs {candidates} it belongs to. "
            f"Write it like {example!r}."
        )
