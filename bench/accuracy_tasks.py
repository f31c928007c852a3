"""The accuracy benchmark's data: public data sets, and generated data for other objectives."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_losses import TOP, Array, Frame

GENERATED_ROWS = 30_000
QUERY_ROWS = 20


@dataclass(frozen=True)
class Task:
    data: str
    objective: str
    loss: str
    load: Callable[[Path], Frame]  # takes the folder that holds the public data sets


def named(table: Frame, label: str | int) -> Frame:
    """Renames the label to "y" and the features to "x_NAME", and makes text columns categorical."""
    table = table.rename(columns=lambda name: "y" if name == label else f"x_{name}")
    text = table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]).columns
    return table.astype(dict.fromkeys(text, "category")).reset_index(drop=True)


def higgs(folder: Path) -> Frame:
    paths = [folder / f"higgs/binary.{part}" for part in ["train", "test"]]
    return named(pd.concat(pd.read_table(path, header=None) for path in paths), 0)


def adult(folder: Path) -> Frame:
    table = pd.concat(
        pd.read_csv(path, header=None, skipinitialspace=True, na_values="?", comment="|")
        for path in [folder / "adult/adult.data", folder / "adult/adult.test"]
    )
    table[14] = table[14].str.rstrip(".")
    return named(table, 14)


def bank(folder: Path) -> Frame:
    return named(pd.read_csv(folder / "bank/bank-additional-full.csv", sep=";"), "y")


def california(folder: Path) -> Frame:
    return named(pd.read_csv(folder / "california/housing.csv"), "median_house_value")


def covertype(folder: Path, step: int = 4) -> Frame:
    table = pd.read_csv(folder / "covertype/test.csv.gz")[::step]
    return named(table.astype({"Cover_Type": "category"}), "Cover_Type")


def agaricus(folder: Path) -> Frame:
    paths = [folder / f"agaricus/agaricus.txt.{part}" for part in ["train", "test"]]
    rows = [line.split() for path in paths for line in path.read_text().splitlines()]
    table = np.zeros((len(rows), 127), int)
    for i, (label, *entries) in enumerate(rows):
        table[i, 0] = int(label)
        table[i, [int(entry.split(":")[0]) for entry in entries]] = 1
    return named(pd.DataFrame(table), 0)


def flights(folder: Path) -> Frame:
    table = pd.read_parquet(folder / "flights/flights.parquet")
    return named(table.assign(date=pd.to_datetime(table["date"])), "arr_delay")


def cricket(folder: Path) -> Frame:
    table = pd.read_parquet(folder / "cricket/cricket.parquet")[::20]
    return named(table.assign(date=pd.to_datetime(table["date"])), "boundary")


LARGE = [
    Task("flights", "reg:squarederror", "RMSE", flights),
    Task("cricket", "binary:logistic", "log loss", cricket),
]
PUBLIC = [
    Task("higgs", "binary:logistic", "log loss", higgs),
    Task("adult", "binary:logistic", "log loss", adult),
    Task("bank", "binary:logistic", "log loss", bank),
    Task("california", "reg:squarederror", "RMSE", california),
    Task("covertype", "multi:softprob", "log loss", covertype),
    Task("agaricus", "binary:logistic", "log loss", agaricus),
]

# Draws the label column, and any "upper" or "query" column, from a signal with deviation near 1.
Draw = Callable[[np.random.Generator, Array], dict[str, Array]]


def generated(objective: str, loss: str, draw: Draw) -> Task:
    def load(_: Path) -> Frame:
        random = np.random.default_rng(0)
        x = random.normal(size=(GENERATED_ROWS, 8)).round(4)
        level = random.integers(30, size=GENERATED_ROWS)
        signal = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + random.normal(size=30)[level]
        x[random.random(GENERATED_ROWS) < 0.1, 1] = np.nan
        features = pd.DataFrame(x).assign(level=[f"level {each}" for each in level])
        return named(features, "y").assign(**draw(random, signal / 2))

    return Task("generated", objective, loss, load)


def heavy_tails(random: np.random.Generator, signal: Array) -> dict[str, Array]:
    return {"y": signal + random.standard_t(3, len(signal)) / 2}


def amounts(random: np.random.Generator, signal: Array) -> dict[str, Array]:
    return {"y": random.gamma(4, np.exp(signal) / 4)}


def counts(random: np.random.Generator, signal: Array) -> dict[str, Array]:
    return {"y": random.poisson(np.exp(signal))}


def claims(random: np.random.Generator, signal: Array) -> dict[str, Array]:
    return {"y": random.gamma(random.poisson(np.exp(signal / 2)), np.exp(signal / 2))}


def shares(random: np.random.Generator, signal: Array) -> dict[str, Array]:
    return {"y": random.binomial(10, 1 / (1 + np.exp(-2 * signal))) / 10}


def two_classes(random: np.random.Generator, signal: Array) -> dict[str, Array]:
    return {"y": np.digitize(random.logistic(signal, 0.5), [0])}


def grades(random: np.random.Generator, signal: Array) -> dict[str, Array]:
    return {"y": np.digitize(random.logistic(signal, 0.5), [0, 1, 2])}


def times(random: np.random.Generator, signal: Array) -> dict[str, Array]:
    event, end = random.lognormal(signal), random.lognormal(1, size=len(signal))
    return {"y": np.minimum(event, end), "upper": np.where(event < end, event, np.inf)}


def in_queries(draw: Draw) -> Draw:
    queries = {"query": np.arange(GENERATED_ROWS) // QUERY_ROWS}
    return lambda random, signal: draw(random, signal) | queries


GENERATED = [
    generated("reg:squaredlog1perror", "RMSLE", amounts),
    generated("reg:logistic", "log loss", shares),
    generated("reg:pseudohubererror", "pseudo-Huber", heavy_tails),
    generated("reg:absoluteerror", "MAE", heavy_tails),
    generated("reg:quantileerror", "pinball", heavy_tails),
    generated("reg:gamma", "gamma deviance", amounts),
    generated("reg:tweedie", "Tweedie deviance", claims),
    generated("count:poisson", "Poisson deviance", counts),
    generated("binary:logitraw", "log loss of margins", two_classes),
    generated("binary:hinge", "error rate", two_classes),
    generated("multi:softmax", "error rate", grades),
    generated("rank:ndcg", f"1 - NDCG@{TOP}", in_queries(grades)),
    generated("rank:pairwise", f"1 - NDCG@{TOP}", in_queries(grades)),
    generated("rank:map", "1 - MAP", in_queries(two_classes)),
    generated("survival:aft", "survival log loss", times),
]
