"""Pipelines under each method and kind of X, and what becomes of those with no closed form."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import fastcv
from fastcv.errors import FitError
from tests.preprocessing.messy import NUMBERS, TEXT, messy_frame

X, y = messy_frame(0, 60)
COMPLETE = messy_frame(0, 60, has_gaps=False)[0][NUMBERS].to_numpy()
MSE = "neg_mean_squared_error"


def usual(last=None, **encoding):
    """The pipeline of most tutorials."""
    encoder = pre.OneHotEncoder(**{"handle_unknown": "ignore"} | encoding)
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), pre.StandardScaler()), NUMBERS),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), encoder), TEXT),
    )
    return make_pipeline(steps, last or linear_model.Ridge(2.0))


def refits(pipeline, X, y, folds, scoring=MSE, **options):
    return model_selection.cross_validate(
        pipeline, X, y, cv=list(folds), scoring=scoring, error_score="raise", **options
    )


def test_leave_one_out_learns_nothing_from_the_row():
    result = fastcv.cross_validate(X[:24], y[:24], usual(), method="loo")
    expected = refits(usual(), X[:24], y[:24], result.folds)["test_score"]
    assert_allclose(result.fold_scores, -expected, rtol=1e-7)
    assert result.engine == "summaries"


@pytest.mark.parametrize(
    "given",
    [pl.from_pandas(X), X.astype(dict.fromkeys(TEXT, "category")), X.astype({"colour": object})],
    ids=["polars, whose None no imputer fills", "categories", "objects"],
)
def test_other_frames(given):
    result = fastcv.cross_validate(given, y, usual(), n_splits=3, return_train_score=True)
    expected = refits(usual(), given, y, result.folds, return_train_score=True)
    assert_allclose(result.fold_scores, -expected["test_score"], rtol=1e-7)
    assert_allclose(result.train_fold_scores, -expected["train_score"], rtol=1e-7)
    assert result.engine == "summaries"


@pytest.mark.parametrize(
    "steps",
    [
        [pre.MinMaxScaler(), SimpleImputer()],
        [SimpleImputer(strategy="constant", fill_value=2.5), pre.MaxAbsScaler()],
        [SimpleImputer(), pre.StandardScaler()],
    ],
    ids=["range", "range of filled columns", "moments"],
)
@pytest.mark.parametrize("method", ["kfold", "timeseries", "holdout"])
@pytest.mark.parametrize("n_columns", [4, 160])
def test_ranges_and_scales_of_many_rows_and_columns(steps, method, n_columns):
    random = np.random.default_rng(0)
    given = random.standard_t(3, (2000, n_columns))
    target = given.sum(axis=1)
    given[:, :3][random.random((2000, 3)) < 0.1] = np.nan
    pipeline = make_pipeline(*steps, linear_model.Ridge(5.0))
    options = {} if method == "holdout" else {"n_splits": 3}
    result = fastcv.cross_validate(given, target, pipeline, method=method, **options)
    expected = refits(pipeline, given, target, result.folds)["test_score"]
    assert_allclose(result.fold_scores, -expected, rtol=1e-9)
    assert result.engine == "summaries"


def test_a_sparse_encoding_gives_the_converged_fit():
    sparse = usual().set_params(columntransformer__sparse_threshold=1.0)
    result = fastcv.cross_validate(X, y, sparse, n_splits=3)
    expected = refits(clone(sparse).set_params(ridge__tol=1e-14), X, y, result.folds)
    assert_allclose(result.fold_scores, -expected["test_score"], rtol=1e-7)
    assert result.engine == "summaries"


def test_a_nested_choice_among_pipelines_predicts_by_the_winner():
    candidates = [usual(linear_model.Ridge(alpha)) for alpha in (0.1, 10.0, 1000.0)]
    inner, outer = model_selection.KFold(2), model_selection.KFold(2)
    result = fastcv.cross_validate(X, y, candidates, cv=outer, inner=inner)
    grid = {"ridge__alpha": [0.1, 10.0, 1000.0]}
    search = model_selection.GridSearchCV(usual(), grid, cv=inner, scoring=MSE)
    assert_allclose(result.fold_scores, -refits(search, X, y, result.folds)["test_score"], 1e-7)
    assert_allclose(result.predict(X), search.fit(X, y).predict(X), rtol=1e-7)
    assert result.engine == "nested"


EARLY = np.arange(60) < 5  # These rows are all in the first test set.
FILL = SimpleImputer(strategy="constant", fill_value=-1, keep_empty_features=True)


@pytest.mark.parametrize(
    ("later", "steps"),
    [
        (np.tile([2.0, np.nan], 30), [pre.StandardScaler(), FILL]),
        (np.nan, [pre.StandardScaler(), SimpleImputer(add_indicator=True)]),
        (np.nan, [pre.MinMaxScaler(), SimpleImputer(add_indicator=True)]),
        (2.0, [pre.StandardScaler(), pre.MinMaxScaler((1, 2))]),
        (2.0, [SelectKBest(f_regression, k=2)]),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_columns_that_vary_only_in_a_test_set(later, steps):
    given = COMPLETE[:, :3].copy()
    given[:, 1:] = np.where(EARLY, given[:, 1:].T, later).T
    pipeline = make_pipeline(*steps, linear_model.Ridge(fit_intercept=False))
    result = fastcv.cross_validate(given, y, pipeline, method="blocked", n_splits=3)
    assert_allclose(result.fold_scores, -refits(pipeline, given, y, result.folds)["test_score"])


class CountedSplines(pre.SplineTransformer):
    n_fits = 0

    def fit(self, X, y=None, sample_weight=None):
        CountedSplines.n_fits += 1
        return super().fit(X, y, sample_weight)


def test_candidates_share_one_fit_of_unknown_steps_per_split():
    splines, CountedSplines.n_fits = CountedSplines(), 0
    lasts = [linear_model.Ridge(alpha) for alpha in (0.01, 1.0, 100.0)]
    lasts.insert(1, linear_model.Lasso(0.01, tol=1e-13, max_iter=10**6))
    candidates = [make_pipeline(splines, last) for last in lasts]
    best = fastcv.select(COMPLETE, y, candidates, n_splits=3, return_train_score=True)
    assert (best.engine, CountedSplines.n_fits) == ("steps", 3 + 1)
    for place, pipeline in enumerate(candidates):
        expected = refits(pipeline, COMPLETE, y, best.folds, return_train_score=True)
        assert_allclose(best.fold_scores[place], -expected["test_score"], rtol=1e-7)
        assert best.train_scores[place] == pytest.approx(-expected["train_score"].mean(), 1e-7)


def test_weights_reach_each_step_that_takes_them():
    weights = np.linspace(0.2, 3, len(y))
    pipeline = make_pipeline(pre.MinMaxScaler(), pre.StandardScaler(), linear_model.Ridge(5.0))
    result = fastcv.cross_validate(
        COMPLETE, y, pipeline, sample_weight=weights, n_splits=3, return_predictions=True
    )
    for train, test in result.folds:
        own = {f"{step}__sample_weight": weights[train] for step in ("standardscaler", "ridge")}
        expected = clone(pipeline).fit(COMPLETE[train], y[train], **own).predict(COMPLETE[test])
        assert_allclose(result.predictions[test], expected, rtol=1e-8)


def test_a_classifier_after_unknown_steps_gives_probabilities():
    last = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-14)
    pipeline, classes = make_pipeline(pre.PowerTransformer(), last), np.digitize(y, [0, 1])
    result = fastcv.cross_validate(COMPLETE, classes, pipeline, n_splits=2, return_predictions=True)
    expected = model_selection.cross_val_predict(
        pipeline, COMPLETE, classes, cv=list(result.folds), method="predict_proba"
    )
    assert_allclose(result.probabilities, expected, rtol=1e-6)
    assert result.engine == "steps"


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (pre.MinMaxScaler(clip=True), "clip=True in its step MinMaxScaler"),
        (pre.RobustScaler(unit_variance=True), "unit_variance=True in its step RobustScaler"),
        (PCA(2, svd_solver="randomized", random_state=0), "svd_solver='randomized'"),
        (SimpleImputer(missing_values=0.0), "missing_values=0.0"),
        (pre.Normalizer(), "its step Normalizer"),
    ],
    ids=str,
)
def test_any_other_setting_or_step_is_refitted_and_named(step, reason):
    pipeline = make_pipeline(step, linear_model.Ridge())
    result = fastcv.cross_validate(COMPLETE, y, pipeline, n_splits=3)
    assert_allclose(result.fold_scores, -refits(pipeline, COMPLETE, y, result.folds)["test_score"])
    assert result.engine == "steps"
    assert reason in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (usual(handle_unknown="error"), "unknown categories"),
        (make_pipeline(pre.MinMaxScaler(), linear_model.Ridge()), "could not convert string"),
        (make_pipeline(make_column_transformer((pre.MinMaxScaler(), ["a"])), usual()[-1]), "NaN"),
        (
            make_pipeline(make_column_transformer((pre.MinMaxScaler(), ["x"])), usual()[-1]),
            "column",
        ),
    ],
)
def test_what_scikit_learn_refuses_gets_its_error(pipeline, message):
    with pytest.raises(FitError, match=message):
        fastcv.cross_validate(X, y, pipeline, n_splits=3)
