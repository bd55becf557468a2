"""The bit comparison over 2,000 random models, across precisions, compilers and chips."""

import random

import pytest

import sysid2c
from support.compilers import WARNINGS, require_program, select_reliable_compiler
from support.structures import VARIANT_PRECISIONS, draw_seeded_model
from sysid2c.verify.chips import CHIPS

pytestmark = pytest.mark.long


def draw_builds(count):
    """Yield a seed, a variant, a precision, a target, a compiler and a flag for each build."""
    generator = random.Random(0)
    for seed in range(count):
        target = generator.choice(list(CHIPS)) if seed % 4 == 0 else "host"
        gcc = "riscv64-unknown-elf-gcc" if target == "rv32" else "arm-none-eabi-gcc"
        compilers = ["gcc", "clang", "g++"] if target == "host" else [gcc, gcc, "zig"]
        level = generator.choice(["-O0", "-O1", "-O2", "-O3", "-Os"])
        yield (
            seed,
            *generator.choice(VARIANT_PRECISIONS),
            target,
            generator.choice(compilers),
            level,
        )


@pytest.mark.parametrize(
    ("seed", "adapt", "precision", "target", "cc", "level"), list(draw_builds(2000))
)
def test_no_bit_differs(seed, adapt, precision, target, cc, level, tmp_path):
    model, log, optimize = draw_seeded_model(adapt, precision, seed)
    sysid2c.emit_c(model, tmp_path, "plant", optimize=optimize, selftest=seed % 3 == 0)
    flags = " ".join([level, *WARNINGS, *["-march=native"] * (target == "host")])
    cc = select_reliable_compiler(cc, target, precision)
    cc = cc if cc == "zig" else require_program(cc)
    verdicts = sysid2c.verify_c(tmp_path, log, targets=target, cc=cc, cflags=flags)
    assert verdicts, str(verdicts)
