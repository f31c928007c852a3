"""Times whole runs whose samples serve several rounds against XGBoost's paged mode, on one GPU.

It needs what run.py does. docs/sampling.md gives the method.
"""

import argparse
import tempfile
from math import nan
from pathlib import Path

import meters
from ours import Pageboost
from run import LARGE, Bench
from workloads import LONG_ROUNDS, WORKLOADS

SAMPLED = {"subsample": 0.1, "gpu_memory": "1.5G"}
RUNS: dict[str, dict[str, object]] = {
    "1": SAMPLED,
    "4": SAMPLED | {"trees_per_pass": 4},
    "16": SAMPLED | {"trees_per_pass": 16},
    "auto": SAMPLED | {"trees_per_pass": "auto"},
    "auto, from disk": SAMPLED | {"trees_per_pass": "auto", "host_memory": "2G"},
    "no sample or budget": {},
}


def measure(bench: Bench) -> None:
    name = bench.workload.name
    [peer] = bench.run_peers("paged-long")
    peer_loss = peer.loss or nan
    print(f"| {name} | {peer.trainer}, paged | | {peer.seconds:.1f} | | {peer_loss:.5f} | |")
    for label, options in RUNS.items():
        run = bench.train(rounds=LONG_ROUNDS, **options)
        seconds, loss = run.result.wall_seconds or nan, run.result.loss or nan
        print(
            f"| | {label} | {run.passes} | {seconds:.1f} | {peer.seconds / seconds:.1f}x "
            f"| {loss:.5f} | {loss / peer_loss - 1:+.2%} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="a folder that holds an XGBoost")
    parser.add_argument("--build", type=Path, default="build", help="pageboost's build folder")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=LARGE)
    parser.add_argument("--scratch", default=".", help="a folder on the disk to measure")
    arguments = parser.parse_args()
    ours = Pageboost(arguments.build.resolve(), meters.make_context())
    print("| Workload | Trees a pass | Passes | Seconds | Speed | Log loss | Difference |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in arguments.workloads:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            measure(
                Bench(ours, [arguments.peer.resolve()], WORKLOADS[name], Path(folder).resolve())
            )


if __name__ == "__main__":
    main()
