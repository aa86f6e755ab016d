"""Pick the fastest exact engine for a model and a set of splits."""

from fastcv.engines.base import Engine, Job
from fastcv.engines.blocks import BlockEngine
from fastcv.engines.dual import DualEngine
from fastcv.engines.leverages import LeverageEngine
from fastcv.engines.newton import NewtonEngine
from fastcv.engines.newton_rows import NewtonRowEngine
from fastcv.engines.refit import RefitEngine
from fastcv.engines.subsets import SubsetEngine
from fastcv.engines.summaries import SummaryEngine
from fastcv.engines.wide_pls import WidePLSEngine
from fastcv.models.base import LinearModel

# The first that supports a request takes it.
ENGINES: tuple[type[Engine], ...] = (
    NewtonRowEngine,
    NewtonEngine,
    DualEngine,
    WidePLSEngine,
    LeverageEngine,
    BlockEngine,
    SubsetEngine,
    SummaryEngine,
    RefitEngine,
)


def pick_engine(model: LinearModel | None, n_columns: int, job: Job) -> type[Engine]:
    """``model`` is None for an estimator with no closed form."""
    for engine in ENGINES:
        if engine.supports(model, n_columns, job):
            break
    return engine
