"""An exception for each of the library's statuses, and its warning."""

import os
import sys
import warnings


class Warning(RuntimeWarning):
    """The call went on, but its result may not be what was meant."""


def warn(message: str) -> None:
    """Attributes the warning to the nearest caller outside this package."""
    package = os.path.dirname(__file__)
    level, frame = 1, sys._getframe()
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == package:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, Warning, stacklevel=level)


class Error(Exception):
    """Any failure of pageboost's. The message gives the cause and a remedy."""


class UsageError(Error, ValueError):
    """A wrong call, such as an unknown parameter or one that cannot take effect."""


class DataError(Error, ValueError):
    """The content of a table or a model cannot be used."""


class FileError(Error, OSError):
    """A file could not be opened, read or written, or a thread could not be started."""


class BudgetError(Error, MemoryError):
    """A memory budget is too small, or memory ran out."""


class DeviceError(Error, RuntimeError):
    """The GPU is absent or failed."""


BY_STATUS: dict[int, type[Error]] = {
    1: UsageError,
    2: DataError,
    3: FileError,
    4: BudgetError,
    5: DeviceError,
}
