"""The result of `sysid2c.compare`, as a table for people and as data for programs."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from sysid2c.report.text import format_table, replace_unprintable
lazy from sysid2c.families.shared.comparison import GAIN_ERROR, SETTLING_FRACTION


@dataclass(frozen=True)
class OutputErrors:
    """One estimator's result for one output of several, which were replayed together.

    Attributes
    ----------
    output : str
        The name of the output.
    learning : str
        The estimator and the settings that were chosen for this output.
    setting : str
        The main one of those settings, such as ``"step 0.5"``.
    tracking_rmse : float
        The RMSE one step ahead, while the model learns.
    free_run_rmse : float
        The RMSE of simulating all outputs together, with the final coefficients.
    settling_samples : int or None
        The samples needed to correct an error in the gain, or None if it was not corrected.
    """

    output: str
    learning: str
    setting: str
    tracking_rmse: float
    free_run_rmse: float
    settling_samples: int | None


@dataclass(frozen=True)
class ComparisonEntry:
    """One estimator's result in a `Comparison`.

    With several outputs, each RMSE is the geometric mean over the outputs, so that their units do
    not affect the ranking, and `settling_samples` is that of the slowest output.

    Attributes
    ----------
    adapt : str
        What follows `--adapt` on a command line.
    learning : str
        The estimator and the settings that were chosen for it.
    setting : str
        The main one of those settings, such as ``"step 0.5"``. It is empty if there is none, or if
        the model has several outputs.
    tracking_rmse : float
        The RMSE one step ahead, while the model learns.
    free_run_rmse : float
        The RMSE of simulating the replayed rows with the final coefficients.
    settling_samples : int or None
        The samples needed to correct an error in the gain, or None if it was not corrected.
    ram_bytes : int
        The size of the C struct.
    cycles : int or None
        The estimated cycles of one update, if there is a target.
    outputs : tuple of OutputErrors
        The `output`, `learning`, `setting`, `tracking_rmse`, `free_run_rmse` and
        `settling_samples` of each output. It is empty for a model of one output.
    """

    adapt: str
    learning: str
    setting: str
    tracking_rmse: float
    free_run_rmse: float
    settling_samples: int | None
    ram_bytes: int
    cycles: int | None
    outputs: tuple[OutputErrors, ...] = ()


@dataclass(frozen=True)
class Comparison:
    """The recursive estimators, replayed on the same rows. It prints as a table.

    Attributes
    ----------
    entries : tuple of ComparisonEntry
        The results, in order of their tracking RMSE.
    terms : int
        The number of terms of the model, in all outputs.
    fitted_rows : int
        The number of rows on which the model was fitted and the estimators were tuned.
    replayed_rows : int
        The number of later rows on which they were replayed.
    target : str or None
        The chip on which cycles were counted.
    notes : tuple of str
        Notes on the fit, and on estimators that could not be used.
    """

    entries: tuple[ComparisonEntry, ...]
    terms: int
    fitted_rows: int
    replayed_rows: int
    target: str | None
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Return the comparison as plain data, as `sysid2c compare --json` prints it.

        Returns
        -------
        dict
            The attributes, with the entries under "estimators". An entry has "outputs" only if the
            model has several.
        """
        fields = asdict(self)
        entries = fields.pop("entries")
        for entry in entries:
            if not entry["outputs"]:
                del entry["outputs"]
        return {"estimators": entries, **fields}

    def __str__(self) -> str:
        has_outputs = any(entry.outputs for entry in self.entries)
        text_headings = ["--adapt", *["output"] * has_outputs, "setting"]
        rows = [[*text_headings, "tracking", "free run", "settling", "RAM", "cycles"]]
        rows += [row for entry in self.entries for row in _format_rows(entry)]
        default = next((entry.learning for entry in self.entries if entry.adapt == "auto"), None)
        lines = [
            f"The model was fitted on the first {self.fitted_rows:,} rows, and "
            f"each estimator replayed on the next {self.replayed_rows:,}.",
            "",
            *format_table(
                [row if self.target else row[:-1] for row in rows], text_columns=len(text_headings)
            ),
            "",
            "tracking  the RMSE one step ahead, while it learns",
            "free run  the RMSE of simulating those rows with what it has learned",
            f"settling  samples to take out {1 - SETTLING_FRACTION:.0%} of a {GAIN_ERROR:.0%} "
            "error in the gain; - if it did not",
            "RAM       bytes of the C struct",
            *[f"cycles    of one update on {self.target}, estimated"] * bool(self.target),
            *["order     by the geometric mean of the outputs' tracking RMSEs"] * has_outputs,
            *[f"auto      the default, which is here {default}"] * bool(default),
            *(f"Note: {note}" for note in self.notes),
        ]
        return replace_unprintable("\n".join(lines))


def _format_rows(entry: ComparisonEntry) -> Iterator[list[str]]:
    """Yield the table's row for each output of `entry`. Only the first has the name and costs."""
    costs = [f"{entry.ram_bytes:,}", f"{entry.cycles:,}" if entry.cycles else "-"]
    if not entry.outputs:
        yield [entry.adapt, *_format_errors(entry), *costs]
    for index, errors in enumerate(entry.outputs):
        name, *own_costs = ["", "", ""] if index else [entry.adapt, *costs]
        yield [name, errors.output, *_format_errors(errors), *own_costs]


def _format_errors(result: ComparisonEntry | OutputErrors) -> list[str]:
    """Return the cells for the main setting, the two RMSEs and the settling time."""
    settling = "-" if result.settling_samples is None else f"{result.settling_samples:,}"
    return [result.setting, f"{result.tracking_rmse:.4g}", f"{result.free_run_rmse:.4g}", settling]
