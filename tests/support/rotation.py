"""Dividing a matrix of slow test cases between the default suite and the long suite."""

import pytest


def make_case(*values, default):
    """Return a pytest parameter set that has the marker `long` unless `default` is true."""
    return pytest.param(*values, marks=() if default else pytest.mark.long)


def cross_cases(rows, columns, one_in):
    """Return the product of `rows` and `columns`, which are sequences of tuples.

    The default suite runs one diagonal in `one_in`, and so covers each row and each column.
    """
    return [
        make_case(*row, *column, default=(i + j) % one_in == 0)
        for i, row in enumerate(rows)
        for j, column in enumerate(columns)
    ]


def select_every_nth(rows, n):
    """Return `rows` as cases, of which the default suite runs every `n`th."""
    return cross_cases(rows, [()], one_in=n)
