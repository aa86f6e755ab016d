"""Predictions, their intervals, and several metrics at once."""

from functools import partial

import numpy as np
from mapie.regression import CrossConformalRegressor, SplitConformalRegressor
from sklearn import model_selection
from sklearn.linear_model import Ridge

import fastcv
from benchmarks.case import Case, regression, size


def intervals(method, n_rows, n_new):
    """From the data to the bounds: fitting counts on both sides."""
    X, y = regression(n_rows + n_new, 20)
    X, y, new = X[:n_rows], y[:n_rows], X[n_rows:]
    pairs = list(fastcv.make_folds(n_rows, method))

    def ours():
        result = fastcv.cross_validate(X, y, fastcv.Ridge(1.0), method=method, intervals=True)
        return np.column_stack(result.predict_interval(new, 0.9))

    def mapie():
        if method == "holdout":
            ((train, test),) = pairs
            model = SplitConformalRegressor(Ridge().fit(X[train], y[train]), 0.9)
            model.conformalize(X[test], y[test])
        else:
            labels = fastcv.make_folds(n_rows, method).labels[0]
            model = CrossConformalRegressor(
                Ridge(), 0.9, cv=model_selection.PredefinedSplit(labels)
            )
            model.fit_conformalize(X, y)
        return model.predict_interval(new)[1][:, :, 0]

    return [ours, mapie]


def predictions(n_rows, n_columns):
    X, y = regression(n_rows, n_columns)
    result = fastcv.cross_validate(X, y)
    return [lambda: result.predict(X), lambda: X @ result.coef]


def several_metrics():
    X, y = regression(100_000, 50)
    names = ["neg_mean_squared_error", "neg_mean_absolute_error", "r2"]
    pairs = list(fastcv.make_folds(len(y)))

    def ours():
        found = fastcv.cross_validate(X, y, fastcv.Ridge(1.0), metric=names).metrics
        return [found[name].fold_scores for name in names]

    def theirs():
        found = model_selection.cross_validate(Ridge(), X, y, cv=pairs, scoring=names)
        return [found[f"test_{name}"] for name in names]

    return [ours, theirs]


CASES = [
    *(
        Case(
            "Predicting",
            f"{name}, {size(n_rows, 20)}, {n_new:,} new rows",
            partial(intervals, method, n_rows, n_new),
            ("MAPIE",),
            target,
            slow=("MAPIE",) * (target is not None),
        )
        for name, method, n_rows, n_new, target in [
            ("split conformal", "holdout", 20_000, 2000, None),
            ("CV+", "kfold", 20_000, 2000, 50),
            ("jackknife+", "loo", 2000, 1000, 50),
        ]
    ),
    Case("Predicting", "three metrics, 100k × 50", several_metrics, ("scikit-learn's `Ridge`",)),
    *(
        Case(
            "Costs",
            f"`predict`, {size(*shape)}",
            partial(predictions, *shape),
            ("X @ coef",),
            1.5,
            cost=True,
        )
        for shape in [(10**6, 20), (10**7, 5), (200_000, 200)]
    ),
]
