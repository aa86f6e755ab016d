"""Outside estimators."""

import operator

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics, model_selection
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler

import fastcv
from fastcv import Ridge, cross_validate, select
from tests import reference
from tests.engines.test_against_refits import SPLITS, WEIGHTS

X, y = reference.make_data()


class Naive:
    """Has nothing but fit and predict."""

    def fit(self, X, y, sample_weight=None):
        assert not hasattr(self, "coef")
        self.coef, self.intercept = reference.fit_ridge(X, y, sample_weight, alpha=2.0)

    def predict(self, X):
        return X @ self.coef + self.intercept


def median_error(truth, predicted, sample_weight=None):
    return np.median(abs(truth - predicted)) + (0 if sample_weight is None else 1)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("metric", ["mse", "r2", "mae", median_error])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_refits_give_the_closed_forms_result(split, metric, weights):
    options = {"metric": metric, "sample_weight": weights, "return_predictions": True}
    refit, closed = (
        cross_validate(X, y, m, **options, **SPLITS[split]) for m in (Naive(), Ridge(2.0))
    )
    assert (refit.engine, refit.coef, refit.intercept, refit.rank) == ("refit", None, None, None)
    for name in ("score", "pooled_score", "std_error", "predictions"):
        assert_allclose(getattr(refit, name), getattr(closed, name), rtol=1e-8, err_msg=name)
    assert (refit.fold_scores is None) == (closed.fold_scores is None)
    if refit.fold_scores is not None:
        assert_allclose(refit.fold_scores, closed.fold_scores, rtol=1e-8)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_pipeline_matches_scikit_learn(n_jobs):
    model = make_pipeline(StandardScaler(), KNeighborsRegressor())
    result = cross_validate(X, y, model, method="repeated", n_repeats=2, metric="r2", n_jobs=n_jobs)
    assert_allclose(
        result.fold_scores, model_selection.cross_val_score(model, X, y, cv=result.folds)
    )
    assert result.model is model
    assert not hasattr(model[0], "mean_")


def test_weights_reach_every_step_that_takes_them():
    model = make_pipeline(
        PolynomialFeatures(1, include_bias=False), StandardScaler(), linear_model.Ridge(9)
    )
    result = cross_validate(X, y, model, sample_weight=WEIGHTS)
    expected = reference.fold_scores(X, y, result.folds, WEIGHTS, alpha=9, standardize=True)
    assert_allclose(result.fold_scores, expected)
    with pytest.raises(TypeError, match=r"KNeighborsRegressor\.fit does not take it"):
        cross_validate(X, y, KNeighborsRegressor(), sample_weight=WEIGHTS)


def test_estimators_get_the_users_own_data():
    texts, labels = ["good fine", "bad poor"] * 15, pd.Series(["yes", "no"] * 15)
    model = make_pipeline(CountVectorizer(), linear_model.LogisticRegression())
    result = cross_validate(texts, labels, model, n_splits=3, return_predictions=True)
    assert (result.metric, result.score, result.folds.stratified) == ("accuracy", 1.0, True)
    assert result.predictions.tolist() == labels.tolist()


def test_a_precomputed_kernel_is_cut_both_ways():
    result = cross_validate(X @ X.T, y, KernelRidge(2.0, kernel="precomputed"))
    expected = reference.fold_scores(X, y, result.folds, alpha=2.0, fit_intercept=False)
    assert_allclose(result.fold_scores, expected)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_failed_fit_names_its_fold(n_jobs):
    splits = [(np.arange(20), [50]), (np.arange(3), [51])]
    with pytest.raises(fastcv.FitError, match=r"KNeighborsRegressor failed on fold 1.*n_neighbors"):
        cross_validate(X, y, KNeighborsRegressor(), cv=splits, n_jobs=n_jobs)


def test_outside_and_closed_form_candidates_keep_their_order():
    models = [Ridge([50.0, 2.0]), Naive(), Ridge(2.0, standardize=True), Ridge(2.0)]
    for method in ("kfold", "loo"):
        found = select(X, y, models, method=method, sample_weight=WEIGHTS)
        each = [
            cross_validate(X, y, m, method=method, sample_weight=WEIGHTS) for m in found.candidates
        ]
        assert_allclose(found.scores, [result.score for result in each])
        assert_allclose(found.std_errors, [result.std_error for result in each])


def test_a_function_that_one_row_cannot_feed_is_pooled_in_loo():
    result = cross_validate(X, y, method="loo", metric=metrics.r2_score)
    assert result.fold_scores is None
    assert result.score == pytest.approx(cross_validate(X, y, method="loo", metric="r2").score)


@pytest.mark.parametrize(
    ("metric", "model", "target"),
    [
        (metrics.explained_variance_score, Ridge(1.0), y),
        (metrics.f1_score, fastcv.LDA(), y > y.mean()),
        (metrics.matthews_corrcoef, fastcv.LDA(), y > y.mean()),
    ],
    ids=["always 1", "warns on some rows", "always 0"],
)
def test_a_function_that_means_nothing_for_one_row_is_pooled_in_loo(metric, model, target):
    result = cross_validate(X, target, model, method="loo", metric=metric, return_predictions=True)
    assert result.fold_scores is None
    assert result.score == pytest.approx(metric(target, result.predictions))


def test_several_labels_per_row():
    model, labels = KNeighborsClassifier(), X[:, :2] > X[:, :2].mean(axis=0)
    result = cross_validate(X, labels, model, metric=metrics.accuracy_score)
    assert_allclose(
        result.fold_scores, model_selection.cross_val_score(model, X, labels, cv=result.folds)
    )


def test_metrics_of_the_wrong_form():
    with pytest.raises(TypeError, match="takes an estimator and X"):
        cross_validate(X, y, metric=lambda estimator, X, y: estimator.score(X, y))
    with pytest.raises(TypeError, match="returned 6 values, but must return one"):
        cross_validate(X, y, metric=np.subtract)


@pytest.mark.parametrize("hold", [np.asarray, pd.DataFrame], ids=["array", "frame"])
def test_a_precomputed_kernel_is_cut_in_inner_splits_too(hold):
    alphas = (30.0, 0.1, 1000.0)
    kernels = [KernelRidge(alpha, kernel="precomputed") for alpha in alphas]
    result = cross_validate(hold(X @ X.T), y, kernels, n_splits=4, intervals=True)
    expected = cross_validate(X, y, Ridge(alphas, fit_intercept=False), n_splits=4, intervals=True)
    assert_allclose(result.fold_scores, expected.fold_scores)
    assert_allclose(result.predict(hold(X[:5] @ X.T)), expected.predict(X[:5]))
    assert_allclose(result.predict_interval(X[:5] @ X.T), expected.predict_interval(X[:5]))
    with pytest.raises(ValueError, match=r"precomputed kernel or distances, but X has shape"):
        cross_validate(X, y, kernels[0])


def test_workers_keep_scikit_learns_settings():
    first = FunctionTransformer(operator.methodcaller("filter", ["x0", "x3"]))
    model = make_pipeline(StandardScaler(), first, KNeighborsRegressor())
    with sklearn.config_context(transform_output="pandas"):
        one, two = (cross_validate(X, y, model, n_splits=3, n_jobs=n) for n in (1, 2))
    assert_allclose(two.fold_scores, one.fold_scores)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_groups_reach_a_search_inside_the_model(in_pipeline, routing):
    groups, grid = np.arange(60) // 5, {"n_neighbors": [1, 3, 9]}
    search = model_selection.GridSearchCV(KNeighborsRegressor(), grid, cv=fastcv.GroupKFold(3))
    model = make_pipeline("passthrough", search) if in_pipeline else search
    with sklearn.config_context(enable_metadata_routing=routing):
        result = cross_validate(X, y, model, groups=groups, n_splits=3)
    expected = [
        np.mean(
            (y[test] - search.fit(X[train], y[train], groups=groups[train]).predict(X[test])) ** 2
        )
        for train, test in result.folds
    ]
    assert_allclose(result.fold_scores, expected)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model_selection.GridSearchCV(model, {"ridge__alpha": [9]}, cv=2),
        lambda model: TransformedTargetRegressor(model),
        lambda model: make_pipeline("passthrough", TransformedTargetRegressor(model)),
    ],
    ids=["search", "target transformer", "both ways"],
)
def test_weights_reach_a_pipeline_inside_another_estimator(wrap):
    model = wrap(make_pipeline(StandardScaler(), linear_model.Ridge(9)))
    result = cross_validate(X, y, model, sample_weight=WEIGHTS, n_splits=3)
    expected = reference.fold_scores(X, y, result.folds, WEIGHTS, alpha=9, standardize=True)
    assert_allclose(result.fold_scores, expected)


def test_an_estimator_with_steps_of_its_own_is_no_pipeline():
    model = Naive()
    model.steps = 100
    result = cross_validate(X, y, model, sample_weight=WEIGHTS)
    assert_allclose(result.fold_scores, reference.fold_scores(X, y, result.folds, WEIGHTS, alpha=2))


def test_routing_that_keeps_the_weights_from_the_scaler():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, linear_model.Ridge(9).set_fit_request(sample_weight=True))
        result = cross_validate(X, y, model, sample_weight=WEIGHTS, cv=[(range(40), range(40, 60))])
        predicted = model.fit(X[:40], y[:40], sample_weight=WEIGHTS[:40]).predict(X[40:])
    assert result.score == pytest.approx(reference.score("mse", y[40:], predicted, WEIGHTS[40:]))
    assert "only some of its steps request the weights" in " ".join(str(result).split())
