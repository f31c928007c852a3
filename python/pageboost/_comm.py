"""Connects an mpi4py communicator to the library, for training in several processes."""

import ctypes
import signal
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from . import _api
from ._calls import Handle, call
from ._errors import BY_STATUS, DataError, Error

_CANCELLED = 6


class Communicator:
    """A context manager that owns the pgb_team for an mpi4py `comm`, or for one process if None.

    An exception that leaves the `with` block on one rank makes the other ranks raise too.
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
        from mpi4py import MPI  # noqa: PLC0415

        call("pgb_check_launcher", MPI.COMM_WORLD.Get_size())
        self._mpi = MPI
        self._comm = self._given.Dup()
        self.rank = self._comm.Get_rank()
        self._collectives = _api.Collectives(
            rank=self.rank,
            processes=self._comm.Get_size(),
            reduce=_api.ReduceFn(lambda _, *rest: self._run_collective(self._reduce, *rest)),
            broadcast=_api.BroadcastFn(
                lambda _, *rest: self._run_collective(self._broadcast, *rest)
            ),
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
            self._comm.Free()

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
        array = np.ctypeslib.as_array(values, (count,))
        self._comm.Allreduce(self._mpi.IN_PLACE, array, (self._mpi.SUM, self._mpi.MAX)[how])

    def _broadcast(self, address: int, count: int, root: int) -> None:
        self._comm.Bcast([(ctypes.c_char * count).from_address(address), self._mpi.BYTE], root)

    def _run_collective(self, operation: Callable[..., None], *arguments: Any) -> int:
        """Runs a collective operation for the library, and aborts the MPI job if it raises.

        After a half-finished collective, there is no safe way to tell the other ranks of the error.
        """
        try:
            operation(*arguments)
        except BaseException:
            traceback.print_exc()
            self._comm.Abort(1)
        return 0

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
