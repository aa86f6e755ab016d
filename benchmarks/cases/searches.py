"""scikit-learn's searches: by a change of import, and as the model of a nested run."""

from functools import partial

import numpy as np
from sklearn import model_selection
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

import fastcv.sklearn
from benchmarks.case import Case, regression, size

SECTION = "Searches"
ALPHAS = np.logspace(-2, 5, 20)


def grid_search(shape, steps, grid):
    """Every mean score, and some predictions of the refitted winner."""
    X, y = regression(*shape, 0.3)

    def search(module):
        fitted = module.GridSearchCV(make_pipeline(*steps), grid, cv=10).fit(X, y)
        return np.append(fitted.cv_results_["mean_test_score"], fitted.predict(X[:9]))

    return [partial(search, module) for module in (fastcv.sklearn, model_selection)]


def nested(shape, model):
    X, y = regression(*shape, 0.3)
    cv, scoring = model_selection.KFold(10), "neg_mean_squared_error"
    return [
        lambda: -fastcv.cross_validate(X, y, model, cv=cv).fold_scores,
        lambda: model_selection.cross_val_score(model, X, y, cv=cv, scoring=scoring),
    ]


_PEER = ("`GridSearchCV`",)
CASES = [
    Case(
        SECTION,
        "`GridSearchCV`, 20 sizes of `PCA` after a scaler, 100k × 50",
        partial(
            grid_search,
            (100_000, 50),
            (StandardScaler(), PCA(), LinearRegression()),
            {"pca__n_components": range(2, 42, 2)},
        ),
        _PEER,
        500,
        _PEER,
    ),
    Case(
        SECTION,
        "`GridSearchCV`, 20 ridge penalties after `SplineTransformer`, 100k × 10",
        partial(
            grid_search, (100_000, 10), (SplineTransformer(), Ridge()), {"ridge__alpha": ALPHAS}
        ),
        _PEER,
        12,
        _PEER,
    ),
    *(
        Case(
            SECTION,
            f"10-fold of {name}, 20 penalties, {size(*shape)}",
            partial(nested, shape, model),
            ("`cross_val_score`",),
            2,
            ("`cross_val_score`",),
        )
        for name, shape, model in [
            (
                "a scaler and `RidgeCV`",
                (100_000, 20),
                make_pipeline(StandardScaler(), RidgeCV(ALPHAS)),
            ),
            (
                "`GridSearchCV` over `Ridge`",
                (10_000, 20),
                model_selection.GridSearchCV(Ridge(), {"alpha": ALPHAS}),
            ),
        ]
    ),
]
