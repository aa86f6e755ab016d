"""Fits in 100-digit arithmetic, from the textbook definitions. They share no code with fastcv."""

import itertools

import mpmath
import numpy as np

context = mpmath.mp.clone()
context.dps = 100
to_exact = np.frompyfunc(lambda value: context.mpf(float(value)), 1, 1)


def solve(matrix, sides):
    """Gaussian elimination for a positive definite matrix; None if it is singular."""
    table = np.column_stack([matrix, sides])
    for i in range(len(table)):
        if table[i, i] <= 1e-28 * matrix[i, i]:
            return None
        table[i] = table[i] / table[i, i]
        for k in range(len(table)):
            if k != i:
                table[k] = table[k] - table[i] * table[k, i]
    return table[:, len(table) :].reshape(np.shape(sides))


def predict(fit, X, y, train, test, weights=None):
    """``fit`` maps the training set's covariances, of X and of X with y, to slopes."""
    X, y = to_exact(X), to_exact(y)
    shares = to_exact(np.ones(len(train)) if weights is None else weights[train])
    shares = shares / shares.sum()
    centre, level = shares @ X[train], shares @ y[train]
    centred = X[train] - centre
    slopes = fit((centred.T * shares) @ centred, (centred.T * shares) @ (y[train] - level))
    return (X[test] - centre) @ slopes + level


def mse(fit, X, y, folds, weights=None):
    scores = []
    for train, test in folds:
        errors = (predict(fit, X, y, train, test, weights) - to_exact(y[test])).astype(float)
        scores.append(np.average(errors**2, weights=None if weights is None else weights[test]))
    return np.array(scores)


def elastic_net(alpha, l1_ratio):
    """Follows the solution from an empty fit down to the penalty, one kink at a time."""

    def fit(gram, cross):
        p, goal = len(cross), context.mpf(alpha) * l1_ratio
        gram = gram + to_exact(np.eye(p)) * (context.mpf(alpha) * (1 - l1_ratio))
        signs, penalty = np.zeros(p, int), context.inf
        while True:
            inside = np.flatnonzero(signs)
            base, rate = to_exact(np.zeros((2, p)))
            sides = np.column_stack([cross[inside], to_exact(signs[inside])])
            base[inside], rate[inside] = solve(gram[np.ix_(inside, inside)], sides).T
            free, pull = cross - gram @ base, gram @ rate
            kinks = [(base[j] / rate[j], j, 0) for j in inside if rate[j] * signs[j] < 0]
            for j, sign in itertools.product(np.flatnonzero(signs == 0), (1, -1)):
                if 1 - sign * pull[j] > 1e-60:
                    kinks.append((free[j] / (sign - pull[j]), j, sign))
            kinks = [kink for kink in kinks if goal < kink[0] <= penalty * (1 + context.mpf(1e-50))]
            if not kinks:
                return base - rate * goal
            penalty, j, signs[j] = max(kinks, key=lambda kink: kink[0])

    return fit


def pls(n_components):
    """Least squares within the Krylov space of X'X and X'y."""

    def fit(gram, cross):
        slopes, residual, directions = cross * 0, cross, []
        for _ in range(n_components):
            if all(r * r <= 1e-60 * g for r, g in zip(residual, gram.diagonal(), strict=True) if g):
                break
            direction = residual
            for earlier, image in directions:
                direction = direction - earlier * ((direction @ image) / (earlier @ image))
            directions.append((direction, image := gram @ direction))
            slopes = slopes + direction * ((direction @ residual) / (direction @ image))
            residual = cross - gram @ slopes
        return slopes

    return fit


def pcr(n_components):
    """Least squares along the leading eigenvectors of X'X, as far as its rank goes."""

    def fit(gram, cross):
        values, vectors = context.eigsy(context.matrix(gram.tolist()))
        axes, slopes = np.array(vectors.T.tolist()), cross * 0
        for k in sorted(range(len(cross)), key=lambda k: -values[k])[:n_components]:
            if values[k] > 1e-80 * max(values):
                slopes = slopes + axes[k] * ((axes[k] @ cross) / values[k])
        return slopes

    return fit


def lda_outputs(X, labels, train, test, shrinkage):
    """Log probabilities less the first class's."""
    X, p = to_exact(X), X.shape[1]
    groups = [X[train][labels[train] == label] for label in np.unique(labels)]
    means = np.array([rows.sum(axis=0) / len(rows) for rows in groups])
    centred = np.vstack([rows - mean for rows, mean in zip(groups, means, strict=True)])
    within = centred.T @ centred / len(train)
    shrunk = within * (1 - shrinkage) + to_exact(np.eye(p)) * (shrinkage * within.trace() / p)
    slopes = solve(shrunk, means.T)
    priors = np.log([len(rows) for rows in groups])
    outputs = X[test] @ slopes - (means * slopes.T).sum(axis=1) / 2 + to_exact(priors)
    return (outputs - outputs[:, :1]).astype(float)
