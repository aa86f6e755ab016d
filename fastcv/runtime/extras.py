"""Optional dependencies: imported on first use, and recognised without importing them."""

import importlib
from typing import Any


def sklearn_name(value: Any) -> str:
    """The name of a value's class if that is scikit-learn's own. A subclass may do anything."""
    kind = type(value)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else ""


def require(module: str, extra: str, purpose: str) -> Any:
    """Import ``module``, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed. "
            f'In the fastcv source folder, run: pip install ".[{extra}]"'
        ) from error
