"""Decodes Parquet files for the library with PyArrow, so that a wheel needs no copy of Arrow.

The library lists the files, reads their folders' names and converts the values, as for the program.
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
    """How many of a file's columns hold a field of this type."""
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1


class Reader:
    """A pgb_parquet_reader. `added` are Arrow columns for all the files' rows, in order."""

    def __init__(self, job: Job, added: Mapping[str, Any]) -> None:
        self._added = added
        self._first_row = 0
        self._file: Any = None
        self._batches: Iterator[Any] = iter(())
        self._added_in_use: list[str] = []
        self.calls = _api.ParquetReader(
            open=job.callback(_api.ParquetOpenFn, _explained(self._open)),
            select=job.callback(_api.ParquetSelectFn, _explained(self._select)),
            next=job.callback(_api.ParquetNextFn, _explained(self._next)),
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
        # ParquetFile's own method takes names, which may repeat.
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


def _explained(step: Callable[..., None]) -> Callable[..., bool]:
    """Hands PyArrow's complaint to the library, which adds the file's name and a remedy."""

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
    """Arrays can go beside Parquet files, which say how many rows they have, but no other files."""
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
