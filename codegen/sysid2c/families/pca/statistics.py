"""The kernels of Hotelling's T^2 and of Q, and each sensor's contribution to them.

With z the standardized variables, P the loadings and S = P'RP, T^2 = z'P S^-1 P'z and
Q = |z - PP'z|^2. S is stored as L D L' in `score_factor`: L below the diagonal, and 1 / D on it.
Here and in the other kernels, n is the number of variables, and a the number of components.
"""

from typing import Any

from sysid2c.common.arrays import NumberArray
from sysid2c.reference.flags import Q_ALARM, T2_ALARM
from sysid2c.reference.jit import inline_kernel, outlined_kernel
from sysid2c.reference.layout import KernelArrays
from sysid2c.reference.primitives import compute_dot


@inline_kernel
def get_dimensions(m: KernelArrays) -> tuple[int, int]:
    """Return n and a."""
    return int(m.fields[0]["variable_count"]), int(m.fields[0]["component_count"])


@outlined_kernel
def compute_scores(
    loadings: NumberArray, x: NumberArray, scores: NumberArray, n: int, a: int
) -> None:
    """Set `scores` to P'x."""
    for j in range(a):
        scores[j] = compute_dot(loadings[j * n :], x, n)


@outlined_kernel
def reconstruct_variables(
    loadings: NumberArray, scores: NumberArray, x: NumberArray, n: int, a: int
) -> None:
    """Set `x` to P scores."""
    for i in range(n):
        x[i] = scores[0] * loadings[i]
    for j in range(1, a):
        row, score = loadings[j * n :], scores[j]
        for i in range(n):
            x[i] += score * row[i]


@outlined_kernel
def substitute_forward(factor: NumberArray, scores: NumberArray, a: int) -> None:
    """Replace `scores` with L^-1 scores."""
    for j in range(1, a):
        for i in range(j):
            scores[j] -= factor[j * a + i] * scores[i]


@outlined_kernel
def substitute_backward(factor: NumberArray, scores: NumberArray, a: int) -> None:
    """Replace `scores` with L'^-1 D^-1 scores."""
    for j in range(a - 1, -1, -1):
        scores[j] *= factor[j * a + j]
        for i in range(j + 1, a):
            scores[j] -= factor[i * a + j] * scores[i]


@outlined_kernel
def compute_t2_q(m: KernelArrays, memory: NumberArray) -> tuple[Any, Any, Any]:
    """Return T^2, Q and |z|^2 of the regressor, by the basis in `memory`: present or initial."""
    fields, (n, a), zero = m.fields[0], get_dimensions(m), memory.dtype.type(0)
    psi, z, factor = (
        m.memory[fields["regressor"] :],
        m.memory[fields["scratch"] :],
        memory[fields["score_factor"] :],
    )
    mean, inverse_std, scores = memory[fields["mean"] :], memory[fields["inverse_std"] :], z[n:]
    for i in range(n):
        z[i] = (psi[i] - mean[i]) * inverse_std[i]
    compute_scores(memory[fields["loadings"] :], z, scores, n, a)
    squared_norm = compute_dot(z, z, n)
    q, t2 = squared_norm, zero  # the loadings are orthonormal
    for j in range(a):
        q -= scores[j] * scores[j]
    substitute_forward(factor, scores, a)
    for j in range(a):
        t2 += (scores[j] * scores[j]) * factor[j * a + j]
    return (
        replace_overflow(t2, fields["largest"]),
        zero if q < 0 else replace_overflow(q, fields["largest"]),
        squared_norm,
    )


@inline_kernel
def replace_overflow(value: Any, largest: Any) -> Any:
    """Return `value`, or `largest` if it is NaN or has a larger magnitude."""
    return value if abs(value) <= largest else largest


@inline_kernel
def get_alarm_status(m: KernelArrays, t2: Any, q: Any) -> int:
    """Return the status bits of the control limits that `t2` and `q` exceed."""
    fields = m.fields[0]
    return (T2_ALARM if t2 > fields["t2_limit"] else 0) | (Q_ALARM if q > fields["q_limit"] else 0)


@inline_kernel
def compute_alarm_index(m: KernelArrays) -> Any:
    """Return a monitor's prediction: the larger of T^2 and Q, each over its limit."""
    t2, q, _ = compute_t2_q(m, m.memory)
    return max(t2 / m.fields[0]["t2_limit"], q / m.fields[0]["q_limit"])


@outlined_kernel
def compute_contributions(m: KernelArrays, diagnostics: NumberArray) -> None:
    """Fill `diagnostics` with T^2 and Q, each input's contribution to T^2, and then to Q."""
    fields, (n, a) = m.fields[0], get_dimensions(m)
    input_count, z = (len(diagnostics) - 2) // 2, m.memory[fields["scratch"] :]
    explained, scores, t2_direction = z[n:], z[2 * n :], z[3 * n :]
    loadings, factor = m.memory[fields["loadings"] :], m.memory[fields["score_factor"] :]
    for i in range(len(diagnostics)):
        diagnostics[i] = 0
    diagnostics[0], diagnostics[1], _ = compute_t2_q(m, m.memory)
    compute_scores(loadings, z, scores, n, a)
    reconstruct_variables(loadings, scores, explained, n, a)
    substitute_forward(factor, scores, a)
    substitute_backward(factor, scores, a)
    reconstruct_variables(loadings, scores, t2_direction, n, a)
    for i in range(n):
        sensor, residual = m.indices[fields["variable_columns"] + i], z[i] - explained[i]
        if sensor < input_count:  # not a past output
            t2, q = 2 + sensor, 2 + input_count + sensor
            diagnostics[t2] = replace_overflow(
                diagnostics[t2] + z[i] * t2_direction[i], fields["largest"]
            )
            diagnostics[q] = replace_overflow(
                diagnostics[q] + residual * residual, fields["largest"]
            )
