"""Each example runs, shows what it claims, and draws its plot."""

import runpy

import numpy as np
import pytest


@pytest.fixture
def run_example(root, tmp_path, monkeypatch):
    def run_example(name):
        monkeypatch.setenv("MPLBACKEND", "agg")
        monkeypatch.syspath_prepend(root / "examples")
        monkeypatch.setattr("sys.argv", [name, str(tmp_path / "plot.png")])
        namespace = runpy.run_path(str(root / "examples" / f"{name}.py"))
        assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
        return namespace

    return run_example


def test_nlms_cancels_the_noise_by_30_db(run_example):
    assert run_example("noise_cancellation")["reduction_db"] > 30


def test_rls_tracks_the_drifting_plant(run_example):
    rmse = run_example("drifting_plant")["rmse"]
    assert rmse["RLS"] < 0.025 < 0.075 < rmse["frozen"]


def test_extended_least_squares_removes_the_bias(run_example):
    means = [np.mean(values) for values in run_example("coloured_noise")["estimates"].values()]
    assert means == pytest.approx([0.29, 0.2, 0.2], abs=0.012)


def test_every_descent_reaches_the_wiener_solution(run_example):
    for path in run_example("wiener_descent")["paths"].values():
        assert path.coefficients[-1] == pytest.approx([1, -0.5])


def test_the_adaptive_soft_sensor_beats_both_baselines(run_example):
    rmse = run_example("soft_sensor")["rmse"]
    assert rmse["recursive PCR"] < 0.5 * min(rmse["frozen"], rmse["last label"])


def test_pca_identifies_the_faulty_sensor(run_example):
    namespace = run_example("sensor_fault")
    assert namespace["faulty_sensor"] == "sensor 3"
    assert namespace["diagnosis"].alarm[600:800].all()


def test_gmdh_beats_the_linear_model(run_example):
    rmse = run_example("gmdh_network")["rmse"]
    assert rmse["GMDH"] < 0.5 * rmse["linear"]
