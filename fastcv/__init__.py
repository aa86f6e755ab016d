"""Exact cross-validation for linear models, in closed form and in parallel."""

from fastcv.api.learning import learning_curve
from fastcv.api.permutation import permutation_test
from fastcv.api.precompile import precompile
from fastcv.api.verbs import cross_validate, select
from fastcv.data.chunked.stream import Stream
from fastcv.errors import FitError
from fastcv.folds import (
    BlockedKFold,
    Folds,
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
    make_folds,
    train_test_split,
)
from fastcv.models.glm import Logistic, Poisson
from fastcv.models.lasso import ElasticNet, Lasso
from fastcv.models.lda import LDA
from fastcv.models.pcr import PCR
from fastcv.models.pls import PLS
from fastcv.models.ridge import OLS, Ridge, RidgeClassifier
from fastcv.models.stepwise import Stepwise
from fastcv.results.comparison import Comparison
from fastcv.results.cv_result import CVResult
from fastcv.results.format_1 import add_placeholders
from fastcv.results.learning_curve import LearningCurve
from fastcv.results.permutation_test import PermutationTest
from fastcv.results.selection import Selection

add_placeholders()

__version__ = "0.3.0"

__all__ = [
    "LDA",
    "OLS",
    "PCR",
    "PLS",
    "BlockedKFold",
    "CVResult",
    "Comparison",
    "ElasticNet",
    "FitError",
    "Folds",
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "Lasso",
    "LearningCurve",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "Logistic",
    "PermutationTest",
    "Poisson",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "Ridge",
    "RidgeClassifier",
    "Selection",
    "ShuffleSplit",
    "Stepwise",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "Stream",
    "TimeSeriesSplit",
    "cross_validate",
    "learning_curve",
    "make_folds",
    "permutation_test",
    "precompile",
    "select",
    "train_test_split",
]
