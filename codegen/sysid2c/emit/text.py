"""C identifiers made from the names of models, columns and terms."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from sysid2c.common.errors import ModelError

# NAME.h would hide a system header, or NAME_t or NAME_init would clash with a name in one.
_RESERVED_NAME = re.compile(
    r"""assert|complex|ctype|errno|fenv|float|inttypes|iso646|limits|locale|math|setjmp|signal
    |std(align|arg|atomic|bool|def|int|io|lib|noreturn)|strings?|tgmath|threads|time|uchar|wchar
    |wctype|alloca|endian|fcntl|features|malloc|memory|poll|pthread|sched|unistd|arduino
    |u?int(_least|_fast)?(\d+|max|ptr)|s?size|ptrdiff|double|l?l?div|fpos|clock(id)?|timer|pid
    |[ug]?id|off|mode|dev|ino|key|nlink|stack|sigset|register|error|wint|mbstate|blkcnt|blksize
    |caddr|daddr|fsid|loff|quad|mtx|cnd|thrd|tss|sem|atomic|va
    |con|prn|aux|nul|com\d|lpt\d""",
    re.VERBOSE | re.IGNORECASE,
)
_MAX_NAME_LENGTH = 64
# A sample as `format_term` writes it, after its signal's name. An offset may follow it.
_SAMPLE_PATTERN = r"\[k(?:-(?P<lag>\d+))?\](?:[-+][\d.]+(?:e[-+]?\d+)?(?=\)))?"
_OPERATOR_WORDS = {"*": "TIMES", "-": "MINUS", "^": "POW"}


def sanitize_model_name(requested_name: str) -> str:
    """Return the valid and safe prefix for C names that is closest to `requested_name`."""
    name = _make_identifier(requested_name) or "model"
    if len(name) > _MAX_NAME_LENGTH:
        raise ModelError(
            f"A model's name may have up to {_MAX_NAME_LENGTH} characters; got {len(name)}."
        )
    if name[0].isdigit() or name.lower().startswith("sysid2c"):
        return f"model_{name}"
    return f"{name}_model" if _RESERVED_NAME.fullmatch(name) else name


def make_macro_names(labels: Iterable[str]) -> list[str]:
    """Return a distinct upper-case identifier for each of `labels`."""
    names: dict[str, None] = {}
    for index, label in enumerate(labels):
        name = _make_identifier(label).upper()[:_MAX_NAME_LENGTH].rstrip("_") or str(index)
        while name in names:
            name = f"{name}_{index}"
        names[name] = None
    return list(names)


def make_term_macro_names(
    terms: Sequence[tuple[str, str]], signal_macros: Mapping[str, str]
) -> list[str]:
    """Return a distinct upper-case identifier for each term, which its position does not affect.

    `y[k-1]^2*u[k]` gives `Y_K1_POW_2_TIMES_U_K`. A factor's offset is left out, since it changes
    with every fit. Names that would be equal or too long end in a checksum of their term's text.

    Parameters
    ----------
    terms : sequence of (str, str)
        A prefix, which may be empty, and the term's text.
    signal_macros : mapping of str to str
        The identifier of each signal, by its name.
    """
    signals = "|".join(map(re.escape, sorted(signal_macros, key=len, reverse=True)))
    token = re.compile(rf"(?P<signal>{signals}|\w+){_SAMPLE_PATTERN}|[-*^]|[A-Za-z0-9]+")

    def convert_token(match: re.Match[str]) -> str:
        if (signal := match["signal"]) is None:
            return _OPERATOR_WORDS.get(match[0], match[0])
        return f"{signal_macros.get(signal, signal)}_K{match['lag'] or ''}"

    names = []
    for prefix, text in terms:
        words = ["CONSTANT"] if text == "1" else map(convert_token, token.finditer(text))
        names.append(_make_identifier(" ".join([prefix, *words])).upper())
    counts = Counter(names)
    return make_macro_names(
        name
        if counts[name] == 1 and 0 < len(name) <= _MAX_NAME_LENGTH
        else f"{name[: _MAX_NAME_LENGTH - 9]}_{zlib.crc32(ascii(term).encode()):08X}"
        for name, term in zip(names, terms, strict=True)
    )


def _make_identifier(text: str) -> str:
    """Return the runs of ASCII letters and digits in `text`, without accents, joined by `_`."""
    unaccented = "".join(
        c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
    )
    return "_".join(re.findall(r"[A-Za-z0-9]+", unaccented))
