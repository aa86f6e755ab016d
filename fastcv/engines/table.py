"""Pick the fastest exact engine for a model and a set of splits."""

from fastcv.engines.base import Engine, Job
from fastcv.engines.levels.engine import LevelEngine
from fastcv.engines.newton.engine import NewtonEngine
from fastcv.engines.newton.rotated import RotatedEngine
from fastcv.engines.newton.rows import NewtonRowEngine
from fastcv.engines.newton.without_hessians import DenseNewtonEngine
from fastcv.engines.sparse.newton import SparseNewtonEngine
from fastcv.engines.sparse.ridge import SparseEngine
from fastcv.engines.tall.blocks import BlockEngine
from fastcv.engines.tall.leverages import LeverageEngine
from fastcv.engines.tall.subsets import SubsetEngine
from fastcv.engines.tall.summaries import SummaryEngine
from fastcv.engines.wide.components import WideComponentEngine
from fastcv.engines.wide.dual import DualEngine
from fastcv.engines.wide.lasso import WideLassoEngine
from fastcv.models.base import LinearModel

# The first that supports a request takes it.
ENGINES: tuple[type[Engine], ...] = (
    SparseEngine,
    LevelEngine,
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
