"""scikit-learn's word counts and sparse dummies, made once for all splits.

A row's count of a word or a level depends on no other row. A training set only decides which
columns exist, and their weights. So the slow reading of text is done once, and each split then gets
the very columns that a refit would give it.
"""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastcv.models.outside.estimators import fresh_copy
from fastcv.models.outside.settings import defaults, number, odd_setting, one_of, optional, whole
from fastcv.models.outside.steps import steps_of
from fastcv.preprocessing.pipelines import why_not_planned
from fastcv.preprocessing.selectors import is_selector
from fastcv.runtime.compile import Ints
from fastcv.runtime.extras import sklearn_name

_VECTORIZERS = ("CountVectorizer", "TfidfVectorizer")
_ENCODER = {"handle_unknown": one_of("error", "ignore", "infrequent_if_exist")}
_LIMITS = {
    "min_df": lambda value: whole(1)(value) or (type(value) is float and number(0, 1)(value)),
    "max_features": optional(whole(1)),
    "dtype": lambda value: value in (np.int64, np.float32, np.float64),
    "vocabulary": one_of(None),
    "input": one_of("content"),
}
_LIMITS["max_df"] = _LIMITS["min_df"]


class Counts(NamedTuple):
    """What an encoder or a vectorizer finds in all rows, with every word or level as a column."""

    step: Any
    matrix: Any

    def sides(self, train: Ints, test: Ints) -> list[Any]:
        """Its output for both, once fitted to ``train``. Raises ValueError where it would."""
        from sklearn.feature_extraction.text import TfidfTransformer

        step, trained, tested = self.step, self.matrix[train], self.matrix[test]
        n_rows_with = np.bincount(trained.indices, minlength=trained.shape[1])
        if sklearn_name(step) in _VECTORIZERS:
            kept = self._vocabulary(trained, n_rows_with)
        elif step.handle_unknown == "error" and not n_rows_with[tested.indices].all():
            raise ValueError("Found unknown categories")
        else:
            kept = np.flatnonzero(n_rows_with)
        trained, tested = trained[:, kept], tested[:, kept]
        if sklearn_name(step) != "TfidfVectorizer":
            return [trained, tested]
        weigh = TfidfTransformer(**_settings_for(TfidfTransformer, step)).fit(trained)
        return [weigh.transform(each, copy=False) for each in (trained, tested)]

    def _vocabulary(self, trained: Any, n_rows_with: Ints) -> Ints:
        step = self.step
        fewest, most = (
            limit * (1 if isinstance(limit, Integral) else trained.shape[0])
            for limit in (step.min_df, step.max_df)
        )
        kept = np.flatnonzero((n_rows_with >= max(fewest, 1)) & (n_rows_with <= most))
        if not len(kept):
            raise ValueError("No terms remain")
        if step.max_features is not None and len(kept) > step.max_features:
            # Ties fall as in scikit-learn, which sorts the same totals in the same way.
            totals = np.asarray(trained.sum(axis=0)).ravel()[kept]
            kept = np.sort(kept[(-totals).argsort()[: step.max_features]])
        return kept


class CountedStep(NamedTuple):
    """A step as its ``counts``. A column transformer's ``others`` are left to scikit-learn.

    The counts go by the names of the parts that they replace.
    """

    counts: dict[str, Counts]
    others: Any = None

    @classmethod
    def of(cls, steps: list[Any], X: Any) -> "CountedStep | None":
        """The first of the ``steps``, if it has anything to count."""
        first = steps[0]
        if _can_count(first):
            return cls({"": Counts(first, _counter(first).fit_transform(X).tocsr())})
        if sklearn_name(first) != "ColumnTransformer" or first.transformer_weights:
            return None
        if why_not_planned(steps[1:]):  # An unknown step may depend on the kind of matrix.
            return None
        counts, others = {}, []
        for name, part, columns in first.transformers:
            (*before, step), is_fixed = steps_of(part) or [None], not callable(columns)
            if not before and _can_count(step) and (is_fixed or is_selector(columns)):
                alone = _with_parts(first, [(name, _counter(step), columns)], remainder="drop")
                if hasattr(matrix := alone.set_params(sparse_threshold=1).fit_transform(X), "nnz"):
                    counts[name] = Counts(step, matrix.tocsr())
                    part = "drop"
            others.append((name, part, columns))
        return cls(counts, _with_parts(first, others)) if counts else None

    def sides(self, train: Ints, test: Ints, fitted: Any, others: list[Any]) -> list[Any]:
        """The step's output for both, given its ``others`` as ``fitted``, and their output."""
        from scipy import sparse

        if self.others is None:
            return self.counts[""].sides(train, test)
        others = [each.tocsr() if sparse.issparse(each) else np.asarray(each) for each in others]
        places = getattr(fitted, "output_indices_", {})  # It has none if all is dropped.
        parts = [
            self.counts[name].sides(train, test)
            if name in self.counts
            else [each[:, places.get(name, slice(0))] for each in others]
            for name in (*(own[0] for own in self.others.transformers), "remainder")
        ]
        n_stored, n_columns = np.sum([(own.size, own.shape[1]) for own, _ in parts], axis=0)
        sides = [
            sparse.hstack(list(map(sparse.csr_array, own)), "csr")
            for own in zip(*parts, strict=True)
        ]
        is_sparse = n_stored < self.others.sparse_threshold * len(train) * n_columns
        return sides if is_sparse else [each.toarray() for each in sides]


def _can_count(step: Any) -> bool:
    if sklearn_name(step) in _VECTORIZERS:
        return all(check(getattr(step, name)) for name, check in _LIMITS.items())
    return sklearn_name(step) == "OneHotEncoder" and not odd_setting(step, _ENCODER)


def _counter(step: Any) -> Any:
    """The step without anything that it learns from the frequencies."""
    from sklearn.feature_extraction.text import CountVectorizer

    if sklearn_name(step) not in _VECTORIZERS:
        return fresh_copy(step)
    unlimited = {"min_df": 1, "max_df": 1.0, "max_features": None}
    return CountVectorizer(**_settings_for(CountVectorizer, step) | unlimited)


def _settings_for(kind: Any, step: Any) -> dict[str, Any]:
    return {name: getattr(step, name) for name in defaults(kind)}


def _with_parts(transformer: Any, parts: list[Any], **settings: Any) -> Any:
    return fresh_copy(transformer).set_params(transformers=parts, **settings)
