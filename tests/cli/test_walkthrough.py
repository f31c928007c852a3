"""Runs the README's example, the guides and the walk-through as they are written."""

import os
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from program import REPOSITORY
from sklearn.metrics import roc_auc_score


def run_shell(pageboost, script):
    path = f"{Path(pageboost.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-e", "-c", script],
        env=pageboost.environment | {"PATH": path, "CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def run_page(pageboost, capsys, page):
    """Runs a page's fenced blocks in order, and returns the names that its Python defined.

    A text block must be in the output of the block before it, where ... stands for anything.
    """
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert blocks
    names, output = {}, ""
    for language, block in blocks:
        if language == "sh":
            output = run_shell(pageboost, block)
        elif language == "python":
            exec(block, names)
            output = capsys.readouterr().out
        else:
            pattern = re.escape(block).replace(re.escape("..."), ".*")
            assert re.search(f"^{pattern}", output, re.MULTILINE), output
    return names


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "name", ["README.md", "docs/large-data.md", "docs/sweep.md", "docs/pipelines.md"]
)
def test_a_guide_prints_what_it_shows(pageboost, capsys, name):
    run_page(pageboost, capsys, (REPOSITORY / name).read_text())


@pytest.mark.unsanitized
def test_the_walk_through_prints_what_it_shows(pageboost, capsys):
    page = (REPOSITORY / "docs/walkthrough.md").read_text()
    assert page.count("pageboost pack") == 1
    assert "```text" in page
    names = run_page(pageboost, capsys, page)

    # The scores that were joined by id are those of the rows that training held out.
    scored = names["scored"]
    assert len(scored) == 336_776
    held_out = scored[scored.time_hour >= pd.Timestamp("2013-11-01", tz="UTC")].dropna(
        subset="late"
    )
    auc = pageboost(
        "eval late.json flights.pgb --holdout-from time_hour=2013-11-01 --eval-metric auc"
    )
    expected = roc_auc_score(held_out.late.astype(bool), held_out.prediction)
    assert float(auc.stdout.split(",")[-1]) == pytest.approx(expected, abs=1e-5)
