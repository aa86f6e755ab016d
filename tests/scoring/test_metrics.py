"""Every way to name a metric gives what scikit-learn computes from refits."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics, model_selection
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge as TheirRidge
from sklearn.linear_model import RidgeClassifier as TheirClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from fastcv import LDA, Ridge, RidgeClassifier, Stream, cross_validate, select
from tests import reference

X, y = reference.make_data(150, 4)
NOISY = y + 2 * np.random.default_rng(1).normal(size=150)
POSITIVE = y - y.min() + 5
WEIGHTS = np.random.default_rng(2).uniform(0.2, 3, size=150)
THEIR_LDA = LinearDiscriminantAnalysis(solver="lsqr")
# Our names, with scikit-learn's for two classes and for many.
FOR_CLASSES = {
    "accuracy": ("accuracy", "accuracy"),
    "balanced_accuracy": ("balanced_accuracy", "balanced_accuracy"),
    "precision": ("precision", "precision_macro"),
    "recall": ("recall", "recall_macro"),
    "f1": ("f1", "f1_macro"),
    "roc_auc": ("roc_auc", "roc_auc_ovr"),
    "average_precision": (
        "average_precision",
        metrics.make_scorer(metrics.average_precision_score, response_method="predict_proba"),
    ),
    "log_loss": ("neg_log_loss", "neg_log_loss"),
    "brier": ("neg_brier_score", "neg_brier_score"),
}
FOR_NUMBERS = {
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    "r2": "r2",
    "poisson_deviance": "neg_mean_poisson_deviance",
}


def classes_of(n_classes):
    return np.digitize(NOISY, np.quantile(NOISY, np.linspace(0, 1, n_classes + 1)[1:-1]))


def by_refits(estimator, target, folds, scoring, weights=None, side=1):
    """Scores on the test rows, or for ``side=0`` on the training rows."""
    scorer, scores = metrics.get_scorer(scoring), []
    for pair in folds:
        train, rows = pair[0], pair[side]
        options = {"sample_weight": weights[train]} if weights is not None else {}
        fitted = clone(estimator).fit(X[train], target[train], **options)
        own = None if weights is None else weights[rows]
        scores.append(scorer(fitted, X[rows], target[rows], sample_weight=own))
    return np.array(scores)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("ours", "theirs", "weights"), [(LDA(), THEIR_LDA, None), (GaussianNB(), GaussianNB(), WEIGHTS)]
)
def test_named_metrics_for_classes(ours, theirs, weights, n_classes):
    target, options = classes_of(n_classes), {"sample_weight": weights, "return_train_score": True}
    result = cross_validate(X, target, ours, n_splits=3, metric=list(FOR_CLASSES), **options)
    assert list(result.metrics) == list(FOR_CLASSES)
    for name, scoring in FOR_CLASSES.items():
        found, run = result.metrics[name], partial(by_refits, theirs, target, result.folds)
        for side, scores in enumerate((found.train_fold_scores, found.fold_scores)):
            expected = run(scoring[n_classes > 2], weights, side)
            assert_allclose(scores, abs(expected), rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("model", [Ridge(3.0), TheirRidge(3.0, solver="lsqr", tol=1e-14)], ids=str)
def test_named_metrics_and_scorers_for_numbers(model, weights):
    names = list(dict.fromkeys([*FOR_NUMBERS, *FOR_NUMBERS.values()]))
    result = cross_validate(X, POSITIVE, model, n_splits=3, metric=names, sample_weight=weights)
    for ours, theirs in FOR_NUMBERS.items():
        expected = by_refits(TheirRidge(3.0), POSITIVE, result.folds, theirs, weights)
        assert_allclose(result.metrics[theirs].fold_scores, expected, rtol=1e-9, err_msg=theirs)
        assert_allclose(result.metrics[ours].fold_scores, abs(expected), rtol=1e-9, err_msg=ours)


@pytest.mark.parametrize("method", ["kfold", "loo", "holdout", "timeseries"])
def test_several_metrics_are_those_of_separate_runs_and_share_the_passes(method):
    names, passes = ["mae", "mse", "r2", "rmse", "mape", "correlation"], []

    def chunks():
        passes.append(1)
        yield X, POSITIVE

    counts, stream = [], Stream(chunks, 150)
    for metric in (names, "mae"):
        cross_validate(stream, method=method, metric=metric)
        counts.append(len(passes) - sum(counts))
    assert counts[0] == counts[1]
    together = cross_validate(X, POSITIVE, method=method, metric=names)
    for name in names:
        alone = cross_validate(X, POSITIVE, method=method, metric=name)
        expected = (alone.score, alone.std_error)
        assert_allclose(together.metrics[name][:2], expected, rtol=1e-10, err_msg=name)
    assert (together.metric, together.score) == ("mae", together.metrics["mae"].score)


def test_the_first_metric_decides_a_choice():
    models = [Ridge([0.1, 1e4]), TheirRidge(solver="lsqr", alpha=500)]
    worst = {"worst": lambda truth, predicted: -np.mean((truth - predicted) ** 2), "error": "mse"}
    found = select(X, y, models, metric=worst, greater_is_better=False)
    assert (found.metric, found.best_index) == ("worst", 1)
    assert_allclose(found.metrics["error"].scores, -found.scores)
    assert_allclose(found.metrics["error"].std_errors, select(X, y, models).std_errors)
    assert select(X, y, models, metric="neg_median_absolute_error").best_index == 0


@pytest.mark.parametrize("labels", [[0, 1], [1, 2], ["no", "yes"]], ids=str)
@pytest.mark.parametrize(
    ("function", "name"),
    [
        (metrics.log_loss, "log_loss"),
        (metrics.roc_auc_score, "roc_auc"),
        (metrics.brier_score_loss, "brier"),
        (metrics.average_precision_score, "average_precision"),
    ],
)
def test_a_function_of_probabilities_or_scores_gets_them(function, name, labels):
    target, model = np.array(labels)[classes_of(2)], GaussianNB()
    result = cross_validate(X, target, model, n_splits=3, metric=function)
    scoring = FOR_CLASSES[name][0]
    assert_allclose(result.fold_scores, abs(by_refits(model, classes_of(2), result.folds, scoring)))


def test_a_regressor_ranks_rows_by_its_predictions():
    truth = (y > 2) * 1.0
    options = {"metric": metrics.roc_auc_score, "n_splits": 3, "return_predictions": True}
    result = cross_validate(X, truth, Ridge(1.0), **options)
    expected = [metrics.roc_auc_score(truth[t], result.predictions[t]) for _, t in result.folds]
    assert_allclose(result.fold_scores, expected)


def test_a_winner_has_probabilities_although_its_rivals_have_none():
    found = select(X, y > 2, [LDA(), RidgeClassifier(1e9)], return_predictions=True)
    alone = cross_validate(X, y > 2, LDA(), return_predictions=True)
    assert_allclose(found.probabilities, alone.probabilities)


def test_a_classifier_that_is_never_wrong_is_noted():
    assert "almost exact" in str(cross_validate(np.c_[X, y > 2], y > 2, RidgeClassifier(1.0)))
    assert "almost exact" not in str(cross_validate(X[:, 0], y > 2, RidgeClassifier(1.0)))


def test_a_function_that_names_its_positive_class():
    first = partial(metrics.average_precision_score, pos_label=0)
    result = cross_validate(X, classes_of(2), LDA(), n_splits=3, metric=first)
    expected = by_refits(THEIR_LDA, 1 - classes_of(2), result.folds, "average_precision")
    assert_allclose(result.fold_scores, expected)


@pytest.mark.parametrize("model", [SVC(), THEIR_LDA, GaussianNB()], ids=str)
@pytest.mark.parametrize(
    ("n_classes", "scorer"),
    [
        (2, metrics.get_scorer("roc_auc")),
        (2, metrics.make_scorer(metrics.recall_score, pos_label=0)),
        (3, "average_precision"),
        (3, "top_k_accuracy"),
        (3, "matthews_corrcoef"),
    ],
    ids=str,
)
def test_scorers_keep_their_own_meaning(model, n_classes, scorer):
    if scorer == "average_precision":  # As a name, it would be our own metric.
        scorer = metrics.get_scorer(scorer)
    result = cross_validate(X, classes_of(n_classes), model, n_splits=3, metric=scorer)
    assert_allclose(
        result.fold_scores, by_refits(model, classes_of(n_classes), result.folds, scorer)
    )


def test_a_decision_function_is_not_mistaken_for_probabilities():
    result = cross_validate(X, classes_of(2), SVC(), n_splits=3, metric=metrics.hinge_loss)
    scorer = metrics.make_scorer(metrics.hinge_loss, response_method="decision_function")
    assert_allclose(result.fold_scores, by_refits(SVC(), classes_of(2), result.folds, scorer))


@pytest.mark.parametrize(
    ("model", "target", "metric", "message"),
    [
        (RidgeClassifier(1.0), y > 2, "log_loss", "needs probabilities, which RidgeClassifier"),
        (SVC(), y > 2, metrics.brier_score_loss, "needs probabilities, which SVC"),
        ([LDA(), SVC()], y > 2, "neg_log_loss", "needs probabilities, which SVC"),
        (GaussianNB(), y > 2, metrics.hinge_loss, "needs a score for each class"),
        (None, y > 2, metrics.brier_score_loss, "needs probabilities, which OLS"),
        (None, np.round(y), "mape", "needs a y with no zeros"),
        (None, y, "poisson_deviance", "never negative, and predictions above zero"),
        (None, y, [], "metric is empty"),
        (None, y, ["mse", "mse"], "has 'mse' 2 times"),
        (None, y, "rsme", "Did you mean 'rmse'"),
    ],
)
def test_metrics_that_cannot_be_used(model, target, metric, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(X, target, model, metric=metric)


def test_a_row_of_zero_weight_cannot_spoil_a_loss():
    target, weights = np.where(np.arange(150) == 3, 0, POSITIVE), np.arange(150) != 3
    result = cross_validate(X, target, metric="mape", method="loo", sample_weight=weights)
    expected = cross_validate(X[weights], target[weights], metric="mape", method="loo")
    assert result.score == pytest.approx(expected.score, rel=1e-10)


@pytest.mark.parametrize("model", [LDA(), GaussianNB()], ids=str)
@pytest.mark.parametrize("method", ["kfold", "loo", "holdout"])
def test_held_out_probabilities(model, method):
    target, theirs = classes_of(3), THEIR_LDA if isinstance(model, LDA) else model
    result = cross_validate(X, target, model, method=method, return_predictions=True)
    expected = np.full((150, 3), np.nan)
    for train, test in result.folds:
        expected[test] = clone(theirs).fit(X[train], target[train]).predict_proba(X[test])
    assert_allclose(result.probabilities, expected, rtol=1e-8)
    assert (
        cross_validate(X, target, RidgeClassifier(1.0), return_predictions=True).probabilities
        is None
    )


@pytest.mark.parametrize("model", [LDA(), GaussianNB()], ids=str)
def test_a_class_that_a_training_set_lacks_has_probability_zero(model):
    target = np.where(np.arange(150) == 7, -1, classes_of(2))
    options = {"method": "loo", "metric": "log_loss", "return_predictions": True}
    result = cross_validate(X, target, model, **options)
    assert result.probabilities[7, 0] == 0
    assert result.score == pytest.approx(metrics.log_loss(target, result.probabilities))


@pytest.mark.parametrize("rule", ["best", "one_se"])
def test_correlation_by_target_chooses_a_penalty_for_each(rule):
    wide, Y = reference.make_data(60, 30, 2)
    Y[:, 1] += 12 * np.random.default_rng(1).normal(size=60)
    alphas, options = [0.01, 3, 30, 300], {"metric": "correlation", "n_splits": 4, "rule": rule}
    found = select(wide, Y, Ridge(alphas, alpha_per_target=True), **options)
    expected = [
        stats.pearsonr(Y[test], reference.predict_ridge(wide, Y, train, test, alpha=3), axis=0)[0]
        for train, test in found.folds
    ]
    assert_allclose(found.target_scores[1], np.mean(expected, axis=0))
    alone = [select(wide, column, Ridge(alphas), **options).best_index for column in Y.T]
    assert found.best_index.tolist() == alone
    assert alone[0] != alone[1]


@pytest.mark.parametrize(
    "options", [{"method": "loo"}, {"method": "timeseries", "n_splits": 100, "test_size": 1}]
)
def test_roots_and_medians_on_test_sets_of_one_row(options):
    functions = [metrics.root_mean_squared_error, metrics.median_absolute_error]
    result = cross_validate(X, y, metric=["rmse", *functions], return_predictions=True, **options)
    errors = abs(y - result.predictions)[~np.isnan(result.predictions)]
    named, root, median = result.metrics.values()
    assert_allclose([named.score, root.score], np.mean(errors**2) ** 0.5)
    assert median.score == pytest.approx(np.median(errors))
    assert_allclose(root.fold_scores, errors)
    by_delta_method = stats.sem(errors**2) / (2 * named.score)
    assert named.std_error == pytest.approx(by_delta_method)
    assert root.std_error == pytest.approx(by_delta_method, rel=0.03)


@pytest.mark.parametrize("n_splits", [2, 5, 20])
def test_the_interval_of_a_score_is_students(n_splits):
    result = cross_validate(X, y, n_splits=n_splits, metric="mae")
    expected = stats.t.interval(0.8, n_splits - 1, result.score, stats.sem(result.fold_scores))
    assert_allclose(result.score_interval(0.8), expected)


def test_intervals_of_scores_cover_and_stay_within_bounds():
    random, hits = np.random.default_rng(0), 0
    for _ in range(1000):
        rows, noise = random.normal(size=(400, 2)), random.normal(size=400)
        result = cross_validate(rows, noise, n_splits=3)
        low, high = result.score_interval()
        hits += low <= 1 + result.coef @ result.coef + result.intercept**2 <= high
    assert 930 <= hits <= 970
    assert cross_validate(X, y, n_splits=2).score_interval(0.9999)[0] == 0
    with pytest.raises(ValueError, match="level=95 must be between 0 and 1"):
        result.score_interval(95)


def test_several_labels_per_row_default_to_exact_matches():

    labels = np.c_[classes_of(2), y > y.mean()].astype(int)
    result = cross_validate(X, labels, TheirClassifier(), return_predictions=True)
    expected = model_selection.cross_val_score(TheirClassifier(), X, labels, cv=result.folds)
    assert_allclose(result.fold_scores, expected)
    assert result.predictions.shape == labels.shape
    with pytest.raises(ValueError, match="several labels per row, which metric='f1'"):
        cross_validate(X, labels, TheirClassifier(), metric="f1")
