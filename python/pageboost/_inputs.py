"""Classifies the user's data as files, tables or arrays, and pairs its rows with their labels."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _gpu, _tables
from ._errors import DataError, UsageError
from ._gpu import GpuMatrix
from ._params import format_value
from ._storage import is_file


class Batch(NamedTuple):
    """Rows of features together with their labels, weights and other per-row values.

    Use it as a validation set, or as an item of a generator of data. `data` is a matrix or a table.
    Each other field is None, an array with one entry per row, or the name of a column of `data`. In
    a generator's batches they must be arrays. See `pack` for their meanings.
    """

    data: Any
    label: Any = None
    weight: Any = None
    qid: Any = None
    base_margin: Any = None
    label_upper_bound: Any = None


ROLES = Batch._fields[1:]


@dataclass
class Piece:
    """A range of rows: an Arrow record batch, a NumPy matrix, a CSR matrix or a GpuMatrix.

    `arrays` maps a role, such as "label" or "weight", to its values for these rows. Beside a
    GpuMatrix they may be a GpuColumn, until `fetched` is called.
    """

    data: Any
    arrays: dict[str, NDArray[Any]]
    has_unlabelled: bool = False  # some rows lack a label, and are to be left out

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def fetched(self) -> "Piece":
        return Piece(self.data, {role: np.asarray(array) for role, array in self.arrays.items()})

    def rows(self, first: int, count: int) -> "Piece":
        if first == 0 and count >= len(self):
            return self
        span = slice(first, first + count)
        return Piece(self.data[span], {role: array[span] for role, array in self.arrays.items()})


@dataclass
class Input:
    """The user's data in a uniform shape: either file `paths`, or `pieces` of rows in memory.

    `first` is the first item that `pieces` yields, read ahead so that its types can be inspected. A
    role is the purpose of a non-feature column, such as "label" or "weight".
    """

    columns: dict[str, Any]  # role -> column name or index, for roles not given as arrays
    paths: list[Any]  # paths, URLs or open files
    first: Piece | None
    pieces: Iterator[Piece]
    rows: int | None = None  # the row count, if known without reading the data
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)  # role -> array, for `paths`
    numeric: frozenset[str] | None = None  # if known, the only columns that may become floats

    @staticmethod
    def empty() -> "Input":
        return Input({}, [], None, iter(()))

    @property
    def is_empty(self) -> bool:
        return not self.paths and self.first is None

    @property
    def is_arrays(self) -> bool:
        return self.first is not None and not _tables.is_record_batch(self.first.data)

    @property
    def gpu_matrix(self) -> GpuMatrix | None:
        """The first piece's data, if that is on a GPU."""
        return self.first.data if self.first and isinstance(self.first.data, GpuMatrix) else None

    def map(self, change: Callable[[Piece], Piece]) -> "Input":
        """Returns a copy in which `change` is applied to each piece. There must be a first one."""
        pieces = map(change, self.pieces)
        first = next(pieces)
        return replace(self, first=first, pieces=itertools.chain([first], pieces))

    def only(self, role: str) -> "Input":
        """Returns a copy that keeps the array of `role`, and drops those of the other roles."""

        def strip(piece: Piece) -> Piece:
            return Piece(
                piece.data, {key: item for key, item in piece.arrays.items() if key == role}
            )

        first = self.first and strip(self.first)
        arrays = {key: item for key, item in self.arrays.items() if key == role}
        return Input(self.columns, self.paths, first, map(strip, self.pieces), self.rows, arrays)


def has_rows(data: Any) -> bool:
    """Whether one process's part of the data may have rows. An iterable is not looked into."""
    rows = data[0] if isinstance(data, tuple) and data else data
    return not (
        rows is None
        or getattr(rows, "shape", (1,))[:1] == (0,)
        or (isinstance(rows, list) and not rows)
    )


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(data))


def paths_in(data: Any) -> list[Any]:
    """Returns the paths, URLs and open files that `data` consists of, or else an empty list."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) or is_file(item) for item in items):
        return []
    return [item if is_file(item) else os.fspath(item) for item in items]


def _dimensions(data: Any) -> int:
    if hasattr(data, "ndim") or not _gpu.is_array(data):
        return int(getattr(data, "ndim", 0))
    return len(_gpu.open_array(data).shape)


def _is_block(data: Any) -> bool:
    """Whether `data` is a table or a 2-D matrix, as opposed to a single row."""
    return _dimensions(data) == 2 or _tables.is_table(data)


def _is_batch(data: Any) -> bool:
    if not isinstance(data, tuple | list) or not 1 < len(data) <= len(Batch._fields):
        return False
    if isinstance(data, list):
        # PyTorch's loaders yield [X, y]. Any other list is a list of batches or of rows.
        return _is_block(data[0]) and _dimensions(data[1]) == 1
    is_nested = isinstance(data[0], list) and any(isinstance(row, list) for row in data[0][:1])
    return isinstance(data, Batch) or is_nested or _is_block(data[0])


def is_matrix(data: Any) -> bool:
    """Whether `data` is a single dense or sparse matrix, not a table, paths or batches."""
    if isinstance(data, np.ndarray) or is_sparse(data) or _gpu.is_array(data):
        return True
    if _tables.is_table(data) or _gpu.is_table(data) or paths_in(data) or _is_batch(data):
        return False
    if isinstance(data, list | tuple):
        return not (data and (_is_block(data[0]) or _is_batch(data[0])))
    return hasattr(data, "__array__") or not isinstance(data, Iterable)


def names_columns(value: object, role: str) -> bool:
    if role == "base_margin" and isinstance(value, list | tuple) and value:
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str | int | np.integer)


def _lists_labels(label: Any, data: Any) -> bool:
    """Whether `label` names several targets' columns, as opposed to each row's class."""
    if not isinstance(label, list | tuple) or not label:
        return False
    if not all(isinstance(name, str) for name in label) or len(set(label)) < len(label):
        return False
    if _tables.known_rows(data) == len(label):
        return all(_tables.has_column(data, name) for name in label)
    # `is_matrix` also holds for objects that are no data at all, such as a Dataset.
    return not (is_matrix(data) and (isinstance(data, list | tuple) or _dimensions(data)))


def refuse_masked(value: Any, role: str) -> None:
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        hint = ", as skip_unlabelled does" if role == "label" else ""
        raise DataError(f"{role} has masked values; fill them in, or leave their rows out{hint}")


def refuse_masks(piece: Piece) -> Piece:
    for role, array in piece.arrays.items():
        refuse_masked(array, role)
    return piece


def _as_array(value: Any, role: str) -> NDArray[Any]:
    value = value.toarray() if is_sparse(value) else _gpu.on_host(value)
    is_masked = isinstance(value, np.ma.MaskedArray) and value.mask.any()
    array: NDArray[Any] = value if is_masked else np.asarray(value)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 and (
        role not in ("label", "base_margin") or 0 in array.shape[1:] or array.ndim != 2
    ):
        raise DataError(f"{role} has the shape {array.shape}; give one value for each row")
    return array


def _as_matrix(data: Any) -> Any:
    if _gpu.is_array(data):
        return _gpu.open_matrix(data)
    matrix = data if is_sparse(data) else np.asanyarray(data)
    if matrix.ndim == 0:
        raise DataError(f"a {type(data).__name__} cannot be read; give an array, a table or a path")
    if matrix.ndim != 2:
        raise DataError(
            f"the data is a {type(data).__name__} of shape {matrix.shape}; give a table, a path, "
            "or an array of rows and columns (one row is x.reshape(1, -1))"
        )
    return matrix.tocsr() if is_sparse(matrix) else matrix


def _blocks(data: Any) -> Iterator[Piece]:
    if is_matrix(data):
        yield Piece(_as_matrix(data), {})
    elif _gpu.is_table(data):
        yield Piece(_gpu.open_table(data), {})
    elif _tables.is_table(data):
        if isinstance(data, dict):
            data = {name: _gpu.on_host(column) for name, column in data.items()}
        yield from (Piece(batch, {}) for batch in _tables.record_batches(data))
    elif _is_batch(data):
        batch = Batch(*data)
        columns, arrays = _split_roles(batch)
        if columns:
            raise UsageError(
                f"a batch gives {next(iter(columns))} as a column's name; give that name once, "
                "beside the batches"
            )
        yield from _attach_arrays(_blocks(batch.data), arrays)
    elif paths := paths_in(data):
        raise UsageError(f"a batch is the path {paths[0]}; give all of the paths as one list")
    else:
        for item in data:
            yield from _blocks(item)


def _attach_arrays(pieces: Iterator[Piece], arrays: dict[str, NDArray[Any]]) -> Iterator[Piece]:
    """Attaches to each piece its slice of every array, and checks that the lengths add up."""
    rows = 0
    for piece in pieces:
        span = slice(rows, rows + len(piece))
        rows = span.stop
        for role, array in arrays.items():
            if role in piece.arrays:
                raise UsageError(f"{role} is in the batches and beside them; give it once")
            if len(array) < rows:
                raise _length_error(role, array, f"at least {rows}")
        yield Piece(piece.data, piece.arrays | {role: item[span] for role, item in arrays.items()})
    for role, array in arrays.items():
        if len(array) != rows:
            raise _length_error(role, array, str(rows))


def _length_error(role: str, array: NDArray[Any], rows: str) -> DataError:
    return DataError(f"{role} has {len(array)} values, and the data {rows} rows; give one a row")


def _split_roles(batch: Batch) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    columns: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    for role, value in zip(ROLES, batch[1:], strict=True):
        may_wait = role in ("label", "weight") and _gpu.is_array(batch.data)
        if names_columns(value, role):
            columns[role] = value
        elif may_wait and (column := _gpu.open_column(value)) is not None:
            arrays[role] = column
        elif value is not None:
            arrays[role] = _as_array(value, role)
    return columns, arrays


def unwrap(batch: Batch) -> Batch:
    """Flattens a Batch whose `data` is itself a batch, such as (X, y), by merging their fields.

    A list of the labels' names becomes the library's text for it.
    """
    if not _is_batch(batch.data):
        is_listed = _lists_labels(batch.label, batch.data)
        return batch._replace(label=format_value(batch.label, "label")) if is_listed else batch
    inner = Batch(*batch.data)
    given = {role: getattr(batch, role) for role in ROLES if getattr(batch, role) is not None}
    for role in given:
        if getattr(inner, role) is not None:
            raise UsageError(f"{role} is in the batch and beside it; give it once")
    return unwrap(inner._replace(**given))


def _has_names(piece: Piece) -> bool:
    is_gpu_table = isinstance(piece.data, GpuMatrix) and piece.data.names is not None
    return is_gpu_table or _tables.is_record_batch(piece.data)


def _check_consistent(pieces: Iterator[Piece], first: Piece) -> Iterator[Piece]:
    for piece in filter(len, pieces):
        if isinstance(piece.data, GpuMatrix) != isinstance(first.data, GpuMatrix):
            raise DataError("some batches are on a GPU and some on the host; give all in one place")
        if _has_names(piece) != _has_names(first):
            raise DataError("some batches are tables and some are arrays; give one kind")
        if piece.arrays.keys() != first.arrays.keys():
            role = min(piece.arrays.keys() ^ first.arrays.keys())
            raise DataError(f"only some batches have {role}; give it in all, or in none")
        if piece.data.shape[1] != first.data.shape[1]:
            raise DataError(
                f"a batch has {piece.data.shape[1]} columns, and the first had "
                f"{first.data.shape[1]}; give every batch the same"
            )
        yield piece


def _refuse_constants(columns: dict[str, Any], names: list[str]) -> None:
    """Refuses `weight=1` and the like: meant as a constant, it would be read as a column index."""
    for role in ("weight", "base_margin"):
        if isinstance(value := columns.get(role), int | np.integer) and str(value) not in names:
            raise UsageError(f"{role} is {value}; give a column's name, or a value for each row")


def open_input(batch: Batch, allows_masks: bool = False) -> Input:
    """Returns `batch` as an Input. Reads ahead to the first rows, unless the data is in files.

    Masked labels, weights and so on are refused, unless `allows_masks`.
    """
    batch = unwrap(batch)
    columns, arrays = _split_roles(batch)
    data, paths = batch.data, paths_in(batch.data)
    if not allows_masks:
        refuse_masks(Piece(data, arrays))
    if paths:
        return Input(columns, paths, None, iter(()), arrays=arrays)

    pieces = _attach_arrays(_blocks(data), arrays)
    if not allows_masks:
        pieces = map(refuse_masks, pieces)
    first = next(filter(len, pieces), None)
    if first is None:
        return Input(columns, [], None, pieces)
    if _tables.is_record_batch(first.data):
        _refuse_constants(columns, first.data.schema.names)
    rows = len(first) if is_matrix(data) or _gpu.is_table(data) else _tables.known_rows(data)
    return Input(
        columns, [], first, itertools.chain([first], _check_consistent(pieces, first)), rows
    )
