"""Runs each library with its default settings, given only the objective and the column roles."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from accuracy_losses import QUANTILES, ROLES, TWEEDIE_POWER, Array, Frame, labels

# The default of XGBoost's scikit-learn estimators. The default of xgboost.train is only 10.
XGBOOST_ROUNDS = 100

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
# For each objective, CatBoost's loss function and prediction type.
CATBOOST_OBJECTIVES = {
    "reg:squarederror": ("RMSE", "RawFormulaVal"),
    "reg:logistic": ("CrossEntropy", "Probability"),
    "reg:absoluteerror": ("MAE", "RawFormulaVal"),
    "reg:quantileerror": (f"MultiQuantile:alpha={','.join(map(str, QUANTILES))}", "RawFormulaVal"),
    "reg:tweedie": (f"Tweedie:variance_power={TWEEDIE_POWER}", "Exponent"),
    "count:poisson": ("Poisson", "Exponent"),
    "binary:logistic": ("Logloss", "Probability"),
    "binary:logitraw": ("Logloss", "RawFormulaVal"),
    "multi:softprob": ("MultiClass", "Probability"),
    "multi:softmax": ("MultiClass", "Class"),
}

# Takes an objective, training rows and test rows, and returns predictions for the test rows.
Trainer = Callable[[str, Frame, Frame], Array]


def features(frame: Frame) -> Frame:
    return frame.drop(columns=["y", *ROLES], errors="ignore")


def dates_as_days(frame: Frame) -> Frame:
    """Returns the features with dates as days since 1970, for libraries that refuse dates."""
    table = features(frame)
    for name in table.select_dtypes(["datetime", "datetimetz"]):
        since = pd.to_datetime(table[name], utc=True) - pd.Timestamp(0, tz="UTC")
        table[name] = since / pd.Timedelta(days=1)
    return table


def query_sizes(frame: Frame) -> Array | None:
    return np.unique(frame["query"], return_counts=True)[1] if "query" in frame else None


def classes(objective: str, frame: Frame) -> dict[str, int]:
    return {"num_class": frame["y"].nunique()} if objective.startswith("multi:") else {}


def with_pageboost(program: Path, objective: str, train: Frame, test: Frame, **more: Any) -> Array:
    options = [f"--{name}={value}" for name, value in more.items()]
    options += [f"{option}={column}" for column, option in ROLES.items() if column in train]
    options += ["--label=y", f"--objective={objective}"]
    if categories := list(features(train).select_dtypes("category")):
        options.append("--categorical=" + ",".join(categories))
    if objective == "reg:quantileerror":
        options.append("--quantile-alpha=" + ",".join(map(str, QUANTILES)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.to_csv(folder / "train.csv", index=False)
        features(test).to_csv(folder / "test.csv", index=False)
        for job in [
            ["train", "train.csv", *options, "-o", "model.json"],
            ["predict", "model.json", "test.csv", "-o", "predictions.csv"],
        ]:
            command = [str(program.resolve()), *job, "--device=cpu", "--nthread=1"]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if result.returncode != 0:
                raise RuntimeError(result.stderr)
        return np.loadtxt(folder / "predictions.csv", delimiter=",", skiprows=1)


def with_xgboost(objective: str, train: Frame, test: Frame, **more: Any) -> Array:
    settings: dict[str, Any] = {"objective": objective, "nthread": 1} | more
    if objective == "reg:quantileerror":
        settings["quantile_alpha"] = QUANTILES
    matrix = xgboost.DMatrix(
        dates_as_days(train), labels(train), group=query_sizes(train), nthread=1
    )
    if "upper" in train:
        matrix.set_info(label_lower_bound=train["y"], label_upper_bound=train["upper"])
    booster = xgboost.train(settings | classes(objective, train), matrix, XGBOOST_ROUNDS)
    return np.asarray(booster.inplace_predict(dates_as_days(test)))


def with_lightgbm(objective: str, train: Frame, test: Frame) -> Array:
    import lightgbm  # imported late, because the tests use this module without LightGBM

    def predict(**more: Any) -> Array:
        settings = {"objective": LIGHTGBM_OBJECTIVES[objective], "num_threads": 1, "verbosity": -1}
        data = lightgbm.Dataset(dates_as_days(train), labels(train), group=query_sizes(train))
        booster = lightgbm.train(settings | more, data)
        raw = objective == "binary:logitraw"
        return np.asarray(booster.predict(dates_as_days(test), raw_score=raw, num_threads=1))

    if objective == "reg:quantileerror":
        return np.column_stack([predict(alpha=alpha) for alpha in QUANTILES])
    predictions = predict(**classes(objective, train))
    return np.asarray(predictions.argmax(axis=1)) if objective == "multi:softmax" else predictions


def with_catboost(objective: str, train: Frame, test: Frame) -> Array:
    import catboost  # imported late, because the tests use this module without CatBoost

    def pool(frame: Frame) -> Any:
        """Builds a Pool from category codes (-1 if missing), as CatBoost refuses missing ones."""
        table = dates_as_days(frame)
        names = list(table.select_dtypes("category"))
        codes = {name: table[name].cat.codes for name in names}
        return catboost.Pool(table.assign(**codes), labels(frame), cat_features=names)

    loss, output = CATBOOST_OBJECTIVES[objective]
    settings = {"loss_function": loss, "thread_count": 1, "allow_writing_files": False}
    model = catboost.CatBoost(settings).fit(pool(train), silent=True)
    predictions = np.asarray(model.predict(pool(test), prediction_type=output, thread_count=1))
    is_binary = output == "Probability" and loss != "MultiClass"
    return predictions[:, 1] if is_binary else predictions.squeeze()
