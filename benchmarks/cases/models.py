"""The other models, and the drop-ins for scikit-learn. Columns have correlation 0.5."""

import contextlib
import io
import warnings
from functools import partial

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS
from sklearn import linear_model, model_selection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fastcv
import fastcv.sklearn
from benchmarks.case import Case, regression, size

LARGE = (100_000, 50)
CONVERGED = {"tol": 1e-10, "max_iter": 10**6}
SECTION = "Other models and drop-ins"


def lasso(shape, l1_ratio=1.0):
    X, y = regression(*shape, 0.5)
    largest = np.abs((y - y.mean()) @ X).max() / len(y) / l1_ratio
    alphas, pairs = (
        largest * np.logspace(0, -3 if shape[0] > shape[1] else -2, 100),
        list(fastcv.make_folds(len(y))),
    )
    model = fastcv.Lasso(alphas) if l1_ratio == 1 else fastcv.ElasticNet(alphas, l1_ratio)
    peer = partial(linear_model.ElasticNetCV, l1_ratio=l1_ratio, alphas=alphas, cv=pairs)
    if l1_ratio == 1:
        peer = partial(linear_model.LassoCV, alphas=alphas, cv=pairs)

    def errors(**settings):
        with warnings.catch_warnings(action="ignore"):  # At its defaults, it may stop short.
            return peer(**settings).fit(X, y).mse_path_

    return [lambda: fastcv.select(X, y, model).fold_scores, errors, partial(errors, **CONVERGED)]


def pls(shape):
    X, y = regression(*shape, 0.5)
    X = X * np.geomspace(1, 100, shape[1])  # In equal units, a few components exhaust the fit.
    labels = fastcv.make_folds(len(y)).labels[0]

    def mse(truth, predicted):
        return ((predicted - truth) ** 2).mean(axis=(1, 2))

    def ikpls():
        with contextlib.redirect_stdout(io.StringIO()):
            peer = PLS(algorithm=2 if shape[0] > shape[1] else 1, scale_X=False, scale_Y=False)
            scores = peer.cross_validate(X, y, 20, labels, mse, n_jobs=1, verbose=0)
        return np.transpose([scores[fold] for fold in range(10)])

    return [lambda: fastcv.select(X, y, fastcv.PLS(range(1, 21))).fold_scores, ikpls]


def classifier(model, peer, n_classes, metric):
    X, y = regression(*LARGE, 0.5)
    classes = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    pairs = list(fastcv.make_folds(len(y), stratify=classes))
    return [
        lambda: fastcv.cross_validate(X, classes, model, metric=metric).fold_scores,
        lambda: model_selection.cross_val_score(peer, X, classes, cv=pairs, scoring=metric),
    ]


def drop_in_function(name, shape):
    X, y = regression(*shape, 0.5)
    return [
        partial(getattr(module, name), linear_model.Ridge(), X, y, cv=10)
        for module in (fastcv.sklearn, model_selection)
    ]


def drop_in_estimator(name, **settings):
    X, y = regression(*LARGE, 0.5)
    return [
        lambda module=module: getattr(module, name)(cv=10, **settings).fit(X, y).predict(X[:9])
        for module in (fastcv.sklearn, linear_model)
    ]


def _cases():
    def case(name, build, peer, target=None, is_slow=True, **others):
        return Case(SECTION, name, build, (peer,), target, (peer,) * is_slow, **others)

    for name, peer, shape, l1_ratio, target in [
        ("lasso", "LassoCV", LARGE, 1.0, 20),
        *(("lasso", "LassoCV", shape, 1.0, None) for shape in ((100, 7), (60, 400), (100, 3000))),
        ("elastic net", "ElasticNetCV", LARGE, 0.5, None),
    ]:
        title, build = f"{name}, 100 penalties, {size(*shape)}", partial(lasso, shape, l1_ratio)
        peers = (peer, f"{peer}(tol=1e-10)")
        yield Case(SECTION, title, build, peers, target, peers, rtol=1e-5, rough=peers[:1])
    for shape, target in ((LARGE, 5), ((60, 400), None)):
        yield case(
            f"PLS, 20 components, {size(*shape)}",
            partial(pls, shape),
            "ikpls",
            target,
            False,
            rtol=1e-6,
        )
    lda = partial(classifier, fastcv.LDA(), LinearDiscriminantAnalysis(solver="lsqr"))
    ridge = partial(classifier, fastcv.RidgeClassifier(1.0), linear_model.RidgeClassifier())
    for name, build, target in [
        ("LDA, 2 classes, accuracy", partial(lda, 2, "accuracy"), 30),
        ("LDA, 2 classes, ROC AUC", partial(lda, 2, "roc_auc"), None),
        (
            "ridge classifier, 5 classes, balanced accuracy",
            partial(ridge, 5, "balanced_accuracy"),
            None,
        ),
    ]:
        yield case(f"{name}, 100k × 50", build, "cross_val_score", target, quick=True)
    for name, shape, target in [
        ("cross_val_score", LARGE, 40),
        ("cross_val_score", (100, 5), 20),
        ("cross_val_predict", LARGE, None),
    ]:
        build = partial(drop_in_function, name, shape)
        yield case(
            f"`{name}(Ridge())`, {size(*shape)}", build, "scikit-learn", target, False, quick=True
        )
    build = partial(drop_in_estimator, "RidgeCV", alphas=np.logspace(-2, 4, 20))
    yield case("`RidgeCV(cv=10)`, 20 penalties, 100k × 50", build, "scikit-learn", 500)
    build = partial(drop_in_estimator, "LassoCV", **CONVERGED)
    yield case("`LassoCV(cv=10, tol=1e-10)`, 100k × 50", build, "scikit-learn", rtol=1e-6)


CASES = list(_cases())
