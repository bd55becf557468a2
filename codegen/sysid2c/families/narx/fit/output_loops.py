"""Bounds for outputs that feed one another: each may be stable alone while their loop is not."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from sysid2c.families.narx.spec import NarxOutput
from sysid2c.model.terms import Factor

_MAX_STATE_COUNT = 512  # a larger loop is bounded without computing its poles, which takes too long


def bound_unstable_loops(outputs: Sequence[NarxOutput], row_count: int) -> tuple[NarxOutput, ...]:
    """Bound the free run of every output on a loop that can diverge, well outside its range.

    A pole that a log of `row_count` rows cannot tell from 1 counts as an integrator, and as stable.
    """
    names = [output.signal.name for output in outputs]
    is_reachable = np.array(
        [[any(f.signal == name for f in output.factors) for name in names] for output in outputs]
    )
    is_reachable |= np.eye(len(names), dtype=bool)
    for _ in names:  # the transitive closure
        is_reachable = is_reachable @ is_reachable
    loops = {tuple(np.flatnonzero(row).tolist()) for row in is_reachable & is_reachable.T}
    max_radius = 1 + min(3 / row_count, 0.01)
    bounded = list(outputs)
    for loop in loops:
        if len(loop) > 1 and _compute_loop_radius([outputs[i] for i in loop]) > max_radius:
            for index in loop:
                signal = outputs[index].signal
                margin = 2 * (signal.high - signal.low) or signal.scale
                bounds = outputs[index].bounds or (signal.low - margin, signal.high + margin)
                bounded[index] = replace(outputs[index], bounds=bounds)
    return tuple(bounded)


def _compute_loop_radius(loop: Sequence[NarxOutput]) -> float:
    """Return the magnitude of the largest pole of `loop`, or infinity if it is not linear."""
    indices = {output.signal.name: index for index, output in enumerate(loop)}
    max_lag = max(f.max_lag for output in loop for f in output.factors if f.signal in indices)
    state_count = len(loop) * max_lag
    if state_count > _MAX_STATE_COUNT:
        return np.inf
    companion = np.eye(state_count, k=-len(loop))
    for row, output in enumerate(loop):
        for term in output.terms:
            for factor in (factor for factor in term.factors if factor.signal in indices):
                if term.factors != (Factor(factor.signal, factor.lag, offset=factor.offset),):
                    return np.inf
                column = (factor.lag - 1) * len(loop) + indices[factor.signal]
                companion[row, column] += term.coefficient
    return float(np.abs(np.linalg.eigvals(companion)).max())
