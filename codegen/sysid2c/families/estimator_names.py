"""Building estimators from names and loose settings, as a command line provides them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from sysid2c.common.errors import ModelError, check_choice
from sysid2c.estimators import list_adapt_choices
from sysid2c.estimators.options import Recursive
from sysid2c.families.options import list_options_types
from sysid2c.identify.batch_settings import BATCH_ESTIMATORS, Batch
from sysid2c.identify.options import list_shared_adapt_choices

_ONLINE_SETTINGS = {"start", "guards", "only", "output_error"}  # meaningless offline
_SETTING_PHRASES = {"only": "choice of coefficients", "guards": "switch for the guards"}
# If no estimator is named, the first of these settings that is given selects one.
_IMPLIED_ESTIMATORS = {
    "order": "affine",
    "weight": "mixed-norm",
    "leak": "normalized-leaky",
    "step": "nlms",
    "epsilon": "nlms",
}


class EstimatorSettings(TypedDict, total=False):
    """The settings of the built-in estimators. The options classes describe each."""

    forgetting: float | None
    delta: float | None
    step: float | None
    epsilon: float | None
    leak: float | None
    weight: float | None
    order: int | None
    start: str | None
    guards: bool | None
    only: str | Sequence[str] | None
    output_error: bool | None
    label_forgetting: float | None
    patience: int | None
    alpha: float | None
    noise: Mapping[str, float] | None
    iterations: int | None
    batch_size: int | None


def estimator_named(
    name: str | None, *, in_fixed_point: bool = False, **settings: Unpack[EstimatorSettings]
) -> Any:
    """Build the value of `adapt` from an estimator's name and its settings.

    Parameters
    ----------
    name : str or None
        What follows `--adapt` on a command line. With None, the settings imply the estimator.
    in_fixed_point : bool, default False
        Whether the model is in q15 or q31, where the implied estimator is NLMS and not RLS.
    **settings
        The estimator's settings. Those that are None are ignored.

    Returns
    -------
    object
        The estimator's options, or None for the name "none".

    Raises
    ------
    ModelError
        If the name is unknown, or the estimator does not have one of the settings.
    """
    given = _drop_none(settings)
    if name is None and given.keys() - {"forgetting"}:
        default = "nlms" if in_fixed_point else "rls"
        name = next((rule for key, rule in _IMPLIED_ESTIMATORS.items() if key in given), default)
    name, choices = name or "auto", _list_online_choices()
    check_choice("adapt", name, tuple(choices))
    if unknown := sorted(given.keys() - _list_parameters(choices[name])):
        setting = _SETTING_PHRASES.get(unknown[0], f"setting {unknown[0]!r}")
        raise ModelError(f"With adapt {name}, there is no {setting}.")
    return choices[name](**given)


def estimators_named(
    estimator: str | None,
    adapt: str | None,
    *,
    in_fixed_point: bool = False,
    **settings: Unpack[EstimatorSettings],
) -> dict[str, Any]:
    """Build the keywords `estimator` and `adapt` of `fit` from two names and shared settings.

    Parameters
    ----------
    estimator : str or None
        The name of the offline estimator.
    adapt : str or None
        The name of the online estimator, as for `estimator_named`.
    in_fixed_point : bool, default False
        As for `estimator_named`.
    **settings
        Each goes to the offline estimator if that has a setting of its name, and else to the online
        one. If both names are the same, it goes to both.

    Returns
    -------
    dict
        The values of `estimator` and `adapt`.

    Raises
    ------
    ModelError
        If a name is unknown, or neither estimator has one of the settings.
    """
    given = _drop_none(settings)
    offline, offline_names = None, set[str]()
    if estimator is not None:
        constructor = get_offline_constructor(estimator)
        offline_names = given.keys() & _list_parameters(constructor) - _ONLINE_SETTINGS
        offline = constructor(**{name: given[name] for name in offline_names})
    online_names = set(given) if estimator == adapt else given.keys() - offline_names
    known_names = set().union(*map(_list_parameters, _list_online_choices().values()))
    for name in sorted(online_names - known_names):
        owners = [
            owner for owner, each in BATCH_ESTIMATORS.items() if name in _list_parameters(each)
        ]
        raise ModelError(f"The setting {name!r} belongs to the estimator {' or '.join(owners)}.")
    online_settings = {name: given[name] for name in online_names}
    online = estimator_named(adapt, in_fixed_point=in_fixed_point, **online_settings)
    return {"estimator": offline, "adapt": online}


def get_offline_constructor(name: str) -> Callable[..., Batch | Recursive]:
    """Return the constructor of the options of the offline estimator `name`."""
    choices: dict[str, Callable[..., Batch | Recursive]] = {
        **BATCH_ESTIMATORS,
        **list_adapt_choices(),
    }
    check_choice("The estimator", name, tuple(choices))
    return choices[name]


def _list_online_choices() -> dict[str, Callable[..., Any]]:
    """Return the constructor for each name that `adapt` takes, in any family."""
    choices = list_shared_adapt_choices()
    for options_type in list_options_types().values():
        choices |= options_type.family_estimators
    return choices


def _drop_none(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _list_parameters(constructor: Callable[..., object]) -> set[str]:
    return set(inspect.signature(constructor).parameters)
