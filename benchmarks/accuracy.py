"""Write the table of correct digits: ``python -m benchmarks.accuracy``."""

import warnings
from importlib.metadata import version

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, RidgeCV

from benchmarks import peers
from benchmarks.pages import DOCS, fill, table
from tests.accuracy.exact import correct_digits
from tests.accuracy.judge import N_FOLDS, Truth, fold_labels, weights_of
from tests.accuracy.kinds import KINDS, ordinary

ALPHA = 1e-10  # RidgeCV takes no zero.


def by_refit(predict):
    def fold_errors(data, tests):
        X, y, weights = data.X, data.y, weights_of(data)
        for test in tests:
            errors = y[test] - predict(X[~test], y[~test], weights[~test], X[test])
            yield np.average(errors**2, weights=weights[test])

    return lambda *given: list(fold_errors(*given))


def _sklearn(X, y, weights, X_test):
    return LinearRegression().fit(X, y, weights).predict(X_test)


def _statsmodels(X, y, weights, X_test):
    fitted = sm.WLS(y, np.c_[np.ones(len(X)), X], weights).fit()
    return fitted.predict(np.c_[np.ones(len(X_test)), X_test])


def _cvmatrix(data, tests):
    def minimum_norm(gram, cross):
        return np.linalg.lstsq(gram, cross)[0]

    return peers.cvmatrix(data.X, data.y, map(np.flatnonzero, tests), data.weights, minimum_norm)


def _ridge_cv(data):
    weights = weights_of(data)
    peer = RidgeCV([ALPHA], store_cv_results=True).fit(data.X, data.y, data.weights)
    return peer.cv_results_[:, 0] / np.where(weights > 0, weights, 1)


def row(name, data):
    plain, ridge = Truth(data, [0.0]), Truth(data, [ALPHA])
    tests = [fold_labels(len(data.y)) == fold for fold in range(N_FOLDS)]
    kfold_peers = (by_refit(_sklearn), by_refit(_statsmodels), _cvmatrix)
    digits = [
        plain.fastcv_digits()["k-fold"],
        *(correct_digits(peer(data, tests), plain.folds[0]) for peer in kfold_peers),
        ridge.fastcv_digits()["loo"],
        ridge.row_digits(_ridge_cv(data)),
    ]
    return [name, *(str(int(each)) for each in digits)]


def main():
    cases = {name: change(ordinary()) for name, (change, _) in KINDS.items()}
    wide = ordinary(15)
    cases["more columns than rows (15 × 17)"] = wide.plus(*wide.random.normal(size=(12, 15)))
    with warnings.catch_warnings(action="ignore"):
        rows = [row(*case) for case in cases.items()]
    header = ["input", "**fastcv** 5-fold", "scikit-learn", "statsmodels", "cvmatrix"]
    versions = ", ".join(f"{name} {version(name)}" for name in header[2:])
    text = table([*header, "**fastcv** LOO", "`RidgeCV`"], rows)
    fill(DOCS / "accuracy.md", "digits", f"{text}\n\nPeers: {versions}.")


if __name__ == "__main__":
    main()
