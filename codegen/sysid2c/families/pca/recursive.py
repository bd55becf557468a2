"""The kernels of recursive PCA and PCR: the running moments, and the regression.

The regression needs its correlations and its covariances with y from the same samples. So once a
sample arrives without its label, the labelled samples get moments of their own.
"""

from typing import Any

from sysid2c.common.arrays import NumberArray
from sysid2c.families.pca.statistics import (
    compute_scores,
    get_dimensions,
    reconstruct_variables,
    substitute_backward,
    substitute_forward,
)
from sysid2c.families.pca.subspace import factorize_ldl, multiply_correlation
from sysid2c.reference.jit import inline_kernel, outlined_kernel, wrapper_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import compute_dot, copy_values


@outlined_kernel
def update_moments(
    mean: NumberArray, covariance: NumberArray, deviation: NumberArray, weight: Any, count: int
) -> None:
    """Add the sample in `deviation` with `weight`, and subtract the old mean from it in place."""
    retention, row = mean.dtype.type(1) - weight, covariance
    for i in range(count):
        deviation[i] -= mean[i]
        step = weight * deviation[i]
        mean[i] += step
        row_weight = retention * step
        for j in range(i + 1):
            row[j] = retention * row[j] + row_weight * deviation[j]
        row = row[i + 1 :]


@inline_kernel
def decay_weight(weight: Any, min_weight: Any, one: Any) -> Any:
    """Step `weight` from 1 / k to 1 / (k + 1), down to `min_weight`. No counter can overflow."""
    smaller = weight / (one + weight)
    return smaller if smaller > min_weight else min_weight


@inline_kernel
def load_sample(m: KernelArrays, sample: NumberArray, y: Any) -> None:
    """Fill `sample` with the variables, then `y`."""
    n = get_dimensions(m)[0]
    copy_values(sample, m.memory[m.fields[0]["regressor"] :], n)
    sample[n] = y


@outlined_kernel
def update_regression(
    m: KernelArrays, mean: NumberArray, covariance: NumberArray, factor: NumberArray
) -> bool:
    """Set theta to P S^-1 P' r, from the given moments. Return False after an overflow."""
    fields, (n, a) = m.fields[0], get_dimensions(m)
    theta = m.memory[fields["theta"] :]
    loadings, inverse_std = m.memory[fields["loadings"] :], m.memory[fields["inverse_std"] :]
    r, output_covariance = m.memory[fields["scratch"] :], covariance[n * (n + 1) // 2 :]
    scores = r[n:]
    for i in range(n):
        r[i] = output_covariance[i] * inverse_std[i]
    compute_scores(loadings, r, scores, n, a)
    substitute_forward(factor, scores, a)
    substitute_backward(factor, scores, a)
    reconstruct_variables(loadings, scores, r, n, a)
    for i in range(n):
        theta[i] = r[i] * inverse_std[i]
    theta[n] = mean[n] - compute_dot(theta, mean, n)
    return bool(abs(theta[n]) <= fields["largest"])


@outlined_kernel
def split_label_moments(m: KernelArrays) -> None:
    """Give the labelled samples their own copy of the moments, unless they have one."""
    fields, memory, count = m.fields[0], m.memory, get_dimensions(m)[0] + 1
    if not memory[fields["has_label_moments"]]:
        memory[fields["has_label_moments"]] = 1
        memory[fields["label_weight"]] = memory[fields["sample_weight"]]
        copy_values(memory[fields["label_mean"] :], memory[fields["mean"] :], count)
        cell_count = count * (count + 1) // 2
        copy_values(
            memory[fields["label_covariance"] :], memory[fields["covariance"] :], cell_count
        )


@outlined_kernel
def update_from_label(m: KernelArrays, y: Any) -> bool:
    """Update the labelled samples' moments and theta from `y`. Return False after an overflow."""
    fields, (n, a), memory = m.fields[0], get_dimensions(m), m.memory
    mean, covariance = memory[fields["label_mean"] :], memory[fields["label_covariance"] :]
    loadings, inverse_std = memory[fields["loadings"] :], memory[fields["inverse_std"] :]
    weight, one = memory[fields["label_weight"]], memory.dtype.type(1)
    sample = m.memory[fields["deviation"] :]
    load_sample(m, sample, y)
    update_moments(mean, covariance, sample, weight, n + 1)
    memory[fields["label_weight"]] = decay_weight(weight, fields["min_label_weight"], one)

    image = m.memory[fields["scratch"] :]
    factor = image[2 * n :]
    for j in range(a):
        multiply_correlation(
            covariance, inverse_std, loadings[j * n :], image, image[n:], fields["ridge"], n
        )
        for i in range(j + 1):
            factor[j * a + i] = compute_dot(loadings[i * n :], image, n)
    factorize_ldl(factor, fields["ridge"], a)
    return update_regression(m, mean, covariance, factor)


@wrapper_kernel
def update_estimate(m: KernelArrays, track_components: Any, y: Any, has_label: bool) -> bool:
    """Update the moments, the components and, with a label, theta. False after a breakdown."""
    fields, memory = m.fields[0], m.memory
    if fields["has_output"] and not has_label:
        split_label_moments(m)
    is_joint = has_label and not memory[fields["has_label_moments"]]
    mean, covariance = memory[fields["mean"] :], memory[fields["covariance"] :]
    deviation, weight = m.memory[fields["deviation"] :], memory[fields["sample_weight"]]
    load_sample(m, deviation, y)
    update_moments(mean, covariance, deviation, weight, get_dimensions(m)[0] + is_joint)
    memory[fields["sample_weight"]] = decay_weight(
        weight, fields["min_sample_weight"], memory.dtype.type(1)
    )
    if not track_components(m, deviation, weight):
        return False
    if is_joint:
        return update_regression(m, mean, covariance, memory[fields["score_factor"] :])
    return not has_label or update_from_label(m, y)
