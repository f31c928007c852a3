"""Divides Dask frames and arrays among workers, and computes them one partition at a time.

Given a whole collection, Dask would load partitions faster than they are packed, and fill the
workers' memory. So each partition's tasks are submitted only when its worker asks for it.
"""

import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import get_dependencies
from dask.optimization import cull
from dask.task_spec import Task, TaskRef

from .._errors import DataError, UsageError
from .._inputs import ROLES, Batch
from .._tables import is_a
from ._job import wait_for_tasks


def is_frame(data: object) -> bool:
    return any(is_a(data, "dask.dataframe", kind) for kind in ("DataFrame", "Series"))


def by_rows(array: Any, like: Any = None) -> Any:
    """Rechunks an array so that a chunk has whole rows: those of `like`, if both are known."""
    chunks: dict[int, Any] = dict.fromkeys(range(1, array.ndim), -1)
    if isinstance(like, da.Array) and not math.isnan(like.shape[0] + array.shape[0]):
        if len(array) != len(like):
            raise DataError(
                f"an array has {len(array)} values, and the data {len(like)} rows; give one a row"
            )
        chunks[0] = like.chunks[0]
    return array.rechunk(chunks)


def split_roles(batch: Batch) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the roles that name columns of the data, and those that are Dask collections."""
    if not (is_frame(batch.data) or isinstance(batch.data, da.Array)):
        raise UsageError(
            f"a {type(batch.data).__name__} is not a Dask frame or array; make one, as with "
            "dask.dataframe.read_parquet"
        )
    columns, collections = {}, {}
    for role in ROLES:
        value = getattr(batch, role)
        if is_frame(value) or isinstance(value, da.Array):
            collections[role] = value if is_frame(value) else by_rows(value, batch.data)
        elif is_frame(batch.data) and _names_columns(value, batch.data):
            columns[role] = value
        elif value is not None:
            raise UsageError(
                f"{role} is neither a column of the data nor a Dask collection; give one of those"
            )
    return columns, collections


def _names_columns(value: Any, frame: Any) -> bool:
    names = value if isinstance(value, list | tuple) else [value]
    known = [*frame.columns, *range(len(frame.columns))]
    return all(isinstance(name, str | int) and name in known for name in names)


def check_counts(partitions: int, counts: Mapping[str, int]) -> None:
    for role, count in counts.items():
        if count != partitions:
            raise DataError(
                f"{role} has {count} partitions, and the data {partitions}; divide both alike, or "
                "make it a column of the data"
            )


def _make_batch(data: Any, *values: Any, roles: Sequence[str]) -> Batch:
    return Batch(data, **dict(zip(roles, values, strict=True)))


def _join_frames(data: Any, collections: dict[str, Any]) -> Any:
    """Returns a Dask frame whose partitions are Batches, to be optimized as one expression.

    Optimized apart, the features and labels of a shuffled frame would be shuffled apart.
    """
    check_counts(data.npartitions, {role: it.npartitions for role, it in collections.items()})
    options = {"meta": data._meta, "enforce_metadata": False, "align_dataframes": False}
    roles = list(collections)
    return data.map_partitions(_make_batch, *collections.values(), roles=roles, **options)


def _merged_reads(frame: Any) -> set[int]:
    """Returns the numbers of partitions into which Dask would merge a frame's files."""
    from dask.dataframe.dask_expr.io.io import FusedIO

    return {it.npartitions for it in frame.optimize(fuse=False).expr.find_operations(FusedIO)}


def _follows_tuning(data: Any, collections: dict[str, Any]) -> bool:
    """Whether to let Dask's optimizer merge the partitions of Parquet frames, as `compute` does.

    It merges them by the share of their columns that is read. That leaves fewer for the workers,
    and may divide the labels unlike the features. But a random split draws its rows partition by
    partition, so without the same merging the training rows would overlap the user's test rows.
    """
    parts = [data, *collections.values()]
    frames = list(filter(is_frame, parts))
    steps = {type(step).__name__ for frame in frames for step in frame.expr.walk()}
    is_random = bool(steps & {"Split", "Sample"})
    if not (is_random or "MapPartitions" in steps):  # the user's function may draw rows too
        return False
    if not collections:
        return True
    if len(frames) == len(parts):
        frames.append(_join_frames(data, collections))
    merged = list(map(_merged_reads, frames))
    is_alike = all(counts == merged[0] for counts in merged)
    if is_random and not is_alike:
        raise DataError(
            f"Dask would draw other random rows for the data than for {next(iter(collections))}; "
            "split or sample one frame, and then take the columns from it"
        )
    return is_alike


def _delay_batches(data: Any, collections: dict[str, Any]) -> tuple[dict[Any, Any], list[Any]]:
    """Returns a graph, and for each partition the key of its Batch."""
    roles, parts = list(collections), [data if is_frame(data) else by_rows(data)]
    parts += collections.values()
    if all(map(is_frame, parts)):
        batches = _join_frames(data, collections).to_delayed()
        return dict(batches[0].dask), [batch.key for batch in batches]
    lists = [part.to_delayed() if is_frame(part) else part.to_delayed().ravel() for part in parts]
    check_counts(len(lists[0]), dict(zip(roles, map(len, lists[1:]), strict=True)))
    graph = {key: task for items in lists for key, task in items[0].dask.items()}
    rows = zip(*lists, strict=True)
    references = ([TaskRef(item.key) for item in items] for items in rows)
    return graph, [_add_task(graph, _make_batch, *items, roles=roles) for items in references]


def _add_task(graph: dict[Any, Any], function: Any, *arguments: Any, **keywords: Any) -> str:
    key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
    graph[key] = Task(key, function, *arguments, **keywords)
    return key


def _measure_first_query(batch: Batch, column: Any) -> tuple[Any, int, int]:
    """Returns a batch's first query id, the number of rows of that query, and of the batch."""
    if batch.qid is None and column not in batch.data.columns:
        column = batch.data.columns[column]
    ids = np.asarray(batch.data[column] if batch.qid is None else batch.qid).ravel()
    if ids.dtype == object:  # pandas' NA cannot be compared, and the library will refuse it
        ids = ids.astype(str)
    end = np.append(np.flatnonzero(ids != ids[:1]), len(ids))[0]
    return next(iter(ids), None), int(end), len(ids)


def _slice_batch(batch: Batch, span: slice) -> Batch:
    return Batch(*(None if it is None else getattr(it, "iloc", it)[span] for it in batch))


class Partitions:
    """Gives each of `workers` a range of the rows, in order.

    It first computes what must be known for that, and fails if that stalls for `timeout` seconds.

    Attributes:
        columns: The roles that are columns of the data, such as {"label": "y"}.
        counts: The number of batches for each worker.
    """

    def __init__(self, client: Any, batch: Batch, workers: Sequence[str], timeout: float) -> None:
        self._client, self._workers, self._timeout = client, workers, timeout
        self.columns, collections = split_roles(batch)
        untuned = {"optimization.tune.active": False}
        with dask.config.set({} if _follows_tuning(batch.data, collections) else untuned):
            self._graph, keys = _delay_batches(batch.data, collections)
        ranges = np.array_split(np.arange(len(keys)), len(workers))
        self._keys = [[keys[index] for index in indices] for indices in ranges]
        self._compute_shared()
        if batch.qid is not None:
            self._keep_queries_whole()
        self.counts = list(map(len, self._keys))

    def _compute(self, keys: list[Any]) -> list[Any]:
        """Runs tasks, and puts their futures in their place in the graph."""
        futures: list[Any] = self._client.get(cull(self._graph, keys)[0], keys, sync=False)
        self._graph.update(zip(keys, futures, strict=True))
        wait_for_tasks(self._client, futures, self._timeout)
        return futures

    def _keep_queries_whole(self) -> None:
        """Moves each worker's first query to the last worker before it that has any partitions."""
        earlier = self._keys[0]
        for later in self._keys[1:]:
            self._move_first_query(later, earlier)
            earlier = later or earlier

    def _move_first_query(self, later: list[Any], earlier: list[Any]) -> None:
        graph, query = self._graph, None
        while later:
            self._compute(later[:1])  # Dask keeps it, so that it is computed only once
            batch = TaskRef(later[0])
            measure = _add_task(graph, _measure_first_query, batch, self.columns.get("qid"))
            first, end, rows = self._compute([measure])[0].result()
            if rows > 0 and query is not None and first != query:
                return
            if end < rows:
                earlier.append(_add_task(graph, _slice_batch, batch, slice(end)))
                later[0] = _add_task(graph, _slice_batch, batch, slice(end, None))
                return
            query = first if rows > 0 else query
            earlier.append(later.pop(0))

    def _compute_shared(self) -> None:
        """Computes what several partitions need, such as a shuffle, so that it is done once."""
        graph = self._graph
        owners: dict[Any, Any] = {}  # for each task, a partition that needs it
        shared = set()
        for partition in (key for keys in self._keys for key in keys):
            pending = [partition]
            while pending:
                if (key := pending.pop()) not in owners:
                    owners[key] = partition
                    pending += get_dependencies(graph, key)
                elif owners[key] != partition:
                    shared.add(key)
        if shared:
            self._compute(list(shared))

    def futures(self, rank: int) -> Iterator[Any]:
        """Starts computing the next batch of a worker, on that worker if possible."""
        place = {"workers": [self._workers[rank]], "allow_other_workers": True}
        for key in self._keys[rank]:
            yield self._client.get(cull(self._graph, [key])[0], key, sync=False, **place)
