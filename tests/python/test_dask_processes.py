"""pageboost.dask on workers that are processes: their number, their GPU, and their loss."""

import os
import signal
import time

import numpy as np
import pytest
from clusters import PARAMS, divide, start_cluster, table, wait_until
from samples import trees

import pageboost
import pageboost.dask as pbd

ROWS = table()


def shrink(client, workers):
    client.cluster.scale(workers)
    wait_until(lambda: len(client.nthreads()) == workers)


def test_any_number_of_workers_gives_the_model_of_one_process(folder):
    runs = [PARAMS, PARAMS | {"subsample": 0.3}]
    expected = [pageboost.train(params, ROWS, 5, label="y") for params in runs]
    assert "rare" in expected[0].categories["town"]
    with start_cluster(5, folder) as client:
        for workers in (5, 2, 1):
            shrink(client, workers)
            with pbd.pack(client, divide(ROWS), label="y") as data:
                assert len(data.workers) == workers
                for params, one in zip(runs, expected, strict=True):
                    assert pbd.train(client, params, data, 5).save_raw() == one.save_raw()


def test_a_run_resumes_after_a_killed_worker_and_a_frozen_one(folder):
    path = folder / "run.pgc"
    params = PARAMS | {"checkpoint": path, "resume": True, "checkpoint_interval": 0}

    def send(number, after_rounds):
        """Returns a callback that signals its worker, once the client has a newer checkpoint."""
        size = path.stat().st_size if path.exists() else 0

        def callback(progress):
            if progress.rounds_done == after_rounds:
                while not path.exists() or path.stat().st_size == size:
                    time.sleep(0.05)
                os.kill(os.getpid(), number)

        return [callback]

    with start_cluster(3, folder / "workers") as client:
        data = pbd.pack(client, divide(ROWS), label="y")
        with pytest.raises(pageboost.Error, match=f"worker {data.workers[0]} was lost"):
            pbd.train(client, params, data, 9, callbacks=send(signal.SIGKILL, 3))
        wait_until(lambda: data.workers[0] not in client.nthreads())
        with pytest.raises(pageboost.Error, match="pack the data again"):
            pbd.train(client, params, data, 9)
        client.wait_for_workers(3)  # the nanny starts another

        shrink(client, 2)
        data = pbd.pack(client, divide(ROWS), label="y")
        frozen = client.run(os.getpid)[data.workers[0]]
        try:
            with pytest.raises(pageboost.Error, match=f"3 s for .* {data.workers[0]};"):
                pbd.train(client, params, data, 9, callbacks=send(signal.SIGSTOP, 6), timeout=3)
        finally:
            os.kill(frozen, signal.SIGCONT)

        def check(progress):
            assert progress.rounds_done > 2  # each of the two runs has added to the checkpoint

        resumed = pbd.train(client, params, data, 9, callbacks=[check])
    assert resumed.save_raw() == pageboost.train(PARAMS, ROWS, 9, label="y").save_raw()


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_two_workers_share_a_gpu(device, folder):
    def check(progress):
        assert progress.gpu_bytes > 0

    one = pageboost.train(PARAMS, ROWS, 5, label="y")
    with start_cluster(2, folder, memory_limit="4GiB") as client:
        params, data = PARAMS | {"device": device}, divide(ROWS)
        many = pbd.train(client, params, data, 5, label="y", callbacks=[check])
        predictions = pbd.predict(client, many, data, device=device).compute()
    assert trees(many) == trees(one)
    assert np.array_equal(predictions, one.predict(ROWS))
