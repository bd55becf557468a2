"""A model of several outputs as one submodel for each, all over the same signals.

A submodel takes the other outputs as inputs that are delayed by one sample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sysid2c.common.errors import ModelError
from sysid2c.families.narx.dataset import NarxDataset
from sysid2c.families.narx.fit.output_options import OutputAssigner
from sysid2c.families.narx.fit.single_output import fit_single_output
from sysid2c.families.narx.options import NarxOptions
from sysid2c.families.narx.problem import NarxProblem, build_narx_problem, check_signal_names
from sysid2c.families.narx.spec import NarxSpec, shift_lags
from sysid2c.families.shared.adaptation_modes import GAIN, OFFSET, list_adapted_names
from sysid2c.identify.dataset import dilate_mask
from sysid2c.identify.inputs.selection import select_inputs
from sysid2c.identify.problem import FitData
from sysid2c.logs.errors import LogError
from sysid2c.model.limits import MAX_OUTPUTS
from sysid2c.model.spec import Signal
from sysid2c.model.terms import CONSTANT, format_term, parse_term


class SubmodelTask(NamedTuple):
    """The fit of one output.

    The dataset has the model's inputs, then the other outputs, not yet delayed, then the output.
    """

    problem: NarxProblem
    options: NarxOptions
    requires_coupling: bool = False  # whether to rule out the uncoupled alternative

    @property
    def output(self) -> Signal:
        """The signal that the submodel predicts."""
        return self.problem.dataset.signals[-1]

    @property
    def inputs(self) -> tuple[Signal, ...]:
        """The inputs of the whole model."""
        return self.problem.dataset.signals[: -1 - len(self.problem.other_output_indices)]

    @property
    def other_outputs(self) -> tuple[str, ...]:
        """The names of the other outputs that the submodel may read."""
        signals = self.problem.dataset.signals
        return tuple(signals[index].name for index in self.problem.other_output_indices)

    def is_coupling_optional(self) -> bool:
        """Return whether the data, and not the user, decide if it reads other outputs."""
        problem, options = self.problem, self.options
        if (
            self.requires_coupling
            or not self.other_outputs
            or problem.terms
            or options.terms == "all"
        ):
            return False
        signal_names = [*problem.dataset.signal_indices, problem.noise_name, problem.hidden_name]
        return not any(
            factor.signal in self.other_outputs
            for text in [*(options.bounds or ()), *list_adapted_names(options.online_estimator)]
            if text not in (GAIN, OFFSET)
            for factor in parse_term(text, signal_names)
        )

    def without_coupling(self) -> SubmodelTask:
        """Return the task in which the submodel cannot read the other outputs."""
        dataset, input_count = self.problem.dataset, len(self.inputs)
        values = dataset.values[[*range(input_count), -1]]
        input_indices = tuple(index for index in self.problem.input_indices if index < input_count)
        problem = self.problem.with_changes(
            dataset=replace(dataset, signals=(*self.inputs, self.output), values=values),
            input_indices=input_indices or tuple(range(input_count)),
            other_output_indices=(),
        )
        return self._replace(problem=problem)

    def build_delayed_problem(self) -> NarxProblem:
        """Return the problem with the other outputs delayed, and its terms' lags to match."""
        problem, other_outputs = self.problem, self.other_outputs
        if not other_outputs:
            return problem
        dataset = problem.dataset
        values, is_separator = dataset.values.copy(), np.asarray(dataset.missing.all(axis=0))
        for index in problem.other_output_indices:
            values[index] = np.roll(values[index], 1)
            values[index, :1] = values[index, dilate_mask(is_separator, 1)] = np.nan
        return problem.with_changes(
            dataset=NarxDataset(dataset.signals, values, delayed_outputs=other_outputs),
            terms=[shift_lags(term, other_outputs, -1) for term in problem.terms],
            # If the logs have no missing value, only the delay can have caused a skipped row.
            reports_skipped_rows=bool((dataset.missing.any(axis=0) != is_separator).any()),
        )

    def fit(self) -> NarxSpec:
        """Fit the submodel. It gets no scores, which the measured other outputs would bias."""
        options = replace(self.options, validate=False)
        spec = fit_single_output(self.build_delayed_problem(), options).spec
        return spec.with_output(fitted=None, unquantized=None) if self.other_outputs else spec


class MultiOutputProblem(NamedTuple):
    """The problem of each output, with the notes that apply to all of them."""

    problems: list[NarxProblem]
    notes: list[str]
    assigner: OutputAssigner

    def build_tasks(self, options: NarxOptions) -> list[SubmodelTask]:
        """Pair each output's problem with its part of `options`."""
        output_options = self.assigner.split_options(options).values()
        return list(map(SubmodelTask, self.problems, output_options, strict=True))


def build_multi_output_problem(data: FitData, options: NarxOptions) -> MultiOutputProblem:
    """Select the inputs that the outputs of `data` share, and build each output's problem."""
    logs, log = data.logs, data.logs[0]
    names = [log.get_column(name).name for name in data.outputs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise LogError(f"The output {repeated[0]!r} is given twice.")
    if len(names) > MAX_OUTPUTS:
        raise ModelError(f"That makes {len(names)} outputs, and the limit is {MAX_OUTPUTS}.")
    assigner = OutputAssigner(log, names, options)
    output_options = assigner.split_options(options)
    selection = select_inputs(logs, names, data.named_inputs, options.input_selection)

    # A first pass finds the inputs that named terms add, which every submodel must then have.
    separate_problems = [
        build_narx_problem(logs, name, selection, output_options[name]) for name in names
    ]
    for separate in separate_problems if options.named_terms else ():
        _check_output_lags(separate, names, options)
    used = dict.fromkeys(
        signal.name for separate in separate_problems for signal in separate.dataset.inputs
    )
    input_order = used if data.named_inputs else log.names
    inputs = [name for name in input_order if name in used and name not in names]

    problems = []
    search_cache = separate_problems[0].search_cache
    for name in names:
        others = [] if options.is_fir else [other for other in names if other != name]
        output_selection = selection._replace(inputs=[*inputs, *others], is_named=True)
        problem = build_narx_problem(
            logs, name, output_selection, output_options[name]
        ).with_changes(
            other_output_indices=tuple(range(len(inputs), len(inputs) + len(others))),
            is_submodel=True,
            search_cache=search_cache,
        )
        check_signal_names(output_options[name], log, problem)
        problems.append(problem)
    notes = [
        note
        for note in separate_problems[0].notes
        if all(note in separate.notes for separate in separate_problems)
    ]
    return MultiOutputProblem(list(_unify_signals(problems)), notes, assigner)


def _check_output_lags(problem: NarxProblem, outputs: list[str], options: NarxOptions) -> None:
    """Raise ModelError if a named term reads one of `outputs` at a lag that is not allowed."""
    for term in problem.terms:
        lags = [factor.lag for factor in term if factor.signal in outputs]
        subject = f"The term {format_term(term)!r}"
        if lags and options.is_fir:
            raise ModelError(f"{subject} uses an output, which a FIR model does not.")
        if 0 in lags:
            raise ModelError(f"{subject} uses another output's present. Its lags start at [k-1].")


def _unify_signals(problems: Sequence[NarxProblem]) -> Iterator[NarxProblem]:
    """Give each signal the same offset and scale in all `problems`, since submodels share values.

    Named terms determine the offset. Where they disagree, the one nearest to 0 is used.
    """
    signals = {
        signal.name: signal
        for problem in problems
        for index, signal in enumerate(problem.dataset.signals)
        if index not in problem.other_output_indices
    }
    required: dict[str, Signal] = {}
    for problem in problems:
        named = {factor.signal for term in problem.terms for factor in term}
        if problem.terms and CONSTANT not in problem.terms:  # nothing absorbs the output's offset
            named.add(problem.dataset.signals[-1].name)
        for signal in problem.dataset.signals:
            if signal.name in named:
                previous = required.get(signal.name, signal)
                required[signal.name] = min(previous, signal, key=lambda each: abs(each.offset))
    signals |= required
    for problem in problems:
        unified = tuple(signals[signal.name] for signal in problem.dataset.signals)
        yield problem.with_changes(dataset=replace(problem.dataset, signals=unified))
