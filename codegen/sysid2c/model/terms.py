"""Terms, and their readable form: `1`, `pwm[k]`, `speed[k-1]^2`, `(T[k-1]-300)*abs(u[k])`."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from sysid2c.common.errors import ModelError, UnknownColumnError
from sysid2c.common.names import find_matching_names, suggest_name
from sysid2c.model.limits import MAX_DEGREE, MAX_LAG
from sysid2c.model.struct import FrozenStruct, NonNegative

Function = Literal["abs", "sign", "sqrt"]
FUNCTIONS: tuple[Function | None, ...] = (None, "abs", "sign", "sqrt")  # numbered for the kernels
PLAIN, ABS, SIGN, SQRT = range(4)


class Factor(FrozenStruct, frozen=True, omit_defaults=True, cache_hash=True):
    """function(signal[k - lag] - offset) ** power. The root of a negative number is 0.

    With `difference`, the preceding sample is subtracted in place of an offset.
    """

    signal: str
    lag: Annotated[int, msgspec.Meta(ge=0, le=MAX_LAG)]
    power: Annotated[int, msgspec.Meta(ge=1, le=MAX_DEGREE)] = 1
    offset: float = 0.0
    function: Function | None = None
    difference: bool = False

    @property
    def max_lag(self) -> int:
        """The longest lag that it reads."""
        return self.lag + self.difference

    @property
    def is_plain(self) -> bool:
        """Whether it is a power of one sample, with no function or difference."""
        return not (self.function or self.difference)


Term = tuple[Factor, ...]
CONSTANT: Term = ()


class FittedTerm(FrozenStruct, frozen=True):
    """A term and its coefficient, in the user's units."""

    factors: Term
    coefficient: float
    standard_error: NonNegative | None = None
    err: NonNegative = 0.0  # the error reduction ratio, given the terms before it


def get_degree(term: Term) -> int:
    """Return the sum of the powers in `term`."""
    return sum(factor.power for factor in term)


def is_linear(term: Term) -> bool:
    """Return whether `term` is the constant, or is linear in the samples."""
    return get_degree(term) <= 1 and not any(factor.function for factor in term)


def multiply_factors(factors: Iterable[Factor]) -> Term:
    """Return the product of `factors`, each of power 1. Repeated factors become powers."""
    return tuple(replace(factor, power=count) for factor, count in Counter(factors).items())


def build_quadratic_terms(left: Factor, right: Factor) -> list[Term]:
    """Return the six terms of a full quadratic: 1, a, b, a^2, b^2 and a*b."""
    a, b = left, right
    return [multiply_factors(factors) for factors in ([], [a], [b], [a, a], [b, b], [a, b])]


def remove_factor(term: Term, factor: Factor) -> Term:
    """Return `term` with the power of `factor` reduced by one."""
    reduced = (replace(f, power=f.power - (f == factor)) for f in term)
    return tuple(f for f in reduced if f.power)


def format_sample(signal: str, lag: int) -> str:
    """Return the text of a lagged sample, such as `u[k-2]`."""
    return f"{signal}[k-{lag}]" if lag else f"{signal}[k]"


def format_term(term: Term) -> str:
    """Return the text of `term`, which `parse_term` reads back."""
    return "*".join(map(_format_factor, term)) or "1"


def _format_factor(factor: Factor) -> str:
    text = format_sample(factor.signal, factor.lag)
    if factor.difference:
        text += f"-{format_sample(factor.signal, factor.max_lag)}"
    elif factor.offset:
        text += f"{-factor.offset:+}".removesuffix(".0")
    if factor.offset or not factor.is_plain:
        text = f"{factor.function or ''}({text})"
    return f"{text}^{factor.power}" if factor.power > 1 else text


# A column's name may hold any character, so a factor is located by its `[k-n]`.
_FACTOR = re.compile(
    r"""(?P<open> (?: (?P<abs>abs) | (?P<sign>sign) | (?P<sqrt>sqrt) )? \s* \( \s*+ )?
        (?P<name> (?: (?! \[ \s* k \s* [-\]] ) . )++ )
        \[ \s* k \s* (?: - \s* (?P<lag>\d{1,9}) \s* )? \] \s*
        (?(open)
            (?: - \s* (?P=name) \[ \s* k \s* - \s* (?P<before>\d{1,9}) \s* \]
              | (?P<side>[-+]) \s* (?P<offset> (?:\d+(?:\.\d*)?|\.\d+) (?:e[-+]?\d+)? )
            )? \s* \) \s*
        )
        (?: (?:\^|\*\*) \s* (?P<power>\d{1,9}) \s* )?
        (?: \* \s* (?=\S) | \Z )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_MAX_TERM_LENGTH = 10_000  # characters


def parse_term(text: str, columns: Sequence[str]) -> Term:
    """Parse `text`, a term that is written with the names in `columns`."""
    remainder = text.strip()
    if remainder == "1":
        return CONSTANT
    if len(remainder) > _MAX_TERM_LENGTH:
        raise ModelError(f"A term may have up to {_MAX_TERM_LENGTH:,} characters.")
    factors: list[Factor] = []
    while remainder or not factors:
        if not (match := _FACTOR.match(remainder)):
            raise ModelError(
                f"Cannot read the term {text!r}. Write it like 1, u[k], y[k-1]^2, y[k-1]*u[k-2], "
                "(y[k-1]-300), sqrt(y[k-1]), abs(u[k]-5) or sign(y[k-1]-y[k-2])."
            )
        factor, power = _parse_factor(match, text, columns), int(match["power"] or 1)
        if factor.max_lag > MAX_LAG or not 1 <= power <= MAX_DEGREE - len(factors):
            raise ModelError(
                f"The term {text!r} is out of range: "
                f"lags go up to {MAX_LAG}, and powers and degrees from 1 to {MAX_DEGREE}."
            )
        factors += [factor] * power
        remainder = remainder[match.end() :]
    return multiply_factors(factors)


def _parse_factor(match: re.Match[str], text: str, columns: Sequence[str]) -> Factor:
    lag = int(match["lag"] or 0)
    offset = 0.0 - float(match["side"] + match["offset"]) if match["offset"] else 0.0
    if not math.isfinite(offset):
        raise ModelError(f"The offset in the term {text!r} is too large.")
    if match["before"] and int(match["before"]) != lag + 1:
        raise ModelError(f"In the term {text!r}, a difference must be of neighbouring samples.")
    name = resolve_column(match["name"].strip(), columns, f"The term {text!r}")
    function = next((f for f in FUNCTIONS if f and match[f]), None)
    return Factor(name, lag, 1, offset, function, bool(match["before"]))


def resolve_column(name: str, columns: Sequence[str], where: str) -> str:
    """Return the one of `columns` that `name` means. `where` starts the message of an error."""
    matches = find_matching_names(name, columns, by_position=False)
    if len(matches) == 1:
        return matches[0]
    raise UnknownColumnError(
        f"{where} names {name!r}, which is not a column. {suggest_name(name, matches or columns)}"
    )


def find_term(text: str, terms: Sequence[Term], columns: Sequence[str]) -> int | None:
    """Return the index in `terms` of the term `text`, whose offsets may be omitted; or None."""
    requested = parse_term(text, columns)
    for with_offsets in (True, False):
        *factor_sets, factor_set = (
            {factor if with_offsets else replace(factor, offset=0.0) for factor in term}
            for term in (*terms, requested)
        )
        if factor_sets.count(factor_set) == 1:
            return factor_sets.index(factor_set)
    return None


def build_unknown_term_error(text: str, terms: Sequence[Term]) -> ModelError:
    """Return the error for a term `text` that is not among the model's `terms`."""
    shown = ", ".join(map(format_term, terms[:12])) + ", ..." * (len(terms) > 12)
    return ModelError(
        f"The model has no term {text!r}. Its terms are {shown}. To be sure of one, name the terms."
    )
