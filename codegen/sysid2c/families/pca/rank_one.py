"""The kernels that track the whole eigendecomposition, by one rank-one update per sample.

With the scales held fixed, R' = (1 - weight) (R + weight z z'), where z is measured from the old
mean (Cheng and Wang). In the eigenvectors' basis that is diag(values) + w w', whose eigenvalues
are the roots of the secular equation  1 + sum w[i]^2 / (values[i] - x) = 0.
"""

from typing import Any

import numpy as np

from sysid2c.common.arrays import NumberArray
from sysid2c.families.pca.statistics import get_dimensions
from sysid2c.families.pca.subspace import orthonormalize_vector
from sysid2c.reference.jit import inline_kernel, outlined_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import compute_dot

MAX_SECULAR_STEPS = 40  # for one root, which typically takes four


@inline_kernel
def swap_eigenpairs(
    values: NumberArray, vectors: NumberArray, w: NumberArray, i: int, j: int, n: int
) -> None:
    """Exchange the eigenpairs `i` and `j`, with their elements of `w`."""
    values[i], values[j] = values[j], values[i]
    w[i], w[j] = w[j], w[i]
    for c in range(n):
        vectors[i * n + c], vectors[j * n + c] = vectors[j * n + c], vectors[i * n + c]


@outlined_kernel
def deflate_update(
    values: NumberArray, vectors: NumberArray, w: NumberArray, tolerance: Any, n: int
) -> int:
    """Move the eigenpairs that the update `w` changes to the front, and return their count.

    Afterwards the values of those pairs all differ.
    """
    energy = compute_dot(w, w, n)
    negligible, length = tolerance * (values[0] + energy + tolerance), np.sqrt(energy)
    count = 0
    for i in range(n):
        if not abs(w[i]) * length > negligible:
            continue
        if count and not values[count - 1] - values[i] > negligible:
            # Any rotation of the two is an eigenbasis. Take the one that zeroes w[i].
            last = count - 1
            norm = np.sqrt(w[last] * w[last] + w[i] * w[i])
            cosine, sine = w[last] / norm, w[i] / norm
            w[last] = norm
            for c in range(n):
                first, second = vectors[last * n + c], vectors[i * n + c]
                vectors[last * n + c] = cosine * first + sine * second
                vectors[i * n + c] = cosine * second - sine * first
        else:
            if count != i:
                swap_eigenpairs(values, vectors, w, count, i, n)
            count += 1
    return count


@inline_kernel
def solve_gap_fraction(level: Any, near_weight: Any, far_weight: Any) -> Any:
    """Return the x in (0, 1) at which level - near_weight / x + far_weight / (1 - x) is 0."""
    b = level + near_weight + far_weight
    square = b * b - (level + level) * (near_weight + near_weight)
    root = np.sqrt(square) if square > 0 else square - square
    return (near_weight + near_weight) / (b + root) if b > 0 else (b - root) / (level + level)


@outlined_kernel
def solve_secular(
    values: NumberArray, w: NumberArray, gaps: NumberArray, j: int, count: int, tolerance: Any
) -> Any:
    """Return root `j`, which lies just above values[j]. `gaps` gets its distance from each value.

    The root is measured from the nearer value, so that those distances keep their digits. Each step
    fits one pole to all terms below the root and one to all above, with the same sums and slopes.
    """
    number = values.dtype.type
    width = values[j - 1] - values[j] if j else compute_dot(w, w, count)
    origin, offset = j, width * number(0.5) if j else width
    for step in range(MAX_SECULAR_STEPS):
        below = above = below_slope = above_slope = number(0)
        for i in range(count):
            ratio = w[i] / (offset - (values[i] - values[origin]))
            if i < j:
                above -= w[i] * ratio
                above_slope += ratio * ratio
            else:
                below += w[i] * ratio
                below_slope += ratio * ratio
        residual = (number(1) + above) - below
        if not abs(residual) > tolerance * (number(1) + above + below):
            break
        down = offset - (values[j] - values[origin])
        level, low = residual + down * below_slope, (down * down) * below_slope
        if not j:
            offset = low / level
            continue
        up = (values[j - 1] - values[origin]) - offset
        level, high = level - up * above_slope, (up * up) * above_slope
        if not step and residual < 0:
            origin = j - 1
        if origin == j:
            offset = width * solve_gap_fraction(level, low / width, high / width)
        else:
            offset = -(width * solve_gap_fraction(-level, high / width, low / width))
    for i in range(count):
        gaps[i] = offset - (values[i] - values[origin])
    return values[origin] + offset


@outlined_kernel
def update_eigensystem(
    values: NumberArray,
    vectors: NumberArray,
    w: NumberArray,
    scratch: NumberArray,
    tolerance: Any,
    n: int,
) -> bool:
    """Add V w w' V' to the matrix. `scratch` has n (n + 1) numbers. False after a breakdown."""
    count, number = deflate_update(values, vectors, w, tolerance, n), values.dtype.type
    roots, rotation = scratch, scratch[n:]
    for j in range(count):
        roots[j] = solve_secular(values, w, rotation[j * n :], j, count, tolerance)
    # Gu and Eisenstat: for this w the roots are exact, which keeps the new vectors orthogonal.
    for i in range(count):
        square = rotation[i * n + i]
        for j in range(count):
            if j != i:
                square *= rotation[j * n + i] / (values[j] - values[i])
        if not square > 0:
            return False
        w[i] = np.sqrt(square) if w[i] > 0 else -np.sqrt(square)
    for j in range(count):
        row = rotation[j * n :]
        for i in range(count):
            row[i] = w[i] / row[i]
        inverse = number(1) / np.sqrt(compute_dot(row, row, count))
        if not inverse > 0:
            return False
        for i in range(count):
            row[i] *= inverse
        values[j] = roots[j]
    for c in range(n):
        for i in range(count):
            roots[i] = vectors[i * n + c]
        for j in range(count):
            vectors[j * n + c] = compute_dot(rotation[j * n :], roots, count)
    for j in range(1, n):  # sort again, the largest first
        i = j
        while i and values[i] > values[i - 1]:
            swap_eigenpairs(values, vectors, w, i - 1, i, n)
            i -= 1
    return True


@inline_kernel
def track_components(m: KernelArrays, deviation: NumberArray, weight: Any) -> bool:
    """Update the eigenpairs for a sample's `deviation` and `weight`. False after a breakdown."""
    fields, (n, a), memory = m.fields[0], get_dimensions(m), m.memory
    values, vectors = memory[fields["eigenvalues"] :], memory[fields["loadings"] :]
    factor, inverse_std = memory[fields["score_factor"] :], memory[fields["inverse_std"] :]
    w, root, one = m.memory[fields["scratch"] :], np.sqrt(weight), memory.dtype.type(1)
    for i in range(n):
        deviation[i] *= inverse_std[i]
    for j in range(n):
        w[j] = root * compute_dot(vectors[j * n :], deviation, n)
    if not update_eigensystem(values, vectors, w, w[n:], fields["tolerance"], n):
        return False
    for j in range(n):
        values[j] *= one - weight
    for j in range(a):
        factor[j * a + j] = one / (values[j] + fields["ridge"])
    # One vector per sample is orthonormalized, so that rounding errors cannot accumulate.
    index = int(memory[fields["reorthogonalize_index"]])
    memory[fields["reorthogonalize_index"]] = index + 1 if index + 1 < n else 0
    is_orthonormal = orthonormalize_vector(vectors, vectors[index * n :], n, index, n)
    return is_orthonormal and bool(values[0] <= fields["largest"])
