"""scikit-learn's estimators, refitted on given splits."""

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from tests import reference

SPLITS = {
    "kfold": {"n_splits": 4},
    "holdout": {"method": "holdout"},
    "repeated": {"method": "repeated", "n_splits": 3, "n_repeats": 2},
    "loo": {"method": "loo"},
    "one group out": {"method": "loo", "groups": np.arange(40) % 7},
    "timeseries": {"method": "timeseries", "n_splits": 2},
    "bootstrap": {"cv": [(np.arange(50) % 30, np.arange(25, 40))]},
}


def predict(estimator, X, y, train, test, weights=None, standardize=False):
    options = {} if weights is None else {"sample_weight": weights[train]}
    if standardize:
        X = StandardScaler().fit(X[train], **options).transform(X)
    return clone(estimator).fit(X[train], y[train], **options).predict(X[test])


def mse(estimator, X, y, folds, weights=None, standardize=False):
    return [
        reference.score(
            "mse",
            y[test],
            predict(estimator, X, y, train, test, weights, standardize),
            None if weights is None else weights[test],
        )
        for train, test in folds
    ]
