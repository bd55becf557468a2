"""Rounding a model's coefficients to fixed point, and measuring the accuracy that this costs."""

from msgspec.structs import replace

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.families import build_plan, build_runner
from sysid2c.families.narx.spec import NarxSpec
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import Solution
from sysid2c.identify.scoring import compute_score
from sysid2c.model.scaling import Scaling

_MAX_ERROR_RATIO = 2  # times the RMSE in float64
_NEGLIGIBLE_ERROR = 1e-6  # of the output's standard deviation: below the resolution of float32
_MAX_CORRECTION = 64  # in least significant bits, from a coefficient's nearest value


def quantize_coefficients(spec: NarxSpec, solution: Solution) -> NarxSpec:
    """Round the coefficients from last to first, each compensating for those already rounded.

    This is Babai's nearest-plane algorithm. Rounding each coefficient independently would change
    the gain of a slow plant, whose terms nearly cancel.
    """
    scaling = build_plan(spec).submodels[0].scaling
    resolutions = scaling.factors / _build_float_scaling(spec).factors
    r_factor, exact = solution.r_factor * resolutions, solution.theta / resolutions
    rounded = exact.copy()
    for i in reversed(range(len(rounded))):
        residual = r_factor[i, i + 1 :] @ (exact - rounded)[i + 1 :]
        is_correctable = abs(residual) < _MAX_CORRECTION * abs(r_factor[i, i])
        rounded[i] = round(exact[i] + (residual / r_factor[i, i] if is_correctable else 0))
    return _replace_coefficients(spec, scaling.to_user(rounded))


def add_quantization_scores(spec: NarxSpec, dataset: Dataset, solution: Solution) -> NarxSpec:
    """Add the scores of the fixed-point model `spec` and of its unrounded float64 counterpart.

    Raise ModelError if quantization more than doubles the free-run or the one-step RMSE.
    """
    exact = _replace_coefficients(spec, _build_float_scaling(spec).to_user(solution.theta))
    mean = dataset.compute_output_mean()
    float_score, fixed_score = (
        compute_score(build_runner(scored), dataset, 0, mean)
        for scored in (replace(exact, precision="float64"), spec)
    )
    if float_score and fixed_score:
        for label, float_rmse, fixed_rmse in (
            ("free-run", float_score.free_run_rmse, fixed_score.free_run_rmse),
            ("one-step", float_score.one_step_rmse, fixed_score.one_step_rmse),
        ):
            floor = _NEGLIGIBLE_ERROR * float_score.mean_rmse
            if fixed_rmse > max(_MAX_ERROR_RATIO * float_rmse, floor):
                wider = "q31 or float32" if spec.precision == "q15" else "float32 or float64"
                raise ModelError(
                    f"In {spec.precision} the {label} RMSE would be {fixed_rmse:.3g}, more than "
                    f"twice the {float_rmse:.3g} of float64. Use {wider}, or fewer terms."
                )
    return spec.with_output(fitted=fixed_score, unquantized=float_score)


def _build_float_scaling(spec: NarxSpec) -> Scaling:
    return Scaling([term.factors for term in spec.output.terms], spec.term_signals)


def _replace_coefficients(spec: NarxSpec, coefficients: FloatArray) -> NarxSpec:
    pairs = zip(spec.output.terms, coefficients.tolist(), strict=True)
    return spec.with_output(terms=tuple(replace(term, coefficient=value) for term, value in pairs))
