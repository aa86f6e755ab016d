"""Changing the import of cross_val_score or cross_val_predict changes no result."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn import model_selection as theirs
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import fastcv
import fastcv.sklearn as ours
from tests import reference

X, y = reference.make_data(43, 4)
Y = np.column_stack([y, X[:, 0] - y**2])
LABELS = np.array(["c", "a", "b"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
GROUPS = np.arange(43) % 6
SCALED = make_pipeline(StandardScaler(), Lasso(0.1, tol=1e-12))
SHUFFLED = theirs.KFold(4, shuffle=True, random_state=1)
MSE, RMSE = "neg_mean_squared_error", "neg_root_mean_squared_error"

PARTITIONS = [
    (Ridge(), X, y, {}),
    (Ridge(), X, Y, {"cv": 3}),
    (SCALED, X.tolist(), y.tolist(), {"cv": SHUFFLED, "n_jobs": 1}),
    (LinearRegression(), pd.DataFrame(X), pd.Series(y), {"cv": theirs.KFold(3)}),
    (Ridge(), X, y, {"cv": theirs.GroupKFold(3), "groups": GROUPS}),
    (RidgeClassifier(), X, LABELS, {}),
    (RidgeClassifier(), X, y > 2, {"cv": SHUFFLED}),
]
SCORED = [
    (Ridge(), X, Y, {"scoring": RMSE}),
    (Ridge(), X, y, {"scoring": "neg_mean_absolute_error", "cv": theirs.TimeSeriesSplit(3)}),
    (Ridge(), X, Y, {"scoring": MSE, "cv": theirs.LeaveOneOut()}),
    (Ridge(), X, y, {"cv": theirs.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)}),
    (Ridge(), X, y, {"cv": theirs.ShuffleSplit(3, train_size=0.5, random_state=0)}),
    (RidgeClassifier(), X, LABELS, {"scoring": "balanced_accuracy"}),
    (RidgeClassifier(), X, LABELS == "a", {"scoring": "roc_auc"}),
]
HANDED_OVER = [
    (DecisionTreeRegressor(random_state=0), X, y, {}),
    (Ridge(), sparse.csr_array(X), y, {}),
    (Ridge(), X, y, {"params": {"sample_weight": GROUPS + 1.0}}),
    (LinearRegression(), X * [1e8, 1, 1, 1], y[:, None], {}),
]
ODD_SCORES = [
    (Ridge(), X, y, {"scoring": "explained_variance"}),
    (Ridge(), X, y, {"scoring": lambda model, X, y: model.coef_[0]}),
    (Ridge(), X, np.where(np.arange(43) < 9, 1, y), {}),
    (Ridge(), X, y, {"cv": theirs.LeaveOneOut()}),
    (Ridge(), X, Y, {"cv": theirs.LeaveOneOut(), "scoring": RMSE}),
    (Ridge(), X, y, {"groups": GROUPS}),
    (RidgeClassifier(), X, LABELS, {"scoring": "roc_auc"}),
]


def check(name, estimator, X, y, options, monkeypatch=None):
    """With ``monkeypatch``, ours must manage without scikit-learn's function."""
    expected = getattr(theirs, name)(estimator, X, y, **options)
    if monkeypatch:
        monkeypatch.delattr(theirs, name)
    actual = getattr(ours, name)(estimator, X, y, **options)
    compare = assert_allclose if expected.dtype.kind == "f" else assert_array_equal
    compare(actual, expected, strict=True)


@pytest.mark.parametrize("name", ["cross_val_score", "cross_val_predict"])
class TestBoth:
    def test_signature(self, name):
        def described(module):
            parameters = inspect.signature(getattr(module, name)).parameters.values()
            return [(each.name, each.kind, repr(each.default)) for each in parameters]

        assert described(ours) == described(theirs)

    @pytest.mark.parametrize("case", PARTITIONS)
    def test_closed_form(self, name, case, monkeypatch):
        check(name, *case, monkeypatch)

    @pytest.mark.parametrize("case", HANDED_OVER)
    def test_handed_over(self, name, case):
        check(name, *case)

    def test_bad_input_gets_scikit_learns_error(self, name):
        with pytest.raises(ValueError, match="Expected 2D array"):
            getattr(ours, name)(Ridge(), y, y)
        with pytest.raises(ValueError, match="Input X contains NaN"):
            getattr(ours, name)(Ridge(), X * np.nan, y)


@pytest.mark.parametrize("case", SCORED)
def test_scorers_in_closed_form(case, monkeypatch):
    check("cross_val_score", *case, monkeypatch)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", ODD_SCORES)
def test_scores_that_only_scikit_learn_defines(case):
    check("cross_val_score", *case)


def test_a_generator_of_splits_survives_a_hand_over():
    scores = ours.cross_val_score(Ridge(), X, np.ones(43), cv=SHUFFLED.split(X))
    assert scores.tolist() == [1.0] * 4


def test_predictions():
    check("cross_val_predict", Ridge(), X, y, {"cv": theirs.LeaveOneOut()})
    check("cross_val_predict", RidgeClassifier(), X, LABELS, {"method": "decision_function"})
    with pytest.raises(ValueError, match="only works for partitions"):
        ours.cross_val_predict(Ridge(), X, y, cv=theirs.TimeSeriesSplit())


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['sklearn'] = None; import fastcv; import fastcv.sklearn"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in run.stderr


@pytest.mark.parametrize(
    "splitter",
    [theirs.KFold(4, shuffle=True), theirs.ShuffleSplit(3), theirs.RepeatedKFold()],
    ids=str,
)
@pytest.mark.parametrize("target", [y, np.ones(43)], ids=["ours", "handed over"])
def test_splits_on_the_global_seed_are_drawn_once(splitter, target):
    target = np.where(np.arange(43) == 5, 9, target)  # Without that row, R² may be undefined.
    found = []
    for module in (ours, theirs):
        np.random.seed(0)  # noqa: NPY002
        scores = module.cross_val_score(Ridge(), X, target, cv=splitter)
        found.append([*scores, np.random.rand()])  # noqa: NPY002
    assert_allclose(*found)


@pytest.mark.parametrize("kind", [ValueError, TypeError, MemoryError])
def test_a_bug_is_not_handed_over(kind, monkeypatch):
    def broken(*_):
        raise kind("a bug")

    monkeypatch.setattr(fastcv.summaries.store, "summarise", broken)
    for call in (
        ours.cross_val_score,
        ours.cross_val_predict,
        lambda _, *data: ours.RidgeCV().fit(*data),
    ):
        with pytest.raises(kind, match="a bug"):
            call(Ridge(), X, y)


def test_an_old_scikit_learn_is_refused_by_name():
    script = "import sklearn; sklearn.__version__ = '1.6.1'; import fastcv.sklearn"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "needs scikit-learn 1.7 or later, but 1.6.1 is installed" in run.stderr


def test_a_missing_y_gets_scikit_learns_error():
    for module in (linear_model, ours):
        with pytest.raises(ValueError, match="requires y to be passed"):
            module.RidgeCV().fit(X, None)
    assert type(ours.RidgeCV().fit(X, y).intercept_) is type(
        linear_model.RidgeCV().fit(X, y).intercept_
    )
