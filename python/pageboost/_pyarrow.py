"""Imports PyArrow, an optional dependency through which the package reads tables."""

import functools
import importlib.util
from typing import Any

OLDEST_VERSION = 17


def is_installed() -> bool:
    return importlib.util.find_spec("pyarrow") is not None


@functools.cache
def import_pyarrow() -> Any:
    need = f"pageboost needs PyArrow {OLDEST_VERSION} or later for tables, text and ids"
    remedy = f"pip install 'pyarrow>={OLDEST_VERSION}'"
    if not is_installed():
        raise ImportError(f"{need}, and it is not installed; {remedy}", name="pyarrow")
    import pyarrow

    if int(pyarrow.__version__.partition(".")[0]) < OLDEST_VERSION:
        raise ImportError(f"{need}, and {pyarrow.__version__} is installed; {remedy}")
    return pyarrow
