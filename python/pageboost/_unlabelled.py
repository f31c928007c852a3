"""The rows of a Dataset that has no label.

They can only be predicted, so they are not binned: bins would suit only models with the same cuts.
"""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ._arrays import check_params
from ._errors import UsageError
from ._gpu_tables import to_host
from ._inputs import Batch, Input
from ._params import COLUMN_ROLES, RESOURCES, merge_params, select
from ._skipping import skips_unlabelled
from ._sources import unlisted_columns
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
        import pyarrow as pa

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, data.schema) as writer:
            writer.write_batch(data)
        return sink.getvalue()

    def __iter__(self) -> Iterator[Batch]:
        import pyarrow as pa

        # Opening the file again gives this reader a position of its own.
        with open(f"/proc/self/fd/{self._descriptor}", "rb") as file:
            for _ in range(self._batches):
                data, arrays = pickle.load(file)
                rows = data if self._is_arrays else pa.ipc.open_stream(data).read_next_batch()
                yield Batch(rows, **arrays)


class UnlabelledRows:
    """Refers to a matrix or a table in memory, or holds a copy of a stream on scratch.

    `batch` and `params` are what to give `predict`.
    """

    def __init__(
        self, batch: Batch, given: Input, names: Sequence[str] | None, params: Mapping[str, Any]
    ) -> None:
        assert given.first is not None
        if skips_unlabelled(params):
            raise UsageError("skip_unlabelled cannot take effect without a label; give label")
        reading = merge_params("pack", params, given.columns)
        self.params = {
            name: value
            for name, value in select("predict", reading).items()
            if name not in (*RESOURCES, "id")
        }
        if (columns := column_names(given)) is None:
            check_params(given, dict(params))
            self.names = list(names or [""] * given.first.data.shape[1])
        else:
            import pyarrow as pa

            schema = pa.schema((name, pa.null()) for name in columns)
            features = sorted(unlisted_columns(schema, reading, *COLUMN_ROLES))
            self.names = [columns[index] for index in features]
        self.has_given_names = names is not None

        if given.rows is None:
            spool = _Spool(to_host(given) if given.gpu_matrix else given, scratch_folder(params))
            self.rows, self.batch = spool.rows, Batch(spool)
        else:
            margins = batch.base_margin if "base_margin" in given.first.arrays else None
            self.rows, self.batch = given.rows, Batch(batch.data, base_margin=margins)
