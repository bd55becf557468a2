"""The keywords of `fit`, the typed dicts of its relatives and the families' options agree."""

import dataclasses
import inspect
import typing

import pytest

import sysid2c
from support.plants import simulate_known_model
from sysid2c.api.budgets import Budget
from sysid2c.api.types import CompareKeywords, FrontKeywords
from sysid2c.families.options import list_options_types

FIT_KEYWORDS = {
    name: parameter
    for name, parameter in inspect.signature(sysid2c.fit).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}
BUDGET_LIMITS = {"max_ram", "max_flash", "max_cycles"}


def list_option_names(*models):
    options_types = [list_options_types()[model] for model in models]
    fields = [field for each in (*options_types, Budget) for field in dataclasses.fields(each)]
    return {"decimate", *(field.name for field in fields)}


def test_fit_has_a_keyword_for_each_option_of_each_family():
    assert FIT_KEYWORDS.keys() == list_option_names("narx", "fir", "pcr", "pca", "gmdh")


@pytest.mark.parametrize("model", ["narx", "fir", "pcr", "pca", "gmdh"])
def test_the_defaults_of_fit_are_those_of_the_options(model):
    """`fit` omits a keyword that has its default, so any difference would ignore a value."""
    fields = [*dataclasses.fields(list_options_types()[model]), *dataclasses.fields(Budget)]
    defaults = {field.name: field.default for field in fields if field.name != "model"}
    assert defaults == {name: FIT_KEYWORDS[name].default for name in defaults}


def test_front_and_compare_list_the_keywords_that_apply_to_them():
    assert FrontKeywords.__optional_keys__ == list_option_names("narx") - BUDGET_LIMITS
    excluded = {*BUDGET_LIMITS, "adapt", "validate", "target", "cc"}
    assert CompareKeywords.__optional_keys__ == list_option_names("narx", "gmdh") - excluded


@pytest.mark.parametrize("keywords_type", [FrontKeywords, CompareKeywords])
def test_the_typed_dicts_have_the_types_of_fit(keywords_type):
    types = typing.get_type_hints(keywords_type)
    assert types == {name: FIT_KEYWORDS[name].annotation for name in types}


@pytest.mark.parametrize("function", [sysid2c.fit, sysid2c.front, sysid2c.compare])
def test_a_misspelled_keyword_gets_a_suggestion(function):
    with pytest.raises(TypeError, match=r"'degre'\. Did you mean degree"):
        function(simulate_known_model(0), degre=2)


def test_a_keyword_of_another_family_is_accepted_only_with_its_default():
    log = simulate_known_model(0, 200)
    assert sysid2c.fit(log, taps=2, adapt=None, beam=None).terms == ["u[k]", "u[k-1]"]
    with pytest.raises(sysid2c.ModelError, match="beam is for the model gmdh"):
        sysid2c.fit(log, taps=2, beam=3)


def test_a_setting_of_an_estimator_is_directed_to_adapt():
    with pytest.raises(TypeError, match=r"adapt=RLS\(forgetting=\.\.\.\)"):
        sysid2c.fit(simulate_known_model(0), forgetting=0.99)


def test_a_class_attribute_of_the_options_is_not_an_option():
    with pytest.raises(TypeError, match="no option 'has_output'"):
        sysid2c.fit(simulate_known_model(0), has_output=False)
