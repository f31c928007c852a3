"""Dataset and `pack`: rows that are binned once, into a shard on each worker's disk."""

import os
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from .. import _dataset
from .._booster import Booster
from .._calls import Handle, call, encode, make_params
from .._errors import Error, UsageError
from .._inputs import Batch
from .._model_source import ModelSource
from .._params import merge_params
from ._job import TIMEOUT_SECONDS, Job, find_places, find_workers
from ._partitions import Partitions
from ._resources import choose_device, with_defaults
from ._session import Session

# Of a worker's spare memory. The rest is for partitions: the one in use, and the next.
PACKING_SHARE = 1 / 3


class _Shard:
    """A worker's page file. It has no name on the disk, so even a killed worker leaves nothing."""

    def __init__(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        self.path = f"/proc/self/fd/{descriptor}"


# By the Dataset's name and the rank. A shard is the result of a task, and lasts as long as that.
_shards: weakref.WeakValueDictionary[tuple[str, int], _Shard] = weakref.WeakValueDictionary()


def open_shard(session: Session, name: str, title: str) -> _dataset.Dataset:
    """Opens this worker's shard of the Dataset `name`, which messages call `title`."""
    if (shard := _shards.get((name, session.rank))) is None:
        raise Error("a worker has been restarted, and has lost its shard; pack the data again")
    link = session.make_path(title.replace("/", " "))
    link.symlink_to(shard.path)
    handle = Handle("data")
    call("pgb_data_load", encode(link), handle.pointer)
    data = _dataset.Dataset.__new__(_dataset.Dataset)
    data._set_handle(handle, link)
    return data


@dataclass(eq=False)
class Dataset:
    """Data that `pack` has binned, for any number of training runs.

    The shards are deleted when it is closed or garbage-collected, or its client closes.

    Attributes:
        rows: The number of rows.
        features: The number of features.
        workers: The addresses of the workers that hold the shards, in the order of the rows.
    """

    rows: int
    features: int
    workers: list[str]
    _name: str = field(repr=False)
    _qid: str | None = field(repr=False)  # the column of query ids
    _shards: list[Any] = field(repr=False)  # futures

    def close(self) -> None:
        """Deletes the shards."""
        for future in self._shards:
            future.release()
        self._shards = []

    def __enter__(self) -> "Dataset":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_workers(self, client: Any) -> None:
        if not self._shards:
            raise UsageError("the Dataset is closed; pack the data again")
        for address in set(self.workers) - set(client.nthreads()):
            raise Error(
                f"the Dask worker {address} is gone, and its shard too; pack the data again"
            )


def _pack_shard(
    session: Session,
    counts: Sequence[int],
    places: Mapping[str, int],
    like: str | bytes | None,
    arguments: Mapping[str, Any],
) -> _Shard:
    """Packs this worker's rows. `like` is a Dataset's name, or a model."""
    params = with_defaults(arguments, session.worker, PACKING_SHARE)
    if params.get("device", "auto") != "auto":
        params["device"] = choose_device(params["device"], places[session.worker.address])
    known = open_shard(session, like, "the training data") if isinstance(like, str) else like
    rows = session.partitions(counts[session.rank])
    path = Path(params["scratch"], f"{session.job}-{session.rank}.pgb")
    try:
        packed = _dataset.pack(rows, path, like=known, comm=session.transport, **params)
        shard = _shards[session.job, session.rank] = _Shard(path)
    finally:
        path.unlink(missing_ok=True)
    session.result = (packed.rows, packed.features)
    return shard


def pack(
    client: Any,
    data: Any,
    *,
    label: Any = None,
    weight: Any = None,
    qid: Any = None,
    base_margin: Any = None,
    label_upper_bound: Any = None,
    feature_names: Sequence[str] | None = None,
    like: Dataset | ModelSource | None = None,
    timeout: float = TIMEOUT_SECONDS,
    **params: Any,
) -> Dataset:
    """Bins a Dask frame or array into a shard on each worker, and returns them as a Dataset.

    The bins, categories and classes are those that one process would find in all the rows. `label`,
    `weight`, `qid`, `base_margin` and `label_upper_bound` are each the name of a column, or a Dask
    series or array with the same partitions as `data`.

    Args:
        client: A `distributed.Client`.
        data: A Dask frame or array.
        feature_names: Names for the columns of an array.
        like: For a validation set, the training Dataset, whose bins, columns and workers to use. Or
            a model that training will continue from.
        timeout: The seconds after which a worker that does not answer or advance fails the job.
        **params: Other parameters of `pageboost.pack`. Budgets and `threads` are for each worker,
            and `scratch` is the folder on each that gets its shard.
    """
    params = merge_params("pack", params)
    make_params(params).close()  # refuses bad values before anything is computed
    batch = Batch(data, label, weight, qid, base_margin, label_upper_bound)
    known: str | bytes | None = None
    if isinstance(like, Dataset):
        like._check_workers(client)
        workers, known = like.workers, like._name
        if qid is None:
            batch = batch._replace(qid=like._qid)
    else:
        workers = find_workers(client)
        if like is not None:
            known = model_bytes(like, params)
    if qid is None and "group" in params:  # the library's name for qid
        batch = batch._replace(qid=params.pop("group"))
    job = Job(client, workers, timeout)
    partitions = Partitions(client, batch, workers, timeout)
    job.partitions = [partitions.futures(rank) for rank in range(len(workers))]
    arguments = params | partitions.columns | {"feature_names": feature_names}
    places = find_places(client, workers, timeout)
    results = job.run(
        partial(
            _pack_shard, counts=partitions.counts, places=places, like=known, arguments=arguments
        )
    )
    rows = sum(rows for rows, _ in results)
    return Dataset(rows, results[0][1], workers, job.name, partitions.columns.get("qid"), job.kept)


def model_bytes(model: ModelSource, params: Mapping[str, Any]) -> bytes:
    """Reads a model on the client, since the workers may not have its file."""
    return Booster(model, storage_options=params.get("storage_options")).save_raw()
