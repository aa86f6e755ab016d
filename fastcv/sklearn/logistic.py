"""``LogisticRegressionCV``: scikit-learn's class, with all folds sharing each pass."""

from numbers import Integral
from typing import Any, Self

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.data.targets import read_weights
from fastcv.engines.outside.split_scores import SCORERS, folds_for, metric_of, score_splits
from fastcv.folds.encoding import encode_labels
from fastcv.models.glm import Logistic
from fastcv.models.outside.grids import Grid
from fastcv.models.outside.searches import Search
from fastcv.models.outside.stand_ins import is_quicker_than_refits, stand_in
from fastcv.results.fits import LinearFit
from fastcv.runtime.compile import Floats
from fastcv.sklearn.estimators import fit_or_hand_over
from fastcv.sklearn.terms import leave_to_sklearn_if, linear_model

_OWN_SETTINGS = ("fit_intercept", "solver", "class_weight")
_STOPPING = ("tol", "max_iter", "dual", "verbose")


class LogisticRegressionCV(linear_model.LogisticRegressionCV):  # type: ignore[misc]
    """Logistic regression with its penalty chosen by cross-validation, by default 5-fold.

    The parameters and fitted attributes are those of ``sklearn.linear_model.LogisticRegressionCV``.
    Every fit is run to convergence, and ``n_iter_`` is all ones.

    Examples
    --------
    >>> from fastcv.sklearn import LogisticRegressionCV
    >>> X, y = [[0], [1], [2], [7], [8], [9]], ["low"] * 3 + ["high"] * 3
    >>> LogisticRegressionCV(cv=3).fit(X, y).predict([[3], [6]]).tolist()
    ['low', 'high']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose ``C_`` and ``l1_ratio_``, and fit to all rows with them."""
        return fit_or_hand_over(self, super().fit, X, y, sample_weight, params)  # type: ignore[no-any-return]

    def _search(self, y: Any, weights: Any) -> Search:
        leave_to_sklearn_if(not self.refit or self.penalty != "deprecated" or y.ndim != 1)
        leave_to_sklearn_if(self.l1_ratios is None or self._scoring not in (None, *SCORERS))
        settings = {name: getattr(self, name) for name in (*_OWN_SETTINGS, *_STOPPING)}
        models = [
            stand_in(linear_model.LogisticRegression(C=C, l1_ratio=share, **settings))
            for C in self._Cs
            for share in self._shares
        ]
        leave_to_sklearn_if(not models or any(isinstance(each, str) for each in models))
        class_weight = self.class_weight
        if class_weight == "balanced":  # scikit-learn takes these from all rows.
            codes, labels = encode_labels(y, "y")
            totals = np.bincount(codes, None if weights is None else read_weights(weights, len(y)))
            leave_to_sklearn_if(not totals.all())
            class_weight = dict(zip(labels.tolist(), totals.mean() / totals, strict=True))
        model = Logistic(
            1 / self._Cs, self._shares, class_weight=class_weight, fit_intercept=self.fit_intercept
        )
        return Search(Grid(model.paths()), self.cv, self._scoring)

    @property
    def _scoring(self) -> Any:
        return None if self.scoring == "warn" else self.scoring

    @property
    def _Cs(self) -> Any:
        return np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else np.asarray(self.Cs)

    @property
    def _shares(self) -> Any:
        return [0.0] if isinstance(self.l1_ratios, str) else list(self.l1_ratios)

    def _fit_closed_form(self, search: Search, data: Dataset, splits: Any) -> None:
        table, Cs, shares = data.source, self._Cs, self._shares
        leave_to_sklearn_if(
            not is_quicker_than_refits(table.n_rows, table.n_features, table.n_targets)
        )
        folds, metric = folds_for(splits, data, None), metric_of(search.scoring, search.grid)
        (by_split,), _, candidates, found = score_splits(
            search.grid, data, folds, [metric], keeps_fits=True
        )
        scores = by_split.T.reshape(-1, len(shares), len(Cs))
        best_C, best_share = divmod(int(scores.sum(axis=0).T.argmax()), len(shares))

        fits: Any = [found.fold_fits[number][0] for number in range(len(shares))]
        paths = np.array([[self._terms(fit, at) for at in range(len(Cs))] for fit in fits])
        best: Any = candidates.fit(best_share, best_C)[0]
        (self.coef_,), (self.intercept_,) = best.in_user_units()
        self.classes_: Any = candidates.job.data.classes
        self.Cs_ = Cs
        self._describe(
            float(Cs[best_C]), float(shares[best_share]), scores, paths.transpose(2, 0, 1, 3, 4)
        )

    def _terms(self, fit: LinearFit, place: int) -> Floats:
        """One candidate's coefficients (folds, outputs, terms), with any intercept last."""
        slopes, intercepts = fit.of_candidates(place).in_user_units()
        return np.dstack([slopes, intercepts]) if self.fit_intercept else slopes

    def _describe(self, C: Any, share: Any, scores: Any, paths: Any) -> None:
        """``scores`` and ``paths`` start with an axis each for folds, ``l1_ratios`` and ``Cs``."""
        has_shares = not isinstance(self.l1_ratios, str)
        self.l1_ratios_ = np.asarray(self._shares if has_shares else [None])
        if not getattr(self, "use_legacy_attributes", False):
            self.C_, self.l1_ratio_ = C, share
            self.scores_, self.coefs_paths_ = scores, paths
            self.n_iter_ = np.ones(scores.shape, np.int32)
            return
        scores, paths = scores.swapaxes(1, 2), paths.swapaxes(1, 2)
        if not has_shares:
            scores, paths = scores[:, :, 0], paths[:, :, 0]
        labels = self.classes_[len(self.classes_) == 2 :]
        self.C_ = np.full(len(labels), C)
        self.l1_ratio_ = np.full(len(labels), share if has_shares else None)
        self.scores_ = {label: scores.copy() for label in labels}
        self.coefs_paths_ = {label: paths[..., k, :] for k, label in enumerate(labels)}
        self.n_iter_ = np.ones((1, *scores.shape), np.int32)
