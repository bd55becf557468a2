"""The result of a verification."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Difference:
    """The first value in which the C differs from the reference.

    Attributes
    ----------
    signal : str
        The log, synthetic signal or line of a trace in which it occurred.
    sample : int
        The index of the sample in that signal, from 0.
    call : str
        The function of the model that was called last.
    field : str
        The result or the element of the state that differs.
    c, reference : str
        Its value on each side.
    hint : str or None
        The likely cause, if one is known.
    """

    signal: str
    sample: int
    call: str
    field: str
    c: str
    reference: str
    hint: str | None = None

    def __str__(self) -> str:
        description = (
            f"at sample {self.sample} of {self.signal}, after {self.call}, {self.field} is "
            f"{self.c} in C and {self.reference} in the reference"
        )
        return f"{description}. {self.hint}" if self.hint else description


class SourceMismatch(Difference):
    """NAME.h has the fingerprint of another model than NAME.json."""

    def __str__(self) -> str:
        return "the C was generated from another model than its JSON file. Run emit again"


class FirmwareMismatch(Difference):
    """A trace has the fingerprint of another model than NAME.json."""

    def __str__(self) -> str:
        return (
            f"{self.signal} is from another model, whose fingerprint is {self.c} and not "
            f"{self.reference}. Build and flash the firmware again"
        )


@dataclass(frozen=True)
class Costs:
    """The memory and the time that a model needs on a chip.

    Attributes
    ----------
    call : str
        The function that the counts are for: ``"update"``, or ``"observe"`` for a frozen model.
    flash_bytes : int
        The size of every function of the model, with the compiler's helper functions.
    least_flash_bytes : int
        The size of ``init`` and `call` alone.
    ram_bytes : int
        The size of the model's struct.
    stack_bytes : int
        The largest stack use of any function that takes samples.
    least_stack_bytes : int
        The stack use of `call` on nominal data.
    selftest_stack_bytes : int or None
        The stack use of the self-test, if there is one.
    instructions, cycles : int
        The counts of the costliest `call` on nominal data. Cycles are an estimate.
    worst_instructions, worst_cycles : int
        The same on any data.
    """

    call: str
    flash_bytes: int
    least_flash_bytes: int
    ram_bytes: int
    stack_bytes: int
    least_stack_bytes: int
    selftest_stack_bytes: int | None
    instructions: int
    cycles: int
    worst_instructions: int
    worst_cycles: int

    def __str__(self) -> str:
        selftest_bytes = self.selftest_stack_bytes
        selftest = f" ({selftest_bytes:,} in the self-test)" if selftest_bytes else ""
        return (
            f"  Flash {self.flash_bytes:,} bytes ({self.least_flash_bytes:,} for init and "
            f"{self.call} alone), RAM {self.ram_bytes:,}, stack {self.stack_bytes:,}{selftest}.\n"
            f"  One {self.call}: {self.instructions:,} instructions, an estimated {self.cycles:,} "
            f"cycles ({self.worst_instructions:,} and {self.worst_cycles:,} on extreme samples)."
        )


@dataclass(frozen=True)
class Verdict:
    """The result of comparing one model's C with the reference on one target.

    A verdict is true only if no bit differs.

    Attributes
    ----------
    model : str
        The name of the model.
    target : str
        ``"host"``, the name of a chip, or ``"board"`` for a trace.
    compiler : str
        The first line of the compiler's version.
    flags : str
        The flags that were given to the compiler.
    samples : int
        The number of samples on which the C and the reference agreed.
    difference : Difference or None
        The first difference.
    costs : Costs or None
        The memory and time on a chip, if no bit differs.
    """

    model: str
    target: str
    compiler: str
    flags: str
    samples: int
    difference: Difference | None
    costs: Costs | None = None

    @property
    def identical(self) -> bool:
        """Whether every bit of output and state equals that of the reference."""
        return self.difference is None

    def summary(self) -> dict[str, Any]:
        """Return the verdict as plain data for JSON, with the costs at the top level."""
        fields = asdict(self)
        costs = fields.pop("costs") or {}
        return {"identical": self.identical, **fields, **costs}

    def __bool__(self) -> bool:
        return self.identical

    def __str__(self) -> str:
        build = f"{self.model} on {self.target} ({self.compiler}, {self.flags})"
        if self.difference:
            return f"DIFFERENT: {build}: {self.difference}."
        line = f"Identical: {build}: every bit of output and state, over {self.samples:,} samples."
        return f"{line}\n{self.costs}" if self.costs else line


@dataclass(frozen=True, kw_only=True)
class TraceVerdict(Verdict):
    """The verdict on a trace from a board, whose `compiler` and `flags` are unknown and empty.

    Attributes
    ----------
    trace : str
        The path of the capture file.
    skipped_lines : int
        The lines before the first init, and those truncated by a reset or by the end of the file.
    """

    trace: str
    skipped_lines: int

    def __str__(self) -> str:
        if self.difference:
            return f"DIFFERENT: {self.model} on the board: {self.difference}."
        skipped = f" Lines skipped as truncated or before init: {self.skipped_lines:,}."
        return (
            f"Identical: {self.model} on the board ({self.trace}): every bit of output, and the "
            f"state's checksum, over {self.samples:,} samples.{skipped * bool(self.skipped_lines)}"
        )
