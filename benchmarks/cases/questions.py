"""Which features, more rows, and better than chance."""

from functools import partial

import numpy as np
from sklearn import model_selection
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline

import fastcv.sklearn
from benchmarks.case import Case, regression
from fastcv.folds.permutations import Permutations
from fastcv.folds.subsets import nested_subsets, subset_sizes

MSE = "neg_mean_squared_error"


def stepwise():
    """Scoring on the training rows themselves makes the peer select by training error."""
    X, y = regression(5000, 20)
    pairs, rows = list(fastcv.make_folds(5000)), np.arange(4500)
    selector = SequentialFeatureSelector(
        LinearRegression(), n_features_to_select=5, scoring=MSE, cv=[(rows, rows)]
    )
    peer = make_pipeline(selector, LinearRegression())
    return [
        lambda: fastcv.cross_validate(X, y, fastcv.Stepwise(5)).fold_scores,
        lambda: -model_selection.cross_val_score(peer, X, y, cv=pairs, scoring=MSE),
    ]


def every_size():
    X, y = regression(100_000, 50)
    return [
        lambda: fastcv.select(X, y, fastcv.Stepwise()).scores,
        lambda: fastcv.select(X, y, fastcv.Ridge()).scores,
    ]


def learning_curve():
    """The peer takes the first rows of each training set, so they come in our subsets' order."""
    X, y = regression(100_000, 50)
    folds, shares = fastcv.make_folds(len(y), n_splits=5), [0.1, 0.325, 0.55, 0.775, 1.0]
    sizes, depths = subset_sizes(shares, folds, None), np.zeros((5, len(y)))
    for subsets in nested_subsets(folds, sizes, 0, None, None, None):
        for depth, (train, _) in zip(depths, subsets, strict=True):
            depth[train] += 1
    pairs = [
        (train[np.argsort(-depth[train], kind="stable")], test)
        for depth, (train, test) in zip(depths, folds, strict=True)
    ]

    def ours():
        curve = fastcv.learning_curve(X, y, fastcv.Ridge(1.0), shares, n_splits=5)
        return curve.train_fold_scores, curve.fold_scores

    def theirs():
        options = {"train_sizes": sizes[:, 0], "cv": pairs, "scoring": MSE}
        return -np.array(model_selection.learning_curve(Ridge(), X, y, **options)[1:])

    return [ours, theirs]


class _Replay(np.random.RandomState):
    """Gives the peer our permutations."""

    def __init__(self, orders):
        super().__init__()
        self._orders = iter(orders)

    def permutation(self, _):
        return next(self._orders)


def permutation_test():
    X, y = regression(5000, 40)
    pairs = list(fastcv.make_folds(5000, n_splits=5))
    orders = Permutations(5000, None, 0)(np.arange(5000.0)[None], 1000)[:, 0].astype(int)

    def theirs():
        options = {"cv": pairs, "scoring": MSE, "random_state": _Replay(orders)}
        return -model_selection.permutation_test_score(
            Ridge(), X, y, n_permutations=1000, **options
        )[1]

    return [
        lambda: fastcv.permutation_test(X, y, fastcv.Ridge(1.0), n_splits=5).null_scores,
        theirs,
    ]


def cover(name, shape, **options):
    X, y = regression(*shape)
    return [
        lambda module=module: getattr(module, name)(Ridge(), X, y, **options)[1]
        for module in (fastcv.sklearn, model_selection)
    ]


_CURVE, _TEST = ("`learning_curve` of `Ridge`",), ("`permutation_test_score` of `Ridge`",)
_SELECTOR = ("`SequentialFeatureSelector`, by training error",)
CASES = [
    Case("Questions", "`Stepwise(5)`, 5,000 × 20, 10 folds", stepwise, _SELECTOR, slow=_SELECTOR),
    Case("Questions", "learning curve, 100k × 50, 5 sizes, 5 folds", learning_curve, _CURVE, 80),
    Case(
        "Questions",
        "1,000 permutations, 5,000 × 40, 5 folds",
        permutation_test,
        _TEST,
        300,
        slow=_TEST,
    ),
    Case(
        "Questions",
        "`fastcv.sklearn.learning_curve`, 100k × 50",
        partial(cover, "learning_curve", (100_000, 50)),
        _CURVE,
    ),
    Case(
        "Questions",
        "`fastcv.sklearn.permutation_test_score`, 200 permutations, 5,000 × 40",
        partial(cover, "permutation_test_score", (5000, 40), n_permutations=200),
        _TEST,
        slow=_TEST,
    ),
    Case("Costs", "`Stepwise()`, 100k × 50", every_size, ("`Ridge()`",), 2, cost=True),
]
