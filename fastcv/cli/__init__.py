"""The command line: cross-validate a model on a CSV or Parquet file."""

import gc
import os

from fastcv.runtime.extras import require


def main() -> None:
    """Run the ``fastcv`` command, or say which extra it lacks."""
    # Arrow's own allocator spends a tenth of a long file's time on clearing fresh pages.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        for module in ("typer", "pyarrow"):
            require(module, "cli", "The command line")
    except ImportError as error:
        raise SystemExit(f"fastcv: {error}") from None
    from fastcv.cli.command import app

    gc.freeze()  # Collecting among all that was imported would add a tenth of a second to the exit.
    app(prog_name="fastcv")
