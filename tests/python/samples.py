"""Helpers for the package's tests: small data sets, and running Python in a child process."""

import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
from program import trees_of

SMALL = {"rounds": 4, "max_depth": 3, "device": "cpu", "threads": 1}
NAMES = ["a", "b", "c", "d"]


def matrix(rows=600, seed=0):
    """Returns (x, y), where y depends on all four features and the second has missing values."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4)).astype(np.float32)
    y = x @ np.float32([1, -2, 3, 2])
    x[random.random(rows) < 0.1, 1] = np.nan
    return x, y


def frame(rows=600, seed=0):
    x, y = matrix(rows, seed)
    return pd.DataFrame(x, columns=NAMES).assign(y=y)


def trees(booster):
    return trees_of(booster.save_raw())


def start_python(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run_python(script, *arguments):
    """Runs `script` and returns its output. It must succeed and print nothing to standard error."""
    with start_python(script, *arguments) as process:
        try:
            output, errors = process.communicate(timeout=300)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, "")
    return output
