"""Pick the fastest exact engine for a model and a set of splits."""

from fastcv.engines.base import Engine, Job
from fastcv.engines.blocks import BlockEngine
from fastcv.engines.dense_newton import DenseNewtonEngine
from fastcv.engines.dual import DualEngine
from fastcv.engines.levels import LevelEngine
from fastcv.engines.leverages import LeverageEngine
from fastcv.engines.newton import NewtonEngine
from fastcv.engines.newton_rows import NewtonRowEngine
from fastcv.engines.rotated import RotatedEngine
from fastcv.engines.sparse import SparseEngine
from fastcv.engines.sparse_newton import SparseNewtonEngine
from fastcv.engines.subsets import SubsetEngine
from fastcv.engines.summaries import SummaryEngine
from fastcv.engines.wide_components import WideComponentEngine
from fastcv.engines.wide_lasso import WideLassoEngine
from fastcv.models.base import LinearModel

# The first that supports a request takes it.
ENGINES: tuple[type[Engine], ...] = (
    LevelEngine,
    SparseEngine,
    SparseNewtonEngine,
    WideLassoEngine,
    RotatedEngine,
    DenseNewtonEngine,
    NewtonRowEngine,
    NewtonEngine,
    DualEngine,
    WideComponentEngine,
    LeverageEngine,
    BlockEngine,
    SubsetEngine,
    SummaryEngine,
)


def pick_engine(
    model: LinearModel, n_columns: int, job: Job, after: type[Engine] | None = None
) -> type[Engine]:
    for engine in ENGINES if after is None else ENGINES[1 + ENGINES.index(after) :]:
        if engine.supports(model, n_columns, job):
            break
    return engine
