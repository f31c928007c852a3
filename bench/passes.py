"""Times whole sampled runs against XGBoost's external memory, on one GPU.

It has the same requirements as run.py. docs/performance.md gives the method.
"""

import argparse
import tempfile
from math import nan
from pathlib import Path

import meters
from ours import Pageboost
from results import Result
from run import LARGE, Bench
from workloads import LONG_ROUNDS, WORKLOADS

SAMPLED = {"subsample": 0.1, "gpu_memory": "1.5G"}
RUNS: dict[str, dict[str, object]] = {
    "10% sample": SAMPLED,
    "from disk": SAMPLED | {"host_memory": "2G"},
    "`--subsample auto`": SAMPLED | {"subsample": "auto"},
    "`--refit none`": SAMPLED | {"refit": "none"},
    "no sample or budget": {},
}


def measure(bench: Bench) -> None:
    """Speeds are against the first peer's external memory, and losses against its unsampled run."""
    unsampled, paged = bench.run_peers("resident-long")[0], bench.run_peers("paged-long")[0]

    def print_row(label: str, result: Result, seconds: float, passes: object = "") -> None:
        loss = result.loss or nan
        print(
            f"| {bench.workload.name} | {result.trainer}, {label} | {passes} | {seconds:.1f} "
            f"| {paged.seconds / seconds:.1f}x | {loss:.5f} "
            f"| {loss / (unsampled.loss or nan) - 1:+.2%} |",
            flush=True,
        )

    print_row("no sample or budget", unsampled, unsampled.seconds)
    print_row("10% sample", paged, paged.seconds)
    for single in bench.run_peers("single-long"):
        print_row("`extmem_single_page`", single, single.seconds)
    for label, options in RUNS.items():
        run = bench.train(rounds=LONG_ROUNDS, **options)
        print_row(label, run.result, run.result.wall_seconds or nan, run.passes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="+", type=Path, help="folders that each hold an XGBoost")
    parser.add_argument("--build", type=Path, default="build", help="pageboost's build folder")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=LARGE)
    parser.add_argument("--scratch", default=".", help="a folder on the disk to measure")
    arguments = parser.parse_args()
    ours = Pageboost(arguments.build.resolve(), meters.make_context())
    peers = [peer.resolve() for peer in arguments.peers]
    print("| Workload | Run | Passes | Seconds | Speed | Log loss | Difference |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in arguments.workloads:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            measure(Bench(ours, peers, WORKLOADS[name], Path(folder).resolve()))


if __name__ == "__main__":
    main()
