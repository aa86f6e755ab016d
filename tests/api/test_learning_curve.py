import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import fastcv
from fastcv import Ridge, Stream, cross_validate, learning_curve
from fastcv.errors import RefusalError
from tests import reference

X, y = reference.make_data(90, 3)
CLASSES = np.where(y > np.quantile(y, 0.75), "high", "low")
GROUPS = np.arange(90) % 15


def subsets(target, sizes, **options):
    """The splits at each size, as an outside estimator sees them."""
    seen = []

    class Spy:
        def fit(self, X, y):
            self.label = y[0]
            seen.append([X[:, 0]])

        def predict(self, X):
            seen[-1].append(X[:, 0])
            return np.full(len(X), self.label)

    metric = "accuracy" if target.dtype.kind == "U" else "mse"
    curve = learning_curve(
        np.arange(len(target))[:, None], target, Spy(), sizes, metric=metric, **options
    )
    pairs, count = [each[:2] for each in seen], len(curve.folds)
    return [pairs[start : start + count] for start in range(0, len(pairs), count)]


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(
    "options",
    [
        {"n_splits": 4},
        {"n_splits": 3, "n_repeats": 2},
        {"method": "holdout"},
        {"method": "timeseries", "n_splits": 3, "gap": 2},
        {"method": "blocked", "n_splits": 4, "gap": 3},
        {"method": "loo", "groups": GROUPS},
        {"cv": [(np.r_[0:40, 0:20], np.arange(30, 90))]},
    ],
    ids=str,
)
def test_subsets_are_nested_and_score_as_refits(options):
    weights = 1 + np.arange(90) % 3
    curve = learning_curve(X, y, Ridge(2.0), [19, 6, 12], sample_weight=weights, **options)
    by_size = subsets(y, [6, 12, 19], **options)
    assert curve.train_sizes.tolist() == [6, 12, 19]
    for split, (train, test) in enumerate(curve.folds):
        sets = [pairs[split][0] for pairs in by_size]
        assert list(map(len, sets)) == [6, 12, 19]
        assert set(sets[0]) < set(sets[1]) < set(sets[2]) <= set(train)
        assert all(np.array_equal(pairs[split][1], test) for pairs in by_size)
    for place, pairs in enumerate(by_size):
        tested = reference.fold_scores(X, y, pairs, weights, alpha=2)
        trained = reference.fold_scores(X, y, [(own, own) for own, _ in pairs], weights, alpha=2)
        assert_allclose(curve.fold_scores[place], tested, rtol=1e-10)
        assert_allclose(curve.train_fold_scores[place], trained, rtol=1e-10)
        assert_allclose(
            [curve.scores[place], curve.train_scores[place]], [tested.mean(), trained.mean()]
        )


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(("metric", "least"), [("mse", 0.5), ("mse", 0.01), ("mae", 0.5)])
def test_sizes_share_their_passes(metric, least, request):
    big_X, big_y = reference.make_data(3001, 3)
    passes = []

    def chunks():
        passes.append(1)
        return [(big_X[:1000], big_y[:1000]), (big_X[1000:], big_y[1000:])]

    options = {"train_sizes": [least, 0.7, 1.0], "n_splits": 4, "metric": metric}
    curve = learning_curve(Stream(chunks, n_rows=3001), **options)
    by_size = subsets(big_y, [least, 0.7, 1.0], n_splits=4)
    expected = [reference.fold_scores(big_X, big_y, pairs, metric=metric) for pairs in by_size]
    assert_allclose(curve.fold_scores, expected, rtol=1e-10)
    assert curve.train_sizes.tolist() == [int(least * 2251), 1575, 2251]
    if metric == "mse" and request.node.callspec.params["route"] == "cross-products":
        assert len(passes) == 2 + (1 if least == 0.5 else 4)  # Two only glance at the start.


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (fastcv.Lasso(0.1), y),
        (fastcv.PLS(2), np.c_[y, y[::-1]]),
        (fastcv.Stepwise(2), y),
        (fastcv.Poisson(), np.floor(abs(y))),
        (fastcv.Logistic(), CLASSES),
        (fastcv.LDA(), CLASSES),
        (Ridge([0.1, 10, 100]), y),
        ({"a": fastcv.RidgeClassifier(1.0), "b": fastcv.LDA()}, CLASSES),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_model_scores_as_cross_validate_on_the_subsets(model, target):
    options = {"n_splits": 3, "stratify": False}
    curve = learning_curve(X, target, model, [0.6, 1.0], **options)
    by_size = subsets(CLASSES if target is CLASSES else y, [0.6, 1.0], **options)
    for place, pairs in enumerate(by_size):
        result = cross_validate(X, target, model, cv=pairs, stratify=False, return_train_score=True)
        assert_allclose(curve.fold_scores[place], result.fold_scores, rtol=1e-8)
        assert curve.train_scores[place] == pytest.approx(result.train_score, rel=1e-8)


@pytest.mark.parametrize("metric", ["roc_auc", "balanced_accuracy", "log_loss"])
def test_splits_that_are_fitted_together_score_as_they_would_alone(metric):
    big_X, big_y = reference.make_data(6000, 2)
    labels, options = (
        np.where(big_y > np.median(big_y), "a", "b"),
        {"n_splits": 18, "stratify": True},
    )
    curve = learning_curve(big_X, labels, fastcv.LDA(), [1600, 4000], metric=metric, **options)
    for place, pairs in enumerate(subsets(labels, [1600, 4000], **options)):
        result = cross_validate(
            big_X, labels, fastcv.LDA(), cv=pairs, metric=metric, return_train_score=True
        )
        assert_allclose(curve.fold_scores[place], result.fold_scores, rtol=1e-9)
        assert_allclose(curve.train_fold_scores[place], result.train_fold_scores, rtol=1e-9)


@pytest.mark.parametrize("n_columns", [3, 40])
def test_the_whole_training_set_gives_the_usual_score(n_columns):
    data, metrics = reference.make_data(25, n_columns), ["r2", "mae", "neg_median_absolute_error"]
    options = {"metric": metrics, "sample_weight": 1 + np.arange(25) % 3}
    for method in ("kfold", "loo"):
        curve = learning_curve(*data, Ridge(1.0), [0.5, 1.0], method=method, **options)
        result = cross_validate(*data, Ridge(1.0), method=method, **options)
        for name in metrics:
            assert curve.metrics[name].scores[-1] == pytest.approx(result.metrics[name].score)
            assert curve.metrics[name].std_errors[-1] > 0


def test_subsets_keep_classes_in_proportion_and_groups_whole():
    (pairs,) = subsets(CLASSES, [20], stratify=True)
    assert all(3 <= np.sum(CLASSES[train] == "high") <= 7 for train, _ in pairs)
    (pairs,) = subsets(y, [20], groups=GROUPS, n_splits=5)
    for train, _ in pairs:
        assert sorted(np.unique(GROUPS[train], return_counts=True)[1]) == [2, 6, 6, 6]


def test_small_subsets_differ_between_splits():
    (pairs,) = subsets(y, [5])
    assert len({row for train, _ in pairs for row in train}) > 30


def test_each_training_row_is_as_likely_to_be_in_a_subset():
    counts = np.zeros(12)
    for seed in range(300):
        [[(train, _)]] = subsets(y[:13], [3], cv=[(np.arange(12), [12])], random_state=seed)
        counts[train] += 1
    assert abs(counts - 75).max() < 25


def test_it_prints_plots_and_is_stored():
    frame = pd.DataFrame({"a": X[:, 0], "kind": CLASSES, "y": y})
    curve = learning_curve(frame, "y", metric=["rmse", "r2"], random_state=None)
    again = learning_curve(frame, "y", metric=["rmse", "r2"], random_state=curve.random_state)
    stored = pickle.loads(pickle.dumps(curve))
    assert json.loads(json.dumps(stored.to_dict(), allow_nan=False)) == again.to_dict()
    assert f"81    {curve.scores[-1]:.6g}".split() == repr(stored).splitlines()[-1].split()[:2]
    held_out, training = curve.plot().lines
    assert_allclose(
        [held_out.get_ydata(), training.get_ydata()], [curve.scores, curve.train_scores]
    )
    pyplot.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_sizes": [10, 82]}, "has 82, but the smallest training set has 81"),
        *(({"train_sizes": bad}, "must be a list of shares") for bad in (5, [], [0], [0.5, 20])),
        ({"intervals": True}, "learning_curve has no option intervals"),
        ({"inner": 3}, "inner is for choosing"),
        ({"model": Ridge(), "train_sizes": [1]}, "With train_sizes at 1 rows: Choosing"),
        ({"model": Ridge(), "y": np.r_[y[:89], np.nan]}, "row 89"),
        ({"method": "repeated", "n_repeats": 201}, "past the limit of 2,000"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(RefusalError, match=message):
        learning_curve(X, **{"y": y, **options})


@pytest.mark.parametrize(
    "options", [{"n_splits": 3}, {"cv": [(np.r_[0:60, 5], np.arange(60, 90))]}]
)
def test_rows_of_zero_weight_do_not_count(options):
    weights, seen = (np.arange(90) % 5 == 0) * 2.0, set()

    class Spy:
        def fit(self, X, y, sample_weight):
            seen.add((len(y), sample_weight.min()))
            return self

        def predict(self, X):
            return np.zeros(len(X))

    learning_curve(X, y, Spy(), [2, 6], sample_weight=weights, **options)
    assert seen == {(2, 2.0), (6, 2.0)}
    whole = learning_curve(X, y, Ridge(1.0), [0.5, 1.0], sample_weight=weights, **options)
    alone = cross_validate(X, y, Ridge(1.0), sample_weight=weights, **options)
    assert whole.scores[1] == pytest.approx(alone.score)
