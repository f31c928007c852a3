"""The package's exceptions, one for each of the library's error statuses, and its warning."""

import builtins
import importlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any


class Warning(RuntimeWarning):
    """The call succeeded, but its result may not be what was intended."""


# If set, it gets this thread's warnings, as on a Dask worker, where the user would not see them.
forward_warning: ContextVar[Callable[[str], None] | None] = ContextVar("forward", default=None)


def warn(message: str, category: type[builtins.Warning] = Warning) -> None:
    """Issues a warning, attributed to the nearest caller outside this package."""
    if forward := forward_warning.get():
        forward(message)
        return
    package = os.path.dirname(__file__) + os.sep
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def import_optional(module: str, user: str) -> Any:
    """Imports a module of an optional dependency, which the feature named `user` needs."""
    package = module.partition(".")[0]
    if not importlib.util.find_spec(package):
        raise ImportError(f"{user} needs {package}; pip install {package}", name=package)
    return importlib.import_module(module)


class Error(Exception):
    """The base class of pageboost's exceptions. The message gives the cause and a remedy."""


class UsageError(Error, ValueError):
    """Invalid arguments, such as an unknown parameter or one that cannot take effect."""


class DataError(Error, ValueError):
    """The contents of a table, a page file or a model are invalid or unsuitable."""


class FileError(Error, OSError):
    """A file could not be opened, read or written, or a thread could not be started."""


class BudgetError(Error, MemoryError):
    """A memory budget is too small, or memory ran out."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Keeps Dask's pickling from calling MemoryError.__new__, which refuses this class."""
        return type(self), self.args, self.__dict__


class DeviceError(Error, RuntimeError):
    """The GPU is absent or failed."""


BY_STATUS: dict[int, type[Error]] = {
    1: UsageError,
    2: DataError,
    3: FileError,
    4: BudgetError,
    5: DeviceError,
}
