"""Optional dependencies, imported on first use."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """Import ``module``, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed. "
            f'In the fastcv source folder, run: pip install ".[{extra}]"'
        ) from error
