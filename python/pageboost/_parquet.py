"""Reads Parquet as the command line does, but with PyArrow, so that a wheel needs no reader."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._errors import DataError, FileError
from ._tables import batch_rows

BUFFER_BYTES = 1 << 16


def is_parquet(path: str, given_format: str) -> bool:
    if given_format != "auto":
        return given_format == "parquet"
    if os.path.isdir(path):
        return any(Path(path).rglob("*.parquet"))
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def _order(fragment: Any) -> list[list[str | int]]:
    """By name, with numbers by value."""
    return [
        [int(run) if place % 2 else run for place, run in enumerate(re.split("([0-9]+)", name))]
        for name in fragment.path.split("/")
    ]


def _read_path(path: str) -> Iterator[Any]:
    """A file at a time: a dataset's scanner holds whole row groups, and fills absent columns."""
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    if os.path.exists(os.path.join(path, "_delta_log")):
        raise DataError(
            f"{path} is a Delta Lake table, whose files may hold deleted rows; read it with a "
            "Delta Lake reader, and give that table"
        )
    dataset = ds.dataset(
        os.path.abspath(path), partitioning="hive" if os.path.isdir(path) else None
    )
    for fragment in sorted(dataset.get_fragments(), key=_order):
        keys = ds.get_partition_keys(fragment.partition_expression)
        with pq.ParquetFile(fragment.path, buffer_size=BUFFER_BYTES, pre_buffer=False) as file:
            own = file.schema_arrow.names
            added = [field for field in dataset.schema if field.name in keys.keys() - own]
            for batch in file.iter_batches(batch_rows(len(own)), use_threads=False):
                for field in added:
                    value = pa.scalar(keys[field.name], field.type)
                    batch = batch.append_column(field, pa.repeat(value, len(batch)))
                yield batch


def read_parquet(paths: list[str]) -> Iterator[Any]:
    import pyarrow as pa

    for path in paths:
        try:
            yield from _read_path(path)
        except pa.ArrowException as error:
            raise DataError(f"{path} cannot be read as Parquet: {error}") from None
        except OSError as error:
            raise FileError(f"cannot read {path}: {error!r}") from None
