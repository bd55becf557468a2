"""The options of code generation. None of them changes a bit of a model's results."""

from dataclasses import dataclass

from sysid2c.common.errors import check_choice

GOALS = ("speed", "size")
PACKAGES = ("cmake", "arduino", "zephyr")


@dataclass(frozen=True)
class EmitOptions:
    """What to optimize the C for, and which optional files and functions to generate."""

    optimize: str = "speed"
    selftest: bool = False
    packages: tuple[str, ...] = ()
    tracer: bool = False

    def __post_init__(self) -> None:
        check_choice("optimize", self.optimize, GOALS)
        for package in self.packages:
            check_choice("A package", package, PACKAGES)
