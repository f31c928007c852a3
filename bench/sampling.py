"""Prints the test loss of every sampler on the public data sets, beside a constant and XGBoost.

It needs the pageboost package, XGBoost, pandas and PyArrow. docs/accuracy.md gives the method.
"""

import argparse
import statistics
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from accuracy_losses import LOSSES, labels
from accuracy_tasks import LARGE, PUBLIC
from accuracy_trainers import XGBOOST_ROUNDS, features, with_xgboost

import pageboost

FOLDS = 5
TASKS = {task.data: task for task in PUBLIC + LARGE}
ETAS = [0.1, 0.3]
RATES = [0.01, 0.1, 0.5]
# For each of our samplers, the sampling_method of XGBoost that it must match.
PEERS = {"gradient": "gradient_based", "goss": "uniform", "uniform": "uniform"}
XGBOOST_METHODS = ["gradient_based", "uniform"]


@dataclass(frozen=True)
class Setting:
    eta: float
    rate: float = 1
    sampler: str = "gradient"
    is_xgboost: bool = False


CONSTANT = Setting(eta=0)
SETTINGS = [
    CONSTANT,
    *(Setting(eta) for eta in ETAS),
    *(Setting(*each) for each in product(ETAS, RATES, PEERS)),
    *(Setting(*each, is_xgboost=True) for each in product(ETAS, RATES, XGBOOST_METHODS)),
]


def measure(folder: Path, data: str, seed: int) -> dict[Setting, float]:
    """Returns each setting's test loss. The seed also selects the fold that is held out."""
    warnings.simplefilter("ignore")
    task = TASKS[data]
    frame = task.load(folder)
    tested = np.random.default_rng(0).permutation(len(frame)) % FOLDS == seed
    train, test = frame[~tested], frame[tested]
    dataset = pageboost.Dataset(train.assign(y=labels(train)), label="y")
    losses = {}
    for each in SETTINGS:
        shared = {"eta": each.eta, "subsample": each.rate, "seed": seed}
        if each.is_xgboost:
            predictions = with_xgboost(
                task.objective, train, test, **shared, sampling_method=each.sampler
            )
        else:
            params = shared | {"objective": task.objective, "sampler": each.sampler, "nthread": 1}
            predictions = pageboost.train(params, dataset, XGBOOST_ROUNDS).predict(features(test))
        losses[each] = LOSSES[task.loss](np.asarray(predictions, float), test)
    return losses


def print_rows(data: str, losses: dict[Setting, float]) -> None:
    """Prints a row for each rate and eta. A loss above the constant's or XGBoost's is in bold."""
    for eta, rate in product(ETAS, RATES):
        peers = {each: losses[Setting(eta, rate, each, True)] for each in XGBOOST_METHODS}
        cells = [f"{losses[CONSTANT]:.4g}", f"{losses[Setting(eta)]:.4g}"]
        for sampler, method in PEERS.items():
            loss = losses[Setting(eta, rate, sampler)]
            is_worse = not loss < losses[CONSTANT] or loss > peers[method]
            cells.append(f"**{loss:.4g}**" if is_worse else f"{loss:.4g}")
        cells += [f"{loss:.4g}" for loss in peers.values()]
        print(f"| {data} | {eta} | {rate:.0%} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public data sets; see docs/accuracy.md")
    parser.add_argument("--data", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, choices=range(1, FOLDS + 1), default=3)
    arguments = parser.parse_args()
    columns = [f"`{each}`" for each in PEERS] + [f"XGBoost `{each}`" for each in XGBOOST_METHODS]
    print(f"| Data | `eta` | Rate | Constant | No sample | {' | '.join(columns)} |")
    print("|---|" + "--:|" * (4 + len(columns)))
    with ProcessPoolExecutor() as pool:
        started = {
            data: [
                pool.submit(measure, arguments.folder, data, seed)
                for seed in range(arguments.seeds)
            ]
            for data in arguments.data
        }
        for data, runs in started.items():
            means = {
                each: statistics.fmean(run.result()[each] for run in runs) for each in SETTINGS
            }
            print_rows(data, means)


if __name__ == "__main__":
    main()
