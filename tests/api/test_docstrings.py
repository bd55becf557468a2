"""Every public name has a valid numpydoc docstring, and docs/api.md is generated from them."""

import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import validate

GENERATOR_PATH = Path(__file__).parents[2] / "docs/generate_api_reference.py"
generator = SimpleNamespace(**runpy.run_path(str(GENERATOR_PATH)))

OPTIONAL_CHECKS = {
    "ES01",  # an extended summary
    "EX01",  # an example
    "SA01",  # a See Also section
    "PR04",  # a type for each parameter, which the signature has
    "PR06",  # the spelling of types
    "PR08",  # a capital at the start of a description, which may start with a name
    "RT04",  # the same for a return value
    "YD01",  # a Yields section, for a context manager that yields nothing
    "SS05",  # an infinitive verb, which a class's or a property's summary does not have
}
# Other classes are results, whose constructors are private.
CONSTRUCTED_BY_USERS = {
    f"sysid2c.{name}"
    for section in ("Offline estimators", "Recursive estimators")
    for name in generator.NAMES_BY_SECTION[section].split()
} | {"sysid2c.sklearn.Regressor"}


def find_problems(entry):
    """Return numpydoc's messages on the docstring of `entry`."""
    ignored, docstring = set(OPTIONAL_CHECKS), generator.parse_docstring(entry.value)
    is_class = inspect.isclass(entry.value)
    if entry.is_property or not (is_class or generator.has_parameters(entry)):
        ignored.add("RT01")  # the summary says what is returned
    if is_class and not (docstring["Parameters"] or entry.name in CONSTRUCTED_BY_USERS):
        ignored.add("PR01")
    text = entry.value.__doc__ if is_class else inspect.getdoc(entry.value)
    if not text or text.startswith(f"{entry.value.__name__}("):  # the default of a dataclass
        return ["No docstring"]
    errors = validate(get_doc_object(entry.value))["errors"]
    return [message for code, message in errors if code not in ignored]


def test_every_public_name_has_a_docstring_that_matches_its_signature():
    problems = {entry.name: find_problems(entry) for entry in generator.list_entries()}
    assert {"sysid2c.fit", "Model.simulate", "Regressor.coef_", "Comparison"} <= problems.keys()
    assert {name: messages for name, messages in problems.items() if messages} == {}


def test_an_undocumented_parameter_is_detected():
    def scale_signal(values, gain):
        """Scale a signal.

        Parameters
        ----------
        values : ndarray
            The signal.
        """

    (message,) = find_problems(generator.Entry("scale_signal", scale_signal))
    assert "gain" in message


def test_every_public_parameter_has_a_specific_type():
    vague_parameters = [
        f"{entry.name}({name})"
        for entry in generator.list_entries()
        if inspect.isfunction(entry.value)
        for name, parameter in inspect.signature(entry.value).parameters.items()
        if name not in ("self", "cls") and parameter.annotation in (parameter.empty, Any)
    ]
    assert vague_parameters == []


def test_the_api_reference_is_up_to_date():
    if generator.PAGE_PATH.read_text(encoding="utf-8") != generator.render_page():
        pytest.fail("docs/api.md is stale. Run python docs/generate_api_reference.py.")
