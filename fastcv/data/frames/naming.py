"""What the names in a request stand for: the columns that have a role, and those that are read."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from difflib import SequenceMatcher
from numbers import Integral
from typing import TYPE_CHECKING, Any

from fastcv.data.column_error import ColumnError
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.schema import Column, Schema
from fastcv.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from fastcv.data.frames.frame import Frame

_NAMES_SHOWN = 12
_SEVERAL_COLUMNS = ("y", "groups")
_BLANK = re.compile(r"(Unnamed: \d+(\.\d+)?)?")  # What pandas makes of a blank in a header.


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


def is_name(role: str, value: Any, columns: Collection[Any] = (), n_rows: int = 0) -> bool:
    """Whether a role's ``value`` names a column, or several, and does not hold a label per row."""
    if not isinstance(value, list | tuple):
        return isinstance(value, str | Integral) and not isinstance(value, bool)
    if not columns:
        return False
    if _is_column(value, columns):
        return True
    if role not in _SEVERAL_COLUMNS or not 0 < len(value) <= len(columns):
        return False
    is_text = all(isinstance(each, str) for each in value)
    if all(_is_column(each, columns) for each in value):
        return len(set(value)) == len(value) and (is_text or len(value) != n_rows)
    return is_text and len(value) < n_rows  # Too few to be labels, so a name is misspelt.


def _is_column(value: Any, columns: Collection[Any]) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(part, Hashable) for part in value) and value in columns
    return is_name("", value) and value in columns


def refuse_names(roles: Roles) -> None:
    """Raise if a role is a name, for an X that has none."""
    for role, value in zip(Roles._fields, roles, strict=True):
        if value is not None and is_name(role, value):
            raise InputTypeError(
                f"{role}={value!r} names a column, but X is not a data frame. Pass values."
            )


class Naming:
    """``roles`` maps each role that is given by name to that name, or to a list of names.

    ``free`` are the default features: the columns that neither have a role nor store an index.
    Positions count these, so that a position never means the target. ``read`` are the columns that
    some closed-form model uses, in the frame's order. ``unnamed`` has an error for each column
    that would be used by default, though nobody gave it a name. ``imputed`` are those that are
    read only by models that impute.
    """

    def __init__(self, frame: "Frame", roles: Roles, required: DataRequirements) -> None:
        names = frame.names
        self._needs, self._names, known = required, names, set(names)
        self.roles: dict[str, Any] = {}
        taken, nameable = set[Any](), known.union(frame.index_levels)
        for role, value in zip(Roles._fields, roles, strict=True):
            if value is None or not is_name(role, value, nameable, frame.n_rows):
                continue
            is_list = isinstance(value, list | tuple) and not _is_column(value, known)
            self.roles[role] = list(value) if is_list else value
            for name in self.columns_of(role):
                if name not in nameable:
                    raise InputError(unknown_column(role, name, [*names, *frame.index_levels]))
                if role != "stratify":
                    taken.add(name)
        numeric = ["sample_weight"] + ["y"] * (required.target == "numbers")
        self.numeric_roles = [role for role in numeric if role in self.roles]
        self.free = [name for name in frame.data_names if name not in taken]
        self._named = {
            column: self._find(column, known) for each in required.columns for column in each or ()
        }
        self._has_default = any(each is None for each in required.columns)
        used = self._used_by(required.columns)
        self.read = [name for name in names if name in used]
        self.imputed = used - self._used_by(required.complete) if required.imputes else set()
        by_default = self.free if self._has_default or required.refits else ()
        self.unnamed = {name: _unnamed(name) for name in by_default if is_unnamed(name)}

    def _used_by(self, models: Sequence[Sequence[Column] | None]) -> set[Any]:
        named = {self._named[column] for columns in models for column in columns or ()}
        return named.union(self.free) if any(columns is None for columns in models) else named

    def columns_of(self, role: str) -> list[Any]:
        """The columns that were named for a role."""
        named = self.roles.get(role, [])
        return named if isinstance(named, list) else [named]

    def check_names(self) -> None:
        """Raise if a default feature has no name."""
        if self.unnamed:
            raise next(iter(self.unnamed.values()))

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
        seen, targets = self.free if self._needs.refits else None, self.columns_of("y")
        if not self._needs.columns:
            return Schema(list(map(str, self.free)), (), {}, seen, targets=targets)
        names: list[str] = []
        for name in self.read:
            if name in levels:
                head, missing = f"{name}=", f"{name} is missing"
                names += [missing if level is None else f"{head}{level}" for level in levels[name]]
            else:
                names.append(str(name))
        schema = Schema(names, self.read, levels, seen, self._named, targets=targets)
        if self._has_default and len(self.free) < len(self.read):
            spans = dict(schema.spans())
            return schema._replace(default=tuple(at for name in self.free for at in spans[name]))
        return schema


def is_unnamed(name: Any) -> bool:
    return isinstance(name, str) and _BLANK.fullmatch(name) is not None


def _unnamed(name: str) -> ColumnError:
    problem = f"Column {name!r} has no name of its own, so it probably numbers the rows"
    return ColumnError(problem, "unnamed")
