"""Logistic and Poisson refits by plain Newton steps, sharing no code with fastcv."""

import numpy as np
from scipy.special import expit, logsumexp, softmax


def _terms(kind, outputs, y):
    """Each row's loss, its gradient, and a root of its Hessian, in the outputs."""
    if kind == "poisson":
        means = np.exp(outputs)
        return (means - y[:, None] * outputs)[:, 0], means - y[:, None], np.sqrt(means)[:, None]
    if kind == "binary":
        signs = 2.0 * y[:, None] - 1
        wrong, right = expit(-signs * outputs), expit(signs * outputs)
        return (
            np.logaddexp(0, -signs * outputs)[:, 0],
            -signs * wrong,
            np.sqrt(wrong * right)[:, None],
        )
    shares, marks = softmax(outputs, axis=1), np.eye(outputs.shape[1])[y]
    roots = np.sqrt(shares)[:, :, None] * (np.eye(outputs.shape[1]) - shares[:, None])
    return logsumexp(outputs, axis=1) - (outputs * marks).sum(axis=1), shares - marks, roots


def _lasso_step(hessian, gradient, here, l1):
    """Coordinate descent on the quadratic model."""
    there, gradient = here.copy(), gradient.copy()
    for _ in range(2000):
        before = there.copy()
        for j in np.flatnonzero(hessian.diagonal()):
            pull = there[j] * hessian[j, j] - gradient[j]
            value = np.sign(pull) * max(abs(pull) - l1[j], 0) / hessian[j, j]
            gradient += hessian[j] * (value - there[j])
            there[j] = value
        if np.abs(there - before).max() <= 1e-3 * np.abs(there - here).max():
            break
    return there - here


def fit(
    kind,
    X,
    y,
    weights,
    alpha,
    l1_ratio=0.0,
    standardize=False,
    fit_intercept=True,
    scaler_weights=None,
):
    """A function from rows to their outputs (rows, outputs)."""
    scaler_weights = weights if scaler_weights is None else scaler_weights
    centre = np.median(X, axis=0) * fit_intercept
    scale = np.ones(X.shape[1])
    if standardize:
        centre = np.average(X, axis=0, weights=scaler_weights)
        scale = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=scaler_weights))
        scale[scale == 0] = 1

    def design(rows):
        return np.column_stack([np.full(len(rows), float(fit_intercept)), (rows - centre) / scale])

    A, k = design(X), y.max() + 1 if kind == "softmax" else 1
    penalised = np.repeat(np.arange(A.shape[1]) > 0, k)
    l1, l2 = alpha * l1_ratio * penalised, alpha * (1 - l1_ratio) * penalised

    def objective(b):
        with np.errstate(all="ignore"):
            losses = _terms(kind, A @ b.reshape(-1, k), y)[0]
        return weights @ losses + l1 @ np.abs(b) + l2 @ b**2 / 2

    b, n_small = np.zeros(len(penalised)), 0
    for _ in range(300):
        outputs = A @ b.reshape(-1, k)
        _, slopes, roots = _terms(kind, outputs, y)
        gradient = (A.T @ (weights[:, None] * slopes)).ravel() + l2 * b
        rows = np.einsum("i,ij,iab->iajb", np.sqrt(weights), A, roots).reshape(-1, len(b))
        # Without a lasso, a softmax's coefficients sum to zero. Rounding must not move that sum.
        sizes = np.linalg.norm(rows, axis=0).reshape(-1, k).max(axis=1)
        common = np.kron(np.diag(sizes), np.ones(k)) * (k > 1 and not l1.any())
        root = np.vstack([rows, np.diag(np.sqrt(l2)), common])
        if l1.any():
            step = _lasso_step(root.T @ root, gradient, b, l1)
        else:
            units = np.linalg.norm(root, axis=0) + ~root.any(axis=0)
            inverse = np.linalg.pinv(np.linalg.qr(root / units, "r"), 1e-12) / units[:, None]
            step = -inverse @ (gradient @ inverse)
        level = objective(b)
        while not objective(b + step) <= level + 1e-12 * abs(level):
            step /= 2
        b += step
        n_small += (
            np.abs(A @ step.reshape(-1, k)) <= 1e-9 + 1e-12 * np.abs(A) @ np.abs(b).reshape(-1, k)
        ).all()
        if n_small == 2:
            return lambda rows: design(rows) @ b.reshape(-1, k)
    raise AssertionError("The reference did not converge.")


def kind_of(model, y):
    if type(model).__name__ == "Poisson":
        return "poisson"
    return "binary" if y.max() == 1 else "softmax"


def refit(model, X, y, weights=None):
    """``fit``, with the settings of a model whose classes are 0, 1 and so on."""
    given = weights = np.ones(len(y)) if weights is None else weights
    class_weight = getattr(model, "class_weight", None)
    if class_weight == "balanced":
        totals = np.bincount(y, weights)
        weights = weights * (totals.sum() / len(totals) / totals)[y]
    elif class_weight:
        weights = weights * np.array([class_weight.get(label, 1) for label in y])
    columns = slice(None) if model.columns is None else list(model.columns)
    settings = model.alpha, model.l1_ratio, model.standardize, model.fit_intercept
    outputs = fit(kind_of(model, y), X[:, columns], y, weights, *settings, given)
    return lambda rows: outputs(rows[:, columns])


def losses(kind, outputs, y):
    """Log losses, clipped as scikit-learn clips them, or Poisson deviances."""
    own = _terms(kind, outputs, y)[0]
    if kind == "poisson":
        return 2 * (own + y * np.log(np.where(y > 0, y, 1)) - y)
    return np.minimum(own, -np.log(np.finfo(float).eps))


def fold_scores(model, X, y, folds, weights=None):
    weights, scores = np.ones(len(y)) if weights is None else weights, []
    for train, test in folds:
        outputs = refit(model, X[train], y[train], weights[train])(X[test])
        scores.append(
            np.average(losses(kind_of(model, y), outputs, y[test]), weights=weights[test])
        )
    return np.array(scores)


def make_data(kind, n_rows=200, n_columns=4, seed=0, level=0.3):
    """Columns of correlation 0.5, and a y that follows the model."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))) / np.sqrt(2)
    outputs = level + X @ rng.normal(size=(n_columns, 3)) / np.sqrt(n_columns)
    if kind == "poisson":
        return X, rng.poisson(np.exp(outputs[:, 0])).astype(float)
    if kind == "binary":
        return X, (outputs[:, 0] + rng.logistic(size=n_rows) > 0).astype(int)
    return X, (outputs + rng.gumbel(size=outputs.shape)).argmax(axis=1)
