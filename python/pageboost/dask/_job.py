"""A job as the client sees it: starts a task on each worker, and watches them until all end."""

import asyncio
import concurrent.futures
import contextlib
import itertools
import os
import pickle
import re
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import distributed

from .._errors import Error, UsageError, warn
from ._session import (
    OPERATION,
    POLL_SECONDS,
    Report,
    Session,
    feed_session,
    open_session,
    run_session,
)
from ._transport import WorkerLost

TIMEOUT_SECONDS = 600.0
# How long a failed job waits for its workers to stop, and to send the last checkpoint.
STOP_SECONDS = 10.0

_AFTERWARDS = "run the job again, with resume if it has a checkpoint"


def find_workers(client: Any) -> list[str]:
    """Returns the addresses of the cluster's workers. Those of one host are adjacent."""
    if client.asynchronous:
        raise UsageError("the Dask client is asynchronous; make one with asynchronous=False")
    if not (workers := sorted(client.nthreads())):
        raise UsageError("the Dask cluster has no workers; call client.wait_for_workers first")
    return workers


def _lost(address: str) -> Error:
    return Error(f"the Dask worker {address} was lost, and its log may say why; {_AFTERWARDS}")


def _stalled(addresses: Sequence[str], timeout: float) -> Error:
    return Error(
        f"the job has waited {timeout:g} s for the Dask worker {' and '.join(addresses)}; check "
        f"that worker or give a longer timeout, and {_AFTERWARDS}"
    )


def run_on_workers(
    client: Any, workers: Sequence[str], timeout: float, function: Callable[..., Any], *args: Any
) -> list[Any]:
    """Is `client.run`, but raises if a worker is lost, or does not answer in `timeout` seconds."""

    async def run(address: str) -> Any:
        try:
            call = client.run(function, *args, workers=[address])
            return (await asyncio.wait_for(call, timeout))[address]
        except asyncio.TimeoutError:
            raise _stalled([address], timeout) from None
        except OSError:
            raise _lost(address) from None

    async def run_all() -> list[Any]:
        return await asyncio.gather(*map(run, workers))

    return list(client.sync(run_all))


def wait_for_tasks(client: Any, futures: Sequence[Any], timeout: float) -> None:
    """Raises if a task fails, or none ends for `timeout` seconds. Fetches no result."""
    running = client.processing()
    while True:
        with contextlib.suppress(distributed.TimeoutError):
            distributed.wait(futures, timeout)
            break
        before, running = running, client.processing()
        if running == before:
            raise _stalled([address for address, keys in running.items() if keys], timeout)
    for future in futures:
        if failure := future.exception():
            raise failure


def find_places(client: Any, workers: Sequence[str], timeout: float) -> dict[str, int]:
    """Returns each worker's `place` for `choose_device`."""
    visible = run_on_workers(client, workers, timeout, os.getenv, "CUDA_VISIBLE_DEVICES")
    groups = list(zip(map(distributed.comm.get_address_host, workers), visible, strict=True))
    return {address: groups[:i].count(groups[i]) for i, address in enumerate(workers)}


class Job:
    """Runs a function on each of `workers`, whose ranks are their positions in that list.

    It fails if a worker raises or is lost, or if for `timeout` seconds one does not answer or none
    advances.
    """

    def __init__(self, client: Any, workers: Sequence[str], timeout: float) -> None:
        if not timeout >= 1:
            raise UsageError(f"timeout cannot be {timeout}; give at least 1 second")
        self.name = f"pageboost-{uuid.uuid4().hex}"
        self.kept: list[Any] = []  # futures that keep what `work` returned alive on each worker
        self.partitions: Sequence[Iterator[Any]] = ()  # for each rank, starts the next one's future
        self.on_message: Callable[[Any], None] = lambda message: None
        self.on_checkpoint: Callable[[bytes], None] = lambda content: None
        self._client, self._workers, self._timeout = client, workers, timeout
        self._tasks: list[Any] = []
        self._reports: dict[int, Report] = {}
        self._feeds: dict[int, Any] = {}  # the future that hands each rank its latest partition
        self._messages_seen: Counter[int] = Counter()
        self._warnings: set[str] = set()
        self._silent: set[int] = set()  # the ranks that failed to answer

    def run(self, work: Callable[[Session], object]) -> list[Any]:
        """Calls `work` on every worker, and returns the `result` of each one's session."""
        client, workers = self._client, self._workers
        with contextlib.ExitStack() as stack:
            # Jobs take turns, since each may use all of a worker's spare memory.
            stack.enter_context(distributed.Lock("pageboost", client.scheduler, client.loop))
            if gone := set(workers) - set(client.nthreads()):
                raise _lost(min(gone))
            stack.callback(self._close)
            opening = (self.name, workers, work, self._timeout)
            run_on_workers(client, workers, self._timeout, open_session, *opening)
            # Dask never spills or moves an actor, and drops it when its future is released.
            self._tasks = [
                self._submit(run_session, rank, key=f"{self.name}-{rank}", actor=True)
                for rank in range(len(workers))
            ]
            self._watch()
            self.kept = self._tasks
        return [self._reports[rank].result for rank in range(len(workers))]

    def _submit(self, function: Callable[..., Any], rank: int, *args: Any, **options: Any) -> Any:
        options |= {"workers": [self._workers[rank]], "pure": False, "priority": 1}
        return self._client.submit(function, self.name, rank, *args, **options)

    def _ask(self, rank: int, action: str, seconds: float, **arguments: Any) -> Any:
        """Sends a message to a worker's session, and returns a future of its pickled Report."""
        last = self._reports.get(rank)
        message = {"op": OPERATION, "action": action, "job": self.name, "rank": rank, **arguments}
        message["messages_seen"] = self._messages_seen[rank]
        message["checkpoint_seen"] = last.checkpoint_stamp if last else ""
        answer = self._client.scheduler.proxy(msg=message, worker=self._workers[rank])
        loop = self._client.loop.asyncio_loop
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(answer, seconds), loop)

    def _receive(self, rank: int, answer: Any) -> Report:
        self._silent.add(rank)
        try:
            content = answer.result()
        except asyncio.TimeoutError:
            raise _stalled([self._workers[rank]], self._timeout) from None
        except OSError:
            content = None
        if content is None:
            raise _lost(self._workers[rank])
        self._silent.remove(rank)
        report: Report = pickle.loads(content)
        if report.checkpoint:
            self.on_checkpoint(report.checkpoint)
        self._reports[rank] = report
        self._messages_seen[rank] += len(report.messages)
        for message in report.messages:
            if not isinstance(message, str):
                self.on_message(message)
            elif message not in self._warnings:  # every rank may give the same one
                self._warnings.add(message)
                warn(message)
        return report

    def _watch(self) -> None:
        ranks = range(len(self._workers))
        polls = {self._ask(rank, "poll", self._timeout): rank for rank in ranks}
        last_advance = time.monotonic()
        while not self._has_ended():
            done, _ = concurrent.futures.wait(polls, return_when="FIRST_COMPLETED")
            for answer in done:
                rank = polls.pop(answer)
                before = self._reports.get(rank)
                report = self._receive(rank, answer)
                if not before or report.steps > before.steps:
                    last_advance = time.monotonic()
                if report.partitions_wanted > (before.partitions_wanted if before else 0):
                    self._feeds[rank] = self._submit(
                        feed_session, rank, next(self.partitions[rank])
                    )
                polls[self._ask(rank, "poll", self._timeout)] = rank
            if time.monotonic() - last_advance > self._timeout + 2 * POLL_SECONDS:
                busy = [i for i, it in self._reports.items() if not (it.is_waiting or it.is_done)]
                raise _stalled([self._workers[i] for i in busy or ranks], self._timeout)

    def _has_ended(self) -> bool:
        """Whether every worker has finished. Raises the cause if any has failed."""
        for future in itertools.chain(self._tasks, self._feeds.values()):
            if future.status in ("error", "cancelled"):
                future.result()
        for rank, report in self._reports.items():
            if report.failure:
                self._raise(rank, pickle.loads(report.failure))
        return sum(report.is_done for report in self._reports.values()) == len(self._workers)

    def _raise(self, rank: int, failure: BaseException) -> None:
        """Raises a rank's failure, unless it only repeats that of another, which will follow."""
        if isinstance(failure, WorkerLost):
            raise _lost(failure.args[0])
        if isinstance(failure, Error) and (match := re.match(r"process (\d+): ", str(failure))):
            if int(match[1]) != rank:
                return
            failure.args = (
                f"the Dask worker {self._workers[rank]}: {str(failure)[match.end() :]}",
            )
        raise failure

    def _close(self) -> None:
        """Stops the job on every worker that still answers, and takes their last reports."""
        patience, alive = min(self._timeout, STOP_SECONDS), self._client.nthreads()
        answers = {
            rank: self._ask(rank, "close", 2 * patience, patience=patience)
            for rank, address in enumerate(self._workers)
            if address in alive and rank not in self._silent
        }
        for rank, answer in answers.items():
            with contextlib.suppress(Error):
                self._receive(rank, answer)
        self._tasks, self._feeds, self.partitions = [], {}, ()  # a traceback may keep `self`
