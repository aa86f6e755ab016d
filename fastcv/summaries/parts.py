"""Summaries of cells from those of their parts, with no pass over the rows."""

import numpy as np

from fastcv.runtime.compile import Ints
from fastcv.summaries.merge import add_into
from fastcv.summaries.summary import Summaries


def merge_parts(parts: Summaries, cell_of_part: Ints, n_cells: int) -> Summaries:
    """Cell -1 is the last."""
    stored = parts.stored
    cells = Summaries(np.zeros((n_cells, *stored.shape[1:])), parts.origin, parts.factored)
    if parts.factored:
        for part, cell in enumerate((cell_of_part % n_cells).tolist()):
            add_into(cells[cell : cell + 1], parts[part : part + 1])
    else:
        members, sums = np.eye(n_cells)[:, cell_of_part], cells.stored.reshape(n_cells, -1)
        with np.errstate(all="ignore"):  # Bad values are refused once they show in the total.
            np.matmul(members, stored.reshape(len(stored), -1), out=sums)
    return Summaries(cells.stored, parts.origin, parts.factored, parts.whole)
