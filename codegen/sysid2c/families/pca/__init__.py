"""Principal component models: soft sensors (PCR) and process monitors (PCA)."""

from sysid2c.families.pca.spec import PcaSpec, PcrSpec
lazy from sysid2c.families.pca.context import build_context as build_context
lazy from sysid2c.families.pca.describe import describe_model as describe_model
lazy from sysid2c.families.pca.fit import build_problem as build_problem
lazy from sysid2c.families.pca.fit import compare_estimators as compare_estimators
lazy from sysid2c.families.pca.fit import fit_model as fit_model
lazy from sysid2c.families.pca.kernels import get_kernels as get_kernels
lazy from sysid2c.families.pca.monitoring import build_basis as build_basis
lazy from sysid2c.families.pca.monitoring import build_diagnosis as build_diagnosis
lazy from sysid2c.families.pca.options import OPTIONS_TYPES as OPTIONS_TYPES
lazy from sysid2c.families.pca.plan import build_plan as build_plan
lazy from sysid2c.families.pca.test_vectors import SIGNAL_GENERATOR_TYPE as SIGNAL_GENERATOR_TYPE

SPEC_TYPES = {"pcr": PcrSpec, "pca": PcaSpec}
