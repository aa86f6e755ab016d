"""Rounds as plain values, which is how `Folds` are pickled."""

from typing import Any

import numpy as np

from fastcv.folds.cells import Cells, RunCells
from fastcv.folds.rounds import CellRound, PairRound, Round, RowRound
from fastcv.folds.shuffle import DrawnCells


def round_to_state(splits: Round) -> dict[str, Any]:
    if isinstance(splits, PairRound):
        return {"train": splits.train, "test": splits.test}
    if isinstance(splits, RowRound):
        return {"n_rows": splits.n_cells}
    cells: Any = splits.cells
    if isinstance(cells, RunCells):
        cells = {"bounds": cells._bounds, "labels": cells._labels}
    elif isinstance(cells, DrawnCells):  # A seed always gives the same cells.
        cells = {"sizes": cells.sizes, "seed": cells._seed}
    which = {"tested": splits.tested_cells} if splits.is_partition else {"ranges": splits.ranges}
    return {"cells": cells, "n_cells": splits.n_cells, **which}


def round_from_state(state: dict[str, Any]) -> Round:
    if "cells" not in state:
        return PairRound(**state) if "train" in state else RowRound(**state)
    given = state["cells"]
    cells: Cells = given
    if not isinstance(given, np.ndarray):
        cells = RunCells(**given) if "bounds" in given else DrawnCells(**given)
    if "tested" in state:
        return CellRound.partition(cells, state["n_cells"], state["tested"])
    return CellRound(cells, state["n_cells"], state["ranges"])
