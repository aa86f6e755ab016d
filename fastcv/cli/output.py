"""Write predictions so that each stands in the place of its row in the input."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as pc
import pyarrow.csv

from fastcv.cli.cells import is_text
from fastcv.cli.parquet_file import SUFFIXES
from fastcv.cli.rows import Rows
from fastcv.models.responses import LOG_ODDS

_STARTS_A_FORMULA = r"^\s*[=+\-@]"


def write_held_out(path: Path, result: Any, rows: Rows) -> None:
    """Write what was predicted for each of the rows while it was held out, in each repeat."""
    columns: dict[str, Any] = {}
    for repeat, predictions in enumerate(np.atleast_2d(result.predictions)):
        probabilities = result.probabilities
        if probabilities is not None and probabilities.ndim == 3:
            probabilities = probabilities[repeat]
        suffix = f"_{repeat + 1}" if repeat else ""
        columns |= _columns(predictions, probabilities, result.classes, suffix)
    _write(path, columns, rows.is_kept())


def write_new(path: Path, result: Any, rows: Rows) -> None:
    """Write what the model that was fitted to all rows predicts for new ones."""
    data = rows.data()
    probabilities = result.predict_proba(data) if result.model.link == LOG_ODDS else None
    _write(path, _columns(result.predict(data), probabilities, result.classes), rows.is_kept())


def _columns(
    predictions: Any, probabilities: Any, classes: Any, suffix: str = ""
) -> dict[str, Any]:
    columns = {f"prediction{suffix}": predictions}
    if probabilities is not None:
        for label, values in zip(classes, probabilities.T, strict=True):
            columns[f"probability{suffix}={label}"] = values
    return columns


def _write(path: Path, columns: dict[str, Any], is_kept: Any) -> None:
    """``columns`` have a value for each kept row of the input."""
    places = pyarrow.array(np.cumsum(is_kept) - 1, mask=~is_kept)
    # Without the numbers, a row with no prediction would be a blank line, which readers skip.
    arrays = {"row": pyarrow.array(np.arange(len(is_kept)))}
    for name, values in columns.items():
        arrays[name] = pyarrow.array(values, from_pandas=True).take(places)  # NaN becomes null.
    if path.suffix.lower() in SUFFIXES:
        from pyarrow import parquet

        parquet.write_table(pyarrow.table(arrays), path.absolute())
    else:
        table = pyarrow.table({name: _inert(values) for name, values in arrays.items()})
        with pyarrow.output_stream(path.absolute()) as stream:
            pyarrow.csv.write_csv(table, stream)


def _inert(values: Any) -> Any:
    """A spreadsheet would run a label such as =A1 as a formula, unless an apostrophe leads it."""
    if not is_text(values.type):
        return values
    return pc.replace_substring_regex(values, _STARTS_A_FORMULA, r"'\0")
