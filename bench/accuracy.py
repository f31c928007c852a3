"""Prints the test loss of pageboost and its peers, each under its own defaults, as Markdown."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from accuracy_losses import LOSSES, Frame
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
# A small set's loss is noisy, so its folds are drawn as many times as its rows go into these.
REPEATED_ROWS = 50_000
TRAINERS = ["pageboost", "XGBoost", "LightGBM", "CatBoost"]


def mean_loss(trainer: Trainer, task: Task, frame: Frame, repeats: int = 1) -> float:
    """The mean over folds. A query's rows stay in one fold."""
    unit = np.asarray(frame["query"]) if "query" in frame else np.arange(len(frame))
    losses = []
    for seed in range(repeats):
        folds = np.random.default_rng(seed).permutation(unit.max() + 1)[unit] % FOLDS
        for fold in range(FOLDS):
            train, test = frame[folds != fold], frame[folds == fold]
            predictions = trainer(task.objective, train, test).astype(float)
            losses.append(LOSSES[task.loss](predictions, test))
    return float(np.mean(losses))


def table_row(task: Task, folder: Path, program: Path, names: list[str]) -> str:
    trainers: dict[str, Trainer] = {
        "pageboost": partial(with_pageboost, program),
        "XGBoost": with_xgboost,
    }
    if task.objective in LIGHTGBM_OBJECTIVES:
        trainers["LightGBM"] = with_lightgbm
    if task.objective in CATBOOST_OBJECTIVES:
        trainers["CatBoost"] = with_catboost
    frame = task.load(folder)
    repeats = max(REPEATED_ROWS // len(frame), 1)
    losses = {
        name: mean_loss(trainers[name], task, frame, repeats) for name in names if name in trainers
    }
    cells = [f"{losses[name]:.5g}" if name in losses else "" for name in TRAINERS]
    has_both = {"pageboost", "XGBoost"} <= losses.keys()
    cells.insert(2, f"{losses['pageboost'] / losses['XGBoost'] - 1:+.2%}" if has_both else "")
    return f"| {task.data} | `{task.objective}` | {task.loss} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public data sets; see docs/accuracy.md")
    parser.add_argument("--program", type=Path, default=Path("build/pageboost"))
    parser.add_argument("--only", default="", help="a part of a data set's or objective's name")
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=TRAINERS)
    arguments = parser.parse_args()
    print("| Data | Objective | Loss | pageboost | XGBoost | Difference | LightGBM | CatBoost |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for task in LARGE + PUBLIC + GENERATED:
        if arguments.only in f"{task.data} {task.objective}":
            row = table_row(task, arguments.folder, arguments.program, arguments.trainers)
            print(row, flush=True)


if __name__ == "__main__":
    main()
