"""Trains a local Dask cluster on Parquet that is far larger than its memory, and prints a table.

The job runs twice: once undisturbed, and once with a worker killed midway, after which it resumes
from its checkpoint. The script fails if Dask pauses or loses a worker of its own accord, or if the
two models differ. It needs the package and its `dask` extra.
"""

import argparse
import math
import os
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.utils import parse_bytes
from distributed import Client, LocalCluster

import pageboost
import pageboost.dask

MIB = 1 << 20
FEATURES = 31
TOWNS = [f"town {number}" for number in range(40)]
PARAMS = {"objective": "binary:logistic", "max_depth": 6, "subsample": 0.1}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="of each worker")
    parser.add_argument("--memory-limit", type=parse_bytes, default="600MiB", help="of each worker")
    parser.add_argument("--ratio", type=float, default=5, help="the frames' size over all limits")
    parser.add_argument("--partition-rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scratch", default=".")
    return parser.parse_args()


def make_partition(number: int, rows: int) -> Any:
    random = np.random.default_rng(number)
    x = random.normal(size=(rows, FEATURES)).round(2)
    town = random.integers(len(TOWNS), size=rows)
    margin = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3:9].sum(1) / 3 + (town % 3 - 1)
    frame = pd.DataFrame(x, columns=[f"x{index}" for index in range(FEATURES)])
    label = (margin > random.logistic(size=rows)).astype(np.int8)
    return frame.assign(town=pd.Categorical.from_codes(town, TOWNS), y=label)


def write_table(arguments: argparse.Namespace, folder: Path) -> int:
    """Writes the Parquet files, and returns the bytes that they take as pandas frames."""
    folder.mkdir()
    wanted = arguments.ratio * arguments.workers * arguments.memory_limit
    each = int(make_partition(0, arguments.partition_rows).memory_usage(deep=True).sum())
    count: int = math.ceil(wanted / each)
    for number in range(count):
        make_partition(number, arguments.partition_rows).to_parquet(folder / f"{number}.parquet")
    return count * each


def peak_bytes() -> int:
    """Returns the most memory that this process has ever had resident."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def count_mishaps(client: Any) -> tuple[int, int]:
    """Returns how often workers have paused, and how many have left the cluster."""
    events = [event for log in client.get_events().values() for _, event in log]
    kinds = Counter(
        (event.get("action"), event.get("status"), "worker" in event)
        for event in events
        if isinstance(event, dict)
    )
    # A removal is logged twice, and only one of the two names the worker.
    return kinds["worker-status-change", "paused", False], kinds["remove-worker", None, True]


def run(client: Any, name: str, table: Path, params: dict[str, Any], **options: Any) -> bytes:
    """Packs and trains, and prints a row of the table."""
    started = time.perf_counter()
    with pageboost.dask.pack(client, dd.read_parquet(table), label="y") as data:
        packed = time.perf_counter()
        model = pageboost.dask.train(client, params, data, **options)
    seconds = f"{packed - started:.0f} | {time.perf_counter() - packed:.0f}"
    peak = max(client.run(peak_bytes).values()) / MIB
    pauses, losses = count_mishaps(client)
    cells = f"{len(data.workers)} | {data.rows} | {seconds} | {peak:.0f} | {pauses} | {losses}"
    print(f"| {name} | {cells} |", flush=True)
    return model.save_raw()


def measure(client: Any, arguments: argparse.Namespace, table: Path, checkpoint: Path) -> None:
    rounds = arguments.rounds
    params = PARAMS | {"rounds": rounds, "device": arguments.device}
    whole = run(client, "undisturbed", table, params)
    if count_mishaps(client) != (0, 0):
        raise RuntimeError("a worker was paused or lost")

    def kill(progress: pageboost.Progress) -> None:
        """Kills the first worker, which is the one that writes checkpoints."""
        if progress.rounds_done > rounds // 2:
            while not checkpoint.exists():
                time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGKILL)

    def check_resumed(progress: pageboost.Progress) -> None:
        if progress.rounds_done == 1:
            raise RuntimeError("the run started afresh")

    params |= {"checkpoint": checkpoint, "checkpoint_interval": 0, "resume": True}
    try:
        run(client, "to be killed", table, params, callbacks=[kill])
    except pageboost.Error as error:
        message = str(error)
    else:
        raise RuntimeError("the run outlived its worker")
    client.wait_for_workers(arguments.workers)  # the nanny starts another
    if run(client, "resumed", table, params, callbacks=[check_resumed]) != whole:
        raise RuntimeError("the resumed run gave another model")
    if count_mishaps(client) != (0, 1):
        raise RuntimeError("a worker was paused, or a second one was lost")
    print(f"\nThe models are identical. The killed run ended with: {message}")


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name:
        folder = Path(name).resolve()
        size, limit = write_table(arguments, folder / "table"), arguments.memory_limit
        print(
            f"The frames take {size / MIB:.0f} MiB, {size / limit / arguments.workers:.2f} times "
            f"the {arguments.workers} x {limit / MIB:.0f} MiB of the workers.\n"
        )
        print("| Run | Workers | Rows | Pack s | Train s | Peak MiB a worker | Pauses | Lost |")
        print("|---" * 8 + "|")
        cluster = LocalCluster(
            n_workers=arguments.workers,
            threads_per_worker=arguments.threads,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder),
        )
        with cluster, Client(cluster) as client:
            measure(client, arguments, folder / "table", folder / "run.pgc")


if __name__ == "__main__":
    main()
