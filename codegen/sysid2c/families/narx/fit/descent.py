"""Gradient descent on the mean squared error J(h) = |A h - b|^2, whose gradient is 2 (R h - r).

Steepest descent, the line search and Newton's method take the terms in the user's units. The
other methods take them standardized.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.families.shared.fitting import DescentPath
from sysid2c.identify.batch_settings import Descent
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import Solution, compute_standardizing_basis
from sysid2c.identify.regressors import iterate_regressor_blocks
from sysid2c.model.scaling import Scaling
from sysid2c.model.terms import Term
from sysid2c.reference.jit import compile_entry

# Limits that apply if the user gives no number of iterations.
_MAX_ITERATIONS = 10_000
_MAX_EPOCHS, _MAX_ROW_VISITS = 100, 10_000_000
_MAX_PATH_LENGTH = 10_000  # a longer path is thinned
_GRADIENT_TOLERANCE = 1e-12  # relative to the first gradient
_DEFAULT_BATCH_SIZE = 32
_DESCRIPTIONS = {"line-search": "descent with exact line search", "newton": "Newton's method"}

Iterates = Iterator[tuple[int, FloatArray]]  # the number of updates so far, and h


def run_descent(
    dataset: Dataset, terms: Sequence[Term], solution: Solution, descent: Descent
) -> tuple[FloatArray, DescentPath, str]:
    """Descend from zero on the least-squares problem of `solution`.

    Return the final scaled coefficients, the path to them, and a description of the method.
    """
    scaling, output_scale = Scaling(terms, dataset.signals), dataset.signals[-1].scale
    if descent.method in ("steepest", "line-search", "newton"):
        basis = np.diag(1 / scaling.factors)  # theta = basis h
    else:
        basis = compute_standardizing_basis(solution, terms) / output_scale
    r_factor = solution.augmented_r_factor * (output_scale / np.sqrt(solution.row_count))
    a, b = r_factor[:, :-1] @ basis, r_factor[:, -1]
    with np.errstate(over="ignore", invalid="ignore"):
        gram, cross = a.T @ a, a.T @ b
    if not np.isfinite(gram).all():
        raise ModelError("In these units the terms' squares overflow. Use the estimator batch.")

    if descent.is_stochastic:
        usable = dataset.find_usable_rows(dataset.collect_lags(terms))
        blocks = iterate_regressor_blocks(dataset, terms, usable)
        rows = np.concatenate([block * output_scale for block in blocks])
        x, y = rows[:, :-1] @ basis, rows[:, -1].copy()
        iterates, step = _start_stochastic_descent(x, y, gram, descent)
    elif descent.method == "newton":
        step = _choose_step(descent, stability_limit=2.0, default=1.0)
        optimum = solution.theta * scaling.factors
        iterates = _iterate_descent(np.eye(len(terms)), optimum, step / 2, descent)
    else:
        smallest, largest = np.maximum(np.linalg.eigvalsh(gram)[[0, -1]], 1e-300)
        step = _choose_step(descent, 1 / largest, min(1 / (largest + smallest), 0.99 / largest))
        fixed_step = None if descent.method == "line-search" else step
        iterates = _iterate_descent(gram, cross, fixed_step, descent)

    updates, h_path = map(np.array, zip(*iterates, strict=True))
    with np.errstate(over="ignore", invalid="ignore"):
        cost = np.sum((h_path @ a.T - b) ** 2, axis=1)
    if not cost[-1] <= 100 * cost[0]:
        raise ModelError(
            f"With the step {step:.4g}, {descent.method} descent diverges on this log's largest "
            "rows. Use a smaller step."
        )
    theta_path = h_path @ basis.T
    description = _DESCRIPTIONS.get(descent.method, f"{descent.method} descent, step {step:.4g}")
    return theta_path[-1], DescentPath(updates, scaling.to_user(theta_path), cost), description


def _choose_step(descent: Descent, stability_limit: float, default: float) -> float:
    """Return the user's step or `default`. Raise ModelError if it reaches `stability_limit`."""
    if descent.step is not None and descent.step >= stability_limit:
        raise ModelError(
            f"With the step {descent.step:g}, {descent.method} descent diverges. "
            f"Here the step must be below {stability_limit:.4g}."
        )
    return float(descent.step or default)


def _iterate_descent(
    gram: FloatArray, cross: FloatArray, step: float | None, descent: Descent
) -> Iterates:
    """Yield the iterates of h -= 2 step (R h - r), or of an exact line search if `step` is None."""
    h, iteration_count = np.zeros(len(cross)), descent.iterations or _MAX_ITERATIONS
    stride = -(-iteration_count // _MAX_PATH_LENGTH)
    squared_tolerance = _GRADIENT_TOLERANCE**2 * (cross @ cross)
    yield 0, h
    gradient = -cross  # half the gradient of J
    for update in range(1, iteration_count + 1):
        if step:
            h = h - 2 * step * gradient
        elif curvature := gradient @ gram @ gradient:
            h = h - (gradient @ gradient) / curvature * gradient
        gradient = gram @ h - cross
        has_converged = descent.iterations is None and gradient @ gradient <= squared_tolerance
        if has_converged or update == iteration_count or not update % stride:
            yield update, h
        if has_converged:
            return


def _start_stochastic_descent(
    x: FloatArray, y: FloatArray, gram: FloatArray, descent: Descent
) -> tuple[Iterates, float]:
    """Return the iterates of descent on random batches of the rows of `x`, and the initial step.

    A step that the user gave stays constant. The default one decays to 0, so that h converges.
    """
    requested_size = descent.batch_size or _DEFAULT_BATCH_SIZE
    batch_size = min(1 if descent.method == "stochastic" else requested_size, len(y))
    energies = np.einsum("ij,ij->i", x, x)
    # An update multiplies the error of h by I - 2 step R_batch, which shrinks it in the mean
    # square if step E[R_batch^2] < R.
    mean_square = (x.T * energies) @ x / (len(y) * batch_size) + (1 - 1 / batch_size) * gram @ gram
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    whitening = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-12 * eigenvalues[-1] + 1e-300))
    limit = 1 / max(float(np.linalg.eigvalsh(whitening.T @ mean_square @ whitening)[-1]), 1e-300)
    step = _choose_step(descent, limit, min(limit, batch_size / (energies.max() or 1)) / 2)

    epoch_count = descent.iterations or max(min(_MAX_EPOCHS, _MAX_ROW_VISITS // len(y)), 1)
    batch_count = len(y) // batch_size  # a short last batch would be noisier than the limit allows
    update_count = epoch_count * batch_count
    stride = -(-update_count // _MAX_PATH_LENGTH)

    def iterate_epochs() -> Iterates:
        rng, h, gradient = np.random.default_rng(0), *np.zeros((2, len(gram)))
        yield 0, h.copy()
        for completed in range(0, update_count, batch_count):
            updates = completed + 1 + np.arange(batch_count)
            decay = np.ones(batch_count) if descent.step else 1 - (updates - 1) / update_count
            is_recorded = (updates % stride == 0) | (updates == update_count)
            recorded = np.empty((np.count_nonzero(is_recorded), len(h)))
            batches = rng.permutation(len(y))[: batch_count * batch_size].reshape(-1, batch_size)
            _run_epoch(x, y, batches, step * decay, is_recorded, (h, gradient, recorded))
            yield from zip(updates[is_recorded].tolist(), recorded, strict=True)

    return iterate_epochs(), step


@compile_entry
def _run_epoch(
    x: FloatArray,
    y: FloatArray,
    batches: NDArray[np.int64],
    steps: FloatArray,
    is_recorded: NDArray[np.bool_],
    outputs: tuple[FloatArray, FloatArray, FloatArray],
) -> None:
    """Update h once for each row of `batches`, which lists rows of `x`.

    `outputs` holds h, a zeroed buffer for the gradient, and a row for each recorded iterate.
    """
    h, gradient, recorded = outputs
    record_index = 0
    for batch in range(len(batches)):
        for row in batches[batch]:
            error = -y[row]
            for i in range(len(h)):
                error += x[row, i] * h[i]
            for i in range(len(h)):
                gradient[i] += error * x[row, i]
        for i in range(len(h)):
            h[i] -= 2 * steps[batch] * gradient[i] / batches.shape[1]
            gradient[i] = 0.0
            if is_recorded[batch]:
                recorded[record_index, i] = h[i]
        record_index += is_recorded[batch]
