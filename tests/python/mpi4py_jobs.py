"""The script that test_mpi4py.py runs on three MPI ranks. A failed assertion ends them all."""

import os
import signal

import numpy as np
import pytest
from mpi4py import MPI

import pageboost

comm = MPI.COMM_WORLD
rank = comm.Get_rank()
random = np.random.default_rng(0)
X = random.normal(size=(3000, 5))
y = (X[:, 0] * X[:, 1] > 0).astype(int)
PARAMS = {"objective": "binary:logistic", "subsample": 0.5, "device": "cpu", "threads": 1}

cuts = pageboost.Dataset(X[:500], y[:500])
whole = pageboost.Dataset(X, y, like=cuts)
wanted = pageboost.train(PARAMS, whole, 5, evals={"valid": (X, y)})

# Each rank has different rows, and rank 1 has none.
own = [slice(0, 1000), slice(0, 0), slice(1000, 3000)][rank]
shard = None if rank == 1 else pageboost.Dataset(X[own], y[own], like=cuts)
got = pageboost.train(PARAMS, shard, 5, evals={"valid": (X[own], y[own])}, comm=comm)
assert got.save_raw() == wanted.save_raw()
assert got.history == wanted.history

# Packed together, the ranks' rows have the cuts of them all.
together = pageboost.Dataset(X[own], y[own], comm=comm)
got = pageboost.train(PARAMS, together, 5, comm=comm)
assert got.save_raw() == pageboost.train(PARAMS, (X, y), 5).save_raw()

# Every rank passes the same rows, which must be counted only once.
got = pageboost.train({**PARAMS, "page_size": "4K"}, (X, y), 5, comm=comm)
assert got.save_raw() == pageboost.train(PARAMS, (X, y), 5).save_raw()

# Features are dropped from page files, also for the rank that has none.
path = f"shard{rank}.pgb"
pageboost.pack(X[:500], f"cuts{rank}.pgb", label=y[:500])
if rank != 1:
    pageboost.pack(X[own], path, label=y[own], like=f"cuts{rank}.pgb")
got = pageboost.train({**PARAMS, "drop": [2]}, None if rank == 1 else path, 5, comm=comm)
assert got.features == 4
comm.Barrier()
alone = pageboost.train({**PARAMS, "drop": [2]}, ["shard0.pgb", "shard2.pgb"], 5)
assert got.save_raw() == alone.save_raw()
with pytest.raises(pageboost.UsageError, match="different features"):
    pageboost.train({**PARAMS, "drop": [rank]}, None if rank == 1 else path, 5, comm=comm)

# A custom objective sees only this process's rows.
seen = []


def squared(margins, labels):
    seen.append(len(labels))
    return margins - labels, 1.0


got = pageboost.train({"device": "cpu"}, shard, 2, obj=squared, comm=comm)
assert sum(seen) == 2 * len(X[own])
assert got.save_raw() == pageboost.train({"device": "cpu"}, whole, 2, obj=squared).save_raw()

stop = [lambda progress: rank == 2 and progress.rounds_done == 3]
assert pageboost.train(PARAMS, shard, 5, callbacks=stop, comm=comm).rounds == 3

with pytest.raises(pageboost.DataError, match="process 1 has other features or cuts"):
    pageboost.train(PARAMS, (X[rank::3], y[rank::3]), 5, comm=comm)

with pytest.raises(pageboost.UsageError, match="order of their validation sets"):
    pageboost.train(PARAMS, shard, 1, evals=dict.fromkeys("ab" if rank else "ba", cuts), comm=comm)

with pytest.raises(pageboost.UsageError, match="max_dept"):
    pageboost.train({**PARAMS, "max_dept": 3} if rank == 1 else PARAMS, shard, 5, comm=comm)

expected = (ZeroDivisionError, "by zero") if rank == 2 else (pageboost.Error, "process 2: ZeroDiv")
with pytest.raises(expected[0], match=expected[1]):
    pageboost.train(PARAMS, shard, 5, callbacks=[lambda _: 1 / (2 - rank)], comm=comm)

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
for delay in [0.01, 0.02, 0.03]:

    def arm(progress, delay=delay):
        if rank == 0 and progress.rounds_done == 1:
            signal.setitimer(signal.ITIMER_REAL, delay)

    with pytest.raises(KeyboardInterrupt if rank == 0 else pageboost.Error):
        pageboost.train(PARAMS, shard, 100000, callbacks=[arm], comm=comm)

print(f"process {rank} is done")
