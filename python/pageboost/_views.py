"""Describes the columns of a matrix to the library as pgb_array views, which it reads in place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api

Views = NDArray[np.void]


def matrix_views(address: int, columns: int, strides: tuple[int, ...], kind: str) -> Views:
    """Returns a view of each column. `strides` are in bytes, and `kind` is a type's name."""
    views = np.zeros(columns, np.dtype(_api.Array))
    views["values"] = address + strides[1] * np.arange(columns)
    views["stride"] = strides[0]
    views["type"] = _api.ELEMENT_TYPES.index(kind)
    return views


def is_viewable(matrix: Any) -> bool:
    """Whether `matrix` is a NumPy array of plain numbers, in any layout."""
    return (
        isinstance(matrix, np.ndarray)
        and not isinstance(matrix, np.ma.MaskedArray)
        and matrix.dtype.isnative
        and matrix.dtype.name in _api.ELEMENT_TYPES
    )


def host_views(matrix: NDArray[Any]) -> Views:
    return matrix_views(matrix.ctypes.data, matrix.shape[1], matrix.strides, matrix.dtype.name)
