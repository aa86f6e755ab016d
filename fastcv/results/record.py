"""All that a result knows, and the plain state in which that is pickled."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fastcv.data.dropped import Dropped
from fastcv.data.schema import Schema
from fastcv.folds import Folds
from fastcv.results.fits import Fit, fit_from_state, fit_to_state
from fastcv.results.intervals import Calibration
from fastcv.runtime.compile import Floats
from fastcv.scoring.scores import Scores


class Record:
    """Its state has no rows of X, so it is cheap to store. What was not asked for stays None."""

    train_scores: list[Scores] | None = None
    fold_fits: list[Any] | None = None
    """In order, they cover the splits. None stands for an estimator that was not kept."""
    estimator: Any = None
    predictions: NDArray[Any] | None = None
    probabilities: Floats | None = None
    truth: NDArray[Any] | None = None
    """y, laid out as the predictions are."""
    calibration: Calibration | None = None
    accuracies: tuple[float, float] | None = None
    """A classifier's own, and that of always predicting the largest class."""
    why_refitted: Any = ()
    """Pairs of an estimator's name and a reason."""
    dropped: Dropped | None = None
    """The rows that ``drop_missing`` left out. All else here is of the kept rows alone."""
    is_stable = False
    late_rank: Callable[[], int] | int | None = None
    """Where a penalty hid ``rank``: a function that counts it from a copy of X, then its value."""

    def __init__(
        self,
        folds: Folds,
        scores: list[Scores],
        model: Any,
        fit: Fit | None,
        schema: Schema | None,
        n_features: int,
        classes: NDArray[Any] | None,
        flat_targets: bool,
        rank: int,
    ) -> None:
        self.folds, self.scores, self.model, self.fit = folds, scores, model, fit
        self.schema, self.n_features = schema, n_features
        self.classes, self.flat_targets, self.rank = classes, flat_targets, rank
        self.engines: set[str] = set()

    def counted_rank(self) -> int:
        if callable(late := self.late_rank):
            late = self.late_rank = late()
        return self.rank if late is None else late

    def to_state(self) -> dict[str, Any]:
        self.counted_rank()
        return _converted(vars(self), _TO_STATE)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Record":
        record = cls.__new__(cls)
        vars(record).update(_converted(state, _FROM_STATE))
        return record


_TO_STATE = {
    "scores": Scores.to_state,
    "train_scores": Scores.to_state,
    "fit": fit_to_state,
    "fold_fits": fit_to_state,
    "schema": Schema.to_state,
    "calibration": Calibration.to_state,
    "dropped": Dropped._asdict,
}
_FROM_STATE = {
    "scores": Scores.from_state,
    "train_scores": Scores.from_state,
    "fit": fit_from_state,
    "fold_fits": fit_from_state,
    "schema": Schema.from_state,
    "calibration": Calibration.from_state,
    "dropped": lambda state: Dropped(**state),
}


def _converted(values: dict[str, Any], converters: dict[str, Any]) -> dict[str, Any]:
    def convert(name: str, value: Any) -> Any:
        if value is None or name not in converters:
            return value
        if isinstance(value, list):
            return [convert(name, each) for each in value]
        return converters[name](value)

    return {name: convert(name, value) for name, value in values.items()}
