"""One small table, as a frame and as text, and the scores that refits give it."""

import pandas as pd

import fastcv
from tests import reference
from tests.data.cases import COLUMNS, DUMMIES, Y

FRAME = pd.DataFrame(COLUMNS)[["a", "b", "c", "colour", "y"]]
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";")
EXPECTED = reference.fold_scores(DUMMIES, Y, fastcv.make_folds(len(Y)))


def with_lines(changes):
    return "\n".join(changes.get(number, line) for number, line in enumerate(LINES))
