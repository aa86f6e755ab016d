"""The ridge family on sparse rows. It takes no request yet."""

from fastcv.engines.base import ClosedFormEngine, Job
from fastcv.models.base import LinearModel


class SparseEngine(ClosedFormEngine):
    __slots__ = ()

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        return False
