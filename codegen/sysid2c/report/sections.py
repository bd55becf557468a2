"""Assemble the report's sections for each output, and collect their plots."""

import numpy as np

from sysid2c.model.description import Description, Guide, PlotData, Section, Series
from sysid2c.model.spec import ModelSpec, OutputSpec
from sysid2c.report.plot import Plot
from sysid2c.report.replay import Replay, ReplaySections
from sysid2c.report.responses import build_response_section, compute_responses
from sysid2c.report.summary import build_description, build_residual_table


def build_sections(
    spec: ModelSpec, description: Description, replay: Replay | None
) -> list[list[Section]]:
    """Return the sections that have content, in page order, for each output of `spec`."""
    weights = description.linear_weights
    responses = None if weights is None else compute_responses(weights, len(spec.inputs))
    sections_by_output = []
    for index, output_description in enumerate(description.outputs):
        residual_section = _build_residual_section(spec.outputs[index])
        sections = [residual_section, output_description.parameter_section]
        if replay:
            replayed = ReplaySections(spec, description, replay, index)
            sections.insert(0, replayed.build_simulation_section())
            sections += [replayed.build_monitoring_section(), replayed.build_learning_section()]
        if responses:
            sections.append(build_response_section(spec, responses, index))
        sections += output_description.closing_sections
        sections_by_output.append([s for s in sections if s.plots or s.table.rows])
    return sections_by_output


def collect_plots(spec: ModelSpec, replay: Replay | None) -> dict[str, Plot]:
    """Return the plots of all sections by name. Those that need a log need a `replay`."""
    return {
        format_output_prefix(spec, index) + name: Plot(**vars(plot))
        for index, sections in enumerate(build_sections(spec, build_description(spec), replay))
        for section in sections
        for name, plot in section.plots.items()
    }


def format_output_prefix(spec: ModelSpec, output_index: int) -> str:
    """Return the prefix of an output's plot names and headings, which is empty for one output."""
    return f"{spec.outputs[output_index].signal.name}: " if len(spec.outputs) > 1 else ""


def _build_residual_section(output: OutputSpec) -> Section:
    """Return the section on the residual correlation tests, with the plots of failures first."""
    score, plots = output.held_out or output.fitted, {}
    for test in sorted(
        score.correlations if score else (), key=lambda test: not test.significant_lags
    ):
        values = np.array(test.values)
        lags = np.arange(len(values), dtype=np.float64) + test.first_lag
        series = [Series("correlation", lags, values, "bars")]
        if (is_outside := np.isin(lags, test.significant_lags)).any():
            series.append(Series("outside", lags[is_outside], values[is_outside], "bars", "orange"))
        plots[f"residuals with {test.signal}" if test.signal else "residuals"] = PlotData(
            f"One-step errors with {test.signal or 'their own past'}",
            "lag",
            "",
            tuple(series),
            (Guide("band", "y", (-test.band, test.band)),),
        )
    text = (
        "If the model is correct, all the bars of a test are within its band with 95% "
        "probability. Correlation with an input indicates a missing term; autocorrelation alone "
        "indicates coloured noise."
    )
    return Section("Residual tests", text, plots, build_residual_table(output))
