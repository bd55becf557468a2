"""Describe a NARX model for its summary and its report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sysid2c.common.arrays import FloatArray
from sysid2c.families.narx.linear import compute_linear_weights
from sysid2c.families.narx.spec import NarxOutput, NarxSpec
from sysid2c.model.description import (
    Description,
    Guide,
    OutputDescription,
    PlotData,
    Section,
    Series,
    Table,
    append_unit,
    build_output_description,
    format_standard_error,
)
from sysid2c.model.terms import FittedTerm, format_term, is_linear

_MIN_RELATIVE_ERR = 1e-12  # the lowest value on the ERR plot, relative to the largest


def describe_model(spec: NarxSpec) -> Description:
    """Return the terms of each output, its filter, noise model and search, and linear weights."""
    first_filter = spec.outputs[0].filter
    summary = first_filter and summarize_terms(first_filter.signal.name, first_filter.terms)
    has_filter = any(output.filter for output in spec.outputs)
    return Description(
        [_describe_output(spec, index) for index in range(len(spec.outputs))],
        build_summary_fields(filter=summary),
        linear_weights=None if has_filter else compute_weights_if_linear(spec),
    )


def describe_terms(spec: NarxSpec, output_index: int) -> OutputDescription:
    """Describe an output that is a sum of terms, with each term's error reduction ratio (ERR)."""
    output = spec.outputs[output_index]
    rows = [
        (
            term.name,
            f"{term.value:.7g}",
            format_standard_error(term.standard_error),
            f"{term.err:.4g}",
        )
        for term in output.parameters
    ]
    table = Table([("term", "coefficient", "std. error", "ERR"), *rows])
    text = (
        "The error reduction ratio (ERR) is the fraction of the output that a term explains, "
        "given the terms before it."
    )
    plots = _build_err_plots(output.terms)
    return replace(
        build_output_description(spec, output_index),
        parameter_table=table,
        parameter_section=Section("Terms", text, plots, table.number_rows()),
        unquantized=output.unquantized,
    )


def compute_weights_if_linear(spec: NarxSpec) -> FloatArray | None:
    """Return `Description.linear_weights` of a model with no hidden signal; None if nonlinear."""
    if all(is_linear(term.factors) for output in spec.outputs for term in output.terms):
        return compute_linear_weights(spec)[0]
    return None


def build_summary_fields(**fields: Any) -> dict[str, Any]:
    """Return `fields`, with an empty value for each missing key of the other built-in families.

    Every built-in kind has the same keys in its summary, so that scripts need not test for them.
    """
    return {"nodes": [], "filter": None, "pca": None, **fields}


def summarize_terms(name: str, terms: Sequence[FittedTerm]) -> dict[str, Any]:
    """Return the hidden signal `name`, which is the sum of `terms`, as plain data for JSON."""
    summaries = [{"term": format_term(t.factors), "coefficient": t.coefficient} for t in terms]
    return {"name": name, "terms": summaries}


def _describe_output(spec: NarxSpec, output_index: int) -> OutputDescription:
    """Add the hidden filter, the noise model and the search's results to the output's terms."""
    output, facts = spec.outputs[output_index], []
    if output.filter:
        facts.append(f"Hidden: {output.filter.signal.name} is a fixed filter of the inputs")
    if output.noise:
        facts.append(f"Noise: {output.noise} is the one-step error, and 0 in a free run")
    sections = [_build_front_section(output)] if output.front else []
    return replace(describe_terms(spec, output_index), facts=facts, closing_sections=sections)


def _build_err_plots(terms: Sequence[FittedTerm]) -> dict[str, PlotData]:
    """Return the bar chart of the ERR of `terms`, or no plot if none has been computed."""
    err = np.array([term.err for term in terms])
    if not err.any():
        return {}
    bars = Series("ERR", np.arange(1.0, len(err) + 1), err, "bars")
    title, y_floor = "Error reduction ratio of each term", _MIN_RELATIVE_ERR * err.max()
    return {"err": PlotData(title, "term", "ERR", (bars,), log_y=True, y_floor=y_floor)}


def _build_front_section(output: NarxOutput) -> Section:
    """Return the section on the Pareto front of cross-validated error against term count."""
    term_counts, errors = np.array(output.front, np.float64).T
    plot = PlotData(
        "The lowest error at each model size",
        "number of terms",
        append_unit("cross-validated RMSE", output.signal.unit),
        (
            Series("", term_counts, errors, "steps"),
            Series("best found", term_counts, errors, "dots"),
        ),
        (Guide(f"chosen: {output.term_count}", "x", (output.term_count,)),),
        log_y=bool(0 < 10 * errors.min() < errors.max()),
    )
    text = (
        "Each size at which the search found a clearly better model. These errors selected the "
        "model, so they are not errors on unseen rows."
    )
    return Section("Error against cost", text, {"front": plot})
