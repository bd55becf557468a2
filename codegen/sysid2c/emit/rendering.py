"""Rendering a plan to the text of its C files."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from sysid2c.c_code import syntax
from sysid2c.c_code.context import TemplateName
from sysid2c.c_code.writer import MAX_REGISTER_ROW, CodeWriter
from sysid2c.emit.context import build_model_context
from sysid2c.emit.header_context import HeaderContext
from sysid2c.emit.options import EmitOptions
from sysid2c.emit.submodel_context import SubmodelContext
from sysid2c.emit.template_cache import create_template_cache
from sysid2c.model.adaptation import ERROR_GROWTH_FACTOR, SMOOTHING_SHIFT, SPIKE_MEMORY_SAMPLES
from sysid2c.model.calls import Status
from sysid2c.model.formats import FORMATS
from sysid2c.model.plan import Plan

_RUNTIME_PACKAGE = "sysid2c.runtime_c"
_HELPERS_HEADER = "sysid2c_helpers.h.j2"
# The headers that the helpers include, the direct one first.
_FIXED_POINT_HEADERS = ("sysid2c_q_format.h", "sysid2c_compiler.h")
_FLOATING_POINT_HEADERS = ("sysid2c_ieee754.h", "sysid2c_compiler.h", "sysid2c_cortex_m.h")


def render_model(plan: Plan, name: str, options: EmitOptions) -> dict[str, str]:
    """Return the text of each C file of the model `name`, by the file's name."""
    precision, context = plan.spec.precision, build_model_context(plan, name, options)
    submodels: list[SubmodelContext] = context["submodels"]

    def render_for_submodel(template: TemplateName | None, submodel: SubmodelContext) -> str:
        variables = context | submodel.get_variables()
        return render_template(template, precision, variables) if template else ""

    included = dict(_render_runtime_header(h, precision) for h in _list_runtime_headers(submodels))
    indirect = dict(_render_runtime_header(h, precision) for h in _get_base_headers(precision))
    declarations = render_for_submodel(submodels[0].family.header_template, submodels[0])
    signal_macros = [*context["inputs"], *context["outputs"]]
    context |= {
        "included_headers": list(included),
        "submodel_sources": [render_for_submodel(s.family.template, s) for s in submodels],
        "header": HeaderContext(plan, name, submodels, signal_macros, declarations),
    }
    return {
        f"{name}.h": render_template("common/model.h.j2", precision, context),
        f"{name}.c": render_template("common/model.c.j2", precision, context),
        **included,
        **indirect,
    }


def render_template(template: TemplateName, precision: str, context: Mapping[str, Any]) -> str:
    """Render `template` with the variables in `context`.

    `precision` sets the type of the literals that the filter `real` writes.
    """
    return _create_environment(precision).get_template(str(template)).render(context)


def _list_runtime_headers(submodels: Sequence[SubmodelContext]) -> list[str]:
    """Return the files of runtime_c that the model's source includes."""
    owners = [owner for s in submodels for owner in (s.family, s.estimator) if owner]
    headers = [_HELPERS_HEADER, *(header for owner in owners for header in owner.runtime_headers)]
    # Under MSVC's macros, cppcheck misparses a function that directly follows SYSID2C_STRICT_END.
    # The rendered headers end with that, so they come last.
    return sorted(dict.fromkeys(headers), key=lambda header: header.endswith(".j2"))


def _get_base_headers(precision: str) -> Sequence[str]:
    return _FIXED_POINT_HEADERS if FORMATS[precision].is_fixed else _FLOATING_POINT_HEADERS


def _render_runtime_header(source: str, precision: str) -> tuple[str, str]:
    """Return the name and the text of the header from the file `source` of runtime_c."""
    if not source.endswith(".j2"):
        return source, (resources.files(_RUNTIME_PACKAGE) / source).read_text(encoding="utf-8")
    c = CodeWriter("sysid2c", precision)
    context = {
        "c": c,
        "precision": precision,
        "suffix": c.suffix,
        "SUFFIX": c.suffix.upper(),
        "real": c.real,
        "wide": c.wide,
        "bits": c.format.bits,
        "fixed": c.format.is_fixed,
        "largest": c.format.largest,
        "hot": c.inline,
        "unroll": c.unroll_pragma,
        "max_count": MAX_REGISTER_ROW,
        "arithmetic_header": _get_base_headers(precision)[0],
        "status_flags": [Status.REJECTED, Status.CLAMPED, Status.OUTSIDE, Status.FAR_OUTSIDE],
        "spike_memory": SPIKE_MEMORY_SAMPLES,
        "spike_ratio": ERROR_GROWTH_FACTOR,
        "smoothing_shift": SMOOTHING_SHIFT,
    }
    name = f"{source.removesuffix('.h.j2')}_{c.suffix}.h"
    return name, render_template(f"runtime/{source}", precision, context)


def _load_external_template(name: str) -> tuple[str, str, Callable[[], bool]] | None:
    """Return what Jinja needs of the template at the absolute path `name`, if there is one."""
    path = Path(name)
    if not (path.is_absolute() and path.is_file()):
        return None
    source = path.read_text(encoding="utf-8")
    return source, name, lambda: path.is_file() and path.read_text(encoding="utf-8") == source


class _Environment(jinja2.Environment):
    def join_path(self, template: str, parent: str) -> str:
        """Resolve `./NAME` in a template outside the package to the file beside it."""
        return str(Path(parent).parent / template) if template.startswith("./") else template


@cache
def _create_environment(precision: str) -> jinja2.Environment:
    loaders = [
        jinja2.FunctionLoader(_load_external_template),
        jinja2.PackageLoader("sysid2c.templates", "."),
        jinja2.PrefixLoader({"runtime": jinja2.PackageLoader(_RUNTIME_PACKAGE, ".")}),
    ]
    environment = _Environment(
        loader=jinja2.ChoiceLoader(loaders),
        bytecode_cache=create_template_cache(precision, __file__, syntax.__file__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "real": partial(syntax.format_literal, dtype=FORMATS[precision].dtype),
        "comment": syntax.escape_comment,
    }
    return environment
