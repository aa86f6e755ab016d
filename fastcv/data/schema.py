"""What is kept of a fitted frame, so that new rows get the same columns and levels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastcv.data.kinds import is_frame

Column = int | str


class Schema(NamedTuple):
    """How a frame's columns became features. A text column spans one feature per level.

    Attributes
    ----------
    names : list of str
        Each feature's name or, if only outside estimators saw the frame, each of their columns'.
    columns : sequence
        The columns behind the features, in order.
    levels : mapping
        The levels of those columns that are text, in the order of their dummies. A last level
        of None stands for missing text.
    estimator_columns : sequence or None
        The columns that outside estimators saw, if there were any such estimators.
    named : mapping
        The column that each name and position in the models' ``columns`` stands for.
    default : tuple of int or None
        The features of a model with no ``columns``; None for all.
    targets : sequence
        The columns that were named as y.
    """

    names: list[str]
    columns: Sequence[Any]
    levels: Mapping[Any, list[Any]]
    estimator_columns: Sequence[Any] | None = None
    named: Mapping[Column, Any] = {}
    default: tuple[int, ...] | None = None
    targets: Sequence[Any] = ()

    def spans(self) -> Iterator[tuple[Any, range]]:
        """Each column with its features."""
        start = 0
        for column in self.columns:
            stop = start + (len(self.levels[column]) if column in self.levels else 1)
            yield column, range(start, stop)
            start = stop

    @property
    def dummy_sets(self) -> list[range]:
        """The runs of features that sum to one in every fitted row."""
        return [span for column, span in self.spans() if column in self.levels]

    @property
    def missing_levels(self) -> list[int]:
        """The features that mark the rows whose text is missing."""
        return [
            span[-1] for column, span in self.spans() if None in self.levels.get(column, ())[-1:]
        ]

    def to_state(self) -> dict[str, Any]:
        """What a result needs of the schema, as builtins and the levels themselves."""
        seen = self.estimator_columns
        return {
            "names": list(self.names),
            "columns": list(self.columns),
            "levels": dict(self.levels),
            "estimator_columns": None if seen is None else list(seen),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Schema":
        """The schema that `to_state` described."""
        return cls(**state)


@dataclass(slots=True)
class ColumnNames:
    """What errors call the columns. Call it with a feature's place among ``features``, or all."""

    schema: Schema | None = None
    y: Any = None
    features: Sequence[int] | None = None

    def __call__(self, place: int) -> str:
        feature = place if self.features is None else self.features[place]
        return str(feature) if self.schema is None else repr(self.schema.names[feature])

    def target(self, place: int, n_targets: int) -> str | None:
        """A target's name or, if it has none but is one of several, its place."""
        if self.schema is not None and self.schema.targets:
            names = list(self.schema.targets)
        elif is_frame(self.y):
            names = list(getattr(self.y, "column_names", self.y.columns))
        else:
            names = [getattr(self.y, "name", None)]
        if len(names) == n_targets and names[place] not in (None, ""):
            return repr(names[place])
        return str(place) if n_targets > 1 else None
