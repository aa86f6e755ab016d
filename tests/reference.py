"""Naive refits. They share no code with the library."""

import numpy as np


def make_data(n_rows=60, n_columns=5, n_targets=None, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns))
    shape = () if n_targets is None else (n_targets,)
    y = X @ random.normal(size=(n_columns, *shape)) + random.normal(size=(n_rows, *shape)) + 2
    return X + random.normal(size=n_columns), y


def fit_ridge(X, y, weights=None, alpha=0.0, fit_intercept=True, standardize=False):
    """Minimum-norm ridge by SVD. Returns coefficients, shaped (columns, ...), and the intercept."""
    weights = np.ones(len(X)) if weights is None else weights
    centre, scale = np.zeros(X.shape[1]), np.ones(X.shape[1])
    if fit_intercept or standardize:
        centre = weights @ X / weights.sum()
    if standardize:
        scale = np.sqrt(weights @ (X - centre) ** 2 / weights.sum())
        scale[scale < 1e-12] = 1
    level = weights @ y / weights.sum() if fit_intercept else 0.0
    roots = np.sqrt(weights)
    U, s, Vt = np.linalg.svd(roots[:, None] * (X - centre) / scale, full_matrices=False)
    keep = s > 1e-11 * s.max(initial=0)
    solver = (Vt[keep].T * (s[keep] / (s[keep] ** 2 + alpha))) @ U[:, keep].T * roots
    coef = (solver / scale[:, None]) @ (y - level)
    return coef, level - centre @ coef


def predict_ridge(X, y, train, test, weights=None, **settings):
    own = None if weights is None else weights[train]
    coef, intercept = fit_ridge(X[train], y[train], own, **settings)
    return X[test] @ coef + intercept


def score(metric, truth, predicted, weights=None):
    """Averaged over targets."""

    def mean(values):
        return np.average(values, axis=0, weights=weights)

    mse = mean((truth - predicted) ** 2)
    if metric == "r2":
        return np.mean(1 - mse / mean((truth - mean(truth)) ** 2))
    return np.mean({"mse": mse, "rmse": np.sqrt(mse), "mae": mean(abs(truth - predicted))}[metric])


def fold_scores(X, y, splits, weights=None, metric="mse", **settings):
    return np.array(
        [
            score(
                metric,
                y[test],
                predict_ridge(X, y, train, test, weights, **settings),
                None if weights is None or len(test) == 1 else weights[test],
            )
            for train, test in splits
        ]
    )
