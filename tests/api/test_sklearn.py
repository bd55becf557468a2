"""`Regressor` follows scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import sysid2c
from sysid2c.sklearn import EXPECTED_FAILED_CHECKS, Regressor

X = np.random.default_rng(0).normal(size=(600, 1))
X[0] = 0
Y = lfilter([0, 0, 0.5], [1, -0.8], X[:, 0])
TERMS = ["y[k-1]", "u[k-2]"]


def test_only_the_sample_order_checks_fail():
    results = check_estimator(
        Regressor(terms="all", input_lags=0, output_lags=1, degree=1, adapt="nlms"),
        on_fail=None,
        on_skip=None,
    )
    failed = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed"
    }
    assert failed.keys() == EXPECTED_FAILED_CHECKS.keys(), failed


def test_predict_is_a_free_run_from_the_start_or_from_the_last_row():
    fitted = Regressor(terms=TERMS).fit(X[:400], Y[:400])
    assert fitted.predict(X) == pytest.approx(Y, abs=1e-5)
    fitted.set_params(resume=True)
    for _ in range(2):
        assert fitted.predict(X[400:]) == pytest.approx(Y[400:], abs=1e-5)


def test_partial_fit_tracks_a_changed_gain_for_any_batch_sizes():
    changed_output = lfilter(
        [0, 0, 0.5], [1, -0.8], X[:, 0] * np.where(np.arange(600) < 200, 1, 1.4)
    )
    single_batch = Regressor(terms=TERMS, adapt=sysid2c.RLS(0.95)).partial_fit(
        X[:200], changed_output[:200]
    )
    many_batches = pickle.loads(pickle.dumps(single_batch))
    single_batch.partial_fit(X[200:], changed_output[200:])
    for rows in np.split(np.arange(200, 600), [1, 7, 300]):
        many_batches.partial_fit(X[rows], changed_output[rows])
    assert single_batch.coef_ == pytest.approx([0.8, 0.7], abs=1e-3)
    assert single_batch.coef_.tolist() == many_batches.coef_.tolist()
    assert single_batch.model_.coefficients == pytest.approx([0.8, 0.5])


def test_a_grid_search_over_a_pipeline_finds_the_lag():
    regressor = Regressor(degree=1, terms="all", adapt=None, resume=True)
    pipeline = make_pipeline(StandardScaler(), regressor)
    search = GridSearchCV(pipeline, {"regressor__lags": [1, 2]}, cv=TimeSeriesSplit(2)).fit(X, Y)
    assert search.best_params_ == {"regressor__lags": 2}
    assert search.best_score_ == pytest.approx(1, abs=1e-6)


def test_data_frame_columns_name_the_inputs():
    frame = pd.DataFrame({"pwm": X[:, 0]})
    fitted = Regressor(terms=["rpm[k-1]", "pwm[k-2]"], output="rpm").fit(frame, Y)
    assert fitted.coef_ == pytest.approx([0.8, 0.5])
    with pytest.raises(sysid2c.ModelError, match="Two signals"):
        Regressor(output="pwm").fit(frame, Y)
