"""The plan of a model with principal components: its basis, moments and fault gate as fields."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sysid2c.estimators.shared import declare_setting
from sysid2c.families.narx.plan import TermStructure, check_floating_point, plan_terms
from sysid2c.families.pca.spec import ComponentSpec, FaultGate, Pca, PcaRule
from sysid2c.model.calls import Call
from sysid2c.model.fields import Field, Role, declare_index, declare_workspace
from sysid2c.model.formats import round_to_precision
from sysid2c.model.plan import Plan

# Added to each eigenvalue, which keeps the components distinct where the sensors span too few.
_RIDGE = {"float32": 2.0**-16, "float64": 2.0**-40}
_MIN_SAMPLE_WEIGHT = {"float32": 2.0**-18, "float64": 2.0**-44}  # a smaller one is rounded away


def build_plan(spec: ComponentSpec) -> Plan[TermStructure]:
    """Return the plan of `spec`. Raise ModelError if its precision cannot hold it."""
    check_floating_point(spec)
    pca, adaptation = spec.output.pca, spec.output.adaptation
    fields = _declare_monitor_fields(spec)
    if adaptation:
        fields += _declare_recursive_fields(spec, adaptation.rule)
        fields += _declare_gate_fields(adaptation.rule.gate, spec.precision)
    submodel = plan_terms(spec, lambda _: fields, has_own_estimator=True)
    calls = {Call.MONITOR, Call.UPDATE_INPUTS} if adaptation else {Call.MONITOR}
    if adaptation and spec.has_output and not submodel.output.max_lag:
        calls.add(Call.LEARN_LATE)
    return Plan(spec, (submodel,), extra_calls=frozenset(calls), label_delay=pca.label_delay)


def _declare_numbers(
    name: str, role: Role, values: ArrayLike | None, description: str, precision: str
) -> Field:
    """Return a field of rounded `values`, which is unused if they are None."""
    rounded = None if values is None else round_to_precision(values, precision)
    initial = rounded.ravel() if rounded is not None and rounded.ndim else rounded
    return Field(name, role, "number", initial, description)


def _add_ridge(pca: Pca, precision: str) -> Any:
    """Return the variance of each component, with the ridge."""
    return np.add(pca.eigenvalues[: pca.components], _RIDGE[precision])


def _declare_monitor_fields(spec: ComponentSpec) -> list[Field]:
    """Declare what T^2 and Q are computed from. The basis is constant in a frozen model."""
    pca, precision, adapts = spec.output.pca, spec.precision, spec.output.adaptation is not None
    role: Role = "estimator_state" if adapts else "constant"
    n = pca.variable_count
    numbers: list[tuple[str, Role, ArrayLike, str]] = [
        ("mean", role, pca.moments.mean, "the mean of each variable"),
        ("inverse_std", role, np.reciprocal(pca.std), "1 / the standard deviation of each"),
        (
            "loadings",
            role,
            pca.loadings if adapts else pca.loadings[: pca.components],
            "the components, one after another",
        ),
        (
            "score_factor",
            role,
            np.diag(1 / _add_ridge(pca, precision)),
            "the scores' covariance L D L': L below the diagonal, and 1 / D on it",
        ),
        ("t2_limit", "constant", pca.t2_limit, "the control limit of T^2"),
        ("q_limit", "constant", pca.q_limit, "the control limit of Q"),
        ("ridge", "constant", _RIDGE[precision], "added to each eigenvalue of the correlations"),
    ]
    return [
        *(_declare_numbers(*entry, precision) for entry in numbers),
        Field("status", "derived_state", "uint16_t", 0, "the status bits of the last sample"),
        declare_index("variable_count", n, "the number of variables"),
        declare_index("component_count", pca.components, "the number of components"),
        declare_index("has_output", spec.has_output, "whether the model has a regression"),
        declare_index("variable_columns", spec.variable_columns, "the signal of each variable"),
        declare_workspace("scratch", n * (n + 4), "vectors and a matrix of the variables' size"),
    ]


def _declare_recursive_fields(spec: ComponentSpec, rule: PcaRule) -> list[Field]:
    """Declare the running moments, and the state of the method that tracks the components."""
    pca, precision, is_rank_one = spec.output.pca, spec.precision, spec.output.pca.is_rank_one
    min_weight = max(1 - rule.forgetting, _MIN_SAMPLE_WEIGHT[precision])
    min_label_weight = max(1 - rule.label_forgetting, _MIN_SAMPLE_WEIGHT[precision])
    labels = (pca.label_moments or pca.moments) if spec.has_output else None
    images = () if is_rank_one else _add_ridge(pca, precision)[:, None] * pca.loadings

    def declare_state(name: str, values: ArrayLike | None, description: str) -> Field:
        return _declare_numbers(name, "estimator_state", values, description, precision)

    constants: list[tuple[str, ArrayLike, str]] = [
        ("min_sample_weight", min_weight, "1 - the forgetting factor"),
        ("min_label_weight", min_label_weight, "1 - the labels' forgetting factor"),
        ("tolerance", 4 * np.finfo(precision).eps, "the relative rounding error that is ignored"),
        (
            "min_std",
            () if is_rank_one else np.multiply(pca.std, rule.min_std),
            "the lower limit on each standard deviation, for a stuck sensor",
        ),
    ]
    return [
        *(_declare_numbers(name, "constant", v, text, precision) for name, v, text in constants),
        declare_state(
            "sample_weight",
            max(1 / (pca.moments.rows + 1), min_weight),
            "the weight of the next sample",
        ),
        declare_state("covariance", pca.moments.covariance, "the lower triangle, row by row"),
        declare_state("images", images, "the correlation matrix times each loading"),
        declare_state(
            "eigenvalues",
            pca.eigenvalues if is_rank_one else (),
            "of the correlation matrix, the largest first",
        ),
        Field(
            "reorthogonalize_index",
            "estimator_state",
            "uint8_t",
            0 if is_rank_one else None,
            "the loading that is orthonormalized next",
        ),
        Field(
            "has_label_moments",
            "estimator_state",
            "uint8_t",
            int(pca.label_moments is not None) if labels else None,
            "whether the labelled samples have their own moments",
        ),
        declare_state(
            "label_weight",
            max(1 / (labels.rows + 1), min_label_weight) if labels else None,
            "the weight of the next label",
        ),
        declare_state("label_mean", labels.mean if labels else (), "of the labelled samples"),
        declare_state(
            "label_covariance", labels.covariance if labels else (), "of the labelled samples"
        ),
        declare_workspace("deviation", pca.variable_count + 1, "a sample minus the previous mean"),
    ]


def _declare_gate_fields(gate: FaultGate | None, precision: str) -> list[Field]:
    fitted_t2, fitted_q = gate.fitted if gate and gate.fitted else (None, None)
    thresholds = [
        ("t2_gate", gate.t2 if gate else None, "a sample with a larger T^2 counts as a fault"),
        ("q_gate", gate.q if gate else None, "a sample with a larger Q counts as a fault"),
        ("fitted_t2_gate", fitted_t2, "the same limit on T^2, under the fitted components"),
        ("fitted_q_gate", fitted_q, "the same limit on Q, under the fitted components"),
    ]
    counts = [
        ("fault_limit", "the fault count at which a fault is accepted as a change"),
        ("fault_increment", "added to the fault count by a sample that breaks the correlations"),
        ("setpoint_increment", "added by one that is far off, but keeps the correlations"),
    ]
    return [
        *(declare_setting(*threshold, precision) for threshold in thresholds),
        *(
            declare_index(name, getattr(gate, name) if gate else None, text)
            for name, text in counts
        ),
        Field(
            "fault_counter",
            "signal_state",
            "uint16_t",
            0 if gate else None,
            "rises while samples are beyond the gate",
        ),
    ]
