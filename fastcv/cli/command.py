"""The options of the ``fastcv`` command, and what it prints."""

import json
import warnings
from pathlib import Path
from typing import Annotated, Any

import duckdb
import typer
from typer import Argument, Option

import fastcv
from fastcv.cli.columns import choose_columns
from fastcv.cli.file import DataFile
from fastcv.cli.messages import explain
from fastcv.cli.rows import as_stream
from fastcv.errors import InputError
from fastcv.runtime.extras import require

MODELS = {
    "ols": "OLS",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elastic-net": "ElasticNet",
    "pls": "PLS",
    "ridge-classifier": "RidgeClassifier",
    "lda": "LDA",
}
MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"]

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text)


def _columns(text: str) -> Any:
    return Option(metavar="A,B,...", help=text)


@app.command(no_args_is_help=True)
def run(
    file: Annotated[Path, Argument(help="A CSV file with a header, or a Parquet file.")],
    target: Annotated[str, _column("The column to predict.")],
    features: Annotated[list[str] | None, _columns("Predict from these alone.")] = None,
    drop: Annotated[list[str] | None, _columns("Do not predict from these.")] = None,
    categorical: Annotated[list[str] | None, _columns("Take these as labels.")] = None,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Leave out rows that lack a value in a column in use.")
    ] = False,
    model: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(MODELS)}.")] = "ols",
    alpha: Annotated[
        str | None,
        Option(metavar="X,Y,...", help="The penalty. Several, or none, nest the choice."),
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME", help="kfold, holdout, stratified, repeated, loo, nested or timeseries."
        ),
    ] = "kfold",
    n_splits: Annotated[int | None, Option(help="The number of folds.")] = None,
    groups: Annotated[str | None, _column("Keep rows with the same value together.")] = None,
    times: Annotated[str | None, _column("Order the rows, for --method timeseries.")] = None,
    seed: Annotated[int, Option(min=0, help="The seed of the folds.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the report.")] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the fold scores.")] = None,
    skip_rows: Annotated[int, Option(min=0, help="The lines above the header.")] = 0,
    decimal: Annotated[str, Option(metavar="MARK", help="The decimal mark: . or ,")] = ".",
    encoding: Annotated[str, Option(metavar="NAME", help="utf-8, utf-16 or latin-1.")] = "utf-8",
    missing: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help=f"What marks a missing cell, in place of {' '.join(MISSING)}"),
    ] = None,
) -> None:
    """Estimate how well a linear model predicts one column of FILE from the others."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(str(message))
            if plot is not None:
                require("matplotlib", "plot", "--plot")
            data = DataFile(file, skip_rows, decimal, encoding, missing or MISSING)
            roles = {"--target": target, "--groups": groups, "--times": times}
            columns = choose_columns(data, roles, features, drop, categorical)
            has_role = any(name in roles.values() for name in columns.features)
            chosen = _model(model, alpha, columns.features if has_role else None)
            stream, n_dropped = as_stream(data, columns, chosen.is_classifier, drop_missing)
            if n_dropped:
                _say(f"Left out {n_dropped:,} row{'s' * (n_dropped > 1)} with missing values.")
            result = fastcv.cross_validate(
                stream,
                target,
                chosen,
                method=method,
                n_splits=n_splits,
                groups=groups,
                times=times,
                random_state=seed,
                return_predictions=plot is not None and method == "loo",
            )
            if plot is not None:
                result.plot().figure.savefig(plot, bbox_inches="tight")
    except (ValueError, TypeError, OSError, MemoryError, ImportError, duckdb.Error) as error:
        _say(explain(error))
        raise typer.Exit(1) from None
    typer.echo(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def _model(name: str, alpha: str | None, columns: list[str] | None) -> Any:
    if name not in MODELS:
        raise InputError(f"--model {name!r} is unknown. Use one of: {', '.join(MODELS)}.")
    kind = getattr(fastcv, MODELS[name])
    if alpha is None:
        return kind(columns=columns)
    if kind.path_setting != "alpha":
        raise InputError(f"--model {name} has no penalty. Leave --alpha out, or use --model ridge.")
    try:
        values = [float(each) for each in alpha.split(",")]
    except ValueError:
        raise InputError(f"--alpha {alpha!r} must be numbers, as in 0.5 or 0.1,1,10.") from None
    return kind(alpha=values if len(values) > 1 else values[0], columns=columns)


def _say(message: str) -> None:
    """One line on standard error. Text from the file must not drive the terminal."""
    line = "".join(each if each.isprintable() else repr(each)[1:-1] for each in message)
    typer.echo(f"fastcv: {line}", err=True)
