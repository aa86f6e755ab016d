"""``RidgeCV``, ``LassoCV`` and ``ElasticNetCV``: scikit-learn's classes, fitted from summaries."""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np

from fastcv.data.arrays import Sparse
from fastcv.data.dataset import Dataset
from fastcv.data.table import Table
from fastcv.engines.outside.split_scores import Verdict, load_for, run_search
from fastcv.folds.repeatable import repeatable
from fastcv.models.outside.estimators import routes_metadata
from fastcv.models.outside.searches import Search, elastic_net_search, ridge_search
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

    def _search(self, y: Any, weights: Any) -> Search:
        leave_to_sklearn_if(self.store_cv_results)
        return ridge_search(self)

    def _fit_closed_form(self, search: Search, data: Dataset, splits: Any) -> None:
        verdict, weights = run_search(search, data, splits, None, 1), _weights(data)
        chosen = np.array(search.grid.paths[0].path_values)[verdict.best]
        self.alpha_ = chosen if chosen.size > 1 else chosen.item()
        self.best_score_ = verdict.merits.max(axis=0)
        if search.pools_rows and self.scoring is None and weights is not None:
            self.best_score_ *= weights.mean()  # Its mean is over the rows, not the weight.
        coef, intercept = _fit_all_rows(search, verdict)
        self.coef_ = coef[0] if data.y.shape[1:] == (1,) else coef
        self.intercept_ = intercept if self.fit_intercept else 0.0


class _DescentCV:
    """What the lasso and the elastic net share. It comes before scikit-learn's class."""

    def _search(self: Any, y: Any, weights: Any) -> Search:
        leave_to_sklearn_if(self.positive or self.verbose or y.ndim > 1 or self.alphas is None)
        # Before version 1.9, n_alphas may give the count.
        leave_to_sklearn_if(getattr(self, "n_alphas", "deprecated") != "deprecated")
        return elastic_net_search(self)

    def _fit_closed_form(self: Any, search: Search, data: Dataset, splits: Any) -> None:
        verdict = run_search(search, data, splits, None, 1)
        assert verdict.by_split is not None
        paths = [each.given for each in verdict.candidates.listed]
        alphas = np.array([path.path_values for path in paths])
        share = paths[verdict.best // alphas.shape[1]].l1_ratio
        has_own_grids = search.grid.paths[0].needs_grid and len(paths) > 1
        self.alphas_, self.alpha_ = (
            alphas if has_own_grids else alphas[0],
            alphas.item(verdict.best),
        )
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = share
        self.mse_path_, self.n_iter_ = np.squeeze(-verdict.by_split.reshape(*alphas.shape, -1)), 1
        self.coef_, self.intercept_ = _fit_all_rows(search, verdict)
        self.dual_gap_ = _duality_gap(self, data, self.alpha_ * share, self.alpha_ * (1 - share))


class LassoCV(_DescentCV, linear_model.LassoCV):  # type: ignore[misc]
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


class ElasticNetCV(_DescentCV, linear_model.ElasticNetCV):  # type: ignore[misc]
    """The elastic net with its penalties chosen by cross-validation, by default 5-fold.

    The parameters and fitted attributes are those of ``sklearn.linear_model.ElasticNetCV``. As in
    `LassoCV`, every fit is solved to rounding error.

    Examples
    --------
    >>> from fastcv.sklearn import ElasticNetCV
    >>> model = ElasticNetCV(l1_ratio=[0.5, 0.9], cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.l1_ratio_, model.mse_path_.shape
    (0.9, (2, 100, 2))
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose ``alpha_`` and ``l1_ratio_``, and fit to all rows with them."""
        return fit_or_hand_over(self, super().fit, X, y, sample_weight, params)  # type: ignore[no-any-return]


def _duality_gap(fitted: Any, data: Dataset, l1: float, l2: float) -> float:
    """Against the residuals, scaled down until they are a feasible dual point.

    The squared penalty counts as further rows, which makes the elastic net a lasso.
    """
    assert isinstance(data.source, Table)
    (panel,), y, weights, coef = data.source.features, data.y, _weights(data), fitted.coef_
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    # einsum reads any dtype in place, and wakes no BLAS threads.
    X: Any = panel.matrix if isinstance(panel, Sparse) else panel[:]
    times: Any = operator.matmul if isinstance(panel, Sparse) else partial(np.einsum, "ij,j->i")
    residuals = data.source.read_targets(0, len(y))[:, 0] - times(X, coef)
    if fitted.fit_intercept:
        residuals -= fitted.intercept_
        residuals -= np.sum(shares * residuals)
    gradient = times(X.T, shares * residuals) - l2 * coef
    steepest = np.abs(gradient).max()
    scale = l1 / steepest if steepest > l1 > 0 else 1.0
    misfit = (1 - scale) ** 2 * (np.sum(shares * residuals**2) + l2 * (coef @ coef)) / 2
    return max(0.0, float(misfit + l1 * np.abs(coef).sum() - scale * (gradient @ coef)))


def _weights(data: Dataset) -> Floats | None:
    table = data.source.sample()
    return None if table.weights is None else table.read_weights(0, table.n_rows)


def fit_or_hand_over(
    estimator: Any,
    own_fit: Callable[..., Any],
    X: Any,
    y: Any,
    weights: Any,
    params: dict[str, Any],
) -> Any:
    """Fit in closed form, or else by scikit-learn's ``own_fit``."""
    splits = estimator.cv
    with suppress(*HANDED_OVER):
        # No public call checks the settings. Without this one, scikit-learn's own fit must.
        leave_to_sklearn_if(not hasattr(estimator, "_validate_params"))
        estimator._validate_params()
        leave_to_sklearn_if(params or (weights is not None and routes_metadata()))
        search = estimator._search(np.asarray(y), weights)
        data = load_for(search.grid, X, y, weights)
        terms.validation.validate_data(estimator, X, skip_check_array=True)
        if not search.pools_rows:
            splits = repeatable(splits, X, data.y, classifies=search.grid.classifies)
        work = partial(estimator._fit_closed_form, search, data, splits)
        with_threads(count_jobs(getattr(estimator, "n_jobs", None) or team_size()), work)
        return estimator
    # Left to its grid search, bad input would be reported as so many failed fits.
    terms.validation.validate_data(estimator, X, y, accept_sparse=["csr", "csc"], multi_output=True)
    with terms.on_splits(estimator, splits):
        return own_fit(X, y, sample_weight=weights, **params)


def _fit_all_rows(search: Search, verdict: Verdict) -> tuple[Floats, Any]:
    """With one dimension less for a y of one."""
    (coef,), (intercept,) = verdict.fit(search.grid).in_user_units()
    is_flat = verdict.candidates.job.data.flat_targets
    return (coef[0], intercept[0]) if is_flat else (coef, intercept)
