"""Summarize a model as text for a terminal, and as plain data for JSON."""

from collections.abc import Iterator
from typing import Any

import msgspec

from sysid2c.families import build_plan, get_family
from sysid2c.model.description import (
    Description,
    OutputDescription,
    Table,
    append_unit,
    build_default_description,
)
from sysid2c.model.spec import ModelSpec, OutputSpec
from sysid2c.report.text import format_table, replace_unprintable
lazy from sysid2c.emit.layout import compute_ram_bytes

FREE_RUN_NOTE = "In a free run every output is simulated: none of them is measured."
_MAX_LISTED_LAGS = 4


def build_description(spec: ModelSpec) -> Description:
    """Return the family's description of `spec`, or the default if the family defines none."""
    family = get_family(spec.kind)
    if hasattr(family, "describe_model"):
        return family.describe_model(spec)
    return build_default_description(spec)


def format_model(spec: ModelSpec) -> str:
    """Return the text that `print(model)` shows."""
    paragraphs: list[list[str]] = []
    for index, description in enumerate(build_description(spec).outputs):
        output = spec.outputs[index]
        paragraphs += [
            list(description.equation),
            format_table(*description.parameter_table),
            format_table(*build_score_table(output, description)),
            format_table(*build_residual_table(output)),
            list_facts(spec, index, description),
        ]
    ram_bytes = compute_ram_bytes(build_plan(spec))
    paragraphs += [
        [FREE_RUN_NOTE] if len(spec.outputs) > 1 else [],
        [f"RAM: {ram_bytes:,} bytes. Check on a chip for flash and cycles."],
        list(describe_inputs(spec)),
        [f"Note: {note}" for note in spec.notes],
    ]
    return replace_unprintable("\n\n".join("\n".join(lines) for lines in paragraphs if lines))


def describe_inputs(spec: ModelSpec) -> Iterator[str]:
    """Yield a line of the inputs that the model uses, then one for each reason for exclusion."""
    if spec.has_output:
        yield f"Inputs: {', '.join(spec.used_inputs) or 'none'}"
    names_by_reason: dict[str, list[str]] = {}
    for excluded in spec.excluded_inputs:
        names_by_reason.setdefault(excluded.reason, []).append(excluded.name)
    for reason, names in names_by_reason.items():
        yield f"Not used, as {reason}: {', '.join(names)}"


def list_facts(spec: ModelSpec, output_index: int, description: OutputDescription) -> list[str]:
    """Return lines on an output's precision, sampling and estimators, then its family's lines."""
    output = spec.outputs[output_index]
    facts = [f"Precision: {spec.precision}"]
    if output.fitted and description.unquantized:
        before, after = description.unquantized.free_run_rmse, output.fitted.free_run_rmse
        facts[0] += (
            f". Quantization changes the free-run RMSE from {before:.4g} in float64 to {after:.4g}."
        )
    if spec.sample_time:
        facts.append(f"Sample time: {spec.sample_time.describe()}")
    if spec.decimation:
        facts.append(f"Decimation: {spec.describe_decimation()}")
    facts.append(f"Fitted by: {output.estimator}")
    facts.append(f"Learning: {spec.split_outputs()[output_index].describe_learning()}")
    return [*facts, *description.facts]


def build_score_table(output: OutputSpec, description: OutputDescription) -> Table:
    """Return the RMSE of `output` on the held-out rows, if any, and then on the fitted rows."""
    columns = {**description.score_columns, "mean_rmse": "of the mean"}
    noun = "labels" if description.is_soft_sensor else "rows"
    scores = {}
    if score := output.held_out:
        count = f"{score.rows:,} other" if score.separate else f"last {score.rows:,}"
        scores[f"{count} {noun}, unseen by the fit"] = score
    if score := output.fitted:
        scores[f"all {score.rows:,} {noun}, fitted"] = score
    rows = [
        (label, *(f"{getattr(score, name) or 0:.4g}" for name in columns))
        for label, score in scores.items()
    ]
    header = (append_unit("RMSE", output.signal.unit), *columns.values())
    return Table([header, *rows] if rows else [])


def build_residual_table(output: OutputSpec) -> Table:
    """Return the result of each residual correlation test, on held-out rows if there are any."""
    score = output.held_out or output.fitted
    if not (score and score.correlations):
        return Table()
    title = f"One-step errors, {'unseen' if output.held_out else 'fitted'}"
    rows = [(title, "", "largest", "band")]
    for test in score.correlations:
        lags = ", ".join(map(str, test.significant_lags[:_MAX_LISTED_LAGS]))
        if len(test.significant_lags) > _MAX_LISTED_LAGS:
            lags += ", ..."
        result = f"correlated at lag {lags}" if lags else "uncorrelated"
        largest, band = f"{max(map(abs, test.values)):.2f}", f"{test.band:.2f}"
        rows.append((f"with {test.signal or 'their own past'}", result, largest, band))
    return Table(rows, text_columns=2)


def summarize_model(spec: ModelSpec) -> dict[str, Any]:
    """Return the plain data of `Model.summary()` and `--json`.

    The fields of a single output are at the top level. Those of several are under `outputs`.
    """
    description = build_description(spec)
    outputs = list(map(_summarize_output, spec.split_outputs(), description.outputs, strict=True))
    has_several = len(outputs) > 1
    terms = [
        {
            **({"output": output.signal.name} if has_several else {}),
            "term": parameter.name,
            "coefficient": parameter.value,
            "standard_error": parameter.standard_error,
            "err": parameter.err,
        }
        for output in spec.outputs
        for parameter in output.parameters
    ]
    return {
        **({} if has_several else {"output": outputs[0]["output"]}),
        "inputs": [signal.name for signal in spec.inputs],
        "terms": terms,
        "kind": spec.kind,
        **description.summary_fields,
        "history": spec.history,
        "precision": spec.precision,
        "sample_time": msgspec.to_builtins(spec.sample_time),
        "decimation": msgspec.to_builtins(spec.decimation),
        **({} if has_several else outputs[0]),
        "notes": list(spec.notes),
        "used_inputs": spec.used_inputs,
        "excluded_inputs": msgspec.to_builtins(spec.excluded_inputs),
        "closed_loop": spec.closed_loop,
        **({"outputs": outputs} if has_several else {}),
    }


def _summarize_output(spec: ModelSpec, description: OutputDescription) -> dict[str, Any]:
    """Return the name, estimators and scores of the only output of `spec` as plain data."""
    output = spec.output
    return {
        "output": output.signal.name,
        "estimator": output.estimator,
        "learning": spec.describe_learning() if output.adaptation else None,
        "held_out": msgspec.to_builtins(output.held_out),
        "fitted": msgspec.to_builtins(output.fitted),
        "unquantised": msgspec.to_builtins(description.unquantized),
    }
