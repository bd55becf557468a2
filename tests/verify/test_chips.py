"""The emulator, and the costs that it measures."""

import json
import re

import numpy as np
import pytest

import sysid2c
from support.compilers import replace_in_file, require_program, run_command
from support.plants import simulate_known_model
from sysid2c.cli import run_command_line
from sysid2c.families import build_plan
from sysid2c.verify import emulator
from sysid2c.verify.chips import CHIPS
from sysid2c.verify.emulator import Emulator
from sysid2c.verify.harness import HarnessLayout, render_harness
from sysid2c.verify.profiler import Profiler
from sysid2c.verify.test_vectors import generate_test_vectors
from sysid2c.verify.toolchain import Toolchain

GCC = "arm-none-eabi-gcc"
M4 = CHIPS["cortex-m4"]


@pytest.fixture
def source(model, tmp_path):
    require_program(GCC)
    return sysid2c.emit_c(model, tmp_path, "plant")


def measure_costs(source, chip):
    (verdict,) = sysid2c.verify_c(source, targets=chip)
    return verdict.costs


@pytest.mark.parametrize(
    ("body", "instructions", "cycles", "stack"),
    [
        # By Arm's table for the Cortex-M4; the return is a taken branch, of 3 cycles.
        ("", 1, 3, 0),
        ("movs r0, #5; 1: subs r0, #1; bne 1b", 12, 1 + 5 + 4 * 3 + 1 + 3, 0),
        ("movs r0, #1; cmp r0, #0; it eq; moveq r0, #2", 5, 4 + 3, 0),
        ("push {r4-r7}; pop {r4-r7}", 3, 5 + 5 + 3, 16),
        ("ldr r0, [sp]; ldr r1, [sp]", 3, 3 + 3, 0),
        ("vdiv.f32 s0, s1, s2; vadd.f32 s3, s0, s0; vmla.f32 s4, s5, s6", 4, 14 + 2 + 3 + 3, 0),
        (
            "vpush {d8-d9}; sub sp, #400; b 1f; nop; 1: add sp, #400; vpop {d8-d9}",
            6,
            5 + 1 + 3 + 1 + 5 + 3,
            416,
        ),
    ],
)
def test_counts_agree_with_the_timing_table(body, instructions, cycles, stack, tmp_path):
    (tmp_path / "f.c").write_text(
        f'__attribute__((naked)) void f(void) {{ __asm__("{body}; bx lr"); }}\n'
        "int start(void) { f(); return 0; }"
    )
    toolchain = Toolchain(M4, require_program(GCC), ["-O0"], tmp_path)
    chip = Emulator(M4, toolchain.link([toolchain.compile(tmp_path / "f.c")], ["start"]))
    with Profiler(chip, ["f"]).enable() as profiler:
        chip.call("start")
    assert (*profiler.calls[0][1:], profiler.stack_bytes) == (instructions, cycles, stack)


def test_flash_and_stack_agree_with_the_toolchain(source, tmp_path):
    run_command(
        GCC, *M4.flags.split(), "-O2", "-ffreestanding", "-fstack-usage", "-c", source, cwd=tmp_path
    )
    text_bytes = int(run_command("arm-none-eabi-size", "plant.o", cwd=tmp_path).split()[6])
    frames = dict(re.findall(r"plant_(\w+)\s+(\d+)", (tmp_path / "plant.su").read_text()))
    measured = measure_costs(source, "cortex-m4")
    assert measured.flash_bytes == pytest.approx(text_bytes, rel=0.05)
    assert int(frames["update"]) <= measured.stack_bytes <= sum(map(int, frames.values()))
    assert f"{measured.ram_bytes} bytes" in source.with_suffix(".h").read_text()


def test_flash_counts_the_soft_float_helpers(source, tmp_path):
    flags = CHIPS["cortex-m0"].flags.split()
    run_command(GCC, *flags, "-O2", "-ffreestanding", "-c", source, cwd=tmp_path)
    text_bytes = int(run_command("arm-none-eabi-size", "plant.o", cwd=tmp_path).split()[6])
    assert measure_costs(source, "cortex-m0").flash_bytes > text_bytes + 2000


def test_optimize_trades_flash_against_cycles(model, tmp_path):
    require_program(GCC)
    speed, size = (
        measure_costs(sysid2c.emit_c(model, tmp_path / goal, optimize=goal), "cortex-m4")
        for goal in ("speed", "size")
    )
    assert size.flash_bytes < speed.flash_bytes
    assert speed.cycles < size.cycles


def test_json_has_the_costs_and_names_the_compiler(source, capsys):
    assert (
        run_command_line(
            ["verify", str(source.parent), "--target", "host", "--target", "Cortex-M4", "--json"]
        )
        == 0
    )
    host, chip = json.loads(capsys.readouterr().out)
    assert "flash_bytes" not in host
    assert GCC in chip["compiler"]
    for key in ("samples", "flash_bytes", "ram_bytes", "stack_bytes", "instructions", "cycles"):
        assert chip[key] > 0
    run_command_line(["verify", str(source.parent), "--target", "cortex-m4"])
    printed = capsys.readouterr().out
    assert f"Flash {chip['flash_bytes']:,} bytes" in printed
    assert f"RAM {chip['ram_bytes']:,}, stack {chip['stack_bytes']:,}" in printed


def test_clang_can_be_the_cross_compiler(source):
    (verdict,) = sysid2c.verify_c(source, targets="cortex-m4", cc=require_program("clang"))
    assert verdict
    assert "clang" in verdict.compiler


@pytest.mark.parametrize(
    ("chip", "cc", "flags"),
    [
        ("cortex-m4", GCC, "-Os -mfloat-abi=soft"),
        ("cortex-m4", GCC, "-O2 -mfloat-abi=softfp"),
        ("cortex-m4", GCC, "-Og -fstack-protector-strong"),
        ("cortex-m4", "arm-none-eabi-g++", "-O2"),
        ("cortex-m4", GCC, "-O2 -x c++"),
        ("cortex-m4", "clang", "-Os -mfloat-abi=soft -flto"),
        ("cortex-m4", "zig", "-Os -mfloat-abi=soft"),
        ("rv32", "clang", "-O2 -march=rv32imac -mabi=ilp32"),
    ],
)
@pytest.mark.parametrize("precision", ["float32", "q31"])
def test_user_flags_override_the_machine_flags(chip, cc, flags, precision, tmp_path):
    model = sysid2c.fit(simulate_known_model(0), taps=8, adapt="nlms", precision=precision)
    source = sysid2c.emit_c(model, tmp_path, "plant")
    verdicts = sysid2c.verify_c(
        source, targets=chip, cc=cc if cc == "zig" else require_program(cc), cflags=flags
    )
    assert verdicts, str(verdicts)


def test_the_self_tests_stack_and_flash_are_counted(source, model):
    plain = measure_costs(source, "cortex-m4")
    tested = measure_costs(
        sysid2c.emit_c(model, source.parent, "plant", selftest=True), "cortex-m4"
    )
    assert plain.selftest_stack_bytes is None
    assert tested.selftest_stack_bytes > 2 * tested.ram_bytes
    assert tested.flash_bytes > plain.flash_bytes + 200


def test_fused_multiply_add_on_the_chip_is_detected(source):
    replace_in_file(source, "SYSID2C_STRICT_BEGIN", "")
    replace_in_file(source, "SYSID2C_STRICT_END", "")
    assert not sysid2c.verify_c(source, targets="cortex-m4")


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("*(volatile int *)4 = 1;", "stopped before"), ("for (volatile int i = 1; i;) {}", "hung")],
)
def test_broken_c_is_never_a_pass(source, statement, cause, monkeypatch):
    monkeypatch.setattr(emulator, "CALL_TIMEOUT", 0.5)
    replace_in_file(source, "    m->status = 0u;", statement)
    with pytest.raises(sysid2c.CheckError, match=cause):
        sysid2c.verify_c(source, targets="cortex-m3")


QEMU_MAIN = """
#include <stdint.h>
int sysid2c_run(unsigned, const REAL *, REAL *);
static const unsigned char rows[] __attribute__((aligned(8))) = {ROW_BYTES};
static REAL results[CELLS];

static int semihost(int operation, const void *argument)
{
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

void reset(void)
{
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* switch the FPU on */
    sysid2c_run(ROWS, (const REAL *)rows, results);
    const uintptr_t open[] = {(uintptr_t)"results", 5, 7};
    const uintptr_t write[] = {semihost(1, open), (uintptr_t)results, sizeof results};
    semihost(5, write);
    semihost(0x18, (void *)0x20026);
}

__attribute__((section(".vectors"))) const uintptr_t vectors[] = {0x20400000, (uintptr_t)reset};
"""


@pytest.mark.parametrize(
    ("options", "real"),
    [({"taps": 9, "adapt": "rls"}, "float"), ({"taps": 8, "precision": "q15"}, "int16_t")],
)
def test_unicorn_agrees_with_qemu(options, real, tmp_path):
    model = sysid2c.fit(simulate_known_model(0), **options)
    plan, source = build_plan(model.spec), sysid2c.emit_c(model, tmp_path, "plant")
    rows = np.concatenate([vector.rows for vector in generate_test_vectors(plan, brief=True)])
    (tmp_path / "harness.c").write_text(render_harness(plan, "plant"))
    toolchain = Toolchain(M4, require_program(GCC), ["-O2"], tmp_path)
    objects = [toolchain.compile(source), toolchain.compile(tmp_path / "harness.c")]
    chip = Emulator(M4, toolchain.link(objects, ["sysid2c_run"]))
    _, results = chip.build_device(HarnessLayout(plan))(rows)

    (tmp_path / "main.c").write_text(
        QEMU_MAIN.replace("ROW_BYTES", ",".join(map(str, rows.tobytes())))
    )
    sizes = [f"-DREAL={real}", f"-DROWS={len(rows)}", f"-DCELLS={results.size}"]
    addresses = "-Wl,--section-start=.vectors=0,-Ttext=0x400,-Tbss=0x20000000,-e,reset"
    flags = [*M4.flags.split(), "-ffreestanding", "-nostdlib", addresses, *sizes]
    run_command(GCC, *flags, "main.c", *objects, "-lgcc", "-o", "board.elf", cwd=tmp_path)
    board = ["-M", "mps2-an386", "-display", "none", "-nic", "none", "-semihosting"]
    qemu = require_program("qemu-system-arm")
    run_command("timeout", "60", qemu, *board, "-kernel", "board.elf", cwd=tmp_path)
    assert (tmp_path / "results").read_bytes() == results.tobytes()
