"""`emit --check`, `stale_c` and `assert_equivalent`."""

import re

import pytest

import sysid2c
from support.compilers import replace_in_file
from support.plants import simulate_known_model
from sysid2c import cli
from sysid2c.testing import assert_equivalent


@pytest.fixture(scope="module")
def other_model():
    return sysid2c.fit(simulate_known_model(1), terms=["y[k-1]", "u[k-2]"], adapt=sysid2c.RLS(0.99))


@pytest.fixture
def directory(model, tmp_path):
    return sysid2c.emit_c(model, tmp_path / "plant").parent


def read_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_stale_reasons(*arguments, **options):
    return {file.path.name: file.reason for file in sysid2c.stale_c(*arguments, **options)}


def test_a_crlf_checkout_is_not_stale(model, tmp_path):
    options = {"optimize": "size", "selftest": True, "package": "cmake", "tracer": True}
    sysid2c.emit_c(model, tmp_path, "plant", **options)
    for path, data in read_contents(tmp_path).items():
        path.write_bytes(data.replace(b"\n", b"\r\n"))
    assert get_stale_reasons(model, tmp_path, "plant", **options) == {}
    assert_equivalent(tmp_path)


def test_each_stale_file_is_named_with_its_reason(model, other_model, directory):
    assert set(get_stale_reasons(other_model, directory)) == {"plant.c", "plant.h", "plant.json"}
    assert get_stale_reasons(other_model, directory)["plant.c"].startswith("is out of date")
    assert get_stale_reasons(model, directory, optimize="size", selftest=True)["plant.c"] == (
        "was emitted with --optimize speed, and is checked with --optimize size --selftest"
    )
    assert get_stale_reasons(model, directory, tracer=True) == {"plant.trace.h": "is missing"}
    replace_in_file(directory / "plant.c", "\n", "\n * Mine.\n")
    assert get_stale_reasons(model, directory) == {
        "plant.c": "was edited by hand: it first differs at line 2"
    }


@pytest.mark.parametrize(
    "flags",
    ["--optimize size", "--selftest", "--optimize size --selftest --tracer --package zephyr"],
)
def test_emit_check_uses_the_recorded_options(flags, model, tmp_path):
    model.save(tmp_path / "plant.json")
    command = ["emit", str(tmp_path / "plant.json"), "--to", str(tmp_path / "plant")]
    assert cli.run_command_line([*command, *flags.split()]) == 0
    assert cli.run_command_line([*command, "--check"]) == 0
    assert cli.run_command_line([*command, "--check", *flags.split()]) == 0
    is_for_size = "size" in flags
    assert cli.run_command_line([*command, "--check", "--optimize", "speed"]) == is_for_size


def test_an_explicit_option_overrides_only_its_own_record(model, directory):
    sysid2c.emit_c(model, directory, optimize="size", selftest=True)
    assert get_stale_reasons(model, directory, selftest=True) == {}
    assert get_stale_reasons(model, directory, selftest=False)["plant.c"] == (
        "was emitted with --optimize size --selftest, and is checked with --optimize size"
    )


def test_the_recorded_tracer_and_packages_must_be_present_and_unedited(model, directory):
    sysid2c.emit_c(model, directory, tracer=True, package="cmake")
    (directory / "plant.trace.h").unlink()
    replace_in_file(directory / "CMakeLists.txt", "\n", "\n# Mine.\n")
    assert get_stale_reasons(model, directory) == {
        "plant.trace.h": "is missing",
        "CMakeLists.txt": "was edited by hand: it first differs at line 2",
    }
    with pytest.raises(AssertionError, match=r"plant\.trace\.h is missing"):
        assert_equivalent(directory)
    assert get_stale_reasons(model, directory, tracer=False, package=()) == {}
    sysid2c.emit_c(model, directory)  # which removes both from the record
    assert get_stale_reasons(model, directory) == {}


def test_verify_takes_the_optimization_level_from_the_record(model, directory):
    assert sysid2c.verify_c(directory)[0].flags == "-O2"
    source = sysid2c.emit_c(model, directory, optimize="size")
    source.write_text(re.sub(r"(?s)/\*.*?\*/", "", source.read_text()))  # no comment is needed
    assert sysid2c.verify_c(directory)[0].flags == "-Os"


def test_a_damaged_record_is_a_hand_edit(model, directory):
    replace_in_file(directory / "plant.h", "optimize=speed", "optimize=fast")
    assert get_stale_reasons(model, directory)["plant.h"].startswith("was edited by hand")


def test_emit_check_writes_nothing(other_model, directory, capsys):
    other_model.save(directory.parent / "other.json")
    before = read_contents(directory.parent)

    def run_check(file, to):
        return cli.run_command_line(["emit", str(file), "--to", str(to), "--check"])

    assert run_check(directory / "plant.json", directory) == 0
    assert run_check(directory.parent / "other.json", directory) == 1
    assert str(directory / "plant.c") in capsys.readouterr().out
    assert run_check(directory / "plant.json", directory / "absent") == 1
    assert read_contents(directory.parent) == before
    assert not (directory / "absent").exists()


def test_emit_keeps_a_tracer_up_to_date(model, directory):
    sysid2c.emit_c(model, directory, tracer=True)
    frozen = sysid2c.fit(simulate_known_model(0), terms=["u[k-2]"], adapt=None)
    sysid2c.emit_c(frozen, directory)
    assert "plant_update" not in (directory / "plant.trace.h").read_text()


def test_assert_equivalent_supports_several_outputs(tmp_path):
    log = simulate_known_model(0) | {"z": simulate_known_model(1)["y"]}
    model = sysid2c.fit(log, ["y", "z"], terms=["y=u[k-2]", "z=y[k-1]"], adapt="rls")
    source = sysid2c.emit_c(model, tmp_path, "tank", optimize="size", selftest=True)
    assert_equivalent(source)
    replace_in_file(source, "\n", "\n\n")
    with pytest.raises(AssertionError, match=r"STALE: .*tank\.c"):
        assert_equivalent(source)


def test_assert_equivalent_fails_on_c_of_an_earlier_model(other_model, directory):
    with pytest.raises(AssertionError, match=r"plant\.c is out of date"):
        assert_equivalent(directory, model=other_model)


def test_assert_equivalent_reports_the_differing_bits(directory):
    declaration = re.search(r"fitted\[\d+\] = \{\s*[\d.]+f", (directory / "plant.c").read_text())[0]
    replace_in_file(directory / "plant.c", declaration, declaration.partition("{")[0] + "{ 0.5f")
    with pytest.raises(AssertionError, match=r"theta\[0\] is 0\.5 \(0x3f000000\) in C"):
        assert_equivalent(directory)


def test_assert_equivalent_fails_when_a_check_cannot_run(directory):
    (directory / "empty").mkdir()
    (directory / "empty.txt").touch()
    for path, options, cause in (
        (directory, {"cc": "no-such-compiler"}, "no such program"),
        (directory, {"trace": directory / "empty.txt"}, "no line"),
        (directory, {"data": directory / "absent.csv"}, "absent.csv"),
        (directory / "empty", {}, "no NAME.json"),
    ):
        with pytest.raises(AssertionError, match=f"NOT CHECKED: .*{cause}"):
            assert_equivalent(path, **options)
