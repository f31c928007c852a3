"""Prints what each way of sampling costs in test loss on the public data sets, and plots it.

It needs XGBoost, pandas and Matplotlib. docs/sampling.md gives the method.
"""

import argparse
import json
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from accuracy_losses import LOSSES, Frame
from accuracy_tasks import PUBLIC, covertype
from accuracy_trainers import with_pageboost, with_xgboost

SEEDS = 5
TASKS = {task.data: task for task in PUBLIC}
TASKS["covertype"] = replace(TASKS["covertype"], load=partial(covertype, step=1))
SAMPLERS = ["gradient", "goss", "uniform"]
RATES = [0.03, 0.1, 0.3]
LIVES = [1, 2, 4, 16]
PLOTTED = ["adult", "california", "covertype"]


@dataclass(frozen=True)
class Setting:
    data: str
    subsample: float = 0.1
    sampler: str = "gradient"  # or "xgboost", for its gradient_based
    trees_per_pass: int | str = 1


@dataclass
class Outcome:
    loss: float
    passes: float


@cache
def load(folder: Path, data: str) -> Frame:
    return TASKS[data].load(folder)


def run(program: Path, folder: Path, setting: Setting, seed: int) -> Outcome:
    """Each seed also tests on another part of the rows."""
    task, frame = TASKS[setting.data], load(folder, setting.data)
    tested = np.random.default_rng(0).permutation(len(frame)) % SEEDS == seed
    job = task.objective, frame[~tested], frame[tested]
    shared: dict[str, Any] = {"eta": 0.1, "subsample": setting.subsample, "seed": seed}
    if setting.sampler == "xgboost":
        predictions, passes = with_xgboost(*job, **shared, sampling_method="gradient_based"), 0
    else:
        ours: dict[str, Any] = shared | {
            "sampler": setting.sampler,
            "trees_per_pass": setting.trees_per_pass,
        }
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch) / "report.json"
            predictions = with_pageboost(program, *job, **ours, report=report)
            passes = json.loads(report.read_text())["passes"]
    return Outcome(LOSSES[task.loss](predictions.astype(float), frame[tested]), passes)


def sampler_settings(data: str) -> list[Setting]:
    samplers = [Setting(data, sampler=sampler) for sampler in [*SAMPLERS, "xgboost"]]
    return [Setting(data, subsample=1), *samplers]


def auto_settings(data: str) -> list[Setting]:
    return [Setting(data, rate, "gradient", life) for rate in [0.1, 0.5] for life in (1, "auto")]


def plot_settings() -> dict[str, dict[str, dict[float, Setting]]]:
    """For each panel's title, each line's points."""
    return {
        "adult, by sampler": {
            sampler: {rate: Setting("adult", rate, sampler) for rate in RATES}
            for sampler in SAMPLERS
        },
        "A 10% gradient sample, by data set": {
            data: {life: Setting(data, trees_per_pass=life) for life in LIVES} for data in PLOTTED
        },
    }


def measure(program: Path, folder: Path, settings: set[Setting]) -> dict[Setting, Outcome]:
    with ProcessPoolExecutor() as pool:
        started = {
            setting: [pool.submit(run, program, folder, setting, seed) for seed in range(SEEDS)]
            for setting in settings
        }
    return {
        setting: Outcome(
            statistics.fmean(each.result().loss for each in runs),
            statistics.fmean(each.result().passes for each in runs),
        )
        for setting, runs in started.items()
    }


def print_samplers(means: dict[Setting, Outcome]) -> None:
    print("| Data | No sample | `gradient` | `goss` | `uniform` | XGBoost's `gradient_based` |")
    print("|---|--:|--:|--:|--:|--:|")
    for data in TASKS:
        cells = [f"{means[setting].loss:.5g}" for setting in sampler_settings(data)]
        print(f"| {data} | {' | '.join(cells)} |")


def print_auto(means: dict[Setting, Outcome]) -> None:
    print("| Data | Loss added at 10% | Passes | Loss added at 50% | Passes |")
    print("|---|--:|--:|--:|--:|")
    for data in TASKS:
        outcomes = [means[setting] for setting in auto_settings(data)]
        cells = [
            f"{auto.loss / one.loss - 1:+.2%} | {auto.passes:.0f}"
            for one, auto in zip(outcomes[::2], outcomes[1::2], strict=True)
        ]
        print(f"| {data} | {' | '.join(cells)} |")


def plot(means: dict[Setting, Outcome], path: Path) -> None:
    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    options = ["--subsample", "--trees-per-pass"]
    for panel, option, (title, lines) in zip(panels, options, plot_settings().items(), strict=True):
        for (name, points), marker in zip(lines.items(), "os^", strict=True):
            added = [
                100 * (means[each].loss / means[Setting(each.data, subsample=1)].loss - 1)
                for each in points.values()
            ]
            panel.semilogx(list(points), added, marker=marker, label=name)
            panel.set_xticks(list(points), [f"{x:g}" for x in points])
        panel.set(title=title, xlabel=option, ylabel="Test loss above no sample, %")
        panel.minorticks_off()
        panel.grid(alpha=0.3)
        panel.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public data sets; see docs/accuracy.md")
    parser.add_argument("--program", type=Path, default=Path("build/pageboost"))
    parser.add_argument("--plot", type=Path, help="an SVG file to draw")
    arguments = parser.parse_args()
    settings = {each for data in TASKS for each in sampler_settings(data) + auto_settings(data)}
    for lines in plot_settings().values() if arguments.plot else []:
        settings |= {setting for points in lines.values() for setting in points.values()}
    means = measure(arguments.program, arguments.folder, settings)
    print_samplers(means)
    print()
    print_auto(means)
    if arguments.plot:
        plot(means, arguments.plot)


if __name__ == "__main__":
    main()
