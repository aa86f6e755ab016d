"""Which features, more rows, and better than chance."""

import numpy as np
from sklearn import model_selection
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import fastcv
from benchmarks.case import Case, regression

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


_SELECTOR = ("`SequentialFeatureSelector`, by training error",)
CASES = [
    Case("Questions", "`Stepwise(5)`, 5,000 × 20, 10 folds", stepwise, _SELECTOR, slow=_SELECTOR),
    Case("Costs", "`Stepwise()`, 100k × 50", every_size, ("`Ridge()`",), 2, cost=True),
]
