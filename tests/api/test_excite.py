"""Excitation signals have their stated spectra and correlations, and save as CSV and C."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysid2c
from support.compilers import WARNINGS, run_command
from sysid2c import ModelError, cli, excite


def correlate_circularly(a, b):
    return np.fft.irfft(np.fft.rfft(a) * np.fft.rfft(b).conj(), len(a))


@pytest.mark.parametrize("bits", range(2, 17))
def test_a_prbs_has_the_two_valued_autocorrelation_of_maximal_length(bits):
    u = excite(period=2**bits - 1)["u"]
    assert correlate_circularly(u, u).round().tolist() == [2**bits - 1] + [-1] * (2**bits - 2)


def test_prbs_inputs_are_uncorrelated_up_to_their_delay():
    signal = excite(inputs=["a", "b", "c"], length=255)
    for first, second in ("ab", "bc", "ac"):
        small_lags = np.roll(correlate_circularly(signal[first], signal[second]), 84)[:169]
        assert small_lags == pytest.approx(-1)


@pytest.mark.parametrize("seed", [0, 1])
def test_multisines_interleave_a_flat_band_and_have_a_low_crest_factor(seed):
    signal = excite(
        "multisine", inputs=["a", "b"], length=1000, band=(2, 10), sample_time="100 Hz", seed=seed
    )
    for name, first in (("a", 20), ("b", 21)):  # the lines are 0.1 Hz apart
        magnitudes = np.abs(np.fft.rfft(signal[name]))
        is_excited = np.isin(np.arange(501), range(first, 101, 2))
        assert magnitudes / magnitudes.max() == pytest.approx(1.0 * is_excited, abs=1e-5)
        assert np.abs(signal[name]).max() == 1
        assert 1 / signal[name].std() < 1.65  # random phases give about 3
    assert correlate_circularly(signal["a"], signal["b"]) == pytest.approx(0, abs=1e-3)


def test_steps_visit_each_level_once_and_are_uncorrelated():
    signal = excite("steps", inputs=list("abcd"), levels=(0, 19), hold=7)
    values = np.array([signal[name][::7] for name in "abcd"])
    assert np.sort(values).tolist() == [list(range(20))] * 4
    assert np.abs(np.corrcoef(values) - np.eye(4)).max() < 0.03


@settings(max_examples=25)
@given(
    kind=st.sampled_from(["prbs", "multisine", "steps"]),
    inputs=st.integers(1, 3),
    hold=st.integers(1, 5),
    length=st.integers(80, 400),
    low=st.floats(-1e3, 1e3),
    span=st.floats(1e-3, 1e3),
    sample_time=st.sampled_from([None, 0.1, 1 / 3, 2e-5]),
    seed=st.integers(0, 9),
)
def test_any_signal_has_its_settings_and_round_trips_through_csv(
    tmp_path_factory, kind, inputs, low, span, **options
):
    names, path = ["u", "b, c", 'say "x" (V)'][:inputs], tmp_path_factory.mktemp("x") / "u.csv"
    signal, repeated = (
        excite(kind, inputs=names, levels=(low, low + span), **options) for _ in "12"
    )
    assert signal == repeated
    signal.save(path)
    log, hold, period = sysid2c.read_log(path), options["hold"], signal.period
    assert len(log) == options["length"]
    assert log.names[1:] == names
    if options["sample_time"]:
        assert log.timebase.period.seconds == pytest.approx(options["sample_time"], rel=1e-5)
    for u in map(log.__getitem__, names):
        assert low <= u.min() < u.max() <= low + span
        assert (u == np.repeat(u[::hold], hold)[: len(u)]).all()
        assert (u[period:] == u[: len(u) - period]).all()
    assert all((log[name] == signal[name]).all() for name in names)


@pytest.mark.parametrize("compiler", [("gcc", "-std=c99"), ("g++", "-xc++")])
def test_the_c_table_compiles_cleanly_and_gives_the_signal(tmp_path, compiler):
    names = ["pwm", "*/ #error ??/\\", "PWM"]
    signal = excite("multisine", inputs=names, levels=(0, 3.3), hold=3, period=90, length=200)
    signal.save(tmp_path / "9 lives.h", "wave")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "9 lives.h"\n#include "9 lives.h"\n'
        "int main(void) { for (uint32_t k = 0; k < WAVE_LENGTH; k++)\n"
        "for (unsigned i = WAVE_INPUT_PWM; i < WAVE_N_INPUTS; i++)\n"
        'printf("%a\\n", (double)wave_at(k, i));\nreturn 0; }\n'
    )
    run_command(*compiler, *WARNINGS, "main.c", "-o", "main", cwd=tmp_path)
    actual = list(map(float.fromhex, run_command(tmp_path / "main").split()))
    assert actual == np.float32([signal[name] for name in names]).T.ravel().tolist()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("chirp", "prbs, multisine, steps"),
        ("--length 99999999999", "1 to 1000000"),
        ("--hold 5000", "limit is 1,000,000"),
        ("--length 2", "at least 3 samples"),
        ("--period 100", "such as 63 or 127"),
        ("--period 63 --length 10", "longer than the length"),
        ("--levels 1:0", "low below high"),
        ("--levels 0:nan", "low below high"),
        ("--levels 5", "LOW:HIGH"),
        ("--levels 0:1 --levels 0:2", "once for each"),
        ("--input a --input a", "Two signals"),
        ("--input sample", "first column"),
        ("--input =1+1", "might not stay text"),
        ("--sample-time 0", "above 0"),
        ("--seed -1", "seed"),
        ("--band 0:0.1", "Only a multisine"),
        ("multisine --band 0:0.3 --hold 2", "within 0 to 0.25"),
        ("multisine --band 0.101:0.102 --length 100", "holds 0"),
        ("--to u.txt", ".csv or .h"),
        ("--to u.h --length 200000", "limit is 65,536"),
    ],
)
def test_invalid_arguments_are_reported_and_nothing_is_written(
    tmp_path, monkeypatch, capsys, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    assert cli.run_command_line(["excite", "--to", "u.csv", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_only_force_overwrites_a_file(tmp_path):
    (path := tmp_path / "log.csv").write_text("measured")
    with pytest.raises(ModelError, match="--force"):
        excite().save(path)
    assert path.read_text() == "measured"
    assert cli.run_command_line(["excite", "--to", str(path), "--levels", "-2:5", "--force"]) == 0
    assert set(sysid2c.read_log(path)["u"]) == {-2, 5}
