"""Prints the test loss of pageboost, XGBoost and LightGBM at equal parameters, as Markdown."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from accuracy_losses import LOSSES, QUANTILES, ROLES, Array, Frame, labels
from accuracy_tasks import GENERATED, PUBLIC, Task

FOLDS = 3
ROUNDS = 100
# XGBoost 3.5 splits every categorical feature one against the rest unless it is told otherwise.
SETTINGS = {"eta": 0.1, "max_depth": 6, "max_bin": 256, "max_cat_to_onehot": 4, "nthread": 1}
# The same, with XGBoost's defaults where LightGBM's differ.
LIGHTGBM_SETTINGS = {
    "learning_rate": SETTINGS["eta"],
    "max_depth": SETTINGS["max_depth"],
    "num_leaves": 2 ** SETTINGS["max_depth"],
    "max_bin": SETTINGS["max_bin"] - 1,
    "max_cat_to_onehot": SETTINGS["max_cat_to_onehot"],
    "lambda_l2": 1,
    "min_data_in_leaf": 1,
    "min_sum_hessian_in_leaf": 1,
    "num_threads": 1,
    "verbosity": -1,
}
LIGHTGBM_OBJECTIVES = {
    "reg:squarederror": "regression",
    "reg:logistic": "cross_entropy",
    "reg:absoluteerror": "regression_l1",
    "reg:quantileerror": "quantile",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
    "count:poisson": "poisson",
    "binary:logistic": "binary",
    "binary:logitraw": "binary",
    "multi:softprob": "multiclass",
    "multi:softmax": "multiclass",
    "rank:ndcg": "lambdarank",
}

# Given an objective, rows to learn from and rows to predict.
Trainer = Callable[[str, Frame, Frame], Array]


def features(frame: Frame) -> Frame:
    return frame.drop(columns=["y", *ROLES], errors="ignore")


def query_sizes(frame: Frame) -> Array | None:
    return np.unique(frame["query"], return_counts=True)[1] if "query" in frame else None


def classes(objective: str, frame: Frame) -> dict[str, int]:
    return {"num_class": frame["y"].nunique()} if objective.startswith("multi:") else {}


def with_pageboost(program: Path, objective: str, train: Frame, test: Frame, **more: Any) -> Array:
    settings = SETTINGS | more
    if features(train).select_dtypes("category").empty:
        del settings["max_cat_to_onehot"]  # which could not take effect
    options = [f"--{name}={value}" for name, value in settings.items()]
    options += [f"{option}={column}" for column, option in ROLES.items() if column in train]
    options += ["--label=y", f"--objective={objective}", f"--rounds={ROUNDS}"]
    if objective == "reg:quantileerror":
        options.append("--quantile-alpha=" + ",".join(map(str, QUANTILES)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.to_csv(folder / "train.csv", index=False)
        features(test).to_csv(folder / "test.csv", index=False)
        for job in [
            ["train", "train.csv", *options, "-o", "model.json"],
            ["predict", "model.json", "test.csv", "--nthread=1", "-o", "predictions.csv"],
        ]:
            command = [str(program.resolve()), *job, "--device=cpu"]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if result.returncode != 0:
                raise RuntimeError(result.stderr)
        return np.loadtxt(folder / "predictions.csv", delimiter=",", skiprows=1)


def with_xgboost(objective: str, train: Frame, test: Frame, **more: Any) -> Array:
    settings: dict[str, Any] = SETTINGS | {"objective": objective, "tree_method": "hist"} | more
    if objective == "reg:quantileerror":
        settings["quantile_alpha"] = QUANTILES
    matrix = xgboost.DMatrix(
        features(train), labels(train), group=query_sizes(train), enable_categorical=True, nthread=1
    )
    if "upper" in train:
        matrix.set_info(label_lower_bound=train["y"], label_upper_bound=train["upper"])
    booster = xgboost.train(settings | classes(objective, train), matrix, ROUNDS)
    return np.asarray(booster.inplace_predict(features(test)))


def with_lightgbm(objective: str, train: Frame, test: Frame) -> Array:
    import lightgbm  # here, because the tests use this module without it

    def predict(**more: Any) -> Array:
        settings = LIGHTGBM_SETTINGS | {"objective": LIGHTGBM_OBJECTIVES[objective]} | more
        data = lightgbm.Dataset(features(train), labels(train), group=query_sizes(train))
        booster = lightgbm.train(settings, data, ROUNDS)
        raw = objective == "binary:logitraw"
        return np.asarray(booster.predict(features(test), raw_score=raw, num_threads=1))

    if objective == "reg:quantileerror":
        return np.column_stack([predict(alpha=alpha) for alpha in QUANTILES])
    predictions = predict(**classes(objective, train))
    return np.asarray(predictions.argmax(axis=1)) if objective == "multi:softmax" else predictions


def mean_loss(trainer: Trainer, task: Task, frame: Frame) -> float:
    """The mean over folds. A query's rows stay in one fold."""
    unit = np.asarray(frame["query"]) if "query" in frame else np.arange(len(frame))
    folds = np.random.default_rng(0).permutation(unit.max() + 1)[unit] % FOLDS
    losses = []
    for fold in range(FOLDS):
        train, test = frame[folds != fold], frame[folds == fold]
        predictions = trainer(task.objective, train, test).astype(float)
        losses.append(LOSSES[task.loss](predictions, test))
    return float(np.mean(losses))


def table_row(task: Task, folder: Path, program: Path) -> str:
    frame = task.load(folder)
    ours = mean_loss(partial(with_pageboost, program), task, frame)
    theirs = mean_loss(with_xgboost, task, frame)
    cells = [task.data, f"`{task.objective}`", task.loss, f"{ours:.5g}", f"{theirs:.5g}"]
    cells.append(f"{ours / theirs - 1:+.2%}")
    has_twin = task.objective in LIGHTGBM_OBJECTIVES
    cells.append(f"{mean_loss(with_lightgbm, task, frame):.5g}" if has_twin else "")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public data sets; see docs/accuracy.md")
    parser.add_argument("--program", type=Path, default=Path("build/pageboost"))
    parser.add_argument("--only", default="", help="a part of a data set's or objective's name")
    arguments = parser.parse_args()
    print("| Data | Objective | Loss | pageboost | XGBoost | Difference | LightGBM |")
    print("|---|---|---|--:|--:|--:|--:|")
    for task in PUBLIC + GENERATED:
        if arguments.only in f"{task.data} {task.objective}":
            print(table_row(task, arguments.folder, arguments.program), flush=True)


if __name__ == "__main__":
    main()
