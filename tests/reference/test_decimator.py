"""The reference decimator: its frequency response, rounding error and fault recovery."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from support.rates import compute_filter_taps, decimate_with_scipy
from sysid2c.model.decimation import Decimation
from sysid2c.reference.decimator import LowPass, decimate_sample


def decimate_signal(x, factor, precision="float64"):
    """Return the signal `x`, low-pass filtered and downsampled by `factor`."""
    return LowPass(Decimation(factor), precision, 1).run(np.asarray(x)[:, None])[1][:, 0]


@settings(max_examples=40)
@given(st.integers(2, 70), st.integers(1, 600), st.integers(0, 2**32), st.integers(0, 3))
def test_the_decimator_equals_three_moving_averages_from_steady_state(
    factor, sample_count, seed, missing_count
):
    rng = np.random.default_rng(seed)
    x = 5 + rng.normal(size=sample_count)
    x[rng.integers(0, sample_count, missing_count)] = np.nan
    np.testing.assert_allclose(
        decimate_signal(x, factor), decimate_with_scipy(x, factor), rtol=1e-13
    )


@pytest.mark.parametrize("factor", [2, 7, 100, 4096])
def test_a_constant_passes_exactly_after_extreme_inputs(factor):
    level = np.float32(300.1)
    assert (decimate_signal(np.full(5 * factor, level), factor, "float32") == level).all()
    extreme_values = np.random.default_rng(0).choice(
        [np.nan, np.inf, 3e38, -7e25, 7e25, 1], 3 * factor + 1
    )
    lowpass = LowPass(Decimation(factor), "float32", 1)
    _, outputs, states = lowpass.run(
        np.r_[extreme_values, np.full(5 * factor, level)][:, None], traced=True
    )
    assert np.isfinite(states).all()
    assert (outputs[-2:] == level).all()


def test_the_float32_error_with_a_large_offset_is_within_one_ulp():
    x = np.float32(300 + 0.01 * np.random.default_rng(0).normal(size=200_000))
    error = decimate_signal(x, 1000, "float32") - decimate_with_scipy(x.astype(float), 1000)
    assert np.abs(error).max() <= np.spacing(np.float32(300))


@pytest.mark.parametrize(
    ("factor", "narrow_band_db", "wide_band_db"),
    [(2, 48, 30), (4, 55, 36), (10, 57, 37), (50, 57, 37)],
)
def test_alias_attenuation_and_group_delay_match_the_manual(factor, narrow_band_db, wide_band_db):
    """Check the frequencies that alias to below 0.1, and below 0.2, of the output sample rate."""
    impulses = np.eye(4 * factor)[1 : factor + 1]
    phases = np.array([decimate_signal(impulse, factor)[1:] for impulse in impulses])
    impulse_response = phases[::-1].T.ravel()
    np.testing.assert_allclose(
        impulse_response[: 3 * factor - 2], compute_filter_taps(factor), atol=1e-15
    )
    frequencies, response = signal.freqz(impulse_response, worN=20_000, fs=factor)
    for band, min_attenuation in ((0.1, narrow_band_db), (0.2, wide_band_db)):
        is_aliased = (frequencies > 0.5) & (np.abs(frequencies - frequencies.round()) <= band)
        assert -20 * np.log10(np.abs(response[is_aliased]).max()) >= min_attenuation
    delay = signal.group_delay((impulse_response, 1), w=[0.1], fs=factor)[1]
    assert delay == pytest.approx(Decimation(factor).delay)


def test_compiled_chunked_and_interpreted_runs_are_bit_identical():
    x = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    batch, chunked, interpreted = (LowPass(Decimation(6), "float32", 2) for _ in range(3))
    constants, row = np.float32(Decimation(6).compute_constants("float32")), np.zeros(2, np.float32)
    stepped = [
        row.copy()
        for input_row in x
        if decimate_sample(interpreted.state, 6, constants, input_row, row)
    ]
    chunks = [chunked.run(chunk)[1] for chunk in np.split(x, [1, 3, 3, 20])]
    assert batch.run(x)[1].tobytes() == np.array(stepped).tobytes() == np.vstack(chunks).tobytes()
