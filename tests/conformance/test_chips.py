"""The conformance suite on every emulated chip, with GCC and with ziglang."""

import pytest

import sysid2c
from support.compilers import require_cross_compiler, select_reliable_compiler
from support.conformance import check_bit_exact, check_on_chip
from support.plants import simulate_known_model
from support.rotation import cross_cases, make_case
from support.structures import EXTENDED_CONFIGURATIONS, VARIANTS, draw_seeded_model, get_precisions
from sysid2c.verify.chips import CHIPS

pytest.importorskip("unicorn")

TOOLCHAINS = ["gcc", "zig"]


def generate_chip_cases():
    """Yield each variant on each chip, with the precision and the toolchain in rotation.

    The default suite runs the plain estimators on every chip, and the other variants on two. Of the
    extended matrix, it runs two estimators with two outputs, on one chip each.
    """
    extended = dict.fromkeys((variant, count) for variant, _, count in EXTENDED_CONFIGURATIONS)
    extended_defaults = {("rls", 2, "cortex-m4"), ("nlms", 2, "cortex-m0")}
    for row, (variant, output_count) in enumerate([*((v, 1) for v in VARIANTS), *extended]):
        precisions = get_precisions(variant)
        for column, chip in enumerate(CHIPS):
            index = row + column
            precision = precisions[index % len(precisions)]
            toolchain = TOOLCHAINS[(index // 2 + row) % 2]
            # A decomposition in emulated software doubles takes up to a minute.
            is_slow = variant in ("pcr", "rank-one") and precision == "float64"
            is_slow &= chip != "cortex-m7"
            is_default = (variant in ("rls", "lms", "nlms") or index % 5 in (0, 3)) and not is_slow
            if (variant, output_count) in extended:
                is_default = (variant, output_count, chip) in extended_defaults
            yield make_case(variant, precision, output_count, chip, toolchain, default=is_default)


@pytest.mark.parametrize(
    ("variant", "precision", "output_count", "chip", "toolchain"), list(generate_chip_cases())
)
def test_random_structures_are_bit_exact(variant, precision, output_count, chip, toolchain):
    cc = require_cross_compiler(select_reliable_compiler(toolchain, chip, precision), chip)
    model, log, optimize = draw_seeded_model(variant, precision, chip, output_count=output_count)
    check_on_chip(model, log, chip, cc, optimize)


FILTERS = [
    *(("rls", "float32", taps) for taps in (3, 16, 17)),
    *(("nlms", "float32", taps) for taps in (6, 12, 32)),
    ("lms", "float32", 37),
    *(("nlms", precision, 7) for precision in ("q15", "q31")),
]
BUILDS = [
    ("gcc", "-O0"),
    ("gcc", "-Og"),
    ("gcc", "-Os -flto"),
    ("gcc", "-Ofast"),
    ("zig", "-O3 -ffp-contract=fast"),
]


@pytest.mark.parametrize(
    ("adapt", "precision", "taps", "toolchain", "flags"), cross_cases(FILTERS, BUILDS, one_in=2)
)
def test_inline_assembly_is_bit_exact_under_any_flags(
    adapt, precision, taps, toolchain, flags, tmp_path
):
    model = sysid2c.fit(simulate_known_model(0), taps=taps, adapt=adapt, precision=precision)
    source = sysid2c.emit_c(model, tmp_path, "plant")
    cc = require_cross_compiler(toolchain, "cortex-m4")
    check_bit_exact(source, targets="cortex-m4", cc=cc, cflags=flags)
