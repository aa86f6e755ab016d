"""List all of a frame's bad columns at once. Only a frame that has one pays for the search."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.checks import BadCells, find_bad_cells
from fastcv.data.column_error import ColumnError
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.frames.columns import count_missing
from fastcv.data.frames.frame import Frame
from fastcv.data.frames.levels import Census, TextColumn
from fastcv.data.frames.naming import Naming
from fastcv.data.table import Table

Finding = ColumnError | Census | BadCells | None


class Audit(NamedTuple):
    """What some rows show of each column in use. Audits of consecutive chunks merge."""

    n_rows: int
    findings: dict[Any, Finding]

    @classmethod
    def of(
        cls,
        X: Any,
        roles: Roles,
        required: DataRequirements,
        text: Collection[Any] | None = None,
        offset: int = 0,
    ) -> "Audit":
        """``text``, if known, says which columns are labels."""
        frame = Frame(X)
        naming = Naming(frame, roles, required)
        findings = {
            name: _examine(frame, name, text, offset, name in naming.imputed)
            for name in naming.read
        }
        for role in naming.roles:
            for name in naming.columns_of(role):
                if role in naming.numeric_roles:
                    findings.setdefault(name, _examine(frame, name, (), offset))
                elif role != "y" or required.target == "classes":
                    findings.setdefault(name, count_missing(frame.column(name), name, offset))
        return cls(frame.n_rows, findings | naming.unnamed)

    @property
    def text(self) -> list[Any]:
        """The columns that hold labels."""
        return [name for name, found in self.findings.items() if isinstance(found, Census)]

    def merge(self, later: "Audit") -> "Audit":
        names = self.findings | later.findings
        findings = {
            name: _merge(self.findings.get(name), later.findings.get(name)) for name in names
        }
        return Audit(self.n_rows + later.n_rows, findings)

    def refuse_if_several(self) -> None:
        """Raise one error for all the bad columns, unless there is only the one already found."""
        problems = []
        for name, found in self.findings.items():
            if isinstance(found, BadCells):
                problems.append((found.describe(f"Column {name!r}"), found.cause))
            elif isinstance(found, ColumnError):
                problems += found.problems
            elif found is not None:
                try:
                    found.levels(self.n_rows)
                except ColumnError as error:
                    problems += error.problems
        if len(problems) > 1:
            raise ColumnError.of(problems) from None


def _examine(
    frame: Frame, name: Any, text: Collection[Any] | None, offset: int, imputes: bool = False
) -> Finding:
    try:
        column = frame.read_one(name, text, offset)
    except ColumnError as error:
        return error
    if isinstance(column, TextColumn):
        census = Census.of(column, offset)
        return census._replace(n_missing=0) if imputes else census
    if imputes:
        column = np.nan_to_num(column[:], posinf=np.inf, neginf=-np.inf)
    return find_bad_cells(Table([column], np.empty((frame.n_rows, 0)), offset=offset)).get(0)


def _merge(first: Any, later: Any) -> Finding:
    merged: Finding
    if first is None or later is None or isinstance(first, ColumnError):
        merged = later if first is None else first
    elif isinstance(later, ColumnError):
        merged = later
    else:
        try:
            merged = first.merge(later)
        except ColumnError as error:
            merged = error
    return merged
