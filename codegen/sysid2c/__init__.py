"""Identify a model from a log, emit it as adaptive C99, and prove the C bit for bit."""

# Each name is imported on first use, so that --help is quick.
lazy from sysid2c.api.comparing import compare
lazy from sysid2c.api.excitation import Excitation, excite
lazy from sysid2c.api.firmware import check_emit_options, emit_c, holding, stale_c, verify_c
lazy from sysid2c.api.fitting import fit, wiener
lazy from sysid2c.api.known_coefficients import from_coefficients
lazy from sysid2c.api.model import Model, load
lazy from sysid2c.api.online import Online, Run
lazy from sysid2c.api.pareto_front import front
lazy from sysid2c.api.predictions import write_predictions
lazy from sysid2c.api.reporting import verify_model, write_report
lazy from sysid2c.api.scipy_systems import from_scipy, to_scipy
lazy from sysid2c.api.sysidentpy_models import from_sysidentpy
lazy from sysid2c.common.atomic_write import check_writable
lazy from sysid2c.common.errors import CheckError, ModelError
lazy from sysid2c.estimators.affine_projection import Affine
lazy from sysid2c.estimators.lms import LMS, NLMS
lazy from sysid2c.estimators.options import Auto
lazy from sysid2c.estimators.rls import RELS, RLS
lazy from sysid2c.families.estimator_names import estimator_named, estimators_named
lazy from sysid2c.families.pca.options import PCR
lazy from sysid2c.identify.batch_settings import ELS, TLS, Descent, Ridge
lazy from sysid2c.logs.errors import LogError
lazy from sysid2c.logs.log import Log
lazy from sysid2c.logs.sources import read_log
lazy from sysid2c.model.calls import Status
lazy from sysid2c.reference.jit import when_compiling
lazy from sysid2c.report.inspection import inspect
lazy from sysid2c.report.plot import Plot
lazy from sysid2c.verify.verdict import Verdict
lazy from sysid2c.verify.verification import targets_named

__all__ = [
    "ELS",
    "LMS",
    "NLMS",
    "PCR",
    "RELS",
    "RLS",
    "TLS",
    "Affine",
    "Auto",
    "CheckError",
    "Descent",
    "Excitation",
    "Log",
    "LogError",
    "Model",
    "ModelError",
    "Online",
    "Plot",
    "Ridge",
    "Run",
    "Status",
    "Verdict",
    "check_emit_options",
    "check_writable",
    "compare",
    "emit_c",
    "estimator_named",
    "estimators_named",
    "excite",
    "fit",
    "from_coefficients",
    "from_scipy",
    "from_sysidentpy",
    "front",
    "holding",
    "inspect",
    "load",
    "read_log",
    "stale_c",
    "targets_named",
    "to_scipy",
    "verify_c",
    "verify_model",
    "when_compiling",
    "wiener",
    "write_predictions",
    "write_report",
]
