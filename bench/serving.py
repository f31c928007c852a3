"""Times the prediction of one record with text categories, against XGBoost's inplace_predict.

XGBoost has the same model, and is given the record as a NumPy row with the categories' codes.
The calls take turns, so that other work on the machine slows them alike.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xgboost

import pageboost

# Numeric features, categorical features, categories in each, and rounds.
CASES = [(4, 2, 10, 20), (12, 4, 300, 100), (13, 26, 1000, 500), (150, 50, 100, 100)]
ROWS = 5000
RECORDS = 200


def make_table(numbers: int, texts: int, categories: int) -> tuple[Any, Any, Any]:
    """Returns a frame, the matrix of its numbers and codes, and binary labels."""
    random = np.random.default_rng(0)
    values = random.normal(size=(ROWS, numbers)).astype(np.float32)
    drawn = random.integers(categories, size=(ROWS, texts))
    effects = random.normal(size=categories)
    labels = values.sum(axis=1) + effects[drawn].sum(axis=1) + random.normal(size=ROWS) > 0
    columns: dict[str, Any] = {f"number {i}": values[:, i] for i in range(numbers)}
    columns |= {f"text {i}": np.char.add("value ", drawn[:, i].astype(str)) for i in range(texts)}
    # A model numbers its categories in sorted order.
    codes = np.column_stack([pd.factorize(text, sort=True)[0] for text in drawn.astype(str).T])
    return pd.DataFrame(columns), np.hstack([values, codes]).astype(np.float32), labels


def microseconds(predict: Callable[[Any], Any], inputs: list[Any]) -> float:
    start = time.perf_counter()
    for item in inputs:
        predict(item)
    return (time.perf_counter() - start) / len(inputs) * 1e6


def measure(numbers: int, texts: int, categories: int, rounds: int, turns: int) -> None:
    frame, matrix, labels = make_table(numbers, texts, categories)
    booster = pageboost.train({"objective": "binary:logistic"}, frame, rounds, label=labels)
    peer, single = (xgboost.Booster(model_file=bytearray(booster.save_raw())) for _ in range(2))
    single.set_param({"nthread": 1})
    records = frame[:RECORDS].to_dict("records")
    rows = [matrix[i : i + 1] for i in range(RECORDS)]
    for record, row in zip(records, rows, strict=True):
        np.testing.assert_allclose(booster.predict(record), peer.inplace_predict(row), atol=1e-5)

    calls: list[tuple[Callable[[Any], Any], list[Any]]] = [
        (booster.predict, records),
        (peer.inplace_predict, rows),
        (single.inplace_predict, rows),
    ]
    times = list(zip(*([microseconds(*call) for call in calls] for _ in range(turns)), strict=True))
    medians, minima = [statistics.median(each) for each in times], [min(each) for each in times]
    cells = [f"{median:.0f} ({least:.0f})" for median, least in zip(medians, minima, strict=True)]
    speed = f"{min(medians[1:]) / medians[0]:.1f}x ({min(minima[1:]) / minima[0]:.1f}x)"
    print(f"| {numbers} + {texts} | {rounds} | {' | '.join(cells)} | {speed} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=30, help=f"of {RECORDS} calls each")
    turns = parser.parse_args().turns
    print("Median (and least) microseconds a call. The speed is against the faster XGBoost.\n")
    print("| Numbers + texts | Trees | pageboost | XGBoost | XGBoost, `nthread=1` | Speed |")
    print("|---|--:|--:|--:|--:|--:|")
    for case in CASES:
        measure(*case, turns)


if __name__ == "__main__":
    main()
