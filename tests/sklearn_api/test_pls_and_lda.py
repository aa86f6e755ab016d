"""PLSRegression and LinearDiscriminantAnalysis predict as their own refits do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Discriminant
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastcv import FitError, cross_validate

random = np.random.default_rng(0)
X = random.normal(size=(80, 6)) @ random.normal(size=(6, 6)) * [1, 10, 0.1, 3, 1, 1] + 5
Y = X @ random.normal(size=(6, 3)) * [1, 30, 0.2] + 4 * random.normal(size=(80, 3))
LABELS = np.array(["c", "a", "b"])[np.digitize(Y[:, 2], np.quantile(Y[:, 2], [0.2, 0.7]))]
LEVELS = np.where(np.arange(80) < 4, 3, random.integers(3, size=80))  # The last is in one fold.
DESIGNS = {
    "plain": X,
    "collinear": np.column_stack([X, X[:, 0] + X[:, 1], np.full(80, 0.5)]),
    "dummies": np.column_stack([X, np.eye(4)[LEVELS]]),
    "units": X * np.logspace(-4, 4, 6),
}
FOLDS = KFold(4)


def check(estimator, X, y, note=""):
    result = cross_validate(X, y, estimator, cv=FOLDS, return_predictions=True, refit=True)
    assert (result.engine == "refit") == bool(note)
    assert note in " ".join(result.to_dict()["notes"])
    if result.classes is None:
        expected = cross_val_predict(estimator, X, y, cv=FOLDS)
        assert_allclose(result.predictions, expected, 1e-7, 1e-9)
        fitted = clone(estimator).fit(X, y)
        assert_allclose(result.predict(X), fitted.predict(X), 1e-7, 1e-9)
        assert_array_equal(result.estimator.predict(X), fitted.predict(X))
    else:
        expected = cross_val_predict(estimator, X, y, cv=FOLDS, method="predict_proba")
        assert_allclose(result.probabilities, expected, 1e-7, 1e-12)
        expected = clone(estimator).fit(X, y).predict_proba(X)
        assert_allclose(result.predict_proba(X), expected, 1e-7, 1e-12)
        assert_array_equal(result.estimator.predict_proba(X), expected)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("y", [Y[:, 0], Y], ids=["one", "several"])
@pytest.mark.parametrize(
    "estimator",
    [
        PLSRegression(),
        PLSRegression(5, scale=False),
        PLSRegression(3, tol=1e-2),
        make_pipeline(StandardScaler(), PLSRegression(3, scale=False)),
        make_pipeline(StandardScaler(with_std=False), PLSRegression(6)),
    ],
    ids=str,
)
def test_pls(estimator, y, design):
    check(estimator, DESIGNS[design], y)


@pytest.mark.filterwarnings("ignore:y residual is constant")
@pytest.mark.parametrize("scale", [True, False])
def test_pls_on_wide_data(scale):
    wide = np.random.default_rng(1).normal(size=(24, 40))
    check(PLSRegression(4, scale=scale), wide, Y[:24, 0])
    check(PLSRegression(4, scale=scale), wide, Y[:24], "several targets")
    check(PLSRegression(18, scale=scale), wide, Y[:24, 0], "rank of X")


def test_pls_is_refitted_where_rounding_decides():
    check(PLSRegression(7), DESIGNS["collinear"], Y[:, 0], "rank of X")
    check(PLSRegression(), X, Y * [0, 1, 1], "a target is constant")
    with pytest.raises(FitError, match="upper bound"):
        cross_validate(X, Y, PLSRegression(7))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (Discriminant(), LABELS),
        (Discriminant(n_components=1), LABELS == "a"),
        (Discriminant(priors=[0.5, 0.2, 0.3]), LABELS),
        (Discriminant(priors=np.array([0.1, 0.9])), LABELS == "a"),
        (Discriminant(tol=0.5), LABELS),
        (Discriminant("lsqr", shrinkage=0.2), LABELS),
        (make_pipeline(StandardScaler(), Discriminant("eigen", shrinkage=0.1)), LABELS),
    ],
)
def test_lda(estimator, y, design):
    check(estimator, DESIGNS[design], y)


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_lda_on_odd_data():
    check(Discriminant(), X, np.where(np.arange(80) < 5, "rare", LABELS))
    check(Discriminant(), np.column_stack([X, X[:, 0] + 1e-7 * Y[:, 0]]) + 1e3, LABELS)
    check(Discriminant(), np.random.default_rng(1).normal(size=(24, 40)), LABELS[:24])
    check(Discriminant("lsqr"), X, LABELS)


@pytest.mark.parametrize("solver", ["svd", "eigen"])
@pytest.mark.parametrize("scaler", [None, StandardScaler(), StandardScaler(with_std=False)])
def test_lda_ranks_rows_by_its_own_outputs(scaler, solver):
    model, scorer = make_pipeline(scaler, Discriminant(solver)), get_scorer("average_precision")
    folds = StratifiedKFold(3)
    expected = cross_val_score(model, X, LABELS, cv=folds, scoring=scorer)
    assert_allclose(cross_validate(X, LABELS, model, cv=folds, metric=scorer).fold_scores, expected)


def test_lda_is_refitted_where_it_would_differ():
    check(Discriminant("lsqr"), DESIGNS["units"], LABELS, "nearly singular")
    check(Discriminant(), np.column_stack([X, LABELS == "a"]), LABELS, "nearly singular")
    check(Discriminant("lsqr", shrinkage="auto"), X, LABELS, "shrinkage='auto'")
    check(Discriminant("lsqr", priors=[0.5, 0.2, 0.3]), X, LABELS, "priors with solver")
    for settings in ({"priors": [0.5, 0.5]}, {"n_components": 3}, {"shrinkage": 0.1}):
        with pytest.raises(FitError):
            cross_validate(X, LABELS, Discriminant(**settings))


def test_neither_takes_weights():
    for estimator, y in ((PLSRegression(), Y), (Discriminant(), LABELS)):
        with pytest.raises(TypeError, match="does not take it"):
            cross_validate(X, y, estimator, sample_weight=np.arange(80.0))
