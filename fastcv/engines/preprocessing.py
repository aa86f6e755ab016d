"""Our own models with ``impute`` or ``degree``, by an engine that sees a plain model.

Products learn nothing, so any engine can take them as more columns. Filled values depend on the
training set. Where the model works from summaries, each set's are mapped from those of the terms.
Otherwise each split gets a fit of its own.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.arrays import is_sparse
from fastcv.data.checks import refuse_bad_values
from fastcv.data.column_error import ColumnError
from fastcv.data.dataset import Dataset
from fastcv.data.schema import Schema
from fastcv.data.source import Source
from fastcv.design.centred_products import Centres, far_features
from fastcv.design.expansion import Expansion, all_products, product_names
from fastcv.design.gaps import Gaps, find_gaps, learn_fills
from fastcv.engines.base import Engine, Job, Outcome
from fastcv.engines.mapped import filled_in_row, is_quicker_than_each_split, mapped_engine
from fastcv.engines.outside.refit import target_store
from fastcv.engines.whole_fits import engine_for, score_fits, with_features
from fastcv.errors import InputError, errors_prefixed
from fastcv.models.base import MAX_COLUMNS, LinearModel, NotClosedFormError
from fastcv.models.component_model import ComponentModel
from fastcv.models.glm import GLM
from fastcv.models.lda import LDA
from fastcv.models.ridge import OLS, RidgeFamily
from fastcv.preprocessing.columns import features, picked, side_by_side
from fastcv.preprocessing.impute import STATISTICS, imputed
from fastcv.preprocessing.products import products
from fastcv.preprocessing.terms import Factor, Terms
from fastcv.results.fits import DeferredFit, Fit, LinearFit
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.progress import tracked

MOST_PRODUCTS = 100_000
_MOST_WORK = 2e11  # Splits times rows times columns, where each split is fitted by itself.


class PreprocessingEngine(Engine):
    """Gives another engine the plain model, on the filled features and their products.

    Attributes
    ----------
    _rows : Source
        The model's features.
    _inner : Engine or None
        Scores all splits; None if each is fitted by itself.
    _kept : ndarray or None
        The inner engine's terms that are free of marks, if it has marks.
    """

    def __init__(self, job: Job, model: LinearModel) -> None:
        data, self._features = job.data, job.data.positions(model.columns)
        self._rows = data.source if self._features is None else data.source.select(self._features)
        if model.impute and self._rows.n_features > MAX_COLUMNS and is_sparse(data.X):
            raise InputError(
                f"impute takes a sparse matrix of at most {MAX_COLUMNS:,} columns, but got "
                f"{self._rows.n_features:,}. Fill the NaN in X.data, or pass drop_missing=True."
            )
        self.job, self.models, self._impute = job, [model], model.impute
        self._path = replace(model, columns=None, impute=None, degree=1)
        self._kept: Ints | None = None
        self._plan_products(_schema_of(data, self._features), model.degree)
        with self._blaming_features():
            self._inner = self._inner_engine(model)
            if self._path.needs_grid:
                self._path = self._path.along(self._grid_from_all_rows())
        super().__init__(job, self._inner.store if self._inner else target_store(data), [model])
        self.name = self._inner.name if self._inner else "steps"  # type: ignore[misc]

    def _plan_products(self, schema: Schema, degree: Any) -> None:
        is_numeric = np.ones(self._rows.n_features, bool)
        for dummies in schema.dummy_sets:
            is_numeric[dummies.start : dummies.stop] = False
        self._numeric = np.flatnonzero(is_numeric)
        self._products = _checked_products(self._numeric, degree)
        names = product_names(schema.names, self._products)
        columns = [*schema.columns, *((name,) for name in names)]
        self._schema = schema._replace(names=schema.names + names, columns=columns)
        self._centres = self._choose_centres(degree) if len(self._products) else None

    def _choose_centres(self, degree: int) -> Centres | None:
        """For the columns that keep most digits, of those that give the same fit."""
        if (far := far_features(self._rows, self._numeric, degree)) is None:
            return None
        path, is_penalised = self._path, not _has_no_penalty(self._path)
        rotates = path.design.fit_intercept and _ignores_rotations(path) and far.can_rotate
        if rotates and not far.has_repeats:
            return far.centres
        if not is_penalised and path.design.fit_intercept:
            return Centres(far.centres.values)
        if not path.standardize and len(drowned := far.drowned(degree - rotates, is_penalised)):
            name, centre = self._schema.names[drowned[0]], far.centres.values[drowned[0]]
            raise InputError(
                f"degree={degree} is too high for the column {name}, which stays so close to "
                f"{centre:g} that its powers differ by little more than their rounding. Subtract "
                f"{centre:g} from it, or lower the degree."
            )
        return far.centres if rotates else None

    def _grid_from_all_rows(self) -> tuple[Any, ...]:
        """Any inner engine keeps it too."""
        engine = self._inner or self._engine_on(self._rows, self._fills(self._rows))
        path: LinearModel = engine.models[0]
        if path.needs_grid:
            path = engine.models[0] = path.along(engine.grid(path))  # type: ignore[attr-defined]
        return path.path_values

    def _inner_engine(self, model: LinearModel) -> Engine | None:
        if self._impute and self.job.options.keeps_estimators:
            return None  # Each split's fit is to predict new rows, so it needs all its fills.
        if self._impute and (gaps := find_gaps(self._rows, self._numeric)).has_missing.any():
            return self._mapped_engine(gaps, model.degree)
        return self._engine_on(self._rows, None)

    def _engine_on(self, rows: Source, fills: Floats | None) -> Engine:
        source = Expansion(fills, self._products, centres=self._centres).apply(rows)
        return engine_for(self.job, with_features(self.job.data, source, self._schema), self._path)

    def _mapped_engine(self, gaps: Gaps, degree: Any) -> Engine | None:
        n_features, n_columns = self._rows.n_features, len(self._schema.names)
        is_quicker = partial(is_quicker_than_each_split, self.job, self._path)
        if self._centres is not None:
            return None  # The terms would be raw products.
        if not is_quicker(n_columns, n_columns, self._schema.dummy_sets):
            return None
        filled = imputed(
            features(range(n_features), gaps.has_missing), STATISTICS[str(self._impute)], True
        )
        try:
            powers = products(picked(filled, self._numeric.tolist()), degree)[2:]
        except NotClosedFormError:
            return None
        columns = side_by_side([filled, *powers])
        terms = Terms(gaps, frozenset().union(*columns.terms), False, ())
        if not is_quicker(len(terms), n_columns, self._schema.dummy_sets):
            return None
        factors: list[list[int]] = [[], *([f] for f in range(n_features)), *self._products.tolist()]
        self._kept = terms.places(tuple(Factor(f) for f in own if f >= 0) for own in factors)
        data = with_features(self.job.data, self._rows, self._schema)
        return mapped_engine(
            self.job, data, terms, [self._path.for_frame(self._schema, None)], [columns]
        )

    def _fills(self, rows: Source) -> Floats | None:
        return learn_fills(rows, self._numeric, self._impute) if self._impute else None

    @contextmanager
    def _blaming_features(self) -> Iterator[None]:
        """A bad value is named where the user has it, and not in a product or a training set."""
        try:
            yield
        except ColumnError:
            fills = np.zeros(self._rows.n_features) if self._impute else None
            name_of = self.job.data.names_within(self._features)
            refuse_bad_values(Expansion(fills).apply(self._rows), name_of)
            raise

    def grid(self, model: LinearModel) -> tuple[Any, ...]:
        return self._path.path_values

    def n_columns(self, model: LinearModel) -> int:
        return len(self._schema.names)

    def run(self) -> Iterator[Outcome]:
        with self._blaming_features():
            if self._inner is None:
                yield from self._run_each_split()
            else:
                self._inner.job = self.job._replace(data=self._inner.job.data)
                yield from self._inner.run()

    def _run_each_split(self) -> Iterator[Outcome]:
        (data, folds, options, *_), scorer = self.job, self.scorer
        n_filled = filled_in_row(len(self._schema.names), self._schema.dummy_sets)
        if len(folds) * folds.n_rows * n_filled > _MOST_WORK:
            raise InputError(
                f"impute={self._impute!r} needs a fit of its own for each of these {len(folds):,} "
                "splits, which would take too long. Use fewer splits, or drop_missing=True in "
                "place of impute."
            )
        pairs = iter(tracked(enumerate(folds), len(folds), "fit"))
        for splits in folds.rounds:
            tally = scorer.new_tally(splits.n_splits, len(self._path.path_values))
            fits, ranks, train_tallies = [], [], []
            for split in range(splits.n_splits):
                number, (train, test) = next(pairs)
                with errors_prefixed(f"In split {number}"):
                    fit, rank = self._fit_to(self._rows.take(train), self._path)
                tally.add(score_fits([fit], data.source.take(test), scorer, test), split)
                if options.scores_training:
                    own = scorer.for_training_rows()
                    train_tallies.append(score_fits([fit], data.source.take(train), own, train))
                fits += [fit] * options.keeps_fits
                ranks.append(rank)
            yield Outcome(tally, min(ranks), fits, None, train_tallies)
        next(pairs, None)  # Closes the bar.

    def fit(self, model: LinearModel) -> tuple[Fit, int]:
        path = self._path.along(model.path_values)
        with self._blaming_features():
            if self._inner is None:
                return self._fit_to(self._rows, path)
            fit, rank = self._inner.fit(self._inner.models[0].along(model.path_values))
            return self._own_fit(fit, self._fills(self._rows)), rank

    def _fit_to(self, rows: Source, path: LinearModel) -> tuple[LinearFit, int]:
        engine = self._engine_on(rows, fills := self._fills(rows))
        fit, rank = engine.fit(engine.models[0].along(path.path_values))
        return self._own_fit(fit, fills), rank

    def fits_by_model(self, rounds: list[Any], numbers: Sequence[int]) -> dict[int, list[Fit]]:
        if self._inner is None:
            return super().fits_by_model(rounds, numbers)
        found = self._inner.fits_by_model(rounds, numbers)
        return {number: list(map(self._own_fit, fits)) for number, fits in found.items()}

    def total_fits(self, coefs: Floats, numbers: Sequence[int]) -> dict[int, list[Fit]]:
        assert self._inner is not None
        ((fit,),) = self._inner.total_fits(coefs, numbers).values()
        return {numbers[0]: [self._own_fit(fit, self._fills(self._rows))]}

    def _own_fit(self, fit: Any, fills: Floats | None = None) -> Any:
        """An inner engine's fit, as one to the user's features."""
        if isinstance(fit, DeferredFit):
            return DeferredFit(lambda chosen: self._own_fit(fit.of_candidates(chosen)))
        if self._kept is not None:
            fit = _without_marks(fit, self._kept)
        return fit._replace(
            features=self._features,
            n_features=self.job.data.source.n_features,
            fills=fills,
            products=self._products if len(self._products) else None,
            centres=self._centres,
        )


def _has_no_penalty(model: LinearModel) -> bool:
    return set(model.path_values) == {0} if model.path_setting else isinstance(model, OLS)


def _ignores_rotations(model: LinearModel) -> bool:
    """Whether it treats all directions among its columns alike."""
    is_alike = isinstance(model, RidgeFamily | LDA | ComponentModel)
    return (is_alike or (isinstance(model, GLM) and not model.l1_share)) and not model.standardize


def _without_marks(fit: LinearFit, kept: Ints) -> LinearFit:
    """In a row that lacks no value, all terms with a mark are zero. The others are the model's."""
    marks = np.setdiff1d(np.arange(fit.n_terms), kept)
    coefs = fit.coefs[:, :, kept]
    coefs[:, :, 0] -= fit.coefs[:, :, marks] @ fit.shift[marks]
    return fit._replace(coefs=coefs, shift=np.append(fit.shift[kept], fit.shift[fit.n_terms :]))


def _schema_of(data: Dataset, features: Sequence[int] | None) -> Schema:
    """Of some features alone, or all. Those of an array get names too."""
    used = range(data.source.n_features) if features is None else features
    if (schema := data.features) is None:
        return Schema([f"x{feature}" for feature in used], list(used), {})
    is_used = set(used).__contains__
    columns = [column for column, span in schema.spans() if is_used(span.start)]
    return Schema([schema.names[feature] for feature in used], columns, schema.levels)


def _checked_products(numeric: Ints, degree: Any) -> Ints:
    count = math.comb(len(numeric) + degree, len(numeric)) - 1 - len(numeric)
    if count * degree > 10 * MOST_PRODUCTS or count > MOST_PRODUCTS:
        raise InputError(
            f"degree={degree} makes {count:,} products of {len(numeric):,} numeric columns, which "
            "is too many. Lower it, or choose fewer with columns=."
        )
    return all_products(numeric.tolist(), degree)
