"""GMDH networks: a NARX model whose terms read layers of quadratic nodes."""

from sysid2c.families.gmdh.spec import GmdhSpec
lazy from sysid2c.families.gmdh.context import build_context as build_context
lazy from sysid2c.families.gmdh.describe import describe_model as describe_model
lazy from sysid2c.families.gmdh.fit import build_problem as build_problem
lazy from sysid2c.families.gmdh.fit import compare_estimators as compare_estimators
lazy from sysid2c.families.gmdh.fit import fit_model as fit_model
lazy from sysid2c.families.gmdh.options import OPTIONS_TYPES as OPTIONS_TYPES
lazy from sysid2c.families.gmdh.plan import build_plan as build_plan
lazy from sysid2c.families.gmdh.plan import get_kernels as get_kernels

SPEC_TYPES = {"gmdh": GmdhSpec}
