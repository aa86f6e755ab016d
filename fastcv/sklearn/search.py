"""``GridSearchCV``: scikit-learn's class, with all candidates and splits sharing each pass."""

import time
from contextlib import suppress
from typing import Any, Self

from fastcv.engines.outside.split_scores import SplitScores
from fastcv.models.outside.grids import settings_of, with_each_setting
from fastcv.sklearn import terms
from fastcv.sklearn.condensed import fit_condensed
from fastcv.sklearn.request import ClosedFormRequest
from fastcv.sklearn.terms import HANDED_OVER, leave_to_sklearn_if, model_selection

# No public calls do these jobs. Without one of them, scikit-learn's own fit must run.
_BORROWED = ("_validate_params", "_get_scorers", "_format_results", "_select_best_index")


class GridSearchCV(model_selection.GridSearchCV):  # type: ignore[misc]
    """Score every combination of some settings, and refit with the best.

    The parameters and fitted attributes are those of ``sklearn.model_selection.GridSearchCV``.
    In ``cv_results_``, the fits share the time equally.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from fastcv.sklearn import GridSearchCV
    >>> search = GridSearchCV(Ridge(), {"alpha": [0.1, 1, 10]}, cv=2)
    >>> search.fit([[0], [1], [2], [3]], [1, 3, 5, 7]).best_params_
    {'alpha': 0.1}
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Choose ``best_params_``, and fit ``best_estimator_`` to all rows with them."""
        splits, found, weights = self.cv, None, params.get("sample_weight")
        with suppress(*HANDED_OVER):
            leave_to_sklearn_if(not all(hasattr(self, name) for name in _BORROWED))
            self._validate_params()
            leave_to_sklearn_if(params.keys() - {"groups", "sample_weight"})
            leave_to_sklearn_if(self.verbose or hasattr(self, "_skl_callbacks"))
            settings, scorings = settings_of(self.param_grid), terms.scorings(self.scoring)
            estimators = with_each_setting(self.estimator, settings)
            request = ClosedFormRequest(
                estimators, X, y, params.get("groups"), list(scorings.values()), weights
            )
            splits = request.splits(self.cv)
            found = request.score(splits, self.n_jobs, self.return_train_score)
        if found is None:
            with terms.on_splits(self, splits):
                return super().fit(X, y, **params)  # type: ignore[no-any-return]
        self._choose(settings, list(scorings), found, request)
        if self.refit:
            start = time.perf_counter()
            best = terms.sklearn.clone(estimators[self.best_index_])
            if weights is not None:
                best.fit(X, y, sample_weight=weights)
            elif not fit_condensed(best, found.candidates):
                best.fit(X, y)
            self.best_estimator_, self.refit_time_ = best, time.perf_counter() - start
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_
        return self

    def _choose(
        self, settings: list[Any], names: list[str], found: SplitScores, request: ClosedFormRequest
    ) -> None:
        scorers, decider = self._get_scorers()
        self.multimetric_, self.n_splits_ = terms.are_several(self.scoring), found.test[0].shape[1]
        self.scorer_ = scorers._scorers if self.multimetric_ else scorers
        columns: dict[str, Any] = request.times(found.test[0].size)
        for side, scores in (("test_scores", found.test), ("train_scores", found.train)):
            if scores:
                by_fit = zip(*(each.ravel().tolist() for each in scores), strict=True)
                columns[side] = [dict(zip(names, own, strict=True)) for own in by_fit]
        fits = [dict(zip(columns, own, strict=True)) for own in zip(*columns.values(), strict=True)]
        results = self.cv_results_ = self._format_results(settings, self.n_splits_, fits)
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, decider, results)
            self.best_params_ = settings[self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{decider}"][self.best_index_]
