"""Write predictions so that each stands in the place of its row in the input."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as pc
import pyarrow.csv

from fastcv.cli.cells import is_text
from fastcv.cli.parquet_file import SUFFIXES

_STARTS_A_FORMULA = r"^\s*[=+\-@]"


def write_predictions(path: Path, predictions: Any, is_kept: Any) -> None:
    """``predictions`` has a value for each kept row of the input, or a row of them per repeat."""
    places = pyarrow.array(np.cumsum(is_kept) - 1, mask=~is_kept)
    # Without the numbers, a row with no prediction would be a blank line, which readers skip.
    columns = {"row": pyarrow.array(np.arange(len(is_kept)))}
    for repeat, values in enumerate(np.atleast_2d(predictions), 1):
        name = "prediction" if repeat == 1 else f"prediction_{repeat}"
        columns[name] = pyarrow.array(values, from_pandas=True).take(places)  # NaN becomes null.
    if path.suffix.lower() in SUFFIXES:
        from pyarrow import parquet

        parquet.write_table(pyarrow.table(columns), path.absolute())
        return
    table = pyarrow.table({name: _inert(values) for name, values in columns.items()})
    with pyarrow.output_stream(path.absolute()) as stream:
        stream.write(f"{','.join(columns)}\n".encode())
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(include_header=False))


def _inert(values: Any) -> Any:
    """A spreadsheet would run a label such as =A1 as a formula, unless an apostrophe leads it."""
    if not is_text(values.type):
        return values
    return pc.replace_substring_regex(values, _STARTS_A_FORMULA, r"'\0")
