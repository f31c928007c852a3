"""The collective operations among a job's workers, over Dask's own connections.

Each pair of workers has one connection, which the higher rank opens to the lower one's Dask port.
Operations run on the worker's event loop, while the job's thread waits.
"""

import asyncio
import concurrent.futures
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

import numpy as np
from distributed.comm import connect
from distributed.protocol import to_serialize
from numpy.typing import NDArray

from .._comm import Transport
from .._errors import Error

# Up to this size, an allreduce's time depends on the number of messages, and not on their bytes.
SMALL_BYTES = 1 << 12


class WorkerLost(Error):
    """The worker at the address `args[0]` cannot be reached."""


class WorkerTransport(Transport):
    """One worker's end of the connections. Create it on the worker's event loop."""

    def __init__(self, addresses: Sequence[str], rank: int) -> None:
        self.rank, self.processes = rank, len(addresses)
        self.operations = 0  # how many have finished
        self.failure: BaseException | None = None  # the first, after which all operations fail
        self._addresses = addresses
        self._loop = asyncio.get_running_loop()
        self._comms: dict[int, asyncio.Future[Any]] = {
            peer: self._loop.create_future() for peer in range(self.processes) if peer != rank
        }
        self._peers = list(self._comms)
        self._running: asyncio.Task[Any] | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether the job's thread is in an operation, and so may be waiting for its peers."""
        return self._running is not None

    def connect(self, greeting: Mapping[str, Any], connection_args: Mapping[str, Any]) -> None:
        """Connects to the lower ranks, whose handlers of `greeting` must call `accept`."""

        async def greet(peer: int) -> None:
            try:
                comm = await connect(self._addresses[peer], **connection_args)
                self.accept(peer, comm)
                await comm.write({**greeting, "rank": peer, "peer": self.rank, "reply": False})
            except OSError:
                raise WorkerLost(self._addresses[peer]) from None

        async def greet_all() -> None:
            await asyncio.gather(*map(greet, range(self.rank)))

        self._run(greet_all)

    def accept(self, peer: int, comm: Any) -> None:
        if self._comms[peer].done():  # the transport is closed
            comm.abort()
        else:
            self._comms[peer].set_result(comm)

    def abort(self, failure: BaseException) -> None:
        """Keeps the failure. The client hears of it, and closes every worker's transport."""
        self.failure = self.failure or failure

    def close(self) -> None:
        """Fails this and all later operations, and drops the connections. Call it on the loop."""
        self.abort(Error("the job was stopped"))
        if self._running:
            self._running.cancel()
        for comm in self._comms.values():
            if not (comm.cancel() or comm.cancelled()):
                comm.result().abort()

    def allreduce(self, values: NDArray[np.uint64], takes_max: bool) -> None:
        operation = self._allreduce_small if values.nbytes <= SMALL_BYTES else self._allreduce_large
        self._run(operation, values, np.maximum if takes_max else np.add)

    def broadcast(self, content: NDArray[np.uint8], root: int) -> None:
        self._run(self._broadcast, content, root)

    def reduce_scatter(self, blocks: NDArray[np.uint64]) -> None:
        self._run(self._reduce_scatter, blocks, np.add)
        blocks[0] = blocks[self.rank]

    def _run(self, operation: Callable[..., Coroutine[Any, Any, None]], *arguments: Any) -> None:
        async def run() -> None:
            if self.failure:
                raise self.failure
            self._running = asyncio.current_task()
            try:
                await operation(*arguments)
            finally:
                self._running = None
            self.operations += 1

        try:
            asyncio.run_coroutine_threadsafe(run(), self._loop).result()
        except concurrent.futures.CancelledError:
            raise Error("the job was stopped") from None

    async def _send(self, peer: int, values: NDArray[Any]) -> None:
        # A write returns before the bytes have left, so it needs its own copy. Wrapping a large
        # message keeps Dask from copying it again.
        message = values.tobytes() if values.nbytes <= SMALL_BYTES else to_serialize(values.copy())
        try:
            await (await self._comms[peer]).write([message])
        except OSError:
            raise WorkerLost(self._addresses[peer]) from None

    async def _receive(self, peer: int, dtype: Any) -> NDArray[Any]:
        try:
            (message,) = await (await self._comms[peer]).read()
        except OSError:
            raise WorkerLost(self._addresses[peer]) from None
        return np.frombuffer(message, dtype)

    async def _exchange(
        self, outgoing: Mapping[int, NDArray[np.uint64]], sources: Sequence[int]
    ) -> list[NDArray[np.uint64]]:
        """Sends an array to each rank in `outgoing`, and returns one from each of `sources`."""
        results: list[Any] = await asyncio.gather(
            *(self._send(peer, values) for peer, values in outgoing.items()),
            *(self._receive(peer, np.uint64) for peer in sources),
        )
        return results[len(outgoing) :]

    async def _allreduce_small(self, values: NDArray[np.uint64], combine: np.ufunc) -> None:
        """Gathers all ranks' values by Bruck's algorithm, in log2(processes) messages a rank."""
        known = values.reshape(1, -1)  # row i has the values of the rank i places after this one
        while (count := len(known)) < self.processes:
            before, after = ((self.rank + step) % self.processes for step in (-count, count))
            (more,) = await self._exchange({before: known[: self.processes - count]}, [after])
            known = np.concatenate([known, more.reshape(-1, values.size)])
        combine.reduce(known, out=values)

    async def _allreduce_large(self, values: NDArray[np.uint64], combine: np.ufunc) -> None:
        blocks = np.array_split(values, self.processes)
        await self._reduce_scatter(blocks, combine)
        reduced = await self._exchange(dict.fromkeys(self._peers, blocks[self.rank]), self._peers)
        for peer, block in zip(self._peers, reduced, strict=True):
            blocks[peer][:] = block

    async def _reduce_scatter(self, blocks: Any, combine: np.ufunc) -> None:
        """Sends each block straight to its rank, and leaves the result in `blocks[self.rank]`."""
        own = blocks[self.rank]
        for block in await self._exchange(
            {peer: blocks[peer] for peer in self._peers}, self._peers
        ):
            combine(own, block, out=own)

    async def _broadcast(self, content: NDArray[np.uint8], root: int) -> None:
        """Passes the bytes down a binomial tree: each step doubles the ranks that have them."""
        place = (self.rank - root) % self.processes
        for step in range((self.processes - 1).bit_length()):
            count = 1 << step
            if place < min(count, self.processes - count):
                await self._send((self.rank + count) % self.processes, content)
            elif count <= place < 2 * count:
                content[:] = await self._receive((self.rank - count) % self.processes, np.uint8)
