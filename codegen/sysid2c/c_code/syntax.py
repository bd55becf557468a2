"""C literals, comments, index expressions and loops."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_INDENT = "    "


def format_literal(value: float, dtype: type[np.number]) -> str:
    """Return the shortest C literal of type `dtype` that a compiler reads back as `value`."""
    if issubclass(dtype, np.integer):  # C has no negative literals, and 2147483648 is too large
        return "(-2147483647 - 1)" if value == -(2**31) else str(int(value))
    number = np.dtype(dtype).type(value)
    if number == 0 or 1e-4 <= abs(float(number)) < 1e9:
        digits = np.format_float_positional(number, trim="0")
    else:
        digits = np.format_float_scientific(number, trim="0")
    return digits + ("f" if dtype is np.float32 else "")


def escape_comment(text: str) -> str:
    """Return `text` changed so that it cannot close or open a C comment, or form a trigraph."""
    printable = "".join(c if c.isprintable() and c != "\\" else " " for c in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable)


@dataclass(frozen=True)
class IndexExpression:
    """An unsigned C expression that is not a constant, such as a loop's index.

    Python's operators build larger ones, so that a template writes `j * n + i` whether `j` is a
    loop variable or, in a loop of one iteration, an integer. Adding 0 or multiplying by 1 vanishes.
    """

    text: str
    is_compound: bool = False

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: Index) -> Index:
        return self if other == 0 else _combine_operands(self, "+", other)

    def __radd__(self, other: int) -> Index:
        return self if other == 0 else _combine_operands(other, "+", self)

    def __sub__(self, other: Index) -> Index:
        return self if other == 0 else _combine_operands(self, "-", other)

    def __mul__(self, other: Index) -> Index:
        return self if other == 1 else _combine_operands(self, "*", other)

    def __floordiv__(self, other: int) -> Index:
        return _combine_operands(self, "/", other)


type Index = int | IndexExpression


def format_unsigned(index: Index) -> str:
    """Return `index` as an unsigned C expression."""
    return f"{index}u" if isinstance(index, int) else index.text


def format_address(array: object, offset: Index = 0) -> str:
    """Return a C pointer to element `offset` of `array`."""
    return str(array) if offset == 0 else f"&{array}[{offset}]"


def format_loop(
    render_body: Callable[[Index], str],
    start: Index,
    stop: Index,
    *,
    index: str,
    index_type: str,
    step: int,
    descending: bool,
    pragma: str,
) -> str:
    """Return the lines of a `for` loop over `range(start, stop, step)`.

    `render_body` returns the body for a given index, indented as it is inside the loop. A loop of
    no iterations gives no text, and a loop of one gives its body with a constant index. A
    `descending` loop runs from `stop - 1` down to `start`, which must be at least 1.
    """
    if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
        lines = render_body(start).splitlines(keepends=True) if stop > start else []
        return "".join(line.removeprefix(_INDENT) for line in lines)
    body = render_body(IndexExpression(index))
    margin = " " * (len(body) - len(body.lstrip(" ")) - len(_INDENT))
    if descending:
        clauses = f"{format_unsigned(stop - 1)}; {index} > {format_unsigned(start - 1)}; {index}--"
    else:
        increment = "++" if step == 1 else f" += {step}u"
        clauses = f"{format_unsigned(start)}; {index} < {_format_operand(stop)}; {index}{increment}"
    head = f"{margin}{pragma}\n" if pragma else ""
    return f"{head}{margin}for ({index_type} {index} = {clauses}) {{\n{body}{margin}}}\n"


def _format_operand(index: Index) -> str:
    is_compound = isinstance(index, IndexExpression) and index.is_compound
    return f"({index})" if is_compound else format_unsigned(index)


def _combine_operands(left: Index, operator: str, right: Index) -> IndexExpression:
    text = f"{_format_operand(left)} {operator} {_format_operand(right)}"
    return IndexExpression(text, is_compound=True)
