"""The interface between a model family and the stages."""

from collections.abc import Mapping
from typing import Any, Protocol

from sysid2c.c_code.context import FamilyContext
from sysid2c.c_code.writer import SubmodelWriter
from sysid2c.common.arrays import NumberArray
from sysid2c.model.description import Description
from sysid2c.model.monitoring import Basis, Diagnosis
from sysid2c.model.plan import Plan
from sysid2c.model.spec import ModelSpec
from sysid2c.reference.driver import Kernels
from sysid2c.reference.runner import Runner
from sysid2c.reference.test_vectors import SignalGenerator
lazy from sysid2c.estimators.options import Recursive
lazy from sysid2c.families.shared.comparison import EstimatorTrials
lazy from sysid2c.families.shared.fitting import FitResult
lazy from sysid2c.identify.options import FitOptions
lazy from sysid2c.identify.problem import FitData


class ModelFamily(Protocol):
    """A package whose `__init__.py` has these names. docs/development.md shows an example."""

    # Specification and reference

    SPEC_TYPES: Mapping[str, type[ModelSpec]]  # by their tags, which are its keys in FAMILIES

    def build_plan(self, spec: Any) -> Plan:
        """Return the plan of `spec`, usually through `shared.planning.build_submodel`."""

    def get_kernels(self, plan: Plan) -> Kernels:
        """Return the reference's kernels, usually through `driver.build_common_step`."""

    # Identification

    # The class of the keywords of `sysid2c.fit`, for each `model=` that the family fits.
    OPTIONS_TYPES: Mapping[str, type[FitOptions]]

    def fit_model(self, problem: Any, options: Any) -> FitResult:
        """Fit `problem`, usually through `shared.pipeline.run_fit_pipeline`.

        It may be called again on the same problem, with another `adapt` or `validate`.
        """

    def build_problem(self, data: FitData, options: Any) -> tuple[Any, FitOptions]:
        """Return what `fit_model` takes: the problem of `data`, and the options that apply to it.

        Optional. The default is `identify.problem.build_single_output_problem`, with `options`.
        """

    def compare_estimators(self, problem: Any, options: Any) -> EstimatorTrials:
        """Replay every estimator, usually through `shared.comparison.compare_single_output`.

        Optional. Without it, `sysid2c.compare` raises ModelError.
        """

    def propose_cheaper_estimator(self, spec: Any) -> Recursive | None:
        """Return an estimator to try if the default one takes `spec` over a budget. Optional."""

    # Monitoring, for a family whose plan has Call.MONITOR

    def build_diagnosis(self, plan: Plan, diagnostics: NumberArray) -> Diagnosis:
        """Convert `diagnostics`, one result of `Runner.monitor` or a row for each sample."""

    def build_basis(self, runner: Runner) -> Basis:
        """Return the current principal components of `runner`, in the user's units."""

    # Code generation

    def build_context(self, c: SubmodelWriter) -> FamilyContext:
        """Return the template of the per-sample C of `c.submodel`, and its values."""

    # Verification

    SIGNAL_GENERATOR_TYPE: type[SignalGenerator]  # optional: adds to the default test vectors

    # Description

    def describe_model(self, spec: Any) -> Description:
        """Optional. Return what the summary and the report show beyond the default description."""
