"""The linear covers fit as scikit-learn's do, and behave as its estimators must."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as theirs
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastcv.sklearn as ours
from tests import reference

X, y = reference.make_data(30, 8)
Y = np.column_stack([y, X[:, 0] + 3 * np.sin(np.arange(30))])
WEIGHTS = np.linspace(0.2, 6, 30)
ALPHAS = [3, 0.03, 30, 0.3]
TIGHT = {"tol": 1e-13, "max_iter": 100_000}


@parametrize_with_checks([ours.RidgeCV(), ours.RidgeCV(cv=3), ours.LassoCV()])
def test_estimator_checks(estimator, check):
    check(estimator)


def check(name, settings, y, weights, monkeypatch=None, X=X):
    """With ``monkeypatch``, ours must manage without scikit-learn's ``fit``."""
    expected = getattr(theirs, name)(**settings).fit(X, y, weights)
    if monkeypatch:
        monkeypatch.setattr(getattr(theirs, name), "fit", None)
    actual = getattr(ours, name)(**settings).fit(X, y, weights)
    public = [{key for key in vars(each) if key[0] != "_"} for each in (actual, expected)]
    assert public[0] == public[1]
    for key in {key for key in vars(expected) if key.endswith("_")} - {"n_iter_"}:
        assert np.shape(getattr(actual, key)) == np.shape(getattr(expected, key)), key
        assert_allclose(getattr(actual, key), getattr(expected, key), 1e-8, 1e-10, err_msg=key)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("y", [y, Y, Y[:, :1]], ids=["flat", "targets", "column"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False},
        {"alpha_per_target": True},
        {"scoring": "r2"},
        {"scoring": "neg_root_mean_squared_error"},
        {"cv": 4},
        {"cv": KFold(3, shuffle=True, random_state=0), "scoring": "neg_mean_absolute_error"},
        {"cv": LeaveOneOut(), "scoring": "neg_mean_squared_error", "alphas": [1, 9]},
    ],
    ids=str,
)
def test_ridge(settings, y, weights, monkeypatch):
    check("RidgeCV", {"alphas": ALPHAS, **settings}, y, weights, monkeypatch)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False},
        {"alphas": 7, "eps": 0.1},
        {"alphas": ALPHAS, "cv": LeaveOneOut()},
    ],
    ids=str,
)
def test_lasso(settings, weights, monkeypatch):
    check("LassoCV", {**TIGHT, **settings}, y, weights, monkeypatch)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "settings",
    [
        {"alphas": 9},
        {"l1_ratio": [0.3, 1, 0.8], "alphas": 6, "eps": 0.01},
        {"l1_ratio": [0.1, 0.7], "alphas": ALPHAS, "fit_intercept": False, "cv": 3},
    ],
    ids=str,
)
def test_elastic_net(settings, weights, monkeypatch):
    check("ElasticNetCV", {**TIGHT, **settings}, y, weights, monkeypatch)


def test_wide_data(monkeypatch):
    wide = reference.make_data(30, 50)[0]
    check("RidgeCV", {"alpha_per_target": True}, Y, None, monkeypatch, wide)
    wide = np.column_stack([X, np.random.default_rng(1).normal(size=(30, 3000))])
    check("LassoCV", {**TIGHT, "alphas": 4, "eps": 0.3, "cv": 2}, y, WEIGHTS, monkeypatch, wide)


def test_handed_over():
    check("RidgeCV", {"store_cv_results": True}, y, None)
    check("RidgeCV", {"scoring": "explained_variance"}, y, None)
    check("RidgeCV", {}, y, 2.0)
    check("LassoCV", {"positive": True}, y, None)
    check("LassoCV", {}, np.ones(30), None)


def test_in_a_pipeline_with_a_frame():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    scaler = StandardScaler().set_output(transform="pandas")
    actual, expected = (
        make_pipeline(scaler, module.LassoCV(**TIGHT)).fit(frame, y) for module in (ours, theirs)
    )
    assert_allclose(actual.predict(frame), expected.predict(frame))
    assert actual[-1].feature_names_in_.tolist() == list("abcdefgh")
