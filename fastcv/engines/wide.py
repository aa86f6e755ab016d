"""What engines for more columns than rows share. They hold the rows, and no square of columns."""

from typing import Any

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.data.table import Table
from fastcv.design.origin import read_shifted
from fastcv.engines.kernel_rows import read_columns
from fastcv.engines.study import Study
from fastcv.engines.summaries import refuse_weightless_rows
from fastcv.folds import Round
from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring.tally import Tally
from fastcv.stability.extreme_rows import refuse_swamping_rows


class Wide:
    """A path on a study's rows, all of whose features it uses."""

    def __init__(self, study: Study, model: Any) -> None:
        self.study, self.model = study, model
        source = study.source
        self.table = source if type(source) is Table else source.gather(np.arange(source.n_rows))
        weights = self.table.read_weights(0, self.table.n_rows, study.origin.weight_unit)
        self.weights = weights if len(weights) else np.ones(self.table.n_rows)
        self.counts = self.weights > 0
        self._may_be_swamped = True

    def score_round(self, splits: Round) -> Tally:
        raise NotImplementedError

    def fit(self, model: Any) -> tuple[Floats, int]:
        """The coefficients on all rows, for some of this path's values, and the rank or -1."""
        raise NotImplementedError

    def spreads(self) -> Floats:
        """Each column's sum of squares about its mean, for a grid."""
        table, weights = self.table, self.weights
        refuse_bad_values(table, self.study.name_of)
        parts = read_columns(table, (0, table.n_features), self.study.origin.feature_shift)
        centred = (values - weights @ values / weights.sum() for _, values in parts)
        spreads = np.concatenate([weights @ values**2 for values in centred])
        return np.where(spreads > 0, weights.sum(), 0.0) if self.model.standardize else spreads

    def _with_weight(self, rows: Ints) -> Ints:
        rows = rows[self.counts[rows]]
        refuse_weightless_rows(len(rows))
        return rows

    def _refuse_swamping_rows(self) -> None:
        if self._may_be_swamped:
            self._may_be_swamped, origin = False, self.study.origin
            rows = read_shifted(self.table, origin.shift)[:, : origin.n_terms + origin.n_targets]
            squares, study = self.weights @ rows**2, self.study
            study.far_rows = refuse_swamping_rows(self.table, origin, squares, study.name_of)
