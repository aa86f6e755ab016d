"""Quoted cells in delimited text, where Arrow's parser would misread them without a word."""

import pyarrow.compute as pc

from fastcv.cli.cells import text_array

_QUOTED = r'"(?:[^"]|"")*"'


def from_open_quote(text: str, delimiter: str) -> str:
    """What is left of whole lines from the first quoted cell that does not end, if there is one.

    Either the cell goes on in later lines, or it is a mistake, which Arrow would let swallow rows.
    """
    if '"' not in text:
        return ""
    ends = _cell_ends(delimiter)
    cell = rf' *(?:{_QUOTED} *|[^" {ends}][^{ends}]*)?'
    return _replaced(text, rf"\A(?:{cell}(?:[{ends}]|\z))*", "")


def unpadded(text: str, delimiter: str) -> str:
    """Without the spaces before quoted cells, after which Arrow would not see them as quoted."""
    if not ('"' in text and " " in text and ' "' in text):  # One letter is far quicker to find.
        return text
    return _replaced(text, rf"(\A|[{_cell_ends(delimiter)}]) *({_QUOTED})", r"\1\2")


def _cell_ends(delimiter: str) -> str:
    return rf"\x{ord(delimiter):02x}\n"


def _replaced(text: str, pattern: str, replacement: str) -> str:
    """Arrow's regular expressions take linear time, and let other threads run meanwhile."""
    return str(pc.replace_substring_regex(text_array([text]), pattern, replacement)[0].as_py())
