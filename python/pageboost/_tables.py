"""Reads pandas, Polars, PyArrow and DuckDB tables as Arrow record batches of bounded size."""

import datetime
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import DataError
from ._params import is_list
from ._pyarrow import import_pyarrow

BATCH_CELLS = 1 << 17
# The minimum rows in a batch. Each column costs a Python call, so smaller batches would be slow.
MIN_BATCH_ROWS = 2048
# How many batches of a pandas frame are converted at once, as its cost per column is much higher.
FRAME_BATCHES = 4
# Rows that are in memory anyway, and need little or no copying, go in batches of this many times
# BATCH_CELLS. The library shares a large batch among its threads.
VIEW_BATCHES = 64

# Arrow field metadata that marks a column of mixed Python objects, which was converted to text.
MIXED = b"pageboost: mixed"
# Marks a column whose type was inferred from Python objects, so other rows may have another.
INFERRED = b"pageboost: inferred"


def is_a(data: object, module: str, name: str) -> bool:
    """Like isinstance(data, module.name), without importing `module`.

    If the module has not been imported, `data` cannot be an instance of its class.
    """
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_record_batch(data: object) -> bool:
    return is_a(data, "pyarrow", "RecordBatch")


def is_frame(data: object) -> bool:
    return is_a(data, "pandas", "DataFrame")


def known_rows(data: Any) -> int | None:
    """Returns the row count of an in-memory table, or None for a lazy or streamed one."""
    kinds = [("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")]
    return len(data) if is_frame(data) or any(is_a(data, *kind) for kind in kinds) else None


def has_column(data: Any, name: str) -> bool:
    """Whether the table has a column `name`. False if that is unknown until the data is read."""
    if is_a(data, "polars", "LazyFrame"):
        return name in data.collect_schema()
    if isinstance(data, dict):
        return name in data
    names = getattr(getattr(data, "schema", None), "names", None)
    return name in (names if isinstance(names, list) else getattr(data, "columns", ()))


def batch_rows(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 1), MIN_BATCH_ROWS)


def _view_rows(columns: int) -> int:
    # A multiple of 8 keeps the null bitmaps of slices byte-aligned, so they need no copy.
    return max(VIEW_BATCHES * BATCH_CELLS // max(columns, 1) // 8 * 8, batch_rows(columns))


def _holds_objects(values: Any) -> bool:
    kind = getattr(values, "dtype", None)
    return kind is None or (isinstance(kind, np.dtype) and kind.kind == "O")


def record_batch(columns: Iterable[Any], names: Sequence[str]) -> Any:
    """Builds an Arrow record batch from NumPy arrays or pandas series.

    A column of mixed Python objects is converted to text, and marked with MIXED metadata.
    """
    pa = import_pyarrow()
    arrays, fields = [], []
    for values, name in zip(columns, names, strict=True):
        if isinstance(kind := getattr(values, "dtype", None), np.dtype) and not kind.isnative:
            values = values.astype(kind.newbyteorder())
        try:
            array, marks = _arrow_array(values), {INFERRED: b""} if _holds_objects(values) else None
        except (pa.ArrowException, TypeError, ValueError, OverflowError):
            texts = [None if is_missing(value) else str(value) for value in values]
            array, marks = pa.array(texts, pa.large_string()), {MIXED: b"", INFERRED: b""}
        if isinstance(array, pa.ChunkedArray):
            array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        arrays.append(array)
        fields.append(pa.field(name, array.type, metadata=marks))
    return pa.record_batch(arrays, schema=pa.schema(fields))


def _arrow_array(values: Any) -> Any:
    pa = import_pyarrow()
    kind = getattr(values, "dtype", None)
    if isinstance(kind, np.dtype) and kind.kind in "mM":
        return pa.array(in_arrow_unit(np.asarray(values)), from_pandas=True)
    if isinstance(kind, np.dtype) and kind.kind in "iuf" and not np.ma.isMaskedArray(values):
        # NaN is missing to the library too, so no scan for nulls is needed.
        return pa.array(np.asarray(values))
    if is_a(kind, "pandas", "CategoricalDtype"):
        return _dictionary_array(getattr(values, "array", values))
    if _holds_objects(values):
        first = next((value for value in values if not is_missing(value)), None)
        if isinstance(first, datetime.date | np.datetime64):
            return pa.array(_timestamps(values), from_pandas=True)
    return pa.array(values, from_pandas=True)


def _dictionary_array(categorical: Any) -> Any:
    """Wraps a pandas Categorical's codes. PyArrow's own conversion checks each one, slowly."""
    pa = import_pyarrow()
    empty = pa.array(categorical[:0], from_pandas=True)
    codes = np.ascontiguousarray(categorical.codes)
    validity = None
    if codes.min(initial=0) < 0:
        validity = pa.py_buffer(np.packbits(codes >= 0, bitorder="little"))
    indices = pa.Array.from_buffers(
        pa.from_numpy_dtype(codes.dtype), len(codes), [validity, pa.py_buffer(codes)]
    )
    return pa.DictionaryArray.from_arrays(indices, empty.dictionary, safe=False)


def in_arrow_unit(times: NDArray[Any]) -> NDArray[Any]:
    """Converts NumPy dates or durations to a unit that Arrow supports: s, ms, us or ns."""
    unit, count = np.datetime_data(times.dtype)
    unit = "ns" if unit in ("ps", "fs", "as") else unit if unit in ("ms", "us", "ns") else "s"
    return times.astype(f"{times.dtype.kind}8[{unit}]", copy=count != 1)


def _timestamps(dates: Iterable[Any]) -> NDArray[Any]:
    """Converts date and datetime objects to UTC timestamps in microseconds.

    Arrow would infer the type from the first object, and after a date drop the others' times of
    day.
    """

    def in_utc(date: Any) -> Any:
        if is_missing(date):
            return None
        if not isinstance(date, datetime.date | np.datetime64):
            raise TypeError(f"{date!r} is not a date")
        if isinstance(date, datetime.datetime) and (offset := date.utcoffset()) is not None:
            return date.replace(tzinfo=None) - offset
        return date

    return np.array([in_utc(date) for date in dates], "M8[us]")


def is_missing(value: object) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))


def has_values(column: Any) -> bool:
    """Whether an Arrow array has anything but nulls and NaNs."""
    if column.null_count == len(column):
        return False
    is_float = import_pyarrow().types.is_floating(column.type)
    return not (is_float and np.isnan(column.to_numpy(zero_copy_only=False)).all())


def _simple_series(series: Any) -> Any:
    """Converts sparse and interval-category series, which have no simple Arrow type."""
    pandas = sys.modules["pandas"]
    if isinstance(series.dtype, pandas.SparseDtype):
        return series.sparse.to_dense()
    if isinstance(getattr(series.dtype, "categories", None), pandas.IntervalIndex):
        return series.cat.rename_categories(str)
    return series


def _is_costly(kind: Any) -> bool:
    """Whether a column of this pandas dtype takes much memory to convert to Arrow."""
    is_sparse = isinstance(kind, sys.modules["pandas"].SparseDtype)
    return is_sparse or kind == np.dtype(object) or getattr(kind, "storage", None) == "python"


def _read_frame(frame: Any) -> Iterator[Any]:
    """Yields a pandas frame as record batches, without its index."""
    names = [str(name) for name in frame.columns]
    step = FRAME_BATCHES * batch_rows(len(names))
    if not any(map(_is_costly, frame.dtypes)):
        step = max(step, _view_rows(len(names)))
    for first in range(0, len(frame), step):
        rows = frame.iloc[first : first + step]
        yield record_batch((_simple_series(series) for _, series in rows.items()), names)


def _read_columns(columns: dict[Any, Any]) -> Iterator[Any]:
    if not all(map(is_list, columns.values())) or len(set(map(len, columns.values()))) != 1:
        raise DataError("a dict's values are its columns; give lists or arrays of one length")
    yield record_batch(columns.values(), [str(name) for name in columns])


def _read_dataset(dataset: Any) -> Iterator[Any]:
    """Scans a PyArrow dataset with minimal read-ahead. The default buffers many files in memory."""
    import pyarrow.dataset as ds

    options = {"batch_size": batch_rows(len(dataset.schema)), "use_threads": False}
    if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(
            pre_buffer=False, page_checksum_verification=True
        )
    yield from dataset.to_batches(batch_readahead=1, fragment_readahead=1, **options)


def _read_relation(relation: Any) -> Iterator[Any]:
    """Streams a DuckDB relation in small batches. Its default is a million rows per batch."""
    try:
        yield from relation.to_arrow_reader(batch_rows(len(relation.columns)))
    except RuntimeError as error:
        # DuckDB turns a KeyboardInterrupt into this RuntimeError.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _read_lazy_frame(frame: Any) -> Iterator[Any]:
    for chunk in frame.collect_batches(chunk_size=batch_rows(len(frame.collect_schema()))):
        yield from _read_stream(chunk)


def _read_stream(table: Any) -> Iterator[Any]:
    pa = import_pyarrow()
    try:
        reader = pa.RecordBatchReader.from_stream(table)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"the {type(table).__name__} cannot be read as a table ({error}); give one with named "
            "columns of numbers or text"
        ) from None
    yield from reader


READERS = [
    ("builtins", "dict", _read_columns),
    ("pandas", "DataFrame", _read_frame),
    ("polars", "LazyFrame", _read_lazy_frame),
    ("pyarrow", "RecordBatchReader", iter),
    ("pyarrow.dataset", "Dataset", _read_dataset),
    ("pyarrow.dataset", "Scanner", lambda scanner: scanner.to_batches()),
    ("duckdb", "DuckDBPyRelation", _read_relation),
]


def _reader_for(data: object) -> Any:
    for module, name, reader in READERS:
        if is_a(data, module, name):
            return reader
    return _read_stream if hasattr(type(data), "__arrow_c_stream__") else None


def is_table(data: object) -> bool:
    return _reader_for(data) is not None


def record_batches(table: Any) -> Iterator[Any]:
    import_pyarrow()  # before DuckDB fails to, with a message that does not say why it is needed
    for batch in _reader_for(table)(table):
        step = _view_rows(batch.num_columns)
        for first in range(0, batch.num_rows, step):
            yield batch.slice(first, step)
