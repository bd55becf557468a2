"""A family-neutral description of a model, from which its summary and its report are made.

A family's `describe_model` starts from `build_output_description` and replaces what it can say
better. It runs for every `print(model)`, so it returns plain data and draws nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.model.spec import ModelSpec, Score


class Series(NamedTuple):
    """The points of one curve. `x` is non-decreasing, and a NaN in `y` breaks a line."""

    label: str
    x: FloatArray
    y: FloatArray
    style: Literal["line", "steps", "dots", "bars"] = "line"
    color: Literal["blue", "orange", "gray"] = "blue"


class Guide(NamedTuple):
    """Dashed reference lines across a plot, at each of `values` on the given `axis`."""

    label: str
    axis: Literal["x", "y"]
    values: tuple[float, ...]


@dataclass(frozen=True, eq=False, repr=False)
class PlotData:
    """The content of a plot. `sysid2c.Plot` documents the attributes and draws them."""

    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    guides: tuple[Guide, ...] = ()
    log_x: bool = False
    log_y: bool = False
    y_floor: float = -np.inf
    wide: bool = False


class Table(NamedTuple):
    """Formatted cells. The first row is the header; a table with no rows is omitted."""

    rows: Sequence[Sequence[str]] = ()
    text_columns: int = 1  # the number of leading columns that hold text, not numbers

    def number_rows(self) -> Table:
        """Return the table with a leading column that numbers the rows from 1."""
        rows = [(str(number or ""), *row) for number, row in enumerate(self.rows)]
        return Table(rows, self.text_columns + 1)


class Section(NamedTuple):
    """A section of the report. It is omitted if it has neither plots nor table rows."""

    title: str
    text: str
    plots: Mapping[str, PlotData]  # by their names in `Model.plots()`
    table: Table = Table()


class MonitoringStatistic(NamedTuple):
    """A statistic that the running model computes for each sample and compares with a limit."""

    plot_name: str
    symbol: str
    meaning: str  # what a high value indicates; it completes "high for ..."
    limit: float


@dataclass(frozen=True, kw_only=True)
class OutputDescription:
    """What the summary and the report show for one output, besides what all models share."""

    equation: Sequence[str]
    parameter_table: Table  # printed under the equation
    parameter_section: Section  # the report's section on the parameters
    # The heading of each RMSE column, by its field in `Score`. The first is the report's headline.
    score_columns: Mapping[str, str] = field(
        default_factory=lambda: {"free_run_rmse": "free-run", "one_step_rmse": "one-step"}
    )
    facts: Sequence[str] = ()  # lines that follow those on precision, sample time and learning
    closing_sections: Sequence[Section] = ()
    # A soft sensor estimates occasional labels; other models simulate a measured output.
    is_soft_sensor: bool = False
    unquantized: Score | None = None  # of a fixed-point model: its fitted score in float64


@dataclass(frozen=True, eq=False)
class Description:
    """All that `report` knows about a model's family."""

    outputs: Sequence[OutputDescription]
    summary_fields: Mapping[str, Any] = field(default_factory=dict)  # for `summary()` and --json
    statistics: Sequence[MonitoringStatistic] = ()  # in the order of the runner's diagnostics
    # Of a linear model only, for its step and frequency responses. Each output is the sum of weight
    # times lagged signal. The axes are lag, output, and signal in the order of `spec.signals`.
    linear_weights: FloatArray | None = None


def build_default_description(spec: ModelSpec) -> Description:
    """Describe a model by its equation and parameters alone, which every family provides."""
    return Description([build_output_description(spec, i) for i in range(len(spec.outputs))])


def build_output_description(spec: ModelSpec, output_index: int) -> OutputDescription:
    """Return the default description of the output of `spec` at `output_index`."""
    rows = [
        (parameter.name, f"{parameter.value:.7g}", format_standard_error(parameter.standard_error))
        for parameter in spec.outputs[output_index].parameters
    ]
    table = Table([("parameter", "value", "std. error"), *rows])
    text = "The fitted values, in the order in which get_coefficients returns them."
    return OutputDescription(
        equation=spec.split_outputs()[output_index].format_equation(),
        parameter_table=table,
        parameter_section=Section("Parameters", text, {}, table.number_rows()),
    )


def format_standard_error(standard_error: float | None) -> str:
    """Format `standard_error` for a table, with a dash if it is unknown."""
    return "-" if standard_error is None else f"{standard_error:.2g}"


def append_unit(name: str, unit: str | None) -> str:
    """Return `name` followed by `unit` in parentheses, unless it already ends with the unit."""
    return f"{name} ({unit})" if unit and not name.endswith((f"({unit})", f"[{unit}]")) else name
