"""Prints the test loss that sampling adds on large tables, with each kind of refit.

It needs the pageboost package, pandas and PyArrow, and is slow without a GPU. docs/accuracy.md
gives the method.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import pageboost

SEEDS = 3
SETTINGS = {"max_depth": 8, "eta": 0.1, "rounds": 200}
REFITS = ["splits", "leaves", "none"]


@dataclass(frozen=True)
class Table:
    name: str
    objective: str
    rates: tuple[float, ...]
    label: str | None = None  # None for generated data


TABLES = [
    Table("cricket", "binary:logistic", (0.1, 0.02), "boundary"),
    Table("flights", "reg:squarederror", (0.1,), "arr_delay"),
    Table("generated", "binary:logistic", (0.1,)),
]


@dataclass(frozen=True)
class Outcome:
    loss: float
    passes: float
    seconds: float


def pack(program: Path, table: Table, data: Path, folder: Path) -> None:
    """Writes train.pgb and test.pgb. A public table is tested on a random fifth of its rows."""
    if table.label is None:
        for name, rows, seed in [("train", 2_000_000, 0), ("test", 500_000, 1)]:
            options = [f"--rows={rows}", "--features=128", f"--seed={seed}", "--quiet"]
            subprocess.run([program, "synth", *options, "-o", folder / f"{name}.pgb"], check=True)
        return
    frame = pd.read_parquet(data / table.name / f"{table.name}.parquet")
    frame["date"] = pd.to_datetime(frame["date"])
    tested = np.random.default_rng(0).permutation(len(frame)) % 5 == 0
    train = pageboost.pack(frame[~tested], folder / "train.pgb", label=table.label)
    pageboost.pack(frame[tested], folder / "test.pgb", label=table.label, like=train)


def train(program: Path, table: Table, folder: Path, seeds: int, **options: object) -> Outcome:
    """Returns the means over the seeds."""
    reports = []
    for seed in range(seeds):
        given = SETTINGS | options | {"objective": table.objective, "seed": seed}
        command = ["train", "train.pgb", "--valid=test.pgb", "--report=report.json", "--quiet"]
        command += [f"--{name}={value}" for name, value in given.items()]
        subprocess.run([program, *command, "-o", "model.json"], cwd=folder, check=True)
        reports.append(json.loads((folder / "report.json").read_text()))
    return Outcome(
        statistics.fmean(
            loss for each in reports for loss in each["rounds"][-1]["metrics"].values()
        ),
        statistics.fmean(each["passes"] for each in reports),
        statistics.fmean(sum(record["seconds"] for record in each["rounds"]) for each in reports),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public data sets; see docs/accuracy.md")
    parser.add_argument("--program", type=Path, default=Path("build/pageboost"))
    arguments = parser.parse_args()
    program = arguments.program.resolve()
    print(
        "| Table | Rate | Unsampled loss | "
        + " | ".join(f"`{each}` | Passes" for each in REFITS)
        + " |"
    )
    print("|---|--:|--:|" + "--:|--:|" * len(REFITS))
    for table in TABLES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            pack(program, table, arguments.folder, folder)
            unsampled = train(program, table, folder, SEEDS).loss
            for rate in table.rates:
                runs = [
                    train(program, table, folder, SEEDS, subsample=rate, refit=each)
                    for each in REFITS
                ]
                cells = " | ".join(
                    f"{run.loss / unsampled - 1:+.2%} | {run.passes:.0f}" for run in runs
                )
                print(f"| {table.name} | {rate:.0%} | {unsampled:.5g} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
