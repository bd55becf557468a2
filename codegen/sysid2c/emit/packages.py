"""Rendering the build files and example programs that make an output directory a package.

They refer to the model's C, and never copy it. Column names appear in them only inside C comments,
so no other syntax needs escaping.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from sysid2c.emit.context import build_template_context
from sysid2c.emit.options import EmitOptions
from sysid2c.emit.rendering import render_template
from sysid2c.model.calls import Call
from sysid2c.model.plan import Plan
from sysid2c.model.spec import SampleTime, Signal

# Each file comes from templates/packages/PACKAGE/FILE.j2. No path contains the model's name, so
# that renaming a model leaves no file behind.
PACKAGE_FILES = {
    "cmake": ("CMakeLists.txt", "examples/cmake/main.c"),
    "arduino": ("library.properties", "library.json", "examples/Predict/Predict.ino"),
    "zephyr": (
        "zephyr/module.yml",
        "zephyr/Kconfig",
        "zephyr/CMakeLists.txt",
        "samples/predict/CMakeLists.txt",
        "samples/predict/prj.conf",
        "samples/predict/sample.yaml",
        "samples/predict/src/main.c",
    ),
}
PACKAGE_BY_FILE = {file: package for package, files in PACKAGE_FILES.items() for file in files}

_MICROSECONDS_PER_UNIT = {
    "ns": 1e-3,
    "us": 1,
    "µs": 1,
    "ms": 1e3,
    "s": 1e6,
    "min": 6e7,
    "minutes": 6e7,
    "h": 3.6e9,
    "hours": 3.6e9,
}
_MAX_PERIOD_MICROSECONDS = 2**31 - 1  # Arduino's clock wraps at twice this
_BASE_STACK_BYTES = 2048  # for printing, and for the model's stack frames


class ExampleSignal(NamedTuple):
    """An input or an output in an example program."""

    label: str
    macro: str  # its index in u or y
    is_used: bool
    conversion: str | None  # the prefix of its _OFFSET and _LSB macros
    placeholder: float  # the value that replaces a sensor reading


def render_package_files(
    plan: Plan, name: str, options: EmitOptions, files: Iterable[str]
) -> dict[str, str]:
    """Return the text of each of `files`, which are keys of PACKAGE_BY_FILE."""
    templates = {file: f"packages/{PACKAGE_BY_FILE[file]}/{file}.j2" for file in files}
    if not templates:
        return {}
    context = _build_example_context(plan, name) | {"selftest": options.selftest}
    return {
        file: render_template(template, plan.spec.precision, context)
        for file, template in templates.items()
    }


def _build_example_context(plan: Plan, name: str) -> dict[str, Any]:
    """Return the model's template context, extended with the values of the example programs."""
    context, input_count = build_template_context(plan, name), len(plan.spec.inputs)
    entries = (*context["inputs"], *context["outputs"])
    signals = [
        ExampleSignal(e.label, e.macro, e.is_used, e.conversion, _compute_midpoint(signal))
        for e, signal in zip(entries, plan.spec.signals, strict=True)
    ]
    return context | {
        "inputs": signals[:input_count],
        "outputs": signals[input_count:],
        "output_count": len(plan.spec.outputs),
        "adapts": Call.UPDATE in plan.calls,
        "reading_type": "double" if plan.format.is_fixed else context["real"],
        "period": _compute_period(plan.spec.fast_sample_time),
        # The self-test holds a state and a saved state, and a call may need as much again.
        "stack_bytes": _BASE_STACK_BYTES + 1024 * math.ceil(3 * context["ram_bytes"] / 1024),
    }


def _compute_midpoint(signal: Signal) -> float:
    """Return the middle of the fitted range of `signal`, rounded to a few digits."""
    half_low, half_high = signal.low / 2, signal.high / 2  # halved, so that no sum overflows
    if half_high <= half_low:
        return signal.low
    return round(half_low + half_high, 1 - math.floor(math.log10(half_high - half_low))) or 0.0


def _compute_period(sample_time: SampleTime | None) -> int | None:
    """Return `sample_time` in microseconds, or None if it is unknown or out of a timer's range."""
    if sample_time is None or sample_time.unit not in _MICROSECONDS_PER_UNIT:
        return None
    period = sample_time.value * _MICROSECONDS_PER_UNIT[sample_time.unit]
    return round(period) if 1 <= period <= _MAX_PERIOD_MICROSECONDS else None
