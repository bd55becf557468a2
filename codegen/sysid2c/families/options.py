"""Finding the family of a `model=` name, and building its options from the keywords of `fit`."""

from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from itertools import chain
from typing import Any

from sysid2c.common.errors import ModelError, check_choice
from sysid2c.estimators import list_adapt_choices
from sysid2c.families import FAMILIES, get_family
from sysid2c.identify.options import FitOptions, UnknownEstimatorError
lazy from sysid2c.families.protocol import ModelFamily

DEFAULT_MODEL = next(iter(FAMILIES))


def find_family(model: str | None) -> ModelFamily:
    """Return the family that fits `model`, the value of the keyword `model=`.

    That is usually a key of the registry. If not, it is a further key of some `OPTIONS_TYPES`.
    """
    name = DEFAULT_MODEL if model is None else model
    if isinstance(name, str) and name in FAMILIES:
        return get_family(name)
    check_choice("The model", name, tuple(list_options_types()))
    return next(family for family in map(get_family, FAMILIES) if name in family.OPTIONS_TYPES)


def list_options_types() -> dict[str, type[FitOptions]]:
    """Return the options class for each value of `model=`. This imports every family."""
    return {
        model: options_type
        for family in map(get_family, FAMILIES)
        for model, options_type in family.OPTIONS_TYPES.items()
    }


def create_options(keywords: Mapping[str, Any], other_keywords: tuple[str, ...] = ()) -> FitOptions:
    """Build the options of the family that `keywords["model"]` selects.

    Parameters
    ----------
    keywords
        The keywords of `fit`. One of another family is ignored if it is None.
    other_keywords
        Names that the caller handles itself, to suggest for a misspelling.

    Raises
    ------
    ModelError
        A keyword or an estimator belongs to another family, or a value is invalid.
    TypeError
        No family takes one of the keywords.
    """
    family = find_family(keywords.get("model"))
    model = keywords.get("model") or DEFAULT_MODEL
    options_type = family.OPTIONS_TYPES[model]
    names = _list_field_names(options_type)
    if foreign := {name: value for name, value in keywords.items() if name not in names}:
        _check_foreign_keywords(foreign, model, other_keywords)
        keywords = {name: value for name, value in keywords.items() if name in names}
    try:
        return options_type(**keywords)
    except UnknownEstimatorError:
        _check_foreign_estimator(keywords["adapt"], model)
        raise


def check_output_count(options: FitOptions, output_count: int) -> None:
    """Raise ModelError if the model of `options` cannot have `output_count` outputs."""
    if output_count > 1 and not options.supports_multiple_outputs:
        models = [
            name for name, each in list_options_types().items() if each.supports_multiple_outputs
        ]
        raise ModelError(
            f"Only {' and '.join(models)} models have several outputs. "
            f"Fit one {options.model} model for each."
        )


def _check_foreign_keywords(
    keywords: Mapping[str, Any], model: str, other_keywords: tuple[str, ...]
) -> None:
    """Raise for any of `keywords`, none of which `model` takes, that is unknown or has a value."""
    names = {other: _list_field_names(each) for other, each in list_options_types().items()}
    for name, value in sorted(keywords.items()):
        owners = [other for other in names if name in names[other]]
        if not owners:
            choices = {*chain.from_iterable(names.values()), *other_keywords}
            raise TypeError(f"There is no option {name!r}. {_suggest_keyword(name, choices)}")
        if value is not None:
            raise ModelError(
                f"The option {name} is for the model {' or '.join(owners)}, not {model}."
            )


def _suggest_keyword(name: str, choices: set[str]) -> str:
    """Return a sentence on what the user may have meant by the unknown keyword `name`."""
    for estimator in (constructor() for constructor in list_adapt_choices().values()):
        if name in _list_field_names(type(estimator)):
            return f"It is an estimator's setting: adapt={type(estimator).__name__}({name}=...)."
    if matches := get_close_matches(name, choices):
        return f"Did you mean {' or '.join(matches)}?"
    return f"The options are {', '.join(sorted(choices))}."


def _list_field_names(options_type: Any) -> list[str]:
    return [field.name for field in fields(options_type)]


def _check_foreign_estimator(adapt: object, model: str) -> None:
    """Raise ModelError if `adapt` is the name or the options of another family's own estimator."""
    owners = {
        other: name
        for other, options_type in list_options_types().items()
        for name, estimator_type in options_type.family_estimators.items()
        if isinstance(adapt, estimator_type) or (isinstance(adapt, str) and adapt == name)
    }
    if owners:
        raise ModelError(
            f"Recursive {next(iter(owners.values())).upper()} and its settings are for the model "
            f"{' or '.join(owners)}, not {model}."
        ) from None
