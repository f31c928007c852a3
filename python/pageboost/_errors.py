"""An exception for each of the library's statuses."""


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
