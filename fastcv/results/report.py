"""Lay out reports as text and as HTML."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

_MAX_ROWS = 20
_WIDTH = 100


class Report(NamedTuple):
    """A headline, labelled facts, a table whose first row is its header, and notes."""

    title: str
    facts: Sequence[tuple[str, str]] = ()
    table: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        lines = [self.title]
        indent = max((len(name) for name, _ in self.facts), default=0)
        lines += [f"  {name:<{indent}}  {value}" for name, value in self.facts]
        if self.table:
            widths = [max(map(len, column)) for column in zip(*self.table, strict=True)]
            lines.append("")
            for first, *rest in self.table:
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
        if self.table:
            body = "".join(row(cells, "td") for cells in self.table[1:])
            parts.append(
                f"<table><thead>{row(self.table[0], 'th')}</thead><tbody>{body}</tbody></table>"
            )
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        # The classes stop notebooks from reading dollar signs in names as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Reported:
    """Prints as its report, in a terminal and in a notebook."""

    def _report(self) -> Report:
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
