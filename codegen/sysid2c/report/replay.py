"""The results of running a model over logs, and the report's sections that plot them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.arrays import FloatArray
from sysid2c.model.description import (
    Description,
    Guide,
    PlotData,
    Section,
    Series,
    append_unit,
)
from sysid2c.model.spec import ModelSpec
from sysid2c.model.terms import CONSTANT, format_term
from sysid2c.report.plot import compute_time_axis

_MIN_RELATIVE_STATISTIC = 1e-3  # the lowest value on a statistic's plot, relative to its limit


class Replay(NamedTuple):
    """A model's run over concatenated logs. Signals have a column for each output."""

    is_boundary: NDArray[np.bool_]  # the rows of NaN inserted between two logs, or at a time gap
    measured: FloatArray
    simulated: FloatArray  # by the frozen model; NaN while measurements fill its history
    adaptive_predictions: FloatArray | None  # None if the model does not learn
    parameter_paths: list[dict[int, FloatArray]]  # for each output, by parameter index
    statistics: FloatArray  # a column for each of `Description.statistics`


class ReplaySections:
    """Builds the sections that show one output of a model along a replay."""

    def __init__(
        self, spec: ModelSpec, description: Description, replay: Replay, output_index: int
    ) -> None:
        self._spec, self._description, self._replay = spec, description, replay
        self._index, self._output = output_index, spec.outputs[output_index]
        self._time, self._time_label = compute_time_axis(spec, np.cumsum(~replay.is_boundary) - 1)
        boundary_times = tuple(self._time[replay.is_boundary].tolist())
        self._boundaries = (Guide("join or gap", "x", boundary_times),) if boundary_times else ()

    def build_simulation_section(self) -> Section:
        """Return the section that compares the measured output with the model's."""
        is_soft_sensor = self._description.outputs[self._index].is_soft_sensor
        text = (
            "Each estimate is made before its label is known."
            if is_soft_sensor
            else "A free run: once measurements have filled its history, the model sees only "
            "inputs."
        ) + (
            " The saved model is fitted on every row of its log, so on that log this shows the "
            "fit, not the error on unseen rows."
        )
        plots = self._build_simulation_plots(is_soft_sensor) if self._spec.has_output else {}
        return Section("On the log", text, plots)

    def build_monitoring_section(self) -> Section:
        """Return the section that compares each monitoring statistic with its limit."""
        plots = {
            statistic.plot_name: PlotData(
                f"{statistic.symbol}: high for {statistic.meaning}",
                self._time_label,
                statistic.symbol,
                (Series(statistic.symbol, self._time, values),),
                (Guide("limit", "y", (statistic.limit,)), *self._boundaries),
                log_y=True,
                y_floor=_MIN_RELATIVE_STATISTIC * statistic.limit,
                wide=True,
            )
            for statistic, values in zip(
                self._description.statistics, self._replay.statistics.T, strict=True
            )
        }
        text = "A sample raises an alarm when any statistic is over its limit."
        return Section("Monitoring", text, plots)

    def build_learning_section(self) -> Section:
        """Return the section with the path of each traced parameter, beside its fitted value."""
        parameters, plots = self._output.parameters, {}
        for index, path in self._replay.parameter_paths[self._index].items():
            name = parameters[index].name
            plots[f"path of {name}"] = PlotData(
                "The constant" if name == format_term(CONSTANT) else f"Coefficient of {name}",
                self._time_label,
                "",
                (Series("learning", self._time, path),),
                (Guide("fitted", "y", (parameters[index].value,)), *self._boundaries),
            )
        text = "The coefficients after each update, as the C would learn them from these rows."
        if len(plots) < len(parameters):
            text += f" Shown: {len(plots)} of {len(parameters)}. The rest are fixed or matter less."
        return Section("Learning", text, plots)

    def _build_simulation_plots(self, is_soft_sensor: bool) -> dict[str, PlotData]:
        """Return the plots of the measured and modeled output, and of their difference."""
        replay, time = self._replay, self._time
        values = replay.measured[:, self._index]
        is_sparse = np.isnan(values).mean() > 0.5
        measured = Series("measured", time, values, "dots" if is_sparse else "line", "gray")
        label = "frozen" if is_soft_sensor else "simulated"
        estimates = [Series(label, time, replay.simulated[:, self._index])]
        if is_soft_sensor and replay.adaptive_predictions is not None:
            predictions = replay.adaptive_predictions[:, self._index]
            estimates.append(Series("learning", time, predictions, color="orange"))
        errors = [
            estimate._replace(
                label=estimate.label if is_soft_sensor else "error",
                y=values - estimate.y,
                style=measured.style,
            )
            for estimate in estimates
        ]
        participle = "estimated" if is_soft_sensor else "simulated"
        return {
            "simulation": self._build_output_plot(
                f"Measured against {participle}", [measured, *estimates]
            ),
            "error": self._build_output_plot(f"Measured minus {participle}", errors),
        }

    def _build_output_plot(self, title: str, series: Sequence[Series]) -> PlotData:
        """Return a full-width plot of `series` against time, in the output's unit."""
        y_label = append_unit(self._output.signal.name, self._output.signal.unit)
        return PlotData(
            title, self._time_label, y_label, tuple(series), self._boundaries, wide=True
        )
