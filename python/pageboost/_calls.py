"""Calls into the C library: owns its handles, raises its errors, and relays logs and Ctrl-C."""

import ctypes
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from . import _api
from ._errors import BY_STATUS, Error, UsageError, warn
from ._params import STORAGE_OPTIONS, format_value
from ._progress import Bar

log = logging.getLogger("pageboost")
# If set, this thread's jobs call it between pages. It stops them by raising.
between_pages: ContextVar[Callable[[], None] | None] = ContextVar("between_pages", default=None)


def message_text(raw: bytes) -> str:
    """Decodes a message. A scratch copy of a URL or an open file is named as the user knows it."""
    return re.sub(r"/proc/self/fd/\d+/\d+/", "", _api.text(raw))


def _explain_arrays(message: str) -> str:
    """Rewords the library's "no column '(weight)'", which the user would not recognise.

    Label, weight and similar arrays are passed to the library as extra columns with such names.
    """
    if absent := re.search(r"no column '\((label\w*|weight|qid|base_margin)[ \d]*\)'", message):
        return f"these rows have no {absent[1]}, which was an array in training; give theirs too"
    return message


def call(name: str, *arguments: Any) -> None:
    """Calls the C function `name` with a pgb_error appended, and raises if it fails."""
    error = _api.Error()
    if status := getattr(_api.library(), name)(*arguments, error):
        raise BY_STATUS.get(status, Error)(_explain_arrays(message_text(error.message)))


def encode(text: str | os.PathLike[str]) -> bytes:
    """Encodes `text` for C. Refuses a zero byte, at which C would silently cut the text short."""
    raw = os.fsencode(text)
    if b"\0" in raw:
        raise UsageError(f"{text!r} has a zero byte; remove it")
    return raw


class Handle:
    """Owns a library object of the type pgb_<kind>, once a C call has filled in `pointer`.

    Use large objects in a `with` block: a traceback keeps local variables alive, so garbage
    collection alone could free them late.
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
        if name == STORAGE_OPTIONS.name:
            continue
        if name in ("checkpoint", "scratch") and "://" in str(value):
            raise UsageError(f"{name} cannot be a URL; give a local path")
        # An empty list of columns or of constraints is the same as none.
        if (text := format_value(value, name)) or isinstance(value, str):
            call("pgb_params_set", params.pointer, name.encode(), encode(text))
    return params


def _handles_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


class Job:
    """A pgb_params with logging, progress and Ctrl-C hooked up, for long calls into the library.

    An exception cannot propagate through C. One raised in a callback is stored in `failure`, the
    library is told to stop, and `call` raises the exception once the library has returned.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.failure: BaseException | None = None
        self.bar = Bar()
        self._params = make_params(values)
        self.params = self._params.pointer
        self._callbacks: list[Any] = []

    def open(self) -> None:
        """Hooks up the callbacks. A `with` block does this, and is also `catching_interrupts`."""
        library = _api.library()
        library.pgb_params_set_log(self.params, self.callback(_api.LogFn, self._note), None)
        library.pgb_params_set_warning(self.params, self.callback(_api.LogFn, self._warn), None)
        if self.bar.is_enabled:
            show = self.callback(_api.PackProgressFn, lambda now: self.bar.show_packing(now[0]))
            library.pgb_params_set_pack_progress(self.params, show, None)
        if (poll := between_pages.get()) or _handles_signals():
            # Python handles signals only while it runs Python code. The library polls this
            # callback, so even an empty one gives Ctrl-C a chance to raise KeyboardInterrupt.
            cancel = self.callback(_api.CancelFn, poll or (lambda: None))
            library.pgb_params_set_cancel(self.params, cancel, None)

    def close(self) -> None:
        self._params.close()
        self._callbacks.clear()
        self.bar.erase()
        self._raise_failure()

    @contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """Lets Ctrl-C stop the calls in this block. The blocks of different jobs must nest."""
        if not _handles_signals():
            yield
            return
        self._outer_hook, sys.unraisablehook = sys.unraisablehook, self._store_unraisable
        try:
            yield
        finally:
            sys.unraisablehook = self._outer_hook

    def __enter__(self) -> "Job":
        self.open()
        self._block = ExitStack()
        self._block.enter_context(self.catching_interrupts())
        return self

    def __exit__(self, *exception: object) -> None:
        self._block.close()
        self.close()

    def callback(self, prototype: Any, function: Callable[..., object]) -> Any:
        """Wraps `function` as a C callback of type `prototype`, dropping the context argument.

        The callback returns 1, meaning stop, if `function` returns True or any callback has raised.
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

    def _store_unraisable(self, unraisable: Any) -> None:
        """The sys.unraisablehook that stores an exception which escaped from one of our callbacks.

        A pending signal is raised on entry to a callback, before its `try`. ctypes would print that
        KeyboardInterrupt and discard it.
        """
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

    def _note(self, line: bytes) -> None:
        if log.isEnabledFor(logging.INFO):
            self.bar.erase()
            log.info("%s", message_text(line))

    def _warn(self, line: bytes) -> None:
        self.bar.erase()
        warn(message_text(line))
