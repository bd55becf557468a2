"""Parsing and formatting of terms."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysid2c import ModelError
from sysid2c.model.terms import FUNCTIONS, Factor, format_term, multiply_factors, parse_term

COLUMNS = ["y", "u", "T (°C)", "a*b", "(x)", "v [m/s]", "k", "1", "abs(x)"]
column_and_lag = st.sampled_from(COLUMNS), st.integers(0, 99)
functions, offsets = st.sampled_from(FUNCTIONS), st.sampled_from([0.0, 300.0, -0.1, 1e-7, 2e22])
factor_strategy = st.builds(
    Factor, *column_and_lag, offset=offsets, function=functions
) | st.builds(Factor, *column_and_lag, function=functions, difference=st.just(True))


@given(st.lists(factor_strategy, max_size=5))
def test_a_term_round_trips_through_its_text(factors):
    term = multiply_factors(factors)
    assert parse_term(format_term(term), COLUMNS) == term


@pytest.mark.parametrize("text", ["y[k-1]^2", "y[k-1]**2", " Y[k - 1] * y[K-1] "])
def test_each_notation_of_a_square_parses_to_the_same_term(text):
    assert parse_term(text, COLUMNS) == (Factor("y", 1, 2),)


@given(st.text("yuk[]()-+*^019. e"))
def test_any_text_parses_or_raises_an_error_that_quotes_it(text):
    try:
        term = parse_term(text, COLUMNS)
    except ModelError as error:
        message = str(error)
    else:
        message = repr(text) if parse_term(format_term(term), COLUMNS) == term else ""
    assert repr(text) in message
