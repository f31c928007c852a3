"""On public data, test loss is within 2% of XGBoost's at equal parameters.

Each loss is a mean over folds. Run with -s to see the figures.
"""

import numpy as np
import pytest
import xgboost
from program import REPOSITORY, write_table

DATA = REPOSITORY.parent / "shared/data"
FOLDS = 5
ROUNDS = 100
PARAMETERS = {"eta": 0.1, "max_depth": 6, "max_bin": 256}

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(not DATA.is_dir(), reason=f"the public data sets are not in {DATA}"),
]


def higgs():
    table = np.vstack([np.loadtxt(DATA / f"higgs/binary.{part}") for part in ["train", "test"]])
    return table[:, 1:], table[:, 0], {"objective": "binary:logistic"}


def california():
    path = DATA / "california/housing.csv"
    table = np.genfromtxt(path, delimiter=",", skip_header=1, usecols=range(9))
    return table[:, :8], table[:, 8], {"objective": "reg:squarederror"}


def covertype():
    # A quarter of the rows, to keep the suite quick.
    table = np.loadtxt(DATA / "covertype/test.csv.gz", delimiter=",", skiprows=1)[::4]
    # Without a base score, XGBoost would start from the classes' shares.
    task = {"objective": "multi:softprob", "num_class": 7, "base_score": 0.5}
    return table[:, :-1], table[:, -1] - 1, task


def agaricus():
    paths = [DATA / f"agaricus/agaricus.txt.{part}" for part in ["train", "test"]]
    rows = [line.split() for path in paths for line in path.read_text().splitlines()]
    x = np.zeros((len(rows), 126))
    for i, row in enumerate(rows):
        x[i, [int(entry.split(":")[0]) - 1 for entry in row[1:]]] = 1
    return x, np.array([float(row[0]) for row in rows]), {"objective": "binary:logistic"}


def loss(objective, predictions, y):
    predictions = predictions.astype(float)
    if objective == "reg:squarederror":
        return np.sqrt(np.mean((predictions - y) ** 2))
    if objective == "binary:logistic":
        predictions = np.column_stack([1 - predictions, predictions])
    return -np.log(predictions[np.arange(len(y)), y.astype(int)]).mean()


@pytest.mark.parametrize("load", [higgs, california, covertype, agaricus])
def test_loss_is_within_two_percent_of_xgboosts(pageboost, load):
    x, y, task = load()
    parameters = PARAMETERS | task
    options = " ".join(f"--{name} {value}" for name, value in parameters.items())
    folds = np.array_split(np.random.default_rng(0).permutation(len(y)), FOLDS)
    for i, rows in enumerate(folds):
        write_table(f"{i}.csv", y[rows], x[rows])

    losses = []
    for i, test in enumerate(folds):
        others = [j for j in range(FOLDS) if j != i]
        train = np.concatenate([folds[j] for j in others])
        parts = " ".join(f"{j}.csv" for j in others)
        pageboost.train(f"{parts} --label 0 --header no --rounds {ROUNDS} --threads 1 {options}")
        ours = pageboost.predict(f"{i}.csv --header no")
        matrix = xgboost.DMatrix(x[train], y[train], nthread=1)
        booster = xgboost.train(parameters | {"tree_method": "hist", "nthread": 1}, matrix, ROUNDS)
        theirs = booster.inplace_predict(x[test])
        losses.append([loss(task["objective"], each, y[test]) for each in (ours, theirs)])

    our_loss, their_loss = np.mean(losses, axis=0)
    print(f"\n{load.__name__}: pageboost {our_loss:.6g}, XGBoost {their_loss:.6g}")
    assert our_loss == pytest.approx(their_loss, rel=0.02)
