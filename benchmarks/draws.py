"""Random jobs for the sweep: blemished data, a model with its scikit-learn twin, and splits."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastcv

MOST_ENTRIES = 1e6
MOST_WORK = 1e10  # Splits × rows × columns × the lesser of the two, so that a job takes seconds.


class Model(NamedTuple):
    """``peers`` has an estimator for each candidate, or one for the whole path."""

    ours: Any
    peers: list
    converged: list
    metric: str
    score: Callable


class Job(NamedTuple):
    """``matrix`` is X as scikit-learn gets it, with any levels already coded."""

    name: str
    X: Any
    matrix: Any
    y: np.ndarray
    model: Model
    folds: fastcv.Folds


def log_uniform(random, low, high):
    return np.exp(random.uniform(np.log(low), np.log(high)))


def some(random, count):
    """Up to a tenth of so many places, and often just one."""
    size = min(count, int(log_uniform(random, 1, 2 + count / 10)))
    return random.choice(count, size, replace=False)


def repeated_rows(random, X):
    rows = some(random, len(X))
    X[rows] = X[rows - 1]


def repeated_columns(random, X):
    columns = some(random, X.shape[1])
    X[:, columns] = X[:, columns - 1]


def mixed_units(random, X):
    X *= 10 ** random.uniform(-1.5, 1.5, X.shape[1])


def large_units(random, X):
    X[:, some(random, X.shape[1])] *= log_uniform(random, 1e2, 1e5)


def rare_levels(random, X):
    for column in some(random, X.shape[1]):
        X[:, column] = 0
        X[random.choice(len(X), random.integers(1, 4)), column] = 1


def offsets(random, X):
    X[:, some(random, X.shape[1])] += log_uniform(random, 10, 1e4)


def correlated(random, X):
    X += log_uniform(random, 1, 30) * random.normal(size=(len(X), 1))


def smooth(random, X):
    """Like spectra."""
    X[:] = X.cumsum(axis=1) / np.sqrt(X.shape[1])


def heavy_tails(random, X):
    X /= np.sqrt(random.chisquare(3, (len(X), 1)) / 3)


BLEMISHES = (smooth, correlated, heavy_tails, repeated_columns, rare_levels, mixed_units,
             large_units, offsets, repeated_rows)  # fmt: skip


def dense_rows(random, n_rows, n_columns):
    X = random.normal(size=(n_rows, n_columns))
    chosen = [each for each in BLEMISHES if random.random() < 0.13]
    for blemish in chosen:
        blemish(random, X)
    return X, [each.__name__.replace("_", " ") for each in chosen]


def features(random, storage, n_rows, n_columns):
    """X for fastcv and for scikit-learn, and words for it."""
    if storage == "sparse":
        density = min(0.1, log_uniform(random, 3, 100) / n_columns)
        X = sparse.random_array((n_rows, n_columns), density=density, format="csr", rng=random)
        return X, X, [f"sparse {density:.2g}"]
    if storage == "dense":
        X, words = dense_rows(random, n_rows, n_columns)
        return X, X, ["dense", *words]
    X, words = dense_rows(random, n_rows, n_numeric := random.integers(1, 11))
    frame, parts = pd.DataFrame(X).add_prefix("x"), [sparse.csr_array(X)]
    counts = [max(2, n_columns - int(n_numeric)), max(2, n_columns // 10)][: random.integers(1, 3)]
    for count in counts:  # Low codes are common, and high ones rare.
        codes = pd.factorize((count * random.random(n_rows) ** 2).astype(int))[0]
        frame[f"of {count} ({len(parts)})"] = pd.Categorical(codes)
        parts.append(sparse.eye_array(codes.max() + 1, format="csr")[codes])
    return frame, sparse.hstack(parts, format="csr"), [f"levels {counts}", *words]


def signal(random, matrix):
    """A combination of some of the columns, with unit variance."""
    slopes = np.zeros(matrix.shape[1])
    used = random.choice(len(slopes), int(log_uniform(random, 1, len(slopes))), replace=False)
    sizes = StandardScaler(with_mean=False).fit(matrix).scale_
    slopes[used] = random.normal(size=len(used)) / sizes[used]
    outputs = matrix @ slopes
    return (outputs - outputs.mean()) / (outputs.std() or 1.0)


def numbers(random, matrix):
    return signal(random, matrix) + random.normal(0, log_uniform(random, 0.05, 2), matrix.shape[0])


def classes(random, matrix):
    n_classes = random.choice([2, 2, 3, 6])
    outputs = np.column_stack([signal(random, matrix) for _ in range(n_classes)])
    return np.unique((outputs + random.gumbel(size=outputs.shape)).argmax(1), False, True)[1]


def counts(random, matrix):
    return random.poisson(np.exp(1 + signal(random, matrix).clip(-4, 4) / 2)).astype(float)


def _mse(fit, X, y):
    return np.mean((y - fit.predict(X)) ** 2)


def _accuracy(fit, X, y):
    return np.mean(y == fit.predict(X))


def _log_loss(fit, X, y):
    return metrics.log_loss(y, fit.predict_proba(X), labels=fit.classes_)


def _deviance(fit, X, y):
    return metrics.mean_poisson_deviance(y, fit.predict(X))


SCORES = {"mse": _mse, "accuracy": _accuracy, "log_loss": _log_loss, "poisson_deviance": _deviance}
TARGETS = {"RidgeClassifier": classes, "LDA": classes, "Logistic": classes, "Poisson": counts}
ANY_STORAGE = ("OLS", "Ridge", "Ridge path", "Lasso", "ElasticNet", "Lasso path",
               "RidgeClassifier", "Logistic", "Poisson")  # fmt: skip
DENSE_ONLY = ("PLS", "PCR", "LDA")


def twins(random, kind, matrix, y, standardize):
    """Our model, scikit-learn's, the settings that make those converge, and the metric."""
    alpha, is_sparse = log_uniform(random, 1e-2, 1e2), sparse.issparse(matrix)
    own = {"standardize": standardize}
    tight = {"tol": 1e-12, "max_iter": 100_000}
    exact = {**tight, "solver": "lsqr"} if is_sparse else {"solver": "svd"}
    if kind == "OLS":
        return fastcv.OLS(**own), [linear_model.LinearRegression()], {"tol": 1e-12}, "mse"
    if kind in ("Ridge", "Ridge path"):
        alphas = alpha * np.logspace(-1, 3, 5) if "path" in kind else alpha
        peers = [linear_model.Ridge(each) for each in np.atleast_1d(alphas)]
        return fastcv.Ridge(alphas, **own), peers, exact, "mse"
    if kind == "RidgeClassifier":
        peer = linear_model.RidgeClassifier(alpha)
        return fastcv.RidgeClassifier(alpha, **own), [peer], exact, "accuracy"
    if kind == "LDA":
        peer = LinearDiscriminantAnalysis("lsqr", shrinkage := random.uniform(0.01, 0.9))
        return fastcv.LDA(shrinkage, **own), [peer], {}, "accuracy"
    newton = {"tol": 1e-11, "max_iter": 1000, "solver": "newton-cg"}
    if kind == "Logistic":
        peer = linear_model.LogisticRegression(C=1 / alpha)
        return fastcv.Logistic(alpha, **own), [peer], newton, "log_loss"
    if kind == "Poisson":
        newton["solver"] = "newton-cholesky"
        return (
            fastcv.Poisson(alpha, **own),
            [SummedPoisson(alpha=alpha)],
            newton,
            "poisson_deviance",
        )
    count = int(log_uniform(random, 1, min(20, matrix.shape[1], matrix.shape[0] // 8)))
    if kind == "PLS":
        return fastcv.PLS(count, **own), [PLSRegression(count, scale=False)], {}, "mse"
    if kind == "PCR":
        peer = make_pipeline(PCA(count, random_state=0), linear_model.LinearRegression())
        return fastcv.PCR(count, **own), [peer], {"pca__svd_solver": "full"}, "mse"
    share = random.uniform(0.1, 0.9) if kind == "ElasticNet" else 1.0
    scaled = StandardScaler(with_mean=False, with_std=standardize).fit_transform(matrix)
    largest = np.abs((y - y.mean()) @ scaled).max() / len(y) / share
    if kind == "Lasso path":
        alphas = largest * np.geomspace(1, 1e-2, 30)
        return (
            fastcv.Lasso(alphas),
            [linear_model.ElasticNetCV(l1_ratio=1, alphas=alphas)],
            tight,
            "mse",
        )
    alpha = largest * log_uniform(random, 1e-2, 0.5)
    peer = linear_model.ElasticNet(alpha, l1_ratio=share)
    return fastcv.ElasticNet(alpha, share, **own), [peer], tight, "mse"


class SummedPoisson(linear_model.PoissonRegressor):
    """Its penalty is set against the sum of the losses, as ours is, and not their mean."""

    def fit(self, X, y):
        self.alpha /= len(y)
        return super().fit(X, y)


def model(random, kind, matrix, y, standardize):
    ours, peers, settings, metric = twins(random, kind, matrix, y, standardize)
    both = peers, [clone(each).set_params(**settings) for each in peers]
    if standardize:
        scaler = StandardScaler(with_mean=not sparse.issparse(matrix))
        both = ([make_pipeline(scaler, each) for each in own] for own in both)
    return Model(ours, *both, metric, SCORES[metric])


SPLITS = {
    "10-fold": {},
    "5-fold": {"n_splits": 5},
    "3-fold": {"n_splits": 3},
    "25-fold": {"n_splits": 25},
    "3 × 5-fold": {"n_splits": 5, "n_repeats": 3},
    "hold-out": {"method": "holdout"},
    "time series": {"method": "timeseries", "n_splits": 5},
    "leave-one-out": {"method": "loo"},
}


def draw(seed):
    random = np.random.default_rng(seed)
    storage = random.choice(["dense", "sparse", "levels"], p=[0.7, 0.15, 0.15])
    kind = random.choice(ANY_STORAGE + DENSE_ONLY * (storage == "dense"))
    split = random.choice(list(SPLITS))
    while True:
        n_rows = int(log_uniform(random, 50, 50_000))
        n_columns = int(log_uniform(random, 2 if storage == "dense" else 30, 10_000))
        folds = fastcv.make_folds(n_rows, **SPLITS[split])
        entries = n_rows * (n_columns if storage == "dense" else 30)
        work = len(folds) * entries * min(n_rows, n_columns)
        if kind == "LDA":  # scikit-learn's solves with the square of the columns, however wide.
            work += len(folds) * n_columns**3
        if entries <= MOST_ENTRIES and work <= MOST_WORK:
            break
    X, matrix, words = features(random, storage, n_rows, n_columns)
    y = TARGETS.get(kind, numbers)(random, matrix)
    standardize = bool(random.random() < 0.25 and kind != "Lasso path")
    words = [kind, *["standardized"] * standardize, f"{n_rows} × {matrix.shape[1]}", split, *words]
    return Job(", ".join(words), X, matrix, y, model(random, kind, matrix, y, standardize), folds)
