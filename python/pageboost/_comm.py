"""Connects the library to other processes, through mpi4py or any other transport."""

import ctypes
import signal
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api
from ._calls import Handle, call
from ._errors import BY_STATUS, DataError, Error

_CANCELLED = 6


class Transport(ABC):
    """The collective operations among a job's processes. Each works in place."""

    rank: int
    processes: int

    @abstractmethod
    def allreduce(self, values: NDArray[np.uint64], takes_max: bool) -> None:
        """Replaces each value with its sum or its maximum over all processes."""

    @abstractmethod
    def broadcast(self, content: NDArray[np.uint8], root: int) -> None:
        """Copies the bytes of rank `root` to every other process."""

    @abstractmethod
    def reduce_scatter(self, blocks: NDArray[np.uint64]) -> None:
        """Replaces `blocks[0]` with the sum of `blocks[rank]` over all processes."""

    @abstractmethod
    def abort(self, failure: BaseException) -> None:
        """Ends the job in all processes, after an operation has raised `failure` in this one."""


class _MpiTransport(Transport):
    """Works on a duplicate of an mpi4py communicator, so the caller's messages stay apart."""

    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI  # noqa: PLC0415

        call("pgb_check_launcher", MPI.COMM_WORLD.Get_size())
        self._mpi = MPI
        self.comm = comm.Dup()
        self.rank, self.processes = self.comm.Get_rank(), self.comm.Get_size()

    def allreduce(self, values: NDArray[np.uint64], takes_max: bool) -> None:
        operation = self._mpi.MAX if takes_max else self._mpi.SUM
        self.comm.Allreduce(self._mpi.IN_PLACE, values, operation)

    def broadcast(self, content: NDArray[np.uint8], root: int) -> None:
        self.comm.Bcast(content, root)

    def reduce_scatter(self, blocks: NDArray[np.uint64]) -> None:
        self.comm.Reduce_scatter_block(self._mpi.IN_PLACE, blocks, self._mpi.SUM)

    def abort(self, failure: BaseException) -> None:
        traceback.print_exception(failure)
        self.comm.Abort(1)


class Communicator:
    """A context manager that owns a pgb_team.

    `comm` is an mpi4py communicator or a Transport, or None for one process. An exception that
    leaves the `with` block on one rank makes the other ranks raise too.
    """

    def __init__(self, comm: Any) -> None:
        self.handle = Handle("team")
        self.rank = 0
        self.is_single_process = comm is None
        self._given = comm
        self._stopped = False
        self._interrupted = False
        self._handles_signals = False

    def __enter__(self) -> "Communicator":
        if self.is_single_process:
            return self
        given = self._given
        self._transport = given if isinstance(given, Transport) else _MpiTransport(given)
        self.rank = self._transport.rank
        self._collectives = _api.Collectives(
            rank=self.rank,
            processes=self._transport.processes,
            reduce=_api.ReduceFn(self._callback(self._reduce)),
            broadcast=_api.BroadcastFn(self._callback(self._broadcast)),
            reduce_scatter=_api.ReduceScatterFn(self._callback(self._reduce_scatter)),
        )
        call("pgb_team_create", self._collectives, self.handle.pointer)
        self._handles_signals = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self._handles_signals:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, kind: object, failure: BaseException | None, trace: object) -> None:
        if self.is_single_process:
            return
        try:
            if failure is not None:
                self._allreduce_status(*_status_and_message(failure))
            elif not self._stopped:
                self.any_rank_stops(False)
        finally:
            if self._handles_signals:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            self.handle.close()
            if isinstance(self._transport, _MpiTransport):
                self._transport.comm.Free()

    def any_rank_stops(self, stops: bool) -> bool:
        """Returns whether any rank passed `stops=True`. Raises if another rank has failed."""
        if self.is_single_process:
            return stops
        if self._interrupted:
            raise KeyboardInterrupt
        status, message = self._allreduce_status(_CANCELLED if stops else 0, "stopped")
        if status not in (0, _CANCELLED):
            raise BY_STATUS.get(status, Error)(message)
        self._stopped = status == _CANCELLED
        return self._stopped

    def _allreduce_status(self, status: int, message: str) -> tuple[int, str]:
        error = _api.Error(message.encode(errors="replace")[: _api.Error.message.size - 1])
        status = _api.library().pgb_team_settle(self.handle.pointer, status, error)
        return status, _api.text(error.message)

    def _reduce(self, values: Any, count: int, how: int) -> None:
        self._transport.allreduce(np.ctypeslib.as_array(values, (count,)), bool(how))

    def _broadcast(self, address: int, count: int, root: int) -> None:
        content = (ctypes.c_uint8 * count).from_address(address)
        self._transport.broadcast(np.ctypeslib.as_array(content), root)

    def _reduce_scatter(self, values: Any, count: int) -> None:
        shape = (self._transport.processes, count)
        self._transport.reduce_scatter(np.ctypeslib.as_array(values, shape))

    def _callback(self, operation: Callable[..., None]) -> Callable[..., int]:
        """Wraps a collective operation for the library, and aborts the job if it raises.

        After a half-finished collective, there is no safe way to tell the other ranks of the error.
        """

        def run(context: int | None, *arguments: Any) -> int:
            try:
                operation(*arguments)
            except BaseException as failure:
                self._transport.abort(failure)
                return 1
            return 0

        return run

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        """Handles SIGINT. Inside a collective, defers KeyboardInterrupt to the end of the round."""
        if not any(caller.f_globals is globals() for caller, _ in traceback.walk_stack(frame)):
            raise KeyboardInterrupt
        self._interrupted = True


def _status_and_message(failure: BaseException) -> tuple[int, str]:
    statuses = {kind: status for status, kind in BY_STATUS.items()}
    if isinstance(failure, Error) and type(failure) in statuses:
        return statuses[type(failure)], str(failure)
    return statuses[DataError], traceback.format_exception_only(failure)[-1].strip()
