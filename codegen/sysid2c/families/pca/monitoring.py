"""The process-monitoring results of a model with principal components."""

import numpy as np

from sysid2c.common.arrays import FloatArray, NumberArray
from sysid2c.families.pca.spec import ComponentSpec
from sysid2c.model.monitoring import Basis, Diagnosis
from sysid2c.model.plan import Plan
from sysid2c.reference.runner import Runner


def build_diagnosis(plan: Plan, diagnostics: NumberArray) -> Diagnosis:
    """Split `diagnostics`, a result of `Runner.monitor` or a row of those for each sample."""
    values, fields = diagnostics.astype(np.float64).T, plan.submodels[0].fields
    t2_parts, q_parts = (contributions.T for contributions in np.split(values[2:], 2))
    t2_limit, q_limit = (
        float(np.asarray(fields[name].initial)) for name in ("t2_limit", "q_limit")
    )
    return Diagnosis(values[0], values[1], t2_parts, q_parts, t2_limit, q_limit)


def build_basis(runner: Runner) -> Basis:
    """Return the current principal components of `runner`, in the user's units."""
    spec = runner.plan.spec
    assert isinstance(spec, ComponentSpec)
    pca, variable_count = spec.output.pca, spec.output.pca.variable_count

    def read_field(name: str) -> FloatArray:
        return runner.read_field(name).astype(np.float64)

    scales = np.array([spec.signals[column].scale for column in spec.variable_columns])
    inverse_std, loadings = (
        read_field("inverse_std"),
        read_field("loadings").reshape(-1, variable_count),
    )
    correlations, eigenvalues = None, np.array(pca.eigenvalues[: pca.components])
    if spec.output.adaptation:
        lower_triangle = np.zeros((variable_count, variable_count))
        lower_triangle[np.tril_indices(variable_count)] = read_field("covariance")[
            : variable_count * (variable_count + 1) // 2
        ]
        correlations = (lower_triangle + np.tril(lower_triangle, -1).T) * np.outer(
            inverse_std, inverse_std
        )
        variances = np.einsum("ij,jk,ik->i", loadings, correlations, loadings)
        eigenvalues = read_field("eigenvalues") if pca.is_rank_one else variances
    means = read_field("mean")[:variable_count] * scales
    return Basis(means, scales / inverse_std, correlations, loadings, eigenvalues)
