"""Selection of the inputs among the columns of the logs, with a reason for each exclusion."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sysid2c.common.tasks import track_task
from sysid2c.identify.dataset import join_logs
from sysid2c.identify.inputs.feedback import Reaction
from sysid2c.identify.inputs.roles import (
    Classification,
    Role,
    classify_dynamic_columns,
    classify_static_columns,
)
from sysid2c.identify.outliers import find_outliers
from sysid2c.identify.parallel import limit_blas_threads
from sysid2c.logs.column import Column
from sysid2c.logs.errors import LogError
from sysid2c.logs.log import Log
from sysid2c.logs.text.skipped_lines import IRREGULAR_LINES
from sysid2c.logs.timing.time_column import is_time_or_counter
from sysid2c.model.limits import MAX_INPUTS
from sysid2c.model.spec import ExcludedInput, InputSelection

_MAX_UNNAMED_COLUMNS = 16  # that are tested as well, since they can reveal a named input's role
_MAX_LISTED_COLUMNS = 12  # in one message
_EXCLUSION_REASONS = {
    Role.COMPUTED: "it is computed from {output}",
    Role.PRODUCT: "it is a product or a ratio of {output} and {source}",
    Role.DIFFERENCE: "it is a difference or a sum of {output} and another signal",
    Role.FOLLOWER: "it follows {output}",
    Role.RESPONSE: "it is another response to {source}",
    Role.MEDIATOR: "it responds to {source}, which acts through it",
    Role.PREDICTOR: "it is mostly a response to {source}, though it also predicts {output}",
    Role.REDUNDANT: "it adds nothing to {source}",
    Role.NO_EFFECT: "the step test shows no effect of it on {output}",
    Role.SET_POINT: "it is a set point, which reaches the plant only through {source}",
    Role.CONTROL_SIGNAL: "it is a signal of the control loop, and not the plant's input",
    Role.AMBIGUOUS: "it fits as the plant's input no better or worse than {source}",
}
# A column with one of these roles may be a cause after all, so its exclusion gets a warning.
_UNCERTAIN_ROLES = (Role.MEDIATOR, Role.PREDICTOR)
# One of these roles excludes a column even if it drives another output.
_CONCLUSIVE_ROLES = (Role.COMPUTED, Role.PRODUCT, Role.DIFFERENCE, Role.SET_POINT)


@dataclass(frozen=True, kw_only=True)
class InputSelectionOptions:
    """What input selection needs to know about the model that will be fitted.

    Attributes
    ----------
    has_output
        Whether the model predicts an output. If not, no column is tested.
    is_dynamic
        Whether the rows are a time series of a plant, so that causality tests apply.
        A static model only has formulas of its output excluded.
    is_fir
        Whether the model is a filter of its inputs, with no past outputs.
    has_named_terms
        Whether the user named the terms, and so the inputs that they read.
    has_input_lags
        Whether the user fixed the input lags.
    runs_diagnostics
        Whether to run tests that can add a warning but cannot change a term.
    """

    has_output: bool = True
    is_dynamic: bool = True
    is_fir: bool = False
    has_named_terms: bool = False
    has_input_lags: bool = False
    runs_diagnostics: bool = True


class Assessment(NamedTuple):
    """The result of testing one column as an input of one output."""

    classification: Classification
    exclusion_reason: str | None  # None if the column is accepted


Assessments = Mapping[str, Mapping[str, Assessment]]  # by output name, then by column name


class Selection(NamedTuple):
    """The result of `select_inputs`."""

    inputs: list[str]
    assessments: Assessments
    summary: InputSelection  # the part that the model file stores
    notes: list[str]
    is_named: bool  # whether the user named the inputs

    def get_reactions(self, output: str) -> dict[str, Reaction]:
        """Return the reaction of each input that is under feedback from `output`, by its name."""
        return {
            name: reaction
            for name, assessment in self.assessments.get(output, {}).items()
            if name in self.inputs and (reaction := assessment.classification.reaction)
        }


def select_inputs(
    logs: Sequence[Log],
    outputs: Sequence[str],
    inputs: Sequence[str] | None,
    options: InputSelectionOptions,
) -> Selection:
    """Select the inputs by causality tests, or check those that the user named.

    Parameters
    ----------
    logs
        The experiments. The first one defines the column names.
    outputs
        The exact names of the outputs.
    inputs
        The user's names for the inputs, or None to select them.
    options
        The properties of the model that decide which tests run.

    Raises
    ------
    LogError
        If the named inputs are invalid, or the signals do not determine the inputs.
    """
    columns = [column for column in logs[0].columns if column.name not in outputs]
    reasons = {c.name: reason for c in columns if (reason := _find_unusable_reason(c))}
    candidates = [column.name for column in columns if column.name not in reasons]
    if inputs is None:
        check_input_count(candidates)
        selected, tested = candidates, candidates
    else:
        selected = _resolve_input_names(logs[0], outputs, inputs)
        unnamed = [name for name in candidates if name not in selected and _is_readable(logs, name)]
        tests_unnamed = bool(selected) and len(unnamed) <= _MAX_UNNAMED_COLUMNS
        tested = selected + unnamed if tests_unnamed else selected
        reasons |= dict.fromkeys(candidates, "it was not named as an input")

    assessments: Assessments = {}
    if _should_run_tests(inputs is None and len(selected) > 1, options):
        with track_task("Choosing the inputs"), limit_blas_threads():
            assessments = {
                output: _assess_columns(logs, tested, output, options.is_dynamic)
                for output in outputs
            }
    exclusions = {
        name: exclusion for name in selected if (exclusion := _find_exclusion(assessments, name))
    }
    notes: list[str] = []
    # The only input of an FIR model may also be a filter of its output, so it is never excluded.
    if inputs is not None or (options.is_fir and len(selected) == 1):
        notes += _describe_derived_inputs(exclusions)
    elif not options.has_named_terms:
        reasons |= {name: each.exclusion_reason or "" for name, each in exclusions.items()}
        selected = [name for name in selected if name not in exclusions]
        _check_unambiguous(logs[0], outputs, selected, exclusions)
        if not selected:
            _check_no_input_expected(logs[0], outputs, reasons)
            notes.append("The log has no other column, so the model has no input.")
        notes += _describe_uncertain_exclusions(exclusions)
    if not options.is_fir:
        notes += _describe_invertible_inputs(assessments, selected)

    excluded_names = reasons.keys() - selected
    excluded = (ExcludedInput(n, reasons[n]) for n in logs[0].names if n in excluded_names)
    closed_loop = _has_feedback(assessments) if assessments and options.is_dynamic else None
    summary = InputSelection(tuple(excluded), closed_loop)
    return Selection(selected, assessments, summary, notes, inputs is not None)


def check_input_count(names: Sequence[str]) -> None:
    """Raise LogError if a model cannot have as many inputs as there are `names`."""
    if len(names) > MAX_INPUTS:
        raise LogError(
            f"The model would have {len(names)} inputs, and the limit is {MAX_INPUTS}. "
            "Name those to use."
        )


def _find_unusable_reason(column: Column) -> str | None:
    """Return why `column` cannot be an input of any output, or None if it can be one."""
    if not column.is_numeric or not (column.read_error or np.isfinite(column.values).any()):
        return "it holds no numbers"
    return "it advances like a time or a row counter" if is_time_or_counter(column) else None


def _resolve_input_names(log: Log, outputs: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """Return the exact column names of `inputs`. Raise LogError for an output or a duplicate."""
    names = [log.get_column(name).name for name in inputs]
    if overlap := [name for name in names if name in outputs]:
        raise LogError(f"{overlap[0]!r} is the output, so it cannot be an input too.")
    if len(set(names)) < len(names):
        raise LogError(f"The input {max(names, key=names.count)!r} is given twice.")
    check_input_count(names)
    return names


def _is_readable(logs: Sequence[Log], name: str) -> bool:
    """Return whether every log has the column `name`, and it was read without an error."""
    return all(name in log.names and not log.get_column(name).read_error for log in logs)


def _should_run_tests(has_choice: bool, options: InputSelectionOptions) -> bool:
    """Return whether to test the columns. `has_choice` says if there are several to select from.

    Tests that cannot change any term are diagnostics, and are skipped with the other diagnostics.
    """
    if not options.has_output:
        return False
    if options.has_named_terms or (not has_choice and (options.is_fir or options.has_input_lags)):
        return options.runs_diagnostics
    return True


def _assess_columns(
    logs: Sequence[Log], names: Sequence[str], output: str, is_dynamic: bool
) -> dict[str, Assessment]:
    """Test each of the columns `names` that varies as an input of `output`, if that varies too."""
    signal_names = [*names, output]
    values = join_logs(logs, signal_names)
    # The span of a column with no values is NaN. That error is reported later.
    spans = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
    varying = np.flatnonzero((spans > 0) & (spans < 1e100))
    if len(varying) < 2 or varying[-1] != len(names):
        return {}
    values, signal_names = values[varying], [signal_names[index] for index in varying]
    if is_dynamic:
        values[np.array(find_outliers(values, inputs_are_causes=False))] = np.nan
        classifications = classify_dynamic_columns(values)
    else:
        classifications = classify_static_columns(values)

    def format_reason(classification: Classification) -> str | None:
        role, source, _ = classification
        source_name = None if source is None else repr(signal_names[source])
        template = _EXCLUSION_REASONS.get(role)
        return template and template.format(output=repr(output), source=source_name)

    return {
        name: Assessment(classification, format_reason(classification))
        for name, classification in zip(signal_names[:-1], classifications, strict=True)
    }


def _find_exclusion(assessments: Assessments, name: str) -> Assessment | None:
    """Return the assessment that excludes the column `name`, or None if it stays an input.

    A column that drives one output stays, even if it follows another or is redundant for it.
    """
    results = [by_column[name] for by_column in assessments.values() if name in by_column]
    drives_an_output = any(result.classification.role is Role.INPUT for result in results)
    for result in results:
        is_conclusive = result.classification.role in _CONCLUSIVE_ROLES
        if result.exclusion_reason and (is_conclusive or not drives_an_output):
            return result
    return None


def _has_feedback(assessments: Assessments) -> bool:
    """Return whether any tested column is under feedback from any output."""
    return any(
        assessment.classification.reaction
        for by_column in assessments.values()
        for assessment in by_column.values()
    )


def _check_unambiguous(
    log: Log, outputs: Sequence[str], selected: Sequence[str], exclusions: Mapping[str, Assessment]
) -> None:
    """Raise LogError if an excluded column is as plausible an actuator as a selected one."""
    alternatives = [
        name for name, each in exclusions.items() if each.classification.role is Role.AMBIGUOUS
    ]
    if alternatives:
        candidates = quote_names([*selected, *alternatives][:_MAX_LISTED_COLUMNS])
        raise LogError(
            f"{log.source} may be from a closed loop, and its signals do not show which column "
            f"drives {quote_names(outputs)}. The candidates are {candidates}. Name the plant's "
            "input with --input."
        )


def _check_no_input_expected(log: Log, outputs: Sequence[str], reasons: Mapping[str, str]) -> None:
    """Raise LogError for a selection with no input, unless `log` has nothing but the outputs."""
    if len(log.columns) == len(outputs) and IRREGULAR_LINES not in log.note_kinds:
        return
    exclusions = [f"{name!r} is left out: {reason}." for name, reason in reasons.items()]
    sentences = [
        f"No input was found in {log.source}: no column is seen to drive {quote_names(outputs)}.",
        *exclusions[:_MAX_LISTED_COLUMNS],
        *log.notes,
        "Name the inputs with --input, or give --no-input for a model of past outputs.",
    ]
    raise LogError(" ".join(sentences))


def _describe_uncertain_exclusions(exclusions: Mapping[str, Assessment]) -> Iterator[str]:
    """Yield a warning for each excluded column that may be a cause after all."""
    for name, (classification, reason) in exclusions.items():
        if classification.role in _UNCERTAIN_ROLES:
            yield (
                f"Warning: {name!r} is left out, since {reason}. If it is set from outside the "
                "plant, as by a controller, name it with --input."
            )


def _describe_derived_inputs(exclusions: Mapping[str, Assessment]) -> Iterator[str]:
    """Yield a warning for each input that is used although the tests show it to be an effect."""
    for name, (classification, reason) in exclusions.items():
        if classification.role not in (Role.REDUNDANT, Role.NO_EFFECT, *_UNCERTAIN_ROLES):
            yield (
                f"Warning: the input {name!r} looks derived: {reason}. It is used anyway, so the "
                "reported errors may be too low, and the model may not predict the effect of "
                "setting the inputs."
            )


def _describe_invertible_inputs(assessments: Assessments, inputs: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each of `inputs` that is an exact formula of an output."""
    for output, by_column in assessments.items():
        for name in inputs:
            if name in by_column and by_column[name].classification.role is Role.INVERTIBLE:
                yield (
                    f"Warning: the input {name!r} is a formula of {output!r}. Unless the plant has "
                    "no noise, a controller computes it, and this model is the controller's "
                    "inverse."
                )


def quote_names(names: Sequence[str]) -> str:
    """Return `names` quoted and separated by commas, for a message."""
    return ", ".join(map(repr, names))
