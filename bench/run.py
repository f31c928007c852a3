"""Runs pageboost and XGBoost on the same workloads and one GPU, and prints a table.

Needs NumPy, CuPy, nvidia-ml-py and CUDA builds of XGBoost 3. docs/performance.md gives the method.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cupy as cp
import meters
from ours import NAME, Pageboost, Run
from results import HEADER, MIB, Case, Record, Result, table_rows
from workloads import CPU_ROUNDS, SETTINGS, WORKLOADS, Workload

# Makes every sampled round read the data once, so that the rounds are alike.
PASS_A_ROUND = {"refit": "none", "trees_per_pass": 1}


class Bench:
    """Packs one workload, and has a method for each benchmark case that runs on it."""

    def __init__(
        self, ours: Pageboost, peers: list[Path], workload: Workload, folder: Path
    ) -> None:
        self.ours, self.peers, self.workload, self.folder = ours, peers, workload, folder
        self.data = folder / "data.pgb"
        self.pack_seconds = ours.pack(workload, self.data)
        self.link_rate, self.memory_rate = meters.copy_rates()
        info = subprocess.check_output([ours.program, "info", self.data], text=True)
        self.decoded_bytes = workload.rows * int(re.findall(r"(\d+) bytes a row", info)[0])
        self.models: dict[object, bytes] = {}

    def train(self, **options: object) -> Run:
        """Trains, and checks that the model is identical under other budgets and devices."""
        path = self.folder / "model.json"
        run = self.ours.train(self.workload, self.data, path, **options)
        job = tuple(options.get(name) for name in ["subsample", "rounds", *PASS_A_ROUND])
        if self.models.setdefault(job, path.read_bytes()) != path.read_bytes():
            raise RuntimeError(f"{options} gave another model than the run before")
        return run

    def run_peers(self, mode: str, *more: Path) -> list[Result]:
        cp.get_default_memory_pool().free_all_blocks()
        script = Path(__file__).resolve().with_name("peer.py")
        command = [sys.executable, script, mode, self.workload.name, self.workload.rows, *more]
        results = []
        for peer in self.peers:
            # XGBoost dropped its single-page mode in 3.2, so older versions run only that.
            if (mode == "single-long") != any(peer.glob("xgboost-3.[01].*")):
                continue
            start = time.perf_counter()
            output = subprocess.check_output(
                [str(word) for word in command],
                cwd=self.folder,
                env=os.environ | {"PYTHONPATH": str(peer), "PYTHONWARNINGS": "ignore"},
            )
            results.append(Result(**json.loads(output.splitlines()[-1])))
            results[-1].wall_seconds = None if more else time.perf_counter() - start
        return results

    def case(self, name: str, ours: Result, remark: str, peers: list[Result]) -> Case:
        ours.remark = remark
        return Case(name, self.workload.name, ours, peers)

    def link_share(self, run: Run) -> str:
        share = run.rate("link") / self.link_rate
        return f"{share:.0%} of the link's {self.link_rate / 1e9:.1f} GB/s"

    def pack(self) -> Case:
        rate = self.workload.rows * self.workload.features / self.pack_seconds
        return self.case("Pack", Result(NAME, self.pack_seconds), f"{rate / 1e9:.2f} G cells/s", [])

    def resident(self) -> Case:
        result = self.train().result
        # Histograms read every row at the root and, with subtraction, at most half on other levels.
        summed_bytes = self.decoded_bytes * (1 + int(str(SETTINGS["max_depth"]))) / 2
        share = summed_bytes / result.seconds / self.memory_rate
        remark = f"{share:.0%} of the memory's {self.memory_rate / 1e9:.0f} GB/s"
        return self.case("Resident", result, remark, self.run_peers("resident"))

    def tenth(self) -> Case:
        tenth, data = self.workload.scaled(0.1), self.folder / "tenth.pgb"
        self.ours.pack(tenth, data)
        result = self.ours.train(tenth, data, self.folder / "tenth.json").result
        remark = (
            f"all the rows take {self.train().result.seconds / result.seconds:.1f} times as long"
        )
        return self.case("Resident, a tenth of the rows", result, remark, [])

    def unsampled(self) -> Case:
        peers = self.run_peers("paged")
        budget = min(peers, key=lambda peer: peer.seconds).gpu_bytes or 0
        run = self.train(gpu_memory=budget)
        remark = f"budget {budget // MIB}M; {self.link_share(run)}"
        return self.case("Pages in RAM, no sample", run.result, remark, peers)

    def disk(self) -> Case:
        # The skewed pages are small, so they need smaller budgets to be left on the disk.
        gpu, host = ("640M", "256M") if self.workload.name == "skewed" else ("1.5G", "2G")
        run = self.train(subsample=0.1, gpu_memory=gpu, host_memory=host, **PASS_A_ROUND)
        ceiling = meters.disk_rate(self.ours.program.parent, self.data)
        remark = f"{run.rate('disk') / ceiling:.0%} of the disk's {ceiling / 1e9:.2f} GB/s"
        if self.workload.name == "skewed":
            gain = self.decoded_bytes / ceiling / run.result.seconds
            ratio = self.decoded_bytes / self.data.stat().st_size
            remark += f"; {gain:.2f}x reading raw pages, which shrink {ratio:.2f}x"
        return self.case("Pages on disk, 10% sample", run.result, remark, [])

    def predict(self) -> Case:
        self.train(subsample=0.1, rounds=500, **PASS_A_ROUND)
        model, values = self.folder / "model.json", self.workload.prediction_batch()
        seconds = self.ours.predict(model, values)[1]
        result = Result(NAME, seconds, loss=self.ours.loss(model, self.workload))
        remark = f"{len(values):,} rows; {values.nbytes / seconds / self.link_rate:.0%} of the link"
        return self.case("Predict, 500 trees", result, remark, self.run_peers("predict", model))

    def cpu(self) -> Case:
        self.train(rounds=CPU_ROUNDS)
        result = self.train(rounds=CPU_ROUNDS, device="cpu").result
        remark = f"{len(os.sched_getaffinity(0))} cores; the same model as the GPU's"
        return self.case("CPU", result, remark, self.run_peers("cpu"))


LARGE = ["tall", "wide"]
CASES: dict[Callable[[Bench], Case], list[str]] = {
    Bench.pack: LARGE,
    Bench.resident: [*LARGE, "skewed", "small"],
    Bench.tenth: LARGE,
    Bench.unsampled: LARGE,
    Bench.disk: [*LARGE, "skewed"],
    Bench.predict: LARGE,
    Bench.cpu: LARGE,
}


def parse_arguments() -> argparse.Namespace:
    names = [case.__name__ for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="+", type=Path, help="folders that each hold an XGBoost")
    parser.add_argument("--build", type=Path, default="build", help="pageboost's build folder")
    parser.add_argument("--cases", nargs="+", choices=names, default=names)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1, help="a factor on the rows")
    parser.add_argument("--scratch", default=".", help="a folder on the disk to measure")
    parser.add_argument("--record", type=Path, help="a JSON file whose cases this run's replace")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    ours = Pageboost(arguments.build.resolve(), meters.make_context())
    peers = [peer.resolve() for peer in arguments.peers]
    record = Record(arguments.record)
    print(HEADER, flush=True)
    for name in arguments.workloads:
        chosen = [
            case for case in CASES if case.__name__ in arguments.cases and name in CASES[case]
        ]
        if not chosen:
            continue
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            workload = WORKLOADS[name].scaled(arguments.scale)
            bench = Bench(ours, peers, workload, Path(folder).resolve())
            for measure in chosen:
                case = measure(bench)
                record.add(case)
                print(table_rows(case), flush=True)


if __name__ == "__main__":
    main()
