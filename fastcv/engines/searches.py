"""scikit-learn's searches as a nested choice. It takes no request yet."""

from typing import Any

from fastcv.engines.base import Engine, Job


class SearchEngine(Engine):
    __slots__ = ()

    @staticmethod
    def takes(estimator: Any, job: Job) -> bool:
        return False
