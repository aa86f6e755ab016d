"""LDA and RidgeClassifier, and the metrics for classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fastcv import LDA, Folds, RidgeClassifier, cross_validate, select
from tests.models import exact, peers
from tests.models.hard_data import HARD


def make_classes(n_classes, n_rows=40, n_columns=4):
    random = np.random.default_rng(n_classes)
    codes = np.arange(n_rows) % (n_classes + 1) % n_classes  # The first class is the largest.
    centres = random.normal(size=(n_classes, n_columns)) * 1.5 / np.sqrt(n_columns)
    return random.normal(size=(n_rows, n_columns)) + centres[codes] + 3, codes


def lsqr(shrinkage=None):
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage)


PAIRS = {
    "lda": (LDA(), lsqr()),
    "shrunk": (LDA(0.3), lsqr(0.3)),
    "scaled": (LDA(0.3, standardize=True), lsqr(0.3)),
    "ridge": (RidgeClassifier(2), linear_model.RidgeClassifier(2)),
    "no intercept": (
        RidgeClassifier(2, fit_intercept=False),
        linear_model.RidgeClassifier(2, fit_intercept=False),
    ),
}


def check_accuracy(X, y, pair, weights=None, **options):
    ours, theirs = PAIRS[pair]
    result = cross_validate(X, y, ours, sample_weight=weights, **options)
    expected = [
        np.average(
            peers.predict(theirs, X, y, train, test, weights, ours.standardize) == y[test],
            weights=None if weights is None else weights[test],
        )
        for train, test in result.folds
    ]
    assert_allclose(result.fold_scores, expected)


@pytest.mark.parametrize("split", peers.SPLITS)
@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_each_split(split, pair, n_classes):
    check_accuracy(*make_classes(n_classes), pair, **peers.SPLITS[split])


@pytest.mark.parametrize("pair", ["shrunk", "scaled", "ridge", "no intercept"])
@pytest.mark.usefixtures("route")
def test_wide_data(pair):
    check_accuracy(*make_classes(3, n_columns=50), pair, n_splits=4)


@pytest.mark.usefixtures("route")
def test_weights_count_as_repeated_rows():
    X, y = make_classes(3)
    counts = np.random.default_rng(0).integers(4, size=40)
    weighted = cross_validate(X, y, LDA(0.2), sample_weight=1e9 * counts, n_splits=3)
    repeated = cross_validate(X.repeat(counts, axis=0), y.repeat(counts), LDA(0.2), n_splits=3)
    assert_allclose(weighted.coef, repeated.coef)
    assert_allclose(weighted.intercept, repeated.intercept)
    check_accuracy(X, y, "ridge", counts + 0.5, n_splits=3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("pair", ["lda", "shrunk", "ridge"])
def test_metrics(n_classes, pair):
    X, y = make_classes(n_classes, 90)
    ours, theirs = PAIRS[pair]
    balanced = cross_validate(X, y, ours, n_splits=3, metric="balanced_accuracy")
    predicted, areas = np.empty_like(y), []
    for train, test in balanced.folds:
        predicted[test] = theirs.fit(X[train], y[train]).predict(X[test])
        scores = getattr(theirs, "predict_proba", theirs.decision_function)(X[test])
        truth = y[test] if scores.ndim == 1 else np.eye(n_classes)[y[test]]
        areas.append(metrics.roc_auc_score(truth, scores))
    assert balanced.folds.stratified
    assert_allclose(balanced.score, metrics.balanced_accuracy_score(y, predicted))
    assert_allclose(cross_validate(X, y, ours, n_splits=3, metric="roc_auc").fold_scores, areas)


def test_roc_auc_refuses_what_it_cannot_rank():
    X, y = make_classes(2)
    with pytest.raises(ValueError, match="leave-one-out"):
        cross_validate(X, y, LDA(), method="loo", metric="roc_auc")
    with pytest.raises(ValueError, match="needs every class"):
        cross_validate(X, y, LDA(), cv=Folds.from_labels(np.arange(40) % 3), metric="roc_auc")


@pytest.mark.parametrize("names", [["b", "a", "c"], [True, False], [0.5, -3.0], [b"x", b"y"]])
def test_predictions_are_the_labels_given(names):
    X, codes = make_classes(len(names))
    result = cross_validate(X, np.array(names)[codes], LDA(), method="loo", return_predictions=True)
    by_code = cross_validate(X, codes, LDA(), method="loo", return_predictions=True)
    assert_array_equal(result.predictions, np.array(names)[by_code.predictions], strict=True)


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_columns", [4, 50])
@pytest.mark.usefixtures("route")
def test_a_class_that_training_lacks_is_never_predicted(pair, n_classes, n_columns):
    X, y = make_classes(n_classes, n_columns=n_columns)
    model = PAIRS[pair][0]
    X[y == 0] *= -1  # Far from the others, where a fit with no intercept changes sign.
    weights = np.linspace(0.1, 1, 40)
    assert cross_validate(X, y, model, cv=Folds.from_labels(y), sample_weight=weights).score == 0
    assert cross_validate(X, y, [model], cv=Folds.from_labels(y), inner=2).score == 0
    y[0] = n_classes
    assert cross_validate(X, y, model, method="loo").fold_scores[0] == 0


@pytest.mark.parametrize("kind", [kind for kind, data in HARD.items() if data[2] is None])
@pytest.mark.parametrize("shrinkage", [0.0, 0.1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_lda_on_hard_data(kind, shrinkage, n_classes):
    X, numbers, _ = HARD[kind]
    y = numbers.argsort().argsort() * n_classes // len(X)
    if kind == "wide" and not shrinkage:
        shrinkage = 1e-6  # The singular case has its own test.
    result = cross_validate(X, y, LDA(shrinkage), n_splits=2)
    is_redundant = (
        kind.startswith(("a repeated", "a constant", "a full set", "dummies")) and not shrinkage
    )
    rows = np.arange(len(X))
    expected = exact.lda_outputs(X[:, :-1] if is_redundant else X, y, rows, rows, shrinkage)
    outputs = (X.astype(float) - X[0]) @ np.atleast_2d(result.coef).T
    outputs = outputs if n_classes == 2 else outputs[:, 1:] - outputs[:, :1]
    changes = (expected - expected[0])[:, 1:]
    assert_allclose(outputs, changes, atol=1e-7 * np.abs(changes).max())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_lda_takes_the_pseudo_inverse_of_a_singular_covariance(n_classes):
    wide, y = make_classes(n_classes, 20, 30)
    for X in (wide, np.column_stack([wide[:, :3], y == 1])):
        means = np.array([X[y == code].mean(axis=0) for code in range(n_classes)])
        within = (X - means[y]).T @ (X - means[y]) / len(X)
        expected = (means - X.mean(axis=0)) @ np.linalg.pinv(within, rtol=1e-10)
        expected = expected[1] - expected[0] if n_classes == 2 else expected
        assert_allclose(cross_validate(X, y, LDA(), n_splits=2).coef, expected, atol=1e-8)


@pytest.mark.parametrize(("n_classes", "distance"), [(2, 1e4), (2, 1e10), (4, 1e4), (4, 1e10)])
def test_lda_on_classes_that_are_far_apart(n_classes, distance):
    X, y = make_classes(n_classes)
    X[:, 0] += distance * y
    assert cross_validate(X, y, LDA(), n_splits=3).score == 1


@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_lda_tells_near_classes_apart_beside_a_far_one_or_refuses(method):
    X, y = make_classes(3)
    X[:, 0] += 1e6 * (y == 2)
    result = cross_validate(X, y, LDA(), method=method, return_predictions=True)
    for train, test in result.folds:
        assert_array_equal(
            result.predictions[test], exact.lda_outputs(X, y, train, test, 0).argmax(1)
        )
    X[:, 0] += 1e9 * (y == 2)
    with pytest.raises(ValueError, match=r"A class lies \de\+0[89] standard deviations"):
        cross_validate(X, y, LDA(), method=method)


def test_choosing_prefers_a_high_score_and_then_more_shrinkage():
    X, y = make_classes(3)
    selection = select(X, y, LDA(None), n_splits=4)
    best = np.flatnonzero(np.isclose(selection.scores, selection.scores.max()))
    assert selection.best_index == best[-1]
    assert cross_validate(X, y, LDA([0, 0.5]), n_splits=4).engine == "nested"
    assert cross_validate(X, y, LDA(columns=[]), n_splits=4).score == 0.5
