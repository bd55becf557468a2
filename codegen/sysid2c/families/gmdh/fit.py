"""Fitting a GMDH network: a search for its nodes, which are then refitted on all rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

from sysid2c.common.arrays import BoolArray, FloatArray
from sysid2c.common.errors import ModelError
from sysid2c.families.gmdh.options import GmdhOptions
from sysid2c.families.gmdh.search import CLAMP_MARGIN, RIDGE_PENALTY, search_network
from sysid2c.families.gmdh.spec import GmdhOutput, GmdhSpec, Node, build_node_signal
from sysid2c.families.narx.dataset import NarxDataset
from sysid2c.families.narx.fit.assembly import FittedNarx
from sysid2c.families.narx.fit.estimation import estimate_coefficients
from sysid2c.families.narx.problem import NarxProblem, check_signal_names, extend_problem
from sysid2c.families.shared.fitting import FitResult, describe_baseline_failure
from sysid2c.families.shared.pipeline import run_fit_pipeline
from sysid2c.identify.dataset import Dataset
from sysid2c.identify.least_squares import Solution, fit_least_squares, solve_with_penalty
from sysid2c.identify.problem import FitData, build_lagged_variables, build_single_output_problem
from sysid2c.identify.regressors import iterate_regressor_blocks
from sysid2c.logs.errors import LogError
from sysid2c.model.limits import MAX_BEAM, MAX_LAYERS, MAX_VARIABLES
from sysid2c.model.scaling import Scaling
from sysid2c.model.spec import Precision
from sysid2c.model.terms import Factor, FittedTerm, Term, build_quadratic_terms
lazy from sysid2c.families.narx.fit.comparison import require_bounded_terms
lazy from sysid2c.families.shared.comparison import EstimatorTrials, compare_single_output

_DEFAULT_BEAM, _DEFAULT_LAYERS = 20, 24
_MIN_ROWS = 18
_MAX_SEARCH_CELLS = 10_000_000  # the searched rows times the values that the search may keep
_MIN_SEARCH_ROWS = 1000  # whatever the number of cells
_BLOCK_COUNT = 12  # every third block validates, so that both sets cover the whole log
_NODE_PREFIX = "n"


@dataclass(frozen=True, eq=False, kw_only=True)
class GmdhDataset(NarxDataset):
    """A dataset in which the values of the network's hidden nodes follow the inputs."""

    node_bounds: tuple[float, float]  # every node is clamped to these, even the output node
    nodes: tuple[Node, ...] = ()

    @property
    @override
    def derived_signal_count(self) -> int:
        return super().derived_signal_count + len(self.nodes)


@dataclass(frozen=True, eq=False)
class FittedGmdh(FittedNarx):
    """A frozen network. Its terms are those of the output node."""

    @classmethod
    @override
    def build_spec(
        cls,
        dataset: NarxDataset,
        terms: tuple[FittedTerm, ...],
        solution: Solution,
        precision: Precision,
    ) -> GmdhSpec:
        assert isinstance(dataset, GmdhDataset)
        output = GmdhOutput(
            signal=dataset.signals[-1],
            terms=terms,
            bounds=dataset.node_bounds,
            noise=dataset.noise_name,
            nodes=dataset.nodes,
        )
        return GmdhSpec(precision=precision, inputs=dataset.inputs, outputs=(output,))

    @override
    def compute_feedback(self) -> tuple[float, ...]:
        """Return no derivatives, since they would have to pass through the hidden nodes."""
        return ()

    @override
    def describe_dynamics(self, dataset: Dataset) -> Iterator[str]:
        if self.spec.output.fitted and self.spec.inputs:
            yield from describe_baseline_failure(self.spec.output)


def build_problem(data: FitData, options: GmdhOptions) -> tuple[NarxProblem, GmdhOptions]:
    """Select the inputs and build the problem of the only output of `data`."""
    problem = extend_problem(build_single_output_problem(data, options), data.logs)
    node_names = (f"{_NODE_PREFIX}{index + 1}" for index in range(MAX_BEAM * MAX_LAYERS))
    check_signal_names(options, data.logs[0], problem, node_names)
    return problem, options


def fit_model(problem: NarxProblem, options: GmdhOptions) -> FitResult:
    """Fit a GMDH network to `problem`."""
    return run_fit_pipeline(_estimate_network, problem, options)


def compare_estimators(problem: NarxProblem, options: GmdhOptions) -> EstimatorTrials:
    """Fit the first half of `problem`, and replay each estimator of the output node on the rest."""
    return compare_single_output(require_bounded_terms(_estimate_network), problem, options)


def _estimate_network(problem: NarxProblem, options: GmdhOptions) -> FittedNarx:
    """Search for the nodes, fit the hidden ones, and estimate the last as a NARX model."""
    dataset, output = problem.dataset, problem.dataset.signals[-1]
    variables = _list_variables(problem, options)
    beam, layers = int(options.beam or _DEFAULT_BEAM), int(options.layers or _DEFAULT_LAYERS)
    max_rows = max(_MAX_SEARCH_CELLS // (len(variables) + beam * layers), _MIN_SEARCH_ROWS)
    rows = _select_search_rows(dataset, variables, max_rows)
    columns = np.concatenate(list(iterate_regressor_blocks(dataset, variables, rows))).T
    row_count = columns.shape[1]
    is_training = np.arange(row_count) * _BLOCK_COUNT // row_count % 3 != 1
    network = search_network(
        columns[:-1], columns[-1], is_training, beam, layers, options.criterion
    )
    *hidden_pairs, (left, right) = network.pairs

    margin = CLAMP_MARGIN * (output.high - output.low) or output.scale
    node_bounds = (output.low - margin, output.high + margin)
    with_nodes = GmdhDataset(dataset.signals, dataset.values, node_bounds=node_bounds)
    operands = [term[0] for term in variables]
    names = _choose_node_names(dataset, len(hidden_pairs))
    for name, (first, second) in zip(names, hidden_pairs, strict=True):
        with_nodes = _append_node(with_nodes, name, operands[first], operands[second])
        operands.append(Factor(name, 0, offset=output.offset))
    output_problem = problem.with_changes(
        dataset=with_nodes,
        terms=list(dict.fromkeys(build_quadratic_terms(operands[left], operands[right]))),
        solver=_solve_with_ridge if hidden_pairs else None,
    )
    return estimate_coefficients(output_problem, options, FittedGmdh)


def _list_variables(problem: NarxProblem, options: GmdhOptions) -> list[Term]:
    """Return the lagged informative inputs and past outputs from which nodes are built."""
    dataset = problem.dataset
    indices = {*problem.input_indices, dataset.output_index}
    variables = [
        term
        for term in build_lagged_variables(dataset, options.input_lag_range, options.max_output_lag)
        if dataset.signal_indices[term[0].signal] in indices
    ]
    if not variables:
        raise LogError("GMDH needs an input that changes, or lags of the output.")
    if len(variables) > MAX_VARIABLES:
        raise ModelError(f"That makes {len(variables)} regressors, and GMDH takes {MAX_VARIABLES}.")
    return variables


def _select_search_rows(dataset: Dataset, variables: list[Term], max_rows: int) -> BoolArray:
    """Return the mask of up to `max_rows` evenly spaced rows in which `variables` are present."""
    usable = dataset.find_usable_rows(dataset.collect_lags(variables))
    rows = np.flatnonzero(usable)
    if len(rows) < _MIN_ROWS:
        raise LogError(f"GMDH needs {_MIN_ROWS} whole rows, and the log has {len(rows)}.")
    selected = np.linspace(0, len(rows) - 1, min(max_rows, len(rows))).astype(int)
    usable[np.delete(rows, selected)] = False
    return usable


def _choose_node_names(dataset: Dataset, node_count: int) -> list[str]:
    """Return the names n1, n2 and so on, with underscores added if a signal has such a name."""
    signal_names = {signal.name.casefold() for signal in dataset.signals}
    prefix = _NODE_PREFIX
    while any(f"{prefix}{number}" in signal_names for number in range(node_count + 1)):
        prefix += "_"
    return [f"{prefix}{number}" for number in range(1, node_count + 1)]


def _solve_with_ridge(dataset: Dataset, terms: Sequence[Term]) -> Solution:
    """Fit `terms` with the search's ridge, since a node can be nearly collinear with its inputs."""
    solution = fit_least_squares(dataset, terms)
    norms = np.linalg.norm(solution.augmented_r_factor[:, :-1], axis=0)
    return solve_with_penalty(solution, np.sqrt(RIDGE_PENALTY) * norms)


def _append_node(dataset: GmdhDataset, name: str, left: Factor, right: Factor) -> GmdhDataset:
    """Fit the output with a quadratic of `left` and `right`, and add its values as a signal."""
    terms, output = build_quadratic_terms(left, right), dataset.signals[-1]
    theta = _solve_with_ridge(dataset, terms).theta
    node = Node(name, left, right, tuple(Scaling(terms, dataset.signals).to_user(theta).tolist()))

    is_defined = dataset.find_usable_rows(dataset.collect_lags(terms), with_output=False)
    blocks = iterate_regressor_blocks(dataset, terms, is_defined)
    scaled = np.concatenate([block[:, :-1] @ theta for block in blocks])
    samples: FloatArray = np.full(dataset.row_count, np.nan)
    samples[is_defined] = np.clip(scaled * output.scale + output.offset, *dataset.node_bounds)
    return dataset.with_derived_signal(
        build_node_signal(name, output), samples, nodes=(*dataset.nodes, node)
    )
