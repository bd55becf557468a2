"""The registry of model families. The stages reach a family only through it."""

from importlib import import_module
from typing import cast

lazy from sysid2c.families.protocol import ModelFamily
lazy from sysid2c.model.plan import Plan
lazy from sysid2c.model.spec import ModelSpec
lazy from sysid2c.reference.runner import Runner

# The package that implements each `kind` of model. It is imported on first use.
FAMILIES = {
    "narx": "sysid2c.families.narx",
    "pcr": "sysid2c.families.pca",
    "pca": "sysid2c.families.pca",
    "gmdh": "sysid2c.families.gmdh",
}


def get_family(kind: str) -> ModelFamily:
    """Import and return the family of `kind`, a key of FAMILIES."""
    return cast("ModelFamily", import_module(FAMILIES[kind]))


def build_plan(spec: ModelSpec) -> Plan:
    """Return the plan of `spec`. Raise ModelError if its precision cannot hold it."""
    return get_family(spec.kind).build_plan(spec)


def build_runner(model: ModelSpec | Plan, *, uses_c_units: bool = False) -> Runner:
    """Return `model` as a running reference. `uses_c_units` is as for `Runner`."""
    plan = model if isinstance(model, Plan) else build_plan(model)
    return Runner(plan, get_family(plan.spec.kind).get_kernels(plan), uses_c_units)
