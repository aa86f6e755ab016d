"""``RidgeCV`` and ``LassoCV``: scikit-learn's classes, with ``fit`` computed from summaries."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastcv.api.request import Outputs, Request, SplitOptions
from fastcv.data.arrays import numeric_array
from fastcv.data.dataset import Roles
from fastcv.engines.base import Job
from fastcv.engines.candidates import CandidateSet, Evaluation
from fastcv.folds import Folds
from fastcv.models.estimators import routes_metadata
from fastcv.models.lasso import Lasso
from fastcv.models.ridge import Ridge
from fastcv.models.stand_ins import why_not_on
from fastcv.results.fits import LinearFit
from fastcv.runtime.compile import Floats
from fastcv.runtime.threads import count_jobs, team_size, with_threads
from fastcv.sklearn import terms
from fastcv.sklearn.terms import HANDED_OVER, leave_to_sklearn_if, linear_model


class RidgeCV(linear_model.RidgeCV):  # type: ignore[misc]
    """Ridge with its penalty chosen by cross-validation, by default leave-one-out.

    The parameters and fitted attributes are those of ``sklearn.linear_model.RidgeCV``.

    Examples
    --------
    >>> from fastcv.sklearn import RidgeCV
    >>> RidgeCV([0.1, 1, 10]).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_
    0.1
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose ``alpha_``, and fit to all rows with it."""
        return fit_or_hand_over(self, super().fit, X, y, sample_weight, params)  # type: ignore[no-any-return]

    def _closed_form(self, y: Any) -> Ridge:
        leave_to_sklearn_if(
            self.store_cv_results or (self.alpha_per_target and self.cv is not None)
        )
        terms.metric_and_sign(self.scoring, "r2")
        return Ridge(np.atleast_1d(self.alphas), fit_intercept=self.fit_intercept)

    def _fit_closed_form(self, model: Ridge, X: Any, y: Any, weights: Any, cv: Any) -> None:
        per_target = self.alpha_per_target and y.ndim == 2
        default = "neg_mean_squared_error" if cv is None else "r2"
        metric, sign = terms.metric_and_sign(self.scoring, default)
        candidates, ((scores,), *_) = score_path(X, y, weights, model, metric, cv)
        if cv is not None:
            merits = sign * scores.by_split.mean(axis=1)
        else:
            merits = sign * (scores.by_target if per_target else scores.score)
            if self.scoring is None and weights is not None:
                merits = merits * weights.mean()  # Its mean is over the rows, not the weight.
        leave_to_sklearn_if(np.isnan(merits).any())
        chosen = np.array(model.path_values)[merits.argmax(axis=0)]
        self.alpha_ = chosen if chosen.size > 1 else chosen.item()
        self.best_score_ = merits.max(axis=0)
        coef, intercept = _fit_all_rows(candidates, merits.argmax(axis=0))
        self.coef_ = coef[0] if y.shape[1:] == (1,) else coef
        self.intercept_ = intercept if self.fit_intercept else 0.0


class LassoCV(linear_model.LassoCV):  # type: ignore[misc]
    """The lasso with its penalty chosen by cross-validation, by default 5-fold.

    The parameters and fitted attributes are those of ``sklearn.linear_model.LassoCV``. Every fit
    is solved to rounding error, so ``tol``, ``max_iter`` and ``selection`` have no effect, and
    ``n_iter_`` is 1.

    Examples
    --------
    >>> from fastcv.sklearn import LassoCV
    >>> model = LassoCV(alphas=[0.1, 1], cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.alpha_, model.mse_path_.shape
    (0.1, (2, 2))
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose ``alpha_``, and fit to all rows with it."""
        return fit_or_hand_over(self, super().fit, X, y, sample_weight, params)  # type: ignore[no-any-return]

    def _closed_form(self, y: Any) -> Lasso:
        leave_to_sklearn_if(self.positive or self.verbose or y.ndim > 1)
        # Before version 1.9, the default is the text "warn", and n_alphas may give the count.
        leave_to_sklearn_if(getattr(self, "n_alphas", "deprecated") != "deprecated")
        leave_to_sklearn_if(self.alphas is None)
        alphas = 100 if isinstance(self.alphas, str) else self.alphas
        if isinstance(alphas, Integral):
            return _GridLasso(size=int(alphas), eps=self.eps, fit_intercept=self.fit_intercept)
        return Lasso(np.sort(alphas)[::-1], fit_intercept=self.fit_intercept)

    def _fit_closed_form(self, model: Lasso, X: Any, y: Any, weights: Any, cv: Any) -> None:
        candidates, ((scores,), *_) = score_path(X, y, weights, model, "mse", cv)
        leave_to_sklearn_if(np.isnan(scores.by_split).any())
        best = scores.by_split.mean(axis=1).argmin()
        self.alphas_ = np.array(candidates.listed[0].given.path_values)
        self.alpha_ = float(self.alphas_[best])
        self.mse_path_, self.n_iter_ = np.squeeze(scores.by_split), 1
        self.coef_, self.intercept_ = _fit_all_rows(candidates, best)
        self.dual_gap_ = self._duality_gap(X, y, weights)

    def _duality_gap(self, X: Any, y: Any, weights: Floats | None) -> float:
        """Against the residuals, scaled down until they are a feasible dual point."""
        shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        # einsum reads any dtype in place, and wakes no BLAS threads.
        residuals = y - np.einsum("ij,j->i", X, self.coef_) - self.intercept_
        if self.fit_intercept:
            residuals -= np.sum(shares * residuals)
        gradient = np.einsum("i,ij->j", shares * residuals, X)
        steepest, penalty = np.abs(gradient).max(), self.alpha_ * np.abs(self.coef_).sum()
        scale = self.alpha_ / steepest if steepest > self.alpha_ > 0 else 1.0
        misfit = (1 - scale) ** 2 * np.sum(shares * residuals**2) / 2
        return max(0.0, float(misfit + penalty - scale * (gradient @ self.coef_)))


@dataclass(frozen=True, repr=False)
class _GridLasso(Lasso):
    """A lasso with scikit-learn's grid: ``size`` penalties, down to ``eps`` times the largest."""

    size: int = 100
    eps: float = 1e-3

    def grid_below(self, entries: Floats, squares: Floats, n_rows: int) -> Iterable[Any]:
        leave_to_sklearn_if((largest := entries.max()) == 0)
        return np.geomspace(largest, largest * self.eps, self.size)


def fit_or_hand_over(
    estimator: Any,
    own_fit: Callable[..., Any],
    X: Any,
    y: Any,
    weights: Any,
    params: dict[str, Any],
) -> Any:
    """Fit in closed form, or else by scikit-learn's ``own_fit``."""
    given = cv = estimator.cv
    with suppress(*HANDED_OVER):
        # No public call checks the settings. Without this one, scikit-learn's own fit must.
        leave_to_sklearn_if(not hasattr(estimator, "_validate_params"))
        estimator._validate_params()
        leave_to_sklearn_if(params or (weights is not None and routes_metadata()))
        features, targets = terms.as_arrays(X, y)
        terms.validation.validate_data(estimator, X, skip_check_array=True)
        numbers = None if weights is None else numeric_array(weights, "sample_weight")
        model = estimator._closed_form(targets)
        leave_to_sklearn_if(why_not_on(features, features.shape, model))
        leave_to_sklearn_if(len(features) < 2)
        if cv is not None or not isinstance(estimator, RidgeCV):
            cv = terms.drawn(cv, features, targets, classifies=model.is_classifier)
        work = partial(estimator._fit_closed_form, model, features, targets, numbers, cv)
        with_threads(count_jobs(getattr(estimator, "n_jobs", None) or team_size()), work)
        return estimator
    # Left to its grid search, bad input would be reported as so many failed fits.
    terms.validation.validate_data(estimator, X, y, accept_sparse=["csr", "csc"], multi_output=True)
    estimator.cv = terms.to_hand_over(given, cv)
    try:
        return own_fit(X, y, sample_weight=weights, **params)
    finally:
        estimator.cv = given


def score_path(
    X: Any, y: Any, weights: Any, model: Any, metric: str, cv: Any, keeps_fits: bool = False
) -> tuple[CandidateSet, Evaluation]:
    """Score on the splits of ``cv``, or by leave-one-out for None, and leave the choice open."""
    options = SplitOptions("loo" if cv is None else "kfold", None, None, None, None, None, 0, cv)
    request = Request(X, Roles(y, weights), model, options, metric, None, "best", nests=False)
    data, folds = request.data, request.folds
    scoring = request.scoring(data, folds, True, Outputs(), is_inner=True)
    if cv is not None and scoring.max_slots:  # Each row needs its own score.
        folds = Folds.from_labels(np.arange(folds.n_rows))
        scoring = request.scoring(data, folds, True, Outputs(), is_inner=True)
    job = Job(data, folds, scoring._replace(keeps_fits=keeps_fits))
    candidates = CandidateSet(job, request.models.listed)
    return candidates, candidates.evaluate()


def _fit_all_rows(candidates: CandidateSet, places: Any) -> tuple[Floats, Any]:
    """With one dimension less for a y of one."""
    fit, _ = candidates.fit(0, places)
    assert isinstance(fit, LinearFit)
    (coef,), (intercept,) = fit.in_user_units()
    return (coef[0], intercept[0]) if candidates.job.data.flat_targets else (coef, intercept)
