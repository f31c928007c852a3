"""Scores the distributions that pageboost predicts for California housing."""

import argparse
import math
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from accuracy_losses import Array, Frame, labels, rmse
from accuracy_tasks import california

FOLDS = 3
HELD_OUT_SHARE = 0.2  # share of the non-test rows that is used to tune the tree correlation
CORRELATIONS = [step / 200 for step in range(21)]
INTERVAL = 0.9
LABEL_UNIT = 100_000  # dollars
SETTINGS = {
    "n_estimators": 200,
    "learning_rate": 0.1,
    "max_leaves": 16,
    "max_bin": 64,
    "reg_lambda": 1,
}
MIN_LEAF_ROWS = 2


class Normals(NamedTuple):
    mean: Array
    deviation: Array


# Predicts distributions for rows, under a tree correlation or None for the default.
Model = Callable[[Frame, float | None], Normals]
Trainer = Callable[[Frame], Model]


def crps(normals: Normals, frame: Frame) -> float:
    """The continuous ranked probability score, in its closed form for a normal."""
    z = (labels(frame) - normals.mean) / normals.deviation
    density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    scores = z * np.vectorize(math.erf)(z / math.sqrt(2)) + 2 * density - 1 / math.sqrt(math.pi)
    return float(np.mean(normals.deviation * scores))


def coverage(normals: Normals, frame: Frame) -> float:
    reach = NormalDist().inv_cdf((1 + INTERVAL) / 2) * normals.deviation
    return float(np.mean(np.abs(labels(frame) - normals.mean) <= reach))


def with_pageboost(program: Path, folder: Path, policy: str, train: Frame) -> Model:
    def run(job: list[str], frame: Frame) -> None:
        frame.to_csv(folder / "rows.csv", index=False)
        command = [str(program.resolve()), *job, "--device=cpu", "--threads=1"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(result.stderr)

    def predict(frame: Frame, correlation: float | None) -> Normals:
        job = ["predict", "model.json", "rows.csv", "--output=distribution", "-o", "normals.csv"]
        if correlation is not None:
            job.append(f"--tree-correlation={correlation}")
        run(job, frame.drop(columns="y"))
        table = np.loadtxt(folder / "normals.csv", delimiter=",", skiprows=1)
        return Normals(table[:, 0], table[:, 1])

    options = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    options += [f"--grow-policy={policy}", "--max-depth=0", f"--min-child-weight={MIN_LEAF_ROWS}"]
    run(["train", "rows.csv", "--label=y", "--uncertainty", *options, "-o", "model.json"], train)
    return predict


def score_fold(model: Model, held_out: Frame, test: Frame) -> list[float]:
    best = min(CORRELATIONS, key=lambda correlation: crps(model(held_out, correlation), held_out))
    default, tuned = model(test, None), model(test, best)
    scores = [score(normals, test) for normals in [default, tuned] for score in [crps, coverage]]
    return [rmse(default.mean, test), *scores, best]


def table_row(name: str, trainer: Trainer, frame: Frame) -> str:
    """Formats the mean scores over the folds, and the tree correlation tuned in each fold."""
    order = np.random.default_rng(0).permutation(len(frame))
    held_out = order < HELD_OUT_SHARE * len(frame)
    folds = []
    for fold in range(FOLDS):
        test = order % FOLDS == fold
        model = trainer(frame[~test & ~held_out])
        folds.append(score_fold(model, frame[~test & held_out], frame[test]))
    means = "{:.4f} | {:.4f} | {:.1%} | {:.4f} | {:.1%}".format(*np.mean(folds, axis=0)[:-1])
    return f"| {name} | {means} | {', '.join(f'{fold[-1]:g}' for fold in folds)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public data sets; see docs/accuracy.md")
    parser.add_argument("--program", type=Path, default=Path("build/pageboost"))
    arguments = parser.parse_args()
    frame = california(arguments.folder).select_dtypes("number")
    frame["y"] /= LABEL_UNIT
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for policy in ["depthwise", "lossguide"]:
            trainer = partial(with_pageboost, arguments.program, Path(folder), policy)
            rows.append(table_row(f"pageboost, `{policy}`", trainer, frame))
    print("| | RMSE | CRPS | Coverage | Tuned CRPS | Tuned coverage | Tuned correlations |")
    print("|---|--:|--:|--:|--:|--:|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
