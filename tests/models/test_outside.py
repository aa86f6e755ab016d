"""A recognised estimator scores as its own refits do, and any other is refitted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import (
    ElasticNet,
    Lasso,
    LinearRegression,
    MultiTaskLasso,
    Ridge,
    RidgeClassifier,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler

from fastcv import FitError, cross_validate, select
from tests import reference
from tests.models import peers

X, y = reference.make_data(40, 4)
X *= [1, 10, 0.1, 3]


class Shifted(Ridge):
    def predict(self, X):
        return super().predict(X) + 1


RECOGNISED = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    Ridge(3, solver="svd"),
    Lasso(0.1, tol=1e-12),
    ElasticNet(0.1, l1_ratio=0.2, tol=1e-12, selection="random", random_state=0),
    make_pipeline(StandardScaler(), Lasso(0.1, tol=1e-12)),
    make_pipeline(StandardScaler(), Ridge(fit_intercept=False)),
    make_pipeline(StandardScaler(with_mean=False), "passthrough", Ridge()),
    make_pipeline(StandardScaler(with_std=False), Ridge()),
]
REFITTED = [
    Shifted(),
    LinearRegression(positive=True),
    LinearRegression(tol=0.05),
    Ridge(solver="lsqr"),
    Ridge(np.array([2.0])),
    Lasso(0.1, positive=True),
    Lasso(0.1, tol=0.5),
    ElasticNet(0.1, max_iter=100),
]
# No model of ours stands in for the whole of these, but their steps have a closed form.
PREPROCESSED = [
    make_pipeline(MinMaxScaler(), Ridge()),
    make_pipeline(StandardScaler(with_mean=False), Ridge(fit_intercept=False)),
    make_pipeline(StandardScaler(with_std=False), Ridge(fit_intercept=False)),
]


def check(estimator, X, y, is_refitted, **options):
    result = cross_validate(X, y, estimator, **options)
    assert (result.engine == "refit") == is_refitted
    assert result.model is estimator
    assert_allclose(result.fold_scores, peers.mse(estimator, X, y, result.folds), rtol=1e-7)
    return result


@pytest.mark.parametrize("estimator", RECOGNISED, ids=str)
@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_recognised(estimator, method):
    result = check(estimator, X, y, False, method=method)
    assert_allclose(X @ result.coef + result.intercept, clone(estimator).fit(X, y).predict(X))


@pytest.mark.parametrize("estimator", REFITTED, ids=str)
def test_refitted(estimator):
    check(estimator, X, y, True, n_splits=3)


@pytest.mark.parametrize("estimator", PREPROCESSED, ids=str)
def test_preprocessed(estimator):
    assert check(estimator, X, y, False, n_splits=3).engine == "summaries"


def test_other_data_and_kinds_are_refitted():
    check(MultiTaskLasso(0.1), X, np.column_stack([y, -y]), True, n_splits=3)
    check(Ridge(tol=0.1), sparse.csr_array(X), y, True, n_splits=3)
    check(Lasso(tol=1e-13, max_iter=100_000), *reference.make_data(10, 501), False, n_splits=2)
    assert cross_validate(X, y > 2, RidgeClassifier(), n_splits=3).engine == "summaries"
    weighted = RidgeClassifier(class_weight="balanced")
    assert cross_validate(X, y > 2, weighted, n_splits=3).engine == "refit"


def test_weights_reach_the_scaler_too():
    weights = np.linspace(0.1, 5, 40)
    result = cross_validate(X, y, make_pipeline(StandardScaler(), Ridge(9)), sample_weight=weights)
    assert_allclose(result.fold_scores, peers.mse(Ridge(9), X, y, result.folds, weights, True))


def test_bad_settings_get_the_estimators_own_error():
    for estimator in (
        Ridge(-1),
        ElasticNet(l1_ratio=2),
        Lasso(tol="fine"),
        Ridge(max_iter=-1),
        Ridge(random_state="seed"),
        make_pipeline(StandardScaler(with_std=2), Ridge()),
    ):
        with pytest.raises(FitError, match="parameter of"):
            cross_validate(X, y, estimator)
    for steps in ([("a", "scale"), ("b", Ridge())], [("a", StandardScaler()), ("a", Ridge())]):
        with pytest.raises(FitError):
            cross_validate(X, y, Pipeline(steps))


def test_the_report_says_why_a_model_was_refitted():
    models = [Ridge(solver="lsqr"), make_pipeline(Normalizer(), Ridge()), Shifted(), Ridge()]
    assert select(X, y, models).to_dict()["notes"] == [
        "Ridge was refitted, since fastcv has no closed form for solver='lsqr'.",
        "Pipeline, but for its last step, was refitted, since fastcv has no closed form for its "
        "step Normalizer.",
        "Shifted was refitted, since fastcv has no closed form for it.",
    ]


@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_the_cut_off_of_linear_regression(method):
    mixed = check(LinearRegression(), X * [1e7, 1, 1, 1], y, True, method=method)
    assert "fastcv.OLS()" in str(mixed)
    repeated = check(LinearRegression(), X[:, [0, 1, 1]], y, False, method=method)
    assert "fastcv.OLS()" not in str(repeated)
    # Only the training sets without row 7 fall under the cut-off.
    faint = np.where(np.arange(40) == 7, 1, 1e-8 * y)
    check(LinearRegression(), np.column_stack([X, faint]), y, True, method=method)
    wide = reference.make_data(20, 30)[0]
    check(LinearRegression(), wide, y[:20], False, method=method)
    check(LinearRegression(), wide * np.r_[1e8, np.ones(29)], y[:20], True, method=method)


def test_the_cut_off_with_many_small_groups():
    X, y = reference.make_data(600, 2)
    faint = np.where(np.arange(600) == 7, 1, 1e-8 * y)
    options = {"method": "loo", "groups": np.arange(600) // 2}
    check(LinearRegression(), np.column_stack([X, faint]), y, True, **options)


def test_each_candidate_takes_its_own_engine():
    assert select(X, y, [Ridge(), Shifted(), Lasso()]).engine == "refit+summaries"
    mixed = [Ridge(max_iter=3), Lasso()]
    assert cross_validate(sparse.csr_array(X), y, mixed).engine == "nested+refit"
