"""Decodes Parquet and Arrow IPC for the library with PyArrow, so that a process has one Arrow.

The library still lists the files, parses partition folder names, chooses which row groups its
threads decode, and converts the values.
"""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from . import _api
from ._calls import Job, encode, message_text
from ._errors import DataError, UsageError, warn
from ._pyarrow import import_pyarrow

BUFFER_BYTES = 1 << 16
IPC_FILE_START = b"ARROW1"
IPC_STREAM_START = b"\xff" * 4


def _leaf_count(kind: Any) -> int:
    """Returns how many physical Parquet columns store a field of the Arrow type `kind`."""
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1


def _dictionary_leaves(footer: Any) -> list[int]:
    """Lists the string columns that the first row group stores as dictionaries.

    Arrow cannot read the delta encodings into a dictionary.
    """
    leaves = []
    for leaf in range(footer.num_columns if footer.num_row_groups else 0):
        column = footer.schema.column(leaf)
        if column.physical_type == "BYTE_ARRAY" and column.logical_type.type in ("STRING", "NONE"):
            encodings = " ".join(footer.row_group(0).column(leaf).encodings)
            if "DICTIONARY" in encodings and "DELTA" not in encodings:
                leaves.append(leaf)
    return leaves


class _File:
    """An open Parquet file, whose fields are followed by the `added` columns."""

    def __init__(self, descriptor: int, added: Mapping[str, Any], by_group: bool) -> None:
        pa = import_pyarrow()
        import pyarrow.parquet as pq

        # Arrow reads its own kind of file without the GIL.
        source = pa.OSFile(f"/proc/self/fd/{descriptor}")
        options: dict[str, Any] = {"pre_buffer": False, "page_checksum_verification": True}
        file = pq.ParquetFile(source, buffer_size=0 if by_group else BUFFER_BYTES, **options)
        self.footer = file.metadata
        self.rows = self.footer.num_rows
        if by_group and (leaves := _dictionary_leaves(self.footer)):
            file = pq.ParquetFile(source, metadata=self.footer, read_dictionary=leaves, **options)
        self.reader = file.reader
        self.schema = file.schema_arrow
        self._fields = len(self.schema)
        self._first_leaves = [0, *itertools.accumulate(map(_leaf_count, self.schema.types))]
        self._added = list(added.items())
        for name, values in self._added:
            self.schema = self.schema.append(pa.field(name, values.type))

    def leaves(self, columns: list[int]) -> list[int]:
        """Returns the Parquet columns of the file's own fields among `columns`."""
        return [self._first_leaves[i] for i in columns if i < self._fields]

    def added(self, columns: list[int], first_row: int, rows: int) -> dict[str, Any]:
        """Returns the added ones among `columns`, from the source's row `first_row`."""
        chosen = (self._added[i - self._fields] for i in columns if i >= self._fields)
        return {name: values.slice(first_row, rows) for name, values in chosen}

    def batches(self, columns: list[int], batch_rows: int) -> Any:
        groups = range(self.footer.num_row_groups)
        # Select columns by index. ParquetFile.iter_batches takes names, which may not be unique.
        return self.reader.iter_batches(batch_rows, groups, self.leaves(columns), use_threads=False)


class _IpcFile:
    """An open Arrow IPC file or stream, with the members of _File that streaming uses."""

    def __init__(self, descriptor: int) -> None:
        pa = import_pyarrow()
        self._source = pa.OSFile(f"/proc/self/fd/{descriptor}")
        self._is_stream = self._source.read(len(IPC_FILE_START)) != IPC_FILE_START
        reader = self._reader([])
        self.schema = reader.schema
        self.rows = 0 if self._is_stream else reader.count_rows()

    def _reader(self, columns: list[int]) -> Any:
        pa = import_pyarrow()
        self._source.seek(0)
        options = pa.ipc.IpcReadOptions(included_fields=columns, use_threads=False)
        start = pa.ipc.open_stream if self._is_stream else pa.ipc.open_file
        return start(self._source, options=options)

    def added(self, columns: list[int], first_row: int, rows: int) -> dict[str, Any]:
        return {}  # check_arrays allows them only beside Parquet

    def batches(self, columns: list[int], batch_rows: int) -> Iterator[Any]:
        reader = self._reader(columns)
        if not self._is_stream:
            reader = map(reader.get_batch, range(reader.num_record_batches))
        end = self._source.tell()
        for batch in reader:
            end = self._source.tell()
            # The format has no checksums, and Arrow takes a file's offsets and indices on trust.
            batch.validate(full=True)
            yield batch if columns else batch.select([])
        if self._is_stream and self._source.tell() < self._source.size():
            raise OSError("It goes on after the end of its stream")
        if self._is_stream and end == self._source.size():
            warn("an Arrow stream lacks its end marker; check that its writer finished")


def _export(batch: Any, added: Mapping[str, Any], address: int) -> None:
    for name, values in added.items():
        batch = batch.append_column(name, values)
    batch._export_to_c(address)


class Reader:
    """Implements the pgb_parquet_reader callbacks with PyArrow.

    `added` maps names to extra Arrow columns, such as labels, that span the rows of all the files.
    """

    def __init__(self, job: Job, added: Mapping[str, Any]) -> None:
        self._added = added
        # The file that is streamed.
        self._file: Any = None
        self._next_row = 0
        self._columns: list[int] = []
        self._batches: Iterator[Any] = iter(())
        # The files that are read by row group, by handle. Each comes with the source's row at which
        # each of its groups starts, and then the row after the last.
        self._grouped: dict[int, tuple[_File, list[int]]] = {}
        self._handles = itertools.count(1)
        prototypes: dict[str, Any] = {field[0]: field[1] for field in _api.ParquetReader._fields_}
        steps: dict[str, Callable[..., None]] = {
            "open": self._open,
            "select": self._select,
            "next": self._next,
            "locate": self._locate,
            "open_groups": self._open_groups,
            "measure_group": self._measure_group,
            "read_group": self._read_group,
            "close_groups": self._close_groups,
        }
        self.calls = _api.ParquetReader(reads_arrow_ipc=True)
        for name, step in steps.items():
            setattr(self.calls, name, job.callback(prototypes[name], _reporting_errors(step)))

    def close(self) -> None:
        self._file, self._batches = None, iter(())
        self._grouped.clear()

    def _open(self, descriptor: int, address: int) -> None:
        is_ipc = os.pread(descriptor, 8, 0).startswith((IPC_FILE_START, IPC_STREAM_START))
        self._file = (
            _IpcFile(descriptor) if is_ipc else _File(descriptor, self._added, by_group=False)
        )
        self._batches = iter(())
        self._file.schema._export_to_c(address)

    def _locate(self, first_row: int, rows: Any) -> None:
        self._next_row = first_row
        rows[0] = self._file.rows

    def _select(self, columns: Any, count: int, batch_rows: int) -> None:
        self._columns = columns[:count]
        self._batches = self._file.batches(self._columns, batch_rows)

    def _next(self, address: int) -> None:
        if (batch := next(self._batches, None)) is not None:
            _export(batch, self._file.added(self._columns, self._next_row, len(batch)), address)
            self._next_row += len(batch)

    def _open_groups(
        self, descriptor: int, first_row: int, handle: Any, count: Any, address: int
    ) -> None:
        file = _File(descriptor, self._added, by_group=True)
        count[0] = file.footer.num_row_groups
        sizes = (file.footer.row_group(group).num_rows for group in range(count[0]))
        starts = list(itertools.accumulate(sizes, initial=first_row))
        file.schema._export_to_c(address)
        handle[0] = next(self._handles)
        self._grouped[handle[0]] = file, starts

    def _measure_group(self, handle: int, group: int, rows: Any, size: Any) -> None:
        sizes = self._grouped[handle][0].footer.row_group(group)
        rows[0], size[0] = sizes.num_rows, sizes.total_byte_size

    def _read_group(self, handle: int, group: int, columns: Any, count: int, address: int) -> None:
        pa = import_pyarrow()
        file, starts = self._grouped[handle]
        added = file.added(columns[:count], starts[group], starts[group + 1] - starts[group])
        if not (leaves := file.leaves(columns[:count])):
            pa.record_batch(added)._export_to_c(address)
            return
        batches = file.reader.read_row_group(group, leaves, use_threads=False).to_batches()
        # A huge column of strings makes several batches. Given none, the library streams the file.
        if len(batches) == 1:
            _export(batches[0], added, address)

    def _close_groups(self, handle: int) -> None:
        del self._grouped[handle]


def _reporting_errors(step: Callable[..., None]) -> Callable[..., bool]:
    """Wraps a reader callback so that it reports PyArrow's exceptions through its pgb_error.

    The library adds the file's name and a remedy to the message.
    """

    def attempt(*arguments: Any) -> bool:
        pa = import_pyarrow()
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
    pa = import_pyarrow()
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
                f"{role} is an array, and {message_text(path)} cannot be read as Parquet; check "
                f"the file, or name the {role}'s column"
            ) from error

    visit = job.callback(_api.FileFn, count)
    for path in paths:
        job.call("pgb_list_files", encode(path), visit, None)
    for role, array in arrays.items():
        if len(array) != rows:
            raise DataError(
                f"{role} has {len(array)} values, and the data {rows} rows; give one a row"
            )
