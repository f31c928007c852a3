"""Ctrl-C, and exceptions in the user's code while the library is on the stack."""

import ctypes
import functools
import logging
import os
import signal
import sys
import threading
import time

import duckdb
import numpy as np
import pytest
from samples import NAMES, SMALL, frame, matrix

import pageboost as pgb
from pageboost import _api, _calls

X, Y = matrix()


class Mine(Exception):
    pass


def failing(batch, error):
    yield batch
    yield batch
    raise error


def fail(error, *arguments):
    raise error


FAILURES = {
    "arrays": lambda error: pgb.pack(failing((X, Y), error), "data.pgb"),
    "frames": lambda error: pgb.pack(failing(frame(), error), "data.pgb", label="y"),
    "predict": lambda error: pgb.train(SMALL, (X, Y)).predict(failing(frame()[NAMES], error)),
    "objective": lambda error: pgb.train(SMALL, (X, Y), obj=functools.partial(fail, error)),
    "callback": lambda error: pgb.train(SMALL, (X, Y), callbacks=[functools.partial(fail, error)]),
}


@pytest.mark.parametrize("kind", [Mine, KeyboardInterrupt])
@pytest.mark.parametrize("place", FAILURES)
def test_the_users_exception_comes_back_as_itself(place, kind, folder, capfd):
    error, hook = kind(), sys.unraisablehook
    with pytest.raises(kind) as caught:
        FAILURES[place](error)
    assert caught.value is error
    assert sys.unraisablehook is hook
    assert not list(folder.iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_run_that_an_exception_ends_resumes_with_its_history():
    def interrupt(progress):
        if progress.rounds_done == 3:
            raise KeyboardInterrupt

    def train(params, **more):
        return pgb.train({**SMALL, **params}, (X, Y), evals={"own": (X, Y)}, **more)

    saving = {"checkpoint": "run.pgc", "resume": True}
    with pytest.raises(KeyboardInterrupt):
        train(saving, callbacks=[interrupt])
    seen = []
    resumed = train(saving, callbacks=[lambda progress: seen.append(progress.rounds_done)])
    unbroken = train({})
    assert seen == list(range(4, unbroken.rounds + 1))
    assert resumed.save_raw() == unbroken.save_raw() == train(saving).save_raw()
    assert resumed.history == unbroken.history


def test_a_last_checkpoint_that_fails_does_not_cost_the_model(folder):
    def remove_folder(progress):
        if progress.rounds_done == progress.rounds:
            (folder / "saved").rmdir()

    (folder / "saved").mkdir()
    with pytest.warns(RuntimeWarning, match="saved/run.pgc"):
        booster = pgb.train(
            SMALL | {"checkpoint": "saved/run.pgc"}, (X, Y), callbacks=[remove_folder]
        )
    assert booster.save_raw() == pgb.train(SMALL, (X, Y)).save_raw()


@pytest.mark.parametrize("source", ["data.parquet", "."])
def test_pack_spares_its_input(folder, source):
    frame().to_parquet("data.parquet")
    before = (folder / "data.parquet").read_bytes()
    with pytest.raises(pgb.UsageError, match="would overwrite"):
        pgb.pack(source, "./data.parquet", label="y")
    assert (folder / "data.parquet").read_bytes() == before


def test_an_exception_in_a_logging_filter_comes_back(caplog, monkeypatch):
    monkeypatch.setattr(_calls.log, "filters", [functools.partial(fail, Mine())])
    with caplog.at_level(logging.INFO, "pageboost"), pytest.raises(Mine):
        pgb.train(SMALL, (X, Y))


def test_a_signal_pending_on_entry_to_a_callback_is_not_lost(capfd):
    """`map` raises the signal and calls the callback with no Python code between, as C would."""

    def interrupt_then_call_back():
        with _calls.Job({}) as job:
            callback = job.callback(_api.CancelFn, lambda: None)
            steps = [functools.partial(getattr(ctypes.CDLL(None), "raise"), int(signal.SIGINT))]
            steps.append(functools.partial(callback, None))
            list(map(functools.partial.__call__, steps))

    with pytest.raises(KeyboardInterrupt):
        interrupt_then_call_back()
    assert capfd.readouterr() == ("", "")


def long_query(columns):
    """Returns a job that packs a huge query.

    DuckDB gets one thread, as its workers would keep running the query during later tests.
    """
    connection = duckdb.connect(config={"threads": 1})
    query = connection.sql(f"SELECT {columns} AS y FROM range(3000000000) AS t(i)")
    return functools.partial(pgb.pack, query, "data.pgb", label="y")


def deep_model():
    return pgb.train(SMALL | {"max_depth": 10, "rounds": 20}, (X, Y))


def shap_of_many_rows():
    return functools.partial(deep_model().predict, np.tile(X, (1500, 1)), "shap")


def shap_of_a_file():
    frame(30_000).to_csv("data.csv", index=False)
    booster = pgb.train(SMALL | {"max_depth": 12, "rounds": 20}, frame(3000), label="y")
    return functools.partial(booster.predict, ["data.csv"] * 100, "shap")


def one_long_round():
    params = SMALL | {"rounds": 1, "num_parallel_tree": 1_000_000}
    return functools.partial(pgb.train, params, pgb.Dataset(X, Y))


def many_files():
    frame(5000).to_csv("data.csv", index=False)
    return functools.partial(pgb.pack, ["data.csv"] * 50_000, "data.pgb", label="y")


LONG_JOBS = {
    "pack files": many_files,
    "pack a query": lambda: long_query("i % 7 AS a, i % 5"),
    "pack a sum": lambda: long_query("1 AS a, sum(hash(i))::DOUBLE"),
    "train": one_long_round,
    "predict an array": shap_of_many_rows,
    "predict a file": shap_of_a_file,
}


@pytest.mark.parametrize("name", LONG_JOBS)
def test_ctrl_c_ends_a_long_job_promptly(name, capfd):
    """A timer thread sends SIGINT, which also shows that the job releases the GIL."""
    job = LONG_JOBS[name]()
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    start = time.thread_time()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            job()
    finally:
        timer.cancel()
    assert time.thread_time() - start < 1.5
    assert not os.path.exists("data.pgb")
    assert capfd.readouterr() == ("", "")
