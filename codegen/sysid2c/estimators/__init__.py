"""The registry of recursive estimators."""

from collections.abc import Callable
from importlib import import_module
from typing import cast

lazy from sysid2c.estimators.options import Recursive
lazy from sysid2c.estimators.protocol import RecursiveEstimator

# The module that implements each `rule` of a model file. It is imported on first use.
ESTIMATORS = {
    "rls": "sysid2c.estimators.rls",
    "lms": "sysid2c.estimators.lms",
    "affine": "sysid2c.estimators.affine_projection",
}


def get_estimator(name: str) -> RecursiveEstimator:
    """Import and return the estimator `name`, a key of ESTIMATORS."""
    return cast("RecursiveEstimator", import_module(ESTIMATORS[name]))


def list_adapt_choices() -> dict[str, Callable[..., Recursive]]:
    """Return the constructor of the options for each name that `adapt` takes."""
    return {
        choice: constructor
        for name in ESTIMATORS
        for choice, constructor in get_estimator(name).ADAPT_CHOICES.items()
    }
