"""The forms that a prediction can take, and how a linear model's outputs become each of them.

=============  ==================================================================================
`VALUE`        what ``predict`` gives: numbers, or a classifier's labels
`CLASS`        the place of the predicted label among the sorted classes
`PROBABILITY`  a column per class
`DECISION`     a classifier's raw outputs: a column per class, or one for the second of two
`SCORE`        laid out like `DECISION`, and fit to rank rows: probabilities among many classes
=============  ==================================================================================
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.runtime.compile import Floats, Ints

VALUE, CLASS, PROBABILITY, DECISION, SCORE = "value", "class", "probability", "decision", "score"
METHODS = {VALUE: "predict", PROBABILITY: "predict_proba", DECISION: "decision_function"}

# What a model's outputs are. Log odds are log probabilities, up to a term common to a row.
# Numbers are measured from the origin's y, but their logs are not.
IDENTITY, LOG, LOG_ODDS = "identity", "log", "log odds"


def largest_output(outputs: Floats) -> Ints:
    """The class with the largest output, along the last axis. Two classes have one output."""
    return (outputs[..., 0] > 0).astype(np.int8) if outputs.shape[-1] == 1 else outputs.argmax(-1)


def respond(form: str, outputs: Floats, link: str, classes: NDArray[Any] | None) -> NDArray[Any]:
    """Predictions in one of the forms, from outputs whose last axis has the targets."""
    if link == LOG:
        with np.errstate(over="ignore"):  # As for rows that are not tested.
            return np.exp(outputs)
    if classes is None:
        return outputs
    if form in (VALUE, CLASS):
        codes = largest_output(outputs)
        return codes if form == CLASS else classes[codes]
    if form == PROBABILITY or (form == SCORE and link == LOG_ODDS and len(classes) > 2):
        return _probabilities(outputs)
    return outputs


def _probabilities(outputs: Floats) -> Floats:
    """NumPy is slow along a short last axis, so the work is done with the classes first."""
    by_class = np.moveaxis(outputs, -1, 0)
    odds = (
        np.concatenate([np.zeros_like(by_class), by_class])
        if len(by_class) == 1
        else by_class.copy()
    )
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return np.moveaxis(odds, 0, -1)
