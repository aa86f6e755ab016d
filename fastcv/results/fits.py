"""Fitted models, which predict new rows."""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastcv.data.checks import refuse_bad_values
from fastcv.data.new_rows import map_new_rows
from fastcv.data.schema import ColumnNames, Schema
from fastcv.data.source import Source, Spans, map_rows
from fastcv.data.table import Table
from fastcv.design.centred_products import Centres, for_raw_products
from fastcv.design.expansion import Expansion, product_names
from fastcv.errors import InputError
from fastcv.models.classes import NEVER
from fastcv.models.outputs import ONE_SPLIT, output_effort, piece_rows, predict, read_width
from fastcv.models.outside.estimators import estimator_response, take_columns
from fastcv.models.responses import LOG
from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.simd import padded

Finish = Callable[[Floats], NDArray[Any]]


class LinearFit(NamedTuple):
    """One or more fits of a linear model, on the same features and from the same origin.

    Attributes
    ----------
    coefs : ndarray of shape (fits, candidates * targets, 1 + features or more)
        The intercept and the slopes, for X and y that are measured from the origin.
    shift : ndarray of shape (1 + features + targets,)
        The origin: -1, and then what is subtracted from each feature and target.
    features : tuple of int or None
        Which of the data's ``n_features`` it uses; None for all.
    link : str
        As in `models.responses`.
    has_intercept : bool
    fills, products, centres
        As in `Expansion`, of the features that it uses. Products count as further features.
    centres_intercepts : bool
        Several classes' intercepts are settled only up to a common term, and are to sum to zero.
    """

    coefs: Floats
    shift: Floats
    features: tuple[int, ...] | None
    n_features: int
    link: str
    has_intercept: bool
    fills: Floats | None = None
    products: Ints | None = None
    centres_intercepts: bool = False
    centres: Centres | None = None

    @property
    def n_terms(self) -> int:
        n_used = self.n_features if self.features is None else len(self.features)
        return 1 + n_used + self.n_products

    @property
    def n_products(self) -> int:
        return 0 if self.products is None else len(self.products)

    @property
    def is_expanded(self) -> bool:
        """Whether its terms are other than its features as they are."""
        return self.fills is not None or self.products is not None

    def has_products_of(self, other: Any) -> bool:
        """Whether `in_user_units` gives it the same terms as another fit of any kind."""
        products = getattr(other, "products", None)
        if self.products is None or products is None:
            return self.products is products
        return self.features == other.features and np.array_equal(self.products, products)

    def term_names(self, names: list[str]) -> list[str]:
        """A name for each slope, from those of the data's features."""
        if self.products is None:
            return names
        used = names if self.features is None else [names[each] for each in self.features]
        return names + product_names(used, self.products)

    def terms_of(self, source: Source) -> Source:
        """What the slopes multiply, from all of the data's features."""
        used = source if self.features is None else source.select(self.features)
        if not self.is_expanded:
            return used
        return Expansion(self.fills, self.products, centres=self.centres).apply(used)

    def of_candidates(self, chosen: Any) -> "LinearFit":
        """From fits along a path, those of one candidate, or of one for each target."""
        outputs = candidate_outputs(chosen, len(self.shift) - self.n_terms)
        return self._replace(coefs=self.coefs[:, outputs])

    def in_user_units(self) -> tuple[Floats, Floats]:
        """Slopes (fits, outputs, features + products), zero where unused, and the intercepts."""
        n_terms, shape = self.n_terms, self.coefs.shape[:2]
        slopes, intercepts = self.coefs[:, :, 1:n_terms], np.zeros(shape)
        if self.has_intercept:
            intercepts = self.coefs[:, :, 0] + (
                self.shift[n_terms:] - slopes @ self.shift[1:n_terms]
            )
        if self.products is not None and self.centres is not None:
            slopes, intercepts = for_raw_products(slopes, intercepts, self.products, self.centres)
        if self.centres_intercepts:
            # They do at the origin, but a lasso's slopes carry a common term from there.
            is_fitted = intercepts > NEVER / 2
            intercepts -= intercepts.mean(axis=1, keepdims=True, where=is_fitted)
        coefs = np.zeros((*shape, self.n_features + self.n_products))
        products = range(self.n_features, coefs.shape[2])
        coefs[:, :, slice(None) if self.features is None else [*self.features, *products]] = slopes
        return coefs, intercepts

    def for_kernels(self, target_shift: Any = 0.0) -> tuple[Floats, Floats]:
        """``coefs`` and ``shift`` in whole vectors, for outputs measured from ``target_shift``."""
        n_terms = self.n_terms
        coefs, shift = np.zeros((*self.coefs.shape[:2], padded(n_terms))), np.zeros(padded(n_terms))
        coefs[:, :, :n_terms], shift[:n_terms] = self.coefs[:, :, :n_terms], self.shift[:n_terms]
        coefs[:, :, 0] += 0.0 if self.link == LOG else self.shift[n_terms:] - target_shift
        return coefs, shift

    def apply(self, X: Any, schema: Schema | None, finish: Finish) -> NDArray[Any]:
        """``finish`` the outputs (rows, fits, targets) of new rows, some rows at a time."""
        work = partial(self._apply_to_table, schema, finish)
        return map_new_rows(X, schema, self.n_features, self.features, work, self.fills is not None)

    def _apply_to_table(self, schema: Schema | None, finish: Finish, table: Table) -> NDArray[Any]:
        (coefs, shift), shape = self.for_kernels(), self.coefs.shape[:2]
        coefs = coefs.reshape(1, -1, len(shift))
        empty = finish(np.zeros((0, *shape)))
        results = np.empty((table.n_rows, *empty.shape[1:]), empty.dtype)

        filled = Expansion(self.fills).expand(table)
        name_of = ColumnNames(schema, None, self.features)

        def fill(table: Table, spans: Spans, _: Any) -> int:
            for start, stop in spans:
                outputs = predict(table, (start, stop), ONE_SPLIT, coefs, shift)
                if not np.isfinite(outputs).all():
                    refuse_bad_values(filled, name_of)
                    if self.products is not None:
                        raise InputError("X has values so large that their products overflow.")
                results[start:stop] = finish(outputs.reshape(-1, *shape))
            return 0

        table = Expansion(None, self.products, centres=self.centres).expand(filled)
        sizes = read_width(table, len(shift)), coefs.shape[1]
        with single_threaded_blas:
            map_rows(table, fill, operator.add, output_effort(*sizes), piece_rows(*sizes))
        return results


def from_one_origin(fits: Iterable[LinearFit], target_shift: Any) -> tuple[list[Floats], Floats]:
    """`LinearFit.for_kernels` for fits with the same terms, all moved to the first one's origin."""
    coefs, shifts = zip(*(fit.for_kernels(target_shift) for fit in fits), strict=True)
    for own, shift in zip(coefs[1:], shifts[1:], strict=True):
        own[:, :, 0] += own[:, :, 1:] @ (shifts[0] - shift)[1:]
    return list(coefs), shifts[0]


class DeferredFit(NamedTuple):
    """Fits along a path, of which only the chosen ones get computed. It is never stored."""

    of_candidates: Callable[[Any], LinearFit]


def candidate_outputs(chosen: Any, n_targets: int) -> Any:
    """The places, among a path's outputs, of one candidate, or of one for each target."""
    return chosen * n_targets + np.arange(n_targets)


class EstimatorFit(NamedTuple):
    """A fitted outside estimator. If X is a kernel, it takes the ``kernel_columns`` alone."""

    estimator: Any
    kernel_columns: Ints | None = None

    def responses(self, X: Any, forms: Iterable[str], classes: Any) -> dict[str, NDArray[Any]]:
        """Predictions in each of some forms from `models.responses`."""
        if self.kernel_columns is not None:
            X = take_columns(X, self.kernel_columns)
        return {form: estimator_response(self.estimator, X, form, classes) for form in forms}


Fit: TypeAlias = LinearFit | EstimatorFit


def fit_to_state(fit: Fit) -> dict[str, Any]:
    """Plain values, with no padding for this machine's vectors."""
    if isinstance(fit, LinearFit):
        fit = fit._replace(coefs=fit.coefs[:, :, : fit.n_terms])
    return fit._asdict()


def fit_from_state(state: dict[str, Any]) -> Fit:
    return LinearFit(**state) if "coefs" in state else EstimatorFit(**state)
