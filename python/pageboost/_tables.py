"""Each kind of table with named columns, as Arrow record batches of a bounded size."""

import datetime
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import DataError
from ._params import is_list

BATCH_CELLS = 1 << 17
# Each column of a batch costs a call in Python, which too few rows would not repay.
FEWEST_ROWS = 2048
# A column of pandas' costs so much more that several batches are converted at once.
FRAME_BATCHES = 4

MIXED = b"pageboost: mixed"


def _is_a(data: object, module: str, name: str) -> bool:
    """A module that nobody has imported has made no objects, so this imports none."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_record_batch(data: object) -> bool:
    return _is_a(data, "pyarrow", "RecordBatch")


def is_frame(data: object) -> bool:
    return _is_a(data, "pandas", "DataFrame")


def known_rows(data: Any) -> int | None:
    """None where counting would run a query."""
    kinds = [("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")]
    return len(data) if is_frame(data) or any(_is_a(data, *kind) for kind in kinds) else None


def has_column(data: Any, name: str) -> bool:
    """False where only reading the data would tell."""
    if _is_a(data, "polars", "LazyFrame"):
        return name in data.collect_schema()
    if isinstance(data, dict):
        return name in data
    names = getattr(getattr(data, "schema", None), "names", None)
    return name in (names if isinstance(names, list) else getattr(data, "columns", ()))


def batch_rows(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 1), FEWEST_ROWS)


def record_batch(columns: Iterable[Any], names: Sequence[str]) -> Any:
    """Of NumPy arrays or pandas series. One with objects of several types is text, marked MIXED."""
    import pyarrow as pa

    arrays, fields = [], []
    for values, name in zip(columns, names, strict=True):
        if isinstance(kind := getattr(values, "dtype", None), np.dtype) and not kind.isnative:
            values = values.astype(kind.newbyteorder())
        try:
            array, marks = _arrow_array(values), None
        except (pa.ArrowException, TypeError, ValueError, OverflowError):
            texts = [None if is_missing(value) else str(value) for value in values]
            array, marks = pa.array(texts, pa.large_string()), {MIXED: b""}
        arrays.append(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
        fields.append(pa.field(name, array.type, metadata=marks))
    return pa.record_batch(arrays, schema=pa.schema(fields))


def _arrow_array(values: Any) -> Any:
    import pyarrow as pa

    kind = getattr(values, "dtype", None)
    if isinstance(kind, np.dtype) and kind.kind in "mM":
        return pa.array(in_arrow_unit(np.asarray(values)), from_pandas=True)
    if kind is None or kind == np.dtype(object):
        first = next((value for value in values if not is_missing(value)), None)
        if isinstance(first, datetime.date | np.datetime64):
            return pa.array(_timestamps(values), from_pandas=True)
    return pa.array(values, from_pandas=True)


def in_arrow_unit(times: NDArray[Any]) -> NDArray[Any]:
    """NumPy's dates or durations in seconds, or in milli-, micro- or nanoseconds."""
    unit, count = np.datetime_data(times.dtype)
    unit = "ns" if unit in ("ps", "fs", "as") else unit if unit in ("ms", "us", "ns") else "s"
    return times.astype(f"{times.dtype.kind}8[{unit}]", copy=count != 1)


def _timestamps(dates: Iterable[Any]) -> NDArray[Any]:
    """Arrow would give every object the first one's type, and so drop the others' times of day."""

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


def _plain(series: Any) -> Any:
    """In place of the kinds of pandas column that Arrow has no simple type for."""
    pandas = sys.modules["pandas"]
    if isinstance(series.dtype, pandas.SparseDtype):
        return series.sparse.to_dense()
    if isinstance(getattr(series.dtype, "categories", None), pandas.IntervalIndex):
        return series.cat.rename_categories(str)
    return series


def _read_frame(frame: Any) -> Iterator[Any]:
    """The index is left out."""
    names = [str(name) for name in frame.columns]
    step = FRAME_BATCHES * batch_rows(len(names))
    for first in range(0, len(frame), step):
        rows = frame.iloc[first : first + step]
        yield record_batch((_plain(series) for _, series in rows.items()), names)


def _read_columns(columns: dict[Any, Any]) -> Iterator[Any]:
    if not all(map(is_list, columns.values())) or len(set(map(len, columns.values()))) != 1:
        raise DataError("a dict's values are its columns; give lists or arrays of one length")
    yield record_batch(columns.values(), [str(name) for name in columns])


def _read_dataset(dataset: Any) -> Iterator[Any]:
    """Its own scanner would read many files ahead, however slowly the batches are taken."""
    import pyarrow.dataset as ds

    options = {"batch_size": batch_rows(len(dataset.schema)), "use_threads": False}
    if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(
            pre_buffer=False, page_checksum_verification=True
        )
    yield from dataset.to_batches(batch_readahead=1, fragment_readahead=1, **options)


def _read_relation(relation: Any) -> Iterator[Any]:
    """Its C stream has a million rows a batch."""
    try:
        yield from relation.to_arrow_reader(batch_rows(len(relation.columns)))
    except RuntimeError as error:
        # What DuckDB makes of a KeyboardInterrupt.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _read_lazy_frame(frame: Any) -> Iterator[Any]:
    for chunk in frame.collect_batches(chunk_size=batch_rows(len(frame.collect_schema()))):
        yield from _read_stream(chunk)


def _read_stream(table: Any) -> Iterator[Any]:
    import pyarrow as pa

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
        if _is_a(data, module, name):
            return reader
    return _read_stream if hasattr(type(data), "__arrow_c_stream__") else None


def is_table(data: object) -> bool:
    return _reader_for(data) is not None


def record_batches(table: Any) -> Iterator[Any]:
    for batch in _reader_for(table)(table):
        step = batch_rows(batch.num_columns)
        for first in range(0, batch.num_rows, step):
            yield batch.slice(first, step)
