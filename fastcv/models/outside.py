"""Estimators from other libraries, and the closed-form models that can stand in for them."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fastcv.data.arrays import is_sparse
from fastcv.errors import InputTypeError
from fastcv.models.base import Fit, LinearModel, NotClosedFormError
from fastcv.models.lasso import ElasticNet, Lasso
from fastcv.models.ridge import OLS, Ridge, RidgeClassifier
from fastcv.models.solvers.hat import Hat
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.extras import sklearn_name
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import Summaries

CUT_OFF_NOTE = (
    "LinearRegression drops small singular values on this data, so it was refitted. "
    "fastcv.OLS() gives the full least-squares fit, faster."
)
_WIDEST = 500  # On wide data with more columns, refitting a lasso is quicker than summarising.


@dataclass(frozen=True, repr=False)
class _CutOffOLS(OLS):
    """``LinearRegression``: least squares, provided no singular value is below ``cutoff``."""

    cutoff: float = 0.0

    judges_each_fit: ClassVar[bool] = True

    def _room(self, train: Summaries, ranks: Ints) -> Floats:
        """Per set, the cut-off as a share of its smallest eigenvalue, with a margin; at most 1."""
        eigenvalues = np.linalg.eigvalsh(Moments(train, self.design).gram, "U")
        # A cut-off this fine may keep the rounding noise in a null direction.
        if not ranks.all() or (self.cutoff < 1e-12 and ranks.min() < eigenvalues.shape[1]):
            raise NotClosedFormError
        smallest = eigenvalues[np.arange(len(ranks)), -ranks]
        limit = max(1.1 * self.cutoff**2, 1e-14) * eigenvalues[:, -1]
        shares: Floats = limit / np.maximum(smallest, limit)
        return shares

    def fit(self, train: Summaries) -> Fit:
        fit = super().fit(train)
        assert fit.ranks is not None
        if (self._room(train, fit.ranks) >= 1).any():
            raise NotClosedFormError
        return fit

    def hat(self, total: Summaries) -> Hat:
        # Leaving out a row of leverage h shrinks no eigenvalue by more than 1 - h.
        hat = super().hat(total)
        room = float(self._room(total, np.array([hat.rank]))[0])
        if room > 0.5:
            raise NotClosedFormError
        return hat._replace(margin=max(hat.margin, room))


def check_estimator(model: Any) -> None:
    """Raise unless ``model`` can be refitted."""
    if isinstance(model, type):
        raise InputTypeError(
            f"model is the class {model.__name__}. Pass an instance: {model.__name__}()."
        )
    if not (hasattr(model, "fit") and hasattr(model, "predict")):
        raise InputTypeError(
            f"model={model!r} is not a model. Pass one such as fastcv.Ridge(1.0), an estimator "
            "with fit and predict, or a list or dict of those."
        )


def is_classifier(model: Any) -> bool | None:
    """None for an estimator that does not say."""
    if isinstance(model, LinearModel):
        return model.is_classifier
    tags = sklearn_tags(model)
    kind = getattr(model, "_estimator_type", None) if tags is None else tags.estimator_type
    return None if kind is None else bool(kind == "classifier")


def sklearn_tags(estimator: Any) -> Any:
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:  # Also from a pipeline with a step that has none.
        return None


def stand_in(estimator: Any) -> LinearModel | None:
    """The closed-form model that fits as ``estimator`` does, if there is one."""
    name = sklearn_name(estimator)
    if name == "Pipeline":
        return _pipeline_stand_in([step for _, step in estimator.steps])
    if name not in _STAND_INS:
        return None
    kind, settings = _STAND_INS[name]
    given = {ours: getattr(estimator, theirs) for ours, theirs in settings.items()}
    try:
        # A sequence would be one alpha per target, and not our candidates.
        if all(isinstance(value, Real) for value in given.values()) and _fits_plainly(estimator):
            twin: LinearModel = kind(**given, fit_intercept=estimator.fit_intercept)
            return twin
    except (TypeError, ValueError):  # Bad settings get the estimator's own error.
        pass
    return None


def _fits_plainly(estimator: Any) -> bool:
    """Whether the settings ask for the minimum of the usual objective, and nothing else."""
    name = sklearn_name(estimator)
    if estimator.positive is not False or getattr(estimator, "class_weight", None) is not None:
        return False
    if name == "LinearRegression":  # The dual form's own check covers cut-offs up to this.
        return bool(0 <= estimator.tol <= 1e-3)
    if name in ("Lasso", "ElasticNet"):  # Stopping early is a way to regularise.
        converges = estimator.alpha > 0 and estimator.tol <= 1e-4 and estimator.max_iter >= 1000
        return converges and isinstance(estimator.precompute, bool)
    # Iterative solvers stop early, and may penalise the intercept.
    return estimator.solver in ("auto", "cholesky", "svd")


def _pipeline_stand_in(steps: list[Any]) -> LinearModel | None:
    if any("_metadata_request" in getattr(step, "__dict__", ()) for step in steps):
        return None  # Routing may give the weights to some steps only.
    model = stand_in(steps[-1]) if steps and sklearn_name(steps[-1]) != "Pipeline" else None
    before = [step for step in steps[:-1] if not (step is None or isinstance(step, str))]
    if model is None or not before:
        return model
    if len(before) > 1 or sklearn_name(scaler := before[0]) != "StandardScaler":
        return None
    # With an intercept, centring changes nothing.
    if model.design.fit_intercept or scaler.with_mean == scaler.with_std:
        return replace(model, standardize=bool(scaler.with_std))
    return None


def can_stand_in(model: LinearModel, X: Any, n_rows: int, n_features: int) -> bool:
    """Whether a stand-in suits this X. On sparse input scikit-learn takes other solvers."""
    limit = model.max_columns
    return not is_sparse(X) and (limit is None or n_features <= min(limit, max(n_rows, _WIDEST)))


_STAND_INS: dict[str, tuple[Any, dict[str, str]]] = {
    "LinearRegression": (_CutOffOLS, {"cutoff": "tol"}),
    "Ridge": (Ridge, {"alpha": "alpha"}),
    "Lasso": (Lasso, {"alpha": "alpha"}),
    "ElasticNet": (ElasticNet, {"alpha": "alpha", "l1_ratio": "l1_ratio"}),
    "RidgeClassifier": (RidgeClassifier, {"alpha": "alpha"}),
}
