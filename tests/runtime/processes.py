"""Run code in a fresh interpreter."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SMALL_JOB = """
import numpy as np, fastcv
X = np.arange(24.0).reshape(12, 2) ** [1, 2]
print(fastcv.cross_validate(X, np.arange(12) % 5, n_splits=3).score)
"""


def python(code, cwd=ROOT, env=None):
    environment = {**os.environ, **(env or {})}
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd, env=environment)


def output_of(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0
    return output
