"""Detection of a first or last line that was cut within a number, and still has all its cells.

This is detectable only if the log prints a fixed number of decimals, or a unit.
"""

import re
from collections.abc import Sequence

CONTEXT_LINE_COUNT = 60  # adjacent lines with which the line is compared
_MIN_CONTEXT_LINES = 10
_LEADING_NUMBER = re.compile(r"\s*[-+]?(\d*)(\.\d+)?")
_TRAILING_NUMBER = re.compile(r"(\.\d*)?([eE][-+]?\d*)?(\D*)$")


def is_last_line_truncated(texts: Sequence[str]) -> bool:
    """Return whether the last of `texts` lacks trailing digits or a unit that the others have.

    `texts` are a file's last lines. The last is empty if the file ends with a newline.
    """
    if len(texts) <= _MIN_CONTEXT_LINES or not texts[-1].strip():
        return False
    *others, last = filter(None, (_TRAILING_NUMBER.search(t.rstrip(" \t,;|")[-60:]) for t in texts))
    formats = {_get_number_format(match[0]) for match in others}
    expected, actual = max(formats), _get_number_format(last[0])
    if (
        len(formats) > 1
        or actual == expected
        or not expected.startswith(actual)
        or re.search("[,;|\t]", expected)
    ):
        return False
    return bool(others[0][3]) or _is_zero_padded([match[1] or "" for match in others])


def is_first_line_truncated(texts: Sequence[str]) -> bool:
    """Return whether only the first of `texts` lacks its number's integer part or decimal point."""
    first, *others = filter(None, map(_LEADING_NUMBER.match, texts))
    is_complete = (first[1] and first[2]) or (first[1] == "0" or not (first[1] or first[2]))
    return (
        not is_complete
        and len(others) >= _MIN_CONTEXT_LINES
        and all(match[1] for match in others)
        and _is_zero_padded([match[2] or "" for match in others])
    )


def _is_zero_padded(decimals: list[str]) -> bool:
    """Return whether `decimals` are zero-padded to one length; if not, a short one is valid."""
    return len(set(map(len, decimals))) == 1 and any(text.endswith("0") for text in decimals)


def _get_number_format(text: str) -> str:
    """Return `text` with every digit replaced by 0, and every sign by a plus."""
    return re.sub(r"\d", "0", text).replace("-", "+")
