"""Times one job on one device, on several in one process, and in several MPI processes.

Needs only the program and MPI. docs/performance.md gives the method.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from workloads import ROUNDS, WARM_UP_ROUNDS, WORKLOADS

JOB = f"--objective binary:logistic --max-depth 8 --eta 0.1 --rounds {ROUNDS} --quiet"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default="build/pageboost")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["tall", "wide"])
    parser.add_argument("--scale", type=float, default=1, help="a factor on the rows")
    parser.add_argument("--device", default="cuda:0", help="that every worker uses")
    parser.add_argument("--devices", type=int, nargs="*", default=[2])
    parser.add_argument("--processes", type=int, nargs="*", default=[2])
    parser.add_argument("--rates", type=float, nargs="+", default=[1])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", default=".")
    return parser.parse_args()


def commands(arguments: argparse.Namespace) -> dict[str, list[str]]:
    """Returns the start of the command for each row of the table. One device is first."""
    train = [str(arguments.program.resolve()), "train", "data.pgb", *JOB.split(), "--device"]
    rows = {"1 device": [*train, arguments.device]}
    for count in arguments.devices:
        rows[f"{count} devices"] = [*train, ",".join([arguments.device] * count)]
    for count in arguments.processes:
        launcher = f"mpirun --oversubscribe --bind-to none -n {count}".split()
        rows[f"{count} processes"] = [*launcher, *train, arguments.device, "--mpi"]
    return rows


def run(command: list[str], folder: str, rate: float) -> Any:
    """Returns the run's JSON report, with the model's bytes added as "model"."""
    outputs = ["--subsample", str(rate), "-o", "model", "--report", "report"]
    subprocess.run([*command, *outputs], cwd=folder, check=True)
    report = json.loads(Path(folder, "report").read_text())
    return report | {"model": Path(folder, "model").read_bytes()}


def round_seconds(report: Any) -> float:
    """Takes the mean after the warm-up, since a sampled run's work falls in a few of its rounds."""
    return statistics.fmean(each["seconds"] for each in report["rounds"][WARM_UP_ROUNDS:])


def measure(arguments: argparse.Namespace, name: str, folder: str, rate: float) -> None:
    """Prints a row for each command. They take turns, so that drift affects all alike."""
    rows = commands(arguments)
    runs = [{row: run(rows[row], folder, rate) for row in rows} for _ in range(arguments.repeats)]
    if len({report["model"] for reports in runs for report in reports.values()}) != 1:
        raise RuntimeError("the number of workers changed the model")
    for row in rows:
        seconds = statistics.median(round_seconds(each[row]) for each in runs)
        ratios = [round_seconds(each[row]) / round_seconds(each["1 device"]) for each in runs]
        report = runs[0][row]
        features = max((share["features"] for share in report.get("shares", [])), default="all")
        print(
            f"| {name} | {rate:g} | {row} | {seconds:.3g} | {statistics.median(ratios):.2f} "
            f"| {features} | {report.get('reduced_bytes', 0) / ROUNDS / 1e6:.1f} |",
            flush=True,
        )


def main() -> None:
    arguments = parse_arguments()
    print("| Workload | Sample | Workers | Seconds a round | Time | Features each | MB a round |")
    print("|---|---|---|--:|--:|--:|--:|")
    for name in arguments.workloads:
        workload = WORKLOADS[name].scaled(arguments.scale)
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            shape = f"--rows {workload.rows} --features {workload.features}"
            synth = [str(arguments.program.resolve()), "synth", *shape.split(), "-o", "data.pgb"]
            subprocess.run([*synth, "--quiet"], cwd=folder, check=True)
            for rate in arguments.rates:
                measure(arguments, name, folder, rate)


if __name__ == "__main__":
    main()
