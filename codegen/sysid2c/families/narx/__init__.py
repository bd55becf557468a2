"""Polynomial NARX and FIR models: each output is a weighted sum of terms in lagged signals."""

from sysid2c.families.narx.spec import NarxSpec
lazy from sysid2c.families.narx.context import build_context as build_context
lazy from sysid2c.families.narx.describe import describe_model as describe_model
lazy from sysid2c.families.narx.fit.comparison import compare_estimators as compare_estimators
lazy from sysid2c.families.narx.fit.entry_points import build_problem as build_problem
lazy from sysid2c.families.narx.fit.entry_points import fit_model as fit_model
lazy from sysid2c.families.narx.fit.entry_points import (
    propose_cheaper_estimator as propose_cheaper_estimator,
)
lazy from sysid2c.families.narx.kernels import get_kernels as get_kernels
lazy from sysid2c.families.narx.options import OPTIONS_TYPES as OPTIONS_TYPES
lazy from sysid2c.families.narx.plan import build_plan as build_plan

SPEC_TYPES = {"narx": NarxSpec}
