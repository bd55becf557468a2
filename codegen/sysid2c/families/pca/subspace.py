"""The kernels that track the leading components, by one step of subspace iteration per sample.

    P = orthonormalize(images),   images = (R + ridge I) P,   S = P' images

R is exact, so an error in P decays, and S always belongs to this P and this R.
"""

from typing import Any

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.families.pca.statistics import get_dimensions
from sysid2c.reference.jit import inline_kernel, outlined_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import compute_dot, copy_values


@outlined_kernel
def multiply_correlation(
    covariance: NumberArray,
    inverse_std: NumberArray,
    p: NumberArray,
    image: NumberArray,
    v: NumberArray,
    ridge: Any,
    n: int,
) -> None:
    """Set `image` to (R + ridge I) p, where R is the standardized `covariance`. `v` is scratch."""
    for i in range(n):
        v[i] = p[i] * inverse_std[i]
    row = covariance
    for i in range(n):
        total = row[i] * v[i]
        for j in range(i):
            total += row[j] * v[j]
            image[j] += row[j] * v[i]
        image[i] = total
        row = row[i + 1 :]
    for i in range(n):
        image[i] = image[i] * inverse_std[i] + ridge * p[i]


@outlined_kernel
def factorize_ldl(factor: NumberArray, ridge: Any, a: int) -> None:
    """Replace the lower triangle of S in `factor` with L, and its diagonal with 1 / D."""
    for r in range(a):
        row = factor[r * a :]
        for c in range(r):
            for i in range(c):
                row[c] -= row[i] * factor[c * a + i]
        pivot = row[r]
        for c in range(r):
            entry = row[c] * factor[c * a + c]
            pivot -= entry * row[c]
            row[c] = entry
        row[r] = factor.dtype.type(1) / (pivot if pivot > ridge else ridge)


@outlined_kernel
def orthonormalize_vector(
    loadings: NumberArray, p: NumberArray, count: int, skip: int, n: int
) -> bool:
    """Orthonormalize `p` against the first `count` loadings but `skip`. False if it vanishes."""
    for _ in range(2):  # where most of p cancels, a second pass removes the rounding error
        removed = p.dtype.type(0)
        for j in range(count):
            if j != skip:
                row = loadings[j * n :]
                overlap = compute_dot(row, p, n)
                for i in range(n):
                    p[i] -= overlap * row[i]
                removed += overlap * overlap
        remaining = compute_dot(p, p, n)
        if remaining >= removed:
            break
    if not remaining > 0:
        return False
    inverse = p.dtype.type(1) / np.sqrt(remaining)
    for i in range(n):
        p[i] *= inverse
    return True


@inline_kernel
def track_components(m: KernelArrays, deviation: NumberArray, weight: Any) -> bool:
    """Update the basis to the moments, which already hold the sample. False after a breakdown."""
    fields, (n, a), memory = m.fields[0], get_dimensions(m), m.memory
    covariance, inverse_std = memory[fields["covariance"] :], memory[fields["inverse_std"] :]
    loadings, images = memory[fields["loadings"] :], memory[fields["images"] :]
    factor, min_std = memory[fields["score_factor"] :], m.memory[fields["min_std"] :]
    for i in range(n):
        std = np.sqrt(covariance[i * (i + 3) // 2])
        inverse_std[i] = memory.dtype.type(1) / (std if std > min_std[i] else min_std[i])
    for j in range(a):
        p, image = loadings[j * n :], images[j * n :]
        copy_values(p, image, n)
        if not orthonormalize_vector(loadings, p, j, j, n):
            return False
        multiply_correlation(
            covariance, inverse_std, p, image, m.memory[fields["scratch"] :], fields["ridge"], n
        )
        for i in range(j + 1):
            factor[j * a + i] = compute_dot(loadings[i * n :], image, n)
    factorize_ldl(factor, fields["ridge"], a)
    return True
