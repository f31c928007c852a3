"""An mpi4py communicator, as the library's team."""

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
from ._params import reword

_CANCELLED = 6


class Team:
    """Whatever ends the `with` in one process ends it in all. With no `comm` it is one process."""

    def __init__(self, comm: Any) -> None:
        self.handle = Handle("team")
        self.rank = 0
        self.is_alone = comm is None
        self._given = comm
        self._stopped = False
        self._interrupted = False
        self._hears_signals = False

    def __enter__(self) -> "Team":
        if self.is_alone:
            return self
        from mpi4py import MPI  # noqa: PLC0415

        call("pgb_check_launcher", MPI.COMM_WORLD.Get_size())
        self._mpi = MPI
        self._comm = self._given.Dup()
        self.rank = self._comm.Get_rank()
        self._collectives = _api.Collectives(
            rank=self.rank,
            processes=self._comm.Get_size(),
            reduce=_api.ReduceFn(lambda _, *rest: self._exchange(self._reduce, *rest)),
            broadcast=_api.BroadcastFn(lambda _, *rest: self._exchange(self._broadcast, *rest)),
        )
        call("pgb_team_create", self._collectives, self.handle.pointer)
        self._hears_signals = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self._hears_signals:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, kind: object, failure: BaseException | None, trace: object) -> None:
        if self.is_alone:
            return
        try:
            if failure is not None:
                self._settle(*_status_and_message(failure))
            elif not self._stopped:
                self.any_stops(False)
        finally:
            if self._hears_signals:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            self.handle.close()
            self._comm.Free()

    def any_stops(self, stops: bool) -> bool:
        """Whether any process wants the run to end here."""
        if self.is_alone:
            return stops
        if self._interrupted:
            raise KeyboardInterrupt
        status, message = self._settle(_CANCELLED if stops else 0, "stopped")
        if status not in (0, _CANCELLED):
            raise BY_STATUS.get(status, Error)(reword(message))
        self._stopped = status == _CANCELLED
        return self._stopped

    def _settle(self, status: int, message: str) -> tuple[int, str]:
        error = _api.Error(message.encode(errors="replace")[: _api.Error.message.size - 1])
        status = _api.library().pgb_team_settle(self.handle.pointer, status, error)
        return status, _api.text(error.message)

    def _reduce(self, values: Any, count: int, how: int) -> None:
        array = np.ctypeslib.as_array(values, (count,))
        self._comm.Allreduce(self._mpi.IN_PLACE, array, (self._mpi.SUM, self._mpi.MAX)[how])

    def _broadcast(self, address: int, count: int, root: int) -> None:
        self._comm.Bcast([(ctypes.c_char * count).from_address(address), self._mpi.BYTE], root)

    def _exchange(self, operation: Callable[..., None], *arguments: Any) -> int:
        """After half of an exchange, the others cannot be told anything."""
        try:
            operation(*arguments)
        except BaseException:
            traceback.print_exc()
            self._comm.Abort(1)
        return 0

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        """Ctrl-C in an exchange waits for the end of the round."""
        if not any(caller.f_globals is globals() for caller, _ in traceback.walk_stack(frame)):
            raise KeyboardInterrupt
        self._interrupted = True


def _status_and_message(failure: BaseException) -> tuple[int, str]:
    statuses = {kind: status for status, kind in BY_STATUS.items()}
    if isinstance(failure, Error) and type(failure) in statuses:
        return statuses[type(failure)], str(failure)
    return statuses[DataError], traceback.format_exception_only(failure)[-1].strip()
