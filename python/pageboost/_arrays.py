"""Makes a pgb_row_batch of a matrix. Those that need converting are taken in slices."""

import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api
from ._errors import DataError, UsageError
from ._gpu import GpuMatrix
from ._inputs import Input, Piece, is_sparse
from ._params import COLUMN_ROLES
from ._tables import in_arrow_unit, is_missing
from ._views import host_views, is_viewable

_FIELDS = {
    "label": "labels",
    "weight": "weights",
    "label_upper_bound": "upper_labels",
    "base_margin": "base_margins",
    "qid": "groups",
}
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_POINTERS: dict[str, Any] = {field[0]: field[1] for field in _api.RowBatch._fields_}


def is_text(array: Any) -> bool:
    if array.dtype.kind == "O":
        return any(isinstance(item, str) for item in array.flat)
    return array.dtype.kind in "UST"


def check_params(given: Input, params: dict[str, Any]) -> None:
    """Refuses parameters that apply only to files or tables, when the data is an array."""
    for name in ("format", "index_base", "header", "delimiter", "decimal", "skip_lines", "comment"):
        if name in params:
            raise UsageError(f"{name} is for files, and the data is an array; leave it out")
    for name in (*given.columns, *(name for name in (*COLUMN_ROLES, "keep") if name in params)):
        raise UsageError(
            f"{name} names a column, and an array's columns are all features; give a data frame, "
            "or take that column out of the array"
        )


def slices(pieces: Iterator[Piece], cells: int) -> Iterator[Piece]:
    """Splits `pieces` into row ranges of at most `cells` stored values, or of one row."""
    for piece in pieces:
        matrix, first = piece.data, 0
        while first < len(piece):
            count = cells // max(matrix.shape[1], 1)
            if is_sparse(matrix):
                limit = min(int(matrix.indptr[first]) + cells, matrix.nnz)
                end = np.searchsorted(matrix.indptr, matrix.indptr.dtype.type(limit), "right") - 1
                count = min(int(end) - first, cells)
            yield piece.rows(first, max(count, 1))
            first += max(count, 1)


def _time_numbers(times: NDArray[Any]) -> NDArray[np.float64]:
    """Converts dates to days since 1970, and durations to seconds. NaT becomes NaN.

    The arithmetic follows pgb_time_of_ticks and pgb_time_number in lib/input step by step, so that
    the results are bit-identical.
    """
    times = in_arrow_unit(times)
    unit = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[np.datetime_data(times.dtype)[0]]
    is_date, ticks = times.dtype.kind == "M", times.view(np.int64)
    rest = ticks % unit if is_date else np.fmod(ticks, unit)
    seconds = (ticks - rest) // unit + rest * (10**9 // unit) / 1e9
    return np.where(np.isnat(times), np.nan, seconds / 86400 if is_date else seconds)


def _object_number(item: Any) -> Any:
    """Converts a date, time or duration object to a number. Returns other objects unchanged."""
    if isinstance(item, datetime.time):
        item = datetime.datetime.combine(datetime.date.min, item, None) - datetime.datetime.min
    if not isinstance(item, _TIMES):
        return item
    if is_missing(item):
        return np.nan
    if isinstance(item, datetime.datetime):
        item = item.replace(tzinfo=None) - (item.utcoffset() or datetime.timedelta())
    if hasattr(item, "to_numpy"):
        item = item.to_numpy()
    elif isinstance(item, datetime.date | datetime.timedelta):
        item = np.datetime64(item) if isinstance(item, datetime.date) else np.timedelta64(item)
    return _time_numbers(np.array([item]))[0]


def floats(array: Any, what: str) -> NDArray[np.float32]:
    """Converts `array` to contiguous float32, with masked values as NaN.

    `what` names the array in error messages.
    """
    if array.dtype == np.float32 and not isinstance(array, np.ma.MaskedArray):
        return np.ascontiguousarray(array)
    if array.dtype.kind in "mM":
        array = np.ma.array(_time_numbers(np.asarray(array)), mask=np.ma.getmask(array))
    elif array.dtype.kind == "O" and any(issubclass(t, _TIMES) for t in set(map(type, array.flat))):
        array = np.frompyfunc(_object_number, 1, 1)(array)
    if array.dtype.kind not in "biufO":
        raise DataError(f"{what} has the type {array.dtype}; give real numbers")
    try:
        # Values beyond float32's range become infinite, and the library reports their row.
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(np.ma.filled(array.astype(np.float32, order="C"), np.nan))
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{what} is not all numbers ({error}); give NaN where one is missing"
        ) from None


def is_read_in_place(matrix: Any) -> bool:
    return isinstance(matrix, GpuMatrix) or is_viewable(matrix)


def _features(matrix: Any) -> dict[str, NDArray[Any]]:
    if isinstance(matrix, GpuMatrix):
        return {"features": matrix.views}
    if is_sparse(matrix):
        return _entries(matrix)
    if is_viewable(matrix) and not (matrix.dtype == np.float32 and matrix.flags.c_contiguous):
        return {"features": host_views(matrix)}
    return {"values": floats(matrix, "the data")}


def _entries(matrix: Any) -> dict[str, NDArray[Any]]:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return {
        "values": floats(matrix.data, "the data"),
        "row_starts": matrix.indptr.astype(np.uint64),
        "indices": matrix.indices.astype(np.uint32),
    }


def row_batch(piece: Piece) -> _api.RowBatch:
    """Returns a pgb_row_batch of `piece`, which holds references to the arrays that it points to.

    Any query ids in `piece` must already be uint64 numbers.
    """
    matrix = piece.data
    arrays = _features(matrix)
    for role, array in piece.arrays.items():
        arrays[_FIELDS[role]] = array if role == "qid" else floats(array, role)
    batch = _api.RowBatch(rows=len(piece))
    for field, array in arrays.items():
        setattr(batch, field, array.ctypes.data_as(_POINTERS[field]))
    if "labels" in arrays:
        batch.labels_a_row = arrays["labels"].size // len(piece)
    if "base_margins" in arrays:
        batch.base_margins_a_row = arrays["base_margins"].size // len(piece)
    if isinstance(matrix, GpuMatrix):
        batch.on_gpu, batch.stream = True, matrix.stream
    batch.arrays = arrays
    return batch
