"""Small data, and Python in a process of its own, for the package's tests."""

import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
from program import trees_of

SMALL = {"rounds": 4, "max_depth": 3, "device": "cpu", "threads": 1}
NAMES = ["a", "b", "c", "d"]


def matrix(rows=600, seed=0):
    """Every feature matters, and the second has missing values."""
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
    """Returns what it printed. It must succeed, and keep standard error empty."""
    with start_python(script, *arguments) as process:
        try:
            output, errors = process.communicate(timeout=300)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, "")
    return output
