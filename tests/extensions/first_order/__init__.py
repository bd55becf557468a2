"""A minimal model family: y[k] = pole y[k-1] + gain u[k - delay] + offset."""

from dataclasses import dataclass
from pathlib import Path

from sysid2c.c_code.context import FamilyContext
from sysid2c.common.checks import check_count
from sysid2c.families.shared.fitting import FittedRegression
from sysid2c.families.shared.pipeline import run_fit_pipeline
from sysid2c.families.shared.planning import build_submodel
from sysid2c.identify.least_squares import fit_least_squares
from sysid2c.identify.options import FitOptions
from sysid2c.model.channels import build_channels
from sysid2c.model.fields import declare_index
from sysid2c.model.plan import Plan
from sysid2c.model.scaling import Scaling
from sysid2c.model.spec import ModelSpec, OutputSpec, Parameter
from sysid2c.model.terms import CONSTANT, Factor
from sysid2c.reference.driver import Kernels, build_common_step
from sysid2c.reference.jit import inline_kernel


class FirstOrderOutput(OutputSpec, frozen=True, kw_only=True):
    pole: float
    gain: float
    offset: float
    delay: int

    @property
    def parameters(self):
        return [Parameter(name, getattr(self, name)) for name in ("pole", "gain", "offset")]


class FirstOrderSpec(ModelSpec, frozen=True, kw_only=True, tag="first-order"):
    outputs: tuple[FirstOrderOutput, ...]

    @property
    def history(self):
        return max(self.output.delay, 1)

    @property
    def used_signals(self):
        return frozenset([self.inputs[0].name, self.output.signal.name])

    def format_equation(self):
        y, u, o = self.output.signal.name, self.inputs[0].name, self.output
        return [f"{y}[k] = {o.pole:g} {y}[k-1] + {o.gain:g} {u}[k-{o.delay}] + {o.offset:g}"]


@dataclass(frozen=True, kw_only=True)
class FirstOrderOptions(FitOptions):
    delay: int = 1

    def __post_init__(self):
        super().__post_init__()
        check_count("delay", self.delay, 0, 100)


SPEC_TYPES = {"first-order": FirstOrderSpec}
OPTIONS_TYPES = {"first-order": FirstOrderOptions}


def list_terms(signals, delay):
    """Return what the pole, the gain and the offset multiply, about each signal's offset."""
    u, y = signals[0], signals[-1]
    return [
        (Factor(y.name, 1, offset=y.offset),),
        (Factor(u.name, delay, offset=u.offset),),
        CONSTANT,
    ]


def estimate_model(problem, options):
    dataset = problem.dataset
    terms = list_terms(dataset.signals, options.delay)
    solution = fit_least_squares(dataset, terms)
    pole, gain, offset = Scaling(terms, dataset.signals).to_user(solution.theta).tolist()
    output = FirstOrderOutput(
        signal=dataset.signals[-1], pole=pole, gain=gain, offset=offset, delay=options.delay
    )
    spec = FirstOrderSpec(
        precision=options.precision, inputs=dataset.signals[:-1], outputs=(output,)
    )
    return FittedRegression(spec, dataset, terms, solution)


def fit_model(problem, options):
    return run_fit_pipeline(estimate_model, problem, options)


def build_plan(spec):
    terms = list_terms(spec.signals, spec.output.delay)
    u, y = build_channels(spec, terms)
    fields = [
        declare_index("output_index", y.history_index, "where y[k-1] is in the history"),
        declare_index("input_index", spec.output.delay, "where the delayed input is"),
    ]
    coefficients = [parameter.value for parameter in spec.output.parameters]
    scaling = Scaling(terms, spec.signals)
    submodel = build_submodel(
        spec, [u, y], coefficients, scaling, None, fields=fields, offset_index=2
    )
    return Plan(spec, (submodel,))


@inline_kernel
def predict_output(m, arithmetic):
    fields = m.fields[0]
    history, psi = m.memory[fields["history"] :], m.memory[fields["regressor"] :]
    psi[0] = history[fields["output_index"]]
    psi[1] = history[fields["input_index"]]
    psi[2] = 1
    return arithmetic.compute_prediction(m)


def get_kernels(plan):
    return Kernels(build_common_step(plan, predict_output))


def build_context(c):
    return FamilyContext(template=Path(__file__).with_name("model.c.j2"))
