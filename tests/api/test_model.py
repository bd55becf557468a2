"""The predictions of a `Model`, and the state of its `Online` copies."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sysid2c
from support.plants import simulate_known_model

LOG = {name: values[100:] for name, values in simulate_known_model(5).items()}


def simulate_explicitly(model, u, y, start, stop):
    """Return y[stop] from a free run of the three known terms, starting at y[start - 1]."""
    a, b, c = model.coefficients
    value = y[start - 1]
    for k in range(start, stop + 1):
        value = a * u[k - 2] + b * value + c * value * u[k - 1]
    return value


@pytest.mark.parametrize("steps", [1, 3, 20])
def test_n_step_is_a_free_run_from_the_measurement_n_rows_back(steps, model):
    expected = [
        simulate_explicitly(model, LOG["u"], LOG["y"], k - steps + 1, k) for k in range(30, 900)
    ]
    assert model.n_step(LOG, steps)[30:] == pytest.approx(expected, abs=3e-7)


def test_simulation_reads_the_measured_output_only_during_the_warmup(model):
    corrupted = {"u": LOG["u"], "y": np.r_[LOG["y"][:2], np.full(898, 7.0)]}
    expected = [simulate_explicitly(model, LOG["u"], LOG["y"], 2, k) for k in range(2, 50)]
    assert model.simulate(corrupted)[2:50] == pytest.approx(expected, abs=3e-7)


def test_simulation_needs_no_output_column(model):
    assert model.simulate({"u": LOG["u"]})[30:] == pytest.approx(LOG["y"][30:], abs=0.005)


def test_updating_sample_by_sample_gives_the_same_bits_as_run(model):
    online, run = model.start(), model.start().run(LOG)
    for k, (u, y) in enumerate(zip(LOG["u"], LOG["y"], strict=True)):
        inputs = ([u], u, {"u": u}, np.array([u]), (u,))[k % 5]
        assert online.predict(inputs) == online.update(inputs, y) == run.predictions[k]
        assert online.status == run.statuses[k]
    assert (online.coefficients == run.coefficients[-1]).all()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda online: pickle.loads(pickle.dumps(online))]
)
def test_a_copy_of_an_online_model_has_equal_but_independent_state(clone, model):
    online = model.start()
    online.run(LOG)
    cloned = clone(online)
    results = [cloned.update([0.5], 0.1) for _ in range(3)]
    assert results == [online.update([0.5], 0.1) for _ in range(3)]


def test_none_is_a_missing_measurement(model):
    online = model.start()
    for _ in range(2):
        assert np.isfinite(online.update([0.1], None))
        assert sysid2c.Status.REJECTED in online.status


@pytest.mark.parametrize(
    ("u", "y"), [([], 0), ([1, 2], 0), ({"v": 1}, 0), (["a"], 0), ([1], "a"), ([1], [1, 2])]
)
def test_a_malformed_sample_is_rejected_and_changes_nothing(u, y, model):
    online = model.start()
    online.update([0.1], 0.2)
    before = online.state
    with pytest.raises(sysid2c.ModelError, match="one number"):
        online.update(u, y)
    assert (online.state == before).all()


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, lambda log: np.column_stack([*log.values()])]
)
def test_data_frames_and_arrays_are_accepted_as_logs(convert):
    model = sysid2c.fit(convert(LOG), lags=2, degree=2)
    assert model == sysid2c.fit(LOG, lags=2, degree=2)
    assert (model.simulate(convert(LOG)) == model.simulate(LOG)).all()


def test_one_settings_object_gives_independent_fits():
    settings = sysid2c.RLS()
    fit = partial(sysid2c.fit, lags=2, degree=2)
    fit(simulate_known_model(1), adapt=settings).start().run(LOG)
    assert fit(LOG, adapt=settings) == fit(LOG, adapt=sysid2c.RLS())


def test_updating_a_frozen_model_raises():
    with pytest.raises(sysid2c.ModelError, match="cannot learn"):
        sysid2c.fit(LOG, taps=2, adapt=None).start().update([0.0], 0.0)


def test_every_public_name_exists():
    assert all(getattr(sysid2c, name).__name__ == name for name in sysid2c.__all__)
