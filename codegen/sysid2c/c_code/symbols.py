"""The named constants and constant tables of generated C."""

from dataclasses import dataclass, field
from itertools import batched

_TABLE_WIDTH = 88  # characters of cells on one line
_MAX_SHORT_TABLE = 72  # characters of the name and the cells of a table that takes one line


@dataclass(eq=False)
class Symbol:
    """A file-scope definition. Converting it to a string gives its name, and marks it as used.

    Only used symbols are defined in the C, since a compiler warns of an unused table.
    """

    name: str
    description: str
    is_used: bool = field(default=False, init=False)

    def __str__(self) -> str:
        self.is_used = True
        return self.name


@dataclass(eq=False)
class Macro(Symbol):
    """A `#define` of one number."""

    value: str


@dataclass(eq=False)
class ConstantArray(Symbol):
    """A constant array. `row_length` is the number of cells on a line, or None to fill the line."""

    c_type: str
    cells: list[str]
    row_length: int | None = None

    @property
    def rows(self) -> list[str]:
        """The lines of the initializer."""
        length = self.row_length or max(_TABLE_WIDTH // (max(map(len, self.cells)) + 2), 1)
        return [", ".join(row) for row in batched(self.cells, length, strict=False)]

    @property
    def is_short(self) -> bool:
        """Whether the whole definition fits on one line."""
        return len(self.name) + sum(len(cell) + 2 for cell in self.cells) <= _MAX_SHORT_TABLE
