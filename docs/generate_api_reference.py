"""Generate api.md from the numpydoc docstrings: python docs/generate_api_reference.py

The page has every name in `__all__` of the public modules, and every class of the package that
those return. Of a class that has a `Methods` section, only the members that it lists are public.
"""

import inspect
import re
import textwrap
import typing
from annotationlib import Format, call_evaluate_function, get_annotations
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from numpydoc.docscrape import NumpyDocString

from sysid2c.model.calls import STATUS_DESCRIPTIONS, Status

PAGE_PATH = Path(__file__).with_name("api.md")
PUBLIC_MODULES = ("sysid2c", "sysid2c.testing", "sysid2c.sklearn")
NAMES_BY_SECTION = {
    "Logs and excitation": "read_log Log inspect excite Excitation",
    "Identification": "fit front compare wiener",
    "Offline estimators": "Ridge TLS ELS Descent",
    "Recursive estimators": "Auto RLS RELS LMS NLMS Affine PCR",
    "Models": "load Model Online Run Status write_predictions",
    "Code generation and verification": (
        "emit_c stale_c holding verify_c verify_model Verdict assert_equivalent"
    ),
    "Reports": "write_report Plot",
    "Conversions": "from_coefficients from_scipy to_scipy from_sysidentpy Regressor",
    "Errors": "LogError ModelError CheckError",
    "For front ends": (
        "estimator_named estimators_named targets_named check_writable check_emit_options "
        "when_compiling"
    ),
}
# Classes that public members expose, but that model-file.md describes or that are internal.
UNLISTED_CLASSES = {"ModelSpec", "SourceText"}
_LINE_LENGTH = 100
_INTRODUCTION = """\
# API reference

Generated from the docstrings by `python docs/generate_api_reference.py`; do not edit it.
[Python](python.md) introduces these names. The examples run in the repository's root, after:

```pycon
>>> import sysid2c
```
"""
_ALIAS_NOTE = """\
`Recursive` is the base class of `RLS`, `RELS`, `LMS`, `NLMS` and `Affine`, and `Batch` is any
[offline estimator](#offline-estimators). `DataFrameLike` is a pandas or Polars frame."""


class Entry(NamedTuple):
    """A documented function, class, method or property."""

    name: str  # as a user writes it, such as "sysid2c.fit" or "Model.simulate"
    value: Any  # for a property, its getter
    is_property: bool = False


def parse_docstring(value: object) -> NumpyDocString:
    """Parse the docstring of `value`. A method may inherit one, but a class may not."""
    text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
    return NumpyDocString(inspect.cleandoc(text or ""))


def has_parameters(entry: Entry) -> bool:
    """Return whether the function of `entry` has a parameter other than `self`."""
    return bool(inspect.signature(entry.value).parameters.keys() - {"self", "cls"})


def list_exports() -> dict[str, Entry]:
    """Return the functions and classes in `__all__` of the public modules, by unqualified name."""
    return {
        name: Entry(f"{module.__name__}.{name}", value)
        for module in map(import_module, PUBLIC_MODULES)
        for name in module.__all__
        if callable(value := getattr(module, name))
    }


def list_members(cls: type) -> Iterator[Entry]:
    """Yield the public methods and properties that `cls` defines or inherits in the package."""
    docstring = parse_docstring(cls)
    listed_methods = {
        method.name.partition("(")[0] or method.type for method in docstring["Methods"]
    }
    attribute_names = _list_attribute_names(cls)
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if _is_in_package(base):
            members |= vars(base)
    for name, member in members.items():
        if name.startswith("_") or name in attribute_names:
            continue
        if listed_methods and name not in listed_methods:
            continue
        qualified_name, function = f"{cls.__name__}.{name}", getattr(member, "__func__", member)
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            yield Entry(qualified_name, getter, is_property=True)
        # scikit-learn adds its own metadata-routing methods to every subclass.
        elif inspect.isfunction(function) and _is_in_package(function):
            yield Entry(qualified_name, function)


def list_result_types() -> list[Entry]:
    """Return the classes that are not exported, but that a user receives from those that are."""
    pending = [entry.value for entry in list_exports().values()]
    visited, result_types = set(pending), []
    while pending:
        for cls in _list_returned_classes(pending.pop()):
            is_settings_base = any(cls in getattr(each, "__mro__", ()) for each in visited)
            if not is_settings_base and cls.__name__ not in UNLISTED_CLASSES:
                visited.add(cls)
                pending.append(cls)
                result_types.append(Entry(cls.__name__, cls))
    return sorted(result_types, key=lambda entry: entry.name)


def list_entries() -> Iterator[Entry]:
    """Yield everything that the page documents."""
    for entry in [*list_exports().values(), *list_result_types()]:
        yield entry
        if inspect.isclass(entry.value):
            yield from list_members(entry.value)


def render_page() -> str:
    """Return the Markdown of api.md."""
    exports = list_exports()
    sections = {
        title: [exports.pop(name) for name in names.split()]
        for title, names in NAMES_BY_SECTION.items()
    }
    if exports:
        raise LookupError(f"Add {', '.join(exports)} to NAMES_BY_SECTION.")
    sections["Result types"] = list_result_types()
    index = [(title, ", ".join(map(_render_link, entries))) for title, entries in sections.items()]
    blocks = [_INTRODUCTION.rstrip(), _render_table(("topic", "names"), index)]
    for title, entries in sections.items():
        blocks.append(f"## {title}")
        for entry in entries:
            blocks += _render_entry(entry, "###")
    aliases = [(f"`{alias.__name__}`", f"`{text}`") for alias, text in _list_aliases().items()]
    blocks += ["## Type aliases", _ALIAS_NOTE, _render_table(("alias", "type"), sorted(aliases))]
    return "\n\n".join(blocks) + "\n"


def _is_in_package(value: object) -> bool:
    return getattr(value, "__module__", "").partition(".")[0] == "sysid2c"


def _list_attribute_names(cls: type) -> set[str]:
    attributes = parse_docstring(cls)["Attributes"]
    return {name.strip() for attribute in attributes for name in attribute.name.split(",")}


def _walk_annotation(annotation: Any) -> Iterator[Any]:
    """Yield `annotation` and, recursively, its origin, its arguments and an alias's value."""
    if isinstance(annotation, typing.ForwardRef):
        return
    yield annotation
    children = [typing.get_origin(annotation), *typing.get_args(annotation)]
    if isinstance(annotation, typing.TypeAliasType) and _is_in_package(annotation):
        children = [annotation.__value__]
    for child in children:
        if child is not None and child is not annotation:  # Generic is its own origin
            yield from _walk_annotation(child)


def _list_returned_classes(value: Any) -> list[type]:
    """Return the package's classes in a return type, or in a class's public members' types."""
    if inspect.isclass(value):
        fields = get_annotations(value, format=Format.FORWARDREF)
        annotations = [fields.get(name) for name in sorted(_list_attribute_names(value))]
        annotations += getattr(value, "__orig_bases__", ())  # as in list[Verdict]
        functions = [member.value for member in list_members(value)]
    else:
        annotations, functions = [], [value]
    annotations += (get_annotations(function).get("return") for function in functions)
    nodes = (node for annotation in annotations for node in _walk_annotation(annotation))
    return [node for node in nodes if inspect.isclass(node) and _is_in_package(node)]


def _list_aliases() -> dict[typing.TypeAliasType, str]:
    """Return the package's type aliases in the public functions' parameters, with their values."""
    functions = [entry.value for entry in list_entries() if inspect.isfunction(entry.value)]
    return {
        node: call_evaluate_function(node.evaluate_value, Format.STRING)
        for function in functions
        for annotation in get_annotations(function).values()
        for node in _walk_annotation(annotation)
        if isinstance(node, typing.TypeAliasType) and _is_in_package(node)
    }


def _render_link(entry: Entry) -> str:
    return f"[`{entry.name.removeprefix('sysid2c.')}`](#{entry.name.replace('.', '').lower()})"


def _render_entry(entry: Entry, heading: str) -> Iterator[str]:
    """Yield the Markdown blocks of a function, or of a class and its methods."""
    docstring, is_class = parse_docstring(entry.value), inspect.isclass(entry.value)
    members = list(list_members(entry.value)) if is_class else []
    yield f"{heading} `{entry.name}`"
    if not is_class or docstring["Parameters"]:
        yield f"```\n{_format_signature(entry)}\n```"
    yield from (
        "\n".join(docstring[key]) for key in ("Summary", "Extended Summary") if docstring[key]
    )
    for section, label in (("Parameters", "parameter"), ("Attributes", "attribute")):
        rows = [
            (
                _quote_names(item.name or item.type),
                item.type if item.name else "",
                " ".join(item.desc),
            )
            for item in docstring[section]
        ]
        if section == "Attributes":
            rows += (_describe_property(member) for member in members if member.is_property)
        if rows:
            yield _render_table((label, "type", "description"), rows)
    if entry.value is Status:
        flags = [(f"`{flag.name}`", str(flag.value), STATUS_DESCRIPTIONS[flag]) for flag in Status]
        yield _render_table(("flag", "value", "meaning"), flags)
    for section in ("Returns", "Yields", "Raises"):
        for item in docstring[section]:
            yield _wrap(f"**{section}** `{item.type}`: {' '.join(item.desc)}")
    if docstring["Notes"]:
        yield "\n".join(docstring["Notes"])
    if docstring["Examples"]:
        yield "\n".join(["```pycon", *docstring["Examples"], "```"])
    for member in members:
        if not member.is_property:
            yield from _render_entry(member, f"{heading}#")


def _describe_property(member: Entry) -> tuple[str, str, str]:
    docstring = parse_docstring(member.value)
    type_text = get_annotations(member.value, format=Format.STRING)["return"]
    description = " ".join([*docstring["Summary"], *docstring["Extended Summary"]])
    return _quote_names(member.name.rpartition(".")[2]), f"`{type_text}`", description


def _format_signature(entry: Entry) -> str:
    signature = inspect.signature(entry.value, annotation_format=Format.STRING)
    parameters = [
        each for each in signature.parameters.values() if each.name not in ("self", "cls")
    ]
    signature = signature.replace(parameters=parameters)
    if inspect.isclass(entry.value):
        signature = signature.replace(return_annotation=signature.empty)
    name = entry.name.rpartition(".")[2]
    return name + signature.format(
        max_width=_LINE_LENGTH - len(name), quote_annotation_strings=False
    )


def _quote_names(names: str) -> str:
    return ", ".join(f"`{name.strip()}`" for name in names.split(","))


def _wrap(text: str) -> str:
    return textwrap.fill(text, _LINE_LENGTH, break_long_words=False, break_on_hyphens=False)


def _render_table(header: tuple[str, ...], rows: list[Any]) -> str:
    def render_row(cells: tuple[str, ...]) -> str:
        escaped = (re.sub(r"\s+", " ", cell).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join([render_row(header), "|---" * len(header) + "|", *map(render_row, rows)])


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8", newline="\n")
    print(f"Wrote {PAGE_PATH}.")
