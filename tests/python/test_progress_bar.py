"""The package's progress bar, in a terminal and in a notebook."""

import io
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from program import Program, show_on_terminal
from progress_bars import LINES, REPORTS, left_on_screen

import pageboost
from pageboost import _api, _progress

START = """
import numpy as np, pageboost, sys
sys.stdout = sys.stderr
X = np.random.default_rng(0).random((500, 4))
y, cpu = X[:, 0], {"device": "cpu"}
"""
TRAINING_BAR = b"\rtraining [#####---------------] 1/4"


def run_on_terminal(code, **environment):
    Path("script.py").write_text(START + code)
    python = Program(sys.executable, Path.cwd())
    python.environment |= {"PAGEBOOST_PROGRESS_DELAY": "0"} | environment
    return show_on_terminal(python, "script.py")


class NotebookOutput(io.StringIO):
    __module__ = "ipykernel.iostream"


def open_notebook(monkeypatch):
    monkeypatch.setattr(sys, "stdout", NotebookOutput())
    return sys.stdout


def test_the_bar_shows_each_steps_rate_and_time_left(monkeypatch):
    output, clock = open_notebook(monkeypatch), SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(_progress, "time", clock)
    bar = _progress.Bar()
    for (seconds, step, rows, fraction), _ in REPORTS:
        clock.monotonic = lambda seconds=seconds: seconds
        bar.show_packing(_api.PackProgress(step=step.encode(), rows=rows, fraction=fraction))
    assert [line.rstrip() for line in output.getvalue().split("\r")] == ["", *LINES]
    bar.show_packing(_api.PackProgress(step=b"binning", is_finished=1))
    assert left_on_screen(output.getvalue().encode()) == [""]


@pytest.mark.parametrize("code", ["Dataset(X, y)", "pack({'x': y, 'y': y}, 'x.pgb', label='y')"])
def test_packing_shows_a_bar_and_erases_it(code):
    shown = run_on_terminal(f"pageboost.{code}")
    assert re.match(rb"\r[a-z ]+ (\[[#-]{20}\] )?\d+ rows", shown)
    assert left_on_screen(shown) == [""]


# Waits out the interval between redraws in each round.
SLOW = """
import time
def slow(margins, labels):
    time.sleep(0.11)
    return margins - labels, 1
"""


def test_training_shows_its_rate_between_the_lines_of_verbose_eval():
    shown = run_on_terminal(
        SLOW + "pageboost.train(cpu, (X, y), 4, evals={'v': (X, y)}, obj=slow, verbose_eval=2)"
    )
    assert TRAINING_BAR in shown
    assert re.search(rb"\] 3/4  [\d.]+ rounds/s  \d+ s left  v-rmse 0\.\d+", shown)
    assert re.fullmatch(
        r"round 2  v-rmse 0\.\d+\nround 4  v-rmse 0\.\d+\n", "\n".join(left_on_screen(shown))
    )


def test_the_rounds_of_a_run_with_callbacks_have_no_bar():
    shown = run_on_terminal(
        SLOW + "pageboost.train(cpu, (X, y), 2, obj=slow, callbacks=[lambda _: print('done')])"
    )
    assert left_on_screen(shown) == ["done", "done", ""]


def test_an_estimator_shows_the_bar():
    shown = run_on_terminal("pageboost.PageBoostRegressor(n_estimators=4, **cpu).fit(X, y)")
    assert TRAINING_BAR in shown
    assert left_on_screen(shown) == [""]


@pytest.mark.parametrize(
    ("code", "environment"),
    [
        ("pageboost.set_progress(False)", {}),
        ("", {"PAGEBOOST_PROGRESS_DELAY": "1000"}),
        ("", {"TERM": "dumb"}),
        ("", {"OMPI_COMM_WORLD_RANK": "1"}),
    ],
)
def test_a_terminal_can_be_without_a_bar(code, environment):
    assert run_on_terminal(f"{code}\npageboost.train(cpu, (X, y), 4)", **environment) == b""


def test_there_is_no_bar_in_a_log_or_from_a_worker_thread(monkeypatch, capsys):
    monkeypatch.setenv("PAGEBOOST_PROGRESS_DELAY", "0")
    rows = np.arange(100.0).reshape(50, 2), np.arange(50.0)
    pageboost.train({"device": "cpu"}, rows, 4)
    assert capsys.readouterr() == ("", "")
    with monkeypatch.context() as patch, ThreadPoolExecutor() as threads:
        output = open_notebook(patch)
        threads.submit(pageboost.train, {"device": "cpu"}, rows, 4).result()
        assert output.getvalue() == ""
        pageboost.train({"device": "cpu"}, rows, 4)
        assert TRAINING_BAR.decode() in output.getvalue()
