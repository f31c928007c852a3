"""Prints the test loss of pageboost and its peers, each under its own defaults, as Markdown."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from accuracy_losses import LOSSES, Array, Frame
from accuracy_tasks import GENERATED, LARGE, PUBLIC, Task
from accuracy_trainers import (
    CATBOOST_OBJECTIVES,
    LIGHTGBM_OBJECTIVES,
    Trainer,
    with_catboost,
    with_lightgbm,
    with_pageboost,
    with_xgboost,
)

FOLDS = 3
# A set's folds are drawn as many times as its rows go into these, and at least once.
LOSS_ROWS = 50_000
DIFFERENCE_ROWS = 300_000
TRAINERS = ["pageboost", "XGBoost", "LightGBM", "CatBoost"]


def fold_losses(trainer: Trainer, task: Task, frame: Frame, draws: int = 1) -> Array:
    """A row for each draw of the folds. A query's rows stay in one fold."""
    unit = np.asarray(frame["query"]) if "query" in frame else np.arange(len(frame))
    losses = np.empty((draws, FOLDS))
    for seed, fold in np.ndindex(losses.shape):
        folds = np.random.default_rng(seed).permutation(unit.max() + 1)[unit] % FOLDS
        train, test = frame[folds != fold], frame[folds == fold]
        predictions = trainer(task.objective, train, test).astype(float)
        losses[seed, fold] = LOSSES[task.loss](predictions, test)
    return losses


def difference(ours: Array, theirs: Array) -> str:
    """Of the mean losses, with its standard error over the folds."""
    gaps = (ours - theirs) / theirs.mean()
    return f"{gaps.mean():+.2%} ± {gaps.std(ddof=1) / np.sqrt(gaps.size):.2%}"


def table_row(task: Task, folder: Path, program: Path, names: list[str]) -> str:
    frame = task.load(folder)
    few, many = (max(rows // len(frame), 1) for rows in (LOSS_ROWS, DIFFERENCE_ROWS))
    runs: dict[str, tuple[Trainer, int]] = {
        "pageboost": (partial(with_pageboost, program), many),
        "XGBoost": (with_xgboost, many),
    }
    if task.objective in LIGHTGBM_OBJECTIVES:
        runs["LightGBM"] = with_lightgbm, few
    if task.objective in CATBOOST_OBJECTIVES:
        runs["CatBoost"] = with_catboost, few
    losses = {
        name: fold_losses(trainer, task, frame, draws)
        for name, (trainer, draws) in runs.items()
        if name in names
    }
    cells = [f"{losses[name][:few].mean():.5g}" if name in losses else "" for name in TRAINERS]
    has_both = {"pageboost", "XGBoost"} <= losses.keys()
    cells.append(difference(losses["pageboost"], losses["XGBoost"]) if has_both else "")
    return f"| {task.data} | `{task.objective}` | {task.loss} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public data sets; see docs/accuracy.md")
    parser.add_argument("--program", type=Path, default=Path("build/pageboost"))
    parser.add_argument("--only", default="", help="a part of a data set's or objective's name")
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=TRAINERS)
    arguments = parser.parse_args()
    print("| Data | Objective | Loss | pageboost | XGBoost | LightGBM | CatBoost | Difference |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for task in LARGE + PUBLIC + GENERATED:
        if arguments.only in f"{task.data} {task.objective}":
            row = table_row(task, arguments.folder, arguments.program, arguments.trainers)
            print(row, flush=True)


if __name__ == "__main__":
    main()
