"""A record of the lines that a reader skips, and the notes that report them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

# The kind of note, in `Log.note_kinds`, that reports skipped, short or undecodable lines.
IRREGULAR_LINES = "irregular_lines"
_MAX_QUOTE_LENGTH = 60
_MAX_COMPARED_LINES = 200


class SkippedLines:
    """Skipped line numbers, grouped by reason. `get_text` returns the text of a line number."""

    def __init__(self, get_text: Callable[[int], str]) -> None:
        self._get_text = get_text
        self._lines: dict[str, list[int]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def add(self, reason: str, lines: Iterable[int]) -> None:
        """Record the line numbers `lines` under `reason`, which completes "Lines skipped as"."""
        self._lines.setdefault(reason, []).extend(map(int, lines))

    def format_notes(self) -> list[str]:
        """Return one note per reason, with the line count, the first line numbers and examples."""
        return [
            f"Lines skipped as {reason}: {len(lines):,} ({_format_line_numbers(sorted(lines))})"
            f"{', such as' if len(lines) > 1 else ':'} {self._quote_examples(sorted(lines))}."
            for reason, lines in self._lines.items()
            if lines
        ]

    def _quote_examples(self, lines: list[int]) -> str:
        """Quote the first of `lines`, which may be a banner, and one of the most frequent form."""
        texts = list(map(self._get_text, lines[:_MAX_COMPARED_LINES]))
        forms = [re.sub(r"[-+\d.\s]+", "", text[:_MAX_QUOTE_LENGTH]) for text in texts]
        most_common_index = forms.index(Counter(forms).most_common(1)[0][0])
        return " and ".join(quote_line(texts[index]) for index in sorted({0, most_common_index}))


def quote_line(text: str) -> str:
    """Return `text` shortened and in quotes, with unprintable characters escaped."""
    text = " ".join(text.split())
    return repr(text[:_MAX_QUOTE_LENGTH] + "..." * (len(text) > _MAX_QUOTE_LENGTH))


def _format_line_numbers(lines: list[int]) -> str:
    """Return a phrase such as `lines 14, 46` for the first four of `lines`."""
    listing = ", ".join(map(str, lines[:4])) + ", ..." * (len(lines) > 4)
    return f"line{'s' * (len(lines) > 1)} {listing}"
