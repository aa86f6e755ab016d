"""``impute`` and ``degree``, against plain models fitted to columns that are made by hand."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.preprocessing import PolynomialFeatures

import fastcv
from tests.preprocessing.messy import NUMBERS, TEXT, messy_frame


def by_hand(X, train, impute, degree, weights=None):
    """All rows' columns, with fills from the training rows. Whole weights repeat rows."""
    numbers = X[[name for name in NUMBERS if name in X]]
    trained = numbers.iloc[train if weights is None else train.repeat(weights[train])]
    numbers = numbers.fillna(trained.agg(impute).fillna(0.0)) if impute else numbers
    powers = PolynomialFeatures(degree, include_bias=False).fit_transform(numbers.to_numpy())
    text = X[[name for name in TEXT if name in X]].fillna("~")
    dummies = pd.get_dummies(text).to_numpy(float) if text.shape[1] else np.empty((len(X), 0))
    return np.hstack([powers[:, : numbers.shape[1]], dummies, powers[:, numbers.shape[1] :]])


def refit_predictions(X, y, model, folds, weights=None):
    plain, predictions = replace(model, impute=None, degree=1), np.full(len(y), np.nan)
    for train, test in folds:
        columns = by_hand(X, train, model.impute, model.degree, weights)
        own = None if weights is None else weights[train]
        fit = fastcv.cross_validate(columns[train], y[train], plain, sample_weight=own, cv=2)
        predictions[test] = fit.predict(columns[test])
    return predictions


MODELS = [
    fastcv.OLS(impute="mean"),
    fastcv.Ridge(2.0, impute="median", standardize=True),
    fastcv.Ridge(2.0, impute="mean", fit_intercept=False),
    fastcv.Ridge(5.0, impute="median", degree=2, standardize=True),
    fastcv.Lasso(0.05, impute="median", standardize=True),
    fastcv.PLS(2, impute="mean", standardize=True),
    fastcv.PCR(3, impute="median", standardize=True),
    fastcv.Poisson(1.0, impute="median", standardize=True),
]


@pytest.mark.parametrize("method", ["kfold", "holdout", "timeseries"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_predictions_equal_refits(model, method):
    X, y = messy_frame(1)
    y = np.abs(y)
    options = {} if method == "holdout" else {"n_splits": 3}
    result = fastcv.cross_validate(X, y, model, method=method, return_predictions=True, **options)
    expected = refit_predictions(X, y, model, result.folds)
    np.testing.assert_allclose(result.predictions, expected, rtol=1e-7)


@pytest.mark.parametrize("model", [MODELS[1], MODELS[0], MODELS[-1]], ids=repr)
def test_leave_one_out_learns_nothing_from_the_row(model):
    X, y = messy_frame(2, 36)
    result = fastcv.cross_validate(X, abs(y), model, method="loo", return_predictions=True)
    expected = refit_predictions(X, abs(y), model, result.folds)
    np.testing.assert_allclose(result.predictions, expected, rtol=1e-7)


@pytest.mark.parametrize("impute", ["mean", "median"])
def test_whole_weights_act_as_repeated_rows(impute):
    (X, y), model = messy_frame(3), fastcv.Ridge(1.0, impute=impute)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    result = fastcv.cross_validate(
        X, y, model, sample_weight=weights, n_splits=3, return_predictions=True
    )
    expected = refit_predictions(X, y, model, result.folds, weights)
    np.testing.assert_allclose(result.predictions, expected, rtol=1e-8)


def test_predict_fills_any_column_from_all_rows_and_survives_a_pickle():
    (X, y), (new, _) = messy_frame(4), messy_frame(5, 12)
    new.loc[:3, "b"] = np.nan  # It has no gap in training.
    new["size"] = "S"
    model = fastcv.Ridge(1.0, impute="median", degree=2, standardize=True)
    result = pickle.loads(pickle.dumps(fastcv.cross_validate(X, y, model)))
    columns = by_hand(pd.concat([X, new]), np.arange(len(X)), "median", 2)
    centres, scales = columns[: len(X)].mean(axis=0), columns[: len(X)].std(axis=0)
    fit = linear_model.Ridge(1.0, solver="svd").fit(((columns - centres) / scales)[: len(X)], y)
    expected = fit.predict(((columns - centres) / scales)[len(X) :])
    np.testing.assert_allclose(result.predict(new), expected, rtol=1e-8)
    np.testing.assert_allclose(result.coef, fit.coef_ / scales, rtol=1e-6)
    assert result.feature_names[-3:] == ["year^2", "year count", "count^2"]


def test_a_column_whose_only_value_is_tested_counts_for_nothing():
    X, y = messy_frame(6, 30)
    X.loc[1:, "b"] = np.nan
    for model in (fastcv.OLS(impute="mean"), fastcv.OLS(impute="median")):
        result = fastcv.cross_validate(X[NUMBERS], y, model, n_splits=3, return_predictions=True)
        expected = refit_predictions(X[NUMBERS], y, model, result.folds)
        np.testing.assert_allclose(result.predictions, expected, rtol=1e-8)


def test_wide_data_and_intervals_fit_each_split_by_itself():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((30, 400)), random.standard_normal(30)
    X[random.random(X.shape) < 0.1] = np.nan
    model = fastcv.Ridge(10.0, impute="mean")
    result = fastcv.cross_validate(X, y, model, n_splits=3, return_predictions=True, intervals=True)
    for train, test in result.folds:
        filled = np.where(np.isnan(X), np.nanmean(X[train], axis=0), X)
        expected = linear_model.Ridge(10.0).fit(filled[train], y[train]).predict(filled[test])
        np.testing.assert_allclose(result.predictions[test], expected, rtol=1e-8)
    low, high = result.predict_interval(X[:5], 0.8)
    assert (low < high).all()
    assert result.engine == "steps"


def test_a_nested_choice_equals_choices_made_by_hand():
    X, y = messy_frame(7)
    X, model = (
        X[NUMBERS],
        fastcv.Ridge([1.0, 30.0], impute="median", degree=[1, 2], standardize=True),
    )
    result = fastcv.cross_validate(X, y, model, n_splits=3, return_predictions=True)
    for chosen, split in zip(result.fold_models, result.folds, strict=True):
        expected = refit_predictions(X, y, chosen, [split])[split[1]]
        np.testing.assert_allclose(result.predictions[split[1]], expected, rtol=1e-8)


def test_each_degree_is_a_candidate_and_the_simplest_wins_a_tie():
    random = np.random.default_rng(0)
    x = random.uniform(40, 230, 80)
    y = 60 - 0.5 * x + x**2 / 800 + random.normal(size=80)
    best = fastcv.select(x, y, fastcv.OLS(degree=range(1, 8)), method="loo", rule="one_se")
    for degree, score in enumerate(best.scores, 1):
        powers = np.polynomial.legendre.legvander((x - 135) / 95, degree)
        hat = powers @ np.linalg.pinv(powers)
        assert score == pytest.approx(np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2), 1e-7)
    assert (best.model, best.feature_names) == (fastcv.OLS(degree=2), ["x0", "x0^2"])


@pytest.mark.parametrize(
    ("centre", "spread", "degree"), [(2005, 15, 8), (1.7e9, 50, 2), (-1e4, 1, 2)]
)
@pytest.mark.parametrize("impute", [None, "median"])
@pytest.mark.parametrize("intervals", [False, True])
def test_powers_of_a_column_far_from_zero_keep_their_digits(
    centre, spread, degree, impute, intervals
):
    random = np.random.default_rng(0)
    x = centre + spread * random.uniform(-1, 1, 90)
    y = np.sin(3 * (x - centre) / spread) + 0.1 * random.normal(size=90)
    x[: 9 * bool(impute)] = np.nan

    def refit(train):
        filled = np.where(np.isnan(x), np.nanmedian(x[train]), x)
        return np.polynomial.Legendre.fit(filled[train], y[train], degree)(filled)

    model = fastcv.OLS(degree=degree, impute=impute)
    result = fastcv.cross_validate(x, y, model, n_splits=3, intervals=intervals)
    expected = [np.mean((refit(train) - y)[test] ** 2) for train, test in result.folds]
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-7)
    result = pickle.loads(pickle.dumps(result))
    np.testing.assert_allclose(result.predict(x), refit(slice(None)), atol=1e-7)


def test_coefficients_are_those_of_the_raw_products():
    X = np.random.default_rng(0).uniform(-1, 1, (60, 4)) + np.array([0, 500, 0, -900])
    _, a, b, c = X.T
    y = 5 + (a - 500) ** 2 * (c + 901) + b * (a - 499)
    result = fastcv.cross_validate(X, y, fastcv.OLS(columns=[1, 2, 3], degree=3))
    expected = {"x1^2 x3": 1, "x1^2": 901, "x1 x3": -1000, "x1": -901_000, "x3": 250_000}
    expected |= {"x1 x2": 1, "x2": -499}
    for name, found in zip(result.feature_names, result.coef, strict=True):
        assert found == pytest.approx(expected.get(name, 0), rel=1e-8, abs=1e-4)
    assert result.intercept == pytest.approx(5 + 250_000 * 901)


def test_a_stream_gives_the_result_in_memory():
    (X, y), model = messy_frame(8), MODELS[3]
    X["y"] = y
    stream = fastcv.Stream(lambda: (X.iloc[at : at + 25] for at in range(0, len(X), 25)))
    expected = fastcv.cross_validate(X, "y", model, method="blocked", n_splits=3)
    result = fastcv.cross_validate(stream, "y", model, method="blocked", n_splits=3)
    np.testing.assert_allclose(result.fold_scores, expected.fold_scores, rtol=1e-9)
    np.testing.assert_allclose(result.predict(stream), expected.predict(X), rtol=1e-8)


def test_an_outlier_in_a_test_set_does_not_spoil_that_split():
    X, y = messy_frame(9)
    X.loc[0, "a"] = 1e9
    model = fastcv.Ridge(1.0, impute="mean")
    result = fastcv.cross_validate(X[NUMBERS], y, model, n_splits=3, return_predictions=True)
    expected = refit_predictions(X[NUMBERS], y, model, result.folds)
    np.testing.assert_allclose(result.predictions, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"impute": "mode"}, [[1.0]] * 4, 'impute=\'mode\' must be "mean", "median"'),
        ({"degree": 0}, [[1.0]] * 4, "degree=0 must be a whole number of 1 or more"),
        ({"degree": 9}, np.ones((4, 50)), "degree=9 makes 12,565,671,210 products"),
        ({"impute": "mean"}, [[np.nan], [1], [np.inf], [2]], "inf in row 2, column 0"),
        ({"degree": 2}, [[0, 1], [1, np.nan], [2, 0], [3, 1]], "NaN in row 1, column 1"),
    ],
)
def test_refusals_name_the_cause(settings, X, message):
    with pytest.raises(ValueError, match=message):
        fastcv.cross_validate(X, [1, 2, 3, 5], fastcv.OLS(**settings), n_splits=2)


def test_a_wide_sparse_matrix_is_not_made_dense_to_impute():
    X = sparse.eye_array(20, 5000, format="csr")
    with pytest.raises(ValueError, match="sparse matrix of at most 3,000 columns, but got 5,000"):
        fastcv.cross_validate(X, np.arange(20), fastcv.Ridge(1.0, impute="mean"))
