"""Pick the engine for an outside estimator that no model of ours stands in for."""

from typing import Any

from fastcv.engines.base import Engine, Job
from fastcv.engines.outside.pipelines import PipelineEngine
from fastcv.engines.outside.refit import RefitEngine
from fastcv.engines.outside.searches import SearchEngine, SearchStepsEngine
from fastcv.engines.outside.shared_steps import SharedStepsEngine

ESTIMATOR_ENGINES: tuple[type[Engine], ...] = (
    SearchEngine,
    SearchStepsEngine,
    PipelineEngine,
    SharedStepsEngine,
    RefitEngine,
)


def pick_estimator_engine(
    estimator: Any, job: Job, failed: type[Engine] | None = None
) -> type[Engine]:
    """The first that takes it. If one of them has ``failed`` to, the first after that."""
    first = 1 + ESTIMATOR_ENGINES.index(failed) if failed in ESTIMATOR_ENGINES else 0
    return next(engine for engine in ESTIMATOR_ENGINES[first:] if engine.takes(estimator, job))
