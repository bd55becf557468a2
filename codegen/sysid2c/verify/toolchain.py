"""Cross-compiling and linking C for a chip."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from sysid2c.emit.rendering import render_template
from sysid2c.verify.chips import FLASH_ADDRESS, FLASH_SIZE, RAM_ADDRESS, RAM_SIZE, Chip
from sysid2c.verify.compilers import ZIG_COMMAND, Compiler, find_working_compiler, parse_compiler

_GCC_PROGRAMS = {
    "arm": ("arm-none-eabi-gcc", "arm-zephyr-eabi-gcc"),
    "riscv": ("riscv64-unknown-elf-gcc", "riscv32-unknown-elf-gcc", "riscv-none-elf-gcc"),
}
_CLANG_TARGETS = {"arm": "arm-none-eabi", "riscv": "riscv32-unknown-elf"}
_MACHINE_FLAG_PREFIXES = ("-mcpu=", "-mfpu=", "-mfloat-abi=", "-march=", "-mabi=")
_BARE_METAL_FLAGS = ("-ffreestanding", "-fno-exceptions", "-ffunction-sections", "-fdata-sections")
# These give zig the defaults of GCC. Without -g, its -Os strips the symbols.
_ZIG_FLAGS = ("-fno-sanitize=undefined", "-fno-stack-protector", "-fomit-frame-pointer", "-g")


class ImageSymbol(NamedTuple):
    """The location of a function or a variable in an image."""

    address: int
    size: int


class Image(NamedTuple):
    """A linked program: the address and contents of each loadable section, and its symbols."""

    sections: list[tuple[int, bytes]]
    symbols: dict[str, ImageSymbol]

    @property
    def flash_bytes(self) -> int:
        return sum(len(contents) for _, contents in self.sections)


class Toolchain:
    """A compiler and linker for `chip` that write their files into `build_directory`.

    The compiler is `cc`, else a GCC for the chip on the PATH, else ziglang's.
    """

    def __init__(
        self, chip: Chip, cc: str | None, flags: Sequence[str], build_directory: Path
    ) -> None:
        self.chip, self._build_directory = chip, build_directory
        self.compiler = parse_compiler(cc) if cc else _find_cross_compiler(chip)
        self.version = self.compiler.get_version()
        self._linker = self.compiler
        self._compile_flags = self._link_flags = _build_target_flags(self.compiler, chip, flags)
        if self.compiler.command != ZIG_COMMAND and "clang" in self.version:
            # clang ships no soft-float library for these chips, so another toolchain links.
            self._linker = _find_cross_compiler(chip)
            self._link_flags = _build_target_flags(self._linker, chip, _select_machine_flags(flags))
            target = f"--target={_CLANG_TARGETS[chip.architecture]}"
            self._compile_flags = [target, *self._compile_flags, "-fno-lto"]

    def compile(self, source: Path, *extra_flags: str) -> Path:
        """Compile `source`, and return the path of its object file."""
        object_file = self._build_directory / f"{source.stem}.o"
        self.compiler.run([*self._compile_flags, *extra_flags, "-c", source, "-o", object_file])
        return object_file

    def link(self, objects: Sequence[Path], entry_points: Sequence[str]) -> Image:
        """Link `objects`, keeping only the functions `entry_points` and what they reference."""
        elf_file = self._build_directory / "image.elf"
        linker_script = self._build_directory / "chip.ld"
        context = {
            "flash_address": FLASH_ADDRESS,
            "flash_size": FLASH_SIZE,
            "ram_address": RAM_ADDRESS,
            "ram_size": RAM_SIZE,
            "entry_points": entry_points,
        }
        linker_script.write_text(render_template("harness/chip.ld.j2", "float32", context))
        is_zig = self._linker.command == ZIG_COMMAND
        libraries = [] if is_zig else [self._libc_stub, "-nostdlib", "-lgcc"]
        layout = ["-T", str(linker_script), f"-Wl,-e,{entry_points[0]}", "-Wl,--gc-sections"]
        self._linker.run(
            [*self._link_flags, *layout, "-x", "none", *objects, *libraries, "-o", elf_file]
        )
        return _read_image(elf_file)

    @cached_property
    def _libc_stub(self) -> str:
        """The object file of the C library functions that a compiler may call implicitly."""
        source = self._build_directory / "libc-stub.c"
        object_file = source.with_suffix(".o")
        source.write_text(render_template("harness/libc_stub.c.j2", "float32", {}))
        stub_flags = ["-O1", "-w", "-fno-lto", "-fno-stack-protector", "-x", "c"]
        self._linker.run([*self._link_flags, *stub_flags, "-c", source, "-o", object_file])
        return str(object_file)


def _select_machine_flags(flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if flag.startswith(_MACHINE_FLAG_PREFIXES)]


def _build_target_flags(compiler: Compiler, chip: Chip, user_flags: Sequence[str]) -> list[str]:
    """Return the flags with which `compiler` builds for `chip`, followed by `user_flags`."""
    if compiler.command == ZIG_COMMAND:
        target = chip.zig_flags
        if "-mfloat-abi=soft" in user_flags:
            target = re.sub(r"\+\w+", "", target).replace("eabihf", "eabi")
        return [*target.split(), *_ZIG_FLAGS, *_BARE_METAL_FLAGS, *user_flags]
    # The user's machine flags replace the chip's: GCC links the wrong library if it gets both.
    overridden = tuple(flag.partition("=")[0] + "=" for flag in _select_machine_flags(user_flags))
    chip_flags = [flag for flag in chip.flags.split() if not flag.startswith(overridden)]
    return [*chip_flags, *_BARE_METAL_FLAGS, *user_flags]


def _find_cross_compiler(chip: Chip) -> Compiler:
    programs = _GCC_PROGRAMS[chip.architecture]
    message = f"There is no compiler for this chip. Install {programs[0]}"
    return find_working_compiler(programs, message)


def _read_image(elf_file: Path) -> Image:
    with elf_file.open("rb") as file:
        elf = ELFFile(file)
        sections = [
            (section["sh_addr"], section.data())
            for section in elf.iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC
            and section["sh_type"] != "SHT_NOBITS"
            and section["sh_size"]
        ]
        symbols = {
            # Bit 0 of a function's address marks Thumb code.
            symbol.name: ImageSymbol(
                symbol["st_value"] & ~int(symbol["st_info"]["type"] == "STT_FUNC"),
                symbol["st_size"],
            )
            for table in elf.iter_sections("SHT_SYMTAB")
            for symbol in table.iter_symbols()  # type: ignore[attr-defined]
        }
    return Image(sections, symbols)
