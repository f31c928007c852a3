"""Calls into the library: handles, failures, notes and Ctrl-C."""

import ctypes
import logging
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from . import _api
from ._errors import BY_STATUS, Error, UsageError, warn
from ._params import reword, spell

log = logging.getLogger("pageboost")


def call(name: str, *arguments: Any) -> None:
    error = _api.Error()
    if status := getattr(_api.library(), name)(*arguments, error):
        raise BY_STATUS.get(status, Error)(reword(_api.text(error.message)))


def encode(text: str | os.PathLike[str]) -> bytes:
    """C would end the text at a zero byte, and so take it for another."""
    raw = os.fsencode(text)
    if b"\0" in raw:
        raise UsageError(f"{text!r} has a zero byte; remove it")
    return raw


class Handle:
    """Owns a pgb_KIND, once a call has filled `pointer`.

    A traceback keeps its frames' variables, so whatever holds much memory is used in a `with`.
    """

    def __init__(self, kind: str) -> None:
        self.pointer = ctypes.c_void_p()
        self._free = getattr(_api.library(), f"pgb_{kind}_free")

    def close(self) -> None:
        address, self.pointer.value = self.pointer.value, None
        if address:
            self._free(address)

    __del__ = close

    def __enter__(self) -> "Handle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def make_params(values: Mapping[str, Any]) -> Handle:
    params = Handle("params")
    call("pgb_params_create", params.pointer)
    for name, value in values.items():
        # An empty list of columns or of constraints is the same as none.
        if (text := spell(value, name)) or isinstance(value, str):
            call("pgb_params_set", params.pointer, name.encode(), encode(text))
    return params


class Job:
    """Parameters for calls that may be long, and that call back into Python.

    An exception cannot cross the library's frames. It is kept in `failure`, the library is told to
    stop, and `call` raises it.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.failure: BaseException | None = None
        self._params = make_params(values)
        self.params = self._params.pointer
        self._callbacks: list[Any] = []
        self._hears_signals = threading.current_thread() is threading.main_thread()

    def __enter__(self) -> "Job":
        library = _api.library()
        library.pgb_params_set_log(self.params, self.callback(_api.LogFn, _note), None)
        library.pgb_params_set_warning(self.params, self.callback(_api.LogFn, _warn), None)
        if self._hears_signals:
            # Python runs signal handlers when it runs code, so any callback lets Ctrl-C through.
            cancel = self.callback(_api.CancelFn, lambda: None)
            library.pgb_params_set_cancel(self.params, cancel, None)
            self._outer_hook, sys.unraisablehook = sys.unraisablehook, self._catch
        return self

    def __exit__(self, *exception: object) -> None:
        if self._hears_signals:
            sys.unraisablehook = self._outer_hook
        self._params.close()
        self._callbacks.clear()
        self._raise_failure()

    def callback(self, prototype: Any, function: Callable[..., object]) -> Any:
        """A C function that passes on all but its context.

        It answers 1 if `function` returns True, and after any failure.
        """

        def guarded(context: int | None, *arguments: Any) -> int:
            try:
                if self.failure is None and function(*arguments) is True:
                    return 1
            except BaseException as failure:
                self.failure = failure
            return self.failure is not None

        self._callbacks.append(prototype(guarded))
        return self._callbacks[-1]

    def _catch(self, unraisable: Any) -> None:
        """A signal that waited is raised as a callback begins, before its `try`."""
        trace = unraisable.exc_traceback
        if trace and trace.tb_frame.f_globals is globals():
            self.failure = unraisable.exc_value
        else:
            self._outer_hook(unraisable)

    def call(self, name: str, *arguments: Any) -> None:
        try:
            call(name, *arguments)
        except Error:
            if self.failure is None:
                raise
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self.failure is not None:
            try:
                raise self.failure
            finally:
                self.failure = None


def _note(line: bytes) -> None:
    if log.isEnabledFor(logging.INFO):
        log.info("%s", reword(_api.text(line)))


def _warn(line: bytes) -> None:
    warn(reword(_api.text(line)))
