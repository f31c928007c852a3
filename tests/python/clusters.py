"""Local Dask clusters for the tests, and a table to train on."""

import time
from contextlib import contextmanager

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from samples import frame

PARAMS = {"max_depth": 4, "device": "cpu"}
# Where the table's partitions begin and end. The third is empty.
BOUNDS = [0, 300, 700, 700, 1000, 1500, 1800, 2000]


@contextmanager
def start_cluster(workers, folder, **options):
    """Yields a client. Every port is on the loopback interface, and there is no dashboard."""
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(folder),
        **{"memory_limit": None} | options,
    )
    with cluster, Client(cluster) as client:
        yield client


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def table(seed=0):
    """Returns a frame with a column of text. Only the last partition has the town "rare"."""
    rows = frame(BOUNDS[-1], seed)
    town = np.random.default_rng(seed).choice(["north", "south", "east"], len(rows))
    town[-60:] = "rare"
    y = rows.y + 2 * (town == "east") + 9 * (town == "rare")
    return rows.assign(town=pd.array(town, "string"), y=y).set_axis(rows.index + 10)


def divide(rows, bounds=BOUNDS):
    parts = [rows.iloc[begin:end] for begin, end in zip(bounds, bounds[1:], strict=False)]
    return dd.from_map(lambda part: part, parts, meta=rows.iloc[:0])
