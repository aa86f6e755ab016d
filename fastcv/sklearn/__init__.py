"""scikit-learn's cross-validation functions and estimators, computed in closed form.

Whatever has no closed form here is handed to scikit-learn itself.
"""

from fastcv.sklearn.estimators import ElasticNetCV, LassoCV, RidgeCV
from fastcv.sklearn.functions import (
    cross_val_predict,
    cross_val_score,
    cross_validate,
    validation_curve,
)
from fastcv.sklearn.learning import learning_curve
from fastcv.sklearn.logistic import LogisticRegressionCV
from fastcv.sklearn.permutation import permutation_test_score
from fastcv.sklearn.search import GridSearchCV

__all__ = [
    "ElasticNetCV",
    "GridSearchCV",
    "LassoCV",
    "LogisticRegressionCV",
    "RidgeCV",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "learning_curve",
    "permutation_test_score",
    "validation_curve",
]
