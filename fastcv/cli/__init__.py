"""The command line: cross-validate a model on a CSV or Parquet file."""

import gc

from fastcv.runtime.extras import require


def main() -> None:
    """Run the ``fastcv`` command, or say which extra it lacks."""
    try:
        for module in ("typer", "pyarrow"):
            require(module, "cli", "The command line")
    except ImportError as error:
        raise SystemExit(f"fastcv: {error}") from None
    from fastcv.cli.command import app

    gc.freeze()  # Collecting among all that was imported would add a tenth of a second to the exit.
    app(prog_name="fastcv")
