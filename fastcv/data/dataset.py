"""The data of one request, checked, and in the forms that its parts need."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.schema import Column, ColumnNames, Schema
from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.errors import InputError
from fastcv.folds.take import take_rows
from fastcv.runtime.compile import Ints

_ROW_VALUES = ("y", "groups", "times", "stratify", "row_numbers")
_NUMBERED = ColumnNames()


class Roles(NamedTuple):
    """The per-row arguments as the user gave them: values, or names of columns."""

    y: Any
    sample_weight: Any = None
    groups: Any = None
    times: Any = None
    stratify: Any = None


class DataRequirements(NamedTuple):
    """What the models and the metric read.

    ``columns`` has each closed-form model's columns, None for the default ones; it is empty when
    only outside estimators see X. ``target`` is "numbers", "classes", or "anything" when only they
    and a function see y. ``stratify_by_y`` asks for y's values in ``Dataset.stratify``.
    ``stand_ins`` is false if no closed form stands in for one of the outside estimators.
    ``in_row_order`` says that the splits will take the order of the rows as that of time.
    ``imputes`` lets missing features through: numbers as NaN, and text as a level of its own.
    ``complete`` then has the ``columns`` of those models that do not impute.
    """

    columns: Sequence[Sequence[Column] | None]
    target: str
    refits: bool = False
    stratify_by_y: bool = False
    stand_ins: bool = True
    in_row_order: bool = False
    imputes: bool = False
    complete: Sequence[Sequence[Column] | None] = ()


class Dataset:
    """``source`` feeds the closed forms. ``X`` and ``y`` go to splitters and outside estimators.

    ``groups``, ``times`` and ``stratify`` are None or have a value per row. ``classes`` holds the
    labels when the targets code classes. ``flat_targets`` says that y had one dimension.
    For chunks, ``X`` is None, and so is ``y`` until `hold_y` fetches it by ``read_y``.
    ``row_numbers``, once set, tells a subset where its rows lay in the whole.
    """

    __slots__ = ("X", "classes", "features", "flat_targets", "groups", "read_y", "row_numbers",
                 "source", "stratify", "times", "y")  # fmt: skip

    def __init__(
        self,
        source: Source,
        X: Any,
        roles: Roles,
        flat_targets: bool,
        classes: NDArray[Any] | None = None,
        features: Schema | None = None,
    ) -> None:
        self.source, self.X, self.features = source, X, features
        self.y, _, self.groups, self.times, self.stratify = roles
        self.flat_targets, self.classes = flat_targets, classes
        self.read_y: Callable[[], Any] | None = None
        self.row_numbers: Ints | None = None

    def hold_y(self) -> None:
        """Have ``y`` in memory, for splits that depend on it."""
        if self.y is None and self.read_y is not None:
            self.y = self.read_y()

    @property
    def in_memory(self) -> bool:
        return type(self.source) is Table

    @property
    def name_of(self) -> ColumnNames:
        """A function that gives a feature's name in errors."""
        return self.names_within(None)

    def names_within(self, features: Sequence[int] | None) -> ColumnNames:
        """``name_of`` for places among some of the features, or among all."""
        if features is None and self.features is None and type(self.y) is np.ndarray:
            return _NUMBERED
        return ColumnNames(self.features, self.y, features)

    def positions(self, columns: Any) -> tuple[int, ...] | None:
        """The features that a model's ``columns`` stand for, in increasing order; None for all."""
        features, n_features = self.features, self.source.n_features
        if columns is None:
            return None if features is None else features.default
        found: list[int] = []
        spans = {} if features is None else dict(features.spans())
        for column in columns:
            if features is not None:
                found += spans[features.named[column]]
            elif isinstance(column, str):
                raise InputError(
                    f"columns names {column!r}, but X has no column names. "
                    "Give positions, or pass a data frame."
                )
            elif -n_features <= column < n_features:
                found.append(column % n_features)
            else:
                raise InputError(
                    f"columns has {column}, but X has {n_features} columns. "
                    f"Give positions from 0 to {n_features - 1}."
                )
        if len(set(found)) < len(found):
            raise InputError(f"columns={list(columns)} has a column twice. Give each one once.")
        return None if len(found) == n_features else tuple(sorted(found))

    def subset(self, source: Source, rows: Ints | None, with_X: bool) -> "Dataset":
        """The data for ``source``, which holds ``rows``. Without row values, they may be None."""
        part = copy.copy(self)
        part.source, part.X = source, None
        for name in ("X",) * with_X + _ROW_VALUES:
            setattr(part, name, None if rows is None else take_rows(getattr(self, name), rows))
        return part

    @property
    def has_row_values(self) -> bool:
        return any(getattr(self, name) is not None for name in _ROW_VALUES)
