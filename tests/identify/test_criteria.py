"""An information criterion also selects the number of principal components and of GMDH nodes."""

import numpy as np
import pytest

import sysid2c


def generate_sensors(label_factor):
    """Return eight sensors of three factors of decreasing variance, and one factor as the label."""
    random = np.random.default_rng(0)
    factors = random.normal(size=(2000, 3))
    loadings = np.array([[1] * 8, [1, -1] * 4, [1, 1, -1, -1] * 2]) * [[3], [2], [1]]
    sensors = factors @ loadings + random.normal(0, 0.1, (2000, 8))
    label = factors[:, label_factor] + random.normal(0, 1, 2000)
    return {f"x{index}": column for index, column in enumerate(sensors.T)}, label


@pytest.mark.parametrize(("label_factor", "expected"), [(0, 1), (2, 3)])
def test_pcr_keeps_the_components_up_to_the_one_that_explains_the_label(label_factor, expected):
    sensors, label = generate_sensors(label_factor)
    model = sysid2c.fit(sensors | {"y": label}, model="pcr", criterion="ebic", adapt=None)
    assert model.spec.output.pca.components == expected


def test_pca_keeps_as_many_components_as_there_are_factors():
    model = sysid2c.fit(generate_sensors(0)[0], model="pca", criterion="bic", adapt=None)
    assert model.spec.output.pca.components == 3


def test_a_stricter_criterion_gives_a_smaller_network():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (5, 400))
    y = np.sin(2 * x[0]) * x[1] + x[2] * x[3] ** 2 + random.normal(0, 0.2, 400)
    log = {f"x{index}": column for index, column in enumerate(x)} | {"y": y}
    auto, aic, ebic = (
        len(sysid2c.fit(log, model="gmdh", criterion=name, validate=False).spec.output.nodes)
        for name in ("auto", "aic", "ebic")
    )
    assert ebic < aic == auto
