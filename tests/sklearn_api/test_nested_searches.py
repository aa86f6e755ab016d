"""scikit-learn's searches as the model of a run, against its own refits."""

import warnings

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as linear
from sklearn import model_selection as selection
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeRegressor

import fastcv
import fastcv.sklearn as ours
from fastcv.errors import FitError
from tests import reference
from tests.preprocessing.messy import NUMBERS, TEXT, messy_frame

MSE, ALPHAS = "neg_mean_squared_error", [3, 0.3, 10, 30]
EXACT = {"tol": 1e-14, "max_iter": 100_000}
X, y = reference.make_data(48, 5)
y = y + 3 * np.random.default_rng(1).normal(size=48)
OUTER = KFold(3, shuffle=True, random_state=0)


def draw_case(seed):
    """A model that ends in a search, and its X and y."""
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    is_messy, classifies = seed % 2, seed % 5 == 4
    X, y = messy_frame(seed, has_gaps=is_messy)
    numbers = make_pipeline(
        SimpleImputer(strategy=pick("mean", "median")),
        pick(pre.StandardScaler(), pre.MinMaxScaler(), pre.RobustScaler()),
    )
    encoder = pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = [make_column_transformer((numbers, NUMBERS), (encoder, TEXT))]
    if not is_messy:
        X = X[NUMBERS] - [0, 0, 0, 2000, 0]
        X, steps = pick(X, X.to_numpy()), pick([], [], [pre.StandardScaler()], [numbers, PCA(4)])
    cv = pick(
        3,
        KFold(3, shuffle=True, random_state=np.random.RandomState(seed)),
        selection.ShuffleSplit(2, test_size=0.3, random_state=seed),
        selection.TimeSeriesSplit(2),
    )
    shared = {"fit_intercept": pick(True, True, False)}
    if classifies:
        y = np.array(["b", "c", "a"])[np.digitize(y, pick([0.5], [0, 1.5]))]
        logistic = linear.LogisticRegression(solver="newton-cholesky", tol=1e-14)
        last, grid, scoring = pick(
            (linear.RidgeClassifier(), {"alpha": ALPHAS}, pick(None, "balanced_accuracy")),
            (logistic, {"C": [0.1, 1]}, pick(None, "neg_log_loss")),
        )
    else:
        scoring = pick(None, MSE, "neg_mean_absolute_error")
        last = pick(
            linear.RidgeCV(ALPHAS, scoring=scoring, **shared),
            linear.RidgeCV(ALPHAS, scoring=scoring, cv=cv, **shared),
            linear.LassoCV(alphas=pick(12, [0.03, 0.3, 0.1]), eps=0.01, cv=cv, **shared, **EXACT),
            linear.ElasticNetCV(l1_ratio=[0.3, 0.9], alphas=6, cv=cv, **shared, **EXACT),
            *[None] * 3,
        )
        if last is not None:
            return make_pipeline(*steps, last) if steps else last, X, y
        last, grid = pick(
            (linear.Ridge(), {"alpha": ALPHAS[:2], "fit_intercept": [True, False]}),
            (linear.Lasso(**EXACT), {"alpha": [0.03, 0.1, 0.3]}),
            (PLSRegression(), {"n_components": [1, 3]}),
        )
    if pick(True, False):
        search = GridSearchCV(last, grid, scoring=scoring, cv=cv)
        return make_pipeline(*steps, search) if steps else search, X, y
    reducer, size = pick(
        (PCA(svd_solver="full"), "n_components"),
        *[(SelectKBest(f_regression), "k")] * (not (classifies or is_messy)),
    )
    name, values = next(iter(grid.items()))
    grid = {f"last__{name}": values[:2], f"reduce__{size}": [3, 4]}
    within = [*((f"step{n}", step) for n, step in enumerate(steps)), ("reduce", reducer)]
    return GridSearchCV(Pipeline([*within, ("last", last)]), grid, scoring=scoring, cv=cv), X, y


def check(model, X, y, cv=OUTER, metric=MSE):
    with warnings.catch_warnings(action="ignore"):
        expected = selection.cross_validate(
            model, X, y, cv=cv, scoring=metric, return_train_score=True, error_score="raise"
        )
        result = fastcv.cross_validate(X, y, model, cv=cv, metric=metric, return_train_score=True)
    assert_allclose(result.fold_scores, expected["test_score"], rtol=1e-7)
    assert_allclose(result.train_fold_scores, expected["train_score"], rtol=1e-7)
    return result


@pytest.mark.parametrize("seed", range(20))
def test_random_searches_equal_refits(seed):
    model, X, y = draw_case(seed)
    metric = "neg_log_loss" if hasattr(model, "predict_proba") else "accuracy"
    cv = [KFold(2), selection.ShuffleSplit(2, test_size=0.2, random_state=seed)][seed % 3 == 0]
    assert check(model, X, y, cv, MSE if y.dtype.kind == "f" else metric).engine == "nested"


def test_steps_before_a_search_see_more_rows_than_steps_within_it():
    X, y = np.random.default_rng(3).normal(size=(48, 30)), np.random.default_rng(4).normal(size=48)
    step, alphas = SelectKBest(f_regression, k=4), [0.1, 1000]
    before = make_pipeline(step, GridSearchCV(linear.Ridge(), {"alpha": alphas}, cv=3))
    within = GridSearchCV(make_pipeline(step, linear.Ridge()), {"ridge__alpha": alphas}, cv=3)
    results = [check(model, X, y) for model in (before, within)]
    assert [each.engine for each in results] == ["nested", "nested"]
    assert abs(results[0].score / results[1].score - 1) > 0.05


def test_the_first_of_tied_candidates_wins():
    labels, scores = y > np.median(y), []
    for alphas in ([1e-3, 300], [300, 1e-3]):
        # One easy test row, which both get right.
        search = GridSearchCV(linear.RidgeClassifier(), {"alpha": alphas}, cv=[(range(30), [31])])
        scores.append(check(search, X, labels, metric="roc_auc").fold_scores)
    assert not np.allclose(*scores)


SIZES = GridSearchCV(make_pipeline(PCA(), linear.Ridge()), {"pca__n_components": [2, 4]}, cv=2)
SPLINES = make_pipeline(pre.SplineTransformer(), linear.Ridge())


@pytest.mark.parametrize(
    ("model", "engine", "reason"),
    [
        (make_pipeline(pre.SplineTransformer(), linear.RidgeCV()), "steps", "SplineTransformer"),
        (GridSearchCV(SPLINES, {"ridge__alpha": [1, 9]}, cv=2), "steps", "SplineTransformer"),
        (make_pipeline(pre.MinMaxScaler(), SIZES), "steps", "both before and within"),
        (make_pipeline(pre.Normalizer(), SIZES), "refit", "its step Normalizer"),
        (clone(SIZES).set_params(param_grid={"pca__n_components": [2, 9]}), "refit", "fails"),
        (linear.LassoCV(alphas=4, positive=True), "refit", "positive=True"),
        (make_pipeline(PCA(), linear.LassoCV(alphas=4, tol=0.1)), "refit", "tol=0.1"),
        (clone(SIZES).set_params(refit=lambda _: 0), "refit", "refit=<function"),
        (clone(SIZES).set_params(scoring=lambda *_: 0), "refit", "needs a fitted estimator"),
        (GridSearchCV(DecisionTreeRegressor(random_state=0), {}, cv=2), "refit", "DecisionTree"),
        (make_pipeline(PCA(), DecisionTreeRegressor(random_state=0)), "refit", "step DecisionTree"),
    ],
)
def test_the_report_says_what_was_refitted(model, engine, reason):
    result = check(model, X, y, KFold(2))
    assert result.engine == engine
    assert reason in " ".join(str(result).split()).partition("was refitted")[2]


@pytest.mark.parametrize(
    ("model", "keyword", "engine"),
    [
        (linear.RidgeCV(ALPHAS), "sample_weight", "nested"),
        (linear.RidgeCV(ALPHAS, cv=3), "sample_weight", "nested"),
        (linear.LassoCV(alphas=20, cv=3, **EXACT), "sample_weight", "nested"),
        (make_pipeline(PCA(3), linear.RidgeCV(ALPHAS)), "ridgecv__sample_weight", "steps"),
        (SIZES, "ridge__sample_weight", "refit"),
    ],
)
def test_weights(model, keyword, engine):
    weights, expected = np.random.default_rng(0).exponential(size=48) ** 2, np.empty(48)
    for train, test in OUTER.split(X):
        fitted = clone(model).fit(X[train], y[train], **{keyword: weights[train]})
        expected[test] = fitted.predict(X[test])
    result = fastcv.cross_validate(
        X, y, model, cv=OUTER, sample_weight=weights, return_predictions=True
    )
    assert_allclose(result.predictions, expected, rtol=1e-7)
    assert result.engine == engine


def test_groups_reach_the_inner_splitter():
    groups, cv = np.array(list("hgfedcba"))[np.arange(48) % 8], selection.GroupKFold(3)
    search = GridSearchCV(linear.Ridge(), {"alpha": np.geomspace(0.1, 99, 9)}, cv=cv)
    expected = selection.cross_val_predict(
        search, X, y, groups=groups, cv=cv, params={"groups": groups}
    )
    result = fastcv.cross_validate(X, y, search, cv=cv, groups=groups, return_predictions=True)
    assert_allclose(result.predictions, expected, rtol=1e-7)
    assert result.engine == "nested"


@pytest.mark.parametrize("per_target", [False, True])
def test_several_targets(per_target):
    Y, model = np.column_stack([y, X[:, 0]]), linear.RidgeCV(ALPHAS, alpha_per_target=per_target)
    assert check(make_pipeline(pre.StandardScaler(), model), X, Y).engine == "nested"


@pytest.mark.parametrize("model", [make_pipeline(pre.RobustScaler(), ours.RidgeCV()), SIZES])
def test_leave_one_out(model):
    assert check(model, X[:12], y[:12], selection.LeaveOneOut()).engine == "nested"


def test_a_function_as_the_metric_and_a_refit():
    def worst(truth, predictions):
        return np.abs(truth - predictions).max()

    result = fastcv.cross_validate(X, y, SIZES, cv=OUTER, metric=worst, refit=True)
    expected = selection.cross_val_score(SIZES, X, y, cv=OUTER, scoring="neg_max_error")
    assert_allclose(result.fold_scores, -expected)
    assert result.engine == "nested"
    assert "GridSearchCV of PCA, then Ridge(), over n_components" in str(result)
    assert_array_equal(result.predict(X), clone(SIZES).fit(X, y).predict(X))


def test_a_training_set_that_lacks_a_class_is_refitted():
    labels = np.where(np.arange(48) < 6, 2, y > np.median(y))
    search = GridSearchCV(linear.RidgeClassifier(), {"alpha": [1, 99]}, cv=2)
    assert "lacks a class" in str(check(search, X, labels, KFold(3), "accuracy"))


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (linear.RidgeCV(), np.where(np.arange(48)[:, None] == 47, np.nan, X), "NaN"),
        (GridSearchCV(linear.Ridge(), {}, scoring=["r2", "r3"], refit="r2"), X, "r3"),
        (linear.LassoCV(cv=40), X, "n_splits=40"),
        (linear.RidgeCV(cv=selection.StratifiedShuffleSplit()), X, "class"),
    ],
)
def test_bad_input_gets_the_searchs_own_error(model, X, message):
    with pytest.raises(FitError, match=message):
        fastcv.cross_validate(X, y, model, cv=[(np.arange(30), np.arange(30, 48))])


def test_routed_weights_are_refitted():
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(linear.RidgeCV().set_fit_request(sample_weight=False))
        assert fastcv.cross_validate(X, y, model, cv=2, sample_weight=y**2).engine == "refit"


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(pre.StandardScaler(), linear.RidgeCV(ALPHAS, scoring=MSE)),
        clone(SIZES).set_params(scoring=MSE),  # Its own score is then that too.
        GridSearchCV(make_pipeline(PCA(), linear.RidgeCV()), {"pca__n_components": [2, 4]}, cv=2),
    ],
)
def test_the_covers_take_searches(model, monkeypatch):
    for name in ("cross_val_score", "cross_val_predict"):
        expected = getattr(selection, name)(model, X, y, cv=2)
        monkeypatch.delattr(selection, name)
        assert_allclose(getattr(ours, name)(model, X, y, cv=2), expected, rtol=1e-7)
