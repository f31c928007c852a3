"""Times one job in several numbers of processes under mpirun, and prints a table.

Needs only the program and MPI. docs/processes.md gives the method.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

JOB = "--objective binary:logistic --max-depth 8 --eta 0.1 --quiet"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default="build/pageboost")
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--features", type=int, default=32)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="of each process")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", default=".")
    return parser.parse_args()


def train(arguments: argparse.Namespace, folder: str, processes: int, rate: float) -> Any:
    """Trains under mpirun. Returns the JSON report, with the model's bytes added as "model"."""
    launcher = f"mpirun --oversubscribe --bind-to none -n {processes}"
    options = (
        f"train data.pgb {JOB} --subsample {rate} --rounds {arguments.rounds} --mpi "
        f"--device {arguments.device} --threads {arguments.threads} -o model --report report"
    )
    words = [*launcher.split(), str(arguments.program.resolve()), *options.split()]
    subprocess.run(words, cwd=folder, check=True)
    report = json.loads(Path(folder, "report").read_text())
    return report | {"model": Path(folder, "model").read_bytes()}


def round_seconds(report: Any) -> float:
    return statistics.fmean(each["seconds"] for each in report["rounds"])


def measure(arguments: argparse.Namespace, folder: str, rate: float) -> None:
    """Prints a row per process count. Runs are interleaved, so that drift affects all alike."""
    runs = [
        {count: train(arguments, folder, count, rate) for count in arguments.processes}
        for _ in range(arguments.repeats)
    ]
    if len({report["model"] for run in runs for report in run.values()}) != 1:
        raise RuntimeError("the number of processes changed the model")
    first = arguments.processes[0]
    for count in arguments.processes:
        seconds = statistics.median(round_seconds(run[count]) for run in runs)
        speeds = sorted(round_seconds(run[first]) / round_seconds(run[count]) for run in runs)
        reduced = runs[0][count].get("reduced_bytes", 0) / arguments.rounds
        print(
            f"| {rate:g} | {count} | {seconds:.3g} | {statistics.median(speeds):.2f}x "
            f"({speeds[0]:.2f} to {speeds[-1]:.2f}) | {reduced / 1e6:.1f} |",
            flush=True,
        )


def main() -> None:
    arguments = parse_arguments()
    print("| Sample | Processes | Seconds a round | Speed | MB reduced a round |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        shape = f"--rows {arguments.rows} --features {arguments.features} --page-size 4M"
        synth = [str(arguments.program.resolve()), "synth", *shape.split(), "-o", "data.pgb"]
        subprocess.run(synth, cwd=folder, check=True)
        for rate in [1, 0.1]:
            measure(arguments, folder, rate)


if __name__ == "__main__":
    main()
