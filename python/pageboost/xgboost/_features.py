"""Converts any data to a matrix of numbers, by XGBoost's rules: columns go by position, and a
category is its code."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _gpu, _tables
from .._arrays import floats
from .._errors import DataError, UsageError
from .._inputs import is_sparse
from .._pyarrow import import_pyarrow
from ._categories import Categories, Levels

_TYPE_OF_KIND = {"b": "i", "i": "int", "u": "int", "f": "float"}


@dataclass(frozen=True)
class Features:
    """`values` is a NumPy matrix, a CSR matrix or an array on a GPU, with NaN for missing."""

    values: Any
    names: list[str] | None = None
    types: list[str] | None = None
    categories: Categories = field(default_factory=Categories)


@dataclass(frozen=True)
class Borrowed:
    """Marks data that will not change while its DMatrix is in use, and so needs no copy."""

    data: Any


def _column_names(frame: Any) -> list[str]:
    return [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]


def _read_column(column: Any, name: str) -> tuple[NDArray[Any], str | None, Levels | None]:
    """Returns a chunked Arrow array's numbers, its feature type and any categories."""
    pa = import_pyarrow()
    if pa.types.is_dictionary(column.type):
        values = column.type.value_type
        values = pa.large_string() if pa.types.is_string_view(values) else values
        chunks = [
            pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary.cast(values))
            for chunk in column.chunks
        ]
        whole = pa.chunked_array(chunks).unify_dictionaries().combine_chunks()
        codes = whole.indices.to_numpy(zero_copy_only=False)
        return codes, "c", Levels.from_arrow(whole.dictionary, name)
    for test, kind in (("boolean", "i"), ("integer", "int"), ("floating", "float")):
        if getattr(pa.types, f"is_{test}")(column.type):
            return column.cast(pa.float32(), safe=False).to_numpy(), kind, None
    return np.full(len(column), np.nan), "float" if pa.types.is_null(column.type) else None, None


def _read_table(data: Any, enable_categorical: bool) -> Features:
    pa = import_pyarrow()
    names = _column_names(data) if _tables.is_frame(data) else None
    if names and all(isinstance(t, np.dtype) and t.kind in "biuf" for t in data.dtypes.values):
        kinds = [_TYPE_OF_KIND[kind.kind] for kind in data.dtypes.values]
        with np.errstate(over="ignore"):
            return Features(data.to_numpy(np.float32, copy=True), names, kinds)
    batches = [pa.Table.from_batches([batch]) for batch in _tables.record_batches(data)]
    if not batches:
        names = names or list(getattr(data, "column_names", None) or getattr(data, "columns", ()))
        return Features(np.empty((0, len(names)), np.float32), names)
    table = pa.concat_tables(batches, promote_options="permissive") if batches[1:] else batches[0]
    names = names or table.column_names
    values = np.empty(table.shape, np.float32, order="F")
    types, levels, refused = [], [], []
    for index, (name, column) in enumerate(zip(names, table.columns, strict=True)):
        values[:, index], kind, categories = _read_column(column, name)
        if kind is None or (kind == "c" and not enable_categorical):
            refused.append(f"{name}: {'category' if kind else column.type}")
        types.append(kind or "")
        levels.append(categories)
    if refused:
        raise DataError(
            "a table's columns must be numbers or Booleans, or categories with "
            f"enable_categorical=True; convert these, as with astype('category'): "
            f"{', '.join(refused)}"
        )
    return Features(values, names, types, Categories(tuple(levels)))


def _as_table(data: Any) -> Any:
    if _tables.is_a(data, "pandas", "Series") or _tables.is_a(data, "polars", "Series"):
        return data.to_frame()
    return data.to_arrow() if _tables.is_a(data, "cudf", "DataFrame") else data


def _read_sparse(data: Any, missing: float, copies: bool) -> Any:
    matrix = data.tocsr().astype(np.float32, copy=copies or not math.isnan(missing))
    if not math.isnan(missing):
        matrix.data[matrix.data == np.float32(missing)] = np.nan
    return matrix


def _read_dense(data: Any, copies: bool) -> Any:
    if not (isinstance(data, list | tuple) or hasattr(data, "__array__")):
        raise TypeError(f"a {type(data).__name__} cannot be read; give an array or a table")
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.ndim != 2:
        raise DataError(
            f"the data has the shape {array.shape}; reshape it to a 2-dimensional matrix, as "
            "x.reshape(1, -1) does for one row"
        )
    is_plain = array.dtype.kind in "biuf" and not np.ma.isMaskedArray(array)
    if is_plain and (not copies or isinstance(data, np.memmap)):
        return array
    values = floats(array, "the data")
    return values.copy() if values is array else values


def _mark_missing(values: Any, missing: float, types: list[str] | None) -> Any:
    """Replaces `missing` by NaN, except in columns of a table's categories."""
    if math.isnan(missing):
        return values
    values = floats(_gpu.on_host(values), "the data")
    is_numeric = np.array(types) != "c" if types else True
    return np.where((values == np.float32(missing)) & is_numeric, np.float32("nan"), values)


def read_features(data: Any, missing: float | None, enable_categorical: bool = True) -> Features:
    """Converts `data`, and copies it unless it is Borrowed, memory-mapped or on a GPU."""
    copies = not isinstance(data, Borrowed)
    data = _as_table(data if copies else data.data)
    missing = math.nan if missing is None else float(missing)
    if is_sparse(data):
        return Features(_read_sparse(data, missing, copies))
    if _gpu.is_array(data):
        _gpu.open_matrix(data)  # checks the shape
        return Features(_mark_missing(data, missing, None))
    if not _tables.is_table(data):
        return Features(_mark_missing(_read_dense(data, copies), missing, None))
    table = _read_table(data, enable_categorical)
    values = _mark_missing(table.values, missing, table.types)
    return Features(values, table.names, table.types, table.categories)


def read_numbers(values: Any, field: str) -> NDArray[np.float32]:
    """Copies labels, weights or the like to floats. A single column becomes a vector."""
    values = _gpu.on_host(values)
    if _tables.is_frame(values) or _tables.is_a(values, "pandas", "Series"):
        values = values.to_numpy(na_value=np.nan) if values.isna().any(axis=None) else values
    array = floats(np.atleast_1d(np.asanyarray(values)), field).copy()
    if array.ndim > 2:
        raise DataError(f"{field} has the shape {array.shape}; give a vector or a matrix")
    return np.asarray(array[:, 0] if array.shape[1:] == (1,) else array)


def _texts(given: Iterable[str], what: str, features: int) -> list[str]:
    if isinstance(given, str):
        raise TypeError(f"{what} is the text {given!r}; give a list")
    texts = list(given)
    if features and len(texts) != features:
        raise UsageError(f"{len(texts)} {what} are given for {features} features; give one each")
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f"{what} must be strings; convert them with str")
    return list(map(str, texts))


def check_names(given: Iterable[str] | None, features: int) -> list[str] | None:
    """Returns feature names as a list. `features` is their number, or 0 if that is not known."""
    if given is None:
        return None
    names = _texts(given, "feature_names", features)
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise UsageError(f"feature_names must be unique. Duplicates found: {repeated}")
    for name in (name for name in names if set(name) & set("[]<")):
        raise UsageError(f"feature_names may not contain [, ] or <; rename {name!r}")
    return names


def check_types(given: Iterable[str] | None, features: int) -> list[str] | None:
    """Returns feature types as a list. A single one stands for all the features."""
    if given is None:
        return None
    types = _texts(
        [given] * features if isinstance(given, str) else given, "feature_types", features
    )
    for kind in set(types) - {"float", "int", "i", "q", "c"}:
        raise UsageError(f"feature_types cannot have {kind!r}; give float, int, i, q or c")
    return types
