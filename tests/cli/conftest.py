import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from fastcv.cli.command import app


@pytest.fixture
def save(tmp_path):
    def save(content, name):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False) if name.endswith("csv") else content.to_parquet()
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def run(save):
    """Run the command on ``content``, or if that is None, on what is already under ``name``."""

    def run(content, *options, name="data.csv", target="y"):
        arguments = [save(content, name), "--target", target, *map(str, options)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def refusal(run):
    def refusal(content, *options, **settings):
        outcome = run(content, *options, **settings)
        assert (outcome.exit_code, outcome.stdout) == (1, "")
        (line,) = outcome.stderr.splitlines()
        return line

    return refusal


@pytest.fixture
def read(run):
    def read(content, *options, **settings):
        outcome = run(content, "--json", *options, **settings)
        assert outcome.exit_code == 0, outcome.stderr
        return json.loads(outcome.stdout, parse_constant=pytest.fail)

    return read
