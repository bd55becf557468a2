"""Render a model as HTML: the report, and the view that a notebook displays."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple

import jinja2

from sysid2c.emit.template_cache import create_template_cache
from sysid2c.model.description import Description, OutputDescription, Table
from sysid2c.model.spec import ModelSpec, OutputSpec
from sysid2c.report.replay import Replay
from sysid2c.report.sections import build_sections, format_output_prefix
from sysid2c.report.summary import (
    FREE_RUN_NOTE,
    build_description,
    build_score_table,
    describe_inputs,
    list_facts,
)
from sysid2c.report.text import replace_unprintable
from sysid2c.verify.verdict import Verdict
lazy from sysid2c.report.svg import render_inline

_MAX_PLOTS_PER_SECTION = 12


class Headline(NamedTuple):
    """A card at the top of the report, with one prominent `value`."""

    label: str
    value: str
    explanation: str
    css_class: Literal["", "pass", "fail", "unknown"] = ""


def render_report(spec: ModelSpec, replay: Replay | None, verdicts: Sequence[Verdict]) -> str:
    """Return the report of `spec` as one self-contained HTML page."""
    description = build_description(spec)
    if spec.has_output:
        title = f"Model of {', '.join(output.signal.name for output in spec.outputs)}"
        headlines = list(map(_build_error_headline, spec.outputs, description.outputs, strict=True))
    else:
        title, headlines = f"Monitor of {len(spec.inputs)} sensors", []
    return _render_template(
        "page.html.j2",
        **_build_common_context(spec, description),
        title=title,
        inputs=[signal.name for signal in spec.inputs],
        headlines=[*headlines, _build_verification_headline(verdicts)],
        verdicts=[(verdict.identical, _format_verdict(verdict)) for verdict in verdicts],
        cost_table=_build_cost_table(verdicts),
        sections_by_output=build_sections(spec, description, replay),
        max_plots=_MAX_PLOTS_PER_SECTION,
        render_plot=render_inline,
    )


def render_notebook_view(spec: ModelSpec) -> str:
    """Return an HTML fragment with the equation, tables and notes of `spec`, and no plots."""
    context = _build_common_context(spec, build_description(spec))
    return _render_template("notebook.html.j2", **context)


def _build_common_context(spec: ModelSpec, description: Description) -> dict[str, Any]:
    """Return the template variables that the report and the notebook view share."""
    notes = [*describe_inputs(spec), *spec.notes]
    return {
        "equation": "\n".join(spec.format_equation()),
        "notes": [*notes, FREE_RUN_NOTE] if len(spec.outputs) > 1 else notes,
        "outputs": [
            {
                "prefix": format_output_prefix(spec, index),
                "parameter_table": output_description.parameter_table,
                "score_table": build_score_table(spec.outputs[index], output_description),
                "facts": list_facts(spec, index, output_description),
            }
            for index, output_description in enumerate(description.outputs)
        ],
    }


def _build_error_headline(output: OutputSpec, description: OutputDescription) -> Headline:
    """Return the card with the first RMSE of the score table, if that is on held-out rows."""
    name, unit = output.signal.name, output.signal.unit
    if not output.held_out:
        explanation = "No rows were held out, so there is no error on unseen rows."
        return Headline(f"Error of {name}", "Not validated", explanation, "unknown")
    header, (row_label, rmse, *_, mean_rmse) = build_score_table(output, description).rows[:2]
    return Headline(
        f"{header[1].capitalize()} RMSE of {name}",
        f"{rmse} {unit}" if unit else rmse,
        f"On the {row_label}. Always predicting the mean gives {mean_rmse}.",
    )


def _build_verification_headline(verdicts: Sequence[Verdict]) -> Headline:
    """Return the card that says whether the C matched the reference on every target."""
    label = "The C against its Python reference"
    if len(verdicts) == 0:  # not `not verdicts`: a `Verdicts` is also false if a bit differs
        return Headline(label, "Not checked", "Run sysid2c verify to compare them.", "unknown")
    if failed_targets := ", ".join(verdict.target for verdict in verdicts if not verdict):
        return Headline(label, "Different", f"A bit differs on {failed_targets}.", "fail")
    targets = ", ".join(verdict.target for verdict in verdicts)
    return Headline(label, "Identical", f"Every bit of output and state, on {targets}.", "pass")


def _format_verdict(verdict: Verdict) -> str:
    """Format `verdict` without its costs, and without the directory of any log that it names."""
    if difference := verdict.difference:
        difference = replace(difference, signal=re.split(r"[\\/]", difference.signal)[-1])
    return str(replace(verdict, difference=difference, costs=None))


def _build_cost_table(verdicts: Sequence[Verdict]) -> Table:
    """Return the memory and cycle costs, with a column for each chip among `verdicts`."""
    chips = [(verdict.target, verdict.costs) for verdict in verdicts if verdict.costs]
    if not chips:
        return Table()
    call = chips[0][1].call
    fields_by_label = {
        "Flash, bytes": "flash_bytes",
        f"Flash for init and {call} alone": "least_flash_bytes",
        "RAM, bytes": "ram_bytes",
        "Stack, bytes": "stack_bytes",
        f"Instructions in one {call}": "instructions",
        "Cycles, estimated": "cycles",
        "Cycles on extreme samples": "worst_cycles",
    }
    rows = [
        (label, *(f"{getattr(costs, field):,}" for _, costs in chips))
        for label, field in fields_by_label.items()
    ]
    return Table([("", *(target for target, _ in chips)), *rows])


def _render_template(template: str, **context: Any) -> str:
    """Render `template`, escaping markup and replacing control characters, which have no escape."""
    return replace_unprintable(_get_environment().get_template(template).render(context))


@cache
def _get_environment() -> jinja2.Environment:
    """Return the Jinja environment of the report's templates."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader("sysid2c.templates", "report"),
        bytecode_cache=create_template_cache("report", __file__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
