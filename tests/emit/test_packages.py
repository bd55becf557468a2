"""The CMake, Arduino and Zephyr packages: their examples are built and run."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sysid2c
from support.compilers import WARNINGS, replace_in_file, require_program, run_command
from support.plants import simulate_known_model
from support.structures import OUTPUT_NAMES, add_outputs
from sysid2c.emit.options import PACKAGES
from sysid2c.emit.packages import PACKAGE_BY_FILE, PACKAGE_FILES

ARDUINO_CORE = Path("/usr/share/arduino/hardware/arduino/avr")
UNO_FLAGS = [  # the flags of the core's platform.txt
    *("-mmcu=atmega328p", "-Os", "-ffunction-sections", "-fdata-sections", "-flto"),
    *("-DF_CPU=16000000L", "-DARDUINO=10819", "-DARDUINO_AVR_UNO", "-DARDUINO_ARCH_AVR"),
    *("-I", ARDUINO_CORE / "cores/arduino", "-I", ARDUINO_CORE / "variants/standard"),
]
UNO_C = ["avr-gcc", *UNO_FLAGS, "-std=gnu11"]
UNO_CPP = ["avr-g++", *UNO_FLAGS, "-std=gnu++11", "-fno-exceptions", "-fno-threadsafe-statics"]
AVR_WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]

NARX_TERMS = ["y[k-1]", "y[k-1]*u[k-1]", "u[k-2]"]
COUPLED_TERMS = ["y=y[k-1]", "y=u[k-2]", "z=y[k-1]", "z=z[k-1]", "z=u[k-2]"]
MODEL_KEYWORDS = {
    "float32": {"terms": NARX_TERMS, "adapt": "rls"},
    "float64": {"terms": NARX_TERMS, "adapt": "nlms", "precision": "float64"},
    "q15": {"terms": NARX_TERMS, "adapt": "nlms", "precision": "q15"},
    "q31": {"terms": NARX_TERMS, "adapt": "none", "precision": "q31"},
    "no inputs": {"terms": ["y[k-1]", "1"], "inputs": [], "adapt": "none"},
    "two outputs": {"terms": COUPLED_TERMS, "adapt": "rls"},
    "two outputs in q15": {"terms": COUPLED_TERMS, "adapt": "nlms", "precision": "q15"},
    "two decimated outputs": {"terms": COUPLED_TERMS, "adapt": "none", "decimate": 2},
}
WITH_SELFTEST = {"float32", "q15", "q31", "two outputs"}

# Just enough of Zephyr's build system and kernel to run the sample on the host.
MOCK_ZEPHYR = {
    "ZephyrConfig.cmake": """
        enable_language(C)
        file(STRINGS prj.conf options REGEX "=y$")
        foreach(option ${options})
            string(REPLACE "=y" "" option ${option})
            set(${option} y)
        endforeach()
        add_executable(app)
        target_include_directories(app PRIVATE ${CMAKE_CURRENT_LIST_DIR})
        macro(zephyr_include_directories)
            target_include_directories(app PRIVATE ${ARGN})
        endmacro()
        macro(zephyr_library_named name)
            set(library ${name})
            add_library(${name} STATIC)
            target_link_libraries(app PRIVATE ${name})
        endmacro()
        macro(zephyr_library_sources)
            target_sources(${library} PRIVATE ${ARGN})
        endmacro()
        set(ZEPHYR_CURRENT_MODULE_DIR ${EXTRA_ZEPHYR_MODULES})
        add_subdirectory(${ZEPHYR_CURRENT_MODULE_DIR}/zephyr module)
    """,
    "zephyr/sys/printk.h": "#include <stdio.h>\n#define printk printf\n",
    "zephyr/kernel.h": """
        struct k_timer { int unused; };
        #define K_NO_WAIT 0
        #define K_USEC(time) (time)
        #define k_timer_init(timer, expiry, stop) (void)(timer)
        #define k_timer_start(timer, first, period) (void)(period)
        #define k_timer_status_sync(timer) (void)(timer)
        #define k_timer_stop(timer) (void)(timer)
    """,
}


def emit_packages(kind, directory):
    log = simulate_known_model(0)
    log["u"] = log["u"] + 0.5  # so that the middle of its range is no special case
    output_count = 2 if MODEL_KEYWORDS[kind]["terms"] is COUPLED_TERMS else 1
    outputs = list(OUTPUT_NAMES[:output_count])
    fitted_model = sysid2c.fit(add_outputs(log, output_count), outputs, **MODEL_KEYWORDS[kind])
    sysid2c.emit_c(
        fitted_model, directory, "plant", package=PACKAGES, selftest=kind in WITH_SELFTEST
    )
    return fitted_model


def read_contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def split_header(files):
    """Remove plant.h from `files`, and return its text and its record of options separately."""
    *text, record, _checksum = files.pop("plant.h").decode().splitlines()
    return text, record


def build_with_cmake(source, directory, *options):
    run_command(
        "cmake", "-S", source, "-B", directory, f"-DCMAKE_C_FLAGS={' '.join(WARNINGS)}", *options
    )
    run_command("cmake", "--build", directory)


def assert_predicts_as_python(printed, fitted_model, kind):
    """The examples take one measurement and then run free, on the middle of each range."""
    assert ("Self-test passed" in printed) == (kind in WITH_SELFTEST)
    numbers = [float(number) for number in re.findall(r"-?\d+\.\d+(?:e-\d+)?", printed)]
    spec, output_count = fitted_model.spec, len(fitted_model.spec.outputs)
    row_count = 20 * (spec.decimation.factor if spec.decimation else 1)
    log = {s.name: np.full(row_count, (s.low + s.high) / 2) for s in spec.signals}
    assert len(numbers) >= 20 * output_count
    actual = numbers[19 * output_count : 20 * output_count]
    assert actual == pytest.approx(np.atleast_1d(fitted_model.simulate(log)[-1]).tolist(), abs=0.01)


@pytest.mark.parametrize("kind", MODEL_KEYWORDS)
def test_cmake_builds_and_runs_the_example(kind, tmp_path):
    fitted_model = emit_packages(kind, tmp_path / "a directory")
    build_with_cmake(tmp_path / "a directory", tmp_path / "build")
    assert_predicts_as_python(run_command(tmp_path / "build/plant_example"), fitted_model, kind)
    run_command("ctest", "--no-tests=error", cwd=tmp_path / "build")


def test_a_parent_project_gets_only_the_libraries_and_keeps_its_fast_math(model, tmp_path):
    for name in ("test", "firmware"):  # a reserved target, and the project's own
        sysid2c.emit_c(model, tmp_path / name, package="cmake", selftest=True)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.15)
        project(firmware C)
        add_compile_options(-O2 -ffast-math)
        add_subdirectory(test)
        include(FetchContent)
        FetchContent_Declare(fetched SOURCE_DIR ${CMAKE_SOURCE_DIR}/firmware)
        FetchContent_MakeAvailable(fetched)
        add_executable(firmware main.c)
        target_link_libraries(firmware PRIVATE sysid2c::test sysid2c::firmware)
    """)
    (tmp_path / "main.c").write_text(
        '#include "test.h"\n#include "firmware.h"\n'
        "int main(void) { return test_selftest() + firmware_selftest(); }\n"
    )
    build_with_cmake(tmp_path, tmp_path / "build", f"-DCMAKE_C_COMPILER={require_program('clang')}")
    run_command(tmp_path / "build/firmware")
    assert not list((tmp_path / "build").rglob("*_example*"))


@pytest.fixture(scope="module")
def arduino_core(tmp_path_factory):
    require_program("avr-g++")
    if not ARDUINO_CORE.is_dir():
        (pytest.fail if os.environ.get("SYSID2C_FULL") else pytest.skip)("needs arduino-core-avr")
    directory, sources = tmp_path_factory.mktemp("core"), ARDUINO_CORE / "cores/arduino"
    run_command(*UNO_C, "-c", sources / "wiring.c", sources / "hooks.c", cwd=directory)
    modules = ["main", "abi", "Print", "HardwareSerial", "HardwareSerial0"]
    run_command(
        *UNO_CPP,
        "-fpermissive",
        "-c",
        *(sources / f"{module}.cpp" for module in modules),
        cwd=directory,
    )
    return sorted(directory.glob("*.o"))


def build_for_uno(library, core, directory):
    """Compile the sketch and every top-level source, as Arduino does for a flat library."""
    sketch = ["-include", "Arduino.h", "-x", "c++", library / "examples/Predict/Predict.ino"]
    run_command(*UNO_CPP, *AVR_WARNINGS, "-I", library, "-c", *sketch, cwd=directory)
    run_command(*UNO_C, *AVR_WARNINGS, "-c", *library.glob("*.c"), cwd=directory)
    objects = [*directory.glob("*.o"), *core]
    run_command(*UNO_C, "-Wl,--gc-sections", *objects, "-lm", "-o", "sketch.elf", cwd=directory)
    return directory / "sketch.elf"


@pytest.mark.parametrize("kind", ["float32", "q15", "q31", "no inputs", "two outputs in q15"])
def test_the_sketch_fits_an_uno_with_its_tables_in_flash(kind, arduino_core, tmp_path):
    emit_packages(kind, tmp_path / "plant")
    program = build_for_uno(tmp_path / "plant", arduino_core, tmp_path)
    text, data, bss = map(int, run_command("avr-size", program).splitlines()[1].split()[:3])
    assert text + data <= 32256
    assert data + bss <= 1024

    run_command(*UNO_C, "-fno-lto", "-c", tmp_path / "plant/plant.c", "-o", tmp_path / "plain")
    sections = re.findall(
        r"^(\.\w+)\S* +[1-9]", run_command("avr-size", "-A", tmp_path / "plain"), re.M
    )
    assert ".progmem" in sections or kind not in WITH_SELFTEST
    assert not {".data", ".rodata", ".bss"} & set(sections)


@pytest.mark.parametrize("kind", sorted(WITH_SELFTEST))
def test_the_sketch_passes_its_self_test_on_a_simulated_uno(kind, arduino_core, tmp_path):
    require_program("simavr")
    fitted_model = emit_packages(kind, tmp_path / "plant")
    # The simulator ends when the chip sleeps with its interrupts off.
    stop = 'if (millis() > 5000) { Serial.flush(); cli(); asm("sleep"); }'
    sketch = tmp_path / "plant/examples/Predict/Predict.ino"
    replace_in_file(sketch, "void loop()\n{", "void loop()\n{" + stop)
    program = build_for_uno(tmp_path / "plant", arduino_core, tmp_path)
    command = ["simavr", "-m", "atmega328p", "-f", "16000000", program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert_predicts_as_python(result.stderr + result.stdout, fitted_model, kind)


def test_float64_is_a_compile_error_on_avr(tmp_path):
    emit_packages("float64", tmp_path)
    assert "AVR" in (tmp_path / "library.properties").read_text()
    with pytest.raises(AssertionError, match="--precision float32"):
        run_command(*UNO_C, "-c", "plant.c", cwd=tmp_path)


def test_the_arduino_and_platformio_manifests_follow_their_specifications(model, tmp_path):
    sysid2c.emit_c(model, tmp_path, "plant", package=PACKAGES)
    lines = (tmp_path / "library.properties").read_text().splitlines()
    properties = dict(line.split("=", 1) for line in lines if not line.startswith("#"))
    required = {"name", "version", "author", "maintainer", "sentence", "paragraph", "url"}
    assert required <= set(properties)
    assert properties["includes"] == "plant.h"
    manifest = json.loads((tmp_path / "library.json").read_text())
    assert (manifest["name"], manifest["version"]) == ("plant", properties["version"])
    assert manifest["build"]["srcFilter"] == ["-<*>", "+<plant.c>"]
    assert all(sketch.stem == sketch.parent.name for sketch in tmp_path.rglob("*.ino"))


@pytest.mark.parametrize("kind", ["float32", "q15", "two outputs"])
def test_the_zephyr_sample_runs_on_a_mock_of_zephyr(kind, tmp_path):
    module = tmp_path / "plant"
    fitted_model = emit_packages(kind, module)
    for file, text in MOCK_ZEPHYR.items():
        (tmp_path / "mock" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mock" / file).write_text(text.rstrip() + "\n")
    build_with_cmake(
        module / "samples/predict", tmp_path / "build", f"-DZephyr_DIR={tmp_path / 'mock'}"
    )
    assert_predicts_as_python(run_command(tmp_path / "build/app"), fitted_model, kind)


def test_the_zephyr_files_refer_to_each_other(model, tmp_path):
    sysid2c.emit_c(model, tmp_path, "plant", package="zephyr")
    keys = dict(re.findall(r"(\w+): (\S+)", (tmp_path / "zephyr/module.yml").read_text()))
    assert (tmp_path / keys["cmake"] / "CMakeLists.txt").is_file()
    assert "\nconfig SYSID2C_PLANT\n\tbool " in (tmp_path / keys["kconfig"]).read_text()
    options = (tmp_path / "samples/predict/prj.conf").read_text().splitlines()
    assert "CONFIG_SYSID2C_PLANT=y" in options
    assert all(re.fullmatch(r"|#.*|CONFIG_\w+=\w+", line) for line in options)


def test_packages_share_a_directory_and_one_copy_of_the_c(model, tmp_path):
    assert tuple(PACKAGE_FILES) == PACKAGES
    assert len(PACKAGE_BY_FILE) == sum(map(len, PACKAGE_FILES.values()))
    sysid2c.emit_c(model, tmp_path / "bare", "plant")
    for directory in ("one", "two"):
        sysid2c.emit_c(model, tmp_path / directory, "plant", package=PACKAGES)
    bare, packaged = read_contents(tmp_path / "bare"), read_contents(tmp_path / "one")
    assert packaged == read_contents(tmp_path / "two")
    (bare_header, bare_record), (header, record) = split_header(bare), split_header(packaged)
    assert header == bare_header
    assert record == bare_record.replace("packages=", "packages=cmake,arduino,zephyr")
    assert bare == {file: text for file, text in packaged.items() if file not in PACKAGE_BY_FILE}
    assert [bool(verdict) for verdict in sysid2c.verify_c(tmp_path / "one")] == [True]


def test_column_names_cannot_inject_code(tmp_path):
    log, output = simulate_known_model(2), 'y */ "${x}" ??/\n#error \\'
    columns = {"idle */": log["u"][::-1], 'u"\n/*': log["u"], output: log["y"]}
    fitted_model = sysid2c.fit(columns, output, list(columns)[:2], lags=2, terms=2, precision="q15")
    sysid2c.emit_c(fitted_model, tmp_path, "plant", package=PACKAGES)
    texts = read_contents(tmp_path)
    assert all(file.endswith((".c", ".ino")) for file in PACKAGE_BY_FILE if b"${x}" in texts[file])
    sources = ["examples/cmake/main.c", "plant.c"]
    run_command("gcc", "-std=c99", *WARNINGS, "-I.", *sources, "-o", "example", cwd=tmp_path)
    run_command(tmp_path / "example")


@pytest.mark.parametrize(
    ("column", "step", "period"),
    [("time (s)", 0.01, 10000), ("t (ms)", 2, 2000), ("time (s)", 86400, 100000)],
)
def test_the_sketch_uses_the_sample_time_if_it_fits_the_timer(column, step, period, tmp_path):
    log = {column: np.arange(1000) * step, **simulate_known_model(0)}
    sysid2c.emit_c(sysid2c.fit(log, "y", terms=NARX_TERMS), tmp_path, "plant", package="arduino")
    assert f"period = {period};" in (tmp_path / "examples/Predict/Predict.ino").read_text()


@pytest.mark.parametrize("file", PACKAGE_BY_FILE)
def test_only_force_overwrites_an_edited_or_foreign_file(file, model, tmp_path):
    sysid2c.emit_c(model, tmp_path, "plant", package=PACKAGES)
    generated = read_contents(tmp_path)
    for text in (generated[file].replace(b"\n", b" \n", 1), b"{}\n", b"", b"\xff\n\n"):
        (tmp_path / file).write_bytes(text)
        with pytest.raises(sysid2c.ModelError, match="--force"):
            sysid2c.emit_c(model, tmp_path, "plant", package=PACKAGES, optimize="size")
        assert read_contents(tmp_path) == generated | {file: text}
    sysid2c.emit_c(model, tmp_path, "plant", package=PACKAGES, force=True)
    assert read_contents(tmp_path) == generated


def test_a_file_that_blocks_a_directory_leaves_no_partial_output(model, tmp_path):
    (tmp_path / "samples").write_text("mine")
    with pytest.raises(sysid2c.ModelError, match="Cannot write"):
        sysid2c.emit_c(model, tmp_path, "plant", package=PACKAGES)
    assert list(read_contents(tmp_path)) == ["samples"]


def test_only_the_unedited_files_of_an_earlier_package_are_regenerated(model, tmp_path):
    emit_packages("q15", tmp_path / "old")
    (tmp_path / "old/library.json").unlink()
    replace_in_file(tmp_path / "old/library.properties", "url=", "url=mine")
    edited = {"library.properties": (tmp_path / "old/library.properties").read_bytes()}
    sysid2c.emit_c(model, tmp_path / "old", "plant", force=True)
    sysid2c.emit_c(model, tmp_path / "new", "plant", package=PACKAGES)
    old, new = read_contents(tmp_path / "old"), read_contents(tmp_path / "new") | edited
    (old_header, old_record), (new_header, new_record) = split_header(old), split_header(new)
    assert (old_header, old_record) == (new_header, new_record.replace("arduino,", ""))
    del new["library.json"]
    fixed_point_headers = {file for file in old.keys() - new.keys() if file.startswith("sysid2c_")}
    assert {file: old[file] for file in old.keys() - fixed_point_headers} == new


@pytest.mark.parametrize(("first", "second"), [("cmake", ()), ((), "zephyr"), ("cmake", "cmake")])
def test_a_package_is_for_one_model(first, second, model, tmp_path):
    sysid2c.emit_c(model, tmp_path, "left", package=first)
    before = read_contents(tmp_path)
    with pytest.raises(sysid2c.ModelError, match="one model"):
        sysid2c.emit_c(model, tmp_path, "right", package=second, force=True)
    assert read_contents(tmp_path) == before


def test_a_layout_that_arduino_cannot_build_is_rejected(model, tmp_path):
    with pytest.raises(sysid2c.ModelError, match="another name"):
        sysid2c.emit_c(model, tmp_path, "Library", package="arduino")
    (tmp_path / "src").mkdir()
    with pytest.raises(sysid2c.ModelError, match="instead of the model"):
        sysid2c.emit_c(model, tmp_path, "plant", package="arduino")
    assert not read_contents(tmp_path)
