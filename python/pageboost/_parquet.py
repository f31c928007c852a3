"""Decodes Parquet files for the library with PyArrow, so that the wheel need not bundle Arrow.

The library still lists the files, parses partition folder names and converts the values.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from . import _api
from ._calls import Job, encode
from ._errors import DataError, UsageError

BUFFER_BYTES = 1 << 16


def _leaf_count(kind: Any) -> int:
    """Returns how many physical Parquet columns store a field of the Arrow type `kind`."""
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1


class Reader:
    """Implements the pgb_parquet_reader callbacks with PyArrow.

    `added` maps names to extra Arrow columns, such as labels, that span the rows of all the files.
    """

    def __init__(self, job: Job, added: Mapping[str, Any]) -> None:
        self._added = added
        self._first_row = 0
        self._file: Any = None
        self._batches: Iterator[Any] = iter(())
        self._added_in_use: list[str] = []
        self.calls = _api.ParquetReader(
            open=job.callback(_api.ParquetOpenFn, _reporting_errors(self._open)),
            select=job.callback(_api.ParquetSelectFn, _reporting_errors(self._select)),
            next=job.callback(_api.ParquetNextFn, _reporting_errors(self._next)),
        )

    def close(self) -> None:
        self._file, self._batches = None, iter(())

    def _open(self, descriptor: int, address: int) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._file = pq.ParquetFile(
            open(descriptor, "rb", buffering=0, closefd=False),  # noqa: SIM115
            buffer_size=BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        schema = self._file.schema_arrow
        for name, values in self._added.items():
            schema = schema.append(pa.field(name, values.type))
        schema._export_to_c(address)

    def _select(self, columns: Any, count: int, batch_rows: int) -> None:
        types = self._file.schema_arrow.types
        first_leaves = [0, *itertools.accumulate(map(_leaf_count, types))]
        leaves = [first_leaves[i] for i in columns[:count] if i < len(types)]
        names = list(self._added)
        self._added_in_use = [names[i - len(types)] for i in columns[:count] if i >= len(types)]
        # Select columns by index. ParquetFile.iter_batches takes names, which may not be unique.
        self._batches = self._file.reader.iter_batches(
            batch_rows, range(self._file.num_row_groups), leaves, use_threads=False
        )

    def _next(self, address: int) -> None:
        batch = next(self._batches, None)
        if batch is None:
            self.close()
            return
        rows = len(batch)
        for name in self._added_in_use:
            batch = batch.append_column(name, self._added[name].slice(self._first_row, rows))
        self._first_row += rows
        batch._export_to_c(address)


def _reporting_errors(step: Callable[..., None]) -> Callable[..., bool]:
    """Wraps a reader callback so that it reports PyArrow's exceptions through its pgb_error.

    The library adds the file's name and a remedy to the message.
    """

    def attempt(*arguments: Any) -> bool:
        import pyarrow as pa

        *inputs, error = arguments
        try:
            step(*inputs)
        except (pa.ArrowException, OSError) as failure:
            words = str(failure).encode(errors="replace")
            error.contents.message = words[: _api.Error.message.size - 1]
            return True
        return False

    return attempt


def check_arrays(job: Job, paths: list[str], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Checks that each of `arrays` has one entry for every row of the files in `paths`.

    The files must be Parquet, the only format here whose row count is read from its metadata.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = 0

    def count(path: bytes) -> None:
        nonlocal rows
        try:
            with pa.OSFile(path) as file:
                rows += pq.read_metadata(file).num_rows
        except (pa.ArrowException, OSError) as error:
            role = next(iter(arrays))
            raise UsageError(
                f"{role} is an array, and {_api.text(path)} cannot be read as Parquet; check the "
                f"file, or name the {role}'s column"
            ) from error

    visit = job.callback(_api.FileFn, count)
    for path in paths:
        job.call("pgb_list_files", encode(path), visit, None)
    for role, array in arrays.items():
        if len(array) != rows:
            raise DataError(
                f"{role} has {len(array)} values, and the data {rows} rows; give one a row"
            )
