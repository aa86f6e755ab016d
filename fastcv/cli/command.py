"""The options of the ``fastcv`` command, and what it does with them."""

import io
import json
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pyarrow
import typer
from typer import Argument, Option
from typer.core import TyperCommand

import fastcv
from fastcv.cli.columns import choose_columns, match_columns
from fastcv.cli.comparison import chosen_name, comparison_report
from fastcv.cli.files import check_outputs, open_files
from fastcv.cli.messages import explain
from fastcv.cli.models import MODELS, listed, make_models, with_columns
from fastcv.cli.output import write_held_out, write_new
from fastcv.cli.rows import Rows
from fastcv.cli.text_file import MISSING, TextFormat
from fastcv.errors import InputError, RefusalError
from fastcv.folds.folds import TIME_METHODS
from fastcv.folds.methods import METHODS
from fastcv.runtime.extras import require

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
Texts = list[str] | None

_column = partial(Option, metavar="COLUMN")
_columns = partial(Option, metavar="A,B,...")
_file = partial(Option, metavar="FILE")


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second value for an option that takes one, where Typer would keep the last."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{option.opts[0]} is given {count} times, but takes one value. Keep one.")
        return super().parse_args(ctx, args)


def _size(text: str) -> float | str:
    """A count, a share, or else a duration, which the library reads."""
    try:
        return int(text) if text.removeprefix("-").isdecimal() else float(text)
    except ValueError:
        return text


_sized = partial(Option, parser=_size, metavar="SIZE")


@app.command(cls=_Command, no_args_is_help=True)
def run(
    file: Annotated[
        Path, Argument(help="A CSV file with a header, a Parquet file, or a folder of the latter.")
    ],
    target: Annotated[str, _column(help="The column to predict.")],
    features: Annotated[Texts, _columns(help="Predict from these alone.")] = None,
    drop: Annotated[Texts, _columns(help="Do not predict from these.")] = None,
    categorical: Annotated[Texts, _columns(help="Take these as labels.")] = None,
    numeric: Annotated[Texts, _columns(help="Take these as numbers, though like ids.")] = None,
    weights: Annotated[str | None, _column(help="Weight the fits and the scores.")] = None,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Leave out rows that lack a value in a column in use.")
    ] = False,
    impute: Annotated[
        str | None,
        Option(metavar="HOW", help="Fill in missing features by a training set's mean or median."),
    ] = None,
    model: Annotated[
        Texts, _columns(help=f"Any of {', '.join(MODELS)}; several are compared.  [default: ols]")
    ] = None,
    alpha: Annotated[
        Texts, Option(metavar="X,Y,...", help="The penalty. Several, or none, nest the choice.")
    ] = None,
    n_components: Annotated[
        Texts, Option(metavar="M,N,...", help="The components of pls or pcr, or candidates.")
    ] = None,
    n_features: Annotated[
        Texts, Option(metavar="M,N,...", help="How many columns stepwise picks, or candidates.")
    ] = None,
    degree: Annotated[
        Texts, Option(metavar="M,N,...", help="Add products of the numeric columns up to this.")
    ] = None,
    standardize: Annotated[
        bool, Option("--standardize", help="Scale the columns within each training set.")
    ] = False,
    metric: Annotated[
        Texts, _columns(help="Such as rmse, mae, r2 or roc_auc. The first decides any choice.")
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")] = "kfold",
    n_splits: Annotated[int | None, Option(help="The number of folds.")] = None,
    n_repeats: Annotated[int | None, Option(help="How often to shuffle and split.")] = None,
    test_size: Annotated[
        Any, _sized(help="A count or a share; for timeseries, also a duration such as 30d.")
    ] = None,
    gap: Annotated[
        Any, _sized(help="The times, or the duration, left out beside each test set.")
    ] = None,
    max_train_size: Annotated[
        Any, _sized(help="The most times, or the longest duration, that timeseries trains on.")
    ] = None,
    groups: Annotated[str | None, _column(help="Keep rows with the same value together.")] = None,
    times: Annotated[str | None, _column(help="Order the rows, for timeseries or blocked.")] = None,
    date_format: Annotated[
        str | None, Option(metavar="FORMAT", help="How --times is written, as in %d/%m/%Y.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The seed of the folds.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the report.")] = False,
    plot: Annotated[Path | None, _file(help="Draw the fold scores.")] = None,
    predictions: Annotated[Path | None, _file(help="Write the held-out predictions.")] = None,
    predict: Annotated[Path | None, _file(help="Predict this file's rows, into --output.")] = None,
    output: Annotated[Path | None, _file(help="Where --predict writes.")] = None,
    skip_rows: Annotated[int, Option(min=0, help="The lines above the header.")] = 0,
    decimal: Annotated[str, Option(metavar="MARK", help="The decimal mark: . or ,")] = ".",
    encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8",
    missing: Annotated[
        Texts,
        Option(metavar="TEXT", help=f"What marks a missing cell, in place of {' '.join(MISSING)}"),
    ] = None,
) -> None:
    """Estimate how well a linear model predicts one column of FILE from the others."""
    with _errors_on_one_line():
        if (predict is None) != (output is None):
            raise InputError("--predict and --output go together: --predict NEW --output FILE.")
        if plot is not None:
            require("matplotlib", "plot", "--plot")
        inputs = [file] if predict is None else [file, predict]
        check_outputs({"--plot": plot, "--predictions": predictions, "--output": output}, inputs)
        names = listed(model) or ["ols"]
        paths = {"alpha": alpha, "n_components": n_components, "n_features": n_features}
        models = make_models(names, standardize, impute, degree, **paths)
        files = open_files(inputs, TextFormat(skip_rows, decimal, encoding, missing or MISSING))
        if method in TIME_METHODS and times is None:
            times = files[0].time_index  # The rows need not be stored in its order.

        columns, roles = choose_columns(
            files[0],
            {"--target": target, "--groups": groups, "--times": times, "--weights": weights},
            {"--features": features, "--drop": drop, "--categorical": categorical,
             "--numeric": numeric},
            classifies=models[names[0]].is_classifier,
            imputes=impute is not None,
            date_format=date_format,
        )  # fmt: skip
        rows = Rows(files[0], columns, drop_missing)
        _say_dropped(rows, "Left out")
        if predict is not None:
            with _errors_on_one_line(f"Predicting {str(predict)!r}: "):
                new_columns = match_columns(files[1], columns, rows.schema, rows.labels)
                new_rows = Rows(files[1], new_columns, drop_missing, fitted=rows)
        used = [column.name for column in columns if column.is_feature and column.is_used]
        if not set(used).isdisjoint(roles.values()):
            models = with_columns(models, used)

        cross_validate = partial(
            fastcv.cross_validate,
            rows.data(),
            roles["--target"],
            method=method,
            n_splits=n_splits,
            n_repeats=n_repeats,
            test_size=test_size,
            gap=gap,
            max_train_size=max_train_size,
            groups=roles.get("--groups"),
            times=roles.get("--times"),
            sample_weight=roles.get("--weights"),
            metric=listed(metric) or None,
            random_state=seed,
        )
        result = cross_validate(
            models if len(models) > 1 else models[names[0]],
            return_predictions=predictions is not None or (plot is not None and method == "loo"),
        )
        alone = {}
        if len(models) > 1:
            outer = "kfold" if method == "nested" else method  # "nested" refuses a plain model.
            alone = {name: cross_validate(each, method=outer) for name, each in models.items()}

        if plot is not None:
            axes = result.plot_predictions() if result.fold_scores is None else result.plot()
            axes.figure.savefig(plot, bbox_inches="tight")
        if predictions is not None:
            write_held_out(predictions, result, rows)
        if output is not None:
            with _errors_on_one_line(f"Predicting {str(predict)!r}: "):
                write_new(output, result, new_rows)
            _say_dropped(new_rows, "Predicted nothing for")
    _print(result, alone, as_json, len(rows.dropped.rows))


def _print(result: Any, alone: dict[str, Any], as_json: bool, n_dropped: int) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe may lack the names' letters.
    if as_json:
        values = _as_dict(result, n_dropped)
        if alone:
            values["models"] = {name: _as_dict(each, n_dropped) for name, each in alone.items()}
            values["chosen"] = chosen_name(result, alone)
        typer.echo(json.dumps(values, allow_nan=False))
    else:
        typer.echo(f"{result}\n\n{comparison_report(result, alone)}" if alone else result)


def _as_dict(result: Any, n_dropped: int) -> dict[str, Any]:
    """Scores per row are left out, as for a stream, so that a file's size makes no difference."""
    values: dict[str, Any] = result.to_dict()
    values["folds"]["n_dropped"] = n_dropped  # The library never saw them.
    if result.predictions is None and result.folds.leave_one_out and not result.folds.grouped:
        for figures in (values, *values["metrics"].values()):
            figures["fold_scores"] = None
    return values


@contextmanager
def _errors_on_one_line(prefix: str = "") -> Iterator[None]:
    """Turn warnings into notes, and what the user can mend into a message and exit status 1."""
    mendable = (RefusalError, ValueError, OSError, MemoryError, ImportError, pyarrow.ArrowException)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(str(message))
            yield
    except mendable as error:
        _say(prefix + explain(error))
        raise typer.Exit(1) from None


def _say_dropped(rows: Rows, what: str) -> None:
    if count := len(rows.dropped.rows):
        where = rows.dropped.emptiest(3)
        _say(f"{what} {count:,} row{'s' * (count > 1)} with missing values, in {where}.")


def _say(message: str) -> None:
    """One line on standard error. Text from the file must not drive the terminal."""
    line = "".join(each if each.isprintable() else repr(each)[1:-1] for each in message)
    typer.echo(f"fastcv: {line}", err=True)
