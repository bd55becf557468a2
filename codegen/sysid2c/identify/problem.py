"""The identification problem: the columns that become the model's signals, and notes on them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from sysid2c.identify.dataset import Dataset, build_signal, join_logs
from sysid2c.identify.inputs.feedback import Feedback, Reaction
from sysid2c.identify.inputs.selection import Selection, check_input_count, select_inputs
from sysid2c.identify.options import FitOptions
from sysid2c.identify.outliers import drop_outliers
from sysid2c.logs.errors import LogError
from sysid2c.logs.log import Log
from sysid2c.logs.timing.sample_time import check_sample_time, get_sample_time
from sysid2c.logs.timing.time_column import is_time_or_counter
from sysid2c.model.formats import FORMATS
from sysid2c.model.spec import InputSelection, SampleTime
from sysid2c.model.terms import CONSTANT, Factor, Term

DEFAULT_OUTPUT = "y"
_COLLINEAR = 1 - 1e-9  # a correlation that differs from 1 only by rounding


class FitData(NamedTuple):
    """The logs of a request, uniformly sampled at the model's rate, and the columns it names."""

    logs: list[Log]
    named_outputs: list[str]  # empty if the user named none
    named_inputs: list[str] | None  # None if they are to be selected
    is_plain_array: bool  # whether the columns had no names
    # Reads further data as `logs` were read, given the names of the columns that it must have.
    read_logs: Callable[[Any, Sequence[str]], list[Log]]

    @property
    def outputs(self) -> list[str]:
        """The outputs as the user wrote them, or the default output."""
        return self.named_outputs or [DEFAULT_OUTPUT]

    @property
    def has_inputs(self) -> bool:
        """Whether the model may have inputs. An empty list of inputs forbids them."""
        return self.named_inputs is None or len(self.named_inputs) > 0


@dataclass(frozen=True, kw_only=True)
class Problem:
    """The identification problem of one output. A family may add fields in a subclass."""

    dataset: Dataset
    terms: list[Term]  # empty until the user or the family has chosen them
    input_indices: tuple[int, ...]  # the inputs that vary and are not copies of another
    notes: list[str]
    selection: InputSelection
    sample_time: SampleTime | None
    reactions: Mapping[str, Reaction]  # by name, for the inputs that the output feeds back to
    feedback: Feedback = field(default=Feedback())  # how the fit allows for those inputs
    other_output_indices: tuple[int, ...] = ()  # inputs that are other outputs, one sample late

    def with_changes(self, **changes: Any) -> Self:
        """Return a copy in which the fields `changes` are replaced."""
        return dataclasses.replace(self, **changes)

    def head(self, row_count: int) -> Self:
        """Return the problem on the first `row_count` rows."""
        return self.with_changes(dataset=self.dataset.head(row_count))

    def check_output_varies(self) -> None:
        """Raise LogError if the output is constant, so that nothing can be identified."""
        output = self.dataset.signals[-1]
        if output.low == output.high:
            raise LogError(
                f"The output {output.name!r} is {output.low:g} in every row, so the log says "
                "nothing of the plant. Check the sensor, or name another column."
            )


def build_single_output_problem(data: FitData, options: FitOptions) -> Problem:
    """Select the inputs for the only output of `data`, and build its problem."""
    output, selection = select_signals(data, options)
    return build_output_problem(data.logs, output, selection, options)


def select_signals(data: FitData, options: FitOptions) -> tuple[str, Selection]:
    """Return the exact name of the only output of `data`, and the selection of its inputs."""
    log, inputs = data.logs[0], data.named_inputs
    output = log.get_column(data.outputs[0]).name
    # A plain array gives its inputs by position, so they count as named.
    if inputs is None and data.is_plain_array and output == DEFAULT_OUTPUT:
        inputs = [column.name for column in log.columns[:-1] if not is_time_or_counter(column)]
    return output, select_inputs(data.logs, [output], inputs, options.input_selection)


def list_input_names(
    log: Log, output: str, selection: Selection, terms: Sequence[Term] = ()
) -> list[str]:
    """Return the model's inputs in order: those of `selection`, and any that `terms` read."""
    term_inputs = (factor.signal for term in terms for factor in term if factor.signal != output)
    names = list(dict.fromkeys([*selection.inputs, *term_inputs]))
    if not selection.is_named:
        names.sort(key=log.names.index)
    check_input_count(names)
    return names


def check_has_input(log: Log, selection: Selection, model_name: str) -> None:
    """Raise LogError if `selection` has no input, which the model `model_name` needs."""
    if not selection.inputs:
        raise LogError(f"A {model_name.upper()} model needs an input, and {log.source} has none.")


def build_output_problem(
    logs: Sequence[Log],
    output: str,
    selection: Selection,
    options: FitOptions,
    terms: Sequence[Term] = (),
    *,
    uses_all_inputs: bool = False,
) -> Problem:
    """Build the problem of fitting the column `output` from the inputs of `selection`.

    Outliers become missing values, and each signal gets its range, offset and scale.

    Parameters
    ----------
    logs
        The logs to fit.
    output
        The exact name of the output.
    selection
        The result of input selection.
    options
        The options of the fit.
    terms
        The model's terms, if they are fixed. Their offsets become those of the signals.
    uses_all_inputs
        Whether the model reads every input, even one that is a copy of another.
    """
    log = logs[0]
    names = [*list_input_names(log, output, selection, terms), output]
    notes = [*_collect_log_notes(logs, options.validation_logs), *selection.notes]
    _check_distinct_logs(logs, options.validation_logs, output)
    values = join_logs(logs, names)
    notes += drop_outliers(values, names, dynamic=options.has_sparse_terms)
    offsets = _get_term_offsets(terms, names) if terms else dict.fromkeys(names)
    signals = tuple(
        build_signal(
            log.get_column(name),
            samples,
            offsets[name],
            options.scaling,
            FORMATS[options.precision],
            options.has_sparse_terms,
        )
        for name, samples in zip(names, values, strict=True)
    )
    dataset = Dataset(signals, values)
    input_indices, input_notes = _find_informative_inputs(dataset, uses_all_inputs or bool(terms))
    excluded = tuple(column for column in selection.summary.excluded if column.name not in names)
    return Problem(
        dataset=dataset,
        terms=list(terms),
        input_indices=input_indices,
        notes=notes + input_notes,
        selection=replace(selection.summary, excluded=excluded),
        sample_time=_get_common_sample_time([*logs, *options.validation_logs]),
        reactions=selection.get_reactions(output),
    )


def build_lagged_variables(
    dataset: Dataset, input_lag_range: tuple[int, int] | None, max_output_lag: int | None
) -> list[Term]:
    """Return a linear term for each input at each lag, and then for each past output.

    With no `input_lag_range`, only the present sample of each input is used.
    """
    first, last = input_lag_range or (0, 0)
    signal_lags = [(signal, range(first, last + 1)) for signal in dataset.inputs]
    signal_lags.append((dataset.signals[-1], range(1, (max_output_lag or 0) + 1)))
    return [
        (Factor(signal.name, lag, offset=signal.offset),)
        for signal, lags in signal_lags
        for lag in lags
    ]


def _collect_log_notes(logs: Sequence[Log], validation_logs: Sequence[Log]) -> list[str]:
    """Return the logs' notes. A log is named by its number, since a model file holds no path."""
    is_numbered = len(logs) + len(validation_logs) > 1
    return [
        f"{label} {number}: {note}" if is_numbered else note
        for label, group in (("Log", logs), ("Validation log", validation_logs))
        for number, log in enumerate(group, 1)
        for note in log.notes
    ]


def _check_distinct_logs(logs: Sequence[Log], validation_logs: Sequence[Log], output: str) -> None:
    """Raise LogError if a validation log has the same `output` samples as a fitted log."""
    for other, log in product(validation_logs, logs):
        if np.array_equal(join_logs([other], [output]), join_logs([log], [output]), equal_nan=True):
            raise LogError(
                f"The log to validate on, {other.source}, has the same {output} as one that is "
                "fitted. Give another, or none."
            )


def _get_common_sample_time(logs: Sequence[Log]) -> SampleTime | None:
    """Return the first sample time that `logs` have. Raise LogError if another log's differs."""
    for reference in logs:
        if period := get_sample_time(reference):
            for log in logs:
                check_sample_time(log, *period, reference.source)
            return SampleTime(*period)
    return None


def _get_term_offsets(terms: Sequence[Term], names: list[str]) -> dict[str, float | None]:
    """Return the offset that each signal's factors share: 0 if they differ, None if it has none."""
    offsets: dict[str, float | None] = {}
    for name in names:
        used = {f.offset for term in terms for f in term if f.signal == name and f.is_plain}
        offsets[name] = None if not used else used.pop() if len(used) == 1 else 0.0
    if CONSTANT not in terms:  # no coefficient could absorb an offset of the output
        offsets[names[-1]] = 0.0
    return offsets


def _find_informative_inputs(
    dataset: Dataset, uses_all_inputs: bool
) -> tuple[tuple[int, ...], list[str]]:
    """Return the inputs that vary and are not collinear with an earlier one, with notes."""
    inputs = dataset.inputs
    varying = [index for index, signal in enumerate(inputs) if signal.low < signal.high]
    notes = [
        f"The input {signal.name!r} never changes, so its effect cannot be told from a constant."
        for signal in inputs
        if signal.low == signal.high
    ]
    if not varying:  # a step test that was logged from the step on
        return tuple(range(len(inputs))), notes
    if len(varying) == 1 or (complete := ~dataset.missing[varying].any(axis=0)).sum() < 3:
        return tuple(varying), notes
    with np.errstate(invalid="ignore", divide="ignore"):
        is_collinear = np.abs(np.corrcoef(dataset.scaled[varying][:, complete])) > _COLLINEAR
    informative = []
    for position, index in enumerate(varying):
        if earlier := np.flatnonzero(is_collinear[position, :position]).tolist():
            first, second = inputs[varying[earlier[0]]].name, inputs[index].name
            outcome = (
                "their effects cannot be separated"
                if uses_all_inputs
                else f"only {first!r} is used"
            )
            notes.append(f"The inputs {first!r} and {second!r} move in proportion: {outcome}.")
        else:
            informative.append(index)
    return tuple(informative), notes
