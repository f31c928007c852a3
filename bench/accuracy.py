"""Prints the test loss of pageboost and its peers, each under its own defaults, as Markdown."""

import argparse
from collections.abc import Sequence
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
# Cross-validation is repeated until about this many rows have been tested, and at least once.
LOSS_ROWS = 50_000
DIFFERENCE_ROWS = 300_000
# The repeats for a difference from XGBoost are doubled until its standard error is at most this.
MAX_STANDARD_ERROR = 0.002
TRAINERS = ["pageboost", "XGBoost", "LightGBM", "CatBoost"]


def fold_losses(trainer: Trainer, task: Task, frame: Frame, seeds: Sequence[int] = (0,)) -> Array:
    """Returns test losses shaped (seeds, folds). Each query's rows stay in one fold."""
    unit = np.asarray(frame["query"]) if "query" in frame else np.arange(len(frame))
    losses = np.empty((len(seeds), FOLDS))
    for draw, fold in np.ndindex(losses.shape):
        folds = np.random.default_rng(seeds[draw]).permutation(unit.max() + 1)[unit] % FOLDS
        train, test = frame[folds != fold], frame[folds == fold]
        predictions = trainer(task.objective, train, test).astype(float)
        losses[draw, fold] = LOSSES[task.loss](predictions, test)
    return losses


def difference(ours: Trainer, task: Task, frame: Frame) -> str:
    """Formats our mean loss relative to XGBoost's, with its standard error over the folds."""
    losses = np.empty((2, 0, FOLDS))
    draws = max(DIFFERENCE_ROWS // len(frame), 1)
    while True:
        seeds = range(losses.shape[1], draws)
        more = [fold_losses(trainer, task, frame, seeds) for trainer in (ours, with_xgboost)]
        losses = np.concatenate([losses, more], axis=1)
        gaps = (losses[0] - losses[1]) / losses[1].mean()
        error = gaps.std(ddof=1) / np.sqrt(gaps.size)
        if not error > MAX_STANDARD_ERROR:
            return f"{gaps.mean():+.2%} ± {error:.2%}"
        draws *= 2


def table_row(task: Task, folder: Path, program: Path, names: list[str]) -> str:
    ours = partial(with_pageboost, program)
    trainers: dict[str, Trainer] = {"pageboost": ours, "XGBoost": with_xgboost}
    if task.objective in LIGHTGBM_OBJECTIVES:
        trainers["LightGBM"] = with_lightgbm
    if task.objective in CATBOOST_OBJECTIVES:
        trainers["CatBoost"] = with_catboost
    frame = task.load(folder)
    seeds = range(max(LOSS_ROWS // len(frame), 1))
    cells = [
        f"{fold_losses(trainers[name], task, frame, seeds).mean():.5g}"
        if name in names and name in trainers
        else ""
        for name in TRAINERS
    ]
    cells.append(difference(ours, task, frame) if {"pageboost", "XGBoost"} <= set(names) else "")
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
