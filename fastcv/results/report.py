"""Lay out reports as text and as HTML, and values as JSON."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcv.results.families import label

_MAX_ROWS = 20
_WIDTH = 100


class Report(NamedTuple):
    """A headline, labelled facts, tables whose first rows are their headers, and notes."""

    title: str
    facts: Sequence[tuple[str, str]] = ()
    tables: Sequence[Sequence[Sequence[str]]] = ()
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        lines = [self.title]
        indent = max((len(name) for name, _ in self.facts), default=0)
        lines += [f"  {name:<{indent}}  {value}" for name, value in self.facts]
        for table in filter(None, self.tables):
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            lines.append("")
            for first, *rest in table:
                cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
                lines.append("  ".join(["", first.ljust(widths[0]), *cells]).rstrip())
        if self.notes:
            lines += ["", *(textwrap.fill(note, _WIDTH) for note in self.notes)]
        # Names come from users' files, and must not drive their terminal.
        return "".join(
            c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in "\n".join(lines)
        )

    def as_html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            first, *rest = map(html.escape, cells)
            others = "".join(f"<{tag}>{cell}</{tag}>" for cell in rest)
            return f'<tr><{tag} style="text-align: left">{first}</{tag}>{others}</tr>'

        facts = "".join(f"<br>{name}: {html.escape(value)}" for name, value in self.facts)
        parts = [f"<p><b>{html.escape(self.title)}</b>{facts}</p>"]
        for table in filter(None, self.tables):
            body = "".join(row(cells, "td") for cells in table[1:])
            parts.append(
                f"<table><thead>{row(table[0], 'th')}</thead><tbody>{body}</tbody></table>"
            )
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        # The classes stop notebooks from reading dollar signs in names as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Reported:
    """Prints as its report, in a terminal and in a notebook."""

    def _report(self) -> Report:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._report().as_text()

    def _repr_html_(self) -> str:
        return self._report().as_html()


def number(value: float, digits: int = 6) -> str:
    return "n/a" if math.isnan(value) else f"{value:.{digits}g}"


def around(rows: list[list[str]], centre: int) -> list[list[str]]:
    """At most a screenful of rows, among them ``centre``, with a line for each run left out."""
    first = max(0, min(centre - _MAX_ROWS // 2, len(rows) - _MAX_ROWS))
    before, after = (
        [[f"... {count:,} more", *[""] * (len(rows[0]) - 1)]] if count > 0 else []
        for count in (first, len(rows) - first - _MAX_ROWS)
    )
    return before + rows[first : first + _MAX_ROWS] + after


def plain(value: Any) -> Any:
    """``value`` in the types of JSON."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "iub" or (value.dtype.kind == "f" and np.isfinite(value).all()):
            return value.tolist()
        value = value.astype(str).tolist() if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, dict):
        return {
            name: plain(each._asdict()) if hasattr(each, "_asdict") else plain(each)
            for name, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Reported):
        return value.to_dict()
    return label(value) if hasattr(value, "fit") else str(value)
