"""The closed-form models that stand in for scikit-learn's estimators, and when they may."""

import sys
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastcv.data.arrays import is_sparse
from fastcv.models.base import Fit, LinearModel, NotClosedFormError
from fastcv.models.glm import GLM, Logistic, Poisson, is_class_weight
from fastcv.models.lasso import ElasticNet, Lasso
from fastcv.models.outside.discriminant_analysis import LinearDiscriminantAnalysis
from fastcv.models.outside.estimators import routes_metadata
from fastcv.models.outside.pls_regression import PLSRegression
from fastcv.models.outside.settings import (
    Check,
    is_flag,
    is_seed,
    number,
    odd_setting,
    one_of,
    optional,
    sequence_of,
    whole,
)
from fastcv.models.ridge import OLS, Ridge, RidgeClassifier
from fastcv.models.solvers.hat import Hat
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.extras import sklearn_name
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import Summaries

CUT_OFF_REASON = (
    "it drops small singular values on this data. fastcv.OLS() gives the full least-squares fit, "
    "faster"
)
UNKNOWN = "fastcv has no closed form for it"
_WIDEST = 500  # On wide data with more columns, refitting is quicker than summarising.
# These take no weights, and follow their estimators' own steps.
_AS_FITTED = (PLSRegression, LinearDiscriminantAnalysis)
_FEW_COEFFICIENTS, _FEW_CLASSES = 50, 10


@dataclass(frozen=True, repr=False)
class _CutOffOLS(OLS):
    """``LinearRegression``: least squares, provided no singular value is below ``cutoff``."""

    cutoff: float = 0.0

    judges_each_fit: ClassVar[bool] = True

    @property
    def _limit(self) -> float:
        return max(1.1 * self.cutoff**2, 1e-14)

    def _room(self, moments: Moments, ranks: Ints) -> Floats:
        """Per set, the cut-off as a share of its smallest eigenvalue, with a margin; at most 1."""
        eigenvalues = np.linalg.eigvalsh(moments.gram, "U")
        # A cut-off this fine may keep the rounding noise in a null direction.
        if not ranks.all() or (self.cutoff < 1e-12 and ranks.min() < eigenvalues.shape[1]):
            raise NotClosedFormError
        smallest = eigenvalues[np.arange(len(ranks)), -ranks]
        limit = self._limit * eigenvalues[:, -1]
        shares: Floats = limit / np.maximum(smallest, limit)
        return shares

    def _is_far_from_cutoff(self, moments: Moments) -> bool:
        """Gershgorin's bounds spare the eigenvalues where columns are uncorrelated, as PCA's."""
        gram = moments.symmetric_gram()
        highs = np.abs(gram).sum(axis=2)
        lows = 2 * gram.diagonal(0, 1, 2) - highs
        return bool((lows.min(axis=1) > self._limit * highs.max(axis=1)).all())

    def fit_sets(self, train: Summaries) -> Fit:
        fit = super().fit_sets(train)
        assert fit.ranks is not None
        moments = Moments(train, self.design)
        if not self._is_far_from_cutoff(moments) and (self._room(moments, fit.ranks) >= 1).any():
            raise NotClosedFormError
        return fit

    def hat(self, total: Summaries) -> Hat:
        # Leaving out a row of leverage h shrinks no eigenvalue by more than 1 - h.
        hat = super().hat(total)
        room = float(self._room(Moments(total, self.design), np.array([hat.rank]))[0])
        if room > 0.5:
            raise NotClosedFormError
        return hat._replace(margin=max(hat.margin, room))


def is_quicker_than_refits(n_rows: int, n_columns: int, n_outputs: int) -> bool:
    """Whether Newton's method is. Its Hessians cost the square of the number of coefficients."""
    most = min(max(_FEW_COEFFICIENTS, n_rows / 30), _WIDEST)
    return (n_columns + 1) * n_outputs <= most and n_outputs <= _FEW_CLASSES


@dataclass(frozen=True, repr=False)
class _StandInGLM(GLM):
    stands_in: ClassVar[bool] = True

    def check_size(self, n_rows: int, n_columns: int, n_targets: int) -> None:
        if not is_quicker_than_refits(n_rows, n_columns, n_targets):
            raise NotClosedFormError("that is quicker for so many coefficients")


@dataclass(frozen=True, repr=False)
class _LogisticRegression(_StandInGLM, Logistic):
    pass


@dataclass(frozen=True, repr=False)
class _PoissonRegressor(_StandInGLM, Poisson):
    penalises_mean_loss: ClassVar[bool] = True


def _logistic_regression(
    C: float, l1_ratio: Any, penalty: Any, solver: str, **settings: Any
) -> LinearModel | str:
    share = {"l2": 0.0, None: 0.0, "l1": 1.0}.get(penalty, l1_ratio)
    if share is None or (share and solver != "saga"):
        return f"its solver={solver!r} does not take this penalty"
    return _LogisticRegression(0.0 if penalty is None else 1 / C, share, **settings)


def _pls_regression(scale: bool, **settings: Any) -> LinearModel:
    return PLSRegression(scales_targets=scale, standardize=scale, **settings)


def _discriminant(solver: str, shrinkage: Any, priors: Any, **settings: Any) -> LinearModel | str:
    # The other solvers weight each class's own covariance by its prior.
    name, value = ("shrinkage", shrinkage) if solver == "svd" else ("priors", priors)
    if value is not None:
        return f"fastcv has no closed form for {name} with solver={solver!r}"
    priors = None if priors is None else tuple(priors)
    return LinearDiscriminantAnalysis(shrinkage or 0.0, solver, priors, **settings)


def _are_priors(priors: Any) -> bool:
    return sequence_of(number(sys.float_info.min))(priors) and abs(sum(priors) - 1) < 1e-12


def _named_alike(*names: str) -> dict[str, str]:
    return {name: name for name in names}


class _Recognised(NamedTuple):
    """``passed`` maps our model's settings to the estimator's, besides any ``fit_intercept``.

    ``understood`` has the values of its settings under which it fits as our model does. Any setting
    that is not there must have its default.
    """

    model: Any
    passed: dict[str, str]
    understood: dict[str, Check]


_SHARED = {"fit_intercept": is_flag, "copy_X": is_flag}
_SEED = {"random_state": is_seed}
_RIDGE = _SHARED | _SEED | {
    "alpha": number(0, sys.float_info.max),  # An array would be one alpha per target.
    "solver": one_of("auto", "cholesky", "svd"),  # The others stop early.
    "max_iter": optional(whole(1)),
    "tol": number(0),
}  # fmt: skip
_LASSO = _SHARED | _SEED | {
    "alpha": number(sys.float_info.min, sys.float_info.max),
    "l1_ratio": number(0, 1),
    "tol": number(0, 1e-4),  # Stopping early is a way to regularise.
    "max_iter": whole(1000),
    "precompute": is_flag,
    "warm_start": is_flag,
    "selection": one_of("cyclic", "random"),
}  # fmt: skip
_LEAST_SQUARES = _SHARED | {
    "tol": number(0, 1e-3),  # The dual form's own check covers cut-offs up to this.
    "n_jobs": optional(whole()),
}
_LIKELIHOOD = {
    "fit_intercept": is_flag,
    "tol": number(0, 1e-4),
    "max_iter": whole(100),
    "warm_start": is_flag,
}
_POISSON = _LIKELIHOOD | {
    "alpha": number(0, sys.float_info.max),
    "solver": one_of("lbfgs", "newton-cholesky"),
}
_LOGISTIC = _LIKELIHOOD | _SEED | {
    "C": number(sys.float_info.min),
    "l1_ratio": optional(number(0, 1)),
    "penalty": one_of("deprecated", "l1", "l2", "elasticnet", None),
    "class_weight": is_class_weight,
    # liblinear penalises the intercept.
    "solver": one_of("lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"),
    "n_jobs": _LEAST_SQUARES["n_jobs"],
}  # fmt: skip
_PLS = {
    "n_components": whole(1),
    "scale": is_flag,
    "max_iter": whole(1),
    "tol": number(0, 1),
    "copy": is_flag,
}
_DISCRIMINANT = {
    "solver": one_of("svd", "lsqr", "eigen"),
    "shrinkage": optional(number(0, 1)),
    "priors": optional(_are_priors),
    "n_components": optional(whole(1)),
    "store_covariance": is_flag,
    "tol": number(0, 1),
}
_RECOGNISED = {
    "LogisticRegression": _Recognised(
        _logistic_regression,
        _named_alike("C", "l1_ratio", "penalty", "solver", "class_weight"),
        _LOGISTIC,
    ),
    "PoissonRegressor": _Recognised(_PoissonRegressor, {"alpha": "alpha"}, _POISSON),
    "LinearRegression": _Recognised(_CutOffOLS, {"cutoff": "tol"}, _LEAST_SQUARES),
    "Ridge": _Recognised(Ridge, {"alpha": "alpha"}, _RIDGE),
    "Lasso": _Recognised(Lasso, {"alpha": "alpha"}, _LASSO),
    "ElasticNet": _Recognised(ElasticNet, {"alpha": "alpha", "l1_ratio": "l1_ratio"}, _LASSO),
    "RidgeClassifier": _Recognised(RidgeClassifier, {"alpha": "alpha"}, _RIDGE),
    "PLSRegression": _Recognised(
        _pls_regression, _named_alike("n_components", "scale", "tol", "max_iter"), _PLS
    ),
    "LinearDiscriminantAnalysis": _Recognised(
        _discriminant,
        _named_alike("solver", "shrinkage", "priors", "tol", "n_components"),
        _DISCRIMINANT,
    ),
}
_SCALER: dict[str, Check] = dict.fromkeys(("copy", "with_mean", "with_std"), is_flag)
# On sparse input, other values are an error, or make an iterative solver stop early.
_SPARSE_RIDGE = _RIDGE | {
    "solver": one_of("auto"),
    "max_iter": one_of(None),
    "tol": number(0, 1e-4),
}
_ON_SPARSE = {
    "Ridge": _SPARSE_RIDGE,
    "RidgeClassifier": _SPARSE_RIDGE,
    "LinearRegression": _LEAST_SQUARES | {"tol": number(0, 1e-6)},
    "StandardScaler": _SCALER | {"with_mean": one_of(False)},
}


def stand_in(estimator: Any) -> LinearModel | str:
    """The closed-form model that fits as ``estimator`` does or, if there is none, the reason."""
    name = sklearn_name(estimator)
    if name == "Pipeline":
        return _pipeline_stand_in(estimator.steps)
    if name not in _RECOGNISED:
        return UNKNOWN
    model, passed, understood = _RECOGNISED[name]
    if reason := odd_setting(estimator, understood):
        return reason
    settings = {ours: getattr(estimator, theirs) for ours, theirs in passed.items()}
    if "fit_intercept" in understood:
        settings["fit_intercept"] = estimator.fit_intercept
    twin: LinearModel | str = model(**settings)
    return twin


def _pipeline_stand_in(named_steps: Any) -> LinearModel | str:
    names, steps = zip(*named_steps, strict=True) if named_steps else ((), (None,))
    if len(set(names)) < len(steps) or any("__" in name for name in names):
        return "its steps are not validly named"
    *before, last = (*(step for step in steps[:-1] if step not in (None, "passthrough")), steps[-1])
    model = "it holds another pipeline" if sklearn_name(last) == "Pipeline" else stand_in(last)
    # The last step is blamed first: the others may have closed forms in `preprocessing`.
    if model is UNKNOWN:
        return f"fastcv has no closed form for its step {type(last).__name__}"
    if isinstance(model, str) or not before:
        return model
    for place, step in enumerate(before):
        if place or sklearn_name(step) != "StandardScaler":
            return f"fastcv has no closed form for its step {type(step).__name__}"
    (scaler,) = before
    if reason := odd_setting(scaler, _SCALER):
        return reason
    ignores_centre = model.design.fit_intercept and getattr(model, "solver", "svd") == "svd"
    if ignores_centre or scaler.with_mean == scaler.with_std:
        return replace(model, standardize=model.standardize or bool(scaler.with_std))
    return "its scaler only centres or only scales, before a model that depends on the centre"


def why_not_on(X: Any, shape: tuple[int, int], model: LinearModel, estimators: Any) -> str:
    """Why a stand-in for some estimators does not suit this X; empty if it does."""
    if not is_sparse(X):
        is_wide = shape[1] > min(model.max_columns or shape[1], max(shape[0], _WIDEST))
        return "that is quicker on so many columns" * bool(model.max_columns and is_wide)
    if isinstance(model, _AS_FITTED):
        return "it takes no sparse input"
    if isinstance(model, GLM) and 0 in model.path_values and shape[1] > _WIDEST:
        return "with no penalty, so many sparse columns seldom have a best fit"
    steps = (step for each in estimators for _, step in getattr(each, "steps", [("", each)]))
    reasons = (
        odd_setting(step, _ON_SPARSE[name])
        for step in steps
        if (name := sklearn_name(step)) in _ON_SPARSE
    )
    reason = next(filter(None, reasons), "")
    return reason and f"{reason} on sparse input"


def why_not_on_refused_data(estimator: Any) -> str:
    """Why an estimator is to judge for itself X or y that we refuse; empty if it is not."""
    return "fastcv's own model refuses this data" * isinstance(stand_in(estimator), GLM)


def why_not_with_weights(estimator: Any) -> str:
    """Why a stand-in does not suit weighted rows; empty if it does."""
    if isinstance(stand_in(estimator), _AS_FITTED):
        return "it takes no weights"
    if sklearn_name(estimator) != "Pipeline" or not routes_metadata():
        return ""
    steps = (step for _, step in estimator.steps if hasattr(step, "fit"))
    requests = {step.get_metadata_routing().fit.requests["sample_weight"] for step in steps}
    return "" if requests in ({None}, {True}) else "only some of its steps request the weights"


def with_coefficients(estimator: Any, coef: Floats, intercept: Any) -> Any:
    """Make a fitted, recognised estimator predict exactly as these, for unscaled X, do."""
    *before, last = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    if isinstance(stand_in(last), _AS_FITTED):
        return estimator
    for scaler in (step for step in before if sklearn_name(step)):
        intercept = intercept + (coef @ scaler.mean_ if scaler.with_mean else 0.0)
        coef = coef * (scaler.scale_ if scaler.with_std else 1.0)
    last.coef_ = coef.reshape(last.coef_.shape)
    if last.fit_intercept:
        last.intercept_ = np.reshape(intercept, np.shape(last.intercept_))[()]
    return estimator
