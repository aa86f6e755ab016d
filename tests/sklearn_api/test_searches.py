"""GridSearchCV, cross_validate and validation_curve give what scikit-learn's do."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as theirs
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    ElasticNet,
    Lasso,
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
)
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, SplineTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import fastcv.sklearn as ours
from tests import reference
from tests.preprocessing.messy import NUMBERS, TEXT, messy_frame

X, y = reference.make_data(43, 4)
Y = np.column_stack([y, X[:, 0] - y**2])
LABELS = np.array(["c", "a", "b"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
FRAME, RESPONSE = messy_frame(0)
GROUPS = np.arange(43) % 6
MSE, ALPHAS = "neg_mean_squared_error", {"alpha": [3, 0.1, 30]}
LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=1e-14)
PCR = make_pipeline(StandardScaler(), PCA(), LinearRegression())
MESSY = make_pipeline(
    make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), TEXT),
    ),
    Ridge(),
)
STRATEGY = "columntransformer__pipeline__simpleimputer__strategy"
SWAPS = [
    {"first": [MinMaxScaler(), "passthrough"], "last__alpha": [0.1, 2]},
    {"last": [Lasso(tol=1e-14)], "last__alpha": [0.1, 0.5]},
]

CLOSED_FORMS = {
    "ridge": (Ridge(), ALPHAS | {"fit_intercept": [True, False]}, X, y, {}, {}),
    "weights": (Ridge(), ALPHAS, X, Y, {"return_train_score": True}, {"sample_weight": GROUPS + 1}),
    "groups": (Ridge(), ALPHAS, X, y, {"cv": theirs.GroupKFold(3)}, {"groups": GROUPS}),
    "loo": (Ridge(), ALPHAS, X[:9], y[:9], {"cv": theirs.LeaveOneOut(), "scoring": MSE}, {}),
    "net": (ElasticNet(tol=1e-14), {"alpha": [0.1, 1], "l1_ratio": [0.2, 1]}, X, y, {}, {}),
    "pls": (PLSRegression(), {"n_components": [2, 1]}, X, y, {"refit": False}, {}),
    "ties": (RidgeClassifier(), {"alpha": [90, 0.01, 0.02, 1]}, X, LABELS, {}, {}),
    "scorers": (
        LOGISTIC,
        {"C": [0.1, 1]},
        X,
        y > 2,
        {"scoring": {"f2": make_scorer(fbeta_score, beta=2), "auc": "roc_auc"}, "refit": "f2"},
        {},
    ),
    "own rule": (Ridge(), ALPHAS, X, y, {"scoring": ["r2", MSE], "refit": lambda _: 2}, {}),
    "components": (PCR, {"pca__n_components": np.arange(1, 4)}, pd.DataFrame(X), y, {}, {}),
    "messy": (
        MESSY,
        {STRATEGY: ["mean", "median"], "ridge__alpha": [1, 9]},
        FRAME,
        RESPONSE,
        {},
        {},
    ),
    "splines": (
        make_pipeline(SplineTransformer(), Ridge()),
        {"ridge__alpha": [1, 9]},
        X,
        y,
        {},
        {},
    ),
    "swapped steps": (Pipeline([("first", PCA()), ("last", Ridge())]), SWAPS, X, y, {}, {}),
}
HANDED_OVER = {
    "a tree": (DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2]}, X, y, {}, {}),
    "a fit fails": (Ridge(), {"alpha": [-1, 1]}, X, y, {}, {}),
    "a size fails": (PCR, {"pca__n_components": [2, 9]}, X, y, {}, {}),
    "a scorer fails": (RidgeClassifier(), ALPHAS, X, LABELS, {"scoring": "f1"}, {}),
    "an absent class": (
        LOGISTIC,
        {"C": [0.1, 1]},
        X,
        np.arange(43) % 13 + np.arange(43) // 30 * 13 == 0,
        {"scoring": "neg_log_loss", "cv": theirs.KFold(3)},
        {},
    ),
    "a step's weights": (
        make_pipeline(Ridge()),
        {"ridge__alpha": [1, 9]},
        X,
        y,
        {},
        {"ridge__sample_weight": GROUPS + 1},
    ),
}


def assert_same_results(actual, expected):
    assert list(actual) == list(expected)
    for key, values in expected.items():
        assert len(actual[key]) == len(values)
        if key.startswith(("param", "rank", "indices")):
            assert repr(actual[key]) == repr(values)
        elif not key.endswith("_time"):
            assert_allclose(actual[key], values, 1e-7, 1e-10, err_msg=key, strict=True)


def check(estimator, grid, X, y, options, params, monkeypatch=None):
    """With ``monkeypatch``, ours must manage without scikit-learn's ``fit``."""
    options = {"cv": 3} | options
    expected = theirs.GridSearchCV(estimator, grid, **options).fit(X, y, **params)
    if monkeypatch:
        monkeypatch.setattr(theirs.GridSearchCV, "fit", None)
    before = repr(estimator)
    actual = ours.GridSearchCV(estimator, grid, **options).fit(X, y, **params)
    assert repr(estimator) == before
    public = [{key for key in vars(each) if key[0] != "_"} for each in (actual, expected)]
    assert public[0] == public[1]
    assert_same_results(actual.cv_results_, expected.cv_results_)
    for key in ("best_index_", "best_params_", "n_splits_", "multimetric_", "scorer_", "cv"):
        assert repr(getattr(actual, key)) == repr(getattr(expected, key))
    if expected.refit:
        assert repr(actual.best_estimator_) == repr(expected.best_estimator_)
        compare = assert_allclose if y.dtype.kind == "f" else assert_array_equal
        compare(actual.predict(X), expected.predict(X))
    return actual, expected


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_closed_form(name, monkeypatch):
    check(*CLOSED_FORMS[name], monkeypatch)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", HANDED_OVER)
def test_handed_over(name):
    check(*HANDED_OVER[name])


@pytest.mark.parametrize("grid", [{"alhpa": [1]}, {"alpha": 1}, {"alpha": []}, []])
def test_a_bad_grid_gets_scikit_learns_error(grid):
    messages = []
    for module in (ours, theirs):
        with pytest.raises((ValueError, TypeError)) as caught:
            module.GridSearchCV(Ridge(), grid).fit(X, y)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_rounding_settles_tied_areas_as_in_scikit_learn():
    random = np.random.default_rng(1)  # Our own sums would pick another candidate.
    X = random.normal(size=(random.integers(40, 90), 4)) * [1, 2, 0.5, 1]
    y = X.sum(axis=1) + random.normal(size=len(X)) > 0
    check(RidgeClassifier(), {"alpha": [0.3, 1, 2, 4, 8, 16]}, X, y, {"scoring": "roc_auc"}, {})


def test_a_generator_of_splits_survives_a_hand_over():
    search = ours.GridSearchCV(Ridge(), ALPHAS, cv=theirs.KFold(3).split(X))
    assert search.fit(X, np.ones(43)).best_score_ == 1


TALL, TARGETS = reference.make_data(400, 4)
TALL = TALL * [1, 30, 0.1, 2] + [0, 500, -3, 1]


@pytest.mark.parametrize(
    ("steps", "X", "y", "is_condensed"),
    [
        ([StandardScaler(), PCA(2), LinearRegression()], TALL, TARGETS, True),
        ([PCA(0.999, whiten=True), Ridge()], TALL, np.column_stack([TARGETS, TALL[:, 0]]), True),
        (
            [StandardScaler(), Lasso(0.1, tol=1e-12)],
            pd.DataFrame(TALL).add_prefix("x"),
            TARGETS,
            True,
        ),
        ([Ridge(fit_intercept=False)], TALL.astype(int), TARGETS, True),
        ([PCA(2), Ridge()], TALL[:, [0, 1, 2, 0]], TARGETS, False),
        ([MinMaxScaler(), Ridge()], TALL, TARGETS, False),
    ],
)
def test_the_best_estimator_is_as_if_fitted_to_all_rows(steps, X, y, is_condensed, monkeypatch):
    kind, sizes = type(steps[-1]), []
    fit = kind.fit
    monkeypatch.setattr(
        kind, "fit", lambda *given, **named: sizes.append(len(given[1])) or fit(*given, **named)
    )
    searches = check(make_pipeline(*steps), {}, X, y, {}, {})
    assert (sizes[-1] < len(X)) == is_condensed
    actual, expected = (pickle.loads(pickle.dumps(each)).best_estimator_ for each in searches)
    for own, other in zip(actual, expected, strict=True):
        assert vars(own).keys() == vars(other).keys()
        for key, value in vars(other).items():
            assert type(getattr(own, key)) is type(value), key
            if np.asarray(value).dtype.kind == "f":
                assert_allclose(getattr(own, key), value, 1e-8, 1e-9, err_msg=key, strict=True)
            else:
                assert_array_equal(getattr(own, key), value, err_msg=key)


@pytest.mark.parametrize("name", ["cross_validate", "validation_curve", "GridSearchCV"])
def test_signature(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, repr(each.default)) for each in parameters]

    assert described(ours) == described(theirs)


@pytest.mark.parametrize(
    ("estimator", "X", "y", "options"),
    [
        (MESSY, FRAME, RESPONSE, {"return_train_score": True, "return_indices": True}),
        (Ridge(), X, Y, {"scoring": ("r2", "explained_variance"), "return_train_score": True}),
        (Ridge(), X, y, {"scoring": [MSE, "neg_mean_absolute_error"], "cv": theirs.LeaveOneOut()}),
        (LOGISTIC, X, LABELS, {"scoring": {"loss": "neg_log_loss", "f1": "f1_macro"}}),
        (Ridge(), X, y, {"cv": theirs.ShuffleSplit(2, random_state=0), "return_indices": True}),
    ],
)
def test_cross_validate(estimator, X, y, options, monkeypatch):
    expected = theirs.cross_validate(estimator, X, y, **options)
    monkeypatch.delattr(theirs, "cross_validate")
    assert_same_results(ours.cross_validate(estimator, X, y, **options), expected)


def test_cross_validate_hands_over_for_its_estimators():
    assert len(ours.cross_validate(Ridge(), X, y, return_estimator=True)["estimator"]) == 5


@pytest.mark.parametrize(
    ("estimator", "name", "values", "y"),
    [
        (Ridge(), "alpha", np.logspace(2, -2, 3), Y),
        (PCR, "pca__n_components", range(1, 3), y),
        (LOGISTIC, "C", (0.1, 1), LABELS),
    ],
)
def test_validation_curve(estimator, name, values, y, monkeypatch):
    options = {"param_name": name, "param_range": values, "cv": 3}
    expected = theirs.validation_curve(estimator, X, y, **options)
    monkeypatch.delattr(theirs, "validation_curve")
    assert_allclose(ours.validation_curve(estimator, X, y, **options), expected, strict=True)


def test_the_other_functions_take_pipelines(monkeypatch):
    for name in ("cross_val_score", "cross_val_predict", "learning_curve"):
        options = {"cv": 3} | ({"train_sizes": [0.7, 1.0]} if name == "learning_curve" else {})
        expected = getattr(theirs, name)(MESSY, FRAME, RESPONSE, **options)
        monkeypatch.delattr(theirs, name)
        actual = getattr(ours, name)(MESSY, FRAME, RESPONSE, **options)
        assert_allclose(
            *(np.hstack([np.ravel(part) for part in each]) for each in (actual, expected))
        )
