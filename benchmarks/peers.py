"""Other tools, used as an expert would. Each is handed its folds ready-made."""

import numpy as np
from cvmatrix.cvmatrix import CVMatrix
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import cross_val_score


def ridge_path(alphas):
    """A solver with one eigendecomposition for all penalties."""

    def solve_all(gram, cross):
        values, vectors = np.linalg.eigh(gram)
        return vectors @ (vectors.T @ cross / (values[:, None] + alphas))

    return solve_all


def cvmatrix(X, y, tests, weights=None, solver=np.linalg.solve, loss=np.square):
    """The mean loss per fold and candidate, from cvmatrix's training cross-products."""
    products = CVMatrix(center_X=True, center_Y=True, scale_X=False, scale_Y=False, copy=False)
    products.fit(X, y, weights)
    scores = []
    for test in tests:
        (gram, cross), (x_mean, _, y_mean, _) = products.training_XTX_XTY(test)
        coef = solver(gram, cross)
        losses = loss(y[test, None] - X[test] @ coef - (y_mean - x_mean @ coef))
        scores.append(losses.mean(0) if weights is None else np.average(losses, 0, weights[test]))
    return np.squeeze(scores)


def cell_products(X, y, cells, shift=None):
    shift = np.r_[0, X[0], y[0]] if shift is None else shift
    for rows in cells:
        block = np.empty((len(y[rows]), len(shift)))
        block[:, 0], block[:, 1:-1], block[:, -1] = 1, X[rows], y[rows]
        block -= shift
        yield block.T @ block


def _mse(train, test):
    signs = np.append(np.linalg.solve(train[:-1, :-1], train[:-1, -1]), -1)
    return signs @ test @ signs / test[0, 0]


def numpy_kfold(X, y, tests):
    """Cross-products per fold, about a common shift."""
    return leave_cells_out(np.array(list(cell_products(X, y, tests))))


def leave_cells_out(cells):
    """Training sets by prefix and suffix sums, which never cancel."""
    trains = np.zeros_like(cells)
    trains[1:] = cells[:-1].cumsum(axis=0)
    trains[:-1] += cells[:0:-1].cumsum(axis=0)[::-1]
    return np.array(list(map(_mse, trains, cells)))


def numpy_forecasts(X, y, edges):
    """Running cross-products over the blocks between ``edges``."""
    cells = np.array(list(cell_products(X, y, map(slice, [0, *edges[:-1]], edges))))
    return np.array(list(map(_mse, cells.cumsum(axis=0), cells[1:])))


def numpy_holdout(X, y, train, test):
    return _mse(*cell_products(X, y, [train, test]))


def numpy_loo(X, y, alpha):
    """Leverages from one Cholesky factor. SciPy's BLAS would fight NumPy's for the cores."""
    X, y = X - X.mean(axis=0), y - y.mean()
    factor = np.linalg.cholesky(X.T @ X + alpha * np.eye(X.shape[1]))
    whitened = X @ np.linalg.inv(factor).T
    leverages = np.einsum("ij,ij->i", whitened, whitened) + 1 / len(y)
    return np.mean(((y - whitened @ (y @ whitened)) / (1 - leverages)) ** 2)


def numpy_nested(X, y, pairs, alphas):
    """Ridge, chosen on five contiguous parts of each training set, from their cross-products."""
    solve_all, scores = ridge_path(alphas), []

    def errors(train, test):
        means = train[0] / train[0, 0]
        centred = train - np.outer(train[0], means)
        slopes = solve_all(centred[1:-1, 1:-1], centred[1:-1, -1:])
        signs = np.vstack([means[-1] - means[1:-1] @ slopes, slopes, -np.ones(len(alphas))])
        return (signs * (test @ signs)).sum(axis=0) / test[0, 0]

    for train, test in pairs:
        *parts, tested = cell_products(X, y, [*np.array_split(train, 5), test])
        total = sum(parts)
        best = sum(errors(total - part, part) for part in parts).argmin()
        scores.append(errors(total, tested)[best])
    return np.array(scores)


def least_squares():
    """scikit-learn's quickest, by Cholesky. `LinearRegression` takes several times as long."""
    return Ridge(alpha=0)


def sklearn_mse(X, y, pairs, estimator=None):
    estimator = least_squares() if estimator is None else estimator
    return -cross_val_score(estimator, X, y, cv=pairs, scoring="neg_mean_squared_error")


def ridge_cv_loo(X, y, alphas, weights=None):
    """The best LOO error. The default ``gcv_mode`` picks the faster decomposition by shape."""
    score = -RidgeCV(alphas).fit(X, y, weights).best_score_
    return score if weights is None else score / weights.mean()


def tests_of(folds):
    return [test for _, test in folds]
