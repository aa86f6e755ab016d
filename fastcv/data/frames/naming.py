"""What the names in a request stand for: the columns that have a role, and those that are read."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.schema import Column, Schema
from fastcv.errors import InputError, InputTypeError

_NAMES_SHOWN = 12


def unknown_column(argument: str, name: Any, names: Sequence[Any]) -> str:
    """The message for a name that no column has."""
    return f"{argument} names {name!r}, which is not a column. {suggest_column(name, names)}"


def suggest_column(name: Any, names: Sequence[Any]) -> str:
    """A sentence with the column that ``name`` probably meant, or else with the columns."""

    def likeness(column: Any) -> tuple[float, float]:
        """Letter case only breaks ties."""
        ours, theirs = str(name), str(column)
        return (
            SequenceMatcher(None, ours.lower(), theirs.lower()).ratio(),
            SequenceMatcher(None, ours, theirs).ratio(),
        )

    if names and likeness(closest := max(names, key=likeness))[0] >= 0.8:
        return f"Did you mean {closest!r}?"
    shown = ", ".join(f"{each!r:.60}" for each in names[:_NAMES_SHOWN])
    more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
    return f"The columns are {shown}{more}." if names else "There are no columns."


def refuse_names(roles: Roles) -> None:
    """Raise if a role is a name, for an X that has none."""
    for role, value in zip(Roles._fields, roles, strict=True):
        if isinstance(value, str):
            raise InputTypeError(
                f"{role}={value!r} names a column, but X is not a data frame. Pass values."
            )


class Naming:
    """``roles`` maps each role that is given by name to that name, or to y's list of names.

    ``taken`` are the columns that their role keeps from being features by default. Positions count
    the others, so that a position never means the target. ``read`` are the columns that some
    closed-form model uses, in the frame's order.
    """

    def __init__(self, names: Sequence[Any], roles: Roles, required: DataRequirements) -> None:
        self._needs, self._names, known = required, names, set(names)
        self.roles: dict[str, Any] = {}
        self.taken: list[str] = []
        for role, value in zip(Roles._fields, roles, strict=True):
            if isinstance(value, str):
                if value not in known:
                    raise InputError(unknown_column(role, value, names))
                self.roles[role] = value
                self.taken += [value] * (role != "stratify" and value not in self.taken)
            elif role == "y" and _lists_columns(value, known):
                self.roles[role] = list(value)
                self.taken += value
        numeric = ["sample_weight"] + ["y"] * (required.target == "numbers")
        self.numeric_roles = [role for role in numeric if role in self.roles]
        self.free = [name for name in names if name not in self.taken]
        self._named = {
            column: self._find(column, known) for each in required.columns for column in each or ()
        }
        self._has_default = any(each is None for each in required.columns)
        used = {*self._named.values(), *(self.free if self._has_default else ())}
        self.read = [name for name in names if name in used]

    def _find(self, column: Column, known: set[Any]) -> Any:
        if isinstance(column, str):
            if column not in known:
                raise InputError(unknown_column("columns", column, self._names))
            return column
        count = len(self.free)
        if not -count <= column < count:
            raise InputError(
                f"columns has {column}, but X has {count} feature columns. "
                f"Give names, or positions from 0 to {count - 1}."
            )
        if column in known and self.free[column] != column:
            raise InputError(
                f"columns has {column}, which is the name of one column and the position of "
                "another. Give the columns names that are text, and use those."
            )
        return self.free[column]

    def check_text(self, text: Sequence[Any]) -> None:
        """Raise if dummies would score something that the user's own estimator could not fit."""
        if text and self._needs.refits and self._needs.stand_ins:
            raise InputTypeError(
                f"Column {text[0]!r} holds text or categories, which this scikit-learn estimator "
                "does not encode. Use a model of fastcv's, such as fastcv.Ridge, which makes "
                "dummies, or put an encoder before the estimator in a pipeline."
            )

    def features(self, levels: Mapping[Any, list[Any]]) -> Schema:
        """The schema, given each text column's levels."""
        seen = self.free if self._needs.refits else None
        if not self._needs.columns:
            return Schema(list(map(str, self.free)), (), {}, seen)
        names: list[str] = []
        for name in self.read:
            names += [f"{name}={each}" for each in levels[name]] if name in levels else [str(name)]
        schema = Schema(names, self.read, levels, seen, self._named)
        if self._has_default and len(self.free) < len(self.read):
            spans = dict(schema.spans())
            return schema._replace(default=tuple(at for name in self.free for at in spans[name]))
        return schema


def _lists_columns(y: Any, known: set[Any]) -> bool:
    """A list of labels repeats itself, or holds something other than the names of columns."""
    return (
        isinstance(y, list | tuple)
        and 0 < len(y) <= len(known)
        and all(isinstance(each, str) and each in known for each in y)
        and len(set(y)) == len(y)
    )
