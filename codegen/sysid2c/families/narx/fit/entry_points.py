"""The identification functions of the ModelFamily protocol, for NARX and FIR models."""

from sysid2c.estimators.lms import NLMS
from sysid2c.estimators.options import Recursive
from sysid2c.estimators.rls import RLS
from sysid2c.families.narx.fit.multi_output import fit_multiple_outputs
from sysid2c.families.narx.fit.single_output import fit_single_output
from sysid2c.families.narx.fit.submodels import MultiOutputProblem, build_multi_output_problem
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.problem import NarxProblem, build_narx_problem, check_signal_names
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.families.shared.adaptation_modes import GAIN, OFFSET
from sysid2c.families.shared.auto_tuning import has_input_driven_feedback
from sysid2c.families.shared.fitting import FitResult
from sysid2c.identify.problem import FitData, select_signals
from sysid2c.model.formats import FORMATS
from sysid2c.model.terms import CONSTANT


def build_problem(
    data: FitData, options: NarxOptions
) -> tuple[NarxProblem | MultiOutputProblem, NarxOptions]:
    """Select the inputs and build the problem of the outputs of `data`."""
    if len(data.outputs) > 1:
        return build_multi_output_problem(data, options), options
    problem = build_narx_problem(data.logs, *select_signals(data, options), options)
    check_signal_names(options, data.logs[0], problem)
    return problem, options


def fit_model(problem: NarxProblem | MultiOutputProblem, options: NarxOptions) -> FitResult:
    """Fit a NARX or FIR model to `problem`."""
    if isinstance(problem, MultiOutputProblem):
        return FitResult(fit_multiple_outputs(problem, options))
    return fit_single_output(problem, options)


def propose_cheaper_estimator(spec: NarxSpec) -> Recursive | None:
    """Return an estimator that needs less memory and time than full RLS, if one suits `spec`."""
    if len(spec.outputs) > 1 or spec.output.noise or FORMATS[spec.precision].is_fixed:
        return None
    if not has_input_driven_feedback(spec):
        return NLMS()
    has_offset = any(term.factors == CONSTANT for term in spec.output.terms)
    return RLS(only=f"{GAIN},{OFFSET}" if has_offset else GAIN)
