"""The rows of a Dataset that has no label.

They can only be predicted, so they are not binned: bins would suit only models with the same cuts.
"""

import ctypes
import functools
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from . import _api
from ._arrays import check_params
from ._calls import Job
from ._errors import Error, UsageError
from ._gpu_tables import to_host
from ._inputs import Batch, Input
from ._params import COLUMN_ROLES, RESOURCES, merge_params, select
from ._pyarrow import import_pyarrow
from ._skipping import skips_unlabelled
from ._sources import open_source, unlisted_columns
from ._storage import scratch_folder


def column_names(given: Input) -> list[str] | None:
    """Returns the names of a table's columns, or None for a matrix."""
    assert given.first is not None
    if given.gpu_matrix:
        return given.gpu_matrix.names
    return None if given.is_arrays else list(given.first.data.schema.names)


class _Spool:
    """Batches in an unnamed scratch file. Any number of threads may iterate over them."""

    def __init__(self, given: Input, scratch: Any) -> None:
        self.rows = 0
        self._batches = 0
        self._is_arrays = given.is_arrays
        with tempfile.TemporaryFile(dir=scratch) as file:
            for piece in given.only("base_margin").pieces:
                pickle.dump((self._serialize(piece.data), piece.arrays), file, protocol=5)
                self._batches += 1
                self.rows += len(piece)
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def _serialize(self, data: Any) -> Any:
        """A pickle of a slice of Arrow data would hold all that it was sliced from."""
        if self._is_arrays:
            return data
        pa = import_pyarrow()
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, data.schema) as writer:
            writer.write_batch(data)
        return sink.getvalue()

    def __iter__(self) -> Iterator[Batch]:
        pa = import_pyarrow()
        # Opening the file again gives this reader a position of its own.
        with open(f"/proc/self/fd/{self._descriptor}", "rb") as file:
            for _ in range(self._batches):
                data, arrays = pickle.load(file)
                rows = data if self._is_arrays else pa.ipc.open_stream(data).read_next_batch()
                yield Batch(rows, **arrays)


def _describe(paths: Input, params: Mapping[str, Any], rows: Any = None) -> list[str]:
    """Returns the names of the features in files. Counts their rows too, if given a place."""
    names: list[str] = []
    with Job(params) as job, open_source(job, paths, params) as source:
        visit = job.callback(_api.NameFn, lambda name: names.append(_api.text(name)))
        job.call("pgb_source_describe", job.params, source, visit, None, rows)
    return names


def file_columns(given: Input, params: Mapping[str, Any]) -> list[str]:
    """Returns the names of the features of a table in local files, which need not have a label.

    The list is empty for LIBSVM, page files, pipes and whatever else cannot be read as one.
    """
    if not all(os.path.isfile(path) or os.path.isdir(path) for path in given.paths):
        return []
    try:
        return _describe(replace(given, arrays={}), merge_params("pack", params, given.columns))
    except Error:
        return []


class UnlabelledRows:
    """The rows in any place. `batch` and `params` are what to give `predict`."""

    batch: Batch
    names: list[str]
    rows: int
    has_given_names = False

    def __init__(self, given: Input, params: Mapping[str, Any]) -> None:
        if skips_unlabelled(params):
            raise UsageError("skip_unlabelled cannot take effect without a label; give label")
        self._reading = merge_params("pack", params, given.columns)
        self.params = {
            name: value
            for name, value in select("predict", self._reading).items()
            if name not in (*RESOURCES, "id", "storage_options")
        }


class RowsInMemory(UnlabelledRows):
    """Refers to a matrix or a table in memory, or holds a copy of a stream on scratch."""

    def __init__(
        self, batch: Batch, given: Input, names: Sequence[str] | None, params: Mapping[str, Any]
    ) -> None:
        assert given.first is not None
        super().__init__(given, params)
        if (columns := column_names(given)) is None:
            check_params(given, dict(params))
            self.names = list(names or [""] * given.first.data.shape[1])
        else:
            pa = import_pyarrow()
            schema = pa.schema((name, pa.null()) for name in columns)
            features = sorted(unlisted_columns(schema, self._reading, *COLUMN_ROLES))
            self.names = [columns[index] for index in features]
        self.has_given_names = names is not None

        if given.rows is None:
            spool = _Spool(to_host(given) if given.gpu_matrix else given, scratch_folder(params))
            self.rows, self.batch = spool.rows, Batch(spool)
        else:
            margins = batch.base_margin if "base_margin" in given.first.arrays else None
            self.rows, self.batch = given.rows, Batch(batch.data, base_margin=margins)


class RowsInFiles(UnlabelledRows):
    """Refers to local files. It takes over `copies`, which holds those of URLs and open files."""

    def __init__(
        self, given: Input, names: list[str], params: Mapping[str, Any], copies: ExitStack
    ) -> None:
        super().__init__(given, params)
        self._reading.pop("storage_options", None)
        paths = [os.path.join(os.getcwd(), path) for path in given.paths]
        self._files = replace(given, paths=paths, arrays={})
        self.names, self.batch = names, Batch(paths, base_margin=given.arrays.get("base_margin"))
        weakref.finalize(self, copies.pop_all().close)

    @functools.cached_property
    def rows(self) -> int:  # type: ignore[override]
        count = ctypes.c_uint64()
        _describe(self._files, self._reading, count)
        return count.value
