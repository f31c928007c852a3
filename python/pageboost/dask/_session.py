"""A job as one worker sees it: the task that runs it, and the handler of its messages.

The client polls each worker for a Report, through the scheduler. A worker stops the job if the
client has left the cluster, or has not polled for the job's timeout.
"""

import asyncio
import contextlib
import os
import queue
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import secede
from distributed.core import error_message
from distributed.protocol import pickle

from .._calls import between_pages
from .._errors import Error, forward_warning
from ._transport import WorkerTransport

OPERATION = "pageboost"  # the name of our handler on a worker
POLL_SECONDS = 0.5  # the longest that a worker holds back its answer to a poll

# By job and rank. There is more than one rank if workers share a process.
_sessions: dict[tuple[str, int], "Session"] = {}


@dataclass
class Report:
    """The state of a job on one worker."""

    steps: int  # grows as long as the job advances
    is_waiting: bool  # for other workers
    partitions_wanted: int  # so far
    messages: list[Any]  # those that the client has not seen
    checkpoint: bytes | None  # if the client has not seen it
    checkpoint_stamp: str
    is_done: bool
    result: Any
    failure: bytes | None  # a pickled exception


class Session:
    """Runs `work(session)` in a task. Its other methods run on the worker's event loop."""

    def __init__(
        self,
        worker: Any,
        job: str,
        addresses: Sequence[str],
        work: Callable[["Session"], object],
        timeout: float,
    ) -> None:
        self.worker, self.job, self.rank = worker, job, addresses.index(worker.address)
        self.transport = WorkerTransport(addresses, self.rank)
        self.messages: list[Any] = []  # for the client; text is a warning
        self.result: Any = None  # for the client
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()  # partitions, or None to stop
        self._work, self._timeout = work, timeout
        self._steps = self._partitions_wanted = 0
        self._failure: bytes | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="pageboost-", dir=worker.local_directory)
        self._checkpoint: Path | None = None
        self._task: Any = None  # Dask's record of it, once it runs
        self._loop = asyncio.get_running_loop()
        self._has_news, self._done, self._closed = (asyncio.Event() for _ in range(3))
        self._last_poll = self._loop.time()
        # Kept because asyncio holds only a weak reference to a task.
        self._watcher = asyncio.create_task(self._watch_client())

    def run(self) -> object:
        """Does the work, and returns what it wants to be kept on this worker."""
        secede()  # gives up its thread in Dask's pool, which may be needed to compute partitions
        self._task = self.worker.state.tasks[self.worker.get_current_task()]
        between_pages.set(self._step)
        forward_warning.set(self.messages.append)
        try:
            greeting = {"op": OPERATION, "action": "connect", "job": self.job}
            self.transport.connect(greeting, self.worker.connection_args)
            return self._work(self)
        except BaseException as failure:
            self._failure = error_message(self.transport.failure or failure)["exception"].data
            return None
        finally:
            self._loop.call_soon_threadsafe(self._done.set)
            self._loop.call_soon_threadsafe(self._has_news.set)

    def _step(self) -> None:
        self._steps += 1
        if self._closed.is_set():
            raise Error("the job was stopped")

    def partitions(self, count: int) -> Iterator[Any]:
        """Yields this worker's partitions. The next one is computed while one is in use."""

        def ask() -> None:
            self._partitions_wanted = min(self._partitions_wanted + 1, count)
            self._loop.call_soon_threadsafe(self._has_news.set)

        def take() -> Any:
            partition = self.inbox.get()
            self._step()
            ask()
            return partition

        ask()
        return (take() for _ in range(count))

    def make_path(self, name: str) -> Path:
        """Returns a path that lasts as long as the job, and that messages show as just `name`."""
        folder = Path(tempfile.mkdtemp(dir=self._folder.name))
        descriptor = os.open(folder, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        (folder / "0").mkdir()
        return Path(f"/proc/self/fd/{descriptor}/0", name)  # the form that `message_text` shortens

    def copy_checkpoint(self, name: str, content: bytes | None) -> Path:
        """Returns the path of a copy of the client's checkpoint. Reports carry changes back."""
        path = self.make_path(name)
        if content:
            path.write_bytes(content)
        self._checkpoint = path
        return path

    def _read_checkpoint(self, path: Path, seen: str) -> tuple[bytes | None, str]:
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            status = os.fstat(file.fileno())
            stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
            return None if stamp == seen else file.read(), stamp
        return None, seen

    async def _report(self, messages_seen: int, checkpoint_seen: str) -> bytes:
        is_done = self._done.is_set()  # first, so that a last report has the last checkpoint
        checkpoint: tuple[bytes | None, str] = (None, "")
        if path := self._checkpoint:
            checkpoint = await asyncio.to_thread(self._read_checkpoint, path, checkpoint_seen)
        report = Report(
            self._steps + self.transport.operations,
            self.transport.is_waiting,
            self._partitions_wanted,
            self.messages[messages_seen:],
            *checkpoint,
            is_done,
            self.result if is_done else None,
            self._failure if is_done else None,
        )
        return bytes(pickle.dumps(report))

    async def on_connect(self, comm: Any, peer: int) -> None:
        """Lends a peer's connection to the transport. Dask reads it again when this returns."""
        self.transport.accept(peer, comm)
        await self._closed.wait()

    async def on_poll(self, comm: Any, **seen: Any) -> bytes:
        self._last_poll = self._loop.time()
        await _wait(self._has_news, POLL_SECONDS)
        self._has_news.clear()
        return await self._report(**seen)

    async def on_close(self, comm: Any, patience: float, **seen: Any) -> bytes:
        """Stops the job, and gives it `patience` seconds to write a last checkpoint."""
        self._stop()
        try:
            await _wait(self._done, patience)
            return await self._report(**seen)
        finally:
            self._close()

    async def _watch_client(self) -> None:
        while self._loop.time() - self._last_poll < self._timeout + 2 * POLL_SECONDS:
            is_dropped = self._task and self._task.state in ("cancelled", "released", "forgotten")
            if is_dropped or (self.job, self.rank) not in _sessions:
                break
            await asyncio.sleep(POLL_SECONDS)
        self._close()

    def _stop(self) -> None:
        self._closed.set()
        self._has_news.set()
        self.transport.close()
        self.inbox.put(None)

    def _close(self) -> None:
        self._stop()
        _sessions.pop((self.job, self.rank), None)
        self._folder.cleanup()


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


async def _handle(comm: Any, action: str, job: str, rank: int, **arguments: Any) -> Any:
    session = _sessions.get((job, rank))
    return session and await getattr(session, f"on_{action}")(comm, **arguments)


def open_session(job: str, *arguments: Any, dask_worker: Any) -> None:
    """Runs on every worker before any starts its task, so that all can take connections."""
    session = Session(dask_worker, job, *arguments)
    _sessions[job, session.rank] = session
    dask_worker.handlers[OPERATION] = _handle


def run_session(job: str, rank: int) -> object:
    session = _sessions.get((job, rank))
    return session and copy_context().run(session.run)


def feed_session(job: str, rank: int, partition: Any) -> None:
    if session := _sessions.get((job, rank)):
        session.inbox.put(partition)
