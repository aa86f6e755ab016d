"""A result is a model: it predicts new rows, and keeps each split's fit."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastcv import LDA, OLS, PLS, Lasso, Ridge, RidgeClassifier, Stream, cross_validate, select
from tests import reference
from tests.engines.test_against_refits import SPLITS, WEIGHTS

X, y = reference.make_data()
NEW = reference.make_data(23, seed=1)[0]
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(kind=["p", "q", "r"] * 20, y=y)
FORMS = {
    "array": np.asarray,
    "column-major": np.asfortranarray,
    "list": np.ndarray.tolist,
    "sparse": sparse.csc_array,
    "frame": pd.DataFrame,
    "stream": lambda rows: Stream(lambda: [rows[:9], rows[9:]]),
    "dask": lambda rows: da.from_array(rows, chunks=(10, 2)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_targets", [None, 1, 3])
def test_every_form_of_new_rows(form, n_targets):
    X, y = reference.make_data(n_targets=n_targets)
    coef, intercept = reference.fit_ridge(X, y, alpha=2.0)
    for result in (cross_validate(X, y, Ridge(2.0)), select(X, y, Ridge([2.0, 1e5]))):
        predicted = pickle.loads(pickle.dumps(result)).predict(FORMS[form](NEW))
        assert_allclose(predicted, NEW @ coef + intercept, strict=True)


def test_predictions_keep_their_digits_beside_large_offsets():
    moved = np.round(X * 2**10) / 2**10
    expected = cross_validate(moved, y).predict(moved)
    assert_allclose(cross_validate(moved + 2**40, y).predict(moved + 2**40), expected, rtol=1e-12)


def test_many_rows_and_none():
    result, rows = cross_validate(X, y), np.tile(NEW, (20_000, 1))
    assert_allclose(result.predict(rows), rows @ result.coef + result.intercept, atol=1e-12)
    assert result.predict(NEW[:0]).shape == (0,)
    rows[400_001, 2] = np.nan
    with pytest.raises(ValueError, match="NaN in row 400001, column 2"):
        result.predict(rows)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_frames_match_by_name_and_an_unseen_level_counts_as_in_a_test_fold(convert):
    frame = FRAME.assign(kind=["new"] * 5 + list(FRAME["kind"][5:]))
    held = cross_validate(frame, "y", cv=[(range(5, 60), range(5))], return_predictions=True)
    result = cross_validate(frame[5:], "y")
    assert_allclose(result.predict(convert(frame.iloc[:5, ::-1])), held.predictions[:5])
    with pytest.raises(ValueError, match="'c'"):
        result.predict(convert(frame.drop(columns="c")))


def test_only_the_chosen_models_columns_are_needed():
    result = select(FRAME, "y", OLS(columns=[["kind"], ["b", "d"], ["kind", "e"]]))
    used = list(result.model.columns)
    expected = cross_validate(FRAME[[*used, "y"]], "y").predict(FRAME)
    assert_allclose(result.predict(FRAME[used]), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_and_their_probabilities(n_classes):
    labels = np.array(["a", "b", "c"])[(y.argsort().argsort() * n_classes) // 60]
    result, theirs = cross_validate(X, labels, LDA()), LinearDiscriminantAnalysis(solver="lsqr")
    assert_allclose(result.predict_proba(NEW), theirs.fit(X, labels).predict_proba(NEW), atol=1e-12)
    assert result.predict(NEW).tolist() == theirs.predict(NEW).tolist()
    ridge = cross_validate(X, labels, RidgeClassifier(1.0))
    expected = linear_model.RidgeClassifier().fit(X, labels).predict(NEW)
    assert ridge.predict(NEW).tolist() == expected.tolist()
    with pytest.raises(ValueError, match="RidgeClassifier gives no probabilities"):
        ridge.predict_proba(NEW)


@pytest.mark.parametrize("verb", [cross_validate, select])
def test_a_chosen_estimator_is_fitted_to_all_rows(verb):
    frame, models = FRAME.drop(columns="kind"), [KNeighborsRegressor(k) for k in (40, 3)]
    result = verb(frame, "y", models)
    expected = KNeighborsRegressor(3).fit(X, y).predict(X)
    assert result.model is models[1]
    assert not hasattr(models[1], "n_features_in_")
    assert_allclose(result.predict(frame.iloc[:, ::-1]), expected)
    assert_allclose(result.estimator.predict(frame.drop(columns="y")), expected)


def test_a_lone_estimator_is_fitted_on_request():
    model, labels = KNeighborsClassifier(), y > 2
    result = cross_validate(X, labels, model)
    assert result.estimator is None
    with pytest.raises(ValueError, match="refit=True"):
        result.predict(NEW)
    result = cross_validate(X, labels, model, refit=True)
    assert_allclose(result.predict_proba(NEW), clone(model).fit(X, labels).predict_proba(NEW))


@pytest.mark.parametrize(
    "model",
    [
        linear_model.Lasso(1e-3),
        linear_model.Ridge(fit_intercept=False),
        make_pipeline(StandardScaler(), linear_model.ElasticNet(1e-3)),
        make_pipeline(StandardScaler(), linear_model.Ridge(fit_intercept=False)),
        make_pipeline(StandardScaler(with_mean=False), "passthrough", linear_model.Ridge()),
    ],
    ids=str,
)
@pytest.mark.parametrize("n_targets", [None, 2])
def test_a_recognised_estimator_predicts_as_the_fit_that_was_scored(model, n_targets):
    X, y = reference.make_data(n_targets=n_targets)
    X[:, 0] = X[:, 1] + 0.01 * X[:, 0]  # Its own coordinate descent stops far from the minimum.
    for result in (select(X, y, [model]), cross_validate(X, y, model, refit=True)):
        assert result.engine == "summaries"
        assert_allclose(result.estimator.predict(NEW), result.predict(NEW), rtol=1e-11)


@pytest.mark.parametrize("n_columns", [5, 100], ids=["tall", "wide"])
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_fold_coefficients_and_training_scores(split, n_columns, metric):
    X, y = reference.make_data(60, n_columns)
    options = {"sample_weight": WEIGHTS, "metric": metric, **SPLITS[split]}
    result = cross_validate(X, y, Ridge(2.0), return_train_score=True, **options)
    on_training = [(train, train) for train, _ in result.folds]
    expected = reference.fold_scores(X, y, on_training, WEIGHTS, metric, alpha=2.0)
    assert_allclose(result.train_fold_scores, expected, rtol=1e-9)
    assert result.train_score == pytest.approx(expected.mean(), rel=1e-9)
    found = select(X, y, Ridge([1e6, 2.0, 1e7]), **options)
    fits = [reference.fit_ridge(X[rows], y[rows], WEIGHTS[rows], 2.0) for rows, _ in on_training]
    for each in (result, cross_validate(X, y, Ridge(2.0), **options), found):
        if each.folds.leave_one_out:
            assert each.fold_coefs is each.fold_intercepts is None
        elif each.model == Ridge(2.0):
            assert_allclose(each.fold_coefs, [coef for coef, _ in fits], atol=1e-10)
            assert_allclose(each.fold_intercepts, [level for _, level in fits], atol=1e-10)


@pytest.mark.parametrize(
    ("shape", "model", "n_splits"),
    [
        ((900, 3), Ridge(2.0), 300),
        ((30, 50), PLS(3), 10),
        ((60, 5), Lasso(0.1, columns=[1, 3]), 4),
        ((60, 5, 2), [OLS(columns=[0]), Ridge([1.0, 9.0])], 4),
        ((30, 50, 2), Ridge([1.0, 9.0]), 4),
    ],
    ids=["many folds", "wide PLS", "lasso", "nested", "wide and nested"],
)
def test_fold_coefficients_are_those_of_the_training_rows_alone(shape, model, n_splits):
    X, y = reference.make_data(*shape)
    X[7] *= 1e3  # Among many folds, this row's is solved apart.
    result = cross_validate(X, y, model, n_splits=n_splits)
    for split, (train, test) in enumerate(result.folds):
        if split < 3 or 7 in test:
            alone = cross_validate(X[train], y[train], model, n_splits=3)
            assert_allclose(result.fold_coefs[split], alone.coef, atol=1e-9)
            assert_allclose(result.fold_intercepts[split], alone.intercept, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [Ridge([1e4, 30.0, 0.1]), Ridge([1e4, 30.0, 0.1], alpha_per_target=True), PLS([1, 4])],
    ids=["ridge", "ridge per target", "PLS"],
)
@pytest.mark.parametrize("options", [{}, {"method": "repeated", "n_repeats": 2}])
def test_a_wide_choice_has_the_fold_coefficients_of_its_winner(model, options):
    X, y = reference.make_data(30, 50, 2)
    y[:, 1] = np.random.default_rng(3).normal(size=30)
    found = select(X, y, model, sample_weight=WEIGHTS[:30], **options)
    winners = [found.candidates[best] for best in np.broadcast_to(found.best_index, 2)]
    for split, (train, _) in enumerate(found.folds):
        for target, winner in enumerate(winners):
            alone = cross_validate(X[train], y[train], winner, sample_weight=WEIGHTS[train])
            assert_allclose(found.fold_coefs[split, target], alone.coef[target], atol=1e-10)
            assert found.fold_intercepts[split, target] == pytest.approx(alone.intercept[target])


def test_training_scores_of_candidates_and_of_a_nested_choice():
    models = [Ridge([1.0, 50.0]), KNeighborsRegressor(1)]
    found = select(X, y, models, n_splits=3, return_train_score=True, metric=["mse", "r2"])
    on_training = [(train, train) for train, _ in found.folds]
    by_alpha = [reference.fold_scores(X, y, on_training, alpha=alpha) for alpha in (1, 50)]
    assert_allclose(found.train_scores, [*np.mean(by_alpha, axis=1), 0])
    assert found.metrics["r2"].train_scores[2] == 1
    nested = cross_validate(X, y, models, n_splits=3, return_train_score=True)
    assert nested.fold_models == [Ridge(1.0)] * 3
    assert_allclose(nested.train_fold_scores, by_alpha[0])
    assert cross_validate(X, y).train_score is select(X, y, models).train_scores is None


def test_the_training_r2_of_a_window_far_from_the_other_rows():
    rows = np.c_[X, np.arange(60) // 20]
    target = y + 1e7 * rows[:, -1]
    pairs = [(np.arange(start, start + 15), np.arange(start + 15, start + 20)) for start in (0, 40)]
    result = cross_validate(rows, target, cv=pairs, metric="r2", return_train_score=True)
    expected = reference.fold_scores(X, y, [(train, train) for train, _ in pairs], metric="r2")
    assert_allclose(result.train_fold_scores, expected, rtol=1e-7)
